"""A model bound to rows that fall into groups."""

import functools
from typing import Any

import numpy as np

from .. import _likeliest as core
from ..distributions.mixture import Mixture
from ..distributions.model import Model, is_free
from ..distributions.rows import RowModel
from ..distributions.scalar import Scalar
from ..errors import NoEstimateError
from ..inputs.arrays import Array, as_vector
from ..inputs.table import Observations
from ..results.bootstrap import resamples
from ..results.groups import Records
from .binding import Bound, bind, start_of
from .options import Options

#: The numbers before the parameters in each of the core's records.
_HEAD = 4


class Grouped:
    """``model`` has its columns and labels filled in. A row that breaks a requirement which the core does not
    check has a weight of NaN, so that it costs only its own group."""

    def __init__(
        self, model: Model, rows: Observations, regularize: bool = False, learned: str | None = None
    ) -> None:
        self.given, self.rows, self.weights = model, rows, rows.weights
        self.model: Any
        if isinstance(model, Scalar):
            self.count = len(rows.vector()[0])
            rows.check_length(self.count)
            self.model, data = bind(self._with_valid_columns(model), rows)
            self.data: Any = (*data[:2], self.weights, *data[3:])
            return
        assert isinstance(model, RowModel)
        self.model, table = Bound.adapted(model, rows)
        # The core never sees a prior that is still to be learned.
        self.count, layout = (
            table.count(),
            (self.model.without_priors() if learned else self.model)._cached_layout(table.keys),
        )
        rows.check_length(self.count)
        for possible in layout.possible(table):
            self._spoil(~possible)
        self.bound = Bound(
            self.model, table, layout, *layout.bind(table, self.weights, rows.omit_missing, False, regularize)
        )

    def _spoil(self, is_bad: Array) -> None:
        if is_bad.any():
            weights = np.ones(self.count) if self.weights is None else self.weights
            self.weights = np.where(is_bad & (weights != 0), np.nan, weights)

    def _with_valid_columns(self, model: Scalar) -> Scalar:
        values = {}
        for name, slot in model._slots.items():
            if isinstance(slot, str) and len(column := as_vector(self.rows.column(slot), name)) == self.count:
                is_bad = ~model._form.domains[name].contains(column)
                if name == "n":
                    is_bad |= column != np.floor(column)
                is_left_out = np.isnan(self.rows.vector()[0]) & self.rows.omit_missing
                self._spoil(is_bad & ~is_left_out)
                values[name] = np.where(is_bad, 1, column) if is_bad.any() else column
        return model._with(values) if values else model

    @functools.cached_property
    def by_row(self) -> dict[str, Array]:
        """The known values that are given row by row."""
        if isinstance(self.model, Scalar):
            return {name: slot for name, slot in self.model._knowns().items() if isinstance(slot, np.ndarray)}
        entries = self.bound.layout.entries
        return {
            name: slot
            for name, slot in self.model._slots.items()
            if isinstance(slot, np.ndarray) and (name not in entries or entries[name].pattern == "scalar")
        }

    @property
    def template(self) -> Model:
        """The model for results, with no values by row but those that it was given."""
        if isinstance(self.model, Scalar):
            return self.given
        model: Model = self.bound.distribution({})
        return (
            model._with({name: self.given._slots.get(name, 1.0) for name in self.by_row})
            if self.by_row
            else model
        )

    @property
    def freedom(self) -> int:
        if isinstance(self.model, Scalar):
            return sum(map(is_free, self.model._slots.values()))
        return sum(entry.freedom for entry in self.bound.layout.free().values())

    def knowns(self, partition: core.Partition) -> dict[str, Array]:
        if not self.by_row or not self.count:
            return {}
        leaders, labels = partition.leaders(), partition.labels()

        def own(column: Array) -> Array:
            values = column[leaders]
            values[labels[column != values[labels]]] = np.nan
            return values

        return {name: own(column) for name, column in self.by_row.items()}

    def subset(self, positions: Array) -> tuple[Model, Observations]:
        """The model and the rows of one group, as they were given."""
        model = (
            self.model._with({name: column[positions] for name, column in self.by_row.items()})
            if self.by_row
            else self.model
        )
        rows = self.rows.taken(positions)
        names = {name: slot for name, slot in self.given._slots.items() if isinstance(slot, str)}
        return model._with(names) if names and isinstance(model, Scalar) else model, rows

    def fit(
        self,
        partition: core.Partition,
        options: Options,
        tied: tuple[str, ...] = (),
        with_errors: bool = True,
    ) -> Records:
        if isinstance(self.model, Scalar):
            records, (estimates, stderr) = self._fit_scalars(partition, options, tied)
        else:
            records, (estimates, stderr) = self._fit_mixtures(partition, options, with_errors)
        return Records(records[:, 0], records[:, 1], records[:, 2], records[:, 3], estimates, stderr, {}, {})

    def _fit_scalars(
        self, partition: core.Partition, options: Options, tied: tuple[str, ...]
    ) -> tuple[Array, list[dict[str, Array]]]:
        names = list(self.model._form.domains)
        settings = (
            start_of(self.model, options.start),
            options.max_iter,
            options.tol,
            bool(options.regularize),
        )
        records = self.model._compiled_model.fit_groups(
            self.data, partition, [name in tied for name in names], settings
        )
        free = [name for name, slot in self.model._slots.items() if is_free(slot)]
        return records, [
            {name: records[:, first + names.index(name)] for name in free}
            for first in (_HEAD, _HEAD + len(names))
        ]

    def _fit_mixtures(
        self, partition: core.Partition, options: Options, with_errors: bool
    ) -> tuple[Array, list[dict[str, Array]]]:
        bound = self.bound
        start = None if options.start is None else bound.theta_of(options.start, "start", self.rows).tolist()
        records = bound.compiled.fit_groups(bound.data, partition, start, options.settings())
        thetas = records[:, _HEAD:]
        errors = (
            bound.compiled.group_errors(bound.data, partition, thetas.ravel())
            if with_errors
            else np.full_like(thetas, np.nan)
        )
        both = [bound.layout.unpack(thetas), bound.layout.unpack(errors)]
        return records, _in_order(self.model, both) if isinstance(self.model, Mixture) else both


