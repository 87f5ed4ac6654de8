use std::sync::Arc;

use ignis_mem::resource::CudaResource;
use ignis_mem::{Device, DeviceBuffer, Error, Stream};
use ignis_testkit::check_resource;

use super::arena::Arena;
use super::tenant::{OverQuota, Tenant};

const MIB: usize = 1 << 20;

/// Checks both resources against the contract, then lets two tenants share an arena.
pub fn run() -> Result<(), Box<dyn std::error::Error>> {
    let device = Device::new(0)?;
    let arena = || Arena::new(device, Arc::new(CudaResource::new(device)), 64 * MIB).map(Arc::new);
    check_resource(device, Arc::new(Tenant::new("test", arena()?, 16 * MIB)))?;
    check_resource(device, arena()?)?;
    println!("the arena and the quota keep the contract");

    let (shared, stream) = (arena()?, Stream::new(device)?);
    let search = Arc::new(Tenant::new("search", shared.clone(), 4 * MIB));
    let chat = Arc::new(Tenant::new("chat", shared, 4 * MIB));
    let index = DeviceBuffer::<u8>::zeroed_in(&stream, 3 * MIB, search.clone())?;
    let Err(Error::Resource(refusal)) =
        DeviceBuffer::<u8>::zeroed_in(&stream, 2 * MIB, search.clone())
    else {
        return Err("the quota was not enforced".into());
    };
    println!("{refusal}");
    assert_eq!(refusal.downcast_ref::<OverQuota>().map(|over| over.left), Some(MIB));

    // A resource needs no code of its own to serve a graph.
    let prompt = DeviceBuffer::from_host_in(&stream, &[1, 2], chat)?;
    let (reply, graph) = stream.capture(|| prompt.try_clone()?.try_clone())?;
    graph.launch()?;
    assert_eq!(reply.to_vec()?, [1, 2]);
    drop(index);
    DeviceBuffer::<u8>::zeroed_in(&stream, 4 * MIB, search)?;
    println!("chat was not affected, and search got its quota back");
    Ok(())
}
