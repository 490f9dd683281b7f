//! One fused pass over the rows: log-densities, logsumexp and sufficient statistics, block by block.

use super::block::{Block, TILE};
use super::digest::Wanted;
use super::group::{Effort, Expectation, Failure, Stats};
use super::{Mixture, Rows, weak};
use crate::data::{BLOCK, Column, Summary};
use crate::parallel::{self, pieces};
use crate::simd::slices::{Elementary, add_scaled, map, weighted_sum};
use std::borrow::Cow;
use std::ops::Range;

/// The most responsibilities that are kept for an M-step that reads the rows. Beyond it they are recomputed.
const MOST_STORED: usize = 1 << 21;

/// A valid θ, ready for use.
pub struct Prepared<'t> {
    pub theta: &'t [f64],
    terms: Cow<'t, Terms>,
}

/// What the densities need that depends on θ alone.
#[derive(Clone)]
pub struct Terms {
    log_weights: Vec<f64>,
    groups: Vec<Vec<f64>>,
}

/// A first guess at each row's component, which holds all of the row but a share `doubt`.
#[derive(Clone, Copy)]
pub struct Labels<'l> {
    pub of_rows: &'l [u32],
    pub doubt: f64,
}

#[derive(Clone, Default, serde::Serialize, serde::Deserialize)]
pub struct Totals {
    pub loglik: f64,
    /// Each component's summed responsibilities.
    pub(super) counts: Vec<f64>,
    pub(super) stats: Vec<Stats>,
    /// For M-steps that read the rows: each component's responsibilities, or else each row's log-likelihood.
    #[serde(skip)]
    pub(super) kept: Vec<Vec<f64>>,
}

impl Totals {
    pub fn merge(&mut self, other: Self) {
        self.loglik += other.loglik;
        add_scaled(&mut self.counts, 1.0, &other.counts);
        self.stats.iter_mut().zip(&other.stats).for_each(|(own, other)| own.merge(other));
        self.kept.iter_mut().zip(&other.kept).for_each(|(own, other)| own.extend(other));
    }
}

/// What to write for each row.
#[derive(Clone, Copy, PartialEq)]
pub enum Output {
    LogDensity,
    /// The likeliest component, or NaN if the row is impossible.
    Component,
    Responsibilities,
    /// ln(weight · density) for each component.
    Joint,
}

/// The result of one EM iteration from some θ.
pub struct Iteration {
    pub loglik: f64,
    pub next: Result<Vec<f64>, Failure>,
    /// Empty unless asked for.
    pub gradient: Vec<f64>,
}

