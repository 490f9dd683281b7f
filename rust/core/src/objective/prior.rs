//! A prior on one scalar parameter: a family's own kernel, evaluated at the parameter.

use super::{Chart, differences};
use crate::data::Operand;
use crate::family::{self, Event, Kernel, Query, Theta};
use smallvec::SmallVec;
use std::sync::Arc;

pub struct PriorTerm {
    pub kernel: Arc<dyn Kernel>,
    pub theta: Theta,
    /// The log of the term's share in a mixture, less the log of any mass that truncation keeps.
    pub log_weight: f64,
    /// The term is zero outside these.
    pub ends: [f64; 2],
}

pub struct Prior {
    pub terms: Vec<PriorTerm>,
    /// A typical value of each term, from which a search may start.
    pub anchors: Vec<f64>,
}

impl PriorTerm {
    fn log_density(&self, x: f64) -> f64 {
        let params: SmallVec<Operand, 4> = self.theta.iter().map(|&value| Operand::Shared(value)).collect();
        let mut out = [f64::NEG_INFINITY];
        if self.ends[0] <= x && x <= self.ends[1] {
            self.kernel.values(
                &Query { event: Event::Equal, x: Operand::Shared(x), params: &params, len: 1 },
                &mut out,
            );
        }
        out[0] + self.log_weight
    }

    fn along(&self, x: f64, chart: &Chart) -> [f64; 3] {
        match self.kernel.calculus() {
            Some(calculus) if self.ends[0] <= x && x <= self.ends[1] => {
                let [value, first, second] = calculus.along_x(&self.theta, x, chart.seed());
                [value + self.log_weight, first, second]
            }
            _ => {
                let taylor = differences::taylor(|x| self.log_density(x[0]), &[x], &[Some(*chart)], 1.0);
                [taylor.value, taylor.gradient[0], taylor.hessian[0]]
            }
        }
    }
}

impl Prior {
    /// A built-in family as a prior, with its mode near `anchor`.
    pub fn builtin(name: &str, theta: &[f64], anchor: f64) -> Arc<Self> {
        Self::builtin_within(name, theta, anchor, [f64::NEG_INFINITY, f64::INFINITY])
    }

    /// The same, cut to `ends` without being normalised again.
    pub fn builtin_within(name: &str, theta: &[f64], anchor: f64, ends: [f64; 2]) -> Arc<Self> {
        let kernel = family::named(name, "").expect("a built-in family");
        let [low, high] = kernel.spec().support.ends();
        let term = PriorTerm {
            ends: [low.max(ends[0]), high.min(ends[1])],
            kernel,
            theta: theta.into(),
            log_weight: 0.0,
        };
        Arc::new(Self { terms: vec![term], anchors: vec![anchor] })
    }

    pub fn log_density(&self, x: f64) -> f64 {
        match &self.terms[..] {
            [term] => term.log_density(x),
            terms => crate::logspace::logsumexp_of(
                &terms.iter().map(|term| term.log_density(x)).collect::<Theta>(),
            ),
        }
    }

    /// The log-density at `x` and its two derivatives in the chart's coordinate.
    pub fn along(&self, x: f64, chart: &Chart) -> [f64; 3] {
        if let [term] = &self.terms[..] {
            return term.along(x, chart);
        }
        let (value, mut first, mut moment) = (self.log_density(x), 0.0, 0.0);
        for [log, slope, curve] in self.terms.iter().map(|term| term.along(x, chart)) {
            let share = (log - value).exp();
            if share > 0.0 {
                (first, moment) = (first + share * slope, moment + share * (curve + slope * slope));
            }
        }
        [value, first, moment - first * first]
    }

    pub fn ends(&self) -> [f64; 2] {
        let widen = |[low, high]: [f64; 2], term: &PriorTerm| [low.min(term.ends[0]), high.max(term.ends[1])];
        self.terms.iter().fold([f64::INFINITY, f64::NEG_INFINITY], widen)
    }

    /// The points at which the density has a corner or a step.
    pub fn kinks(&self) -> impl Iterator<Item = f64> {
        let [low, high] = self.ends();
        let of_term = |term: &PriorTerm| {
            let cusp =
                term.kernel.spec().position(|kind| kind == family::Kind::Cusp).map(|at| term.theta[at]);
            term.ends.into_iter().chain(cusp)
        };
        self.terms.iter().flat_map(of_term).filter(move |&x| low < x && x < high)
    }
}
