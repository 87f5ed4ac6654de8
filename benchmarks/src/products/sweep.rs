//! `sweep [--routes] [--decode] [SEED [COUNT]]`: random shapes, layouts and types, to show that no
//! route loses.
//!
//! `--routes` times every route that a shape can take and prints each row at once, to check the cost
//! models. `--decode` draws only the shapes that a decode kernel can take, which are otherwise few.

use std::iter::repeat_with;

use anyhow::{Context, Result};
use ignis::blas::{Route, RouteKind, Routing};
use ignis::prelude::*;

use super::contest::{Arena, Contest, OnlyCublasIsWrong};
use super::operands::{Layout, Number, Pool};
use super::{has, label};
use crate::table::{Table, figure, ratio};
use crate::timing::geometric_mean;

const KINDS: [RouteKind; 3] = [RouteKind::CublasLt, RouteKind::Gemv, RouteKind::Restaged];

const HEADER: [&str; 10] = [
    "type",
    "m, n, k",
    "layout",
    "route",
    "cuBLAS",
    "gemm",
    "gain",
    "on cuBLASLt",
    "on gemv",
    "restaged",
];

struct Row {
    cells: Vec<String>,
    route: RouteKind,
    gain: f64,
}

/// Extents are spread evenly in their logarithm, and each is a multiple of 8 more often than not.
fn random_layout(random: &mut fastrand::Rng) -> Layout {
    let mut extent = |least: f64, most: f64| {
        #[expect(clippy::cast_possible_truncation, reason = "it is at most 16,384")]
        let extent = (least * (most / least).powf(random.f64())) as usize;
        extent.next_multiple_of(if extent < 16 { 1 } else { [1, 2, 8, 8, 64][random.usize(..5)] })
    };
    let size = [extent(1.0, 4096.0), extent(16.0, 16_384.0), extent(16.0, 16_384.0)];
    Layout { size, transposed: [random.u8(..4) == 0, random.bool()], brief: true }
}

/// The layouts for bf16, f16 and f32.
fn draw(seed: u64, count: usize, only_decode: bool) -> [Vec<Layout>; 3] {
    let mut random = fastrand::Rng::with_seed(seed);
    let all = repeat_with(|| ([0, 0, 1, 2][random.usize(..4)], random_layout(&mut random)));
    let wanted = all.filter(|&(number, layout)| {
        !only_decode || (number < 2 && layout.size[0] <= 16 && !layout.transposed[0])
    });
    let mut layouts: [Vec<Layout>; 3] = Default::default();
    wanted.take(count).for_each(|(number, layout)| layouts[number].push(layout));
    layouts
}

pub fn run(device: Device, options: &[String]) -> Result<()> {
    let every_route = has(options, "--routes");
    let mut numbers = options
        .iter()
        .filter(|option| !option.starts_with("--"))
        .map(|number| number.parse::<u64>());
    let (seed, count) = (numbers.next().unwrap_or(Ok(2026))?, numbers.next().unwrap_or(Ok(200))?);
    let layouts = draw(seed, count.try_into()?, has(options, "--decode"));

    if every_route {
        println!("{}", HEADER.join("\t"));
    }
    let arena = Arena::new(device)?;
    let mut rows = measure::<bf16>(&arena, &layouts[0], every_route)?;
    rows.extend(measure::<f16>(&arena, &layouts[1], every_route)?);
    rows.extend(measure::<f32>(&arena, &layouts[2], every_route)?);
    rows.sort_by(|one, other| one.gain.total_cmp(&other.gain));

    let mut table = Table::new("Sweep: the eight worst, µs", &HEADER[..7]);
    rows.iter().take(8).for_each(|row| table.row(row.cells[..7].to_vec()));
    table.print();

    let mut table = Table::new(
        format!("Sweep: {count} shapes, seed {seed}"),
        &["route", "shapes", "geometric mean", "least", "most"],
    );
    for kind in KINDS.map(Some).into_iter().chain([None]) {
        let gains: Vec<f64> = rows
            .iter()
            .filter(|row| kind.is_none_or(|kind| kind == row.route))
            .map(|row| row.gain)
            .collect();
        if let (Some(&least), Some(&most)) = (gains.first(), gains.last()) {
            let name = kind.map_or("all".into(), |kind| kind.to_string());
            table.row([
                name,
                gains.len().to_string(),
                ratio(geometric_mean(&gains)),
                ratio(least),
                ratio(most),
            ]);
        }
    }
    table.print();
    Ok(())
}

fn preferring(stream: &Stream, routing: Routing) -> Result<Blas> {
    let mut blas = Blas::new(stream)?;
    blas.set_routing(routing);
    Ok(blas)
}

fn route<T: Number>(blas: &Blas, pool: &Pool<T>, layout: Layout) -> Result<Route> {
    let [a, b] = pool.operands(layout, 0)?;
    Ok(blas.route(Gemm::<T>::new(a, b), MatRef::new(&pool.buffer, a.rows(), b.cols())?)?)
}

fn measure<T: Number>(arena: &Arena, layouts: &[Layout], every_route: bool) -> Result<Vec<Row>> {
    let pool = Pool::<T>::new(&arena.stream)?;
    // Compiling the kernels one after another would take longer than measuring them.
    let routing = if every_route { Routing::Prefer(RouteKind::Gemv) } else { Routing::Fastest };
    std::thread::scope(|scope| {
        for share in layouts.chunks(layouts.len().div_ceil(8).max(1)) {
            let (stream, pool) = (&arena.stream, &pool);
            scope.spawn(move || {
                let blas = preferring(stream, routing)?;
                share.iter().try_for_each(|&layout| route(&blas, pool, layout).map(drop))
            });
        }
    });

    let row = |&layout: &Layout| {
        let mut contest = match Contest::new(arena, &pool, layout) {
            Err(error) if error.is::<OnlyCublasIsWrong>() => {
                println!("Not timed, in {}: {error:#}", T::NAME);
                return Ok(None);
            }
            contest => contest?,
        };
        let taken = arena.blas.last_route().context("no product ran")?.kind;
        // For each route, its side in the contest.
        let mut sides = Vec::new();
        for kind in KINDS.into_iter().filter(|_| every_route) {
            let blas = preferring(&arena.stream, Routing::Prefer(kind))?;
            let other = kind != taken && route(&blas, &pool, layout)?.kind == kind;
            sides.push(if other {
                Some(contest.enter_gemm(&blas)?)
            } else {
                (kind == taken).then_some(1)
            });
        }
        let scores = contest.scores()?;
        let gain = scores[0].micros / scores[1].micros;
        let transposes =
            layout.transposed.map(|transposed| if transposed { "T" } else { "N" }).concat();
        let mut cells = vec![T::NAME.into(), label(layout.size), transposes, taken.to_string()];
        cells.extend([figure(scores[0].micros), figure(scores[1].micros), ratio(gain)]);
        cells.extend(sides.into_iter().map(|side| figure(side.map(|side| scores[side].micros))));
        if every_route {
            println!("{}", cells.join("\t"));
        }
        Ok(Some(Row { cells, route: taken, gain }))
    };
    layouts.iter().map(row).filter_map(Result::transpose).collect()
}
