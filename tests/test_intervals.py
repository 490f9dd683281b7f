"""Profile and Wald intervals, against roots of likelihoods written out here."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import likeliest as lk

X = np.array([2.1, 3.4, 1.2, 5.9, 4.4, 2.8, 7.5, 3.1, 1.9, 4.0, 2.6, 9.3])
Z = stats.norm.ppf(0.975)
DROP = Z**2 / 2
# Annual maximum flows of the River Nidd at Hunsingore Weir, in m³/s, from the Natural Environment Research
# Council's Flood Studies Report (1975), as given in the data set nidd.annual of R's package evir.
NIDD = np.ravel(
    [
        [65.08, 65.6, 75.06, 76.22, 78.55, 81.27, 86.93],
        [87.76, 88.89, 90.28, 91.8, 91.8, 92.82, 95.47],
        [100.4, 111.54, 111.74, 115.52, 131.82, 138.72, 148.63],
        [149.3, 151.79, 153.04, 158.01, 162.99, 172.92, 179.12],
        [181.59, 189.04, 213.7, 226.48, 251.96, 261.82, 305.75],
    ]
)


def best_over(objective, low, high):
    options = {"xatol": 1e-10}
    return -optimize.minimize_scalar(lambda t: -objective(t), bounds=(low, high), options=options).fun


def best_from(objective, start):
    options = {"xatol": 1e-7, "fatol": 1e-10, "maxfev": 5000}
    return -optimize.minimize(lambda t: -objective(*t), start, method="Nelder-Mead", options=options).fun


def roots(profile, low, centre, high, drop=DROP):
    floor = profile(centre) - drop
    return [optimize.brentq(lambda t: profile(t) - floor, end, centre) for end in (low, high)]


def normal(x, mu, sigma):
    return -(((x - mu) / sigma) ** 2) / 2 - np.log(sigma * np.sqrt(2 * np.pi))


def gamma(shape, rate):
    return np.sum(shape * np.log(rate * X) - rate * X - np.log(X) - special.gammaln(shape))


def weibull(shape, scale):
    """The rows above 5 are censored there."""
    z = np.minimum(X, 5) / scale
    return np.sum(np.log(shape / scale * z ** (shape - 1)), where=X <= 5) - np.sum(z**shape)


LIFETIMES = lk.Censored.right(np.minimum(X, 5), censored=X > 5)
SHORTFALL = stats.norm.pdf(stats.norm.ppf(0.05)) / 0.05
# The model, the rows, the target, and the objective at a value of the target and a positive nuisance.
PROFILES = {
    "normal mu": (lk.Normal(), X, "mu", lambda t, s: normal(X, t, s).sum()),
    "normal sigma": (lk.Normal(), X, "sigma", lambda t, m: normal(X, m, t).sum()),
    "normal var": (lk.Normal(), X, lambda d: d.var(), lambda t, m: normal(X, m, t**0.5).sum()),
    "normal quantile": (lk.Normal(), X, lambda d: d.ppf(0.975), lambda t, s: normal(X, t - Z * s, s).sum()),
    "normal shortfall": (
        lk.Normal(),
        X,
        lambda d: d.tail_mean(0.05, side="upper"),
        lambda t, s: normal(X, t - SHORTFALL * s, s).sum(),
    ),
    "gamma shape": (lk.Gamma(), X, "shape", gamma),
    "gamma rate": (lk.Gamma(), X, "rate", lambda t, a: gamma(a, t)),
    "gamma mean": (lk.Gamma(), X, lambda d: d.mean(), lambda t, a: gamma(a, a / t)),
    "laplace loc": (lk.Laplace(), X, "loc", lambda t, s: np.sum(-abs(X - t) / s - np.log(s))),
    "laplace median": (
        lk.Laplace(),
        X,
        lambda d: d.ppf(0.5),
        lambda t, s: np.sum(-abs(X - t) / s - np.log(s)),
    ),
    "censored shape": (lk.Weibull(), LIFETIMES, "shape", weibull),
    "censored median": (
        lk.Weibull(),
        LIFETIMES,
        lambda d: d.ppf(0.5),
        lambda t, k: weibull(k, t / np.log(2) ** (1 / k)),
    ),
    "prior": (lk.Normal(lk.Normal(3, 1)), X, "mu", lambda t, s: normal(X, t, s).sum() + normal(t, 3, 1)),
    "kinked prior": (
        lk.Normal(lk.Laplace(3, 0.2)),
        X,
        "mu",
        lambda t, s: normal(X, t, s).sum() - 5 * abs(t - 3),
    ),
    "column": (lk.Independent(lk.Gamma()), np.c_[X + 1, X], "1.shape", gamma),
    "vector": (lk.MultivariateNormal(), np.c_[X, X % 2], "mean[0]", lambda t, s: normal(X, t, s).sum()),
}


@pytest.mark.parametrize(("model", "x", "target", "objective"), PROFILES.values(), ids=PROFILES)
@pytest.mark.parametrize("level", [0.6, 0.99])
def test_a_profile_interval_ends_where_the_profile_has_fallen(model, x, target, objective, level):
    def profile(t):
        return best_over(lambda other: objective(t, other), 0.01, 30)

    centre = optimize.minimize_scalar(lambda t: -profile(t), bounds=(0.1, 15), options={"xatol": 1e-10}).x
    wanted = roots(profile, 0.05, centre, 60, stats.chi2.ppf(level, 1) / 2)
    assert_allclose(lk.fit(model, x).interval(target, level), wanted, rtol=1e-5)


@pytest.mark.parametrize(("unit", "offset"), [(1, 0), (1e-9, 0), (1e9, 0), (1, 1e7)])
def test_normal_intervals_have_their_closed_forms_in_any_units(unit, offset):
    fit, n = lk.fit(lk.Normal(), X * unit + offset), len(X)
    for method, reach in (("wald", Z / np.sqrt(n)), ("profile", np.sqrt(np.expm1(Z**2 / n)))):
        for target in ("mu", lambda d: d.mean()):
            got = (np.array(fit.interval(target, method=method)) - offset) / unit
            assert_allclose(got, X.mean() + X.std() * reach * np.array([-1, 1]), rtol=1e-5)


def test_a_wald_interval_of_a_function_follows_the_delta_method():
    low, high = lk.fit(lk.Normal(), X).interval(lambda d: d.ppf([0.025, 0.975]), method="wald")
    centres, reach = X.mean() + X.std() * np.array([-Z, Z]), Z * X.std() * np.sqrt((1 + Z**2 / 2) / len(X))
    assert_allclose([low, high], [centres - reach, centres + reach], rtol=1e-6)


def test_the_hundred_year_flood_of_the_nidd_has_a_lopsided_interval():
    fit = lk.fit(lk.GEV(), NIDD)
    assert fit.dist.ppf(0.99) == pytest.approx(483.5, abs=0.05)
    assert fit.interval(lambda d: d.ppf(0.99)) == pytest.approx((275.5, 1925.3), abs=0.1)
    assert fit.interval(lambda d: d.ppf(0.99), method="wald") == pytest.approx((44.4, 922.6), abs=0.1)


@pytest.mark.parametrize(
    ("model", "x", "target", "wanted"),
    [
        (lk.Bernoulli(), [1] * 10, "p", (np.exp(-DROP / 10), 1)),
        (lk.Bernoulli(), [1] * 10, lambda d: d.mean(), (np.exp(-DROP / 10), 1)),
        (lk.Bernoulli(), [0] * 10, "p", (0, -np.expm1(-DROP / 10))),
        (lk.Poisson(), [0] * 4, "rate", (0, DROP / 4)),
        (lk.Poisson(), [0] * 4, lambda d: d.pdf(0), (np.exp(-DROP / 4), 1)),
        (lk.Normal(lk.Uniform(0, 1), 1), [0.4], "mu", (0, 1)),
        (lk.Categorical(labels="abc"), list("aabbb"), "probs[c]", (0, -np.expm1(-DROP / 5))),
    ],
    ids=lambda value: repr(value) if isinstance(value, lk.Model | str) else "",
)
def test_an_interval_reaches_an_edge_and_stops_there(model, x, target, wanted):
    assert_allclose(lk.fit(model, x).interval(target), wanted, rtol=1e-6, atol=1e-9)


def test_a_wald_interval_on_an_edge_is_nan():
    assert np.isnan(lk.fit(lk.Bernoulli(), [1, 1, 1]).interval("p", method="wald")).all()


@pytest.mark.parametrize(("tails", "status"), [(stats.norm, "boundary"), (stats.t(6), "converged")])
def test_degrees_of_freedom_have_no_upper_end_if_a_normal_is_not_rejected(tails, status):
    x = tails.ppf((np.arange(40) + 0.5) / 40)
    fit = lk.fit(lk.StudentT(), x)
    low, high = fit.interval("df")
    assert (fit.status, high) == (status, np.inf)
    assert best_over(lambda s: stats.t.logpdf(x, low, 0, s).sum(), 0.1, 3) == pytest.approx(fit.loglik - DROP)
    assert fit.interval(lambda d: 1 / d.params["df"]) == pytest.approx((0, 1 / low), abs=1e-4)


def test_a_mean_keeps_its_interval_when_the_size_is_infinite():
    x = np.array([2, 3, 3, 3, 4, 3, 2, 4])
    fit = lk.fit(lk.NegativeBinomial(), x)

    def profile(mean):
        finite = best_over(lambda a: stats.nbinom.logpmf(x, 1 / a, 1 / (1 + a * mean)).sum(), 1e-4, 5)
        return max(finite, stats.poisson.logpmf(x, mean).sum())

    assert_allclose(fit.interval("mean"), roots(profile, 0.5, 3, 9), rtol=1e-6)
    assert_allclose(fit.interval(lambda d: d.mean()), roots(profile, 0.5, 3, 9), rtol=1e-5)


@pytest.mark.parametrize("counts", [[5, 12, 3], [1, 1, 30]])
def test_each_probability_of_a_vector_has_the_binomial_interval(counts):
    n = sum(counts)
    wanted = [roots(lambda p, c=c: stats.binom.logpmf(c, n, p), 1e-9, c / n, 1 - 1e-9) for c in counts]
    fit = lk.fit(lk.Categorical(), list("abc"), weights=counts)
    assert_allclose(fit.interval("probs"), np.transpose(wanted), rtol=1e-5)
    p = np.array(counts) / n
    reach = Z * np.sqrt(p * (1 - p) / n)
    assert_allclose(fit.interval("probs", method="wald"), [p - reach, p + reach], rtol=1e-6)


def test_the_variances_of_a_diagonal_covariance_have_their_own_intervals():
    low, high = lk.fit(lk.MultivariateNormal(structure="diag"), np.c_[X, 2 * X[::-1]]).interval("cov")
    wanted = roots(lambda v: normal(X, X.mean(), v**0.5).sum(), 0.1, X.var(), 99)
    assert_allclose([low, high], [np.diag([end, 4 * end]) for end in wanted], rtol=1e-5)


def test_a_correlation_has_its_closed_form_profile():
    rows = np.c_[X, X + 3 * np.sin(np.arange(12))]
    r = np.corrcoef(rows.T)[0, 1]
    wanted = roots(lambda t: 6 * np.log(1 - t**2) - 12 * np.log(1 - t * r), -0.999, r, 0.999)
    fit = lk.fit(lk.MultivariateNormal(), rows)
    assert_allclose(
        fit.interval(lambda d: d.params["cov"][0, 1] / np.sqrt(d.var().prod())), wanted, rtol=1e-5
    )


def test_a_mixtures_intervals_come_from_its_own_likelihood():
    z = stats.norm.ppf((np.arange(40) + 0.5) / 40)
    x = np.r_[z, z, 3.5 + z]
    fit = lk.fit(lk.Mixture(lk.Normal(), k=2, tied=["sigma"]), x)

    def loglik(share, first, second, sigma):
        share, sigma = np.clip(share, 1e-9, 1 - 1e-9), abs(sigma)
        parts = np.log(share) + normal(x, first, sigma), np.log1p(-share) + normal(x, second, sigma)
        return np.logaddexp(*parts).sum()

    profiles = {
        "weights[0]": lambda t: best_from(lambda a, b, s: loglik(t, a, b, s), [0.1, 3.5, 1]),
        "1.mu": lambda t: best_from(lambda w, a, s: loglik(w, a, t, s), [0.6, 0.1, 1]),
        "1.sigma": lambda t: best_from(lambda w, a, b: loglik(w, a, b, t), [0.6, 0.1, 3.5]),
        lambda d: d.mean(): lambda t: best_from(
            lambda w, a, s: loglik(w, a, (t - w * a) / (1 - w), s), [0.6, 0.1, 1]
        ),
    }
    for target, profile in profiles.items():
        low, high = fit.interval(target)
        assert low < high
        assert [fit.loglik - profile(end) for end in (low, high)] == pytest.approx([DROP, DROP], abs=1e-4)
    wanted = fit.params["1.mu"] + Z * fit.stderr["1.mu"] * np.array([-1, 1])
    assert_allclose(fit.interval("1.mu", method="wald"), wanted)


def test_a_components_infinite_df_has_a_lower_end():
    z = stats.norm.ppf((np.arange(40) + 0.5) / 40)
    low, high = lk.fit(lk.Mixture(lk.StudentT(), k=2), np.r_[z, 1e4 + z]).interval("0.df")
    profile = best_over(lambda s: stats.t.logpdf(z, low, 0, s).sum(), 0.1, 3)
    assert (normal(z, 0, z.std()).sum() - profile, high) == pytest.approx((DROP, np.inf), abs=1e-3)


def test_a_weight_of_zero_has_an_upper_end():
    x = np.array([0, 1, 1, 2, 2, 1, 1, 2, 3, 1])
    fit = lk.fit(lk.Mixture([lk.Constant(0), lk.Poisson()]), x)
    low, high = fit.interval("weights[0]")
    profile = best_over(
        lambda r: np.log(high * (x == 0) + (1 - high) * stats.poisson.pmf(x, r)).sum(), 0.1, 5
    )
    assert (low, fit.loglik - profile) == pytest.approx((0, DROP), abs=1e-5)


@pytest.mark.parametrize("count", [8, 40, 5000])
def test_a_function_that_is_a_parameter_has_that_parameters_profile(count):
    fit = lk.fit(lk.Weibull(), lk.Weibull(shape=1.4, scale=3).sample(count, rng=count))
    for name in ("shape", "scale"):
        found = fit.interval(lambda dist, name=name: dist.params[name] ** 3)
        assert np.cbrt(found) == pytest.approx(fit.interval(name), rel=1e-7)


def test_a_functions_profile_stays_within_the_parameters_range():
    fit = lk.fit(lk.Bernoulli(), [1] * 3 + [0] * 997)
    assert fit.interval(lambda dist: dist.mean()) == pytest.approx(fit.interval("p"), rel=1e-7)
    frame = fit.to_frame(method="profile")
    assert (frame["low"][0], frame["high"][0]) == fit.interval("p")


@pytest.mark.parametrize(("model", "name"), [(lk.Exponential(scale=...), "scale"), (lk.Normal(), "mu")])
@pytest.mark.parametrize("place", [4.9, 5.5, 7])
def test_a_function_that_turns_within_the_region_has_its_extremes(model, name, place):
    fit = lk.fit(model, [2, 3, 7, 8])
    farthest = np.abs(np.subtract(fit.interval(name), place)).max()
    assert fit.interval(lambda dist: abs(dist.mean() - place)) == pytest.approx((0, farthest), abs=1e-6)


def test_a_function_that_turns_near_an_edge():
    assert lk.fit(lk.Bernoulli(), [0, 0]).interval(lambda dist: dist.var()) == pytest.approx((0, 0.25))
    assert lk.fit(lk.Poisson(), [0]).interval(lambda dist: dist.pdf(1)) == pytest.approx((0, np.exp(-1)))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("model", [lk.Gamma(), lk.GEV()], ids=repr)
def test_a_step_functions_interval_is_the_steps_of_the_smooth_one(model, seed):
    fit = lk.fit(model, np.random.default_rng(seed).gamma(3, 3, 40))
    smooth = fit.interval(lambda dist: dist.ppf(0.9))
    assert fit.interval(lambda dist: np.floor(dist.ppf(0.9))) == tuple(np.floor(smooth))


def test_a_function_that_is_infinite_within_the_region():
    fit = lk.fit(lk.Gamma(), np.random.default_rng(3).gamma(1.2, 1, 12))
    assert fit.interval("shape")[0] < fit.params["shape"] < 1 < fit.interval("shape")[1]
    assert fit.interval(lambda dist: dist.pdf(0)) == (0, np.inf)
    assert fit.interval(lambda dist: dist.logpdf(0)) == (-np.inf, np.inf)
    for seed in (1, 5):
        fit = lk.fit(lk.StudentT(), np.random.default_rng(seed).standard_t(3, 30))
        low, high = fit.interval(lambda dist: np.nan_to_num(dist.var(), nan=np.inf, posinf=np.inf))
        assert 0 < low < fit.dist.var()
        assert (high == np.inf) == (fit.interval("df")[0] < 2)
    with np.errstate(divide="ignore"):
        assert lk.fit(lk.Normal(), [-1, 0.5, 2]).interval(lambda dist: 1 / dist.mean()) == (-np.inf, np.inf)


@pytest.mark.parametrize("weight", [1e4, 1e6, 1e8])
@pytest.mark.parametrize("unit", [1, 1e15])
def test_a_profile_of_very_many_rows_is_direct_and_nearly_walds(weight, unit):
    x, asked = unit * np.random.default_rng(0).gamma(2.5, size=100), []
    fit = lk.fit(lk.Gamma(), x, weights=np.full(100, weight))
    low, high = fit.interval(lambda dist: asked.append(1) or dist.ppf(0.99))
    wald = fit.interval(lambda dist: dist.ppf(0.99), method="wald")
    # The two differ by a share of about 1 / √n, and by the rounding of the log-likelihood.
    share = 1 / np.sqrt(fit.n) + np.spacing(abs(fit.loglik))
    assert_allclose([low, high], wald, atol=share * (high - low), rtol=0)
    assert len(asked) < 150
