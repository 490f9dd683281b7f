//! A cache-sized block of rows, column by column, with one log-density or responsibility for each component.

use super::Rows;
use crate::data::{BLOCK, Extent, Lines};
use crate::objective::Scratch;
use crate::simd::{Lanes, MAX_WIDTH, Mask, exp_flushed, prefetch, with_lanes, with_pairs};
use std::cell::RefCell;
use std::ops::Range;

/// Kernels run over whole tiles of this many rows.
pub const TILE: usize = 32;

#[derive(Default)]
pub struct Block {
    pub start: usize,
    pub len: usize,
    /// `len` rounded up to whole tiles. The rows past `len` hold zeros.
    pub padded: usize,
    pub cells: Lines,
    pub has_nan: Vec<bool>,
    /// Log-densities, until `normalise` turns them into weighted responsibilities.
    pub logs: Lines,
    /// If set, the one component whose log-density is wanted.
    pub only: Option<usize>,
    pub work: Lines,
    pub scratch: Scratch,
    weights: Vec<f64>,
    /// The address of the next block's rows, and the size of each.
    ahead: (usize, usize),
}

thread_local! {
    static SPARE: RefCell<Vec<Block>> = const { RefCell::new(Vec::new()) };
}

impl Block {
    pub fn rows_for(columns: usize, components: usize) -> usize {
        (4096 / (columns + components)).next_multiple_of(TILE).clamp(256, BLOCK)
    }

    /// Lends out a block whose memory is reused from call to call.
    pub fn borrow<R>(work: impl FnOnce(&mut Self) -> R) -> R {
        let mut block = SPARE.with_borrow_mut(Vec::pop).unwrap_or_default();
        let result = work(&mut block);
        if block.cells.flat().len() + block.logs.flat().len() < 1 << 18 {
            SPARE.with_borrow_mut(|spare| spare.push(block));
        }
        result
    }

