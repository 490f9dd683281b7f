"""A bounded sample of rows that come in chunks, in whatever order."""

import math
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np

from ..distributions.design import read_column
from ..inputs.arrays import Array, unwrap
from ..inputs.censored import Censored
from ..inputs.grouping import objects
from ..inputs.labels import Labelled
from ..inputs.table import Keys, Observations, Table, take

#: A sample holds up to twice this many rows, and twice this many cells.
_ROWS, _CELLS = 2**16, 2**21


def plain(table: Table, keys: Keys, positions: Array, labels: Keys, as_predictors: bool = False) -> Any:
    """Some rows of some columns as NumPy arrays, which are the same from whatever library they came."""
    if table.matrix is not None:
        return table.matrix[positions]

    def column(key: Hashable) -> Any:
        raw = table.raw(key)
        if isinstance(raw, Censored):
            return Censored(*(bound[positions] for bound in table.numbers(key)))
        if key in labels:
            values, indices = table.labels(key)
            return objects(values)[indices[positions]]
        return (
            read_column(table, key)[positions]
            if as_predictors
            else unwrap(take(raw, positions), table.name).reshape(-1)
        )

    return {key: column(key) for key in keys} if table.has_names else column(0)


def _joined(values: list[Any]) -> Any:
    if values[0] is None:
        return None
    if isinstance(values[0], Mapping):
        return {key: _joined([value[key] for value in values]) for key in values[0]}
    if any(isinstance(value, Censored) for value in values):
        bounds = [value._bounds if isinstance(value, Censored) else (value, value) for value in values]
        return Censored(*map(np.concatenate, zip(*bounds)))
    is_column = any(value.ndim == 1 for value in values)
    return np.concatenate([value.reshape(-1) if is_column else value for value in values])


class Piece(NamedTuple):
    """Some rows, and how many rows each stands for."""

    x: Any
    data: Any
    y: Any
    weights: Array
    counts: Array

    def taken(self, positions: Array) -> Piece:
        return Piece(*(None if part is None else take(part, positions) for part in self))  # type: ignore[arg-type]


def joined(pieces: list[Piece]) -> Piece:
    return Piece(*(_joined(list(parts)) for parts in zip(*pieces)))


def capacity(columns: int) -> int:
    return max(min(_ROWS, _CELLS // columns), 256)


def drawn(index: int, weights: Array | None, count: int, wanted: int) -> tuple[Array, Array]:
    """One row from each of ``wanted`` equal stretches of the rows with weight, and the stretches' lengths."""
    live = None if weights is None else np.flatnonzero(weights > 0)
    count = count if live is None else len(live)
    edges = np.linspace(0, count, min(wanted, count) + 1).astype(np.intp)
    rows = edges[:-1] + (np.random.default_rng(index).random(len(edges) - 1) * np.diff(edges)).astype(np.intp)
    return rows if live is None else live[rows], np.diff(edges).astype(float)


def examples(cells: Labelled, weights: Array | None) -> dict[Hashable, int]:
    """A row that holds each label."""
    rows = np.arange(len(cells.indices)) if weights is None else np.flatnonzero(weights > 0)
    last = np.full(len(cells.values), -1)
    last[cells.indices[rows]] = rows
    return {
        value: row
        for value, row in zip(cells.values, last.tolist())
        if row >= 0 and value == value and value is not None
    }


class Reservoir:
    """Rows spread evenly over the chunks, and one row for each label, so that no label is missed."""

    def __init__(self) -> None:
        self.stride = 1
        self._pieces: list[Piece] = []
        self._examples: list[Piece] = []
        self.labels: set[Hashable] = set()
        self._size = 0

    def wanted(self, count: int, columns: int, partitions: int | None) -> int:
        """How many of a chunk's rows to take."""
        if partitions is None:
            return min(math.ceil(count / self.stride), 2 * capacity(columns))
        return math.ceil(2 * capacity(columns) / partitions)

    def add(self, piece: Piece, extra: Piece, labels: list[Hashable], columns: int) -> None:
        """Row ``i`` of ``extra`` holds ``labels[i]``."""
        new = [row for row, label in enumerate(labels) if label not in self.labels]
        self.labels.update(labels)
        self._examples += [extra.taken(np.array(new))] if new else []
        self._pieces.append(piece)
        self._size += len(piece.counts)
        if self._size > 2 * capacity(columns) or len(self._pieces) > 1024:
            self._pieces = [joined(self._pieces)]
        while self._size > 2 * capacity(columns):
            self._thin(self._pieces[0], capacity(columns))

    def _thin(self, piece: Piece, size: int) -> None:
        """Systematic sampling, in proportion to what each row stands for."""
        step = piece.counts.sum() / size
        marks = (np.arange(size) + np.random.default_rng(self.stride).random(size)) * step
        rows, hits = np.unique(
            np.searchsorted(np.cumsum(piece.counts)[:-1], marks, "right"), return_counts=True
        )
        self._pieces, self._size, self.stride = (
            [piece.taken(rows)._replace(counts=hits * step)],
            len(rows),
            math.ceil(step),
        )

    def rows(self, nan_policy: str) -> Observations:
        is_whole = all((piece.counts == 1).all() for piece in self._pieces)
        piece = joined(self._pieces + ([] if is_whole else self._examples))
        weights = piece.weights * piece.counts
        return Observations(
            piece.x, piece.data, None if (weights == 1).all() else weights, nan_policy, piece.y
        )
