//! A fitted regression: its outcome, its covariance and its profiles.

use super::design::Basis;
use super::fit::{Settings, fit};
use super::newton::{Ascent, End, MOST_ACTIVE};
use super::objective::{Local, Objective, Point};
use super::pass::{Question, Task, pass};
use super::{Data, Regression, Term, lad};
use crate::data::Extent;
use crate::error::{Error, Result, show};
use crate::family::{Kind, Starts, Taylor, Theta};
use crate::linalg::{invert, submatrix};
use crate::objective::{Chart, Likelihood};
use crate::solve::{Problem, Status, Unknown, profile_end};
use std::sync::{Mutex, PoisonError};

pub struct Solution<'a> {
    /// With any weak priors in place.
    pub regression: Regression<'a>,
    /// Each output's coefficients, with its intercept last.
    pub raw: Vec<f64>,
    pub theta: Theta,
    pub status: Status,
    pub loglik: f64,
    pub logprior: f64,
    pub weight: f64,
    pub trace: Vec<f64>,
    bases: Vec<Basis>,
    /// The Hessian at the estimate, if the search left one that covers every free coordinate.
    local: Option<Local>,
    extent: Extent,
}

/// Subtracts the mean over the classes from each term that has no prior. `values` are by term, or else by
/// line.
fn balance(regression: &Regression, values: &mut [f64], order: impl Iterator<Item = usize>) {
    let (classes, terms) = (regression.classes, &regression.predictors[0].terms);
    for (at, _) in order.enumerate().filter(|&(_, term)| classes > 1 && terms[term].roughness() == 0) {
        let mean = values[at..].iter().step_by(terms.len()).sum::<f64>() / classes as f64;
        values[at..].iter_mut().step_by(terms.len()).for_each(|value| *value -= mean);
    }
}

/// Which coordinates have a standard error: those that are on no corner, bound or edge.
fn has_errors(objective: &Objective, point: &Point) -> Vec<bool> {
    let mut is_free: Vec<bool> =
        objective.limits(point).iter().map(|limits| limits.stops().all(|stop| stop != 0.0)).collect();
    objective
        .outputs()
        .filter(|output| objective.regression.kind(output.0).is_support_end())
        .for_each(|output| is_free[output.2].fill(false));
    is_free
}

impl<'a> Solution<'a> {
    pub(super) fn new(
        regression: Regression<'a>,
        objective: &Objective,
        ascent: Ascent,
        mut raw: Vec<f64>,
    ) -> Self {
        let Ascent { point, value, local, end, mut trace } = ascent;
        let on_bound = |(entry, &at): (super::objective::Entry, &f64)| {
            let [low, high] = entry.limits().bounds;
            low < high && (at == low || at == high)
        };
        let is_on_edge =
            objective.scalars.iter().any(|&param| objective.bounds(param).contains(&point.theta[param]))
                || objective.entries().zip(&point.gamma).any(on_bound)
                || regression.find(Kind::is_support_end).is_some();
        let status = if end == End::Stopped {
            Status::Stopped
        } else if is_on_edge {
            Status::Boundary
        } else {
            Status::Converged
        };
        balance(&regression, &mut raw, 0..regression.predictors[0].terms.len());
        let logprior = objective.log_prior(&point);
        // Under tiny weights the log-likelihood is lost in the rounding of the prior.
        let is_lost = 1e-6 * logprior.abs() > (value - logprior).abs() + objective.data.weight;
        let anew = || {
            objective.likelihood(&Point { gamma: objective.gamma_of(&raw), ..point.clone() }, &[], None).value
        };
        let loglik = if is_lost { anew() } else { value - logprior };
        trace.last_mut().into_iter().for_each(|last| *last = value);
        let (weight, extent, bases) =
            (objective.data.weight, objective.data.extent, objective.bases.to_vec());
        let covers = |local: &Local| {
            has_errors(objective, &point)
                .iter()
                .enumerate()
                .all(|(i, has)| !has || local.active.binary_search(&i).is_ok())
        };
        let local = local.filter(covers);
        Self {
            regression,
            raw,
            theta: point.theta,
            status,
            loglik,
            logprior,
            weight,
            trace,
            bases,
            local,
            extent,
        }
    }

    /// The log-likelihood, the log-prior, and how much rounding the first may hold.
    pub fn evaluate(&self, data: &Data, raw: &[f64], theta: &[f64]) -> [f64; 3] {
        let objective = Objective::new(&self.regression, data, &self.bases);
        let mut point = Point { gamma: objective.gamma_of(raw), theta: self.theta.clone() };
        objective.scalars.iter().for_each(|&param| point.theta[param] = theta[param]);
        let loglik = objective.likelihood(&point, &[], None).value;
        [
            if loglik.is_nan() { f64::NEG_INFINITY } else { loglik },
            objective.log_prior(&point),
            objective.noise(&point, loglik),
        ]
    }

