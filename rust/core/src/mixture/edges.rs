//! Moves that EM cannot make: onto an edge, off one, and past the end of a component's support.

use super::em::{Geometry, Plan, Run, Start, run};
use super::group::Failure;
use super::{Mixture, Rows};
use crate::family::Kind;

/// θ with each probability, rate or reciprocal limit moved by `change(kind, distance to its nearer end)`,
/// inwards.
fn moved(mixture: &Mixture, theta: &[f64], change: impl Fn(Kind, f64) -> f64) -> Option<Vec<f64>> {
    let geometry = mixture.has_edges().then(|| Geometry::of(mixture, theta))?;
    let (mut linear, mut has_changed) = (geometry.linear(theta), false);
    let has_edges = |kind| matches!(kind, Kind::Probability | Kind::Chance | Kind::Intensity | Kind::Limit);
    for direction in geometry.directions.iter().filter(|direction| has_edges(direction.kind)) {
        let at = linear[direction.entries[0].0];
        let is_high = at > 0.5 && direction.kind.domain().ends[1] == 1.0;
        let change = if is_high { -change(direction.kind, 1.0 - at) } else { change(direction.kind, at) };
        direction.entries.iter().for_each(|&(entry, sign)| linear[entry] += sign * change);
        has_changed |= change != 0.0;
    }
    has_changed.then(|| geometry.linear(&linear))
}

/// The ends that EM only creeps towards: a weight, probability or rate of zero, or an infinite limit. Those
/// that are less than `share` of a row away are reached.
pub fn snapped(mixture: &Mixture, rows: &Rows, theta: &[f64], share: f64) -> Option<Vec<f64>> {
    moved(mixture, theta, |_, gap| if gap < share / rows.weight.max(1.0) { -gap } else { 0.0 })
}

/// An estimate from `count` rows, off the zeros that further rows may refute and EM could never leave.
pub fn lifted(mixture: &Mixture, count: usize, theta: &[f64]) -> Option<Vec<f64>> {
    let least = 0.01 / (count + theta.len()) as f64;
    moved(mixture, theta, |kind, gap| if kind == Kind::Limit { 0.0 } else { (least - gap).max(0.0) })
}

/// A better θ with some estimated ends of support moved to other rows. A row outside a component has no
/// responsibility there, so EM alone never widens one.
fn with_better_ends(mixture: &Mixture, rows: &Rows, theta: &[f64]) -> Option<Vec<f64>> {
    let ends: Vec<_> = mixture.groups.iter().flat_map(|group| group.support_ends()).collect();
    let value = |theta: &[f64]| mixture.loglik(rows, theta) + mixture.log_prior(theta);
    let before = (!ends.is_empty()).then(|| value(theta))?;
    let (mut best, mut highest) = (theta.to_vec(), before);
    for (entries, column) in ends {
        let mut points = rows.columns[column].to_vec();
        points.retain(|point| point.is_finite());
        points.sort_unstable_by(f64::total_cmp);
        points.dedup();
        let (base, rank) = (best.clone(), points.partition_point(|&point| point < best[entries[0]]));
        let strides = std::iter::successors(Some(1), |stride| Some(stride + 1 + stride / 3))
            .take_while(|&stride| stride < 2 * points.len());
        for rank in
            strides.flat_map(|stride| [rank.saturating_sub(stride), (rank + stride).min(points.len() - 1)])
        {
            let mut trial = base.clone();
            entries.iter().for_each(|&entry| trial[entry] = points[rank]);
            let value = value(&trial);
            if value > highest && value.is_finite() {
                (best, highest) = (trial, value);
            }
        }
    }
    (highest > before + 1e-9 * rows.weight).then_some(best)
}

/// EM, and moves of the ends of support, in turn until neither gains.
pub fn run_with_ends(mixture: &Mixture, rows: &Rows, start: Start, plan: &Plan) -> Result<Run, Failure> {
    let mut best = run(mixture, rows, start, plan)?;
    while best.has_converged
        && best.trace.len() < plan.max_iter.saturating_mul(4)
        && let Some(wider) = with_better_ends(mixture, rows, &best.end.theta)
        && let Ok(next) = run(mixture, rows, wider.into(), plan)
        && next.value() > best.value()
    {
        best = Run { trace: [best.trace, next.trace.clone()].concat(), ..next };
    }
    Ok(best)
}
