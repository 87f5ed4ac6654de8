use ignis::prelude::*;

fn race(mut host: HostBuffer<u8>, source: &DeviceBuffer<u8>) -> ignis::mem::Result<u8> {
    let elements = host.as_slice()?;
    host.copy_from(source)?;
    Ok(elements[0])
}

fn main() {}
