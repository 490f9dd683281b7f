"""Families of vectors, and the inverse Wishart prior."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from .. import _likeliest as core
from ..errors import DataError
from ..inputs.arrays import Array, Floats, as_numbers, as_vector, one_of, require
from ..inputs.table import Keys, Observations, Table
from .discrete import Binomial, check_trials
from .layout import simplex_slot
from .leaf import Leaf, Member, Pattern, Site
from .model import EMPTY, Model, Slot, Values, check_prior, frozen, is_free
from .numerics import special
from .positive import dirichlet_entropy
from .priors import compile_prior
from .rows import RowModel
from .univariate import Univariate

#: Float32 proportions sum to one no better than this.
_SUM_TOLERANCE = 2e-6


def vector_slot(slot: Slot, name: str, prior: type[Model]) -> Slot:
    """A checked slot for a vector: empty, a prior of the given kind, or finite numbers."""
    if isinstance(slot, Model):
        if not isinstance(slot, prior):
            raise DataError(f"the prior on {name} is {slot!r}, but it must be a {prior.__name__}")
        check_prior(slot, name)
    if is_free(slot):
        return slot
    value = frozen(np.atleast_1d(frozen(slot, name)), name)
    if value.ndim != 1 or not value.size:
        raise DataError(f"{name} has shape {value.shape}, but it must be a vector")
    require(np.isfinite(value), value, name, "it must be finite")
    return value


def check_simplex(values: Array, name: str) -> None:
    require(values >= 0, values, name, "a probability cannot be negative")
    totals = values.sum(axis=-1)
    require(np.abs(totals - 1) <= _SUM_TOLERANCE, totals, f"the sum of {name}", "it must be 1")


def probability_slot(slot: Slot, name: str) -> Slot:
    slot = vector_slot(slot, name, Dirichlet)
    if is_free(slot):
        return slot
    check_simplex(slot, name)
    return slot if abs(slot.sum() - 1) < 1e-12 else frozen(slot / slot.sum(), name)


def length_of(slot: Slot) -> int:
    """The length of a vector, or of the vectors of a prior; 0 if that is open."""
    return (
        slot._width()
        if isinstance(slot, RowModel | InverseWishart)
        else len(slot)
        if isinstance(slot, np.ndarray)
        else 0
    )


def check_covariance(matrices: Array, name: str) -> None:
    require(np.isfinite(matrices), matrices, name, "it must be finite")
    variances = np.diagonal(matrices, axis1=-2, axis2=-1)
    require(variances > 0, variances, f"the diagonal of {name}", "a variance must be above 0")
    spreads = np.sqrt(variances)
    correlations = matrices / spreads[..., None] / spreads[..., None, :]
    require(
        np.abs(correlations - correlations.swapaxes(-1, -2)) < 1e-6,
        matrices,
        name,
        "the matrix must be symmetric",
    )
    try:
        np.linalg.cholesky(correlations)
    except np.linalg.LinAlgError:
        raise DataError(f"{name} is not positive definite, but a covariance must be") from None


def covariance_matrix(value: Any, name: str, width: int) -> Array:
    """A matrix from itself, from its diagonal, or from one variance."""
    given = np.asarray(frozen(value, name))
    matrix = np.diag(given) if given.ndim == 1 else given * np.eye(width or 1) if given.ndim == 0 else given
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or not matrix.size:
        raise DataError(f"{name} has shape {given.shape}, but it must be a square matrix")
    check_covariance(matrix, name)
    symmetric: Array = frozen(matrix / 2 + matrix.T / 2, name)
    return symmetric


class Vector(Leaf, RowModel):
    """A family of vectors. Its parameters are the same for every row."""

    @property
    def _event_ndim(self) -> int:
        return 1

    def _width(self) -> int:
        return max(length_of(slot) for name, slot in self._slots.items() if name != "n")

    def _adapted(self, table: Table, keys: Keys, rows: Observations) -> Model:
        if self._width() not in (0, len(keys)):
            raise DataError(f"{table.name} has {len(keys)} columns, but {self!r} has {self._width()}")
        return self

    def logpdf(self, x: Any) -> Floats:
        """The log-density of each row; of the cells that are there, if some are missing."""
        return self._predict(x, "density")[()]


class MultivariateNormal(Vector):
    """The normal distribution of vectors. ``cov`` is a matrix, its diagonal, or one variance.

    ``structure`` restricts an estimated ``cov``, which is reported as a matrix all the same.

    >>> lk.fit(lk.MultivariateNormal(structure="diag"), [[0, 0], [2, 4]]).dist
    MultivariateNormal(mean=[1.0, 2.0], cov=[[1.0, 0.0], [0.0, 4.0]], structure='diag')
    """

    structure: str

    def __init__(self, mean: Slot = EMPTY, cov: Slot = EMPTY, *, structure: str = "full") -> None:
        structure = one_of(structure, "structure", ("full", "diag", "spherical"))
        mean = vector_slot(mean, "mean", MultivariateNormal)
        if is_free(cov):
            cov = vector_slot(cov, "cov", InverseWishart)
        elif not length_of(mean) and np.ndim(cov) == 0:
            cov = float(covariance_matrix(cov, "cov", 1)[0, 0])
        else:
            cov = covariance_matrix(cov, "cov", length_of(mean))
            check_structure(cov, structure, "cov")
        if length_of(mean) and length_of(cov) not in (0, length_of(mean)):
            raise DataError(
                f"mean has {length_of(mean)} entries, but cov is {length_of(cov)} by {length_of(cov)}"
            )
        self.__dict__.update(_slots={"mean": mean, "cov": cov}, structure=structure)

    def _arguments(self) -> tuple[tuple[Any, ...], dict[str, Any]]:
        return (), {
            **super()._arguments()[1],
            **({} if self.structure == "full" else {"structure": self.structure}),
        }

    def _adapted(self, table: Table, keys: Keys, rows: Observations) -> Model:
        super()._adapted(table, keys, rows)
        cov = self._slots["cov"]
        return self._with({"cov": cov * np.eye(len(keys))}) if isinstance(cov, float) else self

    def _with(self, values: Values) -> "MultivariateNormal":
        """Estimates are valid already, and checking a matrix again can take as long as an EM step."""
        slots = {name: slot if slot is EMPTY else frozen(slot, name) for name, slot in values.items()}
        # A regularised fit gives a constant column a variance of its own.
        is_uneven = (
            self.structure == "spherical"
            and isinstance(cov := slots.get("cov"), np.ndarray)
            and np.ptp(cov.diagonal()) > 0
        )
        return self._twin(_slots={**self._slots, **slots}, structure="diag" if is_uneven else self.structure)

    def _kind(self) -> Hashable:
        return self.structure

    def _patterns(self, width: int) -> dict[str, tuple[Pattern, int]]:
        pattern: Any = self.structure
        return {"mean": ("vector", width), "cov": (pattern, width)}

    def _group(self, members: list[Member], site: Site) -> core.Group:
        def slots(model: Model) -> tuple[Any, ...]:
            priors = [
                [np.ravel(value).tolist() if np.ndim(value) else value for value in slot.params.values()]
                if isinstance(slot, Model)
                else None
                for slot in model._slots.values()
            ]
            return tuple(
                (is_free(slot), prior and tuple(prior)) for slot, prior in zip(model._slots.values(), priors)
            )

        models = [(component, offset, slots(model)) for component, offset, model in members]
        return core.Group.gaussians(site.columns, models, site.tied, self.structure)

    def _check_candidates(self, name: str, values: Array, argument: str) -> None:
        require(np.isfinite(values), values, argument, "it must be finite")
        if name == "cov":
            check_covariance(values, argument)
            check_structure(values, self.structure, argument)

    def _sample(self, shape: tuple[int, ...], rng: np.random.Generator) -> Any:
        mean, cov = self.params.values()
        return mean + rng.standard_normal((*shape, len(mean))) @ np.linalg.cholesky(cov).T

    def _imputed(self, x: Array) -> Array:
        """Each missing cell's mean given the other cells of its row."""
        mean, cov = self.params.values()
        spread, missing = np.sqrt(np.diag(cov)), np.isnan(x)
        correlation, z = cov / np.outer(spread, spread), (x - mean) / spread
        patterns, of_rows = np.unique(missing, axis=0, return_inverse=True)
        order = np.argsort(of_rows.ravel(), kind="stable")
        for gaps, rows in zip(patterns, np.split(order, np.cumsum(np.bincount(of_rows.ravel()))[:-1])):
            slopes = np.linalg.solve(correlation[np.ix_(~gaps, ~gaps)], correlation[np.ix_(~gaps, gaps)])
            z[np.ix_(rows, gaps)] = z[np.ix_(rows, ~gaps)] @ slopes
        return np.asarray(mean + spread * z)

    def mean(self) -> Floats:
        return self.params["mean"]

    def mode(self) -> Floats:
        return self.mean()

    def var(self) -> Floats:
        return np.diag(self.params["cov"])

    def entropy(self) -> Floats:
        return self._width() / 2 - self.logpdf(self.mean()[None])[0]


