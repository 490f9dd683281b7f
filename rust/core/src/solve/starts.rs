//! Where searches begin, so that users never have to say.

use super::Problem;
use super::search::settled;
use crate::family::{Glance, Kind, Starts, Theta};
use crate::objective::{Model, Sample, Slot};
use crate::parallel;

/// The family's own starts, with the known parameters filled in.
pub fn family_starts(model: &Model, glance: &Glance, known: &[Option<f64>]) -> Starts {
    let mut starts = model.kernel.starts(glance, known);
    for start in &mut starts.list {
        start.resize(known.len(), 0.0);
        start.iter_mut().zip(known).for_each(|(value, known)| *value = known.unwrap_or(*value));
    }
    starts
}

/// With the scale free, the location has one mode unless the tails are heavier than Cauchy's.
pub fn has_several_locations(model: &Model) -> bool {
    let is_constrained = |kind: Kind, slot: &Slot| match slot {
        Slot::Known(source) if kind == Kind::Limit => source.get(0) < 1.0,
        slot => kind.is_width() && !matches!(slot, Slot::Free(None)),
    };
    let spec = model.spec();
    spec.redescending
        && spec.params.iter().zip(&model.slots).any(|(param, slot)| is_constrained(param.kind, slot))
}

/// Adds the starts that priors and several modes call for.
pub fn widened(mut starts: Starts, sample: &Sample, glance: &Glance, problem: &Problem) -> Starts {
    let (model, spec) = (&sample.model, sample.model.spec());
    let mut add = |start: Theta| {
        starts.list.insert(starts.always, start);
        starts.always += 1;
    };
    // A prior that disagrees with the data can hold a second mode.
    let priors = || model.slots.iter().enumerate().filter_map(|(index, slot)| Some((index, slot.prior()?)));
    let mut from_anchors = |held: &[(usize, f64)]| {
        let mut known = model.known();
        held.iter().for_each(|&(index, at)| known[index] = Some(problem.unknowns[index].clamp(at)));
        let start = family_starts(model, glance, &known).list.swap_remove(0);
        add(if known.contains(&None) { settled(problem, &start, held.iter().copied()) } else { start });
    };
    priors().for_each(|(index, prior)| prior.anchors.iter().for_each(|&at| from_anchors(&[(index, at)])));
    if priors().count() > 1 {
        from_anchors(&priors().map(|(index, prior)| (index, prior.anchors[0])).collect::<Vec<_>>());
    }
    if has_several_locations(model)
        && let Some(location) =
            spec.position(|kind| kind == Kind::Location).filter(|&at| model.slots[at].is_free())
    {
        let mut known = model.known();
        priors().for_each(|(index, prior)| known[index] = prior.anchors.first().copied());
        let base = repaired(problem, &family_starts(model, glance, &known).list[0], false);
        modes(problem, glance, base, location).into_iter().for_each(add);
    }
    starts
}

/// The best few rows as locations. Among many rows, a coarse scan picks stretches that a fine one then
/// covers.
fn modes(problem: &Problem, glance: &Glance, base: Theta, location: usize) -> Vec<Theta> {
    const KEPT: usize = 6;
    let mut points = glance.x.to_vec();
    points.sort_unstable_by(f64::total_cmp);
    let candidates = (1 << 26) / points.len().clamp(1 << 10, 1 << 20);
    let at = |row: usize| {
        let mut theta = base.clone();
        theta[location] = problem.unknowns[location].clamp(points[row]);
        theta
    };
    let peaks = |mut rows: Vec<usize>| {
        rows.sort_unstable();
        rows.dedup_by_key(|row| points[*row]);
        let values = parallel::collect(rows.len(), parallel::span(3 * points.len(), 1), |i| {
            problem.value(&at(rows[i]))
        });
        let width = problem.likelihood.unit(&base, location);
        // A close neighbour that is higher lies on the same hill.
        let is_overshadowed = |i: usize, j: usize| {
            values
                .get(j)
                .is_some_and(|&other| other > values[i] && (points[rows[i]] - points[rows[j]]).abs() < width)
        };
        let mut order: Vec<usize> = (0..rows.len())
            .filter(|&i| !is_overshadowed(i, i.wrapping_sub(1)) && !is_overshadowed(i, i + 1))
            .collect();
        order.sort_by(|&a, &b| values[b].total_cmp(&values[a]));
        order.iter().take(KEPT).map(|&i| rows[i]).collect::<Vec<_>>()
    };
    let stride = points.len().div_ceil(candidates);
    let mut best = peaks((stride / 2..points.len()).step_by(stride).collect());
    if stride > 1 {
        let around = |&row: &usize| {
            (row.saturating_sub(stride)..points.len().min(row + stride))
                .step_by((2 * KEPT * stride).div_ceil(candidates))
        };
        best = peaks(best.iter().flat_map(around).chain(best.iter().copied()).collect());
    }
    best.into_iter().map(at).collect()
}

