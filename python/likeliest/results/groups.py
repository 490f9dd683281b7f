"""The results of many fits, as arrays."""

import functools
import math
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np

from ..distributions.model import Model
from ..distributions.stack import stacked
from ..errors import DataError, NoEstimateError
from ..inputs import frames
from ..inputs.arrays import Array, show
from ..inputs.grouping import GroupKeys, objects
from ..storage import Saveable
from . import services
from .fit import Fit, Outcome, check_level
from .saved import SavedFit
from .text import Report, Reported, entries, groups_report
from .uncertainty import Element, Uncertainty

# Public methods quote these names, since `inspect.signature` would look them up.
if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: By the core's codes. Those from ``FAILED`` to the last but one have no estimate.
STATUSES = ("converged", "boundary", "stopped", "no_estimate", "not_converged", "invalid_data", "unseen")
BOUNDARY, FAILED, INVALID, UNSEEN = 1, 3, 5, 6


class Records(NamedTuple):
    """Arrays with one entry for each group along their first axis."""

    codes: Array
    loglik: Array
    logprior: Array
    n: Array
    estimates: dict[str, Array]
    stderr: dict[str, Array]
    #: Each known value that was given by row: the group's own, or NaN if it varies within the group.
    knowns: dict[str, Array]
    #: The parameters of the posterior, if there is one.
    posterior: dict[str, Array]

    def taken(self, positions: Array, unseen: Records | None) -> Records:
        """The given groups. Position −1 takes the one group of ``unseen``, or else NaN."""

        def take(own: Any, other: Any) -> Any:
            if isinstance(own, dict):
                return {name: take(value, (other or {}).get(name)) for name, value in own.items()}
            values = own[positions] if len(own) else np.empty((len(positions), *own.shape[1:]))
            values[positions < 0] = np.nan if other is None else other
            return values

        return Records(*map(take, self, unseen or Records.unseen({}, {})))

    @classmethod
    def unseen(cls, estimates: dict[str, Array], posterior: dict[str, Array]) -> Records:
        return cls(np.array([UNSEEN]), np.zeros(1), np.zeros(1), np.zeros(1), estimates, {}, {}, posterior)

    def mapped(self, change: Callable[[Array], Array]) -> Records:
        parts = (
            {name: change(value) for name, value in own.items()} if isinstance(own, dict) else change(own)
            for own in cast("tuple[Any, ...]", self)
        )
        return Records(*cast("Iterator[Any]", parts))


