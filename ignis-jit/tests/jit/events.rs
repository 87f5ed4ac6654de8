//! The `tracing` feature.

use std::fmt::{Debug, Write};
use std::sync::mpsc::{Sender, channel};

use ignis_jit::{Cache, Program};
use tracing::field::Field;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Metadata, Subscriber};

use crate::support::*;

struct Lines(Sender<String>);

impl Subscriber for Lines {
    fn event(&self, event: &Event<'_>) {
        let mut line = String::new();
        event.record(&mut |key: &Field, value: &dyn Debug| {
            write!(line, "{key}={value:?} ").unwrap()
        });
        // Other tests go on compiling after this one has stopped listening.
        let _ = self.0.send(line);
    }

    fn enabled(&self, _: &Metadata<'_>) -> bool {
        true
    }

    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}

#[test]
fn compile_and_cache_hit_are_events() {
    let (sender, lines) = channel();
    tracing::subscriber::set_global_default(Lines(sender)).unwrap();
    let program = Program::new(SCALE).name("traced.cu").cache(&Cache::in_memory());
    (0..2).for_each(|_| drop(program.compile(HOPPER).unwrap()));
    let lines: Vec<_> = lines.try_iter().filter(|line| line.contains("traced.cu")).collect();
    assert_eq!(lines.len(), 2, "{lines:?}");
    assert_contains(&lines[0], &["message=compiled", "arch=sm_90", "status=Miss"]);
    assert_contains(&lines[1], &["message=cache hit", "status=MemoryHit"]);
}
