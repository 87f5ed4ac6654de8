//! Builds a user's program, outside the workspace, in made-up environments.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::{Mutex, MutexGuard, PoisonError};

use ignis_build::Toolkit;
use ignis_build::internal::{Environment, Library, driver_version};
use tempfile::TempDir;

/// Compiling shows that NVRTC found its builtins, which the program does not link.
const PROGRAM: &str = r#"
use std::ptr::{null, null_mut};
use nvrtc_sys::*;

fn main() {
    let (mut version, mut program) = (0, null_mut());
    let source = c"__global__ void k(float* x) { *x = 1; }";
    unsafe {
        cudart_sys::cudaRuntimeGetVersion(&mut version);
        nvrtcCreateProgram(&mut program, source.as_ptr(), null(), 0, null(), null());
        assert_eq!(nvrtcCompileProgram(program, 0, null()), nvrtcResult::NVRTC_SUCCESS);
    }
    println!("CUDA {}", version / 1000);
}
"#;

struct Project {
    dir: TempDir,
    _turn: MutexGuard<'static, ()>,
}

impl Project {
    fn new() -> Self {
        // The projects share a target folder, so each needs it to itself from build to run.
        static TURN: Mutex<()> = Mutex::new(());
        let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        let dir = tempfile::tempdir().unwrap();
        let workspace = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
        let dependency = |name| format!("{name}.path = {:?}\n", workspace.join(name));
        let manifest = format!(
            "[package]\nname = \"user\"\nedition = \"2024\"\n[workspace]\n\
             [dependencies]\n{}{}{}[build-dependencies]\n{}",
            dependency("cudart-sys"),
            dependency("cuda-driver-sys"),
            dependency("nvrtc-sys"),
            dependency("ignis-build"),
        );
        fs::create_dir(dir.path().join("src")).unwrap();
        fs::write(dir.path().join("Cargo.toml"), manifest).unwrap();
        fs::write(dir.path().join("build.rs"), "fn main() { ignis_build::rpath(); }").unwrap();
        fs::write(dir.path().join("src/main.rs"), PROGRAM).unwrap();
        Self { dir, _turn: turn }
    }

    /// A folder whose name needs care on a linker's command line and in a linker script.
    fn cuda_home(&self) -> PathBuf {
        self.dir.path().join("my cuda, v'2'")
    }

    /// Fills `CUDA_HOME` with links to the real toolkit's libraries whose names contain `pattern`.
    fn install(&self, pattern: &str) {
        let lib = self.cuda_home().join("lib");
        fs::create_dir_all(&lib).unwrap();
        for dir in toolkit().lib_dirs() {
            for entry in fs::read_dir(dir).unwrap().map(Result::unwrap) {
                let name = entry.file_name().to_string_lossy().into_owned();
                if name.contains(pattern) && !lib.join(&name).exists() {
                    symlink(entry.path(), lib.join(name)).unwrap();
                }
            }
        }
    }

    fn cargo(&self, args: &[&str]) -> Command {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.arg("--offline").args(args).current_dir(self.dir.path());
        cargo.env("CARGO_TARGET_DIR", target_dir()).env("CUDA_HOME", self.cuda_home());
        cargo.env_remove("LD_LIBRARY_PATH");
        cargo
    }
}

fn target_dir() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join("linking")
}

/// The loader's path without what Cargo added for this test, where a container may keep its driver.
fn driver_path() -> std::ffi::OsString {
    let path = std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let ours = Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap();
    std::env::join_paths(std::env::split_paths(&path).filter(|dir| !dir.starts_with(ours))).unwrap()
}

fn toolkit() -> Toolkit {
    Toolkit::find().unwrap()
}

fn text(output: &Output) -> String {
    String::from_utf8_lossy(&[&*output.stdout, &*output.stderr].concat()).into_owned()
}

#[track_caller]
fn succeeds(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", text(&output));
    text(&output)
}

/// What the linker says, without the warnings that Cargo hides for git dependencies.
#[track_caller]
fn link_error(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let text = text(&output);
    assert!(!output.status.success(), "{command:?}: {text}");
    text.split_once("error: linking with").unwrap_or_else(|| panic!("{text}")).1.to_owned()
}

#[test]
fn without_a_toolkit_check_and_doc_work_and_both_linkers_explain() {
    let project = Project::new();
    succeeds(&mut project.cargo(&["check"]));
    succeeds(&mut project.cargo(&["doc", "--no-deps", "--package", "nvrtc-sys"]));
    for args in [&["build"][..], &["rustc", "--", "-Clink-arg=-fuse-ld=bfd"]] {
        let error = link_error(&mut project.cargo(args));
        let named = format!("CUDA_HOME is {}, which holds no", project.cuda_home().display());
        assert!(error.contains(&named), "{error}");
    }
}

