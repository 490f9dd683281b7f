//! Beta-binomial: a Binomial whose p is drawn from Beta(a, b).

use super::prelude::*;
use super::{beta, binomial};

pub struct BetaBinomial;

impl Family<2> for BetaBinomial {
    const NAME: &'static str = "BetaBinomial";
    const SUPPORT: Support = Support::COUNTS;
    type Prepared<T: Real> = [T; 4];

    fn params(&self) -> Vec<(&'static str, Kind)> {
        vec![("a", Kind::Shape), ("b", Kind::Shape), ("n", Kind::Trials)]
    }

    #[inline(always)]
    fn prepare<T: Real>(&self, [a, b, n]: [T; 3]) -> Self::Prepared<T> {
        [a, b, n, beta::log_peak(a, b)]
    }

    /// Bayes' rule at the posterior mean p: likelihood × prior / posterior, each of them free of
    /// cancellation.
    #[inline(always)]
    fn log_density<X: Real, T: Over<X>>(&[a, b, n, prior_peak]: &Self::Prepared<T>, x: X) -> T {
        let n = X::constant(n.value());
        let (hits, misses) = (a + x, b + (n - x));
        let inverse = (hits + misses).recip();
        let (p, q) = (hits * inverse, misses * inverse);
        let prior = deviance::<T, T>(a, (a + b) * p) + deviance::<T, T>(b, (a + b) * q) + prior_peak;
        let likelihood = binomial::log_drop(n, x, p, q) + binomial::log_peak(n, x);
        (likelihood + prior - beta::log_peak(hits, misses)).except(n.value().lt(x.value()), NEVER)
    }

    /// Sums the side away from the mean, term by term. Mirroring k to n − k makes that the upper side.
    #[inline(always)]
    fn log_tail<V: Lanes, T: Over<V>>(p: &Self::Prepared<T>, x: V, upper: bool) -> T {
        let n = p[2].value();
        let (past, mirror) = (n.le(x), ((p[0] + p[1]).value() * (x + 0.5)).lt(p[0].value() * n));
        let (a, b) = (T::select(mirror, p[1], p[0]), T::select(mirror, p[0], p[1]));
        let mut k = V::select(mirror, n - x, x + 1.0);
        let (mut term, mut sum) = (T::splat(1.0), T::splat(1.0));
        // With b < 1 the terms rise again at the far end.
        while let pending = k.lt(n) & (b.below(1.0) | (sum.size() * 1e-17).lt(term.size() * (n - k)))
            && pending.any()
        {
            term = (term * (a + k) / (b + (n - k - 1.0)) * ((n - k) / (k + 1.0))).except(!pending, 0.0);
            (sum, k) = (sum + term, k + 1.0);
            if k.first() as u64 & 0xffff == 0 {
                crate::parallel::poll();
            }
        }
        let log = Self::log_density(p, V::select(mirror, x, x + 1.0)) + sum.ln();
        complement_where(if upper { mirror } else { !mirror }, log)
            .except(past, if upper { NEVER } else { 0.0 })
    }

    fn starts(&self, data: &Glance, known: &Known) -> Starts {
        // The variance is n p q (1 + (n − 1) ρ) with ρ = 1 / (a + b + 1).
        let ((mean, sd), n) = (data.moments(), known[2].unwrap_or(1.0));
        let p = (mean / n).clamp(1e-3 / (n + 1.0), 1.0 - 1e-3 / (n + 1.0));
        let rho = ((sd * sd / (n * p * (1.0 - p)) - 1.0) / (n - 1.0)).clamp(0.1 / (n + 1.0), 0.9);
        let with_sum = |sum: f64| [p * sum, (1.0 - p) * sum];
        Starts::near(&with_sum(1.0 / rho - 1.0)).or(&with_sum(1.0))
    }
}
