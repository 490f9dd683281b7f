"""What every one-dimensional distribution offers, built on its log-probabilities."""

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from .. import _likeliest as core
from ..errors import DataError
from ..inputs.arrays import Array, Floats, as_numbers, one_of, require
from ..inputs.censored import Censored
from ..inputs.table import Observations
from .model import Model
from .numerics import first_true, highest, integrate, uniform_shares

_MOST_TERMS = 10**7


def formula[**P](method: Callable[P, Any]) -> Callable[P, Floats]:
    """For formulas that meet 0 and infinity at the edges of a family: no warnings, and a scalar for a
    scalar."""

    @functools.wraps(method)
    @np.errstate(all="ignore")
    def quietly(*args: P.args, **kwargs: P.kwargs) -> Floats:
        result = np.asarray(method(*args, **kwargs), dtype=float)
        model: Any = args[0]
        shape = np.broadcast_shapes(result.shape, own) if (own := model._shape) else result.shape
        return (result if result.shape == shape else np.broadcast_to(result, shape).copy())[()]

    return quietly


def countable(counts: Any, name: str) -> Any:
    """Refuse counts so large that doubles skip whole numbers."""
    if not (counts if isinstance(counts, float) else np.maximum.reduce(counts, None, initial=0)) <= 2**53:
        require(
            ~np.greater(counts, 2**53), counts, name, "quantiles and samples need counts of at most 2**53"
        )
    return counts


class PriorTerm(NamedTuple):
    """One term of a prior: a family with known parameters, its log-weight, and the ends beyond which it is
    zero."""

    kernel: core.Kernel
    theta: list[float]
    log_weight: float
    ends: tuple[float, float]
    source: Univariate


