"""The families that ``compare`` tries when it is given none."""

import numpy as np

from ..distributions import discrete, positive, real
from ..distributions.categorical import Categorical
from ..distributions.compositions import Dirichlet
from ..distributions.independent import Independent
from ..distributions.model import Model
from ..distributions.multivariate_normal import MultivariateNormal
from ..distributions.vector import SUM_TOLERANCE
from ..errors import DataError
from ..inputs.table import Observations, Table
from .sample import counted

#: Each list starts with the widest support, whose error is the one to show if no family takes the data.
_COUNTS = (discrete.Poisson, discrete.NegativeBinomial, discrete.Geometric, discrete.Bernoulli)
_MEASUREMENTS = [
    family
    for module in (real, positive)
    for family in vars(module).values()
    if isinstance(family, type) and family.__module__ == module.__name__
    if family not in (real.Symmetric, real.VonMises)
]
_WHOLE = "the data are whole numbers, so only discrete families were tried; to try others, list them"


def candidates(rows: Observations) -> tuple[list[Model], str]:
    """The families for the kind of data, whatever their support, and a note on that choice."""
    table = Table(rows.x, rows.name)
    rows.check_length(table.count(table.keys))
    try:
        columns = [table.numbers(key) for key in table.keys]
    except DataError:
        if len(table.keys) > 1 or not all(
            isinstance(label, str) for label in table.labels(table.keys[0]).seen(None)
        ):
            raise
        return [Categorical()], "the data are labels, which only Categorical takes"
    kept = counted(table, table.keys, rows)
    exact = np.concatenate([bounds[0][kept][(bounds[0] == bounds[-1])[kept]] for bounds in columns])
    is_whole = len(exact) > 0 and bool(np.all(exact == np.floor(exact)))
    if is_whole and exact.min() >= 0:
        return [family() if len(columns) == 1 else Independent(family()) for family in _COUNTS], _WHOLE
    if len(columns) == 1:
        note = "the data are whole numbers, but some are negative, so continuous families were tried"
        return [
            family() for family in _MEASUREMENTS
        ], note if is_whole else "tried every family whose support fits"
    totals = np.sum([bounds[0][kept] for bounds in columns], axis=0)
    if np.all(np.abs(totals - 1) <= SUM_TOLERANCE) and exact.min(initial=1) > 0:
        return [Dirichlet()], "each row sums to one, which only Dirichlet takes"
    models: list[Model] = [MultivariateNormal(structure=name) for name in ("full", "diag", "spherical")]
    return models, "the data have several columns, so each structure of MultivariateNormal was tried"
