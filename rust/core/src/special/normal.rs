//! The standard normal's tail and quantile.

use super::{HALF_LN_TAU, complement_where};
use crate::simd::{Jet, Lanes, Mask, Real, Unary, polynomial};

/// (1 + z) exp(z² / 2) P(Z > z) in powers of (z − 5) / (z + 5), for z ≥ 0: a Chebyshev interpolant.
const MILLS: [f64; 24] = [
    0.46151582985003775,
    -0.09155228183400893,
    0.03103036842596369,
    0.010002352385220747,
    -0.02640104296630763,
    0.02453696324390185,
    -0.015170415402525146,
    0.006522000665119207,
    -0.0016760723444742157,
    7.79161509574746e-06,
    0.00018233414474988366,
    -5.3607652870422455e-05,
    -9.896096712884405e-06,
    9.060011716331426e-06,
    -7.034836922558877e-08,
    -1.3077682743993349e-06,
    1.278804945396261e-07,
    1.9663442631364518e-07,
    -2.6287875968778985e-08,
    -3.120147211147667e-08,
    3.6280682399194867e-09,
    4.500725392479864e-09,
    -2.8233272215141205e-10,
    -3.9886338590692045e-10,
];

struct LogSurvival;

impl Unary for LogSurvival {
    #[inline(always)]
    fn at<T: Real>(x: T) -> T {
        let z = x.value();
        let size = T::Lanes::splat(1e300).min(z.magnitude());
        let mills = polynomial((size - 5.0) / (size + 5.0), &MILLS) / (size + 1.0);
        let half_square = z * z * 0.5;
        let log = complement_where(z.below(0.0), mills.ln() - half_square);
        // The hazard h gives both derivatives: −h and −h (h − z). Far out, h − z ≈ (1 − 2 / z²) / z.
        let log_hazard = T::Lanes::select(z.below(0.0), -half_square - log, -mills.ln());
        let hazard = (log_hazard - HALF_LN_TAU).exp();
        let inverse = z.recip();
        let excess =
            T::Lanes::select(z.above(300.0), inverse - inverse * inverse * inverse * 2.0, hazard - z);
        x.chain(log, -hazard, -hazard * excess)
    }
}

/// ln P(Z > z).
#[inline(always)]
pub fn log_normal_sf<T: Real>(z: T) -> T {
    z.apply::<LogSurvival>()
}

/// The quantile over 2q − 1, in powers of w − 3 for w = −ln(4q(1 − q)) ≤ 6: a Chebyshev interpolant in the
/// variable of Giles (2010).
const QUANTILE: [f64; 24] = [
    2.2960351246249897,
    0.34171699465347344,
    -0.008114948652277377,
    -0.0011825396095143893,
    0.0002758583704803522,
    -1.7983737360546913e-05,
    -2.472048272214037e-06,
    6.363754915517761e-07,
    -3.350091795919779e-08,
    -7.73175866740353e-09,
    1.5709047809438021e-09,
    -4.4442440825155594e-11,
    -2.4506254490801235e-11,
    3.816913233925058e-12,
    8.755087129864631e-15,
    -7.485392850906112e-14,
    8.964703158085323e-15,
    3.8757848610227776e-16,
    -2.298766358977981e-16,
    1.8207157364353655e-17,
    2.88659229663533e-18,
    -5.538268791289832e-19,
    -1.4437111134670953e-20,
    6.132752489702978e-21,
];

/// The z with P(Z ≤ z) = q, or with P(Z > z) = q if `upper`.
#[inline(always)]
pub fn normal_quantile<V: Lanes>(q: V, upper: bool) -> V {
    let w = -(q * (-q + 1.0) * 4.0).ln();
    let mut z = polynomial(w - 3.0, &QUANTILE) * (q * 2.0 - 1.0);
    if w.above(6.0).any() {
        // Newton's method on the log of the tail, from its asymptote.
        let target = q.min(-q + 1.0).ln();
        let mut far = ((target + HALF_LN_TAU) * -2.0 - (target * -2.0).ln()).root();
        for _ in 0..4 {
            let tail = log_normal_sf(Jet::variable(far));
            far = far + (target - tail.value) / tail.gradient[0];
        }
        z = V::select(w.above(6.0), V::select(q.below(0.5), -far, far), z);
    }
    if upper { -z } else { z }
}
