//! The candidates that cuBLASLt's heuristic offers.

use std::fmt;
use std::str::FromStr;

use cublaslt_sys::{
    CUBLASLT_NUMERICAL_IMPL_FLAGS_TENSOR_OP_MASK, cublasLtClusterShape_t, cublasLtMatmulAlgo_t,
    cublasLtMatmulAlgoCapAttributes_t, cublasLtMatmulAlgoCapGetAttribute,
    cublasLtMatmulAlgoConfigAttributes_t as Attribute, cublasLtMatmulAlgoConfigGetAttribute,
    cublasLtMatmulAlgoConfigSetAttribute, cublasLtMatmulHeuristicResult_t, cublasLtMatmulStages_t,
    cublasLtMatmulTile_t,
};

use super::errata::Configuration;
use super::preferences::Reductions;
use crate::base::error::{Error, Result, Status, cublas};

/// One way in which cuBLASLt can compute a plan's problem.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Algorithm {
    /// Its place in the list. The heuristic expects the first to be the fastest.
    pub index: usize,
    /// Whether cuBLASLt can run it.
    pub status: Status,
    /// The known fault that would make its result wrong for this problem. ignis does not run it
    /// then. This is `None` for a fault that ignis works around, with further calls and scratch.
    pub erratum: Option<&'static str>,
    /// The bytes of workspace that it needs.
    pub workspace_size: usize,
    /// cuBLASLt's count of the waves of blocks that it launches. Fewer does not mean faster.
    pub waves: f32,
    /// Its tile, in cuBLASLt's column-major terms: `CUBLASLT_MATMUL_TILE_128x64`, say.
    pub tile: cublasLtMatmulTile_t,
    /// The number of parts that k is split into.
    pub split_k: u32,
    /// The reduction scheme that adds those parts up.
    pub reduction: Reductions,
    /// The opaque value that identifies it.
    pub data: AlgorithmData,
}

impl Algorithm {
    pub(super) fn describe(found: &cublasLtMatmulHeuristicResult_t) -> (Self, Configuration) {
        let data = AlgorithmData(found.algo.data);
        let attribute = |attribute| data.attribute(attribute, 4).unwrap_or(0);
        let configuration = Configuration {
            id: attribute(Attribute::CUBLASLT_ALGO_CONFIG_ID),
            split_k: attribute(Attribute::CUBLASLT_ALGO_CONFIG_SPLITK_NUM)
                .cast_signed()
                .max(1)
                .unsigned_abs(),
            stages: cublasLtMatmulStages_t(attribute(Attribute::CUBLASLT_ALGO_CONFIG_STAGES_ID)),
            cluster: cublasLtClusterShape_t(
                data.attribute(Attribute::CUBLASLT_ALGO_CONFIG_CLUSTER_SHAPE_ID, 2).unwrap_or(0),
            ),
            tensor_cores: found.state == Status::CUBLAS_STATUS_SUCCESS && data.uses_tensor_cores(),
        };
        let algorithm = Self {
            index: 0,
            status: found.state,
            erratum: None,
            workspace_size: found.workspaceSize,
            waves: found.wavesCount,
            tile: cublasLtMatmulTile_t(attribute(Attribute::CUBLASLT_ALGO_CONFIG_TILE_ID)),
            split_k: configuration.split_k,
            reduction: Reductions(attribute(Attribute::CUBLASLT_ALGO_CONFIG_REDUCTION_SCHEME)),
            data,
        };
        (algorithm, configuration)
    }

    /// Whether it can be selected: its status is success, and it has no erratum.
    pub fn is_usable(&self) -> bool {
        self.status == Status::CUBLAS_STATUS_SUCCESS && self.erratum.is_none()
    }
}

/// The 64 opaque bytes of an algorithm. They print and parse as hexadecimal.
///
/// They are valid for one cuBLAS version. A saved value is never run directly: it only selects an
/// equal candidate from the heuristic's current list.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[doc(alias = "cublasLtMatmulAlgo_t")]
pub struct AlgorithmData([u64; 8]);

impl AlgorithmData {
    /// Whether both identify the same algorithm. The heuristic leaves some bytes unset, so
    /// identical queries can return different bytes; this compares the configuration attributes
    /// instead.
    pub fn is_same_algorithm(&self, other: &Self) -> bool {
        let configuration = |data: &Self| {
            [
                (Attribute::CUBLASLT_ALGO_CONFIG_ID, 4),
                (Attribute::CUBLASLT_ALGO_CONFIG_TILE_ID, 4),
                (Attribute::CUBLASLT_ALGO_CONFIG_SPLITK_NUM, 4),
                (Attribute::CUBLASLT_ALGO_CONFIG_REDUCTION_SCHEME, 4),
                (Attribute::CUBLASLT_ALGO_CONFIG_CTA_SWIZZLING, 4),
                (Attribute::CUBLASLT_ALGO_CONFIG_CUSTOM_OPTION, 4),
                (Attribute::CUBLASLT_ALGO_CONFIG_STAGES_ID, 4),
                (Attribute::CUBLASLT_ALGO_CONFIG_INNER_SHAPE_ID, 2),
                (Attribute::CUBLASLT_ALGO_CONFIG_CLUSTER_SHAPE_ID, 2),
            ]
            .map(|(attribute, bytes)| data.attribute(attribute, bytes))
        };
        let own = configuration(self);
        self == other || (own[0].is_some() && own == configuration(other))
    }

