//! Where a regression's searches begin, and the weak priors that keep its estimates finite.

use super::basis::{ask, power_of_two};
use super::design::Basis;
use super::fit::{Settings, fit};
use super::model::Link;
use super::objective::{Objective, Point};
use super::pass::{Task, predict};
use super::{Data, Predictor, Regression, Term};
use crate::data::{Extent, Source, Statistic};
use crate::family::{self, Glance, Kind, Starts, Theta};
use crate::objective::{Model, Observed, Sample, Slot};
use crate::solve::{Problem, Unknown, family_starts, regularized, repaired};

/// The raw coefficients of the predictors that have been fitted roughly, and the family's parameters about
/// them.
pub struct Guess {
    raw: Vec<Option<Vec<f64>>>,
    pub theta: Theta,
    /// Whether it is tried even if an earlier one has found a maximum.
    pub is_required: bool,
}

/// Whether the rows move with the parameter, so that least squares on them, or on their logs, finds its
/// slopes.
fn shifts_rows(kind: Kind) -> bool {
    matches!(kind, Kind::Location | Kind::Cusp) || kind.is_support_end()
}

fn is_logged(regression: &Regression, family: &Model) -> bool {
    family.spec().statistic == Some(Statistic::LogSquares)
        || regression.find(|kind| kind == Kind::Threshold).is_some()
}

/// The family's starts for some values of the response, each within the range that it can move in.
fn starts_for(family: &Model, y: Observed, data: &Data) -> Starts {
    let sample = sample_of(family, y, data);
    let mut starts = family_starts(family, &sample.glance(), &family.known());
    let problem = Problem { likelihood: &sample, unknowns: Unknown::of_sample(&sample, false) };
    starts.list.iter_mut().for_each(|start| *start = repaired(&problem, start, false));
    starts
}

fn sample_of<'a>(family: &Model<'a>, y: Observed<'a>, data: &Data<'a>) -> Sample<'a> {
    let extent = y.extent(false);
    Sample::new(family.clone(), y, data.weights.clone(), extent)
}

/// A rough fit of one predictor under the family `name`, and the response with that predictor taken out.
fn detrended<'a>(
    regression: &Regression,
    family: &Model,
    index: usize,
    data: &Data,
    name: &str,
) -> Option<(Vec<f64>, Observed<'a>)> {
    let (is_logged, upper) = (is_logged(regression, family), data.y.upper.as_ref().unwrap_or(&data.y.x));
    let typical = |row: usize| {
        let [low, high] = [data.y.x.get(row), upper.get(row)].map(|y| if is_logged { y.ln() } else { y });
        [low.midpoint(high), low, high].into_iter().find(|y| y.is_finite()).unwrap_or(0.0)
    };
    let y = Observed { x: (0..data.len()).map(typical).collect::<Vec<_>>().into(), upper: None };
    let mut plain =
        Model { kernel: family::named(name, "")?, slots: vec![Slot::Free(None); 2], window: None };
    let marginal = starts_for(&plain, y.clone(), data).list.swap_remove(0);
    plain.slots[1] = Slot::Known(Source::Shared(marginal[1]));
    let predictor = Predictor { param: 0, ..regression.predictors[index].clone() };
    let alone = Regression { family: Some(plain), classes: 1, predictors: vec![predictor] };
    let rows = Data { extent: Extent::of(&y.x, false), y, ..data.clone() };
    let (raw, mut trend) = (fit(&alone, &rows, &Settings::default()).ok()?.raw, vec![0.0; data.len()]);
    predict(&alone, &rows, &raw, &mut trend);
    let residual = |(row, trend): (usize, f64)| {
        if is_logged { (rows.y.x.get(row) - trend).exp() } else { rows.y.x.get(row) - trend }
    };
    Some((
        raw,
        Observed { x: trend.into_iter().enumerate().map(residual).collect::<Vec<_>>().into(), upper: None },
    ))
}

/// `data` has no idle rows.
pub fn guesses(regression: &Regression, data: &Data) -> Vec<Guess> {
    let none = vec![None; regression.predictors.len()];
    let Some(family) = &regression.family else {
        return vec![Guess { raw: none, theta: Theta::new(), is_required: true }];
    };
    let shifted = regression.find(shifts_rows).filter(|_| !regression.is_least_squares(data));
    // Outliers can lead least squares far from the maximum of a family that would ignore them.
    let is_cusp = regression.find(|kind| kind == Kind::Cusp).is_some();
    let rough: &[&str] = if is_cusp {
        &[]
    } else if family.spec().redescending {
        &["Laplace", "Normal"]
    } else {
        &["Normal"]
    };
    let mut guesses = Vec::new();
    for (name, index) in rough.iter().flat_map(|name| shifted.map(|index| (name, index))) {
        let Some((raw, residuals)) = detrended(regression, family, index, data, name) else { continue };
        let (starts, is_first) = (starts_for(family, residuals, data), guesses.is_empty());
        for (rank, theta) in starts.list.into_iter().enumerate() {
            let raw = (0..none.len())
                .map(|other| shifts_rows(regression.kind(other)).then(|| raw.clone()))
                .collect();
            guesses.push(Guess { raw, theta, is_required: rank == 0 || is_first && rank < starts.always });
        }
    }
    // An end of the support that is the same for all rows comes from the rows themselves.
    let plain = starts_for(family, data.y.clone(), data);
    for param in
        regression.scalars().into_iter().filter(|&param| family.spec().params[param].kind.is_support_end())
    {
        guesses.iter_mut().for_each(|guess| guess.theta[param] = plain.list[0][param]);
    }
    let always = if guesses.is_empty() { plain.always } else { 0 };
    guesses.extend(plain.list.into_iter().enumerate().map(|(rank, theta)| Guess {
        raw: none.clone(),
        theta,
        is_required: rank < always,
    }));
    guesses
}

