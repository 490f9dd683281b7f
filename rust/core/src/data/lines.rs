//! A cache-sized block of rows, column by column.

use super::{BLOCK, Column};
use crate::parallel::pieces;
use crate::simd::slices::transpose;
use std::ops::{Index, IndexMut, Range};

/// Equally long lines, each aligned to a cache line.
#[derive(Default)]
pub struct Lines {
    values: Vec<f64>,
    origin: usize,
    len: usize,
    pub stride: usize,
}

impl Lines {
    /// The contents are left as they fall.
    pub fn reshape(&mut self, count: usize, len: usize) {
        // An odd number of cache lines keeps the lines out of each other's cache sets.
        (self.len, self.stride) = (len, (len.div_ceil(8) | 1) * 8);
        if self.values.len() < count * self.stride + 8 {
            self.values.resize(count * self.stride + 8, 0.0);
        }
        self.origin = self.values.as_ptr().align_offset(64).min(7);
    }

    /// Copies some rows of each column into lines of length `len`. `flat` holds all their cells, if it can.
    pub fn load(&mut self, columns: &[Column], flat: Option<&Column>, rows: Range<usize>, len: usize) {
        self.load_part(columns, 0..columns.len(), flat, rows, len);
    }

    /// The same for a `part` of the columns.
    pub fn load_part(
        &mut self,
        all: &[Column],
        part: Range<usize>,
        flat: Option<&Column>,
        rows: Range<usize>,
        len: usize,
    ) {
        self.reshape(part.len(), len);
        let (d, stride, mut done) = (part.len(), self.stride, [0; 2]);
        let flat = flat.filter(|flat| flat.stride == 1);
        let (first, columns) = (rows.start * all.len() + part.start, &all[part]);
        if let Some(matrix) =
            flat.and_then(|flat| flat.buffer.borrow(flat.origin + first as isize, flat.len - first))
        {
            // A few last columns are faster on their own. More are read on into the next row, if there is
            // one.
            let width = if d % 8 >= if d < 8 { 5 } else { 2 } { d } else { d / 8 * 8 };
            let readable = (matrix.len() + all.len()).saturating_sub(width.next_multiple_of(8)) / all.len();
            done = [rows.len().min(readable) / 8 * 8, width];
            transpose(matrix, all.len(), done, self.flat_mut(), stride);
        }
        // A wide matrix is read a few rows at a time, so that they stay cached from column to column.
        for tile in pieces(0..rows.len(), if columns[0].stride > 16 { 64 } else { BLOCK }) {
            for (index, column) in columns.iter().enumerate() {
                let from = if index < done[1] { done[0].clamp(tile.start, tile.end) } else { tile.start };
                if from < tile.end {
                    column.copy_to(rows.start + from, &mut self[index][from..tile.end]);
                }
            }
        }
    }

    #[inline(always)]
    pub fn flat(&self) -> &[f64] {
        &self.values[self.origin..]
    }

    #[inline(always)]
    pub fn flat_mut(&mut self) -> &mut [f64] {
        &mut self.values[self.origin..]
    }
}

impl Index<usize> for Lines {
    type Output = [f64];
    #[inline(always)]
    fn index(&self, line: usize) -> &[f64] {
        &self.values[self.origin + line * self.stride..][..self.len]
    }
}

impl IndexMut<usize> for Lines {
    #[inline(always)]
    fn index_mut(&mut self, line: usize) -> &mut [f64] {
        &mut self.values[self.origin + line * self.stride..][..self.len]
    }
}
