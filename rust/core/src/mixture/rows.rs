//! The data of a model with several columns.

use super::Mixture;
use super::block::Block;
use super::digest::Beyond;
use crate::data::{BLOCK, Column, Extent};
use crate::error::{Error, Result};
use crate::objective::{Intake, check_weights};
use crate::parallel::{self, pieces};
use crate::simd::prefetch;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

pub type Namer<'a> = Arc<dyn Fn(usize) -> String + Send + Sync + 'a>;

pub struct Rows<'a> {
    pub columns: Vec<Column<'a>>,
    pub weights: Option<Column<'a>>,
    pub weight: f64,
    /// Each row's component, if that is known.
    pub classes: Option<Column<'a>>,
    /// If present, these rows only suggest starts for those of some chunks.
    pub(super) beyond: Option<Beyond<'a>>,
    /// The number of rows, those beyond included.
    pub(super) count: usize,
    /// Each column's name in messages.
    pub name: Namer<'a>,
    pub(super) flat: Option<Column<'a>>,
    overall: OnceLock<Extent>,
    extents: OnceLock<Vec<Extent>>,
}

/// The rows that a block is loaded from.
pub(super) enum Held<'r, 'a> {
    All(&'r Rows<'a>),
    Some(Box<Rows<'a>>),
}

impl<'a> std::ops::Deref for Held<'_, 'a> {
    type Target = Rows<'a>;
    fn deref(&self) -> &Rows<'a> {
        match self {
            Self::All(rows) => rows,
            Self::Some(rows) => rows,
        }
    }
}

impl<'a> Rows<'a> {
    pub fn new(columns: Vec<Column<'a>>, weights: Option<Column<'a>>, name: Namer<'a>) -> Self {
        let weight = weights.as_ref().map_or(columns[0].len as f64, Column::sum);
        Self {
            count: columns[0].len,
            classes: None,
            beyond: None,
            columns,
            weights,
            weight,
            name,
            flat: None,
            overall: OnceLock::new(),
            extents: OnceLock::new(),
        }
    }

    /// Gives all the cells as one column, which is faster to scan than each column in turn.
    pub fn with_flat(self, flat: Option<Column<'a>>) -> Self {
        Self { flat, ..self }
    }

    #[allow(clippy::len_without_is_empty)]
    pub fn len(&self) -> usize {
        self.columns[0].len
    }

    /// All columns are scanned in one pass, since a matrix's columns share their cache lines.
    pub(super) fn extent(&self, column: usize) -> Extent {
        let scan = |range: Range<usize>| {
            if let (Some(matrix), d) = (self.matrix(), self.columns.len()) {
                return Extent::of_columns(&matrix[range.start * d..range.end * d], d);
            }
            let mut extents = vec![Extent::EMPTY; self.columns.len()];
            Block::borrow(|block| {
                for range in pieces(range, Block::rows_for(self.columns.len(), 0)) {
                    block.load(self, range, &[], false);
                    extents.iter_mut().enumerate().for_each(|(index, extent)| {
                        extent.merge(Extent::of_slice(&block.cells[index][..block.len], true))
                    });
                }
            });
            extents
        };
        let merge = |all: &mut Vec<Extent>, part: Vec<Extent>| {
            all.iter_mut().zip(part).for_each(|(all, part)| all.merge(part))
        };
        self.extents.get_or_init(|| {
            parallel::reduce(self.len(), parallel::span(self.columns.len(), BLOCK), scan, merge)
        })[column]
    }

    pub(super) fn overall(&self) -> Extent {
        *self.overall.get_or_init(|| match &self.flat {
            Some(flat) if self.extents.get().is_none() => Extent::of(flat, false),
            _ => (0..self.columns.len()).fold(Extent::EMPTY, |mut all, column| {
                all.merge(self.extent(column));
                all
            }),
        })
    }

    /// The same rows, taken without a look to have no missing cells.
    pub(super) fn presumed_complete(&self) -> Self {
        Self { overall: Extent::EMPTY.into(), ..self.local() }
    }

    /// A range as blocks of at most `size` rows. With `by_class`, rows of known classes are gathered so that
    /// each block has only one, which is given.
    pub(super) fn blocks(
        &self,
        range: Range<usize>,
        size: usize,
        k: usize,
        by_class: bool,
    ) -> impl Iterator<Item = (Held<'_, 'a>, Range<usize>, Option<usize>)> {
        let mut members = vec![Vec::new(); if by_class && self.classes.is_some() { k } else { 0 }];
        if let Some(classes) = self.classes.as_ref().filter(|_| by_class) {
            range
                .clone()
                .zip(classes.read(range.clone(), &mut Vec::new()))
                .for_each(|(row, &class)| members[class as usize].push(row));
        }
        let plain = pieces(if members.is_empty() { range } else { 0..0 }, size)
            .map(move |range| (Held::All(self), range, None));
        let sorted = members.into_iter().enumerate().flat_map(move |(class, rows)| {
            pieces(0..rows.len(), size).map(move |own| {
                (Held::Some(Box::new(self.gathered(&rows[own.clone()], class))), 0..own.len(), Some(class))
            })
        });
        plain.chain(sorted)
    }

