"""Families of positive numbers."""

import math
from typing import Any

import numpy as np

from .. import _likeliest as core
from ..inputs.arrays import Array, Floats
from .family import Family, choose
from .model import EMPTY, Slot
from .real import normal_entropy
from .univariate import formula


def gamma_entropy(shape: Any, scale: Any = 1.0, digammas: float = 0.0) -> Array:
    """A Gamma's entropy, less a multiple of ψ(shape)."""
    return core.closed_form("gamma_entropy", shape, scale, digammas)


class Gamma(Family):
    """The gamma distribution, given its ``rate``, its ``scale`` (1 / rate) or its ``mean`` (shape / rate).

    >>> print(lk.Gamma(2, rate=4).mean())
    0.5
    """

    def __init__(
        self, shape: Slot = EMPTY, *, rate: Slot = EMPTY, scale: Slot = EMPTY, mean: Slot = EMPTY
    ) -> None:
        name, slot = (
            ("rate", rate) if scale is mean is EMPTY else choose("Gamma", rate=rate, scale=scale, mean=mean)
        )
        self.__dict__["_variant"] = name
        self._fill({"shape": shape, name: slot})

    def _shape_and_scale(self) -> tuple[Any, Any]:
        shape, given = [np.float64(1), *self._values][-2:]
        return (
            shape,
            1 / given if self._variant == "rate" else given / shape if self._variant == "mean" else given,
        )

    def _quantile(self, q: Array, upper: bool) -> Any:
        shape, scale = self._shape_and_scale()
        return self._solved_quantile(q, upper, shape * scale, np.maximum(shape, 1) ** -0.5)

    def _sample(self, shape: tuple[int, ...], rng: np.random.Generator) -> Any:
        return rng.gamma(*self._shape_and_scale(), self._draws(shape))

    @formula
    def mean(self) -> Floats:
        return np.multiply(*self._shape_and_scale())

    @formula
    def var(self) -> Floats:
        shape, scale = self._shape_and_scale()
        return shape * scale**2

    @formula
    def mode(self) -> Floats:
        shape, scale = self._shape_and_scale()
        return np.maximum(shape - 1, 0) * scale

    @formula
    def entropy(self) -> Floats:
        return gamma_entropy(*self._shape_and_scale())


class Exponential(Gamma):
    """Waiting times, given their ``rate`` or their mean ``scale``.

    >>> lk.fit(lk.Exponential(), [1, 3]).dist
    Exponential(rate=0.5)
    """

    _is_by_hazard = True

    def __init__(self, *, rate: Slot = EMPTY, scale: Slot = EMPTY) -> None:
        name, slot = ("rate", rate) if scale is EMPTY else choose("Exponential", rate=rate, scale=scale)
        self.__dict__["_variant"] = name
        self._fill({name: slot})

    # Unlike the Gamma's, its quantiles have a closed form.
    _quantile, _sample = Family._quantile, Family._sample

    @formula
    def entropy(self) -> Floats:
        return 1 + np.log(self._shape_and_scale()[1])


class InverseGamma(Family):
    """The reciprocal of a ``Gamma(shape, rate=scale)``: the conjugate prior of a variance.

    >>> print(lk.InverseGamma(3, scale=4).mode())
    1.0
    """

    def __init__(self, shape: Slot = EMPTY, *, scale: Slot = EMPTY) -> None:
        self._fill({"shape": shape, "scale": scale})

    def _quantile(self, q: Array, upper: bool) -> Any:
        shape, scale = self._values
        return self._solved_quantile(q, upper, scale / shape, np.maximum(shape, 1) ** -0.5)

    def _sample(self, shape: tuple[int, ...], rng: np.random.Generator) -> Any:
        return self._values[1] / rng.standard_gamma(self._values[0], self._draws(shape))

    def _tail_orders(self) -> tuple[Any, Any]:
        return np.inf, self._values[0]

    @formula
    def mean(self) -> Floats:
        shape, scale = self._values
        return scale / np.maximum(shape - 1, 0)

    @formula
    def var(self) -> Floats:
        return self.mean() ** 2 / np.maximum(self._values[0] - 2, 0)

    @formula
    def mode(self) -> Floats:
        shape, scale = self._values
        return scale / (shape + 1)

    @formula
    def entropy(self) -> Floats:
        shape, scale = self._values
        return gamma_entropy(shape, scale, 2.0)


class LogNormal(Family):
    """The distribution whose logarithm is ``Normal(mu, sigma)``.

    >>> print(lk.LogNormal(0, 2).ppf(0.5))
    1.0
    """

    def __init__(self, mu: Slot = EMPTY, sigma: Slot = EMPTY) -> None:
        self._fill({"mu": mu, "sigma": sigma})

    @formula
    def mean(self) -> Floats:
        mu, sigma = self._values
        return np.exp(mu + sigma**2 / 2)

    @formula
    def var(self) -> Floats:
        return self.mean() ** 2 * np.expm1(self._values[1] ** 2)

    @formula
    def mode(self) -> Floats:
        mu, sigma = self._values
        return np.exp(mu - sigma**2)

    @formula
    def entropy(self) -> Floats:
        mu, sigma = self._values
        return normal_entropy(sigma) + mu


