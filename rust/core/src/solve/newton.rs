//! Newton's method in a trust region, within bounds, for a smooth objective.

use super::trust_region::{self, Step};
use super::{Options, Problem};
use crate::family::{Taylor, Theta};
use crate::linalg::repeated;
use crate::objective::Charts;
use smallvec::SmallVec;

const DEFAULT_ITERATIONS: usize = 300;
const LARGEST_RADIUS: f64 = 1e12;
/// A Newton step this short leaves an error of about its square.
pub const FINAL_STEP: f64 = 1e-6;
/// Below this curvature a maximum may be a ridge.
pub const WEAK_CURVATURE: f64 = 1e-3;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Halt {
    /// A verified maximum, perhaps on bounds.
    Maximum,
    /// The caller's own limit on iterations was reached.
    Stopped,
    /// The objective keeps rising as a parameter grows or shrinks.
    Runaway {
        index: usize,
        grows: bool,
    },
    /// The objective is flat in some direction.
    Ridge,
    Stalled,
    /// The objective is not finite at the start.
    Infeasible,
}

#[derive(Clone)]
pub struct Climb {
    pub theta: Theta,
    pub charts: Charts,
    pub taylor: Taylor,
    pub halt: Halt,
    /// The objective at the start and after each iteration.
    pub trace: SmallVec<f64, 12>,
}

impl Climb {
    pub fn at(problem: &Problem, theta: Theta, halt: Halt) -> Self {
        let charts = problem.charts(&theta);
        let taylor = problem.taylor(&theta, &charts);
        Self { trace: [taylor.value].into(), theta, charts, taylor, halt }
    }

    pub fn value(&self) -> f64 {
        self.taylor.value
    }

    pub fn iterations(&self) -> usize {
        self.trace.len() - 1
    }

    /// This climb as the continuation of an earlier one.
    pub fn after(mut self, earlier: &Self) -> Self {
        self.trace.insert_from_slice_copy(0, &earlier.trace[..earlier.iterations()]);
        self
    }

    fn is_usable(&self) -> bool {
        let size = self.theta.len();
        let is_finite =
            |i: usize| self.taylor.gradient[i].is_finite() && self.taylor.hessian[i * size + i].is_finite();
        self.value().is_finite() && (0..size).all(|i| self.charts[i].is_none() || is_finite(i))
    }

    /// The bound that parameter `index` meets when its coordinate moves with the sign of `direction`.
    fn bound_towards(&self, problem: &Problem, index: usize, direction: f64) -> f64 {
        let rises = self.charts[index].is_some_and(|chart| chart.rises());
        problem.unknowns[index].bounds[usize::from((direction > 0.0) == rises)]
    }

    /// A step for the parameters that are neither pressed against a bound nor as close as rounding allows.
    fn propose(&self, problem: &Problem, radius: f64) -> Step {
        let is_blocked =
            |index: usize, direction: f64| self.bound_towards(problem, index, direction) == self.theta[index];
        let mut moving: SmallVec<usize, 4> = (0..self.theta.len())
            .filter(|&i| self.charts[i].is_some() && !is_blocked(i, self.taylor.gradient[i]))
            .collect();
        loop {
            let step = trust_region::step(&self.taylor, &moving, radius, problem.likelihood.precision());
            let is_rounded_away = |i: usize| {
                step.u[i].abs() > 1e-12
                    && self.charts[i].is_some_and(|chart| chart.advance(step.u[i]) == self.theta[i])
            };
            match moving
                .iter()
                .position(|&i| step.u[i] != 0.0 && (is_blocked(i, step.u[i]) || is_rounded_away(i)))
            {
                Some(position) => moving.remove(position),
                None => return step,
            };
        }
    }

    /// The point `reach` times along `u`, or where the way there meets a bound, and the multiple reached.
    fn along(&self, problem: &Problem, u: &[f64], mut reach: f64) -> (Theta, f64) {
        let mut met = None;
        for (index, chart) in self.charts.iter().enumerate() {
            let bound = self.bound_towards(problem, index, u[index]);
            if let Some(chart) = chart
                && u[index] != 0.0
                && let room = chart.distance(bound) / u[index]
                && room <= reach
            {
                (reach, met) = (room, Some((index, bound)));
            }
        }
        let moved = |i: usize| {
            self.charts[i]
                .map_or(self.theta[i], |chart| problem.unknowns[i].clamp(chart.advance(reach * u[i])))
        };
        let mut theta: Theta = (0..u.len()).map(moved).collect();
        met.into_iter().for_each(|(index, bound)| theta[index] = bound);
        (theta, reach)
    }

    fn steepest_curvature(&self) -> f64 {
        let size = self.theta.len();
        (0..size)
            .filter(|&i| self.charts[i].is_some())
            .map(|i| self.taylor.hessian[i * size + i].abs())
            .fold(0.0, f64::max)
    }

    /// What the objective loses when a parameter moves to the next double. Gaps between doubles make false
    /// peaks of about this height on a ridge.
    fn graininess(&self) -> f64 {
        let size = self.theta.len();
        let loss = |i: usize| {
            Some(
                self.taylor.hessian[i * size + i].abs()
                    * self.charts[i]?.distance(self.theta[i].next_up()).powi(2),
            )
        };
        (0..size).filter_map(loss).filter(|loss| loss.is_finite()).fold(0.0, f64::max)
    }

