//! From each row's derivatives in its linear predictors to a block's gradient and information.

use super::design::Design;
use super::response::Derivatives;
use crate::data::{Ahead, Lines};
use crate::simd::slices::{add_scaled, products, weighted_sum};
use crate::simd::{Lanes, with_lanes, with_tiles};
use std::ops::Range;

/// The outputs, each with its predictor's lines, and then the scalars, each with one line of ones.
pub struct Coordinates<'c> {
    pub design: &'c Design,
    pub starts: &'c [usize],
    pub classes: usize,
    pub outputs: usize,
    pub count: usize,
}

static ONES: [f64; 512] = [1.0; 512];

impl Coordinates<'_> {
    fn range(&self, coordinate: usize) -> Range<usize> {
        match coordinate.checked_sub(self.outputs) {
            None => self.starts[coordinate]..self.starts[coordinate + 1],
            Some(scalar) => self.starts[self.outputs] + scalar..self.starts[self.outputs] + scalar + 1,
        }
    }

    /// The line of one of a coordinate's entries.
    #[inline(always)]
    fn line(&self, coordinate: usize, entry: usize) -> &[f64] {
        match self.design.lines.get(coordinate / self.classes) {
            Some(lines) => &lines[entry - self.starts[coordinate]],
            None => &ONES[..self.design.weights.len()],
        }
    }

    fn add_dots(&self, coordinate: usize, slopes: &[f64], out: &mut [f64]) {
        let out = &mut out[self.range(coordinate)];
        let Some(lines) = self.design.lines.get(coordinate / self.classes) else {
            return out[0] += weighted_sum(&slopes[..self.design.weights.len()], None);
        };
        let (last, len) = (out.len() - 1, self.design.weights.len());
        with_lanes!(V => for (first, out) in (0..).step_by(4).zip(out.chunks_mut(4)) {
            let four = [&lines[first], &lines[last.min(first + 1)], &lines[last.min(first + 2)], &lines[last.min(first + 3)]];
            for (out, [sums]) in out.iter_mut().zip(products::<V, 1>(four, [slopes], len)) {
                *out += sums.sum();
            }
        })
    }

    pub fn add_gradient(&self, derivatives: &Derivatives, out: &mut [f64]) {
        // Four classes at a time share their loads.
        let (tiled, count, len) = (self.classes / 4 * 4, self.range(0).len(), self.design.weights.len());
        with_lanes!(V => for first in (0..tiled).step_by(4) {
            for left in (0..count).step_by(2) {
                let lines = [self.line(0, left), self.line(0, (left + 1).min(count - 1))];
                let sums = products::<V, 2>([0, 1, 2, 3].map(|class| derivatives.slope(first + class)), lines, len);
                for (class, sums) in sums.iter().enumerate() {
                    for j in 0..2.min(count - left) {
                        out[(first + class) * count + left + j] += sums[j].sum();
                    }
                }
            }
        });
        (tiled..self.count)
            .for_each(|coordinate| self.add_dots(coordinate, derivatives.slope(coordinate), out));
    }

    /// Adds the information times a direction, which moves the outputs by `moves` and the scalars by
    /// `scalars`.
    pub fn add_product(
        &self,
        derivatives: &Derivatives,
        moves: &Lines,
        scalars: &[f64],
        work: &mut Lines,
        out: &mut [f64],
    ) {
        let mut pull = vec![0.0; self.design.weights.len()];
        for a in 0..self.count {
            pull.fill(0.0);
            for b in 0..self.count {
                derivatives.information(a, b, &mut work[0]);
                match b.checked_sub(self.outputs) {
                    Some(scalar) => add_scaled(&mut pull, scalars[scalar], &work[0]),
                    None => pull
                        .iter_mut()
                        .zip(work[0].iter().zip(&moves[b]))
                        .for_each(|(pull, (h, moved))| *pull += h * moved),
                }
            }
            self.add_dots(a, &pull, out);
        }
    }

    /// Adds the lower triangle.
    pub fn add_information(
        &self,
        derivatives: &Derivatives,
        active: &[usize],
        (work, ahead): (&mut Lines, &mut Ahead),
        out: &mut [f64],
    ) {
        let places = |coordinate: usize| {
            let entries = self.range(coordinate);
            active.partition_point(|&entry| entry < entries.start)
                ..active.partition_point(|&entry| entry < entries.end)
        };
        for (a, b) in
            (0..self.count).filter(|&a| !places(a).is_empty()).flat_map(|a| (0..=a).map(move |b| (a, b)))
        {
            let (rows, columns) = (places(a), places(b));
            // Two classes with the same active lines have a symmetric block.
            let shift = self.range(a).start - self.range(b).start;
            let is_symmetric = a == b
                || self.classes > 1
                    && active[rows.clone()]
                        .iter()
                        .map(|entry| entry - shift)
                        .eq(active[columns.clone()].iter().copied());
            derivatives.information(a, b, &mut work[4]);
            let block = Block { coordinates: [a, b], rows, columns, is_symmetric };
            with_tiles!(V, J => self.add_block::<V, J>(&block, active, work, ahead, out));
        }
    }

    /// The fifth line of `work` holds each row's curvature.
    #[inline(always)]
    fn add_block<V: Lanes, const J: usize>(
        &self,
        block: &Block,
        active: &[usize],
        work: &mut Lines,
        ahead: &mut Ahead,
        out: &mut [f64],
    ) {
        let (Block { coordinates: [a, b], rows, columns, is_symmetric }, len, stride) =
            (block, self.design.weights.len(), work.stride);
        let (scaled, curvatures) = work.flat_mut().split_at_mut(4 * stride);
        let lines_per_tile = ahead.lines().div_ceil((rows.len() * columns.len()).div_ceil(8 * J).max(1));
        for top in (0..rows.len()).step_by(4) {
            for i in 0..4.min(rows.len() - top) {
                let z = self.line(*a, active[rows.start + top + i]);
                scaled[i * stride..]
                    .iter_mut()
                    .zip(z.iter().zip(&*curvatures))
                    .for_each(|(out, (z, h))| *out = z * h);
            }
            for left in (0..if *is_symmetric { columns.len().min(top + 4) } else { columns.len() }).step_by(J)
            {
                ahead.fetch(lines_per_tile);
                let mut lines = [&scaled[..]; J];
                for j in 0..J {
                    lines[j] = self.line(*b, active[(columns.start + left + j).min(columns.end - 1)]);
                }
                let sums = products::<V, J>(
                    [scaled, &scaled[stride..], &scaled[2 * stride..], &scaled[3 * stride..]],
                    lines,
                    len,
                );
                for i in 0..4 {
                    for j in 0..J {
                        let (row, column) = (top + i, left + j);
                        if row < rows.len() && column < columns.len() && !(*is_symmetric && column > row) {
                            let sum = sums[i][j].sum();
                            out[(rows.start + row) * active.len() + columns.start + column] += sum;
                            if *is_symmetric && a != b && column < row {
                                out[(rows.start + column) * active.len() + columns.start + row] += sum;
                            }
                        }
                    }
                }
            }
        }
    }
}

/// The places among the active entries that belong to two coordinates.
struct Block {
    coordinates: [usize; 2],
    rows: Range<usize>,
    columns: Range<usize>,
    is_symmetric: bool,
}
