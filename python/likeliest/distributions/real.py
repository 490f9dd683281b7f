"""Families on the real line and on the circle."""

import functools
from typing import Any

import numpy as np

from .. import _likeliest as core
from ..errors import DataError
from ..inputs.arrays import Array, Floats, require
from .family import Family, choose
from .model import EMPTY, Slot
from .numerics import special
from .univariate import formula

_STANDARD_ENTROPY = 0.5 * np.log(2 * np.pi) + 0.5


def normal_entropy(sigma: Any) -> Any:
    return np.log(sigma) + _STANDARD_ENTROPY


class Symmetric(Family):
    """A location-scale family that is symmetric about its location."""

    def _placement(self) -> tuple[Any, Any]:
        *_, loc, scale = self._values
        return loc, scale

    def _location(self) -> float:
        return float(np.mean(self._placement()[0]))

    @formula
    def mean(self) -> Floats:
        return np.where(self._tail_orders()[0] > 1, self._placement()[0], np.nan)

    @formula
    def mode(self) -> Floats:
        return self._placement()[0]


class Normal(Symmetric):
    """The normal distribution, with standard deviation ``sigma`` or variance ``var``.

    >>> lk.fit(lk.Normal(), [1, 3]).dist
    Normal(mu=2.0, sigma=1.0)
    """

    def __init__(self, mu: Slot = EMPTY, sigma: Slot = EMPTY, *, var: Slot = EMPTY) -> None:
        if var is EMPTY:
            self._fill({"mu": mu, "sigma": sigma})
        else:
            self.__dict__["_variant"] = choose("Normal", sigma=sigma, var=var)[0]
            self._fill({"mu": mu, "var": var})

    def _placement(self) -> tuple[Any, Any]:
        mu, width = self._values
        return mu, np.sqrt(width) if self._variant else width

    def _ends(self) -> tuple[Any, Any]:
        mu, width = self._values
        return np.where(width == 0, mu, -np.inf), np.where(width == 0, mu, np.inf)

    @formula
    def var(self) -> Floats:
        return self._values[1] ** (1 if self._variant else 2)

    @formula
    def entropy(self) -> Floats:
        return normal_entropy(self._placement()[1])


STANDARD_NORMAL = Normal(0, 1)


class Laplace(Symmetric):
    """The double exponential. Its location's estimate is the median.

    >>> lk.fit(lk.Laplace(), [1, 2, 4, 9]).dist
    Laplace(loc=3.0, scale=2.5)
    """

    _has_cusp = True

    def __init__(self, loc: Slot = EMPTY, scale: Slot = EMPTY) -> None:
        self._fill({"loc": loc, "scale": scale})

    @formula
    def var(self) -> Floats:
        return 2 * self._values[1] ** 2

    @formula
    def entropy(self) -> Floats:
        return 1 + np.log(2 * self._values[1])


class Cauchy(Symmetric):
    """Student's t with one degree of freedom. It has no mean.

    >>> print(round(lk.Cauchy(0, 2).ppf(0.75), 12))
    2.0
    """

    def __init__(self, loc: Slot = EMPTY, scale: Slot = EMPTY) -> None:
        self._fill({"loc": loc, "scale": scale})

    def _tail_orders(self) -> tuple[Any, Any]:
        return 1.0, 1.0

    @formula
    def var(self) -> Floats:
        return np.nan

    @formula
    def entropy(self) -> Floats:
        return np.log(4 * np.pi * self._values[1])


class Logistic(Symmetric):
    """The distribution whose cdf is the logistic function.

    >>> print(lk.Logistic(3, 1).cdf(3))
    0.5
    """

    def __init__(self, loc: Slot = EMPTY, scale: Slot = EMPTY) -> None:
        self._fill({"loc": loc, "scale": scale})

    @formula
    def var(self) -> Floats:
        return (np.pi * self._values[1]) ** 2 / 3

    @formula
    def entropy(self) -> Floats:
        return np.log(self._values[1]) + 2


class StudentT(Symmetric):
    """Student's t. At ``df = inf`` it is the normal distribution.

    >>> lk.fit(lk.StudentT(), [1, 2, 3, 4, 5]).params["df"]
    inf
    """

    def __init__(self, df: Slot = EMPTY, loc: Slot = EMPTY, scale: Slot = EMPTY) -> None:
        self._fill({"df": df, "loc": loc, "scale": scale})

    @functools.cached_property
    def _compiled_standard(self) -> Any:
        return self._with_unchecked({"loc": 0.0, "scale": 1.0})

    def _quantile(self, q: Array, upper: bool) -> Any:
        _, loc, scale = self._compiled_theta
        return loc + scale * (self._compiled_standard._solved_quantile(q, upper, 0.0, 0.8) * (q != 0.5))

    def _sample(self, shape: tuple[int, ...], rng: np.random.Generator) -> Any:
        df, loc, scale = self._values
        return loc + scale * rng.standard_t(np.minimum(df, 1e30), self._draws(shape))

    def _tail_orders(self) -> tuple[Any, Any]:
        return self._values[0], self._values[0]

    @formula
    def var(self) -> Floats:
        df, _, scale = self._values
        return np.where(df > 2, scale**2 / (1 - 2 / df), np.where(df > 1, np.inf, np.nan))

    @formula
    def entropy(self) -> Floats:
        df, loc, _ = self._values
        gap = (df + 1) / 2 * (special().psi((df + 1) / 2) - special().psi(df / 2))
        return np.where(df < 1e4, gap, 0.5 + 0.75 / df + 0.25 / df**2) - self.logpdf(loc)


