//! Multivariate normal factors. In θ each has its mean, and then its covariance or that matrix's diagonal.

mod collapse;
mod direct;
mod kernels;
mod lone;
mod missing;
mod update;

use super::block::{Block, TILE};
use super::group::{Direction, Effort, Expectation, Failure, Group, Held, Member, Slot, Stats, sharing};
use super::weak::Cluster;
use super::{Mixture, Rows};
use crate::data::{Column, Extent, Statistic, Summary};
use crate::error::Result;
use crate::family::{Kind, Support};
use crate::linalg::{cholesky, invert_factor, times_transpose};
use crate::simd::slices::weighted_sum;
use crate::simd::{with_lanes, with_tiles};
use crate::special::HALF_LN_TAU;
use kernels::{Moments, WAYS};
use missing::Patterns;
use std::sync::Arc;
pub use update::{CovariancePrior, MeanPrior};

/// A covariance is singular if a column's variance given the others is below this share of its own.
const LEAST_PIVOT: f64 = 1e-13;
const LARGEST: f64 = 1e150;

#[derive(Clone, Copy, PartialEq)]
pub enum Structure {
    Full,
    Diagonal,
    /// A diagonal whose entries are equal.
    Spherical,
}

#[derive(Clone)]
pub struct Gaussian {
    pub mean: Slot<Arc<MeanPrior>>,
    pub cov: Slot<Arc<CovariancePrior>>,
}

#[derive(Clone)]
pub struct Gaussians {
    pub columns: Vec<usize>,
    pub structure: Structure,
    pub members: Vec<Member<Gaussian>>,
    pub tied_mean: bool,
    pub tied_cov: bool,
    /// Added to each variance in each M-step, as scikit-learn's `reg_covar` is.
    pub ridge: f64,
}

/// One member's part of what `prepare` returns.
struct Prepared<'p> {
    log_norm: f64,
    mean: &'p [f64],
    /// For a full covariance L⁻ᵀ in panels; otherwise 1 / σ and ln(2π σ²) for each column.
    whitener: &'p [f64],
    /// Σ⁻¹, laid out as the covariance is.
    precision: &'p [f64],
}

/// Runs a kernel for up to eight dimensions, with `$x` bound to an array of the columns.
macro_rules! in_few_dimensions {
    ($cells:expr, $columns:expr, |$x:ident| $few:expr, $many:expr) => {
        in_few_dimensions!(@ $cells, $columns, $x, $few, $many, 1 2 3 4 5 6 7 8)
    };
    (@ $cells:expr, $columns:expr, $x:ident, $few:expr, $many:expr, $($d:literal)*) => {
        match $columns.len() {
            $($d => {
                let $x: [&[f64]; $d] = std::array::from_fn(|i| &$cells[$columns[i]]);
                $few
            })*
            _ => $many,
        }
    };
}

impl Gaussians {
    fn d(&self) -> usize {
        self.columns.len()
    }

    fn is_full(&self) -> bool {
        self.structure == Structure::Full
    }

    fn cov_len(&self) -> usize {
        if self.is_full() { self.d() * self.d() } else { self.d() }
    }

    /// Where entry (i, i) lies in a covariance.
    fn diagonal(&self, i: usize) -> usize {
        if self.is_full() { i * self.d() + i } else { i }
    }

