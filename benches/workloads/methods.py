"""Every method of every distribution, beside SciPy's."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy import stats

import likeliest as lk
from harness import Case, Contender

PAIRS: list[tuple[Any, Any]] = [
    (lk.Normal(1, 2), stats.norm(1, 2)),
    (lk.Laplace(1, 2), stats.laplace(1, 2)),
    (lk.Cauchy(1, 2), stats.cauchy(1, 2)),
    (lk.Logistic(1, 2), stats.logistic(1, 2)),
    (lk.StudentT(4.5, 1, 2), stats.t(4.5, 1, 2)),
    (lk.Gumbel(1, 2), stats.gumbel_r(1, 2)),
    (lk.GEV(loc=1, scale=2, xi=0.2), stats.genextreme(-0.2, 1, 2)),
    (lk.Uniform(1, 3), stats.uniform(1, 2)),
    (lk.VonMises(0, 2), stats.vonmises(2)),
    (lk.Exponential(scale=2), stats.expon(scale=2)),
    (lk.Gamma(2.5, scale=2), stats.gamma(2.5, scale=2)),
    (lk.InverseGamma(3.5, scale=2), stats.invgamma(3.5, scale=2)),
    (lk.LogNormal(0, 0.5), stats.lognorm(0.5)),
    (lk.Weibull(shape=1.7, scale=3), stats.weibull_min(1.7, scale=3)),
    (lk.Rayleigh(3), stats.rayleigh(scale=3)),
    (lk.Pareto(shape=3, scale=2), stats.pareto(3, scale=2)),
    (lk.GeneralizedPareto(scale=2, xi=0.2), stats.genpareto(0.2, scale=2)),
    (lk.Beta(2.5, 5.5), stats.beta(2.5, 5.5)),
    (lk.Bernoulli(0.3), stats.bernoulli(0.3)),
    (lk.Binomial(20, 0.3), stats.binom(20, 0.3)),
    (lk.BetaBinomial(20, 2, 5), stats.betabinom(20, 2, 5)),
    (lk.Geometric(0.2), stats.geom(0.2)),
    (lk.Poisson(7), stats.poisson(7)),
    (lk.NegativeBinomial(mean=7, size=3), stats.nbinom(3, 0.3)),
]
#: SciPy searches for these one value at a time, so it is timed on fewer.
SLOW_PEERS = {("VonMises", "ppf"), ("BetaBinomial", "ppf"), ("BetaBinomial", "cdf")}
#: Both sides draw these with the same method of NumPy's generator, and a few counts too.
BY_NUMPY = {"StudentT", "VonMises", "Gamma", "Beta"}
FEW_BY_NUMPY = {"Bernoulli", "Binomial", "BetaBinomial", "Geometric", "Poisson"}


def same_distribution(ours: Any, theirs: Any) -> bool:
    return stats.ks_2samp(ours[:10_000], theirs[:10_000], method="asymp").pvalue > 1e-4


def cases(sizes: tuple[int, ...] = (100, 10**6)) -> Iterator[Case]:
    for ours, theirs in PAIRS:
        name = type(ours).__name__
        for rows in sizes:
            x, q = ours.sample(rows, rng=41), np.random.default_rng(42).random(rows)
            for method, values in (("cdf", x), ("ppf", q)):
                count = min(rows, 100 if (name, method) in SLOW_PEERS else 10**5)
                peer = Contender(partial(getattr(theirs, method), values[:count]), units=count / rows)
                agree = partial(lambda a, b, count: np.allclose(a[:count], b, rtol=1e-6), count=count)
                yield Case(
                    f"{method}, {name}, n={rows:,}",
                    "SciPy",
                    2,
                    Contender(partial(getattr(ours, method), values)),
                    peer,
                    agree,
                )
            peer = Contender(partial(theirs.rvs, rows, random_state=np.random.default_rng(43)))
            draw = Contender(partial(ours.sample, rows, np.random.default_rng(44)))
            is_same_call = name in BY_NUMPY or (name in FEW_BY_NUMPY and rows <= 1000)
            yield Case(f"sample, {name}, n={rows:,}", "SciPy", 2, draw, peer, same_distribution, is_same_call)
