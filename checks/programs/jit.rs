use ignis_jit::mem::{Arch, Device};
use ignis_jit::{Module, Program};

fn main() -> ignis_jit::Result<()> {
    let program = Program::new("__global__ void one(int* x) { *x = 1; }").kernel("one");
    println!("ok: {}", program.compile(Arch::new(8, 0))?.signature("one")?);
    if let Ok(device) = Device::new(0) {
        Module::load(device, &program.compile(device.arch()?)?)?.kernel("one")?;
    }
    Ok(())
}
