"""pandas, Polars and Arrow, through narwhals. No other module knows about them."""

import contextlib
import functools
import importlib.util
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import DataError

_LIBRARIES = ("pandas", "polars", "pyarrow", "narwhals")
_COLUMNS = ("pandas.Series", "polars.Series", "narwhals.Series")
_FEW_ROWS = 300
_PLAIN_TYPES = ("Float64", "Float32", "Int64", "Int32")


def is_foreign(value: Any) -> bool:
    """Whether ``value`` is a frame or a column of one of those libraries, or of a subclass."""
    return _is_foreign_type(type(value))  # type: ignore[arg-type]


@functools.lru_cache(256)
def _is_foreign_type(kind: type) -> bool:
    is_scalar = not (hasattr(kind, "__len__") or kind.__name__ == "LazyFrame")
    return not is_scalar and any(base.__module__.partition(".")[0] in _LIBRARIES for base in kind.__mro__)


@functools.lru_cache(256)
def _role(kind: type) -> str:
    """A type as library and name, such as ``"polars.Series"``."""
    return f"{kind.__module__.partition('.')[0]}.{kind.__name__}"


def _own_array(value: Any) -> NDArray[Any] | None:
    """The numbers of a column that already holds them as NumPy would. Wrapping it costs more than a small
    fit."""
    role = _role(type(value))  # type: ignore[arg-type]
    if role == "polars.Series":
        is_plain = type(value.dtype).__name__ in _PLAIN_TYPES and not value.has_nulls()
        return value.to_numpy() if is_plain else None
    if role == "pandas.Series":
        return (
            value.to_numpy() if isinstance(dtype := value.dtype, np.dtype) and dtype.kind in "iuf" else None
        )
    return _own_array(value.to_native()) if role == "narwhals.Series" else None


def _wrap(value: Any, name: str) -> Any:
    import narwhals as nw

    library = type(value).__module__.partition(".")[0]
    if library == "pyarrow" and hasattr(value, "__arrow_c_array__"):
        import pyarrow as pa  # type: ignore[import-untyped, import-not-found, unused-ignore]

        value = pa.table(value) if isinstance(value, pa.RecordBatch) else pa.chunked_array([value])
    elif library == "pandas" and not hasattr(value, "iloc"):
        import pandas as pd  # type: ignore[import-untyped, import-not-found, unused-ignore]

        value = value.to_frame(index=False) if isinstance(value, pd.MultiIndex) else pd.Series(value)
    if type(value).__name__ == "LazyFrame":
        raise DataError(f"{name} is a LazyFrame; call .collect(), or give its batches to lk.Chunks")
    try:
        return nw.from_native(value, eager_only=True, allow_series=True)
    except (TypeError, nw.exceptions.NarwhalsError) as error:
        raise DataError(f"{name} is a {type(value).__name__}, which cannot be read: {error}") from None


def columns(value: Any, name: str) -> dict[Any, Any] | None:
    """A frame's columns by name; ``None`` for a single column."""
    if _role(type(value)) in _COLUMNS:  # type: ignore[arg-type]
        return None
    frame = _wrap(value, name)
    return (
        {column.name: column for column in frame.iter_columns()} if hasattr(frame, "iter_columns") else None
    )


def float_columns(value: Any) -> dict[Any, NDArray[Any]] | None:
    """The columns of a small pandas or Polars frame that holds only floats, as the core reads them. Wrapping
    them costs more than a small fit."""
    role = _role(type(value))  # type: ignore[arg-type]
    if role not in ("pandas.DataFrame", "polars.DataFrame") or math.prod(value.shape) > 10**6:
        return None
    if role == "polars.DataFrame":
        is_plain = {type(kind).__name__ for kind in value.dtypes} <= {"Float64", "Float32"}
        found = dict(zip(value.columns, [own.to_numpy() for own in value.get_columns()])) if is_plain else {}
    else:
        is_plain = set(value.dtypes.values) in ({np.dtype(np.float64)}, {np.dtype(np.float32)})
        found = dict(zip(value.columns.tolist(), value.to_numpy().T)) if is_plain else {}
    is_readable = len(found) == value.shape[1] and all(own.flags.aligned for own in found.values())
    return found if is_readable else None


def _is_numpys(dtype: Any) -> bool:
    return bool(dtype.is_float() or (dtype.is_integer() and "128" not in str(dtype)))


def numbers(value: Any, name: str) -> NDArray[Any]:
    """A column as a vector or a frame as a matrix, with NaN for nulls. Text and dates are left for the caller
    to refuse."""
    if (own := _own_array(value)) is not None:
        return own
    if _role(type(value)) == "pandas.Series" and value.dtype == np.dtype(object):  # type: ignore[arg-type]
        return np.asarray(value.to_numpy())
    import narwhals as nw

    series = _wrap(value, name)
    if hasattr(series, "iter_columns"):
        parts = [numbers(column, name) for column in series.iter_columns()]
        return np.stack(parts).T if parts else np.empty((0, 0))
    if series.dtype.is_numeric() or series.dtype == nw.Boolean:
        is_plain = _is_numpys(series.dtype) and not series.null_count()
        array: NDArray[Any] = (series if is_plain else series.cast(nw.Float64)).to_numpy()
        return array
    return np.array(_objects(series, name), dtype=object)


