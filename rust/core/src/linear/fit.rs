//! One regression fit: its bases, its starts, the solver that suits it, and why there may be no estimate.

use super::basis::{Collinear, condition};
use super::design::Basis;
use super::newton::{Ascent, Curvature, End, MOST_ACTIVE, MOST_DENSE, climb};
use super::objective::{Objective, Point};
use super::squares::Squares;
use super::starts::{Guess, guesses, unit_of, with_weak_priors};
use super::{Data, Regression, Solution, Term, lad};
use crate::error::{Error, Result};
use crate::family::{Kind, Theta};
use crate::solve::Options;

/// Names a term of a predictor in messages.
pub type Namer<'n> = &'n (dyn Fn(usize, usize) -> String + Sync);

#[derive(Clone, Copy)]
pub struct Settings<'s> {
    /// Raw coefficients, and the family's parameters.
    pub start: Option<(&'s [f64], &'s [f64])>,
    pub options: Options,
    pub regularize: bool,
    pub name: Namer<'s>,
}

impl Default for Settings<'_> {
    fn default() -> Self {
        Self { start: None, options: Options::default(), regularize: false, name: &|_, _| String::new() }
    }
}

const REMEDY: &str = "Give the coefficients a prior, or pass regularize=True";

pub fn fit<'a>(regression: &Regression<'a>, data: &Data, settings: &Settings) -> Result<Solution<'a>> {
    check(regression, data)?;
    let lines = regression.predictors.iter().map(|predictor| predictor.terms.len()).sum::<usize>();
    let size =
        if regression.is_least_squares(data) || regression.find(|kind| kind == Kind::Location).is_none() {
            256 + 4 * lines
        } else {
            2048 + 20 * lines
        };
    let owned = data
        .sample(regression, if regression.find(Kind::is_support_end).is_some() { usize::MAX } else { size });
    let sample = owned.as_ref().map(|(regression, data)| (regression, data));
    if !settings.regularize {
        return search(regression, data, sample, settings);
    }
    let attempt = |holds_level| {
        let weak = with_weak_priors(regression, data, sample.unwrap_or((regression, data)), holds_level);
        fit(&weak, data, &Settings { regularize: false, ..*settings })
    };
    attempt(false).or_else(|_| attempt(true))
}

fn check(regression: &Regression, data: &Data) -> Result<()> {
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

fn search<'a>(
    regression: &Regression<'a>,
    data: &Data,
    sample: Option<(&Regression, &Data)>,
    settings: &Settings,
) -> Result<Solution<'a>> {
    let (part, rows) = sample.unwrap_or((regression, data));
    let guesses = guesses(part, rows);
    let mut theta = guesses[0].theta.clone();
    settings
        .start
        .iter()
        .for_each(|start| regression.scalars().into_iter().for_each(|param| theta[param] = start.1[param]));
    let basis = |(index, predictor)| Basis {
        unit: unit_of(regression, index, &theta),
        ..Basis::standard(predictor, rows, data.count)
    };
    let mut bases: Vec<Basis> = regression.predictors.iter().enumerate().map(basis).collect();
    if bases.iter().any(|basis| basis.leading > MOST_ACTIVE && basis.leading as f64 <= data.count) {
        return Err(Error::Invalid(format!(
            "a regression takes at most {MOST_ACTIVE} coefficients without a prior"
        )));
    }
    condition(regression, data, sample, &mut bases)
        .map_err(|found| collinear(&found, data, settings.name))?;
    let objective = Objective::new(regression, data, &bases);
    check_bounded(&objective)?;

    let solver = Solver { objective: &objective, options: &settings.options };
    let best = match settings.start {
        Some((raw, _)) => solver.solve(Point { gamma: objective.gamma_of(raw), theta }),
        None => solver.warmed(&guesses, rows).unwrap_or_else(|| solver.best_of(&guesses, rows)),
    };
    let (ascent, raw) = best;
    let last = || raw.iter().chain(&ascent.point.theta).copied().collect();
    match &ascent.end {
        End::Maximum | End::Stopped => Ok(Solution::new(regression.clone(), &objective, ascent, raw)),
        End::Runaway(direction) => Err(runaway(&objective, &ascent.point.theta, direction, settings.name)),
        End::Infeasible => Err(Error::NoEstimate(
            "no start makes every row possible; check that the model allows the data, or give start=".into(),
        )),
        End::Stalled => Err(Error::Convergence {
            message: "the search for the coefficients stalled; try start=, a prior, or regularize=True"
                .into(),
            last: last(),
        }),
    }
}

