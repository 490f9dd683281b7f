//! Chooses the order in which to read an array, and sums its exponentials.

use super::partial::{NORMAL_RANGE, Partial, Partials};
use crate::data::{BLOCK, Operand, Table, Walk};
use crate::parallel::{self, pieces};
use crate::simd::slices::transpose;
use crate::simd::{Lanes, Mask, Real, prefetch, with_lanes, with_pairs};
use smallvec::SmallVec;
use std::ops::Range;

/// Terms read at a time when lanes run across outputs.
const DEPTH: usize = 8;

struct Strides<'a> {
    outputs: Walk<'a>,
    terms: Walk<'a>,
}

pub struct Reduction<'a> {
    a: Strides<'a>,
    b: Option<Strides<'a>>,
}

/// Room for one stretch of `a` and `b`.
#[derive(Default)]
struct Scratch {
    a: Vec<f64>,
    b: Vec<f64>,
}

impl Scratch {
    /// Copies a stretch and folds special weights into its terms: a zero weight removes a term, an infinite
    /// term keeps its sign, and an extreme weight moves into the exponent, where it cannot underflow.
    fn weigh(&mut self, copy: impl Fn(&Strides, &mut [f64]), a: &Strides, b: &Strides, len: usize) {
        for (values, strides) in [(&mut self.a, a), (&mut self.b, b)] {
            values.resize(len, 0.0);
            copy(strides, values);
        }
        for (x, weight) in self.a.iter_mut().zip(&mut self.b) {
            if *weight == 0.0 {
                *x = f64::NEG_INFINITY;
                continue;
            }
            if !(1e-100..1e100).contains(&weight.abs()) {
                (*x, *weight) = (*x + weight.abs().ln(), weight.signum());
            }
            if *x == f64::INFINITY {
                *weight *= f64::INFINITY;
            }
        }
    }
}

impl<'a> Reduction<'a> {
    pub fn new(a: &Table<'a>, b: Option<&Table<'a>>, reduced: &[usize]) -> Self {
        let kept: SmallVec<usize, 4> = (0..a.axes.len()).filter(|axis| !reduced.contains(axis)).collect();
        let mut reduced: SmallVec<usize, 4> = reduced.into();
        reduced.sort_by_key(|&axis| std::cmp::Reverse(a.axes[axis].1.unsigned_abs()));
        let strides =
            |table: &Table<'a>| Strides { outputs: table.walk_axes(&kept), terms: table.walk_axes(&reduced) };
        Self { a: strides(a), b: b.map(strides) }
    }

    pub fn outputs(&self) -> usize {
        self.a.outputs.count()
    }

    /// Passes consecutive groups of sums to `finish`, which writes `width` values of `out` for each sum.
    pub fn run(&self, width: usize, out: &mut [f64], finish: impl Fn(&Partials, &mut [f64]) + Sync) {
        let (outputs, terms) = (self.outputs(), self.a.terms.count());
        if outputs == 0 || terms == 0 {
            return finish(&Partials::empty(outputs), out);
        }
        let (output_run, term_run) = (self.a.outputs.inner(), self.a.terms.inner());
        let outputs_are_closer = output_run.1.unsigned_abs() < term_run.1.unsigned_abs() && output_run.0 >= 8;
        let across = outputs >= 8
            && (terms < if self.b.is_none() && term_run == (terms, 1) { 20 } else { 96 }
                || outputs_are_closer);
        let tile = if !across {
            parallel::span(terms, 1).min(BLOCK)
        } else if outputs_are_closer {
            2 * BLOCK
        } else {
            BLOCK
        };
        let fill_tiles = |start: usize, out: &mut [f64]| {
            let mut scratch: [Scratch; DEPTH] = Default::default();
            for (out, start) in out.chunks_mut(tile * width).zip((start / width..).step_by(tile)) {
                let outputs = start..start + out.len() / width;
                let span =
                    if across { parallel::span(outputs.len(), 16 * DEPTH) } else { parallel::span(1, BLOCK) };
                let sum = |terms, scratch: &mut [Scratch; DEPTH]| match across {
                    true => self.sum_across(outputs.clone(), terms, scratch),
                    false => self.sum_along(outputs.clone(), terms, &mut scratch[0]),
                };
                let sums = match terms <= span {
                    true => sum(0..terms, &mut scratch),
                    false => parallel::reduce(
                        terms,
                        span,
                        |terms| sum(terms, &mut Default::default()),
                        Partials::merge,
                    ),
                };
                finish(&sums, out);
            }
        };
        // A few long sums share the threads better by terms than by outputs.
        let span =
            if outputs < 16 * tile && terms * tile > 1 << 19 { outputs } else { parallel::span(terms, tile) };
        parallel::fill(out, span * width, fill_tiles);
    }

    /// Lanes run along the terms of one output.
    fn sum_along(&self, outputs: Range<usize>, terms: Range<usize>, scratch: &mut Scratch) -> Partials {
        let mut sums = Partials::empty(outputs.len());
        if self.b.is_none() && terms.len() <= 2 * BLOCK {
            with_lanes!(V => for (slot, output) in outputs.enumerate() {
                let x = self.a.terms.read(self.a.outputs.offset(output), terms.start, terms.len(), &mut scratch.a);
                Partial { max: sums.max[slot], top: sums.top[slot], rest: sums.rest[slot] } = Partial::in_lanes::<V>(x, None);
            });
            return sums;
        }
        for (slot, output) in outputs.enumerate() {
            let blocks = pieces(terms.clone(), 2 * BLOCK).map(|block| match &self.b {
                None => {
                    let shift = self.a.outputs.offset(output);
                    Partial::of(self.a.terms.read(shift, block.start, block.len(), &mut scratch.a), None)
                }
                Some(b) => {
                    let copy = |of: &Strides, to: &mut [f64]| {
                        of.terms.copy_to(of.outputs.offset(output), block.start, to)
                    };
                    scratch.weigh(copy, &self.a, b, block.len());
                    Partial::of(&scratch.a, Some(&scratch.b))
                }
            });
            let merged = |mut sum: Partial<f64>, block| {
                sum.merge(block);
                sum
            };
            let sum = blocks.reduce(merged).unwrap_or(Partial::EMPTY);
            (sums.max[slot], sums.top[slot], sums.rest[slot]) = (sum.max, sum.top, sum.rest);
        }
        sums
    }

