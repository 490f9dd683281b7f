"""What families of vectors share."""

from typing import Any

import numpy as np

from ..errors import DataError
from ..inputs.arrays import Array, Floats, require
from ..inputs.table import Keys, Observations, Table
from .leaf import Leaf
from .model import Model, Slot, frozen, is_free
from .rows import RowModel

#: Float32 proportions sum to one no better than this.
SUM_TOLERANCE = 2e-6


def vector_slot(slot: Slot, name: str, prior: type[Model]) -> Slot:
    """A checked slot for a vector: empty, a prior of the given kind, or finite numbers."""
    if isinstance(slot, Model) and not isinstance(slot, prior):
        raise DataError(f"the prior on {name} is {slot!r}, but it must be a {prior.__name__}")
    if is_free(slot):
        return slot
    value = frozen(np.atleast_1d(frozen(slot, name)), name)
    if value.ndim != 1 or not value.size:
        raise DataError(f"{name} has shape {value.shape}, but it must be a vector")
    require(np.isfinite(value), value, name, "it must be finite")
    return value


def check_simplex(values: Array, name: str) -> None:
    require(values >= 0, values, name, "a probability cannot be negative")
    totals = values.sum(axis=-1)
    require(np.abs(totals - 1) <= SUM_TOLERANCE, totals, f"the sum of {name}", "it must be 1")


def length_of(slot: Slot) -> int:
    """The length of a vector, or of the vectors of a prior; 0 if that is open."""
    return (
        slot._width()
        if isinstance(slot, Model) and slot._event_ndim
        else len(slot)
        if isinstance(slot, np.ndarray)
        else 0
    )


class Vector(Leaf, RowModel):
    """A family of vectors. Its parameters are the same for every row."""

    @property
    def _event_ndim(self) -> int:
        return 1

    def _width(self) -> int:
        return max([length_of(slot) for name, slot in self._slots.items() if name != "n"])

    def _adapted(self, table: Table, keys: Keys, rows: Observations) -> Model:
        if self._width() not in (0, len(keys)):
            raise DataError(f"{table.name} has {len(keys)} columns, but {self!r} has {self._width()}")
        return self

    def _imputed(self, x: Array) -> Array:
        """Each missing cell's mean given the other cells of its row."""
        raise NotImplementedError

    def logpdf(self, x: Any) -> Floats:
        """The log-density of each row; of the cells that are there, if some are missing."""
        return self._predict(x, "density")[()]
