"""Regressions in every family, held to SciPy's densities, linear programs and exact arithmetic."""

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import likeliest as lk
from families import FAMILIES
from regressions import (
    binary,
    classes,
    counts,
    estimates,
    flat,
    least_deviations,
    line,
    logistic,
    maximise,
    noisy,
    normal,
    problem,
    with_ones,
)

CASES = [
    pytest.param(family, slots, id=f"{family}:{'+'.join(slots)}")
    for family in FAMILIES
    for slots in [(name,) for name in family.parameters] + [tuple(family.parameters)]
    if not family.alternative or family.alternative in slots
]


@pytest.mark.parametrize(("family", "slots"), CASES)
def test_every_slot_of_every_family(family, slots):
    rng = np.random.default_rng(1)
    x = rng.uniform(-1, 1, 400)
    parameters = family.parameters
    truth = {
        name: p.from_line(p.to_line(p.value) + 0.1 * x) for name, p in parameters.items() if name in slots
    }
    y = family.draw(len(x), 2, **truth)
    model = family.model(**dict.fromkeys(slots, lk.Linear()))
    if family.kind is lk.Laplace and slots == ("scale",):
        model = lk.Laplace(lk.Linear([]), lk.Linear())
    fit = lk.fit(model, y, data=x[:, None])

    def values(points):
        columns = iter(points.T[:, :, None])
        return {
            name: p.from_line(next(columns) * x + next(columns)) if name in slots else next(columns)
            for name, p in parameters.items()
        }

    best = estimates(fit)
    moves = rng.normal(size=(60, len(best))) * np.repeat([1e-2, 1e-4], 30)[:, None]
    assert fit.status == ("boundary" if family.kind in (lk.Uniform, lk.Pareto) else "converged")
    assert_allclose(family.loglik(values(best[None]), y), fit.loglik, rtol=1e-9)
    assert family.loglik(values(best + moves), y).max() < fit.loglik + 1e-8
    assert fit.loglik > family.loglik(truth, y)
    assert_allclose(fit.predict(x[:, None]).logpdf(y).sum(), fit.loglik, rtol=1e-9)
    if not family.rough:
        steps = 1e-3 * np.diag(flat(fit.stderr))
        corners = [a * i + b * j for i in steps for j in steps for a in (1, -1) for b in (1, -1)]
        falls = family.loglik(values(best + corners), y).reshape(len(best), -1, 4) @ [-1, 1, 1, -1]
        assert_allclose(np.linalg.inv(falls / 4e-6), fit.cov / np.outer(*[flat(fit.stderr)] * 2), atol=2e-3)


def test_least_squares_has_its_closed_form(simd):
    x, y = noisy()
    z, fit = with_ones(x), lk.fit(normal(), y, data=x)
    best, (squares,), *_ = np.linalg.lstsq(z, y)
    assert_allclose(line(fit, "mu"), best, rtol=1e-12)
    assert_allclose(fit.params["sigma"] ** 2, squares / 80, rtol=1e-12)
    assert_allclose(fit.cov[:4, :4], squares / 80 * np.linalg.inv(z.T @ z), rtol=1e-9)
    assert_allclose(fit.aic, 10 - 2 * fit.loglik)


def test_slots_read_their_own_columns():
    x, eta, rng = problem(300)
    y = rng.normal(eta, np.exp(0.5 * x[:, 2]))
    fit = lk.fit(lk.Normal(lk.Linear([1, 0]), lk.Linear([2], intercept=0)), y, data=x)
    best, _ = maximise(
        lambda t: stats.norm.logpdf(y, x[:, [1, 0]] @ t[:2] + t[2], np.exp(t[3] * x[:, 2])).sum(), np.zeros(4)
    )
    assert_allclose(estimates(fit), best, atol=1e-6)


def test_classes_sum_to_zero(simd):
    x, y = classes(150)
    fit = lk.fit(lk.Categorical(probs=lk.Linear()), np.array(["a", "b", "c"])[y], data=x)
    coef, intercept = fit.params["probs.coef"], fit.params["probs.intercept"]
    probs = special.softmax(x @ coef + intercept, axis=1)
    assert coef.shape == (3, 3)
    assert_allclose(np.r_[coef.sum(axis=1), intercept.sum()], 0, atol=1e-12)
    assert_allclose(with_ones(x).T @ (np.eye(3)[y] - probs), 0, atol=1e-8)
    assert_allclose(fit.predict(x).params["probs"], probs, rtol=1e-12)
    assert_allclose(fit.aic, 16 - 2 * np.log(probs[np.arange(150), y]).sum())