    fn cov<'t>(&self, member: &Member<Gaussian>, theta: &'t [f64]) -> &'t [f64] {
        &theta[member.offset + self.d()..][..self.cov_len()]
    }

    fn whitener_len(&self) -> usize {
        self.d() * if self.is_full() { self.d().next_multiple_of(WAYS) } else { 2 }
    }

    fn prepared_len(&self) -> usize {
        1 + self.d() + self.whitener_len() + self.cov_len()
    }

    fn unpack<'p>(&self, prepared: &'p [f64]) -> impl Iterator<Item = Prepared<'p>> + use<'p> {
        let (d, whitener) = (self.d(), self.whitener_len());
        prepared.chunks_exact(self.prepared_len()).map(move |own| Prepared {
            log_norm: own[0],
            mean: &own[1..][..d],
            whitener: &own[1 + d..][..whitener],
            precision: &own[1 + d + whitener..],
        })
    }

    /// Appends the whitener and the precision of a covariance, and returns the log of its normaliser.
    fn factorise(&self, cov: &[f64], out: &mut Vec<f64>) -> Option<f64> {
        let d = self.d();
        if !self.is_full() {
            let costs = cov.iter().map(|variance| variance.ln() + 2.0 * HALF_LN_TAU);
            out.extend(cov.iter().map(|variance| 1.0 / variance.sqrt()).chain(costs));
            let log_norm = -0.5 * out[out.len() - d..].iter().sum::<f64>();
            out.extend(cov.iter().map(|variance| 1.0 / variance));
            return log_norm.is_finite().then_some(log_norm);
        }
        let (mut factor, mut upper) = (update::Matrix::from(cov), update::Matrix::from(cov));
        if !cholesky(&mut factor, d, 0.0) {
            return None;
        }
        invert_factor(&factor, d, &mut upper);
        let log_norm = -(0..d).map(|i| factor[i * d + i].ln() + HALF_LN_TAU).sum::<f64>();
        for (left, row) in
            (0..d).step_by(WAYS).flat_map(|left| upper.chunks_exact(d).map(move |row| (left, row)))
        {
            out.extend((left..left + WAYS).map(|i| row.get(i).copied().unwrap_or(0.0)));
        }
        times_transpose(&upper, d, &mut factor);
        out.extend_from_slice(&factor);
        Some(log_norm)
    }

    fn add_diagonal_logs(&self, prepared: &[f64], block: &mut Block) {
        let has_missing = self.columns.iter().any(|&column| block.has_nan[column]);
        block.work.reshape(1, self.d() * TILE);
        with_lanes!(V => {
            for start in (0..block.padded).step_by(TILE) {
                for (tile, &column) in block.work[0].as_chunks_mut::<TILE>().0.iter_mut().zip(&self.columns) {
                    tile.copy_from_slice(&block.cells[column][start..start + TILE]);
                }
                for (member, own) in self.members.iter().zip(self.unpack(prepared)) {
                    let (tile, logs) = (&block.work[0], &mut block.logs[member.component][start..start + TILE]);
                    match has_missing {
                        true => kernels::diagonal_logs::<V, true>(tile, own.mean, own.whitener, own.log_norm, logs),
                        false => kernels::diagonal_logs::<V, false>(tile, own.mean, own.whitener, own.log_norm, logs),
                    }
                }
            }
        });
    }

    fn moments<'s>(&self, stats: &'s mut Stats) -> impl Iterator<Item = Moments<'s>> + use<'s> {
        let d = self.d();
        stats.sums.chunks_exact_mut(2 * d + self.cov_len()).map(move |own| {
            let (weights, rest) = own.split_at_mut(d);
            let (first, second) = rest.split_at_mut(d);
            Moments { weights, first, second }
        })
    }

    /// A few columns stay in the first-level cache while every member visits them.
    fn accumulate_diagonal(&self, centre: &[f64], block: &Block, stats: &mut Stats) {
        let shares = |member: &Member<Gaussian>| {
            if block.wants(member.component) { &block.logs[member.component] } else { &[] }
        };
        let weights: Vec<f64> =
            self.members.iter().map(|member| weighted_sum(shares(member), None)).collect();
        let (mut live, mut ends) = (Vec::new(), vec![0]);
        with_lanes!(V => {
            for member in &self.members {
                kernels::live_vectors::<V>(shares(member), &mut live);
                ends.push(live.len());
            }
            for (from, columns) in (0..).step_by(WAYS).zip(self.columns.chunks(WAYS)) {
                let has_missing = columns.iter().any(|&column| block.has_nan[column]);
                for ((member, mut out), (&weight, ends)) in self.members.iter().zip(self.moments(stats)).zip(weights.iter().zip(ends.windows(2))) {
                    if ends[0] == ends[1] {
                        continue;
                    }
                    let (centre, x) = (&centre[member.offset..], &block.cells);
                    let shares = (&block.logs[member.component], &live[ends[0]..ends[1]]);
                    match *columns {
                        [a, b, c, d] if !has_missing => kernels::diagonal_moments::<V, 4, false>([&x[a], &x[b], &x[c], &x[d]], from, centre, shares, weight, &mut out),
                        _ => for (i, &column) in columns.iter().enumerate() {
                            match block.has_nan[column] {
                                true => kernels::diagonal_moments::<V, 1, true>([&x[column]], from + i, centre, shares, weight, &mut out),
                                false => kernels::diagonal_moments::<V, 1, false>([&x[column]], from + i, centre, shares, weight, &mut out),
                            }
                        },
                    }
                }
            }
        });
    }

    /// The weighted mean and variance of the cells of a column that are there.
    fn column_moments(x: &Column, extent: Extent, weights: Option<&Column>) -> (f64, f64) {
        let counted = |start: usize, out: &mut [f64]| {
            let mut scratch = Vec::new();
            match weights {
                Some(weights) => weights.copy_to(start, out),
                None => out.fill(1.0),
            }
            let x = x.read(start..start + out.len(), &mut scratch);
            out.iter_mut().zip(x).for_each(|(weight, x)| *weight = if x.is_nan() { 0.0 } else { *weight });
        };
        let present = extent.has_nan.then(|| Column::computed(x.len, &counted));
        let summary =
            Summary::empty(Statistic::Squares, &extent).with_column(x, present.as_ref().or(weights));
        (summary.centre, summary.spread()[0].powi(2))
    }
}