class GroupFits(Saveable, Reported):
    """What ``lk.fit_groups`` returns: arrays in the order of ``keys``.

    >>> fits = lk.fit_groups(lk.Poisson(), [3, 5, 0, 2], by=["b", "b", "a", "a"])
    >>> fits.keys.tolist(), fits.params["rate"], fits["b"].n
    (['a', 'b'], array([1., 4.]), 2.0)
    """

    def __init__(
        self,
        model: Model,
        keys: GroupKeys,
        records: Records,
        freedom: int,
        priors: dict[str, Model],
        conjugate: Model | None = None,
        unseen: Records | None = None,
        refit: Callable[[int], Fit] | None = None,
    ) -> None:
        #: The model that was fitted, with its labels filled in.
        self.model = model
        #: The priors that were learned, by the name of their parameter.
        self.priors = priors
        self._keys, self._records, self._freedom = keys, records, freedom
        self._conjugate, self._unseen, self._refit = conjugate, unseen, refit

    def __getstate__(self) -> dict[str, Any]:
        """The rows are not saved, so ``fits[key]`` then holds only estimates and standard errors."""
        return {**self.__dict__, "_refit": None}

    def _saved(self) -> tuple[str, tuple[Any, ...]]:
        keys = self._keys.arrays, self._keys.shape, self._keys.library
        return "GroupFits", (
            self.model,
            keys,
            self._records,
            self._freedom,
            self.priors,
            self._conjugate,
            self._unseen,
        )

    def _shaped(self, values: Array) -> Array:
        view = values.reshape(self._keys.shape + values.shape[1:])
        view.flags.writeable = False
        return view

    def _all_shaped(self, values: dict[str, Array]) -> dict[str, Array]:
        return {name: self._shaped(value) for name, value in values.items()}

    @property
    def keys(self) -> Array:
        """The sorted keys, with a null one last. Several columns give tuples."""
        return self._shaped(self._keys.values)

    @property
    def params(self) -> dict[str, Array]:
        """Every parameter by name. A known one that varies within a group is NaN there."""
        records, count = self._records, len(self)
        shared = {
            name: np.broadcast_to(slot, (count, *np.shape(slot)))
            for name, slot in self.model._slots.items()
            if name not in records.estimates and name not in records.knowns
        }
        values = {**shared, **records.knowns, **records.estimates}
        return self._all_shaped({name: values[name] for name in self.model._slots})

    @property
    def stderr(self) -> dict[str, Array]:
        """The standard errors of the estimated parameters."""
        return self._all_shaped(self._records.stderr)

    @property
    def loglik(self) -> Array:
        """Each group's log-likelihood, without the prior."""
        return self._shaped(self._records.loglik)

    @property
    def n(self) -> Array:
        """The summed weight of each group's rows that count."""
        return self._shaped(self._records.n)

    @functools.cached_property
    def status(self) -> Array:
        """A fit's status; or for a group without an estimate ``"no_estimate"``, ``"not_converged"`` or
        ``"invalid_data"``. ``at`` adds ``"unseen"``."""
        return self._shaped(objects(STATUSES)[self._records.codes.astype(np.intp)])

    @functools.cached_property
    def dist(self) -> Any:
        """The fitted distributions as one, with arrays for parameters. An exposure that varies within a group
        becomes one; any other such value is NaN."""
        knowns = {
            name: np.nan_to_num(value, nan=1.0) if name.endswith("exposure") else value
            for name, value in self._records.knowns.items()
        }
        return stacked(self.model, self._all_shaped({**self._records.estimates, **knowns}), self._keys.shape)

    @functools.cached_property
    def posterior(self) -> Any:
        """Every group's posterior, under a learned or conjugate prior."""
        if self._conjugate is None:
            raise DataError(
                f"{self.model!r} has neither a learned nor a conjugate prior, so it has no exact posterior"
            )
        return stacked(self._conjugate, self._all_shaped(self._records.posterior), self._keys.shape)

    def __len__(self) -> int:
        return len(self._records.codes)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._keys.values)

    def _position(self, key: Any) -> int:
        parts = key if isinstance(key, tuple) and len(self._keys.columns) > 1 else (key,)
        if len(parts) != len(self._keys.columns):
            return -1
        asked = GroupKeys(
            {name: objects([part]) for name, part in zip(self._keys.columns, parts)}, (1,), None
        )
        return int(self._keys.locate(asked)[0])

    def __contains__(self, key: Any) -> bool:
        return self._position(key) >= 0

    def __getitem__(self, key: Any) -> Fit:
        """One group as a ``Fit``. For a group without an estimate, it raises the error that says why."""
        position = self._position(key)
        if position < 0:
            raise KeyError(f"no group has the key {show(key)}; at() gives an unseen key the prior")
        return self._fit_at(position, key)

    def _fit_at(self, position: int, key: Any) -> Fit:
        records = self._records
        code, loglik = int(records.codes[position]), float(records.loglik[position])
        if self._refit is not None and code != UNSEEN:
            fit = self._refit(position)
            if not (fit.loglik == loglik or abs(fit.loglik - loglik) <= 1e-7 * (abs(loglik) + fit.n)):
                raise DataError(f"the data of the group {show(key)} have changed since the fit")
            return fit
        if FAILED <= code < UNSEEN:
            raise (DataError if code == INVALID else NoEstimateError)(
                f"the group {show(key)} has the status {STATUSES[code]}"
            )
        estimates, stderr = (
            {
                name: value[position].tolist() if value.ndim == 1 else value[position]
                for name, value in values.items()
            }
            for values in (records.estimates, records.stderr)
        )
        elements = [
            Element(label, ((name, index),), (-math.inf, math.inf))
            for name, index, label in entries(estimates, self.model)
        ]
        errors = np.concatenate([np.ravel(value) for value in stderr.values()] or [np.empty(0)])
        uncertainty = Uncertainty(elements, errors, np.where(np.eye(len(errors)), 1, np.nan))
        outcome = Outcome(
            STATUSES[code], loglik, float(records.logprior[position]), float(records.n[position])
        )
        own = {name: float(value[position]) for name, value in records.knowns.items()}
        own = {name: value for name, value in own.items() if value == value}
        model = self.model._with(own) if own else self.model
        return SavedFit(
            model, estimates, outcome, self._freedom, np.array([loglik + outcome.logprior]), uncertainty
        )

    def at(self, keys: Any) -> GroupFits:
        """The groups with these keys, in that order. A key that was not seen gets the status ``"unseen"``,
        the shared value of a tied parameter, and otherwise the prior if there is a learned or conjugate one.

        >>> fits = lk.fit_groups(lk.Poisson(lk.Gamma(3, rate=1)), [3, 5], by=["a", "b"])
        >>> fits.at(["b", "new"]).posterior.mean()
        array([4., 3.])
        """
        asked = self._keys.asked(keys)
        positions, refit = self._keys.locate(asked), self._refit
        return GroupFits(
            self.model,
            asked,
            self._records.taken(positions, self._unseen),
            self._freedom,
            self.priors,
            self._conjugate,
            self._unseen,
            refit and (lambda position: refit(int(positions[position]))),
        )

    def _columns(self, level: float) -> dict[str, Array]:
        records, tail = self._records, (1 - check_level(level)) / 2
        values = {}
        for name, estimate in records.estimates.items():
            values[name, ""], values[name, "_stderr"] = estimate, records.stderr[name]
        if self._conjugate is not None:
            name, posterior = (
                next(iter(records.estimates)),
                stacked(self._conjugate, records.posterior, (len(self),)),
            )
            ends = {"_mean": posterior.mean(), "_low": posterior.ppf(tail), "_high": posterior.isf(tail)}
            values.update({(name, suffix): value for suffix, value in ends.items()})
        labels = getattr(self.model, "labels", None)
        columns = {
            name
            + (f"[{labels[index[0]] if labels else ', '.join(map(str, index))}]" if index else "")
            + suffix: (np.array(value[(..., *index)]))
            for (name, suffix), value in values.items()
            for index in np.ndindex(value.shape[1:])
        }
        return {
            **columns,
            "loglik": np.array(records.loglik),
            "n": np.array(records.n),
            "status": self.status.ravel(),
        }

    def to_frame(self, level: float = 0.95) -> Any:
        """One row for each group, in the kind of frame that came in; pandas if none did.

        The columns are the keys, each estimate and its ``_stderr``, with a posterior its ``_mean``, ``_low``
        and ``_high`` at ``level``, and ``loglik``, ``n`` and ``status``.
        """
        keys = self._keys.columns
        results = {name + "_fit" * (name in keys): value for name, value in self._columns(level).items()}
        return frames.build({**keys, **results}, self._keys.library)

    def plot(self, ax: "Axes | None" = None, *, of: str | None = None) -> "Axes":  # noqa: UP037
        """Draw how far a learned or conjugate prior shrinks each group; otherwise the estimates in order,
        with their intervals. ``of`` names the parameter.

        >>> lk.fit_groups(lk.Poisson(lk.Gamma(3, rate=1)), [0, 9], by=["a", "b"]).plot().get_ylabel()
        'posterior mean of rate'
        """
        return services.provider.plot_groups(self, ax, of)

    def _report(self) -> Report:
        return groups_report(self)

    def _counts(self) -> dict[str, int]:
        counts = np.bincount(self._records.codes.astype(np.intp), minlength=len(STATUSES))
        return {status: int(count) for status, count in zip(STATUSES, counts) if count}

    def __repr__(self) -> str:
        counts = ", ".join(f"{count:,} {status}" for status, count in self._counts().items())
        return f"<{len(self):,} fits of {self.model!r}: {counts}>"
