//! Cauchy: f(x) = 1 / (π scale (1 + z²)).

use super::prelude::*;
use super::{Algebraic, student_t};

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
        let z = if upper { p.z(x) } else { -p.z(x) };
        student_t::log_sf(T::splat(1.0), z, Self::log_density(p, x) + p.log_scale)
    }

    fn starts(&self, data: &Glance, _known: &Known) -> Starts {
        let (median, half_range) = data.robust_moments();
        Starts::near(&[median, half_range])
    }

    fn algebraic(&self, theta: &[f64]) -> Option<Algebraic> {
        Some(Algebraic { loc: theta[0], width: theta[1], power: 1.0 })
    }
}
