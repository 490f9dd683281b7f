//! The method that suits each regression, and its search from several starts.

use super::fit::{Settings, fit};
use super::newton::{Ascent, Curvature, End, MOST_DENSE, climb};
use super::objective::{Objective, Point};
use super::pass::combined;
use super::squares::Squares;
use super::starts::{Guess, widened};
use super::{Data, Term, dual, lad};
use crate::family::Kind;
use crate::solve::Options;

/// A climb, and its raw coefficients.
type Found = (Ascent, Vec<f64>);

pub struct Solver<'s> {
    pub objective: &'s Objective<'s>,
    pub options: &'s Options,
    pub is_relaxed: bool,
}

impl Solver<'_> {
    fn has_summary(&self) -> bool {
        let (objective, size) = (self.objective, self.objective.size());
        let is_dense = size <= MOST_DENSE || matches!(Curvature::of(objective), Curvature::Dense);
        objective.regression.is_least_squares(objective.data)
            && is_dense
            && objective.regression.predictors[0].pivot.is_none()
    }

    pub fn best_of(&self, guesses: &[Guess], rows: &Data) -> Found {
        let rank = |found: &Found| match found.0.end {
            End::Maximum | End::Stopped => 3,
            End::Runaway(_) | End::Collapse(_) => 2,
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

    /// A start near the likelihood's own maximum. A prior holds a second mode near its centre if its tails
    /// are heavy, or if the rows' are or their spread can grow to explain everything.
    fn relaxed(&self) -> Option<Point> {
        let Objective { regression, data, .. } = self.objective;
        let is_pliant = !self.objective.scalars.is_empty()
            || regression.predictors.len() > 1
            || regression.family.as_ref().is_some_and(|family| family.spec().redescending);
        // With more coefficients than rows the likelihood has no maximum of its own.
        let is_pliant = is_pliant && !self.has_summary() && data.count > self.objective.size() as f64;
        let may_mislead = |term: &Term| matches!(term, Term::Smooth(_)) || is_pliant && term.has_prior();
        (!self.is_relaxed
            && regression.predictors.iter().any(|predictor| predictor.terms.iter().any(may_mislead)))
        .then_some(())?;
        let (mut free, rows) = data
            .sample(regression, 4096 + 20 * self.objective.size())
            .unwrap_or(((*regression).clone(), (*data).clone()));
        free.predictors
            .iter_mut()
            .flat_map(|predictor| &mut predictor.terms)
            .filter(|term| may_mislead(term))
            .for_each(|term| *term = Term::Flat);
        free.predictors
            .iter_mut()
            .filter(|own| !own.terms[own.features.len()].has_prior())
            .for_each(|own| own.pivot = None);
        let mut found = fit(&free, &rows, &Settings { regularize: true, ..Settings::default() }).ok()?;
        let terms = regression.outputs().flat_map(|index| &regression.predictors[index].terms);
        for (raw, term) in found.raw.iter_mut().zip(terms) {
            *raw = if term.bounds()[0] < *raw && *raw < term.bounds()[1] { *raw } else { term.anchor() };
        }
        Some(Point { gamma: self.objective.gamma_of(&found.raw), theta: found.theta })
    }

    /// A search that starts with less work: on a sample of many rows, on a sample's Hessians where they are
    /// dear, or on the dual of a wide problem.
    pub fn warmed(&self, guesses: &[Guess], rows: &Data) -> Option<Found> {
        let (Objective { regression, data, bases, .. }, size) = (self.objective, self.objective.size());
        let is_special = regression.find(|kind| kind == Kind::Cusp || kind.is_support_end()).is_some();
        (!is_special && !self.has_summary() && self.options.max_iter.is_none()).then_some(())?;
        let is_concave = |term: &Term| matches!(term, Term::Flat | Term::Known(_) | Term::Normal { .. });
        let is_plain =
            regression.predictors.len() == 1 && self.objective.scalars.is_empty() && guesses.len() == 1;
        let lines = size / regression.classes;
        let borrows = is_plain
            && regression.predictors[0].terms.iter().all(is_concave)
            && data.remote.is_none()
            && size > 100
            && lines < 2000
            && (data.count > (2 * lines) as f64
                || regression.predictors[0].terms.iter().filter(|term| !term.has_prior()).count() <= 1);
        let count = match data.remote {
            Some(_) => data.len(),
            None => (data.len() / 32).max(1024 + 12 * if borrows { lines } else { size }),
        };
        let ascent = if let Some(start) = dual::start(self.objective) {
            self.solve(start).0
        } else if borrows {
            let (part, some) =
                data.sample(regression, count).unwrap_or(((*regression).clone(), (*data).clone()));
            let start = guesses[0].point(self.objective, rows, true);
            climb(
                self.objective,
                Curvature::Borrowed(&Objective::new(&part, &some, bases)),
                start,
                self.options,
            )
        } else {
            let (part, some) = (data.remote.is_some() || data.count > 4.0 * count as f64)
                .then(|| data.sample(regression, count))??;
            let rough = Options {
                tol: data.remote.is_none().then(|| 1e-3 * data.weight / some.count),
                max_iter: None,
            };
            let found = Solver { objective: &Objective::new(&part, &some, bases), options: &rough, ..*self }
                .best_of(guesses, rows)
                .0;
            (found.end == End::Maximum).then(|| self.solve(found.point).0)?
        };
        let raw = self.objective.raw(&ascent.point.gamma);
        (!matches!(ascent.end, End::Infeasible | End::Stalled)).then_some((ascent, raw))
    }

    pub fn solve(&self, start: Point) -> Found {
        let (objective, regression) = (self.objective, self.objective.regression);
        if self.has_summary() {
            return self.least_squares(start);
        }
        let mut ascent = if regression.kind(0) == Kind::Cusp {
            self.absolute_deviations(start)
        } else if regression.find(Kind::is_support_end).is_some() {
            self.within_ends(start)
        } else {
            let from = |start: Point| climb(objective, Curvature::of(objective), start, self.options);
            let first = from(start.clone());
            let tries = if first.end == End::Infeasible { 40 } else { 0 };
            let wider = (1..=tries).map_while(|power| widened(objective, &start, 2f64.powi(power)));
            wider.map(from).find(|own| own.end != End::Infeasible).unwrap_or(first)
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
        if let Some(index) = self.collapsed(&ascent) {
            ascent.end = End::Collapse(index);
        }
        rest_on_corners(objective, &mut ascent.point.gamma);
        let raw = objective.raw(&ascent.point.gamma);
        (ascent, raw)
    }

    /// A predictor that puts a spike on some rows, or takes a tail index to −1. A spike ends in a stall, or
    /// in a false maximum where it is as narrow as rounding.
    fn collapsed(&self, ascent: &Ascent) -> Option<usize> {
        let Objective { regression, data, bases, .. } = self.objective;
        let is_located =
            regression.find(|kind| matches!(kind, Kind::Location | Kind::Cusp | Kind::Angle)).is_some();
        let may_collapse = |kind: Kind| {
            kind.is_width() && is_located
                || matches!(kind, Kind::Shape | Kind::Concentration | Kind::TailIndex)
        };

        (data.remote.is_none()
            && !matches!(ascent.end, End::Stopped | End::Infeasible)
            && regression.find(may_collapse).is_some())
        .then_some(())?;
        let mut etas = vec![0.0; data.len() * bases.len()];
        combined(regression, data, bases, &ascent.point.gamma, true, &mut etas);
        let reach = self.objective.reach();
        (0..bases.len()).filter(|&index| may_collapse(regression.kind(index))).find(|&index| {
            let counts = |&row: &usize| data.weights.as_ref().is_none_or(|weights| weights.get(row) > 0.0);
            let own = (0..data.len()).filter(counts).map(|row| etas[row * bases.len() + index]);
            let (low, high) = own
                .fold((f64::INFINITY, f64::NEG_INFINITY), |(low, high), eta| (eta.min(low), eta.max(high)));
            let finest = reach.ln() - if high - low > 10.0 { 32.0 } else { 36.0 };
            match regression.kind(index) {
                Kind::TailIndex => low < -0.999,
                _ if ascent.end == End::Stalled && high - low > 10.0 => true,
                Kind::Shape | Kind::Concentration => {
                    ascent.end == End::Maximum && high > 25.0 && high - low > 10.0
                }
                Kind::Variance => reach.is_finite() && 0.5 * low < finest,
                _ => reach.is_finite() && low < finest,
            }
        })
    }

    /// Solves from the Gram matrix, and refines while that leaves digits in doubt.
    fn least_squares(&self, start: Point) -> Found {
        let (Objective { regression, data, bases, .. }, count) =
            (self.objective, self.objective.coefficients());
        let (mut squares, mut theta) =
            (Squares::about(regression, data, &bases[0], &start.gamma), start.theta);
        let family = regression.family.as_ref().expect("least squares has a family");
        let has_priors = self.objective.entries().any(|entry| entry.term.has_prior());
        // Without priors the coefficients do not depend on the width, which then has a closed form.
        let is_separable = !has_priors && family.slots[1].is_free() && family.slots[1].prior().is_none();
        let (held, power) = (
            regression.without_slot(1, theta[1]),
            if family.spec().params[1].kind == Kind::Variance { 2 } else { 1 },
        );
        let (mut trace, reach) = (Vec::new(), self.objective.reach());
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
                ascent.local = (!is_exact).then(|| whole.evaluate(&ascent.point, active));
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
            || !rest.scalars.is_empty() && regression.predictors[0].terms.iter().any(Term::has_prior);
        let mut trace = Vec::new();
        loop {
            if self.options.max_iter.is_some_and(|most| trace.len() >= most) {
                let stopped =
                    climb(&rest, Curvature::Dense, point, &Options { max_iter: Some(0), tol: Some(0.0) });
                return Ascent {
                    trace: [trace, vec![stopped.value]].concat(),
                    local: None,
                    end: End::Stopped,
                    ..stopped
                };
            }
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

    /// Follows a fading log-barrier to the edge. `max_iter` holds for each stage.
    fn within_ends(&self, start: Point) -> Ascent {
        let stage = |barrier: f64, point| {
            climb(
                &Objective { barrier, ..self.objective.clone() },
                Curvature::Dense,
                point,
                &Options { tol: None, ..*self.options },
            )
        };
        let (mut barrier, mut best) = (0.1, stage(0.1, start));
        while best.end == End::Maximum && barrier * self.objective.data.count > 1e-9 {
            barrier *= 0.1;
            let next = stage(barrier, best.point.clone());
            if !matches!(next.end, End::Maximum | End::Stopped) && barrier * self.objective.data.count < 1e-5
            {
                break;
            }
            best = next;
        }
        let value = self.objective.evaluate(&best.point, Vec::new()).value;
        Ascent { value, trace: vec![value], local: None, ..best }
    }
}

/// Adding one number to a term in every class changes no probability, and with an even number of classes an
/// L1 penalty is flat between the middle two. This picks the end of that stretch at which one more
/// coefficient is at its centre.
fn rest_on_corners(objective: &Objective, gamma: &mut [f64]) {
    let (classes, count) = (objective.regression.classes, objective.starts[1]);
    for (line, entry) in objective.entries().take(count).enumerate().filter(|_| classes % 2 == 0) {
        let Some((centre, _)) = entry.limits().corner else { continue };
        let mut own: Vec<f64> = gamma[line..].iter().step_by(count).copied().collect();
        if !own.contains(&centre) {
            let middle = *own.select_nth_unstable_by(classes / 2 - 1, f64::total_cmp).1;
            gamma[line..].iter_mut().step_by(count).for_each(|b| *b = centre + (*b - middle));
        }
    }
}
