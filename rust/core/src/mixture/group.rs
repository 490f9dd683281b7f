//! What EM needs from one kind of factor.

use super::block::Block;
use super::weak::Cluster;
use super::{Mixture, Rows};
use crate::data::{Column, Summary};
use crate::error::Result;
use crate::family::{Kind, Taylor};
use crate::simd::slices::add_scaled;
use smallvec::SmallVec;
use std::sync::Arc;

/// What is known about a vector parameter. A known value itself lies in θ.
#[derive(Clone)]
pub enum Slot<P> {
    Known,
    Free(Option<P>),
}

impl<P> Slot<P> {
    pub fn is_free(&self) -> bool {
        matches!(self, Self::Free(_))
    }

    pub fn prior(&self) -> Option<&P> {
        if let Self::Free(prior) = self { prior.as_ref() } else { None }
    }
}

/// One component's factor, with its parameters from `offset` in θ.
#[derive(Clone)]
pub struct Member<T> {
    pub component: usize,
    pub offset: usize,
    pub model: T,
}

/// Splits members into the sets that share a parameter: all of them if it is tied, and otherwise one each.
pub fn sharing<T>(members: &[T], is_tied: bool) -> impl Iterator<Item = (usize, &[T])> {
    members.chunks(if is_tied { members.len() } else { 1 }).enumerate()
}

/// Sufficient statistics. Those of two sets of rows merge into those of their union.
#[derive(Clone, Default, serde::Serialize, serde::Deserialize)]
pub struct Stats {
    pub sums: Vec<f64>,
    pub summaries: Vec<Summary>,
    /// From chunks, for want of sufficient statistics: each member's weight, and its log-likelihood about θ.
    pub expansions: Vec<(f64, Taylor)>,
}

impl Stats {
    pub fn zeros(count: usize) -> Self {
        Self { sums: vec![0.0; count], ..Self::default() }
    }

    pub fn merge(&mut self, other: &Self) {
        add_scaled(&mut self.sums, 1.0, &other.sums);
        self.summaries.iter_mut().zip(&other.summaries).for_each(|(summary, other)| summary.merge(*other));
        for ((weight, taylor), other) in self.expansions.iter_mut().zip(&other.expansions) {
            *weight += other.0;
            taylor.add(1.0, &other.1);
        }
    }
}

/// The result of an E-step, as one group sees it.
pub struct Expectation<'a> {
    pub rows: &'a Rows<'a>,
    pub theta: &'a [f64],
    /// The θ whose means the moments are taken about.
    pub centre: &'a [f64],
    pub prepared: &'a [f64],
    pub stats: &'a Stats,
    /// Each component's weighted responsibilities, if some group `needs_rows`.
    pub responsibilities: &'a [Column<'a>],
    /// In their place, if each row's component is known: the rows of each.
    pub classes: Option<&'a [Cluster]>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Effort {
    /// A first M-step, for which θ is no guide.
    Fresh,
    Exact,
    /// Any gain will do.
    Partial,
}

/// Why an M-step has no result.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Failure {
    /// A mean moved so far that moments about the old one lost their digits. The new one has been written.
    OffCentre,
    /// A component's rows have no spread in the given column.
    Ties(usize),
    /// A parameter of a component in the given column has no finite best value.
    Runaway(usize),
    /// A component's rows lie in a subspace.
    Singular,
}

/// A component of few rows is a chance sliver if its variance is below this share of one that surrounds it.
pub const SLIVER: f64 = 5e-3;

/// How many rows a component effectively holds.
#[derive(Clone, Copy, Default)]
pub struct Held {
    pub rows: f64,
    pub distinct: f64,
}

/// One free direction in θ: the entries that move together, and a length over which the density changes.
pub struct Direction {
    pub entries: SmallVec<(usize, f64), 2>,
    pub kind: Kind,
    pub unit: f64,
}

/// The factors of one family over the same columns, in any number of components.
pub trait Group: Send + Sync {
    /// Checks the group's columns, before rows without weight are dropped.
    fn check(&self, rows: &Rows, omit_missing: bool) -> Result<()>;