/// The unit of a predictor's basis: the family's own, for an identity link.
pub fn unit_of(regression: &Regression, index: usize, theta: &[f64]) -> f64 {
    let family = regression.family.as_ref().filter(|_| Link::of(regression.kind(index)) == Link::Identity);
    family.map_or(1.0, |family| power_of_two(family.spec().unit(theta, regression.predictors[index].param)))
}

/// In a family whose tail index bounds its support, a point whose support reaches further: its scale is
/// `factor` times as large or, if that is known, its location has moved by `factor` units.
pub fn widened(objective: &Objective, point: &Point, factor: f64) -> Option<Point> {
    let (regression, mut point) = (objective.regression, point.clone());
    let spec = regression.family.as_ref()?.spec();
    let (xi, scale) = (spec.position(|kind| kind == Kind::TailIndex)?, spec.position(Kind::is_width)?);
    if objective.scalars.contains(&scale) {
        point.theta[scale] = (factor * point.theta[scale]).min(objective.bounds(scale)[1]);
        return Some(point);
    }
    let can_move = |&index: &usize| {
        regression.predictors[index].terms.last().is_some_and(|intercept| intercept.roughness() < 2)
    };
    let (index, change) = match regression.find(Kind::is_width).filter(can_move) {
        Some(index) => (index, factor.ln()),
        None => {
            let index = regression.find(|kind| kind == Kind::Location).filter(can_move)?;
            (index, (factor * objective.bases[index].unit).copysign(-point.theta[xi]))
        }
    };
    let mut raw = objective.raw(&point.gamma);
    raw[objective.starts[index + 1] - 1] += change;
    Some(Point { gamma: objective.gamma_of(&raw), ..point })
}

impl Guess {
    /// The point at which each predictor has its typical value, and its coefficients are at their priors'
    /// anchors or, unless `is_anchored`, as near to zero as they may be. `sample` has no idle rows.
    pub fn point(&self, objective: &Objective, sample: &Data, is_anchored: bool) -> Point {
        let (regression, mut gamma) = (objective.regression, Vec::new());
        for (index, basis, _) in objective.outputs() {
            let (predictor, kind) = (&regression.predictors[index], regression.kind(index));
            let typical = self
                .theta
                .get(predictor.param)
                .map_or(0.0, |&at| Link::of(kind).apply(if kind == Kind::Limit { at.min(30.0) } else { at }));
            // A barrier starts strictly inside.
            let margin = match kind {
                Kind::LowerEnd | Kind::Threshold => -0.1 * basis.unit,
                Kind::UpperEnd => 0.1 * basis.unit,
                _ => 0.0,
            };
            let intercept =
                basis.order.iter().position(|&term| term == predictor.features.len()).unwrap_or(0);
            let is_level_free =
                predictor.terms[predictor.features.len()].roughness() == 0 || predictor.pivot.is_some();
            let mut b = match &self.raw[index] {
                Some(raw) => Basis { factor: Vec::new(), ..basis.clone() }.gamma_of(raw),
                None => {
                    let start = |term: &Term| match term.bounds() {
                        [low, high] if !is_anchored && low < 0.0 && 0.0 < high => 0.0,
                        _ => term.anchor(),
                    };
                    let mut b: Vec<f64> = basis
                        .order
                        .iter()
                        .enumerate()
                        .map(|(line, &term)| start(&predictor.terms[term]) / basis.step(line))
                        .collect();
                    let offset = predictor
                        .offset
                        .map_or(0.0, |column| sample.columns[column].sum() / sample.len() as f64);
                    b[intercept] = if is_level_free { -offset / basis.unit } else { b[intercept] };
                    b
                }
            };
            b[intercept] += if is_level_free { (typical + margin) / basis.unit } else { 0.0 };
            basis.whiten(&mut b);
            gamma.extend(b);
        }
        let mut theta = self.theta.clone();
        for &param in &objective.scalars {
            let [low, high] = objective.bounds(param);
            theta[param] = theta[param].max(low).min(high);
        }
        Point { gamma, theta }
    }
}

