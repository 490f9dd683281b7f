"""What the survey takes from one chunk."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from ..distributions.categorical import Categorical
from ..distributions.design import Design
from ..distributions.independent import Independent
from ..distributions.linear import has_linear
from ..distributions.mixture import Mixture
from ..distributions.model import Model
from ..distributions.walk import families, slots_by_row
from ..errors import NoRowsError
from ..inputs.arrays import Array, require
from ..inputs.censored import Censored
from ..inputs.grouping import objects
from ..inputs.labels import Labelled
from ..inputs.table import Keys, Observations
from . import classes, reservoir
from .binding import table_of
from .jobs import Job
from .reservoir import Piece, Reservoir


def _label_keys(model: Model, keys: Keys) -> Keys:
    """The columns of x that a Categorical models."""
    if isinstance(model, Mixture):
        return tuple({key: None for part in model.components for key in _label_keys(part, keys)})
    if not isinstance(model, Independent):
        return keys if isinstance(model, Categorical) else ()
    if isinstance(model.parts, Model):
        return _label_keys(model.parts, keys)
    return tuple(key for part, own, _ in model._factors(keys) for key in _label_keys(part, own))


class Chunk:
    """The columns of a chunk that a model reads, and the weights of the rows that count."""

    def __init__(self, model: Any, rows: Observations) -> None:
        self.model, self.rows, self.weights = model, rows, rows.weights
        self.x = table_of(model, rows)
        self.keys: Keys = getattr(model, "_own_keys", lambda: None)() or self.x.keys
        self.count = self.x.count(self.keys)
        rows.check_length(self.count)
        if (weights := rows.weights) is not None:
            is_fine = (weights >= 0) & (weights < np.inf)
            require(is_fine, weights, "weights", "weights must be finite and not negative")
        #: Each column of labels, by its argument and its key.
        self.labels = {("x", key): self.x.labels(key) for key in _label_keys(model, self.keys)}
        if rows.omit_missing:
            # Read as numbers, a column shows its gaps without being sorted into labels.
            for key in (key for key in self.keys if ("x", key) not in self.labels):
                self.x.numbers(key)
            self.drop(~rows.counts(self.x, self.keys))

    def drop(self, is_dropped: Array) -> None:
        if is_dropped.any():
            self.weights = np.where(is_dropped, 0.0, 1.0 if self.weights is None else self.weights)


class _Surveyed(Chunk):
    """A chunk with its predictors and its classes. ``model`` has the columns of its ``Linear`` slots."""

    def __init__(self, model: Any, rows: Observations) -> None:
        super().__init__(model, rows)
        slots = (slot for family in families(model) for slot in slots_by_row(family).values())
        #: The columns of data that the model reads.
        self.names: list[Hashable] = [slot for slot in slots if isinstance(slot, str)]
        for name in self.names:
            rows.column(name)
        if has_linear(model):
            self._add_predictors(Design(model, rows.table, rows.named, self.count))
        self.class_weights: dict[Hashable, float] = {}
        if rows.classes is not None:
            self._add_classes(classes.class_cells(rows))

    def _add_predictors(self, design: Design) -> None:
        linears = design.linears
        self.names += [key for own in design.keys.values() for key in own]
        self.names += [slot.offset for slot in linears.values() if isinstance(slot.offset, str)]
        self.labels.update({("data", key): cells for key, cells in design._labelled.items()})
        self.model = self.model._with(
            {
                name: linears[name]._twin(columns=design.keys[name], _needs_names=design.needs_names)
                for name in linears
            }
        )
        if self.rows.omit_missing:
            self.drop(design.gaps())

    def _add_classes(self, cells: Labelled) -> None:
        self.labels["y", 0] = cells
        self.drop(np.isnan(classes.encoded(self.rows, None, self.count)[1]))
        totals = np.bincount(cells.indices.astype(np.intp), self.rows.weights, len(cells.values))
        self.class_weights = dict(zip(cells.values, totals))

    def piece(self, positions: Array, counts: Array) -> Piece:
        x_labels, data_labels = (
            tuple(key for own, key in self.labels if own == role) for role in ("x", "data")
        )
        data, y = self.rows.table if self.names else None, self.labels.get(("y", 0))
        return Piece(
            reservoir.plain(self.x, self.x.in_order(self.keys), positions, x_labels),
            None if data is None else reservoir.plain(data, tuple(self.names), positions, data_labels, True),
            None if y is None else objects(y.values)[y.indices[positions]],
            np.ones(len(positions)) if self.weights is None else self.weights[positions].astype(float),
            counts,
        )


class Form(NamedTuple):
    """How a chunk's rows were given."""

    keys: Keys
    has_names: bool
    is_censored: bool
    name: str
    #: The columns of data that the call names.
    named: Keys


class Sampled(NamedTuple):
    piece: Piece
    #: A row for each label, and those labels, each after its argument and its column.
    extra: Piece
    labels: list[Any]
    columns: int
    #: The digest and the checksum, unless they must wait for the labels of all chunks.
    digest: tuple[Any, int] | None
    class_weights: dict[Hashable, float]
    #: The model with the columns of its Linear slots.
    model: Any
    form: Form


def sample(model: Any, store: Reservoir, partitions: int | None, index: int, rows: Observations) -> Sampled:
    chunk = _Surveyed(model, rows)
    columns = len(chunk.keys) + len(chunk.names)
    wanted = store.wanted(chunk.count, columns, partitions)
    positions, counts = reservoir.drawn(index, chunk.weights, chunk.count, wanted)
    if not len(positions):
        raise NoRowsError
    found = {
        (*column, label): row
        for column, cells in chunk.labels.items()
        for label, row in reservoir.examples(cells, chunk.weights).items()
    }
    return Sampled(
        chunk.piece(positions, counts),
        chunk.piece(np.array(list(found.values()), np.intp), np.ones(len(found))),
        list(found),
        columns,
        None if chunk.labels else Job(chunk.model).digest(index, rows),
        chunk.class_weights,
        chunk.model,
        Form(chunk.keys, chunk.x.has_names, isinstance(rows.x, Censored), rows.name, rows.named),
    )
