//! Two vectors that move in step. A density is one long chain of dependent operations, and a second chain
//! fills the time that the first spends waiting.

use super::{Lanes, Mask, Real};
use std::hint::black_box;
use std::ops::{Add, BitAnd, BitOr, Div, Mul, Neg, Not, Sub};

#[derive(Clone, Copy)]
pub struct Pair<T>(pub T, pub T);

/// Methods that apply to each half, and whose arguments are all pairs.
macro_rules! halfwise {
    ($($method:ident($($argument:ident),*) -> $result:ty;)*) => {$(
        #[inline(always)]
        fn $method(self, $($argument: Self),*) -> $result {
            Pair(self.0.$method($($argument.0),*), self.1.$method($($argument.1),*))
        }
    )*};
}

macro_rules! operators {
    ($($trait:ident $method:ident($($argument:ident)?)),*) => {$(
        impl<T: $trait<Output = T>> $trait for Pair<T> {
            type Output = Self;
            halfwise!($method($($argument)?) -> Self;);
        }
    )*};
}
operators!(Add add(other), Sub sub(other), Mul mul(other), Div div(other), Neg neg());
operators!(BitAnd bitand(other), BitOr bitor(other), Not not());

macro_rules! with_numbers {
    ($($trait:ident $method:ident),*) => {$(
        impl<V: Lanes> $trait<f64> for Pair<V> {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: f64) -> Self {
                self.$method(Self::splat(other))
            }
        }
    )*};
}
with_numbers!(Add add, Sub sub, Mul mul);

impl<M: Mask> Mask for Pair<M> {
    #[inline(always)]
    fn any(self) -> bool {
        (self.0 | self.1).any()
    }
    #[inline(always)]
    fn all(self) -> bool {
        (self.0 & self.1).all()
    }
}

impl<V: Lanes> Real for Pair<V> {
    type Lanes = Self;
    const HAS_DERIVATIVES: bool = false;

    halfwise! {
        mul_add(factor, term) -> Self;
        scaled(factor) -> Self;
        chain(value, first, second) -> Self;
        value() -> Self;
        size() -> Self;
    }

    #[inline(always)]
    fn splat(value: f64) -> Self {
        Self(V::splat(value), V::splat(value))
    }
    #[inline(always)]
    fn constant(value: Self) -> Self {
        value
    }
    #[inline(always)]
    fn select(mask: Pair<V::Mask>, if_true: Self, if_false: Self) -> Self {
        Self(V::select(mask.0, if_true.0, if_false.0), V::select(mask.1, if_true.1, if_false.1))
    }
}

impl<V: Lanes> Lanes for Pair<V> {
    type Mask = Pair<V::Mask>;
    const WIDTH: usize = 2 * V::WIDTH;
    const HAS_TABLES: bool = V::HAS_TABLES;

    halfwise! {
        lt(other) -> Self::Mask;
        le(other) -> Self::Mask;
        eq(other) -> Self::Mask;
        max(other) -> Self;
        min(other) -> Self;
        magnitude() -> Self;
        floor() -> Self;
        root() -> Self;
        times_power_of_two(n) -> Self;
        low_bits_as_exponent() -> Self;
    }

    #[inline(always)]
    fn vectorize<R>(work: impl FnOnce() -> R) -> R {
        V::vectorize(work)
    }
    #[inline(always)]
    fn load(from: &[f64]) -> Self {
        let (low, high) = from[..Self::WIDTH].split_at(V::WIDTH);
        Self(V::load(low), V::load(high))
    }
    #[inline(always)]
    fn store(self, to: &mut [f64]) {
        let (low, high) = to[..Self::WIDTH].split_at_mut(V::WIDTH);
        self.0.store(low);
        self.1.store(high);
    }
    #[inline(always)]
    fn load_or(from: &[f64], at: usize, fill: f64) -> Self {
        match from.get(at..at + Self::WIDTH) {
            Some(whole) => Self::load(whole),
            None => {
                let at = black_box(at);
                Self(V::load_or(from, at, fill), V::load_or(from, from.len().min(at + V::WIDTH), fill))
            }
        }
    }
    #[inline(always)]
    fn store_at(self, to: &mut [f64], at: usize) {
        if let Some(whole) = to.get_mut(at..at + Self::WIDTH) {
            return self.store(whole);
        }
        let at = black_box(at);
        self.0.store_at(to, at);
        self.1.store_at(to, to.len().min(at + V::WIDTH));
    }
    #[inline(always)]
    fn cleared(self, mask: Self::Mask) -> Self {
        Self(self.0.cleared(mask.0), self.1.cleared(mask.1))
    }
    #[inline(always)]
    fn first(self) -> f64 {
        self.0.first()
    }
    #[inline(always)]
    fn sum(self) -> f64 {
        (self.0 + self.1).sum()
    }
    #[inline(always)]
    fn largest(self) -> f64 {
        self.0.max(self.1).largest()
    }
    #[inline(always)]
    fn interleave(self, other: Self) -> (Self, Self) {
        let (low, high) = (self.0.interleave(other.0), self.1.interleave(other.1));
        (Self(low.0, low.1), Self(high.0, high.1))
    }
    #[inline(always)]
    fn look_up(self, table: &[f64; 16]) -> Self {
        Self(self.0.look_up(table), self.1.look_up(table))
    }
    #[inline(always)]
    fn split_exponent(self) -> (Self, Self) {
        let (low, high) = (self.0.split_exponent(), self.1.split_exponent());
        (Self(low.0, high.0), Self(low.1, high.1))
    }
}
