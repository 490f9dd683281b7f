//! NumPy arrays as the core's strided views, and new arrays for its results.

use crate::call::{DataError, detached};
use likeliest_core::data::{Axes, Buffer, Column, Extent, Table};
use likeliest_core::error::Error;
use numpy::{
    Element, PyArrayDescrMethods, PyArrayDyn, PyArrayMethods, PyUntypedArray, PyUntypedArrayMethods,
};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::sync::critical_section::with_critical_section;
use pyo3::types::{PyBool, PyFloat, PyInt, PyList, PyTuple};
use pyo3::{Borrowed, ffi};

pub type Array<'py> = Bound<'py, PyUntypedArray>;
pub type Output<'py> = Bound<'py, PyArrayDyn<f64>>;

/// The smallest slice that holds every element, and the position of the first one in it.
fn span<'a, T: Element>(array: &'a Array<'_>, axes: &Axes) -> (&'a [T], isize) {
    if axes.iter().any(|axis| axis.0 == 0) {
        return (&[], 0);
    }
    let reaches = || axes.iter().map(|&(len, stride)| (len as isize - 1) * stride);
    let (before, after): (isize, isize) =
        (reaches().filter(|&reach| reach < 0).sum(), reaches().filter(|&reach| reach > 0).sum());
    // SAFETY: `view` has checked the element type and the alignment, and reads booleans as bytes. The lowest
    // and highest elements lie in one allocation, which the borrow of `array` keeps alive, and nothing is
    // written through the slice. As with NumPy's own functions, the caller must not write to the array from
    // another thread during a call.
    let values = unsafe {
        std::slice::from_raw_parts(
            array.cast_unchecked::<PyArrayDyn<T>>().data().offset(before),
            (after - before + 1) as usize,
        )
    };
    (values, -before)
}

/// A view of an aligned, native float64, float32, int64, int32, uint8 or bool array; `None` for any other.
pub fn view<'a>(array: &'a Array<'_>) -> Option<Table<'a>> {
    let dtype = array.dtype();
    let size = dtype.itemsize() as isize;
    if !(array.is_aligned() && matches!(size, 1 | 4 | 8)) || dtype.is_native_byteorder() == Some(false) {
        return None;
    }
    let axes: Axes =
        array.shape().iter().zip(array.strides()).map(|(&len, &stride)| (len, stride / size)).collect();
    macro_rules! read_as {
        ($variant:ident) => {{
            let (values, origin) = span(array, &axes);
            (Buffer::$variant(values), origin)
        }};
    }
    let (buffer, origin) = match (dtype.kind(), size) {
        (b'f', 8) => read_as!(F64),
        (b'f', 4) => read_as!(F32),
        (b'i', 8) => read_as!(I64),
        (b'i', 4) => read_as!(I32),
        (b'u', 1) => read_as!(U8),
        (b'b', 1) => read_as!(Bool),
        _ => return None,
    };
    Some(Table { buffer, origin, axes })
}

pub fn table<'a>(array: &'a Array<'_>) -> PyResult<Table<'a>> {
    view(array).ok_or_else(|| PyTypeError::new_err("expected an aligned array of a type that the core reads"))
}

/// A vector that must have `len` rows.
pub fn column<'a>(array: &'a Array<'_>, len: usize) -> PyResult<Column<'a>> {
    let column = table(array)?.columns().next().filter(|column| array.ndim() == 1 && column.len == len);
    column.ok_or_else(|| {
        DataError::new_err(format!("expected {len} rows, but an array has shape {:?}", array.shape()))
    })
}

pub fn optional_column<'a>(array: &'a Option<Array<'_>>, len: usize) -> PyResult<Option<Column<'a>>> {
    array.as_ref().map(|array| column(array, len)).transpose()
}

/// A new array that `fill` writes, without the GIL.
pub fn filled<'py, T: Element + Send>(
    py: Python<'py>,
    shape: &[usize],
    fill: impl FnOnce(&mut [T]) -> Result<(), Error> + Send,
) -> PyResult<Bound<'py, PyArrayDyn<T>>> {
    if shape.iter().map(|&len| len as f64).product::<f64>() > 1e8 {
        py.import("likeliest.errors")?.call_method1("check_size", ("the result", shape))?;
    }
    // SAFETY: the array is new, so nothing else refers to it. Its elements are numbers, for which any bits
    // are valid, and every caller's `fill` writes all of them.
    let array = unsafe { PyArrayDyn::<T>::new(py, shape, false) };
    // SAFETY: as above.
    let out = unsafe { array.as_slice_mut() }?;
    detached(py, || fill(out))?;
    Ok(array)
}