    /// Whether `covariance` needs no further pass over the rows.
    pub fn has_information(&self) -> bool {
        self.local.is_some() || self.loglik == f64::INFINITY
    }

    /// The places of the estimates that have a standard error (coefficients by term, and then the family's
    /// parameters), those errors, and their correlations.
    pub fn covariance(&self, data: Option<&Data>) -> Result<(Vec<usize>, Vec<f64>, Vec<f64>)> {
        let none = Data { extent: self.extent, ..Data::of_predictors(Vec::new(), None, 0) };
        let objective = Objective::new(&self.regression, data.unwrap_or(&none), &self.bases);
        let (point, count) = (
            Point { gamma: objective.gamma_of(&self.raw), theta: self.theta.clone() },
            objective.coefficients(),
        );
        let is_free = has_errors(&objective, &point);
        let free: Vec<usize> =
            (0..is_free.len()).filter(|&i| is_free[i] && self.loglik.is_finite()).collect();
        let size = free.len();
        if size > MOST_ACTIVE {
            return Err(Error::Invalid(format!(
                "this fit has {size} free parameters, and standard errors are limited to {MOST_ACTIVE}"
            )));
        }
        let computed =
            (self.local.is_none() && size > 0).then(|| self.information(&objective, &point, free.clone()));
        let Some(local) = self.local.as_ref().or(computed.as_ref()).filter(|_| size > 0) else {
            return Ok(Default::default());
        };
        let places: Vec<usize> = free.iter().filter_map(|i| local.active.binary_search(i).ok()).collect();
        let mut matrix = submatrix(&local.information, local.active.len(), &places);
        if invert(&mut matrix, size, 1e-13).is_none() {
            return Ok(Default::default());
        }

        // From γ to the raw coefficients in units of their steps: on the rows, and then on the columns.
        let mut line = vec![0.0; is_free.len()];
        for _ in 0..2 {
            for row in matrix.chunks_exact_mut(size) {
                line.fill(0.0);
                free.iter().zip(&*row).for_each(|(&i, &entry)| line[i] = entry);
                objective.outputs().for_each(|(_, basis, range)| basis.uncentre(&mut line[range]));
                balance(&self.regression, &mut line, self.bases[0].order.iter().copied());
                free.iter().zip(row).for_each(|(&i, entry)| *entry = line[i]);
            }
            (0..size).for_each(|i| (0..i).for_each(|j| matrix.swap(i * size + j, j * size + i)));
        }
        let terms = objective.outputs().flat_map(|(_, basis, range)| {
            (0..range.len()).map(move |line| (range.start + basis.order[line], basis.step(line)))
        });
        let scalars = objective
            .scalars
            .iter()
            .map(|&param| (count + param, objective.chart(&self.theta, param).seed().first));
        let (places, steps): (Vec<usize>, Vec<f64>) =
            terms.chain(scalars).zip(&is_free).filter_map(|(own, is_free)| is_free.then_some(own)).unzip();
        let spreads: Vec<f64> = (0..size).map(|i| matrix[i * size + i].sqrt().copysign(steps[i])).collect();
        matrix
            .iter_mut()
            .enumerate()
            .for_each(|(at, entry)| *entry /= spreads[at / size] * spreads[at % size]);
        Ok((places, spreads.iter().zip(steps).map(|(spread, step)| spread * step).collect(), matrix))
    }

    /// A Laplace location has no observed information, so it gets the expected one, Σ w z zᵀ / scale².
    fn information(&self, objective: &Objective, point: &Point, free: Vec<usize>) -> Local {
        let mut local = objective.evaluate(point, free);
        if self.regression.kind(0) == Kind::Cusp {
            let (size, own) =
                (local.active.len(), local.active.partition_point(|&i| i < objective.starts[1]));
            let weight = |row: usize| objective.data.weights.as_ref().map_or(1.0, |weights| weights.get(row));
            let costs = lad::costs(objective, point).into_iter().enumerate();
            let curvatures: Vec<f64> =
                costs.map(|(row, cost)| if cost > 0.0 { cost * cost / weight(row) } else { 0.0 }).collect();
            let question = Question {
                bases: self.bases[..].into(),
                gamma: Vec::new().into(),
                active: local.active[..own].into(),
                task: Task::Given(&curvatures, &curvatures),
            };
            let expected = pass(&self.regression, objective.data, &question).information;
            for (i, j) in (0..own).flat_map(|i| (0..size).map(move |j| (i, j))) {
                let entry =
                    if j < own { local.information[i * size + j] + expected[i * own + j] } else { 0.0 };
                local.information[i * size + j] = entry;
                if j >= own {
                    local.information[j * size + i] = 0.0;
                }
            }
        }
        local
    }

