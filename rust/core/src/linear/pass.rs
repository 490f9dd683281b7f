//! One pass over the rows, block by block. What it returns merges across threads and chunks.

use super::design::{Basis, Design, TILE};
use super::response::{Derivatives, Place};
use super::{Data, Regression, squares};
use crate::data::Lines;
use crate::error::Result;
use crate::family::Seed;
use crate::linalg::absorb_rows;
use crate::parallel::{self, pieces};
use crate::remote::{decode, encode, gather};
use crate::simd::slices::{add_scaled, dot, products, weighted_sum};
use crate::simd::{Lanes, with_lanes};
use serde::{Deserialize, Serialize};
use std::borrow::Cow;
use std::cell::RefCell;
use std::ops::Range;

#[derive(Clone, Serialize, Deserialize)]
pub enum Task<'t> {
    /// The log-likelihood and its gradient, and the information among the `active` coordinates. With a
    /// `direction`, the information times that takes the gradient's place.
    Likelihood { theta: Vec<f64>, seeds: Vec<Seed>, barrier: f64, direction: Option<Vec<f64>> },
    /// The same for −½ Σ w r² about the first predictor, in its unit. Every predictor gets its Gram matrix.
    Squares,
    /// Σ w z and Σ w z² for each line of a predictor, as the gradient and the information.
    Moments(usize),
    /// The triangular factor R of a predictor's leading lines, as the information.
    Triangle(usize),
    /// `Squares` without the Gram matrix, for raw coefficients, in twice the precision.
    Residuals,
    /// `Squares` for the given slope and curvature of each row. It is last because it is never sent to
    /// chunks.
    #[serde(skip)]
    Given(&'t [f64], &'t [f64]),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Question<'q> {
    pub bases: Cow<'q, [Basis]>,
    pub gamma: Cow<'q, [f64]>,
    /// Ascending.
    pub active: Cow<'q, [usize]>,
    pub task: Task<'q>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Sums {
    pub value: f64,
    pub gradient: Vec<f64>,
    pub information: Vec<f64>,
}

#[derive(Default)]
struct Workspace {
    design: Design,
    derivatives: Derivatives,
    eta: Lines,
    work: Lines,
}

thread_local! {
    static SPARE: RefCell<Workspace> = RefCell::default();
}

fn borrow<R>(work: impl FnOnce(&mut Workspace) -> R) -> R {
    let mut space = SPARE.take();
    let result = work(&mut space);
    if space.design.lines.iter().map(|lines| lines.flat().len()).sum::<usize>() < 1 << 20 {
        SPARE.set(space);
    }
    result
}

fn block_rows(lines: usize, wants_products: bool) -> usize {
    (32768 / lines).next_multiple_of(TILE).clamp(if wants_products && lines < 8192 { 128 } else { TILE }, 512)
}

fn merge(task: &Task, all: &mut Sums, mut part: Sums) {
    match task {
        Task::Triangle(_) => {
            let size = part.information.len().isqrt();
            let mut columns: Vec<f64> =
                (0..size * size).map(|at| part.information[at % size * size + at / size]).collect();
            return absorb_rows(&mut all.information, size, &mut columns, size, size);
        }
        Task::Residuals => squares::merge_exactly(all, &mut part),
        _ => {}
    }
    all.value += part.value;
    add_scaled(&mut all.gradient, 1.0, &part.gradient);
    add_scaled(&mut all.information, 1.0, &part.information);
}

pub fn pass(regression: &Regression, data: &Data, question: &Question) -> Sums {
    let mut sums = match data.remote {
        Some(remote) => gather(remote, question, |all, part| merge(&question.task, all, part)),
        None => local(regression, data, question),
    };
    let size = question.active.len();
    (0..size)
        .for_each(|i| (0..i).for_each(|j| sums.information[j * size + i] = sums.information[i * size + j]));
    sums
}

/// One chunk's answer to a remote question.
pub fn answer(regression: &Regression, data: &Data, question: &[u8]) -> Result<Vec<u8>> {
    Ok(encode(&local(regression, data, &decode(question)?)))
}

