//! Geometric: the number of trials up to and including the first success.

use super::prelude::*;

pub struct Geometric;

impl Family<1> for Geometric {
    const NAME: &'static str = "Geometric";
    const SUPPORT: Support = Support::Whole(1.0, f64::INFINITY);
    const STATISTIC: Option<Statistic> = Some(Statistic::Mean);
    type Prepared<T: Real> = [T; 2];

    fn params(&self) -> Vec<(&'static str, Kind)> {
        vec![("p", Kind::Chance)]
    }

    #[inline(always)]
    fn prepare<T: Real>(&self, [p, ..]: [T; 3]) -> Self::Prepared<T> {
        [p.ln(), (-p).ln_1p()]
    }

    #[inline(always)]
    fn log_density<X: Real, T: Over<X>>([hit, miss]: &Self::Prepared<T>, x: X) -> T {
        *hit + (*miss * (x - 1.0)).except(x.equals(1.0), 0.0)
    }

    #[inline(always)]
    fn log_tail<V: Lanes, T: Over<V>>([_, miss]: &Self::Prepared<T>, x: V, upper: bool) -> T {
        if upper { *miss * x } else { log1mexp(*miss * x) }
    }

    fn starts(&self, data: &Glance, _known: &Known) -> Starts {
        Starts::exact(&[1.0 / data.mean()])
    }
}