    fn predicted_gain(&self, u: &[f64], reach: f64) -> f64 {
        let moving = || (0..u.len()).filter(|&i| u[i] != 0.0);
        let bend = |i: usize| moving().map(|j| self.taylor.hessian[i * u.len() + j] * u[j]).sum::<f64>();
        moving().map(|i| reach * u[i] * (self.taylor.gradient[i] + 0.5 * reach * bend(i))).sum()
    }
}

fn longest(u: &[f64]) -> (usize, f64) {
    u.iter()
        .map(|u| u.abs())
        .enumerate()
        .fold((0, 0.0), |best, next| if next.1 > best.1 { next } else { best })
}

pub fn newton(problem: &Problem, start: Theta, options: &Options) -> Climb {
    let mut climb = Climb::at(problem, start, Halt::Infeasible);
    if !climb.is_usable() {
        return climb;
    }
    let final_step = if problem.likelihood.weight() > 1e5 { 20.0 * FINAL_STEP } else { FINAL_STEP };
    let mut travelled: Theta = repeated(0.0, climb.theta.len());
    let (mut radius, mut last_length, mut flat_steps, mut rejections) = (1.0, 0.0, 0, 0);
    let (halt, is_suspect) = loop {
        let Step { u, curvature } = climb.propose(problem, radius);
        let (gain, noise, length) =
            (climb.predicted_gain(&u, 1.0), problem.noise(climb.value()), longest(&u).1);
        // Rounding a row or a parameter moves each term by its slope, which is large in a very narrow family.
        let noise = noise + 4e-16 * (climb.steepest_curvature() * problem.likelihood.weight()).sqrt();
        // On a curved ridge the least curvature vanishes only as the climb arrives, so a weak one needs a
        // closer look.
        let is_weak = curvature
            .is_some_and(|curvature| curvature < WEAK_CURVATURE * problem.likelihood.weight().min(1.0));
        let (theta, reach) = climb.along(problem, &u, 1.0);
        let is_close = length < final_step && !is_weak && gain < 1e-9 * problem.likelihood.weight()
            || gain <= noise
                && if is_weak { length.max(last_length) < 1e-5 } else { length < 1e-3 }
                && flat_steps > 0;
        if let Some(curvature) = curvature
            && (is_close || options.tol.is_some_and(|tol| gain < tol && length < 0.1))
        {
            // With less curvature, a standard error would be thousands of times the scale of any real change.
            let unit = problem.likelihood.weight().min(1.0);
            if curvature < (4.0 * noise).max(1e-7 * unit).max((64.0 * climb.graininess()).min(0.05 * unit)) {
                break (Halt::Ridge, true);
            }
            if length < final_step && reach == 1.0 {
                (climb.theta, climb.taylor.value) = (theta, climb.value() + gain);
            }
            break (Halt::Maximum, false);
        }
        flat_steps = if gain <= noise { flat_steps + 1 } else { 0 };
        match options.max_iter {
            Some(limit) if climb.iterations() >= limit => break (Halt::Stopped, false),
            _ if flat_steps > 4 || climb.iterations() >= DEFAULT_ITERATIONS || rejections > 60 => {
                // A climb that meets a corner or a wall still has a slope, and one that wanders on a ridge
                // has none.
                let is_level =
                    (is_weak || curvature.is_none()) && gain < 1e-4 * length * problem.likelihood.weight();
                break (
                    if is_level || flat_steps > 4 && radius >= 1e-3 { Halt::Ridge } else { Halt::Stalled },
                    true,
                );
            }
            _ => crate::parallel::poll(),
        }

        let mut next = Climb::at(problem, theta, Halt::Stalled);
        let is_new_end =
            next.charts.iter().zip(&climb.charts).any(|(new, old)| new.is_none() && old.is_some());
        let (gained, expected) = (next.value() - climb.value(), climb.predicted_gain(&u, reach));
        if !next.is_usable() || is_new_end || gained < 0.01 * expected - noise {
            (radius, rejections) = (0.25 * reach * length, rejections + 1);
            continue;
        }
        let mut reach = reach;
        if curvature.is_some() && gained > 1.2 * expected + 1e3 * noise && climb.iterations() >= 3 {
            // Against an exponential wall Newton's steps never lengthen, so they are doubled while that pays.
            let mut best = (next.theta.clone(), reach, next.value());
            while let (theta, further) = climb.along(problem, &u, 2.0 * best.1)
                && further * length < 16.0
                && let value = problem.value(&theta)
                && value > best.2
            {
                best = (theta, further, value);
            }
            if best.1 > reach
                && let further = Climb::at(problem, best.0, Halt::Stalled)
                && further.is_usable()
            {
                (next, reach) = (further, best.1);
            }
        }
        if gained < 0.25 * expected - noise {
            radius = 0.5 * reach * length;
        } else if curvature.is_none() && gained > 0.6 * expected {
            radius = LARGEST_RADIUS.min(2.5 * radius);
        }
        travelled.iter_mut().zip(&u).for_each(|(sum, u)| *sum += reach * u);
        climb.trace.push(next.value());
        (climb, last_length, rejections) = (Climb { trace: climb.trace, ..next }, reach * length, 0);
    };
    let (index, distance) = longest(&travelled);
    let grows = climb
        .charts
        .get(index)
        .copied()
        .flatten()
        .is_some_and(|chart| chart.rises() == (travelled[index] > 0.0));
    climb.halt = if is_suspect && distance > 8.0 { Halt::Runaway { index, grows } } else { halt };
    climb
}
