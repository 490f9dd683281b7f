"""Censoring and truncation, with weights and priors, against an optimisation of SciPy's likelihood."""

import numpy as np
import pytest
from scipy import optimize, stats

import likeliest as lk
from families import FAMILIES, PRIMARY, covariance, each

inf = np.inf
N = 240


def censor(family, x, kind, rng):
    """Each row's bounds, from inspection points that do not depend on its value."""
    points = family.twin().ppf([0.25, 0.4, 0.55, 0.7, 0.8])
    first, second = np.sort(rng.choice(points, (2, len(x))), axis=0)
    kinds = rng.choice(["right", "left", "interval", "exact"], len(x)) if kind == "mixed" else np.array(kind)
    cases = [
        (kinds == "right") & (x >= second),
        (kinds == "left") & (x <= first),
        (kinds == "interval") & (first <= x) & (x <= second),
    ]
    return np.select(cases, [second, -inf, first], x), np.select(cases, [inf, first, second], x)


def truncate(family, x, kind, rng):
    """The rows that are seen, and their window."""
    ppf = family.twin().ppf
    by_row = (
        np.where(rng.random(len(x)) < 0.4, -inf, ppf(rng.choice([0.1, 0.2, 0.5], len(x)))),
        np.where(rng.random(len(x)) < 0.4, inf, ppf(rng.choice([0.8, 0.9, 0.95], len(x)))),
    )
    low, high = {"low": (ppf(0.1), inf), "high": (-inf, ppf(0.95)), "by row": by_row}[kind]
    seen = (low <= x) & (x <= high)
    return x[seen], tuple(bound[seen] if np.ndim(bound) else bound for bound in (low, high))


def prior_on(parameter):
    """A prior that pulls away from the truth, and its log density."""
    if parameter.high == 1:
        return lk.Beta(9, 4), lambda value: stats.beta.logpdf(value, 9, 4)
    if parameter.low == 0:
        scale = parameter.value / 8
        return lk.Gamma(12, scale=scale), lambda value: stats.gamma.logpdf(value, 12, scale=scale)
    centre = parameter.value + 0.2
    return lk.Normal(centre, 0.2), lambda value: stats.norm.logpdf(value, centre, 0.2)


def check_against_scipy(family, censoring=None, truncation=None, is_weighted=False, has_priors=False):
    rng = np.random.default_rng(1)
    x, window = truncate(family, family.draw(N), truncation, rng) if truncation else (family.draw(N), None)
    lower, upper = censor(family, x, censoring, rng) if censoring else (x, None)
    weights = rng.choice([0.25, 1, 2.5], len(x)) if is_weighted else None
    priors = {name: prior_on(p) for name, p in family.parameters.items() if has_priors}

    def loglik(values):
        return family.loglik(values, lower, upper, weights if is_weighted else 1.0, window)

    def objective(values):
        return loglik(values) + sum(
            np.squeeze(density(values[name])) for name, (_, density) in priors.items()
        )

    model = family.model(**{name: prior for name, (prior, _) in priors.items()})
    model = lk.Truncated(model, *window) if truncation else model
    rows = lk.Censored(lower, upper) if censoring else x
    fit = lk.fit(model, rows, weights=weights)
    estimates = family.estimates(fit)
    best, height = family.maximise(objective)
    assert fit.loglik == pytest.approx(loglik(estimates), abs=1e-7)
    assert fit.logpost == pytest.approx(objective(estimates), abs=1e-7)
    assert fit.logpost >= height - 1e-7
    if not is_weighted:
        assert fit.dist.loglik(rows) == pytest.approx(fit.loglik)
    if not family.rough:
        assert fit.status == "converged"
        steps = {name: 0.003 * error for name, error in fit.stderr.items()}
        errors = np.sqrt(np.diag(covariance(objective, estimates, steps)))
        assert list(fit.stderr.values()) == pytest.approx(errors, rel=1e-3)
        for name, error in zip(steps, errors):
            assert estimates[name] == pytest.approx(best[name], abs=0.005 * error)


def can_censor(family):
    return family.kind is not lk.VonMises


@each(PRIMARY, can_censor)
@pytest.mark.parametrize("censoring", ["right", "left", "interval"])
def test_censoring(family, censoring):
    check_against_scipy(family, censoring)


def can_truncate(family):
    """One bound for all rows can leave a parameter with no effect on the likelihood."""
    return can_censor(family) and family.kind not in (lk.Uniform, lk.Pareto)


