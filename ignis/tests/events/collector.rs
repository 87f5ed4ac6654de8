//! A subscriber that keeps each event as a line. It is global, since a thread's own can miss events.

use std::fmt::{Debug, Write};
use std::sync::{Mutex, Once};

use tracing::field::Field;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Metadata, Subscriber};

static LINES: Mutex<Vec<String>> = Mutex::new(Vec::new());

/// The events of any thread while `work` runs, each as `name=value` for all its fields.
pub fn events_of(work: impl FnOnce() -> ignis::Result<()>) -> Vec<String> {
    static INSTALL: Once = Once::new();
    INSTALL.call_once(|| tracing::subscriber::set_global_default(Collector).unwrap());
    LINES.lock().unwrap().clear();
    work().unwrap();
    std::mem::take(&mut LINES.lock().unwrap())
}

struct Collector;

impl Subscriber for Collector {
    fn event(&self, event: &Event<'_>) {
        let mut line = String::new();
        event.record(&mut |name: &Field, value: &dyn Debug| {
            write!(line, "{name}={value:?} ").unwrap()
        });
        LINES.lock().unwrap().push(line);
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