@pytest.mark.parametrize("kind", ["right", "left", "interval", "truncated", "both"])
def test_censoring_and_truncation(kind):
    x, y = noisy(150, 1)
    low = -1.0 if kind in ("truncated", "both") else -np.inf
    x, y = x[y > low], y[y > low]
    lower, upper = {
        "left": (np.where(y < 0, -np.inf, y), np.maximum(y, 0)),
        "interval": (np.floor(y), np.floor(y) + 1),
        "truncated": (y, y),
    }.get(kind, (np.minimum(y, 1), np.where(y > 1, np.inf, y)))

    def loglik(t):
        z = (np.array([lower, upper, 0 * y + low]) - x[:, 0] * t[0] - t[1]) / t[2]
        terms = np.where(lower == upper, stats.norm.pdf(z[0]) / t[2], special.ndtr(z[1]) - special.ndtr(z[0]))
        return np.log(terms / special.ndtr(-z[2])).sum()

    model = lk.Truncated(normal(), low=low) if low > -np.inf else normal()
    fit = lk.fit(model, y if kind == "truncated" else lk.Censored(lower, upper), data=x)
    best, most = maximise(loglik, [0.8, 0.4, 1])
    assert_allclose(estimates(fit), best, atol=1e-6)
    assert_allclose(fit.loglik, most, rtol=1e-10)
    if kind == "truncated":
        assert_allclose(fit.predict(x).logpdf(y).sum(), most, rtol=1e-10)


def test_an_offset_is_a_known_coefficient_and_the_log_of_an_exposure():
    x, y = counts()
    days = np.linspace(1, 3, 80)
    data = {"a": x[:, 0], "b": x[:, 1]}
    z = with_ones(x[:, :2])
    best, _ = maximise(lambda t: stats.poisson.logpmf(y, days * np.exp(z @ t)).sum(), np.zeros(3))
    for model, extra in [
        (lk.Poisson(lk.Linear(), exposure=days), {}),
        (lk.Poisson(lk.Linear(), exposure="days"), {"days": days}),
        (lk.Poisson(lk.Linear(offset=np.log(days))), {}),
        (lk.Poisson(lk.Linear(offset="log")), {"log": np.log(days)}),
    ]:
        fit = lk.fit(model, y, data=data | extra)
        assert_allclose(line(fit, "rate"), best, atol=1e-6)
        assert_allclose(fit.predict(data | extra).mean(), days * np.exp(z @ best), rtol=1e-5)
    fit = lk.fit(lk.Poisson(lk.Linear(coef=1)), y, data={"log": np.log(days)})
    assert_allclose(fit.params["rate.intercept"], np.log(y.sum() / days.sum()))


@pytest.mark.parametrize("seed", range(6))
def test_least_absolute_deviations(seed):
    x, y = noisy(61, seed=seed)
    x, y = (x.round(), y.round()) if seed % 2 else (x, y)
    weights = np.arange(61) % 3 + 0.5
    fit = lk.fit(lk.Laplace(lk.Linear()), y, data=x, weights=weights)
    best, least = least_deviations(with_ones(x), y, weights)
    assert_allclose(weights @ np.abs(y - with_ones(x) @ line(fit, "loc")), least, rtol=1e-11)
    assert_allclose(fit.params["scale"], least / weights.sum(), rtol=1e-11)
    if not seed % 2:
        assert_allclose(line(fit, "loc"), best, rtol=1e-9)
    information = with_ones(x).T * weights @ with_ones(x) / fit.params["scale"] ** 2
    assert_allclose(fit.cov[:4, :4], np.linalg.inv(information), rtol=1e-8)


def test_least_deviations_on_dummies_gives_each_groups_median():
    y, group = np.random.default_rng(5).normal(size=30), np.repeat(list("abcde"), [4, 6, 5, 8, 7])
    fit = lk.fit(lk.Laplace(lk.Linear()), y, data={"group": group})
    medians = [np.median(y[group == name]) for name in "abcde"]
    assert_allclose(fit.predict({"group": list("abcde")}).mean(), medians, atol=1e-10)


def test_a_flat_stretch_gives_its_midpoint():
    assert_allclose(lk.fit(lk.Laplace(lk.Linear([])), [1, 2, 4, 9]).params["loc.intercept"], 3)


