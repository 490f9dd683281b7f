"""Each group's totals, from which its posterior follows under a learned or a conjugate prior."""

from typing import Any

import numpy as np

from .. import _likeliest as core
from ..distributions.categorical import Categorical
from ..distributions.compositions import Dirichlet, Multinomial
from ..distributions.model import EMPTY, Model, is_free
from ..distributions.positive import Beta
from ..distributions.real import Normal
from ..distributions.scalar import Scalar
from ..distributions.stack import stacked
from ..errors import DataError
from ..inputs.arrays import Array
from ..results import conjugate
from ..results.groups import BOUNDARY, FAILED, INVALID, UNSEEN, Records
from . import empirical
from .grouped import Grouped


class Totals:
    """Weighted sums within groups, over the rows that count. A last entry stands for a group without rows."""

    def __init__(self, grouped: Grouped, partition: core.Partition) -> None:
        self.model, self.labels, self.size = grouped.model, partition.labels(), len(partition) + 1
        is_scalar = isinstance(self.model, Scalar)
        arrays = (
            [column for column in grouped.data[:2] if column is not None]
            if is_scalar
            else grouped.bound.data[0]
        )
        self.columns = [
            column.astype(float, copy=False) for array in arrays for column in np.atleast_2d(array.T)
        ]
        self.weights = np.ones(grouped.count) if grouped.weights is None else grouped.weights.astype(float)
        self.has_gap = (
            np.isnan(self.columns).any(axis=0) if len(self.columns) > 1 else np.isnan(self.columns[0])
        )
        self.is_left_out = grouped.is_left_out

    def keep(self, is_valid: Array) -> None:
        """Leave out the rows of all other groups."""
        self.is_left_out = self.is_left_out | ~is_valid[self.labels]

    def __call__(self, values: Any) -> Array:
        with np.errstate(invalid="ignore"):
            terms = np.where(self.is_left_out, 0, self.weights * values)
        return np.bincount(self.labels, terms, self.size).astype(float, copy=False)

    def counts(self) -> Array:
        """Each group's count of each category."""
        if not isinstance(self.model, Categorical):
            return np.column_stack([self(column) for column in self.columns])
        width, is_kept = len(self.model._labels), ~self.is_left_out
        cells = self.labels[is_kept] * width + self.columns[0][is_kept].astype(np.intp)
        return np.bincount(cells, self.weights[is_kept], self.size * width).reshape(-1, width)

    def logliks(self, values: dict[str, Any]) -> Array:
        """Each row's log-likelihood, given parameters for all groups or for each."""
        if isinstance(self.model, Scalar):
            own = {name: value[self.labels] if np.ndim(value) else value for name, value in values.items()}
            logs: Array = self.model._with_unchecked(own)._log_likelihoods(self.columns[0], self.columns[-1])
            return logs
        probs = np.broadcast_to(values["probs"], (self.size, np.shape(values["probs"])[-1]))
        with np.errstate(divide="ignore", invalid="ignore"):
            if isinstance(self.model, Categorical):
                return np.asarray(np.log(probs[self.labels, np.nan_to_num(self.columns[0]).astype(np.intp)]))
            even = self.model._with({"probs": np.full(len(self.columns), 1 / len(self.columns))})
            logs = even.logpdf(np.column_stack(self.columns))
            for column, share in zip(self.columns, probs.T):
                logs = logs + np.where(column > 0, column * np.log(share * len(self.columns))[self.labels], 0)
            return np.asarray(logs)


def _masked(values: Array, is_valid: Array) -> Array:
    return np.where(is_valid.reshape(-1, *[1] * (values.ndim - 1)), values, np.nan)


def _learned(grouped: Grouped, name: str, total: Totals) -> empirical.Learned:
    model, x = grouped.model, total.columns[0]
    prior, known = model._slots[name], {other: slot for other, slot in model._slots.items() if other != name}
    if isinstance(prior, Dirichlet):
        return empirical.from_counts(prior, total.counts())
    is_exact = (x == total.columns[-1]) | total.is_left_out
    if not (
        is_exact.all()
        or (type(model).__name__ == "Exponential" and np.all(is_exact | (total.columns[-1] == np.inf)))
    ):
        raise DataError(
            "a prior is learned from censored rows only for an Exponential, censored on the right"
        )
    if not isinstance(prior, Normal):
        a, b = conjugate.POWERS[type(model).__name__, name][1](x, known)
        a, b = total(a * is_exact), total(b)
        return (
            empirical.from_counts(prior, np.column_stack([a, b]))
            if isinstance(prior, Beta)
            else empirical.from_events(prior, a, b)
        )
    (width,) = known.values()
    with np.errstate(divide="ignore", invalid="ignore"):
        precision = 1.0 if is_free(width) else np.power(width, -1.0 if model._variant else -2.0)
        centre, sizes = x[~total.is_left_out][0], total(precision)
        means = total((x - centre) * precision) / sizes
        squares = total((x - centre - means[total.labels]) ** 2).sum() if is_free(width) else 0.0
    return empirical.from_means(
        prior, centre + means, sizes, squares, total(1).sum(), model if is_free(width) else None
    )


