//! Lanes, run-time dispatch, vector elementary functions and jets.
//!
//! Every function that is generic over lanes must be `#[inline(always)]`, so that it is compiled inside
//! `with_lanes!` with that level's instructions. Closures need the attribute too.

pub(crate) mod backend;
mod elementary;
mod jet;
mod lanes;
mod pair;
mod real;
pub mod slices;

pub use backend::{Level, Scalar, prefetch};
pub use elementary::{exp_flushed, exp_normal, log_parts, polynomial};
pub use jet::Jet;
pub use lanes::{Lanes, MAX_WIDTH, Mask, MaskOf};
pub use pair::Pair;
pub use real::{Over, Real, Unary};

/// Evaluates `$body` with `$lanes` naming the widest vector type that is allowed on this CPU.
macro_rules! with_lanes {
    ($lanes:ident => $body:expr) => {
        $crate::simd::with_lanes!([Avx512Lanes, Avx2Lanes] $lanes => $body)
    };
    ([$avx512:ident, $avx2:ident] $lanes:ident => $body:expr) => {
        match $crate::simd::Level::current() {
            #[cfg(target_arch = "x86_64")]
            $crate::simd::Level::Avx512 => $crate::simd::with_lanes!(@$avx512, $lanes => $body),
            #[cfg(target_arch = "x86_64")]
            $crate::simd::Level::Avx2 => $crate::simd::with_lanes!(@$avx2, $lanes => $body),
            _ => $crate::simd::with_lanes!(@Scalar, $lanes => $body),
        }
    };
    (@$backend:ident, $lanes:ident => $body:expr) => {{
        type $lanes = $crate::simd::backend::$backend;
        <$lanes as $crate::simd::Lanes>::vectorize(
            #[inline(always)]
            || $body,
        )
    }};
}
pub(crate) use with_lanes;

/// As `with_lanes!`, with a `Pair` of those vectors. The baseline has too few registers for that.
macro_rules! with_pairs {
    ($lanes:ident => $body:expr) => {
        $crate::simd::with_lanes!([Avx512Pairs, Avx2Pairs] $lanes => $body)
    };
}
pub(crate) use with_pairs;

/// As `with_lanes!`, with `$width` the most vectors that a tile of four lines can span and stay in registers.
macro_rules! with_tiles {
    ($lanes:ident, $width:ident => $body:expr) => {
        $crate::simd::with_lanes!($lanes => {
            const $width: usize = if <$lanes as $crate::simd::Lanes>::WIDTH == 8 { 4 } else { 2 };
            $body
        })
    };
}
pub(crate) use with_tiles;
