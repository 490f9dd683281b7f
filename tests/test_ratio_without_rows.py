"""The likelihood-ratio test of fits that do not hold their rows."""

import numpy as np
import pytest
from scipy import stats

import likeliest as lk
from chunking import cut

RNG = np.random.default_rng(0)
DATA = {name: RNG.normal(size=500) for name in "abc"}
DATA |= {"y": 0.1 * DATA["b"] + RNG.normal(size=500), "days": RNG.uniform(1, 3, 500)}
DATA |= {"count": RNG.poisson(2.1 * DATA["days"]), "site": RNG.choice(["north", "south", "east"], 500)}
Y, POINTS = DATA["y"], np.c_[DATA["b"], DATA["y"]]
WAYS = {
    "chunks": lambda model, x, **options: lk.fit(model, x, data=cut(DATA), **options),
    "saved": lambda model, x, **options: lk.from_json(lk.fit(model, x, data=DATA, **options).to_json()),
}
each_way = pytest.mark.parametrize("fit", WAYS.values(), ids=WAYS)


def normal(*columns, **slots):
    return lk.Normal(lk.Linear(columns, **slots))


def check(test, statistic, df):
    assert (test.statistic, test.df, test.method) == (pytest.approx(statistic), df, "chi2")
    assert test.pvalue == pytest.approx(stats.chi2.sf(statistic, df))
    assert "taken to be the same" in test.summary()


def test_summaries():
    null, full = (lk.Summary(model).update(Y).fit() for model in (lk.Normal(0), lk.Normal()))
    for pair in ((null, full), (lk.fit(lk.Normal(0), Y), full)):
        check(lk.likelihood_ratio_test(*pair), 500 * np.log(np.mean(Y**2) / Y.var()), 1)


@pytest.mark.parametrize(
    "null", [lk.MultivariateNormal(structure="diag"), lk.Independent(lk.Normal())], ids=repr
)
@pytest.mark.parametrize("x", [POINTS, {"b": DATA["b"], "y": Y}], ids=["matrix", "named"])
def test_a_correlation(null, x):
    fits = (lk.fit(model, cut(x)) for model in (null, lk.MultivariateNormal()))
    check(lk.likelihood_ratio_test(*fits), -500 * np.log(1 - np.corrcoef(POINTS.T)[0, 1] ** 2), 1)


@each_way
def test_an_exposure(fit):
    test = lk.likelihood_ratio_test(*(fit(lk.Poisson(rate, exposure="days"), "count") for rate in (2, ...)))
    seen, expected = DATA["count"].sum(), 2 * DATA["days"].sum()
    check(test, 2 * (seen * np.log(seen / expected) - seen + expected), 1)


@each_way
def test_regressions(fit):
    def misfit(*columns):
        return np.linalg.lstsq(np.column_stack([np.ones(500), *columns]), Y)[1][0]

    a, b, sites = DATA["a"], DATA["b"], DATA["site"][:, None] == ["north", "south"]
    for null, full, ratio, df in [
        (normal("a"), normal("b", "a"), misfit(a) / misfit(a, b), 1),
        (lk.Normal(), normal("a", "b"), misfit() / misfit(a, b), 2),
        (normal("site"), normal("site", "b"), misfit(sites) / misfit(sites, b), 1),
    ]:
        check(lk.likelihood_ratio_test(fit(null, "y"), fit(full, "y")), 500 * np.log(ratio), df)


@each_way
@pytest.mark.parametrize(
    ("null", "full"),
    [
        (normal("c"), normal("a", "b")),
        (normal("a"), normal("a", "b", "c", intercept=0)),
        (normal("a", offset="c"), normal("a", "b")),
        (lk.Normal(), normal("a", "b", intercept=0)),
        (lk.Normal(sigma="days"), lk.Normal()),
        (lk.Normal(var="days"), lk.Normal()),
        (lk.Normal(lk.Linear(["a"], coef=[5], intercept=0)), lk.Normal()),
    ],
    ids=repr,
)
def test_models_that_are_not_nested_are_refused(fit, null, full):
    with pytest.raises(lk.DataError, match="special case"):
        lk.likelihood_ratio_test(fit(null, "y"), fit(full, "y"))


@each_way
def test_what_needs_a_bootstrap_is_refused(fit):
    null = fit(lk.Normal(0), "y")
    for full, method, reason in [
        (fit(lk.Normal(), "y"), "bootstrap", "needs the data"),
        (fit(lk.StudentT(), "y"), "auto", "on an edge"),
        (fit(lk.Normal(), "y", regularize=True), "auto", "a prior"),
    ]:
        with pytest.raises(lk.DataError, match=reason):
            lk.likelihood_ratio_test(null, full, method=method)


def test_different_data_are_refused_where_that_shows():
    with pytest.raises(lk.DataError, match="different data"):
        lk.likelihood_ratio_test(lk.fit(lk.Normal(0), cut(Y)), lk.fit(lk.Normal(), cut(Y[1:])))
    null = lk.fit(lk.MultivariateNormal(structure="diag"), cut({"a": DATA["a"], "y": Y}))
    with pytest.raises(lk.DataError, match="same ones"):
        lk.likelihood_ratio_test(null, lk.fit(lk.MultivariateNormal(), cut({"b": DATA["b"], "y": Y})))
