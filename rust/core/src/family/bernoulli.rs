//! Bernoulli: P(X = 1) = p.

use super::prelude::*;

pub struct Bernoulli;

impl Family<1> for Bernoulli {
    const NAME: &'static str = "Bernoulli";
    const SUPPORT: Support = Support::Whole(0.0, 1.0);
    const STATISTIC: Option<Statistic> = Some(Statistic::Mean);
    type Prepared<T: Real> = [T; 2];

    fn params(&self) -> Vec<(&'static str, Kind)> {
        vec![("p", Kind::Probability)]
    }

    #[inline(always)]
    fn prepare<T: Real>(&self, [p, ..]: [T; 3]) -> Self::Prepared<T> {
        [(-p).ln_1p(), p.ln()]
    }

    #[inline(always)]
    fn log_density<X: Real, T: Over<X>>([zero, one]: &Self::Prepared<T>, x: X) -> T {
        (*one * x).except(x.equals(0.0), 0.0) + (*zero * (-x + 1.0)).except(x.equals(1.0), 0.0)
    }

    #[inline(always)]
    fn log_tail<V: Lanes, T: Over<V>>(logs: &[T; 2], _zero: V, upper: bool) -> T {
        logs[usize::from(upper)]
    }

    fn starts(&self, data: &Glance, _known: &Known) -> Starts {
        Starts::exact(&[data.mean()])
    }
}