class GEV(Family):
    """The generalised extreme-value distribution of maxima. ``xi > 0`` is heavy-tailed; SciPy's ``c`` is
    ``-xi``.

    >>> print(lk.GEV(loc=0, scale=1, xi=-0.5).ppf(1))
    2.0
    """

    def __init__(self, *, loc: Slot = EMPTY, scale: Slot = EMPTY, xi: Slot = EMPTY) -> None:
        self._fill({"loc": loc, "scale": scale, "xi": xi})

    def _triple(self) -> list[Any]:
        return [*self._values, np.float64(0)][:3]

    def _ends(self) -> tuple[Any, Any]:
        loc, scale, xi = self._triple()
        end = loc - scale / np.where(xi == 0, 1, xi)
        return np.where(xi > 0, end, -np.inf), np.where(xi < 0, end, np.inf)

    def _tail_orders(self) -> tuple[Any, Any]:
        return np.inf, 1 / np.maximum(self._triple()[2], 1e-300)

    def mean(self) -> Floats:
        return core.closed_form("gev_mean", *self._triple())[()]

    @formula
    def var(self) -> Floats:
        return core.closed_form("gev_variance", *self._triple()[1:])

    @formula
    def mode(self) -> Floats:
        loc, scale, xi = self._triple()
        return loc + scale * np.where(xi == 0, 0, np.expm1(-xi * np.log1p(np.maximum(xi, -1))) / xi)

    @formula
    def entropy(self) -> Floats:
        _, scale, xi = self._triple()
        return np.log(scale) + np.euler_gamma * (1 + xi) + 1


class Gumbel(GEV):
    """The distribution of maxima that is a ``GEV`` with ``xi = 0``.

    >>> print(lk.Gumbel(5, 2).mode())
    5.0
    """

    def __init__(self, loc: Slot = EMPTY, scale: Slot = EMPTY) -> None:
        self._fill({"loc": loc, "scale": scale})

    @formula
    def mean(self) -> Floats:
        loc, scale = self._values
        return loc + np.euler_gamma * scale

    @formula
    def var(self) -> Floats:
        return np.pi**2 / 6 * self._values[1] ** 2


class Uniform(Family):
    """Uniform between two ends. Their estimates are the smallest and largest values.

    >>> lk.fit(lk.Uniform(), [3, 1, 4]).dist
    Uniform(low=1.0, high=4.0)
    """

    def __init__(self, low: Slot = EMPTY, high: Slot = EMPTY) -> None:
        self._fill({"low": low, "high": high})
        if low is not EMPTY:
            self._check_together()

    def _check_together(self) -> None:
        low, high = self._slots.values()
        if isinstance(low, float | np.ndarray) and isinstance(high, float | np.ndarray):
            require(low <= high, low, "Uniform's low", "it must not be above high")

    def _ends(self) -> tuple[Any, Any]:
        low, high = self._values
        return low, high

    @formula
    def mean(self) -> Floats:
        return sum(self._values) / 2

    def mode(self) -> Floats:
        return self.mean()

    @formula
    def var(self) -> Floats:
        return np.subtract(*self._values) ** 2 / 12

    @formula
    def entropy(self) -> Floats:
        return np.log(-np.subtract(*self._values))


class VonMises(Family):
    """Angles in radians. The density repeats; the cdf, quantiles, moments and samples are those of the turn
    from ``mu - pi`` to ``mu + pi``.

    >>> round(lk.fit(lk.VonMises(), [6.2, 0.1, 0.3]).params["mu"], 2)
    0.11
    """

    def __init__(self, mu: Slot = EMPTY, kappa: Slot = EMPTY) -> None:
        self._fill({"mu": mu, "kappa": kappa})

    def _prior_ends(self) -> tuple[Any, Any]:
        return -np.inf, np.inf

    def _check_censorable(self) -> None:
        raise DataError("VonMises cannot be censored or truncated: a circle has no ends")

    def _ends(self) -> tuple[Any, Any]:
        return self._values[0] - np.pi, self._values[0] + np.pi

    def _quantile(self, q: Array, upper: bool) -> Any:
        mu, kappa = self._compiled_theta
        centred = self._with_unchecked({"mu": 0.0})
        return mu + centred._solved_quantile(q, upper, 0.0, 0.8 / np.sqrt(2 + kappa)) * (q != 0.5)

    def _sample(self, shape: tuple[int, ...], rng: np.random.Generator) -> Any:
        mu, kappa = self._values
        return mu + rng.vonmises(0, kappa, self._draws(shape))

    def _location(self) -> float:
        return float(np.mean(self.mean()))

    @formula
    def mean(self) -> Floats:
        return self._values[0]

    def mode(self) -> Floats:
        return self.mean()

    @formula
    def entropy(self) -> Floats:
        return core.closed_form("von_mises_entropy", self._values[1])
