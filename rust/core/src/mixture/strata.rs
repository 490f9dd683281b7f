//! Subsamples that spread evenly over the space of a few columns. Neighbouring rows have nearly the same
//! likelihood, so these rank close optima as well as a random sample many times their size.

use super::Rows;
use crate::data::{BLOCK, quantiles};
use crate::parallel::{self, pieces};
use crate::random::spread_rows;

/// In more columns, a cell is too wide for its rows to be alike.
const MOST_COLUMNS: usize = 4;

/// Each row's cell of a grid. The cells are numbered along a Z-shaped curve (Morton, 1966).
pub struct Strata(Vec<u16>);

impl Strata {
    pub fn of(rows: &Rows) -> Option<Self> {
        let d = Some(rows.columns.len()).filter(|&d| d <= MOST_COLUMNS)?;
        let (bits, probe) = (u16::BITS as usize / d, spread_rows(rows.len(), 4096));
        let spaced = |bin: usize| (0..bits).map(|bit| (bin >> bit & 1) << (bit * d)).sum::<usize>() as u16;
        let places: Vec<u16> = (0..1 << bits).map(spaced).collect();
        let mut cells = vec![0; rows.len()];
        for (index, column) in rows.columns.iter().enumerate() {
            let mut seen = column.take(&probe).to_vec();
            seen.retain(|x| x.is_finite());
            if seen.is_empty() {
                continue;
            }
            let [low, high] = quantiles(&seen, None, [0.001, 0.999]);
            // Whole numbers then lie off the bins' edges, where a change of units could move them.
            let factor = (places.len() as f64 - 1.2345) / (high - low);
            parallel::fill(&mut cells, parallel::span(2, BLOCK), |start, cells| {
                let mut scratch = Vec::new();
                for block in pieces(0..cells.len(), BLOCK) {
                    let x = column.read(start + block.start..start + block.end, &mut scratch);
                    for (cell, x) in cells[block].iter_mut().zip(x) {
                        let bin = ((x - low) * factor + 0.618) as u16;
                        *cell |= places[usize::from(bin).min(places.len() - 1)] << index;
                    }
                }
            });
        }
        Some(Self(cells))
    }

    /// One row from each of `count` equal stretches of the curve, in its order.
    pub fn sample(&self, count: usize) -> Vec<usize> {
        let (mut sizes, positions) = (vec![0; 1 << u16::BITS], spread_rows(self.0.len(), count));
        self.0.iter().for_each(|&cell| sizes[usize::from(cell)] += 1);
        // For each cell: how many rows it has before its next chosen one, and that one's place in the sample.
        let (mut start, mut place) = (0, 0);
        let mut cursors: Vec<(usize, usize)> = Vec::with_capacity(sizes.len());
        for size in sizes {
            place += positions[place..].iter().take_while(|&&position| position < start).count();
            cursors.push((positions.get(place).map_or(usize::MAX, |position| position - start), place));
            start += size;
        }
        let mut chosen = vec![0; positions.len()];
        for (row, &cell) in self.0.iter().enumerate() {
            let (wait, place) = &mut cursors[usize::from(cell)];
            if *wait == 0 {
                chosen[*place] = row;
                *wait = positions.get(*place + 1).map_or(usize::MAX, |next| next - positions[*place]);
                *place += 1;
            }
            *wait -= 1;
        }
        chosen
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::sync::Arc;

    #[test]
    fn a_sample_takes_one_row_from_each_stretch() {
        // 7919 is prime, so the values are a shuffle of 0..10000.
        let x: Vec<f64> = (0..10_000).map(|row| f64::from(row * 7919 % 10_000)).collect();
        let rows = Rows::new(vec![x[..].into()], None, Arc::new(|_| String::new()));
        let chosen = Strata::of(&rows).unwrap().sample(100);
        assert!(chosen.iter().map(|&row| x[row] as usize / 100).eq(0..100));
    }
}
