//! A device with no memory left.

use std::sync::Arc;

use ignis_mem::resource::{AsyncResource, PoolResource};
use ignis_mem::{DeviceBuffer, Error, Stream};

use super::{MIB, Outcome, Resource, plain};

const BLOCK: usize = 512 * MIB;

/// Takes blocks until one is refused, then checks that nothing is lost and that all comes back.
fn fill_and_recover(name: &str, resource: Resource, stream: &Stream) -> Outcome {
    let device = stream.device();
    let kept = DeviceBuffer::from_host_in(stream, &[7u8; 4096], resource.clone())?;
    let before = device.memory()?;
    // SAFETY: only bytes that were written are read.
    let take = || unsafe { DeviceBuffer::<u8>::uninit_in(stream, BLOCK, resource.clone()) };
    let mut blocks = Vec::new();
    let error = loop {
        match take() {
            Ok(block) => blocks.push(block),
            Err(error) => break error,
        }
        assert!(blocks.len() * BLOCK <= before.total, "{name} gave more than {before:?}");
    };
    let taken = blocks.len();
    let context = format!("{name}, after {taken} blocks from {before:?}: {error}");
    let Error::OutOfMemory(report) = error else { return Err(context.into()) };
    assert!(report.requested == BLOCK && taken * BLOCK > before.free / 2, "{context}");
    assert!(report.device_free.is_some_and(|free| free < 4 * BLOCK), "{context}");

    // One block is taken again, and one makes room for what the driver needs to run a copy.
    blocks.truncate(taken - 2);
    stream.synchronize()?;
    resource.trim(0)?;
    let mut again = take().map_err(|error| format!("{context}; then {error}"))?;
    again.slice_mut(BLOCK - 4096..)?.copy_from(&kept)?;
    assert_eq!(again.slice(BLOCK - 4096..)?.to_vec()?, [7; 4096], "{context}");

    drop((blocks, again));
    stream.synchronize()?;
    resource.trim(0)?;
    let after = device.memory()?;
    assert!(after.free + 2 * BLOCK > before.free, "{context}; at the end {after:?}");
    Ok(())
}

cases!(
    fn full_card_is_an_error_and_every_resource_recovers(stream: Stream) {
        let device = stream.device();
        fill_and_recover("cudaMalloc", plain(device), &stream)?;
        fill_and_recover("driver pool", Arc::new(AsyncResource::new(device)?), &stream)?;
        fill_and_recover("pool", Arc::new(PoolResource::new(device, plain(device))?), &stream)?;
        #[cfg(feature = "expandable")]
        {
            // Large pages, since mapping a whole card in small ones is slow.
            let pool = PoolResource::builder(device).growth(128 * MIB).build_expandable()?;
            fill_and_recover("expandable pool", Arc::new(pool), &stream)?;
        }
    }
);
