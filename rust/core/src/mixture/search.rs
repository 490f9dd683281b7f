//! Looks for a mixture's best optimum with many short runs, and stops when they no longer find anything new.

use super::edges::run_with_ends;
use super::em::{Plan, Run, Start};
use super::group::{Failure, Held};
use super::seeding::Space;
use super::{Mixture, Output, Rows};
use crate::parallel;
use crate::random::Random;
use std::collections::HashSet;

/// Starts are run this many at a time, whatever the number of threads.
const BATCH: usize = 4;
/// A share that counts only for a row that its own component cannot explain.
pub const NO_DOUBT: f64 = 1e-300;
const FEWEST_STARTS: usize = 8;
const MOST_STARTS: usize = 1000;
/// How many optima keep their parameters.
const KEPT: usize = 8;
const MOST_SPLITS: usize = 6;
/// The work, in the units of `parallel::span`, after which no further start begins.
const BUDGET: usize = 6_000_000_000;

/// The component with the highest of a row's logs, but for one that is left out.
fn best_without(logs: &[f64], left_out: usize) -> usize {
    (0..logs.len()).filter(|&j| j != left_out).max_by(|&a, &b| logs[a].total_cmp(&logs[b])).unwrap_or(0)
}

pub struct Candidate {
    pub run: Run,
    /// Whether some component rests on too few distinct rows. Such an optimum is a last resort.
    pub is_thin: bool,
    /// How many starts ended here.
    hits: usize,
}

/// The distinct optima found on one set of rows, best first.
pub struct Search<'s> {
    mixture: &'s Mixture,
    rows: &'s Rows<'s>,
    /// How many rows each stands for, and 1 if it is the first with its values.
    counts: Vec<(f64, f64)>,
    /// How many rows each of these stands for.
    inflation: f64,
    /// The scale of log-likelihood on which optima are told apart.
    grain: f64,
    pub candidates: Vec<Candidate>,
    pub failure: Option<Failure>,
}

impl<'s> Search<'s> {
    pub fn new(mixture: &'s Mixture, rows: &'s Rows<'s>, inflation: f64) -> Self {
        let mut hashes = vec![0u64; rows.len()];
        for column in &rows.columns {
            hashes.iter_mut().zip(column.to_vec()).for_each(|(hash, x)| {
                *hash = (hash.rotate_left(27) ^ (x + 0.0).to_bits()).wrapping_mul(0x9e37_79b9_7f4a_7c15)
            });
        }
        let mut seen = HashSet::with_capacity(hashes.len());
        let counts = hashes
            .into_iter()
            .enumerate()
            .map(|(row, hash)| (rows.row_weight(row).max(1.0), f64::from(seen.insert(hash))))
            .collect();
        Self {
            mixture,
            rows,
            counts,
            inflation,
            grain: (rows.weight / rows.len() as f64).min(inflation).max(1e-7 * rows.weight),
            candidates: Vec::new(),
            failure: None,
        }
    }

    fn written(&self, theta: &[f64], output: Output, width: usize) -> Vec<f64> {
        let mut out = vec![0.0; self.rows.len() * width];
        self.mixture.prepare(theta).inspect(|at| self.mixture.write(self.rows, at, output, &mut out));
        out
    }

    /// A short run: close enough to its optimum to rank it.
    fn short_run(&self, start: Start) -> Result<Candidate, Failure> {
        // On few rows, a late collapse onto a small cluster often wins.
        let best = self.candidates.first().filter(|best| self.inflation > 1.0 && !best.is_thin);
        let goal = best.map_or(f64::NEG_INFINITY, |best| best.run.value() - 10.0 * self.grain);
        let plan = Plan { max_iter: 150, tol: 2e-3 * self.grain, accelerate: true, goal, on_iteration: None };
        let (run, k) = (run_with_ends(self.mixture, self.rows, start, &plan)?, self.mixture.k);
        let mut held = vec![Held::default(); k];
        for (shares, &(rows, distinct)) in
            self.written(&run.end.theta, Output::Responsibilities, k).chunks(k).zip(&self.counts)
        {
            for (held, share) in held.iter_mut().zip(shares) {
                (held.rows, held.distinct) = (held.rows + share * rows, held.distinct + share * distinct);
            }
        }
        Ok(Candidate {
            is_thin: self.mixture.groups.iter().any(|group| group.is_thin(&run.end.theta, &held)),
            run,
            hits: 1,
        })
    }

