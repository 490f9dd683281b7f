"""A model of several columns or components as the core takes it: groups of factors and one parameter
vector."""

import functools
import itertools
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from .. import _likeliest as core
from ..errors import DataError
from ..inputs.arrays import Array
from ..inputs.table import Keys, Table
from .leaf import Leaf, Member, Pattern, Site
from .model import Factor, Model, Slot, Values, check_priors, is_free
from .scalar import Scalar

#: Above this, a model's parameters and the statistics for them would take gigabytes.
_MOST_ENTRIES = 10**8


class Entry(NamedTuple):
    """Where one parameter lies in the core's vector."""

    offset: int
    pattern: Pattern
    length: int
    slot: Slot
    #: The name of the first of its tied copies; its own if it is not tied.
    lead: str
    leaf: Leaf | None = None
    own_name: str = ""
    #: The columns that the leaf models.
    keys: Keys = ()

    @property
    def size(self) -> int:
        return self.length**2 if self.pattern == "full" else self.length

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.length,) * {"scalar": 0, "vector": 1, "simplex": 1}.get(self.pattern, 2)

    @property
    def freedom(self) -> int:
        """How many numbers it takes to estimate."""
        return {"simplex": self.length - 1, "full": self.length * (self.length + 1) // 2, "spherical": 1}.get(
            self.pattern, self.length
        )

    def packed(self, value: Any) -> Any:
        """A value, or a stack of them, as the core's entries."""
        if self.pattern in ("diag", "spherical"):
            return np.diagonal(value, axis1=-2, axis2=-1)
        return np.reshape(value, (*np.shape(value)[:-2], -1)) if self.pattern == "full" else value

    def unpacked(self, theta: Array) -> Any:
        """The value in one vector of the core, or in each of several."""
        if self.pattern == "scalar":
            return theta[:, self.offset] if theta.ndim > 1 else float(theta[self.offset])
        values = theta[..., self.offset : self.offset + self.size]
        if self.pattern in ("diag", "spherical"):
            return np.where(np.eye(self.length, dtype=bool), values[..., None], 0.0)
        return values.reshape(*theta.shape[:-1], *self.shape)

    def elements(self) -> Iterator[tuple[int, tuple[tuple[int, ...], ...]]]:
        """Each distinct number: its place in the core's vector, and its indices in the parameter."""
        for i in range(1 if self.pattern == "spherical" else self.length):
            if self.pattern == "full":
                yield from ((self.offset + i * self.length + j, ((i, j), (j, i))) for j in range(i + 1))
            else:
                diagonal = tuple((j, j) for j in (range(self.length) if self.pattern == "spherical" else [i]))
                yield (
                    self.offset + i,
                    {"scalar": ((),), "vector": ((i,),), "simplex": ((i,),)}.get(self.pattern, diagonal),
                )


def simplex_slot(slot: Slot) -> tuple[bool, list[float] | None]:
    """Whether a probability vector is free, and its Dirichlet prior's alpha."""
    return is_free(slot), slot.params["alpha"].tolist() if isinstance(slot, Model) else None


def is_tied(prefix: str, name: str, tied: Sequence[Hashable]) -> bool:
    """A tie names a parameter in every column, or after the prefix of one."""
    return name in tied or prefix + name in tied


