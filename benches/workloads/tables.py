"""Data as tables hold them: labels, objects, gaps, constant columns and many columns."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from sklearn import linear_model, naive_bayes

import likeliest as lk
from harness import Case, Contender

NAMES = np.array(["north", "east", "south", "west", "centre"])


def naive(name: str, X: Any, y: Any, **options: Any) -> Case:
    """Under weak priors the two differ in their widths, so they need only name the same classes."""

    def answer(classifier: Any) -> Any:
        return classifier.predict(X[:200])

    return Case(
        f"naive Bayes, fit, {name}",
        "scikit-learn",
        2,
        Contender(lambda: lk.fit_classifier(lk.Independent(lk.Normal()), X, y, **options), answer),
        Contender(lambda: naive_bayes.GaussianNB().fit(X, y), answer),
        lambda ours, theirs: np.mean(ours == theirs) > 0.98,
    )


def labels() -> Iterator[Case]:
    for size, rows in (("100", 100), ("1e6", 10**6)):
        rng = np.random.default_rng(51)
        places = rng.integers(len(NAMES), size=rows)
        X = rng.normal(size=(rows, 4)) + places[:, None]
        for kind in ("str", "category"):
            frame = pd.DataFrame({"y": X[:, 0], "x": X[:, 1], "region": pd.Series(NAMES[places], dtype=kind)})

            def with_dummies(frame: pd.DataFrame = frame) -> Any:
                dummies = pd.get_dummies(frame[["x", "region"]], drop_first=True)
                return linear_model.LinearRegression().fit(dummies, frame["y"]).coef_

            fit = partial(lk.fit, lk.Normal(lk.Linear()), "y", data=frame)
            yield Case(
                f"least squares on a pandas {kind} column, n={size}",
                "scikit-learn",
                2,
                Contender(lambda fit=fit: fit().params["mu.coef"]),
                Contender(with_dummies, uses_blas=True),
            )
        yield naive(f"classes in an array of text, n={size}", X, NAMES[places])


def objects() -> Iterator[Case]:
    rng = np.random.default_rng(52)
    cells = [
        None if gap else cell for cell, gap in zip(rng.normal(size=10**6).tolist(), rng.random(10**6) < 0.1)
    ]

    def by_scipy() -> Any:
        x = np.array(cells, float)
        return stats.norm.fit(x[~np.isnan(x)])

    ours = Contender(lambda: list(lk.fit(lk.Normal(), cells, nan_policy="omit").params.values()))
    yield Case("fit, Normal, a list of 1e6 floats and None", "SciPy", 2, ours, Contender(by_scipy))
    rows, model = list(map(tuple, rng.normal(size=(10**5, 8)).tolist())), lk.MultivariateNormal()
    ours = Contender(lambda: lk.fit(model, rows).params["cov"])
    peer = Contender(lambda: stats.multivariate_normal.fit(rows)[1], uses_blas=True)
    yield Case("fit, MultivariateNormal, 1e5 tuples of 8", "SciPy", 2, ours, peer)


def columns() -> Iterator[Case]:
    rng = np.random.default_rng(53)
    for rows, width in ((20_000, 200), (500, 3000)):
        y = np.arange(rows) % 10
        X = rng.normal(size=(rows, width)) + rng.normal(size=(10, width))[y]
        yield naive(f"n={rows:,}, d={width}, 10 classes", X, y)
        blanked = X * (rng.random((10, width)) > 0.3)[y]
        yield naive(f"n={rows:,}, d={width}, with constant columns, regularized", blanked, y, regularize=True)
        ours, theirs = (
            lk.fit_classifier(lk.Independent(lk.Normal()), X, y),
            naive_bayes.GaussianNB().fit(X, y),
        )
        contenders = (Contender(partial(own.predict, X[:1])) for own in (ours, theirs))
        yield Case(f"naive Bayes, predict, one row of {width}", "scikit-learn", 2, *contenders)
        flags = (X > 0).astype(float)
        fits = (
            partial(lk.fit_classifier, lk.Independent(lk.Bernoulli()), flags, y),
            partial(naive_bayes.BernoulliNB().fit, flags, y),
        )
        contenders = (
            Contender(fit, lambda own, new=flags[:50]: own.predict_proba(new), uses_blas=True) for fit in fits
        )
        yield Case(f"Bernoulli naive Bayes, fit, n={rows:,}, d={width}", "scikit-learn", 2, *contenders)
    for width in (5, 300):
        mean, cov, row = np.zeros(width), np.eye(width) + 1, rng.normal(size=width)
        dists = lk.MultivariateNormal(mean, cov), stats.multivariate_normal(mean, cov)
        contenders = (Contender(partial(own.logpdf, row)) for own in dists)
        yield Case(f"logpdf, MultivariateNormal, one row of {width}", "SciPy", 2, *contenders)


def cases() -> Iterator[Case]:
    for part in (labels, objects, columns):
        yield from part()
