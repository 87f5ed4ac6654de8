//! Tells the code which major version of CUDA the bindings are for.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(cuda_12)");
    if std::env::var("DEP_IGNIS_CUDART_MAJOR").is_ok_and(|major| major == "12") {
        println!("cargo::rustc-cfg=cuda_12");
    }
}
