"""Kullback-Leibler divergences between two members of one family.

Most are written in terms that each vanish as q approaches p, so that large parameters keep their digits.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..distributions.numerics import special
from ..distributions.positive import Gamma
from ..errors import DataError


def _excess(log: Any) -> Any:
    """r − 1 − ln r, given ln r."""
    series = log**2 / 2 * (1 + log / 3 * (1 + log / 4 * (1 + log / 5)))
    return np.where(np.abs(log) < 1e-3, series, np.where(log == np.inf, np.inf, np.expm1(log) - log))


def _counts(a: Any, b: Any) -> Any:
    """a ln(a / b) − a + b: the divergence of Poisson(a) from Poisson(b)."""
    return np.where(a == 0, b, a * _excess(np.log(b / a)))


def _normals(mu: Any, sigma: Any, other_mu: Any, other_sigma: Any) -> Any:
    spread = (_excess(2 * np.log(sigma / other_sigma)) + ((mu - other_mu) / other_sigma) ** 2) / 2
    is_same = (mu == other_mu) & (sigma == other_sigma)
    return np.where(is_same, 0, np.where((sigma == 0) | (other_sigma == 0), np.inf, spread))


def _gammas(a: Any, mean: Any, b: Any, other_mean: Any) -> Any:
    """By shapes and means."""

    def log_peak(shape: Any) -> Any:
        """shape ln shape − shape − ln Γ(shape)."""
        return Gamma(mean=1)._with_unchecked({"shape": np.asarray(shape, float)}).logpdf(1.0)

    gap = np.where(a < 1e3, special().psi(a) - np.log(a), -(1 + (1 - 0.1 / a**2) / (6 * a)) / (2 * a))
    return b * _excess(np.log(mean / other_mean)) + (a - b) * gap + (log_peak(a) - log_peak(b))


def _dirichlets(a: Any, b: Any) -> Any:
    """Independent gammas are a Dirichlet times their independent sum, and divergences add."""
    total, other = a.sum(axis=-1), b.sum(axis=-1)
    return _gammas(a, a / total[..., None], b, b / other[..., None]).sum(axis=-1) - _gammas(
        total, 1, other, 1
    )


def _gamma(p: Any, q: Any) -> Any:
    return _gammas(p._shape_and_scale()[0], p.mean(), q._shape_and_scale()[0], q.mean())


def _inverse_gamma(p: Any, q: Any) -> Any:
    (a, scale), (b, other) = p._values, q._values
    return _gammas(a, a / scale, b, b / other)


def _beta(p: Any, q: Any) -> Any:
    return _dirichlets(*(np.stack(np.broadcast_arrays(*each._values), axis=-1) for each in (p, q)))


def _laplace(p: Any, q: Any) -> Any:
    (loc, scale), (other_loc, other) = p._values, q._values
    return _excess(np.log(scale / other)) + scale / other * _excess(-np.abs(loc - other_loc) / scale)


def _cauchy(p: Any, q: Any) -> Any:
    (loc, scale), (other_loc, other) = p._values, q._values
    gap = np.hypot(scale - other, loc - other_loc)
    return np.log1p(gap / scale * (gap / other) / 4)


def _extremes(ratio: Any, shift: Any) -> Any:
    """For Gumbels with the ratio of scales p / q, whose locations differ by ``shift`` of q's scales."""
    return (
        np.expm1(special().gammaln(1 + ratio) - shift) + shift - np.log(ratio) + np.euler_gamma * (ratio - 1)
    )


def _gumbel(p: Any, q: Any) -> Any:
    (loc, scale), (other_loc, other) = p._values, q._values
    return _extremes(scale / other, (loc - other_loc) / other)


def _weibull(p: Any, q: Any) -> Any:
    """−ln X is a Gumbel."""
    (shape, scale), (other_shape, other) = p._shape_and_scale(), q._shape_and_scale()
    return _extremes(other_shape / shape, other_shape * np.log(other / scale))


def _uniform(p: Any, q: Any) -> Any:
    (low, high), (first, last) = p._values, q._values
    within = np.where(last - first == high - low, 0, np.log((last - first) / (high - low)))
    return np.where((low < first) | (high > last), np.inf, within)


