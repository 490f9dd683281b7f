//! Inverse gamma: 1 / X is Gamma with this shape and a rate equal to `scale`.

use super::gamma::{Gamma, Prepared, shape_for};
use super::prelude::*;

pub struct InverseGamma;

impl Family<2> for InverseGamma {
    const NAME: &'static str = "InverseGamma";
    const SUPPORT: Support = Support::Positive;
    const STATISTIC: Option<Statistic> = Some(Statistic::InverseRatios);
    type Prepared<T: Real> = Prepared<T>;

    fn params(&self) -> Vec<(&'static str, Kind)> {
        vec![("shape", Kind::Shape), ("scale", Kind::Scale)]
    }

    #[inline(always)]
    fn prepare<T: Real>(&self, theta: [T; 3]) -> Self::Prepared<T> {
        Gamma::Rate.prepare(theta)
    }

    #[inline(always)]
    fn log_density<X: Real, T: Over<X>>(p: &Self::Prepared<T>, x: X) -> T {
        (Gamma::log_density(p, x.recip()) - x.ln() * 2.0).except(x.below(f64::MIN_POSITIVE), NEVER)
    }

    #[inline(always)]
    fn log_tail<V: Lanes, T: Over<V>>(p: &Self::Prepared<T>, x: V, upper: bool) -> T {
        Gamma::log_tail(p, x.max(V::splat(f64::MIN_POSITIVE)).recip(), !upper)
    }

    #[inline(always)]
    fn spread_cost<T: Real>(p: &Self::Prepared<T>, _x: T::Lanes, [gap, _]: [T::Lanes; 2]) -> T {
        (p.shape + 1.0).scaled(gap)
    }

    fn starts(&self, data: &Glance, known: &Known) -> Starts {
        let summary = data.summary(Statistic::InverseRatios);
        let shape = known[0].unwrap_or_else(|| shape_for(summary.spread()[0]));
        Starts { exact: known[1].is_none(), ..Starts::near(&[shape, shape / summary.centre]) }
    }
}
