"""Coefficients and standard errors on real data, beside scikit-learn, statsmodels and lifelines."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import datasets, linear_model

import likeliest as lk
from regressions import estimates, flat, line, logistic, normal, with_ones


def load(name):
    data = getattr(sm.datasets, name).load_pandas()
    return data.exog.to_numpy(float), data.endog.to_numpy(float)


def test_least_squares():
    x, y = load("longley")
    fit, peer = lk.fit(normal(), y, data=x), sm.OLS(y, with_ones(x)).fit()
    assert_allclose(line(fit, "mu"), peer.params, rtol=1e-8)
    assert_allclose(flat(fit.stderr)[:-1], peer.bse * np.sqrt(peer.df_resid / len(y)), rtol=1e-7)
    assert_allclose(fit.loglik, peer.llf)


@pytest.mark.parametrize(
    ("model", "kind", "name"),
    [(logistic(), sm.Logit, "spector"), (lk.Poisson(lk.Linear()), sm.Poisson, "randhie")],
)
def test_logistic_and_poisson(model, kind, name):
    x, y = load(name)
    fit, peer = lk.fit(model, y, data=x), kind(y, with_ones(x)).fit(disp=0)
    assert_allclose(estimates(fit), peer.params, rtol=1e-7)
    assert_allclose(flat(fit.stderr), peer.bse, rtol=1e-5)
    assert_allclose([fit.loglik, fit.aic, fit.bic], [peer.llf, peer.aic, peer.bic])


def test_negative_binomial():
    x, y = (own[::10] for own in load("randhie"))
    fit = lk.fit(lk.NegativeBinomial(mean=lk.Linear()), y, data=x)
    peer = sm.NegativeBinomial(y, with_ones(x)).fit(method="newton", disp=0)
    assert_allclose([*line(fit, "mean"), 1 / fit.params["size"]], peer.params, rtol=1e-6)
    assert_allclose(flat(fit.stderr)[:-1], peer.bse[:-1], rtol=1e-5)


def test_gamma():
    x, y = load("scotland")
    fit = lk.fit(lk.Gamma(mean=lk.Linear()), y, data=x)
    model = sm.GLM(y, with_ones(x), sm.families.Gamma(sm.families.links.Log()))
    best = model.fit(tol=1e-13).params
    information = -model.hessian(best, scale=1 / fit.params["shape"], observed=True)
    assert_allclose(line(fit, "mean"), best, rtol=1e-6)
    assert_allclose(flat(fit.stderr)[1:], np.sqrt(np.diag(np.linalg.inv(information))), rtol=1e-5)


def test_multinomial():
    x, y = load("anes96")
    fit, peer = lk.fit(lk.Categorical(probs=lk.Linear()), y, data=x), sm.MNLogit(y, with_ones(x)).fit(disp=0)
    contrasts = np.kron(np.eye(6), np.c_[-np.ones(6), np.eye(6)])
    assert_allclose(contrasts @ estimates(fit), peer.params.ravel(), rtol=1e-6)
    assert_allclose(np.sqrt(np.diag(contrasts @ fit.cov @ contrasts.T)), peer.bse.ravel(), rtol=1e-5)


def test_ridge_lasso_and_median():
    x, y = datasets.load_diabetes(return_X_y=True)
    ridge, lasso = lk.Normal(0, 100), lk.Laplace(0, 20)
    for model, slot, peer in [
        (normal(50, coef=ridge), "mu", linear_model.Ridge(50**2 / 100**2)),
        (
            normal(50, coef=lasso),
            "mu",
            linear_model.Lasso(lk.l1_strength(lasso, 442, mse_sigma=50) / 2, tol=1e-13),
        ),
        (lk.Laplace(lk.Linear()), "loc", linear_model.QuantileRegressor(alpha=0)),
    ]:
        best, expected = (
            line(lk.fit(model, y, data=x), slot),
            np.append(peer.fit(x, y).coef_, peer.intercept_),
        )
        assert_allclose(best, expected, rtol=1e-7)
        assert_array_equal(best == 0, expected == 0)


def test_penalised_classes():
    x, y = datasets.load_iris(return_X_y=True)
    fit = lk.fit(lk.Categorical(probs=lk.Linear(coef=lk.Normal(0, 2))), y, data=x)
    peer = linear_model.LogisticRegression(alpha=0.25, solver="newton-cg", tol=1e-12).fit(x, y)
    assert_allclose(fit.params["probs.coef"], peer.coef_.T, atol=1e-6)
    assert_allclose(fit.predict(x).params["probs"], peer.predict_proba(x), atol=1e-7)


# From lifelines 0.30.0's WeibullAFTFitter and LogNormalAFTFitter, whose last parameter is a logarithm.
@pytest.mark.parametrize(
    ("model", "names", "best", "errors", "loglik"),
    [
        (
            lk.Weibull(scale=lk.Linear()),
            ("scale", "shape"),
            [-0.1562426, -0.7916873, -0.7220651, 5.4621562, 0.8145542],
            [0.1792872, 0.1050406, 0.2013813, 0.3506061, 0.1441350],
            -89.69631434,
        ),
        (
            lk.LogNormal(lk.Linear()),
            ("mu", "sigma"),
            [-0.0946635, -0.7050794, -0.8539442, 4.9975208, -0.4424489],
            [0.2211441, 0.1250518, 0.2311138, 0.3924031, 0.1292527],
            -93.85057333,
        ),
    ],
)
def test_censored_lifetimes(model, names, best, errors, loglik):
    data = pd.read_csv(Path(__file__).parent / "data" / "leukemia.csv", comment="#")
    fit, (slot, other) = lk.fit(model, lk.Censored.right("t", observed="status"), data=data), names
    found = [
        *fit.stderr[f"{slot}.coef"],
        fit.stderr[f"{slot}.intercept"],
        fit.stderr[other] / fit.params[other],
    ]
    assert_allclose([*line(fit, slot), np.log(fit.params[other])], best, atol=5e-5)
    assert_allclose(found, errors, rtol=1e-4)
    assert_allclose(fit.loglik, loglik, rtol=1e-8)


def test_non_negative_least_squares():
    x, y = datasets.load_diabetes(return_X_y=True)
    fit, peer = (
        lk.fit(normal(1, coef=lk.Uniform(0, 1e9)), y, data=x),
        linear_model.LinearRegression(positive=True),
    )
    assert_allclose(fit.params["mu.coef"], peer.fit(x, y).coef_, rtol=1e-8)
