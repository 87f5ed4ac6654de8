//! What a log can be played on.

use std::sync::Arc;

use ignis_mem::internal::DryPool;
use ignis_mem::resource::{AsyncResource, CudaResource, LimitAdaptor, PoolResource};
use ignis_mem::{Device, DeviceBuffer, MemoryResource, Result, Stream};

pub trait Target {
    type Stream;
    type Block;

    fn stream(&self, id: u64) -> Result<Self::Stream>;
    fn allocate(&self, size: usize, stream: &Self::Stream) -> Result<Self::Block>;
    fn free(&self, block: Self::Block, stream: &Self::Stream) -> Result<()>;
    fn reserved(&self) -> Result<usize>;
}

pub struct Simulated(DryPool);

impl Simulated {
    pub fn new(limit: Option<usize>) -> Self {
        Self(DryPool::new(limit))
    }
}

impl Target for Simulated {
    type Stream = Arc<u64>;
    type Block = usize;

    fn stream(&self, id: u64) -> Result<Arc<u64>> {
        Ok(Arc::new(id))
    }

    fn allocate(&self, size: usize, stream: &Arc<u64>) -> Result<usize> {
        self.0.allocate(size, stream)
    }

    fn free(&self, block: usize, stream: &Arc<u64>) -> Result<()> {
        self.0.free(block, stream)
    }

    fn reserved(&self) -> Result<usize> {
        Ok(self.0.usage().reserved)
    }
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Kind {
    /// PoolResource over cudaMalloc
    Pool,
    /// PoolResource::expandable, which needs `--features expandable`
    Expandable,
    /// AsyncResource
    Async,
    /// CudaResource; reserved is the fall in the device's free memory
    Cuda,
}

/// A resource on device 0.
pub struct Real {
    device: Device,
    resource: Arc<dyn MemoryResource>,
    reserved: Box<dyn Fn() -> Result<usize>>,
}

impl Real {
    pub fn new(kind: Kind, limit: Option<usize>) -> anyhow::Result<Self> {
        let device = Device::new(0)
            .map_err(|error| anyhow::anyhow!("{error}; --simulate works with no GPU"))?;
        let (plain, limit) = (Arc::new(CudaResource::new(device)), limit.unwrap_or(usize::MAX));
        let mut builder = PoolResource::builder(device);
        if limit < usize::MAX {
            builder = builder.max_size(limit);
        }
        let pooled = |pool: PoolResource| {
            let pool = Arc::new(pool);
            let resource = pool.clone();
            Self { device, resource, reserved: Box::new(move || Ok(pool.usage().reserved)) }
        };
        Ok(match kind {
            Kind::Pool => pooled(builder.build(plain)?),
            #[cfg(feature = "expandable")]
            Kind::Expandable => pooled(builder.build_expandable()?),
            #[cfg(not(feature = "expandable"))]
            Kind::Expandable => anyhow::bail!("run this with --features expandable, or --simulate"),
            Kind::Async => {
                let pool = Arc::new(AsyncResource::new(device)?);
                let resource = Arc::new(LimitAdaptor::new(pool.clone(), limit));
                Self { device, resource, reserved: Box::new(move || pool.reserved()) }
            }
            Kind::Cuda => {
                let free = device.memory()?.free;
                let reserved = Box::new(move || Ok(free.saturating_sub(device.memory()?.free)));
                Self { device, resource: Arc::new(LimitAdaptor::new(plain, limit)), reserved }
            }
        })
    }
}

impl Target for Real {
    type Stream = Stream;
    type Block = DeviceBuffer<u8>;

    fn stream(&self, _: u64) -> Result<Stream> {
        Stream::new(self.device)
    }

    fn allocate(&self, size: usize, stream: &Stream) -> Result<DeviceBuffer<u8>> {
        // SAFETY: nothing reads the buffer.
        unsafe { DeviceBuffer::uninit_in(stream, size, self.resource.clone()) }
    }

    fn free(&self, block: DeviceBuffer<u8>, stream: &Stream) -> Result<()> {
        Ok(block.move_to(stream)?.close()?)
    }

    fn reserved(&self) -> Result<usize> {
        (self.reserved)()
    }
}
