"""The likelihood-ratio test of a model against a larger one."""

import dataclasses
import math
import operator
from typing import Any

import numpy as np

from ..distributions.model import Model
from ..distributions.numerics import special
from ..distributions.scalar import Scalar
from ..engines.binding import table_of
from ..engines.options import checked_seed
from ..errors import DataError
from ..inputs.arrays import Array, one_of, show
from ..inputs.table import Keys, Table
from ..results.fit import Fit
from ..results.text import Report, Reported, shortened
from .measures import has_masses, likelihood_measures, mismatch
from .nesting import Nesting, nesting_of_fits, nesting_of_models
from .sample import inputs_of, masses_of, options_of, own_keys
from .simulation import (
    Simulation,
    generator,
    has_broken,
    has_estimate,
    pvalue,
    resample_count,
    resampling_note,
)


@dataclasses.dataclass(frozen=True, repr=False)
class LikelihoodRatioTest(Reported):
    """What ``lk.likelihood_ratio_test`` returns. A small p-value says that the null model is too simple.

    >>> flips = [1] * 15 + [0] * 5
    >>> test = lk.likelihood_ratio_test(lk.fit(lk.Bernoulli(0.5), flips), lk.fit(lk.Bernoulli(), flips))
    >>> round(test.statistic, 2), test.df, round(test.pvalue, 3), test.method
    (5.23, 1, 0.022, 'chi2')
    """

    #: Twice the gain in log-likelihood.
    statistic: float
    #: How many more parameters the larger model estimates.
    df: int
    pvalue: float
    #: ``"chi2"`` or ``"bootstrap"``.
    method: str
    #: The simulated samples in which both models had an estimate.
    n_resamples: int
    _heading: str
    _notes: list[str]

    def _report(self) -> Report:
        row = (f"{self.statistic:.4g}", str(self.df), f"{self.pvalue:.3g}")
        return Report([self._heading], ("statistic", "df", "p-value"), [row], self._notes, ())


def _cells(table: Table, key: Any) -> list[Array]:
    try:
        bounds = table.numbers(key)
        return [bounds[0], bounds[-1]]
    except DataError:
        values, indices = table.labels(key)
        return [np.array(list(map(repr, values)))[indices]]


def _check_same_data(null_fit: Fit, fit: Fit) -> None:
    rows = [inputs_of(each)[0] for each in (null_fit, fit)]
    first, second = ((own.x, own.weights, own.omit_missing) for own in rows)
    is_shared = type(first[0]) is np.ndarray and all(map(operator.is_, first, second))
    if is_shared and all(
        isinstance(each.model, Scalar) and not has_masses(each.model) for each in (null_fit, fit)
    ):
        return
    tables = [table_of(each.model, own) for each, own in zip((null_fit, fit), rows)]
    kinds = [
        likelihood_measures(each.model, table.keys, table) for each, table in zip((null_fit, fit), tables)
    ]
    if len(kinds[0]) == len(kinds[1]) == 1:
        pairs = list(zip(*kinds))
        kinds[1] = dict(zip(kinds[0], kinds[1].values()))
    else:
        pairs = [(key, key) for key in kinds[0]]
    if reason := mismatch(("null_fit", "fit"), *kinds):
        raise DataError(reason)
    if pairs == [(0, 0)] and is_shared:
        return
    is_same = np.array_equal(masses_of(null_fit), masses_of(fit)) and all(
        np.array_equal(first, second, equal_nan=first.dtype.kind == second.dtype.kind == "f")
        for key, other in pairs
        for first, second in zip(_cells(tables[0], key), _cells(tables[1], other))
    )
    if not is_same:
        raise DataError(
            f"null_fit (n = {null_fit.n:g}) and fit (n = {fit.n:g}) are of different data, but they must "
            "have the same rows and weights, in the same order"
        )


def _columns(fit: Fit) -> Keys:
    """By name if they have names, and otherwise by position."""
    if not fit.model._event_ndim:
        return (0,)
    return own_keys(fit.model) or fit.dist._column_names or tuple(range(fit.dist._width()))


def _check_alike(null_fit: Fit, fit: Fit) -> None:
    """What can be checked without the rows."""
    if reason := mismatch(
        ("null_fit", "fit"), *(likelihood_measures(own.model, _columns(own)) for own in (null_fit, fit))
    ):
        raise DataError(reason)
    if not math.isclose(null_fit.n, fit.n, rel_tol=1e-11):
        raise DataError(
            f"null_fit (n = {null_fit.n:.12g}) and fit (n = {fit.n:.12g}) are of different data, but they "
            "must have the same rows and weights"
        )


def _check_fit(fit: Any, name: str) -> None:
    if not isinstance(fit, Fit):
        raise DataError(f"{name} is {show(fit)}, but it must be what lk.fit returns")
    if (outcome := fit._outcome).status == "stopped" or not math.isfinite(outcome.loglik):
        raise DataError(
            f"{name} has the status {fit.status!r} and loglik {fit.loglik:g}, "
            "but it must be at a finite maximum"
        )