def _pareto(p: Any, q: Any) -> Any:
    (shape, scale), (other_shape, other) = p._values, q._values
    return np.where(
        scale < other, np.inf, other_shape * np.log(scale / other) + _excess(np.log(other_shape / shape))
    )


def _von_mises(p: Any, q: Any) -> Any:
    (mu, kappa), (other_mu, other), scaled = p._values, q._values, special().i0e
    length, turn = special().i1e(kappa) / scaled(kappa), 2 * np.sin((mu - other_mu) / 2) ** 2
    return np.log(scaled(other) / scaled(kappa)) + (1 - length) * (other - kappa) + length * other * turn


def _trials(a: Any, b: Any) -> Any:
    return _counts(a, b) + _counts(1 - a, 1 - b)


def _binomial(p: Any, q: Any) -> Any:
    (n, a), (m, b) = p._trials(), q._trials()
    return np.where(n + m == 0, 0, n * _trials(a, b)) if np.all(n == m) else None


def _multinomial(p: Any, q: Any) -> Any:
    (n, a), (m, b) = p.params.values(), q.params.values()
    return np.where(n == m, np.where(n == 0, 0, n * _counts(a, b).sum()), np.inf)


def _multivariate_normal(p: Any, q: Any) -> Any:
    names, others = p._column_names, q._column_names
    if names and others and set(names) != set(others):
        raise DataError(f"p has the columns {names} and q has {others}, but they must have the same ones")
    order = [others.index(name) for name in names] if names and others else list(range(p._width()))
    spread = np.sqrt(q.var()[order])
    root, other = (
        np.linalg.cholesky(cov / spread / spread[:, None])
        for cov in (p.params["cov"], q.params["cov"][np.ix_(order, order)])
    )
    ratio, shift = np.linalg.solve(other, root), np.linalg.solve(other, (p.mean() - q.mean()[order]) / spread)
    return (_excess(2 * np.log(np.diag(ratio))).sum() + np.sum(np.tril(ratio, -1) ** 2) + shift @ shift) / 2


def _inverse_wishart(p: Any, q: Any) -> Any:
    (df, scale), (other_df, other), d = p.params.values(), q.params.values(), p._width()
    ratio, halves = np.linalg.solve(scale, other), (df - np.arange(d)) / 2
    gammas = special().multigammaln(other_df / 2, d) - special().multigammaln(df / 2, d)
    matrices = df * (np.trace(ratio) - d) - other_df * np.linalg.slogdet(ratio)[1]
    return gammas + (matrices + (df - other_df) * special().psi(halves).sum()) / 2


#: By family. A formula returns ``None`` for a pair that it does not cover.
_FORMULAS: dict[str, Callable[[Any, Any], Any]] = {
    "Normal": lambda p, q: _normals(*p._placement(), *q._placement()),
    "LogNormal": lambda p, q: _normals(*p._values, *q._values),
    "Laplace": _laplace,
    "Cauchy": _cauchy,
    "Gumbel": _gumbel,
    "Uniform": _uniform,
    "VonMises": _von_mises,
    "Gamma": _gamma,
    "InverseGamma": _inverse_gamma,
    "Weibull": _weibull,
    "Pareto": _pareto,
    "Beta": _beta,
    "Binomial": _binomial,
    "Poisson": lambda p, q: _counts(p.mean(), q.mean()),
    "Geometric": lambda p, q: _trials(*p._values, *q._values) * p.mean(),
    "Dirichlet": lambda p, q: _dirichlets(p.params["alpha"], q.params["alpha"]),
    "Multinomial": _multinomial,
    "MultivariateNormal": _multivariate_normal,
    "InverseWishart": _inverse_wishart,
}
_PARENTS = {
    "Exponential": "Gamma",
    "Rayleigh": "Weibull",
    "Bernoulli": "Binomial",
    "DirichletStack": "Dirichlet",
}


def closed_form(p: Any, q: Any) -> Any:
    """``None`` if there is none."""
    family, other = (_PARENTS.get(name, name) for name in (type(p).__name__, type(q).__name__))
    return _FORMULAS[family](p, q) if family == other and family in _FORMULAS else None
