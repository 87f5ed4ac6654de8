//! Shares a stream and buffers with cudarc, in both directions, with no copy.
//!
//! Both libraries use the device's primary context. With one stream between them, their work is in
//! order by itself.

use std::error::Error;
use std::mem::ManuallyDrop;
use std::sync::Arc;

use cudarc::driver::{CudaContext, DevicePtr, result};
use ignis::prelude::*;

fn main() -> Result<(), Box<dyn Error>> {
    let device = Device::new(0)?;
    let context = CudaContext::new(device.ordinal())?;
    let theirs = context.new_stream()?;

    // cudarc's stream and memory, used by ignis.
    // SAFETY: the stream is of the primary context, and lives as long as the clone that is passed in.
    let stream = unsafe { Stream::from_raw(device, theirs.cu_stream().cast(), theirs.clone()) }?;
    let slice = Arc::new(theirs.clone_htod(&[1.0f32, 2., 3., 4.])?);
    let address = slice.device_ptr(&theirs).0 as *mut f32;
    // SAFETY: the clone keeps those four elements alive, and cudarc uses them only on this stream.
    let adopted = unsafe { DeviceBuffer::from_raw(&stream, address, slice.len(), slice.clone()) }?;
    let mut a = Matrix::from_buffer(adopted, 2, 2)?;
    let blas = Blas::new(&stream)?;
    blas.scal(2.0, a.row_mut(1)?)?;
    assert_eq!(theirs.clone_dtoh(&*slice)?, [1., 2., 6., 8.]);

    // ignis's memory, used by cudarc.
    let mut product = blas.matmul(&a, &a)?;
    stream.try_enqueue(|op| {
        let address = op.write(&mut product)? as u64;
        // SAFETY: the matrix has four elements, and the slice is never dropped, so it frees nothing.
        let mut lent = ManuallyDrop::new(unsafe { theirs.upgrade_device_ptr::<f32>(address, 4) });
        Ok::<_, Box<dyn Error>>(theirs.memset_zeros(&mut lent.slice_mut(..1))?)
    })?;
    assert_eq!(product.to_vec()?, [0., 18., 54., 76.]);

    // ignis's stream, used by cudarc, whose safe layer cannot adopt one.
    let ours = Stream::new(device)?;
    let mut bytes = DeviceBuffer::<u8>::zeroed(&ours, 3)?;
    ours.try_enqueue(|op| {
        let address = op.write(&mut bytes)? as u64;
        // SAFETY: the buffer has three bytes, and belongs to this stream.
        Ok::<_, Box<dyn Error>>(unsafe {
            result::memset_d8_async(address, 7, 3, op.raw_stream().cast())
        }?)
    })?;
    assert_eq!(bytes.to_vec()?, [7; 3]);

    println!("ignis and cudarc shared their streams and memory");
    Ok(())
}
