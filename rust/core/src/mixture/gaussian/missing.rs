//! Missing cells under a full covariance, marginalised exactly.
//!
//! With precision Λ, the missing cells m have conditional mean μₘ − Λₘₘ⁻¹ Λₘₒ (xₒ − μₒ) and covariance Λₘₘ⁻¹.
//! The density of the observed cells is that of the row so completed, times √((2π)^|m| det Λₘₘ⁻¹).

use crate::data::{Lines, rows_where};
use crate::linalg::{apply, invert};
use crate::mixture::block::Block;
use crate::special::HALF_LN_TAU;
use std::collections::BTreeMap;

/// The rows of a block that lack each set of columns, given by position within the group.
pub struct Patterns(BTreeMap<Vec<usize>, Vec<usize>>);

impl Patterns {
    pub fn of(block: &Block, columns: &[usize]) -> Self {
        let gappy: Vec<usize> = (0..columns.len()).filter(|&i| block.has_nan[columns[i]]).collect();
        let (mut patterns, mut missing) = (BTreeMap::<Vec<usize>, Vec<usize>>::new(), Vec::new());
        let mut has_gap = vec![false; if gappy.is_empty() { 0 } else { block.len }];
        for &i in &gappy {
            has_gap.iter_mut().zip(&block.cells[columns[i]]).for_each(|(has, x)| *has |= x.is_nan());
        }
        for row in rows_where(has_gap.len(), |row| has_gap[row]) {
            missing.clear();
            missing.extend(gappy.iter().filter(|&&i| block.cells[columns[i]][row].is_nan()));
            match patterns.get_mut(&missing) {
                Some(rows) => rows.push(row),
                None => drop(patterns.insert(missing.clone(), vec![row])),
            }
        }
        Self(patterns)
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
        let d = columns.len();
        let [mut covariance, mut centred, mut pull, mut shift] = [const { Vec::new() }; 4];
        for (missing, rows) in &self.0 {
            if missing.len() > 8 {
                crate::parallel::poll();
            }
            covariance.clear();
            covariance
                .extend(missing.iter().flat_map(|&i| missing.iter().map(move |&j| precision[i * d + j])));
            let log_determinant = invert(&mut covariance, missing.len(), 0.0).unwrap_or(f64::NAN);
            shift.resize(missing.len(), 0.0);
            for &row in rows {
                centred.clear();
                centred.extend(columns.iter().zip(mean).map(|(&column, mean)| cells[column][row] - mean));
                missing.iter().for_each(|&i| centred[i] = 0.0);
                pull.clear();
                pull.extend(
                    missing.iter().map(|&i| {
                        precision[i * d..][..d].iter().zip(&centred).map(|(a, b)| a * b).sum::<f64>()
                    }),
                );
                apply(&covariance, &pull, &mut shift);
                missing.iter().zip(&shift).for_each(|(&i, shift)| cells[columns[i]][row] = mean[i] - shift);
            }
            visit(missing, rows, &covariance, missing.len() as f64 * HALF_LN_TAU - 0.5 * log_determinant);
        }
    }

    /// Opens the gaps again.
    pub fn restore(&self, cells: &mut Lines, columns: &[usize]) {
        for (missing, rows) in &self.0 {
            missing.iter().for_each(|&i| rows.iter().for_each(|&row| cells[columns[i]][row] = f64::NAN));
        }
    }
}
