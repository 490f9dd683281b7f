"""Regressions. Each side's answer is scored by the same objective, and ours must be within 1e-8 of the
best."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import glum
import numpy as np
import skglm
from scipy import special
from sklearn import linear_model

import likeliest as lk
from harness import Case, Contender, best_time

#: The peers' tolerances, loosest first. Each runs at the loosest that comes within 1e-8 of the optimum.
TOLERANCES = (1e-3, 1e-4, 1e-5, 1e-6, 1e-8, 1e-10)
Peer = Callable[[float], Any]


def sample(n: int, p: int, order: str = "C") -> tuple[np.ndarray, np.ndarray, np.random.Generator]:
    """Correlated columns, half of which matter."""
    rng = np.random.default_rng(21)
    X = rng.normal(size=(n, p)) + 0.4 * rng.normal(size=(n, 1))
    return np.asarray(X, order=order), X @ (rng.normal(size=p) * (np.arange(p) % 2 == 0)) / np.sqrt(p), rng


def of_peer(estimator: Any) -> tuple[np.ndarray, np.ndarray]:
    coef = np.asarray(estimator.coef_)
    return (coef.T if coef.ndim == 2 and len(coef) > 1 else coef.ravel()), np.squeeze(estimator.intercept_)


def quietly(estimator: Any, X: np.ndarray, y: np.ndarray) -> Any:
    with warnings.catch_warnings(action="ignore"):
        return estimator.fit(X, y)


def case(
    name: str,
    target: float,
    X: Any,
    y: Any,
    model: Callable[[], Any],
    loss: Callable[..., float],
    peers: dict[str, Peer],
) -> Case:
    def ours() -> Any:
        return list(lk.fit(model(), y, data=X).params.values())[:2]

    def score(coef: np.ndarray, intercept: np.ndarray) -> float:
        return loss(X @ coef + intercept, coef)

    best, timed = score(*ours()), []
    for peer_name, make in peers.items():
        for tolerance in TOLERANCES:
            run = partial(lambda make, tolerance: quietly(make(tolerance), X, y), make, tolerance)
            if score(*of_peer(run())) <= best + 1e-8 * abs(best):
                timed.append((best_time(run, 0.03)[0], peer_name, run))
                break
    _, peer_name, run = min(timed, key=lambda entry: entry[0])
    peer = Contender(run, lambda estimator: score(*of_peer(estimator)), uses_blas=True)
    return Case(
        name,
        peer_name,
        target,
        Contender(ours, lambda found: score(*found)),
        peer,
        lambda a, b: a <= b + 1e-8 * abs(b),
    )


def problems(n: int, p: int, order: str) -> Iterator[tuple[Any, ...]]:
    X, eta, rng = sample(n, p, order)
    noisy, l1 = eta + rng.normal(size=n), 0.5 * np.sqrt(n)
    hits, counts = (
        (rng.random(n) < special.expit(eta)).astype(float),
        rng.poisson(np.exp(0.5 * eta)).astype(float),
    )
    labels = (X @ rng.normal(size=(p, 10)) / np.sqrt(p) + rng.gumbel(size=(n, 10))).argmax(axis=1)
    generalised, logistic = glum.GeneralizedLinearRegressor, linear_model.LogisticRegression

    def ridge() -> lk.Linear:
        return lk.Linear(coef=lk.Normal(0, 1))

    def lasso() -> lk.Linear:
        return lk.Linear(coef=lk.Laplace(0, 1 / l1))

    def deviance(eta: np.ndarray) -> float:
        return np.sum(np.logaddexp(0, eta) - hits * eta)

    solvers = {
        f"scikit-learn {solver}": partial(
            lambda tol, solver: logistic(solver=solver, tol=tol, max_iter=1000), solver=solver
        )
        for solver in ("lbfgs", "newton-cholesky")
    }
    yield (
        "ridge",
        4,
        X,
        noisy,
        lambda: lk.Normal(ridge(), 1),
        lambda eta, b: np.sum((noisy - eta) ** 2) / 2 + b @ b / 2,
        {"scikit-learn": lambda _: linear_model.Ridge(1.0)},
    )
    yield (
        "lasso",
        4,
        X,
        noisy,
        lambda: lk.Normal(lasso(), 1),
        lambda eta, b: np.sum((noisy - eta) ** 2) / 2 + l1 * np.abs(b).sum(),
        {
            "scikit-learn": lambda tol: linear_model.Lasso(l1 / n, tol=tol, precompute=n > p, max_iter=10**5),
            "skglm": lambda tol: skglm.Lasso(l1 / n, tol=tol),
        },
    )
    yield (
        "L2 logistic",
        3,
        X,
        hits,
        lambda: lk.Bernoulli(ridge()),
        lambda eta, b: deviance(eta) + b @ b / 2,
        {
            **(solvers if n > p else dict([*solvers.items()][:1])),
            **(
                {
                    "glum": lambda tol: generalised(
                        family="binomial", alpha=1 / n, l1_ratio=0, gradient_tol=tol
                    )
                }
                if n > p
                else {}
            ),
        },
    )
    yield (
        "L1 logistic",
        3,
        X,
        hits,
        lambda: lk.Bernoulli(lasso()),
        lambda eta, b: deviance(eta) + l1 * np.abs(b).sum(),
        {
            "glum": lambda tol: generalised(family="binomial", alpha=l1 / n, l1_ratio=1, gradient_tol=tol),
            "skglm": lambda tol: skglm.SparseLogisticRegression(l1 / n, tol=tol),
        },
    )
    if n > p:
        yield (
            "Poisson",
            3,
            X,
            counts,
            lambda: lk.Poisson(lk.Linear()),
            lambda eta, _: np.sum(np.exp(eta) - counts * eta + special.gammaln(counts + 1)),
            {
                "glum": lambda tol: generalised(family="poisson", alpha=0, gradient_tol=tol),
                "scikit-learn": lambda tol: linear_model.PoissonRegressor(
                    alpha=0, solver="newton-cholesky", tol=tol
                ),
            },
        )
        yield (
            "10-class logistic",
            3,
            X,
            labels,
            lambda: lk.Categorical(ridge()),
            lambda eta, b: (
                np.sum(special.logsumexp(eta, axis=1) - eta[np.arange(n), labels]) + np.sum(b * b) / 2
            ),
            solvers if n < 1000 else dict([*solvers.items()][:1]),
        )


def cases() -> Iterator[Case]:
    for label, n, p, order, wanted in [
        ("n=1e5, p=50", 10**5, 50, "C", None),
        ("n=200, p=5", 200, 5, "C", 4),
        ("n=30011, p=137, column-major", 30011, 137, "F", 2),
        ("n=300, p=5000", 300, 5000, "C", 2),
    ]:
        for name, target, *rest in problems(n, p, order):
            yield case(f"{name}, {label}", wanted or target, *rest)
    X, eta, rng = sample(5000, 50)
    y = eta + rng.laplace(size=len(X))
    peers = {
        f"scikit-learn {solver}": partial(
            lambda _, solver: linear_model.QuantileRegressor(alpha=0, solver=solver), solver=solver
        )
        for solver in ("highs-ipm",)
    }
    yield case(
        "least absolute deviations, n=5000, p=50",
        20,
        X,
        y,
        lambda: lk.Laplace(lk.Linear()),
        lambda eta, _: np.abs(y - eta).sum(),
        peers,
    )
