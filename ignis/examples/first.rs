//! Multiplies two matrices, then runs a kernel on the result.

use ignis::prelude::*;

const SOURCE: &str = "__global__ void scale(float* x, float by, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) x[i] *= by;
}";

fn main() -> ignis::Result<()> {
    let device = Device::new(0)?;
    let stream = Stream::new(device)?;
    let blas = Blas::new(&stream)?;

    let a = Matrix::from_host(&stream, 2, 3, &[1.0f32, 2., 3., 4., 5., 6.])?;
    let b = Matrix::from_host(&stream, 3, 2, &[7.0f32, 8., 9., 10., 11., 12.])?;
    let mut c = blas.matmul(&a, &b)?;
    blas.gemm(1.0, &a, a.t(), 0.5, &mut c)?; // c = a·aᵀ + c/2

    let compiled = Program::new(SOURCE).kernel("scale").compile(device.arch()?)?;
    let scale = Module::load(device, &compiled)?.kernel("scale")?;
    // SAFETY: the kernel touches only the first 4 elements.
    unsafe { scale.launch(&stream, LaunchConfig::linear(4), (&mut c, 2.0f32, 4i32))? };

    println!("{:?}", c.to_vec()?);
    Ok(())
}
