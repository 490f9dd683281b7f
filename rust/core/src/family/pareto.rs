//! Pareto: P(X > x) = (scale / x)^shape for x ≥ scale.

use super::prelude::*;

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

    fn starts(&self, data: &Glance, known: &Known) -> Starts {
        let scale = known[1].unwrap_or(data.extent.min);
        let mean_log = if data.extent.max == scale { 0.0 } else { data.log_moments().0 - scale.ln() };
        // The difference of logarithms loses its digits if the rows lie close to the scale.
        Starts { exact: mean_log > 1e-3 * (1.0 + scale.ln().abs()), ..Starts::near(&[1.0 / mean_log, scale]) }
    }
}
