//! Weighted order statistics.

use super::{BLOCK, Column};
use crate::parallel;
use crate::random::spread_rows;
use crate::simd::slices::weighted_sum;

/// The smallest values with at least the given shares of the weight at or below them. `shares` ascends.
pub fn quantiles<const N: usize>(x: &[f64], weights: Option<&[f64]>, shares: [f64; N]) -> [f64; N] {
    let Some(weights) = weights else {
        let (mut values, mut done) = (x.to_vec(), 0);
        return shares.map(|share| {
            let rank = ((share * x.len() as f64).ceil() as usize).clamp(1, x.len()) - 1;
            let value = *values[done..].select_nth_unstable_by(rank - done, f64::total_cmp).1;
            done = rank;
            value
        });
    };
    let (mut pairs, total) = (pair_up(x, Some(weights)), weighted_sum(weights, None));
    shares.map(|share| select(&mut pairs, share * total))
}

fn pair_up(x: &[f64], weights: Option<&[f64]>) -> Vec<(f64, f64)> {
    x.iter().enumerate().map(|(row, &x)| (x, weights.map_or(1.0, |weights| weights[row]))).collect()
}

/// Quickselect for the smallest value with a weight of at least `target` at or below it.
fn select(mut pairs: &mut [(f64, f64)], mut target: f64) -> f64 {
    while pairs.len() > 1 {
        let middle = pairs.len() / 2;
        pairs.select_nth_unstable_by(middle, |a, b| a.0.total_cmp(&b.0));
        let (left, right) = pairs.split_at_mut(middle);
        let left_weight: f64 = left.iter().map(|pair| pair.1).sum();
        if left_weight >= target {
            pairs = left;
        } else {
            (pairs, target) = (right, target - left_weight);
        }
    }
    pairs[0].0
}

/// The rows within a bracket, with the weight below it and the weight of all rows.
struct Window {
    pairs: Vec<(f64, f64)>,
    below: f64,
    total: f64,
}

fn window(x: &Column, weights: Option<&Column>, [low, high]: [f64; 2]) -> Window {
    let scan = |rows| {
        let mut window = Window { pairs: Vec::new(), below: 0.0, total: 0.0 };
        let (mut x_scratch, mut weight_scratch) = (Vec::new(), Vec::new());
        for block in parallel::pieces(rows, BLOCK) {
            let values = x.read(block.clone(), &mut x_scratch);
            let weights = weights.map(|weights| weights.read(block, &mut weight_scratch));
            // Written without branches, since each comparison is a coin toss.
            let (mut kept, mut below) = (window.pairs.len(), 0.0);
            window.pairs.resize(kept + values.len(), (0.0, 0.0));
            for (row, &value) in values.iter().enumerate() {
                let weight = weights.map_or(1.0, |weights| weights[row]);
                window.pairs[kept] = (value, weight);
                kept += usize::from((low <= value) & (value <= high));
                below += f64::from_bits(weight.to_bits() * u64::from(value < low));
            }
            window.pairs.truncate(kept);
            window.below += below;
            window.total += weights.map_or(values.len() as f64, |weights| weighted_sum(weights, None));
        }
        window
    };
    parallel::reduce(x.len, parallel::span(4, BLOCK), scan, |all, part| {
        all.pairs.extend(part.pairs);
        all.below += part.below;
        all.total += part.total;
    })
}

/// The weighted median: the midpoint of the stretch that minimises the absolute deviations.
pub fn median(x: &Column, weights: Option<&Column>) -> f64 {
    let within = |bracket| {
        let Window { mut pairs, below, total } = window(x, weights, bracket);
        // Sums of fractional weights that are equal on paper differ by rounding.
        let (half, slack) = (0.5 * total - below, 1e-13 * total);
        let held: f64 = pairs.iter().map(|pair| pair.1).sum();
        (half > slack && half + slack < held)
            .then(|| select(&mut pairs, half - slack).midpoint(select(&mut pairs, half + slack)))
    };
    // A sample brackets the median, so that only a few rows need ordering.
    let guess = (x.len > 2048).then(|| {
        let rows = spread_rows(x.len, (x.len / 24).min(4096));
        // Nearly four standard errors of the sample's rank.
        let reach = 1.9 / (rows.len() as f64).sqrt();
        let weights = weights.map(|weights| weights.take(&rows).to_vec());
        quantiles(&x.take(&rows).to_vec(), weights.as_deref(), [0.5 - reach, 0.5 + reach])
    });
    guess.and_then(within).or_else(|| within([f64::NEG_INFINITY, f64::INFINITY])).unwrap_or(f64::NAN)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flat_stretch_gives_its_midpoint() {
        let x = Column::from(vec![7.0, 1.0, 3.0, 100.0]);
        assert_eq!(median(&x, None), 5.0);
        assert_eq!(median(&x, Some(&vec![0.3, 0.1, 0.3, 0.1].into())), 5.0);
        assert_eq!(median(&x, Some(&vec![1.0, 1.0, 1.0, 4.0].into())), 100.0);
    }

    #[test]
    fn a_misleading_sample_does_not_change_the_median() {
        let x = Column::from((0..100_001).map(f64::from).collect::<Vec<_>>());
        assert_eq!(median(&x, None), 50_000.0);
        let mut weights = vec![1.0; x.len];
        weights[1] = 1e9;
        assert_eq!(median(&x, Some(&weights.into())), 1.0);
    }
}
