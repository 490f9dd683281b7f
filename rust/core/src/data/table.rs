//! A strided array of any shape, as the caller holds it.

use super::{Axes, Buffer, Column, Walk};

#[derive(Clone)]
pub struct Table<'a> {
    pub buffer: Buffer<'a>,
    pub origin: isize,
    pub axes: Axes,
}

impl<'a> Table<'a> {
    pub fn count(&self) -> usize {
        self.axes.iter().map(|axis| axis.0).product()
    }

    pub fn walk(&self) -> Walk<'a> {
        Walk::new(self.buffer.clone(), self.origin, self.axes.iter().copied())
    }

    /// The walk over the listed axes alone, in that order.
    pub fn walk_axes(&self, axes: &[usize]) -> Walk<'a> {
        Walk::new(self.buffer.clone(), self.origin, axes.iter().map(|&axis| self.axes[axis]))
    }

    /// The shape that NumPy would broadcast the tables to.
    pub fn common_shape(tables: &[Self]) -> Option<Vec<usize>> {
        let mut shape = vec![1; tables.iter().map(|table| table.axes.len()).max().unwrap_or(0)];
        for table in tables {
            for (len, axis) in
                shape.iter_mut().rev().zip(table.axes.iter().rev()).filter(|(_, axis)| axis.0 != 1)
            {
                *len = Some(axis.0).filter(|&own| *len == 1 || *len == own)?;
            }
        }
        Some(shape)
    }

    pub fn broadcast(&self, shape: &[usize]) -> Walk<'a> {
        let strides = std::iter::repeat_n(0, shape.len() - self.axes.len())
            .chain(self.axes.iter().map(|axis| if axis.0 == 1 { 0 } else { axis.1 }));
        Walk::new(self.buffer.clone(), self.origin, shape.iter().copied().zip(strides))
    }

    /// The columns of a matrix, or a vector as one column.
    pub fn columns(&self) -> impl Iterator<Item = Column<'a>> {
        let (len, stride) = self.axes.first().copied().unwrap_or((1, 0));
        let (count, step) = self.axes.get(1).copied().unwrap_or((1, 0));
        (0..count as isize).map(move |j| Column {
            buffer: self.buffer.clone(),
            origin: self.origin + j * step,
            stride,
            len,
        })
    }
}
