use ignis::prelude::*;

fn overwrite(mut weights: SharedBuffer<f32>) -> ignis::mem::Result<()> {
    weights.fill(0.0)
}

fn main() {}