class Layout:
    """``components`` are models of the columns ``keys``. Without ``weights`` there is one, and no mixture."""

    def __init__(
        self, components: Sequence[Model], keys: Keys, weights: Slot = None, tied: Sequence[str] = ()
    ) -> None:
        self.k, self._weights = len(components), np.ones(1) if weights is None else weights
        self.entries: dict[str, Entry] = (
            {} if weights is None else {"weights": Entry(0, "simplex", self.k, weights, "weights")}
        )
        self._size, self._tied = self.k, tied
        check_priors(
            {"weights": weights, **{name: slot for part in components for name, slot in part._slots.items()}}
        )
        self.factors = [list(component._factors(keys)) for component in components]
        self._groups: dict[tuple[Keys, Hashable], list[Member]] = {}
        self._ties: dict[tuple[Keys, Hashable], list[bool]] = {}
        leads: dict[tuple[Keys, str], tuple[Hashable, str]] = {}
        for component, factors in enumerate(self.factors):
            for factor in factors:
                self._place(factor, component, "" if weights is None else f"{component}.", leads)
        if self._size > _MOST_ENTRIES:
            raise DataError(f"the model has {self._size:,} parameters, but the limit is {_MOST_ENTRIES:,}")
        covered = [sorted(str(key) for factor in factors for key in factor.keys) for factors in self.factors]
        if any(columns != covered[0] for columns in covered):
            raise DataError("a mixture's components must all model the same columns")
        #: Each column that the core reads, and the leaf that encodes it.
        self._sources = {
            (key, members[0].model._encoding()): members[0].model
            for (keys, _), members in self._groups.items()
            for key in keys
        }
        #: The columns in the core's order, if it reads them all as they are.
        self.plain_keys = tuple(key for key, _ in self._sources) * all(
            code is None for _, code in self._sources
        )
        self._compiled: dict[tuple[tuple[int, ...], bool], core.Mixture] = {}

    def _place(
        self, factor: Factor, component: int, prefix: str, leads: dict[tuple[Keys, str], tuple[Hashable, str]]
    ) -> None:
        leaf = factor.model
        if not isinstance(leaf, Leaf):
            raise DataError(f"{leaf!r} cannot be part of a mixture's component, or of a grid over columns")
        group = (factor.keys, leaf._kind())
        self._groups.setdefault(group, []).append(Member(component, self._size, leaf))
        patterns = leaf._patterns(len(factor.keys))
        if (ties := self._ties.get(group)) is None:
            ties = self._ties[group] = [is_tied(factor.prefix, name, self._tied) for name in patterns]
        for (own_name, (pattern, length)), is_shared in zip(patterns.items(), ties):
            name = prefix + factor.prefix + own_name
            own = group[1], name
            kind, lead = leads.setdefault((factor.keys, own_name), own) if is_shared else own
            if kind != group[1]:
                raise DataError(f"{own_name} can be tied only among components of one family and structure")
            entry = Entry(
                self._size, pattern, length, leaf._slots.get(own_name, 1.0), lead, leaf, own_name, factor.keys
            )
            if lead != name and repr(entry.slot) != repr(self.entries[lead].slot):
                raise DataError(f"{name} is tied to {lead}, so their slots must hold the same")
            self.entries[name] = entry
            self._size += entry.size

    @functools.cached_property
    def is_plain(self) -> bool:
        """Whether the core needs no help with labels or with the support."""
        return all(type(leaf)._possible is Leaf._possible for leaf in self._sources.values())

    def free(self) -> dict[str, Entry]:
        """The parameters to estimate, without the copies of tied ones."""
        return {
            name: entry for name, entry in self.entries.items() if is_free(entry.slot) and entry.lead == name
        }

    def copies(self, lead: str) -> list[str]:
        return [name for name, entry in self.entries.items() if entry.lead == lead] if self._tied else [lead]

    def pack(self, values: Values) -> Array:
        """The core's vector, with ``values`` for the free parameters."""
        theta = np.ones(self._size)
        for name, entry in self.entries.items():
            value = values.get(name) if is_free(entry.slot) else entry.slot
            if entry.pattern == "scalar":
                theta[entry.offset] = (
                    value if isinstance(value, float) else np.nan if value is None else np.mean(value)
                )
            elif value is not None:
                theta[entry.offset : entry.offset + entry.size] = entry.packed(value)
        return theta

    def unpack(self, theta: Array) -> dict[str, Any]:
        return {name: entry.unpacked(theta) for name, entry in self.entries.items() if is_free(entry.slot)}

    def _compile(self, widths: tuple[int, ...], regularize: bool) -> core.Mixture:
        """``widths`` says how many of the core's columns each source takes: two if it is censored."""
        starts = itertools.accumulate(widths, initial=0)
        positions = {
            source: list(range(start, start + width))
            for source, start, width in zip(self._sources, starts, widths)
        }
        users: dict[Hashable, list[Leaf]] = {}
        for (keys, _), members in self._groups.items():
            for key in keys:
                users.setdefault(key, []).append(members[0].model)
        _check_comparable(users)
        groups = []
        for (keys, kind), members in self._groups.items():
            leaf = members[0].model
            columns = [position for key in keys for position in positions[key, leaf._encoding()]]
            if len(columns) > len(keys) and not isinstance(leaf, Scalar):
                raise DataError(f"{type(leaf).__name__} cannot be censored")
            others = (
                [
                    group
                    for (others, other), group in self._groups.items()
                    if keys[0] in others and (others, other) != (keys, kind)
                ]
                if len(users[keys[0]]) > 1
                else []
            )
            groups.append(
                leaf._group(
                    members,
                    Site(
                        columns,
                        self._ties[keys, kind],
                        [member.model for group in others for member in group],
                    ),
                )
            )
        return core.Mixture(self.k, simplex_slot(self._weights), groups, self.pack({}), regularize)

    def bind(
        self,
        table: Table,
        weights: Array | None = None,
        omit_missing: bool = True,
        is_fitting: bool = False,
        regularize: bool = False,
    ) -> tuple[core.Mixture, Any]:
        """The compiled model, and the data in the form that its methods take."""
        if self.plain_keys == table.keys and (arrays := table.plain()):
            keys, widths = table.keys, (1,) * len(table.keys)
        else:
            encoded = [
                leaf._encode(table, key, weights, is_fitting) for (key, _), leaf in self._sources.items()
            ]
            arrays, widths = [array for parts in encoded for array in parts], tuple(map(len, encoded))
            keys = tuple(key for (key, _), parts in zip(self._sources, encoded) for _ in parts)
            table.count(keys)
        if is_fitting:
            for (group_keys, _), members in self._groups.items():
                members[0].model._check_rows(table, group_keys, weights)
        if (compiled := self._compiled.get((widths, regularize))) is None:
            compiled = self._compiled[widths, regularize] = self._compile(widths, regularize)
        return compiled, (
            arrays,
            weights,
            lambda column: table.label(keys[column]),
            omit_missing,
            None,
            None,
        )

    def predict(self, table: Table, output: str) -> Array:
        compiled, data = self.bind(table)
        result = compiled.predict(data, output)
        if output == "density":
            for possible in self.possible(table):
                result[~possible] = -np.inf
        return result

    def possible(self, table: Table) -> list[Array]:
        """Which rows lie in each support that the core does not check itself."""
        masks = (members[0].model._possible(table, keys) for (keys, _), members in self._groups.items())
        return [mask for mask in masks if mask is not None]


def _check_comparable(users: dict[Hashable, list[Leaf]]) -> None:
    """Densities and probabilities cannot share a column; only a point mass may join either."""
    for leaves in (leaves for leaves in users.values() if len(leaves) > 1):
        spread = [leaf for leaf in leaves if not (isinstance(leaf, Scalar) and leaf._atom() is not None)]
        if len({(getattr(leaf, "_is_discrete", False), leaf._encoding()) for leaf in spread}) > 1:
            names = " and ".join(map(repr, spread))
            raise DataError(
                f"{names} cannot be mixed: components must be all continuous or all discrete, "
                "with the same labels"
            )
