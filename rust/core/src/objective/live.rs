//! Samples of the rows that count: those that have weight and are not missing.

use super::validate::{Intake, check_weights};
use super::{Model, Observed, Sample};
use crate::data::{BLOCK, Column, Extent, Summary, histogram};
use crate::error::{Error, Result};
use crate::parallel::{self, pieces};
use crate::random::spread_rows;
use std::ops::Range;
use std::sync::Arc;

impl<'a> Sample<'a> {
    /// The checked rows, without those that are missing or have no weight.
    pub fn checked(
        model: Model<'a>,
        observed: Observed<'a>,
        weights: Option<Column<'a>>,
        name: &str,
        omit_missing: bool,
    ) -> Result<Self> {
        let mut all = Self::new(model, observed, weights, Extent::EMPTY);
        if all.check(name, omit_missing, None)? { all.without_idle_rows(name) } else { Ok(all) }
    }

    /// `checked` and then `condensed`. Many rows that have statistics are not copied, and if all of them
    /// count they are read only once.
    pub fn checked_and_condensed(
        model: Model<'a>,
        observed: Observed<'a>,
        weights: Option<Column<'a>>,
        name: &str,
        omit_missing: bool,
    ) -> Result<Self> {
        let mut all = Self::new(model, observed, weights, Extent::EMPTY);
        if let Some([x, weights]) = all.small_counts() {
            all.check(name, omit_missing, Some(Extent::of_slice(&x, false)))?;
            (all.observed.x, all.weights) = (x.into(), Some(weights.into()));
            return Ok(all);
        }
        let hoped = all.weights.is_none().then(|| all.scan(false)).flatten();
        let has_idle = all.check(name, omit_missing, hoped.map(|(_, extent)| extent))?;
        let is_ordinary =
            |(_, extent): &(Summary, Extent)| (1e-100..1e100).contains(&extent.max.max(-extent.min));
        match if has_idle { all.scan(true) } else { hoped }.filter(is_ordinary) {
            Some((summary, extent)) if has_idle => Ok(Self::of_summary(all.model, summary, extent)),
            Some((summary, _)) => {
                all.summary = Some(summary);
                Ok(all)
            }
            None if has_idle => all.without_idle_rows(name).map(Self::condensed),
            None => Ok(all.condensed()),
        }
    }

    /// The histogram of many unchecked rows, if they are all small counts, as a sample suggests.
    fn small_counts(&self) -> Option<[Vec<f64>; 2]> {
        let Observed { x, upper: None } = &self.observed else { return None };
        let is_counts = self.model.spec().support.is_discrete() && !self.model.varies();
        (is_counts && self.weights.is_none() && self.len() > 64 * BLOCK).then_some(())?;
        let most = Extent::of(&x.take(&spread_rows(x.len, 256)), false).max;
        (0.0..1000.0).contains(&most).then(|| histogram(x, None, 0.0, 8 * most as usize + 64))?
    }

    /// Checks the rows that count, sets the extent of all, and returns whether there are others.
    fn check(&mut self, name: &str, omit_missing: bool, extent: Option<Extent>) -> Result<bool> {
        if self.len() == 0 {
            return Err(Error::no_rows(name, "no rows"));
        }
        let (has_zero_weight, spec) = (check_weights(self.weights.as_ref())?, self.model.spec());
        let intake = Intake { name: &|| name.into(), weights: self.weights.as_ref(), omit_missing, extent };
        self.extent = self.observed.check(&intake, spec.support, &spec.name)?;
        intake.check_limits(&self.model, &self.observed, &self.extent)?;
        Ok(has_zero_weight || self.extent.has_nan)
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
        let (rows, Observed { x, upper }) = (Arc::new(rows), &self.observed);
        let keep = |column: &Column<'a>| column.keep(&rows, 1 + upper.iter().chain(&self.weights).count());
        let observed = Observed { x: keep(x), upper: upper.as_ref().map(keep) };
        Sample::checked(self.model.take(&rows), observed, self.weights.as_ref().map(keep), name, false)
    }

    /// The statistics and the extent of many rows: of those that count if `is_filtered`, and otherwise of
    /// all, without weights. The statistics hold only for valid rows of ordinary size.
    fn scan(&self, is_filtered: bool) -> Option<(Summary, Extent)> {
        let is_worthwhile = self.len() > 4 * BLOCK && !self.model.spec().support.is_discrete();
        let statistic = is_worthwhile.then(|| self.model.statistic(self.observed.upper.is_some()))??;
        let summarise = |rows| {
            let (mut summary, mut extent) = (Summary::empty(statistic, &Extent::EMPTY), Extent::EMPTY);
            let (mut kept, [mut x, mut weights]) = ([0; BLOCK], [const { Vec::new() }; 2]);
            for block in pieces(rows, if is_filtered { BLOCK } else { 2 * BLOCK }) {
                let x = if is_filtered {
                    let live = self.live_rows(block, &mut kept, &mut x);
                    self.observed.x.take_into(live, &mut x);
                    self.weights.iter().for_each(|all| all.take_into(live, &mut weights));
                    &x
                } else {
                    self.observed.x.read(block, &mut x)
                };
                if !x.is_empty() {
                    extent.merge(Extent::of_slice(x, false));
                    summary.add(x, self.weights.is_some().then_some(&weights));
                }
            }
            (summary, extent)
        };
        let span = parallel::span(statistic.cost() + if is_filtered { 3 } else { 1 }, 2 * BLOCK);
        Some(parallel::reduce(self.len(), span, summarise, |all, part| {
            all.0.merge(part.0);
            all.1.merge(part.1);
        }))
    }
}
