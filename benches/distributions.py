"""Every distribution's methods, beside SciPy's or PyTorch's."""

import functools
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch

import likeliest as lk
from harness import best_time
from interfaces import INPUTS, SIZES, shown
from workloads.methods import PAIRS

METHODS = ("logpdf", "pdf", "cdf", "sf", "logcdf", "logsf", "ppf", "isf")
#: A peer is timed on as many rows as take this long, and scaled.
PEER_SECONDS = 0.01
#: PyTorch's family, and its arguments from our parameters.
TORCH: dict[str, tuple[Any, Callable[..., tuple[Any, ...]]]] = {
    "Normal": (torch.distributions.Normal, lambda mu, sigma: (mu, sigma)),
    "Laplace": (torch.distributions.Laplace, lambda loc, scale: (loc, scale)),
    "Cauchy": (torch.distributions.Cauchy, lambda loc, scale: (loc, scale)),
    "Gumbel": (torch.distributions.Gumbel, lambda loc, scale: (loc, scale)),
    "Exponential": (torch.distributions.Exponential, lambda scale: (1 / scale,)),
    "Gamma": (torch.distributions.Gamma, lambda shape, scale: (shape, 1 / scale)),
    "InverseGamma": (torch.distributions.InverseGamma, lambda shape, scale: (shape, scale)),
    "LogNormal": (torch.distributions.LogNormal, lambda mu, sigma: (mu, sigma)),
    "Pareto": (torch.distributions.Pareto, lambda shape, scale: (scale, shape)),
    "Beta": (torch.distributions.Beta, lambda a, b: (a, b)),
    "Bernoulli": (torch.distributions.Bernoulli, lambda p: (p,)),
    "Geometric": (torch.distributions.Geometric, lambda p: (p,)),
    "Poisson": (torch.distributions.Poisson, lambda rate: (rate,)),
}


def quickly(run: Callable[[], Any]) -> float:
    return best_time(run, 0.002)[0]


def worst(found: dict[str, float]) -> str:
    name = min(found, key=found.__getitem__)
    return f"{name} {shown(found[name])}"


def scaled(method: Callable[[Any], Any], values: np.ndarray) -> float:
    count = min(10, len(values))
    while (seconds := quickly(partial(method, values[:count]))) < PEER_SECONDS and count < len(values):
        count *= 10
    return seconds * len(values) / count


def of_rows() -> Iterator[tuple[str, ...]]:
    """Each method on an array, and the fastest of them, on which reading weighs most, on each other input."""
    warnings.simplefilter("ignore")
    yield "The worst method on an array; the worst input", *(f"n={label}" for label in SIZES)
    for ours, theirs in PAIRS:
        x, shares, cells = ours.sample(10**7, rng=51), np.random.default_rng(52).random(10**7), []
        for count in SIZES.values():
            timed, ratios = {}, {}
            for name in METHODS:
                values = (shares if name in ("ppf", "isf") else x)[:count]
                peer = getattr(theirs, name, None) or getattr(theirs, name.replace("pdf", "pmf"))
                timed[name] = scaled(peer, values), values
                ratios[name] = timed[name][0] / quickly(partial(getattr(ours, name), values))
            name = min(timed, key=lambda name: timed[name][0])
            (seconds, values), inputs = timed[name], {}
            for kind in INPUTS.keys() - {"array", "chunks"} - ({"list"} if count > 10**6 else set()):
                held = INPUTS[kind](values)
                peer_seconds = seconds + quickly(partial(np.asarray, held))
                inputs[kind] = peer_seconds / quickly(partial(getattr(ours, name), held))
            cells.append(f"{worst(ratios)}; {worst(inputs)}")
        yield type(ours).__name__, *cells


def spread(value: Any, count: int, rng: np.random.Generator) -> Any:
    return value * rng.uniform(0.9, 1.1, count) if count > 1 and type(value) is float else value


def parameters(dist: Any, count: int, seed: int) -> dict[str, Any]:
    rng = np.random.default_rng(seed)
    return {name: value if name == "n" else spread(value, count, rng) for name, value in dist.params.items()}


def moment_ratios(ours: Any, theirs: Any, count: int) -> dict[str, float]:
    """SciPy's parameters differ from ours, so each side's are spread about the same distribution."""
    spread_over = functools.cache(lambda count: type(ours)(**parameters(ours, count, 53)))
    rng = np.random.default_rng(53)
    is_count = "n" in ours.params
    args = [
        value if is_count and place == 0 else spread(float(value), count, rng)
        for place, value in enumerate(theirs.args)
    ]
    keywords = {name: spread(float(value), count, rng) for name, value in theirs.kwds.items()}

    def peer_time(name: str) -> float:
        def run(rows: np.ndarray) -> Any:
            own = (value[: len(rows)] if np.ndim(value) else value for value in (*args, *keywords.values()))
            (*positional,) = (next(own) for _ in args)
            return getattr(theirs.dist, name)(*positional, **dict(zip(keywords, own)))

        return scaled(run, np.empty(count))

    def own_time(name: str) -> float:
        def run(rows: np.ndarray) -> Any:
            return getattr(spread_over(len(rows)), name)()

        return scaled(run, np.empty(count))

    return {name: peer_time(name) / own_time(name) for name in ("mean", "var", "entropy")}


def divergence_ratio(dist: Any, count: int) -> float:
    family, arguments = TORCH[type(dist).__name__]
    pair = [parameters(dist, max(count, 2), seed) for seed in (54, 55)]
    pair = pair if count > 1 else [{name: float(value[0]) for name, value in own.items()} for own in pair]
    peers = [family(*(torch.tensor(v, dtype=torch.float64) for v in arguments(**own))) for own in pair]
    ours = partial(lk.kl_divergence, *(type(dist)(**own) for own in pair))
    peer = partial(torch.distributions.kl_divergence, *peers)
    if not np.allclose(ours(), peer(), rtol=1e-6, atol=1e-12):
        raise SystemExit(f"the divergences of {dist} disagree")
    seconds = quickly(peer)
    # Idle OpenMP workers spin for a while, and would be charged to us.
    time.sleep(0.03)
    return seconds / quickly(ours)


def of_parameters() -> Iterator[tuple[str, ...]]:
    warnings.simplefilter("ignore")
    counts = {"1": 1, "100": 100, "1e5": 10**5}
    yield "The worst moment; the divergence", *(f"{label} distributions" for label in counts), "tail_mean"
    for ours, theirs in PAIRS:
        cells = []
        for count in counts.values():
            cells.append(worst(moment_ratios(ours, theirs, count)))
            if type(ours).__name__ in TORCH:
                cells[-1] += f"; {shown(divergence_ratio(ours, count))}"
        shortfall = partial(theirs.expect, lambda x: x, ub=theirs.ppf(0.05), conditional=True)
        yield type(ours).__name__, *cells, shown(quickly(shortfall) / quickly(partial(ours.tail_mean, 0.05)))
