"""Whether one model is a special case of another, and whether it lies inside that one or on its edge."""

import enum
import math
from typing import Any

import numpy as np

from ..distributions.categorical import Categorical
from ..distributions.custom import Callbacks
from ..distributions.independent import Independent
from ..distributions.linear import Linear
from ..distributions.mixture import Mixture
from ..distributions.model import EMPTY, Model, is_free
from ..distributions.multivariate_normal import MultivariateNormal
from ..distributions.positive import Gamma
from ..distributions.real import Normal
from ..distributions.scalar import Scalar
from ..distributions.truncated import Truncated
from ..engines.linear import LinearFit
from ..engines.options import DEFAULTS
from ..errors import Error
from ..inputs.arrays import Array
from ..inputs.table import Observations
from ..results.fit import Fit
from .regression import family_of, row_dist, row_estimates
from .sample import components, masses_of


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
    numbers = {name for name, pin in pins.items() if not isinstance(pin, str)}
    if isinstance(model, Normal) and "var" in numbers:
        pins["sigma"] = np.sqrt(pins.pop("var"))
    if isinstance(model, Gamma):
        if "rate" in numbers:
            pins["scale"] = 1 / pins.pop("rate")
        if {"mean", "shape"} <= numbers:
            pins["scale"] = pins.pop("mean") / pins["shape"]
    if type(model).__name__ in ("Poisson", "NegativeBinomial"):
        pins.setdefault("exposure", 1.0)
    return pins


def _is_same(first: Any, second: Any) -> bool:
    if any(value is None or isinstance(value, str) for value in (first, second)):
        return type(first) is type(second) and first == second
    if np.ndim(first) and np.ndim(second) and np.shape(first) != np.shape(second):
        return False
    return bool(np.allclose(first, second, rtol=1e-12, atol=0))


def _varies(value: Any) -> bool:
    return type(value) is not float and (isinstance(value, str) or bool(np.size(value) > 1 and np.ptp(value)))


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
    if (
        isinstance(full, Gamma)
        and full._variant == "mean"
        and all(isinstance(pins.get(name), int | float | np.ndarray) for name in ("shape", "scale"))
    ):
        pins["mean"] = pins["shape"] * pins["scale"]
    return pins


def _is_on_edge(full: Any, name: str, value: Any) -> bool:
    if isinstance(full, Scalar):
        first = value if type(value) is float else np.ravel(value)[0]
        return name in full._form.domains and first in full._form.domains[name][:2]
    return name == "probs" and not np.all(value)


def _of_families(null: Any, full: Any) -> Nesting:
    pins, needed = _as_case(null, full), _pins(full)
    if pins is None or not all(
        name in pins and _is_same(pins[name], value) for name, value in needed.items()
    ):
        return Nesting.NOT
    added = {name: value for name, value in pins.items() if name not in needed}
    if isinstance(full, Scalar) and any(map(_varies, added.values())):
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
            return Nesting(max(int(pairs.max()), Nesting.EDGE))
        is_alike = len(few) == len(many) and not is_free(weights) and _is_same(weights, full_weights)
        return Nesting(int(pairs.diagonal().max())) if is_alike else Nesting.NOT
    # A component too many has a weight of zero, and then its parameters mean nothing.
    is_edge = len(few) < len(many) or not (is_free(weights) or np.all(weights))
    costs = np.where(pairs == Nesting.NOT, len(many) + 1, pairs)
    return Nesting(max(int(pairs[linear_sum_assignment(costs)].max()), is_edge))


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


def _is_spanned(fit: LinearFit, slot: Linear, eta: Array, counts: Array) -> bool:
    """Whether some coefficients give these values on the link's scale: least squares leaves no residual."""
    eta = np.where(counts, eta, 0.0)
    rows = Observations(eta, None, counts.astype(float), "raise").with_data(fit._bound.design.table)
    try:
        found = row_estimates(LinearFit(Normal(slot.without_priors(), 1), rows, DEFAULTS))["mu"]
    except Error:
        return False
    eta, found = eta[counts], found[counts]
    return bool(np.max(np.abs(found - eta)) <= 1e-7 * np.ptp(eta) + 1e-10 * (np.abs(eta).max() or 1))


