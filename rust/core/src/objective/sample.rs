//! A model bound to its rows, or to a summary or histogram that stands for them.

use super::terms::Block;
use super::{Chart, Likelihood, Model, Observed, Slot, StandIn, differences};
use crate::data::{BLOCK, Column, Extent, Operand, Source, Statistic, Summary, histogram};
use crate::family::{Event, Glance, Kind, Query, Seed, Taylor, Theta};
use crate::parallel::{self, pieces};
use crate::random::spread_rows;
use crate::simd::slices::weighted_sum;
use smallvec::SmallVec;
use std::sync::{Mutex, PoisonError};

pub struct Sample<'a> {
    pub model: Model<'a>,
    pub observed: Observed<'a>,
    pub weights: Option<Column<'a>>,
    pub extent: Extent,
    pub weight: f64,
    /// If present, the likelihood is read from this and not from the rows.
    pub summary: Option<Summary>,
    /// What the summary's log-likelihood lacks.
    pub constant: f64,
    /// If present, the likelihood comes from this, and the rows only suggest starts.
    pub stand_in: Option<StandIn<'a>>,
    /// The last unit found numerically for each parameter, from which the next search starts.
    units: Mutex<Vec<f64>>,
    /// The last point about which differences were taken, and the value there.
    centre: Mutex<Option<(Theta, f64)>>,
}

/// Room for one block of a model's per-row values.
#[derive(Default)]
pub struct Scratch {
    window: [Vec<f64>; 2],
    params: SmallVec<Vec<f64>, 4>,
}

impl Model<'_> {
    /// Reads a block. Parameters that are not given row by row come from `theta`.
    pub fn block<'b>(
        &'b self,
        x: &'b [f64],
        upper: Option<&'b [f64]>,
        start: usize,
        theta: &[f64],
        scratch: &'b mut Scratch,
    ) -> Block<'b> {
        let (rows, [low, high]) = (start..start + x.len(), &mut scratch.window);
        scratch.params.resize(theta.len(), Vec::new());
        let params = self.slots.iter().zip(theta).zip(&mut scratch.params).map(
            |((slot, &value), scratch)| match slot {
                Slot::Known(source @ Source::PerRow(_)) => source.read(rows.clone(), scratch),
                _ => Operand::Shared(value),
            },
        );
        Block {
            params: params.collect(),
            x,
            upper,
            weights: None,
            window: self
                .window
                .as_ref()
                .map(|window| [window[0].read(rows.clone(), low), window[1].read(rows.clone(), high)]),
            has_missing: false,
        }
    }

    /// The statistic that can stand for these rows, if there is one.
    pub fn statistic(&self, is_censored: bool) -> Option<Statistic> {
        self.spec().statistic.filter(|_| !is_censored && self.window.is_none() && !self.varies())
    }
}

impl<'a> Sample<'a> {
    pub fn new(
        model: Model<'a>,
        observed: Observed<'a>,
        weights: Option<Column<'a>>,
        extent: Extent,
    ) -> Self {
        let weight = weights.as_ref().map_or(observed.x.len as f64, Column::sum);
        Self {
            model,
            observed,
            weights,
            extent,
            weight,
            summary: None,
            constant: 0.0,
            stand_in: None,
            units: Mutex::default(),
            centre: Mutex::default(),
        }
    }

    /// For a discrete family, the likelihood of a summary is right only up to a constant.
    pub fn of_summary(model: Model<'a>, summary: Summary, extent: Extent) -> Self {
        let observed = Observed { x: Column::from(&[][..]), upper: None };
        Self { weight: summary.weight, summary: Some(summary), ..Self::new(model, observed, None, extent) }
    }

    /// The same likelihood from less data: a histogram of counts, sufficient statistics, or two rows.
    pub fn condensed(mut self) -> Self {
        if self.summary.is_some() || self.stand_in.is_some() {
            return self;
        }
        let range = self.extent.max - self.extent.min;
        if self.model.spec().support.is_discrete() {
            if self.observed.upper.is_none()
                && !self.model.varies()
                && range < (self.len() / 2).min(1 << 16) as f64
                && let Some([x, weights]) =
                    histogram(&self.observed.x, self.weights.as_ref(), self.extent.min, range as usize + 1)
            {
                (self.observed.x, self.weights) = (x.into(), Some(weights.into()));
            }
        } else if let Some(statistic) = self.model.statistic(self.observed.upper.is_some()) {
            self.summary = Some(
                Summary::empty(statistic, &self.extent).with_column(&self.observed.x, self.weights.as_ref()),
            );
        } else if self.len() > 2
            && self.is_plain()
            && let Some((x, weights)) = self.model.kernel.two_rows(&self.glance())
        {
            (self.observed.x, self.weights) = (x.to_vec().into(), Some(weights.to_vec().into()));
        }
        self
    }

