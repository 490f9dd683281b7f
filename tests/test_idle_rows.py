"""Among many rows, those that are missing or have no weight change nothing."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import likeliest as lk
from families import FAMILIES, each

ROWS = 20_000


def with_idle_rows(x, kind):
    """Arguments that hold ``x`` among rows which do not count, and the weights of its own rows."""
    rng = np.random.default_rng(1)
    live = np.sort(rng.choice(np.arange(3000, 2 * len(x)), len(x), replace=False))
    weights, cells = np.zeros(2 * len(x)), np.resize([np.nan, -5.5, 1e300, -np.inf, 0], 2 * len(x))
    if kind == "missing":
        cells[:] = np.nan
    cells[live], weights[live] = x, rng.uniform(0.5, 2, len(x))
    if kind == "missing":
        return cells, {"nan_policy": "omit"}, None
    return cells, {"weights": weights}, weights[live]


@each(FAMILIES)
@pytest.mark.parametrize("kind", ["missing", "weightless"])
@pytest.mark.parametrize("regularize", [False, True])
def test_a_fit_is_that_of_the_rows_that_count(family, kind, regularize):
    x = family.draw(ROWS, 0)
    cells, options, weights = with_idle_rows(x, kind)
    fit = lk.fit(family.model(), cells, regularize=regularize, **options)
    alone = lk.fit(family.model(), x, weights=weights, regularize=regularize)
    assert (fit.status, fit.n, fit.loglik) == (
        alone.status,
        pytest.approx(alone.n),
        pytest.approx(alone.loglik),
    )
    for name in alone.stderr:
        assert_allclose(fit.params[name], alone.params[name], rtol=1e-9)
        assert_allclose(fit.stderr[name], alone.stderr[name], rtol=1e-7)


@pytest.mark.parametrize("unit", [1e-200, 1, 1e200])
@pytest.mark.parametrize("kind", ["missing", "weightless"])
def test_a_normal_has_the_moments_of_the_rows_that_count(unit, kind):
    x = np.random.default_rng(0).normal(1e6, 2, ROWS)
    cells, options, weights = with_idle_rows(x * unit, kind)
    mean = np.average(x, weights=weights)
    sigma = np.average((x - mean) ** 2, weights=weights) ** 0.5
    fit = lk.fit(lk.Normal(), cells, **options)
    assert_allclose(list(fit.params.values()), [mean * unit, sigma * unit], rtol=1e-9)
    assert_allclose(fit.interval("sigma"), fit.interval("sigma", method="wald"), rtol=1e-3)


def test_a_prior_and_a_grid_see_only_the_rows_that_count():
    x = np.random.default_rng(0).normal(size=ROWS)
    cells, options, _ = with_idle_rows(x, "missing")
    model, axis = lk.Normal(lk.Normal(1, 0.01), 1), np.linspace(0.2, 0.4, 5)
    assert lk.fit(model, cells, **options).params["mu"] == pytest.approx((x.sum() + 1e4) / (ROWS + 1e4))
    assert_allclose(
        lk.grid(model, cells, {"mu": axis}, **options).loglik,
        -0.5 * ((x[:, None] - axis) ** 2 + np.log(2 * np.pi)).sum(axis=0),
    )


def test_many_rows_of_which_none_or_only_ties_count():
    cells = np.full(ROWS, np.nan)
    with pytest.raises(lk.DataError, match="only missing values"):
        lk.fit(lk.Normal(), cells, nan_policy="omit")
    cells[::7] = 0.1
    assert lk.fit(lk.Normal(), cells, nan_policy="omit").params == {"mu": 0.1, "sigma": 0}
    with pytest.raises(lk.NoEstimateError, match="no spread"):
        lk.fit(lk.Gamma(), cells, nan_policy="omit")


@pytest.mark.parametrize("family", [lk.Gamma, lk.LogNormal, lk.Exponential, lk.InverseGamma, lk.Beta])
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf, -1, 1e305])
def test_a_bad_row_that_counts_is_named_among_many(family, bad):
    x = np.random.default_rng(0).uniform(0.1, 0.9, ROWS)
    x[12_345] = bad
    with pytest.raises(lk.DataError, match=r"x\[12345\]"):
        lk.fit(family(), x)


#: Enough that the rows which count are read through a view, and not copied.
MANY = 1_600_000


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int64])
@pytest.mark.parametrize("order", "CF")
def test_a_large_matrix_has_the_moments_of_the_rows_that_count(dtype, order):
    rng = np.random.default_rng(0)
    x = np.asarray(rng.normal(500, 40, (MANY, 2)), dtype, order)[::-1]
    weights = rng.integers(4, size=MANY)
    x[weights == 0] = -(10**9)
    fit, live = lk.fit(lk.MultivariateNormal(), x, weights=weights), weights > 0
    kept = x[live].astype(float)
    assert_allclose(fit.params["mean"], np.average(kept, axis=0, weights=weights[live]), rtol=1e-11)
    assert_allclose(fit.params["cov"], np.cov(kept.T, fweights=weights[live], ddof=0), rtol=1e-9)


@pytest.mark.parametrize(
    "model", [lk.Weibull(), lk.Laplace(), lk.Uniform(), lk.Mixture(lk.LogNormal(), k=2)], ids=repr
)
def test_a_large_fit_is_that_of_the_rows_that_count(model):
    rng = np.random.default_rng(0)
    x, weights = rng.gamma(rng.choice([2, 40], MANY)), rng.integers(4, size=MANY) / 2
    x[weights == 0] = -1
    fit, alone = lk.fit(model, x, weights=weights), lk.fit(model, x[x > 0], weights=weights[x > 0])
    assert fit.loglik == pytest.approx(alone.loglik, rel=1e-12)
    for name, value in alone.params.items():
        assert_allclose(fit.params[name], value, rtol=1e-8)


def test_rows_of_almost_no_weight_do_not_mislead_a_large_vector_fit():
    x, weights = np.random.default_rng(0).normal(size=(ROWS, 2)), np.ones(ROWS)
    x[5:], weights[5:] = x[5:] * 1e90, 1e-300
    fit = lk.fit(lk.MultivariateNormal(), x, weights=weights)
    assert_allclose(fit.params["cov"], np.cov(x[:5].T, ddof=0), rtol=1e-10)
