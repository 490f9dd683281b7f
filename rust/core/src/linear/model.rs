//! What a regression is made of, and its rows.

use super::pass::Loaded;
use crate::data::{Column, Extent, rows_where};
use crate::error::{Error, Result};
use crate::family::{Kind, Support};
use crate::objective::{Chart, Intake, Model, Observed, Prior, Slot, check_weights};
use crate::parallel::pieces;
use crate::random::spread_rows;
use crate::remote::Remote;
use crate::special::HALF_LN_TAU;
use std::sync::Arc;

/// A column of the data, or with a `level`, whether that column holds it.
#[derive(Clone, Copy)]
pub struct Feature {
    pub column: usize,
    pub level: Option<f64>,
}

/// What is known about one coefficient.
#[derive(Clone)]
pub enum Term {
    Flat,
    Known(f64),
    Normal { centre: f64, scale: f64 },
    Laplace { centre: f64, scale: f64 },
    Smooth(Arc<Prior>),
}

impl Term {
    pub fn bounds(&self) -> [f64; 2] {
        match self {
            Self::Known(value) => [*value; 2],
            Self::Smooth(prior) => prior.ends(),
            _ => [f64::NEG_INFINITY, f64::INFINITY],
        }
    }

    /// 0 without a prior, 1 with a smooth one, and 2 with a corner or a bound, which must keep its own
    /// coordinate.
    pub fn roughness(&self) -> usize {
        match self {
            Self::Flat => 0,
            Self::Laplace { .. } => 2,
            _ => 1 + usize::from(self.bounds().iter().any(|bound| bound.is_finite())),
        }
    }

    pub fn has_prior(&self) -> bool {
        !matches!(self, Self::Flat | Self::Known(_))
    }

    pub fn anchor(&self) -> f64 {
        match self {
            Self::Flat => 0.0,
            Self::Known(centre) | Self::Normal { centre, .. } | Self::Laplace { centre, .. } => *centre,
            Self::Smooth(prior) => prior.anchors[0],
        }
    }

    /// The log-prior, and the two derivatives of its smooth part in steps of `unit`.
    pub fn log_prior(&self, at: f64, unit: f64) -> [f64; 3] {
        match *self {
            Self::Flat | Self::Known(_) => [0.0; 3],
            Self::Normal { centre, scale } => {
                let (z, step) = ((at - centre) / scale, unit / scale);
                [-0.5 * z * z - scale.ln() - HALF_LN_TAU, -z * step, -step * step]
            }
            Self::Laplace { centre, scale } => [-(at - centre).abs() / scale - (2.0 * scale).ln(), 0.0, 0.0],
            Self::Smooth(ref prior) => prior.along(at, &Chart::new(Kind::Location, at, || unit)),
        }
    }
}

#[derive(Clone)]
pub struct Predictor {
    /// The family's parameter that it fills.
    pub param: usize,
    pub features: Vec<Feature>,
    /// One for each feature, and then the intercept's. All classes share them.
    pub terms: Vec<Term>,
    pub offset: Option<usize>,
    /// If present, the intercept's prior is on the predictor's value at these values of the features.
    pub pivot: Option<Vec<f64>>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Link {
    Identity,
    Log,
    Logit,
}

impl Link {
    pub fn of(kind: Kind) -> Self {
        match kind.domain().ends.map(f64::is_finite) {
            [true, true] => Self::Logit,
            [true, false] => Self::Log,
            _ => Self::Identity,
        }
    }

    pub fn apply(self, value: f64) -> f64 {
        match self {
            Self::Identity => value,
            Self::Log => value.ln(),
            Self::Logit => (value / (1.0 - value)).ln(),
        }
    }
}

#[derive(Clone)]
pub struct Regression<'a> {
    /// Its slots that a predictor fills are free. Without a family, the rows are the codes of `classes`
    /// classes.
    pub family: Option<Model<'a>>,
    pub classes: usize,
    pub predictors: Vec<Predictor>,
}

impl Regression<'_> {
    /// The predictor of each linear output: one for each class, or for each filled slot.
    pub fn outputs(&self) -> impl Iterator<Item = usize> + use<> {
        let classes = self.classes;
        (0..self.predictors.len() * classes).map(move |output| output / classes)
    }

    /// Where each output's coefficients start, and then how many there are in all.
    pub fn starts(&self) -> Vec<usize> {
        let mut starts = vec![0];
        self.outputs()
            .for_each(|index| starts.push(starts[starts.len() - 1] + self.predictors[index].terms.len()));
        starts
    }

    /// The parameters that are estimated, but the same for all rows.
    pub fn scalars(&self) -> Vec<usize> {
        let slots = self.family.iter().flat_map(|family| family.slots.iter().enumerate());
        slots
            .filter(|(index, slot)| slot.is_free() && self.predictor_of(*index).is_none())
            .map(|slot| slot.0)
            .collect()
    }

    pub fn predictor_of(&self, param: usize) -> Option<usize> {
        self.predictors.iter().position(|predictor| predictor.param == param)
    }

    pub fn kind(&self, predictor: usize) -> Kind {
        self.family
            .as_ref()
            .map_or(Kind::Probability, |family| family.spec().params[self.predictors[predictor].param].kind)
    }

    /// The first predictor whose parameter passes `test`.
    pub fn find(&self, test: impl Fn(Kind) -> bool) -> Option<usize> {
        (0..self.predictors.len()).find(|&index| test(self.kind(index)))
    }

    /// Whether the likelihood is a sum of squares about one predictor, with one width for all rows.
    pub fn is_least_squares(&self, data: &Data) -> bool {
        let is_normal =
            |family: &Model| family.spec().name == "Normal" && family.window.is_none() && !family.varies();
        self.family.as_ref().is_some_and(is_normal)
            && self.predictors.len() == 1
            && self.predictors[0].param == 0
            && data.y.upper.is_none()
    }

    pub fn without_slot(&self, param: usize, value: f64) -> Self {
        let mut held = self.clone();
        held.family
            .iter_mut()
            .for_each(|family| family.slots[param] = Slot::Known(crate::data::Source::Shared(value)));
        held
    }
}

