//! One fit of a one-dimensional family: the estimate, its outcome and its uncertainty.

use super::search::best_of;
use super::starts::{family_starts, widened};
use super::trust_region::information;
use super::warm::sharpened;
use super::{Climb, Halt, Problem, Unknown, conjugate, direct, rough_estimate};
use crate::data::{Column, Extent};
use crate::error::{Error, Result, show};
use crate::family::{Kind, Starts, Support, Theta};
use crate::linalg::{invert, repeated};
use crate::objective::{Likelihood, Model, Observed, Sample, Slot};
use crate::parallel;
use smallvec::SmallVec;

/// Above this many rows, the search runs on a subsample and only its result is refined on all of them.
pub(super) const LARGE: usize = 1 << 15;

#[derive(Clone, Copy, Default)]
pub struct Options {
    pub max_iter: Option<usize>,
    /// The gain in the objective that may be left.
    pub tol: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Status {
    Converged,
    Boundary,
    Stopped,
}

impl Status {
    pub fn name(self) -> &'static str {
        ["converged", "boundary", "stopped"][self as usize]
    }
}

#[derive(Clone)]
pub struct Estimate {
    pub theta: Theta,
    pub status: Status,
    pub loglik: f64,
    pub logprior: f64,
    pub weight: f64,
    pub trace: SmallVec<f64, 12>,
    /// NaN for a parameter that is known or on an edge.
    pub stderr: Theta,
    /// Kept apart from the standard errors, whose squares could overflow.
    pub correlation: SmallVec<f64, 9>,
}

pub fn fit(sample: &Sample, start: Option<&[f64]>, options: &Options) -> Result<Estimate> {
    let smooth = Problem { likelihood: sample, unknowns: Unknown::of_sample(sample, false) };
    if let Some(index) = smooth.unknowns.iter().position(|unknown| unknown.bounds[0] > unknown.bounds[1]) {
        let name = &sample.model.spec().params[index].name;
        return Err(Error::NoEstimate(format!(
            "the prior on {name} excludes every value that {name} can take for these data; widen the prior"
        )));
    }
    let climb = search(sample, &smooth, start, options);
    match climb.halt {
        Halt::Maximum if is_lost_in_rounding(sample, &climb) => Err(Error::NoEstimate(format!(
            "the values differ only in their last digits, so no {} with parameters in double precision describes them; subtract an offset",
            sample.model.spec().name
        ))),
        Halt::Maximum | Halt::Stopped => Ok(conclude(sample, &smooth, climb)),
        _ => Err(explain(sample, &climb)),
    }
}

/// `fit` for each of some equally long columns; `None` if any is refused or has no estimate.
pub fn fit_each(
    model: &Model,
    columns: &[Column],
    weights: Option<Column>,
    omit_missing: bool,
    options: &Options,
) -> Option<Vec<Estimate>> {
    let of_column = |index: usize| {
        let observed = Observed { x: columns[index].clone(), upper: None };
        let sample =
            Sample::checked_and_condensed(model.clone(), observed, weights.clone(), "", omit_missing);
        fit(&sample.ok()?, None, options).ok()
    };
    // Long columns share the threads by rows.
    let (len, cost) = (columns[0].len, if model.statistic(false).is_some() { 2 } else { 30 });
    if len > 1 << 18 || model.calls_user() {
        return (0..columns.len()).map(of_column).collect();
    }
    parallel::collect(columns.len(), parallel::span(cost * (len + 2000), 1), of_column).into_iter().collect()
}

/// Whether rounding an estimate would move a positive family by a thousandth of its own spread.
fn is_lost_in_rounding(sample: &Sample, climb: &Climb) -> bool {
    let (spec, size) = (sample.model.spec(), climb.theta.len());
    let is_lost = |index: usize| {
        let grain = match (spec.params[index].kind, climb.charts[index]) {
            (Kind::Location, Some(chart)) => climb.theta[index].abs().max(1.0) / chart.seed().first,
            (Kind::Scale | Kind::Rate | Kind::Shape, Some(_)) => 1.0,
            _ => 0.0,
        };
        -climb.taylor.hessian[index * size + index] * (grain * f64::EPSILON).powi(2) > 1e-6 * sample.weight
    };
    matches!(spec.support, Support::Positive | Support::UnitInterval)
        && sample.model.slots.iter().all(Slot::is_free)
        && (0..size).any(is_lost)
}