    /// Files a result, and returns whether it is a new best.
    fn record(&mut self, result: Result<Candidate, Failure>) -> bool {
        let new = match result {
            Ok(new) => new,
            Err(failure) => {
                self.failure = Some(failure);
                return false;
            }
        };
        let margin = 0.01 * self.grain;
        let twin = self
            .candidates
            .iter()
            .position(|old| old.is_thin == new.is_thin && (old.run.value() - new.run.value()).abs() < margin);
        if let Some(twin) = twin {
            let old = &mut self.candidates[twin];
            old.hits += 1;
            if new.run.value() > old.run.value() + 0.1 * margin {
                old.run = new.run;
            }
            return false;
        }
        let place = self
            .candidates
            .partition_point(|old| (!old.is_thin, old.run.value()) > (!new.is_thin, new.run.value()));
        self.candidates.insert(place, new);
        // Only the best few are used again, and the rest need only their values.
        self.candidates.iter_mut().skip(KEPT).for_each(|old| old.run.end = Start::default());
        place == 0
    }

    /// Runs each start, in parallel where the rows are too few to be worth dividing.
    fn run_all(
        &mut self,
        count: usize,
        start: impl Fn(&Self, usize) -> Result<Start, Failure> + Sync,
    ) -> Vec<(bool, usize)> {
        let span = parallel::span(20 * (self.rows.len() * self.mixture.cost() + 4000), 1);
        let results = parallel::collect(count, span, |index| self.short_run(start(self, index)?));
        let iterations =
            |result: &Result<Candidate, Failure>| result.as_ref().map_or(10, |new| new.run.trace.len() + 5);
        results
            .into_iter()
            .map(|result| (iterations(&result), result))
            .map(|(spent, result)| (self.record(result), spent))
            .collect()
    }

    pub fn resume(&mut self, starts: &[Start]) {
        self.run_all(starts.len(), |_, index| Ok(starts[index].clone()));
    }

    /// The optima that could still turn out best on all rows: those whose gap to the best is within sampling
    /// error. On all rows, the runners-up are reserves in case the best one collapses.
    pub fn contenders(&self) -> Vec<Start> {
        let logs = |candidate: &Candidate| self.written(&candidate.run.end.theta, Output::LogDensity, 1);
        let best = self
            .candidates
            .first()
            .filter(|_| self.inflation > 1.0 && self.candidates.len() > 1)
            .map(|best| (best.run.value(), logs(best)));
        let is_contender = |other: &&Candidate| {
            best.as_ref().is_none_or(|(value, best)| {
                // Each row is the only one drawn from its stretch, so its neighbour shows how it might have differed.
                let own = logs(other);
                let term = |row: usize| self.rows.row_weight(row) * (best[row] - own[row]);
                let squares = (1..own.len()).map(|row| (term(row) - term(row - 1)).powi(2));
                // Twice the divergence on all rows, which is small if both runs were heading for one optimum.
                let distance: f64 = (0..own.len()).map(|row| term(row) * (best[row] - own[row])).sum();
                value - other.run.value() <= 2.5 * (0.5 * squares.sum::<f64>()).sqrt()
                    && distance > self.grain / self.inflation
            })
        };
        let mut found: Vec<Start> = self
            .candidates
            .iter()
            .take(KEPT)
            .enumerate()
            .filter(|(rank, candidate)| *rank == 0 || is_contender(candidate))
            .map(|(_, candidate)| candidate.run.end.clone())
            .collect();
        // A tiny component owes its rank to the subsample's noise, so the later places go to even optima.
        let least = |start: &Start| start.theta[..self.mixture.k].iter().copied().fold(1.0, f64::min);
        if self.inflation > 1.0 && found.len() > 4 {
            found[2..].sort_by(|a, b| least(b).total_cmp(&least(a)));
        }
        found.truncate(4);
        found
    }

