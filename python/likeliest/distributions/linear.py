"""A parameter that is a linear function of predictors."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from ..errors import DataError
from ..inputs.arrays import require, show
from ..inputs.labels import plain
from .model import EMPTY, Model, Node, Slot, Values, check_priors, frozen
from .univariate import Univariate


class Linear(Node):
    """Fills a slot with ``intercept + data @ coef + offset``, through the link that suits the parameter's
    range: identity, log, logit or softmax.

    Args:
        columns: The predictors, by name or position. By default, every column of ``data`` that the call does
            not name for something else. A column of labels is dummy-coded.
        coef: Nothing, known values, or a prior whose parameters may hold one entry for each coefficient.
        intercept: The same for the intercept; ``0`` drops it.
        offset: A column's name or one value for each row, on the scale of the link.
        levels: For each column of labels, its levels with the baseline first; by default the sorted values.

    >>> fit = lk.fit(lk.Normal(mu=lk.Linear()), [1, 3, 4, 8], data={"dose": [0, 1, 2, 3]})
    >>> fit.params["mu.coef"], round(fit.params["mu.intercept"], 9)
    (array([2.2]), 0.7)
    """

    columns: tuple[Hashable, ...] | None
    offset: Any
    levels: Mapping[Hashable, tuple[Hashable, ...]]
    #: Whether it was fitted to columns in another order, so that a matrix could mean either.
    _needs_names = False

    def __init__(
        self,
        columns: Sequence[Hashable] | str | None = None,
        *,
        coef: Slot = EMPTY,
        intercept: Slot = EMPTY,
        offset: Any = None,
        levels: Mapping[Any, Sequence[Hashable]] | None = None,
    ) -> None:
        slots = {"coef": coef, "intercept": intercept}
        for name, slot in slots.items():
            if slot is not EMPTY:
                slots[name] = _checked(slot, name)
        if not (offset is None or isinstance(offset, str)):
            offset = frozen(offset, "offset")
        self.__dict__.update(
            _slots=slots,
            columns=None if columns is None else _checked_columns(columns),
            offset=offset,
            levels={} if levels is None else _checked_levels(levels),
        )

    def _arguments(self) -> tuple[tuple[Any, ...], dict[str, Any]]:
        keywords = {
            **super()._arguments()[1],
            **({} if self.offset is None else {"offset": self.offset}),
            **({"levels": {key: list(own) for key, own in self.levels.items()}} if self.levels else {}),
        }
        return () if self.columns is None else (list(self.columns),), keywords

    def _with(self, values: Values) -> Linear:
        linear = super()._with(values)
        return linear._twin(_needs_names=True) if self._needs_names else linear

    def _has_intercept(self) -> bool:
        intercept = self._slots["intercept"]
        return not (isinstance(intercept, float) and intercept == 0)


def _checked(slot: Slot, name: str) -> Slot:
    if not isinstance(slot, Model):
        value = frozen(slot, name)
        require(np.isfinite(value), value, name, "it must be finite")
        return value
    check_priors({name: slot})
    if not isinstance(slot, Univariate) or slot._event_ndim:
        raise DataError(f"the prior on {name} is {slot!r}, but it must be a one-dimensional distribution")
    return slot


def _checked_columns(columns: Any) -> tuple[Hashable, ...]:
    is_one = isinstance(columns, str | int) or not np.iterable(columns)
    keys = tuple(
        key.item() if isinstance(key, np.generic) else key for key in ([columns] if is_one else columns)
    )
    if not all(isinstance(key, str | int) for key in keys) or len(set(keys)) < len(keys):
        raise DataError(
            f"columns is {show(columns)}, but it must hold distinct names or positions of columns of data"
        )
    return keys


def _checked_levels(levels: Any) -> dict[Hashable, tuple[Hashable, ...]]:
    try:
        checked = {key: tuple(map(plain, own)) for key, own in levels.items()}
        if all(len(set(own)) == len(own) for own in checked.values()):
            return checked
    except AttributeError, TypeError:
        pass
    raise DataError(f"levels is {show(levels)}, but it must map each column to its distinct labels")


def has_linear(model: Any) -> bool:
    return (
        isinstance(model, Model)
        and not model._compiled_is_plain
        and Linear in map(type, model._slots.values())
    )
