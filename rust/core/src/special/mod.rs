//! Special functions, written over `Real` so that they vectorise and differentiate.

mod angles;
mod bessel;
mod gamma;
mod incomplete;
mod logs;
mod normal;

pub use angles::{arctangent, of_half_angle, sine, versine};
pub use bessel::log_scaled_bessel;
pub use gamma::{
    HALF_LN_TAU, factorial_excess, ln_gamma, ln_gammas, log_factorial_bend, stirling_error,
    stirling_error_and_pull,
};
pub use incomplete::{BetaSide, beta_fraction, log_beta_tail, log_gamma_tail};
pub use logs::{
    complement_where, deviance, deviance_and_log, from_log_hazard, hazard_at, log1mexp, log1p_over, log1pmx,
    softplus, times_log,
};
pub use normal::{log_normal_sf, normal_quantile};
