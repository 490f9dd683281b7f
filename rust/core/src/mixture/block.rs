//! A cache-sized block of rows, column by column, with one log-density or responsibility for each component.

use super::Rows;
use crate::data::{BLOCK, Extent, Lines};
use crate::objective::Scratch;
use crate::simd::{Lanes, Mask, exp_flushed, prefetch, with_lanes};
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
        let loglik = with_lanes!(V => normalise::<V>(&mut logs[..k * stride], stride, len, &self.weights, self.ahead, log_sums));
        for line in logs.chunks_mut(stride).take(k) {
            line[len..self.padded].fill(0.0);
        }
        loglik
    }
}

#[inline(always)]
fn normalise<V: Lanes>(
    logs: &mut [f64],
    stride: usize,
    len: usize,
    weights: &[f64],
    (mut ahead, row_size): (usize, usize),
    log_sums: &mut [f64],
) -> f64 {
    const WAYS: usize = 4;
    let lines_ahead = (row_size * WAYS * V::WIDTH).div_ceil(64 * (logs.len() / stride));
    // Without weights, the sum of logarithms is the logarithm of a running product.
    let (mut loglik, mut product, mut exponents) = (V::splat(0.0), V::splat(1.0), V::splat(0.0));
    for start in (0..len).step_by(WAYS * V::WIDTH) {
        let tile = start..start + WAYS * V::WIDTH;
        let (mut max, mut sum) = ([V::splat(f64::NEG_INFINITY); WAYS], [V::splat(0.0); WAYS]);
        for line in logs.chunks_exact(stride) {
            let line = &line[tile.clone()];
            for way in 0..WAYS {
                max[way] = V::load(&line[way * V::WIDTH..]).max(max[way]);
            }
        }
        for line in logs.chunks_exact_mut(stride) {
            let line = &mut line[tile.clone()];
            for _ in 0..lines_ahead {
                prefetch(ahead);
                ahead += 64;
            }
            for way in 0..WAYS {
                let share = exp_flushed(V::load(&line[way * V::WIDTH..]) - max[way]);
                share.store(&mut line[way * V::WIDTH..]);
                sum[way] = sum[way] + share;
            }
        }
        let is_plain = weights.is_empty()
            && log_sums.is_empty()
            && tile.end <= len
            && ((sum[0] + sum[1]) + (sum[2] + sum[3])).is_finite().all();
        if is_plain {
            let (mantissa, exponent) = (product * ((sum[0] * sum[1]) * (sum[2] * sum[3]))).split_exponent();
            (product, exponents, loglik) =
                (mantissa, exponents + exponent, loglik + ((max[0] + max[1]) + (max[2] + max[3])));
        }
        for way in 0..WAYS {
            let at = (start + way * V::WIDTH).min(len);
            let mut weight = V::splat(1.0);
            if !is_plain {
                let log_sum = V::select(max[way].is_finite(), max[way] + sum[way].ln(), max[way]);
                weight = if weights.is_empty() {
                    V::load_or(&[1.0; 8][..V::WIDTH.min(len - at)], 0, 0.0)
                } else {
                    V::load_or(weights, at, 0.0)
                };
                loglik = log_sum.except(weight.equals(0.0), 0.0).mul_add(weight, loglik);
                if !log_sums.is_empty() {
                    log_sum.store_at(log_sums, at);
                }
            }
            sum[way] = weight / sum[way];
        }
        for line in logs.chunks_exact_mut(stride) {
            let line = &mut line[tile.clone()];
            for way in 0..WAYS {
                (V::load(&line[way * V::WIDTH..]) * sum[way]).store(&mut line[way * V::WIDTH..]);
            }
        }
    }
    (loglik + exponents.mul_add(V::splat(std::f64::consts::LN_2), product.ln())).sum()
}
