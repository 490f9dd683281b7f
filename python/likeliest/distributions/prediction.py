"""The distribution of each new row, under a model whose slots read columns."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .. import _likeliest as core
from ..errors import DataError
from ..inputs.arrays import Array, show
from ..inputs.table import Observations, Table, unnamed_error
from ..logspace import softmax
from .categorical import Categorical
from .coefficients import packed
from .design import Design
from .linear import Linear
from .model import EMPTY
from .stack import CategoricalStack, stacked
from .walk import arrays_by_row


def _matched(linears: list[Linear], data: Any) -> Table:
    """New rows under the names that the model knows. Without names on one side, columns match by position."""
    table = Table(data, "data")
    names = tuple(dict.fromkeys(key for slot in linears for key in slot.columns or ()))
    if not table.has_names and any(slot._needs_names for slot in linears):
        raise unnamed_error("data", names)
    if not table.has_names and not all(type(key) is int for key in names):
        if len(names) != len(table.keys):
            raise DataError(f"data has {len(table.keys)} unnamed columns, but the model reads {show(names)}")
        return table.select(table.keys, under=names)
    return table


def _keywords(model: Any) -> dict[str, str]:
    """Each known value's keyword. A truncation bound is ``low`` or ``high``, unless a slot has that name."""
    return {name: name if (short := name.split()[-1]) in model._slots else short for name in model._knowns()}


def array_keywords(model: Any) -> list[str]:
    """The keywords of ``given`` for which the model holds an array with one value for each row."""
    keywords = _keywords(model)
    has_offset = any(type(slot) is Linear and np.ndim(slot.offset) for slot in model._slots.values())
    return [keywords[name] for name in arrays_by_row(model)] + ["offset"] * has_offset


def given(model: Any, data: Any, known: Mapping[str, Any]) -> Any:
    """The distribution of each row of ``data``."""
    names = {keyword: name for name, keyword in _keywords(model).items()}
    known = {names.get(keyword, keyword): value for keyword, value in known.items()}
    linears = {name: slot for name, slot in model._slots.items() if type(slot) is Linear}
    if "offset" in known:
        shifted = [name for name, slot in linears.items() if slot.offset is not None]
        if len(shifted) != 1:
            raise DataError(f"offset is given, so one slot must have an offset, but {len(shifted)} do")
        linears[shifted[0]] = linears[shifted[0]]._twin(offset=known.pop("offset"))
    if strangers := [name for name in known if name not in model._knowns() or name in linears]:
        raise DataError(f"{strangers[0]} is given, but it is not a known parameter of {model!r}")
    model = model._with({**linears, **known})
    table, params = _matched(list(linears.values()), data), model._known_params()
    rows = Observations(0.0, None, None, "omit").with_data(table)
    if not isinstance(model, Categorical):
        model = model._by_row(rows.renamed("data"), table.count())
    design = Design(model, table, rows.named, None)
    design.check_levels_known()
    design.complete(None)
    classes = len(model._labels) if isinstance(model, Categorical) else 1
    raw = [packed(params, name, design.width(name), classes) for name in linears]
    compiled = core.Regression(
        None, classes, [design.predictor(name, 0, has_values=False) for name in linears]
    )
    eta = compiled.predict(design.arrays, design.count, np.concatenate(raw)) if raw else np.empty((0, 0))
    if not np.isfinite(eta).all():
        design.check_cells(design.gaps() == 0)
    if isinstance(model, Categorical):
        return CategoricalStack(
            Categorical(labels=model.labels), {"probs": softmax(eta, axis=1)}, (design.count,)
        )
    values = {name: linked_values(model._form.domains[name], own) for name, own in zip(linears, eta.T)}
    return stacked(model._with(dict.fromkeys(linears, EMPTY)), values, (design.count,))


def linked_values(domain: Any, eta: Array) -> Array:
    with np.errstate(over="ignore"):
        if np.isfinite(domain.high):
            odds = np.asarray(-eta, float)
            np.exp(odds, out=odds)
            odds += 1
            return np.asarray(np.reciprocal(odds, out=odds))
        return np.exp(eta) if np.isfinite(domain.low) else eta
