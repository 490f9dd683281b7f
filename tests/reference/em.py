"""One step of EM. Parameters have a leading axis of components, and NaN marks a missing cell."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import digamma

from .densities import multivariate_normal
from .logspace import logsumexp, softmax


class Gaussians(NamedTuple):
    weights: np.ndarray
    means: np.ndarray
    covs: np.ndarray


def expect(weights, log_densities, row_weights=None):
    """Each row's weight shared out among the components, and the log-likelihood."""
    joint = np.log(weights) + np.transpose(log_densities)
    row_weights = np.ones(len(joint)) if row_weights is None else row_weights
    return softmax(joint, axis=1) * row_weights[:, None], logsumexp(joint, axis=1) @ row_weights


def proportions(counts, alpha=1.0):
    """The mode of the posterior under a Dirichlet prior."""
    return (counts + alpha - 1) / np.sum(counts + alpha - 1)


def gamma_estimate(x, shares):
    """The weighted estimates of shape and rate."""
    mean = np.average(x, weights=shares)
    gap = np.log(mean) - np.average(np.log(x), weights=shares)
    shape = brentq(lambda a: np.log(a) - digamma(a) - gap, 0.4 / gap, 1.1 / gap, xtol=1e-14)
    return shape, shape / mean


def _patterns(x):
    """The rows that have each set of observed columns."""
    seen = ~np.isnan(x)
    for columns in np.unique(seen, axis=0) if not seen.all() else seen[:1]:
        yield (seen == columns).all(axis=1), columns


def marginal_logpdf(x, mean, cov):
    """The log-density of each row's observed cells."""
    logs = np.zeros(len(x))
    for rows, seen in _patterns(x):
        if seen.any():
            logs[rows] = multivariate_normal(x[rows][:, seen], mean[seen], cov[np.ix_(seen, seen)])
    return logs


def expect_gaussians(x, current, row_weights=None):
    logs = [marginal_logpdf(x, mean, cov) for mean, cov in zip(current.means, current.covs)]
    return expect(current.weights, logs, row_weights)


class _Completed(NamedTuple):
    """One component's rows with no gaps, the weight of each cell, and the scatter that the gaps hide."""

    x: np.ndarray
    weights: np.ndarray
    hidden: np.ndarray

    def scatter(self, mean):
        return (self.weights * (self.x - mean)).T @ (self.x - mean) + self.hidden


def _complete(x, shares, mean, cov, structure):
    hidden = np.zeros_like(cov)
    if structure != "full":
        return _Completed(np.where(np.isnan(x), mean, x), shares[:, None] * ~np.isnan(x), hidden)
    filled = x.copy()
    for rows, seen in _patterns(x):
        cross = cov[np.ix_(seen, ~seen)]
        slopes = np.linalg.solve(cov[np.ix_(seen, seen)], cross)
        filled[np.ix_(rows, ~seen)] = mean[~seen] + (x[rows][:, seen] - mean[seen]) @ slopes
        hidden[np.ix_(~seen, ~seen)] += shares[rows].sum() * (cov[np.ix_(~seen, ~seen)] - cross.T @ slopes)
    return _Completed(filled, shares[:, None] * np.ones_like(x), hidden)


def _best_mean(parts, covs, prior):
    system, target = 0.0, 0.0
    if prior is not None:
        system, target = np.linalg.inv(prior[1]), np.linalg.solve(prior[1], prior[0])
    for part, cov in zip(parts, covs):
        precision = np.linalg.inv(cov)
        system = system + precision * part.weights.sum(axis=0)
        target = target + precision @ np.sum(part.weights * part.x, axis=0)
    return np.linalg.solve(system, target)


def _best_cov(parts, means, prior, structure):
    scatter = sum(part.scatter(mean) for part, mean in zip(parts, means))
    counts = sum(part.weights.sum(axis=0) for part in parts)
    if prior is not None:
        scatter, counts = scatter + prior[1], counts + prior[0] + len(counts) + 1
    if structure == "spherical":
        return np.trace(scatter) / counts.sum() * np.eye(len(counts))
    return scatter / counts if structure == "full" else np.diag(np.diag(scatter) / counts)


def gaussian_step(x, current, structure="full", row_weights=None, *, tied=(), known=(), priors=None):
    """The next ``Gaussians``, and the log-likelihood of ``current``.

    ``tied`` and ``known`` name any of "weights", "mean" and "cov". ``priors`` maps the same names to a
    Dirichlet's alpha, a normal's (mean, cov) and an inverse Wishart's (df, scale).
    """
    priors, k = priors or {}, len(current.weights)
    shares, loglik = expect_gaussians(x, current, row_weights)
    parts = [_complete(x, shares[:, j], current.means[j], current.covs[j], structure) for j in range(k)]
    means, covs = current.means.copy(), current.covs.copy()

    def sets(name):
        if name in known:
            return []
        return [slice(None)] if name in tied else [slice(j, j + 1) for j in range(k)]

    # A tied mean, or one with a prior, depends on the covariances, so the two are improved in turn.
    for _ in range(300 if "mean" in tied or "mean" in priors else 1):
        before = covs.copy()
        for own in sets("mean"):
            means[own] = _best_mean(parts[own], covs[own], priors.get("mean"))
        for own in sets("cov"):
            covs[own] = _best_cov(parts[own], means[own], priors.get("cov"), structure)
        if np.abs(covs - before).max() < 1e-14 * covs.max():
            break
    weights = proportions(shares.sum(axis=0), priors.get("weights", 1.0))
    return Gaussians(current.weights if "weights" in known else weights, means, covs), loglik