class Weibull(Family):
    """Lifetimes with ``sf(x) = exp(-(x / scale) ** shape)``.

    >>> print(round(lk.Weibull(shape=2, scale=10).logsf(20), 12))
    -4.0
    """

    _is_by_hazard = True

    def __init__(self, *, shape: Slot = EMPTY, scale: Slot = EMPTY) -> None:
        self._fill({"shape": shape, "scale": scale})

    def _shape_and_scale(self) -> list[Any]:
        return self._values

    @formula
    def mean(self) -> Floats:
        shape, scale = self._shape_and_scale()
        return core.closed_form("weibull_mean", shape, scale)

    @formula
    def var(self) -> Floats:
        # Mirrored, it is a GEV.
        shape, scale = self._shape_and_scale()
        return core.closed_form("gev_variance", scale / shape, -1 / shape)

    @formula
    def mode(self) -> Floats:
        shape, scale = self._shape_and_scale()
        return scale * np.maximum(1 - 1 / shape, 0) ** (1 / shape)

    @formula
    def entropy(self) -> Floats:
        shape, scale = self._shape_and_scale()
        return np.euler_gamma * (1 - 1 / shape) + np.log(scale / shape) + 1


class Rayleigh(Weibull):
    """The length of a pair of independent ``Normal(0, scale)`` values.

    >>> round(lk.fit(lk.Rayleigh(), [2, 14]).params["scale"] ** 2, 9)
    50.0
    """

    def __init__(self, scale: Slot = EMPTY) -> None:
        self._fill({"scale": scale})

    def _shape_and_scale(self) -> list[Any]:
        return [np.float64(2), math.sqrt(2) * self._values[0]]

    @formula
    def mean(self) -> Floats:
        return math.sqrt(math.pi / 2) * self._values[0]

    @formula
    def entropy(self) -> Floats:
        return np.log(self._values[0]) + (1 + (np.euler_gamma - math.log(2)) / 2)

    @formula
    def var(self) -> Floats:
        return (2 - math.pi / 2) * self._values[0] ** 2


class GeneralizedPareto(Family):
    """Excesses over a threshold, from zero. ``xi > 0`` is heavy-tailed, and ``xi = 0`` is exponential.

    >>> print(lk.GeneralizedPareto(scale=1, xi=0.5).mean())
    2.0
    """

    _is_by_hazard = True

    def __init__(self, *, scale: Slot = EMPTY, xi: Slot = EMPTY) -> None:
        self._fill({"scale": scale, "xi": xi})

    def _excess(self) -> tuple[Any, Any, Any]:
        """The threshold, and the scale and xi of the excess over it."""
        scale, xi = self._values
        return 0.0, scale, xi

    def _ends(self) -> tuple[Any, Any]:
        threshold, scale, xi = self._excess()
        return threshold, np.where(xi < 0, scale / np.where(xi < 0, -xi, 1), np.inf)

    def _tail_orders(self) -> tuple[Any, Any]:
        return np.inf, 1 / np.maximum(self._excess()[2], 1e-300)

    @formula
    def mean(self) -> Floats:
        threshold, scale, xi = self._excess()
        return threshold + scale / np.maximum(1 - xi, 0)

    @formula
    def var(self) -> Floats:
        _, scale, xi = self._excess()
        return (scale / (1 - xi)) ** 2 / np.maximum(1 - 2 * xi, 0)

    @formula
    def mode(self) -> Floats:
        threshold, scale, xi = self._excess()
        return threshold + np.where(xi < -1, -scale / xi, np.where(xi == -1, scale / 2, 0))

    @formula
    def entropy(self) -> Floats:
        _, scale, xi = self._excess()
        return np.log(scale) + xi + 1


class Pareto(GeneralizedPareto):
    """A power law with ``sf(x) = (scale / x) ** shape`` from ``scale`` on.

    >>> lk.fit(lk.Pareto(), [2, 3, 10]).params["scale"]
    2.0
    """

    def __init__(self, *, shape: Slot = EMPTY, scale: Slot = EMPTY) -> None:
        self._fill({"shape": shape, "scale": scale})

    def _excess(self) -> tuple[Any, Any, Any]:
        shape, scale = self._values
        return scale, scale / shape, 1 / shape


class Beta(Family):
    """Proportions between 0 and 1: the conjugate prior of a probability.

    >>> print(lk.Beta(2, 6).mean())
    0.25
    """

    def __init__(self, a: Slot = EMPTY, b: Slot = EMPTY) -> None:
        self._fill({"a": a, "b": b})

    def _quantile(self, q: Array, upper: bool) -> Any:
        a, b = self._values
        return self._solved_quantile(q, upper, a / (a + b), np.minimum(1 / a + 1 / b, 2) ** 0.5)

    def _sample(self, shape: tuple[int, ...], rng: np.random.Generator) -> Any:
        a, b = self._values
        return rng.beta(a, b, self._draws(shape))

    @formula
    def mean(self) -> Floats:
        a, b = self._values
        return a / (a + b)

    @formula
    def var(self) -> Floats:
        a, b = self._values
        return a / (a + b) * b / (a + b) / (a + b + 1)

    @formula
    def mode(self) -> Floats:
        a, b = self._values
        at_end = np.where((a == 1) & (b == 1), 0.5, a > b)
        return np.where((a > 1) & (b > 1), (a - 1) / (a + b - 2), at_end)

    @formula
    def entropy(self) -> Floats:
        a, b = self._values
        return gamma_entropy(a) + gamma_entropy(b) - gamma_entropy(a + b, digammas=-1.0)
