//! A few seconds of the differential test. The program runs it for longer.

#![cfg(test)]

#[path = "cases/busy_experts.rs"]
mod busy_experts;
#[path = "cases/large_layers.rs"]
mod large_layers;
#[path = "cases/layers.rs"]
mod layers;
#[path = "cases/lent.rs"]
mod lent;
#[path = "cases/routines.rs"]
mod routines;
#[path = "cases/training.rs"]
mod training;

use ignis::linear::Format;
use ignis::prelude::{Device, bf16, f16};
use ignis_differential::{Limits, Search, Tester, Verdict};
use std::time::Duration;

fn check(search: Search, seeds: std::ops::Range<u64>, threads: usize, limits: Limits) {
    let device = Device::new(0).unwrap();
    let share = |thread: usize| {
        let tester = Tester::new(device, limits).unwrap();
        let check = |seed| {
            search.check(&tester, seed).unwrap_or_else(|failure| {
                let original = failure.to_string();
                let shrunk = search.shrink(&tester, failure, Duration::from_secs(5));
                panic!("seed {seed}: {original}\nshrunk: {shrunk}")
            })
        };
        let verdicts = seeds.clone().skip(thread).step_by(threads).map(check);
        verdicts.filter(|&verdict| verdict == Verdict::Right).count()
    };
    let right: usize = std::thread::scope(|scope| {
        let all: Vec<_> = (0..threads).map(|thread| scope.spawn(move || share(thread))).collect();
        all.into_iter().map(|thread| thread.join().unwrap()).sum()
    });
    assert!(10 * right > 9 * seeds.count(), "only {right} were not refused");
}

#[test]
#[ignore = "needs a CUDA device"]
fn random_calls_equal_their_definitions() {
    check(Search::All, 0..2000, 8, Limits::default());
}

#[test]
#[ignore = "needs a CUDA device"]
fn random_calls_on_operands_wider_than_32_bits_equal_their_definitions() {
    let free = Device::new(0).unwrap().memory().unwrap().free;
    check(
        Search::All,
        0..60,
        1,
        Limits { wide: Some((free / 3).min(16 << 30)), ..Limits::default() },
    );
}

#[test]
#[ignore = "needs a CUDA device"]
fn random_routines_equal_their_definitions() {
    check(Search::Routines, 2000..6000, 8, Limits::default());
}

#[test]
#[ignore = "needs a CUDA device"]
fn routines_keep_the_documented_layouts() {
    routines::check_layouts();
}

#[test]
#[ignore = "needs a CUDA device"]
fn results_of_a_failed_stream_are_errors() {
    routines::check_results_of_a_failed_stream_are_errors();
}

#[test]
#[ignore = "needs a CUDA device"]
fn lent_views_give_the_results_of_their_originals() {
    lent::check();
}

#[test]
#[ignore = "needs a CUDA device"]
fn routines_refuse_bad_input() {
    routines::check_refusals();
}

#[test]
#[ignore = "needs a CUDA device"]
fn random_training_calls_equal_their_definitions() {
    check(Search::Training, 0..600, 8, Limits::default());
}

/// For racecheck, under which some of cuBLAS's own kernels fault.
#[test]
#[ignore = "needs a CUDA device"]
fn random_casts_and_16_bit_routines_equal_their_definitions() {
    check(Search::Elements, 600..700, 4, Limits::default());
}

#[test]
#[ignore = "needs a CUDA device"]
fn training_calls_refuse_bad_input() {
    training::check_refusals();
}

#[test]
#[ignore = "needs a CUDA device"]
fn training_calls_take_any_empty_batch() {
    training::check_empty_batches();
}

#[test]
#[ignore = "needs a CUDA device"]
fn training_calls_refuse_an_endless_batch() {
    training::check_repeated_matrix();
}

#[test]
#[ignore = "needs a CUDA device"]
fn random_quantized_layers_equal_their_definitions() {
    check(Search::Layers, 0..160, 8, Limits::default());
}

#[test]
#[ignore = "needs a CUDA device"]
fn quantized_layers_refuse_bad_input() {
    layers::check_refusals();
}

#[test]
#[ignore = "needs a CUDA device"]
fn row_of_large_bf16_quantized_layers_has_the_same_bits_beside_any_others() {
    large_layers::check(Format::Bf16, bf16::from_f32, bf16::to_f32);
}

#[test]
#[ignore = "needs a CUDA device"]
fn row_of_large_f16_quantized_layers_has_the_same_bits_beside_any_others() {
    large_layers::check(Format::F16, f16::from_f32, f16::to_f32);
}

#[test]
#[ignore = "needs a CUDA device"]
fn busy_experts_of_quantized_layers_equal_idle_ones() {
    busy_experts::check(Format::Bf16, bf16::from_f32, false);
    busy_experts::check(Format::F16, f16::from_f32, false);
    busy_experts::check(Format::Bf16, bf16::from_f32, true);
}
