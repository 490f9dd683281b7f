"""Draws, quantiles, expectations and modes for distributions that have no closed form for them."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import _likeliest as core
from ..inputs.arrays import Array

_SIGN = np.int64(-(2**63))


def special() -> Any:
    """``scipy.special``, imported on first use because it is slow to load."""
    import scipy.special

    return scipy.special


def uniform_shares(shape: tuple[int, ...], rng: np.random.Generator) -> Array:
    """Draws strictly between 0 and 1. The generator seeds the core's, which is several times faster."""
    return core.shares((rng.random(), rng.random()), shape)


def chosen(probs: Array, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
    """Positions that are drawn with these probabilities."""
    totals = np.add.accumulate(probs)
    return core.first_reaching(totals / totals.item(-1), uniform_shares(shape, rng)).astype(np.intp)


def _rank(x: Array) -> Array:
    """Maps doubles to integers in the same order. On those integers' bits it is its own inverse."""
    bits = x.view(np.int64)
    return np.where(bits < 0, _SIGN - bits, bits)


def first_true(
    test: Callable[[Array], Array], low: Array, high: Array, is_whole: bool, is_costly: bool = False
) -> Array:
    """The smallest x in (low, high] that passes a monotone test.

    It divides the doubles between the two, not the distance, so it needs no scale and at most 64 rounds. A
    few problems are cut into many parts at once, which costs no more than cutting them in two unless
    the test ``is_costly`` at each point.
    """
    decode: Callable[[Array], Array] = (
        (lambda k: k.astype(float)) if is_whole else lambda k: _rank(k).view(float)
    )
    below, above = (end.astype(np.int64) if is_whole else _rank(np.array(end, float)) for end in (low, high))
    parts = 64 if below.size <= 16 and not is_costly else 2
    steps = np.arange(1, parts).reshape(-1, *[1] * below.ndim)
    while (below + 1 < above).any():
        stride = np.maximum(above // parts - below // parts, 1)
        points = np.minimum(below + steps * stride, np.maximum(above - 1, below))
        passes = test(decode(points)) & (points > below)
        below = np.where(passes, below, points).max(axis=0)
        above = np.maximum(np.where(passes, points, above).min(axis=0), below)
    return decode(np.asarray(above))


@functools.cache
def _tanh_sinh_rule() -> tuple[Array, Array]:
    """The logs of nodes and weights on (0, 1). The nodes crowd towards 0, far past the range of doubles."""
    t = np.arange(-256, 53) / 16
    log_odds = np.pi * np.sinh(t)
    log_nodes = -np.logaddexp(0, -log_odds)
    return log_nodes, np.log(np.pi / 16 * np.cosh(t)) + log_nodes - np.logaddexp(0, log_odds)


def integrate(function: Callable[[Array], Array], ndim: int) -> Any:
    """The integral over (0, 1), along a new first axis, of a function that may diverge like a power at 0."""
    log_nodes, log_weights = (part.reshape(-1, *[1] * ndim) for part in _tanh_sinh_rule())
    first = int(np.searchsorted(log_nodes.ravel(), -230))
    values = function(np.exp(log_nodes[first:]))
    values = np.where(np.isfinite(values), values, 0)
    # Below 1e-100 the function is continued as the power that its last nodes follow.
    power = np.nan_to_num(np.log(values[0] / values[4]), posinf=0, neginf=0) / (
        log_nodes[first] - log_nodes[first + 4]
    )
    beyond = np.exp(log_weights[:first] + np.maximum(power, -1) * (log_nodes[:first] - log_nodes[first]))
    return np.sum(np.exp(log_weights[first:]) * values, axis=0) + values[0] * beyond.sum(axis=0)


def highest(function: Callable[[Array], Array], candidates: Array, finite: bool = False) -> float:
    """The best candidate, refined between its neighbours. With ``finite``, an infinite value does not
    count."""
    points = np.unique(candidates[np.isfinite(candidates)])
    for _ in range(12):
        values = function(points)
        best = int(np.argmax(np.where(np.isnan(values) | (finite & np.isinf(values)), -np.inf, values)))
        peak = points[best]
        points = np.union1d(
            np.linspace(points[max(best - 1, 0)], points[min(best + 1, len(points) - 1)], 41), peak
        )
    return float(peak)
