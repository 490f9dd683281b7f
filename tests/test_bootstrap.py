"""Bootstrap intervals, against the exact distribution of resamples and against SciPy."""

import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import likeliest as lk
from families import PRIMARY, each

X = np.random.default_rng(0).gamma(3, size=40)


def interval(fit, target, level=0.9, **options):
    return np.array(fit.interval(target, level, "bootstrap", **options))


def check_ranks(ends, draws, level=0.9):
    """The ends lie at the right quantiles of ``draws``, within four standard errors of 2,000 resamples."""
    tail = (1 - level) / 2
    for end, share in zip(ends, (tail, 1 - tail)):
        margin = 4 * np.sqrt(tail * (1 - tail) * (1 / 2000 + 1 / len(draws)))
        assert np.mean(draws < end - 1e-9) - margin < share < np.mean(draws <= end + 1e-9) + margin


def resampled(*columns):
    rows = np.random.default_rng(1).integers(len(columns[0]), size=(20_000, len(columns[0])))
    return [np.asarray(column)[rows] for column in columns]


@pytest.mark.parametrize("level", [0.5, 0.9])
def test_against_every_resample(level):
    x, fit = np.array(list(itertools.product(X[:6], repeat=6))), lk.fit(lk.Normal(), X[:6])
    check_ranks(interval(fit, "mu", level), x.mean(1), level)
    check_ranks(interval(fit, "sigma", level), x.std(1), level)


def test_a_function_of_the_distribution():
    fit, (x,) = lk.fit(lk.Exponential(), X), resampled(X)
    ends = interval(fit, lambda d: d.ppf([0.5, 0.9]))
    assert_allclose(ends, np.outer(interval(fit, lambda d: d.mean()), np.log([2, 10])))
    check_ranks(ends[:, 0], x.mean(1) * np.log(2))


@pytest.mark.parametrize("unit", [1, 10**6])
def test_weights_are_frequencies(unit):
    fit, n = lk.fit(lk.Bernoulli(), [1, 0, 1], weights=[30 * unit, 70 * unit, 0]), 100 * unit
    check_ranks(interval(fit, "p"), stats.binom.rvs(n, 0.3, size=20_000, random_state=0) / n)


def test_a_row_keeps_its_exposure_flag_and_entry():
    rng = np.random.default_rng(2)
    data = pd.DataFrame({"t": X, "k": rng.poisson(2 * X), "died": X < 4, "entry": X * rng.random(40)})
    t, k, died, entry = resampled(*data.to_numpy(float).T)
    check_ranks(interval(lk.fit(lk.Poisson(exposure="t"), "k", data=data), "rate"), k.sum(1) / t.sum(1))
    model, rows = lk.Truncated(lk.Exponential(), "entry"), lk.Censored.right("t", observed="died")
    check_ranks(interval(lk.fit(model, rows, data=data), "rate"), died.sum(1) / (t - entry).sum(1))


def test_the_prior_stays():
    fit = lk.fit(lk.Exponential(rate=lk.Gamma(21, rate=10)), X)
    check_ranks(interval(fit, "rate"), 60 / (10 + resampled(X)[0].sum(1)))


def test_omitted_cells_count_for_nothing():
    x = np.column_stack([X, X[::-1] + X])
    x[:4, 0] = x[4:6, 1] = np.nan
    fit, (first, second) = lk.fit(lk.Independent(lk.Normal()), x, nan_policy="omit"), resampled(*x.T)
    check_ranks(interval(fit, "0.mu"), np.nanmean(first, 1))
    check_ranks(interval(fit, lambda d: np.diff(d.mean())[0]), np.nanmean(second, 1) - np.nanmean(first, 1))


@each(PRIMARY, lambda family: family.kind not in (lk.Uniform, lk.Pareto))
def test_a_large_sample_agrees_with_the_standard_error(family):
    fit, name = lk.fit(family.model(), family.draw(600)), list(family.parameters)[-1]
    low, high = interval(fit, name, n_resamples=200)
    assert low < fit.params[name] < high
    assert 0.7 < (high - low) / (2 * stats.norm.ppf(0.95) * fit.stderr[name]) < 1.4


