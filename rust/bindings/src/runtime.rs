//! Threads and instruction sets.

use likeliest_core::parallel;
use likeliest_core::simd::Level;
use pyo3::prelude::*;

#[pyfunction]
pub fn get_num_threads() -> usize {
    parallel::usable_cores();
    parallel::num_threads()
}

#[pyfunction]
pub fn set_default_cap(count: usize) {
    parallel::set_default_cap(count);
}

#[pyfunction]
pub fn set_num_threads(count: usize) {
    parallel::set_num_threads(count);
}

/// Calls `work` with every loop inside it kept on this thread.
#[pyfunction]
pub fn serially<'py>(work: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    parallel::serially(|| work.call0())
}

/// The level in use, and all that this CPU runs.
#[pyfunction]
pub fn simd_levels() -> (&'static str, Vec<&'static str>) {
    (Level::current().name(), Level::available().map(Level::name).collect())
}

/// Returns whether `name` is a level.
#[pyfunction]
pub fn cap_simd(name: &str) -> bool {
    Level::named(name).map(Level::cap).is_some()
}
