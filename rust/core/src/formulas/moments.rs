//! The moments and entropies that need special functions.

use crate::simd::{Jet, Lanes};
use crate::special::{
    HALF_LN_TAU, log_factorial_bend, log_scaled_bessel, stirling_error_and_pull, times_log,
};
use std::f64::consts::EULER_GAMMA;

/// (exp(rate · x) − 1) / rate, which is x at a rate of zero.
#[inline(always)]
fn stretched<V: Lanes>(x: V, rate: V) -> V {
    V::select(rate.magnitude().below(1e-290), x, (rate * x).exp_m1() / rate)
}

/// loc + scale (Γ(1 − ξ) − 1) / ξ.
#[inline(always)]
pub fn gev_mean<V: Lanes>([loc, scale, xi, _]: [V; 4]) -> V {
    let standard = stretched(xi * log_factorial_bend(-xi) + EULER_GAMMA, xi);
    (loc + scale * standard).except(V::splat(1.0).le(xi), f64::INFINITY)
}

/// scale² (Γ(1 − 2ξ) − Γ(1 − ξ)²) / ξ².
#[inline(always)]
pub fn gev_variance<V: Lanes>([scale, xi, _, _]: [V; 4]) -> V {
    let (bend, twice) = (log_factorial_bend(-xi), log_factorial_bend(xi * -2.0));
    let size = scale * (xi * (xi * bend + EULER_GAMMA)).exp();
    (size * size * stretched(twice * 4.0 - bend * 2.0, xi * xi)).except(V::splat(0.5).le(xi), f64::INFINITY)
}

/// scale Γ(1 + 1 / shape).
#[inline(always)]
pub fn weibull_mean<V: Lanes>([shape, scale, _, _]: [V; 4]) -> V {
    let x = shape.recip();
    scale * (x * (x * log_factorial_bend(x) - EULER_GAMMA)).exp().except(shape.equals(1.0), 1.0)
}

/// The entropy of a Gamma with this shape and scale, less a multiple of ψ(shape). It is written in Stirling's
/// error, so that no large terms cancel.
#[inline(always)]
pub fn gamma_entropy<V: Lanes>([shape, scale, multiple, _]: [V; 4]) -> V {
    let (log, (error, pull)) = (shape.ln(), stirling_error_and_pull(shape));
    let digamma = log - (pull + 0.5) / shape;
    error + pull + digamma * (-multiple + 1.0) - log * 0.5 + scale.ln() + (HALF_LN_TAU + 0.5)
}

#[inline(always)]
pub fn bernoulli_entropy<V: Lanes>([p, ..]: [V; 4]) -> V {
    V::splat(0.0) - times_log(p, p.ln()) - times_log(-p + 1.0, (-p).ln_1p())
}

/// ln(2π I₀(κ)) − κ I₁(κ) / I₀(κ).
#[inline(always)]
pub fn von_mises_entropy<V: Lanes>([kappa, ..]: [V; 4]) -> V {
    let log = log_scaled_bessel(Jet::variable(kappa));
    log.value - (kappa * log.gradient[0]).except(kappa.above(1e17), -0.5) + 2.0 * HALF_LN_TAU
}
