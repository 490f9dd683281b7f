"""Questions about, and changes to, each family within a model."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from ..inputs.arrays import Array
from .compositions import Multinomial
from .independent import Independent
from .mixture import Mixture
from .model import Model, is_linear
from .real import VonMises
from .scalar import Scalar
from .stack import Stack


def mapped(model: Model, change: Callable[[Any], Model]) -> Any:
    """The model with a change made to each family in it."""
    if not isinstance(model, Mixture | Independent):
        return change(model)
    parts = dict(enumerate(model.components)) if isinstance(model, Mixture) else model.parts
    if isinstance(parts, Model):
        return Independent(mapped(parts, change))
    changed = {key: mapped(part, change) for key, part in parts.items()}
    if all(changed[key] is part for key, part in parts.items()):
        return model
    if isinstance(model, Mixture):
        return Mixture(list(changed.values()), weights=model._slots["weights"], tied=model.tied)
    return Independent(changed)


def families(model: Model) -> list[Any]:
    """Each family in a model."""
    if isinstance(model, Independent):
        return [
            family
            for part in ([model.parts] if isinstance(model.parts, Model) else model.parts.values())
            for family in families(part)
        ]
    return (
        [family for part in model.components for family in families(part)]
        if isinstance(model, Mixture)
        else [model]
    )


def slots_by_row(family: Model) -> dict[str, Any]:
    """The slots that may hold a value for each row."""
    if isinstance(family, Scalar):
        return family._knowns()
    return {"n": family._slots["n"]} if isinstance(family, Multinomial) else {}


def _parts(model: Model) -> dict[str, Model]:
    """The models directly inside this one, by the prefixes of their parameters."""
    if isinstance(model, Mixture):
        return {f"{index}.": part for index, part in enumerate(model.components)}
    if not isinstance(model, Independent):
        return {}
    if isinstance(model.parts, Model):
        return {"": model.parts}
    return {factor.prefix: factor.model for factor in model._factors(())}


def holds_mixture(model: Model) -> bool:
    """Whether a column of an Independent has a Mixture of its own."""
    return any(isinstance(part, Mixture) for part in _parts(model).values())


def bounds_by_row(model: Model) -> dict[str, Any]:
    """The truncation bounds that are arrays or names of columns, by dotted name."""
    own = slots_by_row(model).items()
    return {
        **{name: slot for name, slot in own if name not in model._slots and not isinstance(slot, float)},
        **{
            prefix + name: slot
            for prefix, part in _parts(model).items()
            for name, slot in bounds_by_row(part).items()
        },
    }


def with_named_knowns(fitted: Any, given: Model) -> Any:
    """A model that was bound to rows, with the names of its columns back in place of their values."""

    def twins(own: Model, other: Model) -> list[Model]:
        """The given family for each fitted one. An Independent may have given one for all its columns."""
        pairs = zip(_parts(own).values(), itertools.cycle(_parts(other).values()))
        return [twin for pair in pairs for twin in twins(*pair)] or [other]

    remaining = iter(twins(fitted, given))

    def named(family: Model) -> Model:
        slots = slots_by_row(next(remaining)).items()
        names = {name: slot for name, slot in slots if isinstance(slot, str)}
        return family._with(names) if names else family

    return mapped(fitted, named)


def arrays_by_row(family: Model) -> dict[str, Array]:
    return {name: slot for name, slot in slots_by_row(family).items() if isinstance(slot, np.ndarray)}


def varies_by_row(model: Model) -> bool:
    return any(map(arrays_by_row, families(model)))


def at_rows(model: Model, positions: Array) -> Any:
    """The model with the values that it holds row by row taken at these positions."""

    def taken(family: Model) -> Model:
        values = {name: slot[positions] for name, slot in arrays_by_row(family).items()}
        return family._with(values) if values else family

    return model[positions] if isinstance(model, Stack) else mapped(model, taken)


def with_open_total(family: Model) -> Model:
    """A Multinomial whose rows bring their own totals keeps none of them."""
    return family._with({"n": 1.0}) if getattr(family, "_has_open_total", False) else family


def has_labels(model: Model) -> bool:
    return any(name.endswith("probs") for name in model._slots)


def labels_by_name(model: Model) -> dict[str, tuple[Any, ...]]:
    """The labels of each Categorical, by the dotted name of its probabilities."""
    if labels := getattr(model, "labels", None):
        return {"probs": labels}
    parts = _parts(model).items()
    return {prefix + name: own for prefix, part in parts for name, own in labels_by_name(part).items()}


def angles(model: Model) -> list[str]:
    """The dotted names of the parameters that repeat with each turn."""
    if isinstance(model, VonMises):
        return ["mu.intercept" if is_linear(model._slots["mu"]) else "mu"]
    return [prefix + name for prefix, part in _parts(model).items() for name in angles(part)]
