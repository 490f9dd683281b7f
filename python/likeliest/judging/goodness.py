"""Tests of whether data could have come from their fitted distribution."""

import math
from typing import Any

import numpy as np

from ..distributions.model import Values
from ..distributions.walk import varies_by_row
from ..engines.linear import LinearFit
from ..errors import DataError
from ..inputs.arrays import Array
from ..results.fit import Fit
from ..results.goodness import GoodnessOfFit
from ..results.text import shortened
from .sample import Sample, components, inputs_of, is_binary
from .simulation import (
    Simulation,
    check_whole,
    generator,
    has_broken,
    has_estimate,
    pvalue,
    resample_count,
    resampling_note,
)
from .tails import has_steps, tails


def _shares_of_ties(x: Array) -> Array:
    """In sorted samples, (j + ½) / m for the j-th of m equal values."""
    places = np.arange(x.shape[1])
    is_new = np.diff(x, axis=1, prepend=-np.inf, append=np.inf) != 0
    first = np.maximum.accumulate(np.where(is_new[:, :-1], places, 0), axis=1)
    last = np.minimum.accumulate(np.where(is_new[:, 1:], places, len(places))[:, ::-1], axis=1)[:, ::-1]
    return np.asarray((places - first + 0.5) / (last - first + 1))


def _distances(model: Any, estimates: Values, x: Array, rng: np.random.Generator) -> Array:
    """The Anderson-Darling and Kolmogorov-Smirnov statistics of each sample, as two rows."""
    n, is_stepped, is_alike = x.shape[1], has_steps(model), not varies_by_row(model)
    x = np.sort(x, axis=1) if is_stepped and is_alike else x
    found = tails(model, estimates, x.astype(float, copy=False))
    log_below, log_above = found.below, found.above
    if is_stepped:
        # Equal rows are spread evenly over their step of the cdf. With a cdf for each row, a random place in
        # the step makes the row uniform.
        shares = _shares_of_ties(x) if is_alike else rng.random(x.shape) + 2.0**-55
        log_below, log_above = found.at_share(shares)
    log_below, log_above, ranks = np.sort(log_below, axis=1), np.sort(log_above, axis=1), np.arange(n)
    before = after = np.exp(log_below)
    if is_stepped and is_alike:
        before, after = np.exp(found.below), -np.expm1(found.above)
    ks = np.maximum((ranks + 1) / n - after, before - ranks / n).max(axis=1)
    # A row on an end of the support, as an estimated end has, would make every statistic infinite. It counts
    # as half a rank inside.
    logs = sum(np.where(log == -np.inf, -math.log(2 * n), log) for log in (log_below, log_above))
    return np.array([-n - np.sum(logs * (2 * ranks + 1), axis=1) / n, ks])


def _check_testable(fit: Fit, sample: Sample) -> None:
    if isinstance(fit, LinearFit) and (sample.labels is not None or is_binary(sample.dist)):
        raise DataError(
            f"{shortened(fit.model, 80)} can match any frequencies of a row's outcomes, so only its "
            "predictors can be wrong; test more of them with lk.likelihood_ratio_test, or see fit.plot()"
        )
    outcomes = math.inf if sample.labels is None else len(sample.labels)
    if sample.labels is None and sample.dist._is_discrete and not varies_by_row(sample.dist):
        low, high = sample.dist._ends()
        outcomes = float(high - low + 1)
    if not math.isfinite(fit.loglik) or outcomes == 1:
        raise DataError(
            f"the fit is {shortened(fit.dist, 80)}, but a test needs a distribution with some spread"
        )
    if fit._freedom >= outcomes - 1:
        raise DataError(
            f"{shortened(fit.model, 80)} can match any frequencies of its {outcomes:g} outcomes, so there is "
            "nothing to test; give the probabilities that you want to test"
        )


def _of_labels(sample: Sample, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Labels have no order, so their counts are compared: Σ (seen − expected)² / expected."""
    check_whole(sample.weights)
    assert sample.labels is not None
    probs: Any = sum(
        weight * part.params["probs"]
        for weight, part in zip(sample.dist.params.get("weights", [1]), components(sample.dist))
    )
    seen = np.bincount(sample.x.astype(np.intp), sample.weights, len(probs))[probs > 0]
    probs, total = probs[probs > 0], round(seen.sum())

    def pearson(counts: Array) -> Array:
        return np.asarray(np.sum((counts - total * probs) ** 2 / (total * probs), axis=-1))

    return pearson(seen)[None], np.array([[pearson(rng.multinomial(total, probs)) for _ in range(count)]])


def _of_numbers(fit: Fit, sample: Sample, count: int, rng: np.random.Generator) -> tuple[Array, Array, int]:
    """The data's statistics, those of the simulated samples, and how many refits broke down."""
    simulation, (_, options) = Simulation.of(fit), inputs_of(fit)
    model, x = simulation.dist, sample.x[np.searchsorted(sample.positions, simulation.positions)]
    observed = _distances(model, {}, x[None], rng)[:, 0]
    simulated, broken = [np.empty((2, 0))], 0
    for draws in simulation.batches(count, rng):
        estimates: Values = {}
        if fit._estimates:
            records = simulation.refit(fit, options, draws)
            is_fitted, broken = has_estimate(records), broken + int(has_broken(records).sum())
            draws, estimates = (
                draws[is_fitted],
                {name: value[is_fitted] for name, value in records.estimates.items()},
            )
        if len(draws):
            simulated.append(_distances(model, estimates, draws, rng))
    return observed, np.concatenate(simulated, axis=1), broken


def goodness_of_fit(fit: Fit, n_resamples: int = 999, rng: Any = 0) -> GoodnessOfFit:
    """See ``Fit.gof``."""
    count, random, sample = resample_count(n_resamples), generator(rng), Sample.of(fit, "a test of fit")
    _check_testable(fit, sample)
    if sample.labels is None:
        names, (observed, simulated, broken) = ["ad", "ks"], _of_numbers(fit, sample, count, random)
    elif fit._freedom:
        raise DataError(
            f"the model is {shortened(fit.model, 80)}, but a test of labels needs known probabilities"
        )
    else:
        names, (observed, simulated), broken = ["chi2"], _of_labels(sample, count, random), 0
    pvalues = [pvalue(value, others, count, broken) for value, others in zip(observed, simulated)]
    notes = [f"p-values {resampling_note(simulated.shape[1], count)}"]
    if not has_steps(sample.dist) and (repeats := 1 - len(np.unique(sample.x)) / fit.n) > max(
        0.02, 4 / fit.n
    ):
        notes.append(f"{repeats:.0%} of the rows repeat a value; rounding alone can fail a continuous family")
    return GoodnessOfFit(
        dict(zip(names, observed.tolist())),
        dict(zip(names, pvalues)),
        simulated.shape[1],
        f"Goodness of fit of {shortened(fit.model, 120)} on n = {fit.n:g}",
        notes,
    )
