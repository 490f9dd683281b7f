"""The River Nidd's 100-year flood from 35 annual maxima. A Wald interval hides how large it could be."""

from pathlib import Path

import numpy as np

import likeliest as lk

maxima = np.loadtxt(Path(__file__).parent / "data" / "nidd.csv")

fit = lk.fit(lk.GEV(), maxima)
print(fit.summary(), fit.gof(), sep="\n\n", end="\n\n")

print(f"100-year flood: {fit.dist.ppf(0.99):.1f} cubic metres a second")
for method in ("profile", "wald"):
    low, high = fit.interval(lambda d: d.ppf(0.99), method=method)
    print(f"95% {method} interval: {low:.1f} to {high:.1f}")
print(f"largest on record: {maxima.max():.1f}")
