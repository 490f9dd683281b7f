//! Normal: f(x) = exp(−z² / 2) / (σ √(2π)) with z = (x − μ) / σ.

use super::prelude::*;

pub struct Normal {
    pub by_variance: bool,
}

impl Family<2> for Normal {
    const NAME: &'static str = "Normal";
    const SUPPORT: Support = Support::Real;
    const STATISTIC: Option<Statistic> = Some(Statistic::Squares);
    type Prepared<T: Real> = Standard<T>;

    fn params(&self) -> Vec<(&'static str, Kind)> {
        vec![
            ("mu", Kind::Location),
            if self.by_variance { ("var", Kind::Variance) } else { ("sigma", Kind::Deviation) },
        ]
    }

    #[inline(always)]
    fn prepare<T: Real>(&self, [mu, width, _]: [T; 3]) -> Self::Prepared<T> {
        Standard::new(mu, if self.by_variance { width.sqrt() } else { width })
    }

    #[inline(always)]
    fn log_density<X: Real, T: Over<X>>(p: &Self::Prepared<T>, x: X) -> T {
        let (square, peak) = (p.z(x).square(), -p.log_scale - HALF_LN_TAU);
        if T::HAS_DERIVATIVES {
            return square * -0.5 + peak;
        }
        // At σ = 0 the square is NaN at μ and the sum is NaN elsewhere, which `max` replaces.
        let splat = T::Lanes::splat;
        T::constant(square.value().max(splat(0.0)).mul_add(splat(-0.5), peak.value()).max(splat(NEVER)))
    }

    #[inline(always)]
    fn log_tail<V: Lanes, T: Over<V>>(p: &Self::Prepared<T>, x: V, upper: bool) -> T {
        let z = p.z(x).except(p.inverse_scale.equals(f64::INFINITY) & x.eq(p.loc.value()), f64::INFINITY);
        log_normal_sf(if upper { z } else { -z })
    }

    #[inline(always)]
    fn spread_cost<T: Real>(p: &Self::Prepared<T>, x: T::Lanes, [sd, excess]: [T::Lanes; 2]) -> T {
        let cost = p.inverse_scale.scaled(sd).square() * 0.5
            + p.z::<T>(T::constant(x)) * p.inverse_scale.scaled(excess);
        cost.except(sd.equals(0.0), 0.0)
    }

    #[inline(always)]
    fn quantile<V: Lanes>(&self, [mu, width, _]: [V; 3], q: V, upper: bool) -> Option<V> {
        Some(normal_quantile(q, upper).mul_add(if self.by_variance { width.root() } else { width }, mu))
    }

    fn starts(&self, data: &Glance, known: &Known) -> Starts {
        let [mu, sigma] = estimate(data.summary(Statistic::Squares), known);
        Starts::exact(&[mu, if self.by_variance { sigma * sigma } else { sigma }])
    }
}

/// The mean, and the root mean square deviation from it or from the known mean.
pub fn estimate(summary: crate::data::Summary, known: &Known) -> [f64; 2] {
    let mu = known[0].unwrap_or(summary.centre);
    [mu, summary.spread()[0].hypot(summary.centre - mu)]
}
