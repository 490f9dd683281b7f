//! Runs the core without the GIL, and brings its errors and interruptions back as exceptions.

use likeliest_core::error::Error;
use pyo3::prelude::*;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

pyo3::import_exception!(likeliest.errors, DataError);
pyo3::import_exception!(likeliest.errors, NoEstimateError);
pyo3::import_exception!(likeliest.errors, NoRowsError);
pyo3::import_exception!(likeliest.errors, ConvergenceError);

/// Calls Python from within the core. An exception unwinds to the enclosing `detached`.
pub fn attached<R>(work: impl FnOnce(Python<'_>) -> PyResult<R>) -> R {
    Python::attach(work).unwrap_or_else(|exception| resume_unwind(Box::new(exception)))
}

pub fn check_signals() {
    attached(|py| py.check_signals());
}

pub fn detached<R: Send>(py: Python<'_>, work: impl FnOnce() -> Result<R, Error> + Send) -> PyResult<R> {
    match py.detach(|| catch_unwind(AssertUnwindSafe(work))) {
        Ok(result) => result.map_err(exception),
        Err(payload) => Err(*payload.downcast::<PyErr>().unwrap_or_else(|panic| resume_unwind(panic))),
    }
}

pub fn exception(error: Error) -> PyErr {
    match error {
        Error::NoRows(message) => NoRowsError::new_err(message),
        Error::Data(message) | Error::Invalid(message) => DataError::new_err(message),
        Error::NoEstimate(message) => NoEstimateError::new_err(message),
        Error::Convergence { message, last } => ConvergenceError::new_err((message, last)),
    }
}