fn search(sample: &Sample, smooth: &Problem, start: Option<&[f64]>, options: &Options) -> Climb {
    if sample.stand_in.is_some() && !(start.is_some() && options.max_iter.is_some()) {
        return refined(sample, start, options);
    }
    if let Some(start) = start {
        return best_of(&Problem::of_sample(sample), &Starts::near(start), options);
    }
    if let Some(theta) = conjugate::mode(sample)
        && let climb = Climb::at(smooth, theta, Halt::Maximum)
        && climb.value().is_finite()
    {
        return climb;
    }
    let (model, glance) = (&sample.model, sample.glance());
    let is_scanned = model.spec().redescending
        && model
            .slots
            .iter()
            .zip(&model.spec().params)
            .any(|(slot, param)| param.kind.is_width() && !slot.is_free());
    let has_closed_form = sample.is_plain()
        && !model.has_priors()
        && model.spec().position(|kind| kind == Kind::Cusp).is_some();
    if sample.summary.is_none() && sample.len() > LARGE && !is_scanned && !has_closed_form {
        let part = sample.subsample(sample.len() / 128 + 2048);
        let rough_problem = Problem::of_sample(&part);
        let rough = search(&part, &rough_problem, None, &Options::default());
        if rough.halt == Halt::Maximum {
            let problem = Problem::of_sample(sample);
            let start = sharpened(&problem, &rough_problem, &rough.theta).unwrap_or(rough.theta);
            let climb = best_of(&problem, &Starts::near(&start), options);
            if matches!(climb.halt, Halt::Maximum | Halt::Stopped) {
                return climb;
            }
        }
    }
    let starts = family_starts(model, &glance, &model.known());
    let first = starts.list[0].clone();
    let is_valid =
        smooth.unknowns.iter().zip(&first).all(|(unknown, &at)| unknown.kind.domain().contains(at));
    if has_closed_form && is_valid && first[1].is_normal() && model.slots[1].is_free() {
        return by_mean_deviation(sample, first);
    }
    let is_exact = starts.exact && sample.is_plain();
    if is_exact && !model.has_priors() || smooth.unknowns.iter().all(|unknown| !unknown.is_free()) {
        let mut climb = Climb::at(smooth, first, if is_valid { Halt::Maximum } else { Halt::Ridge });
        if !climb.value().is_finite() {
            climb.taylor.value = smooth.value(&climb.theta);
            climb.trace[0] = climb.value();
        }
        if is_valid && climb.value() == f64::NEG_INFINITY {
            climb.halt = Halt::Infeasible;
        }
        return climb;
    }
    let problem = Problem::of_sample(sample);
    let climb = best_of(&problem, &widened(starts, sample, &glance, &problem), options);
    // A point mass that explains the data exactly is an edge that no climb can reach.
    if !matches!(climb.halt, Halt::Maximum | Halt::Stopped)
        && is_valid
        && smooth.value(&first) == f64::INFINITY
    {
        return Climb::at(smooth, first, Halt::Maximum);
    }
    climb
}

/// At its estimate, a Laplace has the likelihood and the information of two rows, one scale to either side.
fn by_mean_deviation(sample: &Sample, theta: Theta) -> Climb {
    let (x, weights) = (vec![-theta[1], theta[1]], vec![0.5 * sample.weight; 2]);
    let observed = Observed { x: x.into(), upper: None };
    let pair = Sample::new(sample.model.clone(), observed, Some(weights.into()), sample.extent);
    let problem = Problem { likelihood: &pair, unknowns: Unknown::of_sample(&pair, false) };
    let centred = Climb::at(&problem, [0.0, theta[1]][..].into(), Halt::Maximum);
    Climb { charts: problem.charts(&theta), theta, ..centred }
}