@pytest.mark.parametrize(("degree", "first"), [(5, 0), (10, 0), (7, 20), (3, 2000)])
def test_polynomials_keep_their_digits(degree, first, simd):
    x = np.arange(first, first + 30.0)[:, None] ** np.arange(1, degree + 1)
    y = x.sum(axis=1) / x.max() * 1e4 + np.random.default_rng(0).normal(size=30)
    with mpmath.workdps(120):
        z = mpmath.matrix(with_ones(x).tolist())
        inverse = (z.T * z) ** -1
        best = inverse * z.T * mpmath.matrix(y.tolist())
        sigma = mpmath.norm(z * best - mpmath.matrix(y.tolist())) / mpmath.sqrt(30)
        errors = [float(sigma * mpmath.sqrt(inverse[i, i])) for i in range(degree + 1)]
    fit = lk.fit(normal(), y, data=x)
    assert_allclose(estimates(fit), [*map(float, best), float(sigma)], rtol=1e-9)
    assert_allclose(flat(fit.stderr)[:-1], errors, rtol=1e-6)


UNITLESS = [
    (normal(), noisy),
    (logistic(), binary),
    (lk.Poisson(lk.Linear()), counts),
    (lk.Laplace(lk.Linear()), noisy),
    (lk.StudentT(4, lk.Linear()), noisy),
    (lk.Normal(lk.Linear(), lk.Linear()), noisy),
    (lk.Categorical(probs=lk.Linear()), classes),
]


@pytest.mark.parametrize(
    ("model", "draw"), UNITLESS, ids=lambda value: getattr(value, "__name__", repr(value))
)
@pytest.mark.parametrize(("unit", "shift"), [(1e-200, 0), (1e200, 0), (1, 2.0**36), (1e-30, 1e6)])
def test_the_units_of_predictors_do_not_matter(model, draw, unit, shift):
    x, y = draw()
    x, units = np.round(x * 1024) / 1024, np.array([unit, 1, 1 / unit])
    plain, fit = lk.fit(model, y, data=x), lk.fit(model, y, data=(x + shift) * units)
    assert_allclose(fit.loglik, plain.loglik, rtol=1e-8)
    for name in (name for name in fit.stderr if name.endswith("coef")):
        assert_allclose(fit.params[name].T * units, plain.params[name].T, rtol=1e-6)
        assert_allclose(fit.stderr[name].T * units, plain.stderr[name].T, rtol=1e-4)


@pytest.mark.parametrize("kind", [lk.Normal, lk.Laplace, lk.Cauchy, lk.Gumbel])
@pytest.mark.parametrize(("unit", "shift"), [(1e-200, 0), (1e200, 0), (1, 2.0**30)])
def test_the_units_of_the_response_do_not_matter(kind, unit, shift):
    x, y = noisy()
    y = np.round(y * 1024) / 1024
    plain, fit = (lk.fit(kind(lk.Linear()), own, data=x) for own in (y, (y + shift) * unit))
    assert_allclose(estimates(fit) / unit - [0, 0, 0, shift, 0], estimates(plain), atol=1e-5)
    assert_allclose(flat(fit.stderr) / unit, flat(plain.stderr), rtol=1e-4)


@pytest.mark.parametrize(("rows", "columns"), [(60_000, 4), (14_000, 110), (1500, 270)])
def test_large_problems_reach_the_maximum_on_any_threads(rows, columns, threads):
    x, y = binary(rows, columns)
    found = []
    for count in (1, 2):
        threads(count)
        fit = lk.fit(logistic(), y, data=x)
        found.append(np.r_[estimates(fit), flat(fit.stderr), fit.loglik])
    assert_array_equal(*found)
    z = with_ones(x)
    p = special.expit(z @ line(fit, "p"))
    cov = np.linalg.inv(z.T * (p * (1 - p)) @ z)
    assert_allclose(cov @ z.T @ (y - p), 0, atol=1e-7)
    assert_allclose(flat(fit.stderr), np.sqrt(np.diag(cov)), rtol=1e-5)


@pytest.mark.parametrize(
    ("model", "draw"), UNITLESS, ids=lambda value: getattr(value, "__name__", repr(value))
)
def test_many_rows_equal_few_with_weights(model, draw, threads):
    x, y = draw(101)
    few, found = lk.fit(model, y, data=x, weights=np.full(101, 300)), []
    for count in (1, 2):
        threads(count)
        found.append(estimates(lk.fit(model, np.tile(y, 300), data=np.tile(x, (300, 1)))))
    assert_array_equal(*found)
    assert_allclose(found[0], estimates(few), atol=1e-7)
