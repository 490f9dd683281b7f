//! One regression fit, from its checks and bases to its solution.

use super::basis::condition;
use super::design::Basis;
use super::newton::{End, MOST_ACTIVE};
use super::objective::{Objective, Point};
use super::pass::Loaded;
use super::refusals::{
    check, check_bounded, check_digits, check_weighted_digits, collapse, collinear, runaway,
};
use super::solver::Solver;
use super::starts::{guesses, unit_of, with_weak_priors};
use super::{Data, Regression, Solution, Term};
use crate::error::{Error, Result};
use crate::family::Kind;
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
    /// Whether the only priors are the weak ones, which hold no second mode.
    pub is_relaxed: bool,
}

impl Default for Settings<'_> {
    fn default() -> Self {
        Self {
            start: None,
            options: Options::default(),
            regularize: false,
            name: &|_, _| String::new(),
            is_relaxed: false,
        }
    }
}

pub fn fit<'a>(regression: &Regression<'a>, data: &Data, settings: &Settings) -> Result<Solution<'a>> {
    check(regression, data)?;
    if !settings.regularize {
        return search(regression, data, settings);
    }
    let is_relaxed =
        !regression.predictors.iter().flat_map(|predictor| &predictor.terms).any(Term::has_prior);
    // The priors are scaled by all the rows, so that weights and repeated rows give the same ones.
    let live = data.sample(regression, usize::MAX);
    let live = live.as_ref().map_or((regression, data), |(regression, data)| (regression, data));
    let attempt = |holds_level, looseness| {
        let weak = with_weak_priors(regression, data, live, holds_level, looseness);
        fit(&weak, data, &Settings { regularize: false, is_relaxed, ..*settings })
    };
    [1.0, 0.1, 0.01]
        .into_iter()
        .fold(attempt(false, 1.0), |found, looseness| found.or_else(|_| attempt(true, looseness)))
}

fn search<'a>(regression: &Regression<'a>, data: &Data, settings: &Settings) -> Result<Solution<'a>> {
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
    let loaded = Loaded::of(regression, data, &bases);
    let data = &Data { loaded: loaded.as_ref(), ..data.clone() };
    let objective = Objective::new(regression, data, &bases);
    check_bounded(&objective)?;

    let solver =
        Solver { objective: &objective, options: &settings.options, is_relaxed: settings.is_relaxed };
    let best = match settings.start {
        Some((raw, _)) => solver.solve(Point { gamma: objective.gamma_of(raw), theta }),
        None => solver.warmed(&guesses, rows).unwrap_or_else(|| solver.best_of(&guesses, rows)),
    };
    let (ascent, raw) = best;
    let last = || raw.iter().chain(&ascent.point.theta).copied().collect();
    if ascent.end == End::Maximum {
        check_digits(&objective, &raw, &ascent.point.theta, settings.name)?;
    }
    match &ascent.end {
        End::Maximum | End::Stopped => {
            let found = Solution::new(regression.clone(), &objective, ascent, raw);
            check_weighted_digits(&objective, &found).map(|()| found)
        }
        End::Runaway(direction) => Err(runaway(&objective, &ascent.point.theta, direction, settings.name)),
        End::Collapse(index) => Err(collapse(regression, *index)),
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
