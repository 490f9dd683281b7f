"""The tails and quantiles of a mixture of built-in continuous families, through the core."""

import functools
from typing import Any

import numpy as np

from .. import _likeliest as core
from ..inputs.arrays import Array
from .discrete import Constant
from .family import Family
from .real import VonMises
from .univariate import Univariate

#: The shares of each component's tails whose quantiles guide the search.
_MARKS = np.r_[np.geomspace(1e-15, 0.01, 8), np.linspace(0.03, 0.5, 8)]


class Blend:
    def __init__(self, parts: list[tuple[float, Family]]) -> None:
        self._parts = [part for _, part in parts]
        self.kernel = core.Kernel.blend(
            [(part._form.kernel, part._compiled_theta, weight) for weight, part in parts]
        )

    @classmethod
    def of(cls, weights: Array, parts: list[Univariate]) -> Blend | None:
        def suits(part: Any) -> bool:
            is_family = isinstance(part, Family) and part._is_built_in and not isinstance(part, Constant)
            return is_family and not (part._is_discrete or part._shape)

        pairs: list[Any] = [pair for pair in zip(weights.tolist(), parts) if pair[0] > 0]
        return cls(pairs) if all(map(suits, parts)) else None

    def _tails(self, x: Array) -> tuple[Array, Array]:
        return self.kernel.log_probability("at_most", [x]), self.kernel.log_probability("above", [x])

    @functools.cached_property
    def _has_gap(self) -> bool:
        """Whether the density may vanish between two components, or repeat outside a component's turn."""
        lows, highs = np.transpose(sorted(tuple(map(float, part._ends())) for part in self._parts))
        is_circular = any(isinstance(part, VonMises) for part in self._parts)
        return is_circular or bool(np.any(lows[1:] > np.maximum.accumulate(highs)[:-1]))

    @functools.cached_property
    def _guide(self) -> tuple[Array, Array, float]:
        """Points with the logits of their cdf, and the width of the widest component."""
        marks = np.array([[part._quantile(_MARKS, upper) for upper in (False, True)] for part in self._parts])
        points = np.unique(marks[np.isfinite(marks)])
        logits = np.subtract(*self._tails(points))
        is_usable = np.isfinite(logits)
        return logits[is_usable], points[is_usable], float(np.max(marks[:, 1, -4] - marks[:, 0, -4]))

    def quantiles(self, q: Array, upper: bool) -> tuple[Array, Array]:
        """The quantiles by Newton's method, and which of them need a bisection instead: those that it missed,
        and those on a stretch so flat that the smallest solution may lie far off."""
        logits, points, width = self._guide
        if self._has_gap or not len(points):
            return np.empty(np.shape(q)), np.ones(np.shape(q), bool)
        start = np.interp(np.log((1 - q) / q if upper else q / (1 - q)), logits, points)
        found = self.kernel.quantiles(upper, [q, np.asarray(start), 0.0])
        (below, above), target = self._tails(found), np.log(np.minimum(q, 1 - q))
        is_met = np.abs(np.where((q > 0.5) != upper, above, below) - target) < 1e-13 * (10 - target)
        is_steep = self.kernel.log_probability("equal", [found]) - target > np.log(1e-4) - np.log(width)
        return found, np.asarray(~(is_met & is_steep))
