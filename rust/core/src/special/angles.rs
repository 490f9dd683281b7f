//! Sines, cosines and arctangents. The polynomials are Chebyshev interpolants.

use crate::simd::{Lanes, Real, polynomial};
use std::f64::consts::{FRAC_PI_2, FRAC_PI_4, PI, SQRT_2};

/// (sin(r) / r − 1) / r² in powers of r², for |r| ≤ π / 2.
const SINE: [f64; 8] = [
    -0.16666666666666666,
    0.008333333333333316,
    -0.00019841269841254885,
    2.7557319219139183e-06,
    -2.505210761393476e-08,
    1.6058977114074673e-10,
    -7.643963965925357e-13,
    2.731365867494017e-15,
];

/// (atan(t) / t − 1) / t² in powers of t², for |t| ≤ √2 − 1.
const ARCTANGENT: [f64; 11] = [
    -0.3333333333333333,
    0.19999999999995516,
    -0.14285714284665682,
    0.11111111015187018,
    -0.0909090457530649,
    0.07692183125376892,
    -0.06664510525508936,
    0.05858140904866328,
    -0.050854078345894844,
    0.03923044778479309,
    -0.019175404711104935,
];

/// π in two parts; the first has 28 bits.
const PI_PARTS: [f64; 2] = [3.141592651605606, 1.984187159361081e-09];

/// For |r| ≤ π / 2.
#[inline(always)]
pub fn sine<V: Lanes>(r: V) -> V {
    (polynomial(r * r, &SINE) * (r * r)).mul_add(r, r)
}

/// The sine and the cosine of half the angle, up to a sign that they share.
#[inline(always)]
pub fn of_half_angle<V: Lanes>(angle: V) -> (V, V) {
    let half = angle * 0.5;
    let turns = (half * (1.0 / PI) + 0.5).floor();
    // An angle so large that its rounding spans a turn leaves any remainder.
    let r = V::splat(1.6).min(V::splat(-1.6).max(half - turns * PI_PARTS[0] - turns * PI_PARTS[1]));
    (sine(r), sine(-r.magnitude() + FRAC_PI_2))
}

/// atan(rise / run), for two numbers that are not negative.
#[inline(always)]
pub fn arctangent<V: Lanes>(rise: V, run: V) -> V {
    let (is_steep, is_flat) = (run.lt(rise * (SQRT_2 - 1.0)), rise.le(run * (SQRT_2 - 1.0)));
    let t = V::select(is_steep, -run, V::select(is_flat, rise, rise - run))
        / V::select(is_steep, rise, V::select(is_flat, run, rise + run));
    let base = V::splat(FRAC_PI_4).except(is_steep, FRAC_PI_2).except(is_flat, 0.0);
    base + (polynomial(t * t, &ARCTANGENT) * (t * t)).mul_add(t, t)
}

/// 1 − cos(angle), as 2 sin²(angle / 2).
#[inline(always)]
pub fn versine<T: Real>(angle: T) -> T {
    let (sin, cos) = of_half_angle(angle.value());
    angle.chain(sin * sin * 2.0, sin * cos * 2.0, cos * cos - sin * sin)
}
