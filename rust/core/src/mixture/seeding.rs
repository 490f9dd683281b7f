//! First guesses at each row's component. All distances are in standardised columns, so units do not matter.

use super::{Mixture, Rows};
use crate::linalg::{cholesky, invert_factor};
use crate::random::Random;
use crate::simd::slices::{add_scaled, dot, weighted_sum};
use crate::simd::with_lanes;

/// Labels with more values than this get no indicator columns for the rest.
const MOST_INDICATORS: usize = 16;

/// The rows as points, one vector for each feature.
pub struct Space {
    features: Vec<Vec<f64>>,
    weights: Vec<f64>,
}

impl Space {
    pub fn standardised(mixture: &Mixture, rows: &Rows) -> Self {
        let weights: Vec<f64> = (0..rows.len()).map(|row| rows.row_weight(row) / rows.weight).collect();
        let mut columns: Vec<(usize, bool)> =
            mixture.groups.iter().flat_map(|group| group.features()).collect();
        columns.sort_unstable();
        columns.dedup();
        let mut features = Vec::new();
        for (column, is_label) in columns {
            let values = rows.columns[column].to_vec();
            if !is_label {
                features.extend(standardise(values, &weights));
                continue;
            }
            let indicator = |label: usize| {
                values
                    .iter()
                    .map(|&code| if code.is_nan() { code } else { f64::from(code == label as f64) })
                    .collect()
            };
            let count = (rows.extent(column).max as usize + 1).min(MOST_INDICATORS);
            let shrunk = |mut feature: Vec<f64>| {
                feature.iter_mut().for_each(|x| *x /= (count as f64).sqrt());
                feature
            };
            features
                .extend((0..count).filter_map(|label| standardise(indicator(label), &weights)).map(shrunk));
        }
        Self { features, weights }
    }

    /// The space without correlations, which shows clusters that lie across the main direction of spread.
    pub fn whitened(&self) -> Option<Self> {
        let d = Some(self.features.len()).filter(|d| (2..=128).contains(d))?;
        let (mut factor, mut upper) = (vec![0.0; d * d], vec![0.0; d * d]);
        for (i, feature) in self.features.iter().enumerate() {
            let weighted: Vec<f64> =
                feature.iter().zip(&self.weights).map(|(x, weight)| x * weight).collect();
            (0..=i)
                .for_each(|j| factor[i * d + j] = with_lanes!(V => dot::<V>(&weighted, &self.features[j])));
            factor[i * d + i] += 1e-6;
        }
        cholesky(&mut factor, d, 0.0).then(|| invert_factor(&factor, d, &mut upper))?;
        let combine = |i: usize| {
            let mut feature = vec![0.0; self.weights.len()];
            (0..=i).for_each(|j| add_scaled(&mut feature, upper[j * d + i], &self.features[j]));
            feature
        };
        Some(Self { features: (0..d).map(combine).collect(), weights: self.weights.clone() })
    }

    fn point(&self, row: usize) -> Vec<f64> {
        self.features.iter().map(|feature| feature[row]).collect()
    }

    fn distances(&self, to: &[f64]) -> Vec<f64> {
        let mut squares = vec![0.0; self.weights.len()];
        with_lanes!(V => {
            for (feature, at) in self.features.iter().zip(to) {
                squares.iter_mut().zip(feature).for_each(|(square, x)| *square += (x - at) * (x - at));
            }
        });
        squares
    }

    /// Gives `label` to the rows that are nearer by `distances` than by `nearest`.
    fn claim(distances: &[f64], label: usize, labels: &mut [u32], nearest: &mut [f64]) {
        with_lanes!(V => {
            for ((own, nearest), &distance) in labels.iter_mut().zip(nearest.iter_mut()).zip(distances) {
                (*own, *nearest) = if distance < *nearest { (label as u32, distance) } else { (*own, *nearest) };
            }
        });
    }

    /// Labels by the nearest of k rows. With `tries` above zero they are drawn as in greedy k-means++
    /// (Arthur and Vassilvitskii, 2007), and otherwise by weight alone.
    pub fn seeded(&self, k: usize, tries: usize, random: &mut Random) -> Vec<u32> {
        let (mut labels, mut nearest) =
            (vec![0; self.weights.len()], vec![f64::INFINITY; self.weights.len()]);
        for label in 0..k {
            let odds = |(&near, weight): (&f64, &f64)| {
                weight * if tries == 0 || label == 0 { f64::from(near > 0.0) } else { near }
            };
            let odds: Vec<f64> = nearest.iter().zip(&self.weights).map(odds).collect();
            let left = |distances: &[f64]| {
                weighted_sum(
                    &distances
                        .iter()
                        .zip(&nearest)
                        .map(|(&a, &b)| if a < b { a } else { b })
                        .collect::<Vec<_>>(),
                    Some(&self.weights),
                )
            };
            let candidates = (0..if label == 0 { 1 } else { tries.max(1) })
                .map(|_| self.distances(&self.point(random.pick(&odds))));
            let best =
                candidates.map(|distances| (left(&distances), distances)).min_by(|a, b| a.0.total_cmp(&b.0));
            best.inspect(|(_, distances)| Self::claim(distances, label, &mut labels, &mut nearest));
            crate::parallel::poll();
        }
        labels
    }