#[test]
fn a_search_that_finds_nothing_reaches_the_linker_whole() {
    let project = Project::new();
    let home = project.dir.path().join("home");
    let vars =
        [("XDG_CACHE_HOME", home.clone()), ("VIRTUAL_ENV", home), ("PATH", "/usr/bin".into())];
    let mut build = project.cargo(&["build"]);
    build.env_remove("CUDA_HOME").env_remove("CUDA_PATH").env_remove("CONDA_PREFIX");
    build.envs(vars.clone()).env("RUSTC", Path::new(env!("CARGO")).with_file_name("rustc"));
    let vars = vars.into_iter().map(|(name, value)| (name.into(), value.into())).collect();
    // The system folders cannot be hidden from a build script, so they decide what is right.
    match (Environment { vars, ..Environment::current() }).search() {
        Ok(found) => {
            let output = succeeds(build.arg("-vv"));
            assert!(output.contains(&*found.toolkit.root().to_string_lossy()), "{output}");
        }
        Err(expected) => {
            let error = link_error(&mut build);
            assert!(error.contains("python3 -m pip install --target"), "{error}");
            for line in expected.to_string().lines() {
                assert!(error.contains(line), "{line:?} is not in {error}");
            }
        }
    }
}

#[test]
fn the_build_notices_a_toolkit_and_then_a_library_that_appear_later() {
    let project = Project::new();
    assert!(link_error(&mut project.cargo(&["build"])).contains("holds no CUDA toolkit"));

    project.install("libcudart.");
    let error = link_error(&mut project.cargo(&["build"]));
    assert!(error.contains(&format!("has no {}", Library::Nvrtc.soname(&toolkit()))), "{error}");

    project.install("libnvrtc");
    let output = succeeds(&mut project.cargo(&["run"]));
    assert!(output.contains(&format!("CUDA {}\n", toolkit().version().major())), "{output}");
    let again = succeeds(&mut project.cargo(&["build"]));
    assert!(!again.contains("Compiling"), "a second build was not fresh: {again}");
}

#[test]
fn only_the_named_toolkit_is_linked_and_the_rpath_lets_the_program_run_alone() {
    let project = Project::new();
    project.install("libcudart.");
    project.install("libnvrtc");
    let log = succeeds(&mut project.cargo(&["build", "-vv"]));
    let searched: Vec<_> =
        log.lines().filter_map(|l| l.split_once("link-search=native=")).collect();
    assert_eq!(searched.len(), 3, "{log}");
    for (_, dir) in searched {
        assert!(Path::new(dir).starts_with(target_dir()), "{dir} is on the link path");
        for file in fs::read_dir(dir).unwrap().filter_map(|e| e.unwrap().path().read_link().ok()) {
            assert!(file.starts_with(project.cuda_home()), "{} is linked", file.display());
        }
    }
    let output = succeeds(Command::new(target_dir().join("debug/user")).env_clear());
    assert_eq!(output, format!("CUDA {}\n", toolkit().version().major()));
}

#[test]
fn the_stub_lets_a_program_link_and_start_but_never_hides_a_driver() {
    let project = Project::new();
    project.install("libcudart.");
    let program = r#"fn main() {
        println!("status {}", unsafe { cuda_driver_sys::cuInit(0) }.0);
    }"#;
    fs::write(project.dir.path().join("src/main.rs"), program).unwrap();
    let runner = Path::new(env!("CARGO_MANIFEST_DIR")).join("../.cargo/runner.sh");
    let runner = format!("target.'cfg(unix)'.runner = [{runner:?}]");
    let run = || project.cargo(&["run", "--quiet", "--config", &runner]);
    let stubbed = succeeds(run().env("LD_LIBRARY_PATH", driver_path())).contains("status 34\n");
    assert_eq!(stubbed, driver_version().is_none());

    fs::write(project.dir.path().join("driver.c"), "int cuInit(int flags) { return 12345; }")
        .unwrap();
    let mut cc = Command::new("cc");
    succeeds(
        cc.args(["-shared", "driver.c", "-o", "libcuda.so.1"]).current_dir(project.dir.path()),
    );
    let output = succeeds(run().env("LD_LIBRARY_PATH", project.dir.path()));
    assert!(output.contains("status 12345\n"), "{output}");
}
