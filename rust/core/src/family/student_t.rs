//! Student's t: f(x) ∝ (1 + τ z²)^(−(1 + τ) / 2τ) with τ = 1 / df, which is Normal at τ = 0.

use super::Algebraic;
use super::prelude::*;
use std::f64::consts::LN_2;

pub struct StudentT;

pub struct Prepared<T> {
    standard: Standard<T>,
    tau: T,
    /// −(1 + τ) / 2.
    power: T,
    /// The log-density at the location.
    peak: T,
}

impl Family<3> for StudentT {
    const NAME: &'static str = "StudentT";
    const SUPPORT: Support = Support::Real;
    const REDESCENDING: bool = true;
    type Prepared<T: Real> = Prepared<T>;

    fn params(&self) -> Vec<(&'static str, Kind)> {
        vec![("df", Kind::Limit), ("loc", Kind::Location), ("scale", Kind::Scale)]
    }

    #[inline(always)]
    fn prepare<T: Real>(&self, [tau, loc, scale]: [T; 3]) -> Self::Prepared<T> {
        let (standard, sum) = (Standard::new(loc, scale), tau + 1.0);
        // Stirling's formula for Γ((ν + 1) / 2) / Γ(ν / 2), with its large terms cancelled by hand.
        let errors = stirling_error(tau * 2.0 / sum) - stirling_error(tau * 2.0);
        let peak = (log1p_over(tau, sum.value()) - 1.0) * 0.5 + errors - standard.log_scale - HALF_LN_TAU;
        Prepared { standard, tau, power: sum * -0.5, peak }
    }

    #[inline(always)]
    fn log_density<X: Real, T: Over<X>>(p: &Self::Prepared<T>, x: X) -> T {
        let z = p.standard.z(x);
        let square = z.square();
        let u = p.tau * square;
        let mut reach = square * log1p_over(u, u.value() + 1.0);
        if !u.below(1e20).all() {
            let far = ((z.abs().ln() * 2.0 + p.tau.ln()) / p.tau).except(p.tau.equals(0.0), f64::INFINITY);
            reach = T::select(u.below(1e20), reach, far);
        }
        p.power.mul_add(reach, p.peak)
    }

    #[inline(always)]
    fn log_tail<V: Lanes, T: Over<V>>(p: &Self::Prepared<T>, x: V, upper: bool) -> T {
        let z = p.standard.z(x);
        log_sf(p.tau, if upper { z } else { -z }, Self::log_density(p, x) + p.standard.log_scale)
    }

    fn starts(&self, data: &Glance, known: &Known) -> Starts {
        let ((median, half_range), (mean, sd)) = (data.robust_moments(), data.moments());
        let typical = Starts::near(&[4.0, median, 1.35 * half_range]);
        // Heavy tails about one cluster and light tails over all can each be a maximum.
        let (heavy, light) = ([0.8, median, 0.3 * half_range], [f64::INFINITY, mean, sd]);
        if known[0].is_some() { typical.or(&light) } else { typical.and(&light).and(&heavy) }
    }

    fn algebraic(&self, theta: &[f64]) -> Option<Algebraic> {
        // The power multiplies the product's rounding error.
        (theta[0] <= 1e3).then(|| Algebraic {
            loc: theta[1],
            width: theta[2] * theta[0].sqrt(),
            power: 0.5 * (theta[0] + 1.0),
        })
    }
}

/// ln P(T > z) from 2 P(T > |z|) = Iₓ(ν / 2, ½) at x = 1 / (1 + τ z²), given the standard log-density at z.
#[inline(always)]
fn log_sf<T: Real>(tau: T, z: T, log_density: T) -> T {
    let square = z.square().except(z.abs().above(1e150), 1e300);
    let x = (tau * square + 1.0).recip();
    let tails = BetaSide { inverse_shape: tau * 2.0, x, reach: x * 0.5 };
    let centre = BetaSide { inverse_shape: T::splat(2.0), x: tau * (square * x), reach: square * x * 0.5 };
    let (fraction, is_central) = beta_fraction(&tails, &centre);
    let central = (-(z * log_density.exp() / fraction) + 1.0).ln() - LN_2;
    let outer = ((z.abs() / fraction).ln() + log_density - LN_2).except(log_density.equals(NEVER), NEVER);
    T::select(is_central, central, complement_where(z.below(0.0) & !is_central, outer))
}
