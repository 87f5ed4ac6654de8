//! The linker.

use ignis_jit::{
    Cache, CacheStatus, Compiled, Error, LaunchConfig, LinkFailure, Linker, Module, Program,
};
use ignis_mem::{Arch, Device, DeviceBuffer};

use crate::support::*;

const MAP: &str = "__device__ float f(float);
namespace data { __constant__ float bias; }
template <class T> __global__ void map(T* x) { *x = f(*x) + data::bias; }
extern \"C\" __global__ void unnamed(int) {}";
const TWICE: &str = "__device__ float f(float x) { return 2 * x; }";
const OWN_KERNEL: &str = "extern \"C\" __global__ void own(float* x) { *x = 5; }";
const LAUNCHING: &str = "__global__ void child(float* x) { x[threadIdx.x] = threadIdx.x; }
__global__ void parent(float* x) { child<<<1, 3>>>(x); }";

fn map() -> Program {
    Program::new(MAP).name("map.cu").kernel("map<float>").variable("data::bias")
}

fn linker(lto: bool, programs: impl IntoIterator<Item = Program>) -> Linker {
    programs.into_iter().fold(Linker::new().lto(lto).cache(&Cache::off()), Linker::program)
}

fn with_bytes(linker: Linker, bytes: &[u8]) -> Linker {
    // SAFETY: the tests give NVRTC's output, or what the linker's own checks refuse.
    unsafe { linker.bytes("given", bytes) }
}

fn relocatable(source: &str, ptx: bool, arch: Arch) -> Vec<u8> {
    program(source).option("-rdc=true").ptx(ptx).compile(arch).unwrap().image().into()
}

#[track_caller]
fn failure(linker: Linker) -> LinkFailure {
    match linker.link(HOPPER) {
        Err(Error::Link(failure)) => *failure,
        other => panic!("{other:?}"),
    }
}

fn holds(compiled: &Compiled, symbol: &str) -> bool {
    compiled.image().windows(symbol.len()).any(|bytes| bytes == symbol.as_bytes())
}

#[test]
fn kernels_keep_their_signatures_and_lto_inlines() {
    for lto in [false, true] {
        let linked = linker(lto, [map(), Program::new(TWICE).ptx(true)]).link(HOPPER).unwrap();
        let signatures =
            linked.kernel_names().map(|name| linked.signature(name).unwrap().to_string());
        assert_eq!(
            signatures.collect::<Vec<_>>(),
            ["void map<float>(float*)", "void unnamed(int)"]
        );
        assert_eq!(
            (linked.signatures().count(), linked.log(), holds(&linked, "_Z1ff")),
            (1, "", !lto)
        );
    }
}

#[test]
fn cubins_and_ptx_as_people_save_it_link_with_programs() {
    let ptx = String::from_utf8(relocatable(TWICE, true, HOPPER)).unwrap();
    let saved = format!("\u{feff}{}", ptx.replace('\n', "\r\n"));
    for bytes in [relocatable(TWICE, false, HOPPER), ptx.into(), saved.into()] {
        for lto in [false, true] {
            assert!(holds(
                &with_bytes(linker(lto, [map()]), &bytes).link(HOPPER).unwrap(),
                "_Z1ff"
            ));
        }
        with_bytes(linker(true, []), &bytes).link(HOPPER).unwrap();
    }
}

#[test]
fn programs_options_reach_the_optimised_code() {
    let source = "__global__ void k(float* x) {
        float v[64];
        for (int i = 0; i < 64; i++) v[i] = x[i] / x[64];
        for (int i = 0; i < 64; i++) x[i * threadIdx.x] = v[63 - i];
    }";
    let image = |program| linker(true, [program]).link(HOPPER).unwrap().image().len();
    let plain = image(Program::new(source));
    assert!(image(Program::new(source).fast_math(true)) < plain);
    assert!(image(Program::new(source).line_info(true)) > plain);
    assert!(image(Program::new(source).max_registers(32)) > plain);
}

#[test]
fn unresolved_symbol_is_named() {
    let variable = "extern __device__ int far; extern __shared__ int near[]; __global__ void k() { far = near[0]; }";
    // With a driver, the second link with LTO could hit in the driver's cache.
    for lto in [false, true, true] {
        assert_eq!(failure(linker(lto, [map()])).unresolved, ["f(float)"]);
        let failure = failure(linker(lto, [Program::new(variable)]));
        assert!(
            failure.to_string().starts_with("linking failed: unresolved symbol far\n"),
            "{failure}"
        );
        assert_eq!(failure.unresolved.len(), 1);
    }
}

