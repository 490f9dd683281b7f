//! A whole fit: the climb on all rows from the search's starts, edges, and the outcome.

use super::edges::{run_with_ends, snapped};
use super::em::{Geometry, Plan, Run, Start, run};
use super::group::{Direction, Effort, Failure};
use super::pass::Iteration;
use super::stages::{carried_over, search, search_size, subsample};
use super::{Mixture, Output, Rows};
use crate::data::Extent;
use crate::error::{Error, Result, show};
use crate::parallel;
use crate::solve::{Options, Status};
use std::cell::Cell;

const DEFAULT_ITERATIONS: usize = 100_000;

pub struct Settings<'s> {
    pub options: Options,
    pub n_starts: Option<usize>,
    pub accelerate: bool,
    pub seed: u64,
    /// Hears the best objective so far, on the calling thread.
    pub report: &'s (dyn Fn(f64) + Sync),
}

pub struct Fitted {
    pub theta: Vec<f64>,
    pub status: Status,
    pub loglik: f64,
    pub trace: Vec<f64>,
}

pub(super) type Outcome<T> = std::result::Result<T, Failure>;

/// θ from all rows together.
pub(super) fn initial(mixture: &Mixture, rows: &Rows, at_priors: bool) -> Vec<f64> {
    let mut theta = mixture.template.clone();
    if mixture.weights.is_free() {
        theta[..mixture.k].fill(1.0 / mixture.k as f64);
    }
    mixture.groups.iter().for_each(|group| group.initialise(rows, at_priors, &mut theta));
    theta
}

/// One component needs no search, except that a prior far from the data can hold a second mode.
fn single_starts(mixture: &Mixture, rows: &Rows) -> Outcome<Vec<Start>> {
    // A step from statistics needs only a rough centre, which a sample gives unless few rows hold the weight.
    let is_rough = rows.len() > 4096
        && rows.beyond.is_none()
        && rows.weights.iter().map(|weights| Extent::of(weights, false)).all(|of| of.min > 1e-6 * of.max)
        && !rows.overall().has_nan
        && !mixture.needs_rows();
    let mut initials = vec![if is_rough {
        initial(mixture, &rows.sampled(256), false)
    } else {
        initial(mixture, rows, false)
    }];
    if mixture.log_prior(&initials[0]) != 0.0 {
        initials.push(initial(mixture, rows, true));
        initials.dedup();
    }
    let first_step = |theta: &Vec<f64>| {
        mixture.first_step(rows, &mixture.prepare(theta).ok_or(Failure::Singular)?, &[], 1.0).map(Start::from)
    };
    initials.iter().map(first_step).collect()
}

/// Whether a component with free parameters has lost its weight, or become the same as another.
fn is_redundant(mixture: &Mixture, rows: &Rows, theta: &[f64]) -> bool {
    let k = mixture.k;
    if k == 1 || Geometry::of(mixture, theta).directions.iter().all(|direction| direction.entries[0].0 < k) {
        return false;
    }
    let (part, some) = subsample(mixture, rows, 64.min(rows.len()));
    let mut joint = vec![0.0; some.len() * k];
    part.prepare(theta).inspect(|at| part.write(&some, at, Output::Joint, &mut joint));
    let are_twins = |a: usize, b: usize| {
        let gaps = || {
            joint
                .chunks(k)
                .filter(|logs| logs[a] != logs[b] || logs[a].is_finite())
                .map(|logs| logs[a] - logs[b] - (theta[a] / theta[b]).ln())
        };
        gaps().next().is_some()
            && gaps().all(|gap| gap.abs() < 0.3)
            && gaps().map(f64::abs).sum::<f64>() < 0.02 * some.len() as f64
    };
    (0..k).any(|a| mixture.weights.is_free() && theta[a] == 0.0 || (0..a).any(|b| are_twins(a, b)))
}

/// Whether there are components without weight, and all of them are known: moving every free parameter leaves
/// their densities alone.
fn drops_only_known(mixture: &Mixture, rows: &Rows, theta: &[f64]) -> bool {
    let (k, (part, some)) = (mixture.k, subsample(mixture, rows, 64.min(rows.len())));
    let mut moved = theta.to_vec();
    Geometry::of(mixture, theta)
        .directions
        .iter()
        .flat_map(|direction| &direction.entries)
        .for_each(|&(entry, _)| moved[entry] = 0.9 * theta[entry] + 1e-9);
    let [own, other] = [theta.to_vec(), moved].map(|mut theta| {
        let mut joint = vec![f64::NAN; some.len() * k];
        theta[..k].fill(1.0 / k as f64);
        part.prepare(&theta).inspect(|at| part.write(&some, at, Output::Joint, &mut joint));
        joint
    });
    theta[..k].contains(&0.0) && (0..own.len()).all(|at| theta[at % k] != 0.0 || own[at] == other[at])
}

