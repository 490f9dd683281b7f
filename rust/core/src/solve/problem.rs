//! What is maximised: a likelihood, plus priors, within bounds.

use crate::data::{Column, Extent, Source};
use crate::family::{Kind, Support, Taylor};
use crate::objective::{Chart, Charts, Joint, Likelihood, Prior, Sample};
use smallvec::SmallVec;
use std::f64::consts::{PI, TAU};
use std::sync::Arc;

#[derive(Clone)]
pub struct Unknown {
    pub kind: Kind,
    /// Equal bounds hold the parameter still.
    pub bounds: [f64; 2],
    pub prior: Option<Arc<Prior>>,
    /// The sorted points at which the objective has a corner in this parameter.
    pub kinks: Option<Arc<Vec<f64>>>,
    /// Whether neighbouring corners can each be a local maximum, as they can under truncation.
    pub is_jagged: bool,
}

impl Unknown {
    pub fn is_free(&self) -> bool {
        self.bounds[0] < self.bounds[1]
    }

    /// Keeps it within one smooth piece, or with equal bounds holds it still.
    pub fn confine(&mut self, bounds: [f64; 2]) {
        (self.bounds, self.kinks) = (bounds, None);
    }

    pub fn clamp(&self, value: f64) -> f64 {
        if value < self.bounds[0] {
            self.bounds[0]
        } else if value > self.bounds[1] {
            self.bounds[1]
        } else {
            value
        }
    }

    /// The parameters of a sample's model. Kinks at the rows take a sort, so they are left out unless asked
    /// for.
    pub fn of_sample(sample: &Sample, with_kinks: bool) -> SmallVec<Self, 3> {
        let (model, observed) = (&sample.model, &sample.observed);
        let params = model.spec().params.iter().zip(&model.slots).zip(model.known());
        let unknowns = params.map(|((param, slot), known)| {
            let (kind, prior) = (param.kind, slot.prior().cloned());
            if let Some(value) = known {
                return Self { kind, bounds: [value; 2], prior, kinks: None, is_jagged: false };
            }
            // A row that has no weight in a mixture's component does not bind it.
            let reach = |column: &Column| match sample
                .weights
                .as_ref()
                .filter(|weights| Extent::of(weights, false).min == 0.0)
            {
                None if observed.upper.is_none() => sample.extent,
                None => Extent::of(column, false),
                Some(weights) => {
                    let held = column
                        .to_vec()
                        .into_iter()
                        .zip(weights.to_vec())
                        .filter_map(|(x, weight)| (weight > 0.0).then_some(x));
                    Extent::of_slice(&held.collect::<Vec<_>>(), false)
                }
            };
            let [low, high] = kind.bounds(&match kind {
                Kind::LowerEnd | Kind::Threshold => reach(observed.upper.as_ref().unwrap_or(&observed.x)),
                Kind::UpperEnd => reach(&observed.x),
                _ => sample.extent,
            });
            let ends = prior.as_ref().map_or([low, high], |prior| prior.ends());
            let bounds = [low.max(ends[0]), high.min(ends[1])];
            let mut kinks: Vec<f64> = prior.iter().flat_map(|prior| prior.kinks()).collect();
            if with_kinks && kind == Kind::Cusp {
                kinks.extend(observed.x.to_vec());
            }
            if with_kinks && kind.is_support_end() {
                kinks.extend(
                    observed.upper.iter().flat_map(|upper| [observed.x.to_vec(), upper.to_vec()].concat()),
                );
                kinks.extend(model.window.iter().flat_map(|window| window.iter()).flat_map(
                    |bound| match bound {
                        Source::Shared(value) => vec![*value],
                        Source::PerRow(column) => column.to_vec(),
                    },
                ));
            }
            kinks.retain(|&x| bounds[0] < x && x < bounds[1]);
            kinks.dedup();
            kinks.sort_unstable_by(f64::total_cmp);
            kinks.dedup();
            Self {
                is_jagged: kind == Kind::Cusp && model.window.is_some(),
                kind,
                bounds,
                prior,
                kinks: (!kinks.is_empty()).then(|| Arc::new(kinks)),
            }
        });
        unknowns.collect()
    }