def labels(value: Any, name: str) -> list[Any]:
    """A column's values as Python objects, with ``None`` for nulls. Those that would merge are refused."""
    if (ticks := _nanoseconds(value)) is not None and (ticks % 1000).any():
        raise DataError(
            f"{name} holds times finer than a microsecond, which Python's own cannot tell apart; "
            "round them, or cast them to integers"
        )
    return _objects(value, name)


def _arrow_type(native: Any) -> str:
    """The name of a column's type in Arrow, if Arrow holds it."""
    if hasattr(native, "dtype"):
        return str(getattr(native.dtype, "pyarrow_dtype", ""))
    return str(getattr(native, "type", ""))


def _nanoseconds(value: Any) -> Any:
    """The ticks of a column of times that its library would cut to microseconds."""
    native = value.to_native() if _role(type(value)) == "narwhals.Series" else value  # type: ignore[arg-type]
    if _role(type(native)) == "polars.Series":  # type: ignore[arg-type]
        is_fine = type(native.dtype).__name__ == "Time" or getattr(native.dtype, "time_unit", None) == "ns"
        return native.to_physical().drop_nulls().to_numpy() if is_fine else None
    if _arrow_type(native) != "time64[ns]":
        return None
    import pyarrow as pa

    return pa.chunked_array(_wrap(native, "x").to_native()).cast("int64").drop_null().to_numpy()


def _objects(value: Any, name: str) -> list[Any]:
    role = _role(type(value))  # type: ignore[arg-type]
    series = value if role in _COLUMNS else _wrap(value, name)
    values: list[Any] = series.to_list()
    if role != "polars.Series":
        for row in np.flatnonzero(
            series.array.isna() if role == "pandas.Series" else series.is_null().to_numpy()
        ):
            values[row] = None
    return values


def as_row(value: Any, names: tuple[Any, ...]) -> dict[Any, list[Any]] | None:
    """One row of a pandas frame, which is a Series indexed by the columns' names, as columns."""
    is_row = (
        getattr(value, "ndim", 0) == 1
        and hasattr(value, "iloc")
        and all(isinstance(name, str) and name in value.index for name in names)
    )
    return {name: [value[name]] for name in names} if is_row else None


def library(value: Any) -> str | None:
    """The library of a frame or a column."""
    if not is_foreign(value):
        return None
    if (own := type(value).__module__.partition(".")[0]) in _LIBRARIES[:3] and type(value).__name__ in (
        "Series",
        "DataFrame",
    ):
        return own
    name: str = _wrap(value, "data").implementation.to_native_namespace().__name__
    return name


def named_columns(value: Any, name: str) -> dict[Any, Any]:
    """A frame's columns, or a column under its own name."""
    found = columns(value, name)
    if found is not None:
        return found
    series = _wrap(value, name)
    return {series.name or "key": series}


def plain_keys(series: Any) -> NDArray[Any] | None:
    """A column as an array of numbers or times, if that loses nothing."""
    import narwhals as nw

    dtype = series.dtype
    if dtype == nw.Date or (dtype == nw.Datetime and not dtype.time_zone):
        return np.asarray(series.to_numpy())
    is_plain = dtype.is_float() or (_is_numpys(dtype) and not series.null_count())
    return numbers(series, "by") if is_plain else None


def keys(series: Any) -> NDArray[Any]:
    """A column as an array: of its own type if it has one in NumPy, and otherwise of objects."""
    array = plain_keys(series)
    return np.fromiter(labels(series, "by"), object) if array is None else array


def texts(series: Any) -> tuple[Any, NDArray[Any]] | None:
    """A column of text with its nulls left empty, and which those are. The text is an array of objects or,
    where the library can join it, bytes with a zero between each two. ``None`` for any other column."""
    import narwhals as nw

    if series.dtype != nw.String or not len(series):
        return None
    nulls, native = series.is_null().to_numpy(), series.to_native()
    if series.implementation.is_polars():
        return native.fill_null("").str.join("\0").cast(bytes).item(), nulls
    if series.implementation.is_pandas() and getattr(native.dtype, "storage", None) != "pyarrow":
        return np.where(nulls, "", native.to_numpy(object)), nulls
    import pyarrow as pa
    import pyarrow.compute as pc  # type: ignore[import-untyped, import-not-found, unused-ignore]

    cells = pa.chunked_array(native).cast(pa.large_string()).fill_null("").combine_chunks()
    whole = pa.LargeListArray.from_arrays([0, len(cells)], cells)
    return pc.binary_join(whole, pa.scalar("\0", cells.type))[0].as_buffer().to_pybytes(), nulls


