//! Poisson with mean rate · exposure.

use super::prelude::*;

pub struct Poisson;

impl Family<1> for Poisson {
    const NAME: &'static str = "Poisson";
    const SUPPORT: Support = Support::COUNTS;
    const STATISTIC: Option<Statistic> = Some(Statistic::Mean);
    type Prepared<T: Real> = T;

    fn params(&self) -> Vec<(&'static str, Kind)> {
        vec![("rate", Kind::Intensity), ("exposure", Kind::Exposure)]
    }

    #[inline(always)]
    fn prepare<T: Real>(&self, [rate, exposure, _]: [T; 3]) -> Self::Prepared<T> {
        rate.scaled(exposure.value())
    }

    #[inline(always)]
    fn log_density<X: Real, T: Over<X>>(mean: &Self::Prepared<T>, x: X) -> T {
        deviance(x, *mean) - factorial_excess(x)
    }

    #[inline(always)]
    fn log_tail<V: Lanes, T: Over<V>>(mean: &Self::Prepared<T>, x: V, upper: bool) -> T {
        // P(X > k) = P(k + 1, mean).
        let log = log_gamma_tail(T::lift(x + 1.0), *mean, Self::log_density(mean, x) + mean.ln(), !upper);
        log.except(mean.equals(0.0), if upper { NEVER } else { 0.0 })
    }

    fn starts(&self, data: &Glance, known: &Known) -> Starts {
        Starts::exact(&[data.mean() / known[1].unwrap_or(1.0)])
    }
}