#[test]
fn kernel_that_is_only_declared_and_function_in_a_table_are_unresolved() {
    let declared = || Program::new("__global__ void k(int);").kernel("k");
    let table = "__device__ int f(); __device__ int (*table[])() = {f};
        __global__ void k(int* x) { *x = table[0](); }";
    for lto in [false, true] {
        assert_eq!(failure(linker(lto, [declared()])).unresolved, ["k(int)"]);
        assert_eq!(failure(linker(lto, [Program::new(table)])).unresolved, ["f()"]);
        let defined = || linker(lto, [declared(), Program::new("__global__ void k(int) {}")]);
        assert!(defined().link(HOPPER).is_ok());
        assert!(defined().option("-kernels-used=other").link(HOPPER).is_ok());
    }
}

#[test]
fn log_names_the_input_that_lacks_a_symbol() {
    let log = failure(linker(false, [map(), Program::new(OWN_KERNEL)])).log;
    // nvJitLink 12.4 has no such line.
    assert!(!log.contains("Undefined reference") || log.contains("in 'map.cu'"), "{log}");
}

#[test]
fn second_definition_is_named() {
    let twice = |name| Program::new(TWICE).name(name);
    assert_contains(
        &failure(linker(false, [twice("a.cu"), twice("b.cu")])).log,
        &["f(float)", "a.cu and b.cu"],
    );
    assert_contains(&failure(linker(true, [map(), twice("a.cu"), twice("b.cu")])).log, &["_Z1ff"]);
    for (source, name) in
        [(TWICE, "f(float)"), (OWN_KERNEL, "own"), ("__device__ int v[3] = {1};", "v")]
    {
        let both =
            with_bytes(linker(false, [Program::new(source)]), &relocatable(source, true, HOPPER));
        assert_eq!(failure(both).log, format!("{name} is defined in both program.cu and given"));
    }
}

#[test]
fn name_must_stand_for_one_kernel() {
    let of = |parameter, body| {
        Program::new(format!("static __global__ void k({parameter}* x) {{ {body}; }}")).kernel("k")
    };
    let template = || Program::new("template <int> __global__ void k() {}").kernel("k<1>");
    for lto in [false, true] {
        assert_contains(
            &failure(linker(lto, [of("int", "*x = 1"), of("int", "*x = 2")])).log,
            &["their own k"],
        );
        assert_contains(
            &failure(linker(lto, [of("int", "*x = 1"), of("float", "*x = 1")])).log,
            &["kernels called k"],
        );
        assert_eq!(
            linker(lto, [template(), template()]).link(HOPPER).unwrap().signatures().count(),
            1
        );
    }
}

#[test]
fn unfit_input_is_named() {
    let (cubin, whole) =
        (relocatable(TWICE, false, HOPPER), program(OWN_KERNEL).compile(HOPPER).unwrap());
    let object = std::fs::read(std::env::current_exe().unwrap()).unwrap();
    for (bytes, why) in [
        (TWICE.as_bytes(), "no cubin, fatbin or PTX"),
        (&cubin[..cubin.len() / 2], "cut short"),
        (&object[..1000], "object file is cut short"),
        (b"!<arch>\nabc", "cut short"),
        (whole.image(), "-rdc=true"),
        (&relocatable(TWICE, false, Arch::new(8, 0)), "a cubin for sm_80"),
        (b".version 8.0\nnonsense", "line 2"),
    ] {
        assert_contains(
            &with_bytes(linker(false, []), bytes).link(HOPPER).unwrap_err().to_string(),
            &["given", why],
        );
    }
    let twice = || linker(false, [Program::new(TWICE)]);
    for (linker, why) in [
        (linker(false, []), "no inputs"),
        (twice().option("-odd"), "-odd"),
        (twice().option("-lto").option("-odd"), "-odd"),
        (twice().option("-arch=sm_80"), "leave out"),
    ] {
        assert_contains(&linker.link(HOPPER).unwrap_err().to_string(), &[why]);
    }
}

#[test]
fn refused_cubin_does_not_block_later_links() {
    let other = relocatable(TWICE, false, Arch::new(8, 0));
    assert!(with_bytes(linker(false, []), &other).link(HOPPER).is_err());
    let (done, linked) = std::sync::mpsc::channel();
    std::thread::spawn(move || {
        done.send(linker(false, [Program::new(TWICE)]).link(HOPPER).is_ok())
    });
    assert_eq!(linked.recv_timeout(std::time::Duration::from_secs(120)), Ok(true));
}

