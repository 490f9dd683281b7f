"""An estimate and its uncertainty."""

import contextlib
import functools
import itertools
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..distributions.model import Model, Values, is_free, is_linear
from ..errors import DataError, NoEstimateError
from ..inputs import frames
from ..inputs.arrays import Array, one_of, require, show, whole_number
from ..inputs.table import Observations
from ..storage import Saveable
from . import bootstrap, conjugate
from .intervals import Frame, Function, profile_end
from .text import fit_report, summarise
from .uncertainty import Uncertainty

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from ..judging.goodness import GoodnessOfFit


class Outcome(NamedTuple):
    status: str
    loglik: float
    logprior: float
    weight: float


def check_level(level: Any) -> float:
    if not (isinstance(level, float | np.floating) and 0 < level < 1):
        raise DataError(f"level is {show(level)}, but it must lie strictly between 0 and 1")
    return float(level)


def _multiple(level: Any) -> float:
    """The standard errors that a Wald interval reaches."""
    from statistics import NormalDist

    return -NormalDist().inv_cdf((1 - check_level(level)) / 2)


class Fit(Saveable):
    """What ``lk.fit`` returns. It refers to the data and does not copy them.

    >>> fit = lk.fit(lk.Poisson(), [3, 5, 4, 4])
    >>> fit.params, fit.stderr, fit.status
    ({'rate': 4.0}, {'rate': 1.0}, 'converged')
    """

    #: The model that was fitted, with its columns and labels filled in.
    model: Model
    _rows: Observations

    @property
    def _outcome(self) -> Outcome:
        raise NotImplementedError

    @property
    def _estimates(self) -> dict[str, Any]:
        raise NotImplementedError

    @property
    def _freedom(self) -> int:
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

    def _has_cheap_errors(self) -> bool:
        """Whether standard errors are worth computing just to save them."""
        return True

    def _slots(self) -> dict[str, Any]:
        return self.model._flat_slots()

    def _arrays(self) -> tuple[list[Array], Array | None]:
        """The columns and the weights that the core read."""
        return [], None

    def _refits(self, count: int, seed: int) -> dict[str, Array]:
        """The estimates from resamples of the rows, along a first axis; NaN where there is none."""
        raise NotImplementedError

    def _distribution(self, values: Values) -> Any:
        return self.model._with(values)

    @property
    def trace(self) -> Array:
        """The objective, prior included, at the start and after each iteration."""
        raise NotImplementedError

    @functools.cached_property
    def dist(self) -> Any:
        """The fitted distribution."""
        return self._distribution(self._estimates)

    @property
    def params(self) -> dict[str, Any]:
        """Every parameter by name, known ones included."""
        return {
            **self._slots(),
            **{
                name: value if type(value) is float else np.array(value)
                for name, value in self._estimates.items()
            },
        }

    @property
    def status(self) -> str:
        """``"converged"``, ``"boundary"`` if a parameter is on an edge, or ``"stopped"`` if ``max_iter`` ran
        out."""
        return self._outcome.status

    @property
    def loglik(self) -> float:
        """The log-likelihood, without the prior."""
        return self._outcome.loglik

    @property
    def logpost(self) -> float:
        """The log-likelihood plus the log-prior."""
        return self.loglik + self._outcome.logprior

    @property
    def n(self) -> float:
        """The summed weight of the rows that count."""
        return self._outcome.weight

    @property
    def n_iter(self) -> int:
        """The iterations that led to the estimate: none for a closed form."""
        return len(self.trace) - 1

    @property
    def aic(self) -> float:
        """Akaike's criterion, 2 p − 2 loglik, for p free parameters."""
        return 2 * self._freedom - 2 * self.loglik

    @property
    def bic(self) -> float:
        """Schwarz's criterion, p ln n − 2 loglik."""
        return self._freedom * math.log(self.n) - 2 * self.loglik

    @property
    def names(self) -> list[str]:
        """The estimated numbers in the order of ``cov``, such as ``"mu"`` or ``"0.mean[1]"``."""
        return [element.label for element in self._uncertainty.elements]

    @property
    def stderr(self) -> dict[str, Any]:
        """Standard errors from the observed information, prior included; NaN for a parameter on an edge."""
        return self._uncertainty.spread(self._uncertainty.stderr, self._estimates)

    @property
    def cov(self) -> Array:
        """The covariance of the estimates, in the order of ``names``."""
        _, stderr, correlation = self._uncertainty
        with np.errstate(over="ignore"):
            return np.asarray(correlation * np.outer(stderr, stderr))

    def _is_unchanged(self) -> bool:
        loglik = self._evaluate(self._estimates)[0]
        return loglik == self.loglik or abs(loglik - self.loglik) <= 1e-10 * (abs(self.loglik) + self.n)

    def _check_unchanged(self) -> None:
        try:
            is_unchanged = self._is_unchanged()
        except DataError:
            if self._rows.chunks:
                raise
            is_unchanged = False
        if not is_unchanged:
            raise DataError(
                "the data have changed since the fit, and this needs them as they were; "
                "fit a copy if you reuse the buffer"
            )

    @property
    def posterior(self) -> Any:
        """The exact posterior of a conjugate pair."""
        self._check_unchanged()
        return conjugate.posterior(self.model, *self._arrays())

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
        ``rng``.

        >>> fit = lk.fit(lk.Exponential(), [2, 3, 7, 8])
        >>> np.round(fit.interval(lambda d: d.ppf(0.5)), 2)
        array([ 1.49, 11.16])
        """
        multiple = _multiple(level)
        is_wald = one_of(method, "method", ("profile", "wald", "bootstrap")) == "wald"
        if not (callable(target) or isinstance(target, str)):
            raise DataError(
                f"target is {show(target)}, but it must be a parameter's name or a function of the "
                "distribution"
            )
        if isinstance(target, str) and target not in self._estimates and target not in self.names:
            reason = "is known" if target in self.params else "is not a parameter"
            raise DataError(
                f"{target!r} {reason}; the estimated parameters are {show(list(self._estimates))}"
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

            ends = [
                self._interval_of(function_of(index), multiple, is_wald)
                for index in np.ndindex(at_best.shape)
            ]
            return _paired(ends, at_best.shape)
        if target in self.names:
            return self._interval_at(self.names.index(target), multiple, is_wald)
        places = {
            index: place
            for place, element in enumerate(self._uncertainty.elements)
            for name, index in element.targets
            if name == target
        }
        found = {place: self._interval_at(place, multiple, is_wald) for place in set(places.values())}
        shape = np.shape(self._estimates[target])
        return _paired(
            [found[places[index]] if index in places else (0.0, 0.0) for index in np.ndindex(shape)], shape
        )

    def _bootstrap(
        self, target: str | Callable[[Any], Any], level: float, count: int, rng: Any
    ) -> tuple[Any, Any]:
        self._check_unchanged()
        self._rows.check_in_memory("a bootstrap")
        refits = self._refits(count, int(np.random.default_rng(rng).integers(2**63)))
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

    def _interval_at(self, place: int, multiple: float, is_wald: bool) -> tuple[float, float]:
        uncertainty = self._uncertainty
        if is_wald:
            value, reach = uncertainty.flatten(self._estimates)[place], multiple * uncertainty.stderr[place]
            return float(value - reach), float(value + reach)
        return self._profile_at(place, multiple**2 / 2) or self._interval_of(
            lambda point: float(point[place]), multiple, False
        )

    def _interval_of(self, function: Function, multiple: float, is_wald: bool) -> tuple[float, float]:
        uncertainty, values, drop = self._uncertainty, self._estimates, multiple**2 / 2
        best = uncertainty.flatten(values)
        if function(best) == math.inf and not is_wald:
            largest_reciprocal = self._interval_of(lambda point: 1 / function(point), multiple, False)[1]
            return 1 / largest_reciprocal if largest_reciprocal else math.inf, math.inf
        if is_wald:
            frame = Frame(uncertainty, best, [])
            reach = multiple * float(np.linalg.norm(frame.slopes(function))) if frame.size else math.nan
            return function(best) - reach, function(best) + reach

        def fall(point: Array) -> float:
            if any(not low <= value <= high for value, (*_, (low, high)) in zip(point, uncertainty.elements)):
                return math.inf
            objective = sum(self._evaluate(uncertainty.spread(point, values)))
            return math.inf if math.isnan(objective) else self.logpost - objective

        frame = Frame(uncertainty, best, self._edge_moves(best, drop))
        return profile_end(frame, fall, function, drop, -1), profile_end(frame, fall, function, drop, 1)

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
            else:
                raise NoEstimateError(
                    f"the data do not determine {elements[place].label}, so there is no interval; "
                    "simplify the model or give a prior"
                )
            moves.append((place, move))
        return moves

    def predict(self, data: Any, **known: Any) -> Any:
        """For a model with ``Linear`` slots: the distribution of each row of ``data``. A frame's columns are
        matched by name. ``known`` replaces a known parameter or the ``offset``.

        >>> fit = lk.fit(lk.Normal(mu=lk.Linear()), [1, 3, 4, 8], data={"dose": [0, 1, 2, 3]})
        >>> fit.predict({"dose": [10]}).mean().round(9)
        array([22.7])
        """
        if not any(is_linear(slot) or isinstance(slot, str) for slot in self.model._slots.values()):
            raise DataError(
                f"{self.model!r} has no Linear slot, so every row has the same distribution: fit.dist"
            )
        return self.dist.given(data, **known)

    def to_frame(self, level: float = 0.95) -> Any:
        """A row for each of ``names``, with its estimate, its standard error and its Wald interval at
        ``level``.

        >>> list(lk.fit(lk.Poisson(), [3, 5]).to_frame())
        ['name', 'estimate', 'stderr', 'low', 'high']
        """
        estimates, stderr = self._uncertainty.flatten(self._estimates), self._uncertainty.stderr
        reach = _multiple(level) * stderr
        columns = {
            "name": np.array(self.names, object),
            "estimate": estimates,
            "stderr": stderr.copy(),
            "low": estimates - reach,
            "high": estimates + reach,
        }
        return frames.build(columns, self._library())

    def _library(self) -> str | None:
        """That of the frame that came in."""
        table = self._rows.table
        return frames.library(self._rows.x) or (
            None if table is None else frames.library(table.raw(table.keys[0]))
        )

    def _kept(self) -> tuple[Any, ...]:
        """What ``SavedFit`` takes. What would need the data is kept if it is cheap and the data are
        unchanged."""
        uncertainty = posterior = None
        with contextlib.suppress(DataError):
            uncertainty = (
                self._uncertainty if "_uncertainty" in vars(self) or self._has_cheap_errors() else None
            )
        with contextlib.suppress(DataError):
            has_prior = [isinstance(slot, Model) for slot in self.model._slots.values() if is_free(slot)] == [
                True
            ]
            posterior = (
                self.posterior
                if has_prior and not (hasattr(self, "_rows") and self._rows.chunks and self._rows.chunks[1])
                else None
            )
        names = getattr(self.dist, "_column_names", None)
        return (
            self.model,
            self._estimates,
            self._outcome,
            self._freedom,
            self.trace,
            uncertainty,
            posterior,
            names,
        )

    def _saved(self) -> tuple[str, tuple[Any, ...]]:
        *head, uncertainty, posterior, names = self._kept()
        errors = None
        if uncertainty is not None:
            free = np.flatnonzero(~np.isnan(uncertainty.correlation).all(axis=1))
            errors = (
                uncertainty.elements,
                uncertainty.stderr,
                free,
                uncertainty.correlation[np.ix_(free, free)],
            )
        return "Fit", (*head, errors, posterior, names)

    def __reduce__(self) -> tuple[Any, ...]:
        from .saved import SavedFit

        return SavedFit, self._kept()

    def __deepcopy__(self, _: Any = None) -> "Fit":
        return self

    __copy__ = __deepcopy__

    def summary(self) -> str:
        """A readable table of the estimates, their standard errors and the criteria."""
        return summarise(self)

    def gof(self, n_resamples: int = 999, rng: Any = 0) -> "GoodnessOfFit":
        """Test whether the family suits the data, against refits of samples drawn from the fit with ``rng``.

        >>> lk.fit(lk.Exponential(), np.linspace(10, 12, 20)).gof().pvalue
        0.001
        """
        from ..judging.goodness import goodness_of_fit

        return goodness_of_fit(self, n_resamples, rng)

    def plot(self, kind: str = "density", ax: "Axes | None" = None, *, of: Any = None) -> "Axes":
        """Draw the fit over its data (``"density"``), its quantiles against theirs (``"qq"``), or a
        parameter's prior, likelihood and ``"posterior"``. ``of`` names that parameter, or two columns.

        >>> lk.fit(lk.Normal(), [1, 2, 4, 8]).plot("qq").get_xlabel()
        'fitted quantile'
        """
        from ..plots.fits import plot_fit

        return plot_fit(self, kind, ax, of)

    def _repr_html_(self) -> str:
        return fit_report(self, is_quick=True).html()

    def __repr__(self) -> str:
        return f"<Fit of {self.model!r}: {self.status}, loglik {self.loglik:.6g}, n {self.n:g}>"


def _paired(ends: list[tuple[float, float]], shape: tuple[int, ...]) -> tuple[Any, Any]:
    low, high = np.transpose(ends)
    return (low.reshape(shape), high.reshape(shape)) if shape else ends[0]