fn local(regression: &Regression, data: &Data, question: &Question) -> Sums {
    let counts = regression.outputs().map(|index| question.bases[index].order.len());
    let starts: Vec<usize> = [0]
        .into_iter()
        .chain(counts)
        .scan(0, |sum, count| {
            *sum += count;
            Some(*sum)
        })
        .collect();
    let active = question.active.len();
    let (lines, size) = (
        question.bases.iter().map(|basis| basis.order.len()).sum(),
        starts[starts.len() - 1] + regression.scalars().len(),
    );
    let (gradient, information) = match question.task {
        Task::Moments(index) => (question.bases[index].order.len(), question.bases[index].order.len()),
        Task::Triangle(index) => (0, question.bases[index].leading.pow(2)),
        Task::Residuals => (lines, lines),
        _ => (size, active * active),
    };
    let block = block_rows(lines, active > 0);
    let sum = |range: Range<usize>| {
        let mut sums =
            Sums { value: 0.0, gradient: vec![0.0; gradient], information: vec![0.0; information] };
        borrow(|space| {
            for rows in pieces(range, block) {
                space.design.load(regression, data, &question.bases, rows.clone());
                space.add(regression, data, question, &starts, rows, &mut sums);
                if information > 1 << 16 {
                    parallel::poll();
                }
            }
        });
        sums
    };
    // Each task has a matrix of its own to clear and merge, so it must not be too short.
    let span = parallel::span(size + information / 32 + 16, block)
        .max(block * (data.len() / (8 * block)).clamp(1, 1 + active / 8));
    parallel::reduce(data.len(), span, sum, |all, part| merge(&question.task, all, part))
}

impl Workspace {
    fn add(
        &mut self,
        regression: &Regression,
        data: &Data,
        question: &Question,
        starts: &[usize],
        rows: Range<usize>,
        sums: &mut Sums,
    ) {
        let (Self { design, derivatives, eta, work }, bases) = (&mut *self, &question.bases[..]);
        let (weights, mut classes, mut direction) = (&design.weights[..], regression.classes, None);
        work.reshape(6, weights.len());
        match &question.task {
            Task::Moments(index) => {
                for line in 0..bases[*index].order.len() {
                    let z = &design.lines[*index][line];
                    work[0].iter_mut().zip(z).for_each(|(square, z)| *square = z * z);
                    sums.gradient[line] += weighted_sum(z, Some(weights));
                    sums.information[line] += weighted_sum(&work[0], Some(weights));
                }
                return;
            }
            Task::Triangle(index) => {
                let (lines, size) = (&mut design.lines[*index], bases[*index].leading);
                work[0].iter_mut().zip(weights).for_each(|(root, weight)| *root = weight.sqrt());
                (0..size)
                    .for_each(|line| lines[line].iter_mut().zip(&work[0]).for_each(|(z, root)| *z *= root));
                let stride = lines.stride;
                return absorb_rows(&mut sums.information, size, lines.flat_mut(), stride, weights.len());
            }
            Task::Residuals => {
                data.y.x.copy_to(rows.start, &mut work[0][..rows.len()]);
                return squares::add_residuals(design, &bases[0], &question.gamma, work, sums);
            }
            Task::Given(slopes, curvatures) => {
                derivatives.set(
                    bases.len(),
                    slopes[rows.clone()].iter().copied(),
                    curvatures.get(rows).unwrap_or(&[]),
                    weights,
                );
            }
            Task::Squares => {
                classes = 1;
                design.combine(1, bases, &question.gamma, true, eta);
                data.y.x.copy_to(rows.start, &mut work[0][..rows.len()]);
                let inverse = 1.0 / bases[0].unit;
                let residuals = work[0].iter_mut().zip(&eta[0]).zip(weights);
                residuals.for_each(|((y, eta), &weight)| {
                    *y = if weight > 0.0 { (*y - eta) * inverse } else { 0.0 }
                });
                derivatives.set(
                    bases.len(),
                    work[0].iter().zip(weights).map(|(r, weight)| r * weight),
                    weights,
                    weights,
                );
                sums.value -= 0.5 * weighted_sum(&work[0], Some(derivatives.slope(0)));
            }
            Task::Likelihood { theta, seeds, barrier, direction: along } => {
                design.combine(classes, bases, &question.gamma, true, eta);
                derivatives.compute(
                    regression,
                    data,
                    rows,
                    weights,
                    eta,
                    &Place { bases, theta, seeds, barrier: *barrier },
                );
                (sums.value, direction) = (sums.value + derivatives.value, along.as_ref());
            }
        }
        let outputs = bases.len() * classes;
        let scalars = if matches!(question.task, Task::Likelihood { .. }) {
            sums.gradient.len() - starts[outputs]
        } else {
            0
        };
        let coordinates = Coordinates { design, starts, classes, outputs, count: outputs + scalars };
        match direction {
            Some(direction) => {
                design.combine(classes, bases, direction, false, eta);
                coordinates.add_product(
                    derivatives,
                    eta,
                    &direction[starts[outputs]..],
                    work,
                    &mut sums.gradient,
                );
            }
            None => coordinates.add_gradient(derivatives, &mut sums.gradient),
        }
        coordinates.add_information(derivatives, &question.active, work, &mut sums.information);
    }
}

