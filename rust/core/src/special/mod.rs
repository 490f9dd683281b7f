//! Special functions, written over `Real` so that they vectorise and differentiate.

mod gamma;
mod incomplete;
mod logs;
mod normal;

pub use gamma::{HALF_LN_TAU, factorial_excess, ln_gamma, ln_gammas, stirling_error};
pub use incomplete::{BetaSide, beta_fraction, log_beta_tail, log_gamma_tail};
pub use logs::{
    complement_where, deviance, from_log_hazard, log1mexp, log1p_over, log1pmx, softplus, times_log,
};
pub use normal::log_normal_sf;
