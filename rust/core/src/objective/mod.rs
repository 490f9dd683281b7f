//! Data, a family and priors, as a function from parameters to a value, a gradient and a Hessian.

mod chart;
mod differences;
mod digest;
mod joint;
mod live;
mod model;
mod prior;
mod sample;
mod terms;
mod validate;

pub use chart::Chart;
pub use digest::{Digest, StandIn, answer};
pub use joint::Joint;
pub use model::{Model, Slot};
pub use prior::{Prior, PriorTerm};
pub use sample::{Sample, Scratch};
pub use terms::{Block, log_probabilities};
pub use validate::{Intake, LARGEST, Observed, check_weights};

use crate::family::Taylor;

/// One chart for each parameter; `None` for a parameter that is held still.
pub type Charts = smallvec::SmallVec<Option<Chart>, 4>;

pub trait Likelihood: Sync {
    fn value(&self, theta: &[f64]) -> f64;

    /// The value and its derivatives in the charts' coordinates.
    fn taylor(&self, theta: &[f64], charts: &[Option<Chart>]) -> Taylor;

    /// The length that is one step of a linear chart for parameter `index`.
    fn unit(&self, theta: &[f64], index: usize) -> f64;

    /// The summed weight of the rows.
    fn weight(&self) -> f64;

    /// The relative error of the Hessian.
    fn precision(&self) -> f64;
}
