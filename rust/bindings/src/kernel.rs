//! One-dimensional families, built in or written by a user, as distributions and as priors.

use crate::arrays::{Array, Output, filled, table};
use crate::call::{DataError, attached};
use likeliest_core::data::{Buffer, Operand, Table, Walk};
use likeliest_core::family::{self, Event, Glance, Kernel, Kind, Known, Param, Query, Spec, Starts, Support};
use likeliest_core::formulas;
use likeliest_core::objective::{Prior, PriorTerm, log_probabilities};
use likeliest_core::random::Random;
use likeliest_core::simd::slices::{Elementary, map};
use likeliest_core::solve::{self, quantiles};
use numpy::{PyArray1, PyReadonlyArray1, PyUntypedArray};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use std::sync::Arc;

/// A parameter's name, its ends, whether each end is allowed, and whether it can be estimated and whether it
/// is an end of the support.
type ParamFacts<'a> = (&'a str, [f64; 2], [bool; 2], [bool; 2]);

#[pyclass(name = "Kernel", frozen)]
pub struct PyKernel(pub Arc<dyn Kernel>);

/// A family whose `values(event, x, end, params)` and `starts(x, known)` are Python functions.
struct Callbacks {
    spec: Spec,
    values: Py<PyAny>,
    starts: Py<PyAny>,
}

impl Kernel for Callbacks {
    fn spec(&self) -> &Spec {
        &self.spec
    }

    fn values(&self, query: &Query, out: &mut [f64]) {
        attached(|py| {
            let export = |operand: Operand| match operand {
                Operand::Shared(value) => pyo3::types::PyFloat::new(py, value).into_any(),
                Operand::Rows(values) => PyArray1::from_slice(py, &values[..query.len]).into_any(),
            };
            let (event, end) = match query.event {
                Event::Equal | Event::Summarised(_) => ("equal", None),
                Event::AtMost => ("at_most", None),
                Event::Above => ("above", None),
                Event::Between(end) => ("between", Some(export(end))),
            };
            let params: Vec<_> = query.params.iter().map(|&param| export(param)).collect();
            let values = self.values.call1(py, (event, export(query.x), end, params, query.len))?;
            out[..query.len].copy_from_slice(values.bind(py).extract::<PyReadonlyArray1<f64>>()?.as_slice()?);
            Ok(())
        });
    }

    fn starts(&self, data: &Glance, known: &Known) -> Starts {
        let shares: [f64; 200] = std::array::from_fn(|i| (i as f64 + 0.5) / 200.0);
        let points = [&[data.extent.min][..], &data.quantiles(shares), &[data.extent.max]].concat();
        let list: Vec<Vec<f64>> = attached(|py| self.starts.call1(py, (points, known.to_vec()))?.extract(py));
        list[1..].iter().fold(Starts::near(&list[0]), |starts, start| starts.and(start))
    }
}

/// A float or an array.
enum Broadcast<'py> {
    Number([f64; 1]),
    Array(Array<'py>),
}

impl<'py> Broadcast<'py> {
    fn of(value: &Bound<'py, PyAny>) -> PyResult<Self> {
        value
            .cast::<PyUntypedArray>()
            .map_or_else(|_| Ok(Self::Number([value.extract()?])), |array| Ok(Self::Array(array.clone())))
    }

    fn table(&self) -> PyResult<Table<'_>> {
        match self {
            Self::Number(value) => {
                Ok(Table { buffer: Buffer::F64(value), origin: 0, axes: Default::default() })
            }
            Self::Array(array) => table(array),
        }
    }
}

#[pymethods]
impl PyKernel {
    #[new]
    fn new(name: &str, variant: &str) -> PyResult<Self> {
        family::named(name, variant)
            .map(Self)
            .ok_or_else(|| PyValueError::new_err(format!("no family is called {name}")))
    }

    #[staticmethod]
    fn custom(
        name: String,
        params: Vec<(String, f64, f64)>,
        is_discrete: bool,
        values: Py<PyAny>,
        starts: Py<PyAny>,
    ) -> Self {
        let params = params
            .into_iter()
            .map(|(name, low, high)| Param { name, kind: Kind::Bounded(low, high) })
            .collect();
        let support =
            if is_discrete { Support::Whole(f64::NEG_INFINITY, f64::INFINITY) } else { Support::Real };
        Self(Arc::new(Callbacks {
            spec: Spec { name, params, support, statistic: None, redescending: false },
            values,
            starts,
        }))
    }

    /// A mixture of kernels, each with its parameters and its weight.
    #[staticmethod]
    fn blend(parts: Vec<(PyRef<'_, Self>, Vec<f64>, f64)>) -> Self {
        let parts = parts.into_iter().map(|(kernel, theta, weight)| (kernel.0.clone(), theta.into(), weight));
        Self(Arc::new(family::Blend::new(parts.collect())))
    }

    fn params(&self) -> Vec<ParamFacts<'_>> {
        let params = self.0.spec().params.iter();
        params
            .map(|param| {
                (
                    &param.name[..],
                    param.kind.domain().ends,
                    param.kind.domain().closed,
                    [param.kind.is_estimable(), param.kind.is_support_end()],
                )
            })
            .collect()
    }

