//! The extension module: arrays in, arrays out, the GIL released and errors mapped.

mod arrays;
mod call;
mod groups;
mod kernel;
mod linear;
mod logspace;
mod mixture;
mod remote;
mod runtime;
mod scalar;

#[pyo3::pymodule]
mod _likeliest {
    #[pymodule_export]
    use super::arrays::{lies_within, uniform_list};
    #[pymodule_export]
    use super::groups::{PyPartition, learn_prior, numbered, numbered_texts, text_ranks};
    #[pymodule_export]
    use super::kernel::{PyKernel, PyPrior, closed_form, first_reaching, shares};
    #[pymodule_export]
    use super::linear::{PyRegression, PySolution};
    #[pymodule_export]
    use super::logspace::{elementary, logsumexp, logsumexp_all, softmax};
    #[pymodule_export]
    use super::mixture::{PyGroup, PyMixture};
    #[pymodule_export]
    use super::runtime::{
        cap_simd, get_num_threads, serially, set_default_cap, set_num_threads, simd_levels,
    };
    #[pymodule_export]
    use super::scalar::{PyEstimate, PyModel};
    use pyo3::prelude::*;

    #[pymodule_init]
    fn init(module: &Bound<'_, PyModule>) -> PyResult<()> {
        likeliest_core::parallel::set_poll_hook(super::call::check_signals);
        module.add("VERSION", env!("CARGO_PKG_VERSION"))
    }
}
