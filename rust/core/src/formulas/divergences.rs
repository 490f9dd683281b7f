//! Kullback–Leibler divergences between two members of one family: p's parameters, and then q's.
//!
//! Most are written in terms that each vanish as q approaches p, so that large parameters keep their digits.

use crate::simd::{Jet, Lanes, polynomial};
use crate::special::{
    log_factorial_bend, log_scaled_bessel, log1pmx, stirling_error, stirling_error_and_pull, versine,
};
use std::f64::consts::EULER_GAMMA;

const INFINITY: f64 = f64::INFINITY;

/// r − 1 − ln r for r = a / b, given a − b.
#[inline(always)]
fn excess_by<V: Lanes>(a: V, b: V, difference: V) -> V {
    let ratio = a / b;
    (V::splat(0.0) - log1pmx(ratio, difference / b)).except(ratio.equals(INFINITY), INFINITY)
}

#[inline(always)]
fn excess<V: Lanes>(a: V, b: V) -> V {
    excess_by(a, b, a - b)
}

/// eˣ − 1 − x.
#[inline(always)]
fn exp_excess<V: Lanes>(x: V) -> V {
    const SERIES: [f64; 6] = [0.5, 1.0 / 6.0, 1.0 / 24.0, 1.0 / 120.0, 1.0 / 720.0, 1.0 / 5040.0];
    let direct = (x.exp_m1() - x).except(x.equals(INFINITY), INFINITY);
    V::select(x.magnitude().below(0.01), polynomial(x, &SERIES) * x * x, direct)
}

/// a ln(a / b) − a + b, given b − a.
#[inline(always)]
fn counts<V: Lanes>(a: V, b: V, difference: V) -> V {
    V::select(a.le(b * 1e-300), b, a * excess_by(b, a, difference))
}

#[inline(always)]
fn trials<V: Lanes>(p: V, q: V) -> V {
    counts(p, q, q - p) + counts(-p + 1.0, -q + 1.0, p - q)
}

/// By means.
#[inline(always)]
pub fn poissons<V: Lanes>([mean, other, ..]: [V; 4]) -> V {
    counts(mean, other, other - mean)
}

/// Both have the same number of trials, which comes last.
#[inline(always)]
pub fn binomials<V: Lanes>([p, q, n, _]: [V; 4]) -> V {
    (n * trials(p, q)).except(n.equals(0.0), 0.0)
}

#[inline(always)]
pub fn geometrics<V: Lanes>([p, q, ..]: [V; 4]) -> V {
    trials(p, q) / p
}

#[inline(always)]
pub fn normals<V: Lanes>([mu, sigma, other_mu, other]: [V; 4]) -> V {
    let (shift, stretch) = ((mu - other_mu) / other, (sigma - other) / other);
    let spread = excess(sigma, other) + (shift * shift + stretch * stretch) * 0.5;
    spread
        .except(sigma.equals(0.0) | other.equals(0.0), INFINITY)
        .except(mu.eq(other_mu) & sigma.eq(other), 0.0)
}

#[inline(always)]
pub fn laplaces<V: Lanes>([loc, scale, other_loc, other]: [V; 4]) -> V {
    excess(scale, other) + scale / other * exp_excess(-(loc - other_loc).magnitude() / scale)
}

#[inline(always)]
pub fn cauchys<V: Lanes>([loc, scale, other_loc, other]: [V; 4]) -> V {
    let unit = (scale.root() * other.root()).recip() * 0.5;
    (((scale - other) * unit).square() + ((loc - other_loc) * unit).square()).ln_1p()
}

/// For Gumbels with the ratio of scales p / q, whose locations differ by `shift` of q's scales.
#[inline(always)]
fn extremes<V: Lanes>(ratio: V, shift: V) -> V {
    let log_factorial = ratio * (ratio * log_factorial_bend(ratio) - EULER_GAMMA);
    (log_factorial - shift).exp_m1() + shift - ratio.ln() + (ratio - 1.0) * EULER_GAMMA
}

#[inline(always)]
pub fn gumbels<V: Lanes>([loc, scale, other_loc, other]: [V; 4]) -> V {
    extremes(scale / other, (loc - other_loc) / other).except(loc.eq(other_loc) & scale.eq(other), 0.0)
}

/// −ln X is a Gumbel.
#[inline(always)]
pub fn weibulls<V: Lanes>([shape, scale, other_shape, other]: [V; 4]) -> V {
    extremes(other_shape / shape, other_shape * (other / scale).ln())
        .except(shape.eq(other_shape) & scale.eq(other), 0.0)
}

#[inline(always)]
pub fn uniforms<V: Lanes>([low, high, first, last]: [V; 4]) -> V {
    let (width, other) = (high - low, last - first);
    (other / width).ln().except(width.eq(other), 0.0).except(low.lt(first) | last.lt(high), INFINITY)
}

#[inline(always)]
pub fn paretos<V: Lanes>([shape, scale, other_shape, other]: [V; 4]) -> V {
    (other_shape * (scale / other).ln() + excess(other_shape, shape)).except(scale.lt(other), INFINITY)
}

#[inline(always)]
pub fn von_mises<V: Lanes>([mu, kappa, other_mu, other]: [V; 4]) -> V {
    let log = log_scaled_bessel(Jet::variable(kappa));
    let slope = log.gradient[0];
    log_scaled_bessel(other) - log.value - slope * (other - kappa)
        + (slope + 1.0) * other * versine(mu - other_mu)
}

/// By means.
#[inline(always)]
pub fn exponentials<V: Lanes>([mean, other, ..]: [V; 4]) -> V {
    excess(mean, other)
}

/// For gammas with equal means.
#[inline(always)]
fn shapes<V: Lanes>(a: V, b: V) -> V {
    let (error, pull) = stirling_error_and_pull(a);
    excess(b, a) * 0.5 + (b - a) / a * pull + (stirling_error(b.recip()) - error)
}

/// By shapes and scales.
#[inline(always)]
pub fn gammas<V: Lanes>([a, scale, b, other]: [V; 4]) -> V {
    (b * excess(a * scale, b * other) + shapes(a, b)).except(a.eq(b) & scale.eq(other), 0.0)
}

/// Independent gammas are a Beta times their independent sum, and divergences add.
#[inline(always)]
pub fn betas<V: Lanes>([a, b, other_a, other_b]: [V; 4]) -> V {
    let (total, other_total) = (a + b, other_a + other_b);
    let (scale, other) = (total.recip(), other_total.recip());
    let sum = gammas([a, scale, other_a, other]) + gammas([b, scale, other_b, other]);
    (sum - shapes(total, other_total)).except(a.eq(other_a) & b.eq(other_b), 0.0)
}
