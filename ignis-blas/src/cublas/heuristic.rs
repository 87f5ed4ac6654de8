//! Asking cuBLASLt which algorithms it has for one call.

use std::ptr;

use cublaslt_sys::{
    cublasLtMatmulAlgoCheck, cublasLtMatmulAlgoGetHeuristic, cublasLtMatmulHeuristicResult_t,
};
use ignis_mem::resource::MIN_ALIGNMENT;

use super::algorithm::Algorithm;
use super::descriptor::Descriptors;
use super::descriptor::PreferenceDescriptor;
use super::errata::{Configuration, Errata, Known, Remedy};
use super::handles::Library;
use super::preferences::{Implementations, Preferences, Reductions};
use crate::base::epilogue::Epilogue;
use crate::base::error::{Error, Result, Status, cublas};
use crate::problem::product::{Problem, Scaling};

const MAX_CANDIDATES: usize = 32;

/// An algorithm that the heuristic offered, and what the errata say of it.
#[derive(Clone)]
pub(super) struct Offered {
    pub(super) algorithm: Algorithm,
    pub(super) configuration: Configuration,
    /// The remedy that it needs to give a correct result.
    pub(super) remedy: Option<Remedy>,
}

impl Offered {
    pub(super) fn runs_as_it_is(&self) -> bool {
        self.algorithm.is_usable() && self.remedy.is_none()
    }
}

#[derive(Clone, Copy)]
pub(super) struct Query {
    pub(super) library: Library,
    pub(super) problem: Problem,
    pub(super) preferences: Preferences,
    pub(super) known: Known,
}

impl Query {
    /// The first choice alone, which takes less time to find.
    pub(super) fn first(self) -> Result<Option<Offered>> {
        Ok(self.ask::<1>(u16::MAX)?.pop())
    }

    /// The candidates, best first. There may be none.
    pub(super) fn all(self) -> Result<Vec<Offered>> {
        let first = self.ask::<MAX_CANDIDATES>(u16::MAX)?;
        let mut all = first.clone();
        let is_hopeless = |offers: &[Offered]| !offers.iter().any(|it| it.algorithm.is_usable());
        let mut add = |more: &[Offered]| {
            all.truncate(MAX_CANDIDATES / 2);
            all.extend(more.iter().filter(|it| it.algorithm.is_usable()).cloned());
        };
        // The heuristic may offer only one split of k, which is faulty. With less workspace it
        // picks other splits.
        let (mut offers, mut limit) = (first, self.preferences.workspace_limit);
        while is_hopeless(&offers) {
            let faulty = offers.iter().filter(|it| it.algorithm.erratum.is_some());
            let Some(least) = faulty.map(|it| it.algorithm.workspace_size.min(limit)).min() else {
                break;
            };
            if least == 0 {
                // It may also offer only one family of kernels, which is faulty. For less aligned
                // operands it offers other families.
                add(&self.ask::<MAX_CANDIDATES>(8)?);
                break;
            }
            limit = least - least.div_ceil(8);
            offers = Self { preferences: self.preferences.workspace_limit(limit), ..self }
                .ask::<MAX_CANDIDATES>(u16::MAX)?;
            add(&offers);
        }
        // Other problems are cut in half instead, and get smaller clusters that way.
        if is_hopeless(&all) && self.known.adds && self.problem.scaling != Scaling::Whole {
            all = self.in_small_clusters(&all)?.map_or(all, |offer| vec![offer]);
        }
        all.truncate(MAX_CANDIDATES);
        all.iter_mut().enumerate().for_each(|(index, offered)| offered.algorithm.index = index);
        Ok(all)
    }

