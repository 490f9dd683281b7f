"""Fits of one-dimensional families."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy import optimize, stats

import likeliest as lk
from harness import Case, Contender, no_worse

#: The truth, SciPy's family with the parameters to fix, and the targets at 100 and 1e6 rows.
CONTINUOUS: list[tuple[Any, Any, dict[str, float], float, float]] = [
    (lk.Normal(1, 2), stats.norm, {}, 1, 2),
    (lk.Gamma(2.5, rate=2), stats.gamma, {"floc": 0}, 2, 2),
    (lk.Logistic(1, 2), stats.logistic, {}, 2, 15),
    (lk.Weibull(shape=1.7, scale=3), stats.weibull_min, {"floc": 0}, 60, 100),
    (lk.StudentT(4, 1, 2), stats.t, {}, 300, 1000),
    (lk.GEV(loc=1, scale=2, xi=0.2), stats.genextreme, {}, 300, 500),
    (lk.Laplace(1, 2), stats.laplace, {}, 2, 2),
    (lk.Cauchy(1, 2), stats.cauchy, {}, 2, 2),
    (lk.Gumbel(1, 2), stats.gumbel_r, {}, 2, 2),
    (lk.Uniform(1, 2), stats.uniform, {}, 2, 2),
    (lk.VonMises(1, 2), stats.vonmises, {"fscale": 1}, 2, 2),
    (lk.Exponential(rate=2), stats.expon, {"floc": 0}, 2, 2),
    (lk.InverseGamma(3, scale=2), stats.invgamma, {"floc": 0}, 2, 2),
    (lk.LogNormal(1, 0.5), stats.lognorm, {"floc": 0}, 2, 2),
    (lk.Pareto(shape=3, scale=2), stats.pareto, {"floc": 0}, 2, 2),
    (lk.GeneralizedPareto(scale=2, xi=0.2), stats.genpareto, {"floc": 0}, 2, 2),
    (lk.Beta(2, 5), stats.beta, {"floc": 0, "fscale": 1}, 2, 2),
]
#: The truth, the model, and the peer's log-probability as a function of unconstrained parameters.
DISCRETE: list[tuple[Any, Any, Callable[..., Any], int]] = [
    (lk.Poisson(7), lk.Poisson(), lambda x, t: stats.poisson.logpmf(x, np.exp(t[0])), 1),
    (lk.Geometric(0.2), lk.Geometric(), lambda x, t: stats.geom.logpmf(x, 1 / (1 + np.exp(t[0]))), 1),
    (
        lk.Binomial(20, 0.3),
        lk.Binomial(20),
        lambda x, t: stats.binom.logpmf(x, 20, 1 / (1 + np.exp(t[0]))),
        1,
    ),
    (
        lk.NegativeBinomial(mean=7, size=2),
        lk.NegativeBinomial(),
        lambda x, t: stats.nbinom.logpmf(x, np.exp(t[0]), 1 / (1 + np.exp(t[1]))),
        2,
    ),
    (
        lk.BetaBinomial(20, 2, 5),
        lk.BetaBinomial(20),
        lambda x, t: stats.betabinom.logpmf(x, 20, *np.exp(t)),
        2,
    ),
]
SIZES = (("100", 100), ("1e6", 10**6))


def ours(kind: Any, x: Any) -> Contender:
    """The model is built and the parameters are read inside the timed call."""

    def run() -> Any:
        fit = lk.fit(kind(), x)
        return fit, fit.params

    return Contender(run, lambda result: result[0].loglik)


def by_histogram(logpmf: Callable[..., Any], x: np.ndarray, size: int) -> float:
    counts = np.bincount(x)
    values = np.flatnonzero(counts)
    with warnings.catch_warnings(action="ignore"):
        return -optimize.minimize(
            lambda t: -counts[values] @ logpmf(values, t) / len(x), np.ones(size)
        ).fun * len(x)


def cases() -> Iterator[Case]:
    for truth, family, fixed, *targets in CONTINUOUS:
        for (label, rows), target in zip(SIZES, targets):
            x = truth.sample(rows, rng=3)
            peer = Contender(
                partial(family.fit, x, **fixed),
                lambda theta, family=family, x=x: family.logpdf(x, *theta).sum(),
            )
            yield Case(
                f"fit, {type(truth).__name__}, n={label}",
                "SciPy",
                target,
                ours(type(truth), x),
                peer,
                no_worse,
            )
    for truth, family, rows, target in [
        (CONTINUOUS[3][0], stats.weibull_min, 10**6, 100),
        (CONTINUOUS[1][0], stats.gamma, 10**5, 2),
    ]:
        lifetimes, ends = truth.sample(rows, rng=4), 1.5 * truth.sample(rows, rng=5)
        x, censored = np.minimum(lifetimes, ends), lifetimes > ends

        def loglik(theta: Any, family: Any = family, x: Any = x, censored: Any = censored) -> float:
            return family.logpdf(x[~censored], *theta).sum() + family.logsf(x[censored], *theta).sum()

        peer = Contender(partial(family.fit, stats.CensoredData.right_censored(x, censored), floc=0), loglik)
        name = f"fit, censored {type(truth).__name__}, n=1e{len(str(rows)) - 1}"
        yield Case(
            name, "SciPy", target, ours(type(truth), lk.Censored.right(x, censored=censored)), peer, no_worse
        )
    for truth, family, fixed, *_ in CONTINUOUS[:2]:
        x = np.where(np.random.default_rng(7).random(10**6) < 0.1, np.nan, truth.sample(10**6, rng=8))
        omitting = partial(lk.fit, type(truth)(), x, nan_policy="omit")
        peer = Contender(
            lambda family=family, fixed=fixed, x=x: family.fit(x[~np.isnan(x)], **fixed),
            lambda theta, family=family, x=x: np.nansum(family.logpdf(x, *theta)),
        )
        name = f"fit, {type(truth).__name__}, n=1e6, a tenth missing"
        yield Case(name, "SciPy", 2, Contender(omitting, lambda fit: fit.loglik), peer, no_worse)
    for truth, model, logpmf, size in DISCRETE:
        for label, rows in SIZES:
            x = truth.sample(rows, rng=6)
            peer = Contender(partial(by_histogram, logpmf, x, size))
            yield Case(
                f"fit, {type(truth).__name__}, n={label}",
                "SciPy's minimize on a histogram",
                2,
                ours(lambda model=model: model, x),
                peer,
                no_worse,
            )
