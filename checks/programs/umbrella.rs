use ignis::prelude::*;

const SOURCE: &str = "#include <cuda_bf16.h>
__global__ void twice(__nv_bfloat16* x) { *x = __hadd(*x, *x); }";

fn main() -> ignis::Result<()> {
    let compiled = Program::new(SOURCE).kernel("twice").compile(Arch::new(8, 0))?;
    println!("ok: {}", compiled.signature("twice")?);
    if let Ok(device) = Device::new(0) {
        println!(
            "{:?}",
            Blas::new(&Stream::new(device)?)?.matmul_host(&[2.0f32], &[3.0], 1, 1, 1)?
        );
    }
    Ok(())
}
