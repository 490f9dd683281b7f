//! Logistic: F(x) = 1 / (1 + exp(−z)) with z = (x − loc) / scale.

use super::prelude::*;
use crate::simd::log_parts;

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

    fn starts(&self, data: &Glance, _known: &Known) -> Starts {
        let (mean, sd) = data.moments();
        Starts::near(&[mean, sd * 3f64.sqrt() / std::f64::consts::PI])
    }
}
