//! Why a call has no answer.

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// The data break a requirement.
    #[error("{0}")]
    Data(String),
    /// No row counts. For one chunk of many, that is no error.
    #[error("{0}")]
    NoRows(String),
    /// The objective has neither a regular maximum nor one on an edge.
    #[error("{0}")]
    NoEstimate(String),
    /// The solver gave up at `last`.
    #[error("{message}")]
    Convergence { message: String, last: Vec<f64> },
    /// The model or an option makes no sense.
    #[error("{0}")]
    Invalid(String),
}

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub fn no_rows(argument: &str, what: &str) -> Self {
        Self::NoRows(format!("{argument} has {what}, but a fit needs at least one row"))
    }

    pub fn bad_value(argument: &str, row: usize, value: f64, requirement: &str) -> Self {
        Self::Data(format!("{argument}[{row}] is {}, but {requirement}", show(value)))
    }
}

/// A number as Python would print it.
pub fn show(value: f64) -> String {
    if value.is_nan() { "nan".into() } else { format!("{value:?}") }
}
