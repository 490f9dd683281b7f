//! The log-likelihood at every cell of a grid, in memory that grows with cells plus rows.

use crate::data::{BLOCK, Buffer, Operand, Walk};
use crate::family::{Event, Query, Theta};
use crate::objective::{Likelihood, Sample};
use crate::parallel::{self, pieces};
use crate::simd::slices::add_scaled;
use crate::simd::{Lanes, with_lanes};
use smallvec::SmallVec;
use std::f64::consts::LN_2;

/// Cells that share one pass over the rows in the product form.
const TILE: usize = 128;

/// Fills `out`, row-major, for axes given as a parameter's index and its values.
pub fn grid(sample: &Sample, axes: &[(usize, &[f64])], out: &mut [f64]) {
    let known: Theta = sample.model.known().iter().map(|value| value.unwrap_or(f64::NAN)).collect();
    let walk = |param: usize| {
        let values = axes.iter().find(|axis| axis.0 == param).map_or(&known[param..=param], |axis| axis.1);
        Walk::new(
            Buffer::F64(values),
            0,
            axes.iter().map(|axis| (axis.1.len(), isize::from(axis.0 == param))),
        )
    };
    let params: Vec<Walk> = (0..known.len()).map(walk).collect();
    let is_builtin = sample.model.kernel.calculus().is_some();
    if let Some(summary) = &sample.summary {
        let rows = [(summary.point(), summary.weight)];
        return parallel::fill(out, parallel::span(4, BLOCK), |start, out| {
            across_cells(
                sample,
                Event::Summarised(summary.spread().map(Operand::Shared)),
                &rows,
                &params,
                start,
                out,
            )
        });
    }
    if sample.is_plain() && sample.len() <= 8 && is_builtin {
        let weight = |row| sample.weights.as_ref().map_or(1.0, |weights| weights.get(row));
        let rows: Vec<_> = (0..sample.len()).map(|row| (sample.observed.x.get(row), weight(row))).collect();
        return parallel::fill(out, parallel::span(8 * rows.len(), BLOCK), |start, out| {
            across_cells(sample, Event::Equal, &rows, &params, start, out)
        });
    }
    let multiplies = sample.is_plain() && sample.weights.is_none() && sample.model.spec().redescending;
    let span = match () {
        _ if !is_builtin => usize::MAX,
        _ if multiplies => parallel::span(sample.len() / 8 + 100, TILE),
        _ => parallel::span(3 * sample.len() + 500, 1),
    };
    parallel::fill(out, span, |start, out| {
        let mut columns = vec![[0.0; TILE]; params.len()];
        for (out, start) in out.chunks_mut(TILE).zip((start..).step_by(TILE)) {
            params
                .iter()
                .zip(&mut columns)
                .for_each(|(param, column)| param.copy_to(0, start, &mut column[..out.len()]));
            let theta = |cell: usize| columns.iter().map(|column| column[cell]).collect::<Theta>();
            if !(multiplies && by_products(sample, &columns, &theta, out)) {
                out.iter_mut().enumerate().for_each(|(cell, value)| *value = sample.value(&theta(cell)));
            }
        }
    });
}

/// Lanes run across cells, for a summary or a few rows given as (x, weight).
fn across_cells(
    sample: &Sample,
    event: Event,
    rows: &[(f64, f64)],
    params: &[Walk],
    start: usize,
    out: &mut [f64],
) {
    let (mut scratch, mut terms) = (Vec::new(), [0.0; BLOCK]);
    for (out, start) in out.chunks_mut(BLOCK).zip((start..).step_by(BLOCK)) {
        let len = out.len();
        let params = Walk::operands(params, start, len, &mut scratch);
        out.fill(0.0);
        for &(x, weight) in rows {
            sample
                .model
                .kernel
                .values(&Query { event, x: Operand::Shared(x), params: &params, len }, &mut terms);
            add_scaled(out, weight, &terms);
        }
        with_lanes!(V => out.iter_mut().for_each(|value| *value = if value.is_nan() { f64::NEG_INFINITY } else { *value }));
    }
}

