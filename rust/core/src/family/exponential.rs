//! Exponential: f(x) = rate · exp(−rate · x), with scale = 1 / rate.

use super::prelude::*;

pub struct Exponential {
    pub by_scale: bool,
}

impl Family<1> for Exponential {
    const NAME: &'static str = "Exponential";
    const SUPPORT: Support = Support::NonNegative;
    const STATISTIC: Option<Statistic> = Some(Statistic::Mean);
    type Prepared<T: Real> = [T; 2];

    fn params(&self) -> Vec<(&'static str, Kind)> {
        vec![if self.by_scale { ("scale", Kind::Scale) } else { ("rate", Kind::Rate) }]
    }

    #[inline(always)]
    fn prepare<T: Real>(&self, [given, ..]: [T; 3]) -> Self::Prepared<T> {
        let rate = if self.by_scale { given.recip() } else { given };
        [rate, rate.ln()]
    }

    #[inline(always)]
    fn log_density<X: Real, T: Over<X>>([rate, log_rate]: &Self::Prepared<T>, x: X) -> T {
        *log_rate - *rate * x
    }

    #[inline(always)]
    fn log_tail<V: Lanes, T: Over<V>>([rate, log_rate]: &Self::Prepared<T>, x: V, upper: bool) -> T {
        if upper { -(*rate * x) } else { from_log_hazard(*log_rate + x.ln(), true) }
    }

    #[inline(always)]
    fn quantile<V: Lanes>(&self, [given, ..]: [V; 3], q: V, upper: bool) -> Option<V> {
        Some(if self.by_scale { hazard_at(q, upper) * given } else { hazard_at(q, upper) / given })
    }

    fn starts(&self, data: &Glance, _known: &Known) -> Starts {
        Starts::exact(&[if self.by_scale { data.mean() } else { 1.0 / data.mean() }])
    }
}
