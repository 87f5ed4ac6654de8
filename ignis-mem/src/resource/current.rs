//! The resource that each device's buffers use unless they name one.

use std::sync::{Arc, PoisonError};

use super::{Access, AsyncResource, CudaResource, MemoryResource};
use crate::{Device, Error, Result};

/// The device's current resource. At first that is an [`AsyncResource`] of its own, or a
/// [`CudaResource`] where the driver has no pools.
///
/// # Errors
/// If that first resource cannot be created.
#[doc(alias = "get_current_device_resource")]
pub fn current(device: Device) -> Result<Arc<dyn MemoryResource>> {
    let slot = &device.state().resource;
    if let Some(resource) = &*slot.read().unwrap_or_else(PoisonError::into_inner) {
        return Ok(resource.clone());
    }
    let initial: Arc<dyn MemoryResource> = match AsyncResource::new(device) {
        Err(Error::Unsupported { .. }) => Arc::new(CudaResource::new(device)),
        pool => Arc::new(pool?),
    };
    Ok(slot.write().unwrap_or_else(PoisonError::into_inner).get_or_insert(initial).clone())
}

/// Makes `resource` the device's current one for all threads, and returns the one before, if there
/// was one yet. Existing buffers keep the resource that they came from.
///
/// # Errors
/// If the resource serves another device, or gives memory that kernels cannot access.
#[doc(alias = "set_current_device_resource")]
pub fn set_current(
    device: Device,
    resource: Arc<dyn MemoryResource>,
) -> Result<Option<Arc<dyn MemoryResource>>> {
    require_device_access(&*resource)?;
    if let Some(owner) = resource.device().filter(|&owner| owner != device) {
        return Err(Error::DeviceMismatch { owner: owner.ordinal(), used_on: device.ordinal() });
    }
    Ok(device.state().resource.write().unwrap_or_else(PoisonError::into_inner).replace(resource))
}

/// Goes back to a fresh default resource, and returns the one before, if there was one yet.
#[doc(alias = "reset_current_device_resource")]
pub fn reset_current(device: Device) -> Option<Arc<dyn MemoryResource>> {
    device.state().resource.write().unwrap_or_else(PoisonError::into_inner).take()
}

#[inline]
pub(crate) fn require_device_access(resource: &dyn MemoryResource) -> Result<()> {
    if resource.access() == Access::Host {
        return Err(Error::InvalidArgument(
            "this resource gives memory that only the host can access; use it for a HostBuffer"
                .into(),
        ));
    }
    Ok(())
}