def check_structure(matrices: Array, structure: str, name: str) -> None:
    if structure != "full":
        kept = matrices if structure == "diag" else matrices[..., :1, :1]
        require(
            matrices == kept * np.eye(matrices.shape[-1]), matrices, name, f"the structure is {structure!r}"
        )


class InverseWishart(Model):
    """The conjugate prior of a covariance matrix. Its mode is ``scale / (df + d + 1)``.

    >>> lk.InverseWishart(5, 8 * np.eye(2)).mode()
    array([[1., 0.],
           [0., 1.]])
    """

    def __init__(self, df: float, scale: Any) -> None:
        matrix, freedom = covariance_matrix(scale, "scale", 1), frozen(df, "df")
        is_fine = isinstance(freedom, float) and len(matrix) - 1 < freedom < np.inf
        require(
            is_fine,
            np.ravel(freedom)[0],
            "InverseWishart's df",
            f"it must be one finite number above {len(matrix) - 1}",
        )
        self.__dict__["_slots"] = {"df": freedom, "scale": matrix}

    @property
    def _event_ndim(self) -> int:
        return 2

    def _width(self) -> int:
        return len(self._slots["scale"])

    def _log_norm(self) -> float:
        (df, scale), d = self.params.values(), self._width()
        return float(df / 2 * np.linalg.slogdet(scale / 2)[1] - special().multigammaln(df / 2, d))

    def logpdf(self, x: Any) -> Floats:
        (df, scale), d = self.params.values(), self._width()
        matrices = as_numbers(x, "x").astype(float)
        if matrices.shape[-2:] != (d, d):
            raise DataError(f"x has shape {matrices.shape}, but it must hold {d} by {d} matrices")
        check_covariance(matrices, "x")
        trace = np.trace(
            np.linalg.solve(matrices, np.broadcast_to(scale, matrices.shape)), axis1=-2, axis2=-1
        )
        return self._log_norm() - ((df + d + 1) * np.linalg.slogdet(matrices)[1] + trace) / 2

    def _sample(self, shape: tuple[int, ...], rng: np.random.Generator) -> Any:
        # Bartlett's decomposition of the inverse.
        (df, scale), d = self.params.values(), self._width()
        roots = np.sqrt(rng.chisquare(df - np.arange(d), (*shape, d)))
        factor = np.tril(rng.standard_normal((*shape, d, d)), -1) + roots[..., None] * np.eye(d)
        half = np.linalg.cholesky(scale) @ np.linalg.inv(factor).swapaxes(-1, -2)
        return half @ half.swapaxes(-1, -2)

    def mean(self) -> Floats:
        df, scale = self.params.values()
        return scale / (df - len(scale) - 1) if df > len(scale) + 1 else np.full(scale.shape, np.nan)

    def var(self) -> Floats:
        df, scale = self.params.values()
        gap, diagonal = df - len(scale), np.diag(scale)
        if gap <= 3:
            return np.full(scale.shape, np.inf)
        return ((gap + 1) * scale**2 + (gap - 1) * np.outer(diagonal, diagonal)) / (
            gap * (gap - 1) ** 2 * (gap - 3)
        )

    def mode(self) -> Floats:
        df, scale = self.params.values()
        return scale / (df + len(scale) + 1)

    def entropy(self) -> Floats:
        (df, scale), d = self.params.values(), self._width()
        mean_log_determinant = np.linalg.slogdet(scale / 2)[1] - special().psi((df - np.arange(d)) / 2).sum()
        return ((df + d + 1) * mean_log_determinant + df * d) / 2 - self._log_norm()


