use std::alloc::Layout;
use std::sync::Arc;

use ignis_mem::resource::{LimitAdaptor, PoolResource, StatisticsAdaptor};
use ignis_mem::{DeviceBuffer, Error, MemoryResource, Result, Stream};
use ignis_testkit::Stall;

use super::{MIB, brief_stall, device_resources, plain, pools};

/// A block that no work touches.
fn take(pool: &Arc<PoolResource>, size: usize, stream: &Stream) -> Result<DeviceBuffer<u8>> {
    // SAFETY: the cases write a block before they read it.
    unsafe { DeviceBuffer::uninit_in(stream, size, pool.clone()) }
}

cases!(
    fn pool_reserves_its_initial_size_grows_and_trims(stream: Stream) {
        let upstream = Arc::new(StatisticsAdaptor::new(plain(stream.device())));
        let builder = PoolResource::builder(stream.device()).initial_size(4 * MIB).growth(MIB);
        assert!(builder.clone().max_size(MIB).build(upstream.clone()).is_err());
        let pool = Arc::new(builder.build(upstream.clone())?);
        assert_eq!(pool.usage().reserved, 4 * MIB);
        let (first, second) = (take(&pool, 4 * MIB, &stream)?, take(&pool, 100, &stream)?);
        assert_eq!((pool.usage().live, pool.usage().reserved), (4 * MIB + 256, 5 * MIB));
        drop(first);
        pool.trim(5 * MIB)?;
        assert_eq!(pool.usage().reserved, 5 * MIB);
        pool.trim(0)?;
        assert_eq!((pool.usage().reserved, upstream.statistics().bytes.current), (MIB, MIB));
        drop((pool, second));
        assert_eq!(upstream.statistics().bytes.current, 0);
    }

    fn empty_chunk_makes_way_for_a_request_of_the_whole_limit(stream: Stream) {
        for pool in pools(stream.device(), 1024 * MIB)? {
            drop(take(&pool, 256 * MIB, &stream)?);
            assert_eq!(take(&pool, 1024 * MIB, &stream)?.len(), pool.usage().reserved);
        }
    }

    fn pool_makes_do_with_what_its_upstream_has_left(stream: Stream) {
        let upstream = Arc::new(LimitAdaptor::new(plain(stream.device()), 3 * MIB));
        let pool = Arc::new(PoolResource::new(stream.device(), upstream)?);
        drop((take(&pool, 2 * MIB, &stream)?, take(&pool, MIB, &stream)?));
        assert_eq!(take(&pool, 3 * MIB, &stream)?.len(), pool.usage().reserved);
    }

    fn two_streams_take_turns_with_most_of_the_limit(stream: Stream) {
        let streams = [stream.clone(), Stream::new(stream.device())?];
        for pool in pools(stream.device(), 20 * MIB)? {
            drop(take(&pool, 12 * MIB, &stream)?);
            let stall = Stall::new(&stream)?;
            let mut last = None;
            for turn in 0..6 {
                drop(last.take());
                last.insert(take(&pool, 12 * MIB, &streams[usize::from(turn % 2)])?).fill(turn)?;
            }
            assert!(stall.is_holding(), "the host must not wait");
            stall.release_after(&[&streams[1]])?;
            stream.synchronize()?;
            assert!(last.unwrap().to_vec()? == vec![5; 12 * MIB]);
        }
    }

    fn block_passed_on_untouched_still_waits_for_its_first_stream(stream: Stream) {
        let (b, c) = (Stream::new(stream.device())?, Stream::new(stream.device())?);
        for pool in pools(stream.device(), 2 * MIB)? {
            let mut first = take(&pool, 2 * MIB, &stream)?;
            let stall = Stall::new(&stream)?;
            first.fill(1)?;
            drop(first);
            drop(take(&pool, 2 * MIB, &b)?);
            let mut last = take(&pool, 2 * MIB, &c)?;
            last.fill(3)?;
            stall.release_after(&[&c])?;
            stream.synchronize()?;
            assert!(last.to_vec()? == vec![3; 2 * MIB]);
        }
    }

    fn new_stream_gets_no_block_that_a_destroyed_one_still_uses(stream: Stream) {
        for resource in device_resources(stream.device())? {
            let old = Stream::new(stream.device())?;
            let mut first = DeviceBuffer::<u8>::zeroed_in(&old, MIB, resource.clone())?;
            let stall = brief_stall(&old)?;
            first.fill(1)?;
            let written = old.record()?;
            drop((first, old));
            let new = Stream::new(stream.device())?;
            let second = DeviceBuffer::<u8>::zeroed_in(&new, MIB, resource)?;
            stall.release_after(&[&new])?;
            written.synchronize()?;
            assert!(second.to_vec()? == vec![0; MIB]);
        }
    }

    fn finished_stream_gives_its_blocks_up_before_the_pool_grows(stream: Stream) {
        for pool in pools(stream.device(), 64 * MIB)? {
            drop(DeviceBuffer::<u8>::zeroed_in(&stream, 8 * MIB, pool.clone())?);
            stream.synchronize()?;
            drop(take(&pool, 8 * MIB, &Stream::new(stream.device())?)?);
            assert_eq!(pool.usage().peak_reserved, 8 * MIB);
        }
    }

    fn full_pool_reports_its_figures_and_goes_on(stream: Stream) {
        for pool in pools(stream.device(), 4 * MIB)? {
            let kept = take(&pool, 3 * MIB, &stream)?;
            let error = take(&pool, 3 * MIB / 2, &stream).unwrap_err();
            let expected = "out of memory: asked for 1.50 MiB (live 3.00 MiB, reserved 4.00 MiB, \
                            largest free block 1.00 MiB, limit 4.00 MiB, free on the device ";
            assert!(error.to_string().starts_with(expected), "{error}");
            drop(kept);
            take(&pool, 4 * MIB, &stream)?;
        }
    }

    fn pool_refuses_a_strict_alignment_and_a_second_free(stream: Stream) {
        let pool = PoolResource::new(stream.device(), plain(stream.device()))?;
        let strict = pool.allocate(Layout::from_size_align(64, 4096)?, &stream);
        assert!(matches!(strict, Err(Error::UnsupportedAlignment { requested: 4096, max: 256 })));
        let block = pool.allocate(Layout::new::<u8>(), &stream)?;
        // SAFETY: the block is live the first time, and this pool looks an address up before any use.
        let free = || unsafe { pool.deallocate(block, Layout::new::<u8>(), &stream) };
        assert!(free().is_ok() && free().is_err());
    }
);