/// Coefficients that can pass through every row let a free width shrink to zero, whatever their own priors
/// say.
fn check_bounded(objective: &Objective) -> Result<()> {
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

/// A climb, and its raw coefficients.
type Found = (Ascent, Vec<f64>);

struct Solver<'s> {
    objective: &'s Objective<'s>,
    options: &'s Options,
}

impl Solver<'_> {
    fn has_summary(&self) -> bool {
        let (objective, size) = (self.objective, self.objective.size());
        let is_dense = size <= MOST_DENSE || matches!(Curvature::of(objective), Curvature::Dense);
        objective.regression.is_least_squares(objective.data)
            && is_dense
            && objective.regression.predictors[0].pivot.is_none()
    }

    fn best_of(&self, guesses: &[Guess], rows: &Data) -> Found {
        let rank = |found: &Found| match found.0.end {
            End::Maximum | End::Stopped => 3,
            End::Runaway(_) => 2,
            End::Stalled => 1,
            End::Infeasible => 0,
        };
        let mut best: Option<Found> = None;
        let anchored =
            guesses.iter().map(|guess| (guess.is_required, guess.point(self.objective, rows, true)));
        let unanchored = std::iter::once_with(|| (false, guesses[0].point(self.objective, rows, false)));
        for (is_required, start) in
            anchored.chain(self.relaxed().map(|start| (true, start))).chain(unanchored)
        {
            // A runaway of coefficients alone is the same from any start.
            let is_settled =
                |best: &Found| rank(best) == 3 || rank(best) == 2 && self.objective.scalars.is_empty();
            if is_required || !best.as_ref().is_some_and(is_settled) {
                let found = self.solve(start);
                let beats = |best: &Found| {
                    (rank(&found), found.0.value)
                        > (rank(best), best.0.value + self.objective.noise(&best.0.point, best.0.value))
                };
                best = best.filter(|best| !beats(best)).or(Some(found));
            }
        }
        best.expect("there is always a guess")
    }

    /// A start near the likelihood's own maximum. A prior with heavy tails holds a second mode near its
    /// centre.
    fn relaxed(&self) -> Option<Point> {
        let Objective { regression, data, .. } = self.objective;
        let may_mislead = |term: &Term| matches!(term, Term::Smooth(_));
        regression.predictors.iter().any(|predictor| predictor.terms.iter().any(may_mislead)).then_some(())?;
        let (mut free, rows) = data
            .sample(regression, 4096 + 20 * self.objective.size())
            .unwrap_or(((*regression).clone(), (*data).clone()));
        free.predictors
            .iter_mut()
            .flat_map(|predictor| &mut predictor.terms)
            .filter(|term| may_mislead(term))
            .for_each(|term| *term = Term::Flat);
        let mut found = fit(&free, &rows, &Settings { regularize: true, ..Settings::default() }).ok()?;
        let terms = regression.outputs().flat_map(|index| &regression.predictors[index].terms);
        for (raw, term) in found.raw.iter_mut().zip(terms) {
            *raw = if term.bounds()[0] < *raw && *raw < term.bounds()[1] { *raw } else { term.anchor() };
        }
        Some(Point { gamma: self.objective.gamma_of(&found.raw), theta: found.theta })
    }

    /// Many rows are fitted from the maximum of a sample, or if Hessians are dear, with that sample's.
    fn warmed(&self, guesses: &[Guess], rows: &Data) -> Option<Found> {
        let (Objective { regression, data, bases, .. }, size) = (self.objective, self.objective.size());
        let count = if data.remote.is_some() { data.len() } else { (data.len() / 32).max(1024 + 12 * size) };
        let is_special = regression.find(|kind| kind == Kind::Cusp || kind.is_support_end()).is_some();
        let is_worthwhile = data.remote.is_some() || data.count > 4.0 * count as f64;
        (is_worthwhile && !is_special && !self.has_summary() && self.options.max_iter.is_none())
            .then_some(())?;
        let (part, some) = data.sample(regression, count)?;
        let sample = Objective::new(&part, &some, bases);
        let is_concave = |term: &Term| matches!(term, Term::Flat | Term::Known(_) | Term::Normal { .. });
        let is_plain = regression.predictors.len() == 1 && sample.scalars.is_empty() && guesses.len() == 1;
        let ascent = if size > 100
            && is_plain
            && data.remote.is_none()
            && sample.entries().all(|entry| is_concave(entry.term))
            && size <= MOST_ACTIVE
        {
            climb(
                self.objective,
                Curvature::Borrowed(&sample),
                guesses[0].point(self.objective, rows, true),
                self.options,
            )
        } else {
            let rough = Options {
                tol: Some(1e-3 * data.weight / some.count).filter(|_| data.remote.is_none()),
                max_iter: None,
            };
            let found = Solver { objective: &sample, options: &rough }.best_of(guesses, rows).0;
            (found.end == End::Maximum).then(|| self.solve(found.point).0)?
        };
        let raw = self.objective.raw(&ascent.point.gamma);
        (!matches!(ascent.end, End::Infeasible | End::Stalled)).then_some((ascent, raw))
    }

    fn solve(&self, start: Point) -> Found {
        let (objective, regression) = (self.objective, self.objective.regression);
        if self.has_summary() {
            return self.least_squares(start);
        }
        let mut ascent = if regression.kind(0) == Kind::Cusp {
            self.absolute_deviations(start)
        } else if regression.find(Kind::is_support_end).is_some() {
            self.within_ends(start)
        } else {
            climb(objective, Curvature::of(objective), start, self.options)
        };
        // An index of −1 is no maximum, since the likelihood is unbounded past it.
        let kind = |param: usize| regression.family.as_ref().map(|family| family.spec().params[param].kind);
        let is_lost = |&param: &usize| match (kind(param), ascent.point.theta[param]) {
            (Some(Kind::TailIndex), at) => at < -0.999,
            (Some(kind), at) if kind.is_width() => {
                regression.find(|kind| matches!(kind, Kind::Location | Kind::Cusp)).is_some_and(|index| {
                    objective.noise(&ascent.point, 0.0)
                        > 1e-2 * objective.data.weight / objective.data.count.sqrt()
                        && at < objective.bases[index].unit
                })
            }
            _ => false,
        };
        if let Some(at) = objective.scalars.iter().position(is_lost).filter(|_| ascent.end != End::Infeasible)
        {
            ascent.end = End::Runaway(
                (0..objective.size())
                    .map(|i| -100.0 * f64::from(i == objective.coefficients() + at))
                    .collect(),
            );
        }
        let raw = objective.raw(&ascent.point.gamma);
        (ascent, raw)
    }

    /// Solves from the Gram matrix, and refines while that leaves digits in doubt.
    fn least_squares(&self, start: Point) -> Found {
        let (Objective { regression, data, bases, .. }, count) =
            (self.objective, self.objective.coefficients());
        let (mut squares, mut theta) =
            (Squares::about(regression, data, &bases[0], &start.gamma), start.theta);
        let family = regression.family.as_ref().expect("least squares has a family");
        let has_priors =
            self.objective.entries().any(|entry| !matches!(entry.term, Term::Flat | Term::Known(_)));
        // Without priors the coefficients do not depend on the width, which then has a closed form.
        let is_separable = !has_priors && family.slots[1].is_free() && family.slots[1].prior().is_none();
        let (held, power) = (
            regression.without_slot(1, theta[1]),
            if family.spec().params[1].kind == Kind::Variance { 2 } else { 1 },
        );
        let (mut trace, reach) = (Vec::new(), data.extent.max.abs().max(data.extent.min.abs()));
        for round in 0.. {
            let objective = Objective {
                squares: Some(&squares),
                ..Objective::new(if is_separable { &held } else { regression }, data, bases)
            };
            let mut ascent =
                climb(&objective, Curvature::Dense, Point { gamma: vec![0.0; count], theta }, self.options);
            if round == 0 && !objective.scalars.is_empty() && has_priors && self.options.max_iter.is_none() {
                // A wide sigma lets the priors explain everything away. The other mode lies near the plain
                // fit.
                let mut near = Point { gamma: vec![0.0; count], theta: ascent.point.theta.clone() };
                near.theta[1] *= 1e-3_f64.powi(power);
                let narrow = regression.without_slot(1, near.theta[1]);
                near = climb(
                    &Objective { squares: Some(&squares), ..Objective::new(&narrow, data, bases) },
                    Curvature::Dense,
                    near,
                    self.options,
                )
                .point;
                near.theta[1] =
                    (bases[0].unit * (squares.residuals(&near.gamma).0 / data.weight).sqrt()).powi(power);
                let other = climb(&objective, Curvature::Dense, near, self.options);
                if other.end == End::Maximum && (ascent.end != End::Maximum || other.value > ascent.value) {
                    ascent = other;
                }
            }
            let (raw, left) = (objective.raw(&ascent.point.gamma), squares.residuals(&ascent.point.gamma).0);
            let is_settled = match round {
                0 => {
                    left > 1e-4 * squares.at_origin()
                        && bases[0].factor.is_empty()
                        && (has_priors || data.len() * count > 1 << 16 && squares.is_well_conditioned())
                }
                _ => {
                    round == 4
                        || left > 0.5 * squares.at_origin() && (round > 1 || bases[0].factor.is_empty())
                }
            };
            trace.extend_from_slice(&ascent.trace[usize::from(round > 0)..]);
            let sigma = bases[0].unit * (left / data.weight).sqrt();
            if !is_settled && ascent.end != End::Stopped && ascent.end != End::Infeasible {
                theta = ascent.point.theta;
                theta[1] = if objective.scalars.is_empty() {
                    theta[1]
                } else {
                    theta[1].max((1e-17 * reach).powi(power))
                };
                squares.refine(regression, data, &bases[0], raw);
                continue;
            }
            let is_exact = sigma <= 2e-16 * reach
                || data.count
                    <= objective.entries().filter(|entry| entry.term.roughness() == 0).count() as f64;
            if is_separable && ascent.end == End::Maximum {
                ascent.point.theta[1] = if is_exact { 0.0 } else { sigma.powi(power) };
                let whole = Objective { squares: Some(&squares), ..self.objective.clone() };
                let active = ascent
                    .local
                    .iter()
                    .flat_map(|local| local.active.iter().copied())
                    .chain([count])
                    .collect();
                ascent.local = Some(whole.evaluate(&ascent.point, active)).filter(|_| !is_exact);
                ascent.value = ascent.local.as_ref().map_or(f64::INFINITY, |local| local.value);
                trace = vec![ascent.value];
            } else if is_exact
                && !objective.scalars.is_empty()
                && family.slots[1].prior().is_none()
                && ascent.end != End::Infeasible
            {
                ascent.end = End::Runaway((0..=count).map(|i| -100.0 * f64::from(i == count)).collect());
            }
            (ascent.point.gamma, ascent.trace) = (self.objective.gamma_of(&raw), trace);
            return (ascent, raw);
        }
        unreachable!("the last round returns")
    }

    /// The location and the rest in turn. Only the location has corners, so that finds a joint maximum.
    fn absolute_deviations(&self, mut point: Point) -> Ascent {
        let (objective, regression) = (self.objective, self.objective.regression);
        let rest = Objective { frozen: Some(0), ..objective.clone() };
        let is_coupled = regression.predictors.len() > 1
            || !rest.scalars.is_empty()
                && regression.predictors[0]
                    .terms
                    .iter()
                    .any(|term| !matches!(term, Term::Flat | Term::Known(_)));
        let mut trace = Vec::new();
        loop {
            let has_converged = lad::minimise(objective, &mut point);
            let mut ascent = climb(&rest, Curvature::Dense, point, &Options::default());
            let is_settled = trace.last().is_some_and(|last| {
                ascent.value - last <= 100.0 * objective.noise(&ascent.point, ascent.value)
            });
            trace.push(ascent.value);
            if ascent.end == End::Maximum && (!has_converged || trace.len() > 500) {
                ascent.end = End::Stalled;
            }
            if ascent.end != End::Maximum || !is_coupled || is_settled {
                return Ascent { trace, local: None, ..ascent };
            }
            point = ascent.point;
        }
    }

    /// Follows a fading log-barrier to the edge.
    fn within_ends(&self, start: Point) -> Ascent {
        let stage = |barrier: f64, point| {
            climb(
                &Objective { barrier, ..self.objective.clone() },
                Curvature::Dense,
                point,
                &Options::default(),
            )
        };
        let (mut barrier, mut best) = (0.1, stage(0.1, start));
        while best.end == End::Maximum && barrier * self.objective.data.count > 1e-9 {
            barrier *= 0.1;
            let next = stage(barrier, best.point.clone());
            if next.end != End::Maximum && barrier * self.objective.data.count < 1e-5 {
                break;
            }
            best = next;
        }
        let value = self.objective.evaluate(&best.point, Vec::new()).value;
        Ascent { value, trace: vec![value], local: None, ..best }
    }
}

fn listed(names: &[String]) -> String {
    match names {
        [head @ .., _] if names.len() > 8 => format!("{} and {} more", head[..6].join(", "), names.len() - 6),
        [head @ .., last] if !head.is_empty() => format!("{} and {last}", head.join(", ")),
        _ => names.concat(),
    }
}

fn collinear(found: &Collinear, data: &Data, name: Namer) -> Error {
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

fn runaway(objective: &Objective, theta: &Theta, direction: &[f64], name: Namer) -> Error {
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
            "the joint objective is unbounded, or has no maximum: it keeps rising as {name} {}. Give {name} a value or a prior, or pass regularize=True",
            if grows { "grows" } else { "falls, which an exact fit of enough rows allows" }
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
