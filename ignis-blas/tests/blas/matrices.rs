//! Matrices and their views.

use ignis_blas::{AsMat, AsMatMut, BatchMut, BatchRef, Gemm, MatRef, Matrix, Shape};

use crate::support::{Gpu, values};

fn counting(gpu: &Gpu, rows: usize, cols: usize) -> Matrix<f32> {
    gpu.matrix(rows, cols, &(0..rows * cols).map(|e| e as f64).collect::<Vec<_>>())
}

#[test]
#[ignore = "needs a CUDA device"]
fn blocks_and_transposes_read_back_row_by_row() {
    let gpu = Gpu::new();
    let a = counting(&gpu, 3, 4);
    let block = a.block(1.., 1..).unwrap();
    assert_eq!(block.to_vec().unwrap(), [5., 6., 7., 9., 10., 11.]);
    assert_eq!(block.t().to_vec().unwrap(), [5., 9., 6., 10., 7., 11.]);
    assert_eq!(a.t().block(3.., ..2).unwrap().to_vec().unwrap(), [3., 7.]);
    assert!(a.block(3.., ..).unwrap().to_vec().unwrap().is_empty());
    assert!(block.as_contiguous().is_none());
    assert_eq!(a.block(1..2, 1..3).unwrap().as_contiguous().unwrap().to_vec().unwrap(), [5., 6.]);
}

#[test]
#[ignore = "needs a CUDA device"]
fn halves_of_a_split_are_an_input_and_an_output() {
    let gpu = Gpu::new();
    let mut a = counting(&gpu, 2, 4);
    let (left, right) = a.as_mat_mut().into_split_at_col(2).unwrap();
    gpu.blas.gemm(1.0, &left, &left, 0.0, right).unwrap();
    assert_eq!(values(&a), [0., 1., 4., 5., 4., 5., 20., 29.]);
    let (mut top, bottom) = a.as_mat_mut().into_split_at_row(1).unwrap();
    top.copy_from(bottom).unwrap();
    assert_eq!(values(&a)[..4], [4., 5., 20., 29.]);
}

#[test]
#[ignore = "needs a CUDA device"]
fn batches_can_lie_side_by_side() {
    let gpu = Gpu::new();
    let (x, swap) = (counting(&gpu, 2, 4), gpu.matrix::<f32>(2, 2, &[0., 1., 1., 0.]));
    let mut y = gpu.filled::<f32>(2, 4, f64::NAN);
    let heads = Shape::strided(2, 2, 4).batched_by(2, 2);
    let batch = BatchRef::new(&x, heads).unwrap();
    assert_eq!(batch.get(1).unwrap().to_vec().unwrap(), [2., 3., 6., 7.]);
    gpu.blas.run(Gemm::new(batch, &swap), BatchMut::new(&mut y, heads).unwrap()).unwrap();
    assert_eq!(values(&y), [1., 0., 3., 2., 5., 4., 7., 6.]);
    assert!(BatchMut::new(&mut y, heads.batched_by(2, 1)).is_err());
}

#[test]
#[ignore = "needs a CUDA device"]
fn wrong_length_is_refused_and_the_buffer_comes_back() {
    let gpu = Gpu::new();
    let text = Matrix::from_host(&gpu.stream, 2, 3, &[0.0f32; 5]).unwrap_err().to_string();
    assert_eq!(text, "a 2x3 matrix has 6 elements, but 5 were given");
    let buffer =
        Matrix::from_buffer(counting(&gpu, 1, 2).into_buffer(), 3, 1).unwrap_err().into_inner();
    assert_eq!(buffer.to_vec().unwrap(), [0., 1.]);
    assert!(MatRef::new(&buffer, 1, 3).is_err());
    assert!(Matrix::<f32>::zeroed(&gpu.stream, usize::MAX, 2).is_err());
}

#[test]
#[ignore = "needs a CUDA device"]
fn view_remembers_that_it_is_frozen() {
    let gpu = Gpu::new();
    let a = counting(&gpu, 2, 2);
    assert!(!a.as_mat().is_frozen());
    assert!(a.freeze().unwrap().t().block(1.., ..).unwrap().is_frozen());
}

#[cfg(feature = "num-complex")]
#[test]
#[ignore = "needs a CUDA device"]
fn adjoint_reads_back_conjugated() {
    let z = ignis_blas::Complex::new;
    let a = Matrix::from_host(&Gpu::new().stream, 1, 2, &[z(1.0, 2.0), z(3.0, -4.0f64)]).unwrap();
    assert_eq!(a.h().to_vec().unwrap(), [z(1.0, -2.0), z(3.0, 4.0)]);
}

#[cfg(feature = "ndarray")]
#[test]
#[ignore = "needs a CUDA device"]
fn arrays_of_any_strides_round_trip() {
    let gpu = Gpu::new();
    let array = ndarray::Array2::from_shape_fn((4, 6), |(i, j)| (10 * i + j) as f64);
    for view in [array.view(), array.t(), array.slice(ndarray::s![..;-1, 1..;2])] {
        assert_eq!(Matrix::from_array(&gpu.stream, &view).unwrap().to_array().unwrap(), view);
    }
}