    /// The parameters of several samples. Those that only a weightless sample has are held at `start`.
    pub fn of_joint(joint: &Joint, start: &[f64]) -> SmallVec<Self, 3> {
        let mut merged: Vec<Option<Self>> = vec![None; start.len()];
        let mut kinks = vec![Vec::new(); start.len()];
        for (sample, places) in
            joint.samples.iter().zip(&joint.places).filter(|(sample, _)| sample.weight > 0.0)
        {
            for (own, &place) in Self::of_sample(sample, true).into_iter().zip(places) {
                kinks[place].extend(own.kinks.iter().flat_map(|kinks| kinks.iter()));
                let shared = merged[place].get_or_insert_with(|| own.clone());
                shared.bounds = [shared.bounds[0].max(own.bounds[0]), shared.bounds[1].min(own.bounds[1])];
            }
        }
        for (shared, mut kinks) in
            merged.iter_mut().zip(kinks).filter_map(|(shared, kinks)| Some((shared.as_mut()?, kinks)))
        {
            kinks.retain(|&x| shared.bounds[0] < x && x < shared.bounds[1]);
            kinks.sort_unstable_by(f64::total_cmp);
            kinks.dedup();
            shared.kinks = (!kinks.is_empty()).then(|| Arc::new(kinks));
        }
        let held =
            |at| Self { kind: Kind::Location, bounds: [at; 2], prior: None, kinks: None, is_jagged: false };
        merged.into_iter().zip(start).map(|(unknown, &at)| unknown.unwrap_or_else(|| held(at))).collect()
    }
}

#[derive(Clone)]
pub struct Problem<'a> {
    pub likelihood: &'a dyn Likelihood,
    pub unknowns: SmallVec<Unknown, 3>,
}

impl<'a> Problem<'a> {
    pub fn of_sample(sample: &'a Sample) -> Self {
        Self { likelihood: sample, unknowns: Unknown::of_sample(sample, true) }
    }

    /// The same problem with one parameter kept within `bounds`, where it is smooth.
    pub fn confined(&self, index: usize, bounds: [f64; 2]) -> Self {
        let mut problem = self.clone();
        problem.unknowns[index].confine(bounds);
        problem
    }

    /// Brings each free angle between −π and π, unless its prior tells the turns apart.
    pub fn wrap_angles(&self, theta: &mut [f64]) {
        for (at, unknown) in theta.iter_mut().zip(&self.unknowns) {
            let is_periodic = unknown.prior.as_ref().is_none_or(|prior| {
                prior.terms.iter().all(|term| term.kernel.spec().support == Support::Circle)
            });
            if unknown.kind == Kind::Angle && unknown.is_free() && is_periodic && at.abs() > PI {
                *at -= (*at / TAU).round() * TAU;
            }
        }
    }

    pub fn chart(&self, theta: &[f64], index: usize) -> Chart {
        Chart::new(self.unknowns[index].kind, theta[index], || self.likelihood.unit(theta, index))
    }

    pub fn charts(&self, theta: &[f64]) -> Charts {
        let chart = |(index, unknown): (usize, &Unknown)| {
            unknown.is_free().then(|| self.chart(theta, index)).filter(|chart| !chart.is_stuck())
        };
        self.unknowns.iter().enumerate().map(chart).collect()
    }

    pub fn value(&self, theta: &[f64]) -> f64 {
        let priors = self.unknowns.iter().zip(theta).filter_map(|(unknown, &at)| {
            Some(Self::counted(unknown, unknown.prior.as_ref()?.log_density(at)))
        });
        let value = self.likelihood.value(theta) + priors.sum::<f64>();
        if value.is_nan() { f64::NEG_INFINITY } else { value }
    }

    /// An infinite prior on a held parameter is a constant that would hide the rest of the objective.
    fn counted(unknown: &Unknown, log_prior: f64) -> f64 {
        if log_prior == f64::INFINITY && !unknown.is_free() { 0.0 } else { log_prior }
    }

    pub fn taylor(&self, theta: &[f64], charts: &[Option<Chart>]) -> Taylor {
        let mut taylor = self.likelihood.taylor(theta, charts);
        for (index, unknown) in self.unknowns.iter().enumerate() {
            let Some(prior) = &unknown.prior else { continue };
            let [value, first, second] = match &charts[index] {
                Some(chart) => prior.along(theta[index], chart),
                None => [Self::counted(unknown, prior.log_density(theta[index])), 0.0, 0.0],
            };
            taylor.value += value;
            taylor.gradient[index] += first;
            taylor.hessian[index * theta.len() + index] += second;
        }
        taylor
    }

    /// Whether the derivatives are differences, so that corners and walls may go unseen.
    pub fn is_numerical(&self) -> bool {
        self.likelihood.precision() > 1e-10
    }

    /// Changes in the objective below this are rounding.
    pub fn noise(&self, value: f64) -> f64 {
        4e-15 * (value.abs() + self.likelihood.weight())
    }
}
