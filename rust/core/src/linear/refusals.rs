//! Why a regression is refused, or has no estimate.

use super::basis::Collinear;
use super::design::Basis;
use super::fit::Namer;
use super::newton::MOST_ACTIVE;
use super::objective::{Objective, Point};
use super::{Data, Regression, Solution, Term};
use crate::data::BLOCK;
use crate::error::{Error, Result};
use crate::family::{Kind, Theta};
use crate::objective::Model;
use crate::parallel::pieces;
use crate::solve::Status;

const REMEDY: &str = "Give the coefficients a prior, or pass regularize=True";

pub fn check(regression: &Regression, data: &Data) -> Result<()> {
    let refuse = |message: &str| Err(Error::Invalid(message.into()));
    let Some(family) = &regression.family else { return Ok(()) };
    let is_partly_seen = data.y.upper.is_some() || family.window.is_some();
    let has =
        |test: fn(Kind) -> bool| family.spec().position(test).is_some_and(|at| family.slots[at].is_free());
    if (has(|kind| kind == Kind::Cusp) || has(Kind::is_support_end)) && is_partly_seen {
        return refuse(
            "a regression cannot estimate a Laplace location or an end of the support from censored or truncated rows",
        );
    }
    if has(|kind| kind == Kind::Cusp) && regression.kind(0) != Kind::Cusp {
        return refuse(
            "beside a linear scale, Laplace's loc must be known or linear too; lk.Linear([]) is an intercept alone",
        );
    }
    let location =
        regression.find(|kind| kind == Kind::Cusp).map(|index| &regression.predictors[index].terms);
    if location.is_some_and(|terms| {
        terms.iter().any(|term| matches!(term, Term::Smooth(_))) || terms.len() > MOST_ACTIVE
    }) {
        return refuse(
            "least absolute deviations takes up to 5,000 coefficients, with Normal or Laplace priors or none",
        );
    }
    if regression
        .scalars()
        .iter()
        .any(|&param| family.slots[param].prior().is_some_and(|prior| prior.kinks().next().is_some()))
    {
        return refuse("in a regression, only a coefficient may have a prior with a corner or a step");
    }
    Ok(())
}

/// Coefficients that can pass through every row let a free width shrink to zero, whatever their own priors
/// say.
pub fn check_bounded(objective: &Objective) -> Result<()> {
    let (regression, Some(family)) = (objective.regression, &objective.regression.family) else {
        return Ok(());
    };
    let width = objective
        .scalars
        .iter()
        .find(|&&param| family.spec().params[param].kind.is_width() && family.slots[param].prior().is_none());
    let terms = regression
        .find(|kind| matches!(kind, Kind::Location | Kind::Cusp))
        .map_or(&[][..], |index| &regression.predictors[index].terms);
    let free = terms.iter().filter(|term| term.bounds()[0] < term.bounds()[1]).count();
    match width {
        Some(&width)
            if free as f64 >= objective.data.count
                && terms.iter().any(|term| !matches!(term, Term::Flat | Term::Known(_))) =>
        {
            let name = &family.spec().params[width].name;
            Err(Error::NoEstimate(format!(
                "the joint objective is unbounded: {free} coefficients can fit {} rows exactly, and {name} then falls to 0. Give {name} a value or a prior, or pass regularize=True",
                objective.data.count
            )))
        }
        _ => Ok(()),
    }
}

fn listed(names: &[String]) -> String {
    match names {
        [head @ .., _] if names.len() > 8 => format!("{} and {} more", head[..6].join(", "), names.len() - 6),
        [head @ .., last] if !head.is_empty() => format!("{} and {last}", head.join(", ")),
        _ => names.concat(),
    }
}

pub fn collinear(found: &Collinear, data: &Data, name: Namer) -> Error {
    let names: Vec<String> = found.terms.iter().map(|&term| name(found.predictor, term)).collect();
    let cause = match names.len() {
        count if count as f64 > data.count => format!(
            "{} rows cannot determine {count} coefficients: those of {} are collinear",
            data.count,
            listed(&names)
        ),
        1 => format!(
            "{} is constant, and so collinear with the intercept or with nothing to estimate",
            names[0]
        ),
        _ => format!("{} are exactly collinear", listed(&names)),
    };
    Error::NoEstimate(format!(
        "the regression has no estimate: {cause}. Drop a column, give the coefficients a prior, or pass regularize=True"
    ))
}

/// Refuses a response or a term so much larger than its variation that rounding it would spoil the
/// predictions.
pub fn check_digits(objective: &Objective, raw: &[f64], theta: &[f64], name: Namer) -> Result<()> {
    let refusal = |what: &str| {
        Error::NoEstimate(format!(
            "the values of {what} differ only in their last digits, so no coefficients in double precision describe them; subtract an offset"
        ))
    };
    let (Objective { regression, data, .. }, extent) = (objective, objective.data.extent);
    // Least squares refines its residuals in twice the precision, so it can tell an exact fit.
    let is_refined = regression.is_least_squares(data);
    let has_lost_width = |family: &Model| {
        let is_lost = |&param: &usize| {
            let kind = family.spec().params[param].kind;
            let width = if kind == Kind::Variance { theta[param].sqrt() } else { theta[param] };
            kind.is_width() && width < 1e-13 * objective.reach() && !(is_refined && width == 0.0)
        };
        objective.scalars.iter().any(is_lost)
    };
    if extent.max - extent.min < 1e-14 * extent.max.abs()
        && regression.family.as_ref().is_some_and(has_lost_width)
    {
        return Err(refusal("the response"));
    }
    for (index, basis, range) in objective.outputs() {
        let is_beyond = |&line: &usize| {
            let is_free = !matches!(regression.predictors[index].terms[basis.order[line]], Term::Known(_));
            !raw[range.start + basis.order[line]].is_finite() || is_free && basis.step(line) < 1e-312
        };
        if let Some(line) = (0..range.len()).find(is_beyond) {
            return Err(Error::NoEstimate(format!(
                "the coefficient of {} is beyond the range of doubles; change the units of the data",
                name(index, basis.order[line])
            )));
        }
        let rounding =
            |line: usize| raw[range.start + basis.order[line]] * basis.centres[line] * f64::EPSILON;
        let is_lost = |&line: &usize| {
            (basis.centres[line] * basis.scales[line]).abs() > 1e11
                && rounding(line).abs() > 0.01 * basis.unit
        };
        if let Some(line) = (0..range.len()).find(is_lost) {
            return Err(refusal(&name(index, basis.order[line])));
        }
    }
    Ok(())
}

