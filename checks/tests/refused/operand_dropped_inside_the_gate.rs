use ignis::prelude::*;

fn free_before_use(stream: &Stream) -> ignis::mem::Result<()> {
    stream.enqueue(|op| {
        let buffer = DeviceBuffer::<u8>::zeroed(stream, 1)?;
        op.read(&buffer)?;
        Ok(())
    })
}

fn main() {}
