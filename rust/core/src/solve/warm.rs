//! Carries a subsample's maximum over to all rows in one pass.

use super::trust_region::information;
use super::{Climb, Halt, Problem};
use crate::family::Theta;
use crate::linalg::{cholesky, solve};

/// A Newton step on all rows from `theta`, corrected by what the same step misses on the subsample. That
/// leaves the subsample's error only in the third-order term, and saves a pass.
pub fn sharpened(full: &Problem, part: &Problem, theta: &[f64]) -> Option<Theta> {
    if full.unknowns.iter().any(|unknown| unknown.kinks.is_some()) {
        return None;
    }
    let at = Climb::at(full, theta.into(), Halt::Stalled);
    let moving: Vec<usize> = (0..theta.len())
        .filter(|&i| at.charts[i].is_some() && !full.unknowns[i].bounds.contains(&theta[i]))
        .collect();
    let place = |u: &[f64]| {
        let mut point = Theta::from(theta);
        moving.iter().zip(u).for_each(|(&i, &u)| {
            point[i] = at.charts[i].map_or(theta[i], |chart| full.unknowns[i].clamp(chart.advance(u)))
        });
        point
    };
    let (mut factor, mut step) =
        (information(&at.taylor, &moving), moving.iter().map(|&i| at.taylor.gradient[i]).collect::<Theta>());
    cholesky(&mut factor, moving.len(), 1e-12).then(|| solve(&factor, &mut step))?;

    let own = part.taylor(theta, &at.charts);
    let missed = |(position, &i): (usize, &usize)| {
        let value = |shift: f64| {
            let mut u = step.clone();
            u[position] += shift;
            part.value(&place(&u))
        };
        let foreseen = own.gradient[i]
            + moving.iter().zip(&step).map(|(&j, u)| own.hessian[i * theta.len() + j] * u).sum::<f64>();
        (value(1e-5) - value(-1e-5)) / 2e-5 - foreseen
    };
    let mut correction: Theta = moving.iter().enumerate().map(missed).collect();
    solve(&factor, &mut correction);
    let is_small =
        step.iter().zip(&correction).all(|(step, correction)| step.abs() < 0.3 && correction.abs() < 0.03);
    is_small.then(|| place(&step.iter().zip(&correction).map(|(a, b)| a + b).collect::<Theta>()))
}
