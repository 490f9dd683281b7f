//! Least absolute deviations, by a primal-dual interior-point method with Mehrotra's corrector.
//!
//! It minimises Σ c |r| plus any Normal priors. A Laplace prior is one more row. Each residual is u − v with
//! u, v ≥ 0, its dual a lies in [−1, 1], and the products u (1 − a) and v (1 + a) fall to rounding together
//! (Portnoy and Koenker, 1997).

use super::objective::{Objective, Point};
use super::pass::{Question, Task, combined, pass};
use super::step::inner;
use super::{Regression, Term};
use crate::data::Source;
use crate::family::Kind;
use crate::linalg::{apply, cholesky, eigen, solve};
use crate::objective::Slot;
use crate::simd::slices::add_scaled;

/// Past this many coefficients a flat stretch is not worth an eigendecomposition.
const MOST_CENTRED: usize = 200;

/// The location's predictor on its own, which is the first, and the rows of its Laplace priors.
struct Rows<'r> {
    objective: &'r Objective<'r>,
    /// Each prior's line, and its centre.
    priors: Vec<(usize, f64)>,
    active: Vec<usize>,
}

impl Rows<'_> {
    /// Z γ, followed by the priors' rows.
    fn times(&self, gamma: &[f64]) -> Vec<f64> {
        let Objective { regression, data, bases, .. } = self.objective;
        let mut out = vec![0.0; data.len()];
        combined(regression, data, bases, gamma, false, &mut out);
        out.extend(self.priors.iter().map(|&(line, _)| gamma[line]));
        out
    }

    /// Zᵀ slopes, and with `curvatures`, the lower triangle of Zᵀ diag(curvatures) Z.
    fn transposed(&self, slopes: &[f64], curvatures: &[f64]) -> (Vec<f64>, Vec<f64>) {
        let (Objective { regression, data, bases, .. }, size) = (self.objective, self.active.len());
        let active = if curvatures.is_empty() { &[] } else { &self.active[..] };
        let question = Question {
            bases: (*bases).into(),
            gamma: Vec::new().into(),
            active: active.into(),
            task: Task::Given(slopes, curvatures),
        };
        let mut sums = pass(regression, data, &question);
        for (row, &(line, _)) in (data.len()..).zip(&self.priors) {
            sums.gradient[line] += slopes[row];
            active
                .binary_search(&line)
                .into_iter()
                .for_each(|at| sums.information[at * size + at] += curvatures[row]);
        }
        (sums.gradient, sums.information)
    }
}

/// Each row's weight over its scale, in the location's unit.
pub fn costs(objective: &Objective, point: &Point) -> Vec<f64> {
    let Objective { regression, data, bases, .. } = objective;
    let mut both = vec![0.0; if bases.len() > 1 { 2 * data.len() } else { 0 }];
    combined(regression, data, bases, &point.gamma, true, &mut both);
    let scale = |row: usize| match regression.family.as_ref().map(|family| &family.slots[1]) {
        _ if bases.len() > 1 => both[2 * row + 1].exp(),
        Some(Slot::Known(source @ Source::PerRow(_))) => source.get(row),
        _ => point.theta[1],
    };
    (0..data.len())
        .map(|row| {
            data.weights.as_ref().map_or(1.0, |weights| weights.get(row)) * (bases[0].unit / scale(row))
        })
        .collect()
}

