//! Asking the heuristic, and running what it chose.

use std::ptr;

use cublaslt_sys::{
    cublasLtMatmul, cublasLtMatmulAlgoGetHeuristic, cublasLtMatmulHeuristicResult_t,
};
use ignis_mem::Op;
use ignis_mem::resource::MIN_ALIGNMENT;
use ignis_mem::sys::{cudaMemcpyAsync, cudaMemcpyKind, cudaMemsetAsync};

use super::descriptor::{Descriptors, Preference};
use super::empty_sum::stand_in;
use super::{Algorithm, Handle};

use crate::error::cublas;
use crate::lowering::swapped;
use crate::product::{Pointers, Problem};
use crate::{Epilogue, Error, Implementations, Preferences, Reductions, Result, Status};

const MAX_CANDIDATES: usize = 32;

/// A problem and the algorithm that computes it.
pub(crate) struct Matmul {
    handle: Handle,
    problem: Problem,
    /// The bytes of zeros that stand in for empty operands.
    zeros: usize,
    /// Each run points these at its own bias and scales.
    descriptors: Descriptors,
    pub(crate) algorithm: Algorithm,
}

// SAFETY: only `run` touches the descriptors, and its callers hold the gate of one and the same stream.
unsafe impl Sync for Matmul {}

/// The heuristic's candidates, best first. There may be none.
pub(crate) fn candidates(
    handle: Handle,
    problem: &Problem,
    preferences: Preferences,
) -> Result<Vec<Algorithm>> {
    let mut all = ask::<MAX_CANDIDATES>(handle, problem, preferences)?;
    // The heuristic may offer only one split of k, and that a faulty one. With less workspace it
    // splits otherwise.
    let (mut offered, mut limit) = (all.clone(), preferences.workspace_limit);
    while !offered.iter().any(Algorithm::is_usable) {
        let faulty = offered.iter().filter(|algorithm| algorithm.erratum.is_some());
        let least = faulty.map(|algorithm| algorithm.workspace_size).min().unwrap_or(0).min(limit);
        if least == 0 {
            break;
        }
        limit = least - least.div_ceil(8);
        offered = ask::<MAX_CANDIDATES>(handle, problem, preferences.workspace_limit(limit))?;
        all.truncate(MAX_CANDIDATES / 2);
        all.extend(offered.iter().filter(|algorithm| algorithm.is_usable()).cloned());
    }
    all.truncate(MAX_CANDIDATES);
    all.iter_mut().enumerate().for_each(|(index, algorithm)| algorithm.index = index);
    Ok(all)
}

/// The usable [`candidates`], without `known`.
pub(crate) fn other_candidates(
    handle: Handle,
    problem: &Problem,
    preferences: Preferences,
    known: Option<&Algorithm>,
) -> Result<Vec<Algorithm>> {
    let is_known = |data| known.is_some_and(|known| known.data.is_same_algorithm(&data));
    let mut all = candidates(handle, problem, preferences)?;
    all.retain(|algorithm| algorithm.is_usable() && !is_known(algorithm.data));
    Ok(all)
}

fn ask<const COUNT: usize>(
    handle: Handle,
    problem: &Problem,
    preferences: Preferences,
) -> Result<Vec<Algorithm>> {
    let (problem, zeros) = &stand_in(problem);
    let limit = preferences.workspace_limit.saturating_sub(bias_room(problem) + zeros);
    let preference = Preference::new(problem, preferences.workspace_limit(limit))?;
    let descriptors = Descriptors::new(problem)?;
    // The heuristic reads no memory, but may look at whether these are set.
    let aligned = ptr::without_provenance(MIN_ALIGNMENT);
    descriptors.point_at(problem, aligned, [aligned; 2])?;

    let [first, second, addend, out] = descriptors.layouts();
    let mut found = [cublasLtMatmulHeuristicResult_t::default(); COUNT];
    let (wanted, mut count) = (i32::try_from(COUNT).unwrap_or(1), 0);
    let asked = handle.device.with_current(|| {
        // SAFETY: every descriptor is alive, and `found` has room for `wanted` results.
        Ok(unsafe {
            cublas!(cublasLtMatmulAlgoGetHeuristic(
                handle.raw,
                descriptors.operation.0,
                first,
                second,
                addend,
                out,
                preference.0,
                wanted,
                found.as_mut_ptr(),
                &mut count,
            ))
        })
    })?;
    match asked {
        Err(Error::Cublas {
            status: Status::CUBLAS_STATUS_NOT_SUPPORTED | Status::CUBLAS_STATUS_INVALID_VALUE,
            ..
        }) => return Ok(Vec::new()),
        asked => asked?,
    }
    let found = found.iter().take(count.unsigned_abs() as usize);
    Ok(found.enumerate().map(|(index, found)| Algorithm::describe(index, found, problem)).collect())
}

/// The heuristic never looks at the bias pointer, and its kernels assume 16 bytes of alignment. So
/// any other bias is copied to the workspace.
fn bias_room(problem: &Problem) -> usize {
    if problem.bias_aligned {
        return 0;
    }
    (problem.d.shape.cols * problem.d.kind.size()).next_multiple_of(MIN_ALIGNMENT)
}

