"""Simulates how often the tests reject a true model at the 5% level, and rewrites the table in
docs/judging.md."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from scipy import stats

import likeliest as lk

PAGE = Path(__file__).parent.parent / "docs" / "judging.md"
MARKER = "<!-- benches/rejection_rates.py writes everything below. -->"
#: A p-value is 0.05 if the data are the most extreme of 20. The level is the same for any more resamples.
RESAMPLES, LEVEL = 19, 0.05
EXPOSURE = np.linspace(0.5, 5, 50)
APART = lk.Mixture([lk.Normal(0, 1), lk.Normal(5, 1)], weights=[0.6, 0.4])

#: The truth's name, the model, the truth, the rows and the samples.
FITS: list[tuple[str, Any, Any, int, int]] = [
    ("Normal", lk.Normal(), lk.Normal(1, 2), 50, 2000),
    ("Weibull, shape 1.5", lk.Weibull(), lk.Weibull(shape=1.5, scale=10), 50, 2000),
    ("StudentT, df 4", lk.StudentT(), lk.StudentT(4, 1, 2), 100, 2000),
    ("GEV, xi 0.2", lk.GEV(), lk.GEV(loc=0, scale=1, xi=0.2), 50, 2000),
    ("Pareto", lk.Pareto(), lk.Pareto(shape=3, scale=1), 50, 2000),
    ("Poisson, rate 3", lk.Poisson(), lk.Poisson(3), 50, 2000),
    ("Poisson with exposures", lk.Poisson(exposure=EXPOSURE), lk.Poisson(1, exposure=EXPOSURE), 50, 2000),
    ("NegativeBinomial, size 2", lk.NegativeBinomial(), lk.NegativeBinomial(mean=5, size=2), 50, 2000),
    ("two Normals", lk.Mixture(lk.Normal(), k=2), APART, 60, 300),
]
#: The test's name, the null and the larger model, the truth, the rows and the samples.
RATIOS: list[tuple[str, Any, Any, Any, int, int]] = [
    ("Poisson in NegativeBinomial", lk.Poisson(), lk.NegativeBinomial(), lk.Poisson(3), 50, 2000),
    ("Normal in StudentT", lk.Normal(), lk.StudentT(), lk.Normal(1, 2), 50, 2000),
    ("one Normal in two", lk.Normal(), lk.Mixture(lk.Normal(), k=2), lk.Normal(1, 2), 30, 200),
]


def of_fit(model: Any, x: np.ndarray, seed: int) -> list[float]:
    result = lk.fit(model, x).gof(RESAMPLES, seed)
    is_plain = not isinstance(model, lk.Poisson | lk.NegativeBinomial)
    tabled = stats.kstwo.sf(result.statistics["ks"], len(x)) if is_plain else np.nan
    return [result.pvalues["ad"], result.pvalues["ks"], tabled]


def of_ratio(models: list[Any], x: np.ndarray, seed: int) -> list[float]:
    test = lk.likelihood_ratio_test(*(lk.fit(model, x) for model in models), n_resamples=RESAMPLES, rng=seed)
    return [test.pvalue, stats.chi2.sf(test.statistic, test.df)]


def row(name: str, test: Callable[..., list[float]], model: Any, truth: Any, rows: int, samples: int) -> str:
    pvalues = []
    for seed, x in enumerate(truth.sample((samples, rows), rng=0), start=1):
        with contextlib.suppress(lk.NoEstimateError):
            pvalues.append(test(model, x, seed))
    rates = ["" if np.isnan(own).all() else f"{np.mean(own <= LEVEL):.1%}" for own in np.transpose(pvalues)]
    chance = 2 * np.sqrt(LEVEL * (1 - LEVEL) / len(pvalues))
    return f"| {name} | {rows} | {len(pvalues):,} | ±{100 * chance:.1f} | {' | '.join(rates)} |"


def lines() -> Iterator[str]:
    yield "| Truth | Rows | Samples | Chance | Anderson-Darling | Kolmogorov-Smirnov | KS by its table |"
    yield "|---" * 7 + "|"
    for name, *study in FITS:
        yield row(name, of_fit, *study)
    yield "\n| Likelihood ratio | Rows | Samples | Chance | Bootstrap | Chi-squared rule |"
    yield "|---" * 6 + "|"
    for name, null, full, *study in RATIOS:
        yield row(name, of_ratio, [null, full], *study)


def main() -> None:
    written = []
    for line in lines():
        print(line, flush=True)
        written.append(line)
    PAGE.write_text("\n".join([PAGE.read_text("utf-8").split(MARKER)[0] + MARKER, "", *written, ""]), "utf-8")


if __name__ == "__main__":
    main()
