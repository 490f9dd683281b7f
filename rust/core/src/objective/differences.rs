//! Numerical derivatives, for densities that users write themselves.

use super::Chart;
use crate::family::{Taylor, Theta};

/// The relative error to expect in a differenced Hessian.
pub const PRECISION: f64 = 1e-6;

/// Two coordinates to either side of zero (or to one side, next to a wall) and the values there.
struct Probe {
    steps: [f64; 2],
    values: [f64; 2],
}

/// Shrinks the step until the second difference is about 1e-8 for each unit of weight.
fn probe(value_at: &impl Fn(f64) -> f64, chart: &Chart, centre: f64, weight: f64) -> Probe {
    let mut size = 1e-4;
    loop {
        // The parameter is rounded, so the steps really taken are measured.
        let take = |sides: [f64; 2]| {
            let points = sides.map(|side| chart.advance(side * size));
            Probe { steps: points.map(|point| chart.distance(point)), values: points.map(value_at) }
        };
        let mut probe = take([1.0, -1.0]);
        if size < 1e-6 && probe.values.iter().any(|value| !value.is_finite()) {
            probe = take(if probe.values[0].is_finite() { [1.0, 2.0] } else { [-1.0, -2.0] });
            return probe;
        }
        let bend = (probe.values[0] + probe.values[1] - 2.0 * centre).abs() / weight;
        let is_finest = size < 1e-9 || chart.advance(0.01 * size) == chart.advance(0.0);
        if bend < 1e-6 || is_finest {
            return probe;
        }
        size *= 0.1;
    }
}

pub fn taylor(value: impl Fn(&[f64]) -> f64, theta: &[f64], charts: &[Option<Chart>], weight: f64) -> Taylor {
    let size = theta.len();
    let mut taylor = Taylor { value: value(theta), ..Taylor::zero(size) };
    if !taylor.value.is_finite() {
        return taylor;
    }
    let moved = |changes: &[(usize, f64)]| {
        let mut point = Theta::from(theta);
        changes.iter().for_each(|&(index, to)| point[index] = to);
        value(&point)
    };
    let mut probes: Vec<(usize, &Chart, Probe)> = Vec::new();
    for (i, chart) in charts.iter().enumerate().filter_map(|(i, chart)| Some((i, chart.as_ref()?))) {
        let own = probe(&|to| moved(&[(i, to)]), chart, taylor.value, weight);
        let ([a, b], slopes) =
            (own.steps, [0, 1].map(|side| (own.values[side] - taylor.value) / own.steps[side]));
        taylor.gradient[i] = (slopes[1] * a - slopes[0] * b) / (a - b);
        taylor.hessian[i * size + i] = 2.0 * (slopes[0] - slopes[1]) / (a - b);
        for (j, other_chart, other) in &probes {
            let mixed = |side: usize| {
                let corner = moved(&[
                    (i, chart.advance(own.steps[side])),
                    (*j, other_chart.advance(other.steps[side])),
                ]);
                (corner - own.values[side] - other.values[side] + taylor.value)
                    / (own.steps[side] * other.steps[side])
            };
            let entry = [mixed(0), mixed(1)]
                .into_iter()
                .filter(|entry| entry.is_finite())
                .reduce(f64::midpoint)
                .unwrap_or(0.0);
            (taylor.hessian[i * size + j], taylor.hessian[j * size + i]) = (entry, entry);
        }
        probes.push((i, chart, own));
    }
    taylor
}

/// The distance along parameter `index` over which the value bends by about one for each unit of weight.
pub fn unit(
    value: impl Fn(&[f64]) -> f64,
    theta: &[f64],
    index: usize,
    weight: f64,
    last: Option<f64>,
) -> f64 {
    let guess = last.unwrap_or(if theta[index].is_normal() { theta[index].abs() } else { 1.0 });
    let (centre, mut unit, mut last_factor) = (value(theta), guess, 1.0);
    let target = 1e-4 * weight.max(1e-6 * centre.abs());
    for _ in 0..100 {
        let side = |sign: f64| {
            let mut point = Theta::from(theta);
            point[index] += sign * 0.01 * unit;
            value(&point) - centre
        };
        let changes = [side(1.0), side(-1.0)];
        // Next to a wall only the slope can be seen, so a unit found further from it is kept.
        if let Some(last) = last.filter(|_| changes.contains(&f64::NEG_INFINITY)) {
            return last;
        }
        let bend = if changes[0].is_finite() == changes[1].is_finite() {
            (changes[0] + changes[1]).abs()
        } else {
            changes[0].max(changes[1]).powi(2) / weight
        };
        let factor = if bend.is_nan() { 1e-4 } else { (target / bend).sqrt().clamp(1e-4, 1e4) };
        if (0.2..5.0).contains(&factor) || !centre.is_finite() {
            return unit;
        }
        if (factor - 1.0) * (last_factor - 1.0) < 0.0 {
            return unit * factor.sqrt();
        }
        if !(unit * factor).is_normal() {
            break;
        }
        (unit, last_factor) = (unit * factor, factor);
    }
    guess
}
