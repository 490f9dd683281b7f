"""Tests of goodness of fit."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy import stats

import likeliest as lk
from harness import Case, Contender

RESAMPLES, PEER_RESAMPLES = 999, 49


def tested(model: lk.Model, x: np.ndarray) -> Any:
    return lk.fit(model, x).gof(RESAMPLES)


def cases() -> Iterator[Case]:
    for model, truth, family, known in [
        (lk.Weibull(), lk.Weibull(shape=1.5, scale=10), stats.weibull_min, {"loc": 0}),
        (lk.StudentT(), lk.StudentT(4, 1, 2), stats.t, {}),
    ]:
        x = truth.sample(200, rng=1)
        peer = partial(stats.goodness_of_fit, family, x, known_params=known, statistic="ad")
        yield Case(
            f"gof, {type(model).__name__}, 200 rows × {RESAMPLES} resamples",
            "SciPy",
            50,
            Contender(partial(tested, model, x), lambda result: result.statistic),
            # SciPy's time is that of its further resamples, scaled up to as many as ours.
            Contender(
                partial(peer, n_mc_samples=1 + PEER_RESAMPLES, rng=0),
                lambda result: result.statistic,
                setup=partial(peer, n_mc_samples=1, rng=0),
                units=PEER_RESAMPLES / RESAMPLES,
            ),
            # SciPy's optimiser stops about 1e-4 from the maximum.
            lambda ours, theirs: np.isclose(ours, theirs, rtol=1e-2),
        )
