//! Matrices' views as the arguments of a kernel.

use ignis::jit::{ArgList, LoadOptions};
use ignis::mem::Error::StreamMismatch;
use ignis::prelude::*;

use crate::rig::{Rig, blas, zeros};

fn kernel(device: Device) -> ignis::Result<Kernel> {
    let program = Program::new("__global__ void k(const float*, float*) {}").kernel("k");
    let options = LoadOptions::new().line_info(true);
    Ok(Module::load_with(device, &program.compile(device.arch()?)?, options)?.kernel("k")?)
}

#[test]
fn view_serves_only_if_it_is_contiguous() -> ignis::Result<()> {
    let _rig = Rig::start();
    let blas = blas()?;
    let (stream, one) = (blas.stream(), LaunchConfig::linear(1));
    let (k, a, mut b) =
        (kernel(stream.device())?, zeros::<f32>(&blas, 4, 3)?, zeros::<f32>(&blas, 4, 3)?);
    // SAFETY: the kernel touches nothing.
    let refusals = unsafe {
        k.launch(stream, one, (a.block(1.., ..)?, b.block_mut(..2, ..)?))?;
        k.launch(stream, one, (a.row(3)?, b.row_mut(0)?))?;
        [
            (k.launch(stream, one, (a.t(), &mut b)), "argument 1: a view of 3x4 transposed"),
            (k.launch(stream, one, (a.col(0)?, &mut b)), "argument 1: a view of 4x1 stride 3"),
            (k.launch(stream, one, (&a, b.block_mut(.., 1..)?)), "argument 2: a view of 4x2"),
            (k.launch(stream, one, (&a, a.row(0)?)), "pass it as &mut"),
        ]
    };
    for (refused, text) in refusals {
        let error = refused.unwrap_err().to_string();
        assert!(error.contains(text), "{error}");
    }
    assert_eq!(k.statistics().launches, 2);
    Ok(())
}

#[test]
fn another_streams_buffer_is_named_and_found_through_every_crates_error() -> ignis::Result<()> {
    let _rig = Rig::start();
    let (blas, other) = (blas()?, blas()?);
    let (stream, one) = (blas.stream(), LaunchConfig::linear(1));
    let (k, a) = (kernel(stream.device())?, zeros::<f32>(&blas, 2, 2)?);
    let [mut b, mut c] = [zeros::<f32>(&other, 2, 2)?, zeros(&other, 2, 2)?];
    let mut list = ArgList::new();
    list.push(&a).push(&mut c);
    // SAFETY: the kernel touches nothing.
    let launches = unsafe { [k.launch(stream, one, (&a, &mut b)), k.launch(stream, one, list)] };
    let launches = launches.map(|launch| (launch.unwrap_err().into(), "argument 2: "));
    let product = (ignis::Error::from(blas.matmul(&a, &b).unwrap_err()), "b: ");
    for (error, name) in launches.into_iter().chain([product]) {
        assert!(matches!(error.as_mem(), Some(StreamMismatch { .. })), "{error}");
        assert!(error.to_string().starts_with(name), "{error}");
    }
    Ok(())
}
