"""Families of counts, and the point mass."""

import functools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from .. import _likeliest as core
from ..errors import DataError
from ..inputs.arrays import Array, Floats, require, show
from .family import Family
from .model import EMPTY, Slot
from .numerics import special
from .univariate import PriorTerm, countable, formula

_MOST_SUMMED_TRIALS = 10**7


def check_trials(n: Slot, family: str) -> None:
    if n is EMPTY:
        raise DataError(f"{family}'s n is never estimated, so it must be given")
    if not (isinstance(n, str) or core.lies_within(n, -np.inf, np.inf, True)):
        require(n % 1 == 0, n, f"{family}'s n", "it must be a whole number")


class Counts(Family):
    """A family of whole numbers."""

    #: Whether its tails are dependable only while doubles can count up to its mean.
    _needs_small_mean = True

    def _drawn(self, shape: tuple[int, ...], rng: np.random.Generator) -> Any:
        """Draws that need no table."""
        raise NotImplementedError

    def _sample(self, shape: tuple[int, ...], rng: np.random.Generator) -> Any:
        if not self._shape and self._has_short_table(size := math.prod(shape)):
            draws = self._tabulated_quantile(self._shares(shape, rng), False, most=size)
            if draws is not None:
                return draws.astype(np.int64)
        return self._drawn(shape, rng)

    @functools.cached_property
    def _compiled_mean(self) -> Floats:
        return self.mean()

    def _quantile(self, q: Array, upper: bool) -> Any:
        if self._needs_small_mean:
            countable(self._compiled_mean, "the mean")
        return super()._quantile(q, upper)

    def _has_short_table(self, size: int) -> bool:
        """Whether the table of tails is likely to cost less than this many draws."""
        return size >= 2048 and self.mean() + 10 * np.sqrt(self.var()) < size / 64


class Trials(Counts):
    """Counts in trials that each succeed with probability ``p``."""

    def _outcomes(self, x: Array) -> tuple[Any, Any]:
        """The successes and the failures."""
        raise NotImplementedError

    def _lost_logits(self) -> Array | None:
        """A regression's logits, if some ``p`` has underflowed, or lost the digits of 1 − p."""
        logits: Array | None = vars(self).get("_compiled_logits")
        return None if logits is None or core.lies_within(logits, -700, 8) else logits

    def _log_probability(self, event: str, *x: Any) -> Array:
        if event != "equal" or (logits := self._lost_logits()) is None:
            return super()._log_probability(event, *x)
        p = np.clip(self._slots["p"], 1e-305, 1 - 2**-53)
        logs: Array = self._with_unchecked({"p": p})._log_probability(event, *x)
        with np.errstate(all="ignore"):
            hits, misses = self._outcomes(*x)
            # The log of the number of orders, which is exactly zero if all the trials end alike.
            orders = np.where(hits * misses != 0, logs - hits * np.log(p) - misses * np.log1p(-p), 0)
            exact = orders - hits * np.logaddexp(0, -logits) - misses * np.logaddexp(0, logits)
            is_lost = ((logits > 8) | (logits < -700)) & np.isfinite(logs)
            return np.asarray(np.where(is_lost, exact, logs))

    def _probability(self, event: str, x: Array) -> Array:
        if event == "equal" and self._lost_logits() is not None:
            return np.asarray(np.exp(self._log_probability(event, x)))
        return super()._probability(event, x)


