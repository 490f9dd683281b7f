"""Exact posteriors of conjugate pairs."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..distributions.categorical import Categorical
from ..distributions.compositions import Dirichlet, Multinomial
from ..distributions.family import Family
from ..distributions.model import Model, is_free
from ..distributions.multivariate_normal import InverseWishart, MultivariateNormal
from ..distributions.positive import Beta, Gamma, InverseGamma, Pareto
from ..distributions.real import Normal
from ..errors import DataError
from ..inputs.arrays import Array

#: By family and parameter: the likelihood is θᵃ exp(−b θ), or for an inverse gamma prior the same in 1 / θ.
#: The function gives each row's a and b from x and the known parameters.
POWERS: dict[tuple[str, str], tuple[type[Model], Any]] = {
    ("Poisson", "rate"): (Gamma, lambda x, known: (x, known.get("exposure", 1))),
    ("Exponential", "rate"): (Gamma, lambda x, known: (1, x)),
    ("Gamma", "rate"): (Gamma, lambda x, known: (known["shape"], x)),
    ("InverseGamma", "scale"): (Gamma, lambda x, known: (known["shape"], 1 / x)),
    ("Pareto", "shape"): (Gamma, lambda x, known: (1, np.log(x / known["scale"]))),
    ("Exponential", "scale"): (InverseGamma, lambda x, known: (1, x)),
    ("Gamma", "scale"): (InverseGamma, lambda x, known: (known["shape"], x)),
    ("Gamma", "mean"): (InverseGamma, lambda x, known: (known["shape"], known["shape"] * x)),
    ("Normal", "var"): (InverseGamma, lambda x, known: (0.5, (x - known["mu"]) ** 2 / 2)),
    ("Laplace", "scale"): (InverseGamma, lambda x, known: (1, np.abs(x - known["loc"]))),
    # Here the likelihood is pᵃ (1 − p)ᵇ.
    ("Bernoulli", "p"): (Beta, lambda x, known: (x, 1 - x)),
    ("Binomial", "p"): (Beta, lambda x, known: (x, known["n"] - x)),
    ("Geometric", "p"): (Beta, lambda x, known: (1, x - 1)),
}


def posterior(model: Model, columns: list[Array], weights: Array | None) -> Model:
    free = {name: slot for name, slot in model._slots.items() if is_free(slot)}
    result = None
    if len(free) == 1 and columns:
        weights = np.ones(len(columns[0])) if weights is None else weights.astype(float)
        ((name, prior),) = free.items()
        known = {other: slot for other, slot in model._slots.items() if other != name}
        counts = (weights > 0) & ~np.isnan(columns[0].reshape(len(weights), -1)[:, 0])

        def total(values: Any) -> float:
            return float(np.sum(weights * values, where=counts, dtype=float))

        with np.errstate(all="ignore"):
            if isinstance(model, Family):
                result = of_scalar(model, name, prior, known, columns, counts, total)
            else:
                result = _of_vector(model, name, prior, known, columns, weights)
    if result is None:
        raise DataError(
            f"{model!r} is not a conjugate pair on these data, so it has no exact posterior; "
            "lk.grid gives one numerically"
        )
    return result


@np.errstate(all="ignore")
def of_scalar(
    model: Any,
    name: str,
    prior: Any,
    known: dict[str, Any],
    columns: list[Array],
    counts: Array,
    total: Callable[[Any], Any],
) -> Model | None:
    """``total`` sums a weighted value over the rows that ``counts`` marks: all together, or by group."""
    x, upper, family = columns[0].astype(float), columns[-1], type(model).__name__

    is_exact = (x == upper) | ~counts
    if not is_exact.all() and not (
        family in ("Exponential", "Pareto")
        and np.all(is_exact | ((upper == np.inf) & (x >= known.get("scale", 0))))
    ):
        return None
    if isinstance(prior, Normal) and (family, name) in (("Normal", "mu"), ("LogNormal", "mu")):
        centre, spread = prior._placement()
        precisions = spread**2 / (known["var"] if "var" in known else known["sigma"] ** 2)
        shift = total(((x if family == "Normal" else np.log(x)) - centre) * precisions)
        return Normal(centre + shift / (1 + total(precisions)), spread / np.sqrt(1 + total(precisions)))
    if (
        isinstance(prior, Pareto)
        and (family, name) == ("Uniform", "high")
        and np.all(known["low"] == 0)
        and not np.ndim(total(1))
    ):
        return Pareto(
            shape=prior.params["shape"] + total(1), scale=max(prior.params["scale"], x[counts].max())
        )
    if (family, name) not in POWERS:
        return None
    kind, powers = POWERS[family, name]
    prior = Beta(1, 1) if kind is Beta and repr(prior) == "Uniform(low=0.0, high=1.0)" else prior
    if not isinstance(prior, kind):
        return None
    a, b = powers(x, known)
    a, b = total(a * is_exact), total(b)
    if isinstance(prior, Gamma):
        shape, scale = prior._shape_and_scale()
        return Gamma(shape + a, rate=1 / scale + b)
    return prior._with({key: value + added for (key, value), added in zip(prior.params.items(), (a, b))})


def _of_vector(
    model: Any, name: str, prior: Any, known: dict[str, Any], columns: list[Array], weights: Array
) -> Model | None:
    if not (isinstance(model, Categorical | Multinomial | MultivariateNormal) and isinstance(prior, Model)):
        return None
    x = np.column_stack(columns).astype(float)
    counts = (weights > 0) & ~np.isnan(x).all(axis=1)
    x, weights = x[counts], weights[counts]
    if isinstance(model, Categorical):
        return Dirichlet(
            prior.params["alpha"] + np.bincount(x[:, 0].astype(int), weights, len(model._labels))
        )
    if np.isnan(x).any():
        return None
    if isinstance(model, Multinomial):
        return Dirichlet(prior.params["alpha"] + weights @ x)
    if name == "cov" and model.structure != "full":
        return None
    first, second = prior.params.values()
    if name == "cov":
        return InverseWishart(
            first + weights.sum(), second + (weights * (x - known["mean"]).T) @ (x - known["mean"])
        )
    precision = np.linalg.inv(known["cov"])
    cov = np.linalg.inv(np.linalg.inv(second) + weights.sum() * precision)
    return MultivariateNormal(first + cov @ precision @ (weights @ (x - first)), (cov + cov.T) / 2)
