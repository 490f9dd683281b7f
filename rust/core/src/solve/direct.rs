//! A search without derivatives, for a user's density whose maximum lies on a corner or against the end of
//! its support. Built-in families declare theirs, and never need it.

use super::newton::newton;
use super::{Climb, Halt, Options, Problem};
use crate::family::Theta;

/// Nelder and Mead's (1965) simplex, from one of the given `size` in chart coordinates until it has none.
fn simplex(problem: &Problem, start: &[f64], size: f64) -> (Theta, f64) {
    let charts = problem.charts(start);
    let place = |u: &[f64]| -> Theta {
        (0..u.len())
            .map(|i| charts[i].map_or(start[i], |chart| problem.unknowns[i].clamp(chart.advance(u[i]))))
            .collect()
    };
    let vertex = |u: Theta| (problem.value(&place(&u)), u);
    let axes = (0..start.len()).filter(|&i| charts[i].is_some()).map(Some).chain([None]);
    let mut vertices: Vec<(f64, Theta)> = axes
        .map(|axis| vertex((0..start.len()).map(|i| if Some(i) == axis { size } else { 0.0 }).collect()))
        .collect();
    let last = vertices.len() - 1;
    for _ in 0..500 * last {
        vertices.sort_by(|a, b| b.0.total_cmp(&a.0));
        let (best, worst) = (vertices[0].clone(), vertices[last].clone());
        if best.1.iter().zip(&worst.1).all(|(a, b)| (a - b).abs() < 1e-14) || best.0 == f64::INFINITY {
            break;
        }
        let centre = |i: usize| vertices[..last].iter().map(|vertex| vertex.1[i]).sum::<f64>() / last as f64;
        let beyond = |reach: f64| {
            vertex((0..start.len()).map(|i| centre(i) + reach * (centre(i) - worst.1[i])).collect())
        };
        let reflected = beyond(1.0);
        let next = match reflected.0 {
            value if value > best.0 => {
                Some(beyond(2.0)).filter(|expanded| expanded.0 > value).or(Some(reflected))
            }
            value if value > vertices[last - 1].0 => Some(reflected),
            value => Some(beyond(if value > worst.0 { 0.5 } else { -0.5 }))
                .filter(|contracted| contracted.0 > value.max(worst.0)),
        };
        match next {
            Some(next) => vertices[last] = next,
            None => vertices[1..].iter_mut().for_each(|old| {
                *old = vertex(old.1.iter().zip(&best.1).map(|(a, b)| a.midpoint(*b)).collect())
            }),
        }
    }
    let best = vertices.into_iter().max_by(|a, b| a.0.total_cmp(&b.0)).expect("a simplex has vertices");
    (place(&best.1), best.0)
}

/// The objective a short way to either side along one parameter.
pub fn beside(problem: &Problem, theta: &[f64], index: usize, distance: f64) -> [f64; 2] {
    let chart = problem.chart(theta, index);
    [-distance, distance].map(|u| {
        let mut point = Theta::from(theta);
        point[index] = chart.advance(u);
        problem.value(&point)
    })
}

pub fn is_at_wall(problem: &Problem, theta: &[f64], index: usize) -> bool {
    beside(problem, theta, index, 1e-7).contains(&f64::NEG_INFINITY)
}

/// Continues a stalled climb. The result is a maximum once fresh simplexes no longer improve on it.
pub fn finish(problem: &Problem, stalled: Climb, options: &Options) -> Climb {
    let (mut theta, mut value, mut idle) = (stalled.theta.clone(), stalled.value(), 0);
    for size in [0.1, -0.01, -0.1, 0.01].into_iter().cycle().take(24) {
        let found = simplex(problem, &theta, size);
        idle = if found.1 - value > 1e4 * problem.noise(value) { 0 } else { idle + 1 };
        (theta, value) = found;
        if idle == 2 || !value.is_finite() {
            break;
        }
    }
    let free = || (0..theta.len()).filter(|&index| problem.unknowns[index].is_free());
    // Near a regular maximum the objective is level; on a spike it is only rounding that stopped the rise.
    let is_spike = |&index: &usize| {
        let [before, after] = beside(problem, &theta, index, 1e-9);
        value == f64::INFINITY
            || before.max(after).is_finite() && before.max(after) < value - 1e-5 * problem.likelihood.weight()
    };
    if let Some(index) = free().find(is_spike) {
        return Climb {
            halt: Halt::Runaway { index, grows: theta[index] > stalled.theta[index] },
            ..stalled
        };
    }
    if idle < 2 {
        return stalled;
    }
    let held = free()
        .filter(|&index| is_at_wall(problem, &theta, index))
        .fold(problem.clone(), |held, index| held.confined(index, [theta[index]; 2]));
    let polished = newton(&held, theta.clone(), options);
    match polished.halt {
        Halt::Maximum if polished.value() >= value - problem.noise(value) => polished,
        Halt::Ridge | Halt::Runaway { .. } => polished,
        _ => Climb::at(&held, theta, Halt::Maximum),
    }
    .after(&stalled)
}

/// A runaway that only noise in the differences has ended: a parameter that has grown or shrunk by many
/// orders of magnitude, to where the objective no longer depends on it.
pub fn adrift(problem: &Problem, start: &[f64], climb: &Climb) -> Option<Halt> {
    let is_adrift = |&index: &usize| {
        let (unknown, at) = (&problem.unknowns[index], climb.theta[index]);
        let is_level = || {
            beside(problem, &climb.theta, index, 0.5)
                .iter()
                .any(|&near| near > climb.value() - 0.01 * problem.likelihood.weight().min(1.0))
        };
        !unknown.bounds.contains(&at)
            && (at / start[index]).abs().log10().abs() > 5.0
            && start[index] != 0.0
            && is_level()
    };
    let index = (0..start.len()).filter(|_| climb.halt == Halt::Maximum).find(is_adrift)?;
    Some(Halt::Runaway { index, grows: climb.theta[index] > start[index] })
}