#[test]
fn launching_from_a_kernel_takes_the_toolkits_archive_or_says_that_it_has_none() {
    assert_contains(&refusal(program(LAUNCHING)), &["needs a Linker"]);
    let toolkit = ignis_build::Toolkit::find().unwrap();
    let archive =
        toolkit.lib_dirs().iter().map(|dir| dir.join("libcudadevrt.a")).find(|file| file.is_file());
    for lto in [false, true] {
        let linker = linker(lto, [Program::new(LAUNCHING).kernel("parent")]);
        match &archive {
            Some(archive) => {
                // SAFETY: the archive is the toolkit's.
                let given = unsafe { linker.clone().file(archive) };
                for linker in [linker, given] {
                    assert!(holds(&linker.link(HOPPER).unwrap(), "cuda_device_runtime"));
                }
            }
            None => assert_contains(&failure(linker).log, &["libcudadevrt.a"]),
        }
    }
}

#[test]
fn result_is_cached_until_an_input_or_an_option_changes() {
    let project = Project::new();
    let file = project.write("f.cubin", relocatable(TWICE, false, HOPPER));
    project.write("extra.h", "");
    let extra = Program::new("#include <extra.h>").include_dir(project.path(""));
    // SAFETY: the file is NVRTC's output.
    let base = || unsafe { Linker::new().program(map()).program(extra.clone()).file(&file) };
    let is_new = |linker: Linker| {
        let [first, second] =
            [(); 2].map(|()| linker.clone().cache(&project.cache()).link(HOPPER).unwrap());
        assert_eq!(
            (first.cache_status(), second.cache_status()),
            (CacheStatus::Miss, CacheStatus::DiskHit)
        );
        assert_eq!(second.signature("map<float>").unwrap(), first.signature("map<float>").unwrap());
        second.image().to_vec()
    };
    let mut images = vec![is_new(base()), is_new(base().lto(true))];
    is_new(base().option("-O3"));
    project.write("f.cubin", relocatable(&TWICE.replace('2', "3"), false, HOPPER));
    images.push(is_new(base()));
    project.write("extra.h", OWN_KERNEL);
    images.push(is_new(base()));
    assert!((1..4).all(|at| !images[..at].contains(&images[at])));
    let unknown = base().option("-Xptxas=-O1").cache(&project.cache()).link(HOPPER).unwrap();
    assert!(matches!(unknown.cache_status(), CacheStatus::Bypassed(_)));
}

#[test]
fn threads_link_at_once() {
    std::thread::scope(|scope| {
        for lto in [false, true].repeat(4) {
            scope.spawn(move || {
                assert!(holds(
                    &linker(lto, [map(), Program::new(TWICE)]).link(HOPPER).unwrap(),
                    "map"
                ))
            });
        }
    });
}

#[test]
#[ignore = "needs a CUDA device"]
fn linked_kernels_run_and_are_checked() {
    let (device, stream, one) = (Device::new(0).unwrap(), stream(), LaunchConfig::new(1, 1));
    let arch = device.arch().unwrap();
    for lto in [false, true] {
        let linker = with_bytes(
            linker(lto, [map(), Program::new(TWICE)]),
            &relocatable(OWN_KERNEL, true, arch),
        );
        let module = Module::load(device, &linker.link(arch).unwrap()).unwrap();
        assert_eq!(module.kernel_names().unwrap(), ["map<float>", "own", "unnamed"]);
        let [own, map] = ["own", "map<float>"].map(|name| module.kernel(name).unwrap());
        let (mut x, mut wrong) = (
            DeviceBuffer::<f32>::zeroed(&stream, 1).unwrap(),
            DeviceBuffer::<i32>::zeroed(&stream, 1).unwrap(),
        );
        // SAFETY: each kernel uses one element, and only this stream uses the variable.
        unsafe {
            module.variable("data::bias").unwrap().copy_from_host(&stream, &[0.5f32]).unwrap();
            own.launch(&stream, one, (&mut x,)).unwrap();
            map.launch(&stream, one, (&mut x,)).unwrap();
            assert!(matches!(map.launch(&stream, one, (&mut wrong,)), Err(Error::Argument(_))));
            assert!(matches!(own.launch(&stream, one, (1,)), Err(Error::Argument(_))));
        }
        assert_eq!(x.to_vec().unwrap(), [10.5]);
    }
}

#[test]
#[ignore = "needs a CUDA device"]
fn kernel_launches_a_kernel() {
    let (device, stream) = (Device::new(0).unwrap(), stream());
    for lto in [false, true] {
        let linked = linker(lto, [Program::new(LAUNCHING).kernel("parent")])
            .link(device.arch().unwrap())
            .unwrap();
        let parent = Module::load(device, &linked).unwrap().kernel("parent").unwrap();
        let mut x = DeviceBuffer::<f32>::zeroed(&stream, 3).unwrap();
        // SAFETY: the child writes three elements, and ends before its parent does.
        unsafe { parent.launch(&stream, LaunchConfig::new(1, 1), (&mut x,)) }.unwrap();
        assert_eq!(x.to_vec().unwrap(), [0., 1., 2.]);
    }
}
