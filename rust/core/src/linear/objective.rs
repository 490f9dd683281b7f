//! The log-posterior of a regression, in the coordinates of its bases and in charts for its scalars.

use super::design::Basis;
use super::model::Link;
use super::pass::{Question, Sums, Task, pass};
use super::squares::Squares;
use super::step::Limits;
use super::{Data, Regression, Term};
use crate::data::Statistic;
use crate::family::{Kind, Seed, Theta};
use crate::objective::{Chart, Slot};

#[derive(Clone)]
pub struct Point {
    pub gamma: Vec<f64>,
    /// The family's parameters. One that a predictor fills has a typical value.
    pub theta: Theta,
}

/// The objective about a point. The gradient and the information leave out the corners of Laplace priors.
#[derive(Clone)]
pub struct Local {
    pub value: f64,
    pub gradient: Vec<f64>,
    pub active: Vec<usize>,
    pub information: Vec<f64>,
    /// What the priors add to the information's diagonal, where the lines are not whitened.
    pub stiffness: Vec<f64>,
}

/// One line of one output.
pub struct Entry<'e> {
    pub term: &'e Term,
    /// The raw coefficient is `origin + step · b`.
    origin: f64,
    step: f64,
}

impl Entry<'_> {
    pub fn place(&self, raw: f64) -> f64 {
        (raw - self.origin) / self.step
    }

    pub fn log_prior(&self, b: f64) -> [f64; 3] {
        let [low, high] = self.term.bounds();
        self.term.log_prior((self.origin + self.step * b).clamp(low, high), self.step)
    }

    pub fn limits(&self) -> Limits {
        let corner = match *self.term {
            Term::Laplace { centre, scale } => Some((self.place(centre), self.step / scale)),
            _ => None,
        };
        Limits { bounds: self.term.bounds().map(|bound| self.place(bound)), corner }
    }
}

#[derive(Clone)]
pub struct Objective<'o> {
    pub regression: &'o Regression<'o>,
    pub data: &'o Data<'o>,
    pub bases: &'o [Basis],
    pub squares: Option<&'o Squares>,
    pub barrier: f64,
    /// A predictor that stays where it is.
    pub frozen: Option<usize>,
    pub starts: Vec<usize>,
    pub scalars: Vec<usize>,
}

impl<'o> Objective<'o> {
    pub fn new(regression: &'o Regression<'o>, data: &'o Data<'o>, bases: &'o [Basis]) -> Self {
        Self {
            regression,
            data,
            bases,
            squares: None,
            barrier: 0.0,
            frozen: None,
            starts: regression.starts(),
            scalars: regression.scalars(),
        }
    }

    pub fn coefficients(&self) -> usize {
        self.starts[self.starts.len() - 1]
    }

    pub fn size(&self) -> usize {
        self.coefficients() + self.scalars.len()
    }

    /// Each output's predictor, basis and range of coordinates.
    pub fn outputs(&self) -> impl Iterator<Item = (usize, &'o Basis, std::ops::Range<usize>)> {
        self.regression
            .outputs()
            .zip(self.starts.windows(2))
            .map(|(index, ends)| (index, &self.bases[index], ends[0]..ends[1]))
    }

