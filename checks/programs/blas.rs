use ignis_blas::mem::{Device, Error, Stream};
use ignis_blas::{Blas, Matrix};

fn main() -> ignis_blas::Result<()> {
    let stream = match Device::new(0) {
        Ok(device) => Stream::new(device)?,
        Err(error @ (Error::NoDriver | Error::NoDevice)) => {
            println!("ok: {error}");
            return Ok(());
        }
        Err(error) => return Err(error.into()),
    };
    let (blas, a) = (Blas::new(&stream)?, Matrix::from_host(&stream, 1, 2, &[3.0f32, 4.0])?);
    println!("ok: {:?}, {}", blas.matmul(&a, a.t())?.to_vec()?, blas.nrm2(a.row(0)?)?);
    Ok(())
}
