//! Each row's log-likelihood, differentiated in its linear predictors and in the parameters that all rows
//! share.

use super::design::Basis;
use super::model::Link;
use super::{Data, Regression};
use crate::data::{Lines, Operand};
use crate::family::{self, Event, Kind, Query, Seed, jet_part};
use crate::objective::{Model, Scratch};
use crate::simd::slices::{Elementary, map, weighted_sum};
use crate::simd::{Jet, Lanes, Real, with_lanes};
use crate::special::softplus;
use std::f64::consts::LN_2;
use std::ops::Range;

/// The weighted derivatives of one block. A coordinate is an output, or after those a scalar parameter.
#[derive(Default)]
pub struct Derivatives {
    pub value: f64,
    /// For a family, the parts of its jet. For classes, their slopes and then their probabilities.
    parts: Vec<f64>,
    padded: usize,
    /// Each coordinate's parameter. Empty for classes.
    params: Vec<usize>,
    weights: Vec<f64>,
    scratch: Scratch,
    y: [Vec<f64>; 2],
}

/// Where in parameter space the derivatives are wanted.
pub struct Place<'p> {
    pub bases: &'p [Basis],
    pub theta: &'p [f64],
    pub seeds: &'p [Seed],
    /// The weight of a log-barrier that keeps the rows within moving ends of the support.
    pub barrier: f64,
}

impl Derivatives {
    fn part(&self, index: usize) -> &[f64] {
        &self.parts[index * self.padded..][..self.padded]
    }

    fn part_mut(&mut self, index: usize) -> &mut [f64] {
        &mut self.parts[index * self.padded..][..self.padded]
    }

    pub fn slope(&self, coordinate: usize) -> &[f64] {
        self.part(self.params.get(coordinate).map_or(coordinate, |&param| jet_part(param, None)))
    }

    /// Writes minus the second derivative in two coordinates.
    pub fn information(&self, a: usize, b: usize, out: &mut [f64]) {
        with_lanes!(V => if self.params.is_empty() {
            let classes = self.parts.len() / self.padded / 2;
            let rows = self.part(classes + a).iter().zip(self.part(classes + b)).zip(&self.weights);
            out.iter_mut().zip(rows).for_each(|(out, ((p, q), weight))| *out = weight * p * (f64::from(a == b) - q));
        } else {
            let second = self.part(jet_part(self.params[a], Some(self.params[b])));
            out.iter_mut().zip(second).for_each(|(out, second)| *out = -second);
        })
    }

    fn reset(&mut self, params: impl Iterator<Item = usize>, parts: usize, weights: &[f64]) {
        self.params.clear();
        self.params.extend(params);
        self.padded = weights.len();
        self.parts.clear();
        self.parts.resize(parts * self.padded, 0.0);
    }

    /// Slopes for the first output, and one curvature for every output.
    pub fn set(
        &mut self,
        outputs: usize,
        slopes: impl Iterator<Item = f64>,
        curvatures: &[f64],
        weights: &[f64],
    ) {
        self.reset(0..outputs, 10, weights);
        self.part_mut(jet_part(0, None)).iter_mut().zip(slopes).for_each(|(out, slope)| *out = slope);
        for output in 0..outputs {
            self.part_mut(jet_part(output, Some(output)))
                .iter_mut()
                .zip(curvatures)
                .for_each(|(out, curvature)| *out = -curvature);
        }
    }

    /// `eta` holds the linear predictors, and is used up.
    pub fn compute(
        &mut self,
        regression: &Regression,
        data: &Data,
        rows: Range<usize>,
        weights: &[f64],
        eta: &mut Lines,
        place: &Place,
    ) {
        let [mut x, mut upper] = std::mem::take(&mut self.y);
        let y = data.y.x.read(rows.clone(), &mut x);
        match &regression.family {
            None => self.softmax(regression.classes, y, weights, eta),
            Some(family) => {
                let params =
                    regression.predictors.iter().map(|predictor| predictor.param).chain(regression.scalars());
                self.reset(params, 10, weights);
                let upper = data.y.upper.as_ref().map(|column| column.read(rows.clone(), &mut upper));
                if Link::of(regression.kind(0)) == Link::Logit && upper.is_none() && family.window.is_none() {
                    self.logit(family, y, rows.start, weights, &eta[0], place);
                } else {
                    self.general(regression, family, (y, upper), rows.start, weights, eta, place);
                }
            }
        }
        self.y = [x, upper];
    }

