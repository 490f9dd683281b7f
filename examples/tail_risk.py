"""The DAX's worst day in a hundred: the 1% quantile and expected shortfall of its returns, with intervals."""

from pathlib import Path

import numpy as np

import likeliest as lk

prices = np.loadtxt(Path(__file__).parent / "data" / "dax.csv")
returns = np.diff(np.log(prices))

models = {"normal": lk.Normal(), "Student's t": lk.StudentT(), "two normals": lk.Mixture(lk.Normal(), k=2)}
table = lk.compare(models, returns)
print(table, end="\n\n")

risks = {"quantile": lambda d: d.ppf(0.01), "expected shortfall": lambda d: d.tail_mean(0.01)}
for name in ("normal", "Student's t"):
    fit = table.fits[name]
    for title, risk in risks.items():
        low, high = fit.interval(risk)
        print(f"{name}, 1% {title}: {risk(fit.dist):.2%} ({low:.2%} to {high:.2%})")

worst = np.sort(returns)[: round(len(returns) / 100)]
print(f"the worst 1% of days: below {worst[-1]:.2%}, and {worst.mean():.2%} on average")
print("The intervals treat days as independent. Volatility comes in spells, so they are too narrow.")
