//! A sum of exponentials in progress.

use crate::simd::slices::{total, unrolled};
use crate::simd::{Lanes, Real, Scalar, with_lanes};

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
        V::select(led_by_one, (self.rest * self.top).ln_1p(), (self.top + self.rest).magnitude().ln())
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
        const NONE: f64 = f64::NEG_INFINITY;
        with_lanes!(V => {
            let mut highs = [V::splat(NONE); 4];
            unrolled!(V, x.len(), 4, |at, way| highs[way] = V::load_or(x, at, NONE).max(highs[way]));
            let max = highs[0].max(highs[1]).max(highs[2].max(highs[3])).largest();
            let mut sums = [Partial::starting_at(V::splat(max)); 4];
            match weights {
                None => unrolled!(V, x.len(), 4, |at, way| sums[way].add(V::load_or(x, at, NONE), V::splat(1.0))),
                Some(weights) => for at in (0..x.len()).step_by(V::WIDTH) {
                    sums[0].add(V::load_or(x, at, NONE), V::load_or(weights, at, 0.0));
                },
            }
            let [a, b, c, d] = sums;
            Self { max, top: total([a.top, b.top, c.top, d.top]), rest: total([a.rest, b.rest, c.rest, d.rest]) }
        })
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
