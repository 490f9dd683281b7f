//! Pareto: P(X > x) = (scale / x)^shape for x ≥ scale.

use super::prelude::*;
use crate::data::Extent;
use crate::simd::Scalar;

pub struct Pareto;

/// ln(x / scale).
#[inline(always)]
fn log_ratio<X: Real, T: Over<X>>(standard: &Standard<T>, x: X) -> T {
    let z = standard.z(x);
    if z.below(1e300).all() {
        z.ln_1p()
    } else {
        T::select(z.below(1e300), z.ln_1p(), -standard.log_scale + x.ln())
    }
}

impl Family<2> for Pareto {
    const NAME: &'static str = "Pareto";
    const SUPPORT: Support = Support::Positive;
    type Prepared<T: Real> = (Standard<T>, T, T);

    fn params(&self) -> Vec<(&'static str, Kind)> {
        vec![("shape", Kind::Shape), ("scale", Kind::Threshold)]
    }

    #[inline(always)]
    fn prepare<T: Real>(&self, [shape, scale, _]: [T; 3]) -> Self::Prepared<T> {
        let standard = Standard::new(scale, scale);
        (standard, shape, shape.ln() - standard.log_scale)
    }

    #[inline(always)]
    fn log_density<X: Real, T: Over<X>>((standard, shape, peak): &Self::Prepared<T>, x: X) -> T {
        (*peak - (*shape + 1.0) * log_ratio(standard, x)).except(x.value().lt(standard.loc.value()), NEVER)
    }

    #[inline(always)]
    fn log_tail<V: Lanes, T: Over<V>>((standard, shape, _): &Self::Prepared<T>, x: V, upper: bool) -> T {
        let (log, before) = (-(*shape * log_ratio(standard, x)), x.le(standard.loc.value()));
        if upper { log.except(before, 0.0) } else { log1mexp(log).except(before, NEVER) }
    }

    #[inline(always)]
    fn quantile<V: Lanes>(&self, [shape, scale, _]: [V; 3], q: V, upper: bool) -> Option<V> {
        Some((hazard_at(q, upper) / shape).exp() * scale)
    }

    fn starts(&self, data: &Glance, known: &Known) -> Starts {
        let scale = known[1].unwrap_or(data.extent.min);
        Starts::exact(&[1.0 / mean_log_ratio(data, scale), scale])
    }

    /// The smallest and the largest row, weighted to keep the mean logarithm.
    fn two_rows(&self, data: &Glance) -> Option<TwoRows> {
        let (Extent { min, max, .. }, weight) = (data.extent, data.weight());
        let reach = log_ratio(&Standard::new(Scalar::splat(min), Scalar::splat(min)), Scalar::splat(max));
        let share = if min < max { mean_log_ratio(data, min) / reach.first() } else { 0.5 };
        Some(([min, max], [(1.0 - share).max(1e-17) * weight, share * weight]))
    }
}

fn mean_log_ratio(data: &Glance, scale: f64) -> f64 {
    // A summary takes one logarithm for many rows. It serves unless the rows are close, or its two terms cancel.
    if data.weights.is_none() && data.x.len > 256 && data.extent.max > 1.5 * scale {
        let summary = data.summary(Statistic::Ratios);
        let (of_mean, gap) = ((summary.centre / scale).ln(), summary.spread()[0]);
        if of_mean - gap > 0.03 * of_mean.max(1.0) {
            return of_mean - gap;
        }
    }
    data.mean_of(|block| {
        let [loc, inverse_scale, log_scale] = [scale, 1.0 / scale, scale.ln()];
        map_lanes!(block, |x: V| {
            let [loc, inverse_scale, log_scale] =
                [V::splat(loc), V::splat(inverse_scale), V::splat(log_scale)];
            log_ratio(&Standard { loc, inverse_scale, log_scale }, x)
        })
    })
}
