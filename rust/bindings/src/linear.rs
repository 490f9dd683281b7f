//! Regressions.

use crate::arrays::{Array, Output, column, filled, optional_column, table};
use crate::call::{attached, detached};
use crate::kernel::PyPrior;
use crate::remote::PyRemote;
use crate::scalar::PyModel;
use likeliest_core::data::{Column, Extent};
use likeliest_core::error::Error;
use likeliest_core::linear::{self, Data, Feature, Predictor, Regression, Settings, Solution, Term};
use likeliest_core::objective::Observed;
use likeliest_core::solve::Options;
use numpy::{PyArray1, PyReadonlyArray1, PyUntypedArrayMethods};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;

/// What is known about a run of coefficients.
#[derive(FromPyObject)]
enum Terms<'py> {
    /// "flat", "known", "normal" or "laplace", with centres and scales. One of them may stand for all.
    Simple(PyBackedStr, Vec<f64>, Vec<f64>),
    Smooth(Vec<PyRef<'py, PyPrior>>),
}

impl Terms<'_> {
    fn get(&self, index: usize) -> Term {
        let pick = |values: &[f64]| values[index % values.len()];
        match self {
            Self::Smooth(priors) => Term::Smooth(priors[index % priors.len()].0.clone()),
            Self::Simple(kind, centres, scales) => match &**kind {
                "known" => Term::Known(pick(centres)),
                "normal" => Term::Normal { centre: pick(centres), scale: pick(scales) },
                "laplace" => Term::Laplace { centre: pick(centres), scale: pick(scales) },
                _ => Term::Flat,
            },
        }
    }
}

/// The parameter, each feature's column, their levels if any has one, the coefficients, the intercept, and
/// the offset's column.
type PredictorOf<'py> = (usize, Vec<usize>, Vec<Option<f64>>, Terms<'py>, Terms<'py>, Option<usize>);
/// The summed weight, the number and the extent of the rows of all chunks.
type Totals = (f64, f64, f64, f64);

/// The response, its upper bounds and its name; the weights; vectors or matrices whose columns are the
/// predictors; and the chunks that these rows are a sample of.
#[derive(FromPyObject)]
struct Rows<'py>(
    Array<'py>,
    Option<Array<'py>>,
    PyBackedStr,
    Option<Array<'py>>,
    Vec<Array<'py>>,
    Option<(Totals, PyRemote)>,
);

/// The columns of some arrays, and the cells of the first if that is a row-major matrix.
fn columns<'a>(arrays: &'a [Array<'_>], len: usize) -> PyResult<(Vec<Column<'a>>, Option<Column<'a>>)> {
    let tables = arrays.iter().map(table).collect::<PyResult<Vec<_>>>()?;
    let flat = tables.first().and_then(|table| table.walk().as_column());
    let columns: Vec<Column> = tables.iter().flat_map(|table| table.columns()).collect();
    assert!(columns.iter().all(|column| column.len == len), "the columns' lengths have been checked");
    Ok((columns, flat))
}

impl Rows<'_> {
    /// A function that checks the rows. It needs no GIL.
    fn binder<'a>(
        &'a self,
        regression: &'a Regression,
    ) -> PyResult<impl FnOnce() -> Result<Data<'a>, Error> + Send + use<'a>> {
        let (len, name, chunks) = (self.0.len(), &*self.2, self.5.as_ref());
        let y = Observed { x: column(&self.0, len)?, upper: optional_column(&self.1, len)? };
        let (weights, (columns, flat)) = (optional_column(&self.3, len)?, columns(&self.4, len)?);
        Ok(move || {
            let data = Data::checked(regression, (y, name), weights, columns, flat)?;
            Ok(match chunks {
                Some(&((weight, count, min, max), ref remote)) => Data {
                    remote: Some(remote),
                    weight,
                    count,
                    extent: Extent { min, max, ..data.extent },
                    ..data
                },
                None => data,
            })
        })
    }
}

