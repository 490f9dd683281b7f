"""Log-densities from their textbook formulas. Arguments have the names of the families' parameters."""

import numpy as np
from scipy.special import betaln, gammaln, i0e, multigammaln, poch, xlog1py, xlogy

LOG_TAU = np.log(2 * np.pi)


def _within(support, value):
    return np.where(support, value, -np.inf)


def _is_count(x, low=0, high=np.inf):
    return (x == np.floor(x)) & (x >= low) & (x <= high)


def _log_choose(n, x):
    return gammaln(n + 1) - gammaln(x + 1) - gammaln(n - x + 1)


def _log1p_over(xi, z):
    """log(1 + xi z) / xi, which is z at xi = 0."""
    return np.where(xi == 0, z, np.log1p(xi * z) / xi)


def normal(x, mu, sigma=None, var=None):
    sigma = np.sqrt(var) if sigma is None else sigma
    return -0.5 * ((x - mu) / sigma) ** 2 - np.log(sigma) - LOG_TAU / 2


def laplace(x, loc, scale):
    return -np.abs(x - loc) / scale - np.log(2 * scale)


def student_t(x, df, loc, scale):
    log_norm = np.log(np.sqrt(np.pi * df) / poch(df / 2, 0.5)) + np.log(scale)
    log_square = 2 * np.log(np.abs(x - loc) / scale) - np.log(df)
    heavy = -(df + 1) / 2 * np.logaddexp(0, log_square) - log_norm
    return np.where(np.isinf(df), normal(x, loc, scale), heavy)


def cauchy(x, loc, scale):
    return -2 * np.log(np.hypot(1, (x - loc) / scale)) - np.log(np.pi * scale)


def logistic(x, loc, scale):
    z = np.abs(x - loc) / scale
    return -z - 2 * np.log1p(np.exp(-z)) - np.log(scale)


def gumbel(x, loc, scale):
    z = (x - loc) / scale
    return -z - np.exp(-z) - np.log(scale)


def gev(x, loc, scale, xi):
    z = (x - loc) / scale
    t = _log1p_over(xi, z)
    return _within(xi * z > -1, -(1 + xi) * t - np.exp(-t) - np.log(scale))


def uniform(x, low, high):
    return _within((low <= x) & (x <= high), -np.log(high - low))


def von_mises(x, mu, kappa):
    return -2 * kappa * np.sin((x - mu) / 2) ** 2 - np.log(i0e(kappa)) - LOG_TAU


def gamma(x, shape, rate=None, scale=None, mean=None):
    if rate is None:
        rate = shape / mean if scale is None else 1 / scale
    return _within(x >= 0, xlogy(shape - 1, rate * x) - rate * x + np.log(rate) - gammaln(shape))


def exponential(x, rate=None, scale=None):
    return gamma(x, 1.0, rate, scale)


def inverse_gamma(x, shape, scale):
    return _within(x > 0, shape * np.log(scale / x) - scale / x - np.log(x) - gammaln(shape))


def log_normal(x, mu, sigma):
    return _within(x > 0, normal(np.log(x), mu, sigma) - np.log(x))


def rayleigh(x, scale):
    return weibull(x, 2.0, np.sqrt(2) * scale)


def weibull(x, shape, scale):
    z = x / scale
    return _within(x >= 0, np.log(shape / scale) + xlogy(shape - 1, z) - z**shape)


def pareto(x, shape, scale):
    return _within(x >= scale, np.log(shape / scale) - (shape + 1) * np.log(x / scale))


def generalized_pareto(x, scale, xi):
    z = x / scale
    return _within((z >= 0) & (xi * z > -1), -(1 + xi) * _log1p_over(xi, z) - np.log(scale))


def beta(x, a, b):
    return _within((x >= 0) & (x <= 1), xlogy(a - 1, x) + xlog1py(b - 1, -x) - betaln(a, b))


def binomial(x, n, p):
    return _within(_is_count(x, 0, n), _log_choose(n, x) + xlogy(x, p) + xlog1py(n - x, -p))


def bernoulli(x, p):
    return binomial(x, 1, p)


def beta_binomial(x, n, a, b):
    return _within(_is_count(x, 0, n), _log_choose(n, x) + betaln(x + a, n - x + b) - betaln(a, b))


def geometric(x, p):
    return _within(_is_count(x, 1), np.log(p) + xlog1py(x - 1, -p))


def poisson(x, rate, exposure=1.0):
    return _within(_is_count(x), xlogy(x, rate * exposure) - rate * exposure - gammaln(x + 1))


def negative_binomial(x, mean, size, exposure=1.0):
    m = mean * exposure
    value = _log_choose(x + size - 1, x) + xlogy(x, m / (m + size)) - size * np.log1p(m / size)
    return np.where(np.isinf(size), poisson(x, m), _within(_is_count(x), value))


def constant(x, value):
    return _within(x == value, 0.0)


def categorical(x, probs):
    return np.log(probs)[np.asarray(x, dtype=int)]


def multinomial(x, n, probs):
    return gammaln(n + 1) + np.sum(xlogy(x, probs) - gammaln(x + 1), axis=-1)


def dirichlet(x, alpha):
    return np.sum(xlogy(alpha - 1, x) - gammaln(alpha), axis=-1) + gammaln(np.sum(alpha))


def multivariate_normal(x, mean, cov):
    gaps = np.atleast_2d(x - mean)
    distances = np.sum(gaps * np.linalg.solve(cov, gaps.T).T, axis=1)
    return -0.5 * (distances + np.linalg.slogdet(cov)[1] + len(mean) * LOG_TAU)


def inverse_wishart(x, df, scale):
    d = len(scale)
    log_norm = df / 2 * (np.linalg.slogdet(scale)[1] - d * np.log(2)) - multigammaln(df / 2, d)
    return log_norm - ((df + d + 1) * np.linalg.slogdet(x)[1] + np.trace(np.linalg.solve(x, scale))) / 2


FAMILIES = {
    "Normal": normal,
    "Laplace": laplace,
    "Cauchy": cauchy,
    "Logistic": logistic,
    "StudentT": student_t,
    "Gumbel": gumbel,
    "GEV": gev,
    "Uniform": uniform,
    "VonMises": von_mises,
    "Exponential": exponential,
    "Gamma": gamma,
    "InverseGamma": inverse_gamma,
    "LogNormal": log_normal,
    "Weibull": weibull,
    "Rayleigh": rayleigh,
    "Pareto": pareto,
    "GeneralizedPareto": generalized_pareto,
    "Beta": beta,
    "Bernoulli": bernoulli,
    "Binomial": binomial,
    "BetaBinomial": beta_binomial,
    "Geometric": geometric,
    "Poisson": poisson,
    "NegativeBinomial": negative_binomial,
    "Constant": constant,
    "Categorical": categorical,
    "Multinomial": multinomial,
    "Dirichlet": dirichlet,
    "MultivariateNormal": multivariate_normal,
}


def logpdf(family, x, **params):
    """The named family's log-density, which is -inf outside its support."""
    params = {name: np.asarray(value, dtype=float) for name, value in params.items()}
    with np.errstate(all="ignore"):
        return FAMILIES[family](np.asarray(x, dtype=float), **params)