/// The regression with a weak prior on each scalar and coefficient that has none: about 2.5 for each standard
/// deviation of its column under a log or logit link, and ten times the rows' spread under the identity. With
/// `holds_level`, intercepts get one too, at the columns' means. `looseness` scales them all. `sample` has no
/// idle rows.
pub fn with_weak_priors<'a>(
    regression: &Regression<'a>,
    data: &Data,
    sample: (&Regression, &Data),
    holds_level: bool,
    looseness: f64,
) -> Regression<'a> {
    let (mut weak, (part, rows)) = (regression.clone(), sample);
    let theta = part
        .family
        .as_ref()
        .map_or(Theta::new(), |family| starts_for(family, rows.y.clone(), rows).list.swap_remove(0));
    let centred = |predictor: &Predictor| {
        Basis::standard(
            &Predictor { terms: vec![Term::Flat; predictor.terms.len()], ..predictor.clone() },
            rows,
            0.0,
        )
    };
    let bases: Vec<Basis> = regression.predictors.iter().map(centred).collect();
    for (index, (predictor, basis)) in weak.predictors.iter_mut().zip(&bases).enumerate() {
        let (sums, link) =
            (ask(regression, data, &bases, &[], Task::Moments(index)), Link::of(regression.kind(index)));
        let spread = match (&regression.family, link) {
            (Some(family), Link::Identity) if regression.kind(index) == Kind::TailIndex => {
                family.spec().unit(&theta, predictor.param)
            }
            (Some(family), Link::Identity) => {
                10.0 * spread(family, is_logged(regression, family), data, rows)
            }
            _ => 2.5,
        };
        let centre = theta.get(predictor.param).map_or(0.0, |&at| link.apply(at.min(1e300)));
        let reach = looseness
            * spread.hypot(burden(predictor, rows, centre) * if link == Link::Identity { 10.0 } else { 1.0 });
        let (intercept, mut means) = (predictor.features.len(), vec![0.0; predictor.features.len()]);
        for (line, &term) in basis.order.iter().enumerate().skip(1) {
            let mean = sums.gradient[line] / data.weight;
            let variance = sums.information[line] / data.weight - mean * mean;
            means[term] = basis.centres[line] + mean / basis.scales[line];
            // A column that varies only by its rounding is constant.
            let varies = variance.sqrt() / basis.scales[line] > 1e-14 * means[term].abs();
            let size = if varies { variance.sqrt() / basis.scales[line] } else { means[term].abs() };
            predictor.terms[term] = match (&predictor.terms[term], &predictor.terms[intercept]) {
                (Term::Flat, level) if size == 0.0 || !varies && !matches!(level, Term::Known(_)) => {
                    Term::Known(0.0)
                }
                (Term::Flat, _) => Term::Normal { centre: 0.0, scale: reach / size },
                (given, _) => given.clone(),
            };
        }
        if holds_level && predictor.terms[intercept].roughness() == 0 {
            (predictor.terms[intercept], predictor.pivot) =
                (Term::Normal { centre, scale: reach }, Some(means));
        }
    }
    if let (Some(family), Some(own)) = (&mut weak.family, &part.family) {
        // A width is held up by the spread about the trend, unless there are too few rows to leave any.
        let shrunk = Regression { predictors: weak.predictors.clone(), ..part.clone() };
        let trend = shrunk
            .find(shifts_rows)
            .filter(|&index| (2 * shrunk.predictors[index].terms.len()) as f64 <= data.count.max(data.weight))
            .and_then(|index| detrended(&shrunk, own, index, rows, "Normal"));
        let priors = regularized(&sample_of(own, trend.map_or(rows.y.clone(), |trend| trend.1), rows), &[]);
        regression
            .scalars()
            .into_iter()
            .for_each(|param| family.slots[param] = Slot::Free(priors.slots[param].prior().cloned()));
    }
    weak
}

/// What the coefficients may have to make up besides the rows' spread: the offset's variation, and the
/// predictor's typical `level` if no free intercept takes that.
fn burden(predictor: &Predictor, sample: &Data, level: f64) -> f64 {
    let moments = |column: usize| {
        let x = sample.columns[column].clone();
        Glance { extent: Extent::of(&x, false), x, weights: sample.weights.clone(), summary: None }.moments()
    };
    let (mean, sd) = predictor.offset.map_or((0.0, 0.0), moments);
    match &predictor.terms[predictor.features.len()] {
        Term::Flat => sd,
        intercept => sd.hypot(level - mean - intercept.anchor()),
    }
}

/// The standard deviation of the response or of its log, over all rows if they are at hand.
fn spread(family: &Model, is_logged: bool, data: &Data, sample: &Data) -> f64 {
    let rows = if data.has_idle_rows() || data.remote.is_some() { sample } else { data };
    let glance = sample_of(family, rows.y.clone(), rows).glance();
    let (mean, sd) = if is_logged { glance.log_moments() } else { glance.moments() };
    [sd, mean.abs()].into_iter().find(|size| size.is_normal()).unwrap_or(1.0)
}
