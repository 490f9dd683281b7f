"""What a likelihood measures in each column. Only likelihoods that measure the same can be compared."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from ..distributions.compositions import Dirichlet, Multinomial
from ..distributions.discrete import Constant
from ..distributions.independent import Independent
from ..distributions.mixture import Mixture
from ..distributions.model import Model
from ..inputs.table import Keys, Table
from .sample import components, named

_MASS, _DENSITY = "probabilities", "densities"
_GIVEN, _KNOWN = "probabilities given the row's total of ", "probabilities with a known total of "


def has_masses(leaf: Any) -> bool:
    """Whether a family gives probabilities, and not densities."""
    return isinstance(leaf, Constant) or getattr(leaf, "_is_discrete", False)


def _leaves(model: Model, keys: Keys) -> list[tuple[Any, Keys]]:
    """Each family within a model, with its columns."""
    if not isinstance(model, Mixture | Independent):
        return [(model, keys)]
    factors = (factor for part in components(model) for factor in part._factors(keys))
    return [leaf for part, own, _ in factors for leaf in _leaves(part, own)]


def _measure(users: list[Any], key: Hashable, table: Table | None) -> str:
    if all(map(has_masses, users)):
        return _MASS
    if any(isinstance(leaf, Dirichlet) for leaf in users):
        return "densities on a simplex"
    atoms = sorted({float(leaf.mean()) for leaf in users if isinstance(leaf, Constant)})
    if table is not None and (atoms or len(table.numbers(key)) > 1):
        # A censored row has a probability under any family, and an atom matters only where a row lies on it.
        bounds = table.numbers(key)
        exact = bounds[0][bounds[0] == bounds[-1]]
        if np.isin(exact, atoms).all():
            return _MASS
        atoms = [atom for atom in atoms if atom in exact]
    return _DENSITY + (f" with probabilities at {atoms}" if atoms else "")


def measures(model: Model, keys: Keys, table: Table | None = None) -> dict[Hashable, str]:
    """For each column that the model covers; on the rows of ``table`` if it is given."""
    users: dict[Hashable, list[Any]] = {}
    for leaf, own in _leaves(model, keys):
        for key in own:
            users.setdefault(key if table is None else named(table, key), []).append(leaf)
    return {key: _measure(found, key, table) for key, found in users.items()}


def likelihood_measures(model: Model, keys: Keys, table: Table | None = None) -> dict[Hashable, str]:
    """``measures``, which also tell a likelihood that is conditional on each row's total."""
    found = measures(model, keys, table)
    totals = [(leaf, own) for leaf, own in _leaves(model, keys) if isinstance(leaf, Multinomial)]
    # In a mixture, one open total makes the whole conditional.
    for leaf, own in sorted(totals, key=lambda pair: pair[0]._has_open_total):
        columns = sorted((key if table is None else named(table, key) for key in own), key=str)
        found.update(dict.fromkeys(columns, (_GIVEN if leaf._has_open_total else _KNOWN) + str(columns)))
    return found


def _agree(first: str, second: str) -> bool:
    """A known total is certain, so its probabilities are both the joint and the conditional ones."""
    return first == second or any(
        one.startswith(_KNOWN)
        and (other in (_MASS, one.replace(_KNOWN, _GIVEN, 1)) or other.startswith(_KNOWN))
        for one, other in ((first, second), (second, first))
    )


def mismatch(names: tuple[str, str], first: dict[Hashable, str], second: dict[Hashable, str]) -> str | None:
    """Why two models' likelihoods cannot be compared, if they cannot."""
    if first.keys() != second.keys():
        return (
            f"{names[0]} models the columns {list(first)} and {names[1]} models {list(second)}, "
            "but they must model the same ones"
        )
    for key in (key for key in first if not _agree(first[key], second[key])):
        where = f" in the column {key!r}" if len(first) > 1 else ""
        remedy = (
            "a Multinomial without n does not model the totals"
            if first[key].startswith(_GIVEN) or second[key].startswith(_GIVEN)
            else "for rounded data, lk.Censored(x - 0.5, x + 0.5) has a probability under both"
        )
        return (
            f"{names[0]} gives {first[key]} and {names[1]} gives {second[key]}{where}, but they must "
            f"give the same kind; {remedy}"
        )
    return None
