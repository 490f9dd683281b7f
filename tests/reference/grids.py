"""Likelihood grids, one cell at a time."""

import numpy as np

from .densities import logpdf


def tabulate(row_logs, axes, weights=None):
    """The weighted sum of ``row_logs(**cell)`` at each cell. A row of weight zero does not exist."""
    table = np.empty([len(values) for values in axes.values()])
    for index in np.ndindex(table.shape):
        logs = row_logs(**{name: values[i] for (name, values), i in zip(axes.items(), index)})
        table[index] = np.sum(logs) if weights is None else logs[weights > 0] @ weights[weights > 0]
    return table


def loglik(family, x, axes, weights=None, **known):
    return tabulate(lambda **cell: logpdf(family, x, **known, **cell), axes, weights)
