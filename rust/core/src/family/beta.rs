//! Beta: f(x) = xᵃ⁻¹ (1 − x)ᵇ⁻¹ / B(a, b), in a saddle-point form that holds for any a and b.

use super::prelude::*;

pub struct Beta;

pub struct Prepared<T> {
    a: T,
    b: T,
    /// ln(mᵃ (1 − m)ᵇ / B(a, b)) at the mean m.
    peak: T,
    /// −ln B(a, b).
    log_norm: T,
}

impl Family<2> for Beta {
    const NAME: &'static str = "Beta";
    const SUPPORT: Support = Support::UnitInterval;
    const STATISTIC: Option<Statistic> = Some(Statistic::BothRatios);
    type Prepared<T: Real> = Prepared<T>;

    fn params(&self) -> Vec<(&'static str, Kind)> {
        vec![("a", Kind::Shape), ("b", Kind::Shape)]
    }

    #[inline(always)]
    fn prepare<T: Real>(&self, [a, b, _]: [T; 3]) -> Self::Prepared<T> {
        let peak = log_peak(a, b);
        Prepared { a, b, peak, log_norm: peak + a * (b / a).ln_1p() + b * (a / b).ln_1p() }
    }

    #[inline(always)]
    fn log_density<X: Real, T: Over<X>>(p: &Self::Prepared<T>, x: X) -> T {
        let (sum, y) = (p.a + p.b, -x + 1.0);
        let term = deviance::<T, T>(p.a, sum * x) + deviance::<T, T>(p.b, sum * y) + p.peak - (x * y).ln();
        let at_end = (x * y).below(1e-290);
        if !at_end.any() {
            return term;
        }
        let direct =
            times_log(p.a - 1.0, T::lift(x.ln())) + times_log(p.b - 1.0, T::lift(y.ln())) + p.log_norm;
        T::select(at_end, direct, term)
    }

    #[inline(always)]
    fn log_tail<V: Lanes, T: Over<V>>(p: &Self::Prepared<T>, x: V, upper: bool) -> T {
        let y = -x + 1.0;
        let below = BetaSide { inverse_shape: p.a.recip(), x: T::lift(x), reach: p.b * x };
        let above = BetaSide { inverse_shape: p.b.recip(), x: T::lift(y), reach: p.a * y };
        log_beta_tail(below, above, Self::log_density(p, x) + (x * y).ln(), upper)
    }

    #[inline(always)]
    fn spread_cost<T: Real>(p: &Self::Prepared<T>, _x: T::Lanes, gaps: [T::Lanes; 2]) -> T {
        (p.a - 1.0).scaled(gaps[0]) + (p.b - 1.0).scaled(gaps[1])
    }

    fn starts(&self, data: &Glance, _known: &Known) -> Starts {
        // ψ(a) ≈ ln a − 1 / 2a turns the likelihood equations into one for a + b.
        let summary = data.summary(Statistic::BothRatios);
        let (mean, gaps) = (summary.centre, summary.spread());
        let sum = 0.5 / (mean * gaps[0] + (1.0 - mean) * gaps[1]);
        Starts::near(&[mean * sum, (1.0 - mean) * sum])
    }
}

#[inline(always)]
pub fn log_peak<T: Real>(a: T, b: T) -> T {
    let inverse_sum = (a + b).recip();
    let errors = stirling_error(inverse_sum) - stirling_error(a.recip()) - stirling_error(b.recip());
    (a * inverse_sum * b).ln() * 0.5 + errors - HALF_LN_TAU
}
