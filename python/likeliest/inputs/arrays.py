"""Numbers as users hold them, as arrays that the core reads in place."""

import operator
import reprlib
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _likeliest as core
from ..errors import DataError
from . import frames

type Array = NDArray[Any]
#: A float for scalar input and an array otherwise, as from a NumPy ufunc.
type Floats = Any

_FLOAT64 = np.dtype(np.float64)
_READABLE = (_FLOAT64, np.dtype(np.float32), np.dtype(np.int64))
_NARROW = (np.dtype(np.int32), np.dtype(np.uint8), np.dtype(np.bool_))
_NOT_NUMBERS = (str, bytes, complex, np.datetime64, np.timedelta64)
_NULLABLE = (float, np.floating, np.datetime64, np.timedelta64)


def as_numbers(value: Any, name: str) -> Array:
    """An aligned float64, float32 or int64 array, with NaN where a value is masked or null.

    Data that already have such a form are not copied.
    """
    if type(value) is not np.ndarray:
        value = unwrap(value, name, as_floats=True)
    if value.dtype is _FLOAT64 or value.dtype in _READABLE:
        return value if value.flags.aligned else value.copy()  # type: ignore[no-any-return]
    if value.dtype.kind in "biuf":
        return np.asarray(value, np.float32 if value.dtype.kind == "f" and value.itemsize < 8 else np.float64)
    if value.size == 0:
        return np.empty(value.shape)
    if value.dtype.kind in "OU":
        return _from_objects(value, name)
    hint = "; convert times to numbers in a unit of your choice" if value.dtype.kind in "mM" else ""
    raise DataError(
        f"{position(name, (0,) * value.ndim)} is {show(value.flat[0])}, but it must be a real number{hint}"
    )


def unwrap(value: Any, name: str, as_floats: bool = False) -> Array:
    """A plain NumPy array of any dtype. With ``as_floats``, a list of mixed numbers and nulls may lose their
    types."""
    if isinstance(value, np.ndarray):
        if type(value) is not np.ndarray and np.ma.is_masked(value):
            filler = np.array(np.nan if value.dtype.kind in "biuf" else None)
            return np.where(np.ma.getmaskarray(value), filler, np.asarray(value))
        return np.asarray(value)
    if type(value) in (list, tuple) and (numbers := core.uniform_list(value, as_floats)) is not None:
        return numbers
    if not isinstance(value, list | tuple | int | float):
        if frames.is_foreign(value):
            return frames.numbers(value, name)
        if hasattr(value, "detach"):
            # NumPy has no bfloat16, and a tensor that tracks gradients refuses to convert.
            value = value.detach()
            value = value.float() if value.is_floating_point() and value.element_size() < 4 else value
    try:
        array = np.asarray(value)
    except (ValueError, TypeError, RuntimeError) as error:
        raise DataError(f"{name} cannot be read as a rectangular array: {error}") from None
    # NumPy turns a list of numbers and text into text, which would hide the odd one out.
    return (
        np.array(value, dtype=object)
        if array.dtype.kind == "U" and isinstance(value, list | tuple)
        else array
    )


def is_missing(value: Any) -> bool:
    if value is None or (kind := type(value).__name__) in ("NAType", "NaTType"):
        return True
    if kind == "Decimal":
        return bool(value.is_nan())
    return isinstance(value, _NULLABLE) and bool(value != value)


def _spells_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def _text_error(values: Array, name: str) -> DataError:
    """One cell that is no number makes a CSV reader take its whole column as text."""
    texts = [(index, cell) for index, cell in np.ndenumerate(values) if isinstance(cell, str)]
    index, cell = next((pair for pair in texts if not _spells_number(pair[1])), texts[0])
    hint = "" if _spells_number(cell) else "; if it marks a missing value, tell that to the file's reader"
    return DataError(
        f"{position(name, index)} is {show(cell)}, but it must be a real number, and not text{hint}"
    )


def _from_objects(values: Array, name: str) -> Array:
    cells = values.ravel().tolist()
    if (numbers := core.uniform_list(cells, True)) is not None and numbers.ndim == 1:
        return numbers.reshape(values.shape)
    for place, value in enumerate(cells):
        if type(value) is float:
            continue
        try:
            if isinstance(value, _NOT_NUMBERS):
                raise TypeError
            cells[place] = np.nan if is_missing(value) else float(value)
        except TypeError, ValueError, OverflowError:
            if isinstance(value, str) and _spells_number(value):
                raise _text_error(values, name) from None
            index = tuple(map(int, np.unravel_index(place, values.shape)))
            raise DataError(
                f"{position(name, index)} is {show(value)}, but it must be a real number"
            ) from None
    return np.array(cells, float).reshape(values.shape)


def is_narrow(array: Array) -> bool:
    """Whether the core can read it in place, although NumPy's arithmetic on it could wrap around."""
    return array.dtype is not _FLOAT64 and array.dtype in _NARROW and array.flags.aligned


def for_core(array: Array, name: str) -> Array:
    """``as_numbers`` for an array that only the core will read."""
    return array if is_narrow(array) else as_numbers(array, name)


def as_vector(value: Any, name: str, hint: str = "") -> Array:
    """One value for each row. A matrix with a single column counts as that column."""
    if type(value) is np.ndarray and value.ndim == 1 and value.dtype is _FLOAT64 and value.flags.aligned:
        return value
    array = as_numbers(value, name)
    if array.ndim == 1:
        return array
    if array.ndim == 0 or array.shape[1:] == (1,):
        return array.reshape(-1)
    raise DataError(f"{name} has shape {array.shape}, but it must hold one value for each row{hint}")


def show(value: Any) -> str:
    return reprlib.repr(
        value.item() if isinstance(value, np.generic) and value.dtype.kind not in "mM" else value
    )


def suggestion(wanted: Any, choices: Iterable[Any]) -> str:
    """A hint at the choices that are spelt most like ``wanted``; empty if none is."""
    from difflib import get_close_matches

    near = get_close_matches(str(wanted), [str(choice) for choice in choices])
    return f"did you mean {' or '.join(map(repr, near))}?" if near else ""


def position(name: str, index: tuple[int, ...]) -> str:
    return f"{name}[{', '.join(map(str, index))}]" if index else name


def require(is_fine: Any, values: Any, name: str, requirement: str) -> None:
    """Raise a ``DataError`` about the first of ``values`` that is not fine."""
    if is_fine is True or np.asarray(is_fine).all():
        return
    index = tuple(int(i) for i in np.argwhere(~np.asarray(is_fine))[0])
    value = np.broadcast_to(values, np.shape(is_fine))[index]
    raise DataError(f"{position(name, index if np.ndim(values) else ())} is {show(value)}, but {requirement}")


def whole_number(value: Any, name: str, least: int, most: int = 2**62) -> int:
    if type(value) is int and least <= value <= most:
        return value
    try:
        if least <= operator.index(value) <= most and not isinstance(value, bool):
            return int(value)
    except TypeError:
        pass
    span = f"of at least {least}" if most == 2**62 else f"from {least} to {most}"
    raise DataError(f"{name} is {show(value)}, but it must be a whole number {span}")


def one_of(value: Any, name: str, choices: tuple[str, ...]) -> str:
    if isinstance(value, str) and value in choices:
        return value
    raise DataError(f"{name} is {show(value)}, but it must be one of {', '.join(map(repr, choices))}")