    pub fn load(&mut self, rows: &Rows, range: Range<usize>, log_weights: &[f64], may_have_nan: bool) {
        (self.start, self.len, self.padded, self.only) =
            (range.start, range.len(), range.len().next_multiple_of(TILE), None);
        self.cells.load(&rows.columns, rows.flat.as_ref(), range.clone(), self.padded);
        let first = &rows.columns[0];
        let row_size = first.stride.clamp(0, 2 * rows.columns.len() as isize) * first.buffer.element_size();
        self.ahead =
            (first.buffer.address(first.origin + range.end as isize * first.stride), row_size as usize);
        self.has_nan.clear();
        for index in 0..rows.columns.len() {
            let (cells, padding) = self.cells[index].split_at_mut(self.len);
            padding.fill(0.0);
            self.has_nan.push(may_have_nan && Extent::of_slice(cells, false).has_nan);
        }
        self.weights.clear();
        if let Some(weights) = &rows.weights {
            self.weights.resize(self.len, 0.0);
            weights.copy_to(range.start, &mut self.weights);
        }
        self.logs.reshape(log_weights.len(), self.padded);
        with_lanes!(V => log_weights.iter().enumerate().for_each(#[inline(always)] |(component, &log)| self.logs[component].fill(log)));
        if let Some(classes) = &rows.classes {
            self.work.reshape(1, self.len);
            classes.copy_to(range.start, &mut self.work[0]);
            with_lanes!(V => for component in 0..log_weights.len() {
                for (log, &class) in self.logs[component].iter_mut().zip(&self.work[0]) {
                    *log = if class == component as f64 { *log } else { f64::NEG_INFINITY };
                }
            });
        }
    }

    /// Loads rows that all belong to one of k components, with their weights as its responsibilities.
    pub fn load_class(&mut self, rows: &Rows, range: Range<usize>, class: usize, k: usize) {
        self.load(rows, range, &vec![0.0; k], rows.overall().has_nan);
        let shares = &mut self.logs[class][..self.len];
        if self.weights.is_empty() {
            shares.fill(1.0)
        } else {
            shares.copy_from_slice(&self.weights)
        }
        self.only = Some(class);
    }

    /// The rows' weights; empty if they are all one.
    pub fn weights(&self) -> &[f64] {
        &self.weights
    }

    pub fn forget_weights(&mut self) {
        self.weights.clear();
    }

    pub fn wants(&self, component: usize) -> bool {
        self.only.is_none_or(|only| only == component)
    }

    /// Turns the logs of k components into responsibilities, times the rows' weights. Returns the weighted
    /// log-likelihood, and writes each row's own to `log_sums` if that is not empty.
    pub fn normalise(&mut self, k: usize, log_sums: &mut [f64]) -> f64 {
        let (len, stride, logs) = (self.len, self.logs.stride, self.logs.flat_mut());
        for line in logs.chunks_mut(stride).take(k) {
            line[len..self.padded].fill(0.0);
        }
        let loglik = with_pairs!(V => normalise::<V>(&mut logs[..k * stride], stride, len, &self.weights, self.ahead, log_sums));
        for line in logs.chunks_mut(stride).take(k) {
            line[len..self.padded].fill(0.0);
        }
        loglik
    }
}

/// Works in sweeps over a strip of rows, so that no vector waits for the one before.
#[inline(always)]
fn normalise<V: Lanes>(
    logs: &mut [f64],
    stride: usize,
    len: usize,
    weights: &[f64],
    (mut ahead, row_size): (usize, usize),
    log_sums: &mut [f64],
) -> f64 {
    /// The most vectors in a strip.
    const STRIP: usize = 16;
    let k = logs.len() / stride;
    let rows = (2048 / k + 1).next_multiple_of(TILE).min(STRIP * V::WIDTH);
    let step_ahead = (row_size * V::WIDTH).div_ceil(k);
    let (mut maxima, mut sums) = ([V::splat(0.0); STRIP], [V::splat(0.0); STRIP]);
    // Without weights, the sum of logarithms is the logarithm of a running product.
    let (mut loglik, mut product, mut exponents) = (V::splat(0.0), V::splat(1.0), V::splat(0.0));
    for start in (0..len).step_by(rows) {
        let count = rows.min(len - start).div_ceil(V::WIDTH);
        let (strip, maxima, sums) =
            (start..start + count * V::WIDTH, &mut maxima[..count], &mut sums[..count]);
        for (index, (max, sum)) in maxima.iter_mut().zip(sums.iter_mut()).enumerate() {
            let mut highest = V::splat(f64::NEG_INFINITY);
            for line in logs.chunks_exact(stride) {
                highest = V::load(&line[start + index * V::WIDTH..]).max(highest);
            }
            (*max, *sum) = (highest, V::splat(0.0));
        }
        for line in logs.chunks_exact_mut(stride) {
            let cells = line[strip.clone()].chunks_exact_mut(V::WIDTH);
            for ((cells, &max), sum) in cells.zip(&*maxima).zip(sums.iter_mut()) {
                prefetch(ahead);
                prefetch(ahead + step_ahead / 2);
                ahead += step_ahead;
                let share = exp_flushed(V::load(cells) - max);
                share.store(cells);
                *sum = *sum + share;
            }
        }
        for (index, (&max, &sum)) in maxima.iter().zip(&*sums).enumerate() {
            let (at, mut weight) = (start + index * V::WIDTH, V::splat(1.0));
            if weights.is_empty() && log_sums.is_empty() && at + V::WIDTH <= len && sum.is_finite().all() {
                let (mantissa, exponent) = (product * sum).split_exponent();
                (product, exponents, loglik) = (mantissa, exponents + exponent, loglik + max);
            } else {
                let log_sum = V::select(max.is_finite(), max + sum.ln(), max);
                weight = match weights.is_empty() {
                    true => V::load_or(&[1.0; MAX_WIDTH][..V::WIDTH.min(len - at)], 0, 0.0),
                    false => V::load_or(weights, at, 0.0),
                };
                loglik = log_sum.except(weight.equals(0.0), 0.0).mul_add(weight, loglik);
                if !log_sums.is_empty() {
                    log_sum.store_at(log_sums, at);
                }
            }
            let factor = weight / sum;
            for line in logs.chunks_exact_mut(stride) {
                (V::load(&line[at..]) * factor).store(&mut line[at..]);
            }
        }
    }
    (loglik + exponents.mul_add(V::splat(std::f64::consts::LN_2), product.ln())).sum()
}
