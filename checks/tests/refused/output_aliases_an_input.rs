use ignis::prelude::*;

fn square(blas: &Blas, mut a: Matrix<f32>) -> ignis::blas::Result<()> {
    blas.gemm(1.0, &a, a.t(), 0.0, &mut a)
}

fn double(blas: &Blas, mut x: DeviceBuffer<f32>) -> ignis::blas::Result<()> {
    blas.axpy(1.0, &x, &mut x)
}

fn main() {}
