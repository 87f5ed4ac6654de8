//! The `tracing` feature. It has a process to itself, since a subscriber is global.

#![cfg(test)]
#![cfg(all(feature = "blas", feature = "jit", feature = "tracing"))]

use std::fmt::Debug;
use std::sync::{Arc, Mutex};

use ignis::mem::resource::{CudaResource, PoolResource};
use ignis::prelude::*;
use tracing::field::Field;
use tracing::{Metadata, Subscriber, span};

static MESSAGES: Mutex<Vec<String>> = Mutex::new(Vec::new());

struct Collector;

impl Subscriber for Collector {
    fn enabled(&self, _: &Metadata<'_>) -> bool {
        true
    }

    fn event(&self, event: &tracing::Event<'_>) {
        event.record(&mut |field: &Field, value: &dyn Debug| {
            MESSAGES
                .lock()
                .unwrap()
                .extend((field.name() == "message").then(|| format!("{value:?}")));
        });
    }

    fn new_span(&self, _: &span::Attributes<'_>) -> span::Id {
        span::Id::from_u64(1)
    }

    fn record(&self, _: &span::Id, _: &span::Record<'_>) {}

    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}

    fn enter(&self, _: &span::Id) {}

    fn exit(&self, _: &span::Id) {}
}

#[test]
#[ignore = "needs a CUDA device"]
fn compiles_routes_tuning_and_pool_growth_are_events() -> ignis::Result<()> {
    tracing::subscriber::set_global_default(Collector).unwrap();
    let device = Device::new(0)?;
    let pool = PoolResource::new(device, Arc::new(CudaResource::new(device)))?;
    MatmulPlan::<f32>::new(&Blas::new_in(&Stream::new(device)?, Arc::new(pool))?, 64, 96, 128)?
        .tune()?;
    Program::new("__global__ void idle() {}")
        .cache(&ignis::jit::Cache::off())
        .compile(device.arch()?)?;

    let messages = MESSAGES.lock().unwrap();
    for expected in ["compiled", "route", "tuned", "pool grew"] {
        assert!(
            messages.iter().any(|message| message == expected),
            "no {expected:?} in {messages:?}"
        );
    }
    Ok(())
}
