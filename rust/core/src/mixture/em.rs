//! Runs EM to an optimum, accelerated by quasi-Newton steps that never lower the objective.
//!
//! An EM step is the gradient times the inverse complete-data information. L-BFGS takes that as its initial
//! matrix and learns the correction (Jamshidian and Jennrich, 1997), so no step depends on the data's units.
//! The same model estimates the gain that is still to be had, which is the stopping rule.

use super::group::{Direction, Effort, Failure};
use super::{Mixture, Rows};
use crate::family::Kind;
use crate::linalg::inner;
use crate::simd::slices::add_scaled;
use std::collections::VecDeque;

const MEMORY: usize = 24;

#[derive(Clone, Copy)]
pub struct Plan<'p> {
    pub max_iter: usize,
    /// Zero never stops early.
    pub tol: f64,
    pub accelerate: bool,
    /// The run gives up when its pace leaves this value out of reach.
    pub goal: f64,
    pub on_iteration: Option<&'p (dyn Fn(f64) + Sync)>,
}

/// A θ to climb from, and what earlier runs have learned about the curvature there. A subsample that is
/// weighted to stand for all rows has nearly the same.
#[derive(Clone, Default)]
pub struct Start {
    pub theta: Vec<f64>,
    memory: VecDeque<Secant>,
}

impl From<Vec<f64>> for Start {
    fn from(theta: Vec<f64>) -> Self {
        Self { theta, memory: VecDeque::new() }
    }
}

#[derive(Clone)]
pub struct Run {
    pub end: Start,
    pub loglik: f64,
    /// The objective at the start and after each iteration.
    pub trace: Vec<f64>,
    pub has_converged: bool,
}

impl Run {
    pub fn value(&self) -> f64 {
        self.trace[self.trace.len() - 1]
    }
}

/// A θ, with the gradient and the EM step there. Those two are in linear coordinates.
struct Point {
    theta: Vec<f64>,
    loglik: f64,
    value: f64,
    gradient: Vec<f64>,
    next: Vec<f64>,
    step: Vec<f64>,
}

/// The changes of θ, the gradient and the EM step from one iteration to the next, the last two negated.
#[derive(Clone)]
struct Secant {
    moved: Vec<f64>,
    gradient: Vec<f64>,
    step: Vec<f64>,
    curvature: f64,
}

fn difference(a: &[f64], b: &[f64]) -> Vec<f64> {
    a.iter().zip(b).map(|(a, b)| a - b).collect()
}

/// The free directions in θ, and coordinates along them in which an infinite limit is zero.
pub struct Geometry {
    pub directions: Vec<Direction>,
    limits: Vec<usize>,
}

impl Geometry {
    pub fn of(mixture: &Mixture, theta: &[f64]) -> Self {
        let mut directions = Vec::new();
        mixture.weights.directions(theta, &[0], mixture.k, &mut directions);
        mixture.groups.iter().for_each(|group| group.directions(theta, &mut directions));
        let limits = directions
            .iter()
            .filter(|direction| direction.kind == Kind::Limit)
            .flat_map(|direction| direction.entries.iter().map(|entry| entry.0))
            .collect();
        Self { directions, limits }
    }

    /// Its own inverse.
    pub fn linear(&self, theta: &[f64]) -> Vec<f64> {
        let mut linear = theta.to_vec();
        self.limits.iter().for_each(|&entry| linear[entry] = 1.0 / linear[entry]);
        linear
    }

    /// The EM point plus whatever `jump` adds to the EM step, along free directions only. No parameter goes
    /// more than most of the way to an end of its range.
    fn leap(&self, from: &Point, jump: &[f64], reach: f64) -> Vec<f64> {
        let mut linear = self.linear(&from.next);
        for direction in &self.directions {
            let (lead, [low, high]) = (direction.entries[0].0, direction.kind.domain().ends);
            let change = (reach * jump[lead] - from.step[lead])
                .max(0.9 * (low - linear[lead]))
                .min(0.9 * (high - linear[lead]));
            let is_set_by_rows = direction.kind.is_support_end();
            direction
                .entries
                .iter()
                .filter(|_| !is_set_by_rows)
                .for_each(|&(entry, sign)| linear[entry] += sign * change);
        }
        self.linear(&linear)
    }
}

struct Climber<'c> {
    mixture: &'c Mixture,
    rows: &'c Rows<'c>,
    geometry: Geometry,
    effort: Effort,
    with_gradient: bool,
}

impl Climber<'_> {
    fn at(&self, theta: Vec<f64>) -> Result<Point, Failure> {
        let prepared = self.mixture.prepare(&theta).ok_or(Failure::Singular)?;
        let iteration = self.mixture.iterate(self.rows, &prepared, None, self.effort, self.with_gradient);
        let (next, value) = (iteration.next?, iteration.loglik + self.mixture.log_prior(&theta));
        let step = difference(&self.geometry.linear(&next), &self.geometry.linear(&theta));
        Ok(Point { theta, loglik: iteration.loglik, value, gradient: iteration.gradient, next, step })
    }
}

