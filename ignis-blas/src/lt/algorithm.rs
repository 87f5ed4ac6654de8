//! The candidates that cuBLASLt's heuristic offers.

use std::fmt;
use std::str::FromStr;

use cublaslt_sys::{
    cublasLtMatmulAlgo_t, cublasLtMatmulAlgoConfigAttributes_t as Attribute,
    cublasLtMatmulAlgoConfigGetAttribute, cublasLtMatmulHeuristicResult_t, cublasLtMatmulTile_t,
};

use super::preferences::Reductions;
use crate::error::cublas;
use crate::{Error, Result, Status};

/// One way in which cuBLASLt can compute a plan's problem.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Algorithm {
    /// Its place in the list. The heuristic expects the first to be the fastest.
    pub index: usize,
    /// Whether it can run.
    pub status: Status,
    /// The bytes of workspace that it needs.
    pub workspace: usize,
    /// How many times its blocks fill the card. Fewer is not faster.
    pub waves: f32,
    /// Its tile, in cuBLASLt's column-major terms: `CUBLASLT_MATMUL_TILE_128x64`, say.
    pub tile: cublasLtMatmulTile_t,
    /// The number of parts that it splits k into.
    pub split_k: i32,
    /// How it adds those parts up.
    pub reduction: Reductions,
    /// The opaque value that identifies it.
    pub data: AlgorithmData,
}

impl Algorithm {
    pub(super) fn describe(index: usize, found: &cublasLtMatmulHeuristicResult_t) -> Self {
        let attribute = |attribute| {
            let (mut value, mut written) = (0u32, 0);
            // SAFETY: these attributes have four bytes, and both outputs outlive the call.
            let read = unsafe {
                let value = (&raw mut value).cast();
                cublas!(cublasLtMatmulAlgoConfigGetAttribute(
                    &found.algo,
                    attribute,
                    value,
                    4,
                    &mut written
                ))
            };
            // A candidate that cannot run may have no attributes.
            read.map_or(0, |()| value)
        };
        Self {
            index,
            status: found.state,
            workspace: found.workspaceSize,
            waves: found.wavesCount,
            tile: cublasLtMatmulTile_t(attribute(Attribute::CUBLASLT_ALGO_CONFIG_TILE_ID)),
            split_k: attribute(Attribute::CUBLASLT_ALGO_CONFIG_SPLITK_NUM).cast_signed(),
            reduction: Reductions(attribute(Attribute::CUBLASLT_ALGO_CONFIG_REDUCTION_SCHEME)),
            data: AlgorithmData(found.algo.data),
        }
    }

    pub(crate) fn is_usable(&self) -> bool {
        self.status == Status::CUBLAS_STATUS_SUCCESS
    }
}

/// The 64 opaque bytes of an algorithm. They print and parse as hexadecimal.
///
/// They hold for one cuBLAS version. A saved value is never run as it is: it only selects an equal
/// candidate from today's list.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[doc(alias = "cublasLtMatmulAlgo_t")]
pub struct AlgorithmData([u64; 8]);

impl AlgorithmData {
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
    fn data_survives_printing() {
        let data = AlgorithmData([0, 1, u64::MAX, 0xabc, 4, 5, 6, 1 << 63]);
        assert_eq!(data.to_string().parse::<AlgorithmData>().unwrap(), data);
        for bad in ["", "12", &"g".repeat(128), &"é".repeat(64)] {
            assert!(bad.parse::<AlgorithmData>().is_err());
        }
    }
}
