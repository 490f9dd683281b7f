//! The coordinates in which coefficients are solved for, and a block of the design matrix in them.
//!
//! Each term is a line z = (x − centre) · scale, whose coefficient b is the raw one in other units. If the
//! lines are nearly collinear they are also whitened, as L⁻¹ z, and their coefficients are γ = Lᵀ b.

use super::{Data, Predictor, Regression};
use crate::data::Lines;
use crate::parallel::pieces;
use crate::simd::slices::{add_scaled, dot};
use crate::simd::{Lanes, with_lanes, with_tiles};
use serde::{Deserialize, Serialize};
use std::ops::Range;

/// Blocks are padded to whole tiles of this many rows.
pub const TILE: usize = 32;
/// The columns of a wide matrix that are transposed at a time.
pub const PANEL: usize = 128;

#[derive(Clone, Serialize, Deserialize)]
pub struct Basis {
    /// Each line's term. Those without a prior come first, and a centred intercept is first of all.
    pub order: Vec<usize>,
    pub centres: Vec<f64>,
    /// Powers of two, as is `unit`, so that they round nothing.
    pub scales: Vec<f64>,
    /// The linear predictor is this times Σ b z.
    pub unit: f64,
    /// How many of the first lines `factor` and `metric` cover.
    pub leading: usize,
    /// L, if the lines are whitened.
    pub factor: Vec<f64>,
    /// The mean products of the leading lines. The others count as orthonormal.
    #[serde(skip)]
    pub metric: Vec<f64>,
}

impl Basis {
    fn whitened(&self) -> usize {
        if self.factor.is_empty() { 0 } else { self.leading }
    }

    /// The same lines as predictions use them: neither centred nor whitened.
    pub fn plain(&self) -> Self {
        Self { centres: vec![0.0; self.centres.len()], factor: Vec::new(), ..self.clone() }
    }

    /// Replaces γ with b.
    pub fn unwhiten(&self, values: &mut [f64]) {
        let size = self.whitened();
        for i in (0..size).rev() {
            values[i] /= self.factor[i * size + i];
            let (head, solved) = values.split_at_mut(i);
            add_scaled(head, -solved[0], &self.factor[i * size..]);
        }
    }

    /// Replaces a gradient in b with that in γ.
    pub fn whiten_gradient(&self, values: &mut [f64]) {
        let size = self.whitened();
        for i in 0..size {
            let known: f64 =
                self.factor[i * size..][..i].iter().zip(&*values).map(|(l, value)| l * value).sum();
            values[i] = (values[i] - known) / self.factor[i * size + i];
        }
    }

    /// What one unit of a line's b is worth in its raw coefficient.
    pub fn step(&self, line: usize) -> f64 {
        self.scales[line] * self.unit
    }

    /// Replaces γ with the raw coefficients, still by line and in units of `step`.
    pub fn uncentre(&self, values: &mut [f64]) {
        self.unwhiten(values);
        values[0] -= (1..values.len())
            .map(|line| values[line] * (self.centres[line] * self.scales[line]))
            .sum::<f64>();
    }

    /// Adds the raw coefficients of γ to `raw`, which is in the order of the terms.
    pub fn add_raw(&self, gamma: &[f64], raw: &mut [f64]) {
        let mut values = gamma.to_vec();
        self.uncentre(&mut values);
        self.order.iter().enumerate().for_each(|(line, &term)| raw[term] += values[line] * self.step(line));
    }

    /// Replaces b with γ.
    pub fn whiten(&self, values: &mut [f64]) {
        let size = self.whitened();
        for i in 0..size {
            values[i] = (i..size).map(|j| self.factor[j * size + i] * values[j]).sum();
        }
    }

    pub fn gamma_of(&self, raw: &[f64]) -> Vec<f64> {
        let mut values: Vec<f64> =
            self.order.iter().enumerate().map(|(line, &term)| raw[term] / self.step(line)).collect();
        values[0] += (1..values.len())
            .map(|line| values[line] * (self.centres[line] * self.scales[line]))
            .sum::<f64>();
        self.whiten(&mut values);
        values
    }

