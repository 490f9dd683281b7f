//! exp, log, log1p and expm1 on lanes, each within 2 ulp.
//!
//! The polynomials are Chebyshev interpolants from `mpmath.chebyfit`, lowest power first.

use super::{Lanes, Mask, Real};
use std::f64::consts::{LN_2, LOG2_E, SQRT_2};

/// Adding and then subtracting 1.5 · 2⁵² rounds to a whole number.
pub(super) const ROUNDER: f64 = 6755399441055744.0;
/// The same, which leaves the biased exponent of 2ⁿ in the lowest bits.
pub(super) const BIASED_ROUNDER: f64 = ROUNDER + 1023.0;
/// ln 2 in two parts; the first has 32 bits, so its product with an exponent is exact.
const LN2_HIGH: f64 = 0.6931471803691238;
const LN2_LOW: f64 = 1.9082149292705877e-10;

/// (eʳ − 1 − r) / r² for |r| ≤ ln 2 / 2.
const EXP: [f64; 10] = [
    0.5000000000000001,
    0.16666666666666669,
    0.04166666666662413,
    0.008333333333330062,
    0.0013888888917213717,
    0.00019841269863053618,
    2.4801521295954376e-05,
    2.7557268459997064e-06,
    2.7620088445409746e-07,
    2.510038549551032e-08,
];

/// The same for |r| ≤ ln 2 / 32.
const EXP_NEAR_ZERO: [f64; 5] =
    [0.5, 0.16666666665296223, 0.04166666666495362, 0.008333449934107185, 0.0013889034639665864];

/// 2^(j / 16).
const ROOTS_OF_TWO: [f64; 16] = [
    1.0,
    1.0442737824274138,
    1.0905077326652577,
    1.1387886347566916,
    1.189207115002721,
    1.241857812073484,
    1.2968395546510096,
    1.3542555469368927,
    SQRT_2,
    1.4768261459394993,
    1.5422108254079407,
    1.6104903319492543,
    1.681792830507429,
    1.7562521603732995,
    1.8340080864093424,
    1.9152065613971474,
];

/// (2 atanh(s) / s − 2) / s² in powers of s², for |s| ≤ 3 − 2√2.
const ATANH: [f64; 7] = [
    0.666666666666667,
    0.39999999999899444,
    0.2857142862600327,
    0.22222211130259878,
    0.18182889455674947,
    0.15331710618210773,
    0.14616585424888623,
];

/// Σ cᵢ xⁱ as two interleaved Horner chains, which halves the latency.
#[inline(always)]
pub fn polynomial<T: Real, const N: usize>(x: T, c: &[f64; N]) -> T {
    let square = x * x;
    let (mut top, mut next) = (T::splat(c[N - 1]), T::splat(c[N - 2]));
    for pair in 1..N / 2 {
        top = top.mul_add(square, T::splat(c[N - 1 - 2 * pair]));
        next = next.mul_add(square, T::splat(c[N - 2 - 2 * pair]));
    }
    if N.is_multiple_of(2) {
        top.mul_add(x, next)
    } else {
        next.mul_add(x, top.mul_add(square, T::splat(c[0])))
    }
}

/// eˣ = (1 + growth) · 2ⁿ, and the sum that rounded n. Without `EXACT` the reduction adds a relative error of
/// |x| ulp / 4, which is less than rounding x has already cost.
#[inline(always)]
fn exp_parts<V: Lanes, const EXACT: bool>(x: V) -> [V; 3] {
    // With a table, n is a multiple of 1/16 and the polynomial is half as long.
    let rounder = if V::HAS_TABLES { ROUNDER / 16.0 } else { BIASED_ROUNDER };
    let bits = x.mul_add(V::splat(LOG2_E), V::splat(rounder));
    let n = bits - rounder;
    let r = if EXACT {
        n.mul_add(V::splat(-LN2_LOW), n.mul_add(V::splat(-LN2_HIGH), x))
    } else {
        n.mul_add(V::splat(-LN_2), x)
    };
    let bend = if V::HAS_TABLES { polynomial(r, &EXP_NEAR_ZERO) } else { polynomial(r, &EXP) };
    [bend.mul_add(r * r, r), n, bits]
}

#[inline(always)]
fn assembled_exp<V: Lanes>([growth, n, bits]: [V; 3]) -> V {
    let root = if V::HAS_TABLES { bits.look_up(&ROOTS_OF_TWO) } else { V::splat(1.0) };
    growth.mul_add(root, root).times_power_of_two(n)
}

#[inline(always)]
pub(super) fn exp<V: Lanes>(x: V) -> V {
    assembled_exp(exp_parts::<V, true>(V::splat(710.0).min(V::splat(-746.0).max(x))))
}

