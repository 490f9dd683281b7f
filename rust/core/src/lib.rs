//! Likelihood kernels and solvers. Each group of modules uses only the groups before it.

pub mod error;
pub mod parallel;
pub mod simd;

pub mod linalg;
pub mod random;
pub mod remote;
pub mod special;

pub mod data;

pub mod family;
pub mod formulas;
pub mod logspace;

pub mod objective;

pub mod solve;

pub mod linear;
pub mod mixture;

pub mod groups;
