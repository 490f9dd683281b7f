//! Negative binomial with mean μ and variance μ + α μ², where α = 1 / size. It is Poisson at α = 0.

use super::prelude::*;

pub struct NegativeBinomial;

pub struct Prepared<T> {
    mean: T,
    alpha: T,
    /// 1 / (1 + α μ).
    p: T,
    /// δ(size).
    error: T,
}

impl Family<2> for NegativeBinomial {
    const NAME: &'static str = "NegativeBinomial";
    const SUPPORT: Support = Support::COUNTS;
    type Prepared<T: Real> = Prepared<T>;

    fn params(&self) -> Vec<(&'static str, Kind)> {
        vec![("mean", Kind::Intensity), ("size", Kind::Limit), ("exposure", Kind::Exposure)]
    }

    #[inline(always)]
    fn prepare<T: Real>(&self, [mean, alpha, exposure]: [T; 3]) -> Self::Prepared<T> {
        let mean = mean.scaled(exposure.value());
        Prepared { mean, alpha, p: (mean * alpha + 1.0).recip(), error: stirling_error(alpha) }
    }

    /// Stirling's formula for the three gamma functions, with the large terms cancelled by hand.
    #[inline(always)]
    fn log_density<X: Real, T: Over<X>>(&Prepared { mean, alpha, p, error }: &Self::Prepared<T>, x: X) -> T {
        let growth = alpha * x + 1.0;
        let (ratio, residual) = (growth * p, -(mean - x) * p);
        let saddle =
            deviance(x, mean * ratio) + residual * (log1p_over(alpha * residual, ratio.value()) - 1.0);
        saddle - growth.ln() * 0.5 + stirling_error(alpha / growth) - error - factorial_excess(x)
    }

    #[inline(always)]
    fn log_tail<V: Lanes, T: Over<V>>(prepared: &Self::Prepared<T>, x: V, upper: bool) -> T {
        // P(X > k) = I_q(k + 1, size) with q = 1 − p.
        let &Prepared { mean, alpha, p, .. } = prepared;
        let above =
            BetaSide { inverse_shape: T::lift((x + 1.0).recip()), x: alpha * mean * p, reach: mean * p };
        let below = BetaSide { inverse_shape: alpha, x: p, reach: p * (x + 1.0) };
        let front = Self::log_density(prepared, x) + (mean * p * (alpha * x + 1.0)).ln();
        log_beta_tail(above, below, front, !upper).except(mean.equals(0.0), if upper { NEVER } else { 0.0 })
    }

    fn starts(&self, data: &Glance, known: &Known) -> Starts {
        let (mean, sd) = data.moments();
        let size = if sd * sd > mean { mean * mean / (sd * sd - mean) } else { f64::INFINITY };
        Starts {
            exact: mean == 0.0 && known[0].is_none(),
            ..Starts::near(&[mean / known[2].unwrap_or(1.0), size])
        }
    }
}
