"""Independent Normals for each class and column of a matrix, held as two arrays.

The core takes them as diagonal Gaussians. An object for each would cost far more than fitting a wide matrix.
"""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import _likeliest as core
from ..errors import Error
from ..inputs.arrays import Array, as_numbers
from .independent import Independent
from .model import Model
from .real import Normal

_BLANK = Normal()


def _compiled(weights: Array, mu: Array, variance: Array, is_free: bool) -> core.Mixture:
    (count, width), slot = mu.shape, (is_free, None)
    members = [(code, count + 2 * width * code, (slot, slot)) for code in range(count)]
    group = core.Group.gaussians(list(range(width)), members, [False, False], "diag", 0.0)
    theta = np.concatenate([weights, np.hstack([mu, variance]).ravel()])
    return core.Mixture(count, (False, None), [group], theta, False)


def is_matrix(x: Any) -> bool:
    return type(x) is np.ndarray and x.ndim == 2 and x.dtype.kind in "biuf" and x.shape[1] > 0


class NormalTable:
    def __init__(self, weights: Array, mu: Array, sigma: Array) -> None:
        self.weights, self.mu, self.sigma = weights, mu, sigma

    def __reduce__(self) -> tuple[Any, ...]:
        return NormalTable, (self.weights, self.mu, self.sigma)

    @staticmethod
    def suits(model: Model) -> bool:
        return type(model) is Independent and model.parts == _BLANK

    @classmethod
    def _if_ordinary(cls, weights: Array, mu: Array, sigma: Array) -> NormalTable | None:
        """Each variance must be a double, and no spread that of rounding."""
        is_ordinary = core.lies_within(sigma, 1e-150, 1e150) and (sigma > 2e-15 * np.abs(mu)).all()
        return cls(weights, mu, sigma) if is_ordinary else None

    @classmethod
    def fitted(
        cls, x: Array, codes: Array, row_weights: Array | None, weights: Array, settings: tuple[Any, ...]
    ) -> NormalTable | None:
        """``None`` if a cell is missing, or there is anything else that needs a closer look."""
        blank = np.ones((len(weights), x.shape[1]))
        data = [as_numbers(x, "x")], row_weights, str, False, codes, None
        try:
            theta, _ = _compiled(np.full_like(weights, 1 / len(weights)), blank, blank, True).fit_classes(
                data, settings
            )
        except Error:
            return None
        parts = theta[len(weights) :].reshape(len(weights), 2, -1)
        return cls._if_ordinary(weights, parts[:, 0], np.sqrt(parts[:, 1]))

    @classmethod
    def of(cls, dists: Sequence[Any], weights: Array) -> NormalTable | None:
        """``None`` unless each is a Normal for every column of a matrix, in order."""
        keys = tuple(range(dists[0]._width()))
        is_alike = all(
            type(dist) is Independent
            and dist._column_names in (None, keys)
            and tuple(dist._by_column()) == keys
            and all(type(part) is Normal and not part._variant for part in dist._by_column().values())
            and {*map(type, dist._slots.values())} == {float}
            for dist in dists
        )
        if not is_alike:
            return None
        values = np.array([list(dist._slots.values()) for dist in dists])
        return cls._if_ordinary(weights, values[:, ::2], values[:, 1::2])

    def dists(self) -> tuple[Model, ...]:
        return tuple(
            Independent(
                {
                    key: _BLANK._with_unchecked({"mu": mu, "sigma": sigma})
                    for key, (mu, sigma) in enumerate(zip(*pair))
                }
            )
            for pair in zip(self.mu.tolist(), self.sigma.tolist())
        )

    @functools.cached_property
    def _mixture(self) -> core.Mixture:
        return _compiled(self.weights, self.mu, self.sigma**2, False)

    def evaluate(self, x: Array, output: str) -> Array | None:
        """As a ``Mixture`` of ``dists`` would; ``None`` for a matrix of another width."""
        if x.shape[1] != self.mu.shape[1]:
            return None
        return self._mixture.predict(([as_numbers(x, "x")], None, None, True, None, None), output)
