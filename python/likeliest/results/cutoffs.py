"""How far the objective falls at the ends of a profile interval, where the support's ends are estimated.

The log-likelihood at the truth lies below its peak by Z² / 2 for a regular parameter, but by an
Exponential(1) variable for an end of the support, whose estimate is an extreme row.
"""

import math

import numpy as np

from ..distributions.numerics import special
from ..inputs.arrays import Array

#: The lattice on which an error's distribution is tabulated, and its half-width in standard deviations.
_CELLS, _WIDTH = 2**15, 40.0


def small_sample_factor(n: float, others: int) -> float:
    """n / (n − others), which makes the cutoff exact for a Uniform's end and a Pareto's scale: with one other
    parameter estimated, (n − 1) / n times the fall is Exponential(1)."""
    return n / max(n - others, min(n, 1))


def joint_cutoff(level: float, ends: int, has_regular: bool) -> float:
    """A bound for any target, from the fall in all of ``ends`` numbers and in one regular direction."""
    return float(special().gammainccinv(ends + has_regular / 2, 1 - level))


def _reach(drop: float, spread: float, slope: float) -> float:
    """The largest spread · z + slope · e with z² / 2 + e ≤ drop and e ≥ 0."""
    z = math.sqrt(2 * drop) if slope <= 0 else min(math.sqrt(2 * drop), spread / slope)
    return spread * z + max(slope, 0) * (drop - z * z / 2)


def cutoff(level: float, spread: float, slopes: Array) -> float:
    """The quantile of the fall for a target whose error is spread · Z + Σ slopes · Exponential(1)."""
    if not spread and max(np.sum(slopes > 0), np.sum(slopes < 0)) == 1:
        # What one error leaves of an opposite one is exponential too.
        return -math.log1p(-level)
    from scipy.optimize import brentq

    unit = math.hypot(spread, *slopes)
    spread, slopes = spread / unit, slopes / unit
    width = _WIDTH + abs(slopes.sum())
    edges = (np.arange(_CELLS + 1) - _CELLS / 2 - 0.5) * (2 * width / _CELLS)
    with np.errstate(divide="ignore", over="ignore"):
        cdfs = [
            special().ndtr(edges / spread),
            *(-np.sign(slope) * np.exp(-np.maximum(edges / slope, 0)) for slope in slopes),
        ]
    transform = np.prod([np.fft.rfft(np.fft.ifftshift(np.diff(cdf))) for cdf in cdfs], axis=0)
    total = np.r_[0, np.cumsum(np.fft.fftshift(np.fft.irfft(transform)))]

    def excess(drop: float) -> float:
        ends = -_reach(drop, spread, -slopes.min()), _reach(drop, spread, slopes.max())
        return float(np.diff(np.interp(ends, edges, total))[0] - level)

    most = joint_cutoff(level, len(slopes), spread > 0)
    return most if excess(most) <= 0 else float(brentq(excess, 0, most))
