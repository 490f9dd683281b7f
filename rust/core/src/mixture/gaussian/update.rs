//! The Gaussian M-step and score, from moments and priors.

use super::{Gaussians, LEAST_PIVOT, Structure};
use crate::linalg::{apply, cholesky, invert, repeated, sandwich, solve};
use crate::mixture::group::{Effort, Expectation, Failure, sharing};
use crate::parallel::pieces;
use crate::simd::slices::{add_scaled, weighted_sum};
use crate::special::{HALF_LN_TAU, ln_gammas};
use smallvec::SmallVec;
use std::f64::consts::{LN_2, PI};
use std::ops::Range;
use std::sync::Arc;

pub type Matrix = SmallVec<f64, 16>;

/// A multivariate normal prior.
pub struct MeanPrior {
    pub mean: Vec<f64>,
    precision: Vec<f64>,
    log_norm: f64,
}

impl MeanPrior {
    pub fn new(mean: Vec<f64>, mut cov: Vec<f64>) -> Option<Self> {
        let log_norm = -0.5 * invert(&mut cov, mean.len(), 0.0)? - mean.len() as f64 * HALF_LN_TAU;
        Some(Self { mean, precision: cov, log_norm })
    }

    /// The gap from `at` to the prior's mean, and the log-density's slope at `at`.
    fn pull(&self, at: &[f64]) -> (Vec<f64>, Vec<f64>) {
        let gap: Vec<f64> = self.mean.iter().zip(at).map(|(mean, at)| mean - at).collect();
        let mut slope = gap.clone();
        apply(&self.precision, &gap, &mut slope);
        (gap, slope)
    }
}

/// exp(log_norm) · det(Σ)^(−count / 2) · exp(−tr(scatter Σ⁻¹) / 2): as if `count` more rows had this scatter.
pub struct CovariancePrior {
    count: f64,
    /// Laid out as the covariance is.
    scatter: Vec<f64>,
    log_norm: f64,
    /// Constant columns. Their variance is the same in every component, so that they favour none.
    pub pinned: Vec<usize>,
}

impl CovariancePrior {
    pub fn inverse_wishart(df: f64, scale: Vec<f64>, d: usize, structure: Structure) -> Option<Self> {
        let halves: Vec<f64> = (0..d).map(|j| 0.5 * (df - j as f64)).collect();
        let log_gamma = ln_gammas(&halves).iter().map(|term| term[0]).sum::<f64>()
            + (d * (d - 1)) as f64 * 0.25 * PI.ln();
        let log_norm = 0.5 * df * (invert(&mut scale.clone(), d, 0.0)? - d as f64 * LN_2) - log_gamma;
        let scatter =
            if structure == Structure::Full { scale } else { scale.into_iter().step_by(d + 1).collect() };
        Some(Self { count: df + d as f64 + 1.0, scatter, log_norm, pinned: Vec::new() })
    }

    /// One more row with these variances, and some `extra` scatter; `None` marks a constant column. It is
    /// improper, and zero at its mode.
    pub fn weak(variances: &[Option<f64>], extra: &[f64], structure: Structure) -> Self {
        let (d, step) = (variances.len(), if structure == Structure::Full { variances.len() + 1 } else { 1 });
        let mut scatter = vec![0.0; (d - 1) * step + 1];
        (0..d).for_each(|i| scatter[i * step] = variances[i].map_or(1.0, |variance| variance + extra[i]));
        let log_norm = scatter.iter().step_by(step).map(|variance| 0.5 * (variance.ln() + 1.0)).sum();
        Self { count: 1.0, scatter, log_norm, pinned: (0..d).filter(|&i| variances[i].is_none()).collect() }
    }
}

/// One member's moments, and the point that they are taken about.
struct Moments<'e> {
    centre: &'e [f64],
    weights: &'e [f64],
    first: &'e [f64],
    second: &'e [f64],
}

