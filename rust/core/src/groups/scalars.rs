//! A one-dimensional family fitted to each group.

use super::lockstep::{Lockstep, MOST_ROWS};
use super::record::{HEAD, write_estimate, write_failure};
use super::{Partition, tied};
use crate::data::{Column, Source};
use crate::error::Result;
use crate::objective::{Model, Observed, Sample, Slot};
use crate::parallel;
use crate::solve::{Estimate, Options, fit, regularized, rough_estimate};

#[derive(Clone)]
pub struct Job<'a> {
    pub model: Model<'a>,
    pub observed: Observed<'a>,
    pub weights: Option<Column<'a>>,
    pub partition: &'a Partition,
    pub omit_missing: bool,
    pub regularize: bool,
    /// The values of tied parameters that the weak priors of the others are made for, so that those stand still.
    pub anchors: Vec<(usize, f64)>,
    pub start: Option<&'a [f64]>,
    pub options: Options,
}

impl<'a> Job<'a> {
    /// The length of a record: its head, the parameters and their standard errors.
    pub fn width(&self) -> usize {
        HEAD + 2 * self.model.slots.len()
    }

    /// Writes each group's record. The parameters marked in `tied` are shared by all groups.
    pub fn run(&self, tied: &[bool], out: &mut [f64]) -> Result<()> {
        let mut work =
            || if tied.contains(&true) { tied::fit(self, tied, out) } else { self.separately(out) };
        if self.model.calls_user() { parallel::serially(work) } else { work() }
    }

    pub(super) fn sample(&self, group: usize) -> Result<Sample<'a>> {
        let select = |column| self.partition.select(column, group);
        let observed =
            Observed { x: select(&self.observed.x), upper: self.observed.upper.as_ref().map(select) };
        let model = if self.model.varies() {
            self.model.take(&self.partition.rows(group))
        } else {
            self.model.clone()
        };
        let weights = self.partition.select_weights(self.weights.as_ref(), group);
        let mut sample = Sample::checked(model, observed, weights, "x", self.omit_missing)?.condensed();
        if self.regularize {
            let held = sample.model.clone();
            self.anchors.iter().for_each(|&(index, _)| sample.model.slots[index] = Slot::Free(None));
            let untied = (!self.anchors.is_empty()).then(|| rough_estimate(&sample));
            for &(index, at) in &self.anchors {
                sample.model.slots[index] = Slot::Known(Source::Shared(at));
            }
            sample.model = held.with_priors_of(&regularized(&sample, untied.as_slice()));
        }
        Ok(sample)
    }

    fn fit_one(&self, group: usize) -> Result<Estimate> {
        fit(&self.sample(group)?, self.start, &self.options)
    }

    pub(super) fn separately(&self, out: &mut [f64]) -> Result<()> {
        let is_default = !self.regularize
            && self.start.is_none()
            && self.options.max_iter.is_none()
            && self.options.tol.is_none();
        let lockstep = Lockstep::new(&self.model).filter(|_| is_default && self.observed.upper.is_none());
        let (width, rows_per_task) = (self.width(), if lockstep.is_some() { 8192 } else { 2048 });
        self.partition.fill(rows_per_task, width, out, |groups, out| {
            let first = groups.start;
            let mut left: Vec<usize> = groups.collect();
            if let Some(lockstep) = &lockstep {
                // Groups of about one size go together, since the longest sets the pace.
                left.sort_by_key(|&group| self.partition.size(group));
                let long =
                    left.split_off(left.partition_point(|&group| self.partition.size(group) <= MOST_ROWS));
                left = [lockstep.fit(self, &left, first, out), long].concat();
            }
            for group in left {
                let record = &mut out[(group - first) * width..][..width];
                match self.fit_one(group) {
                    Ok(estimate) => write_estimate(record, &estimate),
                    Err(error) => {
                        let weights = self.partition.select_weights(self.weights.as_ref(), group);
                        write_failure(
                            record,
                            &error,
                            &[self.partition.select(&self.observed.x, group)],
                            weights.as_ref(),
                        )
                    }
                }
            }
        });
        Ok(())
    }
}