/// The two-loop recursion, in which the initial matrix is applied through the EM steps.
fn quasi_newton(point: &Point, memory: &VecDeque<Secant>) -> Vec<f64> {
    let (mut gradient, mut jump, mut shares) = (point.gradient.clone(), point.step.clone(), [0.0; MEMORY]);
    for (secant, share) in memory.iter().zip(&mut shares).rev() {
        *share = inner(&secant.moved, &gradient) / secant.curvature;
        add_scaled(&mut gradient, -*share, &secant.gradient);
        add_scaled(&mut jump, -*share, &secant.step);
    }
    for (secant, share) in memory.iter().zip(shares) {
        let back = inner(&secant.gradient, &jump) / secant.curvature;
        add_scaled(&mut jump, share - back, &secant.moved);
    }
    jump
}

/// Whether 30 more iterations at the pace of the last five would fall short of `goal`.
fn is_hopeless(trace: &[f64], goal: f64) -> bool {
    matches!(trace, [_, _, _, _, .., before, _, _, _, _, now] if now + 6.0 * (now - before) < goal)
}

pub fn run(mixture: &Mixture, rows: &Rows, start: Start, plan: &Plan) -> Result<Run, Failure> {
    let Start { theta: start, mut memory } = start;
    let effort = if plan.accelerate { Effort::Partial } else { Effort::Exact };
    let climber = Climber {
        mixture,
        rows,
        geometry: Geometry::of(mixture, &start),
        effort,
        with_gradient: plan.accelerate || plan.tol > 0.0,
    };
    let memory_size = MEMORY.min((1 << 20) / start.len() + 2);
    let mut point = climber.at(start)?;
    let mut trace = vec![point.value];
    let (mut last_gain, mut stretch, mut slowest, mut calm, mut idle) = (f64::INFINITY, 1.0, 1.0_f64, 0, 0);
    let has_converged = loop {
        let noise = 4e-15 * (point.value.abs() + rows.weight);
        let plain_gain =
            if climber.with_gradient { inner(&point.gradient, &point.step).abs() } else { f64::INFINITY };
        let mut jump = if plan.accelerate { quasi_newton(&point, &memory) } else { Vec::new() };
        let mut remaining = plain_gain / (1.0 - plain_gain / last_gain).max(0.0);
        if plan.accelerate {
            if !(inner(&point.gradient, &jump) > 0.0) {
                (jump, memory) = (point.step.clone(), VecDeque::new());
            }
            // The model may not have seen the slowest direction lately, so the worst ratio so far also
            // counts.
            let predicted = inner(&point.gradient, &jump).abs();
            slowest = (0.8 * slowest).max(predicted / plain_gain).max(4.0);
            remaining = 0.5 * predicted.max(slowest * plain_gain);
        }
        calm = if remaining < plan.tol { calm + 1 } else { 0 };
        if plan.tol > 0.0
            && (calm >= 2
                || plain_gain < 1e-4 * plan.tol * plan.tol.min(1e-3)
                || plan.accelerate && idle >= 12)
        {
            break true;
        }
        if trace.len() > plan.max_iter || is_hopeless(&trace, plan.goal) {
            break false;
        }

        // Far from an optimum, plain steps are both safer and about as fast.
        let may_leap =
            plan.accelerate && (!memory.is_empty() || stretch > 1.0) && plain_gain < 0.01 * rows.weight;
        let gains = |next: &Point| next.value >= point.value + 0.2 * plain_gain - noise;
        let leap = |reach: f64| climber.at(climber.geometry.leap(&point, &jump, reach)).ok().filter(gains);
        let leapt = if may_leap { leap(stretch).or_else(|| leap(0.3 * stretch)) } else { None };
        if may_leap && leapt.is_none() {
            (memory, stretch) = (VecDeque::new(), 1.0);
        }
        let next = leapt.map_or_else(|| climber.at(point.next.clone()), Ok)?;
        if plan.accelerate {
            let moved =
                difference(&climber.geometry.linear(&next.theta), &climber.geometry.linear(&point.theta));
            let gradient = difference(&point.gradient, &next.gradient);
            let curvature = inner(&moved, &gradient);
            // Where the objective does not bend down there is nothing to learn, and the step lengthens
            // instead.
            if curvature > 1e-4 * inner(&moved, &point.gradient).abs() {
                memory.drain(..(memory.len() + 1).saturating_sub(memory_size));
                memory.push_back(Secant {
                    moved,
                    gradient,
                    step: difference(&point.step, &next.step),
                    curvature,
                });
                stretch = 1.0;
            } else {
                stretch = (2.5 * stretch).min(1e6);
            }
        }
        idle = if next.value - point.value <= noise { idle + 1 } else { 0 };
        (point, last_gain) = (next, plain_gain);
        trace.push(point.value);
        plan.on_iteration.inspect(|report| report(point.value));
        crate::parallel::poll();
    };
    Ok(Run { end: Start { theta: point.theta, memory }, loglik: point.loglik, trace, has_converged })
}
