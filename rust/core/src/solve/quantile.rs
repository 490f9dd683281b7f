//! Quantiles of a continuous family: in closed form, or by Newton's method on the log of the smaller tail.
//!
//! In the log of a positive x, the logit of a proportion or the asinh of a real one, that log is close to
//! concave, so few steps are needed. A bracket catches any that goes astray.

use crate::data::{BLOCK, Operand, Walk, key_of, value_of};
use crate::family::{Event, Kernel, Query, Support};
use crate::parallel;
use crate::simd::slices::{Elementary, map, small_index};
use crate::simd::with_lanes;
use smallvec::SmallVec;
use std::f64::consts::PI;

/// x after a move of d in its coordinate, given eᵈ − 1.
fn advanced(support: Support, x: f64, growth: f64, d: f64) -> f64 {
    let factor = if d < -0.5 { d.exp() } else { 1.0 + growth };
    match support {
        Support::UnitInterval if d < -0.5 => x * factor / (1.0 - x + x * factor),
        Support::UnitInterval => x + (1.0 - x) * x * growth / (1.0 + x * growth),
        Support::Real | Support::Circle => {
            x + 0.5 * growth / factor * (x * growth + slope(support, x) * (1.0 + factor))
        }
        _ if d < -0.5 => x * factor,
        _ => x + x * growth,
    }
}

/// How fast x moves with its coordinate.
fn slope(support: Support, x: f64) -> f64 {
    match support {
        Support::UnitInterval => x * (1.0 - x),
        Support::Real | Support::Circle if x.abs() < 1e150 => (1.0 + x * x).sqrt(),
        _ => x.abs(),
    }
}

/// The double that has as many others between it and either end.
fn halfway([low, high]: [f64; 2]) -> f64 {
    value_of(key_of(low).midpoint(key_of(high)))
}

/// Solves for the `rows` of a block whose `upper` or lower tail is to have the log-probability `targets`.
fn solve(
    kernel: &dyn Kernel,
    params: &[Operand],
    upper: bool,
    mut rows: Vec<u16>,
    targets: &[f64],
    out: &mut [f64],
) {
    let (support, sign) = (kernel.spec().support, if upper { -1.0 } else { 1.0 });
    let ends = if support == Support::Circle { [-PI, PI] } else { support.ends() };
    let (mut brackets, mut scratch) = (vec![ends; out.len()], vec![Vec::new(); params.len()]);
    let [mut x, mut tails, mut steps, mut growths] = [const { Vec::new() }; 4];
    for round in 0..200 {
        if rows.is_empty() {
            break;
        }
        Operand::Rows(out).take(&rows, &mut x);
        let params: SmallVec<Operand, 4> =
            params.iter().zip(&mut scratch).map(|(param, scratch)| param.take(&rows, scratch)).collect();
        for (event, values) in
            [(if upper { Event::Above } else { Event::AtMost }, &mut tails), (Event::Equal, &mut steps)]
        {
            values.resize(rows.len(), 0.0);
            kernel.values(&Query { event, x: Operand::Rows(&x), params: &params, len: rows.len() }, values);
        }
        steps.iter_mut().zip(&tails).for_each(|(density, tail)| *density = tail - *density);
        map(Elementary::Exp, &mut steps);
        for (at, &row) in rows.iter().enumerate() {
            steps[at] *= sign * (targets[row as usize] - tails[at]) / slope(support, x[at]);
        }
        growths.clone_from(&steps);
        map(Elementary::Expm1, &mut growths);
        let mut places = 0..;
        rows.retain(|&row| {
            let (at, row) = (places.next().unwrap_or(0), row as usize);
            let (gap, bracket) = (sign * (targets[row] - tails[at]), &mut brackets[row]);
            bracket[usize::from(gap <= 0.0)] = x[at];
            let next = advanced(support, x[at], growths[at], steps[at]);
            let is_inside = bracket[0] <= next && next <= bracket[1] && next.is_finite() && round < 100;
            // In a vast log-probability the step has no digits, and its being short proves nothing.
            if is_inside && (gap.abs() < 1e-8 || next == x[at] && steps[at] != 0.0 && tails[at].abs() < 1e8) {
                out[row] = next;
                return false;
            }
            out[row] = if is_inside && !bracket.contains(&next) { next } else { halfway(*bracket) };
            let is_open = !bracket.contains(&out[row]);
            out[row] = if gap.is_nan() {
                f64::NAN
            } else if is_open {
                out[row]
            } else {
                bracket[usize::from(bracket[0] != ends[0])]
            };
            is_open && !gap.is_nan()
        });
    }
}

