//! One pass over the rows, block by block. What it returns merges across threads and chunks.

use super::coordinates::Coordinates;
use super::design::{Basis, Design, TILE};
use super::response::{Derivatives, Place};
use super::{Data, Regression, squares};
use crate::data::{Ahead, Lines};
use crate::error::Result;
use crate::family::Seed;
use crate::linalg::absorb_rows;
use crate::parallel::{self, pieces};
use crate::remote::{decode, encode, gather};
use crate::simd::slices::{add_scaled, row_dots, weighted_sum};
use serde::{Deserialize, Serialize};
use std::borrow::Cow;
use std::cell::RefCell;
use std::ops::Range;

/// The most cells that stay loaded: 20 MB of them.
const MOST_LOADED: usize = 5 << 19;

#[derive(Clone, Serialize, Deserialize)]
pub enum Task<'t> {
    /// The log-likelihood and its gradient, and the information among the `active` coordinates. With a
    /// `direction`, the information times that takes the gradient's place. An empty one asks for neither.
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
    ahead: Ahead,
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

/// The blocks of a small, wide design, loaded once. Loading costs such a design more than the rest of a pass.
pub struct Loaded<'b> {
    bases: &'b [Basis],
    rows: usize,
    blocks: Vec<Design>,
}

impl<'b> Loaded<'b> {
    pub fn of(regression: &Regression, data: &Data, bases: &'b [Basis]) -> Option<Self> {
        let lines: usize = bases.iter().map(|basis| basis.order.len()).sum();
        let rows = data.len().div_ceil(4).next_multiple_of(TILE).min(512);
        let load = |block: usize| {
            let mut design = Design::default();
            design.load(regression, data, bases, block * rows..data.len().min((block + 1) * rows));
            design.kept()
        };
        (lines > 1024 && lines * data.len().next_multiple_of(TILE) <= MOST_LOADED && data.remote.is_none())
            .then(|| Self { bases, rows, blocks: parallel::collect(data.len().div_ceil(rows), 1, load) })
    }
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
    let loaded = data.loaded.filter(|loaded| std::ptr::eq(loaded.bases, &*question.bases));
    let block = loaded.map_or(block_rows(lines, active > 0), |loaded| loaded.rows);
    let sum = |range: Range<usize>| {
        let mut sums =
            Sums { value: 0.0, gradient: vec![0.0; gradient], information: vec![0.0; information] };
        borrow(|space| {
            let end = range.end;
            for rows in pieces(range, block) {
                let design = loaded.map(|loaded| &loaded.blocks[rows.start / block]);
                if design.is_none() {
                    space.design.load(regression, data, &question.bases, rows.clone());
                }
                let coming = if design.is_none() && active > 8 { block.min(end - rows.end) } else { 0 };
                space.ahead.aim(&data.columns, data.matrix(), rows.end..rows.end + coming);
                space.add((regression, data, design), question, &starts, rows, &mut sums);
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
        (regression, data, loaded): (&Regression, &Data, Option<&Design>),
        question: &Question,
        starts: &[usize],
        rows: Range<usize>,
        sums: &mut Sums,
    ) {
        let (Self { design, derivatives, eta, work, ahead }, bases) = (&mut *self, &question.bases[..]);
        work.reshape(6, loaded.unwrap_or(design).weights.len());
        if let Task::Triangle(index) = question.task {
            let (lines, size, weights) = (&mut design.lines[index], bases[index].leading, &design.weights);
            work[0].iter_mut().zip(weights).for_each(|(root, weight)| *root = weight.sqrt());
            (0..size).for_each(|line| lines[line].iter_mut().zip(&work[0]).for_each(|(z, root)| *z *= root));
            let stride = lines.stride;
            return absorb_rows(&mut sums.information, size, lines.flat_mut(), stride, weights.len());
        }
        let design = loaded.unwrap_or(design);
        let (weights, mut classes, mut direction) = (&design.weights[..], regression.classes, None);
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
            Task::Triangle(_) => unreachable!("answered above"),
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
            Some(direction) if direction.is_empty() => {}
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
        coordinates.add_information(derivatives, &question.active, (work, ahead), &mut sums.information);
    }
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
                if outputs == 1 {
                    out.copy_from_slice(&space.eta[0][..out.len()]);
                    continue;
                }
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
    // One output of a whole row-major matrix needs no transpose.
    if let ([predictor], Some((flat, d @ 1..))) = (&regression.predictors[..], data.matrix())
        && (raw.len(), regression.classes, predictor.offset, flat.stride) == (d + 1, 1, None, 1)
        && predictor
            .features
            .iter()
            .enumerate()
            .all(|(at, feature)| (feature.column, feature.level) == (at, None))
        && let Some(matrix) = flat.buffer.borrow(flat.origin, flat.len)
    {
        let fill = |start: usize, out: &mut [f64]| row_dots(&matrix[start * d..], &raw[..d], raw[d], out);
        return parallel::fill(out, parallel::span(d + 2, TILE), fill);
    }
    let bases: Vec<Basis> =
        regression.predictors.iter().map(|predictor| Basis::raw(predictor.terms.len())).collect();
    combined(regression, data, &bases, raw, true, out);
}
