"""Densities of known distributions."""

from collections.abc import Iterator
from functools import partial

from scipy import stats

import likeliest as lk
from harness import Case, Contender


def cases() -> Iterator[Case]:
    cov = [[2.0, 0.5, 0.1], [0.5, 1.0, 0.2], [0.1, 0.2, 3.0]]
    for dist, peer in [
        (lk.Normal(1, 2), stats.norm(1, 2).logpdf),
        (lk.StudentT(4, 1, 2), stats.t(4, 1, 2).logpdf),
        (lk.Gamma(2.5, scale=2), stats.gamma(2.5, scale=2).logpdf),
        (lk.Beta(2, 5), stats.beta(2, 5).logpdf),
        (lk.Poisson(7), stats.poisson(7).logpmf),
        (lk.MultivariateNormal([0, 1, 2], cov), stats.multivariate_normal([0, 1, 2], cov).logpdf),
    ]:
        for label, rows in (("100", 100), ("1e6", 10**6)):
            x = dist.sample(rows, rng=2)
            yield Case(
                f"logpdf, {type(dist).__name__}, n={label}",
                "SciPy",
                5,
                Contender(partial(dist.logpdf, x)),
                Contender(partial(peer, x)),
            )
