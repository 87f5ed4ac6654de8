//! The kit's own checks must catch what they claim to.

ignis_testkit::simulate_cuda!();

#[path = "../../examples/quota/arena.rs"]
mod arena;
mod broken;
mod runtime;
#[path = "../../examples/quota/scenario.rs"]
mod scenario;
#[path = "../../examples/quota/tenant.rs"]
mod tenant;

type Outcome = Result<(), Box<dyn std::error::Error>>;

#[test]
fn quota_example_works_and_leaks_nothing() -> Outcome {
    let simulation = ignis_testkit::Simulation::start();
    let before = simulation.handles();
    scenario::run()?;
    assert_eq!(simulation.handles(), before);
    Ok(())
}