/// Finds the demand that leaves the heuristic with nothing, by dropping each in turn.
#[cold]
fn unsupported(handle: Handle, problem: &Problem, preferences: Preferences) -> Error {
    let offered = candidates(handle, problem, preferences).unwrap_or_default();
    if let Some(erratum) = offered.iter().find_map(|algorithm| algorithm.erratum) {
        return Error::Unsupported(format!(
            "{erratum}, and offers no other way for {problem}; update CUDA"
        ));
    }
    let relaxed = [
        (format!("a workspace limit of {} bytes", preferences.workspace_limit), *problem, {
            preferences.workspace_limit(Preferences::default().workspace_limit)
        }),
        ("these reduction schemes".into(), *problem, preferences.reductions(Reductions::ALL)),
        (
            "this implementation mask".into(),
            *problem,
            preferences.implementations(Implementations::ALL),
        ),
        (
            format!("the epilogue {}", problem.epilogue),
            Problem { epilogue: Epilogue::None, ..*problem },
            preferences,
        ),
        (
            "α and β on the device".into(),
            Problem { device_scalars: false, ..*problem },
            preferences,
        ),
        ("operands of this alignment".into(), problem.aligned_to(256), preferences),
    ];
    let demand = relaxed.into_iter().find_map(|(demand, problem, preferences)| {
        ask::<1>(handle, &problem, preferences)
            .ok()?
            .iter()
            .any(Algorithm::is_usable)
            .then_some(demand)
    });
    let demand = demand.unwrap_or_else(|| "these types and layouts".into());
    Error::Unsupported(format!("cuBLASLt has no algorithm on this card for {demand}, in {problem}"))
}

impl Matmul {
    /// With the heuristic's first usable choice.
    pub(crate) fn best(
        handle: Handle,
        problem: &Problem,
        preferences: Preferences,
    ) -> Result<Self> {
        let usable = |found: Vec<Algorithm>| found.into_iter().find(Algorithm::is_usable);
        let best = match usable(ask::<1>(handle, problem, preferences)?) {
            None => usable(candidates(handle, problem, preferences)?),
            best => best,
        };
        Self::new(handle, problem, best.ok_or_else(|| unsupported(handle, problem, preferences))?)
    }

    /// `algorithm` is a usable one of the [`candidates`] for `problem`.
    pub(crate) fn new(handle: Handle, problem: &Problem, algorithm: Algorithm) -> Result<Self> {
        let (problem, zeros) = stand_in(problem);
        Ok(Self { handle, problem, zeros, descriptors: Descriptors::new(&problem)?, algorithm })
    }

    pub(crate) fn workspace(&self) -> usize {
        self.zeros + bias_room(&self.problem) + self.algorithm.workspace_size
    }

    /// # Safety
    /// `pointers` are operands of the problem, admitted by `op`, and their workspace has
    /// [`Matmul::workspace`] bytes. Every run is on the same stream.
    pub(crate) unsafe fn run(&self, op: &Op<'_>, pointers: &Pointers) -> Result<()> {
        let Pointers { mut a, mut b, mut bias, mut workspace, .. } = *pointers;
        if self.zeros > 0 {
            // SAFETY: the workspace has room for them.
            let code = unsafe { cudaMemsetAsync(workspace.cast(), 0, self.zeros, op.raw_stream()) };
            ignis_mem::check("cudaMemsetAsync", code)?;
            (a, b, workspace) = (workspace, workspace, workspace.wrapping_add(self.zeros));
        }
        let room = bias_room(&self.problem);
        if room > 0 {
            let bytes = self.problem.d.shape.cols * self.problem.d.kind.size();
            let kind = cudaMemcpyKind::cudaMemcpyDefault;
            // SAFETY: the bias has one element for each column, and `room` is no less than that.
            let code = unsafe {
                cudaMemcpyAsync(workspace.cast(), bias.cast(), bytes, kind, op.raw_stream())
            };
            ignis_mem::check("cudaMemcpyAsync", code)?;
            (bias, workspace) = (workspace, workspace.wrapping_add(room));
        }
        let descriptors = &self.descriptors;
        descriptors.point_at(&self.problem, bias, pointers.scales)?;
        let (first, second) = swapped(a, b);
        let layouts = descriptors.layouts();
        // SAFETY: the caller's promise; the descriptors and the algorithm were made for the problem.
        unsafe {
            cublas!(cublasLtMatmul(
                self.handle.raw,
                descriptors.operation.0,
                pointers.alpha.cast(),
                first.cast(),
                layouts[0],
                second.cast(),
                layouts[1],
                pointers.beta.cast(),
                pointers.c.cast(),
                layouts[2],
                pointers.d.cast(),
                layouts[3],
                &self.algorithm.data.raw(),
                workspace.cast(),
                self.algorithm.workspace_size,
                op.raw_stream(),
            ))
        }
    }
}
