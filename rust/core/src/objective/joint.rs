//! Several samples of one family that share some parameters.

use super::{Chart, Charts, Likelihood, Sample};
use crate::family::{Taylor, Theta};
use crate::linalg::repeated;
use smallvec::SmallVec;

pub struct Joint<'s, 'a> {
    pub samples: &'s [Sample<'a>],
    /// For each sample, where its parameters lie in the joint vector.
    pub places: Vec<SmallVec<usize, 4>>,
    size: usize,
}

impl<'s, 'a> Joint<'s, 'a> {
    pub fn new(samples: &'s [Sample<'a>], tied: &[bool]) -> Self {
        let mut size = tied.len();
        let mut place = |position: usize, index: usize| {
            size += usize::from(position > 0 && !tied[index]);
            if position > 0 && !tied[index] { size - 1 } else { index }
        };
        let places = (0..samples.len())
            .map(|position| (0..tied.len()).map(|index| place(position, index)).collect())
            .collect();
        Self { samples, places, size }
    }

    pub fn own(&self, position: usize, theta: &[f64]) -> Theta {
        self.places[position].iter().map(|&place| theta[place]).collect()
    }

    /// The joint vector from each sample's own. A shared parameter comes from the heaviest sample.
    pub fn gather(&self, own: impl Fn(usize) -> Theta) -> Theta {
        let mut order: Vec<usize> = (0..self.samples.len()).collect();
        order.sort_by(|&a, &b| self.samples[a].weight.total_cmp(&self.samples[b].weight));
        let mut theta: Theta = repeated(0.0, self.size);
        for position in order {
            self.places[position].iter().zip(own(position)).for_each(|(&place, value)| theta[place] = value);
        }
        theta
    }

    fn present(&self) -> impl Iterator<Item = (usize, &Sample<'a>)> {
        self.samples.iter().enumerate().filter(|(_, sample)| sample.weight > 0.0)
    }
}

impl Likelihood for Joint<'_, '_> {
    fn value(&self, theta: &[f64]) -> f64 {
        self.present().map(|(position, sample)| sample.value(&self.own(position, theta))).sum()
    }

    fn taylor(&self, theta: &[f64], charts: &[Option<Chart>]) -> Taylor {
        let mut sum = Taylor::zero(self.size);
        for (position, sample) in self.present() {
            let places = &self.places[position];
            let own = sample.taylor(
                &self.own(position, theta),
                &places.iter().map(|&place| charts[place]).collect::<Charts>(),
            );
            sum.value += own.value;
            for (i, &row) in places.iter().enumerate() {
                sum.gradient[row] += own.gradient[i];
                places.iter().enumerate().for_each(|(j, &column)| {
                    sum.hessian[row * self.size + column] += own.hessian[i * places.len() + j]
                });
            }
        }
        sum
    }

    fn unit(&self, theta: &[f64], index: usize) -> f64 {
        let owner = self.present().find_map(|(position, sample)| {
            Some((position, sample, self.places[position].iter().position(|&place| place == index)?))
        });
        owner.map_or(1.0, |(position, sample, own)| sample.unit(&self.own(position, theta), own))
    }

    fn weight(&self) -> f64 {
        self.samples.iter().map(|sample| sample.weight).sum()
    }

    fn precision(&self) -> f64 {
        self.samples[0].precision()
    }
}
