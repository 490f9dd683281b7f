"""The parametric bootstrap: samples like a fit's own, drawn from its distribution and fitted in batches."""

from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

import numpy as np

from .. import _likeliest as core
from ..distributions.model import Model
from ..distributions.walk import at_rows
from ..engines.binding import table_of
from ..engines.grouped import Grouped
from ..engines.linear import LinearFit
from ..engines.options import Options, checked_seed
from ..errors import ConvergenceError, DataError, NoEstimateError
from ..inputs.arrays import Array, require, whole_number
from ..inputs.censored import Censored
from ..inputs.table import Keys, Observations, Table
from ..results.fit import Fit
from ..results.groups import FAILED, Records
from .regression import offsets_at, predictors_at, row_dist, row_estimates
from .sample import counted, inputs_of, named, own_keys

#: The cells that are drawn at a time, which bounds the memory.
_BATCH = 2**18
_MOST_ROWS = 10**7


def generator(rng: Any) -> np.random.Generator:
    return np.random.default_rng(checked_seed(rng))


def resample_count(n_resamples: Any) -> int:
    """With fewer than 19, no p-value could be as small as 0.05."""
    return whole_number(n_resamples, "n_resamples", 19, 10**7)


def drawn_columns(dist: Model, draws: Array, keys: Keys) -> dict[Hashable, Array]:
    """Draws of vectors by column. ``keys`` name the columns, unless the distribution has names of its own."""
    own: Any = own_keys(dist)
    order = sorted(own) if own and all(type(key) is int for key in own) else own or keys
    return dict(zip(order, draws.reshape(-1, len(order)).T))


def check_whole(weights: Array | None) -> None:
    if weights is not None:
        require(
            weights % 1 == 0, weights, "weights", "a simulation repeats rows, so it must be a whole number"
        )


def _check_exact(table: Table, keys: Keys, kept: Array, rows: Observations) -> None:
    for key in keys:
        if isinstance(table.raw(key), Censored) and np.not_equal(*table.numbers(key))[kept].any():
            raise DataError(
                f"{table.label(key)} is censored, but a simulation needs exact rows: the data do not say how "
                "new ones would be censored. Use lk.compare, or fit.plot()"
            )
        if len(keys) > 1 and rows.omit_missing and not table.is_present(key)[kept].all():
            raise DataError(
                f"{table.label(key)} has missing cells, but a simulation needs whole rows: the data do "
                "not say which new cells would be missing. Use lk.compare, or drop those rows"
            )


class Simulation(NamedTuple):
    """Samples with the size and the per-row values of a fit's own."""

    dist: Any
    table: Table
    #: The rows that count, each as often as its weight says.
    positions: Array

    @classmethod
    def of(cls, fit: Fit) -> Simulation:
        rows, _ = inputs_of(fit)
        table = table_of(fit.model, rows)
        keys = own_keys(fit.model) or table.keys
        positions = counted(table, keys, rows)
        _check_exact(table, keys, positions, rows)
        check_whole(rows.weights)
        if fit.n > _MOST_ROWS:
            raise DataError(f"the fit has n = {fit.n:g}, but a simulation draws at most {_MOST_ROWS:,} rows")
        if rows.weights is not None:
            positions = np.repeat(positions, rows.weights[positions].astype(np.intp))
        return cls(at_rows(row_dist(fit), positions), table, positions)

    def batches(self, count: int, rng: np.random.Generator) -> Iterator[Array]:
        """``count`` samples, some at a time along a first axis."""
        step = max(_BATCH // (len(self.positions) * self.dist._width()), 1)
        for done in range(0, count, step):
            yield self.dist.sample((min(step, count - done), len(self.positions)), rng)

    def refit(self, fit: Fit, options: Options, draws: Array) -> Records:
        """The model of ``fit``, fitted to each sample."""
        if isinstance(fit, LinearFit):
            return self._refit_regression(fit, options, draws)
        x: Any = draws.reshape(-1)
        if self.dist._event_ndim:
            found = drawn_columns(self.dist, draws, self.table.keys)
            columns = {named(self.table, key): column for key, column in found.items()}
            # A column that no model reads still holds its place, for those that are named by position.
            x = {key: columns.get(key, next(iter(columns.values()))) for key in self.table.keys}
        tiled = at_rows(fit.model, np.tile(self.positions, len(draws)))
        grouped = Grouped(tiled, Observations(x, None, None, "raise"), options.regularize)
        partition = core.Partition.even(len(draws), len(self.positions), None, None)
        return grouped.fit(partition, options._replace(rng=options.seed()), with_errors=False)

    def _refit_regression(self, fit: LinearFit, options: Options, draws: Array) -> Records:
        """The predictors stay as they are. A ``Linear`` slot's estimate is its value in each row."""
        model = offsets_at(at_rows(fit.model, self.positions), self.positions)
        # Columns that are asked for may equal a sample by chance.
        model = model._with(
            {name: model._slots[name]._twin(columns=keys) for name, keys in fit._bound.design.keys.items()}
        )
        rows, count = predictors_at(fit, self.positions), len(draws)
        codes, loglik, unused = np.zeros(count), np.full(count, np.nan), np.full(count, np.nan)
        estimates: dict[str, Array] = {}
        for index, sample in enumerate(draws):
            try:
                found = LinearFit(model, rows.part(sample, "a simulated sample"), options)
            except (NoEstimateError, ConvergenceError, DataError) as error:
                codes[index] = FAILED + (not isinstance(error, NoEstimateError))
                continue
            loglik[index] = found.loglik
            for name, value in row_estimates(found).items():
                if name not in estimates:
                    estimates[name] = np.full((count, *np.shape(value)), np.nan)
                estimates[name][index] = value
        return Records(codes, loglik, unused, unused, estimates, {}, {}, {})


def has_estimate(records: Records) -> Array:
    return np.asarray((records.codes < FAILED) & np.isfinite(records.loglik))


def has_broken(records: Records) -> Array:
    """Which refits failed for another reason than that there is no estimate."""
    return records.codes > FAILED


def pvalue(observed: float, simulated: Array, count: int, broken: int) -> float:
    """(1 + b) / (1 + m) for b of m at least as large: the data count as one more sample.

    The data had an estimate, so the samples that have none are rightly left out. Those whose fit broke down
    might have been the extreme ones, so only a few are tolerated.
    """
    if 5 * len(simulated) < count or broken > 0.02 * count:
        raise NoEstimateError(
            f"only {len(simulated):,} of {count:,} simulated samples could be fitted, which is too few for a "
            "p-value; give a prior, or pass regularize=True"
        )
    # Discrete samples tie with the data, and rounding must not decide those ties.
    is_extreme = ~(simulated < observed - 1e-7 * (1 + abs(observed)))
    return float(1 + is_extreme.sum()) / (1 + len(simulated))


def resampling_note(used: int, count: int) -> str:
    left_out = f"; {count - used:,} more had no estimate" if used < count else ""
    return f"by parametric bootstrap, from {used:,} samples{left_out}"
