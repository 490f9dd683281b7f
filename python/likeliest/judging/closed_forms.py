"""Kullback-Leibler divergences between two members of one family. The core holds the scalar formulas."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .. import _likeliest as core
from ..distributions.numerics import special
from ..distributions.real import normal_entropy
from ..errors import DataError

Formula = Callable[[Any, Any], Any]


def _of_core(name: str, operands: Callable[[Any], Any] = lambda dist: dist._compiled_theta) -> Formula:
    return lambda p, q: core.closed_form(name, *operands(p), *operands(q))


def _quietly(formula: Formula) -> Formula:
    @np.errstate(all="ignore")
    def quiet(p: Any, q: Any) -> Any:
        found = formula(p, q)
        return None if found is None else np.maximum(found, 0.0)

    return quiet


def _shape_and_scale(dist: Any) -> Any:
    with np.errstate(over="ignore"):
        return dist._shape_and_scale()


def _exponential(p: Any, q: Any) -> Any:
    (own,), (other,) = p._compiled_theta, q._compiled_theta
    if p._variant != q._variant:
        return core.closed_form("exponentials", p.mean(), q.mean())
    return core.closed_form("exponentials", *((other, own) if p._variant == "rate" else (own, other)))


def _inverse_gamma(p: Any, q: Any) -> Any:
    """Only the ratio of the gammas' scales matters, so they can swap in place of being inverted."""
    (a, scale), (b, other) = p._compiled_theta, q._compiled_theta
    return core.closed_form("gammas", a, other, b, scale)


def _poisson(p: Any, q: Any) -> Any:
    means = (each.mean() if "exposure" in each._slots else each._slots["rate"] for each in (p, q))
    return core.closed_form("poissons", *means)


def _binomial(p: Any, q: Any) -> Any:
    n, m = p._slots.get("n", 1.0), q._slots.get("n", 1.0)
    if (is_same := n == m) is not True and not np.all(is_same):
        return None
    return core.closed_form(
        "binomials", p._slots["p"], q._slots["p"], n if is_same is True else np.maximum(n, m)
    )


@_quietly
def _from_normal(p: Any, q: Any) -> Any:
    """Against a Normal, only p's entropy, mean and variance matter."""
    (mu, sigma), variance = q._placement(), p.var()
    is_regular = (variance < np.inf) & (variance > 1e-290) & (sigma > 0)
    if not (is_regular.all() if is_regular.ndim else is_regular):
        return None
    spread = np.sqrt(variance)
    return normal_entropy(spread) - p.entropy() + core.closed_form("normals", p.mean(), spread, mu, sigma)


def _categorical(p: Any, q: Any) -> Any:
    if p.labels != q.labels:
        return None
    return core.closed_form("poissons", p._slots["probs"], q._slots["probs"]).sum()


def _dirichlet(p: Any, q: Any) -> Any:
    """Independent gammas are a Dirichlet times their independent sum, and divergences add."""
    a, b = p._slots["alpha"], q._slots["alpha"]
    total, other = np.add.reduce(a, -1), np.add.reduce(b, -1)
    scale, other_scale = 1 / total, 1 / other
    whole = core.closed_form("gammas", total, scale, other, other_scale)
    if a.ndim + b.ndim > 2:
        scale, other_scale = scale[..., None], other_scale[..., None]
    return np.add.reduce(core.closed_form("gammas", a, scale, b, other_scale), -1) - whole


def _multinomial(p: Any, q: Any) -> Any:
    (n, a), (m, b) = p.params.values(), q.params.values()
    return np.where(n == m, np.where(n == 0, 0, n * core.closed_form("poissons", a, b).sum()), np.inf)


def _multivariate_normal(p: Any, q: Any) -> Any:
    names, others = p._column_names, q._column_names
    if names and others and set(names) != set(others):
        raise DataError(f"p has the columns {names} and q has {others}, but they must have the same ones")
    (mean, cov), (other_mean, other) = p._slots.values(), q._slots.values()
    if names and others:
        order = [others.index(name) for name in names]
        other_mean, other = other_mean[order], other[np.ix_(order, order)]
    spread = np.sqrt(other.diagonal())
    root, other = np.linalg.cholesky(np.array([cov, other]) / spread / spread[:, None])
    solved = np.linalg.solve(other, np.concatenate([root, ((mean - other_mean) / spread)[:, None]], axis=1))
    along = core.closed_form("normals", solved[:, -1], solved.diagonal(), 0.0, 1.0).sum()
    # Without its last column and its diagonal, what is left is the triangle below.
    solved[:, -1] = solved.flat[:: len(solved) + 2] = 0
    return along + np.vdot(solved, solved) / 2


def _inverse_wishart(p: Any, q: Any) -> Any:
    (df, scale), (other_df, other), d = p.params.values(), q.params.values(), p._width()
    ratio, halves = np.linalg.solve(scale, other), (df - np.arange(d)) / 2
    gammas = special().multigammaln(other_df / 2, d) - special().multigammaln(df / 2, d)
    matrices = df * (np.trace(ratio) - d) - other_df * np.linalg.slogdet(ratio)[1]
    return gammas + (matrices + (df - other_df) * special().psi(halves).sum()) / 2


#: By family. A formula returns ``None`` for a pair that it does not cover.
_FORMULAS: dict[str, Formula] = {
    "Normal": _of_core("normals", lambda dist: dist._placement() if dist._variant else dist._compiled_theta),
    "LogNormal": _of_core("normals"),
    "Laplace": _of_core("laplaces"),
    "Cauchy": _of_core("cauchys"),
    "Gumbel": _of_core("gumbels"),
    "Uniform": _of_core("uniforms"),
    "VonMises": _of_core("von_mises"),
    "Exponential": _exponential,
    "Gamma": _of_core("gammas", _shape_and_scale),
    "InverseGamma": _inverse_gamma,
    "Weibull": _of_core("weibulls", _shape_and_scale),
    "Pareto": _of_core("paretos"),
    "Beta": _of_core("betas"),
    "Binomial": _binomial,
    "Poisson": _poisson,
    "Geometric": _of_core("geometrics"),
    "Categorical": _categorical,
    "Dirichlet": _quietly(_dirichlet),
    "Multinomial": _quietly(_multinomial),
    "MultivariateNormal": _quietly(_multivariate_normal),
    "InverseWishart": _quietly(_inverse_wishart),
}
#: Those whose entropy, mean and variance have closed forms that keep their digits.
_WITH_MOMENTS = {"Laplace", "Logistic", "StudentT", "Gumbel", "Uniform", "Exponential", "Rayleigh", "Pareto"}
_PARENTS = {
    "Exponential": "Gamma",
    "Rayleigh": "Weibull",
    "Bernoulli": "Binomial",
    "DirichletStack": "Dirichlet",
}


def closed_form(p: Any, q: Any) -> Any:
    """``None`` if there is none."""
    family, other = type(p).__name__, type(q).__name__
    if other == "Normal" and family in _WITH_MOMENTS:
        return _from_normal(p, q)
    if family != other or family not in _FORMULAS:
        family, other = _PARENTS.get(family, family), _PARENTS.get(other, other)
    return _FORMULAS[family](p, q) if family == other and family in _FORMULAS else None
