//! The gamma function, as Stirling's formula and its error.

use crate::simd::{Jet, Lanes, Mask, Real, Scalar, Unary, polynomial};
use std::f64::consts::EULER_GAMMA;

/// ½ ln 2π.
pub const HALF_LN_TAU: f64 = 0.9189385332046728;

/// (−1)ᵏ ζ(k) / k from k = 2 on: enough terms for arguments below 0.2 (DLMF 5.7.3).
const ZETAS: [f64; 22] = [
    0.8224670334241132,
    -0.40068563438653143,
    0.27058080842778454,
    -0.20738555102867398,
    0.1695571769974082,
    -0.1440498967688461,
    0.12550966952474304,
    -0.11133426586956469,
    0.1000994575127818,
    -0.09095401714582904,
    0.083353840546109,
    -0.0769325164113522,
    0.07143294629536133,
    -0.06666870588242046,
    0.06250095514121304,
    -0.058823978658684585,
    0.055555767627403614,
    -0.05263167937961666,
    0.05000004769810169,
    -0.047619070330142226,
    0.04545455629320467,
    -0.04347826605304026,
];

/// B₂ₖ / (2k (2k − 1)): enough terms for arguments of 10 and more.
const SERIES: [f64; 8] = [
    1.0 / 12.0,
    -1.0 / 360.0,
    1.0 / 1260.0,
    -1.0 / 1680.0,
    1.0 / 1188.0,
    -691.0 / 360360.0,
    1.0 / 156.0,
    -3617.0 / 122400.0,
];

struct StirlingError;

impl Unary for StirlingError {
    #[inline(always)]
    fn at<T: Real>(inverse: T) -> T {
        let small = inverse.above(0.1);
        if !small.any() {
            return polynomial(inverse.square(), &SERIES) * inverse;
        }
        // Γ(a) = Γ(a + 10) / (a (a + 1) … (a + 9)), with the factors paired about a + 5.
        let a = inverse.recip();
        let (shifted, middle) = (a + 10.0, a + 5.0);
        let square = middle.square();
        let product = ((square - 1.0) * (square - 4.0)) * ((square - 9.0) * (square - 16.0)) * middle;
        let step = shifted.recip();
        let power = (step.square() * step).square() * step.square() * step;
        let shift = (a + 0.5) * (shifted * inverse).ln() - (product * power).ln() - 10.0;
        let inverse = T::select(small, step, inverse);
        polynomial(inverse.square(), &SERIES) * inverse + shift.except(!small, 0.0)
    }
}

/// δ(a) = ln Γ(a) − (a − ½) ln a + a − ½ ln 2π as a function of 1 / a, in which it is smooth at a = ∞.
#[inline(always)]
pub fn stirling_error<T: Real>(inverse: T) -> T {
    inverse.apply::<StirlingError>()
}

/// δ(a) and −a δ′(a). With the second as p, ψ(a) = ln a − (p + ½) / a.
#[inline(always)]
pub fn stirling_error_and_pull<V: Lanes>(a: V) -> (V, V) {
    let error = stirling_error(Jet::variable(a.recip()));
    (error.value, (error.gradient[0] / a).except(a.below(1e-20), 0.5))
}

#[inline(always)]
pub fn ln_gamma<T: Real>(a: T) -> T {
    stirling_error(a.recip()) + (a - 0.5) * a.ln() - a + HALF_LN_TAU
}

/// (ln Γ(1 + x) + γ x) / x², which keeps its digits through x = 0.
#[inline(always)]
pub fn log_factorial_bend<V: Lanes>(x: V) -> V {
    let (series, is_near) = (polynomial(x, &ZETAS), x.magnitude().below(0.2));
    if is_near.all() { series } else { V::select(is_near, series, (ln_gamma(x + 1.0) / x + EULER_GAMMA) / x) }
}

/// ln k! − k ln k + k.
#[inline(always)]
pub fn factorial_excess<T: Real>(k: T) -> T {
    let k = k.except(k.value().is_nan(), 0.0);
    (stirling_error(k.recip().except(k.equals(0.0), 0.0)) + k.ln() * 0.5 + HALF_LN_TAU)
        .except(k.equals(0.0), 0.0)
}

/// ln Γ of each value, with its first two derivatives.
pub fn ln_gammas(values: &[f64]) -> Vec<[f64; 3]> {
    let jet = |&value: &f64| ln_gamma(Jet::variable(Scalar::splat(value)));
    values
        .iter()
        .map(jet)
        .map(|jet| [jet.value, jet.gradient[0], jet.hessian[0][0]].map(Scalar::first))
        .collect()
}
