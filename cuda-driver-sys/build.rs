//! Chooses the bindings for the installed toolkit, and links the CUDA driver.

fn main() -> std::io::Result<()> {
    ignis_build::internal::link_driver()
}
