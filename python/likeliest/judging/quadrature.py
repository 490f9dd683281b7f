"""The Kullback-Leibler divergence of any two one-dimensional distributions, by sums and quadrature."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ..distributions.categorical import Categorical
from ..distributions.custom import Callbacks, Custom
from ..distributions.discrete import Constant
from ..distributions.mixture import Mixture
from ..distributions.numerics import first_true
from ..errors import DataError
from ..inputs.arrays import Array
from .measures import has_masses
from .tails import is_circular

#: The shares of each tail at which the growth of the integrand is measured.
_DEPTHS = 10.0 ** -np.array([3, 6, 9, 12, 16, 25, 50, 100])
#: The shares of each tail between which a change in a mixture's leading component is sought.
_MARKS = np.r_[np.geomspace(1e-14, 1e-3, 12), np.linspace(0.01, 0.5, 20)]
#: The mass that may lie where doubles cannot follow the densities.
_NEGLIGIBLE = 1e-9

Function = Callable[[Array], Array]


def _parts(dist: Any) -> list[tuple[float, Any]]:
    pairs = zip(dist.weights, dist._lines) if isinstance(dist, Mixture) else [(1.0, dist)]
    return [(weight, part) for weight, part in pairs if weight > 0]


def _log_terms(parts: list[tuple[float, Any]], x: Array) -> list[Array]:
    return [np.log(weight) + part.logpdf(x) for weight, part in parts]


def _log_ratio(own: list[tuple[float, Any]], other: list[tuple[float, Any]], x: Array) -> Array:
    first, second = (functools.reduce(np.logaddexp, _log_terms(parts, x)) for parts in (own, other))
    return np.asarray(first - second)


def _of_masses(part: Any, log_ratio: Function) -> Any:
    if isinstance(part, Constant):
        return log_ratio(np.asarray(part.mean()))
    points = part._lattice(*part._span(1e-30), len(part._shape))
    masses = part.pdf(points)
    return np.sum(np.where(masses > 0, masses * log_ratio(points), 0), axis=0)


def _bends(parts: list[tuple[float, Any]], weighed: Any) -> list[Any]:
    """Where a density changes fast: at each part's corners and middle, and where another part takes over
    within the reach of the distribution that is ``weighed``."""
    points = [point for _, part in parts for point in (*part._corners(), part.ppf(0.5))]
    if len(parts) == 1 or any(part._shape for _, part in parts):
        return points
    shares = _MARKS.reshape(-1, *[1] * len(weighed._shape))
    sources = [weighed, *(part for _, part in parts)]
    marks = np.unique(np.concatenate([np.ravel([part.ppf(shares), part.isf(shares)]) for part in sources]))

    def leader(x: Array) -> Array:
        return np.asarray(np.argmax(_log_terms(parts, x), axis=0))

    changes = np.flatnonzero(np.diff(leader(marks)))
    before = leader(marks[changes])
    return [*points, *first_true(lambda x: leader(x) != before, marks[changes], marks[changes + 1], False)]


def _diverges(part: Any, log_ratio: Function, upper: bool) -> Any:
    """Whether the integrand grows like 1 / u or faster in the share u of a tail."""
    low, high = part._ends()
    last, depth, diverges = np.array(np.nan), np.array(np.nan), np.array(False)
    # Quantiles that are interpolated from a density do not reach far.
    for share in _DEPTHS[:3] if isinstance(part, Custom) and len(part._functions) == 1 else _DEPTHS:
        x = np.asarray(part.isf(share) if upper else part.ppf(share))
        growth = np.log(np.maximum(log_ratio(x), 1))
        # A quantile that has rounded to an end, or overflowed, says nothing.
        is_sound = (low < x) & (x < high) & (np.abs(x) > 1e-300) & ~np.isnan(growth)
        is_steep = (growth == np.inf) | (growth - last >= (1 - 1e-6) * np.log(depth / share))
        diverges = np.where(is_sound, is_steep, diverges)
        last, depth = np.where(is_sound, growth, last), np.where(is_sound, share, depth)
    return diverges


def _of_density(part: Any, log_ratio: Function, bends: list[Any], is_outside: Any) -> Any:
    low, high = part._ends()

    def mass_where(holds: Function) -> Any:
        return part._expect(lambda x: holds(x).astype(float), bends)

    is_infinite = (
        is_outside | (low == high) | _diverges(part, log_ratio, False) | _diverges(part, log_ratio, True)
    )
    lost = mass_where(lambda x: ~np.isfinite(log_ratio(x)))
    if np.any((lost > 0) & ~is_infinite):
        is_infinite = is_infinite | (
            mass_where(lambda x: (log_ratio(x) == np.inf) & (low < x) & (x < high)) > 1e-14
        )
    if np.any((lost > _NEGLIGIBLE) & ~is_infinite):
        raise DataError(
            f"p is {part!r}, which has a mass of {np.max(lost):.1g} beyond the reach of doubles, "
            f"but quadrature needs it below {_NEGLIGIBLE:g}"
        )
    return np.where(is_infinite, np.inf, part._expect(log_ratio, bends))


def _spread_out(part: Any, shape: tuple[int, ...]) -> Any:
    """A part whose parameters have the whole shape, so that its nodes broadcast with the other's."""
    if part._shape == shape or isinstance(part, Categorical):
        return part
    name, value = next(iter(part._slots.items()))
    return part._with_unchecked({name: np.broadcast_to(value, shape).copy()})


def by_quadrature(p: Any, q: Any) -> Any:
    shape, total = np.broadcast_shapes(p._shape, q._shape), 0.0
    for weight, part in _parts(p):
        # Probabilities are compared with probabilities, and densities with densities.
        own, other = (
            [pair for pair in _parts(each) if has_masses(pair[1]) == has_masses(part)] for each in (p, q)
        )
        if not other:
            return np.full(shape, np.inf)
        (low, high), (first, last) = part._ends(), q._ends()
        # A user's family does not declare its ends, so only its mass can show that it reaches too far.
        is_outside = ((low < first) | (high > last)) & (
            not isinstance(getattr(part, "model", part), Callbacks)
        )
        if is_circular(q):
            if np.any(high - low > 2 * np.pi * (1 + 1e-12)):
                raise DataError(
                    f"q is {q!r}, a distribution of angles, but p spreads over more than one turn"
                )
            is_outside = np.False_
        log_ratio = functools.partial(_log_ratio, own, other)
        if isinstance(part, Categorical):
            labels, probs = part._numbers()
            term = sum(prob * log_ratio(np.asarray(label)) for label, prob in zip(labels, probs) if prob > 0)
        elif has_masses(part):
            term = np.where(is_outside, np.inf, _of_masses(_spread_out(part, shape), log_ratio))
        else:
            term = _of_density(
                _spread_out(part, shape), log_ratio, _bends(own, part) + _bends(other, part), is_outside
            )
        total = total + weight * term
    return total
