//! Two memory resources written with the public API alone: a quota for each tenant, over a bump
//! arena. This runs them on a GPU; `tests/simulated` runs the same files without one.

mod arena;
mod scenario;
mod tenant;

fn main() -> std::process::ExitCode {
    let Err(error) = scenario::run() else { return std::process::ExitCode::SUCCESS };
    eprintln!("error: {error}");
    std::process::ExitCode::FAILURE
}
