//! Algorithms that the heuristic offers although they compute some problems wrongly.
//!
//! Each rule is from the release notes of the CUDA Toolkit and of cuBLAS's patches, under the bug number given.

use cublaslt_sys::cublasLtMatmulStages_t as Stages;

use crate::product::Problem;

/// The family of kernels for Hopper and later, which every rule here is about. Its faults date from
/// cuBLAS 12.6.3.
const FAMILY: u32 = 66;

/// What the rules need to know of an algorithm.
#[derive(Clone, Copy)]
pub(super) struct Configuration {
    pub(super) id: u32,
    pub(super) split_k: u32,
    pub(super) stages: Stages,
}

impl Configuration {
    /// Why cuBLAS of this `version` must not run the problem in this way, if there is a reason.
    pub(super) fn erratum(self, problem: &Problem, version: usize) -> Option<&'static str> {
        if self.id != FAMILY || version < 120_603 {
            return None;
        }
        let (k, parts) = (problem.size().2, self.split_k.max(1) as usize);
        if version < 130_800
            && !k.is_multiple_of(parts)
            && (k / parts).is_multiple_of(self.stage_size())
        {
            return Some("this cuBLAS splits such a k wrongly (NVIDIA's bug 6580689)");
        }
        let overflows = problem.operands().into_iter().any(|(_, operand)| {
            i32::try_from(operand.shape.stride.saturating_mul(operand.kind.size())).is_err()
        });
        let fixed =
            matches!(version, 120_805..120_900 | 120_902..130_000 | 130_101..130_200 | 130_202..);
        (overflows && !fixed)
            .then_some("this cuBLAS overflows on rows 2 GiB apart (NVIDIA's bug CUB-9572)")
    }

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
    use crate::Shape;
    use crate::element::Type;

    const SPLIT: Configuration =
        Configuration { id: FAMILY, split_k: 12, stages: Stages::CUBLASLT_MATMUL_STAGES_64xAUTO };

    fn problem(k: usize, stride: usize) -> Problem {
        let (a, b) = (Shape::strided(32, k, stride), Shape::new(16, k).t());
        Problem::plain(Type::Bf16, Type::Bf16, a, b, Shape::new(32, 16))
    }

    #[test]
    fn only_an_uneven_split_into_whole_stages_is_ruled_out_until_it_was_fixed() {
        let rules_out =
            |with: Configuration, k, version| with.erratum(&problem(k, k), version).is_some();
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
    fn stride_of_2_gib_is_ruled_out_until_it_was_fixed() {
        let whole = Configuration { split_k: 1, ..SPLIT };
        for version in [120_603, 120_901, 130_100, 130_201] {
            assert!(whole.erratum(&problem(64, 1 << 30), version).unwrap().contains("CUB-9572"));
            assert_eq!(whole.erratum(&problem(64, (1 << 30) - 8), version), None);
        }
        for version in [120_405, 120_805, 120_902, 130_101, 130_202, 130_400] {
            assert_eq!(whole.erratum(&problem(64, 1 << 30), version), None, "{version}");
        }
    }
}
