"""Simulates how often 95% intervals cover the truth, and rewrites the table in docs/coverage.md."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import likeliest as lk

PAGE = Path(__file__).parent.parent / "docs" / "coverage.md"
MARKER = "<!-- benches/interval_coverage.py writes everything below. -->"
SAMPLES = 1000
FUNCTIONS: dict[str, Callable[[Any], float]] = {
    "99% quantile": lambda d: d.ppf(0.99),
    "5% tail mean": lambda d: d.tail_mean(0.05),
}
TWO_NORMALS = lk.Mixture([lk.Normal(0, 1), lk.Normal(4, 1)], weights=[0.6, 0.4])

#: The model, the truth, the rows, the value at which they are censored, and the targets.
STUDIES: list[tuple[Any, Any, int, float, list[str]]] = [
    (lk.Normal(), lk.Normal(1, 2), 100, np.inf, ["mu", "sigma", "5% tail mean"]),
    (lk.Laplace(), lk.Laplace(1, 2), 100, np.inf, ["loc", "scale"]),
    (lk.StudentT(), lk.StudentT(4, 1, 2), 200, np.inf, ["df", "loc", "scale"]),
    (lk.Gamma(), lk.Gamma(2, rate=3), 100, np.inf, ["shape", "rate"]),
    (lk.Beta(), lk.Beta(2, 5), 100, np.inf, ["a"]),
    (lk.Weibull(), lk.Weibull(shape=1.5, scale=10), 100, 9, ["shape", "scale"]),
    (lk.GEV(), lk.GEV(loc=100, scale=30, xi=0.2), 100, np.inf, ["xi", "99% quantile"]),
    (lk.GeneralizedPareto(), lk.GeneralizedPareto(scale=2, xi=0.2), 200, np.inf, ["xi"]),
    (lk.VonMises(), lk.VonMises(1, 2), 100, np.inf, ["mu", "kappa"]),
    (lk.Bernoulli(), lk.Bernoulli(0.2), 100, np.inf, ["p"]),
    (lk.NegativeBinomial(), lk.NegativeBinomial(mean=5, size=3), 100, np.inf, ["mean", "size"]),
    (lk.Mixture(lk.Normal(), k=2), TWO_NORMALS, 400, np.inf, ["1.mu"]),
]


def main() -> None:
    lines = ["| Truth | Rows | Target | Profile | Wald |", "|---|---|---|---|---|"]
    for model, truth, rows, limit, targets in STUDIES:
        samples = truth.sample((SAMPLES, rows), rng=0)
        fits = [
            lk.fit(
                model, x if limit == np.inf else lk.Censored.right(np.minimum(x, limit), censored=x > limit)
            )
            for x in samples
        ]
        for name in targets:
            target = FUNCTIONS.get(name, name)
            value = target(truth) if callable(target) else truth.params[name]
            ends = [
                np.array([fit.interval(target, method=method) for fit in fits])
                for method in ("profile", "wald")
            ]
            shares = " | ".join(
                f"{np.mean((each[:, 0] <= value) & (value <= each[:, 1])):.1%}" for each in ends
            )
            lines.append(
                f"| `{truth}` | {rows}{'' if limit == np.inf else f', censored at {limit}'} | {name} | "
                f"{shares} |"
            )
            print(lines[-1], flush=True)
    PAGE.write_text("\n".join([PAGE.read_text().split(MARKER)[0] + MARKER, "", *lines, ""]))


if __name__ == "__main__":
    main()
