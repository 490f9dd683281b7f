"""Models that the core takes whole, as one factor of a component."""

from collections.abc import Hashable, Sequence
from typing import Any, Literal, NamedTuple

from .. import _likeliest as core
from ..inputs.arrays import Array
from ..inputs.table import Keys, Table
from .model import Model

#: How a parameter is laid out, and which of its entries are free.
Pattern = Literal["scalar", "vector", "simplex", "full", "diag", "spherical"]


class Member(NamedTuple):
    """A leaf within a mixture: its component, and where its parameters start in the core's vector."""

    component: int
    offset: int
    model: Any


class Site(NamedTuple):
    """Where a group of leaves of one kind sits."""

    #: Positions among the core's columns.
    columns: list[int]
    #: Whether each parameter is tied, in the order of ``_patterns``.
    tied: list[bool]
    #: The other leaves that model the same columns.
    rivals: Sequence[Leaf]


class Leaf(Model):
    def given(self, data: Any, **known: Any) -> Any:
        """The distribution of each row of ``data``, for a model whose slots are ``Linear`` or name columns.
        ``known`` replaces a known parameter or the ``offset``, and must give any that the model holds as an
        array.

        >>> lk.Poisson(lk.Linear(coef=[1], intercept=0)).given([[0], [1]]).mean().round(3)
        array([1.   , 2.718])
        """
        from .prediction import given

        return given(self, data, known)

    def _kind(self) -> Hashable:
        """Leaves of equal kind over the same columns are updated together, and may tie parameters."""
        return type(self).__name__

    def _patterns(self, width: int) -> dict[str, tuple[Pattern, int]]:
        """Each parameter's pattern and length, in the core's order, for data with ``width`` columns."""
        raise NotImplementedError

    def _group(self, members: list[Member], site: Site) -> core.Group:
        raise NotImplementedError

    def _encoding(self) -> Hashable:
        """Leaves with equal encodings share the core's copy of a column."""
        return None

    def _encode(
        self, table: Table, key: Hashable, weights: Array | None, is_fitting: bool
    ) -> tuple[Array, ...]:
        """One column of the table as the core's columns."""
        return table.numbers(key)

    def _possible(self, table: Table, keys: Keys) -> Array | None:
        """Which rows lie in the support, where the core does not check that itself."""
        return None

    def _check_rows(self, table: Table, keys: Keys, weights: Array | None) -> None:
        """Refuse the rows that are not ``_possible``."""

    def _check_candidates(self, name: str, values: Array, argument: str) -> None:
        """Refuse a grid's axis if the parameter cannot take one of its values."""
        raise NotImplementedError
