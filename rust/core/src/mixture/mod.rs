//! Models of several columns or several components, fitted by EM.
//!
//! A model is k weighted components, each a product of factors over columns. A vector family on its own is
//! the case k = 1. All parameters live in one flat vector θ, which starts with the weights.

mod block;
mod categorical;
mod classes;
mod compositional;
mod digest;
mod dirichlet;
mod edges;
mod em;
mod fit;
mod gaussian;
mod group;
mod pass;
mod rows;
mod scalar;
mod search;
mod seeding;
mod simplex;
mod stages;
mod strata;
mod uncertainty;
mod weak;

pub use categorical::{Categoricals, Shares};
pub use classes::{fit_classes, fit_classes_unchecked, fit_strips};
pub use compositional::{Composition, Compositionals};
pub use digest::{Digest, answer};
pub use fit::{Fitted, Settings, em_step, fit, fit_unchecked, grid};
pub use gaussian::{CovariancePrior, Gaussian, Gaussians, MeanPrior, Structure};
pub use group::{Group, Member, Slot};
pub use pass::{Output, Terms};
pub use rows::Rows;
pub use scalar::Scalars;
pub use simplex::DirichletPrior;
pub use uncertainty::{Covariance, covariance, standard_errors};
pub use weak::regularized;

use std::sync::Arc;

#[derive(Clone)]
pub struct Mixture {
    pub k: usize,
    pub weights: Slot<DirichletPrior>,
    pub groups: Vec<Arc<dyn Group>>,
    /// θ with the known values in place.
    pub template: Vec<f64>,
}

impl Mixture {
    pub fn take(&self, rows: &[usize]) -> Self {
        let groups =
            self.groups.iter().map(|group| group.take(rows).unwrap_or_else(|| group.clone())).collect();
        Self { groups, ..self.clone() }
    }

    pub fn log_prior(&self, theta: &[f64]) -> f64 {
        self.weights.log_prior(&theta[..self.k])
            + self.groups.iter().map(|group| group.log_prior(theta)).sum::<f64>()
    }

    /// θ and the log-likelihood, if one pass gives both.
    fn closed_form(&self, rows: &Rows) -> Option<(Vec<f64>, f64)> {
        let ([group], 1, None) = (&self.groups[..], self.k, rows.beyond) else { return None };
        (!rows.overall().has_nan).then(|| group.closed_form(self, rows))?
    }

    fn needs_rows(&self) -> bool {
        self.groups.iter().any(|group| group.needs_rows())
    }

    fn has_edges(&self) -> bool {
        self.k > 1 || self.groups.iter().any(|group| group.has_edges())
    }

    /// Runs `work` on the calling thread alone if the model calls back into a user's code.
    pub fn confined<R>(&self, work: impl FnOnce() -> R) -> R {
        if self.groups.iter().any(|group| group.calls_user()) {
            crate::parallel::serially(work)
        } else {
            work()
        }
    }
}
