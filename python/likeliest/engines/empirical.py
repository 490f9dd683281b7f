"""Empirical Bayes: a conjugate prior learned from all groups, and each group's posterior under it."""

import math
from typing import Any, NamedTuple

import numpy as np

from .. import _likeliest as core
from ..distributions.compositions import Dirichlet
from ..distributions.discrete import Constant
from ..distributions.model import EMPTY, Model, is_free
from ..distributions.positive import Beta, Gamma
from ..distributions.priors import compile_prior
from ..distributions.real import Normal
from ..errors import DataError, NoEstimateError
from ..inputs.arrays import Array

_PAIRS = {
    ("Bernoulli", "p"): Beta,
    ("Binomial", "p"): Beta,
    ("Poisson", "rate"): Gamma,
    ("Exponential", "rate"): Gamma,
    ("Normal", "mu"): Normal,
    ("Categorical", "probs"): Dirichlet,
    ("Multinomial", "probs"): Dirichlet,
}
_SUPPORTED = (
    "A prior can be learned for: Beta on the p of Bernoulli or Binomial; Gamma on the rate of Poisson or "
    "Exponential; Normal on the mu of Normal, with sigma known or tied; Dirichlet on the probs of "
    "Categorical or Multinomial"
)
#: Above this, the dense Newton steps for a Dirichlet take minutes.
_MOST_CATEGORIES = 500


def learned_slot(model: Model, tied: tuple[str, ...]) -> str | None:
    """The slot whose prior is to be learned, if there is one."""
    open_priors = {
        name: slot
        for name, slot in model._slots.items()
        if isinstance(slot, Model) and any(map(is_free, slot._slots.values()))
    }
    if not open_priors:
        return None
    name, prior = next(iter(open_priors.items()))
    others = {other for other, slot in model._slots.items() if is_free(slot) and other not in (name, "n")}
    is_plain = len(open_priors) == 1 and all(
        slot is EMPTY or type(slot) is float for slot in prior._slots.values()
    )
    if _PAIRS.get((type(model).__name__, name)) is not type(prior) or not is_plain or others != set(tied):
        raise DataError(f"{model!r} with tied={list(tied)} has no prior that can be learned. {_SUPPORTED}")
    return name


class Learned(NamedTuple):
    """The arrays have one more entry than there are groups, for a group without rows."""

    prior: Model
    is_pooled: bool
    modes: Array
    stderr: Array
    posterior: dict[str, Array]
    #: A tied width and its standard error.
    width: tuple[float, float] | None = None


def _learn(
    kind: str,
    columns: list[Array],
    constants: list[float],
    start: list[float],
    free: list[bool],
    prior: Any = None,
) -> list[float]:
    return core.learn_prior(
        kind, [np.ascontiguousarray(column, float) for column in columns], constants, start, free, prior
    )


def _known(prior: Model) -> dict[str, float]:
    return {name: slot for name, slot in prior._slots.items() if slot is not EMPTY}


def from_counts(prior: Model, counts: Array) -> Learned:
    """Beta and Dirichlet priors, from each group's counts by category."""
    totals, pooled = counts.sum(axis=1), counts.sum(axis=0)
    known = {"ab".index(name): value for name, value in _known(prior).items()}
    seen = np.flatnonzero(pooled > 0)
    if len(seen) > _MOST_CATEGORIES:
        raise DataError(
            f"a Dirichlet is learned for at most {_MOST_CATEGORIES} categories, but there are {len(seen)}"
        )
    if not len(seen) or (known and len(seen) < 2):
        raise NoEstimateError("the prior has no estimate, since the groups hold no counts of some outcome")
    reference = next(iter(known), int(pooled.argmax()))
    concentration, shares = math.inf, pooled / pooled[reference]
    if len(seen) > 1:
        start = [known.get(reference, 2.0), *shares[seen]]
        columns = [*counts[totals > 0][:, seen].T, totals[totals > 0]]
        concentration, *shares[seen] = _learn("counts", columns, [], start, [not known, *(seen != reference)])
    if concentration == math.inf:
        # Jeffreys' half count stands in where an outcome was never seen.
        mode, alpha = pooled / pooled.sum(), pooled + 0.5 * (len(seen) < len(pooled))
        modes, alphas, weights = (
            np.broadcast_to(mode, counts.shape),
            np.broadcast_to(alpha, counts.shape),
            pooled.sum(),
        )
        learned: Model = Constant(mode[0] if isinstance(prior, Beta) else mode)
    else:
        alpha = np.maximum(concentration * shares, 1e-300)
        learned, alphas = Beta(*alpha) if isinstance(prior, Beta) else Dirichlet(alpha), alpha + counts
        excess, sums = np.maximum(alphas - 1, 0), alphas.sum(axis=1, keepdims=True)
        excess = np.where(
            excess.any(axis=1, keepdims=True), excess, alphas == alphas.max(axis=1, keepdims=True)
        )
        weights = excess.sum(axis=1, keepdims=True)
        modes, weights = excess / weights, np.minimum(weights, pooled.sum())
        alphas = alphas * np.minimum(pooled.sum() / sums, 1)
    stderr = np.where((modes > 0) & (modes < 1), np.sqrt(modes * (1 - modes) / weights), np.nan)
    if isinstance(prior, Beta):
        return Learned(
            learned,
            concentration == math.inf,
            modes[:, 0],
            stderr[:, 0],
            {"a": alphas[:, 0], "b": alphas[:, 1]},
        )
    return Learned(learned, concentration == math.inf, modes, stderr, {"alpha": alphas})


