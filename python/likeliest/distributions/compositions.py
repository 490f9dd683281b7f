"""Vectors whose cells have a given sum: Dirichlet and Multinomial."""

import functools
from typing import Any

import numpy as np

from .. import _likeliest as core
from ..errors import DataError
from ..inputs.arrays import Array, Floats, as_numbers, as_vector, require
from ..inputs.table import Keys, Observations, Table
from .discrete import Binomial, check_trials
from .layout import simplex_slot
from .leaf import Member, Pattern, Site
from .model import EMPTY, Model, Slot, Values, frozen, is_free
from .numerics import special
from .positive import gamma_entropy
from .priors import compile_prior
from .univariate import Univariate
from .vector import SUM_TOLERANCE, Vector, check_simplex, vector_slot

_ONE_TRIAL = Binomial(1)


def probability_slot(slot: Slot, name: str) -> Slot:
    slot = vector_slot(slot, name, Dirichlet)
    if is_free(slot):
        return slot
    check_simplex(slot, name)
    return slot if abs(slot.sum() - 1) < 1e-12 else frozen(slot / slot.sum(), name)


@functools.lru_cache(16)
def _ones(count: int) -> Array:
    return np.ones(count)


def _cells(table: Table, keys: Keys) -> Array:
    if table.matrix is not None and keys == table.keys:
        return as_numbers(table.matrix, table.name)
    return np.stack([table.numbers(key)[0] for key in keys]).T


class Composition(Vector):
    """Vectors whose cells have a given sum."""

    def _total(self) -> Any:
        return 1.0

    def _totals(self, table: Table, keys: Keys) -> tuple[Array, Array]:
        """The sum of each row's cells that are there, and how many are missing."""
        cells = _cells(table, keys)
        totals, gaps = cells @ _ones(len(keys)), np.zeros(len(cells), int)
        rows = np.flatnonzero(np.isnan(totals))
        totals[rows], gaps[rows] = (
            np.nansum(cells[rows], axis=1, dtype=float),
            np.isnan(cells[rows]).sum(axis=1),
        )
        return totals, gaps

    def _sums_up(self, totals: Array, gaps: Array) -> Array:
        left = self._total() - totals
        has_room = left >= 0 if "n" in self._slots else left > 0
        return np.asarray(np.where(gaps > 0, has_room, np.abs(left) <= SUM_TOLERANCE))

    def _imputed(self, x: Array) -> Array:
        shares = np.isnan(x) * self.mean()
        left = self._total() - np.nansum(x, axis=1)
        return np.asarray(shares * (left / np.maximum(shares.sum(axis=1), 1e-300))[:, None])

    def _possible(self, table: Table, keys: Keys) -> Array | None:
        cells, is_counts = _cells(table, keys), isinstance(self, Multinomial)
        if core.lies_within(cells, -5e-324, np.inf, is_counts):
            excess = cells @ _ones(len(keys)) - self._total()
            return (
                None
                if core.lies_within(excess, -SUM_TOLERANCE, SUM_TOLERANCE, False)
                else abs(excess) <= SUM_TOLERANCE
            )
        is_bad = (cells < 0) | (is_counts and cells > np.floor(cells))
        return np.asarray(self._sums_up(*self._totals(table, keys)) & ~is_bad.any(axis=1))

    def _check_rows(self, table: Table, keys: Keys, weights: Array | None) -> None:
        totals, gaps = self._totals(table, keys)
        is_fine = self._sums_up(totals, gaps) | (False if weights is None else weights == 0)
        require(
            is_fine,
            totals,
            f"the sum of {table.name}",
            f"each row of a {type(self).__name__} must sum to {'n' if 'n' in self._slots else 1}",
        )


class Dirichlet(Composition):
    """Proportions that sum to one: the conjugate prior of ``probs`` and of a mixture's ``weights``.

    A prior on ``alpha`` is a smooth one-dimensional family, and applies to each entry.

    >>> lk.Dirichlet([1, 3]).mean()
    array([0.25, 0.75])
    """

    def __init__(self, alpha: Slot = EMPTY) -> None:
        alpha = vector_slot(alpha, "alpha", Univariate)
        if not is_free(alpha):
            self._check_candidates("alpha", alpha, "alpha")
        elif (
            alpha is not EMPTY
            and not any(map(is_free, alpha._slots.values()))
            and any(
                term.ends[0] > 0 or term.ends[1] < np.inf or term.source._has_cusp
                for term in alpha._prior_terms()
            )
        ):
            raise DataError(
                f"the prior on alpha is {alpha!r}, but it must be smooth and cover all positive numbers"
            )
        self.__dict__["_slots"] = {"alpha": alpha}

    def _width(self) -> int:
        return 0 if is_free(self._slots["alpha"]) else len(self._slots["alpha"])

    def _patterns(self, width: int) -> dict[str, tuple[Pattern, int]]:
        if width < 2:
            raise DataError("a Dirichlet needs at least 2 columns; for one proportion, use lk.Beta")
        return {"alpha": ("vector", width)}

    def _group(self, members: list[Member], site: Site) -> core.Group:
        def slot(alpha: Slot) -> tuple[bool, core.Prior | None]:
            return is_free(alpha), compile_prior(alpha, 0.0, np.inf, "alpha") if isinstance(
                alpha, Univariate
            ) else None

        return core.Group.dirichlets(
            site.columns, [(*place, slot(model._slots["alpha"])) for *place, model in members], site.tied[0]
        )

    def _check_candidates(self, name: str, values: Array, argument: str) -> None:
        require((values > 0) & (values < np.inf), values, argument, "it must be finite and above 0")

    def _sample(self, shape: tuple[int, ...], rng: np.random.Generator) -> Any:
        return rng.dirichlet(self.params["alpha"], shape)

    def mean(self) -> Floats:
        return self.params["alpha"] / self.params["alpha"].sum()

    def var(self) -> Floats:
        return self.mean() * (1 - self.mean()) / (self.params["alpha"].sum() + 1)

    def mode(self) -> Floats:
        alpha = self.params["alpha"]
        excess = np.maximum(alpha - 1, 0) if (alpha > 1).any() else (alpha == alpha.max()).astype(float)
        return excess / excess.sum()

    def entropy(self) -> Floats:
        alpha = self.params["alpha"]
        return gamma_entropy(alpha).sum() - gamma_entropy(alpha.sum(), digammas=1.0 - len(alpha))


