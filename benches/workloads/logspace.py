"""logsumexp and softmax."""

from collections.abc import Iterator
from functools import partial

import jax
import numpy as np
import scipy.special

import likeliest as lk
from harness import Case, Contender

jax.config.update("jax_enable_x64", True)


def by_hand(a: np.ndarray, axis: int | None = None) -> np.ndarray:
    top = a.max(axis)
    return top + np.log(np.exp(a - top).sum(axis))


def jitted(a: np.ndarray, axis: int | None) -> Contender:
    function, own = jax.jit(partial(jax.nn.logsumexp, axis=axis)), jax.numpy.asarray(a)
    function(own).block_until_ready()
    return Contender(lambda: function(own).block_until_ready())


def cases() -> Iterator[Case]:
    rng = np.random.default_rng(0)
    for label, shape, axis, peer, target in [
        ("100", 100, None, "NumPy", 3),
        ("1e7", 10**7, None, "JAX", 2),
        ("(1e6, 8), axis 1", (10**6, 8), 1, "JAX", 2),
        ("(1000, 1e4), axis 1", (1000, 10**4), 1, "JAX", 2),
        ("(1000, 1e4), axis 0", (1000, 10**4), 0, "NumPy", 5),
        ("(30011, 37), axis 1", (30011, 37), 1, "JAX", 2),
        ("(500009, 3), axis 0", (500009, 3), 0, "JAX", 2),
    ]:
        a = 5 * rng.normal(size=shape)
        ours = Contender(partial(lk.logsumexp, a, axis))
        yield Case(
            f"logsumexp, {label}",
            peer,
            target,
            ours,
            jitted(a, axis) if peer == "JAX" else Contender(partial(by_hand, a, axis)),
        )
    for label, shape, axis in [("100", 100, None), ("(1e5, 10), axis 1", (10**5, 10), 1)]:
        a = 5 * rng.normal(size=shape)
        yield Case(
            f"softmax, {label}",
            "SciPy",
            2,
            Contender(partial(lk.softmax, a, axis)),
            Contender(partial(scipy.special.softmax, a, axis)),
        )
