//! The instruction sets. This is the one file that knows the SIMD crate.

use super::elementary::ROUNDER;
use super::{Lanes, Mask, Real};
use fearless_simd::prelude::*;
use std::ops::{Add, BitAnd, BitOr, Div, Mul, Neg, Not, Sub};
use std::sync::atomic::{AtomicU8, Ordering};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    /// SSE2 on x86-64 and NEON on AArch64.
    Baseline = 1,
    Avx2,
    Avx512,
}

static CURRENT: AtomicU8 = AtomicU8::new(0);

impl Level {
    const ALL: [Self; 3] = [Self::Baseline, Self::Avx2, Self::Avx512];

    pub fn name(self) -> &'static str {
        ["baseline", "avx2", "avx512"][self as usize - 1]
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|level| level.name() == name)
    }

    /// The levels that this CPU runs, narrowest first.
    pub fn available() -> impl Iterator<Item = Self> {
        Self::ALL.into_iter().filter(|&level| level <= Self::detect())
    }

    fn detect() -> Self {
        #[cfg(target_arch = "x86_64")]
        match fearless_simd::Level::new() {
            cpu if cpu.as_avx512().is_some() => return Self::Avx512,
            cpu if cpu.as_avx2().is_some() => return Self::Avx2,
            _ => {}
        }
        Self::Baseline
    }

    /// From now on, uses the widest level of this CPU that is not above `self`.
    pub fn cap(self) -> Self {
        let level = self.min(Self::detect());
        CURRENT.store(level as u8, Ordering::Relaxed);
        level
    }

    #[inline]
    pub fn current() -> Self {
        match CURRENT.load(Ordering::Relaxed) {
            0 => Self::Avx512.cap(),
            level => Self::ALL[level as usize - 1],
        }
    }
}

pub trait Backend: Simd {
    const HAS_TABLES: bool = false;

    fn token_of_level() -> Self;

    #[inline(always)]
    fn look_up(_bits: Wide<Self>, _table: &[f64; 16]) -> Wide<Self> {
        unreachable!("callers check HAS_TABLES")
    }

    #[inline(always)]
    fn cleared(value: Wide<Self>, mask: WideMask<Self>) -> Wide<Self> {
        value.except(mask, 0.0)
    }

    #[inline(always)]
    fn scale(value: Wide<Self>, n: Wide<Self>) -> Wide<Self> {
        let half = n.mul_add(Wide::splat(0.5), Wide::splat(ROUNDER)) - ROUNDER;
        value * Wide::power_of_two(half) * Wide::power_of_two(n - half)
    }
}

#[cfg(target_arch = "x86_64")]
mod target {
    use super::{Backend, Wide, WideMask};
    use crate::simd::{Lanes, Pair};
    use fearless_simd::{Avx2, Avx512, SimdInto, Sse2, f64x4, f64x8, mask64x4};
    use std::arch::x86_64::{
        _mm256_andnot_pd, _mm256_castsi256_pd, _mm512_castpd_si512, _mm512_permutex2var_pd, _mm512_scalef_pd,
    };

    pub type Baseline = Sse2;
    pub(crate) type Avx2Lanes = Wide<Avx2>;
    pub(crate) type Avx512Lanes = Wide<Avx512>;
    pub(crate) type Avx2Pairs = Pair<Avx2Lanes>;
    pub(crate) type Avx512Pairs = Pair<Avx512Lanes>;

    impl Backend for Sse2 {
        #[inline(always)]
        fn token_of_level() -> Self {
            // SAFETY: every x86-64 CPU has SSE2.
            unsafe { Self::assume_supported() }
        }
    }

    fearless_simd::kernel!(
        #[inline(always)]
        fn and_not(avx2: Avx2, mask: mask64x4<Avx2>, value: f64x4<Avx2>) -> f64x4<Avx2> {
            _mm256_andnot_pd(_mm256_castsi256_pd(mask.into()), value.into()).simd_into(avx2)
        }
    );

    impl Backend for Avx2 {
        #[inline(always)]
        fn cleared(value: Wide<Self>, mask: WideMask<Self>) -> Wide<Self> {
            Wide(and_not(Self::token_of_level(), mask.0, value.0))
        }

        #[inline(always)]
        fn token_of_level() -> Self {
            // SAFETY: only `with_lanes!` names `Avx2Lanes`, after `Level::current` has found AVX2.
            unsafe { Self::assume_supported() }
        }
    }

