"""A regression as one distribution for each of its own rows."""

from typing import Any

import numpy as np

from ..distributions.categorical import Categorical
from ..distributions.linear import Linear
from ..distributions.model import Values
from ..distributions.prediction import keeping_logits, linked
from ..distributions.stack import CategoricalStack
from ..engines.linear import LinearFit
from ..inputs.arrays import Array
from ..inputs.table import Observations, Table, take
from ..logspace import softmax
from ..results.fit import Fit


def _etas(fit: LinearFit) -> Array:
    design = fit._bound.design
    return fit._bound.compiled.predict(design.arrays, design.count, fit._solution.raw)


def row_estimates(fit: LinearFit, eta: Array | None = None) -> Values:
    """The estimated parameters of the family; for a ``Linear`` slot, one value for each row."""
    bound, eta = fit._bound, _etas(fit) if eta is None else eta
    if bound.family is None:
        return {"probs": softmax(eta, axis=1)}
    shared = {name: value for name, value in fit._estimates.items() if "." not in name}
    return {**shared, **linked(bound.family, bound.names, eta)}


def family_of(fit: Fit) -> Any:
    """The model with its columns looked up and its ``Linear`` slots empty."""
    if not isinstance(fit, LinearFit):
        return fit.model
    return Categorical(labels=fit._bound.model.labels) if fit._bound.family is None else fit._bound.family


def row_dist(fit: Fit) -> Any:
    """The distribution of the fit's own rows. A row that does not count may have NaN for a parameter."""
    if not isinstance(fit, LinearFit):
        return fit.dist
    family, values = family_of(fit), row_estimates(fit, eta := _etas(fit))
    if isinstance(family, Categorical):
        return CategoricalStack(family, values, (fit._bound.design.count,))
    return keeping_logits(family._with_unchecked(values), eta)


def offsets_at(model: Any, positions: Array) -> Any:
    linears = {name: slot for name, slot in model._slots.items() if type(slot) is Linear}
    return model._with(
        {
            name: slot._twin(offset=slot.offset[positions])
            for name, slot in linears.items()
            if np.ndim(slot.offset)
        }
    )


def predictors_at(fit: LinearFit, positions: Array) -> Observations:
    """Some rows of ``data``, which still lack a response."""
    table, rows = fit._bound.design.table, Observations(0.0, None, None, "raise")
    if table.matrix is not None:
        return rows.with_data(Table(table.matrix[positions], "data"))
    return rows.with_data(Table({key: take(table.raw(key), positions) for key in table.keys}, "data"))
