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
#: The shares of the way to the edge at which a function is seen to turn back.
_ALONG_RAY = (0, 0.01, 0.1, 0.3, 0.55, 0.8, 0.95, 1)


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
            growth = np.exp(np.minimum(np.maximum(move / best, -500), 500))
            point[self._inner] = np.where(self._is_positive, best * growth, best + move)
            for (place, inwards), length in zip(self._edge_moves, z):
                share = (abs(length) if self._best[place] in self._ends[:, place] else length) / 2
                if self._best[place] == np.inf:
                    point[place] = 1 / (share * inwards[place])
                else:
                    point += share * inwards
        return point

    def slopes(self, function: Function, z: Any = 0.0, length: float = 1e-4) -> Array:
        steps = length * np.eye(self.size)
        rises = [function(self.at(z + step)) - function(self.at(z - step)) for step in steps]
        return np.array([rise / (2 * length) for rise in rises])


class _EndlessError(Exception):
    """The function is infinite somewhere in the region."""


class _Search:
    """The highest value of a function over the region in which the objective has fallen by at most ``drop``.

    Each direction from a centre meets the region's edge at a distance found by bracketing, so impossible
    points do no harm.
    """

    def __init__(self, frame: Frame, fall: Function, function: Function, drop: float, noise: float) -> None:
        self.frame, self.fall, self.function, self.drop, self.noise = frame, fall, function, drop, noise
        self.origin = np.zeros(frame.size)

    def height(self, z: Array) -> float:
        if (value := self.function(self.frame.at(z))) == math.inf:
            raise _EndlessError
        return -math.inf if math.isnan(value) else value

    def fallen(self, z: Array) -> float:
        return self.fall(self.frame.at(z))

    def edge(self, centre: Array, direction: Array) -> Array:
        from scipy.optimize import brentq

        unit = direction / np.linalg.norm(direction)

        def excess(distance: float) -> float:
            return math.sqrt(min(max(self.fallen(centre + distance * unit), 0), 100 * self.drop)) - math.sqrt(
                self.drop
            )

        near, far = 0.0, 1.1 * math.sqrt(2 * self.drop)
        while excess(far) < 0 and far < _FARTHEST:
            near, far = far, 1.6 * far
        if far >= _FARTHEST:
            return np.asarray(centre + far * unit)
        # The root may be a wall with impossible points beyond it.
        return np.asarray(centre + (1 - 1e-11) * brentq(excess, near, far, xtol=1e-12, rtol=1e-12) * unit)

    def highest(self) -> float:
        frame, at_best = self.frame, self.height(self.origin)
        slopes = np.nan_to_num(frame.slopes(self.function), posinf=0, neginf=0)
        axes = [*np.eye(frame.size), *-np.eye(frame.size)] if frame.size <= 4 or not slopes.any() else []
        ends = [self.edge(self.origin, trial) for trial in (slopes, *axes) if trial.any()]
        inner = max([at_best, *map(self._inner_peak, ends[:9])])
        if frame.size > 1 and not slopes.any():
            ends.append(self._highest_step(ends))
        heights = [self.height(end) for end in ends]
        if not (top := max(heights, default=-math.inf)) > at_best:
            return inner
        # From an infinite value, gains are measured against a finite one.
        base = at_best if at_best > -math.inf else top - (abs(top) or 1)
        best = ends[heights.index(top)]
        found = self._tangent_end(best) if frame.is_regular and np.linalg.norm(best) < _FARTHEST else None
        slack = max(1e-7, 10 * self.noise) * (top - base)
        if found is not None and (value := self.height(found)) >= top - slack:
            return max(value, inner)
        best = self._followed(best, base, top - base) if frame.size > 1 else best
        value = self.height(best)
        is_far = np.linalg.norm(best) >= _FARTHEST
        return (
            math.inf
            if is_far and abs(value - self.height(best / 2)) > 1e-3 * (value - base)
            else max(value, inner)
        )

    def _tangent_end(self, z: Array) -> Array | None:
        """The highest point on the edge near z; ``None`` unless it is found quickly.

        There the two gradients are parallel. Each round moves by their difference, which is Newton's step if
        the objective is −|z|² / 2, and along the ray back to the edge.
        """
        # The objective of many rows is rounded coarsely, but is so nearly quadratic that long steps do.
        last, step = math.inf, min(max(1e7 * self.noise, 1e-4), 0.1)
        for _ in range(12):
            # The function may not be asked about an impossible point.
            if not self.drop / 4 < (fallen := self.fallen(z)) < 4 * self.drop:
                return None
            if last < max(2e-5, 100 * self.noise):
                return z
            if not (
                np.isfinite(pull := self.frame.slopes(self.fall, z, step)).all()
                and (outwards := pull @ z) > 0
            ):
                return None
            if not (
                np.isfinite(push := self.frame.slopes(self.function, z, step)).all()
                and (rise := push @ z) > 0
            ):
                return None
            turn = (push * (outwards / rise) - pull) * (z @ z / outwards)
            move = turn + z * (self.drop - fallen - turn @ pull) / outwards
            if not (length := math.hypot(*move)) < 0.7 * last:
                return None
            z, last = z + move, length
        return None

    def _followed(self, best: Array, base: float, scale: float) -> Array:
        """The best direction is sought, and the centre moved towards it, which follows a bent region."""
        from scipy.optimize import minimize

        def loss(direction: Array) -> float:
            return min(-math.asinh((self.height(self.edge(centre, direction)) - base) / scale), 1e3)

        centre, lowest = self.origin, -math.asinh(1.0)
        for _ in range(20):
            start = (best - centre) / np.linalg.norm(best - centre)
            result = minimize(loss, start, method="BFGS", options={"gtol": 1e-5, "eps": 1e-6, "maxiter": 100})
            if not result.success and self.frame.size <= 4:
                result = minimize(
                    loss, result.x, method="Nelder-Mead", options={"xatol": 1e-5, "fatol": 1e-9}
                )
            gained, lowest = lowest - result.fun, min(lowest, result.fun)
            best = self.edge(centre, result.x) if gained > 0 else best
            is_near = result.success and np.linalg.norm(best) < 2 * math.sqrt(2 * self.drop)
            if (gained < 1e-7 and centre.any()) or is_near or np.linalg.norm(best) >= _FARTHEST:
                return best
            steps = (centre + share * (best - centre) for share in (0.7, 0.3))
            centre = next((inside for inside in steps if self.fallen(inside) < self.drop), centre)
        raise ConvergenceError("the search for the interval's end did not settle; try method='wald'")

    def _highest_step(self, ends: list[Array]) -> Array:
        """For a function with no slope, such as a count's quantile. Directions are drawn ever closer to the
        middle of those that have reached the highest step so far, where the next one would begin."""
        rng, found = np.random.default_rng(0), [(self.height(end), end) for end in ends]
        for spread in np.geomspace(2, 0.02, 8) / math.sqrt(self.frame.size):
            top = max(height for height, _ in found)
            middle = np.sum(
                [end / (np.linalg.norm(end) or 1) for height, end in found if height == top], axis=0
            )
            middle /= np.linalg.norm(middle) or 1
            for noise in rng.normal(size=(min(6 * self.frame.size, 60), self.frame.size)):
                found.append((self.height(end := self.edge(self.origin, middle + spread * noise)), end))
        return max(found, key=lambda pair: pair[0])[1]

    def _inner_peak(self, end: Array) -> float:
        """The highest value inside the region, if the function turns back on the way to the edge at
        ``end``."""
        from scipy.optimize import minimize

        if np.linalg.norm(end) >= _FARTHEST:
            return -math.inf
        heights = [self.height(share * end) for share in _ALONG_RAY]
        if (top := max(heights)) <= max(heights[0], heights[-1]):
            return -math.inf
        start = _ALONG_RAY[heights.index(top)] * end
        simplex = np.vstack([start, start - 0.02 * np.diag(np.where(end < 0, -1, 1))])
        options: Any = {"initial_simplex": simplex, "xatol": 1e-11, "fatol": math.inf}

        def depth(z: Array) -> float:
            return -self.height(z) if self.fallen(z) <= self.drop else math.inf

        with np.errstate(invalid="ignore"):
            found = minimize(depth, start, method="Nelder-Mead", options=options)
        # Beside a pole the values grow as the search closes in, far past any that the ray has met.
        gain, spread = -found.fun - top, top - min(heights)
        return math.inf if gain > 1e8 * spread else -float(found.fun)


def _remembering(function: Function) -> Function:
    known: dict[bytes, float] = {}

    def remembered(point: Array) -> float:
        if (key := point.tobytes()) not in known:
            if len(known) * len(key) > 1 << 22:
                known.clear()
            known[key] = function(point)
        return known[key]

    return remembered


def profile_ends(
    frame: Frame, fall: Function, function: Function, drop: float, noise: float
) -> tuple[float, float]:
    """The extremes of ``function`` over the region in which the objective has fallen by at most ``drop``.
    ``noise`` is the objective's rounding error."""
    # Both searches follow the same axes to the edge.
    fall, function = _remembering(fall), _remembering(function)

    def highest(signed: Function) -> float:
        try:
            return _Search(frame, fall, signed, drop, noise).highest()
        except _EndlessError:
            return math.inf

    return 0.0 - highest(lambda point: -function(point)), highest(function)
