//! Uploads the next batch on one stream while another multiplies the last.

use std::time::Instant;

use ignis::prelude::*;

const BATCHES: usize = 16;
const ROWS: usize = 4096;
const WIDTH: usize = 2048;

/// Runs every batch through the weights, and returns the first element of each result.
fn pipeline(uploads: &Stream, blas: &Blas, weights: &Matrix<f32>) -> ignis::Result<Vec<f32>> {
    let batch = |index| HostBuffer::from_host(uploads, &vec![index as f32; ROWS * WIDTH]);
    let batches: Vec<_> = (0..BATCHES).map(batch).collect::<Result<_, _>>()?;
    let mut firsts = DeviceBuffer::zeroed(blas.stream(), BATCHES)?;
    let inputs: Vec<_> = (0..BATCHES)
        .map(|_| DeviceBuffer::zeroed(uploads, ROWS * WIDTH))
        .collect::<Result<_, _>>()?;
    let mut y = Matrix::zeroed(blas.stream(), ROWS, WIDTH)?;
    blas.stream().device().synchronize()?;

    let start = Instant::now();
    for (index, (host, mut input)) in batches.iter().zip(inputs).enumerate() {
        // Neither call blocks the host. The move makes the product wait for this one upload.
        input.copy_from(host)?;
        let x = Matrix::from_buffer(input.move_to(blas.stream())?, ROWS, WIDTH)?;
        blas.gemm(1.0, &x, weights, 0.0, &mut y)?;
        firsts.slice_mut(index..=index)?.copy_from(y.buffer().slice(..1)?)?;
    }
    let firsts = firsts.to_vec()?;
    println!(
        "{:>12}: {:.1?}",
        if uploads == blas.stream() { "one stream" } else { "two streams" },
        start.elapsed()
    );
    Ok(firsts)
}

fn main() -> ignis::Result<()> {
    let device = Device::new(0)?;
    let compute = Stream::new(device)?;
    let blas = Blas::new(&compute)?;
    let mut weights = Matrix::zeroed(&compute, WIDTH, WIDTH)?;
    weights.fill(1.0)?;
    // cuBLAS loads its kernels at the first product.
    blas.matmul(Matrix::zeroed(&compute, ROWS, WIDTH)?, &weights)?;

    let expected: Vec<_> = (0..BATCHES).map(|index| (index * WIDTH) as f32).collect();
    for uploads in [compute.clone(), Stream::new(device)?] {
        assert_eq!(pipeline(&uploads, &blas, &weights)?, expected);
    }
    Ok(())
}