class Composition(Vector):
    """Vectors whose cells have a given sum."""

    def _total(self) -> Any:
        return 1.0

    def _totals(self, table: Table, keys: Keys) -> Array:
        if table.matrix is not None and keys == table.keys:
            return np.asarray(as_numbers(table.matrix, table.name) @ np.ones(len(keys)))
        return np.asarray(sum(table.numbers(key)[0].astype(float) for key in keys))

    def _sums_up(self, totals: Array) -> Array:
        return np.asarray(~(np.abs(totals - self._total()) > _SUM_TOLERANCE))

    def _possible(self, table: Table, keys: Keys) -> Array | None:
        possible = self._sums_up(self._totals(table, keys))
        for cells in (table.numbers(key)[0] for key in keys):
            possible &= ~((cells < 0) | (cells > np.floor(cells) if isinstance(self, Multinomial) else False))
        return possible

    def _check_rows(self, table: Table, keys: Keys, weights: Array | None) -> None:
        totals = self._totals(table, keys)
        is_fine = self._sums_up(totals) if weights is None else self._sums_up(totals) | (weights == 0)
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
        elif alpha is not EMPTY and any(
            term.ends[0] > 0 or term.ends[1] < np.inf or term.source._has_cusp
            for term in alpha._prior_terms()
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
        return dirichlet_entropy(self.params["alpha"])


class Multinomial(Composition):
    """Counts in categories that sum to ``n``. Left out, ``n`` is each row's own sum.

    >>> lk.fit(lk.Multinomial(4), [[1, 3], [1, 3]]).params["probs"]
    array([0.25, 0.75])
    """

    _is_discrete = True

    def __init__(self, n: Slot = EMPTY, probs: Slot = EMPTY) -> None:
        if n is not EMPTY:
            n = Binomial(n)._slots["n"]
            check_trials(n, "Multinomial")
        self.__dict__["_slots"] = {"n": n, "probs": probability_slot(probs, "probs")}

    def _total(self) -> Any:
        return self._slots["n"]

    def _is_reusable(self) -> bool:
        return isinstance(self._slots["n"], float)

    def _adapted(self, table: Table, keys: Keys, rows: Observations) -> Model:
        super()._adapted(table, keys, rows)
        n = self._slots["n"]
        if isinstance(n, float):
            return self
        totals = self._totals(table, keys)
        if n is EMPTY:
            present = np.nan_to_num(np.floor(totals), nan=np.nanmax(totals, initial=0), posinf=0).clip(0)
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
        cells = Binomial(np.expand_dims(n, -1), probs)
        log_factorials = cells._expect(lambda k: special().gammaln(k + 1)).sum(axis=-1)
        return log_factorials - special().gammaln(n + 1) + n * special().entr(probs).sum()