/// Whether every value lies strictly between two bounds, and is `whole` if that is asked.
#[pyfunction(signature = (values, low, high, whole = false))]
pub fn lies_within(values: Bound<'_, PyAny>, low: f64, high: f64, whole: bool) -> PyResult<bool> {
    let Ok(array) = values.cast::<PyUntypedArray>() else {
        return values
            .extract()
            .map(|value: f64| low < value && value < high && !(whole && value.fract() != 0.0));
    };
    let table = table(array)?;
    let walk = table.broadcast(array.shape());
    let read = |start, out: &mut [f64]| walk.copy_to(0, start, out);
    let column = walk.as_column().unwrap_or_else(|| Column::computed(walk.count(), &read));
    let extent = detached(values.py(), || Ok(Extent::of(&column, whole)))?;
    Ok(!(extent.has_nan || extent.has_fraction) && low < extent.min && extent.max < high)
}

/// The length of a plain list or tuple.
fn length(value: &Bound<'_, PyAny>) -> Option<usize> {
    value
        .cast_exact::<PyList>()
        .map(|list| list.len())
        .or_else(|_| value.cast_exact::<PyTuple>().map(|tuple| tuple.len()))
        .ok()
}

/// Passes each item of a plain list or tuple to `write` with its place, if there are as many of both. Items are
/// borrowed, since under the stable ABI each change to a reference count is a call.
fn zip_items<'py, P>(
    items: &Bound<'py, PyAny>,
    places: impl ExactSizeIterator<Item = P>,
    write: impl Fn(P, &Bound<'py, PyAny>) -> Option<()>,
) -> Option<()> {
    (length(items)? == places.len()).then_some(())?;
    if let Ok(tuple) = items.cast_exact::<PyTuple>() {
        return places.zip(tuple.iter_borrowed()).try_for_each(|(place, item)| write(place, &item));
    }
    let write_at = |(index, place)| {
        // SAFETY: `items` is a list of this length, and it keeps each item alive. No other thread can change it
        // meanwhile, and `write` reads only plain lists, tuples and numbers, which runs no Python code.
        let item =
            unsafe { Borrowed::from_ptr_or_opt(items.py(), ffi::PyList_GetItem(items.as_ptr(), index)) };
        write(place, &*item?)
    };
    with_critical_section(items, || (0..).zip(places).try_for_each(write_at))
}

/// A list or tuple, or one of equally long ones, of nothing but floats or nothing but integers, as NumPy would
/// read it in several times as long. With `may_mix`, a mixture of those and of `None` becomes floats too.
#[pyfunction]
pub fn uniform_list<'py>(list: &Bound<'py, PyAny>, may_mix: bool) -> Option<Bound<'py, PyAny>> {
    fn gathered<'py, T: Element>(
        list: &Bound<'py, PyAny>,
        read: impl Fn(&Bound<'py, PyAny>) -> Option<T>,
    ) -> Option<Bound<'py, PyAny>> {
        let (count, first) = (length(list)?, list.get_item(0).ok()?);
        let width = length(&first);
        read(&if width.is_some() { first.get_item(0).ok()? } else { first })?;
        // One row repeated by reference can claim more cells than memory holds.
        width.is_none_or(|width| count * width < 1 << 27).then_some(())?;
        // NumPy's allocator asks for huge pages, which matters more than the reading.
        let shape: Vec<usize> = [count].into_iter().chain(width).collect();
        let array = PyArrayDyn::<T>::zeros(list.py(), &shape[..], false);
        let mut values = array.readwrite();
        let copy = |from: &Bound<'py, PyAny>, to: &mut [T]| {
            zip_items(from, to.iter_mut(), |value, item| read(item).map(|read| *value = read))
        };
        match (values.as_slice_mut().ok()?, width) {
            (to, None) => copy(list, to)?,
            (to, Some(width)) => zip_items(list, to.chunks_mut(width), |to, row| copy(row, to))?,
        }
        Some(array.into_any())
    }
    let integers = gathered(list, |item| item.cast_exact::<PyInt>().ok()?.extract::<i64>().ok());
    integers.or_else(|| {
        gathered(list, |item| match item.cast::<PyFloat>() {
            Ok(float) => Some(float.value()),
            Err(_) if !may_mix => None,
            Err(_) if item.is_none() => Some(f64::NAN),
            Err(_) => match item.cast_exact::<PyBool>() {
                Ok(flag) => Some(f64::from(flag.is_true())),
                Err(_) => item.cast_exact::<PyInt>().ok()?.extract().ok(),
            },
        })
    })
}