impl Mixture {
    pub fn prepare<'t>(&self, theta: &'t [f64]) -> Option<Prepared<'t>> {
        self.terms(theta).map(|terms| Prepared { theta, terms: Cow::Owned(terms) })
    }

    /// `prepare` for the known parameters, given their `terms`.
    pub fn prepared<'t>(&'t self, terms: &'t Terms) -> Prepared<'t> {
        Prepared { theta: &self.template, terms: Cow::Borrowed(terms) }
    }

    pub fn terms(&self, theta: &[f64]) -> Option<Terms> {
        let log_weights: Vec<f64> = theta[..self.k].iter().map(|weight| weight.ln()).collect();
        let groups = self.groups.iter().map(|group| group.prepare(theta)).collect::<Option<_>>()?;
        log_weights.iter().all(|&log| log <= 1e-9).then_some(Terms { log_weights, groups })
    }

    pub(super) fn cost(&self) -> usize {
        self.k + self.groups.iter().map(|group| group.cost()).sum::<usize>()
    }

    pub(super) fn block_and_span(&self, rows: &Rows) -> (usize, usize) {
        // Many small factors cost more in calls than they lose by leaving the first-level cache.
        let block = if self.groups.len() > 2 && rows.columns.len() + self.k <= 128 {
            BLOCK
        } else {
            Block::rows_for(rows.columns.len(), self.k)
        };
        // Each task has statistics of its own to clear and merge, so it must not be too short.
        (
            block,
            parallel::span(self.cost(), block)
                .max(block * (rows.len() / (8 * block)).clamp(1, 4 + rows.columns.len() / 4)),
        )
    }

    fn load_logs(
        &self,
        rows: &Rows,
        range: Range<usize>,
        at: &Prepared,
        only: Option<usize>,
        block: &mut Block,
    ) {
        block.load(rows, range, &at.terms.log_weights, rows.overall().has_nan);
        block.only = only;
        self.groups
            .iter()
            .zip(&at.terms.groups)
            .for_each(|(group, prepared)| group.add_log_densities(at.theta, prepared, block));
    }

    fn load_labels(
        &self,
        rows: &Rows,
        range: Range<usize>,
        at: &Prepared,
        labels: Labels,
        block: &mut Block,
    ) {
        block.load(
            rows,
            range.clone(),
            &vec![(labels.doubt / self.k as f64).ln(); self.k],
            rows.overall().has_nan,
        );
        labels
            .of_rows
            .iter()
            .skip(range.start)
            .take(range.len())
            .enumerate()
            .for_each(|(row, &label)| block.logs[label as usize][row] = 0.0);
        // A row of a known class must be explained by that class.
        self.groups
            .iter()
            .filter(|_| rows.classes.is_none())
            .for_each(|group| group.add_support(at.theta, block));
    }

    fn stores_responsibilities(&self, rows: &Rows, labels: Option<Labels>) -> bool {
        labels.is_some() || rows.len() * self.k <= MOST_STORED
    }

    pub(super) fn totals(
        &self,
        rows: &Rows,
        at: &Prepared,
        centre: &[f64],
        labels: Option<Labels>,
    ) -> Totals {
        if let Some(beyond) = rows.beyond {
            let wanted = if labels.is_some() { Wanted::Labelled } else { Wanted::Totals };
            return beyond.totals(self, rows, wanted, &[(at, centre)]).swap_remove(0);
        }
        let (size, span) = self.block_and_span(rows);
        let span = if rows.classes.is_some() { span.max(size * self.k.min(64)) } else { span };
        let needs_rows = self.needs_rows() && rows.classes.is_none();
        let stores = self.stores_responsibilities(rows, labels);
        let sum = |range: Range<usize>| {
            let stats = self.groups.iter().map(|group| group.empty_stats(rows)).collect();
            let kept = vec![Vec::new(); usize::from(needs_rows) * if stores { self.k } else { 1 }];
            let mut totals = Totals { loglik: 0.0, counts: vec![0.0; self.k], stats, kept };
            Block::borrow(|block| {
                rows.blocks(range, [size, self.k], labels.is_some(), |rows, range, only| {
                    let mut log_sums = vec![0.0; if needs_rows && !stores { range.len() } else { 0 }];
                    match (only, labels) {
                        (Some(class), _) => block.load_class(rows, range, class, self.k),
                        (None, Some(labels)) => self.load_labels(rows, range, at, labels, block),
                        (None, None) => self.load_logs(rows, range, at, None, block),
                    }
                    totals.loglik +=
                        if only.is_none() { block.normalise(self.k, &mut log_sums) } else { 0.0 };
                    for (component, kept) in totals.kept.iter_mut().enumerate() {
                        kept.extend_from_slice(if stores {
                            &block.logs[component][..block.len]
                        } else {
                            &log_sums
                        });
                    }
                    totals
                        .counts
                        .iter_mut()
                        .enumerate()
                        .filter(|&(component, _)| block.wants(component))
                        .for_each(|(component, count)| *count += weighted_sum(&block.logs[component], None));
                    for ((group, prepared), stats) in
                        self.groups.iter().zip(&at.terms.groups).zip(&mut totals.stats)
                    {
                        group.accumulate(centre, prepared, block, stats);
                    }
                })
            });
            totals
        };
        // Lazy scans must not start inside a task, where another thread could be waiting for them.
        rows.overall();
        self.groups.iter().filter(|_| rows.len() > span).for_each(|group| drop(group.empty_stats(rows)));
        parallel::reduce(rows.len(), span, sum, Totals::merge)
    }

    /// Each group's summary of each class's rows; none for a group without sufficient statistics of that kind.
    pub(super) fn class_summaries(&self, rows: &Rows) -> Vec<Vec<Summary>> {
        let has_summaries: Vec<bool> =
            self.groups.iter().map(|group| !group.empty_stats(rows).summaries.is_empty()).collect();
        let groups = self.groups.iter().zip(&has_summaries).filter(|own| *own.1).map(|own| own.0.clone());
        let part = Self { groups: groups.collect(), ..self.clone() };
        // Summaries do not depend on θ.
        let terms = Terms { log_weights: Vec::new(), groups: vec![Vec::new(); part.groups.len()] };
        let labels = Some(Labels { of_rows: &[], doubt: 1.0 });
        let totals =
            (!part.groups.is_empty()).then(|| part.totals(rows, &part.prepared(&terms), &[], labels));
        let mut found = totals.into_iter().flat_map(|totals| totals.stats).map(|stats| stats.summaries);
        has_summaries.into_iter().map(|has| has.then(|| found.next()).flatten().unwrap_or_default()).collect()
    }

    /// The totals of one chunk, with all that an M-step would otherwise read its rows for.
    pub(super) fn expanded(&self, rows: &Rows, at: &Prepared, centre: &[f64]) -> Totals {
        let (mut totals, mut expansions) = (self.totals(rows, at, centre, None), Vec::new());
        let Ok(()) =
            self.visit(rows, at, centre, &totals, self.stores_responsibilities(rows, None), |index, of| {
                expansions.push(self.groups[index].expansions(of));
                Ok::<_, std::convert::Infallible>(())
            });
        totals.stats.iter_mut().zip(expansions).for_each(|(stats, own)| stats.expansions = own);
        totals
    }

    /// One component's weighted responsibilities from `start` on, given each row's log-likelihood.
    fn recompute(
        &self,
        rows: &Rows,
        at: &Prepared,
        log_sums: &[f64],
        component: usize,
        start: usize,
        out: &mut [f64],
    ) {
        let size = self.block_and_span(rows).0;
        Block::borrow(|block| {
            for (out, start) in out.chunks_mut(size).zip((start..).step_by(size)) {
                self.load_logs(rows, start..start + out.len(), at, Some(component), block);
                out.iter_mut()
                    .zip(block.logs[component].iter().zip(&log_sums[start..]))
                    .for_each(|(out, (log, sum))| *out = log - sum);
                map(Elementary::Exp, out);
                out.iter_mut().zip(block.weights()).for_each(|(out, weight)| *out *= weight);
            }
        });
    }

    /// Shows each group its part of the totals.
    fn visit<R>(
        &self,
        rows: &Rows,
        at: &Prepared,
        centre: &[f64],
        totals: &Totals,
        stores: bool,
        mut visit: impl FnMut(usize, &Expectation) -> Result<(), R>,
    ) -> Result<(), R> {
        let count = if totals.kept.is_empty() || stores { 0 } else { self.k };
        let formulas: Vec<_> = (0..count)
            .map(|component| {
                move |start: usize, out: &mut [f64]| {
                    self.recompute(rows, at, &totals.kept[0], component, start, out)
                }
            })
            .collect();
        let responsibilities: Vec<Column> = match stores {
            true => totals.kept.iter().map(|kept| Column::from(&kept[..])).collect(),
            false => formulas.iter().map(|formula| Column::computed(rows.len(), formula)).collect(),
        };
        let classes = self.needs_rows().then(|| weak::classes(rows, self.k)).flatten();
        (0..self.groups.len()).try_for_each(|index| {
            let (prepared, stats) = (&at.terms.groups[index][..], &totals.stats[index]);
            visit(
                index,
                &Expectation {
                    rows,
                    theta: at.theta,
                    centre,
                    prepared,
                    stats,
                    responsibilities: &responsibilities,
                    classes: classes.as_deref(),
                },
            )
        })
    }

    fn gradient_from(&self, rows: &Rows, at: &Prepared, centre: &[f64], totals: &Totals) -> Vec<f64> {
        let mut gradient = vec![0.0; at.theta.len()];
        self.weights.score(&totals.counts, &at.theta[..self.k], &mut gradient);
        let Ok(()) =
            self.visit(rows, at, centre, totals, self.stores_responsibilities(rows, None), |index, of| {
                self.groups[index].score(of, &mut gradient);
                Ok::<_, std::convert::Infallible>(())
            });
        gradient
    }

    /// A function from several θ to the objective's gradients. Where the statistics at `near` serve for every
    /// θ, it does not read the rows again.
    pub(super) fn gradients<'s>(
        &'s self,
        rows: &'s Rows,
        near: &'s Prepared,
    ) -> impl Fn(&[Vec<f64>]) -> Vec<Option<Vec<f64>>> + Sync + 's {
        // A chunk's expansions hold only about the point at which they were taken.
        let needs_chunks = rows.beyond.is_some() && self.needs_rows();
        let fixed =
            (self.is_summarised(rows) && !needs_chunks).then(|| self.totals(rows, near, near.theta, None));
        move |thetas| {
            let prepared: Vec<Option<Prepared>> = thetas.iter().map(|theta| self.prepare(theta)).collect();
            let points: Vec<_> = prepared.iter().flatten().map(|at| (at, at.theta)).collect();
            let beyond = rows.beyond.filter(|_| fixed.is_none());
            let mut batch =
                beyond.into_iter().flat_map(|beyond| beyond.totals(self, rows, Wanted::Totals, &points));
            let mut gradient = |at: &Prepared| match &fixed {
                Some(totals) => self.gradient_from(rows, at, near.theta, totals),
                None => self.gradient_from(
                    rows,
                    at,
                    at.theta,
                    &batch.next().unwrap_or_else(|| self.totals(rows, at, at.theta, None)),
                ),
            };
            prepared.iter().map(|at| at.as_ref().map(&mut gradient)).collect()
        }
    }

    /// An E-step at `at`, or from `labels`, and an M-step.
    pub(super) fn iterate(
        &self,
        rows: &Rows,
        at: &Prepared,
        labels: Option<Labels>,
        effort: Effort,
        with_gradient: bool,
    ) -> Iteration {
        let mut totals = self.totals(rows, at, at.theta, labels);
        let (loglik, mut next, mut centre) = (totals.loglik, at.theta.to_vec(), at.theta.to_vec());
        if !loglik.is_finite() {
            return Iteration { loglik, next: Err(Failure::Singular), gradient: Vec::new() };
        }
        let gradient =
            if with_gradient { self.gradient_from(rows, at, at.theta, &totals) } else { Vec::new() };
        self.weights.maximise(&totals.counts, &mut next[..self.k]);
        let stores = self.stores_responsibilities(rows, labels);
        for attempt in 0.. {
            match self.visit(rows, at, &centre, &totals, stores, |index, of| {
                self.groups[index].maximise(of, effort, &mut next)
            }) {
                Ok(()) => break,
                Err(Failure::OffCentre) if attempt < 2 + 2 * self.groups.len() => {
                    centre.copy_from_slice(&next)
                }
                Err(failure) => return Iteration { loglik, next: Err(failure), gradient },
            }
            totals = self.totals(rows, at, &centre, labels);
        }
        Iteration { loglik, next: Ok(next), gradient }
    }

    /// A first M-step, from labels alone. `at` only fills in what they leave open.
    pub(super) fn first_step(
        &self,
        rows: &Rows,
        at: &Prepared,
        of_rows: &[u32],
        doubt: f64,
    ) -> Result<Vec<f64>, Failure> {
        self.iterate(rows, at, Some(Labels { of_rows, doubt }), Effort::Fresh, false).next
    }

    /// The log-likelihood; minus infinity if θ is not valid.
    pub fn loglik(&self, rows: &Rows, theta: &[f64]) -> f64 {
        let (Some(at), (size, span)) = (self.prepare(theta), self.block_and_span(rows)) else {
            return f64::NEG_INFINITY;
        };
        if let Some(beyond) = rows.beyond {
            return beyond.totals(self, rows, Wanted::Loglik, &[(&at, theta)])[0].loglik;
        }
        rows.overall();
        let sum = |range| {
            Block::borrow(|block| {
                let mut of_block = |range| {
                    self.load_logs(rows, range, &at, None, block);
                    block.normalise(self.k, &mut [])
                };
                pieces(range, size).map(&mut of_block).sum::<f64>()
            })
        };
        parallel::reduce(rows.len(), span, sum, |a, b| *a += b)
    }

    /// A function from θ to the log-likelihood. Where the statistics at `near` serve for every θ, it does not
    /// read the rows again.
    pub(super) fn logliks<'s>(
        &'s self,
        rows: &'s Rows,
        near: &'s [f64],
    ) -> impl Fn(&[f64]) -> f64 + Sync + 's {
        let summarised = move |at: &Prepared, totals: &Totals| self.summarised_loglik(rows, at, near, totals);
        let fixed = self.prepare(near).filter(|_| self.is_summarised(rows)).and_then(|at| {
            let totals = self.totals(rows, &at, near, None);
            let constant = totals.loglik - summarised(&at, &totals)?;
            constant.is_finite().then_some((totals, constant))
        });
        move |theta| match &fixed {
            Some((totals, constant)) => self
                .prepare(theta)
                .and_then(|at| summarised(&at, totals))
                .map_or(f64::NEG_INFINITY, |sum| sum + constant),
            None => self.loglik(rows, theta),
        }
    }

    /// The log-likelihood up to a constant, if totals about `centre` give it.
    pub(super) fn summarised_loglik(
        &self,
        rows: &Rows,
        at: &Prepared,
        centre: &[f64],
        totals: &Totals,
    ) -> Option<f64> {
        let mut sum = 0.0;
        let add = |index: usize, of: &Expectation| {
            self.groups[index].summarised_loglik(of).map(|loglik| sum += loglik).ok_or(())
        };
        self.visit(rows, at, centre, totals, true, add).ok().map(|()| sum)
    }

    /// Whether the statistics of one pass do not depend on θ.
    pub(super) fn is_summarised(&self, rows: &Rows) -> bool {
        self.k == 1 && !rows.overall().has_nan
    }

    /// Writes one value for each row, or k of them, row-major.
    pub fn write(&self, rows: &Rows, at: &Prepared, output: Output, out: &mut [f64]) {
        let (size, span) = self.block_and_span(rows);
        let width = if matches!(output, Output::LogDensity | Output::Component) { 1 } else { self.k };
        rows.overall();
        parallel::fill(out, span * width, |start, out| {
            Block::borrow(|block| {
                for (out, start) in out.chunks_mut(size * width).zip((start / width..).step_by(size)) {
                    self.load_logs(rows, start..start + out.len() / width, at, None, block);
                    match output {
                        Output::LogDensity if self.k == 1 => out.copy_from_slice(&block.logs[0][..block.len]),
                        Output::LogDensity => drop(block.normalise(self.k, out)),
                        Output::Component => likeliest(block, self.k, out),
                        Output::Responsibilities | Output::Joint => {
                            if output == Output::Responsibilities {
                                block.forget_weights();
                                block.normalise(self.k, &mut []);
                            }
                            transpose(block, self.k, out);
                        }
                    }
                }
            });
        });
    }
}

fn likeliest(block: &Block, k: usize, out: &mut [f64]) {
    let mut best = vec![f64::NEG_INFINITY; out.len()];
    out.fill(f64::NAN);
    for component in 0..k {
        for ((label, best), &log) in out.iter_mut().zip(&mut best).zip(&block.logs[component]) {
            (*label, *best) = if log > *best { (component as f64, log) } else { (*label, *best) };
        }
    }
}

fn transpose(block: &Block, k: usize, out: &mut [f64]) {
    for (start, out) in (0..).step_by(TILE).zip(out.chunks_mut(TILE * k)) {
        for component in 0..k {
            out[component..]
                .iter_mut()
                .step_by(k)
                .zip(&block.logs[component][start..])
                .for_each(|(out, &value)| *out = value);
        }
    }
}
