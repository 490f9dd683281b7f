//! Empirical Bayes: the conjugate prior under which the groups' totals are likeliest.
//!
//! Each prior's concentration is a `Limit`, so complete pooling is an edge that the solver can reach.

use crate::error::{Error, Result};
use crate::family::{Kind, Seed, Taylor, Theta};
use crate::objective::{Chart, Likelihood, Prior};
use crate::parallel;
use crate::simd::slices::weighted_sum;
use crate::simd::{Jet, Lanes, Real, with_lanes};
use crate::solve::{Halt, Options, Problem, Unknown, attempt};
use crate::special::{log1p_over, stirling_error};
use std::sync::Arc;

/// What the groups say, with one entry for each in every slice. θ starts with the concentration.
pub enum Evidence<'a> {
    /// Counts in each category, and then their totals, under Dirichlet(α). θ is c and then w, with α = c w.
    Counts(Vec<&'a [f64]>),
    /// Events and exposures under a Gamma. θ is its shape, its mean (unless its `rate` is known) and one that
    /// is unused.
    Events { counts: &'a [f64], exposures: &'a [f64], rate: Option<f64> },
    /// Means with variances σ² / size under a Normal. θ is its precision, its mean and σ, about which the
    /// groups have `within`: their degrees of freedom and their summed squares.
    Means { means: &'a [f64], sizes: &'a [f64], within: [f64; 2] },
}

#[derive(Clone, Copy)]
enum Term {
    Count,
    Events(Option<f64>),
    Mean,
}

/// ln Γ(a + n) − ln Γ(a) − n ln a for a = 1 / x, which is zero at x = 0.
#[inline(always)]
fn log_rising<V: Lanes>(x: Jet<V, 3>, n: V) -> Jet<V, 3> {
    let (reach, growth) = (x * n, x * n + 1.0);
    (log1p_over(reach, growth.value) - 1.0) * n + reach.ln_1p() * (n - 0.5) + stirling_error(x / growth)
        - stirling_error(x)
}

impl Term {
    /// `x` is the reciprocal of the concentration.
    #[inline(always)]
    fn at<V: Lanes>(self, [x, centre, sigma]: [Jet<V, 3>; 3], a: V, b: V) -> Jet<V, 3> {
        let (x, centre) = match self {
            Self::Mean => {
                let variance = x + sigma.square() * b.recip();
                return (variance.ln() + (centre - a).square() / variance) * -0.5;
            }
            Self::Count => (x / centre, centre),
            Self::Events(Some(rate)) => (x, (x * rate).recip()),
            Self::Events(None) => (x, centre),
        };
        let term = centre.ln() * a + log_rising(x, a);
        let Self::Events(_) = self else { return term };
        let (expected, reach) = (centre * b, x * centre * b);
        term - expected * log1p_over(reach, reach.value + 1.0) - reach.ln_1p() * a
    }

    /// The sum over the groups, in three variables.
    fn sum(self, phi: [f64; 3], seeds: [Seed; 3], a: &[f64], b: &[f64]) -> Taylor {
        let sum = |range: std::ops::Range<usize>| {
            let (a, b) = (&a[range.clone()], &b[range]);
            with_lanes!(V => {
                let (mut theta, mut sum) = ([Jet::<V, 3>::splat(0.0); 3], Jet::<V, 3>::splat(0.0));
                for i in 0..3 {
                    theta[i] = Jet::seeded(V::splat(phi[i]), i, V::splat(seeds[i].first), V::splat(seeds[i].second));
                }
                for at in (0..a.len()).step_by(V::WIDTH) {
                    let present = V::load_or(&[1.0; 8][..V::WIDTH.min(a.len() - at)], 0, 0.0);
                    sum = sum.plus_weighted(self.at(theta, V::load_or(a, at, a[0]), V::load_or(b, at, b[0])), present);
                }
                Taylor::of_jet(&sum, 3)
            })
        };
        parallel::reduce(a.len(), parallel::span(60, 8), sum, |all, part| all.add(1.0, &part))
    }
}

struct Marginal<'a> {
    evidence: Evidence<'a>,
    /// The reciprocal concentration at which the prior spreads the groups about as much as chance does.
    shift: f64,
    weight: f64,
}

