//! Regression: families whose parameters are linear in predictors, through a link.

mod basis;
mod coordinates;
mod design;
mod dual;
mod fit;
mod lad;
mod model;
mod newton;
mod objective;
mod pass;
mod refusals;
mod response;
mod solution;
mod solver;
mod squares;
mod starts;
mod step;

pub use fit::{Settings, fit};
pub use model::{Data, Feature, Predictor, Regression, Term};
pub use pass::{answer, predict};
pub use solution::Solution;
