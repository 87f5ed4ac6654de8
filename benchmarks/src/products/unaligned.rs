//! `unaligned`: products whose extents are not multiples of 8.

use anyhow::Result;
use ignis::prelude::*;

use super::contest::{Arena, Contest};
use super::cudarc_peer::Cudarc;
use super::operands::{Layout, Pool, Size};
use super::{label, pytorch};
use crate::table::{Table, figure, ratio};
use crate::timing::geometric_mean;

/// GPT-2's and BERT's vocabularies, two of DeepBench's shapes, and odd sizes.
const SIZES: [Size; 10] = [
    [1024, 50257, 768],
    [1024, 768, 50257],
    [4096, 30522, 768],
    [35, 8457, 2560],
    [5124, 700, 2048],
    [4095, 4095, 4095],
    [2048, 1001, 2048],
    [4096, 4096, 1001],
    [8192, 1500, 1500],
    [257, 257, 257],
];

pub fn run(device: Device, _: &[String]) -> Result<()> {
    let (arena, cudarc) = (Arena::new(device)?, Cudarc::new(device)?);
    let pool = Pool::<bf16>::new(&arena.stream)?;
    let pytorch = pytorch(&SIZES.map(|size| (size, Layout::linear(size).calls::<bf16>())));
    let header =
        ["m, n, k", "cuBLAS", "cudarc", "PyTorch", "gemm", "gain", "route", "error ÷ cuBLAS's"];
    let mut table = Table::new("Unaligned, bf16, µs", &header);
    let mut gains = Vec::new();
    for size in SIZES {
        let mut contest = Contest::new(&arena, &pool, Layout::linear(size))?;
        cudarc.enter(&mut contest)?;
        let scores = contest.scores()?;
        let [cublas, gemm, cudarc] = [0, 1, 2].map(|side| scores[side].micros);
        gains.push(cublas / gemm);
        let times = [Some(cublas), Some(cudarc), pytorch(size), Some(gemm)].map(figure);
        let route = arena.blas.last_route().map(|route| route.to_string()).unwrap_or_default();
        let rest =
            [ratio(cublas / gemm), route, format!("{:.2}", scores[1].error / scores[0].error)];
        table.row([label(size)].into_iter().chain(times).chain(rest));
    }
    table.print();
    println!("\nGeometric mean: {}", ratio(geometric_mean(&gains)));
    Ok(())
}
