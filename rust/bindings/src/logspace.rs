//! logsumexp and its kin.

use crate::arrays::{Array, Output, filled, table, view};
use likeliest_core::logspace;
use likeliest_core::simd::slices::{Elementary, map};
use numpy::{Element, PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

/// The short way for a small, contiguous float64 array; `None` for anything else.
#[pyfunction]
pub fn logsumexp_all(a: &Bound<'_, PyAny>) -> Option<f64> {
    let array = a.cast_exact::<PyUntypedArray>().ok().filter(|array| array.is_contiguous())?;
    let table = view(array).filter(|table| (1..=2048).contains(&table.count()))?;
    Some(logspace::logsumexp_of(table.buffer.borrow(table.origin, table.count())?))
}

/// With `signs`, the result has a last axis that holds the logarithm and the sign.
#[pyfunction]
pub fn logsumexp<'py>(
    a: Array<'py>,
    b: Option<Array<'py>>,
    axes: Vec<usize>,
    signs: bool,
) -> PyResult<Output<'py>> {
    let kept = a.shape().iter().enumerate().filter(|(axis, _)| !axes.contains(axis)).map(|(_, &len)| len);
    let (shape, values, weights): (Vec<usize>, _, _) =
        (kept.chain(signs.then_some(2)).collect(), table(&a)?, b.as_ref().map(table).transpose()?);
    filled(a.py(), &shape, |out| {
        logspace::logsumexp(&values, weights.as_ref(), &axes, signs, out);
        Ok(())
    })
}

/// The result is float32 if `a` is.
#[pyfunction]
pub fn softmax<'py>(a: Array<'py>, axes: Vec<usize>, log: bool) -> PyResult<Bound<'py, PyAny>> {
    fn written<'py, T: Element + Send>(
        a: &Array<'py>,
        axes: &[usize],
        log: bool,
        narrow: impl Fn(f64) -> T + Send + Sync,
    ) -> PyResult<Bound<'py, PyAny>> {
        let values = table(a)?;
        let fill = |out: &mut [T]| {
            logspace::softmax(&values, axes, log, out, narrow);
            Ok(())
        };
        filled(a.py(), a.shape(), fill).map(Bound::into_any)
    }
    if a.dtype().itemsize() == 4 {
        written(&a, &axes, log, |x| x as f32)
    } else {
        written(&a, &axes, log, |x| x)
    }
}

/// The vector exp, log, log1p and expm1 themselves, so that tests can measure their error.
#[pyfunction]
pub fn elementary(name: &str, mut values: Vec<f64>) -> PyResult<Vec<f64>> {
    let function = match name {
        "exp" => Elementary::Exp,
        "log" => Elementary::Log,
        "log1p" => Elementary::Log1p,
        "expm1" => Elementary::Expm1,
        _ => return Err(PyValueError::new_err(format!("no function is called {name}"))),
    };
    map(function, &mut values);
    Ok(values)
}
