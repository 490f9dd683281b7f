//! One Gaussian with nothing known about it: the estimate, its likelihood and its errors from a single pass.

use super::{Gaussians, LARGEST, Structure};
use crate::mixture::block::Block;
use crate::mixture::group::{Effort, Expectation, Group, Slot, Stats};
use crate::mixture::{Mixture, Rows};
use crate::parallel::{self, pieces};

/// The rows whose average the moments are taken about.
const CENTRE_ROWS: usize = 8;
/// Rounding in the moments grows by the ratio of a column's variance to its variance given the others. Above
/// this, the likelihood is summed row by row.
const MOST_INFLATION: f64 = 1e3;

impl Gaussians {
    /// `None` leaves the rows to EM, which also says what is wrong with them. Any bad cell leads there.
    pub(super) fn direct(&self, mixture: &Mixture, rows: &Rows) -> Option<(Vec<f64>, f64)> {
        let [member] = &self.members[..] else { return None };
        let is_blank =
            matches!((&member.model.mean, &member.model.cov), (Slot::Free(None), Slot::Free(None)));
        (is_blank && self.ridge == 0.0 && rows.len() > 1).then_some(())?;
        let (d, mut centre) = (self.d(), mixture.template.clone());
        for (mean, &column) in centre[member.offset..].iter_mut().zip(&self.columns) {
            let cell =
                |part: usize| rows.columns[column].get((2 * part + 1) * rows.len() / (2 * CENTRE_ROWS));
            *mean = (0..CENTRE_ROWS).map(cell).sum::<f64>() / CENTRE_ROWS as f64;
        }
        // Complete rows need none of the prepared values.
        let (prepared, (size, span)) = (vec![0.0; self.prepared_len()], mixture.block_and_span(rows));
        let sum = |range| {
            let mut stats = self.empty_stats(rows);
            Block::borrow(|block| {
                for range in pieces(range, size) {
                    block.load_class(rows, range, 0, 1);
                    self.accumulate(&centre, &prepared, block, &mut stats);
                }
            });
            stats
        };
        let stats = parallel::reduce(rows.len(), span, sum, |all: &mut Stats, part| all.merge(&part));
        // Diagonal moments pass over a NaN, and give its column less weight.
        (rows.weights.is_some() || stats.sums[..d].iter().all(|&weight| weight == rows.weight))
            .then_some(())?;
        let (theta, centre, prepared) = (&centre[..], &centre[..], &prepared[..]);
        let of = Expectation {
            rows,
            theta,
            centre,
            prepared,
            stats: &stats,
            responsibilities: &[],
            classes: None,
        };
        let mut theta = theta.to_vec();
        self.update(&of, Effort::Fresh, &mut theta).ok()?;

        let (prepared, cov) = (self.prepare(&theta)?, self.cov(member, &theta));
        let own = self.unpack(&prepared).next()?;
        let keeps_its_digits = |i: usize| {
            let (mean, variance) = (own.mean[i], cov[self.diagonal(i)]);
            (mean - centre[member.offset + i]).powi(2) < 9.0 * variance
                && mean.abs() + (variance * (rows.len() * d) as f64).sqrt() < LARGEST
        };
        (0..d).all(keeps_its_digits).then_some(())?;
        // At the estimate, the squared distances average d.
        let loglik =
            match (0..d).map(|i| self.diagonal(i)).all(|at| cov[at] * own.precision[at] < MOST_INFLATION) {
                true => rows.weight * (own.log_norm - 0.5 * d as f64),
                false => mixture.loglik(rows, &theta),
            };
        loglik.is_finite().then_some((theta, loglik))
    }

    /// Var(mean) = Σᵢᵢ / n, and Var(Σᵢⱼ) = (Σᵢᵢ Σⱼⱼ + Σᵢⱼ²) / n. A spherical variance has d times the rows.
    pub(super) fn direct_errors(&self, weight: f64, theta: &mut [f64]) {
        let d = self.d();
        let (mean, cov) = theta[self.members[0].offset..].split_at_mut(d);
        mean.iter_mut().enumerate().for_each(|(i, spread)| *spread = cov[self.diagonal(i)].sqrt());
        let count = if self.structure == Structure::Spherical { weight * d as f64 } else { weight };
        for (entry, value) in cov.iter_mut().enumerate() {
            let (i, j) = if self.is_full() { (entry / d, entry % d) } else { (entry, entry) };
            *value = value.hypot(mean[i] * mean[j]) / count.sqrt();
        }
        mean.iter_mut().for_each(|spread| *spread /= weight.sqrt());
    }

    /// Between two estimates, from Cov(Σᵢⱼ, Σₖₗ) ∝ Σᵢₖ Σⱼₗ + Σᵢₗ Σⱼₖ. Means and covariances are independent.
    pub(super) fn direct_correlation(&self, theta: &[f64], entries: [usize; 2]) -> f64 {
        let (d, member) = (self.d(), &self.members[0]);
        if !self.is_full() {
            return f64::from(entries[0] == entries[1]);
        }
        let cov = self.cov(member, theta);
        let rho = |i: usize, j: usize| cov[i * d + j] / cov[i * d + i].sqrt() / cov[j * d + j].sqrt();
        // The mean is row 0, and row i + 1 is that of the covariance.
        match entries.map(|entry| ((entry - member.offset) / d, (entry - member.offset) % d)) {
            [(0, i), (0, j)] => rho(i, j),
            [(0, _), _] | [_, (0, _)] => 0.0,
            [(i, j), (k, l)] => {
                let (i, k) = (i - 1, k - 1);
                (rho(i, k) * rho(j, l) + rho(i, l) * rho(j, k))
                    / (rho(i, j).hypot(1.0) * rho(k, l).hypot(1.0))
            }
        }
    }
}
