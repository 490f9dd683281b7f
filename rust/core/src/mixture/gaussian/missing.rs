//! Missing cells under a full covariance, marginalised exactly.
//!
//! With precision Λ, the missing cells m have conditional mean μₘ − Λₘₘ⁻¹ Λₘₒ (xₒ − μₒ) and covariance Λₘₘ⁻¹.
//! The density of the observed cells is that of the row so completed, times √((2π)^|m| det Λₘₘ⁻¹).

use crate::data::{Lines, rows_where};
use crate::linalg::invert;
use crate::mixture::block::Block;
use crate::simd::slices::add_scaled;
use crate::special::HALF_LN_TAU;
use std::ops::Range;

/// The rows of a block that have gaps, sorted so that those which lack the same columns are neighbours.
#[derive(Default)]
pub struct Patterns {
    rows: Vec<usize>,
    /// Their cells, column by column.
    cells: Vec<f64>,
    /// Each pattern's missing columns, by position within the group, end to end.
    missing: Vec<usize>,
    /// Each pattern's part of `rows` and of `missing`.
    runs: Vec<[Range<usize>; 2]>,
}

impl Patterns {
    pub fn of(block: &Block, columns: &[usize]) -> Self {
        let gappy =
            || columns.iter().filter(|&&column| block.has_nan[column]).map(|&column| &block.cells[column]);
        if gappy().next().is_none() {
            return Self::default();
        }
        let mut has_gap = vec![false; block.len];
        gappy().for_each(|x| has_gap.iter_mut().zip(x).for_each(|(has, x)| *has |= x.is_nan()));
        let mut rows = rows_where(block.len, |row| has_gap[row]);
        // A radix sort with one bit for each column, written without branches on the random gaps.
        let (count, mut later) = (rows.len(), rows.clone());
        for x in gappy() {
            let mut kept = 0;
            for at in 0..count {
                let row = rows[at];
                (rows[kept], later[at - kept]) = (row, row);
                kept += usize::from(!x[row].is_nan());
            }
            rows[kept..].copy_from_slice(&later[..count - kept]);
        }
        let (mut cells, mut is_last) = (Vec::with_capacity(count * columns.len()), vec![false; count]);
        for &column in columns {
            let x = &block.cells[column];
            cells.extend(rows.iter().map(|&row| x[row]));
            let own = &cells[cells.len() - count..];
            is_last
                .iter_mut()
                .zip(own.iter().zip(&own[1..]))
                .for_each(|(is, (a, b))| *is |= a.is_nan() != b.is_nan());
        }
        let (mut missing, mut runs, mut start) = (Vec::new(), Vec::new(), 0);
        for last in rows_where(count, |at| is_last[at] | (at + 1 == count)) {
            let before = missing.len();
            missing.extend((0..columns.len()).filter(|&i| cells[i * count + last].is_nan()));
            runs.push([start..last + 1, before..missing.len()]);
            start = last + 1;
        }
        Self { rows, cells, missing, runs }
    }

    fn each(&self) -> impl Iterator<Item = (Range<usize>, &[usize])> {
        self.runs.iter().map(|[run, missing]| (run.clone(), &self.missing[missing.clone()]))
    }

    /// Fills each gap with its conditional mean, and calls `visit(missing, rows, covariance, log_factor)`.
    pub fn complete(
        &self,
        cells: &mut Lines,
        columns: &[usize],
        mean: &[f64],
        precision: &[f64],
        mut visit: impl FnMut(&[usize], &[usize], &[f64], f64),
    ) {
        let (d, count @ 1..) = (columns.len(), self.rows.len()) else { return };
        let mut centred = self.cells.clone();
        for (line, mean) in centred.chunks_exact_mut(count).zip(mean) {
            line.iter_mut().for_each(|x| *x = if x.is_nan() { 0.0 } else { *x - mean });
        }
        let [mut covariance, mut pulls] = [const { Vec::new() }; 2];
        for (run, missing) in self.each() {
            if missing.len() > 8 {
                crate::parallel::poll();
            }
            covariance.clear();
            missing.iter().for_each(|&i| covariance.extend(missing.iter().map(|&j| precision[i * d + j])));
            let log_determinant = invert(&mut covariance, missing.len(), 0.0).unwrap_or(f64::NAN);
            let (rows, len) = (&self.rows[run.clone()], run.len());
            pulls.clear();
            pulls.resize(missing.len() * len, 0.0);
            for (pulls, &i) in pulls.chunks_exact_mut(len).zip(missing) {
                let terms = || precision[i * d..][..d].iter().zip(centred.chunks_exact(count));
                if len < 8 {
                    for (pull, at) in pulls.iter_mut().zip(run.clone()) {
                        *pull = terms().map(|(factor, line)| factor * line[at]).sum();
                    }
                } else {
                    terms().for_each(|(&factor, line)| add_scaled(pulls, factor, &line[run.clone()]));
                }
            }
            for (factors, &i) in covariance.chunks_exact(missing.len()).zip(missing) {
                let x = &mut cells[columns[i]];
                for (at, &row) in rows.iter().enumerate() {
                    x[row] =
                        mean[i] - (0..factors.len()).map(|j| factors[j] * pulls[j * len + at]).sum::<f64>();
                }
            }
            visit(missing, rows, &covariance, missing.len() as f64 * HALF_LN_TAU - 0.5 * log_determinant);
        }
    }

    /// Opens the gaps again.
    pub fn restore(&self, cells: &mut Lines, columns: &[usize]) {
        for (run, missing) in self.each() {
            for &i in missing {
                let x = &mut cells[columns[i]];
                self.rows[run.clone()].iter().for_each(|&row| x[row] = f64::NAN);
            }
        }
    }
}
