"""Intervals for any function of the estimated numbers."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..errors import ConvergenceError
from ..inputs.arrays import Array
from .uncertainty import Uncertainty

Function = Callable[[Array], float]

#: A region that reaches this many standard errors is taken to have no end.
_FARTHEST = 1e4


class Frame:
    """Coordinates about the estimate in which the objective is close to −|z|² / 2.

    Positive numbers move on a log scale. A number on an edge has no standard error, so ``edge_moves`` gives
    its position and a move inwards, which it makes whatever the sign of its coordinate. From infinity, that
    is a move of the reciprocal.
    """

    def __init__(self, uncertainty: Uncertainty, best: Array, edge_moves: list[tuple[int, Array]]) -> None:
        self._best, self._edge_moves = best, edge_moves
        self._inner = inner = np.flatnonzero(np.isfinite(uncertainty.stderr))
        self._ends = np.array([element.ends for element in uncertainty.elements]).reshape(-1, 2).T
        self._is_positive = ((self._ends[0] == 0) & (self._ends[1] == np.inf))[inner]
        variances, axes = np.linalg.eigh(uncertainty.correlation[np.ix_(inner, inner)])
        kept = variances > 1e-13
        self._moves = uncertainty.stderr[inner, None] * axes[:, kept] * np.sqrt(variances[kept])
        self.size, self.is_regular = int(kept.sum()) + len(edge_moves), not edge_moves

    def at(self, z: Array) -> Array:
        point, best = self._best.copy(), self._best[self._inner]
        move = self._moves @ z[len(self._edge_moves) :]
        with np.errstate(all="ignore"):
            point[self._inner] = np.where(
                self._is_positive, best * np.exp(np.clip(move / best, -500, 500)), best + move
            )
            for (place, inwards), share in zip(self._edge_moves, z / 2):
                share = abs(share) if self._best[place] in self._ends[:, place] else share
                if self._best[place] == np.inf:
                    point[place] = 1 / (share * inwards[place])
                else:
                    point += share * inwards
        return point

    def slopes(self, function: Function, z: Any = 0.0) -> Array:
        steps = 1e-4 * np.eye(self.size)
        return np.array(
            [(function(self.at(z + step)) - function(self.at(z - step))) / 2e-4 for step in steps]
        )


def _tangent_end(frame: Frame, fall: Function, function: Function, drop: float, z: Array) -> Array | None:
    """The highest point of ``function`` on the region's edge near z; ``None`` unless it is found quickly.

    There the two gradients are parallel. Each round moves by their difference, which is Newton's step if the
    objective is −|z|² / 2, and along the ray back to the edge.
    """
    last = math.inf
    for _ in range(12):
        # The function may not be asked about an impossible point.
        if not drop / 4 < (fallen := fall(frame.at(z))) < 4 * drop:
            return None
        if last < 2e-5:
            return z
        if not (np.isfinite(pull := frame.slopes(fall, z)).all() and (outwards := pull @ z) > 0):
            return None
        if not (np.isfinite(push := frame.slopes(function, z)).all() and (rise := push @ z) > 0):
            return None
        turn = (push * (outwards / rise) - pull) * (z @ z / outwards)
        move = turn + z * (drop - fallen - turn @ pull) / outwards
        if not (length := math.hypot(*move)) < 0.7 * last:
            return None
        z, last = z + move, length
    return None


def _inner_peak(frame: Frame, fall: Function, function: Function, drop: float, end: Array) -> float:
    """The highest value of ``function`` inside the region, if it turns back on the way to the edge at
    ``end``."""
    from scipy.optimize import minimize

    def loss(z: Array) -> float:
        value = function(point) if fall(point := frame.at(z)) <= drop else math.nan
        return math.inf if math.isnan(value) else -value

    shares = np.array([0, 0.01, 0.1, 0.3, 0.55, 0.8, 0.95, 1])
    values = np.nan_to_num([function(frame.at(share * end)) for share in shares], nan=-np.inf)
    if not 0 < (best := int(values.argmax())) < len(shares) - 1 or values[best] <= values[-1]:
        return -math.inf
    start = shares[best] * end
    simplex = np.vstack([start, start - 0.02 * np.diag(np.where(end < 0, -1, 1))])
    options: Any = {"initial_simplex": simplex, "xatol": 1e-11, "fatol": math.inf}
    return -float(minimize(loss, start, method="Nelder-Mead", options=options).fun)


def profile_end(frame: Frame, fall: Function, function: Function, drop: float, sign: int) -> float:
    """The extreme of ``function`` over the region in which the objective has fallen by at most ``drop``.

    Each direction from a centre meets the region's edge at a distance found by bracketing, so impossible
    points do no harm. The best direction is then sought, and the centre moved towards it, which follows a
    bent region.
    """
    from scipy.optimize import brentq, minimize

    def edge(centre: Array, direction: Array) -> Array:
        unit = direction / np.linalg.norm(direction)

        def excess(distance: float) -> float:
            return float(
                np.sqrt(np.clip(fall(frame.at(centre + distance * unit)), 0, 100 * drop)) - np.sqrt(drop)
            )

        near, far = 0.0, 1.1 * np.sqrt(2 * drop)
        while excess(far) < 0 and far < _FARTHEST:
            near, far = far, 1.6 * far
        if far >= _FARTHEST:
            return np.asarray(centre + far * unit)
        # The root may be a wall with impossible points beyond it.
        return np.asarray(centre + (1 - 1e-11) * brentq(excess, near, far, xtol=1e-12, rtol=1e-12) * unit)

    def signed(point: Array) -> float:
        return sign * function(point)

    centre, slopes = np.zeros(frame.size), np.nan_to_num(frame.slopes(function), posinf=0, neginf=0)
    at_best = function(frame.at(centre))
    trials = (
        [sign * slopes, *np.eye(frame.size), *-np.eye(frame.size)]
        if frame.size <= 4 or not slopes.any()
        else [sign * slopes]
    )
    ends = [edge(centre, trial) for trial in trials if trial.any()]
    gains = [sign * (function(frame.at(end)) - at_best) for end in ends]
    is_bounded = slopes.any() and np.linalg.norm(ends[0]) < _FARTHEST
    inner = _inner_peak(frame, fall, signed, drop, ends[0]) if is_bounded else -math.inf
    if not max(gains, default=0) > 0:
        return sign * max(inner, sign * at_best)
    best, scale = ends[int(np.nanargmax(gains))], float(np.nanmax(gains))
    if frame.is_regular and np.linalg.norm(best) < _FARTHEST:
        found = _tangent_end(frame, fall, signed, drop, best)
        if found is not None and (value := signed(frame.at(found))) >= sign * at_best + (1 - 1e-7) * scale:
            return sign * max(value, inner)

    def loss(direction: Array) -> float:
        return float(-np.arcsinh(sign * (function(frame.at(edge(centre, direction))) - at_best) / scale))

    lowest = -np.arcsinh(1.0)
    for _ in range(20 if frame.size > 1 and np.isfinite(scale) else 0):
        start = (best - centre) / np.linalg.norm(best - centre)
        result = minimize(loss, start, method="BFGS", options={"gtol": 1e-5, "eps": 1e-6, "maxiter": 100})
        if not result.success and frame.size <= 4:
            result = minimize(loss, result.x, method="Nelder-Mead", options={"xatol": 1e-5, "fatol": 1e-9})
        gained, lowest = lowest - result.fun, min(lowest, result.fun)
        best = edge(centre, result.x) if gained > 0 else best
        if (
            (gained < 1e-7 and centre.any())
            or (result.success and np.linalg.norm(best) < 2 * np.sqrt(2 * drop))
            or np.linalg.norm(best) >= _FARTHEST
        ):
            break
        centre = next(
            (
                inside
                for share in (0.7, 0.3)
                if fall(frame.at(inside := centre + share * (best - centre))) < drop
            ),
            centre,
        )
    else:
        if frame.size > 1 and np.isfinite(scale):
            raise ConvergenceError("the search for the interval's end did not settle; try method='wald'")
    value = function(frame.at(best))
    is_endless = np.linalg.norm(best) >= _FARTHEST and abs(value - function(frame.at(best / 2))) > 1e-3 * abs(
        value - at_best
    )
    return sign * (np.inf if is_endless else max(sign * value, inner))
