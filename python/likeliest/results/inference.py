"""The intervals of a fit: Wald, profile and bootstrap."""

import functools
import itertools
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from ..distributions.form import Domain
from ..distributions.model import Model, Values
from ..distributions.real import STANDARD_NORMAL
from ..distributions.walk import angles
from ..errors import DataError, NoEstimateError
from ..inputs.arrays import Array, one_of, require, show, suggestion, whole_number
from ..inputs.table import Observations
from . import bootstrap
from .cutoffs import cutoff, joint_cutoff, small_sample_factor
from .intervals import Frame, Function, profile_ends
from .uncertainty import Uncertainty

#: A fall over which a target is close to linear in an end of the support.
_SHORT_DROP = 0.1


def check_level(level: Any) -> float:
    if not (isinstance(level, float | np.floating) and 0 < level < 1):
        raise DataError(f"level is {show(level)}, but it must lie strictly between 0 and 1")
    return float(level)


def wald_multiple(level: Any) -> float:
    """The standard errors that a Wald interval reaches."""
    return _upper_quantile((1 - check_level(level)) / 2)


@functools.lru_cache(16)
def _upper_quantile(share: float) -> float:
    return float(STANDARD_NORMAL._quantile(np.asarray(share), upper=True))


class Intervals:
    """The part of ``Fit`` that finds intervals, and what it asks of each engine."""

    #: The model that was fitted, with its columns and labels filled in.
    model: Model
    _rows: Observations

    if TYPE_CHECKING:

        @property
        def dist(self) -> Any: ...
        @property
        def params(self) -> dict[str, Any]: ...
        @property
        def names(self) -> list[str]: ...
        @property
        def logpost(self) -> float: ...
        @property
        def n(self) -> float: ...
        @property
        def _freedom(self) -> int: ...
        @property
        def stderr(self) -> dict[str, Any]: ...
        def _distribution(self, values: Values) -> Any: ...
        def _check_unchanged(self) -> None: ...

    @property
    def _estimates(self) -> dict[str, Any]:
        raise NotImplementedError

    @property
    def _uncertainty(self) -> Uncertainty:
        raise NotImplementedError

    def _evaluate(self, values: Values) -> tuple[float, float]:
        """The log-likelihood and the log-prior at other values of the estimated parameters."""
        raise NotImplementedError

    def _profile(self, name: str, drop: float) -> tuple[float, float] | None:
        """A scalar parameter's profile interval, if the core can find it."""
        return None

    def _profile_at(self, place: int, drop: float) -> tuple[float, float] | None:
        """The same for one of the estimated numbers."""
        return self._profile(self._uncertainty.elements[place].targets[0][0], drop)

    def _is_held(self, place: int) -> bool:
        """Whether a Laplace prior holds a coefficient at its centre."""
        return False

    def _end_factor(self, name: str) -> float:
        """What the cutoff for an end of the support is multiplied by in a small sample."""
        return small_sample_factor(self.n, self._freedom - 1)

    def _refits(self, count: int, seed: int) -> dict[str, Array]:
        """The estimates from resamples of the rows, along a first axis; NaN where there is none."""
        raise NotImplementedError

    def interval(
        self,
        target: str | Callable[[Any], Any],
        level: float = 0.95,
        method: str = "profile",
        *,
        n_resamples: int = 2000,
        rng: Any = 0,
    ) -> tuple[Any, Any]:
        """``(low, high)`` for a parameter's name, or for a function of the distribution.

        A profile interval holds the values that the data do not reject at ``level``, and may be lopsided or
        endless. A Wald interval is the estimate plus or minus a multiple of its standard error. A bootstrap
        interval holds the central share ``level`` of the refits of ``n_resamples`` resamples, drawn with
        ``rng``. Only a profile interval serves for what depends on an end of the support.

        >>> fit = lk.fit(lk.Exponential(), [2, 3, 7, 8])
        >>> np.round(fit.interval(lambda d: d.ppf(0.5)), 2)
        array([ 1.49, 11.16])
        """
        level = check_level(level)
        is_wald = one_of(method, "method", ("profile", "wald", "bootstrap")) == "wald"
        if not (callable(target) or isinstance(target, str)):
            raise DataError(
                f"target is {show(target)}, but it must be a parameter's name or a function of the "
                "distribution"
            )
        if isinstance(target, str) and target not in self._estimates and target not in self.names:
            reason = "is known" if target in self.params else "is not a parameter"
            inside = [name for name in self.names if f"[{target}" in name][:1]
            hint = "" if target in self.params else suggestion((inside or [target])[0], inside or self.names)
            raise DataError(
                f"{target!r} {reason}; the estimated parameters are {show(list(self._estimates))}, and "
                f"fit.names lists their entries{'; ' * bool(hint)}{hint}"
            )
        if method == "bootstrap":
            return self._bootstrap(target, level, whole_number(n_resamples, "n_resamples", 20, 10**7), rng)
        if not is_wald:
            self._check_unchanged()
            if not math.isfinite(self.logpost):
                raise NoEstimateError(
                    "the objective is infinite at this estimate, so it has no profile; give a prior, "
                    "or pass regularize=True"
                )
        if callable(target):
            values = self._estimates
            at_best = np.asarray(target(self.dist), dtype=float)
            require(~np.isnan(at_best), at_best, "the target at the estimate", "it must be a number")

            def function_of(index: tuple[int, ...]) -> Function:
                return lambda point: float(
                    np.asarray(target(self._distribution(self._uncertainty.spread(point, values))))[index]
                )

            find = self._wald_of if is_wald else self._profile_of
            ends = [find(function_of(index), level) for index in np.ndindex(at_best.shape)]
            return _paired(ends, at_best.shape)
        if target not in self._estimates or (not np.ndim(self._estimates[target]) and target in self.names):
            return self._interval_at(self.names.index(target), level, is_wald)
        if is_wald and not self._support_ends():
            value, reach = self._estimates[target], wald_multiple(level) * self.stderr[target]
            return value - reach, value + reach
        places = {
            index: place
            for place, element in enumerate(self._uncertainty.elements)
            for name, index in element.targets
            if name == target
        }
        found = {place: self._interval_at(place, level, is_wald) for place in set(places.values())}
        shape = np.shape(self._estimates[target])
        return _paired(
            [found[places[index]] if index in places else (0.0, 0.0) for index in np.ndindex(shape)], shape
        )

    def _bootstrap(
        self, target: str | Callable[[Any], Any], level: float, count: int, rng: Any
    ) -> tuple[Any, Any]:
        self._check_unchanged()
        self._rows.check_in_memory("a bootstrap")
        if self._support_ends():
            raise NoEstimateError(
                "no resample reaches past the data, so the bootstrap fails for an end of the support; use "
                "method='profile'"
            )
        refits = self._refits(count, int(np.random.default_rng(rng).integers(2**63)))
        for name in refits.keys() & angles(self.model):
            turns = np.round((refits[name] - self._estimates[name]) / math.tau)
            refits[name] = refits[name] - math.tau * turns
        if isinstance(target, str):
            if target not in refits:
                target, index = self._uncertainty.elements[self.names.index(target)].targets[0]
                return bootstrap.percentiles(np.moveaxis(refits[target], 0, -1)[index], level)
            return bootstrap.percentiles(refits[target], level)
        values = np.full((count, *np.shape(target(self.dist))), np.nan)
        has_failed = sum(
            (np.isnan(refit).reshape(count, -1).any(axis=1) for refit in refits.values()), np.zeros(count)
        )
        for row in np.flatnonzero(np.logical_not(has_failed)):
            values[row] = target(self._distribution({name: refit[row] for name, refit in refits.items()}))
        return bootstrap.percentiles(values, level)

    def _domains(self) -> dict[str, Domain]:
        return self.model._domains()

    def _support_ends(self) -> list[str]:
        """The estimated parameters that are ends of the support, or their coefficients."""
        ends = {name for name, domain in self._domains().items() if domain.is_end}
        return [name for name in self._estimates if name in ends or name.rpartition(".")[0] in ends]

    def _extremes(self) -> dict[int, str]:
        """Those that rest on a row, by place. Censoring or a prior can leave one a smooth peak instead."""
        (elements, stderr, _), ends = self._uncertainty, self._support_ends()
        return {
            place: name
            for place, element in enumerate(elements)
            if (name := element.targets[0][0]) in ends and np.isnan(stderr[place])
        }

    def _extremes_in(self, function: Function) -> dict[int, str]:
        """Those of them on which a function depends. The coefficients of a ``Linear`` end are refused."""
        if not self._support_ends():
            return {}
        best = self._uncertainty.flatten(self._estimates)

        def widened(place: int, name: str) -> Array:
            is_positive = self._uncertainty.elements[place].ends[0] == 0
            step = 1e-3 * (best[place] if is_positive else np.abs(best[np.isfinite(best)]).max() or 1)
            return _replaced(best, place, best[place] + (step if name.endswith("high") else -step))

        extremes = {
            place: name
            for place, name in self._extremes().items()
            if function(widened(place, name)) != function(best)
        }
        if linear := [name for name in extremes.values() if name not in self.model._domains()]:
            raise NoEstimateError(
                f"{linear[0]} belongs to a Linear end of the support, whose error depends on the design, so "
                "no interval keeps its level; refit samples drawn from fit.predict(data) instead"
            )
        return extremes

    def _drop(self, function: Function, level: float) -> float:
        """How far the objective falls at the ends of a function's profile interval."""
        if not (extremes := self._extremes_in(function)):
            return wald_multiple(level) ** 2 / 2
        best, slopes = self._uncertainty.flatten(self._estimates), []
        factor = max(map(self._end_factor, extremes.values()))
        spread = math.hypot(*Frame(self._uncertainty, best, []).slopes(function))
        for place in extremes:
            ends = self._profile_at(place, _SHORT_DROP) or ()
            moves = (function(_replaced(best, place, end)) - function(best) for end in ends)
            slopes.append(max(moves, key=abs, default=0) / _SHORT_DROP)
        if not (any(slopes) and np.isfinite([spread, *slopes]).all()):
            return factor * joint_cutoff(level, len(extremes), spread != 0)
        return factor * cutoff(level, spread, np.array([slope for slope in slopes if slope]))

    def _interval_at(self, place: int, level: float, is_wald: bool) -> tuple[float, float]:
        def function(point: Array) -> float:
            return float(point[place])

        if is_wald:
            self._check_smooth(function)
            value = self._uncertainty.flatten(self._estimates)[place]
            reach = wald_multiple(level) * self._uncertainty.stderr[place]
            return float(value - reach), float(value + reach)
        drop = self._drop(function, level)
        return self._profile_at(place, drop) or self._region(function, drop)

    def _check_smooth(self, function: Function) -> None:
        if extremes := self._extremes_in(function):
            raise NoEstimateError(
                f"{next(iter(extremes.values()))} is an end of the support, so it has no standard error "
                "and what depends on it has no Wald interval; use method='profile'"
            )

    def _wald_of(self, function: Function, level: float) -> tuple[float, float]:
        self._check_smooth(function)
        best = self._uncertainty.flatten(self._estimates)
        frame = Frame(self._uncertainty, best, [])
        reach = wald_multiple(level) * math.hypot(*frame.slopes(function)) if frame.size else math.nan
        return function(best) - reach, function(best) + reach

    def _profile_of(self, function: Function, level: float) -> tuple[float, float]:
        return self._region(function, self._drop(function, level))

    def _region(self, function: Function, drop: float) -> tuple[float, float]:
        """The extremes of a function where the objective is within ``drop`` of its peak."""
        uncertainty, values = self._uncertainty, self._estimates
        best = uncertainty.flatten(values)

        def fall(point: Array) -> float:
            if any(not low <= value <= high for value, (*_, (low, high)) in zip(point, uncertainty.elements)):
                return math.inf
            objective = sum(self._evaluate(uncertainty.spread(point, values)))
            return math.inf if math.isnan(objective) else self.logpost - objective

        frame = Frame(uncertainty, best, self._edge_moves(best, drop))
        return profile_ends(frame, fall, function, drop, math.ulp(abs(self.logpost) + self.n))

    def _edge_moves(self, best: Array, drop: float) -> list[tuple[int, Array]]:
        """For each number without a standard error, a move away from its edge by about the interval's
        length."""
        elements, stderr, _ = self._uncertainty
        moves = []
        for place in itertools.filterfalse(self._is_held, np.flatnonzero(np.isnan(stderr)).tolist()):
            (name, index), (low, high), move = (
                elements[place].targets[0],
                elements[place].ends,
                np.zeros(len(best)),
            )
            if ends := self._profile_at(place, drop):
                move[place] = 1 / ends[0] if best[place] == math.inf else max(ends - best[place], key=abs)
            elif best[place] in (low, high):
                move[place] = (
                    1 / math.sqrt(self.n)
                    if best[place] == math.inf
                    else (1 if best[place] == low else -1) * min(drop / self.n, 0.5)
                )
                # The other entries of a probability vector make room for it.
                siblings = [
                    i
                    for i, other in enumerate(elements)
                    if index and other.targets[0][0] == name and i != place
                ]
                move[siblings] = -move[place] * (
                    best[siblings] / (best[siblings].sum() or 1)
                    if best[place] == low
                    else 1 / max(len(siblings), 1)
                )
            elif name in self._support_ends():
                raise NoEstimateError(
                    f"{name} is an end of a component's support, so the likelihood jumps at every row and "
                    f"has no profile; give {name} a value, or give lk.grid an axis for it"
                )
            else:
                raise NoEstimateError(
                    f"the data do not determine {elements[place].label}, so there is no interval; "
                    "simplify the model or give a prior"
                )
            moves.append((place, move))
        return moves


def _replaced(point: Array, place: int, value: float) -> Array:
    point = point.copy()
    point[place] = value
    return point


def _paired(ends: list[tuple[float, float]], shape: tuple[int, ...]) -> tuple[Any, Any]:
    low, high = np.transpose(ends)
    return (low.reshape(shape), high.reshape(shape)) if shape else ends[0]
