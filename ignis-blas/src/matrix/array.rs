//! Conversions to and from `ndarray`.

use bytemuck::Pod;
use ignis_mem::Stream;
use ndarray::{Array2, ArrayBase, Data, Ix2};

use crate::{AsMat, Error, MatRef, Matrix, Result};

impl<T: Pod> Matrix<T> {
    /// A copy of an array, whatever its strides. Waits until the copy is done.
    ///
    /// # Errors
    /// As [`Matrix::from_host`].
    pub fn from_array(
        stream: &Stream,
        array: &ArrayBase<impl Data<Elem = T>, Ix2>,
    ) -> Result<Self> {
        let (rows, cols) = array.dim();
        match array.as_slice() {
            Some(row_major) => Self::from_host(stream, rows, cols, row_major),
            None => Self::from_host(stream, rows, cols, &array.iter().copied().collect::<Vec<_>>()),
        }
    }

    /// Waits for the stream, and returns the elements as an array.
    ///
    /// # Errors
    /// As [`MatRef::to_array`].
    pub fn to_array(&self) -> Result<Array2<T>> {
        self.as_mat().to_array()
    }
}

impl<T: Pod> MatRef<'_, T> {
    /// Waits for the stream, and returns the elements as an array.
    ///
    /// # Errors
    /// As [`MatRef::to_vec`].
    pub fn to_array(self) -> Result<Array2<T>> {
        Array2::from_shape_vec((self.rows(), self.cols()), self.to_vec()?)
            .map_err(|error| Error::Shape(format!("{} is no valid array: {error}", self.shape)))
    }
}