/// A row with no weight may hold anything. With `remote`, these rows are only a sample.
#[derive(Clone)]
pub struct Data<'a> {
    pub y: Observed<'a>,
    pub weights: Option<Column<'a>>,
    pub columns: Vec<Column<'a>>,
    /// The first columns' cells, if they are one contiguous row-major matrix.
    pub flat: Option<Column<'a>>,
    pub remote: Option<&'a dyn Remote>,
    pub loaded: Option<&'a Loaded<'a>>,
    pub weight: f64,
    /// The number of rows with weight.
    pub count: f64,
    pub extent: Extent,
}

impl<'a> Data<'a> {
    /// `flat`, and the number of columns in it.
    pub(super) fn matrix(&self) -> Option<(&Column<'a>, usize)> {
        self.flat.as_ref().map(|flat| (flat, flat.len / self.len().max(1)))
    }

    /// Checks the response. A bad predictor shows as an objective that is not finite.
    pub fn checked(
        regression: &Regression,
        (y, name): (Observed<'a>, &str),
        weights: Option<Column<'a>>,
        columns: Vec<Column<'a>>,
        flat: Option<Column<'a>>,
    ) -> Result<Self> {
        if y.x.len == 0 {
            return Err(Error::no_rows(name, "no rows"));
        }
        let has_zero_weight = check_weights(weights.as_ref())?;
        let intake =
            Intake { name: &|| name.into(), weights: weights.as_ref(), omit_missing: false, extent: None };
        let mut extent = match &regression.family {
            Some(family) => y.check(&intake, family.spec().support, &family.spec().name)?,
            None => y.check(&intake, Support::Whole(0.0, regression.classes as f64 - 1.0), "Categorical")?,
        };
        regression.family.iter().try_for_each(|family| intake.check_limits(family, &y, &extent))?;
        let (weight, mut count) = (weights.as_ref().map_or(y.x.len as f64, Column::sum), y.x.len);
        if let Some(weights) = weights.as_ref().filter(|_| has_zero_weight) {
            let kept = y.take(&rows_where(y.x.len, |row| weights.get(row) > 0.0));
            (count, extent) = (kept.x.len, kept.extent(false));
        }
        Ok(Self {
            y,
            weights,
            columns,
            flat,
            remote: None,
            loaded: None,
            weight,
            count: count as f64,
            extent,
        })
    }

    /// Rows without a response.
    pub fn of_predictors(columns: Vec<Column<'a>>, flat: Option<Column<'a>>, len: usize) -> Self {
        let y = Observed { x: Column { stride: 0, len, ..Column::from(&[0.0][..]) }, upper: None };
        Self {
            y,
            weights: None,
            columns,
            flat,
            remote: None,
            loaded: None,
            weight: len as f64,
            count: len as f64,
            extent: Extent::EMPTY,
        }
    }

    #[allow(clippy::len_without_is_empty)]
    pub fn len(&self) -> usize {
        self.y.x.len
    }

    pub(super) fn has_idle_rows(&self) -> bool {
        self.count < self.len() as f64
    }

    /// About `count` rows that have weight, weighted to stand for all. `None` if these are such rows already.
    pub(super) fn sample<'b>(
        &self,
        regression: &Regression,
        count: usize,
    ) -> Option<(Regression<'b>, Data<'b>)> {
        if self.len() <= count && !self.has_idle_rows() && self.remote.is_none() {
            return None;
        }
        let weight_of = |row: usize| self.weights.as_ref().map_or(1.0, |weights| weights.get(row));
        let rows = if self.has_idle_rows() {
            let live = rows_where(self.len(), |row| weight_of(row) > 0.0);
            spread_rows(live.len(), count).into_iter().map(|at| live[at]).collect()
        } else {
            spread_rows(self.len(), count)
        };
        // A few rows at a time, so that those of a row-major matrix stay cached from column to column.
        let (mut columns, mut part) = (vec![Vec::with_capacity(rows.len()); self.columns.len()], Vec::new());
        for tile in pieces(0..rows.len(), 64) {
            for (column, taken) in self.columns.iter().zip(&mut columns) {
                column.take_into(&rows[tile.clone()], &mut part);
                taken.extend_from_slice(&part);
            }
        }
        let factor = self.weight / rows.iter().map(|&row| weight_of(row)).sum::<f64>();
        let data = Data {
            y: self.y.take(&rows),
            weights: Some(rows.iter().map(|&row| weight_of(row) * factor).collect::<Vec<_>>().into()),
            columns: columns.into_iter().map(Column::from).collect(),
            flat: None,
            remote: None,
            loaded: None,
            weight: self.weight,
            count: rows.len() as f64,
            extent: self.extent,
        };
        let family = regression.family.as_ref().map(|family| family.take(&rows));
        Some((
            Regression { family, classes: regression.classes, predictors: regression.predictors.clone() },
            data,
        ))
    }
}
