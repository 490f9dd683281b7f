"""A model bound to rows that fall into groups."""

import functools
from typing import Any, cast

import numpy as np

from .. import _likeliest as core
from ..distributions.compositions import Multinomial
from ..distributions.custom import Callbacks
from ..distributions.mixture import Mixture
from ..distributions.model import EMPTY, Model, is_free
from ..distributions.rows import RowModel
from ..distributions.scalar import Scalar
from ..distributions.truncated import Truncated
from ..distributions.walk import at_rows, bounds_by_row, families, mapped, slots_by_row, with_named_knowns
from ..inputs.arrays import Array, as_vector
from ..inputs.table import Observations, Table
from ..results.bootstrap import resamples
from ..results.fit import Fit
from ..results.groups import FAILED, Records
from .binding import Bound, bind, start_of
from .options import Options

#: The numbers before the parameters in each of the core's records.
_HEAD = 4


def _without_bounds(family: Model) -> Model:
    """A name stands for each array of bounds, which would fit neither a group's rows nor new ones."""
    bounds = bounds_by_row(family).items()
    names = {name: name.split()[-1] for name, slot in bounds if isinstance(slot, np.ndarray)}
    return family._with(names) if names else family


class Grouped:
    """``model`` has its columns and labels filled in. A row that breaks a requirement which the core does not
    check has a weight of NaN, so that it costs only its own group."""

    def __init__(
        self, model: Model, rows: Observations, regularize: bool = False, learned: str | None = None
    ) -> None:
        self.given, self.rows, self.weights = model, rows, rows.weights
        self._flaws: list[Array] = []
        self.model: Any
        model = mapped(model, self._with_valid_columns)
        if isinstance(model, Scalar):
            self.model, data = bind(model, rows)
            self.count = len(data[0])
            self._spoil()
            self.data: Any = (*data[:2], self.weights, *data[3:])
            return
        assert isinstance(model, RowModel)
        self.model, self._table = Bound.adapted(self._with_valid_totals(model), rows)
        table, self.count = self._table, self._table.count()
        rows.check_length(self.count)
        # The core never sees a prior that is still to be learned.
        layout = (self.model.without_priors() if learned else self.model)._cached_layout(table.keys)
        self._flaws += [~possible for possible in layout.possible(table)]
        self._spoil()
        self.bound = Bound(
            self.model, table, layout, *layout.bind(table, self.weights, rows.omit_missing, False, regularize)
        )

    @functools.cached_property
    def is_left_out(self) -> Array:
        """The rows that have no weight, or are omitted because all their cells are missing."""
        if isinstance(self.model, Scalar):
            table = Table(self.rows.vector()[0], self.rows.name)
            return ~self.rows.counts(table, table.keys)
        return ~self.rows.counts(self._table, self.model._own_keys() or self._table.keys)

    def _spoil(self) -> None:
        for is_bad in filter(np.any, self._flaws):
            weights = np.ones(self.count) if self.weights is None else self.weights
            self.weights = np.where(is_bad & ~self.is_left_out, np.nan, weights)

    def _with_valid_columns(self, family: Model) -> Model:
        """The family with its columns looked up, and harmless values in place of bad ones."""
        slots = slots_by_row(family)
        columns = {
            name: as_vector(self.rows.column(slot), name)
            for name, slot in slots.items()
            if isinstance(slot, str)
        }
        if not columns or len({len(slot) for slot in {**slots, **columns}.values() if np.ndim(slot)}) > 1:
            return family
        values = {}
        for name, column in columns.items():
            if isinstance(family, Truncated) and name not in family._slots:
                bounds = [bound for bound in slots if bound not in family._slots]
                low, high = (columns.get(bound, slots[bound]) for bound in bounds)
                is_fine = np.ceil(low) <= high if family._is_discrete else low < high
                harmless = -np.inf if name == bounds[0] else np.inf
            elif isinstance(family, Scalar) and name != "n":
                is_fine, harmless = family._form.domains[name].contains(column), 1
            else:
                is_fine, harmless = (column >= 0) & (column <= 2**53) & (column == np.floor(column)), 1
            self._flaws.append(~is_fine)
            values[name] = column if is_fine.all() else np.where(is_fine, column, harmless)
        return family._with(values)

    def _with_valid_totals(self, model: RowModel) -> RowModel:
        """A Multinomial without n cannot read a row with only some cells missing."""
        if not isinstance(model, Multinomial) or model._slots["n"] is not EMPTY:
            return model
        table = Table(self.rows.x, self.rows.name)
        totals, gaps = model._totals(table, table.keys)
        self._flaws.append(is_partial := (gaps > 0) & (gaps < len(table.keys)))
        if not is_partial.any():
            return model
        return Multinomial(np.nan_to_num(np.floor(totals), posinf=0).clip(0), model._slots["probs"])

    @functools.cached_property
    def by_row(self) -> dict[str, Array]:
        """The known values that are given row by row."""
        if isinstance(self.model, Scalar):
            return {name: slot for name, slot in self.model._knowns().items() if isinstance(slot, np.ndarray)}
        entries = self.bound.layout.entries
        return {
            name: slot
            for name, slot in {**self.model._slots, **bounds_by_row(self.model)}.items()
            if isinstance(slot, np.ndarray) and (name not in entries or entries[name].pattern == "scalar")
        }

    @property
    def template(self) -> Model:
        """The model for results, with no values by row but those that it was given."""
        if isinstance(self.model, Scalar):
            return self.given
        model: Model = self.model
        if self.by_row:
            slots = {name: self.given._slots.get(name, 1.0) for name in self.by_row if name in model._slots}
            model = mapped(with_named_knowns(model._with(slots), self.given), _without_bounds)
        template: Model = self.bound._replace(model=cast(RowModel, model)).distribution({})
        return template

    @property
    def freedom(self) -> int:
        if isinstance(self.model, Scalar):
            return sum(map(is_free, self.model._slots.values()))
        return sum(entry.freedom for entry in self.bound.layout.free().values())

    def knowns(self, partition: core.Partition) -> dict[str, Array]:
        if not self.by_row or not self.count:
            return {}
        rows = np.flatnonzero(~self.is_left_out)
        labels = partition.labels()[rows]
        is_spoilt = self.weights is not None and np.isnan(self.weights[rows])

        def own(column: Array) -> Array:
            values = np.full(len(partition), np.nan)
            values[labels] = column
            values[labels[(column != values[labels]) | is_spoilt]] = np.nan
            return values

        return {name: own(column[rows]) for name, column in self.by_row.items()}

    def subset(self, positions: Array) -> tuple[Model, Observations]:
        """The model and the rows of one group, as they were given."""
        model, rows = at_rows(self.model, positions), self.rows.taken(positions)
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
        for value in (value for values in both for value in values.values()):
            # This includes the zeros beside a diagonal.
            value[records[:, 0] >= FAILED] = np.nan
        return records, _in_order(self.model, both) if isinstance(self.model, Mixture) else both


def refits(fit: Fit, options: Options, count: int, seed: int) -> dict[str, Array]:
    """The estimates from ``count`` resamples of a fit's rows."""
    model, rows = fit.model, fit._rows
    # A user's density may repeat, as an angle's does, so each refit climbs from the estimate.
    if any(isinstance(getattr(part, "model", part), Callbacks) for part in families(model)):
        options = options._replace(start=fit.dist)
    grouped = Grouped(model, rows, options.regularize)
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
