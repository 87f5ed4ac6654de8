//! Loading, unloading and variables.

use std::thread;

use ignis_jit::{Error, LaunchConfig, LoadOptions, Module, Result};
use ignis_mem::{Arch, DeviceBuffer, Stream};

use crate::support::*;

/// `fatbinary --compress=false --image3=kind=ptx,sm=75,file=scale.ptx`, of [`SCALE`].
const FATBIN: &[u8] = include_bytes!("scale.fatbin");

fn from_bytes(stream: &Stream, bytes: &[u8]) -> Result<Module> {
    // SAFETY: these tests load NVIDIA's own output, or what is refused.
    unsafe { Module::from_bytes(stream.device(), bytes, LoadOptions::new()) }
}

fn image(arch: Arch, ptx: bool) -> Vec<u8> {
    program(SCALE).ptx(ptx).compile(arch).unwrap().image().to_vec()
}

#[test]
#[ignore = "needs a CUDA device"]
fn cubin_ptx_and_fatbin_load_and_are_checked_by_size() {
    let (stream, project) = (stream(), Project::new());
    let (device, config) = (stream.device(), LaunchConfig::linear(1));
    let arch = device.arch().unwrap();
    let file = project.write("scale.ptx", image(arch, true));
    let options = LoadOptions::new().optimization_level(1).max_registers(32).line_info(true);
    // SAFETY: the file is NVRTC's output.
    let from_file = unsafe { Module::from_file(device, file, options) };
    for module in [from_bytes(&stream, &image(arch, false)), from_file, from_bytes(&stream, FATBIN)]
    {
        let module = module.unwrap();
        assert_eq!(module.kernel_names().unwrap(), ["scale"]);
        assert_contains(&module.kernel("scael").unwrap_err().to_string(), &["scael", "are: scale"]);
        let scale = module.kernel("scale").unwrap();
        assert_eq!(scale.signature().to_string(), "void scale(8 bytes, 4 bytes, 4 bytes)");
        let mut x = DeviceBuffer::from_host(&stream, &[2.0f32]).unwrap();
        // SAFETY: there is one element.
        unsafe {
            assert!(scale.launch(&stream, config, (&mut x, 3.0f64, 1)).is_err());
            assert!(scale.launch(&stream, config, (&mut x, 3.0f32)).is_err());
            scale.launch(&stream, config, (&mut x, 3.0f32, 1)).unwrap();
        }
        assert_eq!(x.to_vec().unwrap(), [6.0]);
    }
}

#[test]
#[ignore = "needs a CUDA device"]
fn cut_foreign_or_wrong_image_says_so() {
    let stream = stream();
    let arch = stream.device().arch().unwrap();
    let refusal = |bytes: &[u8]| from_bytes(&stream, bytes).unwrap_err().to_string();
    let cubin = image(arch, false);
    assert_contains(&refusal(&cubin[..cubin.len() - 1]), &["cubin is cut short"]);
    assert_contains(&refusal(&FATBIN[..100]), &["fatbin is cut short"]);
    let other = if arch.major() == 8 { HOPPER } else { Arch::new(8, 0) };
    let both = format!("it is a cubin for {other}, and the device is {arch}");
    assert_contains(&refusal(&image(other, false)), &[&both]);
    let ptx = String::from_utf8(image(arch, true)).unwrap().replace("ret;", "nonsense;");
    assert_contains(&refusal(ptx.as_bytes()), &["it is PTX", "nonsense"]);
}

#[test]
#[ignore = "needs a CUDA device"]
fn module_lists_the_kernels_that_were_named() {
    let source = "template <class T, int N> __global__ void k(T*) {}";
    let module = load(program(source).kernel("k<int, 2>").kernel("k<float, 4>"));
    assert_eq!(module.kernel_names().unwrap(), ["k<float, 4>", "k<int, 2>"]);
    assert_eq!(module.kernel("k<float,4>").unwrap().module(), &module);
    let text = module.kernel("k<float, 8>").unwrap_err().to_string();
    assert_contains(&text, &["k<float, 8>", "k<float, 4>, k<int, 2>"]);
    module.close().unwrap();
}

#[test]
#[ignore = "needs a CUDA device"]
fn module_is_loaded_used_and_dropped_on_new_threads_while_work_is_queued() {
    let stream = stream();
    let mut x = DeviceBuffer::from_host(&stream, &[2.0f32]).unwrap();
    let scale = thread::spawn(|| kernel(SCALE, "scale")).join().unwrap();
    let _stall = stall(&stream);
    thread::scope(|scope| {
        scope.spawn(|| {
            // SAFETY: there is one element.
            unsafe { scale.launch(&stream, LaunchConfig::linear(1), (&mut x, 3.0f32, 1)) }.unwrap()
        });
    });
    thread::spawn(|| drop(scale)).join().unwrap();
    Module::unload_dropped(stream.device());
    assert!(stream.is_idle().unwrap(), "the module was unloaded before its launch had run");
    assert_eq!(x.to_vec().unwrap(), [6.0]);
}

#[test]
#[ignore = "needs a CUDA device"]
fn variables_are_read_and_written_with_their_size_checked() {
    let source = "__constant__ float weights[3];
        namespace ns { __device__ float total = 1; }
        __global__ void k() { ns::total += weights[0] + weights[1] * weights[2]; }";
    let (stream, module) = (stream(), load(program(source).kernel("k").variable("ns::total")));
    let (weights, total) =
        (module.variable("weights").unwrap(), module.variable("ns::total").unwrap());
    assert!(matches!(module.variable("total"), Err(Error::NoSuchVariable { .. })));
    let k = module.kernel("k").unwrap();
    drop(module);
    let mut host = [0.0f32];
    // SAFETY: only this stream uses the module, whose kernel is sound with any values.
    let short = unsafe {
        weights.copy_from_host(&stream, &[2.0f32, 3.0, 4.0]).unwrap();
        k.launch(&stream, LaunchConfig::new(1, 1), ()).unwrap();
        total.copy_to_host(&stream, &mut host).unwrap();
        weights.copy_to_host(&stream, &mut [0.0f32; 4])
    };
    assert_eq!((host, weights.size_in_bytes()), ([15.0], 12));
    assert_eq!(
        short.unwrap_err().to_string(),
        "the variable weights has 12 bytes, the data has 16"
    );
}
