//! Builds a product from cuBLASLt calls that avoid the known faults.

use std::cell::OnceCell;

use super::algorithm::{Algorithm, AlgorithmData};
use super::errata::{Known, MAX_REACH, Remedy};
use super::handles::Library;
use super::heuristic::{Offered, Query};
use super::matmul::Matmul;
use super::preferences::Preferences;
use super::remedies::by_beta::ByBeta;
use super::remedies::copies::{AlignedBias, Packed};
use super::remedies::empty_sum::EmptySum;
use super::remedies::in_place_of::InPlaceOf;
use super::remedies::parts::Parts;
use super::remedies::passes::{AddendFirst, EpilogueAfter};
use super::remedies::widened::Widened;
use super::work::Work;
use crate::base::epilogue::Epilogue;
use crate::base::error::{Error, Result};
use crate::problem::parts::{Axis, Cut};
use crate::problem::product::{Problem, Scaling};

/// Remedies may use this much scratch even if the workspace limit is lower. A correct result can
/// need some, and with very little a large product would be split into millions of calls.
pub(crate) const WORKSPACE_FLOOR: usize = 64 << 10;

/// Which algorithm a call gets.
#[derive(Clone, Copy)]
enum Pick<'a> {
    Fastest,
    /// This one, in each call for which it is a usable candidate.
    Wanted(AlgorithmData),
    /// Any. The first call's candidates are stored in the cell.
    Listing(&'a OnceCell<Vec<Algorithm>>),
}

/// Applies remedies until every remaining call is safe. Each remedy yields smaller or simpler
/// problems, which are built recursively.
#[derive(Clone, Copy)]
pub(crate) struct ProductBuilder<'a> {
    library: Library,
    /// The workspace limit in here excludes the scratch that remedies have taken so far.
    preferences: Preferences,
    /// The scratch left for remedies: like that limit, but starting from at least
    /// [`WORKSPACE_FLOOR`].
    room: usize,
    pick: Pick<'a>,
    known: Known,
}

