//! Weibull: P(X > x) = exp(−(x / scale)^shape).

use super::prelude::*;

pub struct Weibull;

pub struct Prepared<T> {
    shape: T,
    standard: Standard<T>,
    /// ln(shape / scale).
    log_norm: T,
}

impl<T: Real> Prepared<T> {
    /// ln(x / scale). The quotient keeps digits that the difference of logarithms loses, unless it overflows.
    #[inline(always)]
    fn log_ratio<X: Real>(&self, x: X) -> T
    where
        T: Over<X>,
    {
        let quotient = x.scaled(self.standard.inverse_scale.value());
        let shift = T::constant(self.standard.log_scale.value()) - self.standard.log_scale;
        let (log, ordinary) = (shift + quotient.ln(), quotient.above(1e-300) & quotient.below(1e300));
        if ordinary.all() { log } else { T::select(ordinary, log, -self.standard.log_scale + x.ln()) }
    }
}

impl Family<2> for Weibull {
    const NAME: &'static str = "Weibull";
    const SUPPORT: Support = Support::Positive;
    type Prepared<T: Real> = Prepared<T>;

    fn params(&self) -> Vec<(&'static str, Kind)> {
        vec![("shape", Kind::Shape), ("scale", Kind::Scale)]
    }

    #[inline(always)]
    fn prepare<T: Real>(&self, [shape, scale, _]: [T; 3]) -> Self::Prepared<T> {
        let standard = Standard::new(T::splat(0.0), scale);
        Prepared { shape, standard, log_norm: shape.ln() - standard.log_scale }
    }

    #[inline(always)]
    fn log_density<X: Real, T: Over<X>>(p: &Self::Prepared<T>, x: X) -> T {
        let log = p.log_ratio(x);
        let log_hazard = p.shape * log;
        let power = if x.equals(0.0).any() { times_log(p.shape - 1.0, log) } else { log_hazard - log };
        p.log_norm + power - log_hazard.exp()
    }

    #[inline(always)]
    fn log_tail<V: Lanes, T: Over<V>>(p: &Self::Prepared<T>, x: V, upper: bool) -> T {
        from_log_hazard(p.shape * p.log_ratio(x), !upper)
    }

    #[inline(always)]
    fn quantile<V: Lanes>(&self, [shape, scale, _]: [V; 3], q: V, upper: bool) -> Option<V> {
        Some((hazard_at(q, upper).ln() / shape).exp() * scale)
    }

    fn starts(&self, data: &Glance, known: &Known) -> Starts {
        // −ln X is Gumbel. The cap keeps a high outlier from dominating.
        let (mean, sd) = data.log_moments();
        let cap = (data.x.len as f64 + 20.0).ln() / (data.extent.max.ln() - mean).max(0.0);
        let shape = known[0].unwrap_or(if sd > 0.0 { (1.2825 / sd).min(cap) } else { f64::INFINITY });
        Starts::near(&[shape, (mean + 0.5772 / shape).exp()])
    }
}