def from_events(prior: Any, counts: Array, exposures: Array) -> Learned:
    """A Gamma prior, from each group's events and exposure."""
    known, total, exposure, has_rows = _known(prior), counts.sum(), exposures.sum(), exposures + counts > 0
    rate = known.get("rate", 1 / known["scale"] if "scale" in known else None)
    if not exposure > 0 or (known and not total):
        raise NoEstimateError("the prior has no estimate, since the groups hold no events or no exposure")
    shape, mean = math.inf, total / exposure
    if total:
        start = [known.get("shape", 1.0 if rate is None else rate * mean), known.get("mean", mean), 1.0]
        free = ["shape" not in known, "mean" not in known and rate is None, False]
        shape, mean, _ = _learn(
            "events", [counts[has_rows], exposures[has_rows]], [] if rate is None else [rate], start, free
        )
    if shape == math.inf:
        modes, rates = np.full(len(counts), mean), np.full(len(counts), exposure)
        learned, shapes = Constant(mean), np.full(len(counts), mean * exposure or 0.5)
    else:
        rate = shape / mean if rate is None else rate
        given = {"rate": rate, "scale": 1 / rate, "mean": shape / rate}[prior._variant]
        learned, shapes, rates = (
            prior._with({"shape": shape, prior._variant: given, **known}),
            shape + counts,
            rate + exposures,
        )
        modes, share = np.maximum(shapes - 1, 0) / rates, np.minimum(exposure / rates, 1)
        shapes, rates = shapes * share, rates * share
    stderr = np.where(modes > 0, np.sqrt(modes / rates), np.nan)
    return Learned(learned, shape == math.inf, modes, stderr, {"shape": shapes, "rate": rates})


def from_means(prior: Any, means: Array, sizes: Array, squares: float, weight: float, tied: Any) -> Learned:
    """A Normal prior, from means with variances σ² / size. ``tied`` is the family if σ is to be estimated
    too, from the ``squares`` about the means of rows that weigh ``weight``; otherwise σ is one."""
    known, has_rows = _known(prior), sizes > 0
    spread = known.get("sigma", math.sqrt(known.get("var", math.nan)))
    centre = float(np.average(means[has_rows], weights=sizes[has_rows]))
    gaps, sigma, within, sigma_prior = means[has_rows] - centre, 1.0, [0.0, 0.0], None
    if tied is not None:
        slot, freedom = tied._slots[tied._variant or "sigma"], weight - int(has_rows.sum())
        if isinstance(slot, Model) and tied._variant:
            raise DataError("with a learned prior on mu, a tied width takes a prior only as sigma")
        if not (squares > 0 and freedom > 0):
            raise NoEstimateError(
                "the tied sigma has no estimate, since no group varies within itself; give it a value"
            )
        sigma, within = math.sqrt(squares / freedom), [freedom, squares]
        sigma_prior = compile_prior(slot, 0.0, math.inf, "sigma") if isinstance(slot, Model) else None  # type: ignore[arg-type]
    mu = known.get("mu", centre) - centre
    variance = spread**2 if spread == spread else float(np.mean((gaps - mu) ** 2)) + sigma**2 / sizes.sum()
    start, free = (
        [1 / variance if variance else math.inf, mu, sigma],
        [spread != spread, "mu" not in known, tied is not None],
    )
    precision, mu, sigma = _learn("means", [gaps, sizes[has_rows]], within, start, free, sigma_prior)
    own = sizes / sigma**2
    modes = centre + mu + own / (own + precision) * np.where(has_rows, means - centre - mu, 0)
    stderr = np.minimum(own + precision, own.sum()) ** -0.5
    width = 1 / precision if prior._variant else precision**-0.5
    learned = prior._with({"mu": centre + mu, prior._variant or "sigma": width, **known})
    shared = None
    if tied is not None:
        # The expected information about ln σ, with the prior's variance profiled out.
        noise, inverse = 1 / own[has_rows], 1 / (1 / own[has_rows] + 1 / precision)
        lost = np.sum(noise * inverse**2) ** 2 / np.sum(inverse**2) if free[0] and precision < math.inf else 0
        error = (2 * (within[0] + np.sum((noise * inverse) ** 2) - lost)) ** -0.5
        shared = (sigma**2, 2 * error * sigma**2) if tied._variant else (sigma, error * sigma)
    return Learned(learned, precision == math.inf, modes, stderr, {"mu": modes, "sigma": stderr}, shared)
