//! Chooses the order in which to read an array, and sums its exponentials.

use super::partial::{Partial, Partials};
use crate::data::{BLOCK, Table, Walk};
use crate::parallel::{self, pieces};
use crate::simd::{Lanes, Real, with_lanes};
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
        let kept: SmallVec<[usize; 4]> = (0..a.axes.len()).filter(|axis| !reduced.contains(axis)).collect();
        let mut reduced: SmallVec<[usize; 4]> = reduced.into();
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
        let across = outputs >= 8 && (terms < 48 || outputs_are_closer);
        let tile = if !across {
            parallel::span(terms, 1).min(BLOCK)
        } else if outputs_are_closer {
            2 * BLOCK
        } else {
            BLOCK / 4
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

    /// Each lane is one output.
    fn sum_across(
        &self,
        outputs: Range<usize>,
        terms: Range<usize>,
        scratch: &mut [Scratch; DEPTH],
    ) -> Partials {
        let mut sums = Partials::empty(outputs.len());
        for group in pieces(terms.clone(), DEPTH) {
            let is_first = group.start == terms.start;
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
            add_rows(&mut sums, &rows.collect::<SmallVec<[_; DEPTH]>>(), is_first);
        }
        sums
    }
}

fn add_rows(sums: &mut Partials, rows: &[(&[f64], Option<&[f64]>)], is_first: bool) {
    with_lanes!(V => {
        for at in (0..sums.len()).step_by(V::WIDTH) {
            let before = sums.load::<V>(at);
            let mut max = before.max;
            for (x, _) in rows {
                max = V::load_or(x, at, 0.0).max(max);
            }
            let mut sum = if is_first { Partial::starting_at(max) } else { before.raised_to(max) };
            for (x, weights) in rows {
                let weight = match weights {
                    Some(weights) => V::load_or(weights, at, 0.0),
                    None => V::splat(1.0),
                };
                sum.add(V::load_or(x, at, 0.0), weight);
            }
            sums.store(at, sum);
        }
    })
}
