"""The multivariate normal, and the inverse Wishart prior on its covariance."""

import functools
import math
from collections.abc import Hashable
from typing import Any

import numpy as np

from .. import _likeliest as core
from ..errors import DataError
from ..inputs.arrays import Array, Floats, as_numbers, one_of, require
from ..inputs.table import Keys, Observations, Table
from .coefficients import affine
from .layout import Layout
from .leaf import Member, Pattern, Site
from .model import EMPTY, Model, Slot, Values, frozen, is_free
from .numerics import special
from .real import STANDARD_NORMAL
from .vector import Vector, length_of, vector_slot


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


class MultivariateNormal(Vector):
    """The normal distribution of vectors. ``cov`` is a matrix, its diagonal, or one variance.

    ``structure`` restricts an estimated ``cov``, which is reported as a matrix all the same.

    >>> lk.fit(lk.MultivariateNormal(structure="diag"), [[0, 0], [2, 4]]).dist
    MultivariateNormal(mean=[1.0, 2.0], cov=[[1.0, 0.0], [0.0, 4.0]], structure='diag')
    """

    structure: str
    #: Added to each variance in each M-step.
    _ridge = 0.0

    def __init__(self, mean: Slot = EMPTY, cov: Slot = EMPTY, *, structure: str = "full") -> None:
        structure = one_of(structure, "structure", ("full", "diag", "spherical"))
        self.__dict__.update(_slots={"mean": mean, "cov": cov}, structure=structure)
        if mean is EMPTY is cov:
            return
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
        self._slots.update(mean=mean, cov=cov)

    def _arguments(self) -> tuple[tuple[Any, ...], dict[str, Any]]:
        return (), {
            **super()._arguments()[1],
            **({} if self.structure == "full" else {"structure": self.structure}),
        }

    def _adapted(self, table: Table, keys: Keys, rows: Observations) -> Model:
        mean, cov = self._slots.values()
        if mean is EMPTY is cov:
            return self
        super()._adapted(table, keys, rows)
        return self._with({"cov": cov * np.eye(len(keys))}) if isinstance(cov, float) else self

    def _layout(self, keys: Keys) -> Layout:
        is_blank = self._slots["mean"] is EMPTY and self._slots["cov"] is EMPTY and not self._ridge
        # The cache would take 1.0 or True for 1.
        is_common = len(keys) <= 64 and {*map(type, keys)} <= {int, str}
        return _blank_layout(self.structure, keys) if is_blank and is_common else super()._layout(keys)

    def _with(self, values: Values) -> MultivariateNormal:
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
        return core.Group.gaussians(site.columns, models, site.tied, self.structure, self._ridge)

    def _check_candidates(self, name: str, values: Array, argument: str) -> None:
        require(np.isfinite(values), values, argument, "it must be finite")
        if name == "cov":
            check_covariance(values, argument)
            check_structure(values, self.structure, argument)

    def _sample(self, shape: tuple[int, ...], rng: np.random.Generator) -> Any:
        mean, cov = self.params.values()
        draws = STANDARD_NORMAL._sample((math.prod(shape), len(mean)), rng)
        return affine(draws, np.linalg.cholesky(cov), mean).reshape(*shape, len(mean))

    def _imputed(self, x: Array) -> Array:
        mean, cov = self.params.values()
        spread, missing = np.sqrt(np.diag(cov)), np.isnan(x)
        correlation, z = cov / np.outer(spread, spread), (x - mean) / spread
        order = np.flatnonzero(missing.any(axis=1))
        order = order[np.lexsort(np.packbits(missing[order], axis=1).T)]
        changes = np.flatnonzero((missing[order[1:]] != missing[order[:-1]]).any(axis=1))
        for rows in np.split(order, changes + 1) if len(order) else ():
            gaps = missing[rows[0]]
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


@functools.lru_cache(maxsize=32)
def _blank_layout(structure: str, keys: Keys) -> Layout:
    """Laying out a model that is written anew for each call would take as long as fitting a few rows."""
    return Layout([MultivariateNormal(structure=structure)], keys)