    /// Whether every cell that `check` would refuse, or find missing, makes its row's density zero and
    /// spoils the estimate.
    fn exposes_bad_cells(&self) -> bool {
        false
    }

    /// Whether a missing cell's expectation enters the M-step, which must then be repeated.
    fn fills_gaps(&self) -> bool {
        true
    }

    /// θ and the log-likelihood, if this is the mixture's only factor and one pass over complete rows gives both.
    fn closed_form(&self, _mixture: &Mixture, _rows: &Rows) -> Option<(Vec<f64>, f64)> {
        None
    }

    /// Replaces the θ of `closed_form` with its standard errors.
    fn closed_errors(&self, _weight: f64, _theta: &mut [f64]) {}

    /// The correlation of two of its entries that lead their directions.
    fn closed_correlation(&self, _theta: &[f64], _entries: [usize; 2]) -> f64 {
        f64::NAN
    }

    /// Whether a free parameter can come to rest on an end of its range.
    fn has_edges(&self) -> bool {
        true
    }

    /// The columns that tell rows apart, each with whether it holds labels.
    fn features(&self) -> Vec<(usize, bool)>;

    /// The column and how many values its cells can take, if those are few and the same in every row.
    fn levels(&self) -> Option<(usize, f64)> {
        None
    }

    /// About how many vector operations one row takes.
    fn cost(&self) -> usize;

    /// Fills in the free parameters from all rows together; with `at_priors`, from the priors where it can.
    fn initialise(&self, rows: &Rows, at_priors: bool, theta: &mut [f64]);

    /// What the densities need that depends on θ alone; `None` if θ is not valid.
    fn prepare(&self, theta: &[f64]) -> Option<Vec<f64>>;

    fn add_log_densities(&self, theta: &[f64], prepared: &[f64], block: &mut Block);

    /// Rules out the rows that no choice of the free parameters could explain.
    fn add_support(&self, _theta: &[f64], _block: &mut Block) {}

    fn empty_stats(&self, rows: &Rows) -> Stats;

    fn accumulate(&self, centre: &[f64], prepared: &[f64], block: &mut Block, stats: &mut Stats);

    /// Whether the M-step reads the rows again, for want of sufficient statistics.
    fn needs_rows(&self) -> bool {
        false
    }

    /// For a group that `needs_rows`: what stands in for them when they are in chunks.
    fn expansions(&self, _of: &Expectation) -> Vec<(f64, Taylor)> {
        Vec::new()
    }

    /// Moves statistics from the means of one θ to those of another.
    fn recentre(&self, _stats: &mut Stats, _from: &[f64], _to: &[f64]) {}

    fn calls_user(&self) -> bool {
        false
    }

    fn maximise(
        &self,
        of: &Expectation,
        effort: Effort,
        theta: &mut [f64],
    ) -> std::result::Result<(), Failure>;

    /// Writes the objective's slope in each free entry of θ; for a `Limit`, in its reciprocal.
    fn score(&self, of: &Expectation, gradient: &mut [f64]);

    /// The log-likelihood of rows with these statistics, up to a constant, if that can be had from them
    /// alone.
    fn summarised_loglik(&self, _of: &Expectation) -> Option<f64> {
        None
    }

    fn log_prior(&self, theta: &[f64]) -> f64;

    fn directions(&self, theta: &[f64], out: &mut Vec<Direction>);

    /// Each estimated end of a support: its copies in θ, and the column that it bounds.
    fn support_ends(&self) -> Vec<(Vec<usize>, usize)> {
        Vec::new()
    }

    /// Whether a component rests on too few rows to be more than chance.
    fn is_thin(&self, _theta: &[f64], _held: &[Held]) -> bool {
        false
    }

    /// The group with weak priors, scaled by the spread within `clusters`. Any `summaries` are its members' of
    /// their classes, and save it reading the rows.
    fn regularized(&self, rows: &Rows, clusters: &[Cluster], summaries: &[Summary]) -> Arc<dyn Group>;

    /// The group for a subset of the rows, if it holds values row by row.
    fn take(&self, _rows: &[usize]) -> Option<Arc<dyn Group>> {
        None
    }
}
