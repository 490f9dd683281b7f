//! Combinations of log and exp that cancel when written directly.

use crate::simd::{Lanes, Mask, MaskOf, Over, Real, Unary, log_parts, polynomial};
use std::f64::consts::LN_2;

/// ln(1 + u) − u, given both `ratio` = 1 + u and `u` to full precision.
#[inline(always)]
pub fn log1pmx<T: Real>(ratio: T, u: T::Lanes) -> T {
    ratio.chain_relative(log_parts(ratio.value(), u).1, -u, T::Lanes::splat(-1.0))
}

/// k ln(mean / k) + k − mean, which is small where its terms are huge (Loader, 2000).
#[inline(always)]
pub fn deviance<X: Real, T: Over<X>>(k: X, mean: T) -> T {
    deviance_and_log(k, mean).0
}

/// The same, and the ln(mean / k) that it took.
#[inline(always)]
pub fn deviance_and_log<X: Real, T: Over<X>>(k: X, mean: T) -> (T, T::Lanes) {
    let inverse = k.recip();
    let (ratio, u) = (mean * inverse, (mean.value() - k.value()) * inverse.value());
    let (log, bend) = log_parts(ratio.value(), u);
    let term = ratio.chain_relative(bend, -u, T::Lanes::splat(-1.0)) * k;
    let special = k.equals(0.0) | ratio.equals(f64::INFINITY);
    (if special.any() { T::select(special, -mean, term) } else { term }, log)
}

/// ln(1 + u) / u, smooth through u = 0, given `ratio` = 1 + u.
#[inline(always)]
pub fn log1p_over<T: Real>(u: T, ratio: T::Lanes) -> T {
    const FIRST: [f64; 8] = [-0.5, 2.0 / 3.0, -0.75, 0.8, -5.0 / 6.0, 6.0 / 7.0, -0.875, 8.0 / 9.0];
    const SECOND: [f64; 6] = [2.0 / 3.0, -1.5, 2.4, -10.0 / 3.0, 30.0 / 7.0, -5.25];
    let (x, inverse, slope) = (u.value(), u.recip_value(), ratio.recip_value());
    let value = (log_parts(ratio, x).0 * inverse).except(x.magnitude().below(1e-17), 1.0);
    let first = (slope - value) * inverse;
    let second = (slope * slope + first + first) * -inverse;
    let small = x.magnitude().below(0.01);
    let first = T::Lanes::select(small, polynomial(x, &FIRST), first);
    u.chain(value, first, T::Lanes::select(small, polynomial(x, &SECOND), second))
}

/// `factor · log`, with 0 · ∞ = 0.
#[inline(always)]
pub fn times_log<T: Real>(factor: T, log: T) -> T {
    (factor * log).except(factor.equals(0.0) & !log.value().is_finite(), 0.0)
}

/// ln(1 + eˣ).
#[inline(always)]
pub fn softplus<T: Real>(x: T) -> T {
    let z = x.value();
    let small = (-z.magnitude()).exp();
    let large_share = (small + 1.0).recip_value();
    let slope = T::Lanes::select(z.above(0.0), large_share, small * large_share);
    x.chain(
        T::Lanes::splat(0.0).max(z) + log_parts(small + 1.0, small).0,
        slope,
        small * large_share * large_share,
    )
}

struct Log1mexp;

impl Unary for Log1mexp {
    #[inline(always)]
    fn at<T: Real>(x: T) -> T {
        // Rounding can leave a log-probability just above zero.
        let v = T::Lanes::splat(0.0).min(x.value());
        let (p, q) = (v.exp(), (-v.exp_m1()).magnitude());
        let odds = p / q;
        x.chain(log_parts(q, T::Lanes::select(v.above(-LN_2), q - 1.0, -p)).0, -odds, -odds / q)
    }
}

/// ln(1 − eˣ): the log-probability of the complement.
#[inline(always)]
pub fn log1mexp<T: Real>(x: T) -> T {
    x.apply::<Log1mexp>()
}

#[inline(always)]
pub fn complement_where<T: Real>(mask: MaskOf<T>, log_probability: T) -> T {
    if mask.any() { T::select(mask, log1mexp(log_probability), log_probability) } else { log_probability }
}

/// The log of exp(−H), or of its complement, from ln H.
#[inline(always)]
pub fn from_log_hazard<T: Real>(log_hazard: T, complement: bool) -> T {
    let direct = -log_hazard.exp();
    if !complement {
        return direct;
    }
    T::select(log_hazard.below(-40.0), log_hazard, log1mexp(direct)).except(log_hazard.above(7.0), 0.0)
}

/// −ln P(X > x) at the x that has a share q above it if `upper`, and otherwise below it.
#[inline(always)]
pub fn hazard_at<V: Lanes>(q: V, upper: bool) -> V {
    -if upper { q.ln() } else { (-q).ln_1p() }
}