    /// The profile interval of the estimate at `place`, as in `covariance`. Not for classes.
    pub fn profile(&self, data: &Data, place: usize, stderr: f64, drop: f64) -> Result<[f64; 2]> {
        let objective = Objective::new(&self.regression, data, &self.bases);
        let (best, kind, bounds) = match (place.checked_sub(self.raw.len()), &self.regression.family) {
            (Some(param), Some(family)) => {
                (self.theta[param], family.spec().params[param].kind, objective.bounds(param))
            }
            _ => (
                self.raw[place],
                Kind::Location,
                self.regression
                    .predictors
                    .iter()
                    .flat_map(|own| &own.terms)
                    .nth(place)
                    .map_or([0.0; 2], Term::bounds),
            ),
        };
        let unit = match place.checked_sub(self.raw.len()).zip(self.regression.family.as_ref()) {
            Some((param, family)) => family.spec().unit(&self.theta, param),
            None if stderr.is_normal() => stderr * (2.0 * drop).sqrt(),
            None => best.abs().max(1e-3) / self.weight,
        };
        let unknown = Unknown { kind, bounds, prior: None, kinks: None, is_jagged: false };
        let held = Held { solution: self, data, place, unit, failures: Mutex::default() };
        let problem = Problem { likelihood: &held, unknowns: [unknown].into() };
        let ends = [0, 1].map(|side| profile_end(&problem, &Starts::near(&[best]), 0, stderr, drop, side));
        // A failed search passes for an impossible value, so an end beside one may be cut short.
        let failures = held.failures.lock().unwrap_or_else(PoisonError::into_inner);
        let is_end =
            |at: f64| ends.iter().any(|end| end.is_finite() && (at - end).abs() <= 1e-9 * (end.abs() + unit));
        match failures.iter().find(|failure| is_end(failure.0)) {
            Some((at, cause)) => Err(Error::NoEstimate(format!(
                "the profile cannot be followed past {}, where {}; use method='wald' or 'bootstrap'",
                show(*at),
                cause.to_string().split(';').next().unwrap_or_default()
            ))),
            None => Ok(ends),
        }
    }
}

/// The log-posterior as a function of one estimate, maximised over the others.
struct Held<'h> {
    solution: &'h Solution<'h>,
    data: &'h Data<'h>,
    place: usize,
    unit: f64,
    /// The values at which the search failed, and why.
    failures: Mutex<Vec<(f64, Error)>>,
}

impl Likelihood for Held<'_> {
    fn value(&self, at: &[f64]) -> f64 {
        let Solution { regression, raw, .. } = self.solution;
        let (held, own_prior) = match self.place.checked_sub(raw.len()) {
            Some(param) => {
                let prior = regression.family.as_ref().and_then(|family| family.slots[param].prior());
                (regression.without_slot(param, at[0]), prior.map_or(0.0, |prior| prior.log_density(at[0])))
            }
            None => {
                let (mut held, starts) = (regression.clone(), regression.starts());
                let index = starts.partition_point(|&start| start <= self.place) - 1;
                let (predictor, term) = (&mut held.predictors[index], self.place - starts[index]);
                let prior = std::mem::replace(&mut predictor.terms[term], Term::Known(at[0]));
                let is_pivoted = term == predictor.features.len() && predictor.pivot.take().is_some();
                (held, if is_pivoted { 0.0 } else { prior.log_prior(at[0], 1.0)[0] })
            }
        };
        // Only an end of the support makes a value impossible.
        let has_ends = regression
            .family
            .iter()
            .flat_map(|family| &family.spec().params)
            .any(|param| param.kind.is_support_end());
        let is_failure = |error: &Error| {
            matches!(error, Error::Convergence { .. }) || !has_ends && matches!(error, Error::NoEstimate(_))
        };
        let retry = |error| match error {
            _ if is_failure(&error) => {
                let (mut raw, mut theta) = (raw.clone(), self.solution.theta.clone());
                *raw.iter_mut().chain(&mut theta).nth(self.place).expect("a place in the estimate") = at[0];
                fit(&held, self.data, &Settings { start: Some((&raw, &theta)), ..Settings::default() })
            }
            error => Err(error),
        };
        match fit(&held, self.data, &Settings::default()).or_else(retry) {
            Ok(found) => found.loglik + found.logprior + own_prior,
            Err(error) => {
                let mut failures = self.failures.lock().unwrap_or_else(PoisonError::into_inner);
                failures.extend(is_failure(&error).then_some((at[0], error)));
                f64::NEG_INFINITY
            }
        }
    }

    fn taylor(&self, at: &[f64], _charts: &[Option<Chart>]) -> Taylor {
        Taylor { value: self.value(at), ..Taylor::zero(1) }
    }

    fn unit(&self, _at: &[f64], _index: usize) -> f64 {
        self.unit
    }

    fn weight(&self) -> f64 {
        self.data.weight
    }

    fn precision(&self) -> f64 {
        1e-14
    }
}