@each(PRIMARY, can_truncate)
@pytest.mark.parametrize("truncation", ["low", "high"])
def test_truncation(family, truncation):
    check_against_scipy(family, truncation=truncation)


@each(FAMILIES, can_censor)
def test_truncation_by_row(family):
    check_against_scipy(family, truncation="by row")


@each(FAMILIES, can_censor)
def test_every_kind_of_censoring_with_weights(family):
    check_against_scipy(family, "mixed", is_weighted=True)


@each(FAMILIES, can_censor)
def test_censoring_truncation_weights_and_priors_together(family):
    check_against_scipy(family, "mixed", "by row", is_weighted=True, has_priors=True)


@each(PRIMARY, can_truncate)
def test_a_table_of_binned_counts_recovers_the_truth(family):
    twin = family.twin()
    edges = np.unique(twin.ppf([0.05, 0.2, 0.4, 0.6, 0.8, 0.95]))
    lower, upper = np.r_[-inf, edges + family.is_discrete], np.r_[edges, inf]
    counts = 1000 * np.diff(twin.cdf(np.r_[-inf, upper]))
    fit = lk.fit(family.model(), lk.Censored(lower, upper), weights=counts)
    assert family.estimates(fit) == pytest.approx(family.truth, rel=1e-5)


@each(FAMILIES, can_censor)
def test_equal_bounds_are_exact_and_open_bounds_say_nothing(family):
    x = family.draw(80)
    plain = lk.fit(family.model(), x)
    for fit in (
        lk.fit(family.model(), lk.Censored(x, x)),
        lk.fit(family.model(), lk.Censored(np.r_[x, -inf], np.r_[x, inf])),
        lk.fit(lk.Truncated(family.model()), x),
    ):
        assert fit.params == pytest.approx(plain.params, rel=1e-5)
        assert fit.loglik == pytest.approx(plain.loglik, abs=1e-7)


@each(PRIMARY, lambda family: family.has_units)
@pytest.mark.parametrize("unit", [1e-150, 1e150])
def test_censored_and_truncated_fits_follow_the_units(family, unit):
    rng = np.random.default_rng(1)
    x, (low, high) = truncate(family, family.draw(N), "by row", rng)
    lower, upper = censor(family, x, "mixed", rng)
    fit, scaled = (
        lk.fit(lk.Truncated(family.model(), low * u, high * u), lk.Censored(lower * u, upper * u))
        for u in (1, unit)
    )
    expected = {name: p.converted(fit.params[name], unit, 0) for name, p in family.parameters.items()}
    assert family.estimates(scaled) == pytest.approx(expected, rel=1e-5, abs=0)


@each(PRIMARY, can_censor)
@pytest.mark.parametrize("is_truncated", [False, True])
def test_small_partly_seen_samples_give_a_true_maximum_or_no_estimate(family, is_truncated):
    for seed, n in enumerate([2, 3, 4, 6, 10, 20] * 3):
        rng = np.random.default_rng(seed)
        x, window = family.draw(n, seed), None
        if is_truncated:
            x, window = truncate(family, family.draw(3 * n + 10, seed), "by row", rng)
            x, window = x[:n], tuple(bound[:n] for bound in window)
        lower, upper = censor(family, x, "mixed", rng)
        model = lk.Truncated(family.model(), *window) if window else family.model()
        try:
            fit = lk.fit(model, lk.Censored(lower, upper))
        except lk.NoEstimateError:
            continue
        if fit.status == "converged":
            best, rows = family.estimates(fit), (lower, upper, 1.0, window)
            assert fit.loglik == pytest.approx(family.loglik(best, *rows), abs=1e-6), seed
            assert family.loglik(family.neighbours(best), *rows).max() <= fit.loglik + 1e-8, seed
            assert all(0 < fit.stderr[name] < inf for name in best if name not in family.rough), seed


def test_the_two_flags_have_opposite_senses():
    x, flags = np.array([5.0, 8, 12, 3]), np.array([True, False, False, False])
    for rows in (lk.Censored.right(x, censored=flags), lk.Censored.right(x, observed=~flags)):
        assert lk.fit(lk.Exponential(), rows).params["rate"] == pytest.approx(3 / 28)
    expected = stats.norm.logcdf(5, 6, 2) + stats.norm.logpdf(x[1:], 6, 2).sum()
    for rows in (lk.Censored.left(x, censored=flags), lk.Censored.left(x, observed=~flags)):
        assert lk.fit(lk.Normal(6, 2), rows).loglik == pytest.approx(expected)


