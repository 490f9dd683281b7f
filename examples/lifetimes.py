"""By when have a tenth of the fans failed? Only 12 of 70 have, so a prior on the Weibull shape matters."""

from pathlib import Path

import numpy as np

import likeliest as lk

hours, failed = np.loadtxt(Path(__file__).parent / "data" / "fans.csv", delimiter=",", unpack=True)
lifetimes = lk.Censored.right(hours, observed=failed)

# Suppose that similar fans wear out, with shapes from about 1 to 2.2. The prior is an illustration.
model = lk.Weibull(shape=lk.LogNormal(np.log(1.5), 0.2))

for name, fit in (("MLE", lk.fit(model.without_priors(), lifetimes)), ("MAP", lk.fit(model, lifetimes))):
    low, high = fit.interval("shape")
    print(f"{name} shape: {fit.params['shape']:.2f} ({low:.2f} to {high:.2f})")
    low, high = fit.interval(lambda d: d.ppf(0.1))
    print(f"{name} hours until a tenth fail: {fit.dist.ppf(0.1):.0f} ({low:.0f} to {high:.0f})\n")

# Do the data alone show wear, or would a constant rate of failure do?
print(lk.likelihood_ratio_test(lk.fit(lk.Exponential(), lifetimes), lk.fit(lk.Weibull(), lifetimes)))
