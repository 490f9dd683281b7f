//! Cauchy: f(x) = 1 / (π scale (1 + z²)).

use super::Algebraic;
use super::prelude::*;
use crate::simd::log_parts;
use std::f64::consts::PI;

const LN_PI: f64 = 1.1447298858494002;

pub struct Cauchy;

impl Family<2> for Cauchy {
    const NAME: &'static str = "Cauchy";
    const SUPPORT: Support = Support::Real;
    const REDESCENDING: bool = true;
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
        let (mut log, far) = ((z.square() + 1.0).ln(), z.abs().above(1e100));
        if far.any() {
            log = T::select(far, z.abs().ln() * 2.0, log);
        }
        -(p.log_scale + LN_PI) - log
    }

    #[inline(always)]
    fn log_tail<V: Lanes, T: Over<V>>(p: &Self::Prepared<T>, x: V, upper: bool) -> T {
        let signed = if upper { p.z(x) } else { -p.z(x) };
        let z = signed.value();
        let outer = arctangent(V::splat(1.0), z.magnitude()) * (1.0 / PI);
        let tail = V::select(z.below(0.0), -outer + 1.0, outer);
        let (log, _) = log_parts(tail, V::select(z.below(0.0), -outer, outer - 1.0));
        let hazard = (z.mul_add(z * tail, tail) * PI).recip();
        signed.chain(log, -hazard, hazard * ((z + z.recip()).recip() * 2.0 - hazard))
    }

    #[inline(always)]
    fn quantile<V: Lanes>(&self, [loc, scale, _]: [V; 3], q: V, upper: bool) -> Option<V> {
        let tangent = sine((q - 0.5) * PI) / sine(q.min(-q + 1.0) * PI);
        Some(tangent.mul_add(if upper { -scale } else { scale }, loc))
    }

    fn starts(&self, data: &Glance, _known: &Known) -> Starts {
        let (median, half_range) = data.robust_moments();
        Starts::near(&[median, half_range])
    }

    fn algebraic(&self, theta: &[f64]) -> Option<Algebraic> {
        Some(Algebraic { loc: theta[0], width: theta[1], power: 1.0 })
    }
}
