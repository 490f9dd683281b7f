//! Categorical factors, over a column of label codes.

use super::block::Block;
use super::group::{Direction, Effort, Expectation, Failure, Group, Member, Slot, Stats, sharing};
use super::weak::Cluster;
use super::{DirichletPrior, Rows};
use crate::data::Summary;
use crate::error::Result;
use crate::family::Support;
use crate::simd::slices::{Elementary, add_scaled, map, small_index, weighted_sum};
use std::sync::Arc;

/// The `probs` of some components, and the counts that estimate them. Multinomial factors use it too.
#[derive(Clone)]
pub struct Shares {
    pub members: Vec<Member<Slot<DirichletPrior>>>,
    pub len: usize,
    pub is_tied: bool,
}

impl Shares {
    pub fn initialise(&self, theta: &mut [f64]) {
        for member in self.members.iter().filter(|member| member.model.is_free()) {
            theta[member.offset..][..self.len].fill(1.0 / self.len as f64);
        }
    }

    /// Each member's log-probabilities, followed by a zero for a missing cell.
    pub fn prepare(&self, theta: &[f64]) -> Option<Vec<f64>> {
        let mut logs: Vec<f64> = self
            .members
            .iter()
            .flat_map(|member| theta[member.offset..][..self.len].iter().copied().chain([1.0]))
            .collect();
        map(Elementary::Log, &mut logs);
        logs.iter().all(|log| *log <= 1e-9).then_some(logs)
    }

    /// The first `len` of every `len + 1` sums are a member's counts.
    fn pooled(&self, stats: &Stats, first: usize, count: usize) -> Vec<f64> {
        let mut counts = vec![0.0; self.len];
        stats
            .sums
            .chunks(self.len + 1)
            .skip(first)
            .take(count)
            .for_each(|own| add_scaled(&mut counts, 1.0, own));
        counts
    }

    pub fn maximise(&self, stats: &Stats, theta: &mut [f64]) {
        for (first, set) in sharing(&self.members, self.is_tied) {
            let from = set[0].offset..set[0].offset + self.len;
            set[0].model.maximise(&self.pooled(stats, first, set.len()), &mut theta[from.clone()]);
            set.iter().for_each(|member| theta.copy_within(from.clone(), member.offset));
        }
    }

    pub fn score(&self, of: &Expectation, gradient: &mut [f64]) {
        for (first, set) in sharing(&self.members, self.is_tied) {
            let at = set[0].offset;
            set[0].model.score(
                &self.pooled(of.stats, first, set.len()),
                &of.theta[at..][..self.len],
                &mut gradient[at..],
            );
        }
    }

    pub fn log_prior(&self, theta: &[f64]) -> f64 {
        sharing(&self.members, self.is_tied)
            .map(|(_, set)| set[0].model.log_prior(&theta[set[0].offset..][..self.len]))
            .sum()
    }

    pub fn directions(&self, theta: &[f64], out: &mut Vec<Direction>) {
        for (_, set) in sharing(&self.members, self.is_tied) {
            set[0].model.directions(
                theta,
                &set.iter().map(|member| member.offset).collect::<Vec<_>>(),
                self.len,
                out,
            );
        }
    }

    pub fn regularized(&self) -> Self {
        let members =
            self.members.iter().map(|member| Member { model: member.model.regularized(self.len), ..*member });
        Self { members: members.collect(), ..*self }
    }
}

pub struct Categoricals {
    pub column: usize,
    pub shares: Shares,
}

impl Categoricals {
    /// A missing cell gets the index just past the labels.
    fn indices<'b>(&self, codes: &'b [f64]) -> impl Iterator<Item = usize> + use<'b> {
        let missing = self.shares.len;
        codes
            .iter()
            .map(move |&code| if code < missing as f64 { small_index(code).min(missing) } else { missing })
    }
}

impl Group for Categoricals {
    fn check(&self, rows: &Rows, omit_missing: bool) -> Result<()> {
        let codes = Support::Whole(0.0, self.shares.len as f64 - 1.0);
        rows.with_intake(self.column, omit_missing, |intake| {
            intake.check(&rows.columns[self.column], codes, "Categorical").map(drop)
        })
    }

    fn fills_gaps(&self) -> bool {
        false
    }

    fn features(&self) -> Vec<(usize, bool)> {
        vec![(self.column, true)]
    }

    fn levels(&self) -> Option<(usize, f64)> {
        Some((self.column, self.shares.len as f64))
    }

    fn cost(&self) -> usize {
        3 * self.shares.members.len()
    }

    fn initialise(&self, _rows: &Rows, _at_priors: bool, theta: &mut [f64]) {
        self.shares.initialise(theta);
    }

    fn prepare(&self, theta: &[f64]) -> Option<Vec<f64>> {
        self.shares.prepare(theta)
    }

    fn add_log_densities(&self, _theta: &[f64], prepared: &[f64], block: &mut Block) {
        for (member, table) in self.shares.members.iter().zip(prepared.chunks(self.shares.len + 1)) {
            if block.wants(member.component) {
                block.logs[member.component]
                    .iter_mut()
                    .zip(self.indices(&block.cells[self.column]))
                    .for_each(|(log, index)| *log += table[index]);
            }
        }
    }

    fn empty_stats(&self, _rows: &Rows) -> Stats {
        Stats::zeros(self.shares.members.len() * (self.shares.len + 1))
    }

    fn accumulate(&self, _centre: &[f64], _prepared: &[f64], block: &mut Block, stats: &mut Stats) {
        // Members take turns within a row, so that equal labels in a row do not wait for each other's
        // additions.
        let (stride, shares, width) = (block.logs.stride, block.logs.flat(), self.shares.len + 1);
        for (row, index) in self.indices(&block.cells[self.column][..block.len]).enumerate() {
            for (position, member) in self.shares.members.iter().enumerate() {
                stats.sums[position * width + index] += shares[member.component * stride + row];
            }
        }
    }

    fn maximise(
        &self,
        of: &Expectation,
        _effort: Effort,
        theta: &mut [f64],
    ) -> std::result::Result<(), Failure> {
        self.shares.maximise(of.stats, theta);
        Ok(())
    }

    fn score(&self, of: &Expectation, gradient: &mut [f64]) {
        self.shares.score(of, gradient);
    }

    fn summarised_loglik(&self, of: &Expectation) -> Option<f64> {
        Some(weighted_sum(of.prepared, Some(&of.stats.sums)))
    }

    fn log_prior(&self, theta: &[f64]) -> f64 {
        self.shares.log_prior(theta)
    }

    fn directions(&self, theta: &[f64], out: &mut Vec<Direction>) {
        self.shares.directions(theta, out);
    }

    fn regularized(&self, rows: &Rows, _clusters: &[Cluster], _summaries: &[Summary]) -> Arc<dyn Group> {
        let extent = rows.extent(self.column);
        let is_tied = self.shares.is_tied
            || extent.min == extent.max && self.shares.members.iter().all(|member| member.model.is_free());
        Arc::new(Self { shares: Shares { is_tied, ..self.shares.regularized() }, ..*self })
    }
}
