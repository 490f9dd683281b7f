"""Drop-in replacements for SciPy's ``logsumexp``, ``softmax`` and ``log_softmax``."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from . import _likeliest as core
from .errors import DataError
from .inputs.arrays import Array, Floats, as_numbers

Axis = int | tuple[int, ...] | None


def _axes(axis: Axis, array: Array) -> tuple[int, ...]:
    return tuple(range(array.ndim)) if axis is None else normalize_axis_tuple(axis, array.ndim)


def logsumexp(
    a: Any, axis: Axis = None, b: Any = None, keepdims: bool = False, return_sign: bool = False
) -> Floats:
    """``log(sum(b * exp(a)))`` over ``axis``, without overflow and without losing small terms.

    A negative sum gives NaN, unless ``return_sign`` asks for the log of its magnitude and its sign.

    >>> float(lk.logsumexp([0, -55]))
    1.2995814250075031e-24
    """
    if axis is None and b is None and not (keepdims or return_sign):
        total = core.logsumexp_all(a)
        if total is not None:
            return np.float64(total)
    values = as_numbers(a, "a")
    is_single = values.dtype == np.float32
    weights = None
    if b is not None:
        weights = as_numbers(b, "b")
        is_single = is_single and (weights.dtype == np.float32 or type(b) in (int, float))
        try:
            values, weights = np.broadcast_arrays(values, weights)
        except ValueError:
            raise DataError(
                f"b has shape {weights.shape}, but it must broadcast with a's {values.shape}"
            ) from None
    if values.ndim == 0:
        values, weights = values[None], None if weights is None else weights[None]
    axes = _axes(axis, values)
    result = core.logsumexp(values, weights, axes, return_sign)
    if is_single:
        result = result.astype(np.float32)
    if keepdims:
        result = np.expand_dims(result, axes)
    return (result[..., 0][()], result[..., 1][()]) if return_sign else result[()]


def _normalise(a: Any, axis: Axis, log: bool) -> Floats:
    values = as_numbers(a, "a")
    # The result is written row by row, so a column-major input is read as its transpose.
    if values.flags.f_contiguous and not values.flags.c_contiguous:
        return _normalise(values.T, tuple(values.ndim - 1 - i for i in _axes(axis, values)), log).T
    return core.softmax(values, _axes(axis, values), log)[()]


def softmax(a: Any, axis: Axis = None) -> Floats:
    """``exp(a)``, scaled to sum to one over ``axis``.

    >>> lk.softmax([1000, 1000])
    array([0.5, 0.5])
    """
    return _normalise(a, axis, log=False)


def log_softmax(a: Any, axis: Axis = None) -> Floats:
    """The log of ``softmax``, exact where that underflows.

    >>> lk.log_softmax([0, -1000])
    array([    0., -1000.])
    """
    return _normalise(a, axis, log=True)