    /// Rows of one class. Those of a row-major matrix are copied whole.
    fn gathered(&self, rows: &[usize], class: usize) -> Self {
        let d = self.columns.len();
        let mut part = match self.matrix() {
            None => self.take(rows, |_| 1.0),
            Some(matrix) => {
                let mut cells = Vec::with_capacity(rows.len() * d);
                for (at, row) in rows.iter().enumerate() {
                    let ahead = matrix[rows[(at + 24).min(rows.len() - 1)] * d..].as_ptr().addr();
                    (0..d.min(64) + 7).step_by(8).for_each(|cell| prefetch(ahead + 8 * cell));
                    cells.extend_from_slice(&matrix[row * d..][..d]);
                }
                let flat = Column::from(cells);
                let columns = (0..d as isize)
                    .map(|origin| Column { origin, stride: d as isize, len: rows.len(), ..flat.clone() })
                    .collect();
                Self::new(columns, self.weights.as_ref().map(|weights| weights.take(rows)), self.name.clone())
                    .with_flat(Some(flat))
            }
        };
        (part.classes, part.overall) =
            (Some(Column { stride: 0, len: rows.len(), ..vec![class as f64].into() }), self.overall().into());
        part
    }

    /// All the cells, if they are one contiguous row-major matrix of doubles.
    fn matrix(&self) -> Option<&[f64]> {
        self.flat
            .as_ref()
            .filter(|flat| flat.stride == 1)
            .and_then(|flat| flat.buffer.borrow(flat.origin, flat.len))
    }

    /// The rows that are in memory.
    pub(super) fn local(&self) -> Self {
        Self {
            flat: self.flat.clone(),
            classes: self.classes.clone(),
            ..Self::new(self.columns.clone(), self.weights.clone(), self.name.clone())
        }
    }

    pub(super) fn standing_for(
        self,
        beyond: Beyond<'a>,
        extents: &[Extent],
        weight: f64,
        count: usize,
    ) -> Self {
        Self { beyond: Some(beyond), extents: extents.to_vec().into(), weight, count, ..self.local() }
    }

    pub(super) fn sampled(&self, count: usize) -> Self {
        self.take(&crate::random::spread_rows(self.len(), count), |_| 1.0)
    }

    pub(super) fn with_intake<R>(
        &self,
        column: usize,
        omit_missing: bool,
        check: impl FnOnce(&Intake) -> R,
    ) -> R {
        check(&Intake {
            name: &|| (self.name)(column),
            weights: self.weights.as_ref(),
            omit_missing,
            extent: Some(self.extent(column)),
        })
    }

    pub(super) fn row_weight(&self, row: usize) -> f64 {
        self.weights.as_ref().map_or(1.0, |weights| weights.get(row))
    }

    /// The listed rows, with their weights multiplied by `factor(position)`.
    pub(super) fn take(&self, rows: &[usize], factor: impl Fn(usize) -> f64) -> Self {
        let weights: Vec<f64> =
            rows.iter().enumerate().map(|(at, &row)| self.row_weight(row) * factor(at)).collect();
        let weights = weights.iter().any(|&weight| weight != 1.0).then(|| weights.into());
        let columns = self.columns.iter().map(|column| column.take(rows)).collect();
        Self {
            classes: self.classes.as_ref().map(|classes| classes.take(rows)),
            ..Self::new(columns, weights, self.name.clone())
        }
    }

    /// Checks the rows against the model, and drops those that have no weight or no cell.
    pub fn checked(self, mixture: Mixture, omit_missing: bool) -> Result<(Mixture, Self)> {
        let no_rows = |what| Error::no_rows("x", what);
        if self.len() == 0 {
            return Err(no_rows("no rows"));
        }
        let has_zero_weight = check_weights(self.weights.as_ref())?;
        mixture.groups.iter().try_for_each(|group| group.check(&self, omit_missing))?;
        if !(has_zero_weight || self.overall().has_nan) {
            return Ok((mixture, self));
        }
        let counts = |&row: &usize| {
            self.row_weight(row) > 0.0 && self.columns.iter().any(|column| !column.get(row).is_nan())
        };
        let kept: Vec<usize> = (0..self.len()).filter(counts).collect();
        match kept.len() {
            0 => Err(no_rows("only missing values")),
            count if count == self.len() => Ok((mixture, self)),
            _ => Ok((mixture.take(&kept), self.take(&kept, |_| 1.0))),
        }
    }
}
