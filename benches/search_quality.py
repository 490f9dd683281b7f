"""How often the default search for a mixture on many rows ends below a better optimum."""

from collections.abc import Iterator

import numpy as np

import likeliest as lk

SAMPLES = 200


def drawn(rng: np.random.Generator, k: int, d: int, rows: int) -> tuple[lk.Mixture, np.ndarray]:
    centres = rng.choice([3, 5, 8, 14]) * rng.normal(size=(k, d)) / np.sqrt(d)
    roots = np.eye(d) * np.exp(0.35 * rng.normal(size=(k, 1, 1))) + 0.25 * rng.normal(size=(k, d, d))
    parts = [lk.MultivariateNormal(centre, root @ root.T) for centre, root in zip(centres, roots)]
    truth = lk.Mixture(parts, weights=rng.dirichlet(np.full(k, rng.choice([0.7, 5]))))
    return truth, truth.sample(rows, rng)


def shortfalls(missing: int) -> Iterator[float]:
    """With all the components, beside EM from the truth; with some missing, beside a long search."""
    for seed in range(SAMPLES):
        rng = np.random.default_rng(seed)
        k = int(rng.integers(2, 7))
        truth, x = drawn(rng, k + missing, int(rng.integers(1, 7)), 10**5)
        model = lk.Mixture(lk.MultivariateNormal(), k=k)
        best = lk.fit(model, x, n_starts=500, rng=1) if missing else lk.fit(model, x, start=truth)
        yield best.loglik - lk.fit(model, x).loglik


if __name__ == "__main__":
    for label, missing in ("as many components as clusters", 0), ("three components too few", 3):
        gaps = np.fromiter(shortfalls(missing), float)
        print(f"{label}: of {SAMPLES}, {np.sum(gaps > 5)} short by over 5, and at worst by {gaps.max():.0f}")
