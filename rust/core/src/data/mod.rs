//! Views of the caller's memory, read block by block as doubles.

mod ahead;
mod column;
mod extent;
mod histogram;
mod lines;
mod order;
mod summary;
mod table;
mod walk;

pub use ahead::Ahead;
pub use column::{Buffer, Column, Operand, Source, rows_where};
pub use extent::Extent;
pub use histogram::histogram;
pub use lines::Lines;
pub use order::{key_of, median, quantiles, value_of};
pub use summary::{Statistic, Summary};
pub use table::Table;
pub use walk::{Axes, Walk};

/// Rows per block: a few columns of this length stay in the first-level cache.
pub const BLOCK: usize = 1024;
