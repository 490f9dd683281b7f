//! Second-order forward differentiation in `N` variables.

use super::{Lanes, Real};
use std::ops::{Add, Div, Mul, Neg, Sub};

#[derive(Clone, Copy)]
pub struct Jet<V, const N: usize> {
    pub value: V,
    pub gradient: [V; N],
    /// Only the lower triangle is kept.
    pub hessian: [[V; N]; N],
}

/// Builds a jet from expressions for its value, its gradient at `i` and its Hessian at `(i, j)`.
macro_rules! jet {
    ($i:ident, $j:ident => $value:expr, $gradient:expr, $hessian:expr) => {{
        let mut out = Self::constant($value);
        for $i in 0..N {
            out.gradient[$i] = $gradient;
            for $j in 0..N {
                if $j <= $i {
                    out.hessian[$i][$j] = $hessian;
                }
            }
        }
        out
    }};
}

/// Applies one expression to every part of the named jets.
macro_rules! partwise {
    ($($jet:ident),+ => $part:expr) => {
        jet!(i, j =>
            { $(let $jet = $jet.value;)+ $part },
            { $(let $jet = $jet.gradient[i];)+ $part },
            { $(let $jet = $jet.hessian[i][j];)+ $part })
    };
}

impl<V: Lanes> Jet<V, 1> {
    #[inline(always)]
    pub fn variable(value: V) -> Self {
        Self { gradient: [V::splat(1.0)], ..Self::constant(value) }
    }
}

impl<V: Lanes, const N: usize> Jet<V, N> {
    /// Variable `index`, with its own two derivatives. Past the last variable it is a constant.
    #[inline(always)]
    pub fn seeded(value: V, index: usize, first: V, second: V) -> Self {
        let mut jet = Self::constant(value);
        if index < N {
            (jet.gradient[index], jet.hessian[index][index]) = (first, second);
        }
        jet
    }

    /// `self + weight · term`.
    #[inline(always)]
    pub fn plus_weighted(self, term: Self, weight: V) -> Self {
        let sum = self;
        partwise!(sum, term => term.mul_add(weight, sum))
    }
}

impl<V: Lanes, const N: usize> Real for Jet<V, N> {
    type Lanes = V;
    const HAS_DERIVATIVES: bool = true;

    #[inline(always)]
    fn splat(value: f64) -> Self {
        Self::constant(V::splat(value))
    }
    #[inline(always)]
    fn constant(value: V) -> Self {
        Self { value, gradient: [V::splat(0.0); N], hessian: [[V::splat(0.0); N]; N] }
    }
    #[inline(always)]
    fn value(self) -> V {
        self.value
    }
    #[inline(always)]
    fn select(mask: V::Mask, a: Self, b: Self) -> Self {
        partwise!(a, b => V::select(mask, a, b))
    }
    #[inline(always)]
    fn mul_add(self, factor: Self, term: Self) -> Self {
        self * factor + term
    }
    #[inline(always)]
    fn scaled(self, factor: V) -> Self {
        let a = self;
        partwise!(a => a * factor)
    }
    #[inline(always)]
    fn chain(self, value: V, first: V, second: V) -> Self {
        let (g, h) = (self.gradient, self.hessian);
        jet!(i, j => value, first * g[i], (second * g[i]).mul_add(g[j], first * h[i][j]))
    }
    #[inline(always)]
    fn size(self) -> V {
        let mut size = self.value.magnitude();
        for i in 0..N {
            size = size + self.gradient[i].magnitude() + self.hessian[i][i].magnitude();
        }
        size
    }
}

impl<V: Lanes, const N: usize> Neg for Jet<V, N> {
    type Output = Self;
    #[inline(always)]
    fn neg(self) -> Self {
        let a = self;
        partwise!(a => -a)
    }
}

macro_rules! additive {
    ($($trait:ident $method:ident),*) => {$(
        impl<V: Lanes, const N: usize> $trait for Jet<V, N> {
            type Output = Self;
            #[inline(always)]
            fn $method(self, b: Self) -> Self {
                let a = self;
                partwise!(a, b => a.$method(b))
            }
        }
        impl<V: Lanes, const N: usize> $trait<V> for Jet<V, N> {
            type Output = Self;
            #[inline(always)]
            fn $method(self, b: V) -> Self {
                Self { value: self.value.$method(b), ..self }
            }
        }
        impl<V: Lanes, const N: usize> $trait<f64> for Jet<V, N> {
            type Output = Self;
            #[inline(always)]
            fn $method(self, b: f64) -> Self {
                Self { value: self.value.$method(b), ..self }
            }
        }
    )*};
}
additive!(Add add, Sub sub);

impl<V: Lanes, const N: usize> Mul for Jet<V, N> {
    type Output = Self;
    #[inline(always)]
    fn mul(self, b: Self) -> Self {
        let a = self;
        jet!(i, j =>
            a.value * b.value,
            a.gradient[i].mul_add(b.value, a.value * b.gradient[i]),
            a.gradient[i].mul_add(b.gradient[j], a.gradient[j].mul_add(b.gradient[i],
                a.hessian[i][j].mul_add(b.value, a.value * b.hessian[i][j]))))
    }
}

impl<V: Lanes, const N: usize> Mul<V> for Jet<V, N> {
    type Output = Self;
    #[inline(always)]
    fn mul(self, factor: V) -> Self {
        self.scaled(factor)
    }
}

impl<V: Lanes, const N: usize> Mul<f64> for Jet<V, N> {
    type Output = Self;
    #[inline(always)]
    fn mul(self, factor: f64) -> Self {
        self.scaled(V::splat(factor))
    }
}

impl<V: Lanes, const N: usize> Div for Jet<V, N> {
    type Output = Self;
    #[inline(always)]
    #[allow(clippy::suspicious_arithmetic_impl)]
    fn div(self, b: Self) -> Self {
        Self { value: self.value / b.value, ..self * b.recip() }
    }
}
