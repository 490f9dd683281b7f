"""How a distribution over several columns reads the rows that it is asked about."""

import functools
import operator
from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np

from .. import _likeliest as core
from ..errors import DataError
from ..inputs import frames
from ..inputs.arrays import Array, as_numbers, unwrap
from ..inputs.censored import Censored
from ..inputs.table import Keys, Observations, Table, matrix_order, unnamed_error
from .layout import Layout
from .model import Model


class RowModel(Model):
    """A model that the core evaluates through a ``Layout``."""

    #: The names of the columns that it was fitted to, in the data's order, by which a frame is matched.
    _column_names: Keys | None = None

    def _layout(self, keys: Keys) -> Layout:
        return Layout([self], keys)

    def _named(self, table: Table) -> Any:
        """A copy that remembers a frame's column names."""
        return self._remembering(table.keys) if table.has_names and self._event_ndim else self

    def _remembering(self, names: Keys) -> Any:
        if own := self._own_keys():
            wanted = set(own)
            names = tuple(name for name in names if name in wanted)
            names = names if len(names) == len(own) else matrix_order(own)
        return self._twin(_column_names=names)

    def _own_keys(self) -> Keys | None:
        """The columns that the model itself names."""
        return None

    def _check_matrix(self) -> None:
        """Refuse rows without names if they could be in either the model's order or the data's."""
        if self._column_names and (own := self._own_keys()) and self._column_names != matrix_order(own):
            raise unnamed_error("x", own)

    def _table(self, x: Any) -> tuple[Table, tuple[int, ...] | None]:
        """The rows of ``x``, and the shape that results take if that is not one value for each row."""
        own_keys = self._own_keys()
        if type(x) is not np.ndarray and (isinstance(x, Mapping) or frames.is_foreign(x)):
            names = self._column_names or own_keys
            if names and (row := frames.as_row(x, names)) is not None:
                return Table(row, "x"), ()
            table = Table(x, "x")
            if table.has_names:
                return (
                    table.select(self._column_names) if self._column_names and not own_keys else table
                ), None
        if isinstance(x, Censored):
            return Table(x, "x"), None
        if own_keys:
            self._check_matrix()
        values, width = unwrap(x, "x"), self._width()
        is_column = values.ndim <= 1 and width == 1
        if (
            not is_column
            and width
            and values.shape[-1:] != (width,)
            and not (own_keys and all(type(key) is int for key in own_keys))
        ):
            raise DataError(
                f"x has shape {values.shape}, but its last axis must hold the {width} columns of {self!r}"
            )
        shape = values.shape if is_column else values.shape[:-1]
        table = Table(
            values if values.ndim == 2 else values.reshape(-1, 1 if is_column else values.shape[-1]), "x"
        )
        if own_keys and not all(type(key) is int for key in own_keys):
            table = table.select(table.keys, under=own_keys)
        return table, None if values.ndim == 2 else shape

    @functools.cached_property
    def _compiled_adaptations(self) -> dict[Keys, tuple[list[Model], Self]]:
        return {}

    def _rebuilt(
        self, keys: Keys, parts: list[Model], build: Callable[[], Self], are_own: bool = False
    ) -> Self:
        """The model of its adapted ``parts``: the same object as last time if they are, so that it keeps its
        compiled forms. Parts that are not the model's own may hold a call's rows, and then are not kept."""
        last = self._compiled_adaptations.get(keys)
        if last is not None and all(map(operator.is_, parts, last[0])):
            return last[1]
        model = build()
        if are_own or self._is_reusable():
            self._compiled_adaptations[keys] = parts, model
        return model

    @functools.cached_property
    def _compiled_layouts(self) -> dict[Keys, Layout]:
        return {}

    def _cached_layout(self, keys: Keys) -> Layout:
        if keys not in self._compiled_layouts:
            self._compiled_layouts[keys] = self._layout(keys)
        return self._compiled_layouts[keys]

    @functools.cached_property
    def _compiled_is_reusable(self) -> bool:
        self._check_known()
        return self._is_reusable()

    @functools.cached_property
    def _compiled_for_matrices(self) -> dict[tuple[int, ...], core.Mixture]:
        """By the shape of one row: the compiled model, where it takes a plain array as it is."""
        return {}

    def _predict(self, x: Any, output: str) -> Array:
        is_array = type(x) is np.ndarray and x.ndim > 0
        if is_array and x.dtype.kind == "f":
            is_one_row = x.ndim == 1 and len(x) > 1 and x.shape in self._compiled_for_matrices
            rows = x[None] if is_one_row else x
            if (compiled := self._compiled_for_matrices.get(rows.shape[1:])) is not None:
                found = compiled.predict(([as_numbers(rows, "x")], None, None, True, None, None), output)
                return found[0, ...] if is_one_row else found
        is_reusable, (table, shape) = self._compiled_is_reusable, self._table(x)
        layout = self._compiled_layouts.get(table.keys) if is_reusable else None
        if layout is None:
            model: Any = self._adapted(table, table.keys, Observations(0.0, None, None, "omit"))
            layout = model._layout(table.keys)
            if is_reusable:
                self._compiled_layouts[table.keys] = layout
        result = layout.predict(table, output)
        is_as_it_came = (
            is_array and x.ndim <= 2 and table.matrix is not None and layout.plain_keys == table.keys
        )
        if is_reusable and is_as_it_came and layout.is_plain:
            self._compiled_for_matrices[x.shape[1:] if shape != () else x.shape] = layout.bind(table)[0]
        return result if shape is None else result.reshape(shape + result.shape[1:])
