//! One strided column of numbers.

use super::BLOCK;
use crate::parallel;
use crate::simd::slices::weighted_sum;
use crate::simd::{Lanes, with_lanes};
use std::ops::Range;
use std::sync::Arc;

/// The most cells that are copied to leave rows out: 16 MB of them.
const MOST_COPIED: usize = 1 << 21;

/// Writes the values from a start position into a slice.
pub type Formula<'a> = &'a (dyn Fn(usize, &mut [f64]) + Sync);

#[derive(Clone)]
pub enum Buffer<'a> {
    F64(&'a [f64]),
    F32(&'a [f32]),
    I64(&'a [i64]),
    I32(&'a [i32]),
    U8(&'a [u8]),
    /// Any byte but zero is true, as in NumPy.
    Bool(&'a [u8]),
    Owned(Arc<Vec<f64>>),
    /// Computed on demand, with a stride of one.
    Computed(Formula<'a>),
    /// The listed rows of a column, gathered on demand.
    Selected(Arc<(Column<'a>, Arc<Vec<usize>>)>),
}

/// `$body` with a buffer's stored `$values` and the function that makes doubles of them, or else `$other`.
macro_rules! with_stored {
    ($buffer:expr, |$values:ident, $widen:ident| $body:expr, $($pattern:pat => $other:expr),+) => {
        with_stored!(@ $buffer, $values, $widen, $body, [$($pattern => $other),+],
            F64: |x: f64| x, Owned: |x: f64| x, F32: |x: f32| f64::from(x), I64: |x: i64| x as f64,
            I32: |x: i32| f64::from(x), U8: |x: u8| f64::from(x), Bool: |x: u8| f64::from(x.min(1)))
    };
    (@ $buffer:expr, $values:ident, $widen:ident, $body:expr, [$($pattern:pat => $other:expr),+], $($variant:ident: $function:expr),+) => {
        match $buffer {
            $(Buffer::$variant($values) => {
                let $widen = $function;
                $body
            })+
            $($pattern => $other),+
        }
    };
}

impl Buffer<'_> {
    #[inline]
    fn doubles(&self) -> Option<&[f64]> {
        match self {
            Self::F64(values) => Some(values),
            Self::Owned(values) => Some(values),
            _ => None,
        }
    }

    pub fn element_size(&self) -> isize {
        match self {
            Self::U8(_) | Self::Bool(_) => 1,
            Self::F32(_) | Self::I32(_) => 4,
            _ => 8,
        }
    }

    pub fn is_whole(&self) -> bool {
        matches!(self, Self::I64(_) | Self::I32(_) | Self::U8(_) | Self::Bool(_))
    }

    /// Where an element lies, or would lie, for prefetching.
    pub fn address(&self, position: isize) -> usize {
        let start = with_stored!(self, |values, _widen| values.as_ptr().addr(), _ => 0);
        start.wrapping_add_signed(position * self.element_size())
    }

    /// The `len` doubles from `origin`, if they are stored as such.
    #[inline]
    pub fn borrow(&self, origin: isize, len: usize) -> Option<&[f64]> {
        self.doubles().map(|values| &values[origin as usize..][..len])
    }

    /// Fills `out` with the values at `origin`, `origin + stride`, …
    #[inline]
    pub fn gather(&self, origin: isize, stride: isize, out: &mut [f64]) {
        with_stored!(
            self,
            |values, widen| gather(values, origin, stride, out, widen),
            Self::Computed(formula) => formula(origin as usize, out),
            Self::Selected(of) => match stride {
                1 => of.0.pick(&of.1[origin as usize..], out),
                _ => (0..).zip(out).for_each(|(i, out)| *out = of.0.get(of.1[(origin + i * stride) as usize])),
            }
        )
    }
}

#[inline(always)]
fn gather<T: Copy>(values: &[T], origin: isize, stride: isize, out: &mut [f64], widen: impl Fn(T) -> f64) {
    let Some(steps) = out.len().checked_sub(1) else { return };
    let last = (steps as isize).checked_mul(stride).and_then(|reach| reach.checked_add(origin));
    assert!((origin as usize) < values.len() && last.is_some_and(|last| (last as usize) < values.len()));
    if stride == 0 {
        out.fill(widen(values[origin as usize]));
    } else if out.len() >= 32 && (stride == 1 || size_of::<T>() > 1 && matches!(stride, 2..=8)) {
        // With the stride a constant, the compiler replaces the loads with shuffles.
        let (head, values) = (out.len() - 1, &values[origin as usize..]);
        out[head] = widen(values[head * stride as usize]);
        macro_rules! every {
            ($stride:literal) => {
                out[..head]
                    .iter_mut()
                    .zip(values.as_chunks::<$stride>().0)
                    .for_each(|(to, x)| *to = widen(x[0]))
            };
        }
        with_lanes!(V => match stride {
            1 => every!(1),
            2 => every!(2),
            3 => every!(3),
            4 => every!(4),
            5 => every!(5),
            6 => every!(6),
            7 => every!(7),
            _ => every!(8),
        });
    } else {
        for (i, to) in out.iter_mut().enumerate() {
            // SAFETY: the position lies between `origin` and `last`, which were both checked above.
            *to = widen(unsafe { *values.get_unchecked((origin + i as isize * stride) as usize) });
        }
    }
}

#[derive(Clone)]
pub struct Column<'a> {
    pub buffer: Buffer<'a>,
    pub origin: isize,
    pub stride: isize,
    pub len: usize,
}

impl<'a> From<&'a [f64]> for Column<'a> {
    fn from(values: &'a [f64]) -> Self {
        Self { buffer: Buffer::F64(values), origin: 0, stride: 1, len: values.len() }
    }
}

impl From<Vec<f64>> for Column<'_> {
    fn from(values: Vec<f64>) -> Self {
        Self { len: values.len(), buffer: Buffer::Owned(Arc::new(values)), origin: 0, stride: 1 }
    }
}

impl<'a> Column<'a> {
    pub fn computed(len: usize, formula: Formula<'a>) -> Self {
        Self { buffer: Buffer::Computed(formula), origin: 0, stride: 1, len }
    }

    pub fn get(&self, row: usize) -> f64 {
        let mut value = [0.0];
        self.copy_to(row, &mut value);
        value[0]
    }

    #[inline]
    pub fn copy_to(&self, start: usize, out: &mut [f64]) {
        self.buffer.gather(self.origin + start as isize * self.stride, self.stride, out);
    }

    /// The rows as doubles: in place where possible, and otherwise in `scratch`.
    #[inline]
    pub fn read<'b>(&'b self, rows: Range<usize>, scratch: &'b mut Vec<f64>) -> &'b [f64] {
        if self.stride == 1
            && let Some(values) = self.buffer.borrow(self.origin + rows.start as isize, rows.len())
        {
            return values;
        }
        scratch.resize(rows.len(), 0.0);
        self.copy_to(rows.start, scratch);
        scratch
    }

    pub fn sum(&self) -> f64 {
        let sum = |rows| {
            let mut scratch = Vec::new();
            parallel::pieces(rows, 4 * BLOCK)
                .map(|block| weighted_sum(self.read(block, &mut scratch), None))
                .sum()
        };
        parallel::reduce(self.len, parallel::span(1, BLOCK), sum, |a: &mut f64, b| *a += b)
    }

    pub fn to_vec(&self) -> Vec<f64> {
        let mut values = vec![0.0; self.len];
        self.copy_to(0, &mut values);
        values
    }

    pub fn take(&self, rows: &[usize]) -> Column<'static> {
        let mut values = vec![0.0; rows.len()];
        // Most of the time goes to touching fresh memory, which threads can share.
        parallel::fill(&mut values, 1 << 16, |start, out| self.pick(&rows[start..], out));
        values.into()
    }

    /// As `take`, but a view if copies of this many `columns` would need much memory.
    pub fn keep(&self, rows: &Arc<Vec<usize>>, columns: usize) -> Self {
        if rows.len() * columns <= MOST_COPIED {
            return self.take(rows);
        }
        let buffer = Buffer::Selected(Arc::new((self.clone(), rows.clone())));
        Self { buffer, origin: 0, stride: 1, len: rows.len() }
    }

    #[inline]
    pub fn take_into(&self, rows: &[usize], out: &mut Vec<f64>) {
        out.resize(rows.len(), 0.0);
        self.pick(rows, out);
    }

    /// Fills `out` from the first of the listed rows.
    #[inline]
    fn pick(&self, rows: &[usize], out: &mut [f64]) {
        let at = |row: usize| (self.origin + row as isize * self.stride) as usize;
        let cells = out.iter_mut().zip(rows);
        with_stored!(
            &self.buffer,
            |values, widen| cells.for_each(|(out, &row)| *out = widen(values[at(row)])),
            _ => cells.for_each(|(out, &row)| *out = self.get(row))
        )
    }

    /// The first row that passes `test`, and its value.
    pub fn find(&self, test: impl Fn(usize, f64) -> bool) -> Option<(usize, f64)> {
        (0..self.len).map(|row| (row, self.get(row))).find(|&(row, value)| test(row, value))
    }
}

/// A quantity that is the same for all rows, or given row by row.
#[derive(Clone)]
pub enum Source<'a> {
    Shared(f64),
    PerRow(Column<'a>),
}

impl<'a> Source<'a> {
    pub fn shared(&self) -> Option<f64> {
        if let Self::Shared(value) = self { Some(*value) } else { None }
    }

    pub fn get(&self, row: usize) -> f64 {
        match self {
            Self::Shared(value) => *value,
            Self::PerRow(column) => column.get(row),
        }
    }

    #[inline]
    pub fn read<'b>(&'b self, rows: Range<usize>, scratch: &'b mut Vec<f64>) -> Operand<'b> {
        match self {
            Self::Shared(value) => Operand::Shared(*value),
            Self::PerRow(column) => Operand::Rows(column.read(rows, scratch)),
        }
    }

    pub fn take(&self, rows: &[usize]) -> Source<'static> {
        match self {
            Self::Shared(value) => Source::Shared(*value),
            Self::PerRow(column) => Source::PerRow(column.take(rows)),
        }
    }
}

/// One block of a `Source`.
#[derive(Clone, Copy, Debug)]
pub enum Operand<'a> {
    Shared(f64),
    Rows(&'a [f64]),
}

impl<'a> Operand<'a> {
    pub fn is_shared(self) -> bool {
        matches!(self, Self::Shared(_))
    }

    #[inline]
    pub fn get(self, row: usize) -> f64 {
        match self {
            Self::Shared(value) => value,
            Self::Rows(values) => values[row],
        }
    }

    /// Lanes past the end repeat the first row, so that they hold a valid value.
    #[inline(always)]
    pub fn load<V: Lanes>(self, at: usize) -> V {
        match self {
            Self::Shared(value) => V::splat(value),
            Self::Rows(values) => match values.get(at..at + V::WIDTH) {
                Some(whole) => V::load(whole),
                None => V::load_or(values, at, values[0]),
            },
        }
    }

    /// The listed rows, in `scratch`.
    pub fn take<'b>(self, rows: &[u16], scratch: &'b mut Vec<f64>) -> Operand<'b> {
        match self {
            Self::Shared(value) => Operand::Shared(value),
            Self::Rows(values) => {
                scratch.clear();
                scratch.extend(rows.iter().map(|&row| values[row as usize]));
                Operand::Rows(scratch)
            }
        }
    }
}

/// The rows that pass `test`, found without a branch that a random mask would defeat.
pub fn rows_where(len: usize, test: impl Fn(usize) -> bool) -> Vec<usize> {
    let (mut rows, mut count) = (vec![0; len], 0);
    for row in 0..len {
        rows[count] = row;
        count += usize::from(test(row));
    }
    rows.truncate(count);
    rows
}
