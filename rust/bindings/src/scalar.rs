//! Fits, grids and profiles of one-dimensional models.

use crate::arrays::{Array, Output, column, filled, optional_column, table};
use crate::call::detached;
use crate::groups::PyPartition;
use crate::kernel::{PyKernel, PyPrior};
use crate::remote::Chunks;
use likeliest_core::data::{Column, Extent, Source};
use likeliest_core::error::Error;
use likeliest_core::family::Glance;
use likeliest_core::groups::Job;
use likeliest_core::objective::{self, Digest, Likelihood, Model, Observed, Sample, Slot};
use likeliest_core::remote::{decode, encode};
use likeliest_core::solve::{self, Estimate, Options};
use numpy::{PyArray1, PyReadonlyArray1, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::prelude::*;

#[pyclass(name = "Model", frozen)]
pub struct PyModel(pub Model<'static>);

/// x, its upper bounds, the weights, x's name in messages, whether NaN is left out, and the chunks that they
/// are a sample of.
#[derive(FromPyObject)]
struct Rows<'py>(
    Array<'py>,
    Option<Array<'py>>,
    Option<Array<'py>>,
    pyo3::pybacked::PyBackedStr,
    bool,
    Chunks,
);

impl Rows<'_> {
    fn columns(&self) -> PyResult<(Observed<'_>, Option<Column<'_>>)> {
        let len = self.0.len();
        Ok((
            Observed { x: column(&self.0, len)?, upper: optional_column(&self.1, len)? },
            optional_column(&self.2, len)?,
        ))
    }
}

/// Per-row values are copied, since a model outlives the call that builds it.
pub fn source(value: &Bound<'_, PyAny>) -> PyResult<Source<'static>> {
    match value.cast::<PyUntypedArray>() {
        Ok(array) => Ok(Source::PerRow(column(array, array.len())?.to_vec().into())),
        Err(_) => Ok(Source::Shared(value.extract()?)),
    }
}

impl PyModel {
    /// A function that checks the rows and binds the model to them. It needs no GIL.
    fn binder<'a>(
        &self,
        rows: &'a Rows<'_>,
        condenses: bool,
    ) -> PyResult<impl FnOnce() -> Result<Sample<'a>, Error> + Send + use<'a>> {
        let (model, name, omit_missing) = (self.0.clone(), &*rows.3, rows.4);
        let (observed, weights) = rows.columns()?;
        let chunks = rows.5.as_ref();
        Ok(move || {
            let check =
                if condenses && chunks.is_none() { Sample::checked_and_condensed } else { Sample::checked };
            let checked = |model| check(model, observed, weights, name, omit_missing);
            let Some((digest, remote)) = chunks else { return checked(model) };
            let digest: Digest = decode(digest)?;
            match remote {
                Some(remote) => Ok(digest.streamed(checked(model)?, remote)),
                None => digest
                    .sample(model)
                    .ok_or_else(|| Error::Invalid("these rows have no sufficient statistics".into())),
            }
        })
    }
}

#[pymethods]
impl PyModel {
    /// A slot is None if it is empty, a prior, a number or an array.
    #[new]
    fn new(
        kernel: &PyKernel,
        slots: Vec<Bound<'_, PyAny>>,
        window: Option<[Bound<'_, PyAny>; 2]>,
    ) -> PyResult<Self> {
        let slot = |slot: &Bound<'_, PyAny>| match slot.cast::<PyPrior>() {
            Ok(prior) => Ok(Slot::Free(Some(prior.get().0.clone()))),
            Err(_) if slot.is_none() => Ok(Slot::Free(None)),
            Err(_) => source(slot).map(Slot::Known),
        };
        let window =
            window.map(|[low, high]| PyResult::Ok(Box::new([source(&low)?, source(&high)?]))).transpose()?;
        Ok(Self(Model {
            kernel: kernel.0.clone(),
            slots: slots.iter().map(slot).collect::<PyResult<_>>()?,
            window,
        }))
    }

    fn fit(
        &self,
        py: Python<'_>,
        rows: Rows<'_>,
        start: Option<Vec<f64>>,
        max_iter: Option<usize>,
        tol: Option<f64>,
    ) -> PyResult<PyEstimate> {
        let bind = self.binder(&rows, true)?;
        detached(py, || solve::fit(&bind()?, start.as_deref(), &Options { max_iter, tol })).map(PyEstimate)
    }

    /// The fit of each column of some vectors or matrices; `None` if any has none.
    fn fit_each(
        &self,
        py: Python<'_>,
        arrays: Vec<Array<'_>>,
        weights: Option<Array<'_>>,
        omit_missing: bool,
        max_iter: Option<usize>,
        tol: Option<f64>,
    ) -> PyResult<Option<Vec<PyEstimate>>> {
        let tables = arrays.iter().map(table).collect::<PyResult<Vec<_>>>()?;
        let columns: Vec<Column> = tables.iter().flat_map(|table| table.columns()).collect();
        let weights = optional_column(&weights, arrays[0].shape()[0])?;
        let fit = || solve::fit_each(&self.0, &columns, weights, omit_missing, &Options { max_iter, tol });
        Ok(detached(py, || Ok(fit()))?.map(|all| all.into_iter().map(PyEstimate).collect()))
    }