    /// The ends of the widest support, and whether it is discrete.
    fn support(&self) -> ([f64; 2], bool) {
        (self.0.spec().support.ends(), self.0.spec().support.is_discrete())
    }

    fn has_quantile(&self) -> bool {
        self.0.quantiles(&[], Operand::Shared(0.5), false, &mut [0.0])
    }

    /// The log-probability of an event. `operands` are the parameters, then x, then for "between" its end.
    fn log_probability<'py>(
        &self,
        py: Python<'py>,
        event: &str,
        operands: Vec<Bound<'py, PyAny>>,
    ) -> PyResult<Output<'py>> {
        self.evaluate(py, event, &operands, |_| {})
    }

    /// The probability itself, or with `complement` that of the opposite event.
    fn probability<'py>(
        &self,
        py: Python<'py>,
        event: &str,
        operands: Vec<Bound<'py, PyAny>>,
        complement: bool,
    ) -> PyResult<Output<'py>> {
        let opposite = |logs: &mut [f64]| {
            map(Elementary::Expm1, logs);
            logs.iter_mut().for_each(|less| *less = 0.0 - *less);
        };
        self.evaluate(
            py,
            event,
            &operands,
            if complement { opposite } else { |logs| map(Elementary::Exp, logs) },
        )
    }

    /// `operands` are the parameters and the shares, and without a closed form, a typical x and the spread
    /// about it.
    fn quantiles<'py>(
        &self,
        py: Python<'py>,
        upper: bool,
        operands: Vec<Bound<'py, PyAny>>,
    ) -> PyResult<Output<'py>> {
        elementwise(py, &operands, |walks, out| quantiles(&*self.0, walks, upper, out))
    }
}

impl PyKernel {
    fn evaluate<'py>(
        &self,
        py: Python<'py>,
        event: &str,
        operands: &[Bound<'py, PyAny>],
        finish: fn(&mut [f64]),
    ) -> PyResult<Output<'py>> {
        let event = match event {
            "at_most" => Event::AtMost,
            "above" => Event::Above,
            _ => Event::Equal,
        };
        elementwise(py, operands, |walks, out| {
            let (params, x) = walks.split_at(self.0.spec().params.len());
            log_probabilities(&*self.0, event, &x[0], x.get(1), params, finish, out);
        })
    }
}

/// For each level, the first place at which a rising table reaches it.
#[pyfunction]
pub fn first_reaching<'py>(
    table: PyReadonlyArray1<'py, f64>,
    levels: Bound<'py, PyAny>,
) -> PyResult<Output<'py>> {
    let table = table.as_slice()?;
    elementwise(levels.py(), &[levels], |walks, out| solve::first_reaching(table, &walks[0], out))
}

/// A closed form of the core, by name.
#[pyfunction(signature = (name, *operands))]
pub fn closed_form<'py>(
    py: Python<'py>,
    name: &str,
    operands: Vec<Bound<'py, PyAny>>,
) -> PyResult<Output<'py>> {
    let formula =
        formulas::named(name).ok_or_else(|| PyValueError::new_err(format!("no formula is called {name}")))?;
    elementwise(py, &operands, |walks, out| formulas::apply(formula, walks, out))
}

/// Uniform values strictly between 0 and 1, seeded by two such values.
#[pyfunction]
pub fn shares(py: Python<'_>, seeds: [f64; 2], shape: Vec<usize>) -> PyResult<Output<'_>> {
    filled(py, &shape, |out| {
        Random::new(seeds[0].to_bits(), seeds[1].to_bits()).fill_shares(out);
        Ok(())
    })
}

/// One value for each element of the operands, broadcast together.
fn elementwise<'py>(
    py: Python<'py>,
    operands: &[Bound<'py, PyAny>],
    write: impl Fn(&[Walk], &mut [f64]) + Sync,
) -> PyResult<Output<'py>> {
    let operands = operands.iter().map(Broadcast::of).collect::<PyResult<Vec<_>>>()?;
    let tables = operands.iter().map(Broadcast::table).collect::<PyResult<Vec<_>>>()?;
    let shape = Table::common_shape(&tables).ok_or_else(|| {
        let shapes: Vec<Vec<usize>> =
            tables.iter().map(|table| table.axes.iter().map(|axis| axis.0).collect()).collect();
        DataError::new_err(format!(
            "the parameters and x have shapes {shapes:?}, which do not broadcast together"
        ))
    })?;
    let walks: Vec<Walk> = tables.iter().map(|table| table.broadcast(&shape)).collect();
    filled(py, &shape, |out| {
        if !out.is_empty() {
            write(&walks, out);
        }
        Ok(())
    })
}

#[pyclass(name = "Prior", frozen)]
pub struct PyPrior(pub Arc<Prior>);

/// A kernel, its parameters, its log-weight and its ends.
type Term<'py> = (PyRef<'py, PyKernel>, Vec<f64>, f64, [f64; 2]);

#[pymethods]
impl PyPrior {
    #[new]
    fn new(terms: Vec<Term<'_>>, anchors: Vec<f64>) -> Self {
        let term = |(kernel, theta, log_weight, ends): Term| PriorTerm {
            kernel: kernel.0.clone(),
            theta: theta.into(),
            log_weight,
            ends,
        };
        Self(Arc::new(Prior { terms: terms.into_iter().map(term).collect(), anchors }))
    }
}
