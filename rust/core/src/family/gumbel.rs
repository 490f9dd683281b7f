//! Gumbel, for maxima: F(x) = exp(−exp(−z)).

use super::prelude::*;
use std::f64::consts::EULER_GAMMA;

pub struct Gumbel;

impl Family<2> for Gumbel {
    const NAME: &'static str = "Gumbel";
    const SUPPORT: Support = Support::Real;
    type Prepared<T: Real> = Standard<T>;

    fn params(&self) -> Vec<(&'static str, Kind)> {
        vec![("loc", Kind::Location), ("scale", Kind::Scale)]
    }

    #[inline(always)]
    fn prepare<T: Real>(&self, [loc, scale, _]: [T; 3]) -> Self::Prepared<T> {
        Standard::new(loc, scale)
    }

    #[inline(always)]
    fn log_density<X: Real, T: Over<X>>(p: &Self::Prepared<T>, x: X) -> T {
        let z = p.z(x);
        -(z + (-z).exp() + p.log_scale).except(z.below(-1e300), f64::INFINITY)
    }

    #[inline(always)]
    fn log_tail<V: Lanes, T: Over<V>>(p: &Self::Prepared<T>, x: V, upper: bool) -> T {
        from_log_hazard(-p.z(x), upper)
    }

    #[inline(always)]
    fn quantile<V: Lanes>(&self, [loc, scale, _]: [V; 3], q: V, upper: bool) -> Option<V> {
        Some(hazard_at(q, !upper).ln().mul_add(-scale, loc))
    }

    fn starts(&self, data: &Glance, known: &Known) -> Starts {
        // Given the scale, the mean of exp(−z) is one.
        if let [None, Some(scale)] = *known {
            let (least, slope) = (data.extent.min, -1.0 / scale);
            let mean = data.mean_of(|block| map_lanes!(block, |x: V| ((x - least) * slope).exp()));
            if mean.is_normal() {
                return Starts::near(&[least - scale * mean.ln(), scale]);
            }
        }
        Starts::near(&by_moments(data))
    }
}

/// The moment estimate, widened so that no low outlier dominates through its doubly exponential term.
pub fn by_moments(data: &Glance) -> [f64; 2] {
    let (mean, sd) = data.moments();
    let scale = (0.78 * sd).max((mean - data.extent.min) / (data.x.len as f64 + 20.0).ln());
    [mean - EULER_GAMMA * scale, scale]
}