/// Σ ln(w² + (x − loc)²) as the log of a running product, whose exponent is split off before it can overflow.
/// Returns false, having written nothing, if a cell lacks that form or a single factor could overflow.
fn by_products(
    sample: &Sample,
    columns: &[[f64; TILE]],
    theta: &dyn Fn(usize) -> Theta,
    out: &mut [f64],
) -> bool {
    let kernel = &sample.model.kernel;
    let Some(forms) = (0..out.len()).map(|cell| kernel.algebraic(&theta(cell))).collect::<Option<Vec<_>>>()
    else {
        return false;
    };
    let unit = (-forms[forms.len() / 2].width.log2().round()).exp2();
    let (mut locs, mut squares, mut reach) = ([0.0; TILE], [1.0; TILE], 2.0_f64);
    for (cell, form) in forms.iter().enumerate() {
        (locs[cell], squares[cell]) = (form.loc * unit, (form.width * unit).powi(2));
        let farthest = (sample.extent.max - form.loc).max(form.loc - sample.extent.min) * unit;
        reach = reach.max(farthest * farthest + squares[cell]).max(1.0 / squares[cell]);
    }
    let run = (1000.0 / reach.log2()) as usize;
    if run == 0 || !unit.is_normal() {
        return false;
    }
    let sum = |rows| {
        let (mut sums, mut x) = (vec![0.0; TILE], [0.0; BLOCK]);
        for block in pieces(rows, BLOCK) {
            let x = &mut x[..block.len()];
            sample.observed.x.copy_to(block.start, x);
            with_lanes!(V => {
                x.iter_mut().for_each(|x| *x *= unit);
                for at in (0..forms.len()).step_by(4 * V::WIDTH) {
                    add_logs::<V>(x, run, &locs[at..], &squares[at..], &mut sums[at..]);
                }
            });
        }
        sums
    };
    let sums = parallel::reduce(sample.len(), 64 * BLOCK, sum, |all, part| add_scaled(all, 1.0, &part));
    let params: SmallVec<Operand, 4> =
        columns.iter().map(|column| Operand::Rows(&column[..out.len()])).collect();
    let peaks: Vec<f64> = forms.iter().map(|form| form.loc).collect();
    kernel.values(
        &Query { event: Event::Equal, x: Operand::Rows(&peaks), params: &params, len: out.len() },
        out,
    );
    for (cell, value) in out.iter_mut().enumerate() {
        *value =
            sample.weight * *value - forms[cell].power * (sums[cell] - sample.weight * squares[cell].ln());
    }
    true
}

/// Four vectors of cells over one block of rows.
#[inline(always)]
fn add_logs<V: Lanes>(x: &[f64], run: usize, locs: &[f64], squares: &[f64], sums: &mut [f64]) {
    let (mut loc, mut square) = ([V::splat(0.0); 4], [V::splat(0.0); 4]);
    for way in 0..4 {
        (loc[way], square[way]) = (V::load(&locs[way * V::WIDTH..]), V::load(&squares[way * V::WIDTH..]));
    }
    let (mut products, mut exponents) = ([V::splat(1.0); 4], [V::splat(0.0); 4]);
    for run in x.chunks(run) {
        for &x in run {
            for way in 0..4 {
                let gap = V::splat(x) - loc[way];
                products[way] = products[way] * gap.mul_add(gap, square[way]);
            }
        }
        for way in 0..4 {
            let (mantissa, exponent) = products[way].split_exponent();
            (products[way], exponents[way]) = (mantissa, exponents[way] + exponent);
        }
    }
    for way in 0..4 {
        let sums = &mut sums[way * V::WIDTH..];
        (V::load(sums) + exponents[way].mul_add(V::splat(LN_2), products[way].ln())).store(sums);
    }
}