/// Rows that can take m values fix only m − 1 numbers, so further parameters leave a ridge of equal maxima.
fn check_identified(mixture: &Mixture, rows: &Rows) -> Result<()> {
    let mut levels = vec![1.0; rows.columns.len()];
    for group in &mixture.groups {
        let Some((column, count)) = group.levels() else { return Ok(()) };
        levels[column] = count.max(levels[column]);
    }
    let (values, theta) = (levels.iter().product::<f64>(), initial(mixture, &rows.sampled(32), false));
    let directions = Geometry::of(mixture, &theta).directions;
    let is_flat = |direction: &Direction| {
        // A round step could land on the start's mirror image in a symmetric prior.
        let (mut moved, step) = (theta.clone(), direction.unit * std::f64::consts::FRAC_1_PI);
        direction.entries.iter().for_each(|&(entry, sign)| moved[entry] += sign * step);
        (mixture.log_prior(&moved) - mixture.log_prior(&theta)).abs() < 1e-12
    };
    let free = directions.len();
    if (free as f64) < values || !directions.iter().all(is_flat) {
        return Ok(());
    }
    Err(Error::NoEstimate(format!(
        "the mixture is not identified: it has {free} free parameters, but a row can take only {values} values, so \
         many estimates fit equally well. You can use fewer components, give a prior, or give a start"
    )))
}

fn warmed(mixture: &Mixture, sample: &Rows, start: Start, plan: &Plan) -> Start {
    let plan = Plan { tol: plan.tol.max(1e-10 * sample.weight), max_iter: 1000, ..*plan };
    run(mixture, sample, start.clone(), &plan)
        .map_or(start, |run| carried_over(mixture, sample, sample.len(), run.end))
}

fn finish(mixture: &Mixture, rows: &Rows, start: Start, plan: &Plan) -> Outcome<Run> {
    let mut best = run_with_ends(mixture, rows, start, plan)?;
    let mut edges: Vec<Vec<f64>> =
        [1e-2, 1e-5].iter().filter_map(|&share| snapped(mixture, rows, &best.end.theta, share)).collect();
    edges.dedup();
    for edge in edges {
        if best.has_converged
            && let Ok(on_edge) = run(mixture, rows, edge.into(), plan)
            && on_edge.value() >= best.value() - 1e-13 * (best.value().abs() + rows.weight)
        {
            best.trace.push(on_edge.value());
            return Ok(Run { trace: best.trace, ..on_edge });
        }
    }
    Ok(best)
}

fn closed_form(mixture: &Mixture, rows: &Rows, settings: &Settings) -> Option<Fitted> {
    let (theta, loglik) = (settings.options.tol != Some(0.0)).then(|| mixture.closed_form(rows))??;
    Some(Fitted { theta, status: Status::Converged, loglik, trace: vec![loglik] })
}

/// The fit of rows that have not been checked, if it has a closed form and they turn out to be ordinary.
pub fn fit_unchecked(mixture: &Mixture, rows: &Rows, settings: &Settings) -> Option<Fitted> {
    rows.weights.is_none().then(|| closed_form(mixture, &rows.presumed_ordinary(), settings))?
}

