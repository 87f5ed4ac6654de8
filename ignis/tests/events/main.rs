//! The event of the `tracing` feature that needs a GPU. The others are tested in `simulated`.

#![cfg(test)]
#![cfg(all(feature = "blas", feature = "tracing"))]

mod collector;

use ignis::prelude::*;

#[test]
#[ignore = "needs a CUDA device"]
fn tuning_is_an_event() -> ignis::Result<()> {
    let blas = Blas::new(&Stream::new(Device::new(0)?)?)?;
    let mut plan = MatmulPlan::<f32>::new(&blas, 64, 96, 128)?;
    let events = collector::events_of(|| Ok(plan.tune().map(drop)?));
    let expected = "message=tuned problem=f32 64x128 * f32 128x96 -> f32 64x96 chosen=";
    assert!(events.iter().any(|event| event.starts_with(expected)), "{events:?}");
    Ok(())
}