impl Likelihood for Marginal<'_> {
    fn value(&self, theta: &[f64]) -> f64 {
        self.taylor(theta, &vec![None; theta.len()]).value
    }

    fn taylor(&self, theta: &[f64], charts: &[Option<Chart>]) -> Taylor {
        let (size, x, still) = (theta.len(), 1.0 / theta[0], Seed::default());
        let seed = |index: usize| charts[index].map_or(still, |chart| chart.kernel_seed());
        match &self.evidence {
            Evidence::Events { counts, exposures, rate } => {
                Term::Events(*rate).sum([x, theta[1], 1.0], [seed(0), seed(1), still], counts, exposures)
            }
            Evidence::Means { means, sizes, within: [freedom, squares] } => {
                let mut sum =
                    Term::Mean.sum([x, theta[1], theta[2]], [seed(0), seed(1), seed(2)], means, sizes);
                if *freedom > 0.0 {
                    let scaled = squares / theta[2] / theta[2];
                    sum.value -= freedom * theta[2].ln() + 0.5 * scaled;
                    sum.gradient[2] += scaled - freedom;
                    sum.hessian[8] -= 2.0 * scaled;
                }
                sum
            }
            Evidence::Counts(columns) => {
                let (mut sum, plain) = (Taylor::zero(size), Seed { first: 1.0, ..still });
                // Each category's term depends on its own w, and that of the totals on Σ w.
                for (k, counts) in columns.iter().enumerate() {
                    let (sign, shares) = if k + 1 < size { (1.0, k + 1..k + 2) } else { (-1.0, 1..size) };
                    let own = Term::Count.sum(
                        [x, theta[shares.clone()].iter().sum(), 1.0],
                        [seed(0), plain, still],
                        counts,
                        counts,
                    );
                    sum.value += sign * own.value;
                    sum.gradient[0] += sign * own.gradient[0];
                    sum.hessian[0] += sign * own.hessian[0];
                    for i in shares.clone() {
                        let slope = sign * seed(i).first;
                        sum.gradient[i] += slope * own.gradient[1];
                        sum.hessian[i * size] += slope * own.hessian[1];
                        sum.hessian[i] = sum.hessian[i * size];
                        sum.hessian[i * size + i] += sign * seed(i).second * own.gradient[1];
                        shares.clone().for_each(|j| {
                            sum.hessian[i * size + j] += slope * seed(j).first * own.hessian[4]
                        });
                    }
                }
                sum
            }
        }
    }

    fn unit(&self, theta: &[f64], index: usize) -> f64 {
        if index == 0 { self.shift } else { (self.shift + 1.0 / theta[0]).sqrt() }
    }

    fn weight(&self) -> f64 {
        self.weight
    }

    fn precision(&self) -> f64 {
        1e-13
    }
}

/// The best θ from `start`, with the entries that are not `free` held. Only σ may have a prior.
pub fn learn_prior(
    evidence: Evidence,
    start: &[f64],
    free: &[bool],
    sigma_prior: Option<Arc<Prior>>,
) -> Result<Theta> {
    let mean = |values: &[f64]| weighted_sum(values, None) / values.len() as f64;
    let (shift, weight, kind) = match &evidence {
        Evidence::Counts(columns) => {
            let totals = columns[columns.len() - 1];
            (start[1..].iter().sum::<f64>() / mean(totals), weighted_sum(totals, None), Kind::Scale)
        }
        Evidence::Events { counts, .. } => {
            (1.0 / (1.0 + mean(counts)), counts.len() as f64 + weighted_sum(counts, None), Kind::Scale)
        }
        Evidence::Means { sizes, within, .. } => {
            (start[2] * start[2] / mean(sizes), sizes.len() as f64 + within[0], Kind::Location)
        }
    };
    let unknown = |index: usize| {
        let kind = [Kind::Limit, kind].get(index).copied().unwrap_or(Kind::Scale);
        let bounds = if free[index] { kind.domain().ends } else { [start[index]; 2] };
        Unknown {
            kind,
            bounds,
            prior: sigma_prior.clone().filter(|_| index == 2),
            kinks: None,
            is_jagged: false,
        }
    };
    let marginal = Marginal { evidence, shift, weight };
    let problem = Problem { likelihood: &marginal, unknowns: (0..start.len()).map(unknown).collect() };
    let from = |problem: &Problem, concentration: f64| {
        let mut theta = Theta::from(start);
        theta[0] = concentration;
        attempt(problem, &theta, &Options::default())
    };
    // Complete pooling can be a maximum beside a better one, and it wins any tie.
    let mut best = from(&problem.confined(0, [if free[0] { f64::INFINITY } else { start[0] }; 2]), start[0]);
    for concentration in [start[0], 1.0 / shift].into_iter().filter(|_| free[0]) {
        let climb = from(&problem, concentration);
        if climb.value().is_finite() && !(climb.value() <= best.value() + 10.0 * problem.noise(best.value()))
        {
            best = climb;
        }
    }
    match best.halt {
        Halt::Maximum => Ok(best.theta),
        Halt::Stalled => Err(Error::Convergence { message: "the search for the prior stalled".into(), last: best.theta.to_vec() }),
        _ => Err(Error::NoEstimate(
            "the prior has no estimate: the marginal likelihood keeps rising or is flat, as it is when no group varies within itself. Give one of the prior's parameters a value".into(),
        )),
    }
}
