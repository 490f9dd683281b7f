//! The one-dimensional families. Each writes its density once; `compiled` turns it into loops over blocks.

mod blend;
mod compiled;
mod glance;
mod kernel;
mod spec;
mod standard;

mod bernoulli;
mod beta;
mod beta_binomial;
mod binomial;
mod cauchy;
mod constant;
mod exponential;
mod gamma;
mod generalized_pareto;
mod geometric;
mod gev;
mod gumbel;
mod inverse_gamma;
mod laplace;
mod log_normal;
mod logistic;
mod negative_binomial;
mod normal;
mod pareto;
mod poisson;
mod rayleigh;
mod student_t;
mod uniform;
mod von_mises;
mod weibull;

pub use blend::Blend;
pub use glance::{Glance, Known, Starts, TwoRows};
pub use kernel::{Algebraic, Calculus, Event, Kernel, Link, Query, Seed, Taylor, jet_part};
pub use spec::{Domain, Kind, Param, Spec, Support};

use crate::data::Statistic;
use crate::simd::{Lanes, Over, Real};
use compiled::compile;
use std::sync::Arc;

/// One value for each parameter.
pub type Theta = smallvec::SmallVec<f64, 4>;

/// The family called `name`. `variant` names the alternative parameter in use, where there is a choice.
pub fn named(name: &str, variant: &str) -> Option<Arc<dyn Kernel>> {
    Some(match name {
        "Bernoulli" => compile(bernoulli::Bernoulli),
        "Beta" => compile(beta::Beta),
        "BetaBinomial" => compile(beta_binomial::BetaBinomial),
        "Binomial" => compile(binomial::Binomial),
        "Cauchy" => compile(cauchy::Cauchy),
        "Constant" => compile(constant::Constant),
        "Exponential" => compile(exponential::Exponential { by_scale: variant == "scale" }),
        "GEV" => compile(gev::Gev),
        "Gamma" => compile(gamma::Gamma::by(variant)),
        "GeneralizedPareto" => compile(generalized_pareto::GeneralizedPareto),
        "Geometric" => compile(geometric::Geometric),
        "Gumbel" => compile(gumbel::Gumbel),
        "InverseGamma" => compile(inverse_gamma::InverseGamma),
        "Laplace" => compile(laplace::Laplace),
        "LogNormal" => compile(log_normal::LogNormal),
        "Logistic" => compile(logistic::Logistic),
        "NegativeBinomial" => compile(negative_binomial::NegativeBinomial),
        "Normal" => compile(normal::Normal { by_variance: variant == "var" }),
        "Pareto" => compile(pareto::Pareto),
        "Poisson" => compile(poisson::Poisson),
        "Rayleigh" => compile(rayleigh::Rayleigh),
        "StudentT" => compile(student_t::StudentT),
        "Uniform" => compile(uniform::Uniform),
        "VonMises" => compile(von_mises::VonMises),
        "Weibull" => compile(weibull::Weibull),
        _ => return None,
    })
}

/// A family whose first `N` parameters can be estimated. Any others, such as a count of trials, are known.
///
/// The generic methods must be `#[inline(always)]`. They need not handle an x outside `SUPPORT`.
trait Family<const N: usize>: Send + Sync + 'static {
    const NAME: &'static str;
    const SUPPORT: Support;
    const STATISTIC: Option<Statistic> = None;
    /// Whether far rows lose their pull, so that the location can have a mode at each cluster.
    const REDESCENDING: bool = false;

    /// Whatever the density needs that depends on the parameters alone.
    type Prepared<T: Real>;

    fn params(&self) -> Vec<(&'static str, Kind)>;

    /// A parameter of kind `Limit` arrives as its reciprocal.
    fn prepare<T: Real>(&self, theta: [T; 3]) -> Self::Prepared<T>;

    fn log_density<X: Real, T: Over<X>>(p: &Self::Prepared<T>, x: X) -> T;

    /// ln P(X > x) if `upper`, and otherwise ln P(X ≤ x).
    fn log_tail<V: Lanes, T: Over<V>>(p: &Self::Prepared<T>, x: V, upper: bool) -> T;

    /// How far the mean log-density of a summary with this `spread` lies below the log-density at its point.
    #[inline(always)]
    fn spread_cost<T: Real>(_p: &Self::Prepared<T>, _x: T::Lanes, _spread: [T::Lanes; 2]) -> T {
        T::splat(0.0)
    }

    /// The x with a share q above it if `upper`, and otherwise below it, where that has a closed form.
    #[inline(always)]
    fn quantile<V: Lanes>(&self, _theta: [V; 3], _q: V, _upper: bool) -> Option<V> {
        None
    }

    fn starts(&self, data: &Glance, known: &Known) -> Starts;

    /// Two weighted rows with the same likelihood as all of them, for a family that has such rows.
    fn two_rows(&self, _data: &Glance) -> Option<TwoRows> {
        None
    }

    /// The summed log-density of at most `BLOCK` rows, where that takes less than each row's own.
    fn sum(&self, _theta: &[f64], _x: &[f64]) -> Option<f64> {
        None
    }

    /// The density's form, if it is a power of 1 + z². Grids then multiply rows instead of adding logarithms.
    fn algebraic(&self, _theta: &[f64]) -> Option<Algebraic> {
        None
    }
}

/// What every family's file needs.
mod prelude {
    pub(super) use super::standard::Standard;
    pub(super) use super::{Family, Glance, Kind, Known, Starts, Support, TwoRows};
    pub(super) use crate::data::Statistic;
    pub(super) use crate::simd::slices::map_lanes;
    pub(super) use crate::simd::{Lanes, Mask, Over, Real};
    pub(super) use crate::special::*;
    pub(super) const NEVER: f64 = f64::NEG_INFINITY;
}
