"""Each product's sales per day, shrunk towards what all products sell.

    python examples/product_rates.py sales.parquet rates.parquet

The input has the columns ``product``, ``sold`` and ``days``, and any number of rows for each product. With no
paths, it is simulated.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

import likeliest as lk


def shrink(source, target):
    model = lk.Poisson(rate=lk.Gamma(), exposure="days")
    fits = lk.fit_groups(model, "sold", by="product", data=pl.read_parquet(source))
    rates = fits.to_frame()
    rates.write_parquet(target)
    print(f"Learned prior: {fits.priors['rate']}")
    for product, mean, low, high in (
        rates.select("product", "rate_mean", "rate_low", "rate_high").head().rows()
    ):
        print(f"{product}: {mean:.2f} a day (95% interval {low:.2f} to {high:.2f})")


def simulate(path):
    rng = np.random.default_rng(0)
    rates, products, days = rng.gamma(2, 0.5, 200), rng.integers(200, size=600), rng.integers(1, 8, 600)
    names = [f"sku-{product:03}" for product in products]
    sales = pl.DataFrame({"product": names, "sold": rng.poisson(rates[products] * days), "days": days})
    sales.write_parquet(path)


if __name__ == "__main__":
    if len(sys.argv) == 3:
        shrink(*sys.argv[1:])
    elif len(sys.argv) == 1:
        print("No paths were given, so the sales are simulated, with rates from Gamma(shape=2, rate=2).")
        with tempfile.TemporaryDirectory() as folder:
            simulate(Path(folder, "sales.parquet"))
            shrink(Path(folder, "sales.parquet"), Path(folder, "rates.parquet"))
    else:
        sys.exit(__doc__)
