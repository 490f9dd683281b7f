//! The covariance of the estimate, from the observed information of the mixture itself.
//!
//! The score is exact (Fisher's identity), and its central differences give the Hessian.

use super::em::Geometry;
use super::group::Direction;
use super::{Mixture, Rows};
use crate::error::{Error, Result};
use crate::family::Kind;
use crate::linalg::invert;
use crate::parallel;

/// Each free parameter costs two passes over the rows.
pub const MOST_PARAMETERS: usize = 2000;

/// The covariance among the free directions, each in its own unit, and the directions: for each, the entries
/// of θ that it moves and by how much. A parameter on an edge has no direction. `None` if the information is
/// singular.
pub type Covariance = (Vec<Vec<(usize, f64)>>, Option<Vec<f64>>);

/// Each entry's standard error, if θ is the rows' estimate in closed form.
fn closed_errors(mixture: &Mixture, rows: &Rows, theta: &[f64]) -> Option<Vec<f64>> {
    let (mut errors, _) = mixture.closed_form(rows).filter(|(own, _)| own == theta)?;
    mixture.groups[0].closed_errors(rows.weight, &mut errors);
    errors[0] = f64::NAN;
    Some(errors)
}

pub fn covariance(mixture: &Mixture, rows: &Rows, theta: &[f64]) -> Result<Covariance> {
    let geometry = Geometry::of(mixture, theta);
    let free: Vec<&Direction> = geometry.directions.iter().filter(|direction| direction.unit > 0.0).collect();
    if free.len() > MOST_PARAMETERS {
        return Err(Error::Invalid(format!(
            "this model has {} free parameters, and standard errors are limited to {MOST_PARAMETERS}",
            free.len()
        )));
    }
    if let Some(errors) = closed_errors(mixture, rows, theta) {
        let moves = |own: &&Direction| own.entries.iter().map(|&(entry, _)| (entry, errors[entry])).collect();
        let pairs = free.iter().flat_map(|a| free.iter().map(|b| [a.entries[0].0, b.entries[0].0]));
        let correlations = pairs.map(|pair| mixture.groups[0].closed_correlation(theta, pair));
        return Ok((free.iter().map(moves).collect(), Some(correlations.collect())));
    }
    let near = mixture.prepare(theta).ok_or_else(|| Error::Invalid("the estimate is degenerate".into()))?;
    let (gradient, linear) = (mixture.gradients(rows, &near), geometry.linear(theta));
    let beside = |moved: &&Direction| {
        // A long step averages over the corners of a Laplace likelihood.
        let step = if moved.kind == Kind::Cusp { 0.3 } else { 1e-4 };
        [step, -step].map(|step| {
            let mut point = linear.clone();
            moved.entries.iter().for_each(|&(entry, sign)| point[entry] += sign * step * moved.unit);
            point
        })
    };
    let information = |batch: &[&Direction]| {
        let points: Vec<Vec<f64>> = batch.iter().flat_map(beside).collect();
        let slopes = gradient(&points.iter().map(|point| geometry.linear(point)).collect::<Vec<_>>());
        let line = |moved: &Direction, points: &[Vec<f64>], slopes: &[Option<Vec<f64>>]| {
            let (lead, [Some(ahead), Some(behind)]) = (moved.entries[0].0, slopes) else {
                return vec![f64::NAN; free.len()];
            };
            let change = |along: &&Direction| {
                along.entries.iter().map(|&(entry, sign)| sign * (behind[entry] - ahead[entry])).sum::<f64>()
                    * along.unit
            };
            free.iter()
                .map(|along| change(along) / ((points[0][lead] - points[1][lead]) / moved.unit))
                .collect()
        };
        batch
            .iter()
            .zip(points.chunks(2).zip(slopes.chunks(2)))
            .map(|(moved, (points, slopes))| line(moved, points, slopes))
            .collect::<Vec<Vec<f64>>>()
    };
    // Chunks are read once for many directions, and only from the calling thread.
    let (batch, span) = if rows.beyond.is_some() {
        (128, usize::MAX)
    } else {
        (1, parallel::span(rows.len() * mixture.cost() + 8000, 1))
    };
    let batches: Vec<&[&Direction]> = free.chunks(batch).collect();
    let lines = parallel::collect(batches.len(), span, |index| information(batches[index])).concat();
    // A component with no weight says nothing about its own parameters.
    let informed: Vec<usize> = (0..free.len()).filter(|&i| lines[i][i] != 0.0).collect();
    let entry = |i: usize, j: usize| match (free[i].kind, free[j].kind) {
        (Kind::Cusp, _) => lines[i][j],
        (_, Kind::Cusp) => lines[j][i],
        _ => lines[i][j].midpoint(lines[j][i]),
    };
    let mut matrix: Vec<f64> = informed
        .iter()
        .flat_map(|&i| informed.iter().map(move |&j| (i, j)))
        .map(|(i, j)| entry(i, j))
        .collect();
    let is_regular = invert(&mut matrix, informed.len(), 1e-9).is_some();
    let moves = |direction: &Direction| {
        let slope =
            |entry: usize| if direction.kind == Kind::Limit { -theta[entry] * theta[entry] } else { 1.0 };
        direction.entries.iter().map(|&(entry, sign)| (entry, sign * direction.unit * slope(entry))).collect()
    };
    Ok((informed.iter().map(|&i| moves(free[i])).collect(), is_regular.then_some(matrix)))
}

/// Replaces θ with its standard errors, or with NaN where there are none.
pub fn standard_errors(mixture: &Mixture, rows: &Rows, theta: &mut [f64]) {
    if let Some(errors) = closed_errors(mixture, rows, theta) {
        return theta.copy_from_slice(&errors);
    }
    let found = covariance(mixture, rows, theta);
    theta.fill(f64::NAN);
    let Ok((directions, Some(inner))) = found else { return };
    let mut moves = vec![Vec::new(); theta.len()];
    for (index, direction) in directions.iter().enumerate() {
        direction.iter().for_each(|&(entry, amount)| moves[entry].push((index, amount)));
    }
    for (stderr, moves) in theta.iter_mut().zip(moves).filter(|(_, moves)| !moves.is_empty()) {
        let unit = moves[0].1.abs();
        let pairs = moves.iter().flat_map(|a| moves.iter().map(move |b| (a, b)));
        let variance: f64 =
            pairs.map(|(a, b)| (a.1 / unit) * (b.1 / unit) * inner[a.0 * directions.len() + b.0]).sum();
        *stderr = unit * variance.sqrt();
    }
}
