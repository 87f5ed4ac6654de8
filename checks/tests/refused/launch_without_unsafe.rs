use ignis::prelude::*;

fn launch(kernel: &Kernel, stream: &Stream) -> ignis::jit::Result<()> {
    kernel.launch(stream, LaunchConfig::linear(1), ())
}

fn garbage(stream: &Stream) -> ignis::mem::Result<DeviceBuffer<u8>> {
    DeviceBuffer::uninit(stream, 1)
}

fn main() {}
