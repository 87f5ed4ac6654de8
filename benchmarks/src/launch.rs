//! The host cost of a checked launch, and of getting a kernel from the disk cache.

use std::cell::Cell;
use std::collections::HashMap;
use std::ffi::c_void;
use std::process::Command;
use std::ptr;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use cudarc::driver::{CudaContext, PushKernelArg};
use ignis_jit::{Cache, LaunchConfig, Module, Program, sys};
use ignis_mem::{Device, DeviceBuffer, Stream};

use crate::peers;
use crate::table::{Table, figure};
use crate::timing::{CALLS, batch, beside_raw, median};

const ADD: &str = r#"extern "C" __global__ void add(float* x, float by, int n) {
    if (threadIdx.x < n) x[threadIdx.x] += by;
}"#;
const TWICE: &str = r#"#include <cuda_bf16.h>
extern "C" __global__ void twice(__nv_bfloat16* x) { x[threadIdx.x] = __hadd(*x, *x); }
"#;
const PEER: &str = "launch_cupy.py";
const COLD_PROCESSES: usize = 3;

pub fn run(device: Device, options: &[String]) -> Result<()> {
    if options.first().is_some_and(|option| option == "--child") {
        return load_in_child(device);
    }
    let launched = launches(device);
    loads().and(launched)
}

fn launches(device: Device) -> Result<()> {
    let stream = Stream::new(device)?;
    let compiled = Program::new(ADD).kernel("add").cache(&Cache::off()).compile(device.arch()?)?;
    let add = Module::load(device, &compiled)?.kernel("add")?;
    let finish = || Ok(stream.synchronize()?);

    let mut raw_x = DeviceBuffer::<f32>::zeroed(&stream, 1)?;
    let (mut pointer, mut by, mut n) = (raw_x.as_raw_mut(), 1.0f32, 1i32);
    let mut values: [*mut c_void; 3] =
        [(&raw mut pointer).cast(), (&raw mut by).cast(), (&raw mut n).cast()];
    let (function, handle, values) = (add.as_raw(), stream.as_raw(), values.as_mut_ptr());
    let raw = || {
        let extra = ptr::null_mut();
        // SAFETY: the values are those of the signature, and the buffer has one element.
        let code =
            unsafe { sys::cuLaunchKernel(function, 1, 1, 1, 32, 1, 1, 0, handle, values, extra) };
        ensure!(code == sys::CUresult::CUDA_SUCCESS, "cuLaunchKernel returned {code:?}");
        Ok(())
    };

    let mut x = DeviceBuffer::<f32>::zeroed(&stream, 1)?;
    // SAFETY: the buffer has one element.
    let mut checked =
        || Ok(unsafe { add.launch(&stream, LaunchConfig::new(1, 32), (&mut x, 1.0f32, 1)) }?);

    let context = CudaContext::new(device.ordinal())?;
    let peer_stream = context.new_stream()?;
    let image = cudarc::nvrtc::Ptx::from_binary(compiled.image().to_vec());
    let peer_add = context.load_module(image)?.load_function("add")?;
    let mut peer_x = peer_stream.alloc_zeros::<f32>(1)?;
    let config = cudarc::driver::LaunchConfig {
        grid_dim: (1, 1, 1),
        block_dim: (32, 1, 1),
        shared_mem_bytes: 0,
    };
    let mut peer = || {
        let mut launch = peer_stream.launch_builder(&peer_add);
        // SAFETY: the arguments are those of the signature, and the buffer has one element.
        unsafe { launch.arg(&mut peer_x).arg(&1.0f32).arg(&1i32).launch(config) }?;
        Ok(())
    };

    let batches = [const { Cell::new(0u32) }; 3];
    let count = |side: usize| batches[side].set(batches[side].get() + 1);
    let mut ours = || batch(&mut checked, finish).inspect(|_| count(1));
    let mut theirs = || batch(&mut peer, || Ok(peer_stream.synchronize()?)).inspect(|_| count(2));
    let mut table = beside_raw(
        "Host time of a launch with three arguments, µs",
        ("cuLaunchKernel", &|| batch(raw, finish).inspect(|_| count(0))),
        &mut [("ignis, checked", &mut ours), ("cudarc", &mut theirs)],
    )?;
    let mut counted = Ok(0.0);
    let allocations = allocation_counter::measure(|| counted = ours()).count_total;
    counted?;

    let launched = batches.map(|batches| f64::from(batches.get() * CALLS));
    let ran = [raw_x.to_vec()?[0], x.to_vec()?[0], peer_stream.clone_dtoh(&peer_x)?[0]];
    ensure!(ran.map(f64::from) == launched, "the kernels counted {ran:?} of {launched:?} launches");

    let folder = tempfile::tempdir()?;
    let mut cupy = peers::python(PEER);
    cupy.args(["launch", ADD]).env("CUPY_CACHE_DIR", folder.path());
    let cupy = peers::or_absent("CuPy", peers::figures(&mut cupy)).get("launch_us").copied();
    let blank = std::iter::repeat_n("-".into(), 4);
    table.row(["CuPy, in its own process".into(), figure(cupy)].into_iter().chain(blank));
    table.print();
    println!("\nHeap allocations in {CALLS} checked launches: {allocations}");
    Ok(())
}

