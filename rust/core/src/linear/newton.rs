//! Proximal Newton steps with a line search, on whichever model of the curvature is cheapest.

use super::objective::{Local, Objective, Point};
use super::step::{Limits, conjugate, constrained, inner};
use crate::data::key_of;
use crate::linalg::{cholesky, solve, submatrix};
use crate::simd::slices::add_scaled;
use crate::solve::Options;
use std::cmp::Reverse;

const DEFAULT_ITERATIONS: usize = 300;
/// With more coefficients than this, only those that an L1 prior might release enter the Hessian.
pub const MOST_DENSE: usize = 256;
/// The most coordinates that a Hessian may have: 200 MB of them.
pub const MOST_ACTIVE: usize = 5000;

#[derive(Clone, PartialEq)]
pub enum End {
    Maximum,
    Stopped,
    /// The objective keeps rising along this step.
    Runaway(Vec<f64>),
    /// This predictor takes its parameter to where the likelihood is unbounded, on some rows.
    Collapse(usize),
    Stalled,
    Infeasible,
}

#[derive(Clone)]
pub struct Ascent {
    pub point: Point,
    pub value: f64,
    /// The objective about the last point evaluated, if that has an exact Hessian.
    pub local: Option<Local>,
    pub end: End,
    pub trace: Vec<f64>,
}

/// Where the curvature comes from.
pub enum Curvature<'c> {
    /// The Hessian of all coordinates, in the same pass as the value.
    Dense,
    /// The Hessian of those that are off their corners, or about to be.
    Sparse,
    /// Products with the Hessian, which is never formed.
    Implicit,
    /// The Hessian of a sample of the rows, corrected by L-BFGS.
    Borrowed(&'c Objective<'c>),
}

impl Curvature<'_> {
    pub fn of(objective: &Objective) -> Self {
        let size = objective.size();
        let has_corners = || objective.entries().any(|entry| entry.limits().corner.is_some());
        let is_wide = size as f64 > 2.0 * objective.data.count || size > MOST_ACTIVE;
        let is_smooth = || {
            objective
                .entries()
                .all(|entry| entry.term.roughness() < 2 || entry.term.bounds()[0] == entry.term.bounds()[1])
        };
        match () {
            _ if size <= MOST_DENSE || objective.squares.is_some() => Self::Dense,
            _ if is_wide && is_smooth() && objective.data.remote.is_none() => Self::Implicit,
            _ if has_corners() || size > MOST_ACTIVE => Self::Sparse,
            _ => Self::Dense,
        }
    }
}

struct Climber<'c> {
    objective: &'c Objective<'c>,
    curvature: Curvature<'c>,
    /// For a borrowed Hessian: its factors, how far the climb has come since, and the secant pairs.
    factors: Vec<Vec<f64>>,
    travelled: f64,
    memory: Vec<(Vec<f64>, Vec<f64>)>,
}

fn movable(limits: &[Limits]) -> Vec<usize> {
    (0..limits.len()).filter(|&i| limits[i].bounds[0] < limits[i].bounds[1]).collect()
}

fn is_usable(local: &Local) -> bool {
    local.value.is_finite() && local.gradient.iter().chain(&local.information).all(|entry| entry.is_finite())
}