impl Group for Gaussians {
    fn check(&self, rows: &Rows, omit_missing: bool) -> Result<()> {
        let overall = rows.overall();
        if (omit_missing || !overall.has_nan) && overall.max.max(-overall.min) <= LARGEST {
            return Ok(());
        }
        self.columns.iter().try_for_each(|&column| {
            rows.with_intake(column, omit_missing, |intake| {
                intake.check(&rows.columns[column], Support::Real, "MultivariateNormal")?;
                intake.refuse(
                    &rows.columns[column],
                    |_, x| x.abs() > LARGEST,
                    |_| "a covariance overflows for magnitudes above 1e150".into(),
                )
            })
        })
    }

    fn exposes_bad_cells(&self) -> bool {
        self.members.iter().all(|member| member.model.mean.is_free() || member.model.cov.is_free())
    }

    fn closed_form(&self, mixture: &Mixture, rows: &Rows) -> Option<(Vec<f64>, f64)> {
        self.direct(mixture, rows)
    }

    fn closed_errors(&self, weight: f64, theta: &mut [f64]) {
        self.direct_errors(weight, theta);
    }

    fn closed_correlation(&self, theta: &[f64], entries: [usize; 2]) -> f64 {
        self.direct_correlation(theta, entries)
    }

    fn fills_gaps(&self) -> bool {
        self.is_full()
    }

    fn has_edges(&self) -> bool {
        false
    }

    fn features(&self) -> Vec<(usize, bool)> {
        self.columns.iter().map(|&column| (column, false)).collect()
    }

    fn cost(&self) -> usize {
        self.d() + self.members.len() * (self.cov_len() / 16 + self.d() / 4 + 1)
    }