impl ProductBuilder<'_> {
    pub(crate) fn new(library: Library, preferences: Preferences) -> Self {
        let room = preferences.workspace_limit.clamp(WORKSPACE_FLOOR, MAX_REACH);
        Self { library, preferences, room, pick: Pick::Fastest, known: Known::default() }
    }

    pub(crate) fn with_algorithm(self, wanted: AlgorithmData) -> Self {
        Self { pick: Pick::Wanted(wanted), ..self }
    }

    /// A builder for work whose workspace starts after `scratch` bytes that its caller uses.
    pub(crate) fn after(self, scratch: usize) -> Self {
        let limit = self.preferences.workspace_limit.saturating_sub(scratch);
        Self {
            preferences: self.preferences.workspace_limit(limit),
            room: self.room.saturating_sub(scratch),
            ..self
        }
    }

    /// The candidates for the first call that multiplies, best first.
    pub(crate) fn algorithms(self, problem: &Problem) -> Result<Vec<Algorithm>> {
        let listed = OnceCell::new();
        match (ProductBuilder { pick: Pick::Listing(&listed), ..self }).build(problem) {
            Ok(_) | Err(Error::Unsupported(_)) => Ok(listed.into_inner().unwrap_or_default()),
            Err(error) => Err(error),
        }
    }

    /// The usable [`ProductBuilder::algorithms`], without `known`.
    pub(crate) fn other_algorithms(
        self,
        problem: &Problem,
        known: Option<&Algorithm>,
    ) -> Result<Vec<Algorithm>> {
        let is_known = |data| known.is_some_and(|known| known.data.is_same_algorithm(&data));
        let mut all = self.algorithms(problem)?;
        all.retain(|algorithm| algorithm.is_usable() && !is_known(algorithm.data));
        Ok(all)
    }

    /// Cuts the problem along an axis other than k, and runs the parts in turn.
    pub(crate) fn in_parts(
        problem: &Problem,
        cut: Cut,
        build: impl Fn(&Problem) -> Result<Box<dyn Work>>,
    ) -> Result<Box<dyn Work>> {
        Ok(Box::new(Parts::new(problem, cut, build)?))
    }

    /// `problem` must have passed [`Problem::check`], meet its types' requirements, and have a
    /// non-empty output.
    pub(crate) fn build(self, problem: &Problem) -> Result<Box<dyn Work>> {
        if let Some(why) = self.library.errata.refusal(problem) {
            return Err(Error::Unsupported(why.into()));
        }
        match self.library.errata.remedy(problem, self.known) {
            Some(remedy) => self.apply(remedy, problem),
            None => self.call(problem),
        }
    }

    /// One call for a problem that saves, and whose β is 0. No remedy knows of the saved matrix, so
    /// this is `None` if any would be needed.
    pub(crate) fn saving(self, problem: &Problem) -> Result<Option<Box<dyn Work>>> {
        let Self { library, preferences, known, .. } = self;
        if !library.errata.may_save(problem) {
            return Ok(None);
        }
        let first = Query { library, problem: *problem, preferences, known }.first()?;
        let Some(first) = first.filter(Offered::runs_as_it_is) else { return Ok(None) };
        Ok(Some(Box::new(Matmul::new(library, problem, first.algorithm)?)))
    }

    fn apply(self, remedy: Remedy, problem: &Problem) -> Result<Box<dyn Work>> {
        let remedy = prerequisite(remedy, problem).unwrap_or(remedy);
        let scratch = match remedy {
            // A part would need its own part of the scales.
            Remedy::Split(_) | Remedy::Pack(_) if problem.scaling != Scaling::Whole => {
                let why = "cuBLASLt would need several calls, which scales for rows or blocks do not allow";
                return Err(Error::Unsupported(format!(
                    "{why}, for {problem}; split it, or raise the workspace limit"
                )));
            }
            Remedy::Pack(2..) => {
                let why = "with a transposed 8-bit a, 16 rows of the output and of c must lie within 2 GiB";
                return Err(Error::Unsupported(format!("{why}, but not in {problem}")));
            }
            Remedy::EmptySum => EmptySum::scratch(problem),
            Remedy::Split(cut) => Parts::scratch(problem, cut),
            Remedy::Pack(index) => Packed::scratch(problem, index),
            Remedy::Widen => Widened::scratch(problem),
            Remedy::AlignBias => AlignedBias::scratch(problem),
            Remedy::AddendFirst | Remedy::EpilogueAfter | Remedy::ReluAfter => 0,
        };
        // Half of the room is left for the remedies that may follow.
        if scratch > self.room / 2
            && let Some(cut) = cut_for_room(remedy, problem, self.room / 2, scratch)
        {
            return self.apply(Remedy::Split(cut), problem);
        }
        let rest = self.after(scratch);
        let in_place = Self { known: Known { in_place: true, ..self.known }, ..rest };
        Ok(match remedy {
            Remedy::EmptySum => {
                // The caller's masks are meant for its own product, and may exclude every algorithm
                // for this one.
                let preferences = Preferences::default().workspace_limit(0);
                let known = Known { elementwise: true, ..self.known };
                let rest = Self { preferences, known, ..rest };
                Box::new(EmptySum::new(problem, |inner| rest.build(inner))?)
            }
            Remedy::Split(cut) => Box::new(Parts::new(problem, cut, |part| rest.build(part))?),
            Remedy::Pack(index) => {
                Box::new(Packed::new(problem, index, |inner| rest.build(inner))?)
            }
            Remedy::Widen => {
                Box::new(Widened::new(self.library, problem, |inner| in_place.build(inner))?)
            }
            Remedy::AlignBias => Box::new(AlignedBias::new(problem, |inner| rest.build(inner))?),
            Remedy::AddendFirst => Box::new(AddendFirst::new(
                problem,
                |inner| in_place.build(inner),
                |copy| rest.build(copy),
            )?),
            Remedy::EpilogueAfter | Remedy::ReluAfter => {
                let fuses_bias = remedy == Remedy::ReluAfter;
                Box::new(EpilogueAfter::new(problem, fuses_bias, |inner| rest.build(inner))?)
            }
        })
    }

    /// A single cuBLASLt call, or a remedy if the chosen algorithm needs one.
    fn call(self, problem: &Problem) -> Result<Box<dyn Work>> {
        let Self { library, preferences, known, .. } = self.after(Matmul::scale_room(problem));
        let query = Query { library, problem: *problem, preferences, known };
        let first = if matches!(self.pick, Pick::Fastest) { query.first()? } else { None };
        let offers = match first.filter(Offered::runs_as_it_is) {
            Some(first) => vec![first],
            None => query.all()?,
        };
        if let Pick::Listing(listed) = self.pick {
            listed.get_or_init(|| offers.iter().map(|it| it.algorithm.clone()).collect());
        }
        let Some(chosen) = self.choose(&offers) else {
            let cut = cut_for_other_offers(problem, known);
            return self
                .apply(Remedy::Split(cut.ok_or_else(|| query.unsupported(&offers))?), problem);
        };
        let algorithm = chosen.algorithm.clone();
        if let Some(remedy) = chosen.remedy {
            return Ok(Box::new(InPlaceOf { algorithm, work: self.apply(remedy, problem)? }));
        }
        let matmul = Box::new(Matmul::new(library, problem, algorithm)?);
        if known.adds || !library.errata.races_when_adding(chosen.configuration) {
            return Ok(matmul);
        }
        let adding = Self { known: Known { adds: true, ..known }, ..self }.call(problem);
        Ok(Box::new(ByBeta::new(matmul, adding)?))
    }

    fn choose(self, offers: &[Offered]) -> Option<&Offered> {
        let mut usable = offers.iter().filter(|it| it.algorithm.is_usable());
        if let Pick::Wanted(data) = self.pick
            && let Some(wanted) =
                usable.clone().find(|it| it.algorithm.data.is_same_algorithm(&data))
        {
            return Some(wanted);
        }
        let best = usable.clone().next()?;
        // Avoid a remedy only with a kernel of the same kind: another kind may be many times
        // slower, while a remedy costs little.
        let kind = |it: &Offered| (it.configuration.tensor_cores, it.configuration.split_k > 1);
        usable.find(|it| it.remedy.is_none() && kind(it) == kind(best)).or(Some(best))
    }
}