    /// A few of Lloyd's iterations.
    pub fn refined(&self, k: usize, mut labels: Vec<u32>) -> Vec<u32> {
        for _ in 0..6 {
            let (mut centres, mut masses) = (vec![vec![0.0; self.features.len()]; k], vec![0.0; k]);
            for (row, (&label, weight)) in labels.iter().zip(&self.weights).enumerate() {
                masses[label as usize] += weight;
                centres[label as usize]
                    .iter_mut()
                    .zip(&self.features)
                    .for_each(|(sum, feature)| *sum += weight * feature[row]);
            }
            let (before, mut nearest) = (labels.clone(), vec![f64::INFINITY; labels.len()]);
            for (label, centre) in centres.iter_mut().enumerate().filter(|&(label, _)| masses[label] > 0.0) {
                centre.iter_mut().for_each(|sum| *sum /= masses[label]);
                Self::claim(&self.distances(centre), label, &mut labels, &mut nearest);
            }
            crate::parallel::poll();
            if labels.iter().zip(&before).filter(|(now, before)| now != before).count() * 100 <= labels.len()
            {
                break;
            }
        }
        labels
    }

    /// Shells about the centre, for components that differ in spread and not in location.
    pub fn concentric(&self, k: usize, random: &mut Random) -> Vec<u32> {
        let distances = self.distances(&vec![0.0; self.features.len()]);
        let mut radii: Vec<f64> = (1..k).map(|_| distances[random.pick(&self.weights)]).collect();
        radii.sort_by(f64::total_cmp);
        distances.iter().map(|&distance| radii.partition_point(|&radius| radius < distance) as u32).collect()
    }

    /// Moves to the label `to` the rows labelled `from` that lie on one side of their centre, along their
    /// main axis.
    pub fn bisect(&self, labels: &mut [u32], from: u32, to: u32) {
        let rows: Vec<usize> = (0..labels.len()).filter(|&row| labels[row] == from).collect();
        let weights: Vec<f64> = rows.iter().map(|&row| self.weights[row]).collect();
        let centred = |feature: &Vec<f64>| {
            let own: Vec<f64> = rows.iter().map(|&row| feature[row]).collect();
            let mean = weighted_sum(&own, Some(&weights)) / weighted_sum(&weights, None);
            own.into_iter().map(|x| x - mean).collect::<Vec<f64>>()
        };
        let features: Vec<Vec<f64>> = self.features.iter().map(centred).collect();
        let (mut axis, mut scores) = (vec![1.0_f64; features.len()], vec![0.0; rows.len()]);
        // The power method.
        for _ in 0..8 {
            let length = axis.iter().fold(f64::MIN_POSITIVE, |most: f64, x| most.max(x.abs()));
            scores.fill(0.0);
            features
                .iter()
                .zip(&axis)
                .for_each(|(feature, along)| add_scaled(&mut scores, along / length, feature));
            scores.iter_mut().zip(&weights).for_each(|(score, weight)| *score *= weight);
            axis = features.iter().map(|feature| weighted_sum(feature, Some(&scores))).collect();
        }
        rows.iter().zip(scores).filter(|(_, score)| *score > 0.0).for_each(|(&row, _)| labels[row] = to);
    }

    /// Moves some of the rows labelled `from` to the label `to`: those on one side, or those around one row.
    /// That row is drawn by `odds`.
    pub fn split(&self, labels: &mut [u32], from: u32, to: u32, odds: &[f64], random: &mut Random) {
        let own = |values: &[f64]| {
            labels
                .iter()
                .zip(values)
                .map(|(&label, &value)| if label == from { value } else { 0.0 })
                .collect::<Vec<f64>>()
        };
        let (weights, first) = (own(&self.weights), self.distances(&self.point(random.pick(&own(odds)))));
        let limits = if random.below(3) == 0 {
            vec![first[random.pick(&weights)].min(first[random.pick(&weights)]); first.len()]
        } else {
            let far: Vec<f64> =
                weights.iter().zip(&first).map(|(weight, distance)| weight * distance).collect();
            self.distances(&self.point(random.pick(&far)))
        };
        labels
            .iter_mut()
            .zip(first.iter().zip(limits))
            .filter(|(label, (distance, limit))| **label == from && *distance <= limit)
            .for_each(|(label, _)| *label = to);
    }
}

/// Zero mean and unit variance, with missing cells at the mean; `None` for a constant column.
fn standardise(mut values: Vec<f64>, weights: &[f64]) -> Option<Vec<f64>> {
    let present: Vec<f64> =
        values.iter().zip(weights).map(|(x, &weight)| if x.is_finite() { weight } else { 0.0 }).collect();
    let extent = crate::data::Extent::of_slice(&values, false);
    let mut summary = crate::data::Summary::empty(crate::data::Statistic::Squares, &extent);
    summary.add(&values, Some(&present));
    let spread = Some(summary.spread()[0]).filter(|&spread| spread > 0.0)?;
    values.iter_mut().for_each(|x| *x = if x.is_finite() { (*x - summary.centre) / spread } else { 0.0 });
    Some(values)
}
