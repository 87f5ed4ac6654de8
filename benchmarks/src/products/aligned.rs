//! `gemm`: the shapes on which cuBLAS is at its best, and the host's time for a call.

use anyhow::Result;
use ignis::prelude::*;

use super::contest::{Arena, Contest};
use super::cudarc_peer::Cudarc;
use super::operands::{Layout, Pool, Size};
use super::{host, label, pytorch};
use crate::table::{Table, figure, ratio};

const SIZES: [Size; 10] = [
    [32, 6144, 4096],
    [128, 4096, 14336],
    [256, 14336, 4096],
    [512, 4096, 4096],
    [1024, 1024, 1024],
    [2048, 2304, 768],
    [1760, 128, 1760],
    [512, 16, 500_000],
    [4096, 4096, 4096],
    [8192, 8192, 8192],
];

pub fn run(device: Device, _: &[String]) -> Result<()> {
    let (arena, cudarc) = (Arena::new(device)?, Cudarc::new(device)?);
    let pool = Pool::<bf16>::new(&arena.stream)?;
    let pytorch = pytorch(&SIZES.map(|size| (size, Layout::linear(size).calls::<bf16>())));
    let header = [
        "m, n, k",
        "cuBLAS",
        "cudarc",
        "PyTorch",
        "gemm",
        "tuned",
        "gemm ÷ cuBLAS",
        "gemm ÷ fastest",
        "tuned ÷ gemm",
    ];
    let mut table = Table::new("Aligned, bf16, µs", &header);
    for size @ [m, n, k] in SIZES {
        let mut plan = MatmulPlan::builder(Shape::new(m, k), Shape::new(n, k).t())
            .build(&Blas::new(&arena.stream)?)?;
        let changed = plan.tune()?.chosen != 0;
        let mut contest = Contest::new(&arena, &pool, Layout::linear(size))?;
        contest.enter(|a, b, c| Ok(plan.gemm(1.0, a, b, 0.0, c)?))?;
        cudarc.enter(&mut contest)?;
        let scores = contest.scores()?;
        let [cublas, gemm, tuned, cudarc] = [0, 1, 2, 3].map(|side| scores[side].micros);
        let fastest = pytorch(size).unwrap_or(cublas).min(cublas).min(cudarc);
        let times =
            [Some(cublas), Some(cudarc), pytorch(size), Some(gemm), Some(tuned)].map(figure);
        let tuning = format!("{}{}", ratio(tuned / gemm), if changed { "" } else { " (same)" });
        table.row([label(size)].into_iter().chain(times).chain([
            ratio(gemm / cublas),
            ratio(gemm / fastest),
            tuning,
        ]));
    }
    table.print();
    host::run(&arena)
}
