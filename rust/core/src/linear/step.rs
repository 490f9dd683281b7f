//! The step that maximises a concave quadratic, less L1 penalties, within bounds.

use crate::linalg::{apply, cholesky, solve, submatrix};
use crate::parallel;
use crate::simd::slices::add_scaled;

/// Where one coordinate may go.
#[derive(Clone, Copy)]
pub struct Limits {
    pub bounds: [f64; 2],
    /// The position and the slope of an L1 penalty.
    pub corner: Option<(f64, f64)>,
}

impl Limits {
    /// The same, measured from `at`.
    pub fn from(self, at: f64) -> Self {
        Self {
            bounds: self.bounds.map(|bound| bound - at),
            corner: self.corner.map(|(position, slope)| (position - at, slope)),
        }
    }

    /// The points at which a move may have to stop.
    pub fn stops(self) -> impl Iterator<Item = f64> {
        self.bounds.into_iter().chain(self.corner.map(|corner| corner.0))
    }

    pub fn is_rough(self) -> bool {
        self.stops().any(f64::is_finite)
    }

    pub fn penalty(self, at: f64) -> f64 {
        self.corner.map_or(0.0, |(position, slope)| slope * (at - position).abs())
    }

    /// The best position for a quadratic that peaks at `target` with this `curvature`.
    fn best(self, target: f64, curvature: f64) -> f64 {
        let shrunk = self.corner.map_or(target, |(position, slope)| {
            let excess = (target - position).abs() - slope / curvature;
            if excess > 0.0 { position + excess.copysign(target - position) } else { position }
        });
        shrunk.max(self.bounds[0]).min(self.bounds[1])
    }

    /// How much faster than its penalty the objective rises from the origin; zero if the coordinate is held
    /// there.
    pub fn pull(self, gradient: f64) -> f64 {
        if self.stops().any(|stop| stop == 0.0) { self.best(gradient, 1.0).abs() } else { f64::INFINITY }
    }
}

/// `information` is positive definite.
///
/// Coordinate descent guesses which coordinates rest on a corner or a bound, and a Newton step on the others
/// then solves that face exactly, or stops where it leaves it (Lee, Battle, Raina and Ng, 2007). A
/// step that `is_rough` ends after the first face, and only gains.
pub fn constrained(information: &[f64], gradient: &[f64], limits: &[Limits], is_rough: bool) -> Vec<f64> {
    let size = gradient.len();
    let (mut step, mut slopes, mut is_exact) = (vec![0.0; size], gradient.to_vec(), false);
    for round in 0..if is_rough { 1 } else { 200 + 8 * size } {
        parallel::poll();
        let mut has_left_face = false;
        for _sweep in 0..if is_exact { 1 } else { 3 + size / 16 } {
            for (i, row) in information.chunks_exact(size).enumerate() {
                let best = limits[i].best(step[i] + slopes[i] / row[i], row[i]);
                let was_held = limits[i].stops().any(|stop| stop == step[i]);
                // Leaving a corner must gain more than rounding. After the first guesses it also waits for
                // the face to be solved, or a singular face would never shed its extra coordinates.
                if best != step[i]
                    && (!was_held
                        || (is_exact || round < 3)
                            && (best - step[i]).abs() * row[i]
                                > 1e-12 * (slopes[i].abs() + gradient[i].abs()))
                {
                    add_scaled(&mut slopes, step[i] - best, row);
                    (step[i], has_left_face) = (best, has_left_face || was_held);
                }
            }
        }
        if is_exact && !has_left_face {
            break;
        }
        let free: Vec<usize> = (0..size).filter(|&i| limits[i].stops().all(|stop| stop != step[i])).collect();
        let mut factor = submatrix(information, size, &free);
        let slope = |&i: &usize| {
            slopes[i] - limits[i].corner.map_or(0.0, |(position, slope)| slope.copysign(step[i] - position))
        };
        let mut moves: Vec<f64> = free.iter().map(slope).collect();
        if !cholesky(&mut factor, free.len(), 0.0) {
            break;
        }
        solve(&factor, &mut moves);
        let (mut reach, mut met) = (1.0, None);
        for (&i, moved) in free.iter().zip(&moves) {
            for stop in limits[i].stops() {
                let room = (stop - step[i]) / moved;
                if 0.0 < room && room <= reach {
                    (reach, met) = (room, Some((i, stop)));
                }
            }
        }
        free.iter().zip(&moves).for_each(|(&i, moved)| step[i] += reach * moved);
        met.into_iter().for_each(|(i, stop)| step[i] = stop);
        apply(information, &step, &mut slopes);
        slopes.iter_mut().zip(gradient).for_each(|(slope, gradient)| *slope = gradient - *slope);
        is_exact = met.is_none();
    }
    step
}

pub fn inner(a: &[f64], b: &[f64]) -> f64 {
    crate::simd::with_lanes!(V => crate::simd::slices::dot::<V>(a, b))
}

/// Conjugate gradients, for more coefficients than a matrix is worth. It stops when the residual has shrunk
/// by `accuracy`, or promises less gain than `floor`. Returns the step, and whether the curvature was
/// positive all the way.
pub fn conjugate(
    times: impl Fn(&[f64]) -> Vec<f64>,
    gradient: &[f64],
    diagonal: &[f64],
    [accuracy, floor]: [f64; 2],
) -> (Vec<f64>, bool) {
    let scaled = |residual: &[f64]| residual.iter().zip(diagonal).map(|(r, d)| r / d).collect::<Vec<f64>>();
    let (mut step, mut residual, mut direction) =
        (vec![0.0; gradient.len()], gradient.to_vec(), scaled(gradient));
    let mut size = inner(&residual, &direction);
    let target = (accuracy * accuracy * size).max(floor);
    for turn in 0..2000 {
        if !(size > target) {
            break;
        }
        let product = times(&direction);
        let curvature = inner(&direction, &product);
        if !(curvature > 0.0) {
            return (if turn == 0 { direction } else { step }, false);
        }
        add_scaled(&mut step, size / curvature, &direction);
        add_scaled(&mut residual, -size / curvature, &product);
        let mut next = scaled(&residual);
        let previous = std::mem::replace(&mut size, inner(&residual, &next));
        add_scaled(&mut next, size / previous, &direction);
        direction = next;
    }
    (step, true)
}
