//! Queues a routed layer, in chunks of tokens that fit the workspace.

use std::sync::Arc;

use bytemuck::{Pod, Zeroable};
use ignis_blas::MatMut;
use ignis_mem::{DeviceBuffer, MemoryResource, Op};

use super::combine;
use super::sort::{self, Tables};
use crate::element::{Float, Input};
use crate::error::{Error, Result};
use crate::kernels::{Kernel, by_column, narrow};
use crate::product::block::Product;
use crate::product::finish::Epilogue;
use crate::product::layer::{Layer, Routing};
use crate::product::plan::{Mixture, Plan, Problem};
use crate::product::planner::Planner;
use crate::product::stage::{self, Rows, Slots};

/// The most slots in a chunk, which each block of the sort counts.
const MAX_SLOTS: usize = 1 << 20;

/// A single token's slots skip the sort if there are no more than this.
const MAX_UNSORTED: usize = 32;

/// `RoutedProduct` in `routed.cu`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Arguments {
    product: Product,
    totals: usize,
    batches: usize,
    ids: usize,
    experts: usize,
    faults: usize,
    first_slot: u32,
    count: u32,
}

/// A routed layer's kernels, loaded.
pub(crate) struct Routed<'a> {
    routing: Routing<'a>,
    /// The slots per token: the k of top-k.
    chosen: usize,
    /// The tokens in a chunk, and the scratch that it takes.
    chunk: usize,
    scratch_bytes: usize,
    /// The bytes of each slot's copy of x, or 0 if x is not staged.
    staged_bytes: usize,
    plan: Plan,
    sorter: Option<Kernel>,
    stager: Option<Kernel>,
    kernel: Kernel,
    combiner: Option<Kernel>,
}

impl<'a> Routed<'a> {
    /// The layer has been checked against a y of `y_rows` rows, which is not empty.
    pub(crate) fn prepare<X: Input<Y>, Y: Float>(
        planner: &mut Planner,
        (layer, routing): (&Layer<'_, X, Y>, Routing<'a>),
        y_rows: usize,
        workspace_limit: usize,
        invariant: bool,
    ) -> Result<Self> {
        let (weights, partner) = layer.products();
        if partner.is_some_and(|partner| !weights.is_packed_like(partner)) {
            return Err(Error::Unsupported(
                "the experts and their gate must have one format, one type of scales and one g_idx"
                    .into(),
            ));
        }
        let (tokens, slots) = (layer.x.rows().min(y_rows), layer.x.rows().max(y_rows));
        let (chosen, device) = (slots / tokens, planner.device());
        let is_combined = matches!(routing, Routing::Combined { .. });
        let is_staged = stage::is_needed(layer.x, weights);
        let staged_bytes = if is_staged { 2 * stage::stride(weights) } else { 0 };
        let result_bytes = if is_combined { 4 * weights.rows().next_multiple_of(4) } else { 0 };
        let token_bytes = chosen * (Tables::SLOT_BYTES + staged_bytes + result_bytes);
        let fit = workspace_limit.saturating_sub(Tables::FIXED_BYTES) / token_bytes;
        let chunk = tokens.div_ceil(tokens.div_ceil(fit.clamp(1, MAX_SLOTS / chosen)));

        let (plan, kernel) = planner.plan::<X>(Problem {
            geometry: weights.geometry,
            rows: Problem::padded_rows(chunk.min(128)),
            mixture: Some(Mixture {
                experts: weights.experts(),
                slots: (chunk * chosen).next_power_of_two(),
            }),
            paired: partner.is_some(),
            most_splits: 1,
            invariant,
        })?;
        let is_sorted = chunk > 1
            || chosen > MAX_UNSORTED
            || is_staged
            || matches!(routing, Routing::Grouped { .. });
        Ok(Self {
            routing,
            chosen,
            chunk,
            scratch_bytes: Tables::FIXED_BYTES + chunk * token_bytes,
            staged_bytes,
            plan,
            sorter: is_sorted.then(|| sort::instance().load(device)).transpose()?,
            stager: is_staged.then(|| stage::instance().load(device)).transpose()?,
            kernel,
            combiner: is_combined.then(|| combine::instance::<X>().load(device)).transpose()?,
        })
    }

