//! Logistic: F(x) = 1 / (1 + exp(−z)) with z = (x − loc) / scale.

use super::prelude::*;
use crate::simd::{exp_normal, log_parts, with_pairs};
use std::f64::consts::LN_2;

pub struct Logistic;

impl Family<2> for Logistic {
    const NAME: &'static str = "Logistic";
    const SUPPORT: Support = Support::Real;
    type Prepared<T: Real> = Standard<T>;

    fn params(&self) -> Vec<(&'static str, Kind)> {
        vec![("loc", Kind::Location), ("scale", Kind::Scale)]
    }

    #[inline(always)]
    fn prepare<T: Real>(&self, [loc, scale, _]: [T; 3]) -> Self::Prepared<T> {
        Standard::new(loc, scale)
    }

    #[inline(always)]
    fn log_density<X: Real, T: Over<X>>(p: &Self::Prepared<T>, x: X) -> T {
        let z = p.z(x);
        (z - softplus(z) * 2.0 - p.log_scale).except(z.above(f64::MAX), NEVER)
    }

    #[inline(always)]
    fn log_tail<V: Lanes, T: Over<V>>(p: &Self::Prepared<T>, x: V, upper: bool) -> T {
        -softplus(if upper { p.z(x) } else { -p.z(x) })
    }

    #[inline(always)]
    fn quantile<V: Lanes>(&self, [loc, scale, _]: [V; 3], q: V, upper: bool) -> Option<V> {
        let (logit, _) = log_parts(q / (-q + 1.0), (q * 2.0 - 1.0) / (-q + 1.0));
        Some(logit.mul_add(if upper { -scale } else { scale }, loc))
    }

    /// ln f = −|z| − 2 ln(1 + exp(−|z|)) − ln scale, and the logarithms are that of a product.
    fn sum(&self, theta: &[f64], x: &[f64]) -> Option<f64> {
        let (loc, inverse) = (theta[0], 1.0 / theta[1]);
        let sum = with_pairs!(V => {
            let (mut distances, mut product) = (V::splat(0.0), V::splat(1.0));
            for at in (0..x.len()).step_by(V::WIDTH) {
                let distance = (V::load_or(x, at, loc) - loc).magnitude() * inverse;
                let tail = exp_normal::<V, true>(-distance.min(V::splat(50.0)));
                (distances, product) = (distances + distance, product.mul_add(tail, product));
            }
            // Each lane past the end has doubled its product.
            let padding = x.len().next_multiple_of(V::WIDTH) - x.len();
            distances.sum() + 2.0 * (product.ln().sum() - padding as f64 * LN_2)
        });
        Some(-sum - x.len() as f64 * theta[1].ln()).filter(|sum| sum.is_finite() && inverse.is_normal())
    }

    fn starts(&self, data: &Glance, known: &Known) -> Starts {
        let (mean, sd) = data.moments();
        match *known {
            // Under a narrow scale the likelihood is nearly a Laplace's.
            [None, Some(scale)] if sd > 5.0 * scale => {
                let median = data.median();
                in_gap(data, median, scale)
                    .map_or_else(|| Starts::near(&[median, scale]), |loc| Starts::exact(&[loc, scale]))
            }
            _ => Starts::near(&[mean, sd * 3f64.sqrt() / std::f64::consts::PI]),
        }
    }
}

/// The location, if half of the rows lie far to each side of the `median`. Rounding makes the likelihood flat
/// there, but the score is zero where the two sides' Σ w exp(−|x − loc| / scale) are equal.
fn in_gap(data: &Glance, median: f64, scale: f64) -> Option<f64> {
    let x = data.x.to_vec();
    let nearest = x.iter().map(|x| (x - median).abs()).fold(f64::INFINITY, f64::min);
    (nearest > 12.0 * scale).then_some(())?;
    let mut sums = [0.0; 2];
    for (row, x) in x.iter().enumerate() {
        let weight = data.weights.as_ref().map_or(1.0, |weights| weights.get(row));
        sums[usize::from(*x > median)] += weight * ((nearest - (x - median).abs()) / scale).exp();
    }
    let shift = 0.5 * (sums[0] / sums[1]).ln();
    (shift.abs() < nearest / scale - 12.0).then_some(median + scale * shift)
}
