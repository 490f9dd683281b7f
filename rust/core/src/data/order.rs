//! Weighted order statistics.

use super::{BLOCK, Column};
use crate::parallel;
use crate::random::spread_rows;
use crate::simd::slices::weighted_sum;
use crate::simd::with_lanes;

/// The smallest values with at least the given shares of the weight at or below them. `shares` ascends.
pub fn quantiles<const N: usize>(x: &[f64], weights: Option<&[f64]>, shares: [f64; N]) -> [f64; N] {
    let Some(weights) = weights else {
        let (mut values, mut done): (Vec<i64>, _) = (x.iter().map(|&x| key_of(x)).collect(), 0);
        return shares.map(|share| {
            let rank = ((share * x.len() as f64).ceil() as usize).clamp(1, x.len()) - 1;
            let value = value_of(*values[done..].select_nth_unstable(rank - done).1);
            done = rank;
            value
        });
    };
    let (mut pairs, total) = (pair_up(x, weights), weighted_sum(weights, None));
    shares.map(|share| select(&mut pairs, share * total))
}

/// Integers in the order of the doubles, which compare faster. On their bits the map is its own inverse.
pub fn key_of(x: f64) -> i64 {
    let bits = x.to_bits() as i64;
    if bits < 0 { i64::MIN - bits } else { bits }
}

pub fn value_of(key: i64) -> f64 {
    f64::from_bits(key_of(f64::from_bits(key as u64)) as u64)
}

fn pair_up(x: &[f64], weights: &[f64]) -> Vec<(f64, f64)> {
    x.iter().copied().zip(weights.iter().copied()).collect()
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

/// The rows within a bracket and their weights, with the weight below it and the weight of all rows.
#[derive(Default)]
struct Window {
    values: Vec<f64>,
    weights: Vec<f64>,
    below: f64,
    total: f64,
}

fn window(x: &Column, weights: Option<&Column>, [low, high]: [f64; 2]) -> Window {
    let scan = |rows| {
        let (mut window, mut kept, mut flags) = (Window::default(), [0.0; BLOCK], [0.0; BLOCK]);
        let (mut x_scratch, mut weight_scratch) = (Vec::new(), Vec::new());
        for block in parallel::pieces(rows, BLOCK) {
            let values = x.read(block.clone(), &mut x_scratch);
            let weights = weights.map(|weights| weights.read(block, &mut weight_scratch));
            // Written without branches, since each comparison is a coin toss.
            let mut keep = |from: &[f64], to: &mut Vec<f64>| {
                let mut count = 0;
                for (&value, &own) in values.iter().zip(from) {
                    kept[count % BLOCK] = own;
                    count += usize::from((low <= value) & (value <= high));
                }
                to.extend_from_slice(&kept[..count]);
            };
            keep(values, &mut window.values);
            weights.inspect(|weights| keep(weights, &mut window.weights));
            let flags = &mut flags[..values.len()];
            with_lanes!(V => flags.iter_mut().zip(values).for_each(|(flag, &value)| *flag = f64::from(value < low)));
            window.below += weighted_sum(flags, weights);
            window.total += weights.map_or(values.len() as f64, |weights| weighted_sum(weights, None));
        }
        window
    };
    parallel::reduce(x.len, parallel::span(4, BLOCK), scan, |all, part| {
        all.values.extend(part.values);
        all.weights.extend(part.weights);
        all.below += part.below;
        all.total += part.total;
    })
}

/// The weighted median: the midpoint of the stretch that minimises the absolute deviations.
pub fn median(x: &Column, weights: Option<&Column>) -> f64 {
    let within = |bracket| {
        let Window { values, weights, below, total } = window(x, weights, bracket);
        // Sums of fractional weights that are equal on paper differ by rounding.
        let (half, slack) = (0.5 * total - below, 1e-13 * total);
        let weights = Some(&weights[..]).filter(|weights| !weights.is_empty());
        let held = weights.map_or(values.len() as f64, |weights| weighted_sum(weights, None));
        let [low, high] = (half > slack && half + slack < held)
            .then(|| quantiles(&values, weights, [(half - slack) / held, (half + slack) / held]))?;
        Some(low.midpoint(high))
    };
    // A sample brackets the median, so that only a few rows need ordering.
    let guess = (x.len > 2048).then(|| {
        let rows = spread_rows(x.len, (x.len / 16).min(4096));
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