def codes(column: Any, name: str) -> NDArray[Any] | None:
    """A new array of integers, of which two are equal only if their cells are. ``None`` where reading the
    cells one by one is as fast, or the only way."""
    if len(column) <= _FEW_ROWS:
        return None
    import narwhals as nw

    series = _decoded(_wrap(column, name))
    native = series.to_native()
    if series.dtype.is_nested() or series.dtype in (nw.Object, nw.Unknown):
        return None
    if series.implementation.is_pandas():
        # On Python's strings, pandas stops comparing at a zero character.
        if native.dtype == np.dtype(object) or getattr(native.dtype, "storage", None) == "python":
            return None
        found = native.array.codes if hasattr(native.array, "codes") else native.factorize()[0]
    elif series.implementation.is_polars():
        if series.dtype in (nw.Categorical, nw.Enum):
            found = native.to_physical().cast(int).fill_null(-1).to_numpy()
        else:
            found = (
                series.alias("key")
                .to_frame()
                .with_row_index("row")
                .select(nw.col("row").min().over("key"))["row"]
                .to_numpy()
            )
    else:
        found = native.dictionary_encode().combine_chunks().indices.cast("int64").fill_null(-1).to_numpy()
    return np.array(found, np.int64)


def _typed(cells: list[Any], library: Any) -> Any:
    """A Polars or Arrow column, which has one type: text if no other holds all the cells."""
    import narwhals as nw

    kinds = {
        next((kind for kind in (str, float) if issubclass(own, kind)), own) for own in set(map(type, cells))
    } - {type(None)}
    if kinds == {int, float} and all(abs(cell) <= 2**53 for cell in cells if type(cell) is int):
        return [None if cell is None else float(cell) for cell in cells]
    if len(kinds) < 2:
        with contextlib.suppress(TypeError, ValueError, OverflowError):
            return nw.new_series("", cells, backend=library).to_native()
    # 1 and "1" must stay apart.
    text = str if len({str(cell) for cell in cells}) == len({repr(cell) for cell in cells}) else repr
    return [None if cell is None else text(cell) for cell in cells]


def build(columns: dict[Any, Any], library: str | None, like: Any = None) -> Any:
    """A frame of arrays and columns: by default of the first library that is installed. It takes the index of
    a pandas frame ``like``."""
    import narwhals as nw

    library = library or next((name for name in _LIBRARIES[:3] if importlib.util.find_spec(name)), None)
    if library is None:
        raise ImportError("a frame needs pandas, Polars or PyArrow: pip install pandas")

    def column(values: Any) -> Any:
        if not isinstance(values, np.ndarray):
            values = values if values.implementation.value == library else keys(values)
        if not isinstance(values, np.ndarray):
            return values.to_native().array if library == "pandas" else values.to_native()
        if values.dtype.kind in "mM":
            # No library takes a multiple of a unit, such as 10 s.
            values = values.astype(f"{values.dtype.kind}8[{np.datetime_data(values.dtype)[0]}]", copy=False)
        if values.dtype.kind in "mM" and library != "pandas" and values.dtype != np.dtype("M8[D]"):
            # Polars and Arrow have no coarser unit in common.
            return values.astype(np.promote_types(values.dtype, f"{values.dtype.kind}8[ms]"))
        if values.dtype.kind != "O":
            return values
        cells = values.tolist()
        if library != "pandas":
            return _typed(cells, library)
        # From a list, pandas would round integers beside a null to floats.
        return values if set(map(type, cells)) == {int, type(None)} else cells

    native = {name if library == "pandas" else str(name): column(values) for name, values in columns.items()}
    if library == "pandas":
        return importlib.import_module(library).DataFrame(native, index=getattr(like, "index", None))
    return nw.from_dict(native, backend=library).to_native()  # type: ignore[arg-type]


def take(value: Any, positions: NDArray[Any]) -> Any:
    wrapped = _wrap(value, "x")
    return (wrapped if hasattr(wrapped, "iter_columns") else _decoded(wrapped))[positions]


def _decoded(series: Any) -> Any:
    """Arrow takes no rows from views, from runs, or from dictionaries that it cannot unify."""
    native = series.to_native()
    kind = _arrow_type(native)
    if not kind.startswith(("string_view", "binary_view", "run_end", "dictionary")):
        return series
    import pyarrow as pa

    cells = pa.chunked_array(native)
    if kind.startswith("dictionary") and (
        cells.num_chunks < 2 or not ("view" in kind or any(own.dictionary.null_count for own in cells.chunks))
    ):
        return series
    return _wrap(cells.cast(pa.large_string()) if kind == "string_view" else pa.array(cells.to_pylist()), "x")


def measurements(value: Any, name: str) -> NDArray[Any] | None:
    """A column as numbers, with times in seconds since 1970; ``None`` if it holds labels."""
    if (own := _own_array(value)) is not None:
        return own
    import narwhals as nw

    series = _wrap(value, name)
    if series.dtype.is_numeric() or series.dtype == nw.Boolean:
        return numbers(series, name)
    is_fine = getattr(series.dtype, "time_unit", None) == "ns"
    if series.dtype == nw.Duration:
        ticks = series.dt.total_nanoseconds() if is_fine else series.dt.total_microseconds()
    elif series.dtype in (nw.Date, nw.Datetime):
        ticks = series.dt.timestamp("ns" if is_fine else "us")
    else:
        return None
    return np.asarray(numbers(ticks, name) / (1e9 if is_fine else 1e6))
