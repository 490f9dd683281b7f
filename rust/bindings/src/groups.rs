//! Partitions of rows into groups, and priors learned from the groups.

use crate::call::detached;
use crate::kernel::PyPrior;
use likeliest_core::groups::{self, Evidence, Partition};
use numpy::{PyArray1, PyReadonlyArray1, PyReadwriteArray1};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

#[pyclass(name = "Partition", frozen)]
pub struct PyPartition(Partition, usize);

type Indices<'py> = Bound<'py, PyArray1<i64>>;

impl PyPartition {
    /// The partition, for data with `len` rows.
    pub fn over(&self, len: usize) -> PyResult<&Partition> {
        if len < self.1 {
            Err(PyValueError::new_err("the groups have more rows than the data"))
        } else {
            Ok(&self.0)
        }
    }
}

#[pymethods]
impl PyPartition {
    #[staticmethod]
    fn even(
        count: usize,
        size: usize,
        order: Option<PyReadonlyArray1<'_, i64>>,
        weights: Option<PyReadonlyArray1<'_, f64>>,
    ) -> Self {
        let order = order.map(|order| order.as_array().iter().map(|&row| row as usize).collect());
        let partition =
            Partition::even(count, size, order, weights.map(|weights| weights.as_array().to_vec()));
        let reach = partition.reach();
        Self(partition, reach)
    }

    #[staticmethod]
    fn by_codes(py: Python<'_>, codes: PyReadonlyArray1<'_, i64>) -> PyResult<Self> {
        let codes = codes.as_slice()?;
        detached(py, || Ok(Self(Partition::by_codes(codes), codes.len())))
    }

    fn __len__(&self) -> usize {
        self.0.count()
    }

    fn rows<'py>(&self, py: Python<'py>, group: usize) -> Indices<'py> {
        PyArray1::from_iter(py, self.0.rows(group).iter().map(|&row| row as i64))
    }

    fn leaders<'py>(&self, py: Python<'py>) -> Indices<'py> {
        PyArray1::from_iter(py, self.0.leaders().map(|row| row as i64))
    }

    fn labels<'py>(&self, py: Python<'py>) -> Indices<'py> {
        let mut labels = vec![0; self.1];
        py.detach(|| self.0.label(&mut labels));
        PyArray1::from_vec(py, labels)
    }
}

/// Replaces each code by its number in order of first appearance, and returns each number's first row.
#[pyfunction]
pub fn numbered<'py>(py: Python<'py>, mut codes: PyReadwriteArray1<'py, i64>) -> PyResult<Indices<'py>> {
    let codes = codes.as_slice_mut()?;
    let firsts = detached(py, || Ok(groups::numbered(codes)))?;
    Ok(PyArray1::from_iter(py, firsts.into_iter().map(|(_, row)| row as i64)))
}

/// The same for texts of one width, end to end, whose numbers it writes.
#[pyfunction]
pub fn numbered_texts<'py>(
    py: Python<'py>,
    texts: PyReadonlyArray1<'py, u8>,
    mut numbers: PyReadwriteArray1<'py, i64>,
) -> PyResult<Option<Vec<usize>>> {
    let (texts, numbers) = (texts.as_slice()?, numbers.as_slice_mut()?);
    let width = texts.len() / numbers.len().max(1);
    detached(py, || Ok(groups::numbered_texts(|row| &texts[row * width..][..width], numbers)))
}

#[pyfunction]
pub fn text_ranks<'py>(py: Python<'py>, joined: &[u8], count: usize) -> PyResult<Option<Indices<'py>>> {
    Ok(detached(py, || Ok(groups::text_ranks(joined, count)))?.map(|ranks| PyArray1::from_vec(py, ranks)))
}

/// `constants` are a known rate for "events", if there is one, and what lies within the groups for "means".
#[pyfunction]
pub fn learn_prior(
    py: Python<'_>,
    kind: &str,
    columns: Vec<PyReadonlyArray1<'_, f64>>,
    constants: Vec<f64>,
    start: Vec<f64>,
    free: Vec<bool>,
    sigma_prior: Option<&PyPrior>,
) -> PyResult<Vec<f64>> {
    let columns = columns.iter().map(|column| column.as_slice()).collect::<Result<Vec<_>, _>>()?;
    let evidence = match kind {
        "counts" => Evidence::Counts(columns),
        "events" => {
            Evidence::Events { counts: columns[0], exposures: columns[1], rate: constants.first().copied() }
        }
        _ => Evidence::Means { means: columns[0], sizes: columns[1], within: [constants[0], constants[1]] },
    };
    let prior = sigma_prior.map(|prior| prior.0.clone());
    detached(py, || groups::learn_prior(evidence, &start, &free, prior).map(|theta| theta.to_vec()))
}
