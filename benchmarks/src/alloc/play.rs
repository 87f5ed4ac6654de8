//! Timing a script. `peers/alloc.hpp` does the same for the C++ peers.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::Instant;

use anyhow::{Context, Result, anyhow};
use ignis_mem::Device;

use super::script::{Script, Step};
use crate::timing::median;

const BATCHES: usize = 21;
/// A side gets no more batches once they have taken this many seconds: the slowest take several each.
const BUDGET: f64 = 0.5;

pub trait Allocator: Sync {
    type Stream: Sync;
    type Block;

    fn stream(&self) -> Result<Self::Stream>;
    fn allocate(&self, size: usize, stream: &Self::Stream) -> Result<Self::Block>;
    fn free(&self, block: Self::Block, size: usize, stream: &Self::Stream) -> Result<()>;
}

pub fn slots<B>(count: usize) -> Vec<Option<B>> {
    (0..count).map(|_| None).collect()
}

pub fn play<A: Allocator>(
    allocator: &A,
    steps: &[Step],
    blocks: &mut [Option<A::Block>],
    stream: &A::Stream,
) -> Result<()> {
    for step in steps {
        let (slot, size) = (&mut blocks[step.slot as usize], step.size.unsigned_abs() as usize);
        if step.size > 0 {
            *slot = Some(allocator.allocate(size, stream)?);
        } else {
            allocator.free(slot.take().context("the script frees an empty slot")?, size, stream)?;
        }
    }
    Ok(())
}

/// The wall time of one batch, in seconds.
fn batch<A: Allocator>(allocator: &A, script: &Script, streams: &[A::Stream]) -> Result<f64> {
    let ready = AtomicUsize::new(0);
    let lane = |index: usize| -> Result<(Instant, Instant)> {
        let steps = &script.lanes[index];
        let mut blocks = slots(steps.iter().map(|step| step.slot as usize + 1).max().unwrap_or(0));
        ready.fetch_add(1, Ordering::Relaxed);
        while ready.load(Ordering::Relaxed) < streams.len() {
            thread::yield_now();
        }
        let start = Instant::now();
        play(allocator, steps, &mut blocks, &streams[index])?;
        Ok((start, Instant::now()))
    };
    thread::scope(|scope| {
        let others: Vec<_> = (1..streams.len()).map(|n| scope.spawn(move || lane(n))).collect();
        let (mut first, mut last) = lane(0)?;
        for other in others {
            let (start, end) = other.join().map_err(|_| anyhow!("a thread panicked"))??;
            (first, last) = (first.min(start), last.max(end));
        }
        Ok((last - first).as_secs_f64())
    })
}

/// The median nanoseconds an operation, after one batch that grows the allocator.
pub fn measure<A: Allocator>(device: Device, allocator: &A, script: &Script) -> Result<f64> {
    let streams: Vec<_> = script.lanes.iter().map(|_| allocator.stream()).collect::<Result<_>>()?;
    let mut times = Vec::new();
    while times.len() <= BATCHES && times.iter().skip(1).sum::<f64>() < BUDGET {
        times.push(batch(allocator, script, &streams)?);
        device.synchronize()?;
    }
    let steps: usize = script.lanes.iter().map(Vec::len).sum();
    Ok(median(times.split_off(1)) * 1e9 / steps as f64)
}