    /// One record for each group. `settings` are the start, the most iterations, the tolerance, and whether
    /// to regularize.
    fn fit_groups<'py>(
        &self,
        py: Python<'py>,
        rows: Rows<'py>,
        partition: &PyPartition,
        tied: Vec<bool>,
        settings: (Option<Vec<f64>>, Option<usize>, Option<f64>, bool),
    ) -> PyResult<Output<'py>> {
        let ((observed, weights), (start, max_iter, tol, regularize)) = (rows.columns()?, settings);
        let job = Job {
            model: self.0.clone(),
            partition: partition.over(observed.x.len)?,
            observed,
            weights,
            omit_missing: rows.4,
            regularize,
            anchors: Vec::new(),
            start: start.as_deref(),
            options: Options { max_iter, tol },
        };
        filled(py, &[job.partition.count(), job.width()], |out| job.run(&tied, out))
    }

    /// Whether exact rows have sufficient statistics.
    #[getter]
    fn is_summarised(&self) -> bool {
        self.0.statistic(false).is_some()
    }

    /// Whether two weighted rows can stand for all of them.
    #[getter]
    fn has_two_rows(&self) -> bool {
        let x = [1.0, 2.0];
        let glance =
            Glance { x: x[..].into(), weights: None, extent: Extent::of_slice(&x, false), summary: None };
        self.0.window.is_none() && self.0.kernel.two_rows(&glance).is_some()
    }

    /// Rows and weights with the same likelihood: two, or a histogram, unless more than `most` are needed.
    fn few_rows<'py>(
        &self,
        py: Python<'py>,
        rows: Rows<'_>,
        most: usize,
    ) -> PyResult<Option<[Bound<'py, PyArray1<f64>>; 2]>> {
        let bind = self.binder(&rows, false)?;
        let few = |sample: Sample| {
            let weights = || sample.weights.as_ref().map_or_else(|| vec![1.0; sample.len()], Column::to_vec);
            (sample.len() <= most).then(|| [sample.observed.x.to_vec(), weights()])
        };
        Ok(detached(py, || Ok(few(bind()?.condensed())))?
            .map(|few| few.map(|own| PyArray1::from_vec(py, own))))
    }

    fn digest(&self, py: Python<'_>, rows: Rows<'_>) -> PyResult<Vec<u8>> {
        let bind = self.binder(&rows, false)?;
        detached(py, || Ok(encode(&Digest::of(bind()?, &solve::inner_estimate))))
    }

    fn merge(&self, py: Python<'_>, first: &[u8], second: &[u8]) -> PyResult<Vec<u8>> {
        detached(py, || {
            Ok(encode(&decode::<Digest>(first)?.merged(&decode(second)?, &self.0, &solve::inner_estimate)))
        })
    }

    /// The point, the spread and the weight of a digest's statistics.
    fn moments(&self, py: Python<'_>, digest: &[u8]) -> PyResult<Option<(f64, f64, f64)>> {
        detached(py, || {
            Ok(decode::<Digest>(digest)?.summary.map(|own| (own.point(), own.spread()[0], own.weight)))
        })
    }

    fn answer(&self, py: Python<'_>, rows: Rows<'_>, question: &[u8]) -> PyResult<Vec<u8>> {
        let bind = self.binder(&rows, true)?;
        detached(py, || objective::answer(&bind()?, question))
    }

    fn regularized(&self, py: Python<'_>, rows: Rows<'_>) -> PyResult<Self> {
        let bind = self.binder(&rows, true)?;
        detached(py, || Ok(Self(self.0.with_priors_of(&solve::regularized(&bind()?, &[])))))
    }

    /// The log-likelihood and the log-prior.
    fn evaluate(&self, py: Python<'_>, rows: Rows<'_>, theta: Vec<f64>) -> PyResult<(f64, f64)> {
        let bind = self.binder(&rows, true)?;
        detached(py, || Ok((bind()?.value(&theta), self.0.log_prior(&theta))))
    }

    fn profile(
        &self,
        py: Python<'_>,
        rows: Rows<'_>,
        theta: Vec<f64>,
        index: usize,
        stderr: f64,
        drop: f64,
    ) -> PyResult<[f64; 2]> {
        let bind = self.binder(&rows, true)?;
        detached(py, || Ok(solve::profile_interval(&bind()?, &theta, index, stderr, drop)))
    }

    fn grid<'py>(
        &self,
        py: Python<'py>,
        rows: Rows<'py>,
        axes: Vec<(usize, PyReadonlyArray1<'py, f64>)>,
    ) -> PyResult<Output<'py>> {
        let axes = axes
            .iter()
            .map(|(index, values)| Ok((*index, values.as_slice()?)))
            .collect::<PyResult<Vec<_>>>()?;
        let (bind, shape) =
            (self.binder(&rows, true)?, axes.iter().map(|axis| axis.1.len()).collect::<Vec<_>>());
        filled(py, &shape, |out| bind().map(|sample| solve::grid(&sample, &axes, out)))
    }
}

#[pyclass(name = "Estimate", frozen)]
pub struct PyEstimate(Estimate);

#[pymethods]
impl PyEstimate {
    #[getter]
    fn theta(&self) -> &[f64] {
        &self.0.theta
    }

    /// The status, the log-likelihood, the log-prior and the summed weight.
    #[getter]
    fn outcome(&self) -> (&'static str, f64, f64, f64) {
        (self.0.status.name(), self.0.loglik, self.0.logprior, self.0.weight)
    }

    #[getter]
    fn trace(&self) -> &[f64] {
        &self.0.trace
    }

    #[getter]
    fn stderr(&self) -> &[f64] {
        &self.0.stderr
    }

    #[getter]
    fn correlation(&self) -> &[f64] {
        &self.0.correlation
    }
}