    pub fn entries(&self) -> impl Iterator<Item = Entry<'o>> {
        self.outputs().flat_map(|(index, basis, _)| {
            let (terms, squares) = (&self.regression.predictors[index].terms, self.squares);
            basis.order.iter().enumerate().map(move |(line, &term)| Entry {
                term: &terms[term],
                origin: squares.map_or(0.0, |squares| squares.origin[term]),
                step: basis.step(line),
            })
        })
    }

    pub fn unwhitened(&self, gamma: &[f64]) -> Vec<f64> {
        let mut values = gamma.to_vec();
        self.outputs().for_each(|(_, basis, range)| basis.unwhiten(&mut values[range]));
        values
    }

    /// The raw coefficients, with those at a corner or a bound exactly there.
    pub fn raw(&self, gamma: &[f64]) -> Vec<f64> {
        let mut raw = self.squares.map_or(vec![0.0; gamma.len()], |squares| squares.origin.clone());
        self.outputs().for_each(|(_, basis, range)| basis.add_raw(&gamma[range.clone()], &mut raw[range]));
        let places = self
            .outputs()
            .flat_map(|(_, basis, range)| basis.order.iter().map(move |term| range.start + term));
        for ((entry, place), &b) in
            self.entries().zip(places).zip(gamma).filter(|((entry, _), _)| entry.term.roughness() == 2)
        {
            let [low, high] = entry.term.bounds();
            raw[place] = [low, high, entry.term.anchor()]
                .into_iter()
                .find(|&at| entry.place(at) == b)
                .unwrap_or(raw[place]);
        }
        raw
    }

    pub fn gamma_of(&self, raw: &[f64]) -> Vec<f64> {
        self.outputs().flat_map(|(_, basis, range)| basis.gamma_of(&raw[range])).collect()
    }

    fn slot(&self, param: usize) -> Option<(Kind, &Slot<'o>)> {
        self.regression.family.as_ref().map(|family| (family.spec().params[param].kind, &family.slots[param]))
    }

    /// The values that a scalar may take.
    pub fn bounds(&self, param: usize) -> [f64; 2] {
        let (kind, slot) = self.slot(param).expect("only a family has scalars");
        let [low, high] = kind.bounds(&self.data.extent);
        slot.prior().map_or([low, high], |prior| [low.max(prior.ends()[0]), high.min(prior.ends()[1])])
    }

    pub fn chart(&self, theta: &[f64], param: usize) -> Chart {
        let spec = self.regression.family.as_ref().expect("only a family has scalars").spec();
        Chart::new(spec.params[param].kind, theta[param], || spec.unit(theta, param))
    }

    /// How far each coordinate may move from the point, and where its corner lies.
    pub fn limits(&self, point: &Point) -> Vec<Limits> {
        let mut limits: Vec<Limits> =
            self.entries().zip(&point.gamma).map(|(entry, &at)| entry.limits().from(at)).collect();
        self.outputs()
            .filter(|output| Some(output.0) == self.frozen)
            .for_each(|output| limits[output.2].fill(Limits { bounds: [0.0; 2], corner: None }));
        limits.extend(self.scalars.iter().map(|&param| {
            let chart = self.chart(&point.theta, param);
            let [a, b] = self.bounds(param).map(|bound| chart.distance(bound));
            Limits { bounds: if chart.rises() { [a, b] } else { [b, a] }, corner: None }
        }));
        limits
    }

    /// The point after a step within `limits`. A coordinate that reaches a corner or a bound lands on it
    /// exactly.
    pub fn moved(&self, point: &Point, limits: &[Limits], step: &[f64]) -> Point {
        let moved = self.entries().zip(&point.gamma).zip(limits.iter().zip(step)).map(
            |((entry, &at), (limits, &change))| {
                let landed = limits
                    .stops()
                    .zip(entry.limits().stops())
                    .find(|&(stop, _)| change != 0.0 && stop == change);
                landed.map_or(at + change, |(_, exact)| exact)
            },
        );
        let (gamma, mut theta) = (moved.collect(), point.theta.clone());
        for (&param, (limits, &change)) in
            self.scalars.iter().zip(limits.iter().zip(step).skip(self.coefficients()))
        {
            let (chart, [low, high]) = (self.chart(&point.theta, param), self.bounds(param));
            theta[param] = match limits.bounds.iter().position(|&bound| change != 0.0 && bound == change) {
                Some(side) => {
                    if (side == 1) == chart.rises() {
                        high
                    } else {
                        low
                    }
                }
                None => chart.advance(change).max(low).min(high),
            };
        }
        Point { gamma, theta }
    }

    /// How many of the family's own units one unit of a predictor's basis is.
    pub fn stretch(&self, theta: &[f64], index: usize) -> f64 {
        let family = self
            .regression
            .family
            .as_ref()
            .filter(|_| Link::of(self.regression.kind(index)) == Link::Identity);
        family.map_or(1.0, |family| {
            self.bases[index].unit / family.spec().unit(theta, self.regression.predictors[index].param)
        })
    }

    /// The root mean square change that a step makes to the rows, in the family's own units.
    pub fn length(&self, theta: &[f64], step: &[f64]) -> f64 {
        let outputs = self.outputs().map(|(index, basis, range)| {
            basis.mean_square(&step[range]) * self.stretch(theta, index).powi(2)
        });
        (outputs.sum::<f64>() / self.regression.classes as f64
            + step.iter().skip(self.coefficients()).map(|u| u * u).sum::<f64>())
        .sqrt()
    }

    /// The size of the largest response on the scale of its location, which sets a residual's rounding.
    pub fn reach(&self) -> f64 {
        let ends = [self.data.extent.min, self.data.extent.max];
        let is_logged = self
            .regression
            .family
            .as_ref()
            .is_some_and(|family| family.spec().statistic == Some(Statistic::LogSquares));
        let [low, high] =
            if is_logged { ends.map(|end| end.ln().abs().max(1.0)) } else { ends.map(f64::abs) };
        low.max(high)
    }

    /// Changes in the objective below this are rounding: of its terms, and of the rows' residuals.
    pub fn noise(&self, point: &Point, value: f64) -> f64 {
        let (data, reach) = (self.data, self.reach());
        let residuals =
            match (self.squares, self.regression.find(|kind| matches!(kind, Kind::Location | Kind::Cusp))) {
                (Some(squares), _) => 4.0 * squares.at_origin() * self.stretch(&point.theta, 0).powi(2),
                (_, Some(index)) if reach.is_finite() => {
                    data.weight / data.count.sqrt() * reach / self.bases[index].unit
                        * self.stretch(&point.theta, index)
                }
                _ => data.weight / data.count.sqrt() * self.length(&point.theta, &point.gamma),
            };
        4e-15 * (value.abs() + data.weight + residuals)
    }

    pub fn log_prior(&self, point: &Point) -> f64 {
        let terms = self.entries().zip(self.unwhitened(&point.gamma)).map(|(entry, b)| entry.log_prior(b)[0]);
        terms.sum::<f64>()
            + self.regression.family.as_ref().map_or(0.0, |family| family.log_prior(&point.theta))
    }

    pub fn likelihood(&self, point: &Point, active: &[usize], direction: Option<Vec<f64>>) -> Sums {
        if let Some(squares) = self.squares {
            let power = if self.slot(1).is_some_and(|slot| slot.0 == Kind::Variance) { 2.0 } else { 1.0 };
            let widths = [point.theta[1].powf(1.0 / power), self.bases[0].unit, self.data.weight];
            return squares.sums(&point.gamma, widths, self.scalars.first().map(|_| power), active);
        }
        let mut seeds = vec![Seed::default(); point.theta.len()];
        self.scalars.iter().for_each(|&param| seeds[param] = self.chart(&point.theta, param).kernel_seed());
        let task = Task::Likelihood { theta: point.theta.to_vec(), seeds, barrier: self.barrier, direction };
        pass(
            self.regression,
            self.data,
            &Question {
                bases: self.bases.into(),
                gamma: point.gamma[..].into(),
                active: active.into(),
                task,
            },
        )
    }

    pub fn evaluate(&self, point: &Point, active: Vec<usize>) -> Local {
        self.with_priors(point, self.likelihood(point, &active, None), active)
    }

    /// `local`, with the information among other coordinates.
    pub fn informed(&self, point: &Point, local: &mut Local, active: Vec<usize>) {
        let fresh = self.with_priors(point, self.likelihood(point, &active, Some(Vec::new())), active);
        (local.active, local.information) = (fresh.active, fresh.information);
    }

    fn with_priors(&self, point: &Point, sums: Sums, active: Vec<usize>) -> Local {
        let Sums { mut value, mut gradient, mut information } = sums;
        let (mut slopes, mut stiffness, size) =
            (Vec::with_capacity(self.size()), Vec::with_capacity(self.size()), active.len());
        let terms = self.entries().zip(self.unwhitened(&point.gamma)).map(|(entry, b)| entry.log_prior(b));
        let scalars = self.scalars.iter().map(|&param| {
            let prior = self.slot(param).and_then(|slot| slot.1.prior());
            prior.map_or([0.0; 3], |prior| prior.along(point.theta[param], &self.chart(&point.theta, param)))
        });
        for [log, first, second] in terms.chain(scalars) {
            value += log;
            slopes.push(first);
            stiffness.push(-second);
        }
        let place = |coordinate: usize| active.binary_search(&coordinate).ok();
        for (_, basis, range) in self.outputs().filter(|output| !output.1.factor.is_empty()) {
            basis.whiten_gradient(&mut slopes[range.clone()]);
            for line in 0..basis.leading {
                let (own, mut row) =
                    (std::mem::take(&mut stiffness[range.start + line]), vec![0.0; basis.leading]);
                row[line] = 1.0;
                let Some(first) = place(range.start).filter(|_| own != 0.0) else { continue };
                basis.whiten_gradient(&mut row);
                for (i, j) in (line..basis.leading).flat_map(|i| (line..basis.leading).map(move |j| (i, j))) {
                    information[(first + i) * size + first + j] += own * row[i] * row[j];
                }
            }
        }
        gradient.iter_mut().zip(slopes).for_each(|(sum, slope)| *sum += slope);
        active
            .iter()
            .enumerate()
            .for_each(|(at, &coordinate)| information[at * size + at] += stiffness[coordinate]);
        let mut local = Local {
            value: if value.is_nan() { f64::NEG_INFINITY } else { value },
            gradient,
            active,
            information,
            stiffness,
        };
        self.pin_classes(&mut local);
        local
    }

    /// Adding one number to a term without a prior in every class changes nothing. This gives that direction
    /// a curvature like the others', and since it has no slope, no step takes it.
    fn pin_classes(&self, local: &mut Local) {
        let (classes, size, count) = (self.regression.classes, local.active.len(), self.starts[1]);
        for (line, _) in self
            .entries()
            .take(count)
            .enumerate()
            .filter(|(_, entry)| classes > 1 && entry.term.roughness() == 0)
        {
            let places: Vec<usize> = (0..classes)
                .filter_map(|class| local.active.binary_search(&(class * count + line)).ok())
                .collect();
            let diagonal = places.iter().map(|at| local.information[at * size + at]);
            let typical = if places.len() == classes { diagonal.fold(f64::INFINITY, f64::min) } else { 0.0 };
            places
                .iter()
                .flat_map(|i| places.iter().map(move |j| i * size + j))
                .for_each(|at| local.information[at] += typical);
        }
    }
}