/// For chunks: the search runs on their sample, and each pass refines its result.
fn refined(sample: &Sample, start: Option<&[f64]>, options: &Options) -> Climb {
    let part = sample.subsample(sample.len()).condensed();
    let (problem, rough_problem) = (Problem::of_sample(sample), Problem::of_sample(&part));
    let rough = search(&part, &rough_problem, start, &Options::default());
    let start = match rough.halt {
        Halt::Maximum if rough.value().is_finite() && sample.len() > LARGE => {
            sharpened(&problem, &rough_problem, &rough.theta).unwrap_or(rough.theta)
        }
        Halt::Maximum => rough.theta,
        _ => start.map_or_else(|| rough_estimate(&part), Theta::from),
    };
    best_of(&problem, &Starts::near(&start), options)
}

fn conclude(sample: &Sample, problem: &Problem, mut climb: Climb) -> Estimate {
    let (model, size) = (&sample.model, climb.theta.len());
    let is_free = |index: usize| model.slots[index].is_free();
    let on_edge = |index: usize| {
        is_free(index)
            && (problem.unknowns[index].bounds.contains(&climb.theta[index])
                || problem.is_numerical() && direct::is_at_wall(problem, &climb.theta, index))
    };
    let status = match climb.halt {
        Halt::Stopped => Status::Stopped,
        _ if (0..size).any(on_edge) || climb.value() == f64::INFINITY => Status::Boundary,
        _ => Status::Converged,
    };
    let at_corner = |index: usize| {
        problem.unknowns[index].kinks.as_ref().is_some_and(|kinks| kinks.contains(&climb.theta[index]))
    };
    let mut interior: SmallVec<usize, 4> =
        (0..size).filter(|&i| is_free(i) && !on_edge(i) && !at_corner(i)).collect();
    let logprior = model.log_prior(&climb.theta);
    let loglik = if model.has_priors() || !climb.value().is_finite() {
        sample.value(&climb.theta)
    } else {
        climb.value()
    };

    if interior.iter().any(|&index| climb.charts[index].is_none()) {
        climb.charts = problem.charts(&climb.theta);
        climb.taylor = problem.taylor(&climb.theta, &climb.charts);
    }
    let slope = |index: usize| climb.charts[index].map_or(f64::NAN, |chart| chart.seed().first);
    let mut taylor = climb.taylor.clone();
    if let Some(cusp) = model.spec().position(|kind| kind == Kind::Cusp) {
        taylor.hessian[cusp * size + cusp] -= sample.cusp_information(&climb.theta, slope(cusp));
        let (own, cross, other) = (taylor.hessian[0], taylor.hessian[1], taylor.hessian[size + 1]);
        // The cross term's expectation is zero for exact rows, and few rows can make the observed one too
        // large.
        if sample.is_plain() || cross * cross >= 0.99 * own * other {
            (taylor.hessian[1], taylor.hessian[size]) = (0.0, 0.0);
        }
    }
    interior.retain(|&index| -taylor.hessian[index * size + index] > 1e-13 * sample.weight);
    // At a corner of a user's density the differenced curvature is far more than the objective really bends.
    interior.retain(|&index| {
        let fall = || {
            2.0 * climb.value()
                - direct::beside(
                    problem,
                    &climb.theta,
                    index,
                    (-taylor.hessian[index * size + index]).powf(-0.5),
                )
                .iter()
                .sum::<f64>()
        };
        !problem.is_numerical() || fall() > 0.4
    });
    let mut covariance = information(&taylor, &interior);
    let (mut stderr, mut correlation): (Theta, SmallVec<f64, 9>) =
        (repeated(f64::NAN, size), repeated(f64::NAN, size * size));
    let ridge = ridge_covariance(problem, &climb, &interior, &covariance);
    ridge.inspect(|ridge| covariance.copy_from_slice(ridge));
    if loglik.is_finite() && (ridge.is_some() || invert(&mut covariance, interior.len(), 0.0).is_some()) {
        let signed = |at: usize| covariance[at * interior.len() + at].sqrt().copysign(slope(interior[at]));
        for (a, &i) in interior.iter().enumerate() {
            stderr[i] = signed(a) * slope(i);
            interior.iter().enumerate().for_each(|(b, &j)| {
                correlation[i * size + j] = covariance[a * interior.len() + b] / (signed(a) * signed(b))
            });
        }
    }
    problem.wrap_angles(&mut climb.theta);
    climb.trace.last_mut().into_iter().for_each(|last| *last = loglik + logprior);
    Estimate {
        theta: climb.theta,
        status,
        loglik,
        logprior,
        weight: sample.weight,
        trace: climb.trace,
        stderr,
        correlation,
    }
}