pub fn fit(mixture: &Mixture, rows: &Rows, start: Option<Vec<f64>>, settings: &Settings) -> Result<Fitted> {
    if let Some(fitted) = start.is_none().then(|| closed_form(mixture, rows, settings)).flatten() {
        return Ok(fitted);
    }
    let Options { max_iter, tol } = settings.options;
    let tol = tol.unwrap_or(1e-10 * rows.weight.min(1.0).max(1e-4 * rows.weight));
    let plan = Plan {
        max_iter: max_iter.unwrap_or(DEFAULT_ITERATIONS),
        tol,
        accelerate: settings.accelerate,
        goal: f64::NEG_INFINITY,
        on_iteration: Some(settings.report),
    };
    if let Some(column) = (0..rows.columns.len())
        .find(|&column| rows.overall().has_nan && rows.extent(column).min > rows.extent(column).max)
    {
        return Err(Error::Data(format!(
            "{} has only missing values, but a fit needs some in every column",
            (rows.name)(column)
        )));
    }
    let (is_given, collapse, local) = (start.is_some(), Cell::new(None), rows.beyond.map(|_| rows.local()));
    let starts = match start {
        Some(start) => Ok(vec![start.into()]),
        None if mixture.k == 1 => single_starts(mixture, rows),
        None => {
            check_identified(mixture, rows)?;
            search(mixture, local.as_ref().unwrap_or(rows), settings, search_size(mixture, rows), &collapse)
        }
    };
    // Passes over chunks are dear, so each start first climbs on their sample, and learns the curvature
    // there.
    let starts = match local.as_ref().filter(|_| mixture.k > 1 && plan.accelerate && max_iter.is_none()) {
        Some(local) => starts
            .map(|starts| starts.into_iter().map(|start| warmed(mixture, local, start, &plan)).collect()),
        None => starts,
    };
    let (mut best, mut failure) = (None::<Run>, starts.as_ref().err().copied());
    // Optima that were ranked on all rows keep their order, and the later ones are only reserves.
    let is_ranked = mixture.k > 1 && 2 * search_size(mixture, rows) >= rows.len();
    // Gaps count in rows, however lightly those are weighted.
    let unit = (rows.weight / rows.count as f64).min(1.0);
    let roughly = |start: &Start, slack: f64| {
        run(mixture, rows, start.clone(), &Plan { tol: tol.max(slack * unit), accelerate: true, ..plan }).ok()
    };
    // Most rivals fall behind early, or arrive at the same optimum, so all run a heat first.
    let has_heats = !is_ranked && starts.as_ref().is_ok_and(|starts| starts.len() > 1);
    let heat = |start: &Start| match has_heats.then(|| roughly(start, 0.1)).flatten() {
        Some(found) => (found.value(), found.end),
        None => (f64::NEG_INFINITY, start.clone()),
    };
    let mut field: Vec<(f64, Start)> = starts.iter().flatten().map(heat).collect();
    field.sort_by(|a, b| b.0.total_cmp(&a.0));
    for (value, start) in &field {
        let is_worthwhile = |best: &Run| {
            *value > best.value() - 0.1 * unit
                && roughly(start, 0.003).is_some_and(|found| found.value() > best.value())
        };
        if best.as_ref().is_none_or(is_worthwhile) {
            match finish(mixture, rows, start.clone(), &plan) {
                // Fewer components in disguise are no answer where the real ones collapse.
                Ok(run)
                    if collapse.get().is_some()
                        && is_redundant(mixture, rows, &run.end.theta)
                        && !drops_only_known(mixture, rows, &run.end.theta) =>
                {
                    failure = collapse.get()
                }
                Ok(run) if best.as_ref().is_none_or(|best| run.value() > best.value() + 1e-6 * unit) => {
                    best = Some(run)
                }
                Ok(_) => {}
                Err(cause) => failure = Some(cause),
            }
        }
    }
    let Some(best) = best else {
        let probe = starts
            .ok()
            .and_then(|starts| starts.into_iter().next())
            .map(|start| start.theta)
            .unwrap_or_else(|| initial(mixture, rows, false));
        return Err(impossible_row(mixture, rows, &probe)
            .unwrap_or_else(|| explain(mixture, rows, failure, is_given)));
    };
    let status = match () {
        _ if !best.has_converged && max_iter.is_some() => Status::Stopped,
        _ if !best.has_converged => {
            let message = format!(
                "EM had not converged after {DEFAULT_ITERATIONS} iterations; the model may have too many components"
            );
            return Err(Error::Convergence { message, last: best.end.theta });
        }
        _ if mixture.has_edges()
            && Geometry::of(mixture, &best.end.theta)
                .directions
                .iter()
                .any(|direction| direction.unit == 0.0) =>
        {
            Status::Boundary
        }
        _ if is_redundant(mixture, rows, &best.end.theta) => Status::Boundary,
        _ => Status::Converged,
    };
    Ok(Fitted { theta: best.end.theta, status, loglik: best.loglik, trace: best.trace })
}

