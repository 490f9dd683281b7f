//! Row-major traversal of a strided array of any shape.

use super::{Buffer, Column, Operand};
use smallvec::SmallVec;

/// The length and stride of each axis, outermost first.
pub type Axes = SmallVec<(usize, isize), 4>;

#[derive(Clone)]
pub struct Walk<'a> {
    pub buffer: Buffer<'a>,
    pub origin: isize,
    axes: Axes,
}

impl<'a> Walk<'a> {
    /// Neighbouring axes that step through memory as one are joined.
    pub fn new(buffer: Buffer<'a>, origin: isize, axes: impl IntoIterator<Item = (usize, isize)>) -> Self {
        let mut joined = Axes::new();
        for (len, stride) in axes.into_iter().filter(|axis| axis.0 != 1) {
            match joined.last_mut() {
                Some(outer) if outer.1 == stride * len as isize => *outer = (outer.0 * len, stride),
                _ => joined.push((len, stride)),
            }
        }
        if joined.is_empty() {
            joined.push((1, 0));
        }
        Self { buffer, origin, axes: joined }
    }

    pub fn count(&self) -> usize {
        self.axes.iter().map(|axis| axis.0).product()
    }

    /// The elements as one column, if a single stride reaches them all.
    pub fn as_column(&self) -> Option<Column<'a>> {
        let (len, stride) = self.inner();
        (self.axes.len() == 1).then(|| Column {
            buffer: self.buffer.clone(),
            origin: self.origin,
            stride,
            len,
        })
    }

    /// The length and stride of the innermost run.
    #[inline]
    pub fn inner(&self) -> (usize, isize) {
        self.axes[self.axes.len() - 1]
    }

    /// How far element `index` lies from the origin.
    #[inline]
    pub fn offset(&self, mut index: usize) -> isize {
        let mut offset = 0;
        for &(len, stride) in self.axes[1..].iter().rev() {
            offset += (index % len) as isize * stride;
            index /= len;
        }
        offset + index as isize * self.axes[0].1
    }

    /// Fills `out` with the elements from `start` on, with the origin moved by `shift`.
    #[inline]
    pub fn copy_to(&self, shift: isize, mut start: usize, mut out: &mut [f64]) {
        let (len, stride) = self.inner();
        if self.axes.len() == 1 {
            return self.buffer.gather(self.origin + shift + start as isize * stride, stride, out);
        }
        while !out.is_empty() {
            let (run, rest) = out.split_at_mut(out.len().min(len - start % len));
            self.buffer.gather(self.origin + shift + self.offset(start), stride, run);
            (start, out) = (start + run.len(), rest);
        }
    }

    /// As `copy_to`, but in place where the elements are contiguous doubles.
    #[inline]
    pub fn read<'b>(
        &'b self,
        shift: isize,
        start: usize,
        count: usize,
        scratch: &'b mut Vec<f64>,
    ) -> &'b [f64] {
        let (len, stride) = self.inner();
        if stride == 1
            && (self.axes.len() == 1 || start % len + count <= len)
            && let Some(values) = self.buffer.borrow(self.origin + shift + self.offset(start), count)
        {
            return values;
        }
        scratch.resize(count, 0.0);
        self.copy_to(shift, start, scratch);
        scratch
    }

    /// `operand` for each of several walks.
    pub fn operands<'b>(
        walks: &'b [Self],
        start: usize,
        count: usize,
        scratch: &'b mut Vec<Vec<f64>>,
    ) -> SmallVec<Operand<'b>, 4> {
        scratch.resize(walks.len(), Vec::new());
        walks.iter().zip(scratch).map(|(walk, scratch)| walk.operand(start, count, scratch)).collect()
    }

    /// As `read`, but a broadcast value stays one value.
    pub fn operand<'b>(&'b self, start: usize, count: usize, scratch: &'b mut Vec<f64>) -> Operand<'b> {
        let (len, stride) = self.inner();
        if stride == 0 && start % len + count <= len {
            let mut value = [0.0];
            self.copy_to(0, start, &mut value);
            return Operand::Shared(value[0]);
        }
        Operand::Rows(self.read(0, start, count, scratch))
    }
}
