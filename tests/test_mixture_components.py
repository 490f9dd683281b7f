"""Every kind of component, held to the optimum and the curvature of a likelihood written out here."""

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special, stats

import likeliest as lk

N = 300
RNG = np.random.default_rng(0)
SECOND = (np.arange(N) % 5 >= 2).astype(int)


def by(first, second):
    """Each row's value of a parameter that differs between the two components."""
    return np.array([first, second], float)[SECOND]


def with_gaps(x):
    x = x.astype(float)
    x[np.arange(0, N, 2), RNG.integers(x.shape[1], size=N // 2)] = np.nan
    return x


def normal(x, mu, sigma):
    return -(((x - mu) / sigma) ** 2) / 2 - np.log(sigma * np.sqrt(2 * np.pi))


def poisson(x, rate):
    return x * np.log(rate) - rate - special.gammaln(x + 1)


def gamma(x, shape, rate):
    return shape * np.log(rate * x) - rate * x - np.log(x) - special.gammaln(shape)


def only_zero(x):
    return np.where(x == 0, 0, -np.inf)


def bivariate(x, first, second, a, b, c):
    """Rows with a missing cell get the density of the other."""
    u, v = x.T
    both = normal(u, first, a**0.5) + normal(v, second + b / a * (u - first), (c - b * b / a) ** 0.5)
    return np.where(
        np.isnan(u), normal(v, second, c**0.5), np.where(np.isnan(v), normal(u, first, a**0.5), both)
    )


def weibull(shape, scale):
    z = np.minimum(LIVES, 12) / scale
    return (LIVES <= 12) * np.log(shape / scale * z ** (shape - 1)) - z**shape


def answers(*p):
    return np.nansum(ANSWERS * np.log(p) + (1 - ANSWERS) * np.log1p(-np.array(p)), axis=1)


def patient(mu, sigma, rate, p):
    ward = np.where(PATIENTS.ward == "east", np.log(p), np.log1p(-p)) * PATIENTS.ward.notna().to_numpy()
    return np.nansum([normal(AGES, mu, sigma), poisson(COUNTS, rate), ward], axis=0)


def multinomial(a, b):
    return stats.multinomial.logpmf(WORDS, WORDS.sum(axis=1), [a, b, 1 - a - b])


REALS = RNG.normal(by(0, 5), by(1, 1.5))
HEAVY = by(0, 9) + RNG.standard_t(3, N)
COUNTS = RNG.poisson(by(2, 9))
EXPOSURES = RNG.uniform(0.5, 3, N)
CLAIMS = RNG.poisson(by(1, 6) * EXPOSURES)
AMOUNTS = RNG.gamma(by(3, 20), by(0.5, 0.5))
LIVES = by(2, 11) * RNG.weibull(by(1.5, 6))
ANGLES = RNG.vonmises(by(-1, 2.9), by(4, 8))
SPREAD = SECOND * RNG.negative_binomial(3, 0.3, N)
SUCCESSES = RNG.binomial(12, by(0.2, 0.7))
ANSWERS = with_gaps(RNG.random((N, 5)) < by([0.2] * 5, [0.8] * 5))
AGES = np.where(np.arange(N) % 7, REALS, np.nan)
WARDS = np.where(np.arange(N) % 11, np.where(RNG.random(N) < by(0.8, 0.3), "east", "west"), None)
PATIENTS = pd.DataFrame({"ward": WARDS, "visits": COUNTS, "age": AGES})
WORDS = RNG.multinomial(RNG.integers(5, 15, N), by([0.2, 0.3, 0.5], [0.6, 0.3, 0.1]))
SHARES = RNG.gamma(by([2, 5, 9], [9, 4, 2]))
SHARES /= SHARES.sum(axis=1, keepdims=True)
POINTS = by([0, 0], [4, 2]) + RNG.normal(size=(N, 2)) @ [[1, 0.5], [0, 1]]
GAPPY = with_gaps(POINTS)


class Case(NamedTuple):
    model: lk.Mixture
    x: Any
    #: The names and the true values of the parameters, apart from the weights.
    names: str
    truth: list[float]
    #: Both components' log-densities, and the log-prior, at those parameters.
    logs: Callable
    logprior: Callable = lambda share, *theta: 0


def twins(component, x, names, first, second, logpdf):
    """Two components of one kind that share nothing."""
    names = " ".join(f"{j}.{name}" for j in (0, 1) for name in names.split())
    half = len(first)
    model = lk.Mixture(component, k=2)
    return Case(model, x, names, first + second, lambda *t: (logpdf(*t[:half]), logpdf(*t[half:])))


PLANE = "mean[0] mean[1] cov[0,0] cov[1,0] cov[1,1]"
CASES = {
    "normal": twins(lk.Normal(), REALS, "mu sigma", [0, 1], [5, 1.5], lambda *t: normal(REALS, *t)),
    "student": twins(
        lk.StudentT(), HEAVY, "df loc scale", [3, 0, 1], [3, 9, 1], lambda *t: stats.t.logpdf(HEAVY, *t)
    ),
    "poisson": twins(lk.Poisson(), COUNTS, "rate", [2], [9], lambda t: poisson(COUNTS, t)),
    "exposure": twins(
        lk.Poisson(exposure=EXPOSURES), CLAIMS, "rate", [1], [6], lambda t: poisson(CLAIMS, t * EXPOSURES)
    ),
    "binomial": twins(
        lk.Binomial(12), SUCCESSES, "p", [0.2], [0.7], lambda p: stats.binom.logpmf(SUCCESSES, 12, p)
    ),
    "gamma": twins(lk.Gamma(), AMOUNTS, "shape rate", [3, 2], [20, 2], lambda *t: gamma(AMOUNTS, *t)),
    "censored weibull": twins(
        lk.Weibull(),
        lk.Censored.right(np.minimum(LIVES, 12), censored=LIVES > 12),
        "shape scale",
        [1.5, 2],
        [6, 11],
        weibull,
    ),
    "von mises": twins(
        lk.VonMises(), ANGLES, "mu kappa", [-1, 4], [2.9, 8], lambda m, k: stats.vonmises.logpdf(ANGLES, k, m)
    ),
    "truncated": twins(
        lk.Truncated(lk.Normal(), low=0),
        AMOUNTS,
        "mu sigma",
        [1.5, 1],
        [10, 2],
        lambda m, s: normal(AMOUNTS, m, s) - special.log_ndtr(m / s),
    ),
    "latent classes": twins(
        lk.Independent(lk.Bernoulli()), ANSWERS, "0.p 1.p 2.p 3.p 4.p", [0.2] * 5, [0.8] * 5, answers
    ),
    "columns by name": twins(
        lk.Independent({"age": lk.Normal(), "visits": lk.Poisson(), "ward": lk.Categorical()}),
        PATIENTS,
        "age.mu age.sigma visits.rate ward.probs[east]",
        [0, 1, 2, 0.8],
        [5, 1.5, 9, 0.3],
        patient,
    ),
    "columns by position": twins(
        lk.Independent({1: lk.Poisson(), 0: lk.Gamma()}),
        np.c_[AMOUNTS, COUNTS],
        "0.shape 0.rate 1.rate",
        [3, 2, 2],
        [20, 2, 9],
        lambda a, b, rate: gamma(AMOUNTS, a, b) + poisson(COUNTS, rate),
    ),
    "multinomial": twins(lk.Multinomial(), WORDS, "probs[0] probs[1]", [0.2, 0.3], [0.6, 0.3], multinomial),
    "dirichlet": twins(
        lk.Dirichlet(),
        SHARES,
        "alpha[0] alpha[1] alpha[2]",
        [2, 5, 9],
        [9, 4, 2],
        lambda *t: stats.dirichlet.logpdf(SHARES.T, t),
    ),
    "full with gaps": twins(
        lk.MultivariateNormal(),
        GAPPY,
        PLANE,
        [0, 0, 1, 0.5, 1],
        [4, 2, 1, 0.5, 1],
        lambda *t: bivariate(GAPPY, *t),
    ),
    "spherical with gaps": twins(
        lk.MultivariateNormal(structure="spherical"),
        GAPPY,
        "mean[0] mean[1] cov[0,0]",
        [0, 0, 1],
        [4, 2, 1],
        lambda a, b, v: bivariate(GAPPY, a, b, v, 0, v),
    ),
    "inflated poisson": Case(
        lk.Mixture([lk.Constant(0), lk.Poisson()]),
        SPREAD,
        "1.rate",
        [7],
        lambda rate: (only_zero(SPREAD), poisson(SPREAD, rate)),
    ),
    "inflated negative binomial": Case(
        lk.Mixture([lk.Constant(0), lk.NegativeBinomial()]),
        SPREAD,
        "1.mean 1.size",
        [7, 3],
        lambda m, k: (only_zero(SPREAD), stats.nbinom.logpmf(SPREAD, k, k / (k + m))),
    ),
    "inflated gamma": Case(
        lk.Mixture([lk.Constant(0), lk.Gamma()]),
        SECOND * AMOUNTS,
        "1.shape 1.rate",
        [20, 2],
        lambda a, b: (only_zero(SECOND), np.where(SECOND, gamma(AMOUNTS, a, b), -np.inf)),
    ),
    "different kinds": Case(
        lk.Mixture([lk.Normal(), lk.Exponential()]),
        AMOUNTS,
        "0.mu 0.sigma 1.rate",
        [10, 2, 0.6],
        lambda m, s, rate: (normal(AMOUNTS, m, s), gamma(AMOUNTS, 1, rate)),
    ),
    "known component": Case(
        lk.Mixture([lk.Normal(), lk.Normal(0, 1)]),
        REALS,
        "0.mu 0.sigma",
        [5, 1.5],
        lambda m, s: (normal(REALS, m, s), normal(REALS, 0, 1)),
    ),
    "only the weights": Case(
        lk.Mixture([lk.Poisson(2), lk.Poisson(9)]),
        COUNTS,
        "",
        [],
        lambda: (poisson(COUNTS, 2), poisson(COUNTS, 9)),
    ),
    "known sigma": twins(lk.Normal(sigma=1.2), REALS, "mu", [0], [5], lambda m: normal(REALS, m, 1.2)),
    "tied shape": Case(
        lk.Mixture(lk.Gamma(), k=2, tied=["shape"]),
        AMOUNTS,
        "0.shape 0.rate 1.rate",
        [6, 4, 0.6],
        lambda shape, a, b: (gamma(AMOUNTS, shape, a), gamma(AMOUNTS, shape, b)),
    ),
    "tied mu": Case(
        lk.Mixture([lk.Normal(sigma=1), lk.Normal()], tied=["mu"]),
        HEAVY - by(0, 9),
        "0.mu 1.sigma",
        [0, 3],
        lambda m, s: (normal(HEAVY - by(0, 9), m, 1), normal(HEAVY - by(0, 9), m, s)),
    ),
    "tied cov": Case(
        lk.Mixture(lk.MultivariateNormal(), k=2, tied=["cov"]),
        POINTS,
        "1.mean[0] 1.mean[1] " + " ".join(f"0.{name}" for name in PLANE.split()),
        [4, 2, 0, 0, 1, 0.5, 1],
        lambda a, b, *t: (bivariate(POINTS, *t), bivariate(POINTS, a, b, *t[2:])),
    ),
}
CASES["priors"] = CASES["normal"]._replace(
    model=lk.Mixture(lk.Normal(lk.Normal(2, 0.5), lk.Gamma(9, rate=3)), k=2, weights=lk.Dirichlet([30, 30])),
    logprior=lambda w, *t: (
        stats.beta.logpdf(w, 30, 30)
        + np.sum(normal(np.array(t[::2]), 2, 0.5) + gamma(np.array(t[1::2]), 9, 3))
    ),
)
CASES["one prior on a tied slot"] = CASES["tied shape"]._replace(
    model=lk.Mixture(lk.Gamma(lk.Normal(4, 0.5)), k=2, tied=["shape"]),
    logprior=lambda w, shape, *rates: normal(shape, 4, 0.5),
)
CASES["inverse wishart"] = CASES["full with gaps"]._replace(
    model=lk.Mixture(lk.MultivariateNormal(cov=lk.InverseWishart(9, 20 * np.eye(2))), k=2),
    logprior=lambda w, *t: sum(
        9 * np.log(10)
        - special.multigammaln(4.5, 2)
        - 6 * np.log(a * c - b * b)
        - 10 * (a + c) / (a * c - b * b)
        for a, b, c in (t[2:5], t[7:])
    ),
)


def hessian(function, point, steps):
    matrix, moves = np.empty((len(point), len(point))), np.diag(steps)
    for i, j in itertools.combinations_with_replacement(range(len(point)), 2):
        corners = sum(a * b * function(point + a * moves[i] + b * moves[j]) for a in (1, -1) for b in (1, -1))
        matrix[i, j] = matrix[j, i] = corners / (4 * steps[i] * steps[j])
    return matrix


def estimate(fit, label):
    name, _, index = label.replace("east", "0").rstrip("]").partition("[")
    return np.asarray(fit.params[name])[tuple(int(i) for i in index.split(",") if i)]


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
@pytest.mark.parametrize("weights", [np.ones(N), np.arange(N) % 4 * 0.75], ids=["plain", "weighted"])
def test_the_fit_is_the_optimum_and_its_errors_are_the_curvature_there(case, weights):
    def objective(t):
        first, second = case.logs(*t[1:])
        return weights @ np.logaddexp(np.log(t[0]) + first, np.log1p(-t[0]) + second) + case.logprior(*t)

    def loss(t):
        try:
            with np.errstate(all="ignore", invalid="raise"):
                return np.nan_to_num(-objective(t) / N, nan=1e9, posinf=1e9)
        except ValueError, FloatingPointError:
            return 1e9

    fit = lk.fit(case.model, case.x, weights=None if weights.all() else weights, nan_policy="omit")
    labels = ["weights[0]", *case.names.split()]
    found = np.array([estimate(fit, label) for label in labels])
    best = optimize.minimize(loss, [0.5, *case.truth], method="SLSQP", tol=1e-13)
    assert fit.status == "converged"
    assert fit.logpost == pytest.approx(objective(found), rel=1e-10)
    assert fit.logpost == pytest.approx(-best.fun * N, abs=1e-5)
    assert fit.aic == pytest.approx(2 * len(labels) - 2 * fit.loglik)
    assert np.all(np.diff(fit.trace) > -1e-8)
    assert weights @ fit.dist.logpdf(case.x) == pytest.approx(fit.loglik, rel=1e-10)

    cov = np.linalg.inv(-hessian(objective, found, 1e-4 * np.maximum(abs(found), 1)))
    places = [fit.names.index(label.replace(",", ", ")) for label in labels]
    scale = np.sqrt(np.outer(np.diag(cov), np.diag(cov)))
    assert_allclose(fit.cov[np.ix_(places, places)] / scale, cov / scale, atol=1e-3)


def test_laplace_components_sit_on_their_weighted_medians():
    fit = lk.fit(lk.Mixture(lk.Laplace(), k=2), HEAVY)
    for j, shares in enumerate(fit.dist.responsibilities(HEAVY).T):
        loc = HEAVY[np.argmin(abs(HEAVY - HEAVY[:, None]) @ shares)]
        scale = np.average(abs(HEAVY - loc), weights=shares)
        assert fit.dist.components[j].params == pytest.approx({"loc": loc, "scale": scale}, rel=1e-4)
        assert fit.stderr[f"{j}.loc"] == pytest.approx(scale / np.sqrt(shares.sum()), rel=0.2)
    assert_allclose([fit.params["0.loc"], fit.params["1.loc"]], [0, 9], atol=0.3)


def test_categorical_latent_classes_recover_the_truth():
    rng, truth = np.random.default_rng(1), np.array([[0.7, 0.2, 0.1], [0.1, 0.3, 0.6]])
    x = np.concatenate([rng.choice(list("abc"), (n, 5), p=p) for n, p in zip((1000, 3000), truth)])
    fit = lk.fit(lk.Mixture(lk.Independent(lk.Categorical()), k=2), x)
    assert_allclose(fit.dist.weights, [0.25, 0.75], atol=0.02)
    for j, column in itertools.product(range(2), range(5)):
        assert_allclose(fit.params[f"{j}.{column}.probs"], truth[j], atol=0.05)
    rows = [["a", "a", None, "a", "a"], ["c", "c", None, "c", "c"]]
    assert_array_equal(fit.dist.predict(rows), [0, 1])
    assert list(fit.dist.impute(rows)[:, 2]) == ["a", "c"]
    assert (fit.dist.sample(4000, rng=0) == "a").mean() == pytest.approx(0.25, abs=0.02)


def test_known_weights_go_with_the_components_that_fit_them():
    for weights, order in (([0.4, 0.6], 1), ([0.6, 0.4], -1)):
        fit = lk.fit(lk.Mixture(lk.Poisson(), k=2, weights=weights), COUNTS)
        assert_array_equal(fit.dist.weights, weights)
        assert_allclose([fit.params["0.rate"], fit.params["1.rate"]][::order], [2, 9], rtol=0.15)


def test_inflation_that_is_not_needed_is_an_edge():
    x = np.array([0, 1, 1, 2, 2, 1, 1, 2, 3, 1])
    fit = lk.fit(lk.Mixture([lk.Constant(0), lk.Poisson()]), x)
    assert (fit.status, list(fit.dist.weights)) == ("boundary", [0, 1])
    assert (fit.params["1.rate"], fit.stderr["1.rate"]) == pytest.approx((1.4, 0.14**0.5))


def test_components_reach_their_own_edges_exactly():
    flat = np.linspace(-1, 1, 40)
    fit = lk.fit(lk.Mixture(lk.StudentT(), k=2), np.r_[flat, 30 + flat])
    assert (fit.status, fit.params["0.df"], fit.params["1.df"]) == ("boundary", np.inf, np.inf)
    assert fit.stderr["1.loc"] == pytest.approx(flat.std() / np.sqrt(40), rel=1e-4)
    fit = lk.fit(lk.Mixture(lk.Independent(lk.Bernoulli()), k=2), [[0, 0, 0]] * 3 + [[1, 1, 1]] * 5)
    assert (fit.status, fit.params["0.0.p"], fit.params["1.2.p"]) == ("boundary", 0, 1)


def test_a_kinked_prior_holds_a_components_location_at_its_centre():
    fit = lk.fit(lk.Mixture([lk.Normal(lk.Laplace(0.1, 0.001)), lk.Normal()]), REALS)
    assert fit.params["0.mu"] == 0.1
    assert fit.params["1.mu"] == pytest.approx(5, abs=0.4)


def test_a_uniform_background_takes_the_outliers():
    x = np.r_[stats.norm.ppf((np.arange(200) + 0.5) / 200), np.linspace(-50, 50, 20)]
    for background in (lk.Uniform(-50, 50), lk.Uniform()):
        fit = lk.fit(lk.Mixture([lk.Normal(), background]), x)
        assert (fit.params["1.low"], fit.params["1.high"]) == (-50, 50)
        assert (fit.params["0.sigma"], fit.params["weights"][1]) == pytest.approx((1, 0.09), abs=0.04)


def test_a_discrete_mixture_has_a_cdf_quantiles_and_draws():
    dist, k = lk.Mixture([lk.Constant(0), lk.Poisson(4)], weights=[0.3, 0.7]), np.arange(40)
    assert dist.pdf(k).sum() == pytest.approx(1)
    assert_allclose(dist.cdf(k), 0.3 + 0.7 * stats.poisson.cdf(k, 4))
    assert_array_equal(dist.ppf([0.1, 0.31, 0.65, 0.993]), [0, 0, *stats.poisson.ppf([0.5, 0.99], 4)])
    assert (dist.sample(10_000, rng=0) == 0).mean() == pytest.approx(dist.pdf(0), abs=0.02)
    with pytest.raises(lk.DataError, match=r"x\[1\].*impossible"):
        dist.predict([0, 0.5])


def test_a_fitted_mixture_of_columns_reads_a_frame_in_any_order():
    dist = lk.fit(CASES["columns by name"].model, PATIENTS, nan_policy="omit").dist
    assert np.mean(dist.predict(PATIENTS[["age", "ward", "visits"]]) == SECOND) > 0.95
    gaps, means = np.isnan(AGES), [part.params["age.mu"] for part in dist.components]
    ages = dist.impute(PATIENTS[["age", "visits", "ward"]])["age"].to_numpy()
    assert_allclose(ages, np.where(gaps, dist.responsibilities(PATIENTS) @ means, AGES))


@pytest.mark.parametrize(
    "model", [lk.Independent(lk.Normal()), lk.Mixture(lk.Independent(lk.Normal()), k=2)], ids=repr
)
def test_repeated_fits_share_one_adapted_model_for_each_set_of_columns(model):
    x = np.random.default_rng(0).normal(size=(60, 3)) + 9 * (np.arange(60) % 2)[:, None]
    wide, narrow, again = (lk.fit(model, rows).model for rows in (x, x[:, :2], x + 1))
    assert again is wide
    assert (wide._width(), narrow._width()) == (3, 2)


PAIRS = np.repeat([[0, 0], [0, 1], [1, 0], [1, 1]], [30, 8, 12, 20], axis=0)


@pytest.mark.parametrize(
    ("component", "x", "free", "values"),
    [
        (lk.Bernoulli(), PAIRS[:, 0], 3, 2),
        (lk.Binomial(n=2), PAIRS.sum(axis=1), 3, 3),
        (lk.Categorical(), PAIRS.sum(axis=1), 5, 3),
        (lk.Independent(lk.Bernoulli()), PAIRS, 5, 4),
    ],
)
def test_more_parameters_than_the_rows_can_fix_are_refused(component, x, free, values):
    model = lk.Mixture(component, k=2)
    with pytest.raises(lk.NoEstimateError, match=f"not identified.* {free} free .* only {values} values"):
        lk.fit(model, x)
    weak = lk.fit(model, x, regularize=True)
    counts = np.unique(x, axis=0, return_counts=True)[1]
    saturated = counts @ np.log(counts / len(x))
    assert lk.fit(model, x, start=weak.dist).loglik == pytest.approx(saturated, abs=1e-6)


@pytest.mark.parametrize(
    ("model", "x"),
    [
        (lk.Mixture(lk.Independent(lk.Bernoulli(lk.Beta(1, 1))), k=2), PAIRS),
        (lk.Mixture([lk.Bernoulli()] * 3, weights=lk.Dirichlet([1, 1, 1])), PAIRS[:, 0]),
        (lk.Mixture(lk.Multinomial(2), k=2), np.c_[PAIRS.sum(axis=1), 2 - PAIRS.sum(axis=1)]),
        (lk.Mixture(lk.Truncated(lk.Binomial(3), low=1), k=2), 1 + PAIRS.sum(axis=1)),
        (lk.Mixture(lk.Truncated(lk.Poisson(), high=2), k=2), PAIRS.sum(axis=1)),
    ],
)
def test_flat_priors_totals_and_truncation_do_not_hide_a_ridge(model, x):
    with pytest.raises(lk.NoEstimateError, match="not identified"):
        lk.fit(model, x)


@pytest.mark.parametrize("ones", range(1, 7))
def test_a_prior_picks_its_point_on_a_ridge(ones):
    model = lk.Mixture([lk.Bernoulli(lk.Normal(0.3, 0.075)), lk.Bernoulli(0.99)])
    fit = lk.fit(model, np.arange(7) < ones)
    assert ones / 7 < 0.3 or fit.params["0.p"] == pytest.approx(0.3, abs=1e-4)


def test_as_many_parameters_as_the_rows_can_fix_give_their_frequencies():
    counts = np.array([30, 12, 15, 43])
    fit = lk.fit(lk.Mixture(lk.Binomial(n=3), k=2), np.arange(4), weights=counts)
    assert_allclose(fit.dist.pdf(np.arange(4)), counts / 100, rtol=1e-5)