class Binomial(Trials):
    """The successes in ``n`` trials. ``n`` is never estimated, and may differ by row.

    >>> lk.fit(lk.Binomial(10), [7]).params["p"]
    0.7
    """

    def __init__(self, n: Slot = EMPTY, p: Slot = EMPTY) -> None:
        self._fill({"n": n, "p": p})
        self._check_together()

    def _check_together(self) -> None:
        check_trials(self._slots.get("n", 1), self._name)

    def _trials(self) -> tuple[Any, Any]:
        n, p = [np.float64(1), *self._values][-2:]
        return n, p

    def _outcomes(self, x: Array) -> tuple[Any, Any]:
        return x, self._trials()[0] - x

    def _ends(self) -> tuple[Any, Any]:
        n, p = self._trials()
        return np.where(p == 1, n, 0.0), np.where(p == 0, 0.0, n)

    def _span(self, share: float) -> tuple[Any, Any]:
        n, p = self._trials()
        n = n + 0 * p
        return (0 * n, n) if n.max(initial=0) <= 64 else super()._span(share)

    def _drawn(self, shape: tuple[int, ...], rng: np.random.Generator) -> Any:
        n, p = self._trials()
        return rng.binomial(countable(n, "n").astype(np.int64), p, self._draws(shape))

    @formula
    def mean(self) -> Floats:
        return np.multiply(*self._trials())

    @formula
    def var(self) -> Floats:
        n, p = self._trials()
        return n * p * (1 - p)

    @formula
    def mode(self) -> Floats:
        n, p = self._trials()
        return np.maximum(np.ceil((n + 1) * p) - 1, 0)


class Bernoulli(Binomial):
    """One trial that gives 1 with probability ``p``.

    >>> round(lk.fit(lk.Bernoulli(p=lk.Beta(2, 2)), [1, 1, 1]).params["p"], 9)
    0.8
    """

    def __init__(self, p: Slot = EMPTY) -> None:
        self._fill({"p": p})

    def entropy(self) -> Floats:
        return core.closed_form("bernoulli_entropy", *self._compiled_theta)[()]


class BetaBinomial(Counts):
    """A ``Binomial`` whose ``p`` is drawn from ``Beta(a, b)`` for each row.

    >>> print(round(lk.BetaBinomial(4, 1, 1).pdf(2), 12))
    0.2
    """

    def __init__(self, n: Slot = EMPTY, a: Slot = EMPTY, b: Slot = EMPTY) -> None:
        self._fill({"n": n, "a": a, "b": b})
        self._check_together()

    def _check_together(self) -> None:
        check_trials(self._slots["n"], "BetaBinomial")

    def _log_probability(self, event: str, *x: Any) -> Array:
        if event != "equal":
            self._check_censorable()
        return super()._log_probability(event, *x)

    def _probability(self, event: str, x: Array) -> Array:
        if event != "equal":
            self._check_censorable()
        return super()._probability(event, x)

    def _has_short_table(self, size: int) -> bool:
        n, a, b = self._values
        return n <= 1000 and min(a, b) > 1e-15 and super()._has_short_table(size)

    def _check_censorable(self) -> None:
        if not isinstance(n := self._slots["n"], str):
            require(
                n <= _MOST_SUMMED_TRIALS,
                n,
                "BetaBinomial's n",
                "a tail is a sum of n terms, and the limit is 1e7",
            )

    def _ends(self) -> tuple[Any, Any]:
        return 0.0, self._values[0]

    def _drawn(self, shape: tuple[int, ...], rng: np.random.Generator) -> Any:
        n, a, b = self._values
        return rng.binomial(countable(n, "n").astype(np.int64), rng.beta(a, b, self._draws(shape)))

    @formula
    def mean(self) -> Floats:
        n, a, b = self._values
        return n * a / (a + b)

    @formula
    def var(self) -> Floats:
        n, a, b = self._values
        return n * a / (a + b) * b / (a + b) * (a + b + n) / (a + b + 1)


class Geometric(Trials):
    """The number of trials up to and including the first success: 1, 2, …

    >>> lk.fit(lk.Geometric(), [1, 3]).params["p"]
    0.5
    """

    _needs_small_mean = False

    def __init__(self, p: Slot = EMPTY) -> None:
        self._fill({"p": p})

    def _outcomes(self, x: Array) -> tuple[Any, Any]:
        return 1.0, x - 1.0

    def _ends(self) -> tuple[Any, Any]:
        return 1.0, np.where(self._values[0] == 1, 1.0, np.inf)

    def _drawn(self, shape: tuple[int, ...], rng: np.random.Generator) -> Any:
        return countable(rng.geometric(self._values[0], self._draws(shape)), "a draw")

    @formula
    def mean(self) -> Floats:
        return 1 / self._values[0]

    @formula
    def var(self) -> Floats:
        return (1 - self._values[0]) / self._values[0] ** 2

    @formula
    def mode(self) -> Floats:
        return 1.0

    @formula
    def entropy(self) -> Floats:
        (p,) = self._values
        return -special().xlog1py(1 - p, -p) / p - np.log(p)


