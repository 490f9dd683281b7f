//! Chunks that Python reads, as the core's remote rows.

use crate::call::attached;
use likeliest_core::remote::Remote;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

/// A function from a question to each chunk's answer.
#[derive(FromPyObject)]
pub struct PyRemote(Py<PyAny>);

impl Remote for PyRemote {
    fn ask(&self, question: &[u8], hear: &mut dyn FnMut(&[u8])) {
        attached(|py| {
            for answer in self.0.bind(py).call1((PyBytes::new(py, question),))?.try_iter()? {
                hear(answer?.cast::<PyBytes>()?.as_bytes());
            }
            Ok(())
        })
    }
}

/// The digest of all chunks, and the way to read them again unless it holds sufficient statistics.
pub type Chunks = Option<(pyo3::pybacked::PyBackedBytes, Option<PyRemote>)>;