    fearless_simd::kernel!(
        #[inline(always)]
        fn scalef(avx512: Avx512, value: f64x8<Avx512>, n: f64x8<Avx512>) -> f64x8<Avx512> {
            _mm512_scalef_pd(value.into(), n.into()).simd_into(avx512)
        }
    );

    fearless_simd::kernel!(
        #[inline(always)]
        fn permute(
            avx512: Avx512,
            low: f64x8<Avx512>,
            bits: f64x8<Avx512>,
            high: f64x8<Avx512>,
        ) -> f64x8<Avx512> {
            _mm512_permutex2var_pd(low.into(), _mm512_castpd_si512(bits.into()), high.into())
                .simd_into(avx512)
        }
    );

    impl Backend for Avx512 {
        const HAS_TABLES: bool = true;

        #[inline(always)]
        fn look_up(bits: Wide<Self>, table: &[f64; 16]) -> Wide<Self> {
            Wide(permute(
                Self::token_of_level(),
                Wide::<Self>::load(table).0,
                bits.0,
                Wide::<Self>::load(&table[8..]).0,
            ))
        }

        #[inline(always)]
        fn token_of_level() -> Self {
            // SAFETY: only `with_lanes!` names `Avx512Lanes`, after `Level::current` has found AVX-512.
            unsafe { Self::assume_supported() }
        }

        #[inline(always)]
        fn scale(value: Wide<Self>, n: Wide<Self>) -> Wide<Self> {
            Wide(scalef(Self::token_of_level(), value.0, n.0))
        }
    }
}

#[cfg(target_arch = "aarch64")]
mod target {
    pub type Baseline = fearless_simd::Neon;

    impl super::Backend for Baseline {
        #[inline(always)]
        fn token_of_level() -> Self {
            fearless_simd::Level::baseline().as_neon().expect("AArch64 has NEON")
        }
    }
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
compile_error!("likeliest runs on x86-64 and AArch64");

#[cfg(target_arch = "x86_64")]
pub(crate) use target::{Avx2Lanes, Avx2Pairs, Avx512Lanes, Avx512Pairs};

/// Asks for the memory at `address` to be brought into the second-level cache. Any address will do.
#[inline(always)]
pub fn prefetch(address: usize) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch is a hint that cannot fault, and every x86-64 CPU has it.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T1>(std::ptr::without_provenance(address));
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

/// The baseline lanes. Scalar code uses lane 0 of these, so that each formula exists once.
pub type Scalar = Wide<target::Baseline>;

#[derive(Clone, Copy)]
pub struct Wide<S: Backend>(S::f64s);

#[derive(Clone, Copy)]
pub struct WideMask<S: Backend>(S::mask64s);

macro_rules! arithmetic {
    ($($trait:ident $method:ident),*) => {$(
        impl<S: Backend> $trait for Wide<S> {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self(self.0.$method(other.0))
            }
        }
        impl<S: Backend> $trait<f64> for Wide<S> {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: f64) -> Self {
                self.$method(Self::splat(other))
            }
        }
    )*};
}
arithmetic!(Add add, Sub sub, Mul mul, Div div);

impl<S: Backend> Neg for Wide<S> {
    type Output = Self;
    #[inline(always)]
    fn neg(self) -> Self {
        Self(-self.0)
    }
}

