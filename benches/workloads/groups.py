"""Many small fits."""

import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
from scipy import optimize, stats

import likeliest as lk
from harness import Case, Contender, close

#: The truth, SciPy's family with the parameters to fix, the target, and the groups that SciPy is timed on.
LOOPS: list[tuple[Any, Any, dict[str, float], float, int]] = [
    (lk.Gamma(2.5, rate=2), stats.gamma, {"floc": 0}, 100, 2000),
    (lk.Weibull(shape=1.7, scale=3), stats.weibull_min, {"floc": 0}, 5000, 200),
    (lk.StudentT(4, 1, 2), stats.t, {}, 5000, 40),
    (lk.Normal(1, 2), stats.norm, {}, 2, 2000),
    (lk.Logistic(1, 2), stats.logistic, {}, 2, 200),
    (lk.Laplace(1, 2), stats.laplace, {}, 2, 2000),
    (lk.GEV(loc=1, scale=2, xi=0.2), stats.genextreme, {}, 2, 40),
]
GROUPS = 10_000


def quietly(*arguments: Any, **options: Any) -> lk.GroupFits:
    with warnings.catch_warnings(action="ignore", category=lk.GroupWarning):
        return lk.fit_groups(*arguments, **options)


def loops() -> Iterator[Case]:
    for truth, family, fixed, target, count in LOOPS:
        x = truth.sample((GROUPS, 50), rng=11)
        peer = Contender(
            lambda family=family, x=x[:count], fixed=fixed: [family.fit(row, **fixed) for row in x],
            lambda thetas, family=family, x=x: [family.logpdf(row, *t).sum() for row, t in zip(x, thetas)],
            units=count / GROUPS,
        )
        order = np.random.default_rng(0).permutation(x.size)
        forms = {"along an axis": (x, {"axis": 1})}
        if target > 2:
            forms["by shuffled keys"] = (x.ravel()[order], {"by": order // 50})
        for label, (values, options) in forms.items():
            yield Case(
                f"10,000 groups of 50, {type(truth).__name__}, {label}",
                f"SciPy loop, scaled from {count:,} groups",
                target,
                Contender(partial(quietly, type(truth)(), values, **options), lambda fits: fits.loglik),
                peer,
                lambda ours, theirs: np.all(ours[: len(theirs)] >= np.array(theirs) - 1e-8),
            )


def frames() -> Iterator[Case]:
    rng = np.random.default_rng(12)
    ids = rng.permutation(np.repeat(np.arange(10**6), 5))
    polars = pl.DataFrame({"sku": ids, "x": rng.normal(size=len(ids))}).with_columns(
        sku=pl.format("sku-{}", "sku")
    )
    pandas: pd.DataFrame = polars.to_pandas()
    for name, frame, peer in [
        (
            "Polars",
            polars,
            Contender(
                lambda: polars.group_by("sku").agg(pl.col("x").mean()), lambda means: means.sort("sku")["x"]
            ),
        ),
        ("pandas", pandas, Contender(lambda: pandas.groupby("sku")["x"].mean())),
    ]:
        ours = Contender(
            partial(lk.fit_groups, lk.Normal(), "x", by="sku", data=frame), lambda fits: fits.params["mu"]
        )
        yield Case(
            "1e6 groups of 5, Normal, by shuffled strings",
            f"{name}' own group-by mean",
            0.5,
            ours,
            peer,
            close,
        )


def priors() -> Iterator[Case]:
    for label, count in (("100", 100), ("1e5", 10**5)):
        rng = np.random.default_rng(13)
        n = rng.integers(5, 200, count)
        hits = rng.binomial(n, rng.beta(3, 12, count))

        def by_scipy(hits: Any = hits, n: Any = n) -> Any:
            return np.exp(
                optimize.minimize(
                    lambda t: -stats.betabinom.logpmf(hits, n, *np.exp(t)).mean(), [0, 0], tol=1e-7
                ).x
            )

        ours = Contender(
            partial(lk.fit_groups, lk.Binomial(n, lk.Beta()), hits, by=np.arange(count)),
            lambda fits: list(fits.priors["p"].params.values()),
        )
        yield Case(
            f"empirical Bayes, Beta, {label} groups",
            "SciPy's minimize",
            2,
            ours,
            Contender(by_scipy),
            partial(np.allclose, rtol=1e-3),
        )


def bootstraps() -> Iterator[Case]:
    x = lk.Gamma(2.5, rate=2).sample(50, rng=14)
    yield Case(
        "bootstrap interval, 2,000 Gamma refits of 50 rows",
        "SciPy's bootstrap",
        2,
        Contender(lambda: lk.fit(lk.Gamma(), x).interval("shape", method="bootstrap")),
        Contender(
            lambda: (
                stats.bootstrap(
                    [x],
                    lambda rows: stats.gamma.fit(rows, floc=0)[0],
                    n_resamples=2000,
                    method="percentile",
                    rng=0,
                ).confidence_interval
            )
        ),
        partial(np.allclose, rtol=0.06),
    )


def cases() -> Iterator[Case]:
    for part in (loops, frames, priors, bootstraps):
        yield from part()
