//! Binomial: the successes in n trials.

use super::prelude::*;

pub struct Binomial;

pub struct Prepared<T> {
    p: T,
    n: T,
}

/// ln C(n, k) + k ln(k / n) + (n − k) ln(1 − k / n): the log-probability of k when p = k / n.
#[inline(always)]
pub fn log_peak<X: Real>(n: X, k: X) -> X {
    factorial_excess(n) - factorial_excess(k) - factorial_excess(n - k)
}

/// What the log-probability of k loses when the chances are p and q instead.
#[inline(always)]
pub fn log_drop<X: Real, T: Over<X>>(n: X, k: X, p: T, q: T) -> T {
    deviance(k, p * n) + deviance(n - k, q * n)
}

impl Family<1> for Binomial {
    const NAME: &'static str = "Binomial";
    const SUPPORT: Support = Support::COUNTS;
    const STATISTIC: Option<Statistic> = Some(Statistic::Mean);
    type Prepared<T: Real> = Prepared<T>;

    fn params(&self) -> Vec<(&'static str, Kind)> {
        vec![("p", Kind::Probability), ("n", Kind::Trials)]
    }

    #[inline(always)]
    fn prepare<T: Real>(&self, [p, n, _]: [T; 3]) -> Self::Prepared<T> {
        Prepared { p, n }
    }

    #[inline(always)]
    fn log_density<X: Real, T: Over<X>>(&Prepared { p, n }: &Self::Prepared<T>, x: X) -> T {
        let n = X::constant(n.value());
        (log_drop(n, x, p, -p + 1.0) + log_peak(n, x)).except(n.value().lt(x.value()), NEVER)
    }

    #[inline(always)]
    fn log_tail<V: Lanes, T: Over<V>>(prepared: &Self::Prepared<T>, x: V, upper: bool) -> T {
        // P(X > k) = I_p(k + 1, n − k).
        let (p, past) = (prepared.p, prepared.n.value().le(x));
        let (q, misses) = (-p + 1.0, (prepared.n.value() - x).except(past, 1.0));
        let above = BetaSide { inverse_shape: T::lift((x + 1.0).recip()), x: p, reach: p * misses };
        let below = BetaSide { inverse_shape: T::lift(misses.recip()), x: q, reach: q * (x + 1.0) };
        let front = Self::log_density(prepared, x) + (p * misses).ln();
        log_beta_tail(above, below, front, !upper).except(past, if upper { NEVER } else { 0.0 })
    }

    fn starts(&self, data: &Glance, known: &Known) -> Starts {
        Starts::exact(&[data.mean() / known[1].unwrap_or(1.0)])
    }
}
