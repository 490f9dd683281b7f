//! One pass that learns what validation needs to know about a column.

use super::{BLOCK, Column};
use crate::parallel;
use crate::simd::slices::{total, unrolled};
use crate::simd::{Lanes, Real, with_lanes};

#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
pub struct Extent {
    /// The smallest and largest values that are not NaN.
    pub min: f64,
    pub max: f64,
    pub has_nan: bool,
    /// Whether some finite value is not whole; only looked for on request.
    pub has_fraction: bool,
}

impl Extent {
    pub const EMPTY: Self =
        Self { min: f64::INFINITY, max: f64::NEG_INFINITY, has_nan: false, has_fraction: false };

    pub fn of(column: &Column, find_fractions: bool) -> Self {
        let find_fractions = find_fractions && !column.buffer.is_whole();
        let scan = |rows| {
            let (mut extent, mut scratch) = (Self::EMPTY, Vec::new());
            for block in parallel::pieces(rows, 2 * BLOCK) {
                extent.merge(Self::of_slice(column.read(block, &mut scratch), find_fractions));
            }
            extent
        };
        parallel::reduce(column.len, parallel::span(1, BLOCK), scan, Self::merge)
    }

    pub fn of_slice(values: &[f64], find_fractions: bool) -> Self {
        let Some(&first) = values.first() else { return Self::EMPTY };
        with_lanes!(V => {
            let (mut low, mut high) = ([V::splat(f64::INFINITY); 4], [V::splat(f64::NEG_INFINITY); 4]);
            // A sum of magnitudes is NaN only if a term is.
            let (mut size, mut fraction) = ([V::splat(0.0); 4], V::splat(0.0));
            unrolled!(V, values.len(), |at, way| {
                let x = at.load::<V>(values, first);
                (low[way], high[way], size[way]) = (x.min(low[way]), x.max(high[way]), size[way] + x.magnitude());
            });
            if find_fractions {
                for at in (0..values.len()).step_by(V::WIDTH) {
                    let x = V::load_or(values, at, 0.0);
                    fraction = (x - x.floor()).max(fraction);
                }
            }
            Self {
                min: -(-low[0].min(low[1]).min(low[2].min(low[3]))).largest(),
                max: high[0].max(high[1]).max(high[2].max(high[3])).largest(),
                has_nan: total(size).is_nan(),
                has_fraction: fraction.largest() > 0.0,
            }
        })
    }

    /// Each column of a row-major matrix, with fractions looked for. Lanes run along eight rows at a time.
    pub fn of_columns(matrix: &[f64], columns: usize) -> Vec<Self> {
        let period = 8 * columns;
        let [mut low, mut high, mut size, mut fraction] =
            [f64::INFINITY, f64::NEG_INFINITY, 0.0, 0.0].map(|start| vec![start; period]);
        let (whole, rest) = matrix.split_at(matrix.len() / (4 * period) * 4 * period);
        with_lanes!(V => for rows in whole.chunks_exact(4 * period) {
            for at in (0..period).step_by(V::WIDTH) {
                let mut own = [V::load(&low[at..]), V::load(&high[at..]), V::load(&size[at..]), V::load(&fraction[at..])];
                for way in 0..4 {
                    let x = V::load(&rows[way * period + at..]);
                    own = [x.min(own[0]), x.max(own[1]), own[2] + x.magnitude(), (x - x.floor()).max(own[3])];
                }
                own[0].store(&mut low[at..]);
                own[1].store(&mut high[at..]);
                own[2].store(&mut size[at..]);
                own[3].store(&mut fraction[at..]);
            }
        });
        let of_column = |column: usize| {
            let mut extent =
                Self::of_slice(&rest.iter().skip(column).step_by(columns).copied().collect::<Vec<_>>(), true);
            for at in (column..period).step_by(columns) {
                extent.merge(Self {
                    min: low[at],
                    max: high[at],
                    has_nan: size[at].is_nan(),
                    has_fraction: fraction[at] > 0.0,
                });
            }
            extent
        };
        (0..columns).map(of_column).collect()
    }

    /// The span that censored rows are sure to reach, from the extents of their lower and upper bounds.
    pub fn of_bounds(lows: Self, highs: Self) -> Self {
        let has_nan = lows.has_nan || highs.has_nan;
        Self { min: highs.min.min(lows.max), max: lows.max.max(highs.min), has_nan, has_fraction: false }
    }

    pub fn merge(&mut self, other: Self) {
        (self.min, self.max) = (self.min.min(other.min), self.max.max(other.max));
        self.has_nan |= other.has_nan;
        self.has_fraction |= other.has_fraction;
    }
}
