"""The log-likelihood of rows that a fit has not seen."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from .. import _likeliest as core
from ..distributions.categorical import Categorical
from ..distributions.model import Model
from ..distributions.scalar import Scalar
from ..distributions.stack import CategoricalStack
from ..engines.binding import table_of
from ..engines.options import Options
from ..errors import DataError
from ..fitting import fit_rows
from ..inputs.arrays import Array
from ..inputs.censored import Censored
from ..inputs.grouping import objects
from ..inputs.table import Observations
from ..results.fit import Fit
from .regression import row_dist
from .sample import components, masses_of

#: NumPy's limit for drawing without replacement. Above it, each row picks a fold on its own.
_MOST_DEALT = 10**9


def _are_whole(weights: Array) -> bool:
    return core.lies_within(weights, -1, np.inf, True)


def held_out(weights: Array, folds: int, seed: int) -> Iterator[Array]:
    """Each fold's weight on each row. A whole-number weight is dealt out as that many rows would be."""
    rng, is_repeated = np.random.default_rng(seed), _are_whole(weights) and weights.max() > 1
    if is_repeated and weights.sum() < _MOST_DEALT:
        left = weights.astype(np.int64)
        for remaining in range(folds, 0, -1):
            dealt = rng.multivariate_hypergeometric(left, int(left.sum()) // remaining)
            left = left - dealt
            yield dealt.astype(float)
    elif is_repeated and weights.max() < 2**53:
        yield from rng.multinomial(weights.astype(np.int64), np.full(folds, 1 / folds)).T.astype(float)
    else:
        order = rng.permutation(np.flatnonzero(weights != 0))
        for chosen in (order[fold::folds] for fold in range(folds)):
            is_held = np.zeros(len(weights), bool)
            is_held[chosen] = True
            yield weights * is_held


def row_weights(fit: Fit, folds: int) -> Array:
    """The weights to deal out: zero for a row that does not count."""
    weights = masses_of(fit)
    count = weights.sum() if _are_whole(weights) else np.count_nonzero(weights)
    if count < folds:
        raise DataError(f"folds is {folds}, but it must not be above the {count:g} rows")
    return weights


def _row_logliks(dist: Any, rows: Observations, positions: Array) -> Array:
    if not isinstance(dist, Scalar):
        return _all_logliks(dist, rows)[positions]
    table = table_of(dist, rows)
    bounds = table.numbers(table.keys[0])
    if dist._shape:
        return dist._log_likelihoods(bounds[0], bounds[-1])[positions]
    taken = [bound[positions] for bound in bounds]
    return dist._log_likelihoods(taken[0], taken[-1])


def _all_logliks(dist: Any, rows: Observations) -> Array:
    if dist._event_ndim:
        return np.asarray(dist.logpdf(rows.x))
    table = table_of(dist, rows)
    if isinstance(dist, CategoricalStack):
        cells = table.labels(table.keys[0])
        return np.asarray(dist.logpdf(objects(cells.values)[cells.indices]))
    if isinstance(components(dist)[0], Categorical):
        return np.ravel(dist.logpdf(table.raw(table.keys[0])))
    bounds = table.numbers(table.keys[0])
    return np.asarray(dist.logpdf(Censored(*bounds) if len(bounds) > 1 else bounds[0]))


class Fold:
    """Folds differ only in their weights, so censoring and values by row need no care of their own."""

    def __init__(self, weights: Array, held: Array) -> None:
        self._left, self._positions = weights - held, np.flatnonzero(held != 0)
        self._held = held[self._positions]

    def loglik(self, model: Model, rows: Observations, options: Options) -> float:
        """That of the held-out rows, under the fit to the others."""
        others = rows.part(rows.x, rows.name)
        others.weights = self._left
        dist = row_dist(fit_rows(model, others, options))
        return float((self._held * _row_logliks(dist, rows, self._positions)).sum())
