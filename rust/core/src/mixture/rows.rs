//! The data of a model with several columns.

use super::Mixture;
use super::block::Block;
use super::digest::Beyond;
use crate::data::{BLOCK, Column, Extent, rows_where};
use crate::error::{Error, Result};
use crate::objective::{Intake, check_weights};
use crate::parallel::{self, pieces};
use crate::simd::prefetch;
use crate::simd::slices::small_index;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

/// The most cells that are sorted by class at a time.
const MOST_SORTED: usize = 1 << 19;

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

/// The columns of a row-major matrix with `len` rows.
fn columns_of<'a>(flat: &Column<'a>, len: usize) -> Vec<Column<'a>> {
    let stride = (flat.len / len) as isize;
    (0..stride).map(|origin| Column { origin, stride, len, ..flat.clone() }).collect()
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

    /// The same rows, taken without a look to have no missing cells and no extreme ones.
    pub(super) fn presumed_ordinary(&self) -> Self {
        let extent = Extent { min: -1e99, max: 1e99, has_nan: false, has_fraction: true };
        Self { extents: vec![extent; self.columns.len()].into(), ..self.local() }
    }

    /// Visits a range in blocks of at most `size` rows. With `by_class`, rows of known classes are sorted so
    /// that each block has only one, which is given.
    pub(super) fn blocks(
        &self,
        range: Range<usize>,
        [size, k]: [usize; 2],
        by_class: bool,
        mut visit: impl FnMut(&Self, Range<usize>, Option<usize>),
    ) {
        let Some(classes) = self.classes.as_ref().filter(|_| by_class) else {
            return pieces(range, size).for_each(|range| visit(self, range, None));
        };
        for range in pieces(range, size.max(MOST_SORTED / self.columns.len())) {
            let (mut scratch, mut next) = (Vec::new(), vec![0; k]);
            let classes = classes.read(range.clone(), &mut scratch);
            classes.iter().for_each(|&class| next[small_index(class)] += 1);
            next.iter_mut().fold(0, |start, count| start + std::mem::replace(count, start));
            let place = |&class: &f64| {
                let next = &mut next[small_index(class)];
                std::mem::replace(next, *next + 1)
            };
            let sorted = self.moved_to(range.start, &classes.iter().map(place).collect::<Vec<_>>());
            for class in 0..k {
                let start = class.checked_sub(1).map_or(0, |before| next[before]);
                pieces(start..next[class], size).for_each(|range| visit(&sorted, range, Some(class)));
            }
        }
    }

    /// The rows from `start` on, each in its given place and without its class. Those of a row-major matrix
    /// are copied whole, in the order in which they lie in memory.
    fn moved_to(&self, start: usize, places: &[usize]) -> Self {
        let (d, len, mut scratch) = (self.columns.len(), places.len(), Vec::new());
        let mut moved = |column: &Column| {
            let mut cells = vec![0.0; len];
            column
                .read(start..start + len, &mut scratch)
                .iter()
                .zip(places)
                .for_each(|(&x, &at)| cells[at] = x);
            Column::from(cells)
        };
        let flat = self.matrix().map(|matrix| {
            let mut cells = vec![0.0; len * d];
            for (row, &place) in matrix[start * d..].chunks_exact(d).zip(places) {
                (0..d.min(64)).step_by(8).for_each(|cell| prefetch(row[cell..].as_ptr().addr() + 4096));
                cells[place * d..][..d].copy_from_slice(row);
            }
            Column::from(cells)
        });
        let columns = match &flat {
            Some(flat) => columns_of(flat, len),
            None => self.columns.iter().map(&mut moved).collect(),
        };
        let weights = self.weights.as_ref().map(moved);
        Self { flat, overall: self.overall().into(), ..Self::new(columns, weights, self.name.clone()) }
    }

    /// The same rows with only a row-major copy of some columns, from `first` on.
    pub(super) fn with_matrix(&self, cells: Vec<f64>, first: usize) -> Self {
        let (flat, name) = (Column::from(cells), self.name.clone());
        let rows = Self::new(
            columns_of(&flat, self.len()),
            self.weights.clone(),
            Arc::new(move |column| name(first + column)),
        );
        Self { flat: Some(flat), classes: self.classes.clone(), ..rows }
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
        let may_be_blank =
            self.overall().has_nan && (0..self.columns.len()).all(|column| self.extent(column).has_nan);
        let kept = rows_where(self.len(), |row| {
            (self.row_weight(row) > 0.0)
                & (!may_be_blank || self.columns.iter().any(|column| !column.get(row).is_nan()))
        });
        match kept.len() {
            0 => Err(no_rows("only missing values")),
            count if count == self.len() => Ok((mixture, self)),
            _ => Ok((mixture.take(&kept), self.keep(&Arc::new(kept)))),
        }
    }

    fn keep(&self, rows: &Arc<Vec<usize>>) -> Self {
        let keep = |column: &Column<'a>| column.keep(rows, self.columns.len() + 1);
        let weights = self.weights.as_ref().map(keep).filter(|weights| {
            let extent = Extent::of(weights, false);
            (extent.min, extent.max) != (1.0, 1.0)
        });
        Self {
            classes: self.classes.as_ref().map(keep),
            ..Self::new(self.columns.iter().map(keep).collect(), weights, self.name.clone())
        }
    }
}