/// The remedy that must be applied before this one, so that no partial sum is rounded or activated.
fn prerequisite(remedy: Remedy, problem: &Problem) -> Option<Remedy> {
    let (rounds, epilogue) = (problem.d.kind.is_half(), problem.epilogue);
    match remedy {
        Remedy::Split(Cut { axis: Axis::K, .. }) if rounds => Some(Remedy::Widen),
        Remedy::Split(Cut { axis: Axis::K, .. }) if epilogue != Epilogue::None => {
            Some(Remedy::EpilogueAfter)
        }
        Remedy::EpilogueAfter if rounds && epilogue != Epilogue::Relu => Some(Remedy::Widen),
        _ => None,
    }
}

/// The output's axes, the longer first.
fn by_length(problem: &Problem) -> [Axis; 2] {
    let (m, n, _) = problem.size();
    if m > n { [Axis::M, Axis::N] } else { [Axis::N, Axis::M] }
}

/// A cut in half, for the few shapes at which the heuristic offers only what `known` rules out.
fn cut_for_other_offers(problem: &Problem, known: Known) -> Option<Cut> {
    let [longer, shorter] = by_length(problem);
    let axes: &[Axis] = match known {
        // A single row or column gets gemv kernels, whose ReLU keeps NaN.
        Known { elementwise: true, .. } => &[Axis::Batch, shorter, longer],
        // Smaller outputs get smaller clusters.
        Known { adds: true, .. } => &[longer, shorter, Axis::Batch],
        _ => &[],
    };
    axes.iter().find_map(|&axis| problem.cut(axis, problem.extent(axis).div_ceil(2)))
}

/// A cut whose parts bring a remedy's `scratch` down towards `room`.
fn cut_for_room(remedy: Remedy, problem: &Problem, room: usize, scratch: usize) -> Option<Cut> {
    let [longer, shorter] = by_length(problem);
    let axes: &[Axis] = match remedy {
        Remedy::Widen => &[Axis::Batch, longer, shorter],
        Remedy::EmptySum => &[longer, shorter],
        Remedy::AlignBias => &[Axis::N],
        Remedy::Pack(0) => &[Axis::Batch, Axis::M, Axis::K],
        Remedy::Pack(_) => &[Axis::Batch, Axis::N, Axis::K],
        _ => &[],
    };
    // Scratch comes in blocks of 256 bytes, so below a few of those a smaller part saves nothing.
    let room = room.max(1024);
    // Each part reads its rows of a and its columns of b, so square parts read the least.
    let side = if remedy == Remedy::Widen { (room / size_of::<f32>()).isqrt() } else { 0 };
    let cut = |&axis| {
        let least = if axis == Axis::Batch { 0 } else { side };
        problem.cut(axis, least.max(problem.extent(axis) / scratch.div_ceil(room)))
    };
    axes.iter().find_map(cut).filter(|_| scratch > room)
}