    /// How many starts in a row must fail to improve on the best. Each close rival hints at more like it,
    /// except in a subsample, where close rivals are mostly its own noise.
    fn patience(&self) -> usize {
        let Some(best) = self.candidates.first().filter(|best| !best.is_thin) else { return 100 };
        let reach = if self.inflation > 1.0 { 0.0 } else { 30.0 };
        let mean_weight = self.rows.weight / self.rows.len() as f64;
        let close = self.candidates[1..]
            .iter()
            .filter(|other| (best.run.value() - other.run.value()).abs() < reach * mean_weight)
            .count();
        let (k, distant) = (self.mixture.k, self.candidates.len() - 1 - close);
        if self.inflation > 1.0 {
            // If most starts miss the best, there may well be a better one that all have missed.
            let is_elusive = 2 * best.hits < self.candidates.iter().map(|each| each.hits).sum();
            let longer = if is_elusive { (16 * distant).min(120) } else { 0 };
            return FEWEST_STARTS + (4 * distant).min(4 * k).max(longer);
        }
        // A better optimum can hide in a narrow basin even when all starts agree, more so with more
        // parameters.
        let least = if k == 2 { (6 * self.rows.columns.len()).clamp(12, 40) } else { 40 };
        least + (24 * close).min(300) + (12 * distant).min(12 * k)
    }

    /// What each component's rows would lose without it, given their `Output::Joint`.
    fn losses(&self, joint: &[f64]) -> Vec<f64> {
        let k = self.mixture.k;
        let mut losses = vec![1e-3 * self.grain; k];
        for (row, logs) in joint.chunks(k).enumerate() {
            let own = best_without(logs, k);
            losses[own] += self.rows.row_weight(row) * (logs[own] - logs[best_without(logs, own)]).min(1e3);
        }
        losses
    }

    /// More rows can tell apart two components that fewer saw as one. So the component that the best optimum
    /// needs least moves to split each of the heaviest others in turn. Returns whether that gave a new best.
    pub fn resplit(&mut self, initial: &[f64]) -> bool {
        let (mixture, rows, k) = (self.mixture, self.rows, self.mixture.k);
        let (Some(best), Some(at)) = (self.candidates.first(), mixture.prepare(initial)) else {
            return false;
        };
        let (theta, joint) = (&best.run.end.theta, self.written(&best.run.end.theta, Output::Joint, k));
        let losses = self.losses(&joint);
        let spare = (0..k).min_by(|&a, &b| losses[a].total_cmp(&losses[b])).unwrap_or(0);
        let labels: Vec<u32> = joint.chunks(k).map(|logs| best_without(logs, spare) as u32).collect();
        drop(joint);
        let mut others: Vec<usize> = (0..k).filter(|&other| other != spare).collect();
        others.sort_by(|&a, &b| theta[b].total_cmp(&theta[a]));
        let space = Space::standardised(mixture, rows);
        self.run_all(others.len().min(MOST_SPLITS), |_, index| {
            let mut labels = labels.clone();
            space.bisect(&mut labels, others[index] as u32, spare as u32);
            mixture.first_step(rows, &at, &labels, NO_DOUBT).map(Start::from)
        })
        .iter()
        .any(|found| found.0)
    }

    /// A change to one of the best optima: a component moves to split another, or some rows change sides.
    fn mutated(&self, space: &Space, random: &mut Random) -> Vec<u32> {
        let (k, rows) = (self.mixture.k, self.rows);
        let parent = &self.candidates
            [if random.below(3) == 0 { random.below(self.candidates.len().min(4)) } else { 0 }]
        .run
        .end
        .theta;
        let joint = self.written(parent, Output::Joint, k);
        if random.below(3) == 0 {
            let share = 0.1 + 0.6 * random.uniform();
            return joint.chunks(k).map(|logs| if random.uniform() < share { random.below(k) } else { best_without(logs, k) } as u32).collect();
        }
        // The component whose rows lose least without it is the likeliest to move.
        let losses = self.losses(&joint);
        let moved = if random.below(3) == 0 {
            random.below(k)
        } else {
            random.pick(&losses.iter().map(|loss| 1.0 / loss).collect::<Vec<_>>())
        };
        let mut labels: Vec<u32> = joint.chunks(k).map(|logs| best_without(logs, moved) as u32).collect();
        // Rows that are poorly explained are the likeliest to get it.
        let fits: Vec<f64> = joint.chunks(k).map(|logs| logs[best_without(logs, k)]).collect();
        let (top, power) = (fits.iter().copied().fold(f64::MIN, f64::max), 1 + random.below(3) as i32);
        let odds: Vec<f64> = fits
            .iter()
            .enumerate()
            .map(|(row, fit)| rows.row_weight(row) * (1.0 + top - fit).powi(power))
            .collect();
        let from = labels[random.pick(&odds)];
        space.split(&mut labels, from, moved as u32, &odds, random);
        labels
    }

