//! Uniform on [low, high].

use super::prelude::*;

pub struct Uniform;

impl Family<2> for Uniform {
    const NAME: &'static str = "Uniform";
    const SUPPORT: Support = Support::Real;
    type Prepared<T: Real> = [T; 3];

    fn params(&self) -> Vec<(&'static str, Kind)> {
        vec![("low", Kind::LowerEnd), ("high", Kind::UpperEnd)]
    }

    #[inline(always)]
    fn prepare<T: Real>(&self, [low, high, _]: [T; 3]) -> Self::Prepared<T> {
        [low, high, -(high - low).ln()]
    }

    #[inline(always)]
    fn log_density<X: Real, T: Over<X>>([low, high, height]: &Self::Prepared<T>, x: X) -> T {
        height.except(x.value().lt(low.value()) | high.value().lt(x.value()), NEVER)
    }

    #[inline(always)]
    fn log_tail<V: Lanes, T: Over<V>>([low, high, _]: &Self::Prepared<T>, x: V, upper: bool) -> T {
        let (under, over) = (-(*low - x), *high - x);
        let (wanted, other) = if upper { (over, under) } else { (under, over) };
        let (past, before) = (!over.above(0.0), !under.above(0.0));
        let log = -(other / wanted).ln_1p();
        if upper {
            log.except(before, 0.0).except(past, NEVER)
        } else {
            log.except(before, NEVER).except(past, 0.0)
        }
    }

    #[inline(always)]
    fn quantile<V: Lanes>(&self, [low, high, _]: [V; 3], q: V, upper: bool) -> Option<V> {
        Some(if upper { high - q * (high - low) } else { low + q * (high - low) })
    }

    fn starts(&self, data: &Glance, _known: &Known) -> Starts {
        Starts::exact(&[data.extent.min, data.extent.max])
    }

    fn two_rows(&self, data: &Glance) -> Option<TwoRows> {
        Some(([data.extent.min, data.extent.max], [0.5 * data.weight(); 2]))
    }
}
