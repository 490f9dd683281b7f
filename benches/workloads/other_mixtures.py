"""EM iterations on mixtures that are not Gaussian."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from pomegranate import distributions
from pomegranate.gmm import GeneralMixtureModel

import likeliest as lk
from harness import Case, Contender

K = 4


def pomegranate_step(parts: Callable[[], list[Any]], x: torch.Tensor) -> np.ndarray:
    mixture = GeneralMixtureModel(parts(), priors=torch.full((K,), 1 / K, dtype=torch.float64))
    mixture.summarize(x)
    mixture.from_summaries()
    return mixture.priors.numpy()


def cases() -> Iterator[Case]:
    rng = np.random.default_rng(8)
    families: list[tuple[Any, Any, Any, int, int]] = [
        (lk.Poisson, lk.Poisson, distributions.Poisson, 10**6, 1),
        (lk.Poisson, lk.Poisson, distributions.Poisson, 10**5, 10),
        (lk.Exponential, lambda rate: lk.Exponential(rate=rate), distributions.Exponential, 10**6, 1),
        (
            lk.Gamma,
            lambda shape: lk.Gamma(shape, rate=1),
            lambda shapes: distributions.Gamma(shapes, torch.ones_like(shapes)),
            10**6,
            1,
        ),
        (lk.Bernoulli, lk.Bernoulli, distributions.Bernoulli, 10**5, 30),
    ]
    for family, known, theirs, rows, d in families:
        values = rng.uniform(0.1, 0.9, (K, d)) * (1 if family is lk.Bernoulli else 20)
        parts = [
            known(own[0]) if d == 1 else lk.Independent(dict(enumerate(map(known, own)))) for own in values
        ]
        start = lk.Mixture(parts, weights=np.full(K, 1 / K))
        x = start.sample(rows, rng=9).astype(float)
        model = lk.Mixture(family() if d == 1 else lk.Independent(family()), k=K)
        # pomegranate's Exponential takes scales.
        given = 1 / values if family is lk.Exponential else values

        def their_parts(theirs: Any = theirs, given: np.ndarray = given) -> list[Any]:
            return [theirs(torch.tensor(own)) for own in given]

        ours = Contender(partial(lk.em_step, model, x, start), lambda result: result[0].weights)
        peer = Contender(
            partial(pomegranate_step, their_parts, torch.tensor(x.reshape(rows, d))), uses_blas=True
        )
        name = f"EM iteration, {family.__name__}, n=1e{len(str(rows)) - 1}, d={d}, k={K}"
        yield Case(name, "pomegranate", 10, ours, peer, partial(np.allclose, rtol=1e-5))
