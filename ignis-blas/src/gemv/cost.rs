//! Whether a decode kernel beats cuBLASLt.
//!
//! The bounds come from `cargo xtask bench sweep --routes --decode` on an H200. In doubt, cuBLASLt runs.

use ignis_mem::Arch;

use super::model::{IN_REGISTERS, KIB, TINY, TWO_PASSES};
use super::{Card, Decode};

impl Decode {
    pub(crate) fn pays(&self, card: &Card) -> bool {
        if self.needs_tensor_cores() && card.arch < Arch::new(8, 0) {
            return false;
        }
        // Short lines leave most lanes idle, which matters once the launch is not the whole cost.
        let short = self.k < 256 || (self.w_by_k && self.n < 64);
        if short && (self.bytes() / card.sms > TINY || self.n > 80 * card.sms) {
            return false;
        }
        if self.aligned { self.pays_aligned(card) } else { self.pays_unaligned(card) }
    }

    fn pays_aligned(&self, card: &Card) -> bool {
        let (share, tiles) = (self.bytes() / card.sms, self.n.div_ceil(16));
        match (self.w_by_k, self.m) {
            // This kernel's tiles are wide and few, and storing one takes longer with each row.
            (true, ..=8) => share <= 56 * KIB,
            (true, _) => share <= 16 * KIB,
            _ if share <= IN_REGISTERS => true,
            // The dot kernel has room for three times the loads that saturate memory; the other has not.
            (false, 1) => self.fill(card) >= 0.35,
            (false, 2..=8) => self.fill(card) >= 0.8 && !self.spills_into_a_second_wave(card),
            // Each tile reads all of x, which with so many rows weighs as much as the weights do.
            (false, _) => {
                self.fill(card) >= 0.8
                    && share <= 2 * TWO_PASSES
                    && (card.sms / 2..=5 * card.sms).contains(&tiles)
            }
        }
    }

    /// These kernels keep few loads in flight, and each wave of blocks waits for the unaligned ends. So
    /// they win on launch time, by splitting k, or on a k long enough to hide that wait.
    fn pays_unaligned(&self, card: &Card) -> bool {
        let Self { m, n, k, .. } = *self;
        let outputs = n.div_ceil(card.sms);
        match (self.w_by_k, m) {
            (false, 1) => outputs <= 16 || (k >= 4096 && self.fill(card) >= 0.75),
            (false, _) if outputs <= 3 => true,
            (false, _) if outputs <= 16 => k <= if m <= 8 { 2048 } else { 1024 },
            // An odd k slows cuBLASLt more.
            (false, _) => outputs >= 32 && k % 2 == 1 && k >= 2048,
            // Between 45 and 90, k is not split and there are too few tiles to fill the card.
            (true, 1) => k >= 4096 && !(46..90).contains(&outputs),
            (true, 2..=8) => k >= 256 && (outputs <= 45 || (m <= 4 && outputs >= 90 && k >= 512)),
            (true, _) => k >= 512 && outputs <= 24,
        }
    }

    fn spills_into_a_second_wave(&self, card: &Card) -> bool {
        let kernel = self.model(card, usize::MAX, false);
        let wave = card.sms * kernel.resident(self, card);
        (wave + 1..wave + wave / 4).contains(&kernel.blocks(self, card))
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

    fn pays_with(m: usize, w: Shape, card: &Card) -> bool {
        let (x, y) = (Shape::new(m, w.rows), Shape::new(m, w.cols));
        Decode::of(&Problem::plain(Type::Bf16, Type::Bf16, x, w, y)).unwrap().pays(card)
    }

    fn pays(m: usize, n: usize, k: usize, card: &Card) -> bool {
        pays_with(m, Shape::new(n, k).t(), card)
    }

    #[test]
    fn layers_of_real_models_take_the_kernels() {
        for (n, k) in [
            (896, 4864),
            (9728, 896),
            (3072, 2048),
            (16384, 2048),
            (2048, 8192),
            (6144, 4096),
            (28672, 4096),
            (4096, 14336),
            (10240, 8192),
            (8192, 8192),
            (57344, 8192),
            (8192, 28672),
        ] {
            assert!([1, 2, 8].into_iter().all(|m| pays(m, n, k, &Card::H200)), "{n}x{k}");
        }
    }

    #[test]
    fn shapes_that_were_measured_to_lose_do_not() {
        for (m, n, k) in [(1, 12032, 5506), (2, 812, 8882), (11, 14848, 34), (6, 13760, 920)] {
            assert!(!pays(m, n, k, &Card::H200), "{m}x{n}x{k}");
        }
        for (m, n, k) in [(15, 6176, 864), (14, 242, 385), (1, 12577, 3294), (1, 7992, 8895)] {
            assert!(!pays_with(m, Shape::new(k, n), &Card::H200), "{m}x{n}x{k}, stored by k");
        }
    }

    #[test]
    fn nearly_empty_passes_and_emulated_tensor_cores_do_not() {
        assert!(!pays(3, 15000, 2056, &Card::H200));
        assert!(!pays(4, 4096, 4096, &Card { arch: Arch::new(7, 5), ..Card::H200 }));
    }
}
