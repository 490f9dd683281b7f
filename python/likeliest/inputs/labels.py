"""Labels of any hashable kind, as codes."""

from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple

import numpy as np

from .. import _likeliest as core
from ..errors import DataError
from . import frames
from .arrays import Array, is_missing, position, show, unwrap


def text_ranks(cells: Any) -> Array | None:
    """For a vector or a column of nothing but text: each cell's place among the sorted distinct ones. A
    column's nulls come last."""
    found = frames.texts(cells) if frames.is_foreign(cells) else (cells, np.zeros(len(cells), bool))
    if found is None:
        return None
    texts, nulls = found
    try:
        if isinstance(texts, np.ndarray):
            if texts.dtype.kind not in "OUT":
                return None
            texts = "\0".join(texts.tolist()).encode()
    except TypeError, UnicodeError:
        return None
    if (ranks := core.text_ranks(texts, len(nulls))) is not None and nulls.any():
        ranks[nulls] = ranks.max() + 1
    return ranks


class Labelled(NamedTuple):
    """Distinct values, and for each cell the index of its own."""

    values: list[Any]
    indices: Array

    @classmethod
    def of(cls, cells: Any, name: str) -> Labelled:
        if frames.is_foreign(cells):
            columns = frames.columns(cells, name)
            if columns is not None and len(columns) != 1:
                raise DataError(f"{name} has {len(columns)} columns, but labels need one")
            return cls._of_column(cells if columns is None else next(iter(columns.values())), name)
        if isinstance(cells, list | tuple) and not (
            cells and (isinstance(cells[0], list) or type(cells[0]).__name__ in ("ndarray", "Tensor"))
        ):
            return cls._of_objects(cells, (len(cells),), name)
        array = unwrap(cells, name)
        if array.dtype.kind in "iu" and array.size:
            first, last = array.min(), int(array.max())
            if last - int(first) < min(array.size, 127):
                return cls(list(range(int(first), last + 1)), array - first if first else array)
        if array.dtype.kind in "biuf":
            values = np.unique(array)
            return cls(values.tolist(), np.searchsorted(values, array))
        if array.dtype.kind in "US" and array.size > 100 and array.itemsize:
            flat, indices = np.ascontiguousarray(array).reshape(-1), np.empty(array.size, np.int64)
            if (firsts := core.numbered_texts(flat.view(np.uint8), indices)) is not None:
                return cls(flat[firsts].tolist(), indices.reshape(array.shape))
        return cls._of_objects(
            list(array.flat) if array.dtype.kind in "mM" else array.ravel().tolist(), array.shape, name
        )

    @classmethod
    def _of_column(cls, column: Any, name: str) -> Labelled:
        """Only the first cell of each kind becomes a Python object."""
        if (indices := frames.codes(column, name)) is not None:
            column = frames.take(column, core.numbered(indices))
        cells = frames.labels(column, name)
        own = cls._of_objects(cells, (len(cells),), name)
        if indices is None:
            return own
        return cls(own.values, indices if len(own.values) == len(cells) else own.indices[indices])

    @classmethod
    def _of_objects(cls, cells: Any, shape: tuple[int, ...], name: str) -> Labelled:
        try:
            index = {value: i for i, value in enumerate(dict.fromkeys(cells))}
        except TypeError as error:
            raise DataError(f"{name} holds a value that cannot be a label: {error}") from None
        indices = np.fromiter(map(index.__getitem__, cells), np.intp, len(cells)).reshape(shape)
        return cls([plain(value) for value in index], indices)

    def seen(self, weights: Array | None) -> tuple[Hashable, ...]:
        """The labels that occur in a row with weight, sorted."""
        indices = self.indices.ravel() if weights is None else self.indices.ravel()[weights > 0]
        # The first rows usually hold them all.
        for part in (indices[:4096], indices):
            counts = np.bincount(part.astype(np.intp, copy=False), minlength=len(self.values))
            if len(part) == len(indices) or counts.all():
                break
        return ordered(value for value, count in zip(self.values, counts) if count and not is_missing(value))

    def codes(self, labels: tuple[Hashable, ...], unknown: float = -1.0) -> Array:
        """Each cell's position in ``labels``; NaN if it is missing. Cells that are their own positions are
        not copied."""
        known = {label: float(code) for code, label in enumerate(labels)}
        table = np.array(
            [np.nan if is_missing(value) else known.get(value, unknown) for value in self.values], float
        )
        is_same = (
            self.indices.dtype == np.int64
            and self.indices.flags.aligned
            and np.array_equal(table, np.arange(len(table)))
        )
        return self.indices if is_same else np.asarray(table[self.indices])

    def known_codes(self, labels: tuple[Hashable, ...], name: str, weights: Array | None) -> Array:
        codes = self.codes(labels)
        strangers = (codes < 0) if weights is None else (codes < 0) & (weights > 0)
        if strangers.any():
            row = int(strangers.argmax())
            value = show(self.values[self.indices[row]])
            raise DataError(f"{position(name, (row,))} is {value}, but the labels are {show(labels)}")
        return codes


def plain(label: Any) -> Any:
    return label.item() if isinstance(label, np.number | np.bool_ | np.str_) else label


def ordered(labels: Iterable[Any]) -> tuple[Hashable, ...]:
    labels = list(labels)
    try:
        return tuple(sorted(labels))
    except TypeError:
        return tuple(sorted(labels, key=lambda label: (type(label).__name__, repr(label))))