impl Climber<'_> {
    fn evaluate(&self, point: &Point, limits: &[Limits]) -> Local {
        self.objective.evaluate(
            point,
            if matches!(self.curvature, Curvature::Dense) { movable(limits) } else { Vec::new() },
        )
    }

    /// A step, and whether it is the undamped one.
    fn propose(&mut self, point: &Point, local: &mut Local, limits: &[Limits]) -> (Vec<f64>, bool) {
        match self.curvature {
            Curvature::Dense => self.dense(point, local, limits, false),
            Curvature::Sparse => {
                let pull = |i: usize| limits[i].pull(local.gradient[i]);
                let mut active: Vec<usize> = movable(limits).into_iter().filter(|&i| pull(i) > 0.0).collect();
                let (free, wanted) =
                    (active.iter().filter(|&&i| pull(i) == f64::INFINITY).count(), active.len());
                active.sort_by_cached_key(|&i| Reverse(key_of(pull(i))));
                active.truncate((free + free / 2 + 64).min(MOST_ACTIVE));
                active.sort_unstable();
                let is_complete = active.len() == wanted;
                self.objective.informed(point, local, active);
                // Others are about to join, so this step need not be the best.
                let (step, is_undamped) = self.dense(point, local, limits, !is_complete);
                (step, is_undamped && is_complete)
            }
            Curvature::Implicit => self.implicit(point, local, limits),
            Curvature::Borrowed(sample) => self.borrowed(sample, point, local, limits).unwrap_or_else(|| {
                self.curvature = Curvature::of(self.objective);
                *local = self.evaluate(point, limits);
                self.propose(point, local, limits)
            }),
        }
    }

    /// Each coordinate's curvature if the rows were as informative as the family's units say.
    fn typical_curvatures(&self, point: &Point) -> Vec<f64> {
        let (objective, mut typical) =
            (self.objective, vec![self.objective.data.weight; self.objective.size()]);
        for (index, basis, range) in objective.outputs() {
            let square = objective.stretch(&point.theta, index).powi(2);
            for (line, own) in typical[range].iter_mut().enumerate() {
                *own *= square
                    * if line < basis.leading {
                        basis.metric[line * basis.leading + line].max(1e-9)
                    } else {
                        1.0
                    };
            }
        }
        typical
    }

    fn dense(&self, point: &Point, local: &Local, limits: &[Limits], is_rough: bool) -> (Vec<f64>, bool) {
        let (mut places, count, mut damping): (Vec<usize>, _, f64) =
            ((0..local.active.len()).collect(), local.active.len(), 0.0);
        let (mut step, mut typical) = (vec![0.0; limits.len()], Vec::new());
        for attempt in 0..60 {
            let size = places.len();
            let mut matrix = submatrix(&local.information, count, &places);
            let own: Vec<Limits> = places.iter().map(|&at| limits[local.active[at]]).collect();
            for (i, &at) in places.iter().enumerate() {
                // A corner can hold a coordinate that the data leave flat. A proximal term does not move the
                // optimum.
                let entry = &mut matrix[i * size + i];
                *entry += if own[i].corner.is_some() { 1e-11 * entry.abs() + 1e-300 } else { 0.0 };
                *entry += typical.get(local.active[at]).map_or(0.0, |typical| 2.0 * damping * typical);
            }
            let mut factor = matrix.clone();
            if cholesky(&mut factor, size, 1e-14) {
                let mut moves: Vec<f64> = places.iter().map(|&at| local.gradient[local.active[at]]).collect();
                if own.iter().any(|limits| limits.is_rough()) {
                    moves = constrained(&matrix, &moves, &own, is_rough)
                } else {
                    solve(&factor, &mut moves)
                }
                places.iter().zip(moves).for_each(|(&at, moved)| step[local.active[at]] = moved);
                break;
            }
            // The curvature along a coordinate that is pressed against its limit does not matter.
            places.retain(|&at| limits[local.active[at]].pull(local.gradient[local.active[at]]) > 0.0);
            if attempt > 0 || places.len() == size {
                (typical, damping) = (self.typical_curvatures(point), (4.0 * damping).max(1e-10));
            }
        }
        (step, damping == 0.0)
    }

    fn implicit(&self, point: &Point, local: &Local, limits: &[Limits]) -> (Vec<f64>, bool) {
        let (objective, mut diagonal) = (self.objective, self.typical_curvatures(point));
        // With fewer rows than coefficients the data add only a few directions to the priors' diagonal.
        let is_wide = objective.data.count < objective.size() as f64;
        for (i, own) in diagonal.iter_mut().enumerate() {
            let is_held =
                limits[i].bounds[0] == limits[i].bounds[1] || limits[i].pull(local.gradient[i]) == 0.0;
            *own = match local.stiffness[i] {
                _ if is_held => f64::INFINITY,
                stiffness if is_wide && stiffness > 0.0 => stiffness,
                stiffness => *own + stiffness.max(0.0),
            };
        }
        let times = |direction: &[f64]| {
            let mut product = objective.likelihood(point, &[], Some(direction.to_vec())).gradient;
            product
                .iter_mut()
                .zip(direction.iter().zip(&local.stiffness))
                .for_each(|(sum, (moved, stiffness))| *sum += moved * stiffness);
            product
        };
        let is_quadratic = objective.regression.is_least_squares(objective.data);
        let (mut step, is_concave) = conjugate(
            times,
            &local.gradient,
            &diagonal,
            [if is_quadratic { 1e-10 } else { 1e-6 }, 1e-16 * objective.data.weight],
        );
        step.iter_mut()
            .zip(limits)
            .for_each(|(moved, limits)| *moved = moved.clamp(limits.bounds[0], limits.bounds[1]));
        (step, is_concave)
    }

    fn borrowed(
        &mut self,
        sample: &Objective,
        point: &Point,
        local: &Local,
        limits: &[Limits],
    ) -> Option<(Vec<f64>, bool)> {
        // Each class has a block of its own. Leaving out those between classes costs a few more steps.
        let (active, classes) = (movable(limits), sample.regression.classes);
        let blocks = || active.chunks(active.len().div_ceil(classes).max(1));
        if self.travelled > 0.3 {
            (self.factors, self.travelled) =
                (blocks().map(|block| sample.evaluate(point, block.into()).information).collect(), 0.0);
            self.memory.clear();
            self.factors
                .iter_mut()
                .zip(blocks())
                .all(|(factor, block)| cholesky(factor, block.len(), 1e-9))
                .then_some(())?;
        }
        (self.memory.len() < 100).then_some(())?;
        let (mut step, mut shares) = (local.gradient.clone(), Vec::new());
        for (moved, change) in self.memory.iter().rev() {
            shares.push(inner(moved, &step) / inner(moved, change));
            add_scaled(&mut step, -shares[shares.len() - 1], change);
        }
        let mut moves: Vec<f64> = active.iter().map(|&i| step[i]).collect();
        let count = moves.len() / classes;
        moves.chunks_mut(count.max(1)).zip(&self.factors).for_each(|(moves, factor)| solve(factor, moves));
        // The classes share their priors, so the sum of a term over them is at its best from the start.
        for line in (0..count).filter(|_| classes > 1) {
            let mean = moves[line..].iter().step_by(count).sum::<f64>() / classes as f64;
            moves[line..].iter_mut().step_by(count).for_each(|moved| *moved -= mean);
        }
        step.fill(0.0);
        active.iter().zip(moves).for_each(|(&i, moved)| step[i] = moved);
        for ((moved, change), share) in self.memory.iter().zip(shares.iter().rev()) {
            let back = inner(change, &step) / inner(moved, change);
            add_scaled(&mut step, share - back, moved);
        }
        Some((step, true))
    }

    fn remember(&mut self, step: &[f64], length: f64, before: &Local, after: &Local) {
        if let Curvature::Borrowed(_) = self.curvature {
            let change: Vec<f64> = before.gradient.iter().zip(&after.gradient).map(|(a, b)| a - b).collect();
            self.travelled += length;
            if inner(step, &change) > 0.0 {
                self.memory.push((step.to_vec(), change));
            } else {
                self.travelled = f64::INFINITY;
            }
        }
    }

    /// Whether a step moves only coefficients without a prior, so that nothing will stop it.
    fn is_unchecked(&self, step: &[f64]) -> bool {
        let (mut moves, count) = ([0.0; 2], self.objective.coefficients());
        for (entry, moved) in self.objective.entries().zip(self.objective.unwhitened(&step[..count])) {
            moves[usize::from(entry.term.roughness() > 0)] += moved.abs();
        }
        moves[1] <= 1e-3 * (moves[0] + step[count..].iter().map(|u| u.abs()).sum::<f64>())
    }
}

