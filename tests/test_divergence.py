"""Kullback-Leibler divergences, against SciPy's densities and mathematics."""

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

import likeliest as lk
from likeliest.judging.closed_forms import closed_form

kl = lk.kl_divergence
COV, OTHER_COV = np.array([[2, 0.5], [0.5, 1]]), np.array([[1, -0.3], [-0.3, 3]])


@pytest.mark.parametrize(
    ("p", "q", "first", "second"),
    [
        (lk.Normal(1, 2), lk.Normal(0, var=9), stats.norm(1, 2), stats.norm(0, 3)),
        (lk.LogNormal(0, 0.5), lk.LogNormal(0, 2), stats.lognorm(0.5), stats.lognorm(2)),
        (lk.Laplace(1, 2), lk.Laplace(0, 3), stats.laplace(1, 2), stats.laplace(0, 3)),
        (lk.Cauchy(1, 2), lk.Cauchy(0, 3), stats.cauchy(1, 2), stats.cauchy(0, 3)),
        (lk.Gumbel(1, 2), lk.Gumbel(0, 3), stats.gumbel_r(1, 2), stats.gumbel_r(0, 3)),
        (lk.Uniform(1, 2), lk.Uniform(0, 3), stats.uniform(1, 1), stats.uniform(0, 3)),
        (lk.VonMises(0, 2), lk.VonMises(1, 3), stats.vonmises(2), stats.vonmises(3, 1)),
        (lk.Gamma(3, rate=2), lk.Gamma(2, mean=8), stats.gamma(3, 0, 0.5), stats.gamma(2, 0, 4)),
        (lk.Exponential(rate=2), lk.Gamma(2, scale=4), stats.expon(0, 0.5), stats.gamma(2, 0, 4)),
        (
            lk.InverseGamma(3, scale=1),
            lk.InverseGamma(2, scale=4),
            stats.invgamma(3),
            stats.invgamma(2, 0, 4),
        ),
        (
            lk.Weibull(shape=2, scale=1),
            lk.Weibull(shape=3, scale=2),
            stats.weibull_min(2),
            stats.weibull_min(3, 0, 2),
        ),
        (lk.Pareto(shape=2, scale=3), lk.Pareto(shape=4, scale=1), stats.pareto(2, 0, 3), stats.pareto(4)),
        (lk.Beta(2, 3), lk.Beta(0.5, 7), stats.beta(2, 3), stats.beta(0.5, 7)),
        (lk.Normal(1, 2), lk.Laplace(0, 3), stats.norm(1, 2), stats.laplace(0, 3)),
        (lk.Cauchy(1, 2), lk.StudentT(3, 0, 1), stats.cauchy(1, 2), stats.t(3)),
        (lk.Logistic(1, 2), lk.Logistic(0, 3), stats.logistic(1, 2), stats.logistic(0, 3)),
        (lk.Gamma(3, rate=1), lk.LogNormal(0, 1), stats.gamma(3), stats.lognorm(1)),
        (lk.Normal(0, 1), lk.Cauchy(0, 1e-3), stats.norm(), stats.cauchy(0, 1e-3)),
        (lk.Truncated(lk.Normal(0, 1), low=0), lk.Exponential(rate=1), stats.halfnorm(), stats.expon()),
    ],
    ids=lambda value: type(value).__name__,
)
def test_continuous_pairs(p, q, first, second):
    def integrand(u):
        x = first.ppf(u)
        return first.logpdf(x) - second.logpdf(x)

    cuts = np.unique(np.clip([0, 0.5, first.cdf(0), 1], 0, 1))
    expected = integrate.tanhsinh(integrand, cuts[:-1], cuts[1:], rtol=1e-11).integral.sum()
    assert_allclose(kl(p, q), expected, rtol=1e-8)
    assert kl(p, p) == 0


@pytest.mark.parametrize(
    ("p", "q", "first", "second"),
    [
        (lk.Bernoulli(0.3), lk.Bernoulli(0.6), stats.bernoulli(0.3), stats.bernoulli(0.6)),
        (lk.Binomial(9, 1), lk.Binomial(9, 0.6), stats.binom(9, 1), stats.binom(9, 0.6)),
        (lk.Binomial(9, 0.3), lk.Binomial(12, 0.6), stats.binom(9, 0.3), stats.binom(12, 0.6)),
        (lk.Poisson(2, exposure=2), lk.Poisson(3), stats.poisson(4), stats.poisson(3)),
        (lk.Poisson(0), lk.Poisson(3), stats.poisson(0), stats.poisson(3)),
        (lk.Geometric(0.6), lk.Geometric(0.3), stats.geom(0.6), stats.geom(0.3)),
        (lk.Poisson(4), lk.NegativeBinomial(mean=2, size=2), stats.poisson(4), stats.nbinom(2, 0.5)),
        (lk.Categorical([0.25] * 4), lk.Poisson(3), stats.randint(0, 4), stats.poisson(3)),
        (lk.Binomial(3, 0.3), lk.Categorical([0.2] * 5), stats.binom(3, 0.3), stats.randint(0, 5)),
        (lk.Constant(2), lk.Poisson(3), stats.randint(2, 3), stats.poisson(3)),
    ],
    ids=lambda value: type(value).__name__,
)
def test_discrete_pairs(p, q, first, second):
    k = np.arange(100)
    assert_allclose(kl(p, q), special.rel_entr(first.pmf(k), second.pmf(k)).sum(), rtol=1e-11)