class NegativeBinomial(Counts):
    """Counts with mean ``m = mean * exposure`` and variance ``m + m**2 / size``. At ``size = inf`` it is
    Poisson.

    >>> print(lk.NegativeBinomial(mean=4, size=2).var())
    12.0
    """

    def __init__(self, *, mean: Slot = EMPTY, size: Slot = EMPTY, exposure: Slot = 1) -> None:
        self._expose({"mean": mean, "size": size}, exposure)

    def _expose(self, slots: dict[str, Slot], exposure: Slot) -> None:
        self._fill(slots if type(exposure) is int and exposure == 1 else {**slots, "exposure": exposure})

    def _mean_and_size(self) -> tuple[Any, Any]:
        values = dict(zip(self._slots, self._values))
        return next(iter(values.values())) * values.get("exposure", 1), values.get("size", np.float64(np.inf))

    def _ends(self) -> tuple[Any, Any]:
        return 0.0, np.where(self._mean_and_size()[0] == 0, 0.0, np.inf)

    def _drawn(self, shape: tuple[int, ...], rng: np.random.Generator) -> Any:
        mean, size = self._mean_and_size()
        if not self._shape and mean < 1e9 and 1e-3 * mean < size < 1e3 * mean:
            # NumPy's own parameter p keeps its digits only in this range.
            return rng.negative_binomial(size, size / (size + mean), shape)
        if "size" in self._slots:
            size = np.minimum(size, 1e30)
            mean = mean * (rng.standard_gamma(size, self._draws(shape)) / size)
        return rng.poisson(countable(mean, "the mean"), self._draws(shape))

    @formula
    def mean(self) -> Floats:
        return self._mean_and_size()[0]

    @formula
    def var(self) -> Floats:
        mean, size = self._mean_and_size()
        return mean + mean**2 / size

    @formula
    def mode(self) -> Floats:
        mean, size = self._mean_and_size()
        return np.maximum(np.ceil(mean * (1 - 1 / size)) - 1, 0)


class Poisson(NegativeBinomial):
    """Counts with mean ``rate * exposure``. ``exposure`` is never estimated, and may differ by row.

    >>> round(lk.fit(lk.Poisson(exposure=[1, 4]), [3, 7]).params["rate"], 9)
    2.0
    """

    def __init__(self, rate: Slot = EMPTY, *, exposure: Slot = 1) -> None:
        self._expose({"rate": rate}, exposure)


class Constant(Family):
    """All the mass on one value, which is never estimated. In a mixture it inflates that value.

    >>> print(lk.Mixture([lk.Constant(0), lk.Poisson(5)], weights=[0.5, 0.5]).mean())
    2.5
    """

    def __init__(self, value: Slot) -> None:
        self._fill({"value": value})

    def _atom(self) -> float | None:
        if not isinstance(value := self._slots["value"], float):
            raise DataError(f"Constant's value is {show(value)}, but in a mixture it must be one number")
        return value

    def _ends(self) -> tuple[Any, Any]:
        return self._values[0], self._values[0]

    def _quantile(self, q: Array, upper: bool) -> Any:
        return self._values[0] + 0 * q

    def _log_mass(self, low: Any, high: Any) -> Array:
        return np.asarray(np.where((low <= self._values[0]) & (self._values[0] <= high), 0.0, -np.inf))

    def _prior_terms(self) -> Iterator[PriorTerm]:
        raise DataError(f"{self!r} can be a prior only in lk.grid; to fix a parameter, give its value")

    @formula
    def mean(self) -> Floats:
        return self._values[0]

    def mode(self) -> Floats:
        return self.mean()

    @formula
    def var(self) -> Floats:
        return 0.0

    def entropy(self) -> Floats:
        return self.var()
