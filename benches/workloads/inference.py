"""Intervals, tests and comparisons, each with the fits that it needs."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import statsmodels.api as sm
from scipy import optimize, stats

import likeliest as lk
from harness import Case, Contender

SIZES = {"100": 100, "1e4": 10**4, "1e6": 10**6}
DROP = stats.chi2.ppf(0.95, 1) / 2
#: Our family, and SciPy's with the parameters to fix.
RIVALS = [
    (lk.Normal(), stats.norm, {}),
    (lk.Gamma(), stats.gamma, {"floc": 0}),
    (lk.LogNormal(), stats.lognorm, {"floc": 0}),
    (lk.Exponential(), stats.expon, {"floc": 0}),
    (lk.Gumbel(), stats.gumbel_r, {}),
]


def ends(profile: Callable[[float], float], best: float, spread: float) -> list[float]:
    level = profile(best) - DROP
    return [
        optimize.brentq(lambda at: profile(at) - level, best, best * np.exp(side * spread), rtol=1e-8)
        for side in (-1, 1)
    ]


def shape_profile(x: np.ndarray) -> list[float]:
    def profile(shape: float) -> float:
        return -stats.gamma.nnlf(stats.gamma.fit(x, f0=shape, floc=0), x)

    return ends(profile, stats.gamma.fit(x, floc=0)[0], 6 / len(x) ** 0.5)


def quantile_profile(x: np.ndarray) -> list[float]:
    """The scale is written in terms of the shape and the quantile, as one would by hand."""
    shape, _, scale = stats.gamma.fit(x, floc=0)
    spread = 8 / len(x) ** 0.5

    def profile(quantile: float) -> float:
        def loss(log: float) -> float:
            return stats.gamma.nnlf((np.exp(log), 0, quantile / stats.gamma.ppf(0.99, np.exp(log))), x)

        return -optimize.minimize_scalar(loss, np.log(shape) + np.array([0, spread / 8]), tol=1e-5).fun

    return ends(profile, stats.gamma.ppf(0.99, shape, scale=scale), spread)


def criteria(x: np.ndarray) -> list[float]:
    return sorted(
        2 * family.nnlf(family.fit(x, **fixed), x) + np.log(len(x)) * (family.numargs + 2 - len(fixed))
        for _, family, fixed in RIVALS
    )


def held_out(x: np.ndarray) -> list[float]:
    folds = np.arange(len(x)) % 5
    return sorted(
        2 * sum(family.nnlf(family.fit(x[folds != fold], **fixed), x[folds == fold]) for fold in range(5))
        for _, family, fixed in RIVALS
    )


def ratio_test(x: np.ndarray) -> float:
    null, full = (family.nnlf(family.fit(x, floc=0), x) for family in (stats.expon, stats.gamma))
    return (2 * (null - full), stats.chi2.sf(2 * (null - full), 1))[0]


def of_samples(x: np.ndarray) -> Iterator[tuple[Any, ...]]:
    fit, models = partial(lk.fit, lk.Gamma(), x), [model for model, *_ in RIVALS]
    yield "profile interval, Gamma's shape", lambda: fit().interval("shape"), shape_profile, 1e-6
    yield (
        "profile interval, a quantile",
        lambda: fit().interval(lambda d: d.ppf(0.99)),
        quantile_profile,
        1e-5,
    )
    yield "compare, 5 families", lambda: list(lk.compare(models, x).scores.values()), criteria, 1e-6
    yield (
        "compare by cv, 5 families",
        lambda: list(lk.compare(models, x, "cv").scores.values()),
        held_out,
        0.05,
    )
    yield (
        "likelihood ratio",
        lambda: lk.likelihood_ratio_test(lk.fit(lk.Exponential(), x), fit()).statistic,
        ratio_test,
        1e-6,
    )


def of_regressions(rows: int) -> Iterator[tuple[Any, ...]]:
    rng = np.random.default_rng(62)
    X = rng.normal(size=(rows, 6))
    eta, full = X @ rng.normal(size=6) / 3, sm.add_constant(X, prepend=False)
    for name, model, peer, y in [
        ("least squares", lk.Normal(lk.Linear()), sm.OLS, eta + rng.normal(size=rows)),
        ("logistic", lk.Bernoulli(lk.Linear()), sm.Logit, (eta + rng.logistic(size=rows) > 0) * 1.0),
    ]:
        fit, slot = partial(lk.fit, model, y, data=X), next(iter(model._slots))

        def fitted(peer: Any = peer, y: Any = y) -> Any:
            return peer(y, full).fit(disp=0)

        yield (
            f"Wald intervals, {name}",
            lambda fit=fit, slot=slot: np.transpose(fit().interval(f"{slot}.coef", method="wald")),
            lambda fitted=fitted: fitted().conf_int()[:6],
            partial(np.allclose, atol=2 / rows**1.5 * 10),
        )
        yield (
            f"summary, {name}",
            lambda fit=fit: fit().summary(),
            lambda fitted=fitted: str(fitted().summary()),
            lambda ours, theirs: str(rows) in theirs and "coef" in ours,
        )


def cases() -> Iterator[Case]:
    warnings.filterwarnings("ignore", module="statsmodels")
    for label, rows in SIZES.items():
        x = lk.Gamma(3.1, scale=0.7).sample(rows, rng=61)
        for name, ours, peer, tolerance in of_samples(x):
            agree = partial(np.allclose, rtol=tolerance)
            yield Case(f"{name}, n={label}", "SciPy", 2, Contender(ours), Contender(partial(peer, x)), agree)
        for name, ours, peer, agree in of_regressions(rows):
            contenders = Contender(ours), Contender(peer, uses_blas=True)
            yield Case(f"{name}, n={label}", "statsmodels", 2, *contenders, agree)
