//! Samples of the rows that count: those that have weight and are not missing.

use super::validate::{Intake, check_weights};
use super::{Model, Observed, Sample};
use crate::data::{BLOCK, Column, Extent, Summary};
use crate::error::{Error, Result};
use crate::parallel::{self, pieces};
use std::ops::Range;

impl<'a> Sample<'a> {
    /// The checked rows, without those that are missing or have no weight.
    pub fn checked(
        model: Model<'a>,
        observed: Observed<'a>,
        weights: Option<Column<'a>>,
        name: &str,
        omit_missing: bool,
    ) -> Result<Self> {
        let (all, has_idle) = Self::with_idle_rows(model, observed, weights, name, omit_missing)?;
        if has_idle { all.without_idle_rows(name) } else { Ok(all) }
    }

    /// `checked` and then `condensed`, where possible without a copy of the rows that count.
    pub fn checked_and_condensed(
        model: Model<'a>,
        observed: Observed<'a>,
        weights: Option<Column<'a>>,
        name: &str,
        omit_missing: bool,
    ) -> Result<Self> {
        let (all, has_idle) = Self::with_idle_rows(model, observed, weights, name, omit_missing)?;
        match has_idle.then(|| all.live_summary()) {
            None => Ok(all.condensed()),
            Some(Some((summary, extent))) => Ok(Self::of_summary(all.model, summary, extent)),
            Some(None) => all.without_idle_rows(name).map(Self::condensed),
        }
    }

    /// All the rows, of which those that count are checked, and whether there are others.
    fn with_idle_rows(
        model: Model<'a>,
        observed: Observed<'a>,
        weights: Option<Column<'a>>,
        name: &str,
        omit_missing: bool,
    ) -> Result<(Self, bool)> {
        if observed.x.len == 0 {
            return Err(Error::no_rows(name, "no rows"));
        }
        let has_zero_weight = check_weights(weights.as_ref())?;
        let intake = Intake { name: &|| name.into(), weights: weights.as_ref(), omit_missing, extent: None };
        let extent = observed.check(&intake, model.spec().support, &model.spec().name)?;
        intake.check_limits(&model, &observed, &extent)?;
        Ok((Sample::new(model, observed, weights, extent), has_zero_weight || extent.has_nan))
    }

    /// Writes the rows of a block that count to the start of `kept`, and returns those.
    fn live_rows<'k>(
        &self,
        block: Range<usize>,
        kept: &'k mut [usize; BLOCK],
        scratch: &mut Vec<f64>,
    ) -> &'k [usize] {
        let (mut counts, mut count) = ([true; BLOCK], 0);
        let mut keep = |column: &Column, is_weight: bool| {
            counts
                .iter_mut()
                .zip(column.read(block.clone(), scratch))
                .for_each(|(counts, &x)| *counts &= if is_weight { x > 0.0 } else { !x.is_nan() })
        };
        self.weights.iter().for_each(|weights| keep(weights, true));
        if self.extent.has_nan {
            [Some(&self.observed.x), self.observed.upper.as_ref()]
                .into_iter()
                .flatten()
                .for_each(|bound| keep(bound, false));
        }
        for (row, counts) in block.zip(counts) {
            kept[count % BLOCK] = row;
            count += usize::from(counts);
        }
        &kept[..count]
    }

    fn without_idle_rows(self, name: &str) -> Result<Self> {
        let (mut rows, mut kept, mut scratch) = (Vec::with_capacity(self.len()), [0; BLOCK], Vec::new());
        pieces(0..self.len(), BLOCK)
            .for_each(|block| rows.extend_from_slice(self.live_rows(block, &mut kept, &mut scratch)));
        if rows.is_empty() {
            return Err(Error::no_rows(name, "only missing values"));
        }
        let weights = self.weights.map(|weights| weights.take(&rows));
        Sample::checked(self.model.take(&rows), self.observed.take(&rows), weights, name, false)
    }

    /// The statistics and the extent of many rows that count, if they are of ordinary size.
    fn live_summary(&self) -> Option<(Summary, Extent)> {
        let statistic = self.model.statistic(self.observed.upper.is_some());
        let statistic =
            statistic.filter(|_| self.len() > 4 * BLOCK && !self.model.spec().support.is_discrete())?;
        let summarise = |rows| {
            let (mut summary, mut extent) = (Summary::empty(statistic, &Extent::EMPTY), Extent::EMPTY);
            let (mut kept, [mut x, mut weights]) = ([0; BLOCK], [const { Vec::new() }; 2]);
            for block in pieces(rows, BLOCK) {
                let live = self.live_rows(block, &mut kept, &mut x);
                self.observed.x.take_into(live, &mut x);
                self.weights.iter().for_each(|all| all.take_into(live, &mut weights));
                if !live.is_empty() {
                    summary.add(&x, self.weights.is_some().then_some(&weights));
                    extent.merge(Extent::of_slice(&x, false));
                }
            }
            (summary, extent)
        };
        let (summary, extent) =
            parallel::reduce(self.len(), parallel::span(4, BLOCK), summarise, |all, part| {
                all.0.merge(part.0);
                all.1.merge(part.1);
            });
        (1e-100..1e100).contains(&extent.max.max(-extent.min)).then_some((summary, extent))
    }
}
