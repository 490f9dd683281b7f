//! Softmax of rows that fit the cache, which keeps each exponential instead of taking it twice.

use super::partial::NORMAL_RANGE;
use crate::data::Extent;
use crate::simd::{Lanes, Real, exp_normal, with_pairs};

/// The lengths of row that gain by it.
pub const LENGTHS: std::ops::RangeInclusive<usize> = 48..=1 << 16;

/// Replaces a row with its exponentials less the largest, and returns the reciprocal of their sum.
pub fn exponentiate(row: &mut [f64]) -> f64 {
    let Extent { min, max, .. } = Extent::of_slice(row, false);
    let is_near = max - min < NORMAL_RANGE;
    with_pairs!(V => {
        let (mut sum, (whole, rest)) = (V::splat(0.0), row.as_chunks_mut::<{ V::WIDTH }>());
        for cells in whole {
            let shifted = V::load(cells) - max;
            let value = if is_near { exp_normal::<V, true>(shifted) } else { shifted.exp() };
            value.store(cells);
            sum = sum + value;
        }
        if !rest.is_empty() {
            let value = (V::load_or(rest, 0, f64::NEG_INFINITY) - max).exp();
            value.store_at(rest, 0);
            sum = sum + value;
        }
        1.0 / sum.sum()
    })
}
