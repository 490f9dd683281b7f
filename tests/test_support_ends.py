"""Intervals for an end of the support, against the exact laws of order statistics."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, optimize, stats

import likeliest as lk
from likeliest.results.cutoffs import cutoff

X = np.array([2.1, 3.4, 1.2, 5.9, 4.4, 2.8, 7.5, 3.1, 1.9, 4.0, 2.6, 9.3])
N, LOW, HIGH = len(X), X.min(), X.max()
Z = {"z": np.linspace(-1, 1, N)}


@pytest.mark.parametrize("level", [0.5, 0.95, 0.999])
def test_an_end_has_its_exact_interval(level):
    def check(model, target, *wanted, x=X):
        assert_allclose(lk.fit(model, x).interval(target, level), wanted, rtol=1e-6)

    # max / high is Beta(n, 1), and (max − min) / (max − low) is Beta(n − 1, 1).
    high, span = HIGH / stats.beta(N, 1).isf(level), (HIGH - LOW) / stats.beta(N - 1, 1).isf(level)
    check(lk.Uniform(low=0), "high", HIGH, high)
    check(lk.Uniform(low=0), lambda d: d.mean(), HIGH / 2, high / 2)
    check(lk.Uniform(), "low", HIGH - span, LOW)
    check(lk.Uniform(), "high", HIGH, LOW + span)
    check(lk.Uniform(), lambda d: d.mean(), HIGH - span / 2, LOW + span / 2)
    columns = lk.Independent({"a": lk.Normal(), "b": lk.Uniform()})
    check(columns, "b.high", HIGH, LOW + span, x={"a": X, "b": X})
    # n ln(min / scale) is exponential, and the sum of ln(x / min) an independent Gamma(n − 1).
    check(lk.Pareto(shape=2), "scale", LOW / stats.pareto(2 * N).ppf(level), LOW)
    reach = np.log(X / LOW).mean() / (N - 1) * stats.f(2, 2 * N - 2).ppf(level)
    check(lk.Pareto(), "scale", LOW * np.exp(-reach), LOW)


def test_weights_and_summaries_give_the_interval_of_the_rows():
    wanted = lk.fit(lk.Uniform(), np.repeat(X, 3)).interval("low")
    assert_allclose(lk.fit(lk.Uniform(), X, weights=np.full(N, 3)).interval("low"), wanted)
    assert_allclose(lk.Summary(lk.Uniform()).update(np.repeat(X, 3)).fit().interval("low"), wanted)


@pytest.mark.parametrize(
    ("model", "truth", "name", "n"),
    [
        (lk.Uniform(), lk.Uniform(1, 3), "low", 4),
        (lk.Pareto(), lk.Pareto(shape=2, scale=3), "scale", 4),
        (lk.Truncated(lk.Pareto(), high=9), lk.Truncated(lk.Pareto(shape=2, scale=3), high=9), "scale", 50),
    ],
    ids=repr,
)
def test_coverage(model, truth, name, n):
    low, high = np.transpose([lk.fit(model, x).interval(name) for x in truth.sample((2000, n), rng=0)])
    hits = np.sum((low <= truth.params[name]) & (truth.params[name] <= high))
    assert stats.binomtest(hits, 2000, 0.95).pvalue > 0.001


def test_a_width_adds_the_errors_of_both_ends():
    # The range over the width is Beta(n − 1, 2).
    fit = lk.fit(lk.Uniform(), np.linspace(0, 1, 200))
    low, high = fit.interval(lambda d: d.params["high"] - d.params["low"])
    assert low == pytest.approx(1)
    assert stats.beta(199, 2).sf(1 / high) == pytest.approx(0.95, abs=1e-3)


@pytest.mark.parametrize("slope", [1e-3, 0.7, -0.7, 30])
def test_the_cutoff_for_a_normal_error_plus_an_exponential_one(slope):
    drop = cutoff(0.95, 1.0, np.array([slope]))

    def excess(error):
        found = optimize.minimize_scalar(lambda e: (error - abs(slope) * e) ** 2 / 2 + e, bounds=(0, 10))
        return min(found.fun, error**2 / 2) - drop

    ends = optimize.brentq(excess, -200, 0), optimize.brentq(excess, 0, 200)
    share = integrate.quad(lambda e: np.exp(-e) * np.diff(stats.norm.cdf(ends, abs(slope) * e))[0], 0, 30)[0]
    assert share == pytest.approx(0.95, abs=1e-4)


def test_a_smooth_peak_keeps_the_chi_squared_cutoff():
    fit = lk.fit(lk.Uniform(0, lk.Normal(20, 1)), X)
    for end in fit.interval("high"):
        fall = fit.logpost + N * np.log(end) - stats.norm.logpdf(end, 20)
        assert fall == pytest.approx(stats.chi2.ppf(0.95, 1) / 2)


@pytest.mark.parametrize(
    ("model", "target", "method"),
    [
        (lk.Uniform(), "high", "wald"),
        (lk.Pareto(), lambda d: d.ppf(0.1), "wald"),
        (lk.Pareto(shape=lk.Linear()), "scale", "bootstrap"),
        (lk.Uniform(0, lk.Linear()), "high.intercept", "profile"),
        (lk.Uniform(0, lk.Linear()), "high.coef", "wald"),
        (lk.Uniform(0, lk.Linear()), "high.coef", "bootstrap"),
    ],
)
def test_what_cannot_keep_its_level_is_refused(model, target, method):
    with pytest.raises(lk.NoEstimateError, match="end of the support"):
        lk.fit(model, X, data=Z).interval(target, method=method)


def test_the_other_parameters_keep_their_wald_intervals():
    shape = 1 / np.log(X / LOW).mean()
    wanted = stats.norm(shape, shape / np.sqrt(N)).interval(0.95)
    for target in ("shape", lambda d: d.params["shape"]):
        assert_allclose(lk.fit(lk.Pareto(), X).interval(target, method="wald"), wanted, rtol=1e-6)


def test_a_mixture_with_an_estimated_end_has_no_profile():
    fit = lk.fit(lk.Mixture([lk.Uniform(0), lk.Normal(50, 1)]), [*X, 49, 50, 51])
    with pytest.raises(lk.NoEstimateError, match="jumps at every row"):
        fit.interval("0.high")
