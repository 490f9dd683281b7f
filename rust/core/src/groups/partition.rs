//! Which rows belong to which group, and how the groups are shared among threads.

use super::keys::integer_ranks;
use crate::data::Column;
use crate::parallel;
use crate::simd::{MAX_WIDTH, prefetch, with_lanes};
use std::borrow::Cow;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

/// A group with more rows than this, and a large share of all rows, gets every thread to itself.
const LARGE: usize = 1 << 15;
/// What a group costs beyond its rows, counted in rows.
const OVERHEAD: usize = 16;

pub struct Partition {
    /// Group g holds the positions `offsets[g]..offsets[g + 1]`.
    offsets: Vec<usize>,
    /// The row at each position, unless that is the position itself.
    order: Option<Vec<usize>>,
    /// Weights by position, in place of the rows' own.
    weights: Option<Vec<f64>>,
}

impl Partition {
    /// `count` groups of `size` positions each. With `order`, they are resamples of the same rows.
    pub fn even(count: usize, size: usize, order: Option<Vec<usize>>, weights: Option<Vec<f64>>) -> Self {
        Self { offsets: (0..=count).map(|group| group * size).collect(), order, weights }
    }

    /// One group for each distinct code, in ascending order.
    pub fn by_codes(codes: &[i64]) -> Self {
        if let Some(offsets) = runs(codes) {
            return Self { offsets, order: None, weights: None };
        }
        let ends = |rows: Range<usize>| with_lanes!(V => codes[rows].iter().fold((i64::MAX, i64::MIN), |(a, b), &code| (a.min(code), b.max(code))));
        let (first, last) = parallel::reduce(codes.len(), parallel::span(1, 1), ends, |a, b| {
            *a = (a.0.min(b.0), a.1.max(b.1))
        });
        if last.abs_diff(first) >= 2 * codes.len() as u64 {
            return Self::by_codes(&integer_ranks(codes));
        }
        let range = (last - first) as usize;
        // A counting sort, in which each part of the rows has counters of its own if those are few.
        let is_shared = codes.len() > (8 * range).max(1 << 16);
        let parts: Vec<&[i64]> = codes.chunks(codes.len().div_ceil(if is_shared { 4 } else { 1 })).collect();
        let mut next = parallel::collect(parts.len(), 1, |part| {
            let mut counts = vec![0; range + 1];
            parts[part].iter().for_each(|&code| counts[(code - first) as usize] += 1);
            counts
        });
        let (mut offsets, mut total) = (vec![0], 0);
        for code in 0..=range {
            let before = total;
            next.iter_mut().for_each(|counts| total += std::mem::replace(&mut counts[code], total));
            offsets.extend((total > before).then_some(total));
        }
        let order: Vec<AtomicUsize> = vec![0; codes.len()].into_iter().map(AtomicUsize::new).collect();
        parallel::each(next.into_iter().enumerate(), |(part, mut next)| {
            let (codes, start) = (parts[part], part * parts[0].len());
            let (counters, rows) = (next.as_ptr().addr(), order.as_ptr().addr());
            for (row, &code) in codes.iter().enumerate() {
                // Both the counter and the place that it points to are scattered in memory.
                if let Some(later) = codes.get(row..row + 33) {
                    prefetch(counters + 8 * (later[32] - first) as usize);
                    prefetch(rows + 8 * next[(later[16] - first) as usize]);
                }
                let position = &mut next[(code - first) as usize];
                order[*position].store(start + row, Ordering::Relaxed);
                *position += 1;
            }
        });
        Self { offsets, order: Some(order.into_iter().map(AtomicUsize::into_inner).collect()), weights: None }
    }

    pub fn count(&self) -> usize {
        self.offsets.len() - 1
    }

    pub fn size(&self, group: usize) -> usize {
        self.positions(group).len()
    }

    /// How many rows the data must have.
    pub fn reach(&self) -> usize {
        let past = |order: &Vec<usize>| order.iter().max().map_or(0, |row| row + 1);
        self.order.as_ref().map_or(self.offsets[self.count()], past)
    }

    fn positions(&self, group: usize) -> Range<usize> {
        self.offsets[group]..self.offsets[group + 1]
    }