    /// The mean square of the change in Σ γ z.
    pub fn mean_square(&self, change: &[f64]) -> f64 {
        let (head, rest) = change.split_at(self.leading);
        with_lanes!(V => {
            let mut sum = dot::<V>(rest, rest);
            for (row, &own) in self.metric.chunks_exact(self.leading.max(1)).zip(head) {
                sum += own * dot::<V>(row, head);
            }
            sum.abs()
        })
    }
}

/// One block of rows: each predictor's lines and offset, and the weights. Padding and idle rows hold zeros.
#[derive(Default)]
pub struct Design {
    pub lines: Vec<Lines>,
    pub offsets: Lines,
    pub weights: Vec<f64>,
    /// Whether it serves for a whole fit of many columns, in which most coefficients may be zero.
    is_kept: bool,
    raw: Lines,
    scratch: Vec<f64>,
}

impl Design {
    pub fn load(&mut self, regression: &Regression, data: &Data, bases: &[Basis], rows: Range<usize>) {
        let (len, padded) = (rows.len(), rows.len().next_multiple_of(TILE));
        self.weights.clear();
        self.weights.resize(len, 1.0);
        data.weights.iter().for_each(|weights| weights.copy_to(rows.start, &mut self.weights));
        self.weights.resize(padded, 0.0);
        self.lines.resize_with(bases.len(), Lines::default);
        self.lines.iter_mut().zip(bases).for_each(|(lines, basis)| lines.reshape(basis.order.len(), padded));
        self.offsets.reshape(bases.len(), padded);

        // A row-major matrix is transposed a tile at a time, which then stays in the first-level cache.
        let lines: usize = bases.iter().map(|basis| basis.order.len()).sum();
        let width = data
            .matrix()
            .map(|(_, width)| width)
            .filter(|&width| width > 2 * PANEL || (5..=8 * lines).contains(&width))
            .unwrap_or(0);
        for tile in pieces(0..len, if let 1.. = width { (2048 / width / TILE).max(2) * TILE } else { len }) {
            let at = rows.start + tile.start..rows.start + tile.end;
            let mut panel = 0..0;
            for ((predictor, basis), lines) in regression.predictors.iter().zip(bases).zip(&mut self.lines) {
                with_lanes!(V => for (line, &term) in basis.order.iter().enumerate() {
                    let (out, centre, scale) = (&mut lines[line][tile.clone()], basis.centres[line], basis.scales[line]);
                    let Some(feature) = predictor.features.get(term) else {
                        out.fill(1.0);
                        continue;
                    };
                    if feature.column < width && !panel.contains(&feature.column) {
                        let wanted = if width > 2 * PANEL { feature.column..width.min(feature.column + PANEL) } else { 0..width };
                        let later = basis.order.get(line + 16).and_then(|&term| predictor.features.get(term));
                        // A panel pays only if the next lines read from it too.
                        if wanted.len() == width || later.is_some_and(|later| later.column == feature.column + 16) {
                            self.raw.load_part(&data.columns[..width], wanted.clone(), data.flat.as_ref(), at.clone(), tile.len());
                            panel = wanted;
                        }
                    }
                    let x = if panel.contains(&feature.column) { &self.raw[feature.column - panel.start] } else { data.columns[feature.column].read(at.clone(), &mut self.scratch) };
                    match feature.level {
                        None => out.iter_mut().zip(x).for_each(|(z, x)| *z = (x - centre) * scale),
                        Some(level) => out.iter_mut().zip(x).for_each(|(z, &x)| *z = (f64::from(x == level) + 0.0 * x - centre) * scale),
                    }
                });
            }
        }
        for (index, (predictor, basis)) in regression.predictors.iter().zip(bases).enumerate() {
            self.finish(index, predictor, basis, data, rows.clone());
        }
    }