@pytest.mark.parametrize(
    ("p", "q"),
    [
        (lk.Normal(0, 1), lk.Gamma(2, rate=1)),
        (lk.Normal(0, 1), lk.Truncated(lk.Normal(0, 1), high=50)),
        (lk.Uniform(0, 2), lk.Uniform(0, 1)),
        (lk.Uniform(0, 3), lk.Mixture([lk.Uniform(0, 1), lk.Uniform(2, 3)], weights=[0.5, 0.5])),
        (lk.Poisson(1), lk.Binomial(100, 0.01)),
        (lk.Poisson(1), lk.Poisson(0)),
        (lk.Poisson(1), lk.Normal(1, 1)),
        (lk.Normal(1, 1), lk.Poisson(1)),
        (lk.Normal(1, 0), lk.Normal(1, 1)),
        (lk.Categorical([0.5, 0.5], labels=["a", "b"]), lk.Categorical([0.5, 0.5], labels=["a", "c"])),
        (lk.Dirichlet([1, 2]), lk.MultivariateNormal([0, 0], 1)),
        (lk.Cauchy(0, 1), lk.Normal(0, 1)),
        (lk.Cauchy(0, 1), lk.Laplace(0, 1)),
        (lk.StudentT(2, 0, 1), lk.Normal(0, 1)),
        (lk.StudentT(0.1, 0, 1), lk.Normal(0, 1)),
        (lk.Laplace(0, 1), lk.Gumbel(0, 1)),
        (lk.Exponential(rate=1), lk.InverseGamma(2, scale=1)),
        (lk.Pareto(shape=1, scale=1), lk.Exponential(rate=1)),
    ],
    ids=str,
)
def test_mismatched_supports_and_tails(p, q):
    assert kl(p, q) == np.inf


@pytest.mark.parametrize("unit", [1e-100, 1, 1e100])
def test_tails_that_are_only_just_light_enough(unit):
    df = np.array([2.05, 2.5, 30])
    expected = (np.log(2 * np.pi) + df / (df - 2)) / 2 - stats.t(df).entropy()
    assert_allclose(kl(lk.StudentT(df, 0, unit), lk.Normal(0, unit)), expected, rtol=1e-7)


def test_large_parameters_keep_their_digits():
    with mpmath.workdps(50):
        a, b = mpmath.mpf(10**12), mpmath.mpf(10**12 + 10**6)
        gamma = (a - b) * mpmath.digamma(a) - mpmath.loggamma(a) + mpmath.loggamma(b)
        poisson = a * mpmath.log(a / b) - a + b
    assert_allclose(kl(lk.Gamma(float(a), rate=1), lk.Gamma(float(b), rate=1)), float(gamma), rtol=1e-8)
    assert_allclose(kl(lk.Poisson(float(a)), lk.Poisson(float(b))), float(poisson), rtol=1e-8)


def test_mixtures_in_one_dimension():
    q = lk.Mixture([lk.Normal(-4, 0.3), lk.Normal(5, 1)], weights=[0.5, 0.5])
    x = np.linspace(-60, 60, 240001)
    wide = stats.norm.logpdf(x, 0, 5)
    peaks = np.logaddexp(stats.norm.logpdf(x, -4, 0.3), stats.norm.logpdf(x, 5, 1)) - np.log(2)
    assert_allclose(kl(lk.Normal(0, 5), q), np.trapezoid(np.exp(wide) * (wide - peaks), x), rtol=1e-7)
    assert_allclose(kl(q, lk.Normal(0, 5)), np.trapezoid(np.exp(peaks) * (peaks - wide), x), rtol=1e-7)


def test_a_point_mass_is_compared_with_a_point_mass():
    p, q = (
        lk.Mixture([lk.Constant(0), lk.Normal(mu, 1)], weights=[share, 1 - share])
        for mu, share in ((0, 0.2), (1, 0.5))
    )
    assert_allclose(kl(p, q), stats.entropy([0.2, 0.8], [0.5, 0.5]) + 0.8 * 0.5)
    assert kl(p, lk.Normal(0, 1)) == np.inf


