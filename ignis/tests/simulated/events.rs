//! The `tracing` feature. The rig keeps other tests' events out.

#[path = "../events/collector.rs"]
mod collector;

use ignis::jit::Cache;
use ignis::mem::resource::PoolResource;
use ignis::prelude::*;

use self::collector::events_of;
use crate::rig::{Rig, blas, plain};

#[test]
fn compile_and_cache_hit_are_events() {
    let _rig = Rig::start();
    let program =
        Program::new("__global__ void k() {}").name("traced.cu").cache(&Cache::in_memory());
    for expected in [
        "message=compiled program=traced.cu arch=sm_90 status=Miss",
        "message=cache hit program=traced.cu arch=sm_90 status=MemoryHit",
    ] {
        let events = events_of(|| Ok(program.compile(Arch::new(9, 0)).map(drop)?));
        assert!(events.len() == 1 && events[0].starts_with(expected), "{events:?}");
    }
}

#[test]
fn pool_growth_and_shrinking_are_events() -> ignis::Result<()> {
    let _rig = Rig::start();
    let blas = blas()?;
    let builder = PoolResource::builder(blas.stream().device()).initial_size(2 << 20);
    assert_eq!(
        events_of(|| Ok(builder.build(plain(&blas)).map(drop)?)),
        [
            "message=pool grew device=1 bytes=2097152 ",
            "message=pool shrank device=1 bytes=2097152 "
        ]
    );
    Ok(())
}

#[test]
fn route_is_an_event() -> ignis::Result<()> {
    let _rig = Rig::start();
    let blas = blas()?;
    assert_eq!(
        events_of(|| Ok(MatmulPlan::<f32>::new(&blas, 2, 3, 4).map(drop)?)),
        ["message=route problem=f32 2x4 * f32 4x3 -> f32 2x3 route=cuBLASLt "]
    );
    Ok(())
}
