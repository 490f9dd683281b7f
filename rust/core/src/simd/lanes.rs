//! What a vector of doubles can do, whatever its width.

use super::Real;
use super::elementary::BIASED_ROUNDER;
use std::hint::black_box;
use std::ops::{BitAnd, BitOr, Not};

/// The widest register, and the widest `Pair`, in doubles.
const REGISTER: usize = 8;
pub const MAX_WIDTH: usize = 2 * REGISTER;

pub trait Mask: Copy + BitAnd<Output = Self> + BitOr<Output = Self> + Not<Output = Self> {
    fn any(self) -> bool;
    fn all(self) -> bool;
}

pub type MaskOf<T> = <<T as Real>::Lanes as Lanes>::Mask;

pub trait Lanes: Real<Lanes = Self> {
    type Mask: Mask;
    const WIDTH: usize;
    /// Whether `look_up` is a single instruction.
    const HAS_TABLES: bool;

    /// Runs `work` in a function compiled for this instruction set.
    fn vectorize<R>(work: impl FnOnce() -> R) -> R;

    /// The first `WIDTH` values.
    fn load(from: &[f64]) -> Self;
    fn store(self, to: &mut [f64]);
    fn first(self) -> f64;
    fn sum(self) -> f64;
    fn largest(self) -> f64;

    fn lt(self, other: Self) -> Self::Mask;
    fn le(self, other: Self) -> Self::Mask;
    fn eq(self, other: Self) -> Self::Mask;

    /// The lanes of the two in turn: the first halves, and then the second halves.
    fn interleave(self, other: Self) -> (Self, Self);

    /// Zero in the lanes of `mask`, which is cheaper than a `select`.
    fn cleared(self, mask: Self::Mask) -> Self;

    fn magnitude(self) -> Self;
    fn floor(self) -> Self;
    fn root(self) -> Self;

    /// The entries that the lowest four bits of each lane select. Only for lanes that `HAS_TABLES`.
    fn look_up(self, table: &[f64; 16]) -> Self;

    /// `self · 2ⁿ` for `|n| ≤ 2000`, with gradual underflow. `n` is whole or, with `HAS_TABLES`, rounded
    /// down.
    fn times_power_of_two(self, n: Self) -> Self;
    /// The power of two whose biased exponent is each lane's lowest bits.
    fn low_bits_as_exponent(self) -> Self;
    /// `(m, e)` with `self = m · 2ᵉ` and `√½ ≤ m < √2`, for positive normal numbers.
    fn split_exponent(self) -> (Self, Self);

    /// `2ⁿ` for whole `n` in the range of normal numbers.
    #[inline(always)]
    fn power_of_two(n: Self) -> Self {
        (n + BIASED_ROUNDER).low_bits_as_exponent()
    }

    /// Up to `WIDTH` values from position `at`, with `fill` in the lanes past the end.
    #[inline(always)]
    fn load_or(from: &[f64], at: usize, fill: f64) -> Self {
        match from.get(at..at + Self::WIDTH) {
            Some(whole) => Self::load(whole),
            // Hidden from the optimiser, which would otherwise prepare this buffer for whole vectors too.
            None => Self::load(black_box(&padded(&from[black_box(at)..], fill))),
        }
    }

    /// Stores at position `at` as many lanes as fit.
    #[inline(always)]
    fn store_at(self, to: &mut [f64], at: usize) {
        match to.get_mut(at..at + Self::WIDTH) {
            Some(whole) => self.store(whole),
            None => {
                let mut lanes = [0.0; REGISTER];
                self.store(&mut lanes);
                for (slot, lane) in to[black_box(at)..].iter_mut().zip(lanes) {
                    *slot = lane;
                }
            }
        }
    }

    /// The larger of the two; `other` if either is NaN.
    fn max(self, other: Self) -> Self;

    /// The smaller of the two; `other` if either is NaN.
    fn min(self, other: Self) -> Self;

    #[inline(always)]
    fn is_nan(self) -> Self::Mask {
        !self.eq(self)
    }

    #[inline(always)]
    fn is_finite(self) -> Self::Mask {
        self.magnitude().below(f64::INFINITY)
    }
}

/// Written without a call, which would make the surrounding loop spill its registers.
#[inline(always)]
fn padded(tail: &[f64], fill: f64) -> [f64; REGISTER] {
    let mut lanes = [fill; REGISTER];
    for i in 0..REGISTER {
        lanes[i] = *tail.get(i).unwrap_or(&fill);
    }
    lanes
}
