"""What a chunk computes in each pass, for a model as the core takes it."""

from typing import Any

import numpy as np

from ..distributions.linear import has_linear
from ..distributions.mixture import Mixture
from ..distributions.scalar import Scalar
from ..inputs.arrays import Array
from ..inputs.table import Keys, Observations
from . import classes
from .binding import Bound, bind
from .linear import BoundLinear


def _checksum(arrays: list[Any]) -> int:
    """The sum of the cells' bits, which modulo 2⁶⁴ depends on neither their order nor the chunks."""
    return sum(
        int(array.view(f"u{array.itemsize}").sum(dtype=np.uint64)) for array in arrays if array is not None
    )


def _by_row(family: Scalar | None) -> list[Array]:
    return [slot for slot in (family._knowns().values() if family else ()) if isinstance(slot, np.ndarray)]


class Job:
    """A model as each chunk sees it. It travels to the workers."""

    def __init__(self, model: Any, names: Keys | None = None) -> None:
        self.model, self.names = model, names

    def bound(self, rows: Observations) -> tuple[Any, Any, list[Any]]:
        """The compiled model, the chunk in the form that it takes, and the arrays in that."""
        if has_linear(self.model):
            linear = BoundLinear(self.model, rows)
            predictors = linear.design.arrays if rows.has_data else []
            arrays = [*linear.data[:2], linear.weights, *predictors, *_by_row(linear.family)]
            return linear.compiled, linear.data, arrays
        if isinstance(self.model, Scalar):
            model, data = bind(self.model, rows)
            return model._compiled_model, data, [*data[:3], *_by_row(model)]
        bound = Bound.of(self.model, rows.matched(self.names))
        return bound.compiled, bound.data, [*bound.data[0], bound.data[1]]

    def digest(self, _: int, rows: Observations) -> tuple[Any, int]:
        compiled, data, arrays = self.bound(rows)
        if not has_linear(self.model):
            digest = compiled.digest(data) if isinstance(self.model, Scalar) else compiled.digest(data, False)
            return digest, _checksum(arrays)
        # The core does not look for bad predictors.
        with np.errstate(all="ignore"):
            is_finite = all(np.isfinite(array.sum()) for array in data[4])
        if not is_finite:
            BoundLinear(self.model, rows).design.check_cells(data[3])
        return compiled.survey(data), _checksum(arrays)

    def answer(self, question: bytes, _: int, rows: Observations) -> tuple[bytes, int]:
        compiled, data, arrays = self.bound(rows)
        return compiled.answer(data, question), _checksum(arrays)


class ClassesJob(Job):
    """A mixture whose components are known classes."""

    def __init__(self, model: Mixture, labels: Keys, names: Keys | None) -> None:
        super().__init__(model, names)
        self.labels = labels

    def bound(self, rows: Observations) -> tuple[Any, Any, list[Any]]:
        rows, codes, _ = classes.encoded(
            rows.matched(self.names), self.labels, len(classes.class_cells(rows).indices)
        )
        bound = classes.bound_jointly(self.model, rows, codes)
        return bound.compiled, bound.data, [*bound.data[0], bound.data[1], codes]