/// Where a stretch of coefficients is equally good, moves to its middle, as a median of an even count does.
/// `gaps` are the residuals: zero on the rows that the fit passes through, and infinite on those that do not
/// count.
fn centre_on_face(rows: &Rows, mut gaps: Vec<f64>, gamma: &mut [f64]) {
    let (size, touches) =
        (rows.active.len(), gaps.iter().map(|&gap| f64::from(gap == 0.0)).collect::<Vec<_>>());
    let mut gram = rows.transposed(&touches, &touches).1;
    if size > MOST_CENTRED || cholesky(&mut gram.clone(), size, 1e-10) {
        return;
    }
    (0..size).for_each(|i| (0..i).for_each(|j| gram[j * size + i] = gram[i * size + j]));
    let (mut vectors, largest) = (gram.clone(), gram.iter().fold(0.0, |most, entry| entry.abs().max(most)));
    eigen(&mut gram, size, &mut vectors);
    let direction = |i: usize| {
        let mut direction = vec![0.0; gamma.len()];
        rows.active.iter().zip(&vectors[i * size..]).for_each(|(&line, &entry)| direction[line] = entry);
        direction
    };
    let mut flats: Vec<Vec<f64>> =
        (0..size).filter(|&i| gram[i * size + i] <= 1e-13 * largest).map(direction).collect();
    let pace = |gaps: &[f64], change: &[f64], row: usize| {
        if gaps[row] == 0.0 { 0.0 } else { change[row] / gaps[row] }
    };
    // Each direction is made to leave the others' nearest rows alone. With a dummy for each group, it then
    // moves one group.
    for k in 0..flats.len() {
        let (own, change) = (flats[k].clone(), rows.times(&flats[k]));
        let Some(nearest) = (0..gaps.len())
            .max_by(|&a, &b| pace(&gaps, &change, a).abs().total_cmp(&pace(&gaps, &change, b).abs()))
        else {
            return;
        };
        let mut unit = vec![0.0; gaps.len()];
        unit[nearest] = 1.0 / change[nearest];
        let row = rows.transposed(&unit, &[]).0;
        for (_, other) in flats.iter_mut().enumerate().filter(|&(j, _)| j != k) {
            let share = inner(&row, other);
            add_scaled(other, -share, &own);
        }
    }
    for direction in flats {
        let change = rows.times(&direction);
        let (back, ahead) = (0..gaps.len())
            .map(|row| pace(&gaps, &change, row))
            .fold((0.0, 0.0), |(low, high), pace| (pace.min(low), pace.max(high)));
        let reach = 0.5 / back + 0.5 / ahead;
        if reach.is_finite() {
            add_scaled(gamma, reach, &direction);
            gaps.iter_mut()
                .zip(change)
                .filter(|pair| *pair.0 != 0.0)
                .for_each(|(gap, change)| *gap -= reach * change);
        }
    }
}

