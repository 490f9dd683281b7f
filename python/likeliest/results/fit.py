"""An estimate and its uncertainty."""

import contextlib
import functools
import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..distributions.linear import has_linear
from ..distributions.model import Model, Values, is_free
from ..distributions.prediction import array_keywords, given, of_plain_rows
from ..distributions.scalar import Scalar
from ..distributions.walk import slots_by_row
from ..errors import DataError, Error
from ..inputs import frames
from ..inputs.arrays import Array, one_of
from ..storage import Saveable
from . import conjugate, services
from .inference import Intervals, wald_multiple
from .inference import check_level as check_level
from .text import fit_line, fit_report, summarise
from .uncertainty import Uncertainty

# Public methods quote these names, since `inspect.signature` would look them up.
if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from .goodness import GoodnessOfFit


class Outcome(NamedTuple):
    status: str
    loglik: float
    logprior: float
    weight: float


def packed(uncertainty: Uncertainty) -> tuple[Any, ...]:
    """The arguments of ``Uncertainty.among``, which leave out the correlations that are all NaN."""
    elements, stderr, correlation = uncertainty
    free = np.flatnonzero(~np.isnan(correlation).all(axis=1))
    return elements, stderr, free.tolist(), correlation[np.ix_(free, free)]


class Fit(Saveable, Intervals):
    """What ``lk.fit`` returns. It refers to the data and does not copy them.

    >>> fit = lk.fit(lk.Poisson(), [3, 5, 4, 4])
    >>> fit.params, fit.stderr, fit.status
    ({'rate': 4.0}, {'rate': 1.0}, 'converged')
    """

    @property
    def _outcome(self) -> Outcome:
        raise NotImplementedError

    @property
    def _freedom(self) -> int:
        raise NotImplementedError

    def _has_cheap_errors(self) -> bool:
        """Whether standard errors are worth computing just to save them."""
        return True

    def _saves_errors(self) -> bool:
        return "_uncertainty" in vars(self) or self._has_cheap_errors()

    def _has_rows(self) -> bool:
        """Whether the rows are in memory: not for chunks, a ``Summary`` or a saved fit."""
        return self._rows.chunks is None

    def _slots(self) -> dict[str, Any]:
        return self.model._flat_slots()

    def _arrays(self) -> tuple[list[Array], Array | None]:
        """The columns and the weights that the core read."""
        return [], None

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

    def predict(self, data: Any, **known: Any) -> Any:
        """For a family whose slots are ``Linear`` or given by row: the distribution of each row of ``data``.
        A frame's columns are matched by name. ``known`` replaces a known parameter or the ``offset``; one
        that was an array must be given, unless ``data`` is what was fitted, and not a copy.

        >>> fit = lk.fit(lk.Normal(mu=lk.Linear()), [1, 3, 4, 8], data={"dose": [0, 1, 2, 3]})
        >>> fit.predict({"dose": [10]}).mean().round(9)
        array([22.7])
        """
        dist = self._for_new_rows()
        if not known and (found := of_plain_rows(dist, data)) is not None:
            return found
        by_row = slots_by_row(dist).values() if isinstance(dist, Scalar) else ()
        if not (has_linear(dist) or any(isinstance(slot, str | np.ndarray) for slot in by_row)):
            raise DataError(
                "use fit.dist, whose predict method gives a mixture's components: fit.predict needs a Linear "
                f"slot or values by row, and {self.model!r} has no Linear slot"
            )
        table = self._rows.table if self._has_rows() else None
        is_own = table is not None and table.is_of(data)
        if is_own and not known.keys() >= set(array_keywords(dist)):
            self._check_unchanged()
        return given(dist, data, known, is_own)

    def _for_new_rows(self) -> Any:
        """The fitted distribution, with the names of the columns that its slots read."""
        return self.dist

    def to_frame(self, level: float = 0.95, method: str = "wald") -> Any:
        """A row for each of ``names``, with its estimate, its standard error and its ``interval``. A Wald
        interval costs nothing more, but may leave the parameter's range.

        >>> list(lk.fit(lk.Poisson(), [3, 5]).to_frame())
        ['name', 'estimate', 'stderr', 'low', 'high']
        """
        estimates, stderr = self._uncertainty.flatten(self._estimates), self._uncertainty.stderr
        low, high = estimates + np.multiply.outer([-1, 1], wald_multiple(level) * stderr)
        if one_of(method, "method", ("wald", "profile")) == "profile":
            low, high = np.reshape([self.interval(name, level) for name in self.names], (-1, 2)).T
        columns = {
            "name": np.array(self.names, object),
            "estimate": estimates,
            "stderr": stderr.copy(),
            "low": low,
            "high": high,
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
        errors = posterior = None
        is_in_chunks = bool(self._rows.chunks and self._rows.chunks[-1])
        with contextlib.suppress(Error):
            if self._saves_errors():
                errors = packed(self._uncertainty)
        priors = [isinstance(slot, Model) for slot in self.model._slots.values() if is_free(slot)]
        with contextlib.suppress(Error):
            if priors == [True] and not is_in_chunks:
                posterior = self.posterior
        names = getattr(self.dist, "_column_names", None)
        return self.model, self._estimates, self._outcome, self._freedom, self.trace, errors, posterior, names

    def _saved(self) -> tuple[str, tuple[Any, ...]]:
        return "Fit", self._kept()

    def __reduce__(self) -> tuple[Any, ...]:
        from .saved import SavedFit

        return SavedFit, self._kept()

    def __deepcopy__(self, _: Any = None) -> Fit:
        return self

    __copy__ = __deepcopy__

    def summary(self) -> str:
        """A readable table of the estimates, their standard errors and the criteria."""
        return summarise(self)

    def gof(self, n_resamples: int = 999, rng: Any = 0) -> "GoodnessOfFit":  # noqa: UP037
        """Test whether the family suits the data, against refits of samples drawn from the fit with ``rng``.

        >>> lk.fit(lk.Exponential(), np.linspace(10, 12, 20)).gof().pvalue
        0.001
        """
        return services.provider.goodness_of_fit(self, n_resamples, rng)

    def plot(self, kind: str = "density", ax: "Axes | None" = None, *, of: Any = None) -> "Axes":  # noqa: UP037
        """Draw the fit over its data (``"density"``), its quantiles against theirs (``"qq"``), or a
        parameter's prior, likelihood and ``"posterior"``. ``of`` names that parameter, or two columns.

        >>> lk.fit(lk.Normal(), [1, 2, 4, 8]).plot("qq").get_xlabel()
        'fitted quantile'
        """
        return services.provider.plot_fit(self, kind, ax, of)

    def _repr_html_(self) -> str:
        return fit_report(self, is_quick=True).html()

    def __repr__(self) -> str:
        return fit_line(self)