/// One exact EM step from unchecked rows: the next θ, and the log-likelihood of this one.
pub fn em_step(mixture: &Mixture, rows: Rows, omit_missing: bool, theta: &[f64]) -> Result<(Vec<f64>, f64)> {
    // Checking costs a pass of its own, and can wait if any bad cell would show in the likelihood.
    if mixture.groups.iter().all(|group| group.exposes_bad_cells())
        && rows.weights.is_none()
        && rows.len() > 0
    {
        let hopeful = rows.presumed_ordinary();
        let iteration =
            mixture.prepare(theta).map(|at| mixture.iterate(&hopeful, &at, None, Effort::Exact, false));
        if let Some(Iteration { loglik, next: Ok(next), .. }) = iteration {
            return Ok((next, loglik));
        }
    }
    let (mixture, rows) = &rows.checked(mixture.clone(), omit_missing)?;
    let at = mixture
        .prepare(theta)
        .ok_or_else(|| Error::Invalid("the current distribution is degenerate".into()))?;
    let iteration = mixture.iterate(rows, &at, None, Effort::Exact, false);
    let next = iteration.next.map_err(|failure| {
        impossible_row(mixture, rows, theta).unwrap_or_else(|| explain(mixture, rows, Some(failure), true))
    })?;
    Ok((next, iteration.loglik))
}

/// The log-likelihood at each cell. Each axis gives the entries of θ that it sets, and its candidates row by
/// row.
pub fn grid(mixture: &Mixture, rows: &Rows, axes: &[(Vec<Vec<usize>>, &[f64])], out: &mut [f64]) {
    let theta_at = |mut cell: usize| {
        let mut theta = mixture.template.clone();
        for (copies, values) in axes.iter().rev() {
            let (width, count) = (copies[0].len(), values.len() / copies[0].len());
            let candidate = &values[cell % count * width..][..width];
            copies
                .iter()
                .flat_map(|entries| entries.iter().zip(candidate))
                .for_each(|(&entry, &value)| theta[entry] = value);
            cell /= count;
        }
        theta
    };
    let near = initial(mixture, rows, false);
    let loglik = mixture.logliks(rows, &near);
    let cost = if mixture.is_summarised(rows) { 0 } else { rows.len() * mixture.cost() };
    parallel::fill(out, parallel::span(cost + 2000, 1), |start, out| {
        out.iter_mut().zip(start..).for_each(|(value, cell)| *value = loglik(&theta_at(cell)))
    });
}

fn impossible_row(mixture: &Mixture, rows: &Rows, theta: &[f64]) -> Option<Error> {
    rows.beyond.is_none().then_some(())?;
    let mut logs = vec![0.0; rows.len()];
    mixture.write(rows, &mixture.prepare(theta)?, Output::LogDensity, &mut logs);
    let row = logs.iter().position(|&log| log == f64::NEG_INFINITY)?;
    let cells: Vec<String> = rows.columns.iter().take(8).map(|column| show(column.get(row))).collect();
    let under = if mixture.k == 1 { "the model" } else { "every component" };
    Some(Error::Data(format!("x[{row}] is {}, which is impossible under {under}", cells.join(", "))))
}

fn explain(mixture: &Mixture, rows: &Rows, failure: Option<Failure>, is_given: bool) -> Error {
    let (k, d) = (mixture.k, rows.columns.len());
    let features = mixture.groups.iter().map(|group| group.features().len()).max().unwrap_or(1);
    let is_constant = |column: usize| rows.extent(column).min >= rows.extent(column).max;
    let cause = match failure {
        _ if (0..d).any(|column| is_constant(column) && rows.extent(column).min.is_infinite()) => {
            "every row is censored on the same side".into()
        }
        Some(Failure::Ties(column) | Failure::Runaway(column)) if is_constant(column) => {
            format!("{} is constant", (rows.name)(column))
        }
        _ if rows.count < k * (features + 1) => {
            format!("{} rows are too few for this model", rows.count)
        }
        Some(Failure::Ties(column)) => {
            format!("a component shrinks onto ties or a single row in {}", (rows.name)(column))
        }
        Some(Failure::Runaway(column)) => format!(
            "a parameter of a component in {} runs away, on ties or few rows or towards a simpler family",
            (rows.name)(column)
        ),
        _ if k == 1 => "the columns are collinear, so the covariance is singular".into(),
        _ => "a component's rows are too few or collinear, so its covariance is singular".into(),
    };
    let what = if k == 1 {
        "there is no estimate"
    } else if is_given {
        "EM collapsed from this start"
    } else {
        "every start collapsed"
    };
    let fewer = if k > 1 { "use fewer components, " } else { "" };
    Error::NoEstimate(format!("{what}: {cause}. You can {fewer}give a prior, or pass regularize=True"))
}
