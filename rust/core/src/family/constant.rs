//! A point mass.

use super::prelude::*;

pub struct Constant;

impl Family<0> for Constant {
    const NAME: &'static str = "Constant";
    const SUPPORT: Support = Support::Real;
    type Prepared<T: Real> = T;

    fn params(&self) -> Vec<(&'static str, Kind)> {
        vec![("value", Kind::Atom)]
    }

    #[inline(always)]
    fn prepare<T: Real>(&self, [value, ..]: [T; 3]) -> Self::Prepared<T> {
        value
    }

    #[inline(always)]
    fn log_density<X: Real, T: Over<X>>(value: &Self::Prepared<T>, x: X) -> T {
        T::splat(NEVER).except(x.value().eq(value.value()), 0.0)
    }

    #[inline(always)]
    fn log_tail<V: Lanes, T: Over<V>>(value: &Self::Prepared<T>, x: V, upper: bool) -> T {
        let before = x.lt(value.value());
        T::splat(NEVER).except(if upper { before } else { !before }, 0.0)
    }

    fn starts(&self, _data: &Glance, _known: &Known) -> Starts {
        Starts::exact(&[])
    }
}
