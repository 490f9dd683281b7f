"""Cluster penguins from their island and four measurements, a fifth of which are missing.

Needs pandas and scikit-learn.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score

import likeliest as lk

penguins = pd.read_csv(Path(__file__).parent / "data" / "penguins.csv", comment="#")
sizes = ["bill_length_mm", "bill_depth_mm", "flipper_length_mm", "body_mass_g"]
penguins[sizes] = penguins[sizes].mask(np.random.default_rng(0).random((len(penguins), 4)) < 0.2)

component = lk.Independent({tuple(sizes): lk.MultivariateNormal(), "island": lk.Categorical()})
model = lk.Mixture(component, k=3)

for name, table in [("marginalised", penguins), ("mean-imputed", penguins.fillna(penguins[sizes].mean()))]:
    clusters = lk.fit(model, table, nan_policy="omit").dist.predict(table)
    print(f"{name}: adjusted Rand index {adjusted_rand_score(penguins['species'], clusters):.2f}")
