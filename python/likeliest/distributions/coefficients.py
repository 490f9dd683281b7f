"""A ``Linear`` slot's values and priors, in the form that the core takes."""

import functools
from typing import Any

import numpy as np

from .. import _likeliest as core
from ..errors import DataError
from ..inputs.arrays import Array, require
from .model import EMPTY, Model, Slot, Values
from .priors import compile_prior
from .real import Laplace, Normal
from .univariate import Univariate

FLAT = ("flat", (), ())


def packed(values: Values, name: str, width: int, classes: int) -> Array:
    """Each class's ``width`` coefficients and then its intercept."""
    coef, intercept = np.asarray(values[f"{name}.coef"] if width else 0.0), values[f"{name}.intercept"]
    if coef.shape not in ((), (width,), (width, 1), (width, classes)):
        raise DataError(
            f"{name}.coef has shape {coef.shape}, but data gives {width} predictors"
            + f" for {classes} classes" * (classes > 1)
            + "; one row is a matrix of shape (1, columns)" * (width == 1)
        )
    if np.shape(intercept) not in ((), (1,), (classes,)):
        raise DataError(f"{name}.intercept has shape {np.shape(intercept)}, but its size must be {classes}")
    raw = np.empty((classes, width + 1))
    raw[:, :-1], raw[:, -1] = coef.T, intercept
    return raw.ravel()


@functools.lru_cache(16)
def _plain_regression(outputs: int, columns: int) -> core.Regression:
    return core.Regression(None, outputs, [(0, range(columns), [], FLAT, FLAT, None)])


def affine(rows: Array, matrix: Array, shift: Any) -> Array:
    """``rows @ matrix.T + shift``, in one pass."""
    raw = np.empty((len(matrix), matrix.shape[1] + 1))
    raw[:, :-1], raw[:, -1] = matrix, shift
    return _plain_regression(*matrix.shape).predict([rows], len(rows), raw.ravel())


def _each(value: Any, count: int, name: str) -> list[float]:
    """One value, or one for each of ``count`` coefficients. For classes, it must be the same in each."""
    if type(value) is float:
        return [value]
    values = np.asarray(value)
    if values.ndim == 2 or (count == 1 and name.endswith("intercept")):
        values = values.reshape(len(values) if values.ndim == 2 else 1, -1)
        require(values == values[:, :1], values, name, "it must be the same for every class")
        values = values[:, 0]
    if values.shape not in ((), (1,), (count,)):
        raise DataError(f"{name} has shape {np.shape(value)}, but there are {count} coefficients")
    return list(map(float, values.ravel()))


def terms(slot: Slot, count: int, name: str) -> Any:
    """What is known about ``count`` coefficients."""
    if slot is EMPTY or not count:
        return FLAT
    if not isinstance(slot, Model):
        return "known", _each(slot, count, name), ()
    prior: Any = slot
    if type(slot) in (Normal, Laplace):
        centre, scale = slot._slots.values()
        scale = scale**0.5 if prior._variant else scale
        require(scale > 0, scale, f"the scale of the prior on {name}", "it must be above 0")
        return type(slot).__name__.lower(), *(
            _each(value, count, f"the prior on {name}") for value in (centre, scale)
        )
    members = [prior]
    if prior._shape:
        arrays = {
            key: np.broadcast_to(_each(value, count, f"the prior on {name}"), count)
            for key, value in prior.params.items()
            if np.ndim(value) and key != "weights"
        }
        members = [
            prior._with({key: value[index] for key, value in arrays.items()}) for index in range(count)
        ]
    if any(term.source._has_cusp for term in members[0]._prior_terms()):
        raise DataError(f"the prior on {name} is {slot!r}, but it must be smooth, or a plain Laplace")
    return [compile_prior(member, -np.inf, np.inf, name) for member in members]


def check_centred(slot: Slot, name: str) -> None:
    """A softmax ignores whatever is added to every class."""
    if isinstance(slot, Univariate):
        if not np.allclose(slot.cdf(0.0), 0.5, rtol=0, atol=1e-12):
            raise DataError(
                f"the prior on {name} is {slot!r}, but its median must be 0: a centre that every class "
                "shares cancels in the softmax"
            )
    elif slot is not EMPTY:
        require(
            slot == 0,
            slot,
            name,
            "a known value must be 0: one that every class shares cancels in the softmax",
        )