/// Samples that share a location but not a width can hold a maximum at each sample's own estimate of it. This
/// adds the best three of at most `most` such estimates of parameter `index`. A sample without spread holds
/// only a spike.
pub fn with_rivals(
    problem: &Problem,
    start: &[f64],
    index: usize,
    estimates: &[Theta],
    most: usize,
) -> Starts {
    let has_spread = |theta: &&Theta| {
        theta
            .iter()
            .zip(&problem.unknowns)
            .all(|(&at, unknown)| at.is_finite() && !(at == 0.0 && unknown.kind.is_width()))
    };
    let mut rivals: Vec<f64> = estimates.iter().filter(has_spread).map(|theta| theta[index]).collect();
    rivals.retain(|&at| problem.unknowns[index].clamp(at) == at);
    rivals.sort_unstable_by(f64::total_cmp);
    let is_alone = problem.unknowns.iter().filter(|unknown| unknown.is_free()).count() == 1;
    let profile = |&at: &f64| {
        let mut theta = Theta::from(start);
        theta[index] = at;
        theta = if is_alone { theta } else { settled(problem, &theta, [(index, at)]) };
        Some((problem.value(&theta), theta)).filter(|(value, _)| value.is_finite())
    };
    let mut found: Vec<_> =
        rivals.iter().step_by(rivals.len().div_ceil(most).max(1)).filter_map(profile).collect();
    if is_tailed_scale(problem, index) && is_alone {
        let is_peak = |&at: &usize| {
            [at.wrapping_sub(1), at + 1]
                .into_iter()
                .filter_map(|near| found.get(near))
                .all(|near| near.0 <= found[at].0)
        };
        found = (0..found.len()).filter(is_peak).map(|at| found[at].clone()).collect();
    }
    found.sort_by(|a, b| b.0.total_cmp(&a.0));
    found.iter().take(3).fold(Starts::near(start), |starts, (_, theta)| starts.and(theta))
}

/// Whether the parameter is a scale whose misfit a heavy tail can take up. Its hills are broad.
fn is_tailed_scale(problem: &Problem, index: usize) -> bool {
    problem.unknowns[index].kind == Kind::Scale
        && problem.unknowns.iter().any(|unknown| unknown.kind.governs_tails())
}

/// What to try for tied parameter `index`: the samples' own `estimates`, or for such a scale a ladder through
/// and beyond them, and nothing if they are alike.
pub fn rivals_of(problem: &Problem, index: usize, estimates: &[Theta]) -> Vec<Theta> {
    const RUNGS: i32 = 8;
    if !is_tailed_scale(problem, index) {
        return estimates.to_vec();
    }
    let mut usable: Vec<&Theta> = estimates.iter().filter(|theta| theta[index].is_normal()).collect();
    usable.sort_by(|a, b| a[index].total_cmp(&b[index]));
    let skipped = usable.len() / 10;
    let ends = usable.get(skipped).zip(usable.iter().nth_back(skipped));
    let Some((low, high)) = ends.filter(|(low, high)| high[index] > 3.0 * low[index]) else {
        return Vec::new();
    };
    let rung = |rung: i32| {
        let mut theta = Theta::clone(if 2 * rung < RUNGS { low } else { high });
        theta[index] =
            low[index] * (2.0 * high[index] / low[index]).powf(f64::from(rung) / f64::from(RUNGS - 1));
        theta
    };
    (0..RUNGS).map(rung).collect()
}

/// The start moved within the bounds and off any end that a chart cannot leave. With `seek`, it is also
/// moved, one parameter at a time, until the objective is finite.
pub fn repaired(problem: &Problem, start: &[f64], seek: bool) -> Theta {
    let mut theta = Theta::from(start);
    let nudge = 0.5 / (problem.likelihood.weight() + 1.0);
    for (index, unknown) in problem.unknowns.iter().enumerate() {
        let ([low, high], [first, last]) = (unknown.bounds, unknown.kind.domain().ends);
        let is_reachable = |value: f64| {
            first < value && value < last
                || matches!(unknown.kind, Kind::Limit | Kind::Concentration)
                    && unknown.kind.domain().contains(value)
        };
        let value = unknown.clamp(theta[index]);
        let anchor = unknown.prior.as_ref().and_then(|prior| prior.anchors.first().copied());
        let is_excluded =
            |value| unknown.prior.as_ref().is_some_and(|prior| !prior.log_density(value).is_finite());
        if !unknown.is_free() || is_reachable(value) && !is_excluded(value) {
            theta[index] = if unknown.is_free() { value } else { low };
            continue;
        }
        let size = start
            .iter()
            .zip(&problem.unknowns)
            .find(|(at, other)| at.is_normal() && !other.kind.domain().ends[0].is_finite())
            .map_or(1.0, |(at, _)| at.abs());
        let fallback = match unknown.kind {
            Kind::Probability | Kind::Chance => value.clamp(nudge, 1.0 - nudge),
            Kind::Intensity => nudge,
            Kind::Scale | Kind::Deviation => size,
            Kind::Variance => size * size,
            Kind::TailIndex => 0.0,
            _ => 1.0,
        };
        let choices = anchor.into_iter().chain([
            fallback,
            low.midpoint(high),
            2.0 * low,
            0.5 * high,
            low + 1.0,
            high - 1.0,
        ]);
        theta[index] =
            choices.into_iter().find(|&at| low < at && at < high && is_reachable(at)).unwrap_or(fallback);
    }
    if !seek {
        return theta;
    }
    // A wider scale is the usual cure, so it goes first.
    let mut order: Vec<usize> = (0..theta.len()).filter(|&index| problem.unknowns[index].is_free()).collect();
    order.sort_by_key(|&index| !problem.unknowns[index].kind.is_width());
    let moved = |index: usize, u: f64| {
        let mut point = theta.clone();
        point[index] = problem.unknowns[index].clamp(problem.chart(&theta, index).advance(u));
        point
    };
    let moves = (-2..60).flat_map(|power| {
        order.iter().flat_map(move |&index| [(index, 2f64.powi(power)), (index, -2f64.powi(power))])
    });
    moves
        .map(|(index, u)| moved(index, u))
        .find(|point| problem.value(point).is_finite())
        .unwrap_or_else(|| theta.clone())
}
