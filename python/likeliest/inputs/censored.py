"""Observations that are only known to lie within bounds."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..errors import DataError
from .arrays import Array, as_numbers, as_vector, require


class Censored:
    """Rows that lie between inclusive bounds. Equal bounds are an exact value, and an infinite one is open.

    With ``data=`` in a fit, each argument may be a column's name.

    >>> rows = lk.Censored([2, 3, 5], [2, float("inf"), 6])
    >>> round(lk.fit(lk.Exponential(), rows).params["rate"], 3)
    0.191
    """

    def __init__(self, lower: Any, upper: Any) -> None:
        self._hold(_interval, lower, upper)

    @classmethod
    def right(cls, x: Any, *, censored: Any = None, observed: Any = None) -> Censored:
        """Censored rows are at least ``x``. Give either flag.

        >>> lifetimes = lk.Censored.right([5, 8, 12], observed=[True, True, False])
        >>> round(lk.fit(lk.Exponential(), lifetimes).params["rate"], 3)
        0.08
        """
        return cls._flagged(np.inf, x, censored, observed)

    @classmethod
    def left(cls, x: Any, *, censored: Any = None, observed: Any = None) -> Censored:
        """Censored rows are at most ``x``. Give either flag.

        >>> readings = lk.Censored.left([0.5, 0.9, 2.1], censored=[True, False, False])
        """
        return cls._flagged(-np.inf, x, censored, observed)

    @classmethod
    def _flagged(cls, far: float, x: Any, censored: Any, observed: Any) -> Censored:
        if (censored is None) == (observed is None):
            raise DataError("give exactly one of censored= and observed=")
        rows = cls.__new__(cls)
        rows._hold(_one_sided, x, observed if censored is None else censored, far, censored is None)
        return rows

    def _hold(self, build: Callable[..., tuple[Array, Array]], *arguments: Any) -> None:
        self._build, self._arguments = build, arguments
        self._bounds = None if any(isinstance(argument, str) for argument in arguments) else build(*arguments)

    def bounds(self, column: Callable[[str], Any]) -> tuple[Array, Array]:
        """The lower and upper bounds, with ``column`` to look up names."""
        return self._bounds or self._build(*(column(a) if isinstance(a, str) else a for a in self._arguments))

    def resolved(self, column: Callable[[str], Any]) -> Censored:
        """The same rows, with no names left to look up."""
        return self if self._bounds else Censored(*self.bounds(column))

    def __repr__(self) -> str:
        return "Censored({!r}, {!r})".format(*(self._bounds or self._arguments[:2]))


def _matched(first: Any, second: Any, names: tuple[str, str]) -> tuple[Array, Array]:
    a, b = as_numbers(first, names[0]), as_numbers(second, names[1])
    if not (a.ndim and b.ndim):
        shape = a.shape or b.shape or (1,)
        return np.broadcast_to(a, shape), np.broadcast_to(b, shape)
    if a.shape != b.shape:
        a, b = as_vector(a, names[0]), as_vector(b, names[1])
    if len(a) != len(b):
        raise DataError(f"{names[0]} has {len(a)} rows, but {names[1]} has {len(b)}")
    return a, b


def _interval(lower: Any, upper: Any) -> tuple[Array, Array]:
    low, high = _matched(lower, upper, ("lower", "upper"))
    require(~(low > high), low, "lower", "it must not be above upper")
    half_missing = np.isnan(low) != np.isnan(high)
    for name, bound in (("lower", low), ("upper", high)):
        require(~(half_missing & np.isnan(bound)), bound, name, "an open bound must be infinite")
    return low, high


def _one_sided(x: Any, flags: Any, far: float, flags_observed: bool) -> tuple[Array, Array]:
    name = "observed" if flags_observed else "censored"
    values, marks = _matched(x, flags, ("x", name))
    require((marks == 0) | (marks == 1), marks, name, "flags must be True or False, or 1 or 0")
    require(~np.isinf(values), values, "x", "it must be finite")
    # ±∞ by flag, and then a maximum or minimum: several times faster than a selection by random flags.
    other = np.subtract(marks, 0.5, dtype=np.float64)
    other *= -far if flags_observed else far
    return (
        (values, np.maximum(values, other, out=other))
        if far > 0
        else (np.minimum(values, other, out=other), values)
    )