    fn initialise(&self, rows: &Rows, at_priors: bool, theta: &mut [f64]) {
        for (i, &column) in self.columns.iter().enumerate() {
            let (mean, variance) =
                Self::column_moments(&rows.columns[column], rows.extent(column), rows.weights.as_ref());
            for member in &self.members {
                let prior = member.model.mean.prior().filter(|_| at_priors);
                if member.model.mean.is_free() {
                    theta[member.offset + i] = prior.map_or(mean, |prior| prior.mean[i]);
                }
                if member.model.cov.is_free() {
                    let cov = &mut theta[member.offset + self.d()..][..self.cov_len()];
                    if i == 0 {
                        cov.fill(0.0);
                    }
                    let spread = variance + prior.map_or(0.0, |prior| (prior.mean[i] - mean).powi(2));
                    cov[self.diagonal(i)] = if spread.is_normal() { spread } else { 1.0 };
                }
            }
        }
    }

    fn prepare(&self, theta: &[f64]) -> Option<Vec<f64>> {
        let (d, size) = (self.d(), self.prepared_len());
        let mut prepared = Vec::with_capacity(size * self.members.len());
        for (position, member) in self.members.iter().enumerate() {
            prepared.push(0.0);
            prepared.extend_from_slice(&theta[member.offset..][..d]);
            prepared[position * size] =
                if position > 0 && self.cov(member, theta) == self.cov(&self.members[0], theta) {
                    prepared.extend_from_within(1 + d..size);
                    prepared[0]
                } else {
                    self.factorise(self.cov(member, theta), &mut prepared)?
                };
        }
        Some(prepared)
    }

    fn add_log_densities(&self, _theta: &[f64], prepared: &[f64], block: &mut Block) {
        if self.add_lone_logs(prepared, block) {
            return;
        }
        if !self.is_full() {
            return self.add_diagonal_logs(prepared, block);
        }
        let (patterns, columns) = (Patterns::of(block, &self.columns), &self.columns);
        block.work.reshape(1, self.d() * TILE);
        for (member, Prepared { log_norm, mean, whitener, precision }) in
            self.members.iter().zip(self.unpack(prepared))
        {
            if !block.wants(member.component) {
                continue;
            }
            let (logs, work) = (&mut block.logs[member.component], &mut block.work[0]);
            patterns.complete(&mut block.cells, columns, mean, precision, |_, rows, _, factor| {
                rows.iter().for_each(|&row| logs[row] += factor)
            });
            let cells = &block.cells;
            with_tiles!(V, J => in_few_dimensions!(
                cells,
                columns,
                |x| kernels::small_logs::<V, _>(x, mean, whitener, log_norm, logs),
                kernels::full_logs::<V, J>(cells, columns, mean, whitener, log_norm, work, logs)
            ));
        }
        patterns.restore(&mut block.cells, columns);
    }

    fn empty_stats(&self, _rows: &Rows) -> Stats {
        Stats::zeros(self.members.len() * (2 * self.d() + self.cov_len()))
    }

    fn accumulate(&self, centre: &[f64], prepared: &[f64], block: &mut Block, stats: &mut Stats) {
        if !self.is_full() {
            return self.accumulate_diagonal(centre, block, stats);
        }
        let (patterns, columns, d) = (Patterns::of(block, &self.columns), &self.columns, self.d());
        for ((member, own), out) in self.members.iter().zip(self.unpack(prepared)).zip(self.moments(stats)) {
            if !block.wants(member.component) {
                continue;
            }
            let (shares, centre) = (&block.logs[member.component], &centre[member.offset..]);
            patterns.complete(
                &mut block.cells,
                columns,
                own.mean,
                own.precision,
                |missing, rows, covariance, _| {
                    let weight: f64 = rows.iter().map(|&row| shares[row]).sum();
                    let entries = missing.iter().flat_map(|&i| missing.iter().map(move |&j| i * d + j));
                    entries.zip(covariance).for_each(|(entry, value)| out.second[entry] += weight * value);
                },
            );
            let (cells, work) = (&block.cells, &mut block.work);
            with_tiles!(V, J => in_few_dimensions!(
                cells,
                columns,
                |x| kernels::small_moments::<V, _>(x, centre, shares, out),
                kernels::full_moments::<V, J>(cells, columns, centre, shares, work, out)
            ));
        }
        patterns.restore(&mut block.cells, columns);
    }