/// Writes the x with a share `q` above it if `upper`, and otherwise below it, for 0 < q < 1. `operands` are
/// the parameters and q, and without a closed form, a typical x and the spread about it in its coordinate.
pub fn quantiles(kernel: &dyn Kernel, operands: &[Walk], upper: bool, out: &mut [f64]) {
    let count = kernel.spec().params.len();
    let is_closed = operands.len() == count + 1;
    parallel::fill(out, if is_closed { 16 * BLOCK } else { BLOCK }, |start, out| {
        let mut scratch = Vec::new();
        let operands = Walk::operands(operands, start, out.len(), &mut scratch);
        let (params, q) = (&operands[..count], operands[count]);
        if is_closed {
            return assert!(
                kernel.quantiles(params, q, upper, out),
                "a family without a closed form needs a start"
            );
        }
        let (centre, spread) = (operands[count + 1], operands[count + 2]);
        let mut targets: Vec<f64> = (0..out.len()).map(|row| q.get(row).min(1.0 - q.get(row))).collect();
        map(Elementary::Log, &mut targets);
        let is_upper = |row: usize| (q.get(row) > 0.5) != upper;
        // The Normal's quantile to three places (Abramowitz and Stegun, 26.2.22).
        let reach = |(row, target): (usize, &f64)| {
            let t = (-2.0 * target).sqrt();
            (t - (2.30753 + 0.27061 * t) / (1.0 + t * (0.99229 + 0.04481 * t)))
                * if is_upper(row) { spread.get(row) } else { -spread.get(row) }
        };
        let steps: Vec<f64> = targets.iter().enumerate().map(reach).collect();
        out.copy_from_slice(&steps);
        map(Elementary::Expm1, out);
        out.iter_mut()
            .zip(steps)
            .enumerate()
            .for_each(|(row, (x, d))| *x = advanced(kernel.spec().support, centre.get(row), *x, d));
        for side in [false, true] {
            solve(
                kernel,
                params,
                side,
                (0..out.len() as u16).filter(|&row| is_upper(row as usize) == side).collect(),
                &targets,
                out,
            );
        }
    });
}

/// For each level, the first place at which a rising table reaches it. The levels all lie in (0, 1), or
/// all in (−1, 0).
pub fn first_reaching(table: &[f64], levels: &Walk, out: &mut [f64]) {
    // The answers at evenly spaced levels leave most searches nothing to do (Chen and Asau, 1974).
    let cells = (out.len() / 16).clamp(1, 4096).next_power_of_two();
    let origin = if levels.read(0, 0, out.len().min(1), &mut Vec::new()).iter().any(|&first| first < 0.0) {
        cells
    } else {
        0
    };
    let edge = |cell: usize| (cell as f64 - origin as f64) / cells as f64;
    let guide: Vec<usize> =
        (0..cells + 2).map(|cell| table.partition_point(|&entry| entry < edge(cell))).collect();
    parallel::fill(out, 16 * BLOCK, |start, out| {
        let mut scratch = Vec::new();
        let levels = levels.read(0, start, out.len(), &mut scratch);
        with_lanes!(V => for (place, level) in out.iter_mut().zip(levels) {
            let cell = small_index((level * cells as f64).floor() + origin as f64).min(cells);
            let (low, high) = (guide[cell], guide[cell + 1]);
            *place = f64::from((low + table[low..high].partition_point(|entry| entry < level)) as u32);
        });
    });
}