impl<S: Backend> BitAnd for WideMask<S> {
    type Output = Self;
    #[inline(always)]
    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl<S: Backend> BitOr for WideMask<S> {
    type Output = Self;
    #[inline(always)]
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl<S: Backend> Not for WideMask<S> {
    type Output = Self;
    #[inline(always)]
    fn not(self) -> Self {
        Self(!self.0)
    }
}

impl<S: Backend> Mask for WideMask<S> {
    #[inline(always)]
    fn any(self) -> bool {
        self.0.any_true()
    }
    #[inline(always)]
    fn all(self) -> bool {
        self.0.all_true()
    }
}

impl<S: Backend> Real for Wide<S> {
    type Lanes = Self;
    const HAS_DERIVATIVES: bool = false;

    #[inline(always)]
    fn splat(value: f64) -> Self {
        Self(S::f64s::splat(S::token_of_level(), value))
    }
    #[inline(always)]
    fn constant(value: Self) -> Self {
        value
    }
    #[inline(always)]
    fn value(self) -> Self {
        self
    }
    #[inline(always)]
    fn select(mask: WideMask<S>, if_true: Self, if_false: Self) -> Self {
        Self(mask.0.select(if_true.0, if_false.0))
    }
    #[inline(always)]
    fn mul_add(self, factor: Self, term: Self) -> Self {
        Self(self.0.mul_add(factor.0, term.0))
    }
    #[inline(always)]
    fn scaled(self, factor: Self) -> Self {
        self * factor
    }
    #[inline(always)]
    fn chain(self, value: Self, _first: Self, _second: Self) -> Self {
        value
    }
    #[inline(always)]
    fn size(self) -> Self {
        self.magnitude()
    }
}

const MANTISSA: u64 = (1 << 52) - 1;
const SQRT_HALF: u64 = std::f64::consts::FRAC_1_SQRT_2.to_bits();
const TWO_52: f64 = (1u64 << 52) as f64;

impl<S: Backend> Lanes for Wide<S> {
    type Mask = WideMask<S>;
    const WIDTH: usize = S::f64s::LEN;
    const HAS_TABLES: bool = S::HAS_TABLES;

    #[inline(always)]
    fn look_up(self, table: &[f64; 16]) -> Self {
        S::look_up(self, table)
    }
    // x86's instructions return their second operand if either is NaN, and NEON's do not.
    #[inline(always)]
    fn max(self, other: Self) -> Self {
        if cfg!(target_arch = "x86_64") {
            Self(self.0.max(other.0))
        } else {
            Self::select(other.lt(self), self, other)
        }
    }
    #[inline(always)]
    fn min(self, other: Self) -> Self {
        if cfg!(target_arch = "x86_64") {
            Self(self.0.min(other.0))
        } else {
            Self::select(self.lt(other), self, other)
        }
    }

    #[inline(always)]
    fn vectorize<R>(work: impl FnOnce() -> R) -> R {
        S::token_of_level().vectorize(work)
    }
    #[inline(always)]
    fn load(from: &[f64]) -> Self {
        Self(S::f64s::from_slice(S::token_of_level(), &from[..Self::WIDTH]))
    }
    #[inline(always)]
    fn store(self, to: &mut [f64]) {
        self.0.store_slice(&mut to[..Self::WIDTH]);
    }
    #[inline(always)]
    fn first(self) -> f64 {
        self.0[0]
    }
    #[inline(always)]
    fn sum(self) -> f64 {
        self.0.reduce_sum()
    }
    #[inline(always)]
    fn largest(self) -> f64 {
        self.0.reduce_max()
    }
    #[inline(always)]
    fn lt(self, other: Self) -> Self::Mask {
        WideMask(self.0.simd_lt(other.0))
    }
    #[inline(always)]
    fn le(self, other: Self) -> Self::Mask {
        WideMask(self.0.simd_le(other.0))
    }
    #[inline(always)]
    fn eq(self, other: Self) -> Self::Mask {
        WideMask(self.0.simd_eq(other.0))
    }
    #[inline(always)]
    fn interleave(self, other: Self) -> (Self, Self) {
        let (low, high) = self.0.interleave(other.0);
        (Self(low), Self(high))
    }
    #[inline(always)]
    fn cleared(self, mask: Self::Mask) -> Self {
        S::cleared(self, mask)
    }
    #[inline(always)]
    fn magnitude(self) -> Self {
        Self(self.0.abs())
    }
    #[inline(always)]
    fn floor(self) -> Self {
        Self(self.0.floor())
    }
    #[inline(always)]
    fn root(self) -> Self {
        Self(self.0.sqrt())
    }
    #[inline(always)]
    fn times_power_of_two(self, n: Self) -> Self {
        S::scale(self, n)
    }
    #[inline(always)]
    fn low_bits_as_exponent(self) -> Self {
        Self(S::f64s::from_bits(self.0.to_bits() << 52))
    }
    #[inline(always)]
    fn split_exponent(self) -> (Self, Self) {
        let shifted = self.0.to_bits() + (1f64.to_bits() - SQRT_HALF);
        let exponent = Self(S::f64s::from_bits((shifted >> 52) | TWO_52.to_bits())) - (TWO_52 + 1023.0);
        (Self(S::f64s::from_bits((shifted & MANTISSA) + SQRT_HALF)), exponent)
    }
}
