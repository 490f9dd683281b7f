//! Rows that are not in memory: what one pass over a chunk leaves behind, and its answers in later passes.

use super::fit::initial;
use super::pass::{Labels, Prepared, Totals};
use super::{Mixture, Rows};
use crate::data::{Column, Extent};
use crate::error::{Error, Result};
use crate::remote::{Remote, decode, encode, gather};
use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize)]
pub struct Digest {
    extents: Vec<Extent>,
    weight: f64,
    count: usize,
    statistics: Option<Statistics>,
}

/// The totals of one component about `centre`, which serve for every θ.
#[derive(Clone, Serialize, Deserialize)]
pub struct Statistics {
    centre: Vec<f64>,
    totals: Totals,
    /// What the statistics' log-likelihood lacks.
    constant: f64,
}

/// Where the totals of all rows come from.
#[derive(Clone, Copy)]
pub enum Beyond<'a> {
    Remote(&'a dyn Remote),
    Summarised(&'a Statistics),
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Wanted {
    Loglik,
    Totals,
    /// The totals under known classes, or for one component, whatever θ says.
    Labelled,
}

impl Statistics {
    fn about(&self, mixture: &Mixture, centre: &[f64]) -> Totals {
        let mut totals = self.totals.clone();
        mixture
            .groups
            .iter()
            .zip(&mut totals.stats)
            .for_each(|(group, stats)| group.recentre(stats, &self.centre, centre));
        totals
    }
}

impl Digest {
    pub fn of(mixture: &Mixture, rows: &Rows, with_statistics: bool) -> Self {
        let extents = (0..rows.columns.len()).map(|column| rows.extent(column)).collect();
        let statistics = || {
            let centre = initial(mixture, &rows.sampled(256), false);
            let at = mixture.prepare(&centre)?;
            let totals = mixture.totals(rows, &at, &centre, None);
            let constant = totals.loglik - mixture.summarised_loglik(rows, &at, &centre, &totals)?;
            Some(Statistics {
                constant: if constant.is_finite() { constant } else { 0.0 },
                centre: centre.clone(),
                totals,
            })
        };
        let statistics = (with_statistics && mixture.is_summarised(rows)).then(statistics).flatten();
        Self { extents, weight: rows.weight, count: rows.len(), statistics }
    }

    pub fn merged(&self, other: &Self, mixture: &Mixture) -> Self {
        let (mut extents, weight) = (self.extents.clone(), self.weight + other.weight);
        extents.iter_mut().zip(&other.extents).for_each(|(own, other)| own.merge(*other));
        let statistics = self.statistics.as_ref().zip(other.statistics.as_ref()).map(|(a, b)| {
            let centre: Vec<f64> =
                a.centre.iter().zip(&b.centre).map(|(a, b)| a + (b - a) * (other.weight / weight)).collect();
            let mut totals = a.about(mixture, &centre);
            totals.merge(b.about(mixture, &centre));
            Statistics { centre, totals, constant: a.constant + b.constant }
        });
        Self { extents, weight, count: self.count + other.count, statistics }
    }

    /// The rows of all the chunks: through `remote`, with `some` as a sample, or else from the statistics.
    pub fn rows<'a>(&'a self, some: Rows<'a>, remote: Option<&'a dyn Remote>) -> Result<Rows<'a>> {
        let (local, beyond) = match (remote, &self.statistics) {
            (Some(remote), _) => (some, Beyond::Remote(remote)),
            (None, Some(statistics)) => {
                let corners =
                    self.extents.iter().map(|extent| Column::from(vec![extent.min, extent.max])).collect();
                (Rows::new(corners, None, some.name), Beyond::Summarised(statistics))
            }
            (None, None) => return Err(Error::Invalid("these rows have no sufficient statistics".into())),
        };
        let factor = self.weight / local.weight;
        Ok(local.take(&(0..local.len()).collect::<Vec<_>>(), |_| factor).standing_for(
            beyond,
            &self.extents,
            self.weight,
            self.count,
        ))
    }
}

/// What is wanted, at each of some θ with the θ whose means the moments are taken about.
type Question<'q> = (Wanted, Vec<(std::borrow::Cow<'q, [f64]>, std::borrow::Cow<'q, [f64]>)>);

impl Beyond<'_> {
    /// The totals at several points, in one pass.
    pub fn totals(
        self,
        mixture: &Mixture,
        rows: &Rows,
        wanted: Wanted,
        points: &[(&Prepared, &[f64])],
    ) -> Vec<Totals> {
        match self {
            Self::Remote(remote) => {
                let question: Question =
                    (wanted, points.iter().map(|&(at, centre)| (at.theta.into(), centre.into())).collect());
                gather(remote, &question, |all: &mut Vec<Totals>, part| {
                    all.iter_mut().zip(part).for_each(|(all, part)| all.merge(part))
                })
            }
            Self::Summarised(statistics) => {
                let at = |&(at, centre): &(&Prepared, &[f64])| {
                    let loglik = mixture.summarised_loglik(rows, at, &statistics.centre, &statistics.totals);
                    Totals {
                        loglik: loglik.unwrap_or(f64::NAN) + statistics.constant,
                        ..statistics.about(mixture, centre)
                    }
                };
                points.iter().map(at).collect()
            }
        }
    }
}

pub fn answer(mixture: &Mixture, rows: &Rows, question: &[u8]) -> Result<Vec<u8>> {
    let (wanted, points): Question = decode(question)?;
    let at = |(theta, centre): &(std::borrow::Cow<[f64]>, std::borrow::Cow<[f64]>)| {
        let at =
            mixture.prepare(theta).ok_or_else(|| Error::Invalid("the distribution is degenerate".into()))?;
        Ok(match wanted {
            Wanted::Loglik => Totals { loglik: mixture.loglik(rows, theta), ..Totals::default() },
            Wanted::Labelled => mixture.totals(rows, &at, centre, Some(Labels { of_rows: &[], doubt: 1.0 })),
            Wanted::Totals => mixture.expanded(rows, &at, centre),
        })
    };
    Ok(encode(&points.iter().map(at).collect::<Result<Vec<Totals>>>()?))
}
