//! Laplace: f(x) = exp(−|x − loc| / scale) / (2 scale).

use super::prelude::*;
use std::f64::consts::LN_2;

pub struct Laplace;

impl Family<2> for Laplace {
    const NAME: &'static str = "Laplace";
    const SUPPORT: Support = Support::Real;
    type Prepared<T: Real> = Standard<T>;

    fn params(&self) -> Vec<(&'static str, Kind)> {
        vec![("loc", Kind::Cusp), ("scale", Kind::Scale)]
    }

    #[inline(always)]
    fn prepare<T: Real>(&self, [loc, scale, _]: [T; 3]) -> Self::Prepared<T> {
        Standard::new(loc, scale)
    }

    #[inline(always)]
    fn log_density<X: Real, T: Over<X>>(p: &Self::Prepared<T>, x: X) -> T {
        -((p.loc - x).abs() * p.inverse_scale + p.log_scale + LN_2)
    }

    #[inline(always)]
    fn log_tail<V: Lanes, T: Over<V>>(p: &Self::Prepared<T>, x: V, upper: bool) -> T {
        let z = if upper { p.z(x) } else { -p.z(x) };
        complement_where(z.below(0.0), T::select(z.below(0.0), z, -z) - LN_2)
    }

    #[inline(always)]
    fn quantile<V: Lanes>(&self, [loc, scale, _]: [V; 3], q: V, upper: bool) -> Option<V> {
        let log = (q.min(-q + 1.0) * 2.0).ln();
        Some(V::select(q.below(0.5), log, -log).mul_add(if upper { -scale } else { scale }, loc))
    }

    fn starts(&self, data: &Glance, known: &Known) -> Starts {
        let loc = known[0].unwrap_or_else(|| data.median());
        Starts::exact(&[loc, data.mean_of(|block| map_lanes!(block, |x: V| (x - loc).magnitude()))])
    }
}
