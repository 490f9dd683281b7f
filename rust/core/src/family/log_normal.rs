//! LogNormal: ln X is Normal(μ, σ).

use super::normal::{Normal, estimate};
use super::prelude::*;

pub struct LogNormal;

impl Family<2> for LogNormal {
    const NAME: &'static str = "LogNormal";
    const SUPPORT: Support = Support::Positive;
    const STATISTIC: Option<Statistic> = Some(Statistic::LogSquares);
    type Prepared<T: Real> = Standard<T>;

    fn params(&self) -> Vec<(&'static str, Kind)> {
        vec![("mu", Kind::Location), ("sigma", Kind::Scale)]
    }

    #[inline(always)]
    fn prepare<T: Real>(&self, [mu, sigma, _]: [T; 3]) -> Self::Prepared<T> {
        Standard::new(mu, sigma)
    }

    #[inline(always)]
    fn log_density<X: Real, T: Over<X>>(p: &Self::Prepared<T>, x: X) -> T {
        let log = x.ln();
        (Normal::log_density(p, log) - log).except(x.equals(0.0), NEVER)
    }

    #[inline(always)]
    fn log_tail<V: Lanes, T: Over<V>>(p: &Self::Prepared<T>, x: V, upper: bool) -> T {
        Normal::log_tail(p, x.ln(), upper)
    }

    #[inline(always)]
    fn spread_cost<T: Real>(p: &Self::Prepared<T>, x: T::Lanes, spread: [T::Lanes; 2]) -> T {
        Normal::spread_cost(p, x.ln(), spread)
    }

    #[inline(always)]
    fn quantile<V: Lanes>(&self, [mu, sigma, _]: [V; 3], q: V, upper: bool) -> Option<V> {
        Some(normal_quantile(q, upper).mul_add(sigma, mu).exp())
    }

    fn starts(&self, data: &Glance, known: &Known) -> Starts {
        Starts::exact(&estimate(data.summary(Statistic::LogSquares), known))
    }
}
