"""The estimated numbers of a fit, one by one, with their standard errors."""

from typing import Any, NamedTuple

import numpy as np

from ..distributions.model import Values
from ..errors import check_size
from ..inputs.arrays import Array


class Element(NamedTuple):
    """One estimated number."""

    label: str
    #: Each parameter and index that holds it: several for a tied parameter or a symmetric matrix.
    targets: tuple[tuple[str, tuple[int, ...]], ...]
    ends: tuple[float, float]


class Uncertainty(NamedTuple):
    elements: list[Element]
    stderr: Array
    correlation: Array

    @classmethod
    def among(cls, elements: list[Element], stderr: Array, free: list[int], among: Array) -> Uncertainty:
        """From the correlations among the ``free`` elements. The others have none."""
        if len(free) == len(elements):
            order = sorted(range(len(free)), key=free.__getitem__)
            return cls(elements, stderr, among.reshape(len(free), len(free)).take(order, 0).take(order, 1))
        check_size("the covariance", (len(elements), len(elements)))
        correlation = np.full((len(elements), len(elements)), np.nan)
        correlation[np.ix_(free, free)] = among
        return cls(elements, stderr, correlation)

    def flatten(self, values: Values) -> Array:
        return np.array(
            [
                np.asarray(values[name])[index]
                for name, index in (element.targets[0] for element in self.elements)
            ]
        )

    def spread(self, numbers: Array, like: Values) -> dict[str, Any]:
        """One number for each element, as parameters shaped like those of ``like``."""
        values = {name: np.zeros(np.shape(value)) for name, value in like.items()}
        for element, number in zip(self.elements, numbers):
            for name, index in element.targets:
                values[name][index] = number
        return {name: value if value.ndim else float(value) for name, value in values.items()}