    /// The first of `offers` that cuBLASLt also has in a cluster that may add C.
    fn in_small_clusters(self, offers: &[Offered]) -> Result<Option<Offered>> {
        let (library, descriptors) = (self.library, self.descriptors()?);
        let [first, second, addend, out] = descriptors.layouts();
        let offers = offers.iter().filter(|it| it.algorithm.erratum.is_some());
        let variants = offers.flat_map(|offer| {
            Errata::SMALL_CLUSTERS.map(|cluster| offer.algorithm.data.in_cluster(cluster))
        });
        let check = |algo| {
            let mut found = cublasLtMatmulHeuristicResult_t::default();
            // SAFETY: every descriptor is alive, and the call checks the algorithm's bytes.
            let checked = unsafe {
                cublas!(cublasLtMatmulAlgoCheck(
                    library.raw,
                    descriptors.operation.0,
                    first,
                    second,
                    addend,
                    out,
                    &algo,
                    &mut found,
                ))
            };
            let fits = checked.is_ok() && found.workspaceSize <= self.preferences.workspace_limit;
            let offer =
                fits.then(|| self.judge(&cublasLtMatmulHeuristicResult_t { algo, ..found }));
            offer.filter(|it| it.algorithm.is_usable())
        };
        Ok(library.device.with_current(|| Ok(variants.flatten().find_map(check)))?)
    }

    fn descriptors(self) -> Result<Descriptors> {
        let descriptors = Descriptors::new(&self.problem, self.library.errata)?;
        // A query reads no memory, but may look at whether these are set, and at their alignment.
        let aligned = ptr::without_provenance(MIN_ALIGNMENT);
        let saved = ptr::without_provenance(self.problem.d.alignment.into());
        descriptors.point_at(&self.problem, [aligned, saved], [aligned; 2])?;
        Ok(descriptors)
    }

    fn judge(self, found: &cublasLtMatmulHeuristicResult_t) -> Offered {
        let (mut algorithm, configuration) = Algorithm::describe(found);
        let erratum = self.library.errata.erratum(&self.problem, self.known, configuration);
        algorithm.erratum = erratum.filter(|it| it.remedy.is_none()).map(|it| it.text);
        Offered { algorithm, configuration, remedy: erratum.and_then(|it| it.remedy) }
    }

    fn ask<const COUNT: usize>(self, most_aligned: u16) -> Result<Vec<Offered>> {
        let Self { library, ref problem, preferences, .. } = self;
        let preference = PreferenceDescriptor::new(problem, preferences, most_aligned)?;
        let descriptors = self.descriptors()?;
        let [first, second, addend, out] = descriptors.layouts();
        let mut found = [cublasLtMatmulHeuristicResult_t::default(); COUNT];
        let (wanted, mut count) = (i32::try_from(COUNT).unwrap_or(1), 0);
        let asked = library.device.with_current(|| {
            let _exclusion = library.errata.exclusion(false);
            // SAFETY: every descriptor is alive, and `found` has room for `wanted` results.
            Ok(unsafe {
                cublas!(cublasLtMatmulAlgoGetHeuristic(
                    library.raw,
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
        Ok(found
            .iter()
            .take(count.unsigned_abs() as usize)
            .map(|found| self.judge(found))
            .collect())
    }

    /// The error for when none of the `offers` can run. If no erratum explains that, this finds the
    /// requirement to blame by relaxing each in turn.
    #[cold]
    pub(super) fn unsupported(self, offers: &[Offered]) -> Error {
        let Self { problem, preferences, .. } = self;
        if let Some(erratum) = offers.iter().find_map(|it| it.algorithm.erratum) {
            return Error::Unsupported(format!("{erratum}, and offers no other way for {problem}"));
        }
        let relaxed = [
            (format!("a workspace limit of {} bytes", preferences.workspace_limit), problem, {
                preferences.workspace_limit(Preferences::default().workspace_limit)
            }),
            ("these reduction schemes".into(), problem, preferences.reductions(Reductions::ALL)),
            (
                "this implementation mask".into(),
                problem,
                preferences.implementations(Implementations::ALL),
            ),
            (
                format!("the epilogue {}", problem.epilogue),
                problem.with_epilogue(Epilogue::None),
                preferences,
            ),
            (
                "α and β on the device".into(),
                Problem { device_scalars: false, ..problem },
                preferences,
            ),
            ("operands of this alignment".into(), problem.aligned_to(256), preferences),
        ];
        let demand = relaxed.into_iter().find_map(|(demand, problem, preferences)| {
            Self { problem, preferences, ..self }
                .first()
                .ok()??
                .algorithm
                .is_usable()
                .then_some(demand)
        });
        let demand = demand.unwrap_or_else(|| "these types and layouts".into());
        Error::Unsupported(format!(
            "cuBLASLt has no algorithm on this card for {demand}, in {problem}"
        ))
    }
}