/// eˣ for |x| ≤ 700, where the result is a normal number.
#[inline(always)]
pub fn exp_normal<V: Lanes, const EXACT: bool>(x: V) -> V {
    let parts @ [growth, _, bits] = exp_parts::<V, EXACT>(x);
    if V::HAS_TABLES {
        return assembled_exp(parts);
    }
    let power = bits.low_bits_as_exponent();
    growth.mul_add(power, power)
}

/// eˣ for x ≤ 0, flushed to zero below 1e-200 so that no product with it is subnormal and slow.
#[inline(always)]
pub fn exp_flushed<V: Lanes>(x: V) -> V {
    exp_normal::<V, false>(x).cleared(x.below(-460.0))
}

#[inline(always)]
pub(super) fn expm1<V: Lanes>(x: V) -> V {
    let clamped = V::splat(710.0).min(V::splat(-40.0).max(x));
    let n = clamped.mul_add(V::splat(LOG2_E), V::splat(ROUNDER)) - ROUNDER;
    let high = n.mul_add(V::splat(-LN2_HIGH), clamped);
    let r = n.mul_add(V::splat(-LN2_LOW), high);
    // Half the scale, so that n = 1024 does not overflow before the sum is known.
    let half = V::power_of_two(n - 1.0);
    let small = polynomial(r, &EXP).mul_add(r * r, n * -LN2_LOW);
    let result = half.mul_add(small, half.mul_add(high, half - 0.5)) * 2.0;
    V::select(x.magnitude().below(1e-17), x, result)
}

/// For a positive `ratio` equal to `1 + u`: its logarithm, and that logarithm minus `u`.
///
/// Near 1 both come from `u`, which has the digits that `ratio` lost.
#[inline(always)]
pub fn log_parts<V: Lanes>(ratio: V, u: V) -> (V, V) {
    let (mantissa, exponent) = split(ratio);
    let near_one = exponent.equals(0.0);
    let f = V::select(near_one, u, mantissa - 1.0);
    let bend = log1p_minus_argument(f);
    let log = special_logs(ratio, assemble(exponent, f, bend));
    (log, V::select(near_one, bend, log - u))
}

#[inline(always)]
pub(super) fn ln<V: Lanes>(x: V) -> V {
    let (mantissa, exponent) = split(x);
    let f = mantissa - 1.0;
    special_logs(x, assemble(exponent, f, log1p_minus_argument(f)))
}

#[inline(always)]
pub(super) fn ln_1p<V: Lanes>(x: V) -> V {
    let sum = x + 1.0;
    let (mantissa, exponent) = sum.split_exponent();
    let near_one = exponent.equals(0.0);
    let f = V::select(near_one, x, mantissa - 1.0);
    let rounded_off = V::select(near_one, V::splat(0.0), (x - (sum - 1.0)) / sum);
    let log = special_logs(sum, assemble(exponent, f, log1p_minus_argument(f) + rounded_off));
    V::select(x.equals(0.0), x, log)
}

#[inline(always)]
fn is_ordinary<V: Lanes>(x: V) -> bool {
    (V::splat(f64::MIN_POSITIVE).le(x) & x.below(f64::INFINITY)).all()
}

/// `split_exponent`, for subnormal numbers too.
#[inline(always)]
fn split<V: Lanes>(x: V) -> (V, V) {
    if is_ordinary(x) {
        return x.split_exponent();
    }
    let tiny = x.below(f64::MIN_POSITIVE);
    let (mantissa, exponent) = V::select(tiny, x * (1u64 << 60) as f64, x).split_exponent();
    (mantissa, V::select(tiny, exponent - 60.0, exponent))
}

#[inline(always)]
fn special_logs<V: Lanes>(x: V, log: V) -> V {
    if is_ordinary(x) {
        return log;
    }
    let log = V::select(x.below(f64::INFINITY), log, x);
    V::select(x.equals(0.0), V::splat(f64::NEG_INFINITY), V::select(x.below(0.0), V::splat(f64::NAN), log))
}

/// ln(1 + f) − f for √½ ≤ 1 + f < √2, from ln(1 + f) = 2 atanh(f / (2 + f)).
#[inline(always)]
fn log1p_minus_argument<V: Lanes>(f: V) -> V {
    let s = f / (f + 2.0);
    let (square, half_square) = (s * s, f * f * 0.5);
    s.mul_add(polynomial(square, &ATANH).mul_add(square, half_square), -half_square)
}

#[inline(always)]
fn assemble<V: Lanes>(exponent: V, f: V, bend: V) -> V {
    exponent.mul_add(V::splat(LN2_HIGH), f) + exponent.mul_add(V::splat(LN2_LOW), bend)
}