@pytest.mark.parametrize(
    ("lower", "upper", "counts"),
    [(2, 4, [2, 3, 4]), (1.5, 4.5, [2, 3, 4]), (-inf, 1, [0, 1]), (0, 1, [0, 1]), (3, inf, range(3, 60))],
)
def test_bounds_on_counts_are_inclusive(lower, upper, counts):
    mass = stats.poisson.pmf(list(counts), 2.5)
    rows, window = lk.Censored([lower], [upper]), lk.Truncated(lk.Poisson(2.5), lower, upper)
    assert lk.fit(lk.Poisson(2.5), rows).loglik == pytest.approx(np.log(mass.sum()))
    assert lk.fit(window, list(counts)).loglik == pytest.approx(np.log(mass / mass.sum()).sum())


def test_a_zero_truncated_poisson_solves_its_moment_equation():
    rate = optimize.brentq(lambda rate: rate / -np.expm1(-rate) - 1.8, 0.1, 5)
    assert lk.fit(lk.Truncated(lk.Poisson(), low=1), [1, 1, 1, 2, 4]).params["rate"] == pytest.approx(rate)


def test_late_entry_counts_only_the_time_at_risk():
    model = lk.Truncated(lk.Exponential(), low=[0, 2, 3, 1000])
    fit = lk.fit(model, lk.Censored.right([1, 4, 6, 1004], observed=[1, 1, 0, 1]))
    assert (fit.params["rate"], fit.stderr["rate"]) == pytest.approx((0.3, 0.3 / 3**0.5))


def test_a_row_censored_far_past_underflow_still_counts():
    best = optimize.minimize_scalar(lambda mu: 500 * mu**2 - stats.norm.logsf(100, mu), (0, 1), tol=1e-12)
    fit = lk.fit(lk.Normal(sigma=1), lk.Censored([0, 100], [0, inf]), weights=[1000, 1])
    assert fit.params["mu"] == pytest.approx(best.x, rel=1e-5)


def test_one_failure_among_many_survivors():
    fit = lk.fit(lk.Weibull(), lk.Censored([5, 10], [5, inf]), weights=[1, 1e6])
    shape = optimize.brentq(lambda k: 1 / k - np.log(2) * 1e6 / (1e6 + 2.0**-k), 0.1, 10)
    scale = (5**shape + 1e6 * 10**shape) ** (1 / shape)
    assert fit.params == pytest.approx({"shape": shape, "scale": scale}, rel=1e-4)


def test_a_large_censored_sample_with_few_failures():
    x = np.sort(stats.weibull_min.rvs(1.5, scale=100, size=50_000, random_state=0))
    observed, x = x < 0.5, np.minimum(x, 0.5)
    mean_log = np.log(x[observed]).mean()
    shape = optimize.brentq(lambda k: 1 / k + mean_log - np.average(np.log(x), weights=x**k), 0.1, 10)
    fit = lk.fit(lk.Weibull(), lk.Censored.right(x, observed=observed))
    scale = (np.sum(x**shape) / observed.sum()) ** (1 / shape)
    assert fit.params == pytest.approx({"shape": shape, "scale": scale}, rel=1e-4)


def test_censoring_moves_a_uniform_end_past_the_data():
    fit = lk.fit(lk.Uniform(low=0), lk.Censored.right([1, 2, 3, 3], observed=[1, 1, 0, 0]))
    assert fit.status == "converged"
    assert fit.params["high"] == pytest.approx(6)


@pytest.mark.parametrize(
    ("model", "x"),
    [
        (lk.VonMises(), lk.Censored([0, 1], [0, 2])),
        (lk.Truncated(lk.Normal(), low=0), [1, -0.5, 2]),
        (lk.Truncated(lk.Normal(), high=[3, 1, 3]), [1, 1.5, 2]),
        (lk.Truncated(lk.Normal(), low=0), lk.Censored([1, -3, 2], [1, -2, 2])),
        (lk.Gamma(), lk.Censored([1, -3, 2], [1, -2, 2])),
        (lk.Poisson(), lk.Censored([1, 2.2], [1, 2.8])),
        (lk.Binomial(5), lk.Censored([1, 6], [1, inf])),
    ],
    ids=repr,
)
def test_impossible_rows_are_refused(model, x):
    with pytest.raises(lk.DataError):
        lk.fit(model, x)