#[pyclass(name = "Regression", frozen)]
pub struct PyRegression(Regression<'static>);

#[pymethods]
impl PyRegression {
    #[new]
    fn new(family: Option<&PyModel>, classes: usize, predictors: Vec<PredictorOf<'_>>) -> Self {
        let predictor = |(param, columns, levels, coefficients, intercept, offset): PredictorOf| Predictor {
            terms: (0..columns.len())
                .map(|index| coefficients.get(index))
                .chain([intercept.get(0)])
                .collect(),
            features: columns
                .iter()
                .enumerate()
                .map(|(index, &column)| Feature { column, level: levels.get(index).copied().flatten() })
                .collect(),
            param,
            offset,
            pivot: None,
        };
        Self(Regression {
            family: family.map(|family| family.0.clone()),
            classes,
            predictors: predictors.into_iter().map(predictor).collect(),
        })
    }

    /// `namer` names a term of a predictor in messages.
    fn fit(
        &self,
        py: Python<'_>,
        rows: Rows<'_>,
        start: Option<(Vec<f64>, Vec<f64>)>,
        settings: (Option<usize>, Option<f64>, bool),
        namer: Py<PyAny>,
    ) -> PyResult<PySolution> {
        let (bind, (max_iter, tol, regularize)) = (rows.binder(&self.0)?, settings);
        let name = |predictor: usize, term: usize| {
            attached(|py| namer.call1(py, (predictor, term))?.extract::<String>(py))
        };
        let start = start.as_ref().map(|(raw, theta)| (&raw[..], &theta[..]));
        detached(py, || {
            linear::fit(
                &self.0,
                &bind()?,
                &Settings {
                    start,
                    options: Options { max_iter, tol },
                    regularize,
                    name: &name,
                    is_relaxed: false,
                },
            )
        })
        .map(PySolution)
    }

    fn survey(&self, py: Python<'_>, rows: Rows<'_>) -> PyResult<Totals> {
        let bind = rows.binder(&self.0)?;
        detached(py, || bind().map(|data| (data.weight, data.count, data.extent.min, data.extent.max)))
    }

    fn answer(&self, py: Python<'_>, rows: Rows<'_>, question: &[u8]) -> PyResult<Vec<u8>> {
        let bind = rows.binder(&self.0)?;
        detached(py, || linear::answer(&self.0, &bind()?, question))
    }

    /// Each row's linear predictors.
    fn predict<'py>(
        &self,
        py: Python<'py>,
        arrays: Vec<Array<'py>>,
        len: usize,
        raw: PyReadonlyArray1<'py, f64>,
    ) -> PyResult<Output<'py>> {
        let ((columns, flat), raw) = (columns(&arrays, len)?, raw.as_slice()?);
        filled(py, &[len, self.0.outputs().count()], |out| {
            linear::predict(&self.0, &Data::of_predictors(columns, flat, len), raw, out);
            Ok(())
        })
    }
}

#[pyclass(name = "Solution", frozen)]
pub struct PySolution(Solution<'static>);

type Vector<'py> = Bound<'py, PyArray1<f64>>;

#[pymethods]
impl PySolution {
    #[getter]
    fn raw<'py>(&self, py: Python<'py>) -> Vector<'py> {
        PyArray1::from_slice(py, &self.0.raw)
    }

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
    fn has_information(&self) -> bool {
        self.0.has_information()
    }

    fn evaluate(&self, py: Python<'_>, rows: Rows<'_>, raw: Vec<f64>, theta: Vec<f64>) -> PyResult<[f64; 3]> {
        let bind = rows.binder(&self.0.regression)?;
        detached(py, || Ok(self.0.evaluate(&bind()?, &raw, &theta)))
    }

    /// Without `rows`, the fit must have its information.
    fn covariance<'py>(
        &self,
        py: Python<'py>,
        rows: Option<Rows<'py>>,
    ) -> PyResult<(Vec<usize>, Vector<'py>, Vector<'py>)> {
        let bind = rows.as_ref().map(|rows| rows.binder(&self.0.regression)).transpose()?;
        let (places, stderr, correlation) =
            detached(py, || self.0.covariance(bind.map(|bind| bind()).transpose()?.as_ref()))?;
        Ok((places, PyArray1::from_vec(py, stderr), PyArray1::from_vec(py, correlation)))
    }

    fn profile(
        &self,
        py: Python<'_>,
        rows: Rows<'_>,
        place: usize,
        stderr: f64,
        drop: f64,
    ) -> PyResult<[f64; 2]> {
        let bind = rows.binder(&self.0.regression)?;
        detached(py, || self.0.profile(&bind()?, place, stderr, drop))
    }
}
