"""Fills missing cells from a mixture's components."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from ..errors import DataError
from ..inputs.arrays import Array, is_missing
from ..inputs.table import Keys, Table
from .categorical import Categorical
from .model import Model
from .vector import Vector


def impute(
    components: Sequence[Model], table: Table, order: Keys, responsibilities: Array
) -> dict[Hashable, Array]:
    """The modelled columns, in the given order."""
    shares = responsibilities.reshape(-1, len(components))
    means: dict[Hashable, Any] = {}
    chances: dict[Hashable, tuple[Categorical, Any]] = {}
    for component, share in zip(components, shares.T):
        for part, keys, _ in component._factors(table.keys):
            if isinstance(part, Categorical):
                chances[keys[0]] = (
                    part,
                    chances.get(keys[0], (part, 0))[1] + np.outer(share, part.params["probs"]),
                )
                continue
            if any(len(table.numbers(key)) > 1 for key in keys):
                raise DataError("impute cannot take censored columns")
            cells = np.stack([table.numbers(key)[0] for key in keys], axis=1).astype(float)
            expected = (
                part._imputed(cells) if isinstance(part, Vector) else np.reshape(part.mean(), (-1, len(keys)))
            )
            for key, column in zip(keys, expected.T):
                means[key] = means.get(key, 0) + share * column
    columns = {
        key: np.where(np.isnan(table.numbers(key)[0]), mean, table.numbers(key)[0])
        for key, mean in means.items()
    }
    for key, (part, probs) in chances.items():
        values, indices = table.labels(key)
        cells = np.fromiter(values, object, len(values))[indices]
        gaps = np.array([is_missing(value) for value in values])[indices]
        cells[gaps] = part._as_array()[probs[gaps].argmax(axis=1)]
        columns[key] = (
            cells.astype(float) if all(isinstance(value, int | float) for value in set(cells)) else cells
        )
    places: dict[Any, Any] = {
        key: place for place, key in enumerate(order if set(columns) <= set(order) else table.keys)
    }
    in_order = sorted(columns, key=lambda key: places.get(key, key))
    return {key: columns[key] for key in in_order}
