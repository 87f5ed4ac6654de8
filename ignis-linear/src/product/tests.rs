//! The choice of kernels, and that they compile. The differential test runs them.

use std::collections::HashSet;

use half::{bf16, f16};
use ignis_mem::Arch;

use super::experts::{combine, sort};
use super::plan::{Mixture, Plan, Problem};
use super::tiling::{Card, ROW_CLASSES, Tiling};
use super::{finish, stage};
use crate::kernels::{Instance, target};
use crate::layout::{Code, Geometry, Layout, Scale};
use crate::weights::{pack, quantize, unpack};

const fn layout(code: Code, scale: Scale, groups: usize, has_zeros: bool) -> Layout {
    Layout { code, scale, groups, has_zeros }
}

const INT4: Layout = layout(Code::Int4, Scale::Bf16, 1, true);
const LAYOUTS: [Layout; 9] = [
    INT4,
    layout(Code::E4m3, Scale::F32, 1, false),
    layout(Code::Int4, Scale::F16, 4, false),
    layout(Code::Int4, Scale::WithMinimum, 4, true),
    layout(Code::Int8, Scale::F16, 4, false),
    layout(Code::Int8, Scale::TwoLevel, 8, false),
    layout(Code::E2m1, Scale::E8m0, 4, false),
    layout(Code::Int4, Scale::F32, 8, true),
    layout(Code::Bf16, Scale::None, 1, false),
];

/// An A100, an RTX 4090, an H200 and an RTX 5090.
fn cards() -> [(Arch, Card); 4] {
    [
        (8, 0, 108, 164, 2.0e12),
        (8, 9, 128, 100, 1.0e12),
        (9, 0, 132, 228, 4.8e12),
        (12, 0, 170, 100, 1.8e12),
    ]
    .map(|(major, minor, sms, shared_kib, bandwidth)| {
        let arch = Arch::new(major, minor);
        (arch, Card::like(arch, sms, shared_kib, bandwidth))
    })
}

fn problem(layout: Layout, [m, n, k]: [usize; 3]) -> Problem {
    let geometry = Geometry { layout, n, k };
    Problem {
        geometry,
        rows: Problem::padded_rows(m),
        mixture: None,
        paired: false,
        most_splits: 12,
        invariant: false,
    }
}

fn known_archs() -> Vec<Arch> {
    let known = ignis_jit::supported_archs().unwrap();
    let archs = [(7, 5), (8, 0), (8, 9), (9, 0), (10, 0), (12, 0)].map(|it| Arch::new(it.0, it.1));
    let archs: Vec<_> = archs.into_iter().filter(|arch| known.contains(arch)).collect();
    assert!(archs.len() >= 4, "NVRTC knows only {known:?}");
    archs
}

/// Returns the bytes that the kernel spills, or keeps on the stack.
fn compile(instance: &Instance, arch: Arch) -> usize {
    let name = &instance.name;
    let compiled = instance
        .program()
        .compile(target(arch))
        .unwrap_or_else(|error| panic!("{name} for {arch}: {error}"));
    assert_eq!(compiled.log(), "", "{name} for {arch}");
    let resources = compiled.resources(name).unwrap();
    resources.spill_stores.max(resources.stack)
}

#[test]
fn batch_invariant_sums_have_one_order_for_any_number_of_rows() {
    for ((_, card), layout) in
        cards().into_iter().flat_map(|card| LAYOUTS.map(|layout| (card, layout)))
    {
        for (n, k, paired) in
            [(1, 0, true), (576, 1536, false), (4096, 14336, false), (14336, 4096, true)]
        {
            for experts in [None, Some(64)] {
                let order = |m: usize| {
                    let mixture = experts.map(|experts| Mixture { experts, slots: 2 * m });
                    let dense = Problem { paired, invariant: true, ..problem(layout, [m, n, k]) };
                    let problem =
                        Problem { mixture, most_splits: mixture.map_or(12, |_| 1), ..dense };
                    let Plan { tiling, splits, .. } = problem.plan(&card).unwrap();
                    (tiling.teams, splits)
                };
                let orders: HashSet<_> = [1, 2, 16, 17, 64, 200, 100_000].map(order).into();
                assert_eq!(orders.len(), 1, "{layout} {n}x{k} on {card:?}");
            }
        }
    }
}

