use std::sync::Arc;
use std::thread;

use ignis_mem::resource::PoolResource;
use ignis_mem::{Device, DeviceBuffer, Result, Stream};

use super::{MIB, pools};

/// Fills each block with a byte of its own, and reads it back on the device just before the free, so
/// that work is still queued when another stream takes the memory.
fn churn(device: Device, pool: &Arc<PoolResource>, seed: u8) -> Result<()> {
    const LARGEST: usize = 128 << 10;
    let (stream, mut random) = (Stream::new(device)?, fastrand::Rng::with_seed(seed.into()));
    let mut witness = DeviceBuffer::<u8>::zeroed(&stream, 32 * LARGEST)?;
    let mut live = Vec::new();
    for round in 0..20 {
        let mut expected = Vec::new();
        for _ in 0..32 {
            while live.len() < 4 {
                let (len, byte) = (random.usize(1..=LARGEST), seed * 32 + random.u8(..32));
                // SAFETY: the fill writes every element.
                let mut block = unsafe { DeviceBuffer::uninit_in(&stream, len, pool.clone()) }?;
                block.fill(byte)?;
                live.push((block, byte));
            }
            let (block, byte) = live.swap_remove(random.usize(..live.len()));
            witness.slice_mut(expected.len()..expected.len() + block.len())?.copy_from(&block)?;
            expected.append(&mut vec![byte; block.len()]);
        }
        let found = witness.slice(..expected.len())?.to_vec()?;
        assert!(found == expected, "thread {seed} lost a pattern in round {round}: {pool:?}");
    }
    Ok(())
}

cases!(
    fn eight_threads_on_eight_streams_keep_every_pattern(stream: Stream) {
        let device = stream.device();
        // Up to 4 MiB are live, so the streams keep taking each other's blocks.
        for pool in pools(device, 6 * MIB)? {
            thread::scope(|scope| {
                for seed in 0..8 {
                    let pool = &pool;
                    scope.spawn(move || churn(device, pool, seed).unwrap());
                }
            });
            assert_eq!(pool.usage().live, 0);
        }
    }
);
