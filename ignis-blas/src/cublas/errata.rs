//! Every known fault of cuBLAS and cuBLASLt, and what avoids it. `docs/blas.md` lists them for users.
//!
//! A fault with a bug number is from NVIDIA's release notes. The others were found by the differential
//! test, with cuBLAS 13.1 on Hopper, and are taken to be in every version and on every card. A rule covers
//! a whole class of problems where it can, since the next cuBLAS numbers its algorithms differently.

use std::ops::RangeInclusive;
use std::sync::{PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use cublaslt_sys::{cublasLtClusterShape_t as Cluster, cublasLtMatmulStages_t as Stages};
use ignis_mem::Arch;

use crate::base::element::Type;
use crate::base::epilogue::{Activation, Epilogue};
use crate::base::error::Status;
use crate::matrix::shape::Shape;
use crate::problem::operand::{Operand, alignment_class};
use crate::problem::parts::{Axis, Cut};
use crate::problem::product::{Problem, Scaling};

/// The most bytes that an operand may span, batches included (see `Shape::reach`). Many kernels of
/// both libraries compute offsets in 32 bits, some of elements and some of bytes, and then read and
/// write the wrong memory. This also covers NVIDIA's bugs 5113092, 6207926 and CUB-9572, and `symv`
/// of a large order before CUDA 12.5. The routines on vectors alone are right at any span.
pub(super) const MAX_REACH: usize = i32::MAX as usize;

pub(super) fn is_wide(shape: Shape, kind: Type) -> bool {
    shape.reach() > MAX_REACH / kind.size()
}

/// The algorithm ID of cuBLASLt's kernels for Hopper and later, from cuBLAS 12.6.3 on.
const HOPPER_FAMILY: u32 = 66;
/// The algorithm IDs of the kernels that are built from CUTLASS 2.
const CUTLASS_FAMILY: RangeInclusive<u32> = 20..=24;
/// The IDs of tensor-core kernels that were seen to have no fused GELU. Where the Hopper family is
/// available, no other family is trusted to have one.
const WITHOUT_GELU: [u32; 2] = [42, 56];

/// The cuBLAS version and the card, which decide what faults apply.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Errata {
    version: usize,
    arch: Arch,
    /// `NVIDIA_TF32_OVERRIDE` makes cuBLAS round f32 to TF32 unasked, except in its pedantic modes. Those
    /// have fewer kernels, so they are used only then.
    pub(crate) overrides_tf32: bool,
}

/// A workaround that computes a problem by way of other problems. `remedies` implements them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Remedy {
    /// k is 0. Some types have no algorithm for that, and cuBLAS 12.4 divides by it (bug 4614629).
    EmptySum,
    Split(Cut),
    /// Copy a (0) or b (1) to scratch, with no gaps.
    Pack(usize),
    /// Sum into f32 scratch, and round to the 16-bit output at the end.
    Widen,
    /// Copy a separate C to the output, and multiply in place.
    AddendFirst,
    /// Apply the bias and the activation in a second call.
    EpilogueAfter,
    /// Apply ReLU in a second call. It commutes with rounding, so the bias can stay in the first.
    ReluAfter,
    /// Copy the bias to aligned scratch. The heuristic ignores its alignment, and the kernels
    /// assume 16 bytes.
    AlignBias,
}

/// Facts that hold for every run of a problem, and that `Problem` does not record.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Known {
    /// C is the output itself.
    pub(super) in_place: bool,
    /// β may differ from 0.
    pub(super) adds: bool,
    /// The product only serves to apply β, the bias and the activation.
    pub(super) elementwise: bool,
}

/// What the rules need to know of an algorithm.
#[derive(Clone, Copy, Debug)]
pub(super) struct Configuration {
    pub(super) id: u32,
    pub(super) split_k: u32,
    pub(super) stages: Stages,
    pub(super) cluster: Cluster,
    pub(super) tensor_cores: bool,
}

/// Why an algorithm must not run a problem.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Erratum {
    pub(super) text: &'static str,
    /// The remedy that makes the algorithm safe to use, if there is one.
    pub(super) remedy: Option<Remedy>,
}

impl Errata {
    pub(super) fn new(version: usize, arch: Arch) -> Self {
        let overrides_tf32 = std::env::var_os("NVIDIA_TF32_OVERRIDE").is_some_and(|it| it != "0");
        Self { version, arch, overrides_tf32 }
    }

    fn has_hopper_family(self) -> bool {
        self.version >= 120_603 && matches!(self.arch.major(), 9..=11)
    }

