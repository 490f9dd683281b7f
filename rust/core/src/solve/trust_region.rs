//! The step that maximises a quadratic within a ball (Moré and Sorensen, 1983).

use crate::family::{Taylor, Theta};
use crate::linalg::{cholesky, eigen, repeated, solve};
use smallvec::SmallVec;

type Matrix = SmallVec<f64, 9>;

pub struct Step {
    /// Zero for the parameters that do not move.
    pub u: Theta,
    /// For a full Newton step, the least curvature that the Cholesky factor shows.
    pub curvature: Option<f64>,
}

/// Minus the Hessian among the `moving` parameters.
pub fn information(taylor: &Taylor, moving: &[usize]) -> Matrix {
    let size = taylor.gradient.len();
    moving.iter().flat_map(|&i| moving.iter().map(move |&j| -taylor.hessian[i * size + j])).collect()
}

pub fn step(taylor: &Taylor, moving: &[usize], radius: f64, precision: f64) -> Step {
    let size = moving.len();
    let gradient: Theta = moving.iter().map(|&i| taylor.gradient[i]).collect();
    let (mut factor, mut u) = (information(taylor, moving), gradient.clone());
    let mut curvature = None;
    if cholesky(&mut factor, size, precision) {
        solve(&factor, &mut u);
        let least = (0..size).map(|i| factor[i * size + i].powi(2)).fold(f64::INFINITY, f64::min);
        curvature = (u.iter().map(|u| u * u).sum::<f64>() <= radius * radius).then_some(least);
    }
    if curvature.is_none() {
        u = on_sphere(information(taylor, moving), &gradient, radius);
    }
    let mut full: Theta = repeated(0.0, taylor.gradient.len());
    moving.iter().zip(u).for_each(|(&i, u)| full[i] = u);
    Step { u: full, curvature }
}

fn on_sphere(mut information: Matrix, gradient: &[f64], radius: f64) -> Theta {
    let size = gradient.len();
    let scale = information.iter().chain(gradient).fold(f64::MIN_POSITIVE, |most, x| x.abs().max(most));
    information.iter_mut().for_each(|entry| *entry /= scale);
    let mut vectors = information.clone();
    eigen(&mut information, size, &mut vectors);
    let slopes: Theta = vectors
        .chunks(size)
        .map(|vector| vector.iter().zip(gradient).map(|(v, g)| v * (g / scale)).sum())
        .collect();
    let values: Theta = (0..size).map(|i| information[i * size + i]).collect();
    let weakest = (0..size).min_by(|&a, &b| values[a].total_cmp(&values[b])).unwrap_or(0);
    let lifted: Theta = values.iter().map(|value| value - values[weakest].min(0.0)).collect();

    // From a shift at which the step is still too long, Newton's method on 1 / |step| rises to the root.
    let mut shift = (0..size).map(|i| slopes[i].abs() / radius - lifted[i]).fold(1e-300, f64::max);
    let (mut parts, mut length) = (slopes.clone(), 0.0);
    for _ in 0..8 {
        (0..size).for_each(|i| parts[i] = slopes[i] / (lifted[i] + shift));
        length = parts.iter().map(|part| part * part).sum::<f64>().sqrt();
        if length < 1.05 * radius {
            break;
        }
        let stiffness: f64 = (0..size).map(|i| parts[i] * parts[i] / (lifted[i] + shift)).sum();
        shift += (length / radius - 1.0) * length * length / stiffness;
    }
    if length < radius && values[weakest] <= 0.0 {
        // At a saddle the gradient has no part along the way up.
        parts[weakest] =
            (parts[weakest].powi(2) + radius * radius - length * length).sqrt().copysign(parts[weakest]);
    }
    (0..size).map(|j| (0..size).map(|i| parts[i] * vectors[i * size + j]).sum()).collect()
}
