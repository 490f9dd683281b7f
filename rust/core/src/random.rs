//! A small seeded generator for starts, subsamples and the shares that samples are the quantiles of.

use crate::parallel;
use crate::simd::with_lanes;

const STRIDE: u64 = 0x9e37_79b9_7f4a_7c15;

/// SplitMix64 (Steele, Lea and Flood, 2014).
pub struct Random(u64);

impl Random {
    /// Generators with the same seed and different streams are independent.
    pub fn new(seed: u64, stream: u64) -> Self {
        Self(Self(seed).next() ^ Self(!stream).next())
    }

    #[inline(always)]
    fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(STRIDE);
        let z = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        z ^ (z >> 31)
    }

    /// Uniform on [0, 1).
    pub fn uniform(&mut self) -> f64 {
        (self.next() >> 11) as f64 / (1u64 << 53) as f64
    }

    /// Fills `out` with uniform values strictly between 0 and 1. Each depends on its position alone.
    pub fn fill_shares(&self, out: &mut [f64]) {
        parallel::fill(out, 1 << 16, |start, out| {
            let mut random = Self(self.0.wrapping_add(STRIDE.wrapping_mul(start as u64)));
            with_lanes!(V => for share in out {
                // 52 bits make a number in [1, 2), and the half step keeps clear of both ends.
                *share = f64::from_bits(random.next() >> 12 | 1f64.to_bits()) - (1.0 - 0.5 * f64::EPSILON);
            });
        });
    }

    pub fn below(&mut self, count: usize) -> usize {
        ((u128::from(self.next()) * count as u128) >> 64) as usize
    }

    /// An index drawn in proportion to `weights`, or uniformly if they sum to zero.
    pub fn pick(&mut self, weights: &[f64]) -> usize {
        let mut left = self.uniform() * crate::simd::slices::weighted_sum(weights, None);
        let passes = |weight: &f64| {
            left -= weight;
            left < 0.0
        };
        weights.iter().position(passes).unwrap_or_else(|| self.below(weights.len()))
    }
}

/// One random row from each of `count` equal stretches of `0..len`, so neither sorted nor periodic data
/// mislead.
pub fn spread_rows(len: usize, count: usize) -> Vec<usize> {
    let (mut random, count) = (Random::new(0, 0), count.min(len));
    let edge = |i: usize| i * len / count;
    (0..count).map(|i| edge(i) + random.below(edge(i + 1) - edge(i))).collect()
}
