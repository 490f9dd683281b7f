"""Tests of goodness of fit: their statistics, level, power and refusals."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import likeliest as lk

RNG = np.random.default_rng(0)
X, COUNTS, EXPOSURE = RNG.gamma(3, 1, 100), RNG.poisson(3, 100), np.linspace(0.5, 6, 100)
INFLATED = lk.Mixture([lk.Constant(0), lk.Gamma(3, rate=1)], weights=[0.3, 0.7])


def anderson_darling(u):
    u, n = np.sort(u), len(u)
    return -n - np.mean((2 * np.arange(n) + 1) * (np.log(u) + np.log1p(-u[::-1])))


@pytest.mark.parametrize("statistic", ["ad", "ks"])
def test_the_normal_agrees_with_scipy(statistic):
    x = stats.t.rvs(10, size=60, random_state=3)
    ours = lk.fit(lk.Normal(), x).gof(4999)
    peer = stats.goodness_of_fit(stats.norm, x, statistic=statistic, n_mc_samples=4999, rng=0)
    # SciPy divides the variance by n − 1, which moves the statistic a little and the p-value hardly at all.
    assert ours.pvalues[statistic] == pytest.approx(peer.pvalue, abs=0.05)
    u = stats.norm.cdf(x, x.mean(), x.std())
    assert_allclose(
        list(ours.statistics.values()), [anderson_darling(u), stats.kstest(u, "uniform").statistic]
    )


def test_known_parameters_give_kolmogorovs_distribution():
    result, exact = lk.fit(lk.Gamma(3, rate=1), X).gof(4999), stats.kstest(X, stats.gamma(3).cdf)
    assert result.pvalues["ks"] == pytest.approx(exact.pvalue, abs=0.025)


def test_statistics_of_a_mixture_and_of_values_by_row():
    x = np.r_[X, 20 + X]
    fit = lk.fit(lk.Mixture(lk.Normal(), k=2), x)
    u = sum(w * stats.norm.cdf(x, *c.params.values()) for w, c in zip(fit.dist.weights, fit.dist.components))
    assert_allclose(fit.gof(19).statistic, anderson_darling(u))
    fit = lk.fit(lk.Normal(sigma=EXPOSURE), X)
    assert_allclose(fit.gof(19).statistic, anderson_darling(stats.norm.cdf(X, fit.params["mu"], EXPOSURE)))


def test_the_discrete_distance_is_between_the_two_cdfs():
    k = np.arange(30)
    gaps = np.mean(k[:, None] >= COUNTS, axis=1) - stats.poisson.cdf(k, COUNTS.mean())
    assert_allclose(lk.fit(lk.Poisson(), COUNTS).gof(19).statistics["ks"], np.abs(gaps).max())


def test_ties_with_the_data_count_as_extreme():
    result = lk.fit(lk.Bernoulli(0.5), [1] * 8 + [0] * 2).gof(9999)
    assert_allclose(list(result.pvalues.values()), stats.binomtest(8, 10).pvalue, atol=0.012)


def test_labels_take_pearsons_statistic():
    model, counts = lk.Categorical([0.5, 0.3, 0.2], labels=["c", "a", "b"]), [480, 330, 190]
    result, peer = (
        lk.fit(model, ["c", "a", "b"], weights=counts).gof(4999),
        stats.chisquare(counts, [500, 300, 200]),
    )
    assert_allclose(result.statistics["chi2"], peer.statistic)
    assert result.pvalue == pytest.approx(peer.pvalue, abs=0.02)


def test_weights_repeat_rows_and_missing_rows_vanish():
    weights, x = np.arange(100) % 3, np.r_[np.nan, COUNTS[1:]]
    weighted = lk.fit(lk.Poisson(exposure=EXPOSURE), x, weights=weights[::-1] + (x != x), nan_policy="omit")
    rows = np.repeat(np.arange(1, 100), weights[::-1][1:])
    repeated = lk.fit(lk.Poisson(exposure=EXPOSURE[rows]), COUNTS[rows])
    assert weighted.gof(99).statistics == pytest.approx(repeated.gof(99).statistics)
    assert weighted.gof(99).pvalues == repeated.gof(99).pvalues


def test_the_answer_depends_on_the_seed_but_not_on_units_or_turns():
    first = lk.fit(lk.Weibull(), X).gof()
    assert first.pvalues == lk.fit(lk.Weibull(), 1e12 * X).gof().pvalues
    assert first.pvalues != lk.fit(lk.Weibull(), X).gof(rng=1).pvalues
    angles = RNG.vonmises(3, 2, 50)
    turned = [lk.fit(lk.VonMises(), x).gof(19).statistic for x in (angles, angles % (2 * np.pi))]
    assert_allclose(*turned)


@pytest.mark.parametrize(
    ("model", "truth"),
    [
        (lk.Weibull(), lk.Weibull(shape=1.5, scale=2)),
        (lk.Uniform(), lk.Uniform(1, 2)),
        (lk.Poisson(), lk.Poisson(1.5)),
        (lk.Binomial(np.arange(1, 31)), lk.Binomial(np.arange(1, 31), 0.2)),
        (lk.Mixture([lk.Constant(0), lk.Gamma(3)]), INFLATED),
    ],
    ids=lambda model: type(model).__name__,
)
def test_p_values_are_uniform_under_the_truth(model, truth):
    samples = truth.sample((120, 30), rng=0)
    pvalues = np.array([lk.fit(model, x).gof(19, seed).pvalue for seed, x in enumerate(samples, 1)])
    for level in (0.05, 0.25, 0.5):
        assert stats.binomtest(int(np.sum(pvalues <= level)), len(pvalues), level).pvalue > 0.001


@pytest.mark.parametrize(
    ("model", "x"),
    [
        (lk.Normal(), RNG.exponential(size=100)),
        (lk.Pareto(), X),
        (lk.Poisson(), RNG.geometric(0.2, 100)),
        (lk.Poisson(exposure=EXPOSURE), COUNTS),
    ],
    ids=["Normal", "Pareto", "Poisson", "exposure"],
)
def test_a_wrong_family_is_rejected(model, x):
    assert lk.fit(model, x).gof(199).pvalue == 0.005


def test_rounding_is_pointed_out():
    assert "rounding" in str(lk.fit(lk.Gamma(), np.ceil(X)).gof(19))
    assert "rounding" not in str(lk.fit(lk.Gamma(), X).gof(19))


@pytest.mark.parametrize(
    ("fit", "message"),
    [
        (lk.fit(lk.Gamma(), lk.Censored.right(X, censored=X > 4)), "censored"),
        (lk.fit(lk.Gamma(), X, weights=EXPOSURE), r"weights\[0\] is 0.5"),
        (lk.fit(lk.Poisson(), [1, 2], weights=[1e8, 1e8]), "at most"),
        (lk.fit(lk.Bernoulli(), [0, 1, 1]), "nothing to test"),
        (lk.fit(lk.Categorical(), list("abca")), "nothing to test"),
        (lk.fit(lk.Normal(), [1, 1]), "spread"),
        (lk.fit(lk.MultivariateNormal(), np.c_[X, COUNTS]), "one-dimensional"),
        (lk.fit(lk.Mixture(lk.VonMises(), k=2), np.r_[X, 30 + X] / 10), "angles"),
    ],
)
def test_fits_that_are_refused(fit, message):
    with pytest.raises(lk.DataError, match=message):
        fit.gof()


def test_bad_options_and_changed_data_are_refused():
    x = X.copy()
    fit = lk.fit(lk.Gamma(), x)
    with pytest.raises(lk.DataError, match="n_resamples is 5"):
        fit.gof(5)
    x *= 2
    with pytest.raises(lk.DataError, match="changed"):
        fit.gof()


DOSE = np.linspace(-1, 1, 100)


def test_a_regression_is_tested_by_its_residuals():
    y, weights = 5 * DOSE + np.random.default_rng(1).normal(size=100), np.arange(100) % 3
    residuals = y - np.polyval(np.polyfit(DOSE, y, 1), DOSE)
    u = stats.norm.cdf(residuals / residuals.std())
    result = lk.fit(lk.Normal(lk.Linear()), y, data=DOSE).gof(199)
    assert_allclose(list(result.statistics.values()), [anderson_darling(u), stats.kstest(u, "uniform")[0]])
    assert lk.fit(lk.Normal(lk.Linear()), 5 * DOSE + X, data=DOSE).gof(199).pvalue < 0.02
    gaps = np.where(weights == 0, np.nan, DOSE)
    weighted, repeated = (
        lk.fit(
            lk.Normal(lk.Linear(offset=X)), y, data=gaps, weights=weights + (weights == 0), nan_policy="omit"
        ),
        lk.fit(lk.Normal(lk.Linear(offset=X.repeat(weights))), y.repeat(weights), data=DOSE.repeat(weights)),
    )
    assert weighted.gof(99).pvalues == repeated.gof(99).pvalues


@pytest.mark.parametrize(
    ("model", "truth"),
    [
        (lk.Normal(lk.Linear("dose"), lk.Linear("dose")), lk.Normal(DOSE, np.exp(DOSE))),
        (lk.Poisson(lk.Linear(), exposure="days"), lk.Poisson(np.exp(DOSE), exposure=EXPOSURE)),
    ],
)
def test_a_true_regression_has_uniform_pvalues(model, truth):
    data = {"dose": DOSE, "days": EXPOSURE}
    fits = (lk.fit(model, y, data=data) for y in truth.sample((60, 100), 0))
    pvalues = [fit.gof(19, rng=seed).pvalue for seed, fit in enumerate(fits)]
    assert np.mean(pvalues) == pytest.approx(0.525, abs=3 * (12 * 60) ** -0.5)


@pytest.mark.parametrize("family", [lk.Bernoulli, lk.Categorical])
def test_a_regression_of_labels_has_no_family_to_test(family):
    with pytest.raises(lk.DataError, match="only its predictors"):
        lk.fit(family(lk.Linear()), COUNTS > 2, data=DOSE).gof()
