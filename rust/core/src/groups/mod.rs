//! Many small fits in one call.

mod keys;
mod lockstep;
mod marginal;
mod mixtures;
mod partition;
mod record;
mod scalars;
mod tied;
mod tile;

pub use keys::{numbered, numbered_texts, text_ranks};
pub use marginal::{Evidence, learn_prior};
pub use mixtures::{fit_mixtures, mixture_errors};
pub use partition::Partition;
pub use record::HEAD;
pub use scalars::Job;
