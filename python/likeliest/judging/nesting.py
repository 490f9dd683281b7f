"""Whether one model is a special case of another, and whether it lies inside that one or on its edge."""

import enum
import math
from typing import Any

import numpy as np

from ..distributions.categorical import Categorical
from ..distributions.custom import Callbacks
from ..distributions.independent import Independent
from ..distributions.mixture import Mixture
from ..distributions.model import EMPTY, Model, is_free
from ..distributions.multivariate_normal import MultivariateNormal
from ..distributions.positive import Gamma
from ..distributions.real import Normal
from ..distributions.scalar import Scalar
from ..distributions.truncated import Truncated
from .sample import components


class Nesting(enum.IntEnum):
    """A model of several parts takes the largest of theirs. The chi-squared rule holds only ``INSIDE``."""

    INSIDE = 0
    EDGE = 1
    NOT = 2


#: A family as a case of another: the values that make it so, and its parameters' names there.
_CASES: dict[tuple[str, str], tuple[dict[str, float], dict[str, str]]] = {
    ("Normal", "StudentT"): ({"df": math.inf}, {"mu": "loc", "sigma": "scale"}),
    ("Cauchy", "StudentT"): ({"df": 1}, {}),
    ("Gumbel", "GEV"): ({"xi": 0}, {}),
    ("Exponential", "Gamma"): ({"shape": 1}, {}),
    ("Exponential", "Weibull"): ({"shape": 1}, {}),
    ("Exponential", "GeneralizedPareto"): ({"xi": 0}, {}),
    ("Poisson", "NegativeBinomial"): ({"size": math.inf}, {"rate": "mean"}),
    ("Binomial", "BetaBinomial"): ({"a": math.inf, "b": math.inf}, {}),
    ("Bernoulli", "Binomial"): ({"n": 1}, {}),
}
_STRUCTURES = ("spherical", "diag", "full")


def _pins(model: Any) -> dict[str, Any]:
    """The known values, under one name for each set of alternatives."""
    pins = {name: slot for name, slot in model._slots.items() if not is_free(slot)}
    if isinstance(model, Normal) and "var" in pins:
        pins["sigma"] = np.sqrt(pins.pop("var"))
    if isinstance(model, Gamma):
        if "rate" in pins:
            pins["scale"] = 1 / pins.pop("rate")
        if "mean" in pins and "shape" in pins:
            pins["scale"] = pins.pop("mean") / pins["shape"]
    if type(model).__name__ in ("Poisson", "NegativeBinomial"):
        pins.setdefault("exposure", 1.0)
    return pins


def _is_same(first: Any, second: Any) -> bool:
    return bool(np.allclose(first, second, rtol=1e-12, atol=0))


def _as_case(null: Any, full: Any) -> dict[str, Any] | None:
    """The values that the null model pins, as parameters of the full one; ``None`` if it is no case of it."""
    pins, names = _pins(null), (type(null).__name__, type(full).__name__)
    if names in _CASES:
        added, renamed = _CASES[names]
        pins = {**{renamed.get(name, name): value for name, value in pins.items()}, **added}
    elif names == ("Uniform", "Beta") and pins == {"low": 0, "high": 1}:
        pins = {"a": 1.0, "b": 1.0}
    elif type(null) is not type(full) or (isinstance(null, Callbacks) and null._kind() != full._kind()):
        return None
    if isinstance(full, Gamma) and full._variant == "mean" and {"shape", "scale"} <= pins.keys():
        pins["mean"] = pins["shape"] * pins["scale"]
    return pins


def _is_on_edge(full: Any, name: str, value: Any) -> bool:
    if isinstance(full, Scalar):
        return name in full._form.domains and np.ravel(value)[0] in full._form.domains[name][:2]
    return name == "probs" and not np.all(value)


def _of_families(null: Any, full: Any) -> Nesting:
    pins, needed = _as_case(null, full), _pins(full)
    if pins is None or not all(
        name in pins and _is_same(pins[name], value) for name, value in needed.items()
    ):
        return Nesting.NOT
    added = {name: value for name, value in pins.items() if name not in needed}
    if isinstance(full, Scalar) and any(np.size(value) > 1 and np.ptp(value) for value in added.values()):
        return Nesting.NOT
    if isinstance(full, Categorical) and set(null._labels) != set(full._labels):
        return Nesting.EDGE if set(null._labels) < set(full._labels) else Nesting.NOT
    if isinstance(full, MultivariateNormal) and "cov" not in needed and _rank(null) > _rank(full):
        return Nesting.NOT
    has_free_end = isinstance(full, Scalar) and any(
        full._form.domains[name].is_end for name, slot in full._slots.items() if is_free(slot)
    )
    is_edge = has_free_end or any(_is_on_edge(full, name, value) for name, value in added.items())
    return Nesting.EDGE if is_edge else Nesting.INSIDE


def _rank(model: MultivariateNormal) -> int:
    """The position in ``_STRUCTURES`` of the simplest one that holds the covariance."""
    cov = model._slots["cov"]
    if is_free(cov):
        return _STRUCTURES.index(model.structure)
    return 2 if np.any(cov != np.diag(np.diag(cov))) else int(np.ptp(np.diag(cov)) > 0)


def _of_mixtures(null: Model, full: Model) -> Nesting:
    from scipy.optimize import linear_sum_assignment

    few, many = components(null), components(full)
    weights, full_weights = (
        model._slots["weights"] if isinstance(model, Mixture) else 1 for model in (null, full)
    )
    if len(few) > len(many) or (
        len(few) > 1 and not set(getattr(full, "tied", ())) <= set(getattr(null, "tied", ()))
    ):
        return Nesting.NOT
    pairs = np.array([[nesting(part, other) for other in many] for part in few])
    if not is_free(full_weights) and len(many) > 1:
        if len(few) == 1:
            return Nesting(max(pairs.max(), Nesting.EDGE))
        is_alike = len(few) == len(many) and not is_free(weights) and _is_same(weights, full_weights)
        return Nesting(pairs.diagonal().max()) if is_alike else Nesting.NOT
    # A component too many has a weight of zero, and then its parameters mean nothing.
    is_edge = len(few) < len(many) or not (is_free(weights) or np.all(weights))
    costs = np.where(pairs == Nesting.NOT, len(many) + 1, pairs)
    return Nesting(max(pairs[linear_sum_assignment(costs)].max(), is_edge))


def _of_columns(null: Independent, full: Model) -> Nesting:
    parts = null._by_column()
    if isinstance(full, Independent) and parts.keys() == (others := full._by_column()).keys():
        return max(nesting(part, others[key]) for key, part in parts.items())
    is_normal = all(
        isinstance(part, Normal | MultivariateNormal) and part._is_reusable() for part in parts.values()
    )
    if (
        is_normal
        and isinstance(full, MultivariateNormal)
        and all(slot is EMPTY for slot in full._slots.values())
    ):
        is_diagonal = all(isinstance(part, Normal) for part in parts.values())
        return Nesting.INSIDE if _rank(full) >= 2 - is_diagonal else Nesting.NOT
    return Nesting.NOT


def nesting(null: Model, full: Model) -> Nesting:
    """For models with their columns and labels filled in. ``NOT`` includes what cannot be told."""
    if isinstance(null, Mixture) or isinstance(full, Mixture):
        return _of_mixtures(null, full)
    if isinstance(null, Independent):
        return _of_columns(null, full)
    if isinstance(null, Truncated) and isinstance(full, Truncated):
        is_alike = _is_same(null.low, full.low) and _is_same(null.high, full.high)
        return nesting(null.model, full.model) if is_alike else Nesting.NOT
    return _of_families(null, full)
