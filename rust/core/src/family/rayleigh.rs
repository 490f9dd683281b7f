//! Rayleigh: P(X > x) = exp(−z² / 2) with z = x / scale.

use super::prelude::*;
use std::f64::consts::{LN_2, SQRT_2};

pub struct Rayleigh;

impl Family<1> for Rayleigh {
    const NAME: &'static str = "Rayleigh";
    const SUPPORT: Support = Support::Positive;
    type Prepared<T: Real> = Standard<T>;

    fn params(&self) -> Vec<(&'static str, Kind)> {
        vec![("scale", Kind::Scale)]
    }

    #[inline(always)]
    fn prepare<T: Real>(&self, [scale, ..]: [T; 3]) -> Self::Prepared<T> {
        Standard::new(T::splat(0.0), scale)
    }

    #[inline(always)]
    fn log_density<X: Real, T: Over<X>>(p: &Self::Prepared<T>, x: X) -> T {
        p.z(x).square() * -0.5 - p.log_scale * 2.0 + x.ln()
    }

    #[inline(always)]
    fn log_tail<V: Lanes, T: Over<V>>(p: &Self::Prepared<T>, x: V, upper: bool) -> T {
        if upper {
            p.z(x).square() * -0.5
        } else {
            from_log_hazard((-p.log_scale + x.ln()) * 2.0 - LN_2, true)
        }
    }

    #[inline(always)]
    fn quantile<V: Lanes>(&self, [scale, ..]: [V; 3], q: V, upper: bool) -> Option<V> {
        Some((hazard_at(q, upper) * 2.0).root() * scale)
    }

    fn starts(&self, data: &Glance, _known: &Known) -> Starts {
        let (mean, sd) = data.moments();
        Starts::exact(&[mean.hypot(sd) / SQRT_2])
    }
}
