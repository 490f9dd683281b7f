//! What one pass over a chunk of a one-dimensional sample leaves behind, and the chunk's answers in later
//! passes.

use super::{Chart, Likelihood, Model, Sample};
use crate::data::{Extent, Summary};
use crate::error::Result;
use crate::family::{Seed, Taylor, Theta};
use crate::remote::{Remote, decode, encode, gather};
use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize)]
pub struct Digest {
    pub extent: Extent,
    pub weight: f64,
    /// The sufficient statistics, if the model has any.
    pub summary: Option<Summary>,
    /// What the summary's log-likelihood lacks, for a discrete family.
    constant: f64,
}

/// Parameters near the maximum, at which two forms of the log-likelihood can be compared.
pub type Reference<'r> = &'r dyn Fn(&Sample) -> Theta;

impl Digest {
    pub fn of(sample: Sample, reference: Reference) -> Self {
        let (Sample { extent, weight, .. }, statistic) =
            (&sample, sample.model.statistic(sample.observed.upper.is_some()));
        let summary = statistic.map(|statistic| {
            Summary::empty(statistic, extent).with_column(&sample.observed.x, sample.weights.as_ref())
        });
        let (digest, model) =
            (Self { extent: *extent, weight: *weight, summary, constant: 0.0 }, sample.model.clone());
        digest.matched(&model, reference, |theta| sample.condensed().value(theta))
    }

    /// The digest with the constant that makes its log-likelihood `exact`.
    fn matched(mut self, model: &Model, reference: Reference, exact: impl FnOnce(&[f64]) -> f64) -> Self {
        self.constant = 0.0;
        if let Some(sample) = self.sample(model.clone()).filter(|_| model.spec().support.is_discrete()) {
            let theta = reference(&sample);
            self.constant =
                Some(exact(&theta) - sample.value(&theta)).filter(|gap| gap.is_finite()).unwrap_or(0.0);
        }
        self
    }

    pub fn merged(&self, other: &Self, model: &Model, reference: Reference) -> Self {
        let mut both = Self {
            weight: self.weight + other.weight,
            summary: self.summary.filter(|_| other.summary.is_some()),
            ..*self
        };
        both.extent.merge(other.extent);
        both.summary.iter_mut().zip(other.summary).for_each(|(own, other)| own.merge(other));
        let parts = |theta: &[f64]| {
            [self, other].iter().filter_map(|part| Some(part.sample(model.clone())?.value(theta))).sum()
        };
        both.matched(model, reference, parts)
    }

    /// The sample that the statistics stand for.
    pub fn sample<'a>(&self, model: Model<'a>) -> Option<Sample<'a>> {
        let mut sample = Sample::of_summary(model, self.summary?, self.extent);
        sample.constant = self.constant;
        Some(sample)
    }

    /// The sample of all the chunks, of which `some` holds a few rows.
    pub fn streamed<'a>(&self, mut some: Sample<'a>, remote: &'a dyn Remote) -> Sample<'a> {
        (some.weight, some.extent, some.stand_in) = (self.weight, self.extent, Some(StandIn::Remote(remote)));
        some
    }
}

/// Where a sample's likelihood comes from, if not from its own rows.
pub enum StandIn<'a> {
    Remote(&'a dyn Remote),
    /// A quadratic in the coordinates of these charts.
    Expansion(Box<(super::Charts, Taylor)>),
}

/// θ, and the seeds if derivatives are wanted.
type Question = (Theta, Option<Vec<Seed>>);

pub fn answer(sample: &Sample, question: &[u8]) -> Result<Vec<u8>> {
    let (theta, seeds): Question = decode(question)?;
    let plain = || Taylor { value: sample.value(&theta), ..Taylor::zero(theta.len()) };
    Ok(encode(&seeds.map_or_else(plain, |seeds| sample.along(&theta, &seeds))))
}

impl StandIn<'_> {
    pub fn taylor(&self, theta: &[f64], charts: Option<&[Option<Chart>]>) -> Taylor {
        let seed = |chart: &Option<Chart>| chart.map_or(Seed::default(), |chart| chart.kernel_seed());
        let (origin, about) = match self {
            Self::Remote(remote) => {
                let question: Question =
                    (theta.into(), charts.map(|charts| charts.iter().map(seed).collect()));
                return gather(*remote, &question, |all: &mut Taylor, part| all.add(1.0, &part));
            }
            Self::Expansion(expansion) => (&expansion.0, &expansion.1),
        };
        let (size, mut taylor) = (theta.len(), Taylor { value: about.value, ..Taylor::zero(theta.len()) });
        let moving = || origin.iter().enumerate().filter_map(|(i, chart)| Some((i, chart.as_ref()?)));
        // How the expansion's coordinate follows the new one.
        let follows = |i: usize, chart: &Chart| {
            let (old, new) = (
                chart.moved_to(theta[i]).kernel_seed(),
                charts.map_or(Seed::default(), |charts| seed(&charts[i])),
            );
            let first = new.first / old.first;
            Seed::new(first, (new.second - old.second * first * first) / old.first)
        };
        for (i, chart) in moving() {
            let bend: f64 =
                moving().map(|(j, other)| about.hessian[i * size + j] * other.distance(theta[j])).sum();
            let (slope, own) = (about.gradient[i] + bend, follows(i, chart));
            taylor.value += chart.distance(theta[i]) * (about.gradient[i] + 0.5 * bend);
            taylor.gradient[i] = slope * own.first;
            moving().for_each(|(j, other)| {
                taylor.hessian[i * size + j] =
                    about.hessian[i * size + j] * own.first * follows(j, other).first
            });
            taylor.hessian[i * size + i] += slope * own.second;
        }
        taylor
    }
}
