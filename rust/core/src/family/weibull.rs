//! Weibull: P(X > x) = exp(−(x / scale)^shape).

use super::prelude::*;
use crate::data::{Extent, Summary};
use crate::simd::with_lanes;
use std::f64::consts::EULER_GAMMA;

pub struct Weibull;

pub struct Prepared<T> {
    shape: T,
    standard: Standard<T>,
    /// ln(shape / scale).
    log_norm: T,
}

impl<T: Real> Prepared<T> {
    /// ln(x / scale). The quotient keeps digits that the difference of logarithms loses, unless it overflows.
    #[inline(always)]
    fn log_ratio<X: Real>(&self, x: X) -> T
    where
        T: Over<X>,
    {
        let quotient = x.scaled(self.standard.inverse_scale.value());
        let shift = T::constant(self.standard.log_scale.value()) - self.standard.log_scale;
        let (log, ordinary) = (shift + quotient.ln(), quotient.above(1e-300) & quotient.below(1e300));
        if ordinary.all() { log } else { T::select(ordinary, log, -self.standard.log_scale + x.ln()) }
    }
}

impl Family<2> for Weibull {
    const NAME: &'static str = "Weibull";
    const SUPPORT: Support = Support::Positive;
    type Prepared<T: Real> = Prepared<T>;

    fn params(&self) -> Vec<(&'static str, Kind)> {
        vec![("shape", Kind::Shape), ("scale", Kind::Scale)]
    }

    #[inline(always)]
    fn prepare<T: Real>(&self, [shape, scale, _]: [T; 3]) -> Self::Prepared<T> {
        let standard = Standard::new(T::splat(0.0), scale);
        Prepared { shape, standard, log_norm: shape.ln() - standard.log_scale }
    }

    #[inline(always)]
    fn log_density<X: Real, T: Over<X>>(p: &Self::Prepared<T>, x: X) -> T {
        let log = p.log_ratio(x);
        let log_hazard = p.shape * log;
        let power = if x.equals(0.0).any() { times_log(p.shape - 1.0, log) } else { log_hazard - log };
        p.log_norm + power - log_hazard.exp()
    }

    #[inline(always)]
    fn log_tail<V: Lanes, T: Over<V>>(p: &Self::Prepared<T>, x: V, upper: bool) -> T {
        from_log_hazard(p.shape * p.log_ratio(x), !upper)
    }

    #[inline(always)]
    fn quantile<V: Lanes>(&self, [shape, scale, _]: [V; 3], q: V, upper: bool) -> Option<V> {
        Some((hazard_at(q, upper).ln() / shape).exp() * scale)
    }

    fn starts(&self, data: &Glance, known: &Known) -> Starts {
        let (mut logs, weights) = data.some_rows();
        map_lanes!(&mut logs, |x: V| x.ln());
        let mut summary = Summary::empty(Statistic::Squares, &Extent::EMPTY);
        summary.add(&logs, weights.as_deref());
        // −ln X is Gumbel. The cap keeps a high outlier from dominating.
        let (mean, sd) = (summary.centre, summary.spread()[0]);
        let cap = (data.x.len as f64 + 20.0).ln() / (data.extent.max.ln() - mean).max(0.0);
        let shape = known[0].unwrap_or(if sd > 0.0 { (1.2825 / sd).min(cap) } else { f64::INFINITY });

        // With K the cumulant function of the centred logs, the estimates solve K′(shape) = 1 / shape and
        // ln scale = mean + K(shape) / shape. Halley's steps on a series for exp K spare the solver its own.
        let sums = tilted_sums(&logs, weights.as_deref(), mean, shape);
        let moments_at = |step: f64| {
            let factors: [f64; TERMS] = std::array::from_fn(|j| step * (1.0 / (j + 1) as f64));
            let series = |from: usize| (0..TERMS).rfold(0.0, |sum, j| sums[from + j] + sum * factors[j]);
            [series(0), series(1), series(2), series(3)]
        };
        let (mut step, mut cumulant) = (0.0, 0.0);
        for _ in 0..2 {
            let [total, first, second, third] = moments_at(step);
            let (share, inverse) = (1.0 / total, 1.0 / (shape + step));
            let slope = first * share;
            let bend = second * share - slope * slope;
            let twist = third * share - slope * (3.0 * bend + slope * slope);
            let (gap, rise) = (slope - inverse, bend + inverse * inverse);
            let halley = -gap * rise / (rise * rise - gap * (0.5 * twist - inverse.powi(3)));
            let more = if known[0].is_some() { 0.0 } else { halley };
            (step, cumulant) =
                (step + more, (total / summary.weight).ln() + more * (slope + 0.5 * more * bend));
        }
        if step.abs() < 0.5 * shape && cumulant.is_finite() && logs.len() == data.x.len {
            return Starts::near(&[shape + step, (mean + cumulant / (shape + step)).exp()]);
        }
        Starts::near(&[shape, (mean + EULER_GAMMA / shape).exp()])
    }
}

const TERMS: usize = 7;

/// Σ w yʲ exp(tilt · y) for each j, where y is each log less their `mean`.
fn tilted_sums(logs: &[f64], weights: Option<&[f64]>, mean: f64, tilt: f64) -> [f64; TERMS + 3] {
    with_lanes!(V => {
        let mut sums = [V::splat(0.0); TERMS + 3];
        for at in (0..logs.len()).step_by(V::WIDTH) {
            let y = V::load_or(logs, at, -1e100) - mean;
            let mut term = (y * tilt).exp();
            if let Some(weights) = weights {
                term = term * V::load_or(weights, at, 0.0);
            }
            for sum in &mut sums {
                (*sum, term) = (*sum + term, term * y);
            }
        }
        let mut totals = [0.0; TERMS + 3];
        for (total, sum) in totals.iter_mut().zip(sums) {
            *total = sum.sum();
        }
        totals
    })
}