    /// Whether the library has the fixes that NVIDIA patched into each release series in March
    /// 2026.
    fn is_patched(self) -> bool {
        matches!(self.version, 120_805..120_900 | 120_902..130_000 | 130_101..130_200 | 130_202..)
    }

    /// Why cuBLASLt cannot be given the problem in any form, if that is so.
    pub(super) fn refusal(self, problem: &Problem) -> Option<&'static str> {
        if problem.scaling != Scaling::Whole && self.version < 120_900 {
            return Some("FP8 scales for rows or blocks need CUDA 12.9 or later");
        }
        // NVIDIA's release notes name no shapes or algorithms, so nothing is known to be safe.
        let kind = problem.a.kind;
        let spark = self.arch.major() == 12 && self.arch.minor() == 1;
        let affected = kind.is_half() && spark || kind.is_fp8() && self.arch.major() == 12;
        (affected && (130_000..130_300).contains(&self.version)).then_some(
            "this cuBLAS accesses illegal addresses for such inputs on this card (NVIDIA's bug \
             5846563); CUDA 13.2 fixes it",
        )
    }

    /// The first remedy that the problem needs, whichever algorithm would run it.
    pub(super) fn remedy(self, problem: &Problem, known: Known) -> Option<Remedy> {
        let ((m, n, k), matrices) = (problem.size(), problem.matrices());
        // Check the output first: then only inputs are left to pack, and `Widen` never meets an
        // output past `MAX_REACH`.
        if let Some(wide) =
            (0..4).rev().find(|&index| is_wide(matrices[index].shape, matrices[index].kind))
        {
            return Some(
                problem.cut_to_reach(wide, MAX_REACH).map_or(Remedy::Pack(wide), Remedy::Split),
            );
        }
        if k == 0 {
            return Some(Remedy::EmptySum);
        }
        if self.reads_past_a_shared_input(problem) {
            return Some(Remedy::Split(Cut { axis: Axis::Batch, step: 1 }));
        }
        // The kernels for one row or column return at once if α is 0 and β is 1, as BLAS's gemv
        // does, and so skip a separate C and the epilogue. An α of 0 on the host never gets here.
        let is_vector = m.min(n) == 1;
        let may_return = is_vector && problem.device_scalars;
        // NVIDIA's bug 5104822.
        let loses_bias = is_vector && self.version < 120_804;
        // Not a fault: FP8 with an f32 output takes no bias, and `Widen` produces such problems.
        let has_no_bias = problem.a.kind.is_fp8() && problem.d.kind == Type::F32;
        if may_return && problem.epilogue != Epilogue::None
            || (loses_bias || has_no_bias) && problem.epilogue.has_bias()
        {
            return Some(Remedy::EpilogueAfter);
        }
        if may_return && !known.in_place {
            return Some(Remedy::AddendFirst);
        }
        (!problem.bias_aligned).then_some(Remedy::AlignBias)
    }

    /// Whether one call may be trusted to save GELU's input. This is the class that the differential
    /// test has passed on a card.
    pub(super) fn may_save(self, problem: &Problem) -> bool {
        let (Problem { a, c, d, .. }, (m, n, _)) = (problem, problem.size());
        (self.version >= 130_000 && self.arch.major() == 9)
            && (a.kind.is_half() && a.kind == d.kind)
            && (c == d && d.shape.batches == 1 && m.min(n) > 1)
            && problem.matrices().iter().all(|it| it.is_vectorised())
            && self.refusal(problem).is_none()
            && self.remedy(problem, Known::default()).is_none()
    }

    /// NVIDIA's bug 6040940, for a small input that the matrices of a batch share.
    fn reads_past_a_shared_input(self, problem: &Problem) -> bool {
        let is_shared = |x: &Operand| {
            let one = Operand { shape: x.shape.batched_by(1, 0), ..*x };
            x.shape.batch_stride * x.kind.size() < one.bytes() && one.bytes() < 1 << 20
        };
        self.arch.major() == 12
            && (130_100..130_601).contains(&self.version)
            && problem.d.shape.batches > 1
            && [problem.a, problem.b].iter().any(is_shared)
    }

    /// Why this algorithm must not run the problem, if there is a reason.
    pub(super) fn erratum(
        self,
        problem: &Problem,
        known: Known,
        algorithm: Configuration,
    ) -> Option<Erratum> {
        let (k, parts) = (problem.size().2, algorithm.split_k.max(1) as usize);
        let found = |text, remedy| Some(Erratum { text, remedy });
        if problem.saves && (algorithm.id != HOPPER_FAMILY || parts > 1) {
            return found(
                "this algorithm is not known to save GELU's input in its own kernel",
                None,
            );
        }
        if algorithm.id == HOPPER_FAMILY && self.has_hopper_family() {
            if self.version < 130_800
                && !k.is_multiple_of(parts)
                && (k / parts).is_multiple_of(algorithm.stage_size())
            {
                return found(
                    "this cuBLAS splits such a k wrongly (NVIDIA's bug 6580689; CUDA 13.4.1 fixes it)",
                    None,
                );
            }
            if matches!(self.arch.major(), 10 | 11) && !self.is_patched() {
                return found(
                    "this cuBLAS goes wrong beside other kernels that use tensor memory (NVIDIA's bug \
                     5807900; CUDA 13.0.3 and 13.2 fix it)",
                    None,
                );
            }
            if known.adds && self.races_when_adding(algorithm) {
                return found("this cuBLAS reads the wrong C in large clusters", None);
            }
            return None;
        }
        // These algorithms run the epilogue in a separate kernel, which reads the sums from the
        // output.
        let activation = problem.epilogue.activation();
        let lacks_gelu = !algorithm.tensor_cores
            || self.has_hopper_family()
            || WITHOUT_GELU.contains(&algorithm.id);
        let unfused = parts > 1 || activation == Activation::Gelu && lacks_gelu;
        let rounds = problem.d.kind.is_half() && !problem.precision.half_reduction;
        if unfused && rounds && problem.epilogue.has_bias() {
            return found(
                "this algorithm rounds the sums before it adds the bias",
                Some(Remedy::Widen),
            );
        }
        if activation == Activation::Relu
            && CUTLASS_FAMILY.contains(&algorithm.id)
            && problem.d.kind != Type::F64
        {
            let remedy = (!known.elementwise).then_some(Remedy::ReluAfter);
            return found("this algorithm's ReLU turns NaN into 0", remedy);
        }
        None
    }

    /// Whether the algorithm is right only while β is 0. In a cluster of 8 blocks that another
    /// process preempts, it reads the wrong C or faults. That was seen for a k of up to 128, and
    /// never with clusters of 2. NVIDIA reports a similar fault on Blackwell, for clusters of 8 or
    /// more.
    pub(super) fn races_when_adding(self, algorithm: Configuration) -> bool {
        self.has_hopper_family()
            && algorithm.id == HOPPER_FAMILY
            && algorithm.cluster != Cluster::CUBLASLT_CLUSTER_SHAPE_AUTO
            && !Self::SMALL_CLUSTERS.contains(&algorithm.cluster)
    }

    /// The clusters in which an algorithm may add C, in order of preference.
    pub(super) const SMALL_CLUSTERS: [Cluster; 6] = [
        Cluster::CUBLASLT_CLUSTER_SHAPE_2x1x1,
        Cluster::CUBLASLT_CLUSTER_SHAPE_1x2x1,
        Cluster::CUBLASLT_CLUSTER_SHAPE_2x2x1,
        Cluster::CUBLASLT_CLUSTER_SHAPE_1x1x1,
        Cluster::CUBLASLT_CLUSTER_SHAPE_4x1x1,
        Cluster::CUBLASLT_CLUSTER_SHAPE_1x4x1,
    ];

    /// The alignments to tell the heuristic for a, b, C and the output, capped at `most`.
    pub(super) fn alignments(problem: &Problem, most: u16) -> [u16; 4] {
        let of_lines = |x: Operand| alignment_class(x.shape.stride * x.kind.size());
        let mut all = problem.matrices().map(|x| (x, x.batch_alignment().min(most)));
        // The heuristic looks only at C's stride, and picks kernels that fault if the output's is
        // less aligned.
        for (x, alignment) in &mut all[2..] {
            if of_lines(*x) < 16 && problem.c.shape != problem.d.shape {
                *alignment = of_lines(*x).min(*alignment);
            }
        }
        // Below 16 bytes its kernels read 16-bit elements in pairs, and so past the end of an odd line.
        let in_pairs = all.iter().any(|&(x, alignment)| alignment.min(of_lines(x)) < 16);
        all.map(|(x, alignment)| {
            if in_pairs && x.kind.is_half() && x.shape.stored().1 % 2 == 1 { 2 } else { alignment }
        })
    }

    /// FP8's scales must start on this many bytes, or every algorithm is refused when it runs.
    pub(super) const SCALE_ALIGNMENT: usize = 16;

    /// Whether `trmm` of one column must be done by `trmv` (NVIDIA's bug 5452663). That is no slower, so
    /// it is done on every card.
    pub(super) fn fails_trmm_of_a_vector(kind: Type) -> bool {
        kind == Type::C64
    }

    /// The workspace for a triangle times a vector, or its solution, given the `usual` size. `tbmv`
    /// copies x there, and fails if there is no room. Only a band's x can be that long. NVIDIA gives
    /// no size for `tbsv`, so it gets the same.
    pub(crate) fn trv_workspace(usual: usize, x_bytes: usize) -> usize {
        if x_bytes > usual / 2 { usual + x_bytes } else { usual }
    }

    /// The most systems for one `trsmBatched`, and the most right-hand sides in each. Both stay within what
    /// a grid's second and third dimensions can count. This is a precaution: before CUDA 12.1 that function
    /// was reported to fail past 65,535 blocks of right-hand sides.
    pub(super) const MAX_BATCHED: usize = 1 << 15;

    /// Whether `trsmBatched` keeps a part of its workspace when this matrix is on ignis's left, and so on
    /// cuBLAS's right. The handle then refuses any other workspace for good, with [`Errata::SPOILT_HANDLE`].
    pub(super) fn leaks_in_batched_trsm(a: Shape) -> bool {
        a.transposed && a.rows > 64
    }

    pub(super) const SPOILT_HANDLE: Status = Status::CUBLAS_STATUS_INTERNAL_ERROR;

    /// A guard to hold during each call of either library. On Hopper before cuBLAS 12.5.3, the host
    /// code of `symm` and `hemm` races with that of other threads' products (NVIDIA's bug 4403010).
    #[inline]
    pub(super) fn exclusion(self, is_symm: bool) -> Option<Exclusion> {
        static CALLS: RwLock<()> = RwLock::new(());
        (self.version < 120_503 && self.arch.major() == 9).then(|| Exclusion {
            _shared: (!is_symm).then(|| CALLS.read().unwrap_or_else(PoisonError::into_inner)),
            _alone: is_symm.then(|| CALLS.write().unwrap_or_else(PoisonError::into_inner)),
        })
    }
}

