"""pandas, Polars and Arrow, through narwhals. No other module knows about them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import DataError

_LIBRARIES = ("pandas", "polars", "pyarrow", "narwhals")


def is_foreign(value: Any) -> bool:
    """Whether ``value`` is a frame or a column of one of those libraries, or of a subclass."""
    return any(kind.__module__.partition(".")[0] in _LIBRARIES for kind in type(value).__mro__)


def _wrap(value: Any, name: str) -> Any:
    import narwhals as nw

    library = type(value).__module__.partition(".")[0]
    if library == "pyarrow" and hasattr(value, "__arrow_c_array__"):
        import pyarrow as pa  # type: ignore[import-untyped, import-not-found, unused-ignore]

        value = pa.table(value) if isinstance(value, pa.RecordBatch) else pa.chunked_array([value])
    elif library == "pandas" and not hasattr(value, "iloc"):
        import pandas as pd  # type: ignore[import-untyped, import-not-found, unused-ignore]

        value = pd.Series(value)
    try:
        return nw.from_native(value, eager_only=True, allow_series=True)
    except (TypeError, nw.exceptions.NarwhalsError) as error:
        raise DataError(f"{name} is a {type(value).__name__}, which cannot be read: {error}") from None


def columns(value: Any, name: str) -> dict[Any, Any] | None:
    """A frame's columns by name; ``None`` for a single column."""
    frame = _wrap(value, name)
    return (
        {column.name: column for column in frame.iter_columns()} if hasattr(frame, "iter_columns") else None
    )


def numbers(value: Any, name: str) -> NDArray[Any]:
    """A column as a vector or a frame as a matrix, with NaN for nulls. Text and dates are left for the caller
    to refuse."""
    import narwhals as nw

    series = _wrap(value, name)
    if hasattr(series, "iter_columns"):
        parts = [numbers(column, name) for column in series.iter_columns()]
        return np.stack(parts).T if parts else np.empty((0, 0))
    if series.dtype.is_numeric() or series.dtype == nw.Boolean:
        is_plain = (series.dtype.is_float() or series.dtype.is_integer()) and not series.null_count()
        array: NDArray[Any] = (series if is_plain else series.cast(nw.Float64)).to_numpy()
        return array
    return np.array(labels(series, name), dtype=object)


def labels(value: Any, name: str) -> list[Any]:
    """A column's values as Python objects, with ``None`` for nulls."""
    series = _wrap(value, name)
    values: list[Any] = series.to_list()
    for row in np.flatnonzero(series.is_null().to_numpy()):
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
