//! Groups slots by expert, and records invalid ids and ends.

use bytemuck::{Pod, Zeroable};
use ignis_jit::LaunchConfig;
use ignis_mem::Op;

use crate::error::{Error, Result};
use crate::kernels::{Instance, Kernel, narrow};

/// `Sorting` in `sort.cu`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Arguments {
    pub(super) ids: usize,
    pub(super) ends: usize,
    pub(super) tables: Tables,
    pub(super) faults: usize,
    pub(super) first_slot: u32,
    pub(super) slots: u32,
    pub(super) all_slots: u32,
    pub(super) count: u32,
    pub(super) batch_rows: u32,
    pub(super) unused: u32,
}

/// The addresses of the tables that the kernel writes.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Tables {
    /// Each slot's expert, or none.
    pub(super) experts: usize,
    /// The slots, by expert.
    pub(super) sorted: usize,
    pub(super) batches: usize,
    pub(super) totals: usize,
}

impl Tables {
    /// The most bytes that the tables take for each slot, which is when every slot is a batch of
    /// its own.
    pub(super) const SLOT_BYTES: usize = 24;
    /// The bytes that they take besides, including padding to 16 bytes.
    pub(super) const FIXED_BYTES: usize = 32;

    /// Lays out the tables for `slots` slots at the aligned address `start`. Also returns the
    /// aligned address after them.
    pub(super) fn at(start: usize, slots: usize) -> (Self, usize) {
        let (batches, experts) = (start + 16, start + 16 + 16 * slots);
        let tables = Self { totals: start, batches, experts, sorted: experts + 4 * slots };
        (tables, (experts + 8 * slots).next_multiple_of(16))
    }
}

pub(crate) fn instance() -> Instance {
    Instance { text: include_str!("sort.cu"), name: "sort".into() }
}

/// # Safety
/// `kernel` was loaded from [`instance`]. `op` has admitted an id for each slot or an end for each
/// expert, the tables for these slots, and two words of faults. There are 1 to 1,024 experts.
pub(super) unsafe fn launch(op: &mut Op<'_>, kernel: &Kernel, arguments: Arguments) -> Result<()> {
    let count = arguments.count as usize;
    let threads = count.max(arguments.slots.min(1024) as usize).next_multiple_of(32);
    let blocks = (arguments.slots / 1024).next_power_of_two().min(16);
    let config = LaunchConfig::new(blocks, narrow(threads)).shared_memory(20 * count + 4);
    // SAFETY: the caller's promise.
    unsafe { kernel.launch(op, config, arguments) }
}

/// Turns the kernel's two fault words into an error, if either is set.
pub(crate) fn check_faults(faults: [u64; 2]) -> Result<()> {
    let [id, end] = faults.map(|fault| (fault != 0).then(|| bytemuck::cast::<_, [i32; 2]>(!fault)));
    match (id, end) {
        (Some([id, index]), _) => Err(Error::Routing(format!(
            "ids[{index}] was {id}, which is neither an expert nor NO_EXPERT"
        ))),
        (_, Some([end, index])) => Err(Error::Routing(format!(
            "ends[{index}] was {end}, which is before the group's start or past the rows of x"
        ))),
        _ => Ok(()),
    }
}
