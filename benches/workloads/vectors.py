"""The methods of vector families, labels, and models that are built from others."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from scipy import stats
from sklearn.mixture import GaussianMixture

import likeliest as lk
from harness import Case, Contender, close, no_worse

MEAN, SHARES = np.arange(5.0), np.array([0.1, 0.15, 0.2, 0.25, 0.3])
COV = 0.6 * np.eye(5) + 0.4


def same_moments(ours: Any, theirs: Any) -> bool:
    error = np.hypot(np.std(ours, axis=0), np.std(theirs, axis=0)) / len(ours) ** 0.5
    return bool(np.all(np.abs(np.mean(ours, axis=0) - np.mean(theirs, axis=0)) < 5 * error))


def pairs() -> Iterator[tuple[Any, dict[str, Any]]]:
    """Ours, and the peer's function for each of its methods."""
    rng = np.random.default_rng(71)
    # A frozen normal has worked out its entropy beforehand.
    entropy = partial(stats.multivariate_normal.entropy, MEAN, COV)
    normal, counts = stats.multivariate_normal(MEAN, COV, seed=rng), stats.multinomial(30, SHARES, seed=rng)
    yield (
        lk.MultivariateNormal(MEAN, COV),
        {"pdf": normal.pdf, "sample": normal.rvs, "entropy": entropy},
    )
    yield (
        lk.Multinomial(30, SHARES),
        {"logpdf": counts.logpmf, "sample": counts.rvs, "entropy": counts.entropy},
    )
    shares = stats.dirichlet(10 * SHARES, seed=rng)
    yield (
        lk.Dirichlet(10 * SHARES),
        {"logpdf": lambda x: shares.logpdf(x.T), "sample": shares.rvs, "entropy": shares.entropy},
    )
    labels = stats.rv_discrete(values=(range(5), SHARES), seed=rng)
    yield (
        lk.Categorical(SHARES),
        {"logpdf": labels.logpmf, "sample": lambda size: labels.rvs(size=size), "entropy": labels.entropy},
    )
    mixed = stats.Mixture([stats.Normal(mu=3 * mu, sigma=1 + mu) for mu in MEAN], weights=SHARES)
    yield (
        lk.Mixture([lk.Normal(3 * mu, 1 + mu) for mu in MEAN], weights=SHARES),
        {
            "logpdf": mixed.logpdf,
            "cdf": mixed.cdf,
            "ppf": mixed.icdf,
            "sample": partial(mixed.sample, rng=rng),
            "entropy": mixed.entropy,
        },
    )


def divergences() -> Iterator[Case]:
    def tensors(*values: Any) -> Iterator[Any]:
        return (torch.tensor(value, dtype=torch.float64) for value in values)

    for (name, first), (other, second) in [
        (("MultivariateNormal", (MEAN, COV)), ("MultivariateNormal", (MEAN + 1, 2 * COV))),
        (("Dirichlet", (10 * SHARES,)), ("Dirichlet", (1 / SHARES,))),
        (("Categorical", (SHARES,)), ("Categorical", (SHARES[::-1].copy(),))),
        (("Laplace", (0, 1)), ("Normal", (1, 2))),
    ]:
        ours = getattr(lk, name)(*first), getattr(lk, other)(*second)
        theirs = (
            getattr(torch.distributions, own)(*tensors(*values))
            for own, values in ((name, first), (other, second))
        )
        contenders = partial(lk.kl_divergence, *ours), partial(torch.distributions.kl_divergence, *theirs)
        yield Case(f"divergence, {name} from {other}", "PyTorch", 2, *map(Contender, contenders))


def built_from_others() -> Iterator[Case]:
    cut, peer = lk.Truncated(lk.Normal(3, 2), 0, 8), stats.truncnorm(-1.5, 2.5, 3, 2)
    for name in ("mean", "var", "entropy"):
        yield Case(
            f"{name}, truncated Normal",
            "SciPy",
            2,
            Contender(getattr(cut, name)),
            Contender(getattr(peer, name)),
        )
    for label, rows in (("100", 100), ("1e5", 10**5)):
        rng = np.random.default_rng(73)
        x, X = rng.gamma(3, size=rows), rng.normal(size=(rows, 4)) + 4 * (np.arange(rows) % 2)[:, None]
        yield Case(
            f"fit, from_scipy(fisk), n={label}",
            "SciPy",
            2,
            Contender(partial(lk.fit, lk.from_scipy(stats.fisk, loc=0), x), lambda fit: fit.loglik),
            Contender(partial(stats.fisk.fit, x, floc=0), lambda theta, x=x: -stats.fisk.nnlf(theta, x)),
            no_worse,
        )
        yield Case(
            f"fit, 4 Independent Normals, n={label}",
            "SciPy",
            2,
            Contender(lambda X=X: list(lk.fit(lk.Independent(lk.Normal()), X).params.values())),
            Contender(lambda X=X: [stats.norm.fit(column) for column in X.T], np.ravel),
        )
        dist, fitted = lk.fit(lk.Mixture(lk.MultivariateNormal(), k=2), X).dist, GaussianMixture(2).fit(X)
        contenders = (
            Contender(partial(dist.sample, rows, rng)),
            Contender(partial(fitted.sample, rows), lambda pair: pair[0]),
        )
        yield Case(f"sample, Gaussian mixture, n={label}", "scikit-learn", 2, *contenders, same_moments)


def cases() -> Iterator[Case]:
    yield from divergences()
    yield from built_from_others()
    for dist, peers in pairs():
        name, rng = type(dist).__name__, np.random.default_rng(72)
        yield Case(f"entropy, {name}", "SciPy", 2, Contender(dist.entropy), Contender(peers.pop("entropy")))
        for label, rows in (("100", 100), ("1e6", 10**6)):
            for method, peer in peers.items():
                given = {"sample": rows, "ppf": rng.random(rows)}.get(method, dist.sample(rows, rng))
                own = partial(dist.sample, rng=rng) if method == "sample" else getattr(dist, method)
                count = min(rows, 10**4) if method == "ppf" else rows
                yield Case(
                    f"{method}, {name}, n={label}",
                    "SciPy",
                    2,
                    Contender(partial(own, given), lambda found, count=count: found[:count]),
                    Contender(partial(peer, given[:count] if count < rows else given), units=count / rows),
                    same_moments if method == "sample" else close,
                    is_same_call=method == "sample" and name in ("Multinomial", "Dirichlet"),
                )