def refits(model: Model, rows: Observations, options: Options, count: int, seed: int) -> dict[str, Array]:
    """The estimates from ``count`` resamples of the rows."""
    grouped = Grouped(model, rows, options.regularize)
    if isinstance(model, Scalar) and any(
        model._form.domains[name].is_end for name, slot in model._slots.items() if is_free(slot)
    ):
        raise NoEstimateError(
            "no resample reaches past the data, so the bootstrap fails for an end of the support; use "
            "method='profile'"
        )
    weights = np.ones(grouped.count) if rows.weights is None else rows.weights.astype(float)
    parts = [
        grouped.fit(partition, options, with_errors=False).estimates
        for partition in resamples(weights, count, seed)
    ]
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _in_order(model: Mixture, both: list[dict[str, Array]]) -> list[dict[str, Array]]:
    """Estimates and their errors, with each group's interchangeable components sorted."""
    estimates = {name: np.array(value) for name, value in both[0].items()}
    both = [{name: np.array(value) for name, value in values.items()} for values in both]
    if not estimates:
        return both
    some = next(iter(estimates.values()))
    orders = np.tile(np.arange(len(model.components)), (len(some), 1))
    for group in np.flatnonzero(~np.isnan(some.reshape(len(some), -1)[:, 0])):
        orders[group] = model._order({name: value[group] for name, value in estimates.items()})
    distinct, kinds = np.unique(orders, axis=0, return_inverse=True)
    for kind, order in enumerate(distinct):
        groups = np.flatnonzero(kinds.ravel() == kind)
        for values in both:
            for name, value in model._permuted(
                {name: value[groups] for name, value in values.items()}, order
            ).items():
                values[name][groups] = value
    return both
