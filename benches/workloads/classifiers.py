"""Bayes classifiers."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from sklearn import discriminant_analysis, naive_bayes

import likeliest as lk
from harness import Case, Contender

#: The model, what its classes share, the peer, and the target on the large problem.
MODELS = {
    "naive Bayes": (
        lambda: lk.Independent(lk.Normal()),
        (),
        partial(naive_bayes.GaussianNB, var_smoothing=0),
        10,
    ),
    "QDA": (
        lk.MultivariateNormal,
        (),
        partial(discriminant_analysis.QuadraticDiscriminantAnalysis, solver="eigen"),
        10,
    ),
    "LDA": (
        lk.MultivariateNormal,
        ("cov",),
        partial(discriminant_analysis.LinearDiscriminantAnalysis, solver="lsqr"),
        2,
    ),
}


def cases() -> Iterator[Case]:
    for label, n, d, classes in [
        ("n=1e6, d=16, 5 classes", 10**6, 16, 5),
        ("n=150, d=4, 3 classes", 150, 4, 3),
    ]:
        rng = np.random.default_rng(31)
        y = rng.integers(classes, size=n)
        X = rng.normal(size=(n, d)) + 0.5 * rng.normal(size=(classes, d))[y]
        for name, (model, tied, peer, target) in MODELS.items():

            def ours(model=model, tied=tied, X=X, y=y):
                return lk.fit_classifier(model(), X, y, tied=tied)

            def theirs(peer=peer, X=X, y=y):
                return peer().fit(X, y)

            def answer(classifier, X=X):
                return classifier.predict_proba(X[:1000])

            agree, target = partial(np.allclose, atol=20 / n), target if n > 1000 else 2
            yield Case(
                f"{name}, fit, {label}",
                "scikit-learn",
                target,
                Contender(ours, answer),
                Contender(theirs, answer, uses_blas=True),
                agree,
            )
            predictions = (
                Contender(partial(ours().predict_proba, X)),
                Contender(partial(theirs().predict_proba, X), uses_blas=True),
            )
            yield Case(f"{name}, predict_proba, {label}", "scikit-learn", target, *predictions, agree)
