//! Maximises the objective of a one-dimensional family, and maps it on grids and profiles.

pub mod conjugate;
mod direct;
mod fit;
mod grid;
mod kinks;
mod newton;
mod problem;
mod profile;
mod quantile;
mod regularize;
mod search;
mod starts;
mod trust_region;
mod warm;

pub use fit::{Estimate, Options, Status, fit, fit_each};
pub use grid::grid;
pub use newton::{Climb, FINAL_STEP, Halt, WEAK_CURVATURE};
pub use problem::{Problem, Unknown};
pub use profile::{profile_end, profile_interval};
pub use quantile::{first_reaching, quantiles};
pub use regularize::{inner_estimate, regularized, rough_estimate};
pub use search::{among_corners, attempt, best_of};
pub use starts::{family_starts, has_several_locations, repaired, rivals_of, with_rivals};
pub use trust_region::information;
