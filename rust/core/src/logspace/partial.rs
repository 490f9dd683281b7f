//! A sum of exponentials in progress.

use crate::simd::{Lanes, Mask, Pair, Real, Scalar, exp_normal, log_parts, prefetch, with_lanes};

/// Terms this close to the largest need no care for underflow.
pub const NORMAL_RANGE: f64 = 700.0;

/// The sum is `exp(max) · (top + rest)`. `top` is the weight of the terms that equal `max`; keeping it apart
/// lets `log1p` preserve a `rest` far below rounding error.
#[derive(Clone, Copy)]
pub struct Partial<V> {
    pub max: V,
    pub top: V,
    pub rest: V,
}

impl<V: Lanes> Partial<V> {
    #[inline(always)]
    pub fn starting_at(max: V) -> Self {
        Self { max, top: V::splat(0.0), rest: V::splat(0.0) }
    }

    /// Adds `weight · exp(x)` for an `x` that is not above `max`.
    #[inline(always)]
    pub fn add(&mut self, x: V, weight: V) {
        let is_top = x.eq(self.max);
        self.top = V::select(is_top, self.top + weight, self.top);
        self.rest = V::select(is_top, self.rest, (x - self.max).exp().mul_add(weight, self.rest));
    }

    /// The same for an `x` within `NORMAL_RANGE` below `max`.
    #[inline(always)]
    pub fn add_near(&mut self, x: V, weight: V) {
        let is_top = x.eq(self.max);
        self.top = self.top + weight.cleared(!is_top);
        self.rest = self.rest + (exp_normal::<V, true>(x - self.max) * weight).cleared(is_top);
    }

    /// The same sum, relative to a `max` that is not below its own.
    #[inline(always)]
    pub fn raised_to(self, max: V) -> Self {
        let same = self.max.eq(max);
        let rest = V::select(same, self.rest, (self.top + self.rest) * (self.max - max).exp());
        Self { max, top: self.top.except(!same, 0.0), rest }
    }

    /// ln |top + rest|.
    #[inline(always)]
    pub fn log_over_max(self) -> V {
        let led_by_one = self.top.magnitude().equals(1.0) & (self.rest * self.top).above(-0.5);
        let size = (self.top + self.rest).magnitude();
        log_parts(size, V::select(led_by_one, self.rest * self.top, size - 1.0)).0
    }

    #[inline(always)]
    pub fn log_and_sign(self) -> (V, V) {
        let (log, sum) = (self.max + self.log_over_max(), self.top + self.rest);
        let sign = sum.except(sum.above(0.0), 1.0).except(sum.below(0.0), -1.0);
        (log, sign.except(log.equals(f64::NEG_INFINITY), 0.0))
    }
}

impl Partial<f64> {
    pub const EMPTY: Self = Self { max: f64::NEG_INFINITY, top: 0.0, rest: 0.0 };

    pub fn of(x: &[f64], weights: Option<&[f64]>) -> Self {
        with_lanes!(V => Self::in_lanes::<V>(x, weights))
    }

    #[inline(always)]
    pub fn in_lanes<V: Lanes>(x: &[f64], weights: Option<&[f64]>) -> Self {
        /// From any position on, ones for the lanes that an overlapping vector has not counted yet.
        const FRESH: [[f64; 8]; 2] = [[0.0; 8], [1.0; 8]];
        let last = V::load_or(x, x.len().saturating_sub(V::WIDTH), x[0]);
        let (mut highs, mut lows) = ([V::splat(f64::NEG_INFINITY); 2], [V::splat(f64::INFINITY); 2]);
        let pairs = x.chunks_exact(2 * V::WIDTH);
        let rest = pairs.remainder();
        for pair in pairs.clone() {
            for way in 0..2 {
                let x = V::load(&pair[way * V::WIDTH..]);
                (highs[way], lows[way]) = (x.max(highs[way]), x.min(lows[way]));
            }
        }
        let odd = if rest.len() >= V::WIDTH { V::load(rest) } else { last };
        let max = V::splat(last.max(highs[0]).max(odd.max(highs[1])).largest());
        let is_near = (max - last.min(lows[0]).min(odd.min(lows[1]))).below(NORMAL_RANGE).all();
        let (mut sum, one) = (Partial::starting_at(max), V::splat(1.0));
        if weights.is_none() && is_near && x.len() >= V::WIDTH {
            let mut both = Partial::starting_at(Pair(max, max));
            // Later terms arrive from memory while these are worked on.
            let ahead = size_of_val(x).max(4096);
            for pair in pairs {
                (0..pair.len()).step_by(8).for_each(|at| prefetch(pair[at..].as_ptr().addr() + ahead));
                both.add_near(Pair::load(pair), Pair(one, one));
            }
            if rest.len() >= V::WIDTH {
                sum.add_near(odd, one);
            }
            if let left @ 1.. = rest.len() % V::WIDTH {
                sum.add_near(last, V::load(&FRESH.as_flattened()[8 + left - V::WIDTH..]));
            }
            (sum.top, sum.rest) = (sum.top + both.top.0 + both.top.1, sum.rest + both.rest.0 + both.rest.1);
        } else {
            for at in (0..x.len()).step_by(V::WIDTH) {
                let weight = if let Some(weights) = weights { V::load_or(weights, at, 0.0) } else { one };
                sum.add(V::load_or(x, at, f64::NEG_INFINITY), weight);
            }
        }
        Self { max: max.first(), top: sum.top.sum(), rest: sum.rest.sum() }
    }

    pub fn merge(&mut self, other: Self) {
        let (low, high) = if self.max < other.max { (*self, other) } else { (other, *self) };
        let splat = Scalar::splat;
        let low = Partial { max: splat(low.max), top: splat(low.top), rest: splat(low.rest) }
            .raised_to(splat(high.max));
        *self = Self { max: high.max, top: high.top + low.top.first(), rest: high.rest + low.rest.first() };
    }
}

/// Many sums side by side.
pub type Partials = Partial<Vec<f64>>;

impl Partials {
    pub fn empty(count: usize) -> Self {
        Self { max: vec![f64::NEG_INFINITY; count], top: vec![0.0; count], rest: vec![0.0; count] }
    }

    pub fn len(&self) -> usize {
        self.max.len()
    }

    #[inline(always)]
    pub fn load<V: Lanes>(&self, at: usize) -> Partial<V> {
        let (max, top) = (V::load_or(&self.max, at, 0.0), V::load_or(&self.top, at, 1.0));
        Partial { max, top, rest: V::load_or(&self.rest, at, 0.0) }
    }

    #[inline(always)]
    pub fn store<V: Lanes>(&mut self, at: usize, sum: Partial<V>) {
        sum.max.store_at(&mut self.max, at);
        sum.top.store_at(&mut self.top, at);
        sum.rest.store_at(&mut self.rest, at);
    }

    pub fn merge(&mut self, other: Self) {
        with_lanes!(V => {
            for at in (0..self.len()).step_by(V::WIDTH) {
                let (a, b) = (self.load::<V>(at), other.load::<V>(at));
                let max = a.max.max(b.max);
                let (a, b) = (a.raised_to(max), b.raised_to(max));
                self.store(at, Partial { max, top: a.top + b.top, rest: a.rest + b.rest });
            }
        })
    }
}