pub(super) struct Exclusion {
    _shared: Option<RwLockReadGuard<'static, ()>>,
    _alone: Option<RwLockWriteGuard<'static, ()>>,
}

impl Configuration {
    /// The elements of k in one stage, or a divisor of that.
    fn stage_size(self) -> usize {
        let (least, most) =
            (Stages::CUBLASLT_MATMUL_STAGES_8xAUTO, Stages::CUBLASLT_MATMUL_STAGES_128xAUTO);
        if (least.0..=most.0).contains(&self.stages.0) { 8 << (self.stages.0 - least.0) } else { 8 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SPLIT: Configuration = Configuration {
        id: HOPPER_FAMILY,
        split_k: 12,
        stages: Stages::CUBLASLT_MATMUL_STAGES_64xAUTO,
        cluster: Cluster::CUBLASLT_CLUSTER_SHAPE_2x1x1,
        tensor_cores: true,
    };

    fn on(major: u32, minor: u32, version: usize) -> Errata {
        Errata::new(version, Arch::new(major, minor))
    }

    fn linear(kind: Type, [m, n, k]: [usize; 3]) -> Problem {
        Problem::plain(kind, Type::Bf16, Shape::new(m, k), Shape::new(n, k).t(), Shape::new(m, n))
    }

    #[test]
    fn only_an_uneven_split_into_whole_stages_is_ruled_out_until_it_was_fixed() {
        let rules_out = |with: Configuration, k, version| {
            on(9, 0, version)
                .erratum(&linear(Type::Bf16, [32, 16, k]), Known::default(), with)
                .is_some()
        };
        let whole = 12 * 64 * 5;
        assert!(rules_out(SPLIT, whole + 8, 130_100));
        assert!(!rules_out(SPLIT, whole + 8, 130_800));
        for k in [whole, whole + 16, whole + 12 * 32 + 8] {
            assert!(!rules_out(SPLIT, k, 130_100), "{k}");
        }
        for other in [Configuration { id: 21, ..SPLIT }, Configuration { split_k: 0, ..SPLIT }] {
            assert!(!rules_out(other, whole + 8, 130_100));
        }
    }

    #[test]
    fn large_clusters_are_ruled_out_only_where_c_is_read() {
        let rules_out = |cluster, adds| {
            let (known, problem) =
                (Known { adds, ..Known::default() }, linear(Type::F16, [392, 1 << 20, 8]));
            on(9, 0, 130_100)
                .erratum(&problem, known, Configuration { cluster, split_k: 1, ..SPLIT })
                .is_some()
        };
        let large = Cluster::CUBLASLT_CLUSTER_SHAPE_4x2x1;
        assert!(
            rules_out(large, true) && !rules_out(large, false) && !rules_out(SPLIT.cluster, true)
        );
    }

    #[test]
    fn odd_line_is_not_read_in_pairs() {
        let alignments = |m, stride| {
            let (a, b) = (Shape::strided(8, m, stride).t(), Shape::new(8, 8));
            Errata::alignments(&Problem::plain(Type::F16, Type::F16, a, b, Shape::new(m, 8)), 256)
        };
        assert_eq!(alignments(39, 196), [2, 256, 256, 256]);
        assert_eq!([alignments(40, 196), alignments(39, 200)], [[256; 4]; 2]);
    }

    #[test]
    fn blackwell_avoids_the_hopper_family_until_it_is_patched() {
        let (problem, whole) =
            (linear(Type::Bf16, [256; 3]), Configuration { split_k: 1, ..SPLIT });
        let erratum = |errata: Errata| errata.erratum(&problem, Known::default(), whole);
        for version in [120_804, 120_901, 130_100, 130_201] {
            assert!(erratum(on(10, 0, version)).unwrap().text.contains("5807900"));
            assert_eq!(erratum(on(9, 0, version)), None);
        }
        for version in [120_805, 120_902, 130_101, 130_202, 130_400] {
            assert_eq!(erratum(on(10, 0, version)), None, "{version}");
        }
    }

    #[test]
    fn inputs_that_fault_on_small_blackwell_cards_are_refused_with_the_version_that_fixes_it() {
        let [half, fp8] = [Type::Bf16, Type::E4m3].map(|kind| linear(kind, [256; 3]));
        for (errata, problem) in [(on(12, 1, 130_101), half), (on(12, 0, 130_101), fp8)] {
            assert!(errata.refusal(&problem).unwrap().ends_with("CUDA 13.2 fixes it"));
            assert_eq!(Errata { version: 130_300, ..errata }.refusal(&problem), None);
        }
        assert_eq!(on(12, 0, 130_101).refusal(&half), None);
    }

    #[test]
    fn batch_that_shares_a_small_input_runs_matrix_by_matrix_on_those_cards() {
        let (own, one) = (Shape::new(8, 8).batched(3), Shape::new(8, 8));
        let remedy = |errata: Errata, b| {
            errata.remedy(&Problem::plain(Type::F32, Type::F32, own, b, own), Known::default())
        };
        assert_eq!(
            remedy(on(12, 0, 130_101), one),
            Some(Remedy::Split(Cut { axis: Axis::Batch, step: 1 }))
        );
        for (errata, b) in
            [(on(12, 0, 130_101), own), (on(12, 0, 130_601), one), (on(9, 0, 130_101), one)]
        {
            assert_eq!(remedy(errata, b), None);
        }
    }

    #[test]
    fn cuda_12_4_adds_the_bias_of_a_vector_apart_and_keeps_symm_alone() {
        let remedy = |version, m| {
            let problem = linear(Type::Bf16, [m, 64, 64]).with_epilogue(Epilogue::Bias);
            on(9, 0, version).remedy(&problem, Known::default())
        };
        assert_eq!(
            [remedy(120_405, 1), remedy(120_405, 2), remedy(120_804, 1)],
            [Some(Remedy::EpilogueAfter), None, None]
        );
        let locks = [on(9, 0, 120_405), on(8, 0, 120_405), on(9, 0, 120_503)]
            .map(|it| it.exclusion(true).is_some());
        assert_eq!(locks, [true, false, false]);
    }

    #[test]
    fn no_operand_of_2_gib_is_handed_over_in_any_version() {
        let remedy = |stride| {
            let (a, b) = (Shape::strided(2, 64, stride), Shape::new(16, 64).t());
            let problem = Problem::plain(Type::Bf16, Type::Bf16, a, b, Shape::new(2, 16));
            on(9, 0, 131_000).remedy(&problem, Known::default())
        };
        assert_eq!(remedy(1 << 29), Some(Remedy::Split(Cut { axis: Axis::M, step: 1 })));
        assert_eq!(remedy((1 << 29) - 1), None);
    }
}