def test_a_users_family_has_no_declared_ends():
    def rayleigh(x, sigma):
        return np.log(x / sigma**2) - x**2 / (2 * sigma**2)

    q = lk.Weibull(shape=3, scale=2)
    assert_allclose(
        kl(lk.Custom(rayleigh, sigma=1.0), q), kl(lk.Weibull(shape=2, scale=2**0.5), q), rtol=1e-6
    )


def test_vectors():
    p, q, shift = (
        lk.MultivariateNormal([1, 2], COV),
        lk.MultivariateNormal([0, 0], OTHER_COV),
        np.array([1, 2]),
    )
    ratio = np.linalg.solve(OTHER_COV, COV)
    expected = (
        np.trace(ratio) - 2 - np.linalg.slogdet(ratio)[1] + shift @ np.linalg.solve(OTHER_COV, shift)
    ) / 2
    assert_allclose(kl(p, q), expected)
    assert_allclose(kl(lk.Mixture([p, p], weights=[0.3, 0.7]), q), expected, atol=0.02)
    assert_allclose(kl(lk.Dirichlet([2, 3]), lk.Dirichlet([0.5, 7])), kl(lk.Beta(2, 3), lk.Beta(0.5, 7)))
    counts = kl(lk.Multinomial(5, [0.3, 0.7]), lk.Multinomial(5, [0.5, 0.5]))
    assert_allclose(counts, 5 * stats.entropy([0.3, 0.7], [0.5, 0.5]))
    wisharts = kl(lk.InverseWishart(6, [[2.0]]), lk.InverseWishart(4, [[8.0]]))
    assert_allclose(wisharts, kl(lk.InverseGamma(3, scale=1), lk.InverseGamma(2, scale=4)))


def test_columns_and_labels_are_matched_by_name():
    a, b = np.random.default_rng(0).normal([0, 5], [1, 3], (30, 2)).T
    p, q = (lk.fit(lk.MultivariateNormal(), x).dist for x in ({"a": a, "b": b}, {"b": b, "a": a}))
    assert kl(p, q) < 1e-20
    p = lk.Independent({"x": lk.Normal(1, 1), "c": lk.Categorical([0.2, 0.8], labels=["u", "v"])})
    q = lk.Independent({"c": lk.Categorical([0.6, 0.4], labels=["v", "u"]), "x": lk.Normal(0, 1)})
    assert_allclose(kl(p, q), 0.5 + stats.entropy([0.2, 0.8], [0.4, 0.6]))


@pytest.mark.parametrize("family", [lk.Normal, lk.Laplace, lk.Logistic])
def test_parameters_broadcast(family):
    found = kl(lk.Normal([[0], [1]], 1), family(0, [1, 2, 3]))
    assert_allclose(found, [[kl(lk.Normal(mu, 1), family(0, scale)) for scale in (1, 2, 3)] for mu in (0, 1)])


def test_groups_give_one_divergence_each():
    fits = lk.fit_groups(lk.Categorical(), list("abbb"), by=[1, 1, 2, 2])
    assert_allclose(kl(fits.dist, lk.Categorical([0.5, 0.5], labels=["a", "b"])), [0, np.log(2)])
    with pytest.warns(lk.GroupWarning):
        fits = lk.fit_groups(lk.Gamma(), [1, 2, 4, -1], by=[1, 1, 1, 2])
    for q in (lk.Gamma(2, rate=1), lk.LogNormal(0, 1)):
        assert_allclose(kl(fits.dist, q), [kl(fits[1].dist, q), np.nan])


@pytest.mark.parametrize(
    ("p", "q", "message"),
    [
        (lk.Normal(), lk.Normal(0, 1), "mu is not known"),
        (lk.Normal(0, 1), [0.5, 0.5], "q is"),
        (lk.Normal([0, 1], 1), lk.Normal([0, 1, 2], 1), "broadcast"),
        (lk.Dirichlet([1, 2]), lk.Dirichlet([1, 2, 3]), "columns"),
        (lk.Normal(0, 1), lk.VonMises(0, 1), "turn"),
        (lk.Beta(0.05, 0.05), lk.Normal(0, 1), "doubles"),
    ],
)
def test_pairs_that_are_refused(p, q, message):
    with pytest.raises(lk.DataError, match=message):
        kl(p, q)


def test_two_rayleighs_have_a_closed_form():
    p, q = lk.Rayleigh(2), lk.Rayleigh(3)
    assert closed_form(p, q) == pytest.approx(2 * np.log(3 / 2) + 4 / 9 - 1, rel=1e-13)
