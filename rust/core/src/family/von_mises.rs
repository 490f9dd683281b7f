//! Von Mises: f(x) = exp(κ cos(x − μ)) / (2π I₀(κ)). Its tails are those of the turn [μ − π, μ + π].

use super::prelude::*;
use crate::simd::{Unary, polynomial};
use std::f64::consts::{FRAC_PI_2, PI};

pub struct VonMises;

/// (sin(r) / r − 1) / r² in powers of r², for |r| ≤ π / 2: a Chebyshev interpolant.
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
/// π in two parts; the first has 28 bits.
const PI_PARTS: [f64; 2] = [3.141592651605606, 1.984187159361081e-09];
/// The positive nodes of eight-point Gauss–Legendre quadrature, with their weights.
const LEGENDRE: [(f64, f64); 4] = [
    (0.1834346424956498, 0.362683783378362),
    (0.525532409916329, 0.31370664587788727),
    (0.7966664774136267, 0.22238103445337448),
    (0.9602898564975363, 0.10122853629037626),
];

#[inline(always)]
fn sine<V: Lanes>(r: V) -> V {
    (polynomial(r * r, &SINE) * (r * r)).mul_add(r, r)
}

/// 1 − cos(angle), as 2 sin²(angle / 2).
#[inline(always)]
fn versine<T: Real>(angle: T) -> T {
    let half = angle.value() * 0.5;
    let turns = (half * (1.0 / PI) + 0.5).floor();
    let r = half - turns * PI_PARTS[0] - turns * PI_PARTS[1];
    let (sin, cos) = (sine(r), sine(-r.magnitude() + FRAC_PI_2));
    angle.chain(sin * sin * 2.0, sin * cos * 2.0, cos * cos - sin * sin)
}

/// ln(e^(−κ) I₀(κ)), from the power series below 20 and the asymptotic series above (DLMF 10.25.2 and
/// 10.40.1).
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

impl Family<2> for VonMises {
    const NAME: &'static str = "VonMises";
    const SUPPORT: Support = Support::Circle;
    type Prepared<T: Real> = [T; 3];

    fn params(&self) -> Vec<(&'static str, Kind)> {
        vec![("mu", Kind::Angle), ("kappa", Kind::Concentration)]
    }

    #[inline(always)]
    fn prepare<T: Real>(&self, [mu, kappa, _]: [T; 3]) -> Self::Prepared<T> {
        [mu, kappa, -kappa.apply::<LogScaledBessel>() - 2.0 * HALF_LN_TAU]
    }

    #[inline(always)]
    fn log_density<X: Real, T: Over<X>>([mu, kappa, peak]: &Self::Prepared<T>, x: X) -> T {
        *peak - *kappa * versine(*mu - x)
    }

    /// By quadrature, without derivatives: angles are never censored or truncated.
    #[inline(always)]
    fn log_tail<V: Lanes, T: Over<V>>([mu, kappa, peak]: &Self::Prepared<T>, x: V, upper: bool) -> T {
        const PANELS: usize = 24;
        let (kappa, signed) = (kappa.value(), if upper { x - mu.value() } else { mu.value() - x });
        let from = signed.magnitude().min(V::splat(PI));
        let (level, mut width) = (versine(from), -from + PI);
        // Stop where the density has fallen by e⁻⁴⁰.
        while let negligible = ((versine(from + width * 0.5) - level) * kappa).above(40.0)
            && negligible.any()
        {
            width = V::select(negligible, width * 0.5, width);
        }
        let (step, mut sum) = (width * (0.5 / PANELS as f64), V::splat(0.0));
        for point in 0..8 * PANELS {
            let (node, weight) = LEGENDRE[point % 4];
            let position = (2 * (point / 8) + 1) as f64 + if point % 8 < 4 { node } else { -node };
            sum = sum + ((level - versine(from + step * position)) * kappa).exp() * weight;
        }
        T::lift(complement_where(signed.below(0.0), (sum * step).ln() + peak.value() - kappa * level))
    }

    fn starts(&self, data: &Glance, known: &Known) -> Starts {
        let mu = known[0].unwrap_or_else(|| data.mean_of(f64::sin).atan2(data.mean_of(f64::cos)));
        // Banerjee and others (2005), written in 1 − R so that a tight cluster keeps its digits.
        let gap = data.mean_of(|x| 2.0 * (0.5 * (x - mu)).sin().powi(2));
        let length = if gap < 1.0 - 1e-14 { 1.0 - gap } else { 0.0 };
        let kappa = if gap < 1e-28 {
            f64::INFINITY
        } else {
            length * (2.0 - length * length) / (gap * (1.0 + length))
        };
        Starts { exact: length == 0.0, ..Starts::near(&[mu, kappa]) }
    }
}
