//! From a linear predictor to its parameter.

use crate::simd::Lanes;

#[inline(always)]
pub fn exp<V: Lanes>([eta, ..]: [V; 4]) -> V {
    eta.exp()
}

#[inline(always)]
pub fn logistic<V: Lanes>([eta, ..]: [V; 4]) -> V {
    let small = (-eta.magnitude()).exp();
    small.except(eta.above(0.0), 1.0) / (small + 1.0)
}
