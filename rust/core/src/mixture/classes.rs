//! Rows whose component is known: one model for each class, with any parameters tied across the classes.

use super::fit::{Settings, fit, initial};
use super::group::Failure;
use super::{Mixture, Rows, regularized};
use crate::data::Table;
use crate::error::{Error, Result};
use crate::parallel;
use crate::solve::Status;

/// θ for each strip of a matrix's columns, from each of `starts` on. `mixture` is as wide as one strip, and
/// `rows` gives the weights, the classes and the names. A strip stays in the cache from its check to its fit.
pub fn fit_strips(
    mixture: &Mixture,
    (matrix, rows): (&Table, &Rows),
    (starts, width): (&[usize], usize),
    regularize: bool,
    settings: &Settings,
) -> Result<Vec<Vec<f64>>> {
    let fit = |index: usize| {
        let (mut strip, start) = (matrix.clone(), starts[index]);
        (strip.origin, strip.axes[1].0) = (matrix.origin + start as isize * matrix.axes[1].1, width);
        let mut cells = vec![0.0; strip.count()];
        strip.walk().copy_to(0, 0, &mut cells);
        let rows = rows.with_matrix(cells, start);
        if let Some(theta) = (!regularize).then(|| fit_classes_unchecked(mixture, &rows, settings)).flatten()
        {
            return Ok(theta);
        }
        let (mixture, rows) = rows.checked(mixture.clone(), false)?;
        let mixture = if regularize { regularized(&mixture, &rows) } else { mixture };
        fit_classes(&mixture, &rows, settings).map(|(theta, _)| theta)
    };
    parallel::collect(starts.len(), 1, fit).into_iter().collect()
}

/// θ for rows that have not been checked, if a bad cell would have shown in it. That saves a pass.
pub fn fit_classes_unchecked(mixture: &Mixture, rows: &Rows, settings: &Settings) -> Option<Vec<f64>> {
    let is_exposed = mixture.groups.iter().all(|group| group.exposes_bad_cells());
    (is_exposed && rows.weights.is_none() && rows.len() > 0).then_some(())?;
    let (theta, _) = fit_classes(mixture, &rows.presumed_ordinary(), settings).ok()?;
    theta.iter().all(|entry| entry.abs() < 1e90).then_some(theta)
}

/// θ for `rows` that have classes, and whether `max_iter` stopped its search.
pub fn fit_classes(mixture: &Mixture, rows: &Rows, settings: &Settings) -> Result<(Vec<f64>, bool)> {
    let (some, needs_rows) = (rows.sampled(32), mixture.needs_rows());
    // With gaps, a sample may miss a whole column. Values by row need the rows that they belong to.
    let is_whole = needs_rows || rows.overall().has_nan;
    // A first step climbs all the way, but on chunks' sample alone, and past any limit on iterations.
    let is_rough = needs_rows && (rows.beyond.is_some() || settings.options.max_iter.is_some());
    let is_final =
        !(is_rough || rows.overall().has_nan && mixture.groups.iter().any(|group| group.fills_gaps()));
    let (pooled, local) = (initial(mixture, if is_whole { rows } else { &some }, false), rows.local());
    let first = mixture
        .prepare(&pooled)
        .ok_or(Failure::Singular)
        .and_then(|at| mixture.first_step(if needs_rows { &local } else { rows }, &at, &[], 1.0));
    let cause = match first {
        Ok(theta) if is_final => return Ok((theta, false)),
        Ok(theta) => {
            return fit(mixture, rows, Some(theta), settings)
                .map(|fitted| (fitted.theta, fitted.status == Status::Stopped));
        }
        Err(Failure::Ties(column)) => format!("{} is constant within a class", (rows.name)(column)),
        Err(Failure::Runaway(column)) => {
            format!("a class's parameters for {} run away, on ties or few rows", (rows.name)(column))
        }
        Err(_) => "a class's rows are too few or collinear, so its covariance is singular".into(),
    };
    Err(Error::NoEstimate(format!(
        "the classifier has no estimate: {cause}. Tie the parameter, give it a prior, or pass regularize=True"
    )))
}