/// The first program also pays for what a process does once, so a second is timed too.
fn load_in_child(device: Device) -> Result<()> {
    let arch = device.arch()?;
    device.synchronize()?;
    for name in ["first", "second"] {
        let start = Instant::now();
        let compiled = Program::new(format!("{TWICE}// {name}")).kernel("twice").compile(arch)?;
        let compile_time = start.elapsed();
        let _kernel = Module::load(device, &compiled)?.kernel("twice")?;
        println!("{name}_ms\t{}", start.elapsed().as_secs_f64() * 1e3);
        println!("{name}_compile_ms\t{}", compile_time.as_secs_f64() * 1e3);
        println!("{name}_hit\t{}", u8::from(compiled.cache_status().is_hit()));
    }
    Ok(())
}

type Figures = HashMap<String, f64>;

/// The figures of processes that find the cache empty, and of those that find it filled.
fn cold_and_warm(
    command: impl Fn() -> Result<Command>,
    warm_each: usize,
    colds: usize,
) -> Result<[Vec<Figures>; 2]> {
    let (mut cold, mut warm) = (Vec::new(), Vec::new());
    for _ in 0..colds {
        let folder = tempfile::tempdir()?;
        let mut command = command()?;
        command.env("IGNIS_CACHE_DIR", folder.path()).env("CUPY_CACHE_DIR", folder.path());
        // The driver's cache would otherwise serve NVRTC.
        command.env_remove("IGNIS_CACHE").env("CUDA_CACHE_DISABLE", "1");
        cold.push(peers::figures(&mut command)?);
        for _ in 0..warm_each {
            warm.push(peers::figures(&mut command)?);
        }
    }
    Ok([cold, warm])
}

fn loads() -> Result<()> {
    let ignis = || {
        let mut command = Command::new(std::env::current_exe()?);
        command.args(["launch", "--child"]);
        Ok(command)
    };
    let cupy = || {
        let mut command = peers::python(PEER);
        command.args(["load", TWICE]);
        Ok(command)
    };
    let ours = cold_and_warm(ignis, 2, COLD_PROCESSES).context("loading in a new process")?;
    for (runs, hit) in ours.iter().zip([0.0, 1.0]) {
        let as_meant = |run: &Figures| run["first_hit"] == hit && run["second_hit"] == hit;
        ensure!(runs.iter().all(as_meant), "the cache did not act as meant: {runs:?}");
    }
    let theirs = cold_and_warm(cupy, 3, 1).inspect_err(|e| eprintln!("CuPy did not run: {e:#}"));

    let mut table = Table::new(
        "From source to loaded kernel in a new process, with cuda_bf16.h, ms",
        &["", "program", "cold", "from disk", "faster"],
    );
    for (name, runs, suffix) in [
        ("ignis", Some(&ours), "ms"),
        ("ignis, before the driver loads it", Some(&ours), "compile_ms"),
        ("CuPy", theirs.as_ref().ok(), "ms"),
    ] {
        for program in ["first", "second"] {
            let key = format!("{program}_{suffix}");
            let middle = |runs: &Vec<Figures>| median(runs.iter().map(|run| run[&key]).collect());
            let times = runs.map(|runs| runs.each_ref().map(middle));
            let (cold, warm) = (times.map(|t| t[0]), times.map(|t| t[1]));
            let gain = times.map_or("-".into(), |[cold, warm]| format!("{:.0}×", cold / warm));
            table.row([name.into(), program.into(), figure(cold), figure(warm), gain]);
        }
    }
    table.print();
    Ok(())
}