    /// `layer` and y are those that this was prepared for.
    pub(crate) fn run<'env, X: Input<Y>, Y: Float>(
        &self,
        op: &mut Op<'env>,
        (layer, y): (&Layer<'env, X, Y>, MatMut<'env, Y>),
        faults: &'env mut DeviceBuffer<u64>,
        resource: &Arc<dyn MemoryResource>,
    ) -> Result<()>
    where
        'a: 'env,
    {
        let (weights, partner) = layer.products();
        let (n, chosen, all_slots) = (weights.rows(), self.chosen, layer.x.rows().max(y.rows()));
        let (x, epilogue) = (Rows::admit(op, layer.x)?, Epilogue::new(op, layer, y)?);
        let addresses = (weights.admit(op)?, partner.map(|partner| partner.admit(op)).transpose()?);
        let mut read = |name, slice| {
            Ok::<_, Error>(op.read::<i32>(slice).map_err(Error::operand(name))?.addr())
        };
        let [ids, ends, gates] = match self.routing {
            Routing::Routed { ids } => [read("ids", ids)?, 0, 0],
            Routing::Combined { ids, gates } => {
                [read("ids", ids)?, 0, read("gates", gates.cast()?)?]
            }
            Routing::Grouped { ends } => [0, read("ends", ends)?, 0],
        };
        // With `Layer::routed`, a token's slots share its row of x.
        let slots_in_row = all_slots / x.count;
        let faults = op.write(faults)?.addr();
        let scratch = op.scratch::<u8>(self.scratch_bytes, resource.clone())?.addr();
        let (tables, staged) = Tables::at(scratch, self.chunk * chosen);
        let results = staged + self.chunk * chosen * self.staged_bytes;

        for first_slot in (0..all_slots).step_by(self.chunk * chosen) {
            let slots = (all_slots - first_slot).min(self.chunk * chosen);
            let sorting = sort::Arguments {
                ids,
                ends,
                tables,
                faults,
                first_slot: narrow(first_slot),
                slots: narrow(slots),
                all_slots: narrow(all_slots),
                count: narrow(weights.experts()),
                batch_rows: narrow(self.plan.tiling.rows),
                unused: 0,
            };
            if let Some(sorter) = &self.sorter {
                // SAFETY: the layer's check compared the lengths, and the tables have room for a chunk.
                unsafe { sort::launch(op, sorter, sorting) }?;
            }

            let mut rows = Rows { count: slots, ..x.part(first_slot / slots_in_row, slots) };
            if let Some(stager) = &self.stager {
                let of_slots = Slots { experts: tables.experts, in_row: slots_in_row };
                // SAFETY: the table has an expert or none for each slot, and a row of scratch follows for each.
                rows = unsafe {
                    rows.stage(op, stager, (weights, addresses.0), Some(of_slots), staged)
                }?;
            }
            let (of_slots, of_tokens) = match self.combiner {
                Some(_) => epilogue.via_scratch(results, n.next_multiple_of(4)),
                None => (epilogue.at(first_slot, 0), epilogue),
            };
            let (sorted, ids) = if self.sorter.is_some() { (tables.sorted, 0) } else { (0, ids) };
            let product = Product::new((weights.geometry, 1), addresses, rows, of_slots)
                .sorted(sorted, if self.stager.is_some() { 1 } else { slots_in_row });
            let Tables { totals, batches, experts, .. } = tables;
            let sort::Arguments { first_slot: first, count, .. } = sorting;
            let arguments = Arguments {
                product,
                totals,
                batches,
                ids,
                experts,
                faults,
                first_slot: first,
                count,
            };
            let config = self.plan.config(weights.geometry.layout, 1);
            // SAFETY: the tables or the ids cover these slots, and the kernel skips an expert that
            // does not exist. The rows are aligned or staged, and y or the results have a row for
            // each slot.
            unsafe { self.kernel.launch(op, config, arguments) }?;

            let Some(combiner) = &self.combiner else { continue };
            let arguments = combine::Arguments {
                epilogue: of_tokens.at(first_slot / chosen, 0),
                results,
                gates: gates + 4 * first_slot,
                experts: tables.experts,
                tokens: narrow(slots / chosen),
                chosen: narrow(chosen),
                n: narrow(n),
                stride: narrow(n.next_multiple_of(4)),
            };
            // SAFETY: each slot has a gate, an entry in the table and a row of results, and each token a row of y.
            unsafe { combiner.launch(op, by_column(slots / chosen, n.div_ceil(4)), arguments) }?;
        }
        Ok(())
    }
}
