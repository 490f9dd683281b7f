//! The standard normal's tail.

use super::{HALF_LN_TAU, complement_where};
use crate::simd::{Lanes, Real, Unary, polynomial};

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
