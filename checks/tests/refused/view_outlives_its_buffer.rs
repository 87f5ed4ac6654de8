use ignis::prelude::*;

fn dangle(buffer: DeviceBuffer<u8>) -> ignis::mem::Result<Vec<u8>> {
    let view = buffer.slice(..)?;
    drop(buffer);
    view.to_vec()
}

fn main() {}
