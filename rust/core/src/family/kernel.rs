//! The boundary where generics stop: solvers call a `Kernel` once for each block of rows.

use super::{Glance, Known, Spec, Starts, Theta, TwoRows};
use crate::data::Operand;
use crate::linalg::repeated;
use crate::simd::{Jet, Lanes};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

/// What is known about each row.
#[derive(Clone, Copy)]
pub enum Event<'a> {
    /// X = x.
    Equal,
    /// x is the point of a summary with this spread.
    Summarised([Operand<'a>; 2]),
    /// X ≤ x.
    AtMost,
    /// X > x.
    Above,
    /// x < X ≤ the operand.
    Between(Operand<'a>),
}

#[derive(Clone, Copy)]
pub struct Query<'a> {
    pub event: Event<'a>,
    pub x: Operand<'a>,
    pub params: &'a [Operand<'a>],
    pub len: usize,
}

/// The first two derivatives of a parameter along its solver coordinate.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Seed {
    pub first: f64,
    pub second: f64,
    /// If the coordinate is a row's linear predictor, the derivatives follow from this instead.
    pub link: Option<Link>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Link {
    Log,
    /// The log of a `Limit`, whose reciprocal kernels take.
    NegativeLog,
    Logit,
}

impl Seed {
    pub fn new(first: f64, second: f64) -> Self {
        Self { first, second, link: None }
    }
}

/// Where the derivative in parameter `i`, or in `i` and `j`, lies among the ten parts of a jet. The value is
/// first.
pub const fn jet_part(i: usize, j: Option<usize>) -> usize {
    match j {
        None => 1 + i,
        Some(j) if j <= i => 4 + i * (i + 1) / 2 + j,
        Some(j) => 4 + j * (j + 1) / 2 + i,
    }
}

/// A value with its gradient and its Hessian (square, row-major).
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Taylor {
    pub value: f64,
    pub gradient: Theta,
    pub hessian: SmallVec<f64, 9>,
}

impl Taylor {
    pub fn zero(size: usize) -> Self {
        Self { value: 0.0, gradient: repeated(0.0, size), hessian: repeated(0.0, size * size) }
    }

    /// The sum over the lanes, for `size` parameters.
    #[inline(always)]
    pub fn of_jet<V: Lanes, const N: usize>(jet: &Jet<V, N>, size: usize) -> Self {
        let mut taylor = Self { value: jet.value.sum(), ..Self::zero(size) };
        for i in 0..N {
            taylor.gradient[i] = jet.gradient[i].sum();
            for j in 0..=i {
                let entry = jet.hessian[i][j].sum();
                (taylor.hessian[i * size + j], taylor.hessian[j * size + i]) = (entry, entry);
            }
        }
        taylor
    }

    pub fn add(&mut self, factor: f64, other: &Self) {
        self.value += factor * other.value;
        self.gradient.iter_mut().zip(&other.gradient).for_each(|(a, b)| *a += factor * b);
        self.hessian.iter_mut().zip(&other.hessian).for_each(|(a, b)| *a += factor * b);
    }
}

/// ln f(x) = ln f(loc) − power · ln(1 + ((x − loc) / width)²).
pub struct Algebraic {
    pub loc: f64,
    pub width: f64,
    pub power: f64,
}

pub trait Kernel: Send + Sync {
    fn spec(&self) -> &Spec;

    /// The log-density or log-probability of each row.
    fn values(&self, query: &Query, out: &mut [f64]);

    /// Writes the x with a share `q` above it if `upper`, and otherwise below it. False without a closed
    /// form.
    fn quantiles(&self, _params: &[Operand], _q: Operand, _upper: bool, _out: &mut [f64]) -> bool {
        false
    }

    fn starts(&self, data: &Glance, known: &Known) -> Starts;

    fn two_rows(&self, _data: &Glance) -> Option<TwoRows> {
        None
    }

    /// The kernel's derivatives. Without them it is differenced numerically.
    fn calculus(&self) -> Option<&dyn Calculus> {
        None
    }

    /// Whether it runs a user's function, and so must stay on the calling thread.
    fn calls_user(&self) -> bool {
        self.calculus().is_none()
    }

    /// The summed log-density of exact rows, where that takes less than each row's own.
    fn sum(&self, _theta: &[f64], _x: &[f64]) -> Option<f64> {
        None
    }

    fn algebraic(&self, _theta: &[f64]) -> Option<Algebraic> {
        None
    }
}

pub trait Calculus: Sync {
    /// The weighted sum of `values`, differentiated along `seeds`.
    fn taylor(&self, query: &Query, seeds: &[Seed], weights: Option<&[f64]>) -> Taylor;

    /// The same sum within each lane, for parameters that hold one value for each lane. Each part of the jet
    /// takes `MAX_WIDTH` entries of `out`.
    fn by_lane(&self, query: &Query, seeds: &[Seed], weights: Option<&[f64]>, out: &mut [f64]);

    /// Each row's own weighted term. Each part of the jet takes a tenth of `out`, padded to whole vectors.
    fn by_row(&self, query: &Query, seeds: &[Seed], weights: Option<&[f64]>, out: &mut [f64]);

    /// The log-density and its two derivatives along a seed of x: the family as a prior.
    fn along_x(&self, theta: &[f64], x: f64, seed: Seed) -> [f64; 3];
}
