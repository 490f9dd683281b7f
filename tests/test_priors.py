"""MAP estimates under smooth, kinked and bounded priors, and exact posteriors."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import likeliest as lk

X = np.array([0.3, 0.55, 0.8, 0.45, 1.3, 0.2, 0.65])
COUNTS = np.array([1, 0, 2, 0, 0, 1, 1])
FLIPS = np.array([1, 0, 1, 1, 1, 0, 1])


def blend(t):
    return np.logaddexp(
        np.log(0.7) + stats.norm.logpdf(t, 0.1, 0.05), np.log(0.3) + stats.norm.logpdf(t, 1, 0.4)
    )


PRIORS = [
    (lk.Normal(0.2, 0.3), stats.norm(0.2, 0.3).logpdf),
    (lk.Normal(0.2, var=0.09), stats.norm(0.2, 0.3).logpdf),
    (lk.Laplace(0.3, 0.2), stats.laplace(0.3, 0.2).logpdf),
    (lk.Cauchy(0.2, 0.1), stats.cauchy(0.2, 0.1).logpdf),
    (lk.Logistic(0.3, 0.1), stats.logistic(0.3, 0.1).logpdf),
    (lk.StudentT(3, 0.2, 0.2), stats.t(3, 0.2, 0.2).logpdf),
    (lk.Gumbel(0.3, 0.2), stats.gumbel_r(0.3, 0.2).logpdf),
    (lk.GEV(loc=0.3, scale=0.2, xi=-0.4), stats.genextreme(0.4, 0.3, 0.2).logpdf),
    (lk.Uniform(0.1, 0.25), stats.uniform(0.1, 0.15).logpdf),
    (lk.VonMises(0.2, 8), stats.vonmises(8, 0.2).logpdf),
    (lk.Exponential(rate=4), stats.expon(scale=0.25).logpdf),
    (lk.Gamma(3, rate=9), stats.gamma(3, scale=1 / 9).logpdf),
    (lk.Gamma(3, mean=0.6), stats.gamma(3, scale=0.2).logpdf),
    (lk.InverseGamma(3, scale=1), stats.invgamma(3).logpdf),
    (lk.LogNormal(-1, 0.5), stats.lognorm(0.5, scale=np.exp(-1)).logpdf),
    (lk.Weibull(shape=2, scale=0.4), stats.weibull_min(2, scale=0.4).logpdf),
    (lk.Pareto(shape=2, scale=0.5), stats.pareto(2, scale=0.5).logpdf),
    (lk.GeneralizedPareto(scale=0.3, xi=0.2), stats.genpareto(0.2, scale=0.3).logpdf),
    (lk.Beta(2, 5), stats.beta(2, 5).logpdf),
    (lk.Truncated(lk.Normal(0, 1), low=0.75, high=3), stats.truncnorm(0.75, 3).logpdf),
    (lk.Mixture([lk.Normal(0.1, 0.05), lk.Normal(1, 0.4)], weights=[0.7, 0.3]), blend),
]
# The model with a prior, its parameter, the rows, their log-densities, and a range that holds the mode.
LIKELIHOODS = {
    "normal mu": (lambda p: lk.Normal(p, 0.7), "mu", X, lambda x, t: stats.norm.logpdf(x, t, 0.7), (-2, 3)),
    "normal sigma": (
        lambda p: lk.Normal(1, p),
        "sigma",
        X,
        lambda x, t: stats.norm.logpdf(x, 1, t),
        (1e-3, 3),
    ),
    "laplace loc": (lambda p: lk.Laplace(p, 0.7), "loc", X, lambda x, t: -abs(x - t) / 0.7, (-2, 3)),
    "poisson rate": (lk.Poisson, "rate", COUNTS, stats.poisson.logpmf, (1e-3, 3)),
    "bernoulli p": (lk.Bernoulli, "p", FLIPS, stats.bernoulli.logpmf, (1e-3, 0.999)),
    "gamma shape": (lambda p: lk.Gamma(p, rate=1), "shape", X, stats.gamma.logpdf, (1e-3, 3)),
}


def highest(objective, low, high):
    """The global maximum of a vectorised function, on ever finer grids."""
    for _ in range(4):
        points = np.linspace(low, high, 2001)
        best = points[np.argmax(objective(points))]
        low, high = max(low, best - (high - low) / 1000), min(high, best + (high - low) / 1000)
    return best


def polished(objective, start):
    options = {"xatol": 1e-9, "fatol": 1e-12}
    return optimize.minimize(lambda t: -objective(*t), start, method="Nelder-Mead", options=options).x


@pytest.mark.parametrize("likelihood", LIKELIHOODS)
@pytest.mark.parametrize(("prior", "logprior"), PRIORS, ids=[repr(prior) for prior, _ in PRIORS])
def test_map_is_the_highest_point_under_any_prior(prior, logprior, likelihood):
    model, name, x, logpdf, span = LIKELIHOODS[likelihood]
    wanted = highest(lambda t: logpdf(x[:, None], t).sum(axis=0) + logprior(t), *span)
    assert lk.fit(model(prior), x).params[name] == pytest.approx(wanted, abs=1e-6)


JOINT = {
    "normal": (
        lk.Normal(lk.Cauchy(0, 0.3), lk.Gamma(2, rate=3)),
        lambda m, s: (
            stats.norm.logpdf(X, m, s).sum()
            + stats.cauchy.logpdf(m, 0, 0.3)
            + stats.gamma.logpdf(s, 2, scale=1 / 3)
        ),
    ),
    "the prior is on the variance": (
        lk.Normal(var=lk.InverseGamma(2, scale=1)),
        lambda m, v: stats.norm.logpdf(X, m, abs(v) ** 0.5).sum() + stats.invgamma.logpdf(v, 2),
    ),
    "the prior is on the mean": (
        lk.Gamma(mean=lk.Gamma(9, rate=9)),
        lambda a, m: stats.gamma.logpdf(X, a, scale=m / a).sum() + stats.gamma.logpdf(m, 9, scale=1 / 9),
    ),
    "weibull with a kink": (
        lk.Weibull(shape=lk.Laplace(1, 0.5)),
        lambda k, s: stats.weibull_min.logpdf(X, k, scale=s).sum() + stats.laplace.logpdf(k, 1, 0.5),
    ),
    "laplace": (
        lk.Laplace(lk.Normal(0, 0.2), lk.Exponential(rate=1)),
        lambda m, s: stats.laplace.logpdf(X, m, s).sum() + stats.norm.logpdf(m, 0, 0.2) - s,
    ),
}


@pytest.mark.parametrize(("model", "objective"), JOINT.values(), ids=JOINT)
def test_several_parameters_reach_the_joint_mode(model, objective):
    fit = lk.fit(model, X)
    assert_allclose(list(fit.params.values()), polished(objective, [0.6, 0.6]), rtol=1e-5)


@pytest.mark.parametrize(
    ("model", "name", "wanted"),
    [
        (lk.Normal(lk.Laplace(0, 0.1), 1), "mu", 0),
        (lk.Normal(lk.Laplace(0.1, 0.01)), "mu", 0.1),
        (lk.StudentT(4, lk.Laplace(0.3, 0.01)), "loc", 0.3),
        (lk.Laplace(lk.Laplace(0.1, 0.01)), "loc", 0.1),
        (lk.Laplace(lk.Normal(0, 10)), "loc", 0.55),
        (lk.Weibull(shape=lk.Laplace(1, 0.01)), "shape", 1),
        (lk.Gamma(rate=lk.Laplace(3.3, 0.01)), "rate", 3.3),
        (lk.GEV(xi=lk.Laplace(0, 0.01)), "xi", 0),
    ],
    ids=repr,
)
def test_a_kink_holds_the_estimate_exactly(model, name, wanted):
    assert lk.fit(model, X).params[name] == wanted


@pytest.mark.parametrize(
    ("prior", "end"),
    [
        (lk.Uniform(-1, 0.1), 0.1),
        (lk.Exponential(rate=100), 0),
        (lk.Pareto(shape=1, scale=2), 2),
        (lk.Truncated(lk.Normal(0, 1), high=-0.3), -0.3),
    ],
    ids=repr,
)
def test_the_end_of_a_prior_is_an_edge_and_the_rest_is_fitted_there(prior, end):
    fit = lk.fit(lk.Normal(prior), X)
    sigma = np.sqrt(np.mean((X - end) ** 2))
    assert (fit.status, fit.params["mu"]) == ("boundary", end)
    assert fit.params["sigma"] == pytest.approx(sigma)
    assert fit.stderr == pytest.approx({"mu": np.nan, "sigma": sigma / np.sqrt(14)}, nan_ok=True)


def test_a_prior_is_cut_to_the_parameters_range():
    fit = lk.fit(lk.Normal(0, lk.Normal(0, 1)), X)
    assert fit.logpost - fit.loglik == pytest.approx(stats.halfnorm.logpdf(fit.params["sigma"]))
    fit = lk.fit(lk.Bernoulli(lk.Normal(0, 1)), FLIPS)
    assert fit.logpost - fit.loglik == pytest.approx(stats.truncnorm.logpdf(fit.params["p"], 0, 1))


@pytest.mark.parametrize("x", [3.0, 3.6, 4.0, 4.4, 5.0, 8.0])
@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_a_prior_in_conflict_with_the_data_gives_the_higher_of_two_modes(x, unit):
    wanted = highest(lambda t: stats.norm.logpdf(x, t) + stats.cauchy.logpdf(t, 0, 0.05), -1, 9)
    fit = lk.fit(lk.Normal(lk.Cauchy(0, 0.05 * unit), unit), [x * unit])
    assert fit.params["mu"] / unit == pytest.approx(wanted, abs=1e-6)


@pytest.mark.parametrize("spread", [0.5, 1, 2, 3])
def test_a_far_prior_and_an_unknown_scale_give_the_higher_of_two_modes(spread):
    def profile(mu):
        return -3.5 * np.log(X.var() + (X.mean() - mu) ** 2) + stats.norm.logpdf(mu, 10, spread)

    fit = lk.fit(lk.Normal(lk.Normal(10, spread)), X)
    assert fit.params["mu"] == pytest.approx(highest(profile, 0, 11), abs=1e-5)


def test_a_prior_gives_an_estimate_where_the_likelihood_has_an_edge_or_none():
    assert lk.fit(lk.Poisson(lk.Gamma(3, rate=1)), [0, 0, 0]).params["rate"] == pytest.approx(0.5)
    fit = lk.fit(lk.Normal(var=lk.InverseGamma(2, scale=9)), [5, 5, 5])
    assert fit.params == pytest.approx({"mu": 5, "var": 2})
    censored = lk.Censored.right([1, 2], censored=[True, True])
    assert lk.fit(lk.Exponential(rate=lk.Gamma(3, rate=1)), censored).params["rate"] == pytest.approx(0.5)


GAMMA, INVERSE, BETA = lk.Gamma(3, scale=0.5), lk.InverseGamma(3, scale=2), lk.Beta(2, 3)
CONJUGATE = [
    (lambda t: lk.Bernoulli(t), BETA, FLIPS, stats.bernoulli.logpmf),
    (lambda t: lk.Binomial(4, t), BETA, COUNTS, lambda x, t: stats.binom.logpmf(x, 4, t)),
    (lambda t: lk.Geometric(t), BETA, COUNTS + 1, stats.geom.logpmf),
    (lambda t: lk.Poisson(t, exposure=X), GAMMA, COUNTS, lambda x, t: stats.poisson.logpmf(x, t * X)),
    (lambda t: lk.Poisson(t), lk.Exponential(rate=2), COUNTS, stats.poisson.logpmf),
    (lambda t: lk.Exponential(rate=t), GAMMA, X, lambda x, t: stats.expon.logpdf(x, 0, 1 / t)),
    (lambda t: lk.Exponential(scale=t), INVERSE, X, lambda x, t: stats.expon.logpdf(x, 0, t)),
    (lambda t: lk.Gamma(2, rate=t), GAMMA, X, lambda x, t: stats.gamma.logpdf(x, 2, 0, 1 / t)),
    (lambda t: lk.Gamma(2, scale=t), INVERSE, X, lambda x, t: stats.gamma.logpdf(x, 2, 0, t)),
    (lambda t: lk.Gamma(2, mean=t), INVERSE, X, lambda x, t: stats.gamma.logpdf(x, 2, 0, t / 2)),
    (lambda t: lk.InverseGamma(2, scale=t), GAMMA, X, lambda x, t: stats.invgamma.logpdf(x, 2, 0, t)),
    (lambda t: lk.Pareto(shape=t, scale=0.1), GAMMA, X, lambda x, t: stats.pareto.logpdf(x, t, 0, 0.1)),
    (lambda t: lk.Normal(t, X + 1), lk.Normal(1, 2), X, lambda x, t: stats.norm.logpdf(x, t, X + 1)),
    (lambda t: lk.Normal(t, var=4), lk.Normal(1, var=3), X, lambda x, t: stats.norm.logpdf(x, t, 2)),
    (lambda t: lk.Normal(1, var=t), INVERSE, X, lambda x, t: stats.norm.logpdf(x, 1, t**0.5)),
    (lambda t: lk.LogNormal(t, 2), lk.Normal(1, 2), X, lambda x, t: stats.norm.logpdf(np.log(x), t, 2)),
    (lambda t: lk.Laplace(1, t), INVERSE, X, lambda x, t: stats.laplace.logpdf(x, 1, t)),
    (lambda t: lk.Uniform(0, t), lk.Pareto(shape=2, scale=0.1), X / 9, lambda x, t: 0 * x - np.log(t)),
]


@pytest.mark.parametrize(
    ("model", "prior", "x", "logpdf"), CONJUGATE, ids=[repr(row[0](row[1]))[:60] for row in CONJUGATE]
)
@pytest.mark.parametrize("weights", [None, [1, 2, 0, 0.5, 3, 1, 1]])
def test_a_conjugate_posterior_is_proportional_to_likelihood_times_prior(model, prior, x, logpdf, weights):
    fit = lk.fit(model(prior), x, weights=weights)
    points = np.array([0.2, 0.4, 0.7, 0.9])
    unscaled = [np.average(logpdf(x, t), weights=weights) * fit.n + prior.logpdf(t) for t in points]
    assert_allclose(np.diff(fit.posterior.logpdf(points)), np.diff(unscaled), rtol=1e-10)
    assert fit.posterior.mode() == pytest.approx(fit.params[fit.names[0]], rel=1e-7)


def test_a_posterior_counts_censored_time_and_skips_missing_rows():
    rows = lk.Censored.right([2, 3, np.nan, 5], observed=[1, 0, 1, 1])
    posterior = lk.fit(lk.Exponential(rate=lk.Gamma(2, rate=1)), rows, nan_policy="omit").posterior
    assert posterior.params == pytest.approx({"shape": 4, "rate": 11})


def test_posteriors_of_vector_parameters():
    fit = lk.fit(
        lk.Categorical(lk.Dirichlet([1, 2, 3]), labels="cab"), list("aabab"), weights=[1, 1, 2, 1, 1]
    )
    assert_allclose(fit.posterior.params["alpha"], [1, 5, 6])
    fit = lk.fit(lk.Multinomial(probs=lk.Dirichlet([1, 2])), [[1, 3], [4, 4]])
    assert_allclose(fit.posterior.params["alpha"], [6, 9])
    rows, cov = np.c_[X, COUNTS], np.array([[2, 0.5], [0.5, 1]])
    posterior = lk.fit(lk.MultivariateNormal(lk.MultivariateNormal([1, 2], cov), cov), rows).posterior
    assert_allclose(posterior.params["mean"], (rows.sum(axis=0) + np.array([1, 2])) / 8)
    assert_allclose(posterior.params["cov"], cov / 8)
    posterior = lk.fit(lk.MultivariateNormal([0, 0], lk.InverseWishart(4, cov)), rows).posterior
    assert posterior.params["df"] == 11
    assert_allclose(posterior.params["scale"], cov + rows.T @ rows)


@pytest.mark.parametrize(
    ("model", "x"),
    [
        (lk.Normal(), X),
        (lk.Poisson(), COUNTS),
        (lk.Categorical(), COUNTS),
        (lk.Normal(lk.Normal(0, 1)), X),
        (lk.Normal(lk.Laplace(0, 1), 1), X),
        (lk.Normal(0, INVERSE), X),
        (lk.Normal(lk.Normal(0, 1), 1), lk.Censored(X, X + 1)),
        (lk.Truncated(lk.Exponential(rate=GAMMA), high=2), X),
        (lk.Mixture([lk.Poisson(0.1), lk.Poisson(2)], weights=lk.Dirichlet([2, 2])), COUNTS),
    ],
    ids=lambda value: repr(value)[:50],
)
def test_other_models_point_to_a_grid_for_their_posterior(model, x):
    fit = lk.fit(model, x)
    with pytest.raises(lk.Error, match=r"lk\.grid"):
        _ = fit.posterior


def test_the_prior_counts_in_logpost_and_stderr_but_not_in_the_criteria():
    fit = lk.fit(lk.Poisson(lk.Gamma(4, rate=2)), COUNTS, weights=np.full(7, 2))
    rate = 13 / 16
    loglik = 2 * np.sum(COUNTS * np.log(rate) - rate - special.gammaln(COUNTS + 1))
    logpost = loglik + stats.gamma.logpdf(rate, 4, scale=0.5)
    assert (fit.loglik, fit.logpost, fit.trace[-1]) == pytest.approx((loglik, logpost, logpost))
    assert (fit.aic, fit.bic) == pytest.approx((2 - 2 * loglik, np.log(14) - 2 * loglik))
    assert fit.stderr["rate"] == pytest.approx(rate / np.sqrt(13))
    for part in (repr(fit.model), "converged", "0.8125", "0.225", f"{logpost:.2f}", f"{fit.bic:.2f}"):
        assert part in fit.summary()


@pytest.mark.parametrize(
    ("model", "twin"),
    [
        (lk.Normal(lk.Normal(0, 1), 2), lk.Normal(sigma=2)),
        (lk.Truncated(lk.Normal(lk.Normal(0, 1)), low=0), lk.Truncated(lk.Normal(), low=0)),
        (lk.Categorical(lk.Dirichlet([2, 2]), labels="ab"), lk.Categorical(labels="ab")),
        (lk.Mixture(lk.Poisson(GAMMA), k=2, weights=lk.Dirichlet([2, 2])), lk.Mixture(lk.Poisson(), k=2)),
        (lk.Independent(lk.Poisson(GAMMA)), lk.Independent(lk.Poisson())),
        (lk.Independent({"a": lk.Bernoulli(BETA)}), lk.Independent({"a": lk.Bernoulli()})),
        (
            lk.MultivariateNormal(cov=lk.InverseWishart(4, np.eye(2)), structure="diag"),
            lk.MultivariateNormal(structure="diag"),
        ),
    ],
    ids=lambda value: type(value).__name__,
)
def test_without_priors_empties_only_the_priors(model, twin):
    assert model != twin
    assert model.without_priors() == twin


def test_the_twin_of_a_map_fit_is_the_mle_under_the_same_names():
    fit = lk.fit(lk.Normal(var=INVERSE).without_priors(), X)
    assert fit.params == pytest.approx({"mu": X.mean(), "var": X.var()})


@pytest.mark.parametrize("flip", [0, 1])
def test_a_prior_with_a_pole_leaves_a_unanimous_sample_on_its_edge(flip):
    fit = lk.fit(lk.Bernoulli(lk.Beta(0.5, 0.5)), [flip] * 3)
    assert (fit.status, fit.params["p"]) == ("boundary", flip)
    assert fit.posterior == lk.Beta(0.5 + 3 * flip, 3.5 - 3 * flip)


@pytest.mark.parametrize("weights", [np.ones(7), np.arange(0.5, 7)])
@pytest.mark.parametrize(("a", "b"), [(1, 1), (1, 4), (2.5, 1), (30, 0.5e3)])
def test_conjugate_modes_solve_their_score_equations(a, b, weights):
    def estimate(model, x, name):
        return lk.fit(model, x, weights=weights).params[name]

    total, flips, counts = weights.sum(), weights @ FLIPS, weights @ COUNTS
    beta, gamma = lk.Beta(a, b), lk.Gamma(shape=a, rate=b)
    assert_allclose(
        estimate(lk.Bernoulli(beta), FLIPS, "p"), (flips + a - 1) / (total + a + b - 2), rtol=1e-14
    )
    p = estimate(lk.Binomial(n=4, p=beta), COUNTS, "p")
    assert_allclose(p, (counts + a - 1) / (4 * total + a + b - 2), rtol=1e-14)
    assert_allclose(estimate(lk.Poisson(gamma), COUNTS, "rate"), (counts + a - 1) / (total + b), rtol=1e-14)
    rate = estimate(lk.Poisson(lk.Gamma(shape=a, scale=1 / b)), COUNTS, "rate")
    assert_allclose(rate, (counts + a - 1) / (total + b), rtol=1e-7)
    for known, centre in (({}, np.average(X, weights=weights)), ({"mu": 2}, 2)):
        sigma = estimate(lk.Normal(**known, sigma=lk.InverseGamma(a, scale=b)), X, "sigma")
        assert_allclose((total + a + 1) * sigma**2, b * sigma + weights @ (X - centre) ** 2, rtol=1e-13)
