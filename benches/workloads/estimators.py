"""The scikit-learn estimators, beside scikit-learn's own."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from sklearn import linear_model, mixture, naive_bayes

import likeliest as lk
import likeliest.sklearn as ours
from harness import Case, Contender

#: Our estimator, the peer, and whether the target is a class.
PAIRS = [
    (ours.MAPRegressor, linear_model.LinearRegression, False),
    (partial(ours.MAPClassifier, lk.Normal(0, 1)), partial(linear_model.LogisticRegression, tol=1e-6), True),
    (ours.BayesClassifier, naive_bayes.GaussianNB, True),
    (partial(ours.GaussianMixture, 2), partial(mixture.GaussianMixture, 2, random_state=0), True),
]
#: scikit-learn's own defaults: one start, and a loose tolerance.
ONE_START = partial(ours.GaussianMixture, 2, n_init=1, tol=1e-3)


def cases() -> Iterator[Case]:
    for label, n in (("100", 100), ("1e4", 10**4), ("1e6", 10**6)):
        rng = np.random.default_rng(71)
        classes = rng.integers(2, size=n)
        X = rng.normal(size=(n, 7)) + classes[:, None] * rng.uniform(0.5, 2, 7)
        values = X @ rng.normal(size=7) + rng.normal(size=n)
        for make, peer, is_class in PAIRS:
            y, name = classes if is_class else values, type(make()).__name__

            def score(fitted, X=X[: 10**5], y=y[: 10**5]):
                return fitted.score(X, y)

            variants = [("", make, 1e-3)] + [(", one start", ONE_START, 0.05)] * (name == "GaussianMixture")
            for variant, own, slack in variants:
                yield Case(
                    f"{name}.fit, n={label}, 7 columns{variant}",
                    "scikit-learn",
                    2,
                    Contender(lambda own=own, X=X, y=y: own().fit(X, y), score),
                    Contender(lambda peer=peer, X=X, y=y: peer().fit(X, y), score, uses_blas=True),
                    lambda first, second, slack=slack: first > second - slack,
                )
            yield Case(
                f"{name}.predict, n={label}, 7 columns",
                "scikit-learn",
                2,
                Contender(partial(make().fit(X, y).predict, X), len),
                Contender(partial(peer().fit(X, y).predict, X), len, uses_blas=True),
            )
