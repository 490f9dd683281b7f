//! The view of the data from which a family picks its starting values.

use super::Theta;
use crate::data::{BLOCK, Column, Extent, Statistic, Summary, median, quantiles};
use crate::parallel;
use crate::random::spread_rows;
use crate::simd::slices::weighted_sum;
use smallvec::SmallVec;

/// The value of each parameter that is known. One that varies by row is represented by a typical value.
pub type Known = [Option<f64>];

/// Two values and their weights.
pub type TwoRows = ([f64; 2], [f64; 2]);

#[derive(Clone)]
pub struct Starts {
    pub list: SmallVec<Theta, 4>,
    /// How many are always tried. The rest are for when those find no maximum.
    pub always: usize,
    /// Whether the first is the maximum-likelihood estimate of the rows as the glance shows them.
    pub exact: bool,
}

impl Starts {
    pub fn exact(theta: &[f64]) -> Self {
        Self { exact: true, ..Self::near(theta) }
    }

    pub fn near(theta: &[f64]) -> Self {
        Self { list: [theta.into()].into(), always: 1, exact: false }
    }

    pub fn and(self, theta: &[f64]) -> Self {
        Self { always: self.list.len() + 1, ..self.or(theta) }
    }

    pub fn or(mut self, theta: &[f64]) -> Self {
        self.list.push(theta.into());
        self
    }
}

pub struct Glance<'a> {
    pub x: Column<'a>,
    pub weights: Option<Column<'a>>,
    pub extent: Extent,
    pub summary: Option<Summary>,
}

impl Glance<'_> {
    pub fn summary(&self, statistic: Statistic) -> Summary {
        self.summary.unwrap_or_else(|| self.summarise(statistic))
    }

    fn summarise(&self, statistic: Statistic) -> Summary {
        Summary::empty(statistic, &self.extent).with_column(&self.x, self.weights.as_ref())
    }

    pub fn mean(&self) -> f64 {
        // Rounding must not carry the mean of equal rows past them, where it may not be valid.
        self.summary(Statistic::Mean).centre.max(self.extent.min).min(self.extent.max)
    }

    /// The mean and the standard deviation.
    pub fn moments(&self) -> (f64, f64) {
        let summary = self.summarise(Statistic::Squares);
        (summary.centre, summary.spread()[0])
    }

    /// The mean and the standard deviation of ln x.
    pub fn log_moments(&self) -> (f64, f64) {
        let summary = self.summarise(Statistic::LogSquares);
        (summary.centre, summary.spread()[0])
    }

    /// The mean of a function, which `map` applies to a block in place.
    pub fn mean_of(&self, map: impl Fn(&mut [f64]) + Sync) -> f64 {
        let sum = |rows| {
            let (mut sums, mut values, mut scratch) = ([0.0; 2], Vec::new(), Vec::new());
            for block in parallel::pieces(rows, BLOCK) {
                values.resize(block.len(), 0.0);
                self.x.copy_to(block.start, &mut values);
                map(&mut values);
                let weights = self.weights.as_ref().map(|weights| weights.read(block, &mut scratch));
                sums[0] += weighted_sum(&values, weights);
                sums[1] += weights.map_or(values.len() as f64, |weights| weighted_sum(weights, None));
            }
            sums
        };
        let [sum, weight] = parallel::reduce(self.x.len, parallel::span(2, BLOCK), sum, |a, b| {
            *a = [a[0] + b[0], a[1] + b[1]]
        });
        sum / weight
    }

    pub fn weight(&self) -> f64 {
        self.weights.as_ref().map_or(self.x.len as f64, Column::sum)
    }

    pub fn median(&self) -> f64 {
        median(&self.x, self.weights.as_ref())
    }

    /// A copy of the rows and their weights, or of a subsample if there are many.
    pub fn some_rows(&self) -> (Vec<f64>, Option<Vec<f64>>) {
        let rows = (self.x.len > 4096).then(|| spread_rows(self.x.len, 4096));
        let read = |column: &Column| {
            rows.as_ref().map_or_else(|| column.to_vec(), |rows| column.take(rows).to_vec())
        };
        (read(&self.x), self.weights.as_ref().map(read))
    }

    /// The quantiles of `some_rows`.
    pub fn quantiles<const N: usize>(&self, shares: [f64; N]) -> [f64; N] {
        let (x, weights) = self.some_rows();
        quantiles(&x, weights.as_deref(), shares)
    }

    /// The median and half the interquartile range, or the standard deviation where ties make that zero.
    pub fn robust_moments(&self) -> (f64, f64) {
        let [low, middle, high] = self.quantiles([0.25, 0.5, 0.75]);
        (middle, if low < high { 0.5 * (high - low) } else { self.moments().1 })
    }
}
