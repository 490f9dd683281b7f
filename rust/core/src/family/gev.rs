//! Generalised extreme value: F(x) = exp(−exp(−h)) with h = ln(1 + ξ z) / ξ, which is z at ξ = 0.

use super::gumbel;
use super::prelude::*;
use crate::simd::MaskOf;

pub struct Gev;

/// h, and the lanes in which z lies outside the support.
#[inline(always)]
pub fn reduced<T: Real>(xi: T, z: T) -> (T, MaskOf<T>) {
    let u = xi * z;
    let ratio = u.value() + 1.0;
    (z * log1p_over(u, ratio), !(ratio.above(0.0) & ratio.below(f64::INFINITY)))
}

/// The x with this h, which rounding must not carry past the end of the support.
#[inline(always)]
pub fn placed<V: Lanes>(h: V, [loc, scale, xi]: [V; 3]) -> V {
    let stretched = V::select((xi * h).magnitude().below(1e-17), h, (xi * h).exp_m1() / xi);
    let (x, end) = (stretched.mul_add(scale, loc), loc - scale / xi);
    V::select(xi.above(0.0) & x.lt(end) | xi.below(0.0) & end.lt(x), end, x)
}

impl Family<3> for Gev {
    const NAME: &'static str = "GEV";
    const SUPPORT: Support = Support::Real;
    type Prepared<T: Real> = (Standard<T>, T);

    fn params(&self) -> Vec<(&'static str, Kind)> {
        vec![("loc", Kind::Location), ("scale", Kind::Scale), ("xi", Kind::TailIndex)]
    }

    #[inline(always)]
    fn prepare<T: Real>(&self, [loc, scale, xi]: [T; 3]) -> Self::Prepared<T> {
        (Standard::new(loc, scale), xi)
    }

    #[inline(always)]
    fn log_density<X: Real, T: Over<X>>((standard, xi): &Self::Prepared<T>, x: X) -> T {
        let (h, outside) = reduced(*xi, standard.z(x));
        let term = -((*xi + 1.0) * h + (-h).exp() + standard.log_scale);
        if outside.any() { term.except(outside, NEVER) } else { term }
    }

    #[inline(always)]
    fn log_tail<V: Lanes, T: Over<V>>((standard, xi): &Self::Prepared<T>, x: V, upper: bool) -> T {
        let z = standard.z(x);
        let (h, outside) = reduced(*xi, z);
        let is_empty = if upper { z.above(0.0) } else { z.below(0.0) };
        from_log_hazard(-h, upper).except(outside, 0.0).except(outside & is_empty, NEVER)
    }

    #[inline(always)]
    fn quantile<V: Lanes>(&self, [loc, scale, xi]: [V; 3], q: V, upper: bool) -> Option<V> {
        Some(placed(-hazard_at(q, !upper).ln(), [loc, scale, xi]))
    }

    fn starts(&self, data: &Glance, known: &Known) -> Starts {
        // At the probabilities exp(−4ʲ ln 2) for j = 1, 0, −1, successive gaps have the ratio 4^ξ.
        let [low, median, high] = data.quantiles([0.0625, 0.5, 0.8409]);
        let through_quantiles = |xi: f64| {
            let reduced = |hazard: f64| (-xi * hazard.ln()).exp_m1() / xi;
            let ln2 = std::f64::consts::LN_2;
            let scale = (high - low) / (reduced(ln2 / 4.0) - reduced(4.0 * ln2));
            [median - scale * reduced(ln2), scale, xi]
        };
        let xi = known[2].unwrap_or(((high - median) / (median - low)).log(4.0).clamp(-0.4, 3.0));
        let [loc, scale] = gumbel::by_moments(data);
        let first = if xi > 0.3 || known[2].is_some_and(|xi| xi != 0.0) {
            through_quantiles(xi)
        } else {
            [loc, scale, 0.0]
        };
        Starts::near(&first).or(&[loc, scale, 0.0]).or(&through_quantiles(0.6)).or(&through_quantiles(-0.4))
    }
}
