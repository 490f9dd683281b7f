"""How bad is a bad day on the DAX? Three models of its daily log returns, and the 1% quantile of each."""

from pathlib import Path

import numpy as np

import likeliest as lk

prices = np.loadtxt(Path(__file__).parent / "data" / "dax.csv")
returns = np.diff(np.log(prices))

for model in (lk.Normal(), lk.StudentT(), lk.Mixture(lk.Normal(), k=2)):
    fit = lk.fit(model, returns)
    print(fit.summary())
    print(f"1% quantile: {fit.dist.ppf(0.01):.2%}\n")
