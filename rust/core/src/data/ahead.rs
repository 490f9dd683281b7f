//! The memory of the next block of rows, fetched a little at a time while this block is worked on.

use super::Column;
use crate::simd::prefetch;
use std::ops::Range;

/// More than this would push the current block out of the second-level cache.
const MOST_BYTES: usize = 1 << 19;

#[derive(Default)]
pub struct Ahead {
    /// Runs of addresses, the next one last.
    runs: Vec<Range<usize>>,
}

impl Ahead {
    /// `flat` holds all the cells of the first `width` columns, row by row.
    pub fn aim(&mut self, columns: &[Column], flat: Option<(&Column, usize)>, rows: Range<usize>) {
        let run = |column: &Column, width: usize| {
            let address = |row: usize| column.buffer.address(column.origin + (row * width) as isize);
            (column.stride == 1).then(|| address(rows.start)..address(rows.end))
        };
        let rest = &columns[flat.map_or(0, |flat| flat.1)..];
        self.runs.clear();
        if (1..=MOST_BYTES).contains(&(rows.len() * columns.len() * 8)) {
            self.runs.extend(rest.iter().rev().filter_map(|column| run(column, 1)));
            self.runs.extend(flat.and_then(|(flat, width)| run(flat, width)));
        }
    }

    /// The cache lines that are still to be fetched.
    pub fn lines(&self) -> usize {
        self.runs.iter().map(|run| run.len().div_ceil(64)).sum()
    }

    #[inline(always)]
    pub fn fetch(&mut self, mut lines: usize) {
        while let Some(run) = self.runs.last_mut() {
            while lines > 0 && run.start < run.end {
                prefetch(run.start);
                (run.start, lines) = (run.start + 64, lines - 1);
            }
            if lines == 0 {
                return;
            }
            self.runs.pop();
        }
    }
}