def learn(grouped: Grouped, partition: core.Partition, name: str) -> tuple[Records, Records, Model, Model]:
    """The groups' records, that of an unseen group, the learned prior and the form of the posteriors."""
    model, total = grouped.model, Totals(grouped, partition)
    is_scalar, free = (
        isinstance(model, Scalar),
        [other for other, slot in model._slots.items() if is_free(slot)],
    )
    width = 0 if is_scalar else len(model._labels) if isinstance(model, Categorical) else len(total.columns)
    inside: Any = dict.fromkeys(free, 0.5) if is_scalar else {name: np.full(width, 1 / width)}
    # A row is valid if it is possible at some parameters; for a Normal, at its own value.
    logs = total.columns[0] if isinstance(model, Normal) else total.logliks(inside)
    if isinstance(model, Normal) and not is_free(known := list(model._slots.values())[1]):
        logs = np.where(known > 0, logs, np.nan)
    is_bad = ~total.is_left_out & ~(
        np.isfinite(logs) & ~total.has_gap & (total.weights > 0) & (total.weights < np.inf)
    )
    n = np.bincount(total.labels, np.where(total.is_left_out | total.has_gap, 0, total.weights), total.size)
    is_valid = (np.bincount(total.labels, is_bad, total.size) == 0) & (n > 0)
    if not is_valid.any():
        raise DataError(
            f"no group has valid data for {grouped.given!r}, so no prior can be learned; "
            "lk.fit names a bad row"
        )
    total.keep(is_valid)
    is_valid[-1] = True

    learned = _learned(grouped, name, total)
    estimates, stderr = {name: learned.modes}, {name: learned.stderr}
    for other in set(free) - {name}:
        assert learned.width is not None
        estimates[other], stderr[other] = (np.full(total.size, value) for value in learned.width)
    is_on_edge = np.isnan(learned.stderr).reshape(total.size, -1).any(axis=1) | learned.is_pooled
    codes = np.where(is_valid, is_on_edge * BOUNDARY, INVALID)
    codes[-1] = UNSEEN
    logprior = np.zeros(total.size) if learned.is_pooled else learned.prior.logpdf(learned.modes)
    records = Records(
        codes, total(total.logliks(estimates)), logprior, n, estimates, stderr, {}, learned.posterior
    )
    records = records.mapped(lambda values: _masked(values, is_valid))._replace(codes=codes, n=n)
    form = type(model._slots[name])()
    return (
        records.mapped(lambda values: values[:-1]),
        records.mapped(lambda values: values[-1:]),
        learned.prior,
        form,
    )


def _shared(records: Records, tied: tuple[str, ...]) -> Records:
    """An unseen group, which has the tied parameters of any group with an estimate."""
    first = np.flatnonzero(records.codes < FAILED)[:1]
    estimates, stderr = (
        {name: values[name][first] for name in tied if len(first)}
        for values in (records.estimates, records.stderr)
    )
    return Records.unseen(estimates, {})._replace(stderr=stderr)


def with_posterior(
    grouped: Grouped, partition: core.Partition, records: Records, tied: tuple[str, ...]
) -> tuple[Records, Records | None, Model | None]:
    """The records with their posteriors if the prior is conjugate, that of an unseen group, and the
    posteriors' form."""
    free = {name: slot for name, slot in grouped.model._slots.items() if is_free(slot)}
    has_totals = isinstance(grouped.model, Scalar | Categorical | Multinomial)
    unseen = _shared(records, tied) if tied else None
    if len(free) != 1 or EMPTY in free.values() or not has_totals:
        return records, unseen, None
    ((name, prior),) = free.items()
    total, is_valid = Totals(grouped, partition), np.append(records.codes < FAILED, True)
    # Neither a row with only some cells missing nor one measured without error has a conjugate posterior.
    widths = [grouped.model._slots.get(width) for width in ("sigma", "var") if name == "mu"]
    is_odd = total.has_gap | np.any([width == 0 for width in widths if width is not None], axis=0)
    odd = total.labels[is_odd & ~total.is_left_out]
    if tied and (is_valid[odd].any() or not is_valid[:-1].any()):
        is_valid[:] = False
    is_valid[odd] = False
    total.keep(is_valid)

    def pooled(values: Any) -> Array:
        return np.full(total.size, total(values).sum())

    found: Any
    if isinstance(grouped.model, Scalar):
        known = {other: slot for other, slot in grouped.model._slots.items() if other != name}
        found = conjugate.of_scalar(
            grouped.model, name, prior, known, total.columns, ~total.is_left_out, pooled if tied else total
        )
    else:
        found = stacked(Dirichlet(), {"alpha": prior.params["alpha"] + total.counts()}, (total.size,))
    if found is None:
        return records, unseen, None
    posterior = {key: _masked(value, is_valid) for key, value in found.params.items()}
    form = Dirichlet() if "alpha" in posterior else found._with(dict.fromkeys(posterior, EMPTY))
    last = {key: value[-1:] for key, value in posterior.items()}
    unseen = (unseen or Records.unseen({name: np.array([prior.mode()])}, {}))._replace(posterior=last)
    return records._replace(posterior={key: value[:-1] for key, value in posterior.items()}), unseen, form