/// The outputs, each with its predictor's lines, and then the scalars, each with one line of ones.
struct Coordinates<'c> {
    design: &'c Design,
    starts: &'c [usize],
    classes: usize,
    outputs: usize,
    count: usize,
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
        with_lanes!(V => for entry in self.range(coordinate) {
            out[entry] += dot::<V>(slopes, self.line(coordinate, entry));
        })
    }

    fn add_gradient(&self, derivatives: &Derivatives, out: &mut [f64]) {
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
    fn add_product(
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
    fn add_information(
        &self,
        derivatives: &Derivatives,
        active: &[usize],
        work: &mut Lines,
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
            with_lanes!(V => match V::WIDTH {
                8 => self.add_block::<V, 4>(&block, active, work, out),
                _ => self.add_block::<V, 2>(&block, active, work, out),
            });
        }
    }

    /// The fifth line of `work` holds each row's curvature.
    #[inline(always)]
    fn add_block<V: Lanes, const J: usize>(
        &self,
        block: &Block,
        active: &[usize],
        work: &mut Lines,
        out: &mut [f64],
    ) {
        let (Block { coordinates: [a, b], rows, columns, is_symmetric }, len, stride) =
            (block, self.design.weights.len(), work.stride);
        let (scaled, curvatures) = work.flat_mut().split_at_mut(4 * stride);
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

/// Writes each row's linear predictors, row-major.
pub fn combined(
    regression: &Regression,
    data: &Data,
    bases: &[Basis],
    gamma: &[f64],
    is_raw: bool,
    out: &mut [f64],
) {
    let (outputs, lines) = (regression.outputs().count(), bases.iter().map(|basis| basis.order.len()).sum());
    let block = block_rows(lines, false);
    parallel::fill(out, parallel::span(gamma.len() + 4, block) * outputs, |start, out| {
        borrow(|space| {
            for (out, start) in out.chunks_mut(block * outputs).zip((start / outputs..).step_by(block)) {
                space.design.load(regression, data, bases, start..start + out.len() / outputs);
                space.design.combine(regression.classes, bases, gamma, is_raw, &mut space.eta);
                for output in 0..outputs {
                    out[output..]
                        .iter_mut()
                        .step_by(outputs)
                        .zip(&space.eta[output])
                        .for_each(|(out, &eta)| *out = eta);
                }
            }
        })
    });
}

/// The same for raw coefficients.
pub fn predict(regression: &Regression, data: &Data, raw: &[f64], out: &mut [f64]) {
    let bases: Vec<Basis> =
        regression.predictors.iter().map(|predictor| Basis::raw(predictor.terms.len())).collect();
    combined(regression, data, &bases, raw, true, out);
}
