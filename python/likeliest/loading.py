"""Reads what ``to_json`` wrote. It builds only the library's own classes, through their checks."""

import datetime
import decimal
from collections.abc import Callable
from typing import Any

import numpy as np

from .distributions import (
    categorical,
    compositions,
    discrete,
    independent,
    linear,
    mixture,
    multivariate_normal,
    positive,
    real,
    truncated,
)
from .distributions.custom import from_scipy
from .distributions.model import Model, Node, is_free
from .distributions.rows import RowModel
from .distributions.stack import stacked
from .errors import DataError
from .inputs.arrays import Array, show
from .inputs.grouping import GroupKeys, objects
from .results.classifier import Classifier
from .results.fit import Outcome
from .results.groups import STATUSES, GroupFits, Records
from .results.saved import SavedFit
from .results.uncertainty import Element, Uncertainty
from .storage import VERSION, Saveable, checksum

#: Real models nest a dozen deep.
_DEEPEST = 60
_MODULES = (
    categorical,
    compositions,
    discrete,
    independent,
    linear,
    mixture,
    multivariate_normal,
    positive,
    real,
    truncated,
)
_MODELS: dict[str, Any] = {
    name: kind
    for module in _MODULES
    for name, kind in vars(module).items()
    if isinstance(kind, type)
    and issubclass(kind, Node)
    and kind.__module__ == module.__name__
    and "__init__" in vars(kind)
}


def _expect(is_fine: Any, what: str) -> None:
    if not is_fine:
        raise ValueError(what)


def _scipy(name: str, **slots: Any) -> Model:
    import scipy.stats

    return from_scipy(vars(scipy.stats)[name], **slots)


def _model(name: str, positional: list[Any], keywords: dict[str, Any], remembered: dict[str, Any]) -> Any:
    model = (_scipy if name == "SciPyFamily" else _MODELS[name])(*positional, **keywords)
    if remembered.get("has_open_total"):
        model = model._twin(_has_open_total=True)
    names = remembered.get("column_names")
    return model._remembering(tuple(names)) if names and isinstance(model, RowModel) else model


def _floats(value: Any) -> Any:
    _expect(isinstance(value, int | float) or value.dtype == float, "an estimate is not a number")
    return value if isinstance(value, np.ndarray) else float(value)


def _fit(
    model: Model,
    estimates: dict[str, Any],
    outcome: Any,
    freedom: int,
    trace: Array,
    errors: Any,
    posterior: Any,
    names: Any,
) -> SavedFit:
    estimates = {name: _floats(value) for name, value in estimates.items()}
    _expect(
        estimates.keys() == {name for name, slot in model._flat_slots().items() if is_free(slot)},
        "the estimates do not match the model",
    )
    _expect(
        outcome[0] in STATUSES and _floats(trace).ndim == 1 and isinstance(posterior, Model | None),
        "a fit's outcome is not valid",
    )
    uncertainty = None
    if errors is not None:
        elements, stderr, free, among = errors
        uncertainty = Uncertainty.among(
            [Element(str(label), targets, ends) for label, targets, ends in elements],
            _floats(stderr),
            list(free),
            _floats(among),
        )
        _expect(
            uncertainty.flatten(estimates).shape == stderr.shape,
            "the standard errors do not match the estimates",
        )
    fit = SavedFit(
        model,
        estimates,
        Outcome(outcome[0], *map(float, outcome[1:])),
        int(freedom),
        trace,
        uncertainty,
        posterior,
        names,
    )
    _expect(fit.dist, "the estimates are not a distribution")
    return fit


def _records(parts: Any, count: int) -> Records:
    def checked(values: Array) -> Array:
        _expect(
            len(values) == count and values.dtype.kind in "if", "the groups' arrays do not match their keys"
        )
        return values

    records = Records(*parts).mapped(checked)
    _expect(np.isin(records.codes, range(len(STATUSES))).all(), "a group's status is not valid")
    return records