/// The covariance of two parameters that move so nearly as one, like a huge shape and its rate, that rounding
/// leaves their `information` no curvature along the ridge. The objective's values still have it.
fn ridge_covariance(
    problem: &Problem,
    climb: &Climb,
    interior: &[usize],
    information: &[f64],
) -> Option<[f64; 4]> {
    const STEP: f64 = 0.004;
    let (&[i, j], &[own, cross, _, other]) = (interior, information) else { return None };
    let is_logged =
        |index: usize| matches!(problem.unknowns[index].kind, Kind::Shape | Kind::Rate | Kind::Scale);
    let follows = -cross / other;
    (is_logged(i)
        && is_logged(j)
        && own + cross * follows < 1e-9 * own
        && own > 1e6 * problem.likelihood.weight())
    .then_some(())?;
    let at = |u: f64| {
        let mut theta = climb.theta.clone();
        (theta[i], theta[j]) = (theta[i] * u.exp(), theta[j] * (follows * u).exp());
        problem.value(&theta)
    };
    let variance = STEP * STEP / (2.0 * at(0.0) - at(STEP) - at(-STEP));
    (variance > 0.0).then(|| {
        [variance, follows * variance, follows * variance, follows * follows * variance + 1.0 / other]
    })
}

/// Names the cause of a failed search, and a remedy.
fn explain(sample: &Sample, climb: &Climb) -> Error {
    let spec = sample.model.spec();
    let upper = sample
        .observed
        .upper
        .as_ref()
        .map(|upper| [Extent::of(&sample.observed.x, false), Extent::of(upper, false)]);
    let tail_index = spec
        .position(|kind| kind == Kind::TailIndex)
        .filter(|&at| sample.model.slots[at].is_free() && climb.theta[at] < -0.9);
    let cause = match (climb.halt, upper) {
        (Halt::Infeasible, _) if !sample.model.slots.iter().any(|slot| slot.is_free()) => {
            return Error::Data(format!("the data are impossible under this {}, which has no parameter left to estimate", spec.name));
        }
        (Halt::Infeasible, _) => {
            return Error::NoEstimate(format!("no value that the known parameters and priors allow makes the data possible under {}; free a parameter or widen a prior", spec.name));
        }
        (_, Some([lows, highs])) if highs.min == f64::INFINITY || lows.max == f64::NEG_INFINITY => "every row is censored on the same side".into(),
        (_, Some([lows, highs])) if lows.max <= highs.min => "one value lies within the bounds of every row".into(),
        (_, None) if sample.extent.min == sample.extent.max => format!("every value is {}, so the data have no spread", show(sample.extent.min)),
        _ if tail_index.is_some() => "the likelihood keeps rising as xi falls to -1, below which it is unbounded: the data end abruptly".into(),
        (Halt::Runaway { index, grows }, _) => {
            let param = &spec.params[index];
            let hint = match (param.kind, grows) {
                (kind, false) if kind.is_width() => ", as ties or too few rows allow",
                (Kind::Shape, true) if spec.position(|kind| kind == Kind::Trials).is_some() => ": the data vary no more than a Binomial's",
                _ => "",
            };
            format!("the likelihood keeps rising as {} {} without limit{hint}", param.name, if grows { "grows" } else { "falls" })
        }
        (Halt::Ridge, _) => "the likelihood is flat in some direction, so the data do not determine every parameter".into(),
        _ => {
            let message = format!("the search for {}'s maximum stalled; try start=, a prior, or regularize=True", spec.name);
            return Error::Convergence { message, last: climb.theta.to_vec() };
        }
    };
    Error::NoEstimate(format!(
        "{} has no estimate: {cause}. Give a parameter a value or a prior, or pass regularize=True",
        spec.name
    ))
}