    #[allow(clippy::len_without_is_empty)]
    pub fn len(&self) -> usize {
        self.observed.x.len
    }

    /// Whether every row is an exact draw from one and the same untruncated distribution.
    pub fn is_plain(&self) -> bool {
        self.observed.upper.is_none()
            && self.stand_in.is_none()
            && self.model.window.is_none()
            && !self.model.varies()
            && !self.extent.has_nan
    }

    /// About `count` rows, weighted to stand for all of them.
    pub fn subsample<'b>(&self, count: usize) -> Sample<'b> {
        let rows = spread_rows(self.len(), count);
        let mut weights = self
            .weights
            .as_ref()
            .map_or_else(|| vec![1.0; rows.len()], |weights| weights.take(&rows).to_vec());
        let factor = self.weight / weighted_sum(&weights, None);
        weights.iter_mut().for_each(|weight| *weight *= factor);
        Sample::new(self.model.take(&rows), self.observed.take(&rows), Some(weights.into()), self.extent)
    }

    /// Exact rows as they are. Otherwise, a subsample with a typical point for each censored row.
    pub fn glance(&self) -> Glance<'a> {
        let Observed { x, upper } = self.observed.clone();
        if upper.is_none() && !self.extent.has_nan {
            return Glance { x, weights: self.weights.clone(), extent: self.extent, summary: self.summary };
        }
        let (upper, support) = (upper.as_ref().unwrap_or(&x), self.model.spec().support);
        let typical = |row| {
            let [low, high] = [x.get(row), upper.get(row)];
            let point = [low.midpoint(high), low, high]
                .into_iter()
                .find(|&x| x.is_finite() && (support.is_discrete() || support.admits(x)))?;
            Some((point, self.weights.as_ref().map_or(1.0, |weights| weights.get(row))))
        };
        let (points, weights): (Vec<f64>, Vec<f64>) =
            spread_rows(x.len, 4096).into_iter().filter_map(typical).unzip();
        let (points, weights) = if points.is_empty() { (vec![0.5], vec![1.0]) } else { (points, weights) };
        let mut extent = Extent::of_slice(&points, false);
        extent.merge(self.extent);
        Glance {
            x: points.into(),
            weights: self.weights.is_some().then(|| weights.into()),
            extent,
            summary: None,
        }
    }

    /// Folds `add` over blocks. A kernel without derivatives is a user's function, which prefers long blocks.
    fn fold<T: Send>(
        &self,
        cost: usize,
        theta: &[f64],
        zero: impl Fn() -> T + Sync,
        add: impl Fn(&mut T, Block) + Sync,
        merge: impl Fn(&mut T, T) + Sync,
    ) -> T {
        let is_users = self.model.kernel.calculus().is_none();
        let size = if is_users && self.is_plain() { 32 * BLOCK } else { BLOCK };
        let cost = if self.is_plain() { cost } else { 2 * cost };
        let sum = |rows| {
            let (mut sum, mut scratch, [mut x, mut upper, mut weights]) =
                (zero(), Scratch::default(), [const { Vec::new() }; 3]);
            for rows in pieces(rows, size) {
                let upper = self.observed.upper.as_ref().map(|column| column.read(rows.clone(), &mut upper));
                let weights = self.weights.as_ref().map(|column| column.read(rows.clone(), &mut weights));
                let block = self.model.block(
                    self.observed.x.read(rows.clone(), &mut x),
                    upper,
                    rows.start,
                    theta,
                    &mut scratch,
                );
                add(&mut sum, Block { weights, has_missing: self.extent.has_nan, ..block });
            }
            sum
        };
        parallel::reduce(
            self.len(),
            if is_users { usize::MAX } else { parallel::span(cost, size) },
            sum,
            merge,
        )
    }

    fn summary_query<R>(summary: &Summary, theta: &[f64], run: impl FnOnce(&Query) -> R) -> R {
        let params: SmallVec<Operand, 4> = theta.iter().map(|&value| Operand::Shared(value)).collect();
        run(&Query {
            event: Event::Summarised(summary.spread().map(Operand::Shared)),
            x: Operand::Shared(summary.point()),
            params: &params,
            len: 1,
        })
    }

    /// The log-likelihood of a built-in family, differentiated along `seeds`.
    pub(super) fn along(&self, theta: &[f64], seeds: &[Seed]) -> Taylor {
        let calculus = self.model.kernel.calculus().expect("a built-in family");
        if let Some(summary) = &self.summary {
            let mut taylor = Self::summary_query(summary, theta, |query| {
                calculus.taylor(query, seeds, Some(&[summary.weight]))
            });
            taylor.value += self.constant;
            return taylor;
        }
        let is_discrete = self.model.spec().support.is_discrete();
        let add = |sum: &mut Taylor, block: Block| block.add_taylor(calculus, is_discrete, seeds, sum);
        self.fold(12, theta, || Taylor::zero(theta.len()), add, |a, b| a.add(1.0, &b))
    }

    /// `value`, which calls a user's function only once for `centre`, however many differences start there.
    fn values_about(&self, centre: &[f64]) -> impl Fn(&[f64]) -> f64 {
        let mut last = self.centre.lock().unwrap_or_else(PoisonError::into_inner);
        last.take_if(|last| last.0[..] != *centre);
        let (centre, value) = last.get_or_insert_with(|| (centre.into(), self.value(centre))).clone();
        move |theta| if *theta == centre[..] { value } else { self.value(theta) }
    }

    /// The expected information about a Laplace location, whose observed information is zero: Σ w / scale²
    /// over the exact rows, in a chart whose step is `unit`.
    pub fn cusp_information(&self, theta: &[f64], unit: f64) -> f64 {
        let width = self.model.spec().position(Kind::is_width).unwrap_or(0);
        if self.is_plain() {
            return self.weight * (unit / theta[width]).powi(2);
        }
        let add = |sum: &mut f64, block: Block| {
            let exact = (0..block.x.len()).filter(|&row| block.x[row] == block.upper.unwrap_or(block.x)[row]);
            *sum += exact
                .map(|row| {
                    block.weights.map_or(1.0, |weights| weights[row])
                        * (unit / block.params[width].get(row)).powi(2)
                })
                .sum::<f64>();
        };
        self.fold(4, theta, || 0.0, add, |a, b| *a += b)
    }
}