impl Gaussians {
    fn moments_of<'e>(&self, of: &Expectation<'e>, position: usize) -> Moments<'e> {
        let (d, own) = (self.d(), &of.stats.sums[position * (2 * self.d() + self.cov_len())..]);
        let centre = &of.centre[self.members[position].offset..][..d];
        Moments { centre, weights: &own[..d], first: &own[d..2 * d], second: &own[2 * d..][..self.cov_len()] }
    }

    /// Σ r (x − at).
    fn residual(&self, moments: &Moments, at: &[f64]) -> Matrix {
        (0..self.d()).map(|i| moments.first[i] - moments.weights[i] * (at[i] - moments.centre[i])).collect()
    }

    /// Each column's weight and the scatter about the members' own means, summed over a set and its prior.
    pub(super) fn pooled(
        &self,
        of: &Expectation,
        first: usize,
        count: usize,
        prior: Option<&Arc<CovariancePrior>>,
        theta: &[f64],
    ) -> (Matrix, Matrix) {
        let d = self.d();
        let mut weights: Matrix = repeated(prior.map_or(0.0, |prior| prior.count), d);
        let mut scatter: Matrix =
            prior.map_or(repeated(0.0, self.cov_len()), |prior| Matrix::from(&prior.scatter[..]));
        for position in first..first + count {
            let (moments, mean) =
                (self.moments_of(of, position), &theta[self.members[position].offset..][..d]);
            let (residual, shift) = (self.residual(&moments, mean), |i: usize| mean[i] - moments.centre[i]);
            for i in 0..d {
                weights[i] += moments.weights[i];
                let (row, from) = if self.is_full() { (i * d, 0) } else { (0, i) };
                for j in from..=i {
                    scatter[row + j] +=
                        moments.second[row + j] - shift(i) * moments.first[j] - residual[i] * shift(j);
                }
            }
        }
        for (i, j) in (0..d).filter(|_| self.is_full()).flat_map(|i| (0..i).map(move |j| (i, j))) {
            scatter[j * d + i] = scatter[i * d + j];
        }
        (weights, scatter)
    }

    /// The inverse of a covariance, laid out as it is, and its log-determinant.
    fn inverse(&self, cov: &[f64]) -> Option<(Vec<f64>, f64)> {
        if !self.is_full() {
            return Some((
                cov.iter().map(|variance| 1.0 / variance).collect(),
                cov.iter().map(|variance| variance.ln()).sum(),
            ));
        }
        let mut inverse = cov.to_vec();
        invert(&mut inverse, self.d(), 0.0).map(|log_determinant| (inverse, log_determinant))
    }

    fn times(&self, precision: &[f64], vector: &[f64]) -> Matrix {
        let mut out: Matrix = precision.iter().zip(vector).map(|(a, b)| a * b).collect();
        if self.is_full() {
            apply(precision, vector, &mut out);
        }
        out
    }

    /// The best means given the covariances. Returns the largest move, in squared standard deviations.
    fn update_means(&self, of: &Expectation, theta: &mut [f64]) -> Result<f64, Failure> {
        let (d, mut largest) = (self.d(), 0.0_f64);
        for (first, set) in
            sharing(&self.members, self.tied_mean).filter(|(_, set)| set[0].model.mean.is_free())
        {
            let (old, prior) = (Matrix::from(&theta[set[0].offset..][..d]), set[0].model.mean.prior());
            let mut mean = old.clone();
            if set.len() == 1 && prior.is_none() {
                let own = self.moments_of(of, first);
                (0..d)
                    .filter(|&i| own.weights[i] > 0.0)
                    .for_each(|i| mean[i] = own.centre[i] + own.first[i] / own.weights[i]);
            } else {
                let (mut system, mut step) = prior.map_or((vec![0.0; d * d], vec![0.0; d]), |prior| {
                    (prior.precision.clone(), prior.pull(&old).1)
                });
                for (position, member) in (first..).zip(set) {
                    let (own, (precision, _)) = (
                        self.moments_of(of, position),
                        self.inverse(self.cov(member, theta)).ok_or(Failure::Singular)?,
                    );
                    add_scaled(&mut step, 1.0, &self.times(&precision, &self.residual(&own, &old)));
                    if self.is_full() {
                        add_scaled(&mut system, own.weights[0], &precision)
                    } else {
                        (0..d).for_each(|i| system[i * d + i] += own.weights[i] * precision[i])
                    }
                }
                if !cholesky(&mut system, d, 0.0) {
                    return Err(Failure::Singular);
                }
                solve(&system, &mut step);
                add_scaled(&mut mean, 1.0, &step);
            }
            largest = (0..d)
                .map(|i| (mean[i] - old[i]).powi(2) / self.cov(&set[0], theta)[self.diagonal(i)])
                .fold(largest, f64::max);
            set.iter().for_each(|member| theta[member.offset..][..d].copy_from_slice(&mean));
        }
        Ok(largest)
    }

    /// The best covariances given the means. Unless they may be `rough`, the moments must be about those
    /// means.
    fn update_covariances(&self, of: &Expectation, theta: &mut [f64], rough: bool) -> Result<(), Failure> {
        let d = self.d();
        for (first, set) in
            sharing(&self.members, self.tied_cov).filter(|(_, set)| set[0].model.cov.is_free())
        {
            let (mut weights, mut cov) = self.pooled(of, first, set.len(), set[0].model.cov.prior(), theta);
            let about_centre = |i: usize| {
                (first..first + set.len())
                    .map(|position| self.moments_of(of, position).second[self.diagonal(i)])
                    .sum::<f64>()
            };
            if !rough
                && (0..d).any(|i| cov[self.diagonal(i)] + self.ridge * weights[i] < 1e-4 * about_centre(i))
            {
                return Err(Failure::OffCentre);
            }
            if weights.iter().all(|&weight| weight == 0.0) {
                continue;
            }
            if self.structure == Structure::Spherical {
                let varying = || {
                    (0..d).filter(|i| set[0].model.cov.prior().is_none_or(|prior| !prior.pinned.contains(i)))
                };
                let totals = (varying().map(|i| weights[i]).sum(), varying().map(|i| cov[i]).sum());
                weights.fill(totals.0);
                cov.fill(totals.1);
            }
            let per_column = cov.len() / d;
            cov.chunks_exact_mut(per_column)
                .zip(&weights)
                .for_each(|(row, weight)| row.iter_mut().for_each(|entry| *entry /= weight));
            (0..d).for_each(|i| cov[self.diagonal(i)] += self.ridge);
            // A column that none of a component's rows has leaves its variance as it is.
            (0..d)
                .filter(|&i| weights[i] == 0.0)
                .for_each(|i| cov[self.diagonal(i)] = self.cov(&set[0], theta)[self.diagonal(i)]);
            if let Some(prior) = set[0].model.cov.prior() {
                prior.pinned.iter().for_each(|&i| cov[self.diagonal(i)] = prior.scatter[self.diagonal(i)]);
            }
            // A spread at the resolution of the mean is that of tied rows.
            let is_tied = |&i: &usize| {
                !(cov[self.diagonal(i)] > (4e-16 * theta[set[0].offset + i]).powi(2).max(1e-305))
            };
            if let Some(i) = (0..d).find(|i| {
                is_tied(i) && (set[0].model.cov.prior().is_none() || !cov[self.diagonal(*i)].is_normal())
            }) {
                return Err(Failure::Ties(self.columns[i]));
            }
            if self.is_full() && !cholesky(&mut cov.clone(), d, LEAST_PIVOT) {
                return Err(Failure::Singular);
            }
            set.iter().for_each(|member| theta[member.offset + d..][..cov.len()].copy_from_slice(&cov));
        }
        Ok(())
    }

    /// The expected log-posterior of the members in `set`, up to a constant.
    fn merit(&self, of: &Expectation, set: Range<usize>, theta: &[f64]) -> Option<f64> {
        let of_member = |position: usize| {
            let (weights, scatter) = self.pooled(of, position, 1, None, theta);
            let (precision, log_determinant) = self.inverse(self.cov(&self.members[position], theta))?;
            Some(-0.5 * (weights[0] * log_determinant + weighted_sum(&precision, Some(&scatter))))
        };
        Some(set.map(of_member).sum::<Option<f64>>()? + self.prior_value(theta))
    }

    /// A wide covariance can explain away a mean that is tied or has a prior, so there can be a maximum at
    /// each member's own mean and at the prior's. This moves θ to the highest.
    fn choose_mode(&self, of: &Expectation, theta: &mut [f64]) {
        let (d, count) = (self.d(), self.members.len());
        let own_mean = |position: usize| {
            let own = self.moments_of(of, position);
            (0..d).map(|i| own.centre[i] + own.first[i] / own.weights[i]).collect::<Vec<f64>>()
        };
        let prior_mean =
            |position: usize| self.members[position].model.mean.prior().map(|prior| prior.mean.clone());
        let own_starts = if self.tied_mean { count.min(32) } else { 1 };
        for start in 0..own_starts + 2 {
            let mut trial = theta.to_vec();
            for (position, member) in
                self.members.iter().enumerate().filter(|(_, own)| own.model.mean.is_free())
            {
                let mean = match start.checked_sub(2) {
                    Some(rival) => Some(own_mean(if self.tied_mean { rival } else { position })),
                    None => prior_mean(position).filter(|_| start == 1),
                };
                mean.inspect(|mean| trial[member.offset..][..d].copy_from_slice(mean));
            }
            let mut round = || {
                self.update_covariances(of, &mut trial, true)
                    .and_then(|()| self.update_means(of, &mut trial))
                    .ok()
            };
            if (0..50).map(|_| round()).find(|moved| moved.is_none_or(|moved| moved < 1e-8)) == Some(None) {
                continue;
            }
            for set in pieces(0..count, if self.tied_mean || self.tied_cov { count } else { 1 }) {
                let mut mixed = theta.to_vec();
                for entries in
                    self.members[set.clone()].iter().map(|own| own.offset..own.offset + d + self.cov_len())
                {
                    mixed[entries.clone()].copy_from_slice(&trial[entries]);
                }
                if self.merit(of, set.clone(), &mixed) > self.merit(of, set, theta) {
                    theta.copy_from_slice(&mixed);
                }
            }
        }
    }

    /// A tied mean, or one with a prior, depends on the covariances, so the two are then updated in turn.
    pub(super) fn update(&self, of: &Expectation, effort: Effort, theta: &mut [f64]) -> Result<(), Failure> {
        let is_coupled =
            self.tied_mean || self.members.iter().any(|member| member.model.mean.prior().is_some());
        // A mixture has its own search over starts, and classes have only this one.
        if is_coupled && effort == Effort::Fresh && of.rows.classes.is_some() {
            self.choose_mode(of, theta);
        }
        for round in 0..1000 {
            let moved = self.update_means(of, theta)?;
            self.update_covariances(of, theta, false)?;
            if !is_coupled || round > 0 && moved < 1e-26 {
                break;
            }
        }
        Ok(())
    }

    pub(super) fn slopes(&self, of: &Expectation, gradient: &mut [f64]) {
        let d = self.d();
        for (position, (member, own)) in self.members.iter().zip(self.unpack(of.prepared)).enumerate() {
            if member.model.mean.is_free() {
                let slope = &mut gradient[member.offset..][..d];
                slope.copy_from_slice(
                    &self.times(own.precision, &self.residual(&self.moments_of(of, position), own.mean)),
                );
                if let Some(prior) = member.model.mean.prior().filter(|_| position == 0 || !self.tied_mean) {
                    add_scaled(slope, 1.0, &prior.pull(own.mean).1);
                }
            }
            if member.model.cov.is_free() && (position == 0 || !self.tied_cov) {
                // ½ Λ (S − W Σ) Λ.
                let (weights, mut excess) = self.pooled(
                    of,
                    position,
                    if self.tied_cov { self.members.len() } else { 1 },
                    member.model.cov.prior(),
                    of.theta,
                );
                let per_column = excess.len() / d;
                excess.iter_mut().zip(self.cov(member, of.theta)).enumerate().for_each(
                    |(entry, (excess, cov))| *excess = 0.5 * (*excess - weights[entry / per_column] * cov),
                );
                let slope = &mut gradient[member.offset + d..][..excess.len()];
                if self.is_full() {
                    sandwich(own.precision, &excess, d, slope)
                } else {
                    slope.copy_from_slice(&self.times(own.precision, &self.times(own.precision, &excess)))
                }
            }
        }
    }

    pub(super) fn prior_value(&self, theta: &[f64]) -> f64 {
        let inner = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
        let means = sharing(&self.members, self.tied_mean).filter_map(|(_, set)| {
            let prior = set[0].model.mean.prior()?;
            let (gap, slope) = prior.pull(&theta[set[0].offset..]);
            Some(prior.log_norm - 0.5 * inner(&gap, &slope))
        });
        let covariances = sharing(&self.members, self.tied_cov).filter_map(|(_, set)| {
            let prior = set[0].model.cov.prior()?;
            let value = |(precision, log_determinant): (Vec<f64>, f64)| {
                prior.log_norm - 0.5 * (prior.count * log_determinant + inner(&prior.scatter, &precision))
            };
            Some(self.inverse(self.cov(&set[0], theta)).map_or(f64::NEG_INFINITY, value))
        });
        means.chain(covariances).sum()
    }
}
