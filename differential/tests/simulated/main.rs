//! The differential test with no GPU.
//!
//! The simulated runtime checks that each access lies within a live allocation, and the stand-ins for
//! cuBLAS and for ignis's kernels compute on the host. So a copy or a call that leaves its operands or its
//! scratch breaks a guard, reads NaN or is a violation. ignis-linear's kernels, and most of the
//! routines' own, run here too, in an emulator. The instructions themselves need a GPU.

#![cfg(test)]

ignis_testkit::simulate_cuda!();

/// Defines C functions that run their body and return success.
macro_rules! stand_ins {
    ($(fn $name:ident($($argument:tt: $type:ty),* $(,)?) $body:block)*) => {$(
        #[unsafe(no_mangle)]
        #[allow(non_snake_case)]
        extern "C" fn $name($($argument: $type),*) -> u32 {
            $body
            0
        }
    )*};
}

mod cublas;
mod cublaslt;
mod driver;
mod emulator;
mod example;
#[path = "../cases/layers.rs"]
mod layers;
#[path = "../cases/lent.rs"]
mod lent;
mod memory;
mod offers;
#[path = "../cases/routines.rs"]
mod routines;
#[path = "../cases/training.rs"]
mod training;

use std::sync::Arc;
use std::time::Duration;

use ignis::blas::Blas;
use ignis::mem::resource::{self, CudaResource};
use ignis::mem::{Device, DeviceBuffer, Stream};
use ignis_differential::{Limits, Search, Tester, Verdict};
use ignis_testkit::Simulation;

fn tester(wide: Option<usize>) -> Tester {
    let device = Device::new(0).unwrap();
    // Each block is an allocation of its own, so its end is checked.
    resource::set_current(device, Arc::new(CudaResource::new(device))).unwrap();
    Tester::new(device, Limits { wide, elements: 150_000, simulated: true }).unwrap()
}

fn check(search: Search, cases: u64, wide: Option<usize>) {
    let (simulation, tester, mut right) = (Simulation::start(), tester(wide), 0);
    for seed in 0..cases {
        let verdict = search.check(&tester, seed).unwrap_or_else(|failure| {
            let original = failure.to_string();
            let shrunk = search.shrink(&tester, failure, Duration::from_secs(5));
            panic!("seed {seed}: {original}\nshrunk: {shrunk}")
        });
        if search == Search::Layers {
            // For a long run, with `--nocapture`.
            println!("seed {seed} passed");
        }
        right += u64::from(verdict == Verdict::Right);
        assert_eq!(simulation.take_violations(), [""; 0], "seed {seed}");
        assert_eq!(memory::take_complaints(), [""; 0], "seed {seed}");
    }
    assert!(10 * right > 9 * cases, "only {right} were not refused");
}

#[test]
fn products_stay_inside_their_operands_and_scratch() {
    check(Search::Products, 4000, None);
}

#[test]
fn wide_products_stay_inside_their_operands_and_scratch() {
    check(Search::Products, 1000, Some(7 << 30));
}

#[test]
fn routines_stay_inside_their_operands_and_scratch() {
    check(Search::Routines, 8000, None);
}

#[test]
fn wide_routines_stay_inside_their_operands_and_scratch() {
    check(Search::Routines, 2000, Some(7 << 30));
}

#[test]
fn routines_keep_the_documented_layouts() {
    let simulation = Simulation::start();
    routines::check_layouts();
    assert_eq!([simulation.take_violations(), memory::take_complaints()], [[""; 0]; 2]);
}

#[test]
fn results_of_a_failed_stream_are_errors() {
    let _simulation = Simulation::start();
    routines::check_results_of_a_failed_stream_are_errors();
}

#[test]
fn lent_views_give_the_results_of_their_originals() {
    let _simulation = Simulation::start();
    lent::check();
}

#[test]
fn routines_refuse_bad_input() {
    let _simulation = Simulation::start();
    routines::check_refusals();
}

#[test]
fn training_calls_equal_their_definitions() {
    check(Search::Training, 300, None);
    assert_eq!(cublaslt::SAVES.get() > 0, ignis::blas::cublas_version() >= 130_000);
}

#[test]
fn wide_training_calls_stay_inside_their_operands() {
    check(Search::Training, 30, Some(7 << 30));
}

#[test]
fn training_calls_refuse_bad_input() {
    let _simulation = Simulation::start();
    training::check_refusals();
}

#[test]
fn training_calls_take_any_empty_batch() {
    let _simulation = Simulation::start();
    training::check_empty_batches();
}

#[test]
fn training_calls_refuse_an_endless_batch() {
    let _simulation = Simulation::start();
    training::check_repeated_matrix();
}

#[test]
fn layers_equal_their_definitions_in_the_emulator() {
    let cases = std::env::var("IGNIS_EMULATED_CASES").map_or(16, |cases| cases.parse().unwrap());
    check(Search::Layers, cases, None);
}

#[test]
fn layers_refuse_bad_input_in_the_emulator() {
    let _simulation = Simulation::start();
    layers::check_refusals();
}

#[test]
fn planted_fault_is_found_and_shrunk() {
    let (_simulation, tester) = (Simulation::start(), tester(None));
    cublaslt::IGNORES_BIAS.set(true);
    let failure = (0..100).find_map(|seed| Search::Products.check(&tester, seed).err()).unwrap();
    let shrunk = Search::Products.shrink(&tester, failure, Duration::from_secs(600)).case;
    // Before cuBLAS 12.8.4 ignis adds the bias of a single row or column itself, so the least is 2 × 2.
    let is_least = ["1x1", "2x1"].iter().any(|size| shrunk.contains(&format!("Some(F32 {size} ")));
    assert!(is_least && shrunk.contains("c: None"), "{shrunk}");
}

#[test]
fn handle_that_keeps_a_part_of_its_workspace_is_replaced_a_few_times() {
    let (_simulation, _tester) = (Simulation::start(), tester(None));
    let stream = Stream::new(Device::new(0).unwrap()).unwrap();
    let (blas, mut x) =
        (Blas::new(&stream).unwrap(), DeviceBuffer::from_host(&stream, &[1.0f32]).unwrap());
    for expected in [2.0, 4.0, 8.0] {
        blas.scal(2.0, &mut x).unwrap();
        assert_eq!(x.to_vec().unwrap(), [expected]);
        cublas::spoil_last_handle();
    }
    let spoil_again =
        |_: &u32| blas.scal(1.0, &mut x).map(|()| cublas::spoil_last_handle()).is_ok();
    assert_eq!((0..100).take_while(spoil_again).count(), 14);
    // Other tests of this process take handles from the same pool.
    cublas::SPOILT.take();
}
