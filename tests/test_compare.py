"""Rankings of models, and likelihood-ratio tests."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import likeliest as lk

RNG = np.random.default_rng(0)
X, COUNTS, PAIRS = RNG.gamma(3, 1, 80), RNG.poisson(3, 80), RNG.normal(size=(60, 2))
EXPOSURE = np.linspace(1, 4, 80)
PEAKS = np.r_[RNG.normal(0, 1, 40), RNG.normal(7, 1, 30)]
LIFETIMES = lk.Censored.right(np.minimum(X, 4), censored=X > 4)
TWO = lk.Mixture(lk.Normal(), k=2)


def ratio(null, full, x, **options):
    return lk.likelihood_ratio_test(lk.fit(null, x), lk.fit(full, x), **{"n_resamples": 19, **options})


@pytest.mark.parametrize(("criterion", "price"), [("aic", 2), ("bic", np.log(len(X)))])
def test_scores_differences_and_weights(criterion, price):
    scores = np.array(
        [
            2 * price - 2 * stats.gamma.logpdf(X, *stats.gamma.fit(X, floc=0)).sum(),
            price - 2 * stats.expon.logpdf(X, scale=X.mean()).sum(),
        ]
    )
    table = lk.compare([lk.Exponential(), lk.Gamma()], X, criterion)
    frame, odds = table.to_frame(), np.exp((scores[0] - scores) / 2)
    assert list(frame["model"]) == ["Gamma()", "Exponential()"]
    assert_allclose(frame[criterion], scores)
    assert_allclose(frame["difference"], scores - scores[0], atol=1e-8)
    assert_allclose(list(table.weights.values()), odds / odds.sum(), rtol=1e-6)
    assert table.best.model == lk.Gamma()


@pytest.mark.parametrize("criterion", ["aic", "bic", "cv"])
def test_two_peaks_need_two_components(criterion):
    assert next(iter(lk.compare({"one": lk.Normal(), "two": TWO}, PEAKS, criterion).fits)) == "two"


def test_leaving_one_out_matches_the_definition():
    rest = [np.delete(np.arange(80), i) for i in range(80)]
    normal = sum(stats.norm.logpdf(X[i], X[own].mean(), X[own].std()) for i, own in enumerate(rest))
    rates = np.array([COUNTS[own].sum() / EXPOSURE[own].sum() for own in rest])
    poisson = stats.poisson.logpmf(COUNTS, rates * EXPOSURE).sum()
    times, failed = np.minimum(X, 4), X <= 4
    rates = (failed.sum() - failed) / (times.sum() - times)
    for model, x, expected in [
        (lk.Normal(), X, normal),
        (lk.Poisson(exposure=EXPOSURE), COUNTS, poisson),
        (lk.Exponential(), LIFETIMES, np.sum(failed * np.log(rates) - rates * times)),
    ]:
        assert_allclose(lk.compare({"m": model}, x, "cv", folds=80).scores["m"], -2 * expected)


def test_a_weight_is_dealt_out_as_repeated_rows():
    values, weights = [0, 1, 2, 5], [4, 9, 6, 1]
    weighted = lk.compare([lk.Poisson()], values, "cv", weights=weights, folds=20)
    repeated = lk.compare([lk.Poisson()], np.repeat(values, weights), "cv", folds=20)
    assert weighted.scores == pytest.approx(repeated.scores)


def test_missing_rows_do_not_count():
    table = lk.compare(None, np.r_[X, np.nan], "cv", nan_policy="omit")
    assert table.scores == pytest.approx(lk.compare(None, X, "cv").scores)


def test_a_held_out_row_counts_with_the_cells_that_it_has():
    x = np.where(np.arange(120).reshape(60, 2) % 7, PAIRS, np.nan)
    models = [lk.MultivariateNormal(structure="diag"), lk.Independent(lk.Normal())]
    columns = [column[~np.isnan(column)] for column in x.T]
    expected = sum(
        lk.compare({"m": lk.Normal()}, each, "cv", folds=len(each)).scores["m"] for each in columns
    )
    assert_allclose(list(lk.compare(models, x, "cv", folds=60, nan_policy="omit").scores.values()), expected)


def test_a_model_without_a_score_stays_with_its_reason():
    frame = lk.compare([lk.Normal(), lk.Beta(), lk.Gamma(), lk.Exponential()], [1.5, 1.5, 1.5]).to_frame()
    assert list(frame["status"]) == ["converged", "unranked", "invalid_data", "no_estimate"]
    assert frame["model"][0] == "Exponential()"
    assert "degenerate" in frame["reason"][1]
    assert "a held-out row is impossible" in str(lk.compare([lk.Uniform(), lk.Normal()], X, "cv"))
    with pytest.raises(lk.NoEstimateError, match="degenerate"):
        lk.compare([lk.Normal()], [1.5, 1.5])


def test_families_are_chosen_by_the_data():
    assert set(lk.compare(None, COUNTS).fits) == {"Poisson()", "NegativeBinomial()"}
    assert "whole numbers" in str(lk.compare(None, COUNTS.astype(float)))
    assert "negative" in str(lk.compare(None, COUNTS - 3))
    assert {"Gamma()", "Normal()"} <= set(lk.compare(None, LIFETIMES).fits)
    assert "Gamma()" not in str(lk.compare(None, X - 3))
    assert isinstance(lk.compare(None, ["a", "b"]).best.model, lk.Categorical)
    assert lk.compare(None, PAIRS).best.model.structure == "spherical"
    assert isinstance(lk.compare(None, RNG.dirichlet([2, 3, 4], 20)).best.model, lk.Dirichlet)


def test_the_frame_is_of_the_kind_that_came_in():
    assert isinstance(lk.compare(None, "x", data=pl.DataFrame({"x": X})).to_frame(), pl.DataFrame)
    assert isinstance(lk.compare(None, X).to_frame(), pd.DataFrame)


def test_rounded_rows_have_a_probability_under_both_kinds():
    table = lk.compare([lk.Normal(), lk.Poisson()], lk.Censored(COUNTS - 0.5, COUNTS + 0.5))
    assert_allclose(table.fits["Poisson()"].loglik, stats.poisson.logpmf(COUNTS, COUNTS.mean()).sum())


@pytest.mark.parametrize(
    ("models", "x", "options", "message"),
    [
        ([lk.Normal(), lk.Poisson()], COUNTS, {}, "densities and Poisson.. gives probabilities"),
        ([lk.Normal(), lk.Mixture([lk.Constant(0), lk.Gamma()])], np.r_[0, 0, X], {}, "probabilities at"),
        ([lk.MultivariateNormal(), lk.Independent({0: lk.Normal()})], PAIRS, {}, "same ones"),
        (None, [1.5, np.nan], {}, "nan_policy"),
        ([], X, {}, "models is"),
        (lk.Normal(), X, {}, "models is"),
        ([lk.Normal], X, {}, "call it"),
        (None, X, {"criterion": "hqc"}, "criterion is"),
        (None, X, {"criterion": "cv", "folds": 81}, "folds is 81"),
        (None, X, {"rng": -1}, "rng is"),
    ],
)
def test_comparisons_that_are_refused(models, x, options, message):
    with pytest.raises(lk.DataError, match=message):
        lk.compare(models, x, **options)


def test_the_chi_squared_rule():
    test, expected = ratio(lk.Normal(3), lk.Normal(), X), len(X) * np.log(np.mean((X - 3) ** 2) / X.var())
    assert (test.method, test.df) == ("chi2", 1)
    assert_allclose([test.statistic, test.pvalue], [expected, stats.chi2.sf(expected, 1)])


def test_the_bootstrap_finds_the_exact_t_test():
    x = X[:6]
    test = ratio(lk.Normal(2), lk.Normal(), x, method="bootstrap", n_resamples=20000)
    assert test.pvalue == pytest.approx(stats.ttest_1samp(x, 2).pvalue, abs=0.012)


def test_on_an_edge_the_tail_is_about_half_of_chi_squared():
    x = lk.NegativeBinomial(mean=5, size=40).sample(600, rng=2)
    test = ratio(lk.Poisson(), lk.NegativeBinomial(), x, n_resamples=1999)
    assert test.statistic > 0.5
    assert test.pvalue == pytest.approx(stats.chi2.sf(test.statistic, 1) / 2, abs=0.025)


@pytest.mark.parametrize(
    ("null", "full", "x", "method", "df"),
    [
        (lk.Exponential(), lk.Weibull(), LIFETIMES, "chi2", 1),
        (lk.Exponential(rate=0.5), lk.Gamma(mean=2), X, "chi2", 1),
        (lk.Normal(3, var=4), lk.Normal(sigma=2), X, "chi2", 1),
        (lk.Gumbel(), lk.GEV(), X, "chi2", 1),
        (lk.Cauchy(), lk.StudentT(), X, "chi2", 1),
        (lk.Truncated(lk.Exponential(), high=20), lk.Truncated(lk.Gamma(), high=20), X, "chi2", 1),
        (lk.MultivariateNormal(structure="spherical"), lk.MultivariateNormal(), PAIRS, "chi2", 2),
        (lk.Independent(lk.Normal()), lk.MultivariateNormal(), PAIRS, "chi2", 1),
        (lk.Categorical([0.5, 0.5], labels=["b", "a"]), lk.Categorical(), list("aabab"), "chi2", 1),
        (lk.Mixture(lk.Normal(), k=2, tied=["sigma"]), TWO, PEAKS, "chi2", 1),
        (lk.Normal(), lk.StudentT(), X, "bootstrap", 1),
        (lk.Poisson(exposure=EXPOSURE), lk.NegativeBinomial(exposure=EXPOSURE), COUNTS, "bootstrap", 1),
        (lk.Poisson(), lk.Mixture([lk.Constant(0), lk.Poisson()]), COUNTS, "bootstrap", 1),
        (lk.Uniform(low=0), lk.Uniform(), X, "bootstrap", 1),
        (lk.Normal(0), lk.Normal(lk.Normal(0, 5)), X, "bootstrap", 1),
        (lk.Normal(), TWO, PEAKS, "bootstrap", 3),
        (lk.MultivariateNormal(), lk.Mixture(lk.MultivariateNormal(), k=2), PAIRS, "bootstrap", 6),
    ],
)
def test_the_method_suits_the_pair(null, full, x, method, df):
    test = ratio(null, full, x)
    assert (test.method, test.df) == (method, df)
    assert 0 <= test.pvalue <= 1


@pytest.mark.parametrize(
    ("null", "full", "x", "message"),
    [
        (lk.Gamma(), lk.Exponential(), X, "must come first"),
        (lk.Exponential(), lk.LogNormal(), X, "special case"),
        (lk.Normal(1, 2), lk.Normal(sigma=3), X, "special case"),
        (lk.Normal(X / 2), lk.Normal(), X, "special case"),
        (lk.Poisson(exposure=EXPOSURE), lk.NegativeBinomial(), COUNTS, "special case"),
        (lk.Laplace(), TWO, PEAKS, "special case"),
        (lk.Poisson(), lk.Normal(), COUNTS, "same kind"),
        (lk.Normal(), lk.StudentT(), LIFETIMES, "censored"),
        (lk.Normal(0, 1), lk.Normal(), [2, 2], "finite maximum"),
    ],
)
def test_ratios_that_are_refused(null, full, x, message):
    with pytest.raises(lk.DataError, match=message):
        ratio(null, full, x)


def test_nesting_may_be_asserted():
    assert ratio(lk.Exponential(), lk.LogNormal(), X, assume_nested=True).method == "bootstrap"
    with pytest.raises(lk.DataError, match="not nested"):
        ratio(lk.Exponential(), lk.Pareto(), X, assume_nested=True)


def test_the_fits_must_be_of_the_same_data():
    null = lk.fit(lk.Exponential(), X)
    assert lk.likelihood_ratio_test(null, lk.fit(lk.Gamma(), pd.DataFrame({"x": X}))).df == 1
    for x, weights in [(X + 1e-9, None), (X[1:], None), (X, EXPOSURE), (LIFETIMES, None)]:
        with pytest.raises(lk.DataError, match="different data"):
            lk.likelihood_ratio_test(null, lk.fit(lk.Gamma(), x, weights=weights))


FRAME = pd.DataFrame(
    {
        "a": RNG.normal(size=80),
        "b": RNG.normal(size=80),
        "g": np.array(list("uvw"))[np.arange(80) % 3],
        "days": EXPOSURE,
    }
)
Y, LABELS = 1 + 0.5 * FRAME["a"].to_numpy() + RNG.normal(size=80), RNG.choice(list("xyz"), 80)
A, AB, LOG = lk.Linear(["a"]), lk.Linear(["a", "b"]), np.log(EXPOSURE)


def squares(columns, rows=slice(None)):
    """The residuals of all rows from least squares on some."""
    design = np.c_[np.ones(80), FRAME[columns]]
    return (Y - design @ np.linalg.lstsq(design[rows], Y[rows])[0]) ** 2


def test_regressions_are_ranked():
    models = {"": lk.Normal(), "a": lk.Normal(A), "ab": lk.Normal(AB)}
    for criterion, price in (("aic", 2), ("bic", np.log(80))):
        for name, score in lk.compare(models, Y, criterion, data=FRAME).scores.items():
            deviance = 80 * (np.log(2 * np.pi * squares(list(name)).mean()) + 1)
            assert score == pytest.approx(deviance + price * (len(name) + 2))
    left_out = [(squares(["a"], np.arange(80) != row), row) for row in range(80)]
    logs = [stats.norm.logpdf(own[row] ** 0.5, 0, np.delete(own, row).mean() ** 0.5) for own, row in left_out]
    table = lk.compare([lk.Normal(A)], Y, "cv", data=FRAME, folds=80)
    assert list(table.scores.values()) == pytest.approx([-2 * sum(logs)])


@pytest.mark.parametrize(
    ("plain", "regression", "y"),
    [
        (lk.Categorical(), lk.Categorical(lk.Linear([])), LABELS),
        (lk.Weibull(), lk.Weibull(scale=lk.Linear([])), LIFETIMES),
        (lk.Poisson(exposure="days"), lk.Poisson(lk.Linear([], offset=LOG)), COUNTS),
    ],
)
def test_an_intercept_alone_is_held_out_as_the_plain_family_is(plain, regression, y):
    first, second = lk.compare([plain, regression], y, "cv", data=FRAME).scores.values()
    assert first == pytest.approx(second)


def test_one_model_does_not_take_a_column_from_the_next():
    models = {"known": lk.Poisson(lk.Linear(), exposure="days"), "free": lk.Poisson(lk.Linear())}
    fits = lk.compare(models, COUNTS, data=FRAME).fits
    assert ["rate.coef[days]" in fits[name].names for name in models] == [False, True]


def test_regressions_must_omit_the_same_rows():
    options = {"data": FRAME.assign(b=FRAME["b"].where(FRAME.index > 4)), "nan_policy": "omit"}
    with pytest.raises(lk.DataError, match="omit different rows"):
        lk.compare([lk.Normal(A), lk.Normal(AB)], Y, **options)
    with pytest.raises(lk.DataError, match="different data"):
        lk.likelihood_ratio_test(*(lk.fit(lk.Normal(slot), Y, **options) for slot in (A, AB)))
    models = [lk.Normal(lk.Linear(["b"])), lk.Normal(AB)]
    dropped = lk.compare(models, Y[5:], "cv", data=FRAME[5:])
    assert lk.compare(models, Y, "cv", **options).scores == pytest.approx(dropped.scores)


def test_the_bootstrap_of_a_regression_finds_the_exact_f_test():
    fits = (
        lk.fit(lk.Normal(lk.Linear()), Y, data=FRAME[["a"]].to_numpy()),
        lk.fit(lk.Normal(AB), Y, data=FRAME),
    )
    share = squares(["a"]).sum() / squares(["a", "b"]).sum()
    assert lk.likelihood_ratio_test(*fits).pvalue == pytest.approx(stats.chi2.sf(80 * np.log(share), 1))
    simulated = lk.likelihood_ratio_test(*fits, method="bootstrap").pvalue
    assert simulated == pytest.approx(stats.f.sf(77 * (share - 1), 1, 77), abs=0.04)


@pytest.mark.parametrize(
    ("null", "full", "y", "method", "df"),
    [
        (lk.Normal(), lk.Normal(lk.Linear()), Y, "chi2", 5),
        (lk.Normal(0, 1), lk.Normal(A), Y, "chi2", 3),
        (lk.Normal(lk.Linear(["a"], coef=1)), lk.Normal(A), Y, "chi2", 1),
        (lk.Normal(A), lk.Normal(A, var=lk.Linear(["g"])), Y, "chi2", 2),
        (lk.Normal(A), lk.Normal(lk.Linear(["a", "b"], coef=lk.Normal(0, 1))), Y, "bootstrap", 1),
        (lk.Normal(A), lk.StudentT(loc=AB), Y, "bootstrap", 2),
        (lk.Exponential(rate=A), lk.Weibull(scale=A), LIFETIMES, "chi2", 1),
        (lk.Exponential(rate=A), lk.Gamma(mean=A), X, "chi2", 1),
        (
            lk.Poisson(A, exposure="days"),
            lk.NegativeBinomial(mean=A, exposure="days"),
            COUNTS,
            "bootstrap",
            1,
        ),
        (lk.Poisson(lk.Linear([], offset=LOG)), lk.Poisson(lk.Linear(["g"], offset=LOG)), COUNTS, "chi2", 2),
        (lk.Truncated(lk.Normal(A), -3), lk.Truncated(lk.Normal(AB), -3), Y, "chi2", 1),
        (lk.Bernoulli(A), lk.Bernoulli(AB), Y > 1, "chi2", 1),
        (lk.Categorical(), lk.Categorical(A), LABELS, "chi2", 2),
        (lk.Categorical(A), lk.Categorical(AB), LABELS, "chi2", 2),
    ],
)
def test_nested_regressions(null, full, y, method, df):
    fits = [lk.fit(model, y, data=FRAME, weights=np.arange(80) % 4) for model in (null, full)]
    test = lk.likelihood_ratio_test(*fits, n_resamples=19)
    assert (test.method, test.df) == (method, df)
    if y is not LIFETIMES:
        assert lk.likelihood_ratio_test(*fits, method="bootstrap", n_resamples=19).n_resamples == 19


@pytest.mark.parametrize(
    ("null", "full", "y"),
    [
        (lk.Normal(lk.Linear(["days"])), lk.Normal(AB), Y),
        (lk.Normal(), lk.Normal(lk.Linear(["a", "b"], intercept=0)), Y),
        (lk.Normal(sigma=A), lk.Normal(AB), Y),
        (lk.Normal(lk.Linear(["a"], intercept=0), 1), lk.Normal(), Y),
        (lk.Laplace(A), lk.Normal(AB), Y),
        (lk.Poisson(lk.Linear(["a"], offset=LOG)), lk.Poisson(AB), COUNTS),
        (lk.Categorical(lk.Linear(["days"])), lk.Categorical(AB), LABELS),
    ],
)
def test_regressions_that_are_not_nested(null, full, y):
    with pytest.raises(lk.DataError, match="special case"):
        lk.likelihood_ratio_test(lk.fit(null, y, data=FRAME), lk.fit(full, y, data=FRAME))


def test_chunks_are_not_compared():
    for models in (None, [lk.Normal()]):
        with pytest.raises(lk.DataError, match="in memory"):
            lk.compare(models, lk.Chunks([X]))


def test_a_likelihood_given_the_totals_is_not_ranked_against_a_joint_one():
    x = np.random.default_rng(0).multinomial(8, [0.1, 0.2, 0.3, 0.4], 40)
    halves = lk.Independent({(0, 1): lk.Multinomial(), (2, 3): lk.Multinomial()})
    for other in (lk.Independent(lk.Poisson()), halves):
        with pytest.raises(lk.DataError, match="does not model the totals"):
            lk.compare([lk.Multinomial(), other], x)
    with pytest.raises(lk.DataError, match="does not model the totals"):
        lk.compare([lk.Multinomial(8), lk.Multinomial(), lk.Independent(lk.Poisson())], x)
    best = lk.compare([lk.Multinomial(8, [0.25] * 4), lk.Multinomial()], x).best
    assert best.loglik == pytest.approx(stats.multinomial(8, x.mean(axis=0) / 8).logpmf(x).sum())