    pub fn rows(&self, group: usize) -> Cow<'_, [usize]> {
        match &self.order {
            Some(order) => order[self.positions(group)].into(),
            None => self.positions(group).collect(),
        }
    }

    /// The first row of each group, none of which may be empty.
    pub fn leaders(&self) -> impl Iterator<Item = usize> {
        self.offsets[..self.count()].iter().map(|&at| self.order.as_ref().map_or(at, |order| order[at]))
    }

    /// Writes each row's group.
    pub fn label(&self, out: &mut [i64]) {
        for group in 0..self.count() {
            for at in self.positions(group) {
                out[self.order.as_ref().map_or(at, |order| order[at])] = group as i64;
            }
        }
    }

    /// One group's part of a column: a view if its rows are consecutive.
    pub fn select<'a>(&self, column: &Column<'a>, group: usize) -> Column<'a> {
        let positions = self.positions(group);
        match &self.order {
            Some(order) => column.take(&order[positions]),
            None => Column {
                origin: column.origin + positions.start as isize * column.stride,
                len: positions.len(),
                ..column.clone()
            },
        }
    }

    pub fn select_weights<'a>(&'a self, weights: Option<&Column<'a>>, group: usize) -> Option<Column<'a>> {
        match &self.weights {
            Some(own) => Some(own[self.positions(group)].into()),
            None => weights.map(|weights| self.select(weights, group)),
        }
    }

    /// As `select`, without allocating.
    #[inline]
    pub fn read<'b>(&self, column: &'b Column, group: usize, scratch: &'b mut Vec<f64>) -> &'b [f64] {
        let Some(order) = &self.order else { return column.read(self.positions(group), scratch) };
        column.take_into(&order[self.positions(group)], scratch);
        scratch
    }

    #[inline]
    pub fn read_weights<'b>(
        &'b self,
        weights: Option<&'b Column>,
        group: usize,
        scratch: &'b mut Vec<f64>,
    ) -> Option<&'b [f64]> {
        match &self.weights {
            Some(own) => Some(&own[self.positions(group)]),
            None => weights.map(|weights| self.read(weights, group, scratch)),
        }
    }

    /// Starts loading a group's scattered cells.
    #[inline]
    pub fn prefetch(&self, column: &Column, group: usize) {
        if let Some(order) = self.order.as_ref().filter(|_| group < self.count()) {
            for &row in order[self.positions(group)].iter().take(64) {
                prefetch(column.buffer.address(column.origin + row as isize * column.stride));
            }
        }
    }

    /// Calls `work` on runs of groups with about `rows_per_task` rows, and their `width` outputs each.
    pub fn fill(
        &self,
        rows_per_task: usize,
        width: usize,
        out: &mut [f64],
        work: impl Fn(Range<usize>, &mut [f64]) + Sync,
    ) {
        let is_large = |group: usize| self.size(group) > LARGE.max(self.offsets[self.count()] / 16);
        let (mut shared, mut large, mut rest, mut start, mut rows) = (Vec::new(), Vec::new(), out, 0, 0);
        for end in 1..=self.count() {
            rows += self.size(end - 1) + OVERHEAD;
            let is_full =
                rows >= rows_per_task && ((end - start) % MAX_WIDTH == 0 || rows >= 2 * rows_per_task);
            if end == self.count() || is_full || is_large(end - 1) || is_large(end) {
                let piece = rest.split_off_mut(..(end - start) * width).expect("one record for each group");
                if is_large(end - 1) { &mut large } else { &mut shared }.push((start..end, piece));
                (start, rows) = (end, 0);
            }
        }
        parallel::each(shared.into_iter(), |(groups, out)| work(groups, out));
        large.into_iter().for_each(|(groups, out)| work(groups, out));
    }
}

/// The offsets of the runs of equal codes, if the codes ascend.
fn runs(codes: &[i64]) -> Option<Vec<usize>> {
    let mut offsets = vec![0];
    for (row, pair) in codes.windows(2).enumerate() {
        if pair[0] != pair[1] {
            (pair[0] < pair[1]).then(|| offsets.push(row + 1))?;
        }
    }
    offsets.extend((!codes.is_empty()).then_some(codes.len()));
    Some(offsets)
}
