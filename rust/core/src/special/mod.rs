//! Special functions, written over `Real` so that they vectorise and differentiate.

mod angles;
mod gamma;
mod incomplete;
mod logs;
mod normal;

pub use angles::{arctangent, of_half_angle, sine};
pub use gamma::{HALF_LN_TAU, factorial_excess, ln_gamma, ln_gammas, stirling_error};
pub use incomplete::{BetaSide, beta_fraction, log_beta_tail, log_gamma_tail};
pub use logs::{
    complement_where, deviance, from_log_hazard, hazard_at, log1mexp, log1p_over, log1pmx, softplus,
    times_log,
};
pub use normal::{log_normal_sf, normal_quantile};
