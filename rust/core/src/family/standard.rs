//! The part that location-scale families share.

use crate::simd::{Over, Real};

#[derive(Clone, Copy)]
pub struct Standard<T> {
    pub loc: T,
    pub inverse_scale: T,
    pub log_scale: T,
}

impl<T: Real> Standard<T> {
    #[inline(always)]
    pub fn new(loc: T, scale: T) -> Self {
        Self { loc, inverse_scale: scale.recip(), log_scale: scale.ln() }
    }

    /// (x − loc) / scale.
    #[inline(always)]
    pub fn z<X: Real>(&self, x: X) -> T
    where
        T: Over<X>,
    {
        (self.loc - x) * -self.inverse_scale
    }
}
