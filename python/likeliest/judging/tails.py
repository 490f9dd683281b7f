"""The probability below, at and above each row, for any one-dimensional model."""

import functools
from typing import Any, NamedTuple

import numpy as np

from ..distributions.discrete import Constant
from ..distributions.mixture import Mixture
from ..distributions.model import Model, Values
from ..distributions.real import VonMises
from ..errors import DataError
from ..inputs.arrays import Array
from .measures import has_masses
from .sample import components


class Tails(NamedTuple):
    """ln P(X < x), ln P(X = x) and ln P(X > x). The second is a scalar −∞ for a continuous family."""

    below: Array
    at: Any
    above: Array

    def at_share(self, shares: Array) -> tuple[Array, Array]:
        """ln u and ln(1 − u), where u lies the given share of the way through each row's step of the cdf."""
        return (
            np.logaddexp(self.below, self.at + np.log(shares)),
            np.logaddexp(self.above, self.at + np.log1p(-shares)),
        )


def is_circular(model: Model) -> bool:
    return any(isinstance(part, VonMises) for part in components(model))


def has_steps(model: Model) -> bool:
    return any(map(has_masses, components(model)))


def on_turn(dist: Any, x: Array) -> Array:
    """Angles moved onto the turn that the cdf covers. Other values stay as they are."""
    if not is_circular(dist):
        return x
    if isinstance(dist, Mixture):
        raise DataError(
            "the model is a mixture of angles, which has no cdf: its components cover different turns"
        )
    start = dist._ends()[0]
    return np.asarray(start + (x - start) % (2 * np.pi))


def _family_tails(dist: Any, x: Array) -> Tails:
    if isinstance(dist, Constant):
        value = dist.params["value"]
        return Tails(*(np.where(holds, 0.0, -np.inf) for holds in (value < x, value == x, value > x)))
    if dist._is_discrete:
        return Tails(dist.logcdf(np.ceil(x) - 1), dist.logpdf(x), dist.logsf(x))
    x = on_turn(dist, x)
    return Tails(dist.logcdf(x), -np.inf, dist.logsf(x))


def tails(model: Any, estimates: Values, x: Array) -> Tails:
    """For samples in the rows of ``x``, each with its own estimates along their first axis. An estimate
    is one number, or one for each of the sample's rows."""

    def own(part: Any, prefix: str) -> Tails:
        names = [name for name in part._slots if prefix + name in estimates]
        return _family_tails(
            part._with_unchecked({name: estimates[prefix + name].reshape(len(x), -1) for name in names}), x
        )

    if not isinstance(model, Mixture):
        return own(model, "")
    x = on_turn(model, x)
    with np.errstate(divide="ignore", invalid="ignore"):
        log_weights = np.log(np.atleast_2d(estimates.get("weights", model._slots["weights"])))
        terms = [
            [log_weights[:, [j]] + tail for tail in own(part, f"{j}.")]
            for j, part in enumerate(model.components)
        ]
        return Tails(*(functools.reduce(np.logaddexp, parts) for parts in zip(*terms)))