class Multinomial(Composition):
    """Counts in categories that sum to ``n``. Left out, ``n`` is each row's own sum.

    >>> lk.fit(lk.Multinomial(4), [[1, 3], [1, 3]]).params["probs"]
    array([0.25, 0.75])
    """

    _is_discrete = True
    #: Whether n was left out, so that new rows too have their own.
    _has_open_total = False

    def __init__(self, n: Slot = EMPTY, probs: Slot = EMPTY) -> None:
        if n is not EMPTY:
            n = Binomial(n)._slots["n"]
            check_trials(n, "Multinomial")
        self.__dict__["_slots"] = {"n": n, "probs": probability_slot(probs, "probs")}

    def _total(self) -> Any:
        return self._slots["n"]

    def _is_reusable(self) -> bool:
        return isinstance(self._slots["n"], float) and not self._has_open_total

    def _with(self, values: Values) -> Multinomial:
        return super()._with(values)._twin(_has_open_total=self._has_open_total or self._slots["n"] is EMPTY)

    def _adapted(self, table: Table, keys: Keys, rows: Observations) -> Model:
        super()._adapted(table, keys, rows)
        n = EMPTY if self._has_open_total else self._slots["n"]
        if isinstance(n, float):
            return self
        totals, gaps = self._totals(table, keys)
        if n is EMPTY:
            require(
                (gaps == 0) | (gaps == len(keys)),
                totals,
                f"the sum of {table.name}",
                "the row has missing cells, so Multinomial's n must be given",
            )
            present = np.nan_to_num(np.floor(np.where(gaps, totals.max(initial=0), totals)), posinf=0).clip(0)
            return self._with(
                {"n": present[0] if len(present) and (present == present[0]).all() else present}
            )
        n = as_vector(rows.column(n) if isinstance(n, str) else n, "n")
        if len(n) != len(totals):
            raise DataError(f"n has {len(n)} values, but {table.name} has {len(totals)} rows")
        return self._with({"n": n})

    def _patterns(self, width: int) -> dict[str, tuple[Pattern, int]]:
        return {"probs": ("simplex", width)}

    def _group(self, members: list[Member], site: Site) -> core.Group:
        return core.Group.multinomials(
            site.columns,
            [(*place, simplex_slot(model._slots["probs"])) for *place, model in members],
            site.tied[0],
            self._total(),
        )

    def _check_candidates(self, name: str, values: Array, argument: str) -> None:
        check_simplex(values, argument)

    def _sample(self, shape: tuple[int, ...], rng: np.random.Generator) -> Any:
        n, probs = self.params.values()
        return rng.multinomial(np.asarray(n, np.int64), probs, np.broadcast_shapes(shape, np.shape(n)))

    def _location(self) -> float:
        return float(self.params["probs"][0])

    def mean(self) -> Floats:
        return np.multiply.outer(*self.params.values())

    def var(self) -> Floats:
        return self.mean() * (1 - self.params["probs"])

    def mode(self) -> Floats:
        """From the floor of the mean, each remaining trial goes where it gains most (Finucan, 1964)."""
        (n, probs), counts = self.params.values(), np.floor(self.mean())
        for _ in probs:
            best = np.argmax(probs / (counts + 1), axis=-1)
            counts = counts + np.eye(len(probs))[best] * (counts.sum(axis=-1) < n)[..., None]
        return counts

    def entropy(self) -> Floats:
        n, probs = self.params.values()
        cells = _ONE_TRIAL._with_unchecked({"n": np.asarray(n)[..., None], "p": probs})
        log_factorials = cells._expect(lambda k: special().gammaln(k + 1)).sum(axis=-1)
        return log_factorials - special().gammaln(n + 1) + n * special().entr(probs).sum()
