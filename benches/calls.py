"""The other public calls through each kind of input, at four sizes, beside the peer on the same input."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import special, stats
from sklearn import discriminant_analysis, linear_model, mixture, naive_bayes

import likeliest as lk
from harness import best_time
from interfaces import INPUTS, SIZES, summary

COLUMNS = 6


class Call(NamedTuple):
    name: str
    #: The argument that changes its kind: "vector", "shares" or "matrix".
    takes: str
    ours: Callable[..., Any]
    peer: Callable[..., Any]
    #: The most rows at which the peer is timed. Beyond them its time is scaled.
    most: int = 10**6


def sample(rows: int) -> dict[str, np.ndarray]:
    rng = np.random.default_rng(83)
    classes = np.arange(rows) % 3
    matrix = rng.normal(size=(rows, COLUMNS)) + 3 * np.eye(3, COLUMNS)[classes]
    line = matrix @ rng.normal(size=COLUMNS) / 5
    return {
        "vector": rng.gamma(2.3, 1.7, rows),
        "shares": rng.uniform(0.001, 0.999, rows),
        "matrix": matrix,
        "classes": classes,
        "values": line + rng.normal(size=rows),
        "hits": (line + rng.logistic(size=rows) > 0).astype(int),
    }


def calls(data: dict[str, np.ndarray]) -> Iterator[Call]:
    ours, theirs = lk.Gamma(2.3, scale=1.7), stats.gamma(2.3, scale=1.7)
    for name in ("logsumexp", "softmax", "log_softmax"):
        yield Call(name, "vector", getattr(lk, name), getattr(special, name), 10**7)
    for name in ("logpdf", "pdf", "cdf", "logsf"):
        yield Call(f"Gamma.{name}", "vector", getattr(ours, name), getattr(theirs, name))
    yield Call("Gamma.loglik", "vector", ours.loglik, lambda x: theirs.logpdf(x).sum())
    yield Call("Gamma.isf", "shares", ours.isf, theirs.isf, 10**4)
    cut, cut_peer = lk.Truncated(lk.Normal(3, 2), 0, 40), stats.truncnorm(-1.5, 18.5, 3, 2)
    yield Call("Truncated.logpdf", "vector", cut.logpdf, cut_peer.logpdf, 10**4)
    yield Call("Truncated.ppf", "shares", cut.ppf, cut_peer.ppf, 10**4)
    yield Call("Summary.update", "vector", lk.Summary(lk.Gamma()).update, partial(stats.gamma.fit, floc=0))
    axes = {"shape": np.linspace(2, 3, 5), "scale": np.linspace(1, 2, 5)}
    shapes, scales = np.ix_(*axes.values(), [0])[:2]
    yield Call(
        "grid, 25 cells",
        "vector",
        lambda x: lk.grid(lk.Weibull(), x, axes).loglik,
        lambda x: stats.weibull_min.logpdf(np.asarray(x), shapes, scale=scales).sum(-1),
        10**4,
    )
    yield Call(
        "fit_groups, 20 rows each",
        "vector",
        lambda x: lk.fit_groups(lk.Gamma(), x, by=np.arange(len(x)) // 20),
        lambda x: [stats.gamma.fit(row, floc=0) for row in np.asarray(x).reshape(-1, 20)],
        10**4,
    )

    X, classes, values, hits = (data[name][:3000] for name in ("matrix", "classes", "values", "hits"))
    gaussian, three = lk.MultivariateNormal(), lk.Mixture(lk.MultivariateNormal(), k=3)
    yield Call("MultivariateNormal, fit", "matrix", partial(lk.fit, gaussian), stats.multivariate_normal.fit)
    dist, fitted = lk.fit(three, X).dist, mixture.GaussianMixture(3, random_state=0).fit(X)
    yield Call("Mixture.logpdf", "matrix", dist.logpdf, fitted.score_samples)
    yield Call("Mixture.responsibilities", "matrix", dist.responsibilities, fitted.predict_proba)
    yield Call("Mixture.predict", "matrix", dist.predict, fitted.predict)
    ridge, logit = (
        lk.Normal(lk.Linear(coef=lk.Normal(0, 1)), 1),
        lk.Bernoulli(lk.Linear(coef=lk.Normal(0, 1))),
    )
    logistic = partial(linear_model.LogisticRegression, solver="newton-cholesky")
    for name, model, peer, y in (
        ("ridge", ridge, linear_model.Ridge, "values"),
        ("logistic", logit, logistic, "hits"),
    ):
        yield Call(
            f"{name}, fit",
            "matrix",
            lambda X, model=model, y=data[y]: lk.fit(model, y[: len(X)], data=X).params,
            lambda X, peer=peer, y=data[y]: peer().fit(X, y[: len(X)]),
        )
    line, odds = lk.fit(ridge, values, data=X), lk.fit(logit, hits, data=X)
    yield Call("ridge, predict", "matrix", line.predict, linear_model.Ridge().fit(X, values).predict)
    yield Call("logistic, predict", "matrix", odds.predict, logistic().fit(X, hits).predict_proba)
    for name, model, peer in (
        ("naive Bayes", lk.Independent(lk.Normal()), naive_bayes.GaussianNB),
        ("QDA", gaussian, discriminant_analysis.QuadraticDiscriminantAnalysis),
    ):
        yield Call(
            f"{name}, fit",
            "matrix",
            lambda X, model=model: lk.fit_classifier(model, X, data["classes"][: len(X)]),
            lambda X, peer=peer: peer().fit(X, data["classes"][: len(X)]),
        )
        ours_fitted, peer_fitted = lk.fit_classifier(model, X, classes), peer().fit(X, classes)
        yield Call(f"{name}, predict_proba", "matrix", ours_fitted.predict_proba, peer_fitted.predict_proba)


def rows() -> Iterator[tuple[str, ...]]:
    warnings.filterwarnings("ignore", "X has feature names")
    yield "Ratio on an array; the worst input", *(f"n={label}" for label in SIZES)
    data, found = sample(10**7), {}
    listed = list(calls(data))
    for count in SIZES.values():
        for kind, held_as in INPUTS.items():
            # Ten million rows as nested lists would take gigabytes.
            for takes in ("vector", "shares", "matrix")[
                : 0 if kind == "chunks" else 3 - (kind == "list" and count > 10**6)
            ]:
                held = {
                    size: held_as(data[takes][:size])
                    for size in {count, min(count, 10**4), min(count, 10**6)}
                }
                for call in (call for call in listed if call.takes == takes):
                    part = min(count, call.most)
                    peer = best_time(partial(call.peer, held[part]), 0.01)[0] * count / part
                    found.setdefault(call.name, {}).setdefault(count, {})[kind] = (
                        peer / best_time(partial(call.ours, held[count]), 0.01)[0]
                    )
    for call in listed:
        yield call.name, *map(summary, found[call.name].values())
