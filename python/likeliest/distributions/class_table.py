"""One family for each class and column of a matrix, with all their parameters in one array.

An object for each would cost far more than fitting a wide matrix.
"""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import _likeliest as core
from ..inputs.arrays import Array, for_core
from .family import Family
from .independent import Independent
from .model import Model
from .real import Normal


def is_matrix(x: Any) -> bool:
    return type(x) is np.ndarray and x.ndim == 2 and x.dtype.kind in "biuf" and x.shape[1] > 0


def as_gaussians(weights: Array, mu: Array, variance: Array, is_free: bool) -> core.Mixture:
    """Each class's Normals as one diagonal Gaussian, whose kernels take all the columns at once."""
    (count, width), slot = mu.shape, (is_free, None)
    members = [(code, count + 2 * width * code, (slot, slot)) for code in range(count)]
    group = core.Group.gaussians(list(range(width)), members, [False, False], "diag", 0.0)
    theta = np.concatenate([weights, np.hstack([mu, variance]).ravel()])
    return core.Mixture(count, (False, None), [group], theta, False)


class ClassTable:
    """``values`` is classes by columns by the parameters of ``family``'s kernel."""

    def __init__(self, family: Family, weights: Array, values: Array) -> None:
        self.family, self.weights, self.values = family, weights, values

    def __reduce__(self) -> tuple[Any, ...]:
        return ClassTable, (self.family, self.weights, self.values)

    @classmethod
    def of(cls, dists: Sequence[Any], weights: Array) -> ClassTable | None:
        """``None`` unless each has the same built-in family for every column of a matrix, in order."""
        keys = tuple(range(dists[0]._width()))
        if not all(
            type(dist) is Independent
            and dist._column_names in (None, keys)
            and tuple(dist._by_column()) == keys
            and {*map(type, dist._slots.values())} == {float}
            for dist in dists
        ):
            return None
        first, *_ = parts = [part for dist in dists for part in dist._by_column().values()]
        if not (isinstance(first, Family) and first._is_built_in):
            return None
        if any(type(part) is not type(first) or part._variant != first._variant for part in parts):
            return None
        values = [part._slots.get(name, 1.0) for part in parts for name in first._form.domains]
        return cls(first, weights, np.reshape(values, (len(dists), len(keys), -1)))

    def dists(self) -> tuple[Model, ...]:
        family = self.family
        places = {name: list(family._form.domains).index(name) for name in family._slots}

        def part(theta: list[float]) -> Any:
            return family._with_unchecked({name: theta[place] for name, place in places.items()})

        return tuple(Independent(dict(enumerate(map(part, own)))) for own in self.values.tolist())

    def holds_gaussians(self) -> bool:
        """Whether they are Normals whose variances are doubles, with no spread that of rounding."""
        if type(self.family) is not Normal or self.family._variant:
            return False
        mu, sigma = self.values[..., 0], self.values[..., 1]
        return core.lies_within(sigma, 1e-150, 1e150) and bool((sigma > 2e-15 * np.abs(mu)).all())

    @functools.cached_property
    def _mixture(self) -> core.Mixture:
        if self.holds_gaussians():
            return as_gaussians(self.weights, self.values[..., 0], self.values[..., 1] ** 2, False)
        (_, width, size), theta = self.values.shape, np.concatenate([self.weights, self.values.ravel()])
        return core.Mixture.of_columns(self.family._form.all_empty, width, [False] * size, theta, False)

    def evaluate(self, x: Array, output: str) -> Array | None:
        """As a ``Mixture`` of ``dists`` would; ``None`` for a matrix of another width."""
        if x.shape[1] != self.values.shape[1]:
            return None
        return self._mixture.predict(([for_core(x, "x")], None, None, True, None, None), output)