impl Likelihood for Sample<'_> {
    fn value(&self, theta: &[f64]) -> f64 {
        if let Some(stand_in) = &self.stand_in {
            return stand_in.taylor(theta, None).value;
        }
        if let Some(summary) = &self.summary {
            let mut mean = [0.0];
            Self::summary_query(summary, theta, |query| self.model.kernel.values(query, &mut mean));
            return summary.weight * mean[0] + self.constant;
        }
        let is_alike = self.is_plain() && self.weights.is_none();
        let add = |(sum, terms): &mut (f64, Vec<f64>), block: Block| {
            if is_alike && let Some(own) = self.model.kernel.sum(theta, block.x) {
                return *sum += own;
            }
            terms.resize(block.x.len(), 0.0);
            block.log_likelihoods(&*self.model.kernel, terms);
            *sum += weighted_sum(terms, block.weights);
        };
        let sum = self.fold(3, theta, || (0.0, Vec::new()), add, |a, b| a.0 += b.0).0;
        // Rows that are certain and rows that are impossible give ∞ − ∞.
        if sum.is_nan() { f64::NEG_INFINITY } else { sum }
    }

    fn taylor(&self, theta: &[f64], charts: &[Option<Chart>]) -> Taylor {
        if self.model.kernel.calculus().is_none() {
            return differences::taylor(self.values_about(theta), theta, charts, self.weight);
        }
        if let Some(stand_in) = &self.stand_in {
            return stand_in.taylor(theta, Some(charts));
        }
        let seeds: SmallVec<Seed, 4> =
            charts.iter().map(|chart| chart.map_or(Seed::default(), |chart| chart.kernel_seed())).collect();
        self.along(theta, &seeds)
    }

    fn unit(&self, theta: &[f64], index: usize) -> f64 {
        if self.model.kernel.calculus().is_some() {
            return self.model.spec().unit(theta, index);
        }
        let mut units = self.units.lock().unwrap_or_else(PoisonError::into_inner);
        units.resize(theta.len(), 0.0);
        let last = Some(units[index]).filter(|&unit| unit > 0.0);
        units[index] = differences::unit(self.values_about(theta), theta, index, self.weight, last);
        units[index]
    }

    fn weight(&self) -> f64 {
        self.weight
    }

    fn precision(&self) -> f64 {
        if self.model.kernel.calculus().is_some() { 1e-14 } else { differences::PRECISION }
    }
}
