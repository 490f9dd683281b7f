"""The penalties that priors amount to, in the terms that optimisers use."""

from typing import Any

import numpy as np

from .distributions.real import Laplace, Normal
from .errors import DataError
from .inputs.arrays import Floats, as_numbers, require, show


def _positive(value: Any, name: str) -> Any:
    numbers = as_numbers(value, name).astype(float)[()]
    require((numbers > 0) & (numbers < np.inf), numbers, name, "it must be finite and above 0")
    return numbers


def _strength(prior: Any, family: type, power: int, n: Any, mse_sigma: Any) -> Floats:
    if not isinstance(prior, family):
        raise DataError(f"prior is {show(prior)}, but it must be a {family.__name__}")
    centre, scale = prior._placement()  # type: ignore[attr-defined]
    require(
        centre == 0, centre, "the prior's centre", "a penalty on the size of the weights needs it to be 0"
    )
    strength = 1 / (_positive(n, "n") * _positive(scale, "the prior's scale") ** power)
    strength = strength * (1 if mse_sigma is None else 2 * _positive(mse_sigma, "mse_sigma") ** 2)
    return strength if np.ndim(strength) else float(strength)


def weight_decay(prior: Normal, n: float, *, mse_sigma: float | None = None) -> Floats:
    """The λ of the penalty ``λ / 2 · ‖θ‖²`` that equals ``prior`` beside the mean negative log-likelihood of
    ``n`` rows. With ``mse_sigma``, the λ beside their mean squared error, for noise of that standard
    deviation.

    >>> lk.weight_decay(lk.Normal(0, 0.5), n=1000)
    0.004
    """
    return _strength(prior, Normal, 2, n, mse_sigma)


def l1_strength(prior: Laplace, n: float, *, mse_sigma: float | None = None) -> Floats:
    """The λ of the penalty ``λ · ‖θ‖₁`` that equals ``prior``, with the arguments of ``weight_decay``.

    >>> lk.l1_strength(lk.Laplace(0, 0.5), n=1000)
    0.002
    """
    return _strength(prior, Laplace, 1, n, mse_sigma)
