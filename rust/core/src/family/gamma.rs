//! Gamma: f(x) = rateᵃ xᵃ⁻¹ exp(−rate · x) / Γ(a), in a saddle-point form that holds for any shape a.

use super::prelude::*;
use crate::simd::{Jet, Scalar};
use crate::special::deviance_and_log;

pub enum Gamma {
    Rate,
    Scale,
    Mean,
}

impl Gamma {
    pub fn by(variant: &str) -> Self {
        match variant {
            "scale" => Self::Scale,
            "mean" => Self::Mean,
            _ => Self::Rate,
        }
    }
}

pub struct Prepared<T: Real> {
    pub shape: T,
    rate: T,
    /// ln(aᵃ e⁻ᵃ / Γ(a)).
    peak: T,
    /// ln(rateᵃ / Γ(a)).
    log_norm: T,
    log_mean: T::Lanes,
}

impl Family<2> for Gamma {
    const NAME: &'static str = "Gamma";
    const SUPPORT: Support = Support::Positive;
    const STATISTIC: Option<Statistic> = Some(Statistic::Ratios);
    type Prepared<T: Real> = Prepared<T>;

    fn params(&self) -> Vec<(&'static str, Kind)> {
        let second = match self {
            Self::Rate => ("rate", Kind::Rate),
            Self::Scale => ("scale", Kind::Scale),
            Self::Mean => ("mean", Kind::Scale),
        };
        vec![("shape", Kind::Shape), second]
    }

    #[inline(always)]
    fn prepare<T: Real>(&self, [shape, given, _]: [T; 3]) -> Self::Prepared<T> {
        let rate = match self {
            Self::Rate => given,
            Self::Scale => given.recip(),
            Self::Mean => shape / given,
        };
        let log_shape = shape.ln();
        let peak = log_shape * 0.5 - stirling_error(shape.recip()) - HALF_LN_TAU;
        let log_mean = log_shape - rate.ln();
        Prepared { shape, rate, peak, log_norm: shape * (-log_mean + 1.0) + peak, log_mean: log_mean.value() }
    }

    #[inline(always)]
    fn log_density<X: Real, T: Over<X>>(p: &Self::Prepared<T>, x: X) -> T {
        let z = p.rate * x;
        let (deviance, log_ratio) = deviance_and_log::<T, T>(p.shape, z);
        let term = deviance + p.peak;
        if !X::HAS_DERIVATIVES && (z.above(1e-290) & log_ratio.magnitude().below(600.0)).all() {
            return term - X::constant(log_ratio + p.log_mean);
        }
        let log = x.ln();
        T::select(z.below(1e-290), times_log(p.shape - 1.0, T::lift(log)) + p.log_norm - z, term - log)
    }

    #[inline(always)]
    fn log_tail<V: Lanes, T: Over<V>>(p: &Self::Prepared<T>, x: V, upper: bool) -> T {
        let z = p.rate * x;
        let front =
            T::select(z.below(1e-290), p.shape * x.ln() + p.log_norm, deviance::<T, T>(p.shape, z) + p.peak);
        log_gamma_tail(p.shape, z, front, upper)
    }

    #[inline(always)]
    fn spread_cost<T: Real>(p: &Self::Prepared<T>, _x: T::Lanes, [gap, _]: [T::Lanes; 2]) -> T {
        (p.shape - 1.0).scaled(gap)
    }

    fn starts(&self, data: &Glance, known: &Known) -> Starts {
        let summary = data.summary(Statistic::Ratios);
        let (mean, shape) = (summary.centre, known[0].unwrap_or_else(|| shape_for(summary.spread()[0])));
        let second = match self {
            Self::Rate => shape / mean,
            Self::Scale => mean / shape,
            Self::Mean => mean,
        };
        Starts { exact: known[1].is_none(), ..Starts::near(&[shape, second]) }
    }
}

/// Solves ln a − ψ(a) = gap. In v = 1 / a that is v / 2 + v² δ′(v) = gap, which is nearly linear.
pub fn shape_for(gap: f64) -> f64 {
    // Minka (2002) gives a start within 1.5%.
    let mut v = 12.0 * gap / (3.0 - gap + ((gap - 3.0) * (gap - 3.0) + 24.0 * gap).sqrt());
    let mut last = f64::NAN;
    for _ in 0..8 {
        let error = stirling_error(Jet::variable(Scalar::splat(v)));
        let (first, second) = (error.gradient[0].first(), error.hessian[0][0].first());
        let step = (0.5 * v + v * v * first - gap) / (0.5 + 2.0 * v * first + v * v * second);
        v -= step;
        // Each of Newton's steps is a fixed multiple of the square of the one before, so the last is
        // foreseen.
        if step.abs() < 1e-5 * v && step.abs() < 1e-2 * last.abs() {
            return 1.0 / (v - step * (step / last).powi(2));
        }
        if !(step.abs() > 1e-7 * v) {
            break;
        }
        last = step;
    }
    1.0 / v
}
