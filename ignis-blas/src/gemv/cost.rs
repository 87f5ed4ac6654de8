//! Whether a decode kernel beats cuBLASLt.
//!
//! The bounds come from `cargo xtask bench sweep --routes` on an H200. In doubt, cuBLASLt runs.

use ignis_mem::Arch;

use super::model::{IN_REGISTERS, KIB, TWO_PASSES};
use super::{Card, Decode};

impl Decode {
    pub(crate) fn pays(&self, card: &Card) -> bool {
        let (share, tiles) = (self.bytes() / card.sms, self.n.div_ceil(16));
        if self.needs_tensor_cores() && card.arch < Arch::new(8, 0) {
            return false;
        }
        // Short lines leave most lanes idle, which matters once the launch is not the whole cost.
        let short = self.k < 256 || (self.w_by_k && self.n < 64);
        if short && share > 4 * KIB {
            return false;
        }
        match (self.aligned, self.w_by_k, self.m) {
            (true, ..) if share <= IN_REGISTERS => true,
            (true, true, _) => false,
            // The dot kernel has room for three times the loads that saturate memory; the other has not.
            (true, false, 1) => self.fill(card) >= 0.35,
            (true, false, 2..=8) => self.fill(card) >= 0.8,
            // Each tile reads all of x, which with so many rows weighs as much as the weights do.
            (true, false, _) => {
                self.fill(card) >= 0.8
                    && share <= 2 * TWO_PASSES
                    && (card.sms / 2..=5 * card.sms).contains(&tiles)
            }
            // Each wave of blocks adds the unaligned ends one by one, which only a long k hides.
            (false, ..) if self.k < 64 => false,
            (false, false, 1) => self.k >= 2048 || tiles <= card.sms,
            // Few loads are in flight, so this wins on launch time, or where an odd k slows cuBLASLt more.
            (false, false, m) if tiles <= card.sms => m <= 8 && self.k <= 1024,
            (false, false, _) => self.k % 2 == 1 && self.k >= 2048 && tiles >= 2 * card.sms,
            (false, true, m) => m <= 4 && self.k >= 2048 && share > TWO_PASSES,
        }
    }

    /// The share of the loads that the kernel could have in flight that have weights to fetch.
    fn fill(&self, card: &Card) -> f64 {
        let kernel = self.model(card, usize::MAX, false);
        let along_k = self.vectors() as f64 / (kernel.span(self) * kernel.splits) as f64;
        let slots = card.sms * if kernel.persistent { kernel.resident(self, card) } else { 1 };
        along_k * ((kernel.blocks(self, card) * kernel.splits) as f64 / slots as f64).min(1.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Shape;
    use crate::element::Type;
    use crate::product::Problem;

    fn pays(m: usize, n: usize, k: usize, card: &Card) -> bool {
        let problem = Problem::plain(
            Type::Bf16,
            Type::Bf16,
            Shape::new(m, k),
            Shape::new(n, k).t(),
            Shape::new(m, n),
        );
        Decode::of(&problem).unwrap().pays(card)
    }

    #[test]
    fn layers_of_real_models_take_the_kernels() {
        for (n, k) in [
            (896, 4864),
            (9728, 896),
            (3072, 2048),
            (2048, 8192),
            (6144, 4096),
            (10240, 8192),
            (8192, 28672),
        ] {
            assert!([1, 2, 8].into_iter().all(|m| pays(m, n, k, &Card::H200)), "{n}x{k}");
        }
    }

    #[test]
    fn nearly_empty_passes_and_emulated_tensor_cores_do_not() {
        assert!(!pays(3, 15000, 2056, &Card::H200));
        assert!(!pays(4, 4096, 4096, &Card { arch: Arch::new(7, 5), ..Card::H200 }));
    }
}