def _why_not_chi2(null_fit: Fit, fit: Fit, found: Nesting, assume_nested: bool) -> str | None:
    """Why the chi-squared rule does not hold, if it does not. Models that are not nested are refused."""
    if fit._freedom <= null_fit._freedom:
        raise DataError(
            f"null_fit estimates {null_fit._freedom} parameters and fit estimates {fit._freedom}, "
            "but the null must come first and have fewer; to rank any models, use lk.compare"
        )
    if found == Nesting.NOT and not assume_nested:
        raise DataError(
            f"null_fit is of {shortened(null_fit.model, 80)}, but it must be a special case of "
            f"{shortened(fit.model, 80)}; use lk.compare, or pass assume_nested=True if it is one"
        )
    if _has_prior(null_fit) or _has_prior(fit):
        return "a prior keeps an estimate from the maximum of the likelihood"
    return {
        Nesting.INSIDE: None,
        Nesting.EDGE: "the null lies on an edge of the larger model",
        Nesting.NOT: "the null may lie on an edge of the larger model",
    }[found]


def _has_prior(fit: Fit) -> bool:
    # Weak priors are not in the model, and a saved fit shows them only in its objective.
    is_weak = fit._outcome.logprior != 0 or (fit._has_rows() and options_of(fit).regularize)
    return is_weak or any(isinstance(slot, Model) for slot in fit.model._flat_slots().values())


def _simulated(null_fit: Fit, fit: Fit, count: int, rng: np.random.Generator) -> tuple[Array, int]:
    """The statistics of samples from the null fit, and how many refits broke down."""
    simulation, statistics, broken = Simulation.of(null_fit), [], 0
    fitted = [(each, inputs_of(each)[1]) for each in (null_fit, fit)]
    for draws in simulation.batches(count, rng):
        null, full = (simulation.refit(each, options, draws) for each, options in fitted)
        is_fitted = has_estimate(null) & has_estimate(full)
        statistics.append(np.maximum(2 * (full.loglik[is_fitted] - null.loglik[is_fitted]), 0))
        broken += int(np.sum(has_broken(null) | has_broken(full)))
    return np.concatenate(statistics), broken


def likelihood_ratio_test(
    null_fit: Fit,
    fit: Fit,
    *,
    method: str = "auto",
    n_resamples: int = 999,
    rng: Any = 0,
    assume_nested: bool = False,
) -> LikelihoodRatioTest:
    """Test whether ``fit`` explains the data better than its special case ``null_fit``, by more than chance.

    Args:
        method: ``"chi2"`` for Wilks's large-sample rule, or ``"bootstrap"`` to fit both models to
            ``n_resamples`` samples from ``null_fit``, drawn with ``rng``. ``"auto"`` takes the bootstrap
            where the rule fails: for a number of components, a null on an edge, or a prior. It needs the
            rows in memory.
        assume_nested: Accept models that are not known to be nested, such as two of your own families.

    >>> counts = [0, 0, 1, 0, 7, 2, 0, 12, 1, 0, 5, 0]
    >>> poisson, wider = lk.fit(lk.Poisson(), counts), lk.fit(lk.NegativeBinomial(), counts)
    >>> test = lk.likelihood_ratio_test(poisson, wider)
    >>> test.method, test.pvalue
    ('bootstrap', 0.001)
    """
    one_of(method, "method", ("auto", "chi2", "bootstrap"))
    count, seed = resample_count(n_resamples), checked_seed(rng)
    _check_fit(null_fit, "null_fit")
    _check_fit(fit, "fit")
    if has_rows := null_fit._has_rows() and fit._has_rows():
        _check_same_data(null_fit, fit)
        found = nesting_of_fits(null_fit, fit)
    else:
        _check_alike(null_fit, fit)
        found = nesting_of_models(null_fit.model, fit.model)
    flaw = _why_not_chi2(null_fit, fit, found, assume_nested)
    gain, df = fit.loglik - null_fit.loglik, fit._freedom - null_fit._freedom
    if gain < -1e-6 - 1e-10 * abs(fit.loglik) and not (_has_prior(null_fit) or _has_prior(fit)):
        raise DataError(
            f"fit has loglik {fit.loglik:.8g}, but it must reach null_fit's {null_fit.loglik:.8g}: "
            "the models are not nested, or fit is at a lesser maximum and needs more n_starts"
        )
    statistic = max(2 * gain, 0.0)
    heading = f"Likelihood ratio of {shortened(null_fit.model, 80)} against {shortened(fit.model, 80)}"
    if method == "chi2" or (method == "auto" and not flaw):
        notes = ["p-value by the chi-squared rule" + (f", which does not hold: {flaw}" if flaw else "")]
        notes += [] if has_rows else ["the rows are not in memory, and are taken to be the same in both fits"]
        return LikelihoodRatioTest(
            statistic, df, float(special().chdtrc(df, statistic)), "chi2", 0, heading, notes
        )
    if not has_rows:
        raise DataError(
            (f"the chi-squared rule does not hold, as {flaw}, and " if flaw else "")
            + "a bootstrap needs the data, which a saved fit or one of chunks or of a Summary does not "
            "hold; fit both models in memory, or pass method='chi2'"
        )
    simulated, broken = _simulated(null_fit, fit, count, generator(seed))
    notes = [f"p-value {resampling_note(len(simulated), count)}"]
    notes += [f"the chi-squared rule does not hold: {flaw}"] if flaw else []
    share = pvalue(statistic, simulated, count, broken)
    return LikelihoodRatioTest(statistic, df, share, "bootstrap", len(simulated), heading, notes)