def _reaches_labels(null: Any, fit: LinearFit, slot: Linear, counts: Array) -> bool:
    """What is known about a term is the same for every class, so it cancels from the log-odds."""
    if tuple(null.labels) != fit._bound.model.labels:
        return False
    known = {name: 0.0 for name, value in slot._slots.items() if not is_free(value)}
    with np.errstate(divide="ignore", invalid="ignore"):
        logs = np.broadcast_to(np.log(null.params["probs"]), (len(counts), len(null.labels)))
        odds, counts = logs[:, 1:] - logs[:, :1], counts & np.all(logs > -700, axis=1)
    return all(_is_spanned(fit, slot._with(known)._twin(offset=None), own, counts) for own in odds.T)


def _reaches(null: Any, fit: LinearFit, counts: Array) -> bool:
    """Whether the regression can give each row the distribution that ``null`` gives it."""
    slots = {
        name: fit.model._slots[name]._twin(columns=keys) for name, keys in fit._bound.design.keys.items()
    }
    if (full := fit._bound.family) is None:
        return _reaches_labels(null, fit, slots["probs"], counts)
    null, full = (each.model if isinstance(each, Truncated) else each for each in (null, full))
    pins = _as_case(null, full) or {}
    for name in (name for name, slot in full._slots.items() if is_free(slot)):
        value = pins.get(name)
        if value is None and name in ("var", "rate"):
            value = pins["sigma"] ** 2 if name == "var" else 1 / pins["scale"]
        if value is None:
            return False
        value, (low, high) = np.broadcast_to(value, counts.shape), full._form.domains[name][:2]
        if name not in slots:
            is_reached = _is_same(value[counts], value[counts][0])
        else:
            with np.errstate(divide="ignore", invalid="ignore"):
                eta = np.log(value / (1 - value)) if high < np.inf else value if low < 0 else np.log(value)
            # A probability near one has lost the digits of its log-odds.
            is_sharp = counts & np.isfinite(eta) & ((eta < 14) | (high == np.inf))
            is_reached = not is_sharp.any() or _is_spanned(fit, slots[name], eta, is_sharp)
        if not is_reached:
            return False
    return True


def _is_within(null: Linear, full: Linear) -> bool:
    """Whether ``full`` has every column of ``null``, coded alike, and knows no more than it."""
    columns = null.columns or ()
    return (
        set(columns) <= set(full.columns or ())
        and all(set(null.levels.get(key, ())) == set(full.levels.get(key, ())) for key in columns)
        # Without an intercept, the baseline of a column of labels matters.
        and (
            is_free(full._slots["intercept"])
            or all(null.levels[key] == full.levels[key] for key in null.levels)
        )
        and _is_same(null.offset, full.offset)
        and all(
            is_free(slot) or (not is_free(null._slots[name]) and _is_same(null._slots[name], slot))
            for name, slot in full._slots.items()
        )
        and (is_free(full._slots["coef"]) or (null.columns, null.levels) == (full.columns, full.levels))
    )


def nesting_of_models(null: Model, full: Model) -> Nesting:
    """Without rows, regressions are judged by the names or positions of their columns."""
    few, many = (
        {name: slot for name, slot in model._slots.items() if type(slot) is Linear} for model in (null, full)
    )
    # A parameter that is the same in every row is an intercept alone, unless it goes by another name.
    level = {name: Linear([]) for name in many if name in null._slots or not few}
    inner = {**level, **few}
    if inner.keys() != many.keys() or not all(_is_within(inner[name], many[name]) for name in many):
        return Nesting.NOT
    return nesting(
        null._with(dict.fromkeys(few, EMPTY)) if few else null,
        full._with(dict.fromkeys(many, EMPTY)) if many else full,
    )


def nesting_of_fits(null_fit: Fit, fit: Fit) -> Nesting:
    """Regressions are judged by what their columns can express, whatever those are called."""
    null, full = family_of(null_fit), family_of(fit)
    if not isinstance(fit, LinearFit):
        has_columns = isinstance(null_fit, LinearFit) and any(
            keys or null_fit.model._slots[name].offset is not None
            for name, keys in null_fit._bound.design.keys.items()
        )
        return Nesting.NOT if has_columns else nesting(null, full)
    found = nesting(null, full) if isinstance(null, Scalar | Categorical) else Nesting.NOT
    is_reached = found != Nesting.NOT and _reaches(row_dist(null_fit), fit, masses_of(fit) > 0)
    return found if is_reached else Nesting.NOT