pub fn climb(objective: &Objective, curvature: Curvature, mut point: Point, options: &Options) -> Ascent {
    let mut climber =
        Climber { objective, curvature, factors: Vec::new(), travelled: f64::INFINITY, memory: Vec::new() };
    let (data, mut limits) = (objective.data, objective.limits(&point));
    let mut local = climber.evaluate(&point, &limits);
    let (mut trace, mut travelled) = (vec![local.value], vec![0.0; limits.len()]);
    let (mut radius, mut last_length, mut idle) =
        (if objective.squares.is_some() { 1e9 } else { 4.0 }, f64::INFINITY, 0);
    let end = 'climb: loop {
        if !is_usable(&local) {
            break End::Infeasible;
        }
        let (step, is_undamped) = climber.propose(&point, &mut local, &limits);
        let penalties: f64 = limits
            .iter()
            .zip(&step)
            .map(|(limits, &moved)| limits.penalty(moved) - limits.penalty(0.0))
            .sum();
        let (rise, length) =
            (inner(&local.gradient, &step) - penalties, objective.length(&point.theta, &step));
        let (noise, is_flat) =
            (objective.noise(&point, local.value), rise < 1e-4 * length * length * data.weight);
        // An exact Newton step leaves an error of about its square.
        let is_exact = matches!(climber.curvature, Curvature::Dense | Curvature::Sparse);
        let is_short = length < if is_exact { 3e-6 } else { 1e-8 } && rise < 1e-9 * data.weight;
        let is_rounding = rise <= noise
            && (objective.squares.is_some() && !is_flat
                || (is_exact || length < 1e-6) && length < 1e-2 && length > 0.25 * last_length);
        if is_undamped
            && (is_short || is_rounding || options.tol.is_some_and(|tol| 0.5 * rise < tol && !is_flat))
        {
            if objective.barrier == 0.0 && (is_short || is_rounding) {
                (point, local.value) = (objective.moved(&point, &limits, &step), local.value + 0.5 * rise);
            }
            break End::Maximum;
        }
        // Towards a maximum Newton's steps shrink fast. Towards infinity they keep their length as the gain
        // fades.
        let is_fading =
            is_flat && rise < noise.max(1e-8 * data.weight / data.count) && length > 0.3 * last_length;
        idle = if is_fading && climber.is_unchecked(&step) { idle + 1 } else { 0 };
        match options.max_iter {
            Some(limit) if trace.len() > limit => break End::Stopped,
            _ if idle == 3 => break End::Runaway(if is_undamped { step } else { travelled.clone() }),
            _ if trace.len() > DEFAULT_ITERATIONS || !rise.is_finite() => break End::Stalled,
            _ => crate::parallel::poll(),
        }

        let longest_scalar =
            step.iter().skip(objective.coefficients()).fold(0.0, |most, u| u.abs().max(most));
        let mut reach = (radius / length).min(2.0 / longest_scalar).min(1.0);
        let first_reach = reach;
        let (next, next_limits, next_local, taken) = loop {
            let taken: Vec<f64> = step.iter().map(|moved| reach * moved).collect();
            let next = objective.moved(&point, &limits, &taken);
            let next_limits = objective.limits(&next);
            let next_local = climber.evaluate(&next, &next_limits);
            if is_usable(&next_local) && next_local.value >= local.value + 1e-2 * reach * rise - noise {
                break (next, next_limits, next_local, taken);
            }
            reach *= 0.3;
            if reach < 1e-12 * first_reach {
                break 'climb End::Stalled;
            }
        };
        radius = if reach < first_reach { 2.0 * reach * length } else { radius.max(4.0 * reach * length) };
        climber.remember(&taken, reach * length, &local, &next_local);
        add_scaled(&mut travelled, 1.0, &taken);
        trace.push(next_local.value);
        (point, limits, local, last_length) = (next, next_limits, next_local, length);
    };
    let is_far = travelled.iter().skip(objective.coefficients()).any(|u| u.abs() > 12.0)
        || objective.length(&point.theta, &travelled) > 1e3;
    let end = if end == End::Stalled && is_far && climber.is_unchecked(&travelled) {
        End::Runaway(travelled)
    } else {
        end
    };
    Ascent {
        point,
        value: local.value,
        local: Some(local).filter(|local| !local.active.is_empty()),
        end,
        trace,
    }
}
