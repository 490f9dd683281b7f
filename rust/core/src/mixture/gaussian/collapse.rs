//! Recognises Gaussian components that rest on chance, and builds the priors that keep them from collapsing.

use super::{CovariancePrior, Gaussian, Gaussians};
use crate::data::Column;
use crate::linalg::cholesky;
use crate::mixture::Rows;
use crate::mixture::group::{Held, Member, SLIVER, Slot};
use crate::mixture::weak::Cluster;
use crate::random::spread_rows;
use std::sync::Arc;

impl Gaussians {
    /// Too few rows to span the columns, or only a few more that happen to line up.
    pub(super) fn has_thin_member(&self, theta: &[f64], held: &[Held]) -> bool {
        let span = if self.is_full() { self.d() as f64 + 1.0 } else { 2.0 };
        self.members.iter().filter(|member| matches!(member.model.cov, Slot::Free(None))).any(|member| {
            let Held { rows, distinct } = held[member.component];
            if self.tied_cov {
                rows < 2.5
            } else {
                distinct < span + 0.5 || distinct < 4.0 * span && self.is_sliver(member, theta)
            }
        })
    }

    /// Whether a member is nearly flat, or lies within another and is far narrower in some direction.
    fn is_sliver(&self, member: &Member<Gaussian>, theta: &[f64]) -> bool {
        let (d, own) = (self.d(), self.cov(member, theta));
        let is_positive = |mut matrix: Vec<f64>, least| {
            if self.is_full() {
                cholesky(&mut matrix, d, least)
            } else {
                matrix.iter().all(|&variance| variance > 0.0)
            }
        };
        let hides_it = |other: &Member<Gaussian>| {
            let (wide, gap) =
                (self.cov(other, theta), |i: usize| theta[member.offset + i] - theta[other.offset + i]);
            let is_within = (0..d).all(|i| gap(i).powi(2) < 16.0 * wide[self.diagonal(i)]);
            is_within
                && !is_positive(own.iter().zip(wide).map(|(own, wide)| own - SLIVER * wide).collect(), 0.0)
        };
        !is_positive(own.to_vec(), 2e-3) || self.members.iter().any(hides_it)
    }

    pub(super) fn with_weak_priors(&self, rows: &Rows, clusters: &[Cluster]) -> Self {
        let typical_variance = |&column: &usize| {
            let variance = |x: &Column, weights: Option<&Column>| {
                Some(Self::column_moments(x, rows.extent(column), weights).1)
                    .filter(|variance| variance.is_normal())
            };
            let x = &rows.columns[column];
            let mut within: Vec<f64> = clusters
                .iter()
                .filter_map(|cluster| variance(&x.take(&cluster.rows), cluster.weights.as_ref()))
                .collect();
            within.sort_by(f64::total_cmp);
            within
                .get(within.len().saturating_sub(1) / 2)
                .copied()
                .or_else(|| variance(x, rows.weights.as_ref()))
        };
        let variances: Vec<Option<f64>> = self.columns.iter().map(typical_variance).collect();
        let share = rows.weight / if self.tied_cov { 1.0 } else { self.members.len() as f64 };
        let floors: Vec<f64> = self
            .columns
            .iter()
            .map(|&column| share * rounding_variance(rows, column, self.members.len()))
            .collect();
        let prior = Arc::new(CovariancePrior::weak(&variances, &floors, self.structure));
        let mut group = self.clone();
        group
            .members
            .iter_mut()
            .filter(|member| matches!(member.model.cov, Slot::Free(None)))
            .for_each(|member| member.model.cov = Slot::Free(Some(prior.clone())));
        group
    }
}

/// The variance that rounding hides, step² / 12, in a column whose ties could fill half of one of k
/// components.
fn rounding_variance(rows: &Rows, column: usize, k: usize) -> f64 {
    let cell = |row| (rows.columns[column].get(row), rows.row_weight(row));
    let mut cells: Vec<(f64, f64)> = spread_rows(rows.len(), 4096).into_iter().map(cell).collect();
    cells.retain(|&(value, weight)| !value.is_nan() && weight > 0.0);
    cells.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    let weight_of = |cells: &[(f64, f64)]| cells.iter().map(|cell| cell.1).sum::<f64>();
    let most_tied = cells.chunk_by(|a, b| a.0 == b.0).map(weight_of).fold(0.0, f64::max);
    let step = cells.windows(2).map(|pair| pair[1].0 - pair[0].0).filter(|&gap| gap > 0.0).reduce(f64::min);
    step.filter(|_| k > 1 && most_tied > 2.0 && 2.0 * k as f64 * most_tied >= weight_of(&cells))
        .map_or(0.0, |step| step * step / 12.0)
}
