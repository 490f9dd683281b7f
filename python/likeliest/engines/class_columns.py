"""Columns that a class lacks, or that are the same in every row of a classifier."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ..distributions.categorical import Categorical
from ..distributions.independent import Independent
from ..distributions.layout import is_tied
from ..distributions.mixture import Mixture
from ..distributions.model import EMPTY, Model
from ..distributions.multivariate_normal import MultivariateNormal
from ..distributions.walk import families
from ..errors import NoEstimateError
from ..inputs.arrays import Array
from ..inputs.chunks import Stream
from ..inputs.table import Keys, Observations, Table
from .classes import class_cells

_GLANCE = 2000


def _ranges(labels: Keys, keys: Keys, most: int | None, _: int, rows: Observations) -> Array:
    """The least of x and of −x, by column and class, in about ``most`` rows. NaN if there is no cell."""
    table, codes = Table(rows.x, rows.name), class_cells(rows).codes(labels, np.nan)
    some = np.arange(0, len(codes), len(codes) // most + 1 if most else 1)
    some = some[~np.isnan(codes[some]) & (rows.weights is None or rows.weights[some] > 0)]
    least, places = np.full((2, len(keys), len(labels)), np.nan), codes[some].astype(np.intp)
    for column, key in enumerate(keys):
        bounds = table.numbers(key)
        np.fmin.at(least[0, column], places, bounds[0][some])
        np.fmin.at(least[1, column], places, -bounds[-1][some])
    return least


def _flagged(
    flag: Callable[[Array], Array], labels: Keys, keys: Keys, rows: Observations, stream: Stream | None
) -> Array:
    """More rows can only clear a flag, so all are read only if a glance leaves one."""
    flags = flag(_ranges(labels, keys, _GLANCE, 0, rows))
    if not flags.any():
        return flags
    task = functools.partial(_ranges, labels, keys, None)
    return flag(task(0, rows) if stream is None else functools.reduce(np.fmin, stream.map(task)))


def check_present(
    model: Model, table: Table, tied: Keys, labels: Keys, rows: Observations, stream: Stream | None
) -> None:
    """Refuse a class with no cell in a column whose parameters it must estimate alone."""
    cells = table.matrix if stream is None else None
    if cells is not None and cells.dtype.kind == "f" and cells.size < 10**5 and not np.isnan(cells).any():
        return
    keys = tuple(
        key
        for part, own, prefix in model._factors(table.keys)
        if any(slot is EMPTY and not is_tied(prefix, name, tied) for name, slot in part._slots.items())
        for key in own
    )
    for column, code in np.argwhere(_flagged(lambda least: np.isnan(least[0]), labels, keys, rows, stream)):
        raise NoEstimateError(
            f"{table.label(keys[column])} is missing throughout the class {labels[code]!r}. Drop it, tie its "
            "parameters, give them priors, or pass regularize=True"
        )


def levelled(
    dists: list[Model], keys: Keys, labels: Keys, rows: Observations, stream: Stream | None
) -> list[Model]:
    """Classes that were fitted apart give a constant column different widths, which would favour one of
    them. Each takes the first one's."""
    factors = (dists[0].components[0] if isinstance(dists[0], Mixture) else dists[0])._factors(keys)
    numeric = tuple(
        key for part, own, _ in factors if type(families(part)[0]) is not Categorical for key in own
    )

    def is_constant(least: Array) -> Array:
        return np.asarray(np.fmin.reduce(least, axis=2).sum(axis=0) == 0)

    constant = {
        key for key, flag in zip(numeric, _flagged(is_constant, labels, numeric, rows, stream)) if flag
    }
    firsts: dict[Any, Any] = {}

    def level(dist: Any, own: Keys) -> Any:
        if constant.isdisjoint(own):
            return dist
        if isinstance(dist, Mixture):
            new: Any = Mixture([level(part, own) for part in dist.components], weights=dist.weights)
        elif isinstance(dist, Independent):
            parts = (level(part, columns) for part, columns, _ in dist._factors(own))
            new = Independent(dict(zip(dist._by_column(), parts)))
        elif isinstance(dist, MultivariateNormal) and dist.structure != "spherical":
            cov, places = np.array(dist.params["cov"]), [j for j, key in enumerate(own) if key in constant]
            cov[places, places] = firsts.setdefault(own, cov)[places, places]
            new = dist._with({"cov": cov})
        else:
            return dist if dist._event_ndim else firsts.setdefault((own, type(dist)), dist)
        return new._remembering(dist._column_names) if dist._column_names else new

    return (
        [level(dist, getattr(dist, "_own_keys", lambda: None)() or keys) for dist in dists]
        if constant
        else dists
    )
