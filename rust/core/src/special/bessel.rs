//! The modified Bessel function I₀.

use super::HALF_LN_TAU;
use crate::simd::{Lanes, Mask, Real, Unary};

struct LogScaledBessel;

impl Unary for LogScaledBessel {
    #[inline(always)]
    fn at<T: Real>(kappa: T) -> T {
        let small = kappa.below(20.0);
        let argument = T::select(small, kappa.square() * 0.25, kappa.recip() * 0.125);
        let (mut term, mut sum) = (T::splat(1.0), T::splat(0.0));
        for m in (1..40).map(f64::from) {
            let factor = T::Lanes::splat((2.0 * m - 1.0) * (2.0 * m - 1.0) / m).except(small, 1.0 / (m * m));
            term = term * argument.scaled(factor);
            sum = sum + term;
            if !(sum.size() * 1e-17).lt(term.size()).any() {
                break;
            }
        }
        sum.ln_1p() - T::select(small, kappa, kappa.ln() * 0.5 + HALF_LN_TAU)
    }
}

/// ln(e^(−κ) I₀(κ)), from the power series below 20 and the asymptotic series above (DLMF 10.25.2 and
/// 10.40.1).
#[inline(always)]
pub fn log_scaled_bessel<T: Real>(kappa: T) -> T {
    kappa.apply::<LogScaledBessel>()
}