/// Moves the location's coefficients to their optimum, given the scale. Returns whether that was reached.
pub fn minimise(objective: &Objective, point: &mut Point) -> bool {
    debug_assert!(objective.regression.kind(0) == Kind::Cusp);
    let alone =
        Regression { family: None, classes: 1, predictors: objective.regression.predictors[..1].to_vec() };
    let own = Objective::new(&alone, objective.data, &objective.bases[..1]);
    let (data, basis, count) = (own.data, &own.bases[0], own.coefficients());
    let (mut costs, mut gamma) = (costs(objective, point), point.gamma[..count].to_vec());

    // The priors' smooth part is ½ γᵀ D γ − γᵀ pull.
    let (mut priors, mut stiffness, mut pull) = (Vec::new(), vec![0.0; count * count], vec![0.0; count]);
    for (line, entry) in own.entries().enumerate() {
        let ([_, slope, curvature], mut row) = (entry.log_prior(0.0), vec![0.0; count]);
        if let Some((centre, cost)) = entry.limits().corner {
            priors.push((line, centre));
            costs.push(cost);
        } else if let Term::Normal { .. } = entry.term {
            row[line] = 1.0;
            basis.whiten_gradient(&mut row);
            add_scaled(&mut pull, slope, &row);
            (0..count)
                .filter(|&i| row[i] != 0.0)
                .for_each(|i| add_scaled(&mut stiffness[i * count..][..count], -curvature * row[i], &row));
        }
    }
    let active = own
        .entries()
        .enumerate()
        .filter(|(_, entry)| !matches!(entry.term, Term::Known(_)))
        .map(|(line, _)| line)
        .collect();
    let rows = Rows { objective: &own, priors, active };
    let mut r = vec![0.0; data.len()];
    combined(&alone, data, own.bases, &gamma, true, &mut r);
    (0..data.len()).for_each(|row| {
        r[row] = if costs[row] > 0.0 { (data.y.x.get(row) - r[row]) / basis.unit } else { 0.0 }
    });
    r.extend(rows.priors.iter().map(|&(line, centre)| centre - gamma[line]));

    let (len, total, size) = (r.len(), costs.iter().sum::<f64>(), rows.active.len());
    let deviation = |r: &[f64]| costs.iter().zip(r).map(|(cost, r)| cost * r.abs()).sum::<f64>() / total;
    let spread = deviation(&r).max(1e-9);
    let (mut u, mut v): (Vec<f64>, Vec<f64>) =
        r.iter().map(|r| (r.max(0.0) + 0.3 * spread, (-r).max(0.0) + 0.3 * spread)).unzip();
    // s = 1 − a and t = 1 + a are kept apart, since either may be far below rounding.
    let (mut s, mut t) = (vec![1.0; len], vec![1.0; len]);
    let mut has_converged = false;
    for _ in 0..200 {
        let gap = (0..len).map(|i| costs[i] * (u[i] * s[i] + v[i] * t[i])).sum::<f64>() / (2.0 * total);
        has_converged = gap < 1e-14 * (deviation(&r) + 1e-3 * spread) / (len as f64).sqrt();
        if has_converged || !gap.is_finite() {
            break;
        }
        let q: Vec<f64> = (0..len).map(|i| 1.0 / (u[i] / s[i] + v[i] / t[i])).collect();
        let curvatures: Vec<f64> = q.iter().zip(&costs).map(|(q, cost)| q * cost).collect();
        let (mut factor, mut prior_slope) = (Vec::new(), gamma.clone());
        apply(&stiffness, &gamma, &mut prior_slope);
        // The predictor aims both products at zero, and the corrector at a share of the gap.
        let (mut upper, mut lower) = (vec![0.0; len], vec![0.0; len]);
        for is_corrector in [false, true] {
            let aim: Vec<f64> = (0..len).map(|i| r[i] - upper[i] / s[i] + lower[i] / t[i]).collect();
            let slopes: Vec<f64> =
                (0..len).map(|i| costs[i] * (0.5 * (t[i] - s[i]) + q[i] * aim[i])).collect();
            let (gradient, matrix) = rows.transposed(&slopes, if is_corrector { &[] } else { &curvatures });
            if !is_corrector {
                let entry = |at: usize| {
                    matrix[at] * if at / size == at % size { 1.0 + 1e-14 * size as f64 } else { 1.0 }
                };
                factor = (0..size * size)
                    .map(|at| entry(at) + stiffness[rows.active[at / size] * count + rows.active[at % size]])
                    .collect();
                if !cholesky(&mut factor, size, 0.0) {
                    return false;
                }
            }
            let mut moves: Vec<f64> =
                rows.active.iter().map(|&line| gradient[line] + pull[line] - prior_slope[line]).collect();
            solve(&factor, &mut moves);
            let mut step = vec![0.0; count];
            rows.active.iter().zip(moves).for_each(|(&line, moved)| step[line] = moved);
            let change = rows.times(&step);
            let da: Vec<f64> = (0..len).map(|i| q[i] * (aim[i] - change[i])).collect();
            let du: Vec<f64> = (0..len).map(|i| (upper[i] + u[i] * da[i]) / s[i] - u[i]).collect();
            let dv: Vec<f64> = (0..len).map(|i| (lower[i] - v[i] * da[i]) / t[i] - v[i]).collect();
            let haste = |i: usize| (-du[i] / u[i]).max(-dv[i] / v[i]).max(da[i] / s[i]).max(-da[i] / t[i]);
            let reach = (0.9995 / (0..len).map(haste).fold(1e-300, f64::max)).min(1.0);
            if is_corrector {
                add_scaled(&mut gamma, reach, &step);
                for (values, factor, changes) in [
                    (&mut r, -reach, &change),
                    (&mut u, reach, &du),
                    (&mut v, reach, &dv),
                    (&mut s, -reach, &da),
                    (&mut t, reach, &da),
                ] {
                    add_scaled(values, factor, changes);
                }
            } else {
                let products: Vec<f64> = (0..len)
                    .map(|i| {
                        (u[i] + reach * du[i]) * (s[i] - reach * da[i])
                            + (v[i] + reach * dv[i]) * (t[i] + reach * da[i])
                    })
                    .collect();
                let target = gap * (inner(&products, &costs) / (2.0 * total * gap)).powi(3).max(1e-6);
                (0..len)
                    .for_each(|i| (upper[i], lower[i]) = (target + du[i] * da[i], target - dv[i] * da[i]));
            }
        }
    }
    if has_converged && stiffness.iter().all(|&entry| entry == 0.0) {
        let gaps: Vec<f64> = (0..len)
            .map(|i| {
                if costs[i] == 0.0 {
                    f64::INFINITY
                } else if r[i].abs() < 1e-9 * spread {
                    0.0
                } else {
                    r[i]
                }
            })
            .collect();
        centre_on_face(&rows, gaps, &mut gamma);
    }
    // A dual strictly inside its range marks a coefficient that its prior holds at the centre.
    for (row, &(line, centre)) in (data.len()..).zip(&rows.priors) {
        gamma[line] = if u[row] + v[row] < 1e-3 * spread * s[row].min(t[row]) && r[row].abs() < 1e-7 * spread
        {
            centre
        } else {
            gamma[line]
        };
    }
    point.gamma[..count].copy_from_slice(&gamma);
    has_converged
}
