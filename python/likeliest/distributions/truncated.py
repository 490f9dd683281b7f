"""A family of which only the values within bounds can be seen."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..errors import DataError
from ..inputs.arrays import Array, Floats, require
from .form import Form
from .model import EMPTY, Model, Slot, Values, frozen
from .real import Normal
from .scalar import Scalar
from .univariate import PriorTerm


class Truncated(Scalar):
    """``model`` given that ``low <= X <= high``. The bounds are never estimated, and may differ by row.

    >>> late_entry = lk.Truncated(lk.Exponential(), low=[0, 2, 3])
    >>> round(lk.fit(late_entry, [1, 4, 6]).params["rate"], 9)
    0.5
    """

    model: Scalar
    low: Slot
    high: Slot

    def __init__(self, model: Model, low: Slot = -math.inf, high: Slot = math.inf) -> None:
        if not isinstance(model, Scalar) or isinstance(model, Truncated):
            raise DataError(
                f"Truncated takes a one-dimensional family, but got {model!r}; for a mixture, "
                "truncate its components"
            )
        model._check_censorable()
        bounds = {}
        for name, bound in (("low", low), ("high", high)):
            if bound is EMPTY or bound is None or isinstance(bound, Model):
                raise DataError(
                    f"Truncated's {name} is never estimated: give a value, or leave it out for no bound"
                )
            bounds[name] = bound if isinstance(bound, str) else frozen(bound, name)
            require(
                bounds[name] == bounds[name],
                bounds[name],
                f"Truncated's {name}",
                "an open bound must be infinite",
            )
        if not (isinstance(low, str) or isinstance(high, str)):
            if np.ndim(low) and np.ndim(high) and np.shape(low) != np.shape(high):
                raise DataError(
                    f"Truncated's low has shape {np.shape(low)}, but high has shape {np.shape(high)}"
                )
            is_ordered = (
                np.ceil(np.asarray(bounds["low"])) <= bounds["high"]
                if model._is_discrete
                else bounds["low"] < bounds["high"]
            )
            require(is_ordered, bounds["low"], "Truncated's low", "it must be below high")
        self.__dict__.update(bounds, model=model, _slots=model._slots, _window=tuple(bounds.values()))

    def _arguments(self) -> tuple[tuple[Any, ...], dict[str, Any]]:
        bounds = {"low": self.low, "high": self.high}
        return (self.model,), {
            name: bound
            for name, bound in bounds.items()
            if not (isinstance(bound, float) and math.isinf(bound))
        }

    def _knowns(self) -> dict[str, Slot]:
        return {**self._slots, "Truncated's low": self.low, "Truncated's high": self.high}

    def _with(self, values: Values) -> Truncated:
        own = dict(values)
        low, high = own.pop("Truncated's low", self.low), own.pop("Truncated's high", self.high)
        return Truncated(self.model._with(own), low, high)

    def _with_unchecked(self, values: Values) -> Truncated:
        own = dict(values)
        low, high = own.pop("Truncated's low", self.low), own.pop("Truncated's high", self.high)
        model = self.model._with_unchecked(own)
        return self._twin(model=model, _slots=model._slots, low=low, high=high, _window=(low, high))

    def _check_known(self) -> None:
        super()._check_known()
        if isinstance(self.low, str) or isinstance(self.high, str):
            raise DataError(f"a bound of {self!r} names a column, so it is not a distribution")

    @property
    def _form(self) -> Form:
        return self.model._form

    @property
    def _is_discrete(self) -> bool:
        return self.model._is_discrete

    @property
    def _shape(self) -> tuple[int, ...]:
        return np.broadcast_shapes(self.model._shape, np.shape(self.low), np.shape(self.high))

    def _ends(self) -> tuple[Any, Any]:
        first, last = self.model._ends()
        low, high = (np.ceil(self.low), np.floor(self.high)) if self._is_discrete else (self.low, self.high)
        return np.maximum(first, low), np.minimum(last, high)

    def _tail_orders(self) -> tuple[Any, Any]:
        self._check_known()
        lower, upper = self.model._tail_orders()
        return np.where(np.isinf(self.low), lower, np.inf), np.where(np.isinf(self.high), upper, np.inf)

    def _corners(self) -> list[Any]:
        return [*self._ends(), *self.model._corners()]

    def _log_kept(self) -> Array:
        self._check_known()
        log_mass = self.model._log_mass(self.low, self.high)
        require(
            log_mass != -np.inf, self.low, "Truncated's low", f"{self.model!r} has no mass from there to high"
        )
        return log_mass

    def _log_probability(self, event: str, *x: Any) -> Array:
        log_kept = self._log_kept()
        if event == "equal":
            is_cut = (x[0] < self.low) | (x[0] > self.high)
            return np.where(is_cut, -np.inf, self.model._log_probability(event, *x) - log_kept)
        start, end = {"at_most": (-np.inf, x[0]), "above": (x[0], np.inf)}.get(event, x)
        before = np.ceil(self.low) - 1.0 if self._is_discrete else self.low
        start, end = (
            np.asarray(np.clip(np.asarray(bound, float), before, self.high)) for bound in (start, end)
        )
        return np.asarray(np.minimum(self.model._log_probability("between", start, end) - log_kept, 0.0))

    def _quantile(self, q: Array, upper: bool) -> Any:
        kept, below, above = np.exp(self._log_kept()), self.model.cdf(self.low), self.model.sf(self.high)
        if self._is_discrete or np.any(kept < 1e-290 + 1e-4 * np.minimum(below, above)):
            return super()._quantile(q, upper)
        # The model's own quantile, from the tail in which the probability is small.
        below, above = below + kept * (1 - q if upper else q), above + kept * (q if upper else 1 - q)
        tails = [
            self.model._quantile(np.clip(share, 5e-324, 0.5), side)
            for share, side in ((below, False), (above, True))
        ]
        return np.clip(np.where(below < above, *tails), *self._ends())

    def _normal_ends(self) -> tuple[float, float, float, list[tuple[float, float]]] | None:
        """For one Normal that keeps much of its mass: mu, sigma, the log of that mass, and each finite
        bound's z with the density of z there, signed inwards. With less mass, the formulas in these would
        cancel."""
        self._check_known()
        if (
            not isinstance(self.model, Normal)
            or self.model._shape
            or not type(self.low) is type(self.high) is float
        ):
            return None
        mu, sigma = map(float, self.model._placement())
        if not (
            sigma > 0
            and (log_kept := float(self.model._log_probability("between", self.low, self.high))) > -3
        ):
            return None
        ends = [((bound - mu) / sigma, sign) for bound, sign in ((self.low, 1), (self.high, -1))]
        heights = [
            (z, sign * math.exp(-z * z / 2 - log_kept) / math.sqrt(math.tau))
            for z, sign in ends
            if abs(z) < 40
        ]
        return mu, sigma, log_kept, heights

    def mean(self) -> Floats:
        if (normal := self._normal_ends()) is None:
            return super().mean()
        mu, sigma, _, ends = normal
        return np.float64(mu + sigma * sum(height for _, height in ends))

    def var(self) -> Floats:
        if (normal := self._normal_ends()) is None:
            return super().var()
        _, sigma, _, ends = normal
        shift = sum(height for _, height in ends)
        return np.float64(sigma * sigma * (1 + sum((z - shift) * height for z, height in ends)))

    def entropy(self) -> Floats:
        if (normal := self._normal_ends()) is None:
            return super().entropy()
        _, sigma, log_kept, ends = normal
        spread = 1 + math.log(math.tau) + sum(z * height for z, height in ends)
        return np.float64(math.log(sigma) + log_kept + spread / 2)

    def _prior_terms(self) -> Iterator[PriorTerm]:
        for term in self.model._prior_terms():
            ends = max(term.ends[0], self.low), min(term.ends[1], self.high)
            yield term._replace(log_weight=-float(self._log_kept()), ends=ends)