def _groups(
    model: Model, keys: Any, records: Any, freedom: int, priors: Any, conjugate: Any, unseen: Any
) -> GroupFits:
    columns, shape, library = keys
    count = int(np.prod(shape))
    _expect(
        columns and all(column.shape == (count,) for column in columns.values()),
        "the groups' keys are not valid",
    )
    _expect(
        library in (None, "pandas", "polars", "pyarrow") and isinstance(conjugate, Model | None),
        "the groups' settings are not valid",
    )
    fits = GroupFits(
        model,
        GroupKeys(columns, shape, library),
        _records(records, count),
        int(freedom),
        dict(priors),
        conjugate,
        unseen and _records(unseen, 1),
    )
    _expect(
        fits.params is not None and fits.stderr.keys() == fits._records.estimates.keys(),
        "the estimates do not match the model",
    )
    return fits


def _datetime(text: str, zone: str | None) -> datetime.datetime:
    from zoneinfo import ZoneInfo

    moment = datetime.datetime.fromisoformat(text)
    return moment if zone is None else moment.astimezone(ZoneInfo(zone))


_BUILDERS: dict[str, Callable[..., Any]] = {
    "float": lambda text: float(text),
    "scalar": lambda array: array[()],
    "tuple": tuple,
    "frozenset": frozenset,
    "dict": dict,
    "empty": lambda: ...,
    "date": datetime.date.fromisoformat,
    "time": datetime.time.fromisoformat,
    "datetime": _datetime,
    "timedelta": datetime.timedelta,
    "decimal": decimal.Decimal,
    "bytes": bytes.fromhex,
    "Model": _model,
    "Stack": stacked,
    "Fit": _fit,
    "GroupFits": _groups,
    "Classifier": Classifier,
}


def _array(node: dict[str, Any], depth: int) -> Array:
    name, values = node["dtype"], node["values"]
    _expect(
        isinstance(name, str)
        and isinstance(values, list)
        and (name in ("U", "S") or np.dtype(name).kind in "biufmMO"),
        "an array's type is not valid",
    )
    if name == "object":
        array = objects(_decoded(value, depth + 1) for value in values)
    elif name.startswith(("datetime", "timedelta")):
        array = np.array(values, np.int64).view(name)
    else:
        array = np.array([value.encode("latin-1") for value in values] if name == "S" else values, name)
    return array.reshape(node["shape"])


def _decoded(node: Any, depth: int) -> Any:
    if depth > _DEEPEST:
        raise RecursionError
    if isinstance(node, list):
        return [_decoded(value, depth + 1) for value in node]
    if not isinstance(node, dict):
        return node
    return (
        _array(node, depth)
        if node["type"] == "array"
        else _BUILDERS[node["type"]](*_decoded(list(node["args"]), depth))
    )


def from_json(text: str | bytes) -> Any:
    """The model, fit, grouped fit or classifier that ``to_json`` wrote. Loading runs no code from the text.

    >>> lk.from_json(lk.fit(lk.Poisson(), [3, 5]).to_json()).params
    {'rate': 4.0}
    """
    import json

    if not isinstance(text, str | bytes):
        raise DataError(f"text is {show(text)}, but it must be the JSON that to_json returned")
    try:
        document = json.loads(text)
        if not (isinstance(document, dict) and document.get("format") == "likeliest"):
            raise ValueError("it was not written by to_json")
        is_newer = type(document["version"]) is int and document["version"] > VERSION
        if not is_newer:
            _expect(document["version"] == VERSION, "its version is not valid")
            _expect(
                document["checksum"] == checksum(json.dumps(document["value"])), "its checksum does not match"
            )
            value = _decoded(document["value"], 0)
            _expect(isinstance(value, Saveable), "it holds no model or result")
            return value
    except RecursionError:
        raise DataError(f"the text is nested too deeply: the limit is {_DEEPEST} levels") from None
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, AssertionError) as error:
        cause = error if isinstance(error, ValueError) else f"{type(error).__name__}: {error}"
        raise DataError(f"the text is damaged, or is not a saved model or result: {cause}") from None
    raise DataError(
        f"the text has format version {document['version']}, but this likeliest reads up to {VERSION}; "
        "upgrade to a newer one"
    )