    #[allow(clippy::too_many_arguments)]
    fn general(
        &mut self,
        regression: &Regression,
        family: &Model,
        (y, upper): (&[f64], Option<&[f64]>),
        start: usize,
        weights: &[f64],
        eta: &mut Lines,
        place: &Place,
    ) {
        let mut seeds = place.seeds.to_vec();
        for (index, predictor) in regression.predictors.iter().enumerate() {
            let (kind, line) = (regression.kind(index), &mut eta[index]);
            let link = match Link::of(kind) {
                Link::Identity => None,
                Link::Log => {
                    map(Elementary::Exp, line);
                    Some(if kind == Kind::Limit { family::Link::NegativeLog } else { family::Link::Log })
                }
                Link::Logit => {
                    line.iter_mut().for_each(|eta| *eta = 1.0 / (1.0 + (-*eta).exp()));
                    Some(family::Link::Logit)
                }
            };
            seeds[predictor.param] = Seed { link, ..Seed::new(place.bases[index].unit, 0.0) };
        }
        let mut block = family.block(y, upper, start, place.theta, &mut self.scratch);
        for (index, predictor) in regression.predictors.iter().enumerate() {
            block.params[predictor.param] = Operand::Rows(&eta[index][..y.len()]);
        }
        block.weights = Some(&weights[..y.len()]);
        let calculus = family.kernel.calculus().expect("only built-in families take predictors");
        block.add_by_row(calculus, family.spec().support.is_discrete(), &seeds, &mut self.parts);
        drop(block);
        self.value = weighted_sum(self.part(0), None);
        for (index, predictor) in regression.predictors.iter().enumerate() {
            let (kind, unit) = (regression.kind(index), place.bases[index].unit);
            for row in
                (0..y.len()).filter(|&row| place.barrier > 0.0 && kind.is_support_end() && weights[row] > 0.0)
            {
                let (gap, sign) = match kind {
                    Kind::Threshold => ((y[row] / eta[index][row]).ln(), -1.0),
                    Kind::LowerEnd => ((y[row] - eta[index][row]) / unit, -1.0),
                    _ => ((eta[index][row] - y[row]) / unit, 1.0),
                };
                let weight = place.barrier * weights[row];
                self.value += weight * gap.ln();
                self.part_mut(jet_part(predictor.param, None))[row] += sign * weight / gap;
                self.part_mut(jet_part(predictor.param, Some(predictor.param)))[row] -= weight / (gap * gap);
            }
        }
    }

    /// a ln p + b ln(1 − p) straight from the logit, since 1 − p loses its digits. The family adds its
    /// constant.
    fn logit(
        &mut self,
        family: &Model,
        y: &[f64],
        start: usize,
        weights: &[f64],
        eta: &[f64],
        place: &Place,
    ) {
        let mut block = family.block(y, None, start, place.theta, &mut self.scratch);
        let (padded, is_geometric) = (self.padded, family.spec().params[0].kind == Kind::Chance);
        let trials = if is_geometric {
            Operand::Rows(y)
        } else {
            block.params.get(1).copied().unwrap_or(Operand::Shared(1.0))
        };
        let mut at_half = vec![0.0; if block.params.len() > 1 { y.len() } else { 0 }];
        if !at_half.is_empty() {
            block.params[0] = Operand::Shared(0.5);
            family.kernel.values(
                &Query { event: Event::Equal, x: Operand::Rows(y), params: &block.params, len: y.len() },
                &mut at_half,
            );
            at_half.iter_mut().enumerate().for_each(|(row, log)| *log += trials.get(row) * LN_2);
        }
        let parts = &mut self.parts;
        let value = with_lanes!(V => {
            let mut sum = V::splat(0.0);
            for at in (0..y.len()).step_by(V::WIDTH) {
                let (weight, trials, eta) = (V::load(&weights[at..]), trials.load::<V>(at), V::load(&eta[at..]));
                let hits = if is_geometric { V::splat(1.0) } else { V::load_or(y, at, 0.0) };
                // Counted from the likelier side, nothing cancels.
                let (is_high, logit) = (eta.above(0.0), Jet::variable(eta));
                let away = Jet::select(is_high, -logit, logit);
                let term = away * V::select(is_high, trials - hits, hits) - softplus(away) * trials;
                let term = term.except(weight.equals(0.0), 0.0) * weight;
                sum = sum + term.value;
                term.gradient[0].store(&mut parts[jet_part(0, None) * padded + at..]);
                term.hessian[0][0].store(&mut parts[jet_part(0, Some(0)) * padded + at..]);
            }
            sum.sum()
        });
        self.value = value + weighted_sum(&at_half, Some(weights));
    }

    fn softmax(&mut self, classes: usize, y: &[f64], weights: &[f64], eta: &Lines) {
        self.reset(0..0, 2 * classes, weights);
        self.weights.clear();
        self.weights.extend_from_slice(weights);
        let (padded, (slopes, probs)) = (self.padded, self.parts.split_at_mut(classes * weights.len()));
        self.value = with_lanes!(V => {
            let mut total = V::splat(0.0);
            for at in (0..y.len()).step_by(V::WIDTH) {
                let (weight, label) = (V::load(&weights[at..]), V::load_or(y, at, 0.0));
                let (mut largest, mut own, mut others) = (V::splat(f64::NEG_INFINITY), V::splat(0.0), V::splat(0.0));
                for class in 0..classes {
                    let eta = V::load(&eta[class][at..]);
                    (largest, own) = (eta.max(largest), V::select(label.equals(class as f64), eta, own));
                }
                for class in 0..classes {
                    let share = (V::load(&eta[class][at..]) - largest).exp();
                    share.store(&mut probs[class * padded + at..]);
                    others = others + share.except(label.equals(class as f64), 0.0);
                }
                let (own, is_idle) = (own - largest, weight.equals(0.0));
                let inverse = (others + own.exp()).recip();
                let log = V::select(own.equals(0.0), -others.ln_1p(), own + inverse.ln());
                total = log.except(is_idle, 0.0).mul_add(weight, total);
                for class in 0..classes {
                    let p = V::load(&probs[class * padded + at..]) * inverse;
                    p.store(&mut probs[class * padded + at..]);
                    (V::select(label.equals(class as f64), others * inverse, -p) * weight).store(&mut slopes[class * padded + at..]);
                }
            }
            total.sum()
        });
    }
}
