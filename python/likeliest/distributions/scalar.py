"""One-dimensional models that the core can fit: a family, perhaps truncated."""

import functools
from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import _likeliest as core
from ..errors import DataError
from ..inputs.arrays import Array, Floats, as_numbers, as_vector
from ..inputs.table import FLATTENING, Keys, Observations, Table
from .form import Domain, Form
from .leaf import Leaf, Member, Pattern, Site
from .model import EMPTY, Model, Slot, Values, check_priors
from .priors import compile_prior
from .univariate import Univariate

_BY_ROW = (str, np.ndarray)


class Scalar(Leaf, Univariate):
    if TYPE_CHECKING:

        @property
        def _form(self) -> Form: ...

    #: Inclusive truncation bounds.
    _window: tuple[Slot, Slot] | None = None

    def _domains(self) -> dict[str, Domain]:
        return self._form.domains

    def _with_unchecked(self, values: Values) -> Any:
        """The model with arrays of estimates, in which NaN marks one that does not exist."""
        raise NotImplementedError

    def pdf(self, x: Any) -> Floats:
        return self._probability("equal", as_numbers(x, "x"))[()]

    def _check_censorable(self) -> None:
        """Refuse censoring and truncation if the tails cannot be had."""

    def _is_reusable(self) -> bool:
        return self._compiled_is_plain or not any(
            isinstance(slot, _BY_ROW) for slot in self._knowns().values()
        )

    def _by_row(self, rows: Observations, count: int) -> Any:
        """The model with its columns looked up, and its arrays checked against the number of rows."""
        if self._compiled_is_plain:
            return self
        values = {}
        for name, slot in self._knowns().items():
            if slot is not EMPTY and isinstance(slot, _BY_ROW):
                column = as_vector(rows.column(slot) if isinstance(slot, str) else slot, name)
                if len(column) != count:
                    raise DataError(
                        f"{name} has {len(column)} values, but {rows.name} has {count} rows; "
                        "an array in a slot gives one value for each row"
                    )
                if column is not slot:
                    values[name] = column
        return self._with(values) if values else self

    @functools.cached_property
    def _compiled_model(self) -> core.Model:
        check_priors(self._slots)
        form, slots = self._form, []
        for name, domain in form.domains.items():
            slot = self._slots.get(name, 1.0)
            if isinstance(slot, Univariate):
                slot = compile_prior(slot, domain.low, domain.high, name)
            slots.append(None if slot is EMPTY else slot)
        return core.Model(form.kernel, slots, self._window)

    def _adapted(self, table: Table, keys: Keys, rows: Observations) -> Model:
        if len(keys) != 1:
            raise DataError(f"{table.name} has {len(keys)} columns, but {self!r} models one{FLATTENING}")
        columns = table.numbers(keys[0])
        if len(columns) > 1:
            self._check_censorable()
        model: Model = self._by_row(rows, len(columns[0]))
        return model

    def _kind(self) -> Hashable:
        return self._form

    def _patterns(self, width: int) -> dict[str, tuple[Pattern, int]]:
        return dict.fromkeys(self._form.domains, ("scalar", 1))

    def _atom(self) -> float | None:
        """The value on which all the mass lies, if there is one."""
        return None

    def _group(self, members: list[Member], site: Site) -> core.Group:
        atoms = [rival._atom() for rival in site.rivals if isinstance(rival, Scalar)]
        shadowing = (
            []
            if self._is_discrete or self._atom() is not None
            else [atom for atom in atoms if atom is not None]
        )
        models = [(component, offset, model._compiled_model) for component, offset, model in members]
        return core.Group.scalars(site.columns, models, site.tied, shadowing, bool(site.rivals))

    def _check_candidates(self, name: str, values: Array, argument: str) -> None:
        self._form.domains[name].check(values, argument)