    /// Tries starts until patience or the budget runs out, or exactly `count` of them.
    pub fn explore(
        &mut self,
        initial: &[f64],
        count: Option<usize>,
        seed: u64,
        report: &(dyn Fn(f64) + Sync),
    ) {
        let (mixture, rows, k) = (self.mixture, self.rows, self.mixture.k);
        let plain = Space::standardised(mixture, rows);
        let whitened = plain.whitened();
        let Some(at) = mixture.prepare(initial) else { return };
        let greedy = 2 + (k as f64).ln() as usize;
        let start = |search: &Self, index: usize| {
            let random = &mut Random::new(seed, index as u64);
            let other = whitened.as_ref().unwrap_or(&plain);
            let labels = match index % 8 {
                _ if index >= FEWEST_STARTS && index % 2 == 1 && !search.candidates.is_empty() => {
                    search.mutated(if random.below(2) == 0 { &plain } else { other }, random)
                }
                0 | 5 => plain.refined(k, plain.seeded(k, greedy, random)),
                1 => other.refined(k, other.seeded(k, greedy, random)),
                2 => [&plain, other][index / 8 % 2].seeded(k, 1, random),
                3 => other.concentric(k, random),
                4 if index / 8 % 2 == 1 => (0..rows.len()).map(|_| random.below(k) as u32).collect(),
                4 | 7 => other.refined(k, other.seeded(k, 0, random)),
                _ => [other, &plain][index / 8 % 2].seeded(k, 0, random),
            };
            // Doubt keeps a first M-step away from edges, but blurs clusters that lie far apart.
            let doubts = match index % 8 {
                0 => [NO_DOUBT, 0.02],
                _ if index >= FEWEST_STARTS && random.below(4) == 0 => [NO_DOUBT, 0.02],
                _ if index >= FEWEST_STARTS && random.below(2) == 0 => [1e-4, NO_DOUBT],
                _ => [0.02, NO_DOUBT],
            };
            let first_step = |doubt| mixture.first_step(rows, &at, &labels, doubt);
            first_step(doubts[0]).or_else(|_| first_step(doubts[1])).map(Start::from)
        };
        let (mut tried, mut since_best, mut work) = (0, 0, 0);
        // A row with missing cells has a small system of its own to solve.
        let gaps = if rows.overall().has_nan { rows.columns.len() } else { 1 };
        let pass = gaps * rows.len() * mixture.cost() * if mixture.needs_rows() { 8 } else { 1 } + 8000;
        while count.map_or(
            tried < FEWEST_STARTS || since_best < self.patience() && tried < MOST_STARTS && work < BUDGET,
            |count| tried < count,
        ) {
            let batch = match tried {
                // The first two set a goal for the rest.
                0 if self.inflation > 1.0 => 2,
                _ if tried < FEWEST_STARTS => FEWEST_STARTS - tried,
                _ => BATCH,
            }
            .min(count.map_or(usize::MAX, |count| count - tried));
            for (is_best, iterations) in self.run_all(batch, |search, index| start(search, tried + index)) {
                (since_best, work) = (if is_best { 0 } else { since_best + 1 }, work + iterations * pass);
            }
            tried += batch;
            report(self.candidates.first().map_or(f64::NAN, |best| best.run.value()));
        }
    }
}
