"""EM iterations, predictions and whole fits of Gaussian mixtures."""

import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn.mixture import GaussianMixture

import likeliest as lk
from harness import Case, Contender, no_worse

STEPS = 3


def clusters(rows: int, d: int, k: int, gap: float = 4.0) -> tuple[np.ndarray, np.ndarray]:
    """Rows, and the centres that they scatter about. Centres lie about ``gap`` apart in any dimension."""
    rng = np.random.default_rng(7)
    centres = gap * rng.normal(size=(k, d)) / np.sqrt(d)
    return centres[rng.integers(k, size=rows)] + rng.normal(size=(rows, d)), centres


def model_and_start(centres: np.ndarray, structure: str) -> tuple[lk.Mixture, lk.Mixture]:
    k, d = centres.shape
    family = lk.Normal if d == 1 else partial(lk.MultivariateNormal, structure=structure)
    parts = [family(centre[0], 1) if d == 1 else family(centre, np.eye(d)) for centre in centres]
    return lk.Mixture(family(), k=k), lk.Mixture(parts, weights=np.full(k, 1 / k))


def sklearn_steps(x: np.ndarray, centres: np.ndarray, structure: str, steps: int) -> GaussianMixture:
    k, d = centres.shape
    precisions = np.tile(np.eye(d), (k, 1, 1)) if structure == "full" else np.ones((k, d))
    options = {"weights_init": np.full(k, 1 / k), "means_init": centres, "precisions_init": precisions}
    with warnings.catch_warnings(action="ignore"):
        return GaussianMixture(
            k,
            covariance_type=structure,
            max_iter=steps,
            tol=0,
            reg_covar=0,
            init_params="random_from_data",
            **options,
        ).fit(x)


def iteration(rows: int, d: int, k: int, structure: str, target: float) -> Case:
    """``lk.em_step`` against the time that each further iteration adds to scikit-learn's ``fit``."""
    x, centres = clusters(rows, d, k)
    model, start = model_and_start(centres, structure)
    own = x[:, 0].copy() if d == 1 else x

    def means(result: Any) -> np.ndarray:
        dist = result[0]
        for _ in range(STEPS):
            dist = lk.em_step(model, own, dist)[0]
        return np.reshape([part.mean() for part in dist.components], (k, d))

    steps = partial(sklearn_steps, x, centres, structure)
    peer = Contender(
        partial(steps, STEPS + 1), lambda fitted: fitted.means_, partial(steps, 1), STEPS, uses_blas=True
    )
    name = f"EM iteration, n={rows:g}, d={d}, k={k}, {structure}".replace("e+0", "e")
    return Case(name, "scikit-learn", target, Contender(partial(lk.em_step, model, own, start), means), peer)


def cases() -> Iterator[Case]:
    for shape in [
        (10**6, 1, 3, "full", 75),
        (10**6, 2, 5, "full", 100),
        (200000, 16, 16, "full", 20),
        (100000, 64, 32, "diag", 10),
        (20000, 128, 8, "full", 5),
        (70001, 7, 11, "full", 2),
        (30011, 3, 100, "diag", 2),
    ]:
        yield iteration(*shape)
    for label, rows in (("100", 100), ("1e6", 10**6)):
        x, centres = clusters(rows, 2, 5)
        fitted = sklearn_steps(clusters(5000, 2, 5)[0], centres, "full", 1)
        dist = lk.Mixture(
            [lk.MultivariateNormal(*part) for part in zip(fitted.means_, fitted.covariances_)],
            weights=fitted.weights_,
        )
        peer = Contender(partial(fitted.predict_proba, x), uses_blas=True)
        yield Case(
            f"responsibilities, n={label}, d=2, k=5",
            "scikit-learn",
            5,
            Contender(partial(dist.responsibilities, x)),
            peer,
        )
    for label, rows, d, k, gap, target in [
        ("n=1e6, d=2, k=5", 10**6, 2, 5, 24, 10),
        ("n=1e6, d=2, k=5, two centres 1.2 σ apart", 10**6, 2, 5, 8, 10),
        ("n=272, d=2, k=2", 272, 2, 2, 8, 2),
        ("n=30011, d=6, k=4", 30011, 6, 4, 8, 2),
    ]:
        x = clusters(rows, d, k, gap)[0]
        ours = Contender(
            lambda x=x, k=k: lk.fit(lk.Mixture(lk.MultivariateNormal(), k=k), x).dist,
            lambda dist, x=x: dist.loglik(x),
        )
        peer = Contender(
            lambda x=x, k=k: GaussianMixture(k, random_state=0).fit(x),
            lambda fitted, x=x: fitted.score(x) * len(x),
            uses_blas=True,
        )
        yield Case(f"whole default fit, {label}", "scikit-learn", target, ours, peer, no_worse)