fn has_extreme_weights(data: &Data) -> bool {
    let mean = data.weight / data.count;
    let (Some(weights), mut scratch) = (&data.weights, Vec::new()) else { return false };
    let has_tiny = |block| {
        weights
            .read(block, &mut scratch)
            .iter()
            .fold(false, |has, &own| has | (own > 0.0) & (own < 1e-9 * mean))
    };
    mean > 1e9 || pieces(0..weights.len, BLOCK).any(has_tiny)
}

/// Vast or very uneven weights can magnify the rounding of a prediction, or hide a row in that of the sums.
/// The coefficients must then still give the likelihood that was found, however they are rounded.
pub fn check_weighted_digits(objective: &Objective, found: &Solution) -> Result<()> {
    if found.status != Status::Converged || !has_extreme_weights(objective.data) {
        return Ok(());
    }
    let bases: Vec<Basis> = objective.bases.iter().map(Basis::plain).collect();
    let data = Data { loaded: None, ..objective.data.clone() };
    let plain = Objective::new(objective.regression, &data, &bases);
    let [own, below, above] = [0.0, -2.0, 2.0].map(|ulps: f64| {
        let raw: Vec<f64> = found.raw.iter().map(|at| at + ulps * f64::EPSILON * at.abs()).collect();
        let point = Point { gamma: plain.gamma_of(&raw), theta: found.theta.clone() };
        plain.likelihood(&point, &[], None).value
    });
    // Columns far from zero make rounding matter a little, with any weights. `play` is only one draw of that.
    let (size, play) = (found.loglik.abs() + data.weight, (below - own).abs() + (above - own).abs());
    if play <= 1e-3 * size && (own - found.loglik).abs() <= 1e-6 * size + 10.0 * play + 1e-320 {
        return Ok(());
    }
    Err(Error::NoEstimate(
        "the weights are so large or so uneven that rounding the coefficients to double precision changes the likelihood; cap the weights, and centre any column that lies far from zero".into(),
    ))
}

pub fn runaway(objective: &Objective, theta: &Theta, direction: &[f64], name: Namer) -> Error {
    let (regression, count) = (objective.regression, objective.coefficients());
    let scalars = objective.scalars.iter().zip(&direction[count..]);
    let longest = scalars.max_by(|a, b| a.1.abs().total_cmp(&b.1.abs()));
    let is_scalar = |(_, moved): &(&usize, &f64)| {
        moved.abs() > 12.0 || moved.abs() > 0.5 * objective.length(theta, direction)
    };
    if let (Some((&param, &moved)), Some(family)) = (longest.filter(is_scalar), &regression.family) {
        let (name, grows) =
            (&family.spec().params[param].name, (moved > 0.0) == objective.chart(theta, param).rises());
        return Error::NoEstimate(format!(
            "the joint objective is unbounded, or has no maximum: it keeps rising as {name} {}. Give {name} a value or a prior, or {}",
            if grows { "grows" } else { "falls, which an exact fit of enough rows allows" },
            if has_extreme_weights(objective.data) { "cap the weights" } else { "pass regularize=True" }
        ));
    }
    let (moves, mut sizes) = (objective.unwhitened(&direction[..count]), Vec::new());
    for (index, basis, range) in objective.outputs() {
        sizes.extend(basis.order.iter().zip(&moves[range]).map(|(&term, moved)| (moved.abs(), index, term)));
    }
    sizes.sort_by(|a, b| b.0.total_cmp(&a.0));
    let is_column = |&&(size, index, term): &&(f64, usize, usize)| {
        size > 1e-3 * sizes[0].0 && term < regression.predictors[index].features.len()
    };
    let mut names: Vec<String> = Vec::new();
    for name in sizes.iter().filter(is_column).map(|&(_, index, term)| name(index, term)) {
        names.extend((!names.contains(&name)).then_some(name));
    }
    let cause = if names.is_empty() {
        "the intercept runs away, since the rows all have the same outcome or lie on the same side".into()
    } else {
        format!(
            "there is separation: the likelihood keeps rising as the coefficients of {} grow without limit",
            listed(&names)
        )
    };
    Error::NoEstimate(format!("the regression has no estimate: {cause}. {REMEDY}"))
}

pub fn collapse(regression: &Regression, index: usize) -> Error {
    let param =
        regression.family.as_ref().map(|family| &family.spec().params[regression.predictors[index].param]);
    let fate = if regression.kind(index) == Kind::TailIndex { "reaches -1" } else { "collapses to a spike" };
    Error::NoEstimate(format!(
        "the regression has no estimate: {} {fate} on some rows, where the likelihood is unbounded. {REMEDY}",
        param.map_or("", |param| &param.name)
    ))
}