def test_vectors_and_labels():
    x, draws = np.column_stack([X, X[::-1] ** 2]), resampled(X[::-1] ** 2)[0]
    fit = lk.fit(lk.MultivariateNormal(), x)
    check_ranks(interval(fit, "mean")[:, 1], draws.mean(1))
    assert_allclose(interval(fit, "mean[1]"), interval(fit, "mean")[:, 1])
    check_ranks(interval(fit, "cov")[:, 1, 1], draws.var(1))
    fit = lk.fit(lk.Categorical(), ["a"] * 30 + ["b"] * 69 + ["c"])
    check_ranks(interval(fit, "probs")[:, 0], stats.binom.rvs(100, 0.3, size=20_000, random_state=0) / 100)


def test_independent_columns_are_resampled_together():
    fit = lk.fit(lk.Independent(lk.Normal()), np.column_stack([X, X[::-1] + X]))
    check_ranks(interval(fit, lambda d: np.diff(d.mean())[0]), resampled(X)[0].mean(1))


def test_a_mixture_keeps_its_components_in_order():
    fit = lk.fit(lk.Mixture(lk.Normal(), k=2), np.concatenate([X, X + 50]))
    assert_allclose(interval(fit, "1.mu", n_resamples=100) - 50, interval(lk.fit(lk.Normal(), X), "mu"), 0.08)


def test_seeds_and_threads(threads):
    fit = lk.fit(lk.Gamma(), X)
    first = interval(fit, "shape").tolist()
    threads(1)
    assert interval(fit, "shape").tolist() == first != interval(fit, "shape", rng=1).tolist()


@pytest.mark.parametrize(
    ("model", "x", "target", "message"),
    [
        (lk.Uniform(), X, "high", "end of the support"),
        (lk.Pareto(), X, "scale", "end of the support"),
        (lk.Mixture([lk.Uniform(0), lk.Normal(50, 1)]), [*X, 49, 50, 51], "0.high", "end of the support"),
        (lk.Gamma(), [1, 2], "shape", "resamples have no estimate"),
        (lk.Bernoulli(), [0] * 9, "p", "no uncertainty"),
    ],
)
def test_refusals(model, x, target, message):
    with pytest.raises(lk.NoEstimateError, match=message):
        interval(lk.fit(model, x), target, n_resamples=200)


def test_bad_arguments_and_changed_data():
    x = X.copy()
    fit = lk.fit(lk.Normal(), x)
    with pytest.raises(lk.DataError, match="n_resamples"):
        interval(fit, "mu", n_resamples=3)
    with pytest.raises(lk.DataError, match="weights sum to"):
        interval(lk.fit(lk.Normal(), x, weights=np.full(40, 1 / 40)), "mu")
    x[0] += 1
    with pytest.raises(lk.DataError, match="changed"):
        interval(fit, "mu")


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (lk.VonMises(), "mu"),
        (lk.Independent(lk.VonMises()), "0.mu"),
        (lk.Mixture(lk.VonMises(), k=1), "0.mu"),
        (lk.VonMises(lk.Linear([])), "mu.intercept"),
    ],
)
def test_an_angle_is_unwrapped_about_its_estimate(model, name):
    x = np.random.default_rng(1).vonmises(3.13, 5, 100)
    fit = lk.fit(model, x[:, None] if isinstance(model, lk.Independent) else x)
    peer = stats.bootstrap((x,), stats.circmean, confidence_level=0.9, method="percentile", random_state=0)
    found = interval(fit, name, n_resamples=500) - fit.params[name]
    assert_allclose(found, np.array(peer.confidence_interval) - stats.circmean(x), atol=0.02)


def test_components_that_differ_only_in_spread_keep_their_labels():
    rng = np.random.default_rng(0)
    fit = lk.fit(lk.Mixture(lk.Normal(), k=2), np.append(rng.normal(0, 1, 300), rng.normal(0, 6, 300)))
    for name, pick in zip(sorted(["0.sigma", "1.sigma"], key=fit.params.get), (min, max)):
        # The smaller and the larger sigma do not depend on the labels.
        expected = interval(
            fit, lambda d, pick=pick: pick(part.var() for part in d.components), n_resamples=60
        )
        assert_allclose(interval(fit, name, n_resamples=60), np.sqrt(expected))


def test_a_users_periodic_density_keeps_its_refits_on_one_turn():
    x = np.random.default_rng(0).vonmises(3.1, 4, 60)
    theirs, ours = lk.fit(lk.from_scipy(stats.vonmises, scale=1), x), lk.fit(lk.VonMises(), x)
    found = np.subtract(theirs.interval("loc", method="bootstrap", n_resamples=40), theirs.params["loc"])
    want = np.subtract(ours.interval("mu", method="bootstrap", n_resamples=40), ours.params["mu"])
    assert found == pytest.approx(want, abs=1e-5)