    fn maximise(
        &self,
        of: &Expectation,
        effort: Effort,
        theta: &mut [f64],
    ) -> std::result::Result<(), Failure> {
        self.update(of, effort, theta)
    }

    fn score(&self, of: &Expectation, gradient: &mut [f64]) {
        self.slopes(of, gradient);
    }

    fn recentre(&self, stats: &mut Stats, from: &[f64], to: &[f64]) {
        let d = self.d();
        for (member, Moments { weights, first, second }) in self.members.iter().zip(self.moments(stats)) {
            let shift = |i: usize| from[member.offset + i] - to[member.offset + i];
            for i in 0..d {
                let (row, start) = if self.is_full() { (i * d, 0) } else { (0, i) };
                (start..=i).for_each(|j| {
                    second[row + j] += shift(i) * first[j] + (first[i] + weights[i] * shift(i)) * shift(j)
                });
            }
            (0..d).for_each(|i| first[i] += weights[i] * shift(i));
        }
    }

    fn summarised_loglik(&self, of: &Expectation) -> Option<f64> {
        let (own, (weights, scatter)) =
            (self.unpack(of.prepared).next()?, self.pooled(of, 0, 1, None, of.theta));
        Some(weights[0] * own.log_norm - 0.5 * weighted_sum(own.precision, Some(&scatter)))
    }

    fn log_prior(&self, theta: &[f64]) -> f64 {
        self.prior_value(theta)
    }

    fn directions(&self, theta: &[f64], out: &mut Vec<Direction>) {
        let d = self.d();
        let mut push = |set: &[Member<Gaussian>], entries: &[usize], kind, unit| {
            let entries = set
                .iter()
                .flat_map(|member| entries.iter().map(|entry| (member.offset + entry, 1.0)))
                .collect();
            out.push(Direction { entries, kind, unit });
        };
        // Steps are measured in each column's spread given the others, within which the covariance stays
        // valid.
        let spreads = |member: &Member<Gaussian>| {
            let mut terms = Vec::new();
            self.factorise(self.cov(member, theta), &mut terms);
            (0..d)
                .map(|i| {
                    terms
                        .get(self.whitener_len() + self.diagonal(i))
                        .map_or(0.0, |precision| precision.powf(-0.5))
                })
                .collect::<Vec<f64>>()
        };
        for (_, set) in sharing(&self.members, self.tied_mean).filter(|(_, set)| set[0].model.mean.is_free())
        {
            spreads(&set[0])
                .into_iter()
                .enumerate()
                .for_each(|(i, spread)| push(set, &[i], Kind::Location, spread));
        }
        for (_, set) in sharing(&self.members, self.tied_cov).filter(|(_, set)| set[0].model.cov.is_free()) {
            let spreads = spreads(&set[0]);
            let varies = |&i: &usize| set[0].model.cov.prior().is_none_or(|prior| !prior.pinned.contains(&i));
            if self.structure == Structure::Spherical {
                let entries: Vec<usize> = (0..d).filter(varies).map(|i| d + i).collect();
                entries
                    .first()
                    .inspect(|&&first| push(set, &entries, Kind::Scale, spreads[first - d].powi(2)));
                continue;
            }
            for i in (0..d).filter(varies) {
                for j in (0..i).filter(|j| self.is_full() && varies(j)) {
                    push(set, &[d + i * d + j, d + j * d + i], Kind::Location, spreads[i] * spreads[j]);
                }
                push(set, &[d + self.diagonal(i)], Kind::Scale, spreads[i] * spreads[i]);
            }
        }
    }

    fn is_thin(&self, theta: &[f64], held: &[Held]) -> bool {
        self.has_thin_member(theta, held)
    }

    fn regularized(&self, rows: &Rows, clusters: &[Cluster], _summaries: &[Summary]) -> Arc<dyn Group> {
        Arc::new(self.with_weak_priors(rows, clusters))
    }
}
