//! Von Mises: f(x) = exp(κ cos(x − μ)) / (2π I₀(κ)). Its tails are those of the turn [μ − π, μ + π].

use super::prelude::*;
use crate::simd::exp_normal;
use std::f64::consts::PI;

pub struct VonMises;

/// The positive nodes of 32-point Gauss–Legendre quadrature, with their weights.
const LEGENDRE: [(f64, f64); 16] = [
    (0.04830766568773832, 0.0965400885147278),
    (0.1444719615827965, 0.09563872007927486),
    (0.23928736225213706, 0.09384439908080457),
    (0.33186860228212767, 0.09117387869576389),
    (0.42135127613063533, 0.08765209300440381),
    (0.5068999089322294, 0.08331192422694675),
    (0.5877157572407623, 0.07819389578707031),
    (0.6630442669302152, 0.0723457941088485),
    (0.7321821187402897, 0.06582222277636185),
    (0.7944837959679424, 0.058684093478535544),
    (0.84936761373257, 0.050998059262376175),
    (0.8963211557660521, 0.04283589802222668),
    (0.9349060759377397, 0.03427386291302143),
    (0.9647622555875064, 0.02539206530926206),
    (0.9856115115452684, 0.01627439473090567),
    (0.9972638618494816, 0.007018610009470096),
];

/// The direction of the rows' mean, as points on a circle.
fn direction(data: &Glance) -> f64 {
    let sin = data.mean_of(|block| {
        map_lanes!(block, |x: V| {
            let (sin, cos) = of_half_angle(x);
            sin * cos * 2.0
        })
    });
    sin.atan2(1.0 - mean_versine(data, 0.0))
}

fn mean_versine(data: &Glance, from: f64) -> f64 {
    data.mean_of(|block| map_lanes!(block, |x: V| versine(x - from)))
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
        [mu, kappa, -log_scaled_bessel(kappa) - 2.0 * HALF_LN_TAU]
    }

    #[inline(always)]
    fn log_density<X: Real, T: Over<X>>([mu, kappa, peak]: &Self::Prepared<T>, x: X) -> T {
        *peak - *kappa * versine(*mu - x)
    }

    /// By quadrature, without derivatives: angles are never censored or truncated.
    #[inline(always)]
    fn log_tail<V: Lanes, T: Over<V>>([mu, kappa, peak]: &Self::Prepared<T>, x: V, upper: bool) -> T {
        let (kappa, signed) = (kappa.value(), if upper { x - mu.value() } else { mu.value() - x });
        let from = V::splat(PI).min(signed.magnitude());
        let (level, sin) = (versine(from), sine(from.min(-from + PI)));
        // Stop where the density has fallen by e⁻³⁸, which is a quadratic in the tangent of half the width.
        let fall = kappa.recip() * 38.0;
        let root = (sin * sin + (-level * 2.0 + 2.0 - fall) * fall).root();
        let step = arctangent(fall, sin + root).min((-from + PI) * 0.5);
        let mut sum = V::splat(0.0);
        for point in 0..32 {
            let (node, weight) = LEGENDRE[point % 16];
            let half = step * (if point < 16 { 0.5 + 0.5 * node } else { 0.5 - 0.5 * node });
            // cos(a) − cos(a + 2h) = 2 sin(a + h) sin(h).
            let drop = sine((from + half).min(-from + PI - half)) * sine(half) * kappa;
            sum = exp_normal::<V, false>(drop * -2.0).mul_add(V::splat(weight), sum);
        }
        T::lift(complement_where(signed.below(0.0), (sum * step).ln() + peak.value() - kappa * level))
    }

    fn starts(&self, data: &Glance, known: &Known) -> Starts {
        let mu = known[0].unwrap_or_else(|| direction(data));
        // Banerjee and others (2005), written in 1 − R so that a tight cluster keeps its digits.
        let gap = mean_versine(data, mu);
        let length = if gap < 1.0 - 1e-14 { 1.0 - gap } else { 0.0 };
        let kappa = if gap < 1e-28 {
            f64::INFINITY
        } else {
            length * (2.0 - length * length) / (gap * (1.0 + length))
        };
        Starts { exact: length == 0.0, ..Starts::near(&[mu, kappa]) }
    }

    /// One to either side of the direction, as far as keeps the mean cosine.
    fn two_rows(&self, data: &Glance) -> Option<TwoRows> {
        let (centre, ends) = (direction(data), [data.extent.min, data.extent.max]);
        let reach = 2.0 * (0.5 * mean_versine(data, centre)).sqrt().asin();
        let rows = if ends[0] < ends[1] { [centre - reach, centre + reach] } else { ends };
        // Very uneven weights can leave a reach that rounds away.
        (ends[0] >= ends[1] || reach > 1e-13 * centre.abs()).then(|| (rows, [0.5 * data.weight(); 2]))
    }
}