#[cfg(feature = "expandable")]
cases!(
    fn expandable_pool_moves_free_pages_to_where_they_are_needed(stream: Stream) {
        let builder = PoolResource::builder(stream.device()).max_size(16 * MIB);
        let pool = Arc::new(builder.initial_size(6 * MIB).build_expandable()?);
        assert_eq!(pool.usage().reserved, 6 * MIB);
        let block = |byte| DeviceBuffer::from_host_in(&stream, &vec![byte; 4 * MIB], pool.clone());
        let (first, second, mut third, fourth) = (block(1u8)?, block(2)?, block(3)?, block(4)?);
        let _stall = brief_stall(&stream)?;
        third.fill(9)?;
        drop((first, third));
        let large =
            DeviceBuffer::<u8>::zeroed_in(&Stream::new(stream.device())?, 8 * MIB, pool.clone())?;
        assert!(large.to_vec()? == vec![0; 8 * MIB]);
        assert!(second.to_vec()? == vec![2; 4 * MIB] && fourth.to_vec()? == vec![4; 4 * MIB]);
        assert_eq!(pool.usage().peak_reserved, 16 * MIB);
        drop((large, second));
        pool.trim(0)?;
        assert_eq!(pool.usage().reserved, 4 * MIB);
    }

    fn expandable_pool_uses_pages_of_the_growth_size(stream: Stream) {
        let pool =
            Arc::new(PoolResource::builder(stream.device()).growth(5 * MIB).build_expandable()?);
        assert!(
            DeviceBuffer::<u8>::zeroed_in(&stream, 7 * MIB, pool.clone())?.to_vec()?
                == vec![0; 7 * MIB]
        );
        assert_eq!(pool.usage().reserved, 12 * MIB);
        pool.trim(0)?;
        assert_eq!(pool.usage().reserved, 0);
    }
);
