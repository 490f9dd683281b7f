"""Priors on coefficients, and the penalties that they amount to."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import likeliest as lk
from regressions import (
    binary,
    classes,
    estimates,
    flat,
    least_deviations,
    line,
    logistic,
    maximise,
    noisy,
    normal,
    with_ones,
)

CENTRES, SCALES = np.array([0.1, -0.5, 2.0]), np.array([0.05, 0.02, 3.0])


def assert_l1_optimum(slopes, coef, scale, centre=0.0):
    """The likelihood's slope balances the prior's, or is too weak to leave its corner."""
    pulls, is_held = slopes * scale, coef == centre
    assert is_held.any()
    assert not is_held.all()
    assert_allclose(pulls[~is_held], np.sign(coef - centre)[~is_held], rtol=1e-6)
    assert np.abs(pulls[is_held]).max() <= 1 + 1e-9


@pytest.mark.parametrize("prior", [lk.Normal(CENTRES, SCALES), lk.Normal(CENTRES, var=SCALES**2)])
def test_ridge_has_its_closed_form(prior, simd):
    x, y = noisy()
    z, fit = with_ones(x), lk.fit(normal(2, coef=prior), y, data=x)
    cov = np.linalg.inv(z.T @ z / 4 + np.diag([*SCALES**-2, 0]))
    best = cov @ (z.T @ y / 4 + [*CENTRES / SCALES**2, 0])
    assert_allclose(line(fit, "mu"), best, rtol=1e-10)
    assert_allclose(fit.cov, cov, rtol=1e-9)
    assert_allclose(fit.logpost - fit.loglik, stats.norm.logpdf(best[:3], CENTRES, SCALES).sum())


def test_lasso_holds_coefficients_exactly_at_their_centres(simd):
    x, y = noisy()
    fit = lk.fit(normal(1, coef=lk.Laplace(CENTRES, SCALES)), y, data=x + 0.3)
    coef, residuals = fit.params["mu.coef"], y - with_ones(x + 0.3) @ line(fit, "mu")
    assert_l1_optimum(x.T @ residuals, coef, SCALES, CENTRES)
    assert_array_equal(np.isnan(fit.stderr["mu.coef"]), coef == CENTRES)
    for method in ("wald", "profile", "bootstrap"):
        ends = fit.interval("mu.coef", method=method, n_resamples=40)
        assert_array_equal(np.isnan(ends), [coef == CENTRES] * 2)


@pytest.mark.parametrize(("rows", "columns"), [(80, 10), (30, 100), (60, 600), (9000, 20)])
@pytest.mark.parametrize("is_binary", [False, True])
@pytest.mark.parametrize("kind", [lk.Normal, lk.Laplace])
def test_penalties_at_any_shape(rows, columns, is_binary, kind):
    x, y = (binary if is_binary else noisy)(rows, columns)
    scale = (3 if is_binary else 1) / np.sqrt(rows)
    model = logistic(coef=kind(0, scale)) if is_binary else normal(1, coef=kind(0, scale))
    best = line(lk.fit(model, y, data=x), "p" if is_binary else "mu")
    residuals = y - (special.expit if is_binary else np.array)(with_ones(x) @ best)
    assert abs(residuals.sum()) < 1e-6
    if kind is lk.Laplace:
        assert_l1_optimum(x.T @ residuals, best[:-1], scale)
    else:
        assert_allclose(x.T @ residuals * scale**2, best[:-1], atol=1e-7)


@pytest.mark.parametrize(
    ("prior", "twin", "bounds"),
    [
        (lk.Cauchy(0, 2.5), stats.cauchy(0, 2.5), (None, None)),
        (lk.StudentT(4, CENTRES, [1, 2, 3]), stats.t(4, CENTRES, [1, 2, 3]), (None, None)),
        (lk.Logistic(1, 0.2), stats.logistic(1, 0.2), (None, None)),
        (lk.Gamma(3, rate=2), stats.gamma(3, 0, 0.5), (1e-3, None)),
        (lk.Exponential(rate=2), stats.expon(0, 0.5), (0, None)),
        (lk.Uniform(-0.2, 0.5), stats.uniform(-0.2, 0.7), (-0.2, 0.49999999999)),
        (lk.Truncated(lk.Normal(0, 1), low=0), stats.halfnorm(), (0, None)),
    ],
    ids=lambda value: type(value).__name__,
)
def test_smooth_and_bounded_priors(prior, twin, bounds):
    x, y = binary()
    z, fit = with_ones(x), lk.fit(logistic(coef=prior), y, data=x)
    best, most = maximise(
        lambda t: special.log_expit((2 * y - 1) * (z @ t)).sum() + twin.logpdf(t[:3]).sum(),
        np.full(4, 0.3),
        bounds=[bounds] * 3 + [(None, None)],
    )
    assert_allclose(line(fit, "p"), best, atol=1e-5)
    assert_allclose(fit.logpost, most, rtol=1e-9)
    assert fit.status == ("boundary" if bounds[0] in best else "converged")


def test_a_prior_on_the_intercept():
    x, y = noisy()
    z = with_ones(x + 5)
    fit = lk.fit(normal(1, intercept=lk.Normal(2, 0.1)), y, data=x + 5)
    best = np.linalg.solve(z.T @ z + np.diag([0, 0, 0, 100]), z.T @ y + [0, 0, 0, 200])
    assert_allclose(line(fit, "mu"), best, rtol=1e-9)
    fit = lk.fit(normal(1, intercept=lk.Laplace(0.3, 1e-3)), y, data=x + 5)
    assert fit.params["mu.intercept"] == 0.3
    assert np.isnan(fit.interval("mu.intercept")).all()
    assert_allclose(fit.params["mu.coef"], np.linalg.lstsq(x + 5, y - 0.3)[0])


def test_an_offset_column_does_not_stall_a_penalised_fit():
    fit = lk.fit(
        logistic(coef=lk.Normal(0, 12.5**0.5)), [0, 0, 1, 0, 1, 0, 1, 1], data={"year": range(2001, 2009)}
    )
    assert_allclose(line(fit, "p"), [0.585406, -1173.4466], rtol=1e-6)


def test_sigma_is_estimated_jointly():
    x, y = noisy()
    fit = lk.fit(normal(coef=lk.Normal(0, 0.2)), y, data=x)
    best, _ = maximise(
        lambda t: stats.norm.logpdf(y, with_ones(x) @ t[:4], t[4]).sum() - t[:3] @ t[:3] / 0.08, np.ones(5)
    )
    assert_allclose(estimates(fit), best, atol=1e-6)
    fit = lk.fit(normal(coef=lk.Laplace(0, 0.03)), y, data=x)
    residuals = y - with_ones(x) @ line(fit, "mu")
    assert_allclose(fit.params["sigma"] ** 2, np.mean(residuals**2))
    assert_l1_optimum(x.T @ residuals / np.mean(residuals**2), fit.params["mu.coef"], 0.03)


@pytest.mark.parametrize("kind", [lk.Normal, lk.Laplace])
def test_an_unbounded_joint_objective_is_reported(kind):
    x, y = noisy(20, 40)
    with pytest.raises(lk.NoEstimateError, match=r"unbounded.*sigma"):
        lk.fit(normal(coef=kind(0, 1)), y, data=x)
    assert lk.fit(normal(coef=kind(0, 1)), y, data=x, regularize=True).params["sigma"] > 0
    assert lk.fit(normal(lk.InverseGamma(3, scale=2), coef=kind(0, 1)), y, data=x).status == "converged"


def test_a_weak_lasso_interpolates():
    x, y = noisy(20, 40)
    best, _ = least_deviations(
        np.r_[with_ones(x), np.eye(40, 41)], np.r_[y, np.zeros(40)], [1e3] * 20 + [1] * 40
    )
    assert_allclose(line(lk.fit(normal(1e-4, coef=lk.Laplace(0, 1)), y, data=x), "mu"), best, atol=1e-6)


def test_absolute_deviations_with_an_l1_prior():
    x, y = noisy(61, 6)
    fit = lk.fit(lk.Laplace(lk.Linear(coef=lk.Laplace(0, 0.1)), 1), y, data=x)
    best, _ = least_deviations(np.r_[with_ones(x), 10 * np.eye(6, 7)], np.r_[y, np.zeros(6)])
    assert_allclose(line(fit, "loc"), best, atol=1e-9)
    assert_array_equal(line(fit, "loc") == 0, np.abs(best) < 1e-12)


@pytest.mark.parametrize("prior", [lk.Normal(0, SCALES), lk.Laplace(0, 0.1)], ids=repr)
def test_penalised_classes(prior):
    x, y = classes(150)
    fit = lk.fit(lk.Categorical(probs=lk.Linear(coef=prior)), y, data=x)
    coef, intercept = fit.params["probs.coef"], fit.params["probs.intercept"]
    slopes = x.T @ (np.eye(3)[y] - special.softmax(x @ coef + intercept, axis=1))
    assert abs(intercept.sum()) < 1e-12
    if isinstance(prior, lk.Laplace):
        assert_l1_optimum(slopes, coef, 0.1)
        assert_array_equal(np.isnan(fit.stderr["probs.coef"]), coef == 0)
    else:
        assert_allclose(slopes * SCALES[:, None] ** 2, coef, atol=1e-7)
        assert (flat(fit.stderr) > 0).all()


def test_l1_on_two_classes_is_l1_on_their_log_odds():
    x, y = binary(200)
    fit = lk.fit(lk.Categorical(probs=lk.Linear(coef=lk.Laplace(0, 1))), y, data=x)
    twin, contrasts = lk.fit(logistic(coef=lk.Laplace(0, 1)), y, data=x), np.kron(np.eye(4), [-1, 1])
    assert_allclose(contrasts @ estimates(fit), estimates(twin), rtol=1e-6)
    assert_allclose(contrasts @ np.nan_to_num(fit.cov) @ contrasts.T, twin.cov, rtol=1e-4)


def test_a_bootstrap_of_held_coefficients_alone():
    x, y = noisy()
    fit = lk.fit(normal(1, coef=lk.Laplace(0, 1e-3)), y, data=x)
    for target in ("mu.coef", "mu.coef[1]"):
        assert np.isnan(fit.interval(target, method="bootstrap")).all()


def test_without_priors_is_the_mle():
    x, y = binary()
    model = logistic(coef=lk.Normal(0, 1), intercept=lk.Cauchy(0, 1)).without_priors()
    assert_array_equal(estimates(lk.fit(model, y, data=x)), estimates(lk.fit(logistic(), y, data=x)))


@pytest.mark.parametrize("prior", [lk.Normal([0, 0], 1), lk.Poisson(3), lk.Normal(), lk.Normal(0, 0), None])
def test_unusable_priors_are_refused(prior):
    x, y = noisy()
    with pytest.raises(lk.DataError):
        lk.fit(normal(coef=prior), y, data=x)


def test_penalties_balance_the_mean_loss_at_the_map():
    x, y = noisy()
    for prior, strength in ((lk.Normal(0, 0.3), lk.weight_decay), (lk.Laplace(0, 0.3), lk.l1_strength)):
        best = line(lk.fit(normal(2, coef=prior), y, data=x), "mu")
        pull = x.T @ (y - with_ones(x) @ best) / 80
        shape = best[:3] if strength is lk.weight_decay else np.sign(best[:3])
        assert_allclose(pull / 4, strength(prior, 80) * shape)
        assert_allclose(2 * pull, strength(prior, 80, mse_sigma=2) * shape)
    assert_allclose(lk.weight_decay(lk.Normal(0, var=[4, 1]), 10), [0.025, 0.1])


@pytest.mark.parametrize(("strength", "kind"), [(lk.weight_decay, lk.Normal), (lk.l1_strength, lk.Laplace)])
def test_penalties_refuse_other_priors(strength, kind):
    for prior, n in [(kind(1, 1), 5), (lk.Cauchy(0, 1), 5), (kind(0), 5), (kind(0, 1), 0)]:
        with pytest.raises(lk.DataError):
            strength(prior, n)


def test_sgd_with_weight_decay_reaches_the_map():
    pytest.importorskip("torch")
    found = runpy.run_path(str(Path(__file__).parent.parent / "examples" / "weight_decay.py"))
    assert_allclose(found["trained"], line(found["fit"], "p"), atol=1e-8)


def test_weak_priors_are_the_same_for_weights_and_repeated_rows():
    rng = np.random.default_rng(3)
    X, weights = rng.normal(size=(3000, 2)), rng.integers(0, 4, 3000)
    y, model = X @ [1, -2] + rng.logistic(size=3000), lk.Logistic(lk.Linear())
    weighted = lk.fit(model, y, data=X, weights=weights, regularize=True)
    repeated = lk.fit(model, y.repeat(weights), data=X.repeat(weights, axis=0), regularize=True)
    assert weighted.logpost == pytest.approx(repeated.logpost, abs=1e-6)