    /// Reads an attribute of four bytes or fewer. A candidate that cannot run may have none.
    fn attribute(&self, attribute: Attribute, bytes: usize) -> Option<u32> {
        let (mut value, mut written) = ([0u8; 4], 0);
        let room = &mut value[..bytes];
        // SAFETY: the call copies one field out of the 64 bytes, into no more than `room`.
        let read = unsafe {
            cublas!(cublasLtMatmulAlgoConfigGetAttribute(
                &self.raw(),
                attribute,
                room.as_mut_ptr().cast(),
                bytes,
                &mut written
            ))
        };
        read.ok().map(|()| u32::from_le_bytes(value))
    }

    /// The same configuration in another cluster. cuBLASLt may have no such kernel.
    pub(super) fn in_cluster(
        self,
        cluster: cublasLtClusterShape_t,
    ) -> Option<cublasLtMatmulAlgo_t> {
        let (mut raw, value) = (self.raw(), u16::try_from(cluster.0).ok()?);
        let key = Attribute::CUBLASLT_ALGO_CONFIG_CLUSTER_SHAPE_ID;
        // SAFETY: the call sets one field of the 64 bytes, and `value` has the attribute's size.
        let set = unsafe {
            cublas!(cublasLtMatmulAlgoConfigSetAttribute(
                &mut raw,
                key,
                (&raw const value).cast(),
                2
            ))
        };
        set.ok().map(|()| raw)
    }

    fn uses_tensor_cores(&self) -> bool {
        let key = cublasLtMatmulAlgoCapAttributes_t::CUBLASLT_ALGO_CAP_NUMERICAL_IMPL_FLAGS;
        let (mut flags, mut written) = (0u64, 0);
        // SAFETY: the bytes are the heuristic's, and `flags` has the attribute's size.
        let read = unsafe {
            cublas!(cublasLtMatmulAlgoCapGetAttribute(
                &self.raw(),
                key,
                (&raw mut flags).cast(),
                8,
                &mut written
            ))
        };
        read.is_ok() && flags & u64::from(CUBLASLT_NUMERICAL_IMPL_FLAGS_TENSOR_OP_MASK) != 0
    }

    pub(super) fn raw(self) -> cublasLtMatmulAlgo_t {
        cublasLtMatmulAlgo_t { data: self.0 }
    }
}

impl fmt::Display for AlgorithmData {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|word| write!(f, "{word:016x}"))
    }
}

impl fmt::Debug for AlgorithmData {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl FromStr for AlgorithmData {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let digits: Option<Vec<u32>> =
            text.trim().chars().map(|digit| digit.to_digit(16)).collect();
        let Some(digits) = digits.filter(|digits| digits.len() == 128) else {
            let message = "an algorithm is written as 128 hexadecimal digits".into();
            return Err(ignis_mem::Error::InvalidArgument(message).into());
        };
        let word = |i: usize| {
            digits[16 * i..][..16].iter().fold(0, |word, &digit| word << 4 | u64::from(digit))
        };
        Ok(Self(std::array::from_fn(word)))
    }
}

#[cfg(test)]
mod tests {
    use super::AlgorithmData;

    #[test]
    fn only_the_configuration_tells_algorithms_apart() {
        let data = AlgorithmData([66 | 20 << 32, 35 | 1 << 32, 0, 0, 0, 0, 0, 0]);
        let flipped = |byte: usize| {
            let mut other = data;
            other.0[byte / 8] ^= 1 << (byte % 8 * 8);
            data.is_same_algorithm(&other)
        };
        let same = (0..64).filter(|&byte| flipped(byte)).count();
        assert!(!flipped(0) && (1..60).contains(&same), "{same} bytes do not count");
    }

    #[test]
    fn configuration_is_read_from_the_bytes() {
        // As cuBLAS 13.1 offers it on Hopper for a k of 8.
        let data =
            [0x245_0000_0042, 0x1_0000_0023, 0, 0x7_0000_0000_0005, 0x1_fc34_0000_0001, 0, 0, 0];
        let mut found = cublaslt_sys::cublasLtMatmulHeuristicResult_t {
            state: super::Status::CUBLAS_STATUS_NOT_SUPPORTED,
            ..Default::default()
        };
        found.algo.data = data;
        let (_, configuration) = super::Algorithm::describe(&found);
        assert_eq!((configuration.id, configuration.split_k), (66, 1));
        assert_eq!(
            configuration.cluster,
            super::cublasLtClusterShape_t::CUBLASLT_CLUSTER_SHAPE_4x2x1
        );
    }

    #[test]
    fn data_survives_printing() {
        let data = AlgorithmData([0, 1, u64::MAX, 0xabc, 4, 5, 6, 1 << 63]);
        assert_eq!(data.to_string().parse::<AlgorithmData>().unwrap(), data);
        for bad in ["", "12", &"g".repeat(128), &"é".repeat(64)] {
            assert!(bad.parse::<AlgorithmData>().is_err());
        }
    }

    #[test]
    fn arbitrary_saved_bytes_can_be_compared() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..10_000 {
            let [one, other] = [(); 2].map(|()| AlgorithmData([(); 8].map(|()| random.u64(..))));
            assert!(one.is_same_algorithm(&one) && !one.is_same_algorithm(&other));
        }
    }
}