    pub fn kept(self) -> Self {
        Self { raw: Lines::default(), is_kept: true, ..self }
    }

    fn finish(
        &mut self,
        index: usize,
        predictor: &Predictor,
        basis: &Basis,
        data: &Data,
        rows: Range<usize>,
    ) {
        let (lines, offset, size) = (&mut self.lines[index], &mut self.offsets[index], basis.whitened());
        offset.fill(0.0);
        predictor
            .offset
            .iter()
            .for_each(|&column| data.columns[column].copy_to(rows.start, &mut offset[..rows.len()]));
        let first_idle = if data.has_idle_rows() { 0 } else { rows.len() };
        let clear = |line: &mut [f64]| {
            line[first_idle..]
                .iter_mut()
                .zip(&self.weights[first_idle..])
                .for_each(|(z, &weight)| *z = if weight > 0.0 { *z } else { 0.0 })
        };
        (0..basis.order.len()).for_each(|line| clear(&mut lines[line]));
        clear(offset);
        let (stride, padded) = (lines.stride, self.weights.len());
        for i in 0..size {
            let (done, own) = lines.flat_mut().split_at_mut(i * stride);
            (0..i).for_each(|j| {
                add_scaled(&mut own[..padded], -basis.factor[i * size + j], &done[j * stride..])
            });
            let inverse = 1.0 / basis.factor[i * size + i];
            own[..padded].iter_mut().for_each(|z| *z *= inverse);
        }
    }
}

/// Writes `unit · Σ γ z` for `O` outputs that share their lines. Their coefficients lie end to end in
/// `gamma`, and `J` vectors of rows are summed at a time.
#[inline(always)]
fn combine<V: Lanes, const O: usize, const J: usize>(
    lines: &Lines,
    (gamma, unit): (&[f64], f64),
    skips: bool,
    out: &mut Lines,
    first: usize,
) {
    let count = gamma.len() / O;
    for start in (0..lines[0].len()).step_by(J * V::WIDTH) {
        let mut sums = [[V::splat(0.0); J]; O];
        for (line, z) in lines.flat().chunks(lines.stride).take(count).enumerate() {
            if O == 1 && skips && gamma[line] == 0.0 {
                continue;
            }
            let z = &z[start..start + J * V::WIDTH];
            for output in 0..O {
                let factor = V::splat(gamma[output * count + line]);
                for way in 0..J {
                    sums[output][way] = V::load(&z[way * V::WIDTH..]).mul_add(factor, sums[output][way]);
                }
            }
        }
        for output in 0..O {
            for way in 0..J {
                (sums[output][way] * unit).store(&mut out[first + output][start + way * V::WIDTH..]);
            }
        }
    }
}

impl Design {
    /// Writes each output's Σ γ z: as the linear predictor if `is_raw`, with its unit and offset.
    pub fn combine(&self, classes: usize, bases: &[Basis], mut gamma: &[f64], is_raw: bool, out: &mut Lines) {
        out.reshape(bases.len() * classes, self.weights.len());
        for (index, (lines, basis)) in self.lines.iter().zip(bases).enumerate() {
            let (count, unit) = (basis.order.len(), if is_raw { basis.unit } else { 1.0 });
            for outputs in pieces(index * classes..(index + 1) * classes, 4) {
                let own = gamma.split_off(..outputs.len() * count).expect("a coefficient for each line");
                with_tiles!(V, J => match outputs.len() {
                    4 => combine::<V, 4, J>(lines, (own, unit), false, out, outputs.start),
                    _ => for (output, own) in outputs.clone().zip(own.chunks_exact(count)) {
                        combine::<V, 1, { TILE / V::WIDTH }>(lines, (own, unit), self.is_kept, out, output);
                    },
                });
                outputs
                    .filter(|_| is_raw)
                    .for_each(|output| add_scaled(&mut out[output], 1.0, &self.offsets[index]));
            }
        }
    }
}
