"""Reads what ``to_json`` wrote. It builds only the library's own classes, through their checks."""

import datetime
import decimal
import math
import operator
import re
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
from .distributions.model import EMPTY, Model, Node, is_free
from .distributions.rows import RowModel
from .distributions.scalar import Scalar
from .distributions.stack import stacked
from .distributions.vector import length_of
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
#: How many values a text may unfold into, beyond one for each of its characters.
_MOST_UNFOLDED = 200_000
_DTYPES = r"bool|object|U|S|u?int(8|16|32|64)|float(16|32|64)|(datetime|timedelta)64(\[\d*[a-zA-Z]+\])?"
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
    for flag in filter(remembered.get, ("has_open_total", "needs_names")):
        model = model._twin(**{f"_{flag}": True})
    names = remembered.get("column_names")
    return model._remembering(tuple(names)) if names and isinstance(model, RowModel) else model


def _floats(value: Any) -> Any:
    _expect(isinstance(value, int | float) or value.dtype == float, "an estimate is not a number")
    return value if isinstance(value, np.ndarray) else float(value)


def _errors(estimates: dict[str, Any], elements: Any, stderr: Any, free: Any, among: Any) -> tuple[Any, ...]:
    """They stay packed until they are read, since the whole matrix may be far larger than the text."""
    elements = [Element(str(label), targets, tuple(map(float, ends))) for label, targets, ends in elements]  # type: ignore[arg-type]
    unpacked = Uncertainty(elements, _floats(stderr), _floats(among))
    _expect(
        unpacked.flatten(estimates).shape == stderr.shape
        and among.shape == (len(free), len(free))
        and all(type(place) is int and 0 <= place < len(elements) for place in free),
        "the standard errors do not match the estimates",
    )
    unpacked.spread(stderr, estimates)
    return elements, stderr, list(free), among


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
    outcome = Outcome(outcome[0], *map(float, outcome[1:]))
    errors = None if errors is None else _errors(estimates, *errors)
    fit = SavedFit(model, estimates, outcome, int(freedom), trace, errors, posterior, names and tuple(names))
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
    count = math.prod(map(operator.index, shape))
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


def _fraction(*terms: Any) -> Any:
    from fractions import Fraction

    return Fraction(*map(operator.index, terms))


def _uuid(text: str) -> Any:
    from uuid import UUID

    return UUID(text)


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
    "decimal": lambda text: decimal.Decimal(str(text)),
    "fraction": _fraction,
    "uuid": _uuid,
    "complex": complex,
    "bytes": bytes.fromhex,
    "Model": _model,
    "Stack": stacked,
    "Fit": _fit,
    "GroupFits": _groups,
    "Classifier": Classifier,
}


def _unfolded(name: str, positional: list[Any], keywords: dict[str, Any], _: Any) -> int:
    """About how many values a model makes from fewer: by copying, from a diagonal, or by broadcasting."""
    given = [*positional, *keywords.values()]
    if name == "Mixture":
        sizes = [len(part._slots) for part in given if isinstance(part, Model)]
        copies = [
            own if type(own) is int else np.size(own) for own in given if isinstance(own, int | np.ndarray)
        ]
        return max(sizes, default=0) * max(copies, default=1)
    if name in ("MultivariateNormal", "InverseWishart"):
        matrix = [*positional[1:], keywords.get("cov", keywords.get("scale", EMPTY))][0]
        return 0 if is_free(matrix) or np.ndim(matrix) > 1 else max(map(length_of, given)) ** 2
    if issubclass(_MODELS.get(name, Scalar), Scalar):
        inner = [slot for own in given if name == "Truncated" for slot in getattr(own, "_slots", {}).values()]
        shapes = [own.shape for own in given + inner if isinstance(own, np.ndarray)]
        return math.prod(np.broadcast_shapes(*shapes)) // 100
    return 0


class _Decoder:
    def __init__(self, length: int) -> None:
        self._room = _MOST_UNFOLDED + length

    def decoded(self, node: Any, depth: int) -> Any:
        if depth > _DEEPEST:
            raise RecursionError
        if isinstance(node, list):
            return [self.decoded(value, depth + 1) for value in node]
        if not isinstance(node, dict):
            return node
        if node["type"] == "array":
            return self._array(node["dtype"], node["values"], depth).reshape(node["shape"])
        arguments = self.decoded(list(node["args"]), depth)
        if node["type"] == "Model":
            self._room -= max(_unfolded(*arguments), 0)
            _expect(self._room >= 0, "its models are far larger than the text")
        return _BUILDERS[node["type"]](*arguments)

    def _array(self, name: str, values: list[Any], depth: int) -> Array:
        _expect(re.fullmatch(_DTYPES, name) and isinstance(values, list), "an array's type is not valid")
        if name == "object":
            return objects(self.decoded(value, depth + 1) for value in values)
        if name.startswith(("datetime", "timedelta")):
            return np.array(values, np.int64).view(name)
        if name not in ("U", "S"):
            return np.array(values, name)
        lengths = list(map(str.__len__, values))
        texts = [value.encode("latin-1") for value in values] if name == "S" else values
        # One long string pads all the others.
        is_ragged = max(lengths, default=0) * len(values) > 100 * (sum(lengths) + len(values))
        return objects(texts) if is_ragged else np.array(texts, name)


def from_json(text: str | bytes) -> Any:
    """The model, fit, grouped fit or classifier that ``to_json`` wrote. Loading runs no code from the text.

    >>> lk.from_json(lk.fit(lk.Poisson(), [3, 5]).to_json()).params
    {'rate': 4.0}
    """
    import json

    if not isinstance(text, str | bytes):
        raise DataError(f"text is {show(text)}, but it must be the JSON that to_json returned")
    if isinstance(text, str) and text.endswith(".json"):
        raise DataError(f"text is {show(text)}, but it must be the JSON itself: pass Path(name).read_text()")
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
            value = _Decoder(len(text)).decoded(document["value"], 0)
            _expect(isinstance(value, Saveable), "it holds no model or result")
            return value
    except RecursionError:
        raise DataError(f"the text is nested too deeply: the limit is {_DEEPEST} levels") from None
    except Exception as error:  # The builders may be handed anything.
        cause = error if isinstance(error, ValueError) else f"{type(error).__name__}: {error}"
        raise DataError(f"the text is damaged, or is not a saved model or result: {cause}") from None
    raise DataError(
        f"the text has format version {document['version']}, but this likeliest reads up to {VERSION}; "
        "upgrade to a newer one"
    )