class Univariate(Model):
    """A model of one number for each row."""

    #: Whether the density has a corner.
    _has_cusp = False

    def _log_probability(self, event: str, *x: Any) -> Array:
        """The event is "equal", "at_most", "above", or "between" (x < X ≤ end)."""
        raise NotImplementedError

    def _ends(self) -> tuple[Any, Any]:
        """The ends of the support."""
        raise NotImplementedError

    @property
    def _is_discrete(self) -> bool:
        raise NotImplementedError

    def _prior_ends(self) -> tuple[Any, Any]:
        """The ends beyond which the density is zero."""
        return self._ends()

    def _prior_terms(self) -> Iterator[PriorTerm]:
        raise DataError(f"{type(self).__name__} can be a prior only in lk.grid")

    @property
    def _shape(self) -> tuple[int, ...]:
        return self._compiled_shape

    @functools.cached_property
    def _compiled_shape(self) -> tuple[int, ...]:
        self._check_known()
        shapes = [value.shape for value in self._slots.values() if type(value) is not float]
        return np.broadcast_shapes(*shapes) if shapes else ()

    def logpdf(self, x: Any) -> Floats:
        return self._log_probability("equal", as_numbers(x, "x"))[()]

    def loglik(self, x: Any) -> float:
        """The summed ``logpdf`` of the rows of ``x``, which may be censored."""
        if not isinstance(x, Censored):
            return super().loglik(x)
        return float(np.sum(self._log_likelihoods(*x.bounds(Observations(x, None, None, "raise").column))))

    def _log_likelihoods(self, lower: Array, upper: Array) -> Array:
        """For each row that lies between two bounds."""
        logs: Array = self.logpdf(lower)
        return logs if lower is upper else np.where(lower == upper, logs, self._log_mass(lower, upper))

    def _log_mass(self, low: Any, high: Any) -> Array:
        """ln P(low ≤ X ≤ high)."""
        return self._log_probability("between", np.ceil(low) - 1.0 if self._is_discrete else low, high)

    def logcdf(self, x: Any) -> Floats:
        """ln P(X ≤ x), accurate far past the point where ``cdf`` underflows."""
        points = as_numbers(x, "x")
        return self._answered(self._log_probability("at_most", points), points, "x", most=1e-6)

    def logsf(self, x: Any) -> Floats:
        """ln P(X > x), accurate far past the point where ``sf`` underflows."""
        points = as_numbers(x, "x")
        return self._answered(self._log_probability("above", points), points, "x", most=1e-6)

    def _answered(self, result: Any, given: Array, name: str, most: float = np.inf) -> Floats:
        """Refuse a result above ``most``, or a NaN that no NaN went into. An array of distributions keeps its
        NaN, so that one member does not cost the others."""
        is_fine = np.maximum.reduce(result, None, initial=-np.inf) <= most
        if not (is_fine or self._shape) and all(np.all(v == v) for v in self._slots.values()):
            reason = f"{self!r} is too extreme for its tails to be computed there"
            require((result <= most) | np.isnan(given), given, name, reason)
        return np.asarray(result)[()]

    def _probability(self, event: str, x: Array) -> Array:
        return np.exp(self._log_probability(event, x))

    def cdf(self, x: Any) -> Floats:
        """P(X ≤ x)."""
        points = as_numbers(x, "x")
        return self._answered(self._probability("at_most", points), points, "x", most=1 + 1e-6)

    def sf(self, x: Any) -> Floats:
        """P(X > x)."""
        points = as_numbers(x, "x")
        return self._answered(self._probability("above", points), points, "x", most=1 + 1e-6)

    def ppf(self, q: Any) -> Floats:
        """The smallest x with ``cdf(x) >= q``."""
        return self._checked_quantile(q, upper=False)

    def isf(self, q: Any) -> Floats:
        """The smallest x with ``sf(x) <= q``: ``ppf(1 - q)`` without the rounding."""
        return self._checked_quantile(q, upper=True)

    @formula
    def _checked_quantile(self, q: Any, upper: bool) -> Floats:
        shares = as_numbers(q, "q").astype(float, copy=False)
        if core.lies_within(shares, 0, 1):
            return self._answered(self._quantile(shares, upper), shares, "q")
        is_inner = (shares > 0) & (shares < 1)
        require(~((shares < 0) | (shares > 1)), shares, "q", "a probability must lie between 0 and 1")
        low, high = self._ends()
        at_end = np.where(np.isnan(shares), np.nan, np.where(shares == upper, low, high))
        inner = self._quantile(np.where(is_inner, shares, 0.5), upper)
        return self._answered(np.where(is_inner, inner, at_end), shares, "q")

    def _quantile(self, q: Array, upper: bool) -> Any:
        """``isf`` if ``upper``, and otherwise ``ppf``, for 0 < q < 1."""
        if self._is_discrete:
            if (found := self._tabulated_quantile(q, upper)) is not None:
                return found
            level = -q if upper else q

            def has_reached(x: Array) -> Any:
                return self._level(x, upper) >= level
        else:
            # Each q is compared with the tail in which it is small.
            in_upper, target = (q > 0.5) != upper, np.log(np.minimum(q, 1 - q))

            def has_reached(x: Array) -> Any:
                below = False if in_upper.all() else self._log_probability("at_most", x) >= target
                return np.where(
                    in_upper, in_upper.any() and self._log_probability("above", x) <= target, below
                )

        # A member of an array that has no parameters would never be reached.
        is_blank: Any = False
        shape = np.broadcast_shapes(q.shape, self._shape)
        for value in self._slots.values() if self._shape else ():
            is_blank = is_blank | (np.isnan(value) if np.shape(value) == self._shape else False)
        low, high = (np.broadcast_to(np.where(is_blank, 0, end), shape) for end in self._ends())
        return np.where(
            is_blank, np.nan, self._first_reaching(lambda x: has_reached(x) | is_blank, low, high)
        )

    def _level(self, x: Array, upper: bool) -> Array:
        """−sf if ``upper`` and otherwise cdf, raised by its rounding so that a q that came from k finds k."""
        below = np.exp(self._log_probability("at_most", x) * (1 - 4e-15))
        above = np.exp(self._log_probability("above", x) * (1 + 4e-15))
        if upper:
            return np.asarray(np.where(above < 0.5, -above, below - 1) * (1 - 4e-16))
        return np.asarray(np.where(below < 0.5, below, 1 - above) * (1 + 4e-16))

    @functools.cached_property
    def _compiled_levels(self) -> dict[bool, tuple[float, Array]]:
        """For each tail, the lowest count and the ``_level`` of each count from there, as far as was
        needed."""
        return dict.fromkeys((False, True), (float(self._ends()[0]), np.array([-np.inf])))

    def _tabulated_quantile(self, q: Array, upper: bool, most: int | None = None) -> Any:
        """A count's ``_quantile``, unless its table would be longer than ``most``, or cost more than a
        search."""
        if self._shape:
            return None
        level, (low, table) = -q if upper else q, self._compiled_levels[upper]
        while not core.lies_within(level, -1, math.nextafter(table[-1], 2)):
            length = max(4 * len(table), 64)
            if abs(low) > 1e15 or length > min(most or 256 + 16 * q.size, 2**22) or np.isnan(table[-1]):
                return None
            table = np.maximum.accumulate(self._level(low + np.arange(length), upper))
            self._compiled_levels[upper] = low, table
        places = core.first_reaching(table, level)
        return np.add(places, low, out=places) if low else places

    def _first_reaching(self, has_reached: Callable[[Array], Array], low: Array, high: Array) -> Array:
        if not (self._is_discrete and np.isfinite(low).all()):
            return first_true(has_reached, np.nextafter(low, -np.inf), high, is_whole=False)
        reach = np.full(low.shape, 16.0)
        while not (is_far_enough := has_reached(low + reach) | (reach > 2.0**53)).all():
            reach = np.where(is_far_enough, reach, 4 * reach)
        # The tails of huge counts take long sums.
        is_costly = bool((reach > 1e8).any())
        if (np.abs(low) + reach > 2.0**53).any():
            return np.maximum(
                first_true(has_reached, low - 1, high, is_whole=False, is_costly=is_costly), low
            )
        return first_true(
            has_reached, low - 1, np.minimum(low + reach, high), is_whole=True, is_costly=is_costly
        )

    def _sample(self, shape: tuple[int, ...], rng: np.random.Generator) -> Any:
        draws = np.asarray(self._quantile(self._shares(shape, rng), False))[()]
        return countable(draws, "a draw").astype(np.int64) if self._is_discrete else draws

    def _shares(self, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
        return uniform_shares(self._draws(shape), rng)

    def _draws(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        try:
            return np.broadcast_shapes(shape, self._shape) if self._shape else shape
        except ValueError:
            raise DataError(
                f"shape is {shape}, but it must broadcast with the parameters' {self._shape}"
            ) from None

    def _location(self) -> float:
        return float(np.mean(self.mean() if self._is_discrete else self.ppf(0.5)))

    def _tail_orders(self) -> tuple[Any, Any]:
        """For each tail, the order from which its moments are infinite."""
        return np.inf, np.inf

    def _lattice(self, low: Any, high: Any, ndim: int) -> Array:
        """The whole numbers from ``low`` to ``high`` along a new first axis."""
        count = np.maximum.reduce(high - low, None) + 1
        if not count <= _MOST_TERMS:
            raise DataError(f"this needs a sum of {count:.3g} terms, but the limit is {_MOST_TERMS:.0e}")
        return np.asarray(low + np.arange(max(count, 1)).reshape(-1, *[1] * ndim))

    def _corners(self) -> list[Any]:
        """The points at which the density has a corner or a step."""
        return [*self._ends(), *([self.mode()] if self._has_cusp else [])]

    def _integral(
        self, function: Callable[[Array], Array], start: Any, end: Any, upper: bool, corners: list[Any]
    ) -> Any:
        """The integral of ``function`` of the quantile between two shares of one tail, split at the
        corners."""
        inner = [
            share
            for x in corners
            if np.any((start < (share := self.sf(x) if upper else self.cdf(x))) & (share < end))
        ]
        shares = np.sort(
            np.broadcast_arrays(start, end, *(np.clip(share, start, end) for share in inner)), axis=0
        )
        ndim = len(np.broadcast_shapes(shares.shape[1:], self._shape))

        def piece(low: Any, width: Any) -> Any:
            return width * integrate(
                lambda u: function(self._quantile(np.maximum(low + u * width, 1e-305), upper)), ndim
            )

        with np.errstate(all="ignore"):
            return sum(map(piece, shares, np.diff(shares, axis=0)))

    def _expect(self, function: Callable[[Array], Array], corners: list[Any] | None = None) -> Any:
        """The mean of a function, which may have ``corners`` of its own."""
        if not self._is_discrete:
            return sum(
                self._integral(function, 0.0, 0.5, upper, corners or self._corners())
                for upper in (False, True)
            )
        points = self._lattice(*self._span(1e-20), len(self._shape))
        mass = self.pdf(points)
        return np.where(mass > 0, mass * function(points), 0).sum(axis=0)

    def _span(self, share: float) -> tuple[Any, Any]:
        """Counts beyond which each tail has at most this share."""
        with np.errstate(all="ignore"):
            low, high = (self._quantile(np.asarray(share), upper) for upper in (False, True))
        return low, high

    @formula
    def mean(self) -> Floats:
        lower, upper = self._tail_orders()
        return self._expect(lambda x: x) + np.where(lower <= 1, -np.inf, 0) + np.where(upper <= 1, np.inf, 0)

    @formula
    def var(self) -> Floats:
        mean = self.mean()
        return np.where(
            np.minimum(*self._tail_orders()) <= 2, np.inf, self._expect(lambda x: (x - mean) ** 2)
        )

    @formula
    def entropy(self) -> Floats:
        return -self._expect(self.logpdf)

    @formula
    def mode(self) -> Floats:
        if self._shape:
            values = {name: np.broadcast_to(value, self._shape) for name, value in self.params.items()}
            modes = [
                self._with({name: value[i] for name, value in values.items()}).mode()
                for i in np.ndindex(self._shape)
            ]
            return np.reshape(modes, self._shape)
        if not self._is_discrete:
            return highest(self.logpdf, self._landmarks())
        points = self._lattice(*self._span(1e-9), 0)
        return points[np.argmax(self.logpdf(points))]

    def _landmarks(self) -> Array:
        """Points that between them come close to every mode."""
        return np.asarray(self.ppf(np.linspace(0, 1, 201)))

    @formula
    def tail_mean(self, q: Any, side: str = "lower") -> Floats:
        """The expected shortfall: the mean of the lowest share ``q`` of outcomes, or the highest if
        ``side="upper"``."""
        upper = one_of(side, "side", ("lower", "upper")) == "upper"
        inner = shares = as_numbers(q, "q").astype(float)
        if not (is_inner := core.lies_within(shares, 0, 1)):
            require((shares > 0) & (shares <= 1), shares, "q", "a tail's share must be above 0 and at most 1")
            inner = np.where(shares < 1, shares, 0.5)
        # Rockafellar and Uryasev (2002): this form also holds where the quantile has mass of its own.
        edge = self._quantile(inner, upper)
        mean = edge + (1 if upper else -1) * self._overshoot(edge, upper) / inner
        return mean if is_inner else np.where(shares < 1, mean, self.mean())

    def _overshoot(self, edge: Any, upper: bool) -> Any:
        """E max(X − edge, 0) if ``upper``, and otherwise E max(edge − X, 0)."""
        sign = 1 if upper else -1
        if self._is_discrete:
            far: Any = None if upper or self._shape or np.ndim(edge) else float(self._ends()[0])
            if far is None or not edge - far < 256:
                share = self.sf(edge) if upper else self.cdf(edge)
                far = self._quantile(np.maximum(1e-18 * share, 1e-305), upper)
            low, high = (np.floor(edge), far) if upper else (far, np.ceil(edge))
            points = self._lattice(low, high, np.ndim(far))
            return (self.pdf(points) * np.maximum(sign * (points - edge), 0)).sum(axis=0)
        share = self.sf(edge) if upper else self.cdf(edge)

        def excess(x: Array) -> Array:
            return np.asarray(sign * (x - edge))

        total = self._integral(excess, 0.0, np.minimum(share, 0.5), upper, self._corners())
        if np.any(share > 0.5):
            total = total + self._integral(
                excess, np.minimum(1 - share, 0.5), 0.5, not upper, self._corners()
            )
        return np.where(self._tail_orders()[upper] <= 1, np.inf, total)
