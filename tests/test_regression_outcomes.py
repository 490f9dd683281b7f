"""A regression is right or says why not, and its intervals are what they claim to be."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special, stats

import likeliest as lk
from regressions import (
    assert_same,
    binary,
    classes,
    counts,
    estimates,
    flat,
    line,
    logistic,
    maximise,
    noisy,
    normal,
    with_ones,
)

SOFTMAX = lk.Categorical(probs=lk.Linear())
DROP = stats.chi2.ppf(0.95, 1) / 2


@pytest.mark.parametrize("rows", [40, 30_000])
@pytest.mark.parametrize("kind", ["complete", "quasi", "classes", "counts"])
def test_separation_names_its_column(kind, rows):
    x, y = {"classes": classes, "counts": counts}.get(kind, binary)(rows)
    marker = (np.arange(rows) < 3) * 1.0
    if kind == "complete":
        marker, y = x[:, 2], x[:, 2] > 0.1
    else:
        y[:3] = 0
    model = {"classes": SOFTMAX, "counts": lk.Poisson(lk.Linear())}.get(kind, logistic())
    data = {"age": x[:, 0], "marker": marker}
    with pytest.raises(lk.NoEstimateError, match=r"separation.*'marker'.*regularize") as caught:
        lk.fit(model, y, data=data)
    assert kind == "complete" or "age" not in str(caught.value)
    fit = lk.fit(model, y, data=data, regularize=True)
    assert fit.status == "converged"
    assert np.isfinite([estimates(fit), flat(fit.stderr)]).all()


@pytest.mark.parametrize("rows", [20, 20_000])
def test_one_crossing_pair_is_not_separation(rows):
    x = np.linspace(-1, 1, rows)
    y = (x > 0) * 1.0
    y[[rows // 2 - 1, rows // 2]] = 1, 0
    slope, level = line(lk.fit(logistic(), y, data=x), "p")
    assert_allclose((y - special.expit(slope * x + level)) @ with_ones(x * rows), 0, atol=1e-6)


@pytest.mark.parametrize("model", [logistic(), logistic(coef=lk.Normal(0, 1)), lk.Poisson(lk.Linear())])
def test_one_outcome(model):
    x, _ = binary()
    with pytest.raises(lk.NoEstimateError, match="intercept"):
        lk.fit(model, np.zeros(80), data=x)
    assert lk.fit(model, np.zeros(80), data=x, regularize=True).predict(x).mean().max() < 0.1


def test_all_rows_censored():
    x, y = noisy()
    with pytest.raises(lk.NoEstimateError):
        lk.fit(lk.Weibull(scale=lk.Linear()), lk.Censored(np.exp(y), np.full(80, np.inf)), data=x)


@pytest.mark.parametrize("model", [normal(), logistic(), lk.Laplace(lk.Linear()), SOFTMAX], ids=repr)
@pytest.mark.parametrize("rows", [50, 20_000])
def test_collinearity_names_its_columns(model, rows):
    x, y = binary(rows)
    data = {"a": x[:, 0], "other": x[:, 1], "b": x[:, 2], "total": 0.1 * x[:, 0] + 3 * x[:, 2]}
    with pytest.raises(lk.NoEstimateError, match="collinear") as caught:
        lk.fit(model, y, data=data)
    assert [repr(name) in str(caught.value) for name in data] == [True, False, True, True]
    assert np.isfinite(estimates(lk.fit(model, y, data=data, regularize=True))).all()


def test_a_rare_column_is_not_constant():
    x, y = noisy(20_000)
    x[:, 2] = np.arange(20_000) == 12_345
    assert_allclose(line(lk.fit(normal(), y, data=x), "mu"), np.linalg.lstsq(with_ones(x), y)[0])


def test_too_few_rows():
    x, y = noisy(4, 6)
    with pytest.raises(lk.NoEstimateError, match="4 rows"):
        lk.fit(normal(), y, data=x)


def test_regularize_scales_to_each_column_and_ignores_a_constant_one():
    x, y = binary()
    x *= [1, 1e3, 1e-3]
    fit = lk.fit(logistic(), y, data=x, regularize=True)
    assert_same(fit, lk.fit(logistic(coef=lk.Normal(0, 2.5 / x.std(axis=0))), y, data=x))
    wider = np.c_[x, np.full(80, 0.1)]
    with pytest.raises(lk.NoEstimateError, match="column 3"):
        lk.fit(logistic(), y, data=wider)
    assert_allclose(
        line(lk.fit(logistic(), y, data=wider, regularize=True), "p"), np.insert(line(fit, "p"), 3, 0)
    )


def test_an_exact_line():
    with pytest.raises(lk.NoEstimateError, match="scale"):
        lk.fit(lk.Laplace(lk.Linear()), [1, 3, 5, 7], data={"x": [0, 1, 2, 3]})
    fit = lk.fit(normal(), [1, 3, 5, 7], data={"x": [0, 1, 2, 3]})
    assert fit.status == "boundary"
    assert_allclose(estimates(fit), [2, 1, 0], rtol=1e-12)


@pytest.mark.parametrize("kind", [lk.Normal, lk.Laplace, lk.Logistic, lk.Gumbel])
def test_a_collapsing_width_is_no_estimate(kind):
    # The line can pass through the last row, whose width then falls faster than the others grow.
    x, y = np.array([0, 0, 0, 0, 1.0]), [0.3, 1.1, 2.5, 0.8, 4.2]
    with pytest.raises(lk.NoEstimateError):
        lk.fit(kind(lk.Linear(), lk.Linear()), y, data=x)


def test_a_tail_index_past_minus_one_is_no_estimate():
    # The second group's rows pile up at their upper end.
    q = (np.arange(20) + 0.5) / 20
    y = np.r_[stats.genpareto.ppf(q, 0.2), stats.genpareto.ppf(q, -2)]
    with pytest.raises(lk.NoEstimateError, match="xi"):
        lk.fit(lk.GeneralizedPareto(xi=lk.Linear()), y, data={"group": np.arange(40) // 20})


def test_a_limiting_family_is_an_edge():
    y, x = [2, 3, 3, 3, 4, 3, 2, 4], np.arange(8.0)
    fit, poisson = (
        lk.fit(lk.NegativeBinomial(mean=lk.Linear()), y, data=x),
        lk.fit(lk.Poisson(lk.Linear()), y, data=x),
    )
    assert (fit.status, fit.params["size"]) == ("boundary", np.inf)
    assert_allclose(flat(fit.stderr), [*flat(poisson.stderr), np.nan], rtol=1e-6)
    assert_allclose(fit.predict(x).logpdf(y).sum(), poisson.loglik)
    fit = lk.fit(lk.StudentT(loc=lk.Linear()), y, data=x)
    assert (fit.status, fit.params["df"]) == ("boundary", np.inf)
    assert_allclose(line(fit, "loc"), np.polyfit(x, y, 1))


@pytest.mark.parametrize(
    ("model", "draw"), [(logistic(), binary), (SOFTMAX, classes), (lk.Gumbel(lk.Linear()), noisy)]
)
def test_start_max_iter_and_tol(model, draw):
    x, y = draw()
    fit, early = lk.fit(model, y, data=x), lk.fit(model, y, data=x, max_iter=1)
    assert (early.status, early.n_iter) == ("stopped", 1)
    assert early.loglik < fit.loglik
    assert np.diff(fit.trace).min() > -1e-10
    assert_allclose(fit.trace[-1], fit.logpost)
    assert_allclose(estimates(lk.fit(model, y, data=x, start=early.dist, max_iter=0)), estimates(early))
    assert_same(lk.fit(model, y, data=x, start=early.dist), fit)
    assert_same(lk.fit(model, y, data=x, tol=0), fit)
    rough = lk.fit(model, y, data=x, tol=0.5)
    assert rough.n_iter < fit.n_iter
    assert rough.loglik > fit.loglik - 1
    with pytest.raises(lk.DataError, match="coef"):
        lk.fit(model, y, data=x[:, :1], start=fit.dist)


def test_a_distant_start():
    x, y = binary()
    assert_same(
        lk.fit(logistic(), y, data=x, start=logistic(coef=50, intercept=-80)), lk.fit(logistic(), y, data=x)
    )


def test_least_squares_intervals_have_closed_forms():
    x, y = noisy(30)
    fit = lk.fit(normal(), y, data=x)
    # The profile log-likelihood is −n/2 · ln(1 + z² / n), for z in standard errors.
    for method, multiple in (("wald", np.sqrt(2 * DROP)), ("profile", np.sqrt(30 * np.expm1(DROP / 15)))):
        reach = multiple * fit.stderr["mu.coef"]
        assert_allclose(fit.interval("mu.coef", method=method), fit.params["mu.coef"] + [-reach, reach], 1e-6)
        new = np.array([1, 2, 3, 1])
        ends = fit.interval(lambda d: d.given([[1, 2, 3]]).mean()[0], method=method)
        reach = multiple * np.sqrt(new @ fit.cov[:4, :4] @ new)
        assert_allclose(ends, new @ line(fit, "mu") + [-reach, reach], atol=1e-4)
    ratios = fit.params["sigma"] / np.array(fit.interval("sigma"))
    assert_allclose(30 * ((ratios**2 - 1) / 2 - np.log(ratios)), DROP, rtol=1e-6)
    assert_allclose(fit.to_frame()["low"][:3], fit.interval("mu.coef", method="wald")[0])
    assert "mu.coef[2]" in fit.summary()


def test_a_logistic_profile_falls_by_the_right_amount():
    x, y = binary(40, 2)
    fit = lk.fit(logistic(), y, data=x)
    ends = fit.interval("p.coef[0]")
    for end in ends:
        _, most = maximise(
            lambda t, end=end: special.log_expit((2 * y - 1) * (with_ones(x) @ [end, *t])).sum(), [0, 0]
        )
        assert_allclose(fit.loglik - most, DROP, rtol=1e-6)
    # Two classes share the log-odds equally.
    assert_allclose(
        2 * np.array(lk.fit(SOFTMAX, y.astype(int), data=x).interval("probs.coef[0, 1]")), ends, 1e-4
    )


def test_a_bootstrap_agrees_with_resampled_least_squares():
    x, y = noisy(60, 1)
    fit, rng = lk.fit(normal(), y, data=x), np.random.default_rng(1)
    slopes = [np.polyfit(x[rows, 0], y[rows], 1)[0] for rows in rng.integers(60, size=(1000, 60))]
    ends = fit.interval("mu.coef[0]", 0.8, "bootstrap", n_resamples=1000)
    assert_allclose(ends, np.quantile(slopes, [0.1, 0.9]), atol=0.03)
    assert_array_equal(np.ravel(fit.interval("mu.coef", 0.8, "bootstrap", n_resamples=1000)), ends)


@pytest.mark.parametrize("family", [lk.Normal, lambda line: lk.Gamma(mean=line)], ids=["identity", "log"])
def test_weak_priors_let_coefficients_carry_the_level(family):
    y, data = np.array([1000, 1001, 1002, 1004, 1005, 1006]) * 1e20, {"g": list("aaabbb")}
    fit = lk.fit(family(lk.Linear(intercept=0)), y, data=data, regularize=True)
    assert fit.predict(data).mean() == pytest.approx(np.repeat([1001e20, 1005e20], 3), rel=1e-4)


def test_weak_priors_let_coefficients_cancel_an_offset():
    x = np.linspace(-1, 1, 200)
    y = x + 0.1 * np.resize([1, -1, -1, 1], 200)
    fit = lk.fit(lk.Normal(lk.Linear(offset=1000 * x)), y, data=x[:, None], regularize=True)
    assert fit.params["mu.coef"] == pytest.approx([-999], abs=1e-3)


@pytest.mark.parametrize("unit", [1e-30, 1e14, 1e100])
def test_a_log_normal_regression_is_the_normal_one_of_the_logs(unit):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(200, 1))
    z = x[:, 0] + 0.3 * rng.normal(size=200)
    cut, flags = np.minimum(z, 0.2), z > 0.2
    logs = lk.fit(lk.Normal(lk.Linear()), lk.Censored.right(cut, censored=flags), data=x)
    fit = lk.fit(lk.LogNormal(lk.Linear()), lk.Censored.right(np.exp(cut) * unit, censored=flags), data=x)
    assert np.ravel(fit.interval("mu.coef")) == pytest.approx(np.ravel(logs.interval("mu.coef")))
    both = lk.fit(lk.LogNormal(lk.Linear(), lk.Linear()), np.exp(z) * unit, data=x).params
    assert both["sigma.coef"] == pytest.approx(
        lk.fit(lk.Normal(lk.Linear(), lk.Linear()), z, data=x).params["sigma.coef"]
    )


@pytest.mark.parametrize("model", [lk.Laplace(lk.Linear()), lk.Uniform(lk.Linear(), lk.Linear())], ids=repr)
def test_max_iter_stops_every_method(model):
    x = np.linspace(-1, 1, 30)
    y = x + np.cos(40 * x)
    fit = lk.fit(model, y, data=x[:, None], max_iter=0)
    assert fit.status == "stopped"
    assert fit.loglik == pytest.approx(fit.predict(x[:, None]).logpdf(y).sum())


def test_a_column_that_varies_only_in_its_last_digits_is_refused():
    x = 2.0**53 + 2 * (np.arange(12) % 3)
    with pytest.raises(lk.NoEstimateError, match="last digits"):
        lk.fit(lk.Poisson(lk.Linear()), [1, 4, 9] * 4, data=x[:, None])
    rng = np.random.default_rng(0)
    with pytest.raises(lk.NoEstimateError, match="response differ only"):
        lk.fit(
            lk.Laplace(lk.Linear()),
            2.0**53 + rng.laplace(1.5, 2, 12),
            data=np.random.default_rng(0).gamma(2, size=(12, 3)),
        )


def test_values_that_are_constant_but_for_rounding():
    X = np.random.default_rng(0).normal(size=(60, 2))
    level = np.where(X[:, 1] > 0, 0.1 + 0.2, 0.3)
    assert lk.fit(lk.Normal(lk.Linear(), 1), level, data=X).params["mu.intercept"] == pytest.approx(0.3)
    assert lk.fit(lk.Exponential(scale=lk.Linear()), level, data=X).params[
        "scale.intercept"
    ] == pytest.approx(np.log(0.3))
    with_level, alone = (
        lk.fit(lk.Normal(lk.Linear()), X.sum(axis=1), data=data, regularize=True)
        for data in (np.c_[X[:, 0], level], X[:, :1])
    )
    assert with_level.params["mu.coef"] == pytest.approx([*alone.params["mu.coef"], 0])


@pytest.mark.parametrize("is_linear", [False, True])
def test_a_bounded_tail_gets_a_scale_that_reaches_every_row(is_linear):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 1))
    y = X[:, 0] + ((-np.log(rng.random(100))) ** 0.3 - 1) / -0.3
    slots = {"loc": lk.Linear(), **({"scale": lk.Linear()} if is_linear else {})}
    fit = lk.fit(lk.GEV(**slots), y, data=X)
    for end in fit.interval("xi"):
        held = lk.fit(lk.GEV(**slots, xi=end), y, data=X)
        assert 2 * (fit.loglik - held.loglik) == pytest.approx(3.841458820694124, rel=1e-5)


def test_a_bounded_tail_with_a_known_index_has_its_fits_and_profiles():
    rng = np.random.default_rng(2)
    X = rng.normal(size=(200, 1))
    y = 2 * X[:, 0] + lk.GEV(loc=0, scale=1, xi=-0.4).sample(200, rng)
    fit = lk.fit(lk.GEV(loc=lk.Linear(), xi=-0.4), y, data=X)
    for end in fit.interval("scale"):
        held = lk.fit(lk.GEV(loc=lk.Linear(), scale=end, xi=-0.4), y, data=X)
        assert 2 * (fit.loglik - held.loglik) == pytest.approx(3.841458820694124, rel=1e-5)
    x = np.exp(X[:, 0] / 3) * lk.GeneralizedPareto(scale=1, xi=-0.7).sample(200, rng)
    fit = lk.fit(lk.GeneralizedPareto(scale=lk.Linear(), xi=-0.7), x, data=X)
    for end in fit.interval("scale.intercept"):
        slopes = np.linspace(0.2, 0.5, 30001)[:, None]
        logs = lk.GeneralizedPareto(scale=np.exp(end + slopes * X[:, 0]), xi=-0.7).logpdf(x).sum(axis=1)
        assert 2 * (fit.loglik - logs.max()) == pytest.approx(3.841458820694124, rel=1e-2)


@pytest.mark.parametrize("model", [lk.Normal(lk.Linear()), lk.Normal(lk.Linear(), var=...)], ids=repr)
def test_a_response_that_varies_only_in_its_last_digit_is_refused(model):
    X = np.random.default_rng(0).normal(size=(12, 2))
    with pytest.raises(lk.NoEstimateError, match="the response differ only in their last digits"):
        lk.fit(model, 2.0**53 - np.arange(12) * 7 % 24, data=X)
    assert lk.fit(model, np.full(12, 2.0**53), data=X).status == "boundary"


@pytest.mark.parametrize("family", [lk.Poisson, lambda slot: lk.Normal(slot, 1)])
def test_tiny_weights_keep_their_log_likelihood_beside_a_prior(family):
    X, y = np.random.default_rng(0).normal(size=(12, 2)), np.arange(12) % 5
    fit = lk.fit(family(lk.Linear(coef=lk.Normal(0, 1))), y, data=X, weights=np.full(12, 1e-17))
    assert fit.loglik == pytest.approx(1e-17 * fit.predict(X).loglik(y), rel=1e-9, abs=0)


@pytest.mark.parametrize("family", [lk.Normal, lk.Laplace, lk.Logistic])
@pytest.mark.parametrize(("response", "predictor"), [(1e9, 1e-300), (1e-100, 1e250)])
def test_a_coefficient_beyond_doubles_is_refused(family, response, predictor):
    X = np.random.default_rng(0).normal(size=(12, 2))
    with pytest.raises(lk.Error):
        lk.fit(family(lk.Linear()), response * (X[:, 0] + np.arange(12)), data=predictor * X)


@pytest.mark.parametrize(
    ("family", "x", "hits", "misses", "ways"),
    [(lk.Bernoulli, 0, 0, 1, 1), (lambda p: lk.Binomial(5, p), 3, 3, 2, 10), (lk.Geometric, 4, 1, 3, 1)],
)
@pytest.mark.parametrize("blank", [[], [np.nan]])
def test_a_predicted_probability_near_an_end_keeps_the_unlikely_outcome(family, x, hits, misses, ways, blank):
    logits = np.array([-900, -50, 0, 9, 20, 36, 40, 800, *blank])
    dist = family(lk.Linear(coef=[1], intercept=0)).given(logits[:, None])
    expected = np.log(ways) + hits * special.log_expit(logits) + misses * special.log_expit(-logits)
    assert_allclose(dist.logpdf(x), expected, rtol=1e-13)
    assert_allclose(dist.pdf(x), np.exp(expected), rtol=1e-12)
    assert_array_equal(dist.logpdf(-1)[:8], -np.inf)


def test_predictions_give_the_log_likelihood_beside_a_confident_mistake():
    rng = np.random.default_rng(0)
    X = np.append(rng.normal(size=5000), 15)[:, None]
    y = np.append(rng.random(5000) < special.expit(4 * X[:-1, 0]), False)
    fit = lk.fit(lk.Bernoulli(lk.Linear()), y, data=X)
    assert fit.predict(X).mean()[-1] == 1
    assert fit.predict(X).loglik(y) == pytest.approx(fit.loglik, rel=1e-12)


@pytest.mark.parametrize("seed", [0, 3, 9, 96, 172])
def test_weights_that_magnify_rounding_are_refused(seed):
    """Each fit needs a width below, or close to, the spacing of the doubles around its predictions."""
    rng = np.random.default_rng(seed)
    X, y, weights = rng.gamma(2, size=(40, 1)), rng.laplace(size=40), np.ones(40)
    y[10] = weights[10] = 2.0**53
    with pytest.raises(lk.NoEstimateError, match="cap the weights"):
        lk.fit(lk.Laplace(lk.Linear()), y, data=X, weights=weights)
    X, y = rng.gamma(2, size=(3, 2)), rng.normal(size=3)
    with pytest.raises(lk.NoEstimateError, match="cap the weights"):
        lk.fit(lk.Normal(lk.Linear()), y, data=X, weights=np.full(3, 1e19), regularize=True)


@pytest.mark.parametrize("family", [lk.Normal, lk.Laplace, lk.Logistic])
def test_uneven_weights_alone_are_no_reason_to_refuse(family):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(60, 2)), rng.normal(size=60)
    fit = lk.fit(family(lk.Linear()), y, data=X, weights=np.repeat([1e12, 1e-12], 30))
    assert_allclose(estimates(fit), estimates(lk.fit(family(lk.Linear()), y[:30], data=X[:30])), rtol=1e-6)


@pytest.mark.parametrize("weights", [np.r_[1e-12, np.ones(299)], np.full(300, 1e10)])
@pytest.mark.parametrize("seed", range(10))
def test_extreme_weights_on_timestamps_are_no_reason_to_refuse(weights, seed, simd):
    rng = np.random.default_rng(seed)
    times = rng.normal(size=300) + 1.7e9
    y = 2 * (times - 1.7e9) + 3e-4 * rng.normal(size=300)
    fit = lk.fit(lk.Normal(lk.Linear()), y, data={"time": times}, weights=weights)
    slope = np.polyfit(times - 1.7e9, y, 1, w=np.sqrt(weights))[0]
    assert fit.params["mu.coef"][0] == pytest.approx(slope, rel=1e-10)


@pytest.mark.parametrize("logit", [-800, -72, 9, 72, 800])
def test_both_outcomes_of_a_nearly_certain_prediction_keep_their_digits(logit):
    predicted = lk.Bernoulli(lk.Linear(coef=[1.0], intercept=0)).given(np.full((2, 1), float(logit)))
    assert predicted.logpdf([1, 0]) == pytest.approx(special.log_expit([logit, -logit]), rel=1e-13, abs=0)


@pytest.mark.parametrize("scale", [0.03, 0.003, 0.001])
@pytest.mark.parametrize("seed", range(4))
def test_a_gumbel_whose_known_scale_is_far_too_narrow(scale, seed):
    rng = np.random.default_rng(seed)
    z = rng.normal(size=100)
    x = z + rng.gumbel(size=100)

    def intercept(slope):
        return -scale * (special.logsumexp((slope * z - x) / scale) - np.log(100))

    slope = optimize.brentq(lambda slope: special.softmax((slope * z - x) / scale) @ z - z.mean(), -9, 9)
    params = lk.fit(lk.Gumbel(lk.Linear(), scale), x, data=z[:, None]).params
    assert (params["loc.coef"][0], params["loc.intercept"]) == pytest.approx(
        (slope, intercept(slope)), abs=1e-6
    )
