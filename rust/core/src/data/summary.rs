//! Centred, weighted, mergeable sufficient statistics.
//!
//! A summary holds the mean of a statistic t(x) and the summed Bregman divergence of the rows from that mean.
//! An exponential family's log-likelihood is its density at the mean, less a multiple of the divergence.

use super::{BLOCK, Column, Extent};
use crate::parallel;
use crate::simd::slices::{total, unrolled};
use crate::simd::{Lanes, Mask, Pair, Real, Scalar, with_lanes};
use crate::special::log1pmx;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Statistic {
    /// The mean alone.
    Mean,
    /// Squared deviations of x.
    Squares,
    /// Squared deviations of ln x.
    LogSquares,
    /// t / c − 1 − ln(t / c) for t = x.
    Ratios,
    /// The same for t = 1 / x.
    InverseRatios,
    /// The same for t = x and for t = 1 − x.
    BothRatios,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Summary {
    statistic: Statistic,
    /// Squares are taken in this unit, so that they neither overflow nor underflow.
    unit: f64,
    pub weight: f64,
    /// The mean of t(x).
    pub centre: f64,
    /// Σ w (t − centre): what rounding the centre left over.
    excess: f64,
    divergence: [f64; 2],
}

#[inline(always)]
fn ratio_divergence<V: Lanes>(t: V, centre: f64, deviation: V) -> V {
    let inverse = 1.0 / centre;
    let ratio = t * inverse;
    let gap = -log1pmx(ratio, deviation * inverse);
    if ratio.below(1e-290).any() {
        V::select(ratio.below(1e-290), -t.ln() + (centre.ln() - 1.0), gap)
    } else {
        gap
    }
}

/// Σ (r − 1 − ln r) for r = line(t) / line(centre), with the logarithms as that of a running product. `None`
/// if that could underflow, or if the rows are so close that the two sums cancel.
#[inline(always)]
fn summed_ratios<V: Lanes>(t: &[f64], centre: f64, [slope, shift]: [f64; 2]) -> Option<f64> {
    let (inverse, zero, one) = (1.0 / (slope * centre + shift), V::splat(0.0), V::splat(1.0));
    let (mut sum, mut product, mut exponents, mut least) = (zero, one, zero, one);
    for start in (0..t.len()).step_by(4 * V::WIDTH) {
        let mut r = [one; 4];
        for way in 0..4 {
            if start + way * V::WIDTH < t.len() {
                let t = V::load_or(t, start + way * V::WIDTH, centre);
                r[way] = t.mul_add(V::splat(slope), V::splat(shift)) * inverse;
            }
        }
        let (mantissa, exponent) = (product * ((r[0] * r[1]) * (r[2] * r[3]))).split_exponent();
        least = r[0].min(r[1]).min(r[2].min(r[3])).min(least);
        (sum, product, exponents) =
            (sum + (((r[0] + r[1]) + (r[2] + r[3])) - 4.0), mantissa, exponents + exponent);
    }
    let sum = (sum - exponents.mul_add(V::splat(std::f64::consts::LN_2), product.ln())).sum();
    (least.above(1e-70).all() && sum > 0.02 * t.len() as f64 && sum.is_finite()).then_some(sum)
}

impl Statistic {
    /// For each row, in the units of `parallel::span`.
    pub fn cost(self) -> usize {
        if matches!(self, Self::Mean | Self::Squares) { 1 } else { 3 }
    }
}

impl Summary {
    /// The summary of no rows, for data that lie within `extent`.
    pub fn empty(statistic: Statistic, extent: &Extent) -> Self {
        let size = extent.min.abs().max(extent.max.abs());
        let is_extreme =
            statistic == Statistic::Squares && size.is_normal() && !(1e-100..1e100).contains(&size);
        let unit = if is_extreme { size.log2().floor().exp2() } else { 1.0 };
        Self { statistic, unit, weight: 0.0, centre: 0.0, excess: 0.0, divergence: [0.0; 2] }
    }

    /// This summary with the rows of a column added.
    pub fn with_column(mut self, x: &Column, weights: Option<&Column>) -> Self {
        let summarise = |rows| {
            let (mut summary, mut x_scratch, mut weight_scratch) =
                (Self { weight: 0.0, ..self }, Vec::new(), Vec::new());
            for block in parallel::pieces(rows, 2 * BLOCK) {
                let weights = weights.map(|weights| weights.read(block.clone(), &mut weight_scratch));
                summary.add(x.read(block, &mut x_scratch), weights);
            }
            summary
        };
        self.merge(parallel::reduce(
            x.len,
            parallel::span(self.statistic.cost(), 2 * BLOCK),
            summarise,
            Self::merge,
        ));
        self
    }

    /// Adds a block. A row with zero weight may hold anything.
    pub fn add(&mut self, x: &[f64], weights: Option<&[f64]>) {
        let mut block = self.of_rows(x, weights);
        if let Some(weights) = weights
            && block.weight > 0.0
            && !(block.centre + block.divergence[0] + block.divergence[1]).is_finite()
        {
            let (x, weights): (Vec<f64>, Vec<f64>) =
                x.iter().zip(weights).filter(|(_, weight)| **weight > 0.0).unzip();
            block = self.of_rows(&x, Some(&weights));
        }
        self.merge(block);
    }

    /// `add` for `Ratios`, given each ln(x / origin), which several summaries of the same rows can share.
    pub fn add_with_logs(&mut self, x: &[f64], (logs, origin): (&[f64], f64), weights: &[f64]) {
        let [weight, sum, log_sum] = with_lanes!(V => {
            let [mut totals, mut sums, mut log_sums] = [[V::splat(0.0); 4]; 3];
            unrolled!(V, x.len(), |at, way| {
                let weight = at.load::<V>(weights, 0.0);
                totals[way] = totals[way] + weight;
                sums[way] = at.load::<V>(x, 0.0).mul_add(weight, sums[way]);
                log_sums[way] = at.load::<V>(logs, 0.0).mul_add(weight, log_sums[way]);
            });
            [total(totals), total(sums), total(log_sums)]
        });
        let centre = sum / weight;
        let of_centre = (centre / origin).ln();
        let gap = of_centre - log_sum / weight;
        // The two terms cancel if the rows are close together.
        match gap.is_finite() && gap > 2e-3 * of_centre.abs().max(1.0) && weight > 1e-100 && sum.is_normal() {
            true => {
                self.merge(Self { weight, centre, excess: 0.0, divergence: [gap * weight, 0.0], ..*self })
            }
            false => self.add(x, Some(weights)),
        }
    }

    fn of_rows(&self, x: &[f64], weights: Option<&[f64]>) -> Self {
        let mut transformed = Vec::new();
        with_lanes!(V => {
            if matches!(self.statistic, Statistic::LogSquares | Statistic::InverseRatios) {
                transformed.resize(x.len(), 0.0);
                for at in (0..x.len()).step_by(V::WIDTH) {
                    let x = V::load_or(x, at, 1.0);
                    if self.statistic == Statistic::LogSquares { x.ln() } else { x.recip() }.store_at(&mut transformed, at);
                }
            }
            let t = if transformed.is_empty() { x } else { &transformed };
            match weights {
                Some(weights) => self.of_block::<V, true>(t, &weights[..t.len()]),
                None => self.of_block::<V, false>(t, t),
            }
        })
    }

    #[inline(always)]
    fn of_block<V: Lanes, const WEIGHTED: bool>(&self, t: &[f64], weights: &[f64]) -> Self {
        let (zeros, one) = ([V::splat(0.0); 4], V::splat(1.0));
        let (mut sums, mut totals) = (zeros, zeros);
        unrolled!(V, t.len(), |at, way| {
            let weight = if WEIGHTED { at.load::<V>(weights, 0.0) } else { one };
            (sums[way], totals[way]) =
                (at.load::<V>(t, 0.0).mul_add(weight, sums[way]), totals[way] + weight);
        });
        let weight = if WEIGHTED { total(totals) } else { t.len() as f64 };
        let centre = total(sums) / weight;
        if self.statistic == Statistic::Mean {
            return Self { weight, centre, excess: 0.0, divergence: [0.0; 2], ..*self };
        }
        if !WEIGHTED && let Some(divergence) = self.by_products::<V>(t, centre) {
            return Self { weight, centre, excess: 0.0, divergence, ..*self };
        }
        let (mut excess, mut first, mut second) = (zeros, zeros, zeros);
        if matches!(self.statistic, Statistic::Squares | Statistic::LogSquares) && self.unit == 1.0 {
            unrolled!(V, t.len(), |at, way| {
                let deviation = at.load::<V>(t, centre) - centre;
                let weighted = if WEIGHTED { deviation * at.load::<V>(weights, 0.0) } else { deviation };
                (excess[way], first[way]) = (excess[way] + weighted, weighted.mul_add(deviation, first[way]));
            });
        } else {
            let mut sums = [Pair::<V>::splat(0.0); 3];
            for at in (0..t.len()).step_by(2 * V::WIDTH) {
                let weight = if WEIGHTED { Pair::load_or(weights, at, 0.0) } else { Pair(one, one) };
                let t = Pair::load_or(t, at, centre);
                let [a, b] = self.divergences(t, centre);
                sums = [
                    (t - centre).mul_add(weight, sums[0]),
                    a.mul_add(weight, sums[1]),
                    b.mul_add(weight, sums[2]),
                ];
            }
            [excess[0], first[0], second[0]] =
                [sums[0].0 + sums[0].1, sums[1].0 + sums[1].1, sums[2].0 + sums[2].1];
        }
        let divergence = [total(first), total(second)];
        let block = Self { weight, centre, excess: total(excess), divergence, ..*self };
        // Close to the centre the deviations are exact, and so correct its rounding. Further out they would
        // add more.
        let is_ratio = !matches!(self.statistic, Statistic::Squares | Statistic::LogSquares);
        let is_tight =
            total(first) < 1e-3 * weight * if is_ratio { 1.0 } else { (centre / self.unit).powi(2) };
        if is_tight { block.centred_at(centre + block.excess / weight) } else { block }
    }

    #[inline(always)]
    fn by_products<V: Lanes>(&self, t: &[f64], centre: f64) -> Option<[f64; 2]> {
        let sides = match self.statistic {
            Statistic::Ratios | Statistic::InverseRatios => 1,
            Statistic::BothRatios => 2,
            _ => return None,
        };
        let mut divergence = [0.0; 2];
        for (side, line) in [[1.0, 0.0], [-1.0, 1.0]].into_iter().enumerate().take(sides) {
            divergence[side] = summed_ratios::<V>(t, centre, line)?;
        }
        Some(divergence)
    }

    #[inline(always)]
    fn divergences<V: Lanes>(&self, t: V, centre: f64) -> [V; 2] {
        let (deviation, zero) = (t - centre, V::splat(0.0));
        match self.statistic {
            Statistic::Mean | Statistic::Squares | Statistic::LogSquares => {
                [(deviation / V::splat(self.unit)).square(), zero]
            }
            Statistic::Ratios | Statistic::InverseRatios => [ratio_divergence(t, centre, deviation), zero],
            Statistic::BothRatios => {
                [ratio_divergence(t, centre, deviation), ratio_divergence(-t + 1.0, 1.0 - centre, -deviation)]
            }
        }
    }

    /// The three-point identity: Σ D(t, new) = Σ D(t, old) + W D(old, new) + excess · (φ′(old) − φ′(new)).
    fn centred_at(mut self, new: f64) -> Self {
        let (old, shift) = (self.centre, self.centre - new);
        if shift == 0.0 || self.statistic == Statistic::Mean {
            return Self { centre: new, ..self };
        }
        let cross = match self.statistic {
            Statistic::Squares | Statistic::LogSquares => {
                [2.0 * (self.excess / self.unit) * (shift / self.unit), 0.0]
            }
            _ => [(self.excess / old) * (shift / new), (self.excess / (1.0 - old)) * (shift / (1.0 - new))],
        };
        let moved = self.divergences(Scalar::splat(old), new);
        for side in 0..1 + usize::from(self.statistic == Statistic::BothRatios) {
            let added = self.divergence[side] + self.weight * moved[side].first();
            // For identical rows the terms cancel, and what is left is rounding.
            self.divergence[side] =
                if added + cross[side] < 1e-13 * added { 0.0 } else { added + cross[side] };
        }
        Self { centre: new, excess: self.excess + self.weight * shift, ..self }
    }

    pub fn merge(&mut self, other: Self) {
        if !(other.weight > 0.0) {
            return;
        }
        if self.weight == 0.0 {
            return *self = other;
        }
        // Rows that are all zero say nothing about the unit.
        let size =
            |part: &Self| if part.centre == 0.0 && part.divergence == [0.0; 2] { 0.0 } else { part.unit };
        let (weight, unit) =
            (self.weight + other.weight, if size(self) >= size(&other) { self.unit } else { other.unit });
        let [own, other] = [*self, other].map(|part| Self {
            unit,
            divergence: part.divergence.map(|sum| sum * (size(&part) / unit).powi(2)),
            ..part
        });
        let (heavy, light) = if own.weight < other.weight { (other, own) } else { (own, other) };
        let pull =
            (light.centre - heavy.centre) * (light.weight / weight) + (light.excess + heavy.excess) / weight;
        let [a, b] = [heavy, light].map(|part| part.centred_at(heavy.centre + pull));
        let divergence = [a.divergence[0] + b.divergence[0], a.divergence[1] + b.divergence[1]];
        *self = Self { weight, excess: a.excess + b.excess, divergence, ..a };
    }

    /// The x whose statistic is the centre.
    pub fn point(&self) -> f64 {
        match self.statistic {
            Statistic::LogSquares => self.centre.exp(),
            Statistic::InverseRatios => 1.0 / self.centre,
            _ => self.centre,
        }
    }

    /// For squares, the standard deviation and how far the true mean lies above the rounded one. Otherwise,
    /// the mean divergences.
    pub fn spread(&self) -> [f64; 2] {
        // Only a weight that has all but underflowed leaves a subnormal mean, and that has no digits.
        let mean = self
            .divergence
            .map(|sum| sum / self.weight)
            .map(|mean| if mean.is_subnormal() { 0.0 } else { mean });
        match self.statistic {
            Statistic::Squares | Statistic::LogSquares => {
                [mean[0].sqrt() * self.unit, self.excess / self.weight]
            }
            _ => mean,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn summarise(statistic: Statistic, x: Vec<f64>) -> Summary {
        Summary::empty(statistic, &Extent::of_slice(&x, false)).with_column(&x.into(), None)
    }

    #[test]
    fn offsets_and_units_leave_the_spread_alone() {
        for (offset, unit) in [(0.0, 1.0), (1e15, 1.0), (0.0, 1e-250), (0.0, 1e250)] {
            let x = (0..9999).map(|i| offset + unit * f64::from(i / 3333)).collect();
            let sd = summarise(Statistic::Squares, x).spread()[0] / unit;
            assert!((sd - (2.0_f64 / 3.0).sqrt()).abs() < 1e-13, "{offset} {unit}: {sd}");
        }
    }

    #[test]
    fn identical_rows_have_no_spread() {
        for statistic in [Statistic::Squares, Statistic::Ratios, Statistic::BothRatios] {
            let summary = summarise(statistic, vec![0.1; 7001]);
            assert_eq!((summary.centre, summary.spread()), (0.1, [0.0; 2]));
        }
    }
}