#[test]
fn split_k_is_left_out_if_the_workspace_has_no_room_for_it() {
    let (card, tall) = (cards()[2].1, problem(INT4, [64, 256, 65_536]));
    assert!(tall.plan(&card).unwrap().splits > 1);
    assert_eq!(Problem { most_splits: 0, ..tall }.plan(&card).unwrap().splits, 1);
}

#[test]
fn small_kernels_compile_for_every_card() {
    for (index, arch) in known_archs().into_iter().enumerate() {
        let layout = |offset| LAYOUTS[(3 * index + offset) % LAYOUTS.len()];
        let all = [
            pack::instance(),
            quantize::instance::<bf16>(),
            unpack::instance::<bf16>(layout(0)),
            unpack::instance::<f16>(layout(1)),
            unpack::instance::<f32>(layout(2)),
            stage::instance(),
            sort::instance(),
            combine::instance::<bf16>(),
            finish::instance::<bf16>(),
            finish::instance::<f16>(),
        ];
        for instance in all {
            assert!(compile(&instance, arch) <= 16, "{} spills for {arch}", instance.name);
        }
    }
}

#[test]
fn product_kernels_compile_for_every_layout_from_sm_80_on() {
    let archs = known_archs().into_iter().filter(|arch| arch.major() >= 8);
    for (turn, arch) in archs.enumerate() {
        let card = cards()
            .into_iter()
            .find(|it| it.0 == arch)
            .map_or(Card::like(arch, 148, 228, 8e12), |it| it.1);
        for (index, layout) in LAYOUTS.into_iter().enumerate() {
            let m = ROW_CLASSES[(turn + index) % ROW_CLASSES.len()];
            let mixture =
                ((turn + index) % 3 == 0).then_some(Mixture { experts: 64, slots: 64 * m });
            let problem = Problem { mixture, most_splits: 1, ..problem(layout, [m, 8192, 4096]) };
            let (tiling, is_routed) = (problem.plan(&card).unwrap().tiling, mixture.is_some());
            let instance = match (turn + index) % 2 == 0 || layout.code == Code::Bf16 {
                true => tiling.instance::<bf16>(layout, is_routed),
                false => tiling.instance::<f16>(layout, is_routed),
            };
            let spilled = compile(&instance, arch);
            assert!(spilled <= 128, "{} spills {spilled} bytes for {arch}", instance.name);
        }
    }
}

#[test]
fn largest_tiling_starts_with_the_registers_that_its_warps_share_out() {
    let (arch, card) = cards()[2];
    for (index, layout) in LAYOUTS.into_iter().enumerate() {
        let Some(tiling) = Tiling::largest(&card, layout) else { continue };
        let instance = match index % 2 {
            0 => tiling.instance::<bf16>(layout, true),
            _ => tiling.instance::<f16>(layout, true),
        };
        let (name, compiled) = (&instance.name, instance.program().compile(target(arch)).unwrap());
        let resources = compiled.resources(name).unwrap();
        // With fewer, `grow_registers` would wait for ever.
        assert_eq!((resources.registers, compiled.log()), (168, ""), "{name}");
        assert!(tiling.depth >= 3 && resources.spill_stores <= 32, "{name}: {resources}");
        println!("{name}: {resources}");
    }
}

/// The differential test's busy experts rely on this.
#[test]
fn busy_experts_get_the_largest_tiling_even_if_batch_invariant() {
    let mixture = Some(Mixture { experts: 5, slots: 4096 });
    for (layout, invariant) in
        [(INT4, false), (INT4, true), (LAYOUTS[8], false), (LAYOUTS[8], true)]
    {
        let dense = problem(layout, [128, 2050, if invariant { 104 } else { 424 }]);
        let busy = Problem { mixture, invariant, paired: true, most_splits: 1, ..dense };
        assert_eq!(busy.plan(&cards()[2].1).unwrap().tiling.rows, 144, "{busy:?}");
    }
}
