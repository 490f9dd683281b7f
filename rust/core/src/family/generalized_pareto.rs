//! Generalised Pareto from zero: P(X > x) = (1 + ξ x / scale)^(−1 / ξ).

use super::gev::{placed, reduced};
use super::prelude::*;

pub struct GeneralizedPareto;

impl Family<2> for GeneralizedPareto {
    const NAME: &'static str = "GeneralizedPareto";
    const SUPPORT: Support = Support::NonNegative;
    type Prepared<T: Real> = (Standard<T>, T);

    fn params(&self) -> Vec<(&'static str, Kind)> {
        vec![("scale", Kind::Scale), ("xi", Kind::TailIndex)]
    }

    #[inline(always)]
    fn prepare<T: Real>(&self, [scale, xi, _]: [T; 3]) -> Self::Prepared<T> {
        (Standard::new(T::splat(0.0), scale), xi)
    }

    #[inline(always)]
    fn log_density<X: Real, T: Over<X>>((standard, xi): &Self::Prepared<T>, x: X) -> T {
        let (h, outside) = reduced(*xi, standard.inverse_scale * x);
        let term = -((*xi + 1.0) * h + standard.log_scale);
        if outside.any() { term.except(outside, NEVER) } else { term }
    }

    #[inline(always)]
    fn log_tail<V: Lanes, T: Over<V>>((standard, xi): &Self::Prepared<T>, x: V, upper: bool) -> T {
        let (h, outside) = reduced(*xi, standard.inverse_scale * x);
        if upper { (-h).except(outside, NEVER) } else { log1mexp(-h).except(outside, 0.0) }
    }

    #[inline(always)]
    fn quantile<V: Lanes>(&self, [scale, xi, _]: [V; 3], q: V, upper: bool) -> Option<V> {
        Some(placed(hazard_at(q, upper), [V::splat(0.0), scale, xi]))
    }

    fn starts(&self, data: &Glance, _known: &Known) -> Starts {
        // The upper quartile is 1 + 2^ξ times the median.
        let [low, median, high] = data.quantiles([0.1, 0.5, 0.75]);
        let through_median = |xi: f64| [median * xi / (xi.exp2() - 1.0), xi];
        let xi = (high / median - 1.0).log2().min(5.0);
        let exponential = [data.mean(), 0.0];
        let starts = Starts::near(&if xi > 0.3 { through_median(xi) } else { exponential });
        // A few rows near zero can make a second maximum with a very heavy tail.
        let starts = if data.x.len < 50 { starts.and(&[low, 2.0]) } else { starts };
        starts.or(&exponential).or(&[0.6 * data.extent.max, -0.5])
    }
}
