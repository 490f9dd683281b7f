"""The distribution of each new row, under a model whose slots read columns."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from .. import _likeliest as core
from ..errors import DataError
from ..inputs import frames
from ..inputs.arrays import Array, as_numbers, show
from ..inputs.table import Keys, Observations, Table, unnamed_error
from ..logspace import softmax
from .categorical import Categorical
from .coefficients import packed
from .design import Design
from .discrete import Trials
from .linear import Linear
from .model import EMPTY
from .stack import CategoricalStack, stacked
from .walk import arrays_by_row

#: The layouts of new rows for which a model keeps its ``Predictor``.
_MOST_KEPT = 16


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


class Predictor(NamedTuple):
    """A model's coefficients, for columns that lie as in one ``Design``."""

    compiled: core.Regression
    raw: Array
    #: The model with its ``Linear`` slots empty, and their names.
    blank: Any
    names: tuple[str, ...]
    #: The columns that it reads, in order.
    keys: Keys

    def etas(self, arrays: list[Array], count: int) -> tuple[Array, bool]:
        """Each row's linear predictors, and whether all are finite."""
        eta = self.compiled.predict(arrays, count, self.raw) if self.names else np.empty((count, 0))
        return eta, core.lies_within(eta, -np.inf, np.inf)

    def distribution(self, eta: Array, is_finite: bool) -> Any:
        if isinstance(self.blank, Categorical):
            return CategoricalStack(self.blank, {"probs": softmax(eta, axis=1)}, (len(eta),))
        values = linked(self.blank, self.names, eta)
        dist = self.blank._with_unchecked(values) if is_finite else stacked(self.blank, values, (len(eta),))
        return keeping_logits(dist, eta) if self.names else dist


def of_plain_rows(model: Any, data: Any) -> Any:
    """``given`` for a clean matrix or frame of floats, with the columns of one that the model has read
    before; otherwise ``None``."""
    if not (predictors := vars(model).get("_compiled_predictors")):
        return None
    if type(data) is np.ndarray:
        if not (predictor := data.ndim == 2 and data.dtype.kind == "f" and predictors.get(data.shape[1])):
            return None
        arrays = [as_numbers(data, "data")]
    else:
        if not (predictor := (columns := frames.float_columns(data)) and predictors.get(tuple(columns))):
            return None
        arrays = [columns[key] for key in predictor.keys]
    eta, is_finite = predictor.etas(arrays, len(arrays[0]))
    return predictor.distribution(eta, True) if is_finite else None


def given(model: Any, data: Any, known: Mapping[str, Any], is_own: bool = False) -> Any:
    """The distribution of each row of ``data``. If ``is_own``, the model's arrays belong to those rows."""
    if not known and (found := of_plain_rows(model, data)) is not None:
        return found
    if not is_own and (missing := [name for name in array_keywords(model) if name not in known]):
        raise DataError(
            f"{missing[0]} holds one value for each of its own rows, so for the rows of data pass "
            f"{missing[0]}="
        )
    original, names = model, {keyword: name for name, keyword in _keywords(model).items()}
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
    blank = (
        Categorical(labels=model.labels)
        if isinstance(model, Categorical)
        else model._with(dict.fromkeys(linears, EMPTY))
    )
    keys = design.plain_keys()
    predictor = Predictor(compiled, np.concatenate(raw) if raw else np.empty(0), blank, tuple(linears), keys)
    eta, is_finite = predictor.etas(design.arrays, design.count)
    if not is_finite:
        design.check_cells(design.gaps() == 0)
    is_matrix = len(design.arrays) == 1 and design.arrays[0] is data and data.ndim == 2
    is_frame = keys and frames.is_foreign(data) and table.has_names and table.plain()
    if (is_matrix or is_frame) and not (known or rows.named or array_keywords(model)):
        predictors = vars(original).setdefault("_compiled_predictors", {})
        if len(predictors) < _MOST_KEPT:
            predictors[len(table.keys) if is_matrix else table.keys] = predictor
    return predictor.distribution(eta, is_finite)


def linked(family: Any, names: Iterable[str], eta: Array) -> dict[str, Array]:
    """The named parameters, from a column of linear predictors for each."""
    values = {}
    for at, name in enumerate(names):
        domain = family._form.domains[name]
        link = "logistic" if domain.high < np.inf else "exp" if domain.low > -np.inf else None
        values[name] = core.closed_form(link, eta[:, at]) if link else eta[:, at]
    return values


def keeping_logits(dist: Any, eta: Array) -> Any:
    if isinstance(getattr(dist, "model", dist), Trials):
        vars(dist)["_compiled_logits"] = eta[:, 0]
    return dist
