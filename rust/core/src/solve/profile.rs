//! Profile-likelihood intervals for one parameter.

use super::fit::LARGE;
use super::search::best_of;
use super::starts::{family_starts, widened};
use super::{Options, Problem, repaired};
use crate::family::{Kind, Starts, Theta};
use crate::objective::Sample;

/// The values of parameter `index` at which the objective, maximised over the others, has fallen by `drop`.
/// Where it never falls that far, the end of the parameter's range.
pub fn profile_interval(sample: &Sample, best: &[f64], index: usize, stderr: f64, drop: f64) -> [f64; 2] {
    let problem = Problem::of_sample(sample);
    // Under a prior the other parameters can have a second mode, which takes over away from the estimate.
    let mut starts = Starts::near(best).or(best);
    if sample.model.has_priors()
        && sample.stand_in.is_none()
        && (sample.summary.is_some() || sample.len() <= LARGE)
    {
        let glance = sample.glance();
        let others =
            widened(family_starts(&sample.model, &glance, &sample.model.known()), sample, &glance, &problem);
        starts = others.list.iter().take(others.always).fold(starts, |starts, start| starts.and(start));
    }
    [0, 1].map(|side| profile_end(&problem, &starts, index, stderr, drop, side))
}

/// The first of `starts` is the estimate.
pub fn profile_end(
    problem: &Problem,
    starts: &Starts,
    index: usize,
    stderr: f64,
    drop: f64,
    side: usize,
) -> f64 {
    let best = &starts.list[0][..];
    let (unknown, peak) = (&problem.unknowns[index], problem.value(best));
    let turn = [best[index] - std::f64::consts::PI, best[index] + std::f64::consts::PI];
    let bound = if unknown.kind == Kind::Angle { unknown.clamp(turn[side]) } else { unknown.bounds[side] };
    if best[index] == bound {
        return bound;
    }
    // The root of the fall is nearly linear in the parameter, and zero at the end sought.
    let excess = |at: f64, near: &[f64]| {
        let mut starts = starts.clone();
        starts.list[0] = near.into();
        let climb = best_of(&problem.confined(index, [at; 2]), &starts, &Options::default());
        let fall = peak - climb.value();
        (if fall.is_nan() { f64::INFINITY } else { fall.max(0.0).sqrt() - drop.sqrt() }, climb.theta)
    };

    let chart = Some(problem.chart(best, index)).filter(|chart| !chart.is_stuck());
    let chart = chart.unwrap_or_else(|| problem.chart(&repaired(problem, best, false), index));
    let wald = (2.0 * drop).sqrt() * stderr / chart.seed().first.abs();
    let mut u = if wald.is_normal() { wald.min(1.0) } else { 0.1 }
        * if chart.rises() == (side == 1) { 1.0 } else { -1.0 };
    let mut inside = (best[index], -drop.sqrt(), Theta::from(best));
    let mut outside = loop {
        let at = if u.abs() < chart.distance(bound).abs() { chart.advance(u) } else { bound };
        if !unknown.kind.domain().contains(at) || u.abs() > 1e9 {
            return bound;
        }
        let (value, theta) = excess(at, &inside.2);
        if value > 0.0 {
            break (at, value);
        }
        if at == bound {
            return bound;
        }
        (inside, u) = ((at, value, theta), u * if u.abs() < 1e3 { 1.6 } else { 10.0 });
    };

    // The Illinois method, in the reciprocal for a parameter that may be infinite.
    let linear = |at: f64| if unknown.kind == Kind::Limit { 1.0 / at } else { at };
    let mut last_side = 0;
    for _ in 0..200 {
        let share = if outside.1.is_finite() { inside.1 / (inside.1 - outside.1) } else { 0.5 };
        let at = linear(linear(inside.0) + share * (linear(outside.0) - linear(inside.0)));
        let (value, theta) = excess(at, &inside.2);
        if value.abs() < 1e-9 || at == inside.0 || at == outside.0 {
            return at;
        }
        if value > 0.0 {
            inside.1 *= if last_side > 0 { 0.5 } else { 1.0 };
            (outside, last_side) = ((at, value), 1);
        } else {
            outside.1 *= if last_side < 0 { 0.5 } else { 1.0 };
            (inside, last_side) = ((at, value, theta), -1);
        }
    }
    inside.0
}
