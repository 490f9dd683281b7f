//! The numbers that formulas are written over: plain lanes, or jets that also carry derivatives.

use super::{Jet, Lanes, MaskOf, elementary};
use std::ops::{Add, Div, Mul, Neg, Sub};

/// A function of one variable. Its derivatives come from a one-variable jet, which is cheaper than a full
/// one.
pub trait Unary {
    fn at<T: Real>(x: T) -> T;
}

#[inline(never)]
fn outlined<F: Unary, T: Real>(x: T) -> T {
    T::Lanes::vectorize(
        #[inline(always)]
        || F::at(x),
    )
}

pub trait Real:
    Copy
    + Neg<Output = Self>
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Add<f64, Output = Self>
    + Sub<f64, Output = Self>
    + Mul<f64, Output = Self>
{
    type Lanes: Lanes;
    const HAS_DERIVATIVES: bool;

    fn splat(value: f64) -> Self;
    fn constant(value: Self::Lanes) -> Self;
    fn value(self) -> Self::Lanes;
    fn select(mask: MaskOf<Self>, if_true: Self, if_false: Self) -> Self;
    fn mul_add(self, factor: Self, term: Self) -> Self;
    /// The product with a constant.
    fn scaled(self, factor: Self::Lanes) -> Self;
    /// f(self), given f and its two derivatives. For plain lanes the compiler drops the derivatives.
    fn chain(self, value: Self::Lanes, first: Self::Lanes, second: Self::Lanes) -> Self;
    /// The summed magnitudes of the value and the derivatives, for convergence tests.
    fn size(self) -> Self::Lanes;

    /// As `chain`, given x f′ and x² f″, which do not overflow at extreme x.
    #[inline(always)]
    fn chain_relative(self, value: Self::Lanes, first: Self::Lanes, second: Self::Lanes) -> Self {
        self.scaled(self.value().recip_value()).chain(value, first, second)
    }

    #[inline(always)]
    fn recip_value(self) -> Self::Lanes {
        Self::Lanes::splat(1.0) / self.value()
    }

    #[inline(always)]
    fn below(self, bound: f64) -> MaskOf<Self> {
        self.value().lt(Self::Lanes::splat(bound))
    }

    #[inline(always)]
    fn above(self, bound: f64) -> MaskOf<Self> {
        Self::Lanes::splat(bound).lt(self.value())
    }

    #[inline(always)]
    fn equals(self, other: f64) -> MaskOf<Self> {
        self.value().eq(Self::Lanes::splat(other))
    }

    /// `self`, but `value` in the lanes of `mask`.
    #[inline(always)]
    fn except(self, mask: MaskOf<Self>, value: f64) -> Self {
        Self::select(mask, Self::splat(value), self)
    }

    #[inline(always)]
    fn square(self) -> Self {
        let x = self.value();
        self.chain(x * x, x + x, Self::Lanes::splat(2.0))
    }

    #[inline(always)]
    fn recip(self) -> Self {
        let inverse = self.recip_value();
        self.chain_relative(inverse, -inverse, inverse + inverse)
    }

    #[inline(always)]
    fn sqrt(self) -> Self {
        let root = self.value().root();
        self.chain_relative(root, root * 0.5, root * -0.25)
    }

    /// The slope at zero is zero.
    #[inline(always)]
    fn abs(self) -> Self {
        let zero = Self::Lanes::splat(0.0);
        self.chain(
            self.value().magnitude(),
            zero.except(self.above(0.0), 1.0).except(self.below(0.0), -1.0),
            zero,
        )
    }

    #[inline(always)]
    fn exp(self) -> Self {
        let value = elementary::exp(self.value());
        self.chain(value, value, value)
    }

    #[inline(always)]
    fn exp_m1(self) -> Self {
        let slope = elementary::exp(self.value());
        self.chain(elementary::expm1(self.value()), slope, slope)
    }

    #[inline(always)]
    fn ln(self) -> Self {
        self.chain_relative(elementary::ln(self.value()), Self::Lanes::splat(1.0), Self::Lanes::splat(-1.0))
    }

    #[inline(always)]
    fn ln_1p(self) -> Self {
        let one = Self::Lanes::splat(1.0);
        (self + 1.0).chain_relative(elementary::ln_1p(self.value()), one, -one)
    }

    /// `F(self)`, compiled once for all callers.
    #[inline(always)]
    fn apply<F: Unary>(self) -> Self {
        if Self::HAS_DERIVATIVES {
            let jet = outlined::<F, _>(Jet::variable(self.value()));
            self.chain(jet.value, jet.gradient[0], jet.hessian[0][0])
        } else {
            Self::constant(outlined::<F, _>(self.value()))
        }
    }
}

/// A number that combines with data of type `X` without paying for derivatives that the data lack.
pub trait Over<X: Real>:
    Real<Lanes = X::Lanes> + Add<X, Output = Self> + Sub<X, Output = Self> + Mul<X, Output = Self>
{
    fn lift(x: X) -> Self;
}

impl<T: Real> Over<T> for T {
    #[inline(always)]
    fn lift(x: T) -> T {
        x
    }
}

impl<V: Lanes, const N: usize> Over<V> for Jet<V, N> {
    #[inline(always)]
    fn lift(x: V) -> Self {
        Self::constant(x)
    }
}