    /// The next group of terms if outputs are close together in memory, and otherwise the next tile of
    /// outputs.
    fn ahead(&self, outputs: &Range<usize>, group: &Range<usize>) -> Ahead {
        let (Strides { outputs: across, terms }, size) = (&self.a, self.a.terms.buffer.element_size());
        let (per_output, per_term) = (across.inner().1 * size, terms.inner().1 * size);
        let (output, term, per_row) = match per_output.abs() < per_term.abs() {
            true => (outputs.start, group.end, per_term),
            false => (outputs.end, group.start, per_output * DEPTH as isize / group.len() as isize),
        };
        Ahead {
            address: terms.buffer.address(terms.origin + across.offset(output) + terms.offset(term)),
            per_row,
            per_output,
        }
    }

    /// A group of terms for each output, if they are neighbouring doubles that vector shuffles can gather.
    fn transposed<'s>(
        &self,
        outputs: &Range<usize>,
        group: &Range<usize>,
        scratch: &'s mut Vec<f64>,
    ) -> Option<&'s [f64]> {
        let (across, terms) = (self.a.outputs.as_column()?, self.a.terms.as_column()?);
        // A short group reads on into the next output's terms, which the last output does not have.
        let is_readable = group.len() == DEPTH || group.len() > 2 && outputs.end + DEPTH <= across.len;
        if !(self.b.is_none()
            && terms.stride == 1
            && across.stride > 0
            && outputs.len().is_multiple_of(8)
            && is_readable)
        {
            return None;
        }
        let (first, stride) = (
            terms.origin + outputs.start as isize * across.stride + group.start as isize,
            across.stride as usize,
        );
        let cells = self.a.terms.buffer.borrow(first, (outputs.len() - 1) * stride + DEPTH)?;
        scratch.resize(DEPTH * outputs.len(), 0.0);
        transpose(cells, stride, [outputs.len(), DEPTH], scratch, outputs.len());
        Some(scratch)
    }

    /// Each lane is one output.
    fn sum_across(
        &self,
        outputs: Range<usize>,
        terms: Range<usize>,
        scratch: &mut [Scratch; DEPTH],
    ) -> Partials {
        let mut sums = Partials::empty(outputs.len());
        for group in pieces(terms.clone(), DEPTH) {
            let (is_first, ahead) = (group.start == terms.start, self.ahead(&outputs, &group));
            if let Some(lines) = self.transposed(&outputs, &group, &mut scratch[0].a) {
                add_rows(
                    &mut sums,
                    &lines
                        .chunks(outputs.len())
                        .take(group.len())
                        .map(|line| (line, None))
                        .collect::<SmallVec<_, DEPTH>>(),
                    is_first,
                    ahead,
                );
                continue;
            }
            let rows = group.zip(scratch.iter_mut()).map(|(term, scratch)| match &self.b {
                None => (
                    self.a.outputs.read(
                        self.a.terms.offset(term),
                        outputs.start,
                        outputs.len(),
                        &mut scratch.a,
                    ),
                    None,
                ),
                Some(b) => {
                    let copy = |of: &Strides, to: &mut [f64]| {
                        of.outputs.copy_to(of.terms.offset(term), outputs.start, to)
                    };
                    scratch.weigh(copy, &self.a, b, outputs.len());
                    (&scratch.a[..], Some(&scratch.b[..]))
                }
            });
            add_rows(&mut sums, &rows.collect::<SmallVec<_, DEPTH>>(), is_first, ahead);
        }
        sums
    }
}

/// Where the memory lies that will be needed next, for the row at position 0 and from there on.
#[derive(Clone, Copy)]
struct Ahead {
    address: usize,
    per_row: isize,
    per_output: isize,
}

fn add_rows(sums: &mut Partials, rows: &[(&[f64], Option<&[f64]>)], is_first: bool, ahead: Ahead) {
    with_pairs!(V => {
        for at in (0..sums.len()).step_by(V::WIDTH) {
            let before = sums.load::<V>(at);
            let (mut max, mut min) = (before.max, V::splat(f64::INFINITY));
            for (x, _) in rows {
                let x = V::load_or(x, at, 0.0);
                (max, min) = (x.max(max), x.min(min));
            }
            let mut sum = match () {
                _ if is_first => Partial::starting_at(max),
                _ if max.eq(before.max).all() => before,
                _ => before.raised_to(max),
            };
            if rows[0].1.is_none() && (max - min).below(NORMAL_RANGE).all() {
                let mut address = ahead.address.wrapping_add_signed(at as isize * ahead.per_output);
                for (x, _) in rows {
                    for lane in (0..V::WIDTH as isize).step_by(8) {
                        prefetch(address.wrapping_add_signed(lane * ahead.per_output));
                    }
                    address = address.wrapping_add_signed(ahead.per_row);
                    sum.add_near(V::load_or(x, at, 0.0), V::splat(1.0));
                }
            } else {
                for (x, weights) in rows {
                    sum.add(V::load_or(x, at, 0.0), weights.map_or(Operand::Shared(1.0), Operand::Rows).load::<V>(at));
                }
            }
            sums.store(at, sum);
        }
    })
}
