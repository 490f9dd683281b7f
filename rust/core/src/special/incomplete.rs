//! One continued fraction for the incomplete beta function and all its limits.
//!
//! It is the fraction of DiDonato and Morris (1992), rewritten in 1 / a and b · x. Either shape may then be
//! infinite, which gives the incomplete gamma function, and derivatives stay accurate up to that limit.

use super::complement_where;
use crate::simd::{Lanes, Mask, MaskOf, Real};

/// About ∛a terms are needed at the centre of a distribution with shape a, so this serves shapes up to 1e16.
const MOST_TERMS: usize = 1 << 21;

/// One side of Iₓ(a, b): 1 / a, x and b · x. The other side is 1 / b, 1 − x and a · (1 − x).
#[derive(Clone, Copy)]
pub struct BetaSide<T> {
    pub inverse_shape: T,
    pub x: T,
    pub reach: T,
}

#[inline(always)]
fn holds_nearly_all<T: Real>(side: &BetaSide<T>, other: &BetaSide<T>) -> MaskOf<T> {
    side.inverse_shape.above(1e3) & other.inverse_shape.below(1e1) & (side.reach + side.x).above(0.01)
}

/// Returns F and a mask. With P = xᵃ (1 − x)ᵇ / B(a, b), P / F is 1 − Iₓ in the lanes of the mask, and Iₓ
/// elsewhere.
#[inline(never)]
pub fn beta_fraction<T: Real>(lower: &BetaSide<T>, upper: &BetaSide<T>) -> (T, MaskOf<T>) {
    T::Lanes::vectorize(
        #[inline(always)]
        || {
            let flip = (upper.reach + upper.x).value().lt((lower.reach + lower.x).value());
            // A side with a tiny shape holds nearly all the mass, so the other is summed wherever it
            // converges.
            let (lower_is_full, upper_is_full) =
                (holds_nearly_all(lower, upper), holds_nearly_all(upper, lower));
            let flip = (flip | lower_is_full) & !upper_is_full;
            let inverse = T::select(flip, upper.inverse_shape, lower.inverse_shape);
            let (x, reach) = (T::select(flip, upper.x, lower.x), T::select(flip, upper.reach, lower.reach));
            let lead = T::select(flip, lower.reach, upper.reach) - reach + 1.0;

            // Steed's algorithm sums the differences between successive convergents.
            let mut before = (inverse + 1.0).recip();
            let (mut fraction, mut ratio, mut difference) = (lead * before, T::splat(1.0), T::splat(-1.0));
            let mut pending = !flip | flip;
            for m in (1..MOST_TERMS).map(|m| m as f64) {
                let after = (inverse * (2.0 * m + 1.0) + 1.0).recip();
                let remaining = (reach - x * m) * before * m;
                let pull = (inverse * (reach + x * (m - 1.0)) + x) * (inverse * (m - 1.0) + 1.0) * before;
                let numerator = pull * remaining * ratio;
                let denominator =
                    remaining * inverse + (inverse * m + 1.0) * (lead - x * m + 2.0 * m) * after + m;
                ratio = if m == 1.0 { denominator } else { denominator + numerator }.recip();
                difference = -(difference * numerator * ratio);
                (fraction, before) = (T::select(pending, fraction + difference, fraction), after);
                pending = pending & (fraction.size() * 5e-17).lt(difference.size());
                if !pending.any() {
                    break;
                }
                if (m as usize).is_multiple_of(4096) {
                    crate::parallel::poll();
                }
            }
            (fraction.except(pending, f64::NAN), flip)
        },
    )
}

/// ln Iₓ(a, b), or ln(1 − Iₓ) if `complement`, given `log_front` = ln P as in `beta_fraction`.
#[inline(always)]
pub fn log_beta_tail<T: Real>(lower: BetaSide<T>, upper: BetaSide<T>, log_front: T, complement: bool) -> T {
    let (fraction, flipped) = beta_fraction(&lower, &upper);
    let log = (log_front - fraction.ln()).except(log_front.equals(f64::NEG_INFINITY), f64::NEG_INFINITY);
    complement_where(if complement { !flipped } else { flipped }, log)
}

/// ln P(a, z), or ln Q(a, z) if `complement`, given `log_front` = ln(zᵃ e⁻ᶻ / Γ(a)).
#[inline(always)]
pub fn log_gamma_tail<T: Real>(a: T, z: T, log_front: T, complement: bool) -> T {
    let lower = BetaSide { inverse_shape: a.recip(), x: T::splat(0.0), reach: z };
    let upper = BetaSide { inverse_shape: T::splat(0.0), x: T::splat(1.0), reach: a };
    log_beta_tail(lower, upper, log_front, complement)
}
