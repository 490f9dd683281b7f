"""Every one-dimensional distribution against SciPy, quadrature and its own identities."""

import itertools
import pickle
from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, stats

import likeliest as lk
from families import FAMILIES, PRIMARY, Twin, covariance, each

inf = np.inf
SHARES = np.array([1e-6, 0.013, 0.21, 0.47, 0.52, 0.83, 0.991, 1 - 1e-6])
COUNTS = np.arange(-2.0, 1500)


class Case(NamedTuple):
    """A distribution, an independent density and cdf, and the ends of the stretches on which it is smooth."""

    dist: object
    pdf: object
    cdf: object
    knots: tuple
    is_discrete: bool
    has_variance: bool = True

    def integral(self, function, low=-inf, high=inf):
        if self.is_discrete:
            k = COUNTS[(low <= COUNTS) & (high >= COUNTS)]
            return np.sum(function(k))
        knots = np.unique(np.clip(self.knots, low, high))
        with np.errstate(all="ignore"):
            return integrate.tanhsinh(function, knots[:-1], knots[1:], atol=1e-14).integral.sum()

    def expect(self, function, low=-inf, high=inf):
        return self.integral(lambda x: np.where((p := self.pdf(x)) > 0, p * function(x), 0), low, high)


def density(twin):
    return lambda x: np.exp(twin.logpdf(x))


def plain(twin, dist, has_variance=True):
    low, high = twin.support()
    if isinstance(dist, lk.VonMises):
        low, high = dist.params["mu"] - np.pi, dist.params["mu"] + np.pi
    knots = (low, twin.median(), high)
    return Case(dist, density(twin), twin.cdf, knots, twin.is_discrete, has_variance)


def truncated(twin, dist, low, high):
    with np.errstate(all="ignore"):
        kept = np.exp(twin.log_mass(low, high))

    def cdf(x):
        with np.errstate(all="ignore"):
            return np.nan_to_num(np.exp(twin.log_mass(low, np.minimum(x, high)))) / kept

    return Case(
        lk.Truncated(dist, low=low, high=high),
        lambda x: density(twin)(x) * ((low <= x) & (x <= high)) / kept,
        cdf,
        tuple(np.clip([twin.support()[0], twin.median(), twin.support()[1]], low, high)),
        twin.is_discrete,
    )


def mixed(weights, parts):
    return Case(
        lk.Mixture([part.dist for part in parts], weights=weights),
        lambda x: sum(w * part.pdf(x) for w, part in zip(weights, parts)),
        lambda x: sum(w * part.cdf(x) for w, part in zip(weights, parts)),
        tuple(knot for part in parts for knot in part.knots),
        parts[0].is_discrete,
    )


def normal(mu, sigma):
    return plain(Twin(stats.norm, mu, sigma), lk.Normal(mu, sigma))


def poisson(rate):
    return plain(Twin(stats.poisson, rate), lk.Poisson(rate))


ZERO = Case(lk.Constant(0), lambda x: 1.0 * (x == 0), lambda x: 1.0 * (x >= 0), (), True)
LABELLED = stats.rv_discrete(values=([1, 4, 9], [0.2, 0.5, 0.3]))
CASES = [
    *(plain(f.twin(), f.dist(), f.kind is not lk.Cauchy) for f in FAMILIES),
    *(truncated(f.twin(), f.dist(), *f.twin().ppf([0.2, 0.9])) for f in PRIMARY if f.kind is not lk.VonMises),
    plain(Twin(stats.genextreme, 0.3, 1, 2), lk.GEV(loc=1, scale=2, xi=-0.3)),
    plain(Twin(stats.gumbel_r, 1, 2), lk.GEV(loc=1, scale=2, xi=0)),
    plain(Twin(stats.genpareto, -0.3, 0, 2), lk.GeneralizedPareto(scale=2, xi=-0.3)),
    plain(Twin(stats.expon, 0, 2), lk.GeneralizedPareto(scale=2, xi=0)),
    plain(Twin(stats.weibull_min, 0.6, 0, 2), lk.Weibull(shape=0.6, scale=2)),
    plain(Twin(stats.norm, 1, 2), lk.StudentT(inf, 1, 2)),
    plain(Twin(stats.poisson, 4.5), lk.NegativeBinomial(mean=4.5, size=inf)),
    plain(Twin(stats.uniform, 1 - np.pi, 2 * np.pi), lk.VonMises(1, 0)),
    Case(lk.Categorical([0.2, 0.5, 0.3], labels=[1, 4, 9]), LABELLED.pmf, LABELLED.cdf, (), True),
    truncated(Twin(stats.norm, 0, 1), lk.Normal(0, 1), 0, inf),
    truncated(Twin(stats.norm, 0, 1), lk.Normal(0, 1), 9, inf),
    truncated(Twin(stats.norm, 0, 1), lk.Normal(0, 1), -inf, -7),
    truncated(Twin(stats.t, 4, 0, 1), lk.StudentT(4, 0, 1), 1, inf),
    truncated(Twin(stats.poisson, 1.5), lk.Poisson(1.5), 1, inf),
    truncated(Twin(stats.poisson, 4.5), lk.Poisson(4.5), 1.5, 7.5),
    mixed([0.3, 0.7], [normal(-2, 0.5), normal(1, 2)]),
    mixed([0.6, 0.4], [normal(0, 1), plain(Twin(stats.gamma, 3, 0, 2), lk.Gamma(3, scale=2))]),
    mixed([0.6, 0.4], [truncated(Twin(stats.norm, 0, 1), lk.Normal(0, 1), 0.5, 2), normal(3, 1)]),
    mixed([0.25, 0.75], [poisson(1.5), poisson(12.5)]),
    mixed([0.25, 0.75], [ZERO, poisson(4.5)]),
]


def cases(where=lambda case: True):
    return pytest.mark.parametrize("case", list(filter(where, CASES)), ids=lambda case: repr(case.dist))


@cases()
def test_density_normalises(case):
    assert case.integral(case.dist.pdf) == pytest.approx(1, abs=1e-9)


@cases()
def test_density_and_tails_agree_with_scipy(case):
    dist = case.dist
    x = COUNTS[:30] if case.is_discrete else dist.ppf(SHARES)
    assert_allclose(dist.pdf(x), case.pdf(x), rtol=1e-9)
    assert_allclose(dist.cdf(x), case.cdf(x), rtol=1e-8, atol=1e-13)
    assert_allclose(dist.sf(x), 1 - case.cdf(x), rtol=1e-8, atol=1e-13)
    assert dist.loglik(x[case.pdf(x) > 0]) == pytest.approx(np.log(case.pdf(x)[case.pdf(x) > 0]).sum())


@cases()
def test_infinite_and_missing_points(case):
    assert_array_equal(case.dist.cdf([-inf, inf, np.nan]), [0, 1, np.nan])
    assert_array_equal(case.dist.sf([-inf, inf, np.nan]), [1, 0, np.nan])
    assert np.isnan(case.dist.ppf(np.nan))


@cases(lambda case: not isinstance(case.dist, lk.VonMises))
def test_density_is_zero_outside_the_support(case):
    low, high = case.dist.ppf([0, 1])
    outside = [low - 1, high + 1, *[low + 0.5] * case.is_discrete]
    assert_array_equal(case.dist.logpdf(outside), -inf)


@cases(lambda case: case.is_discrete)
def test_discrete_cdf_is_flat_between_whole_numbers(case):
    assert_array_equal(case.dist.cdf(COUNTS[:30] + 0.7), case.dist.cdf(COUNTS[:30]))


@cases(lambda case: case.has_variance)
def test_mean_and_variance_agree_with_quadrature(case):
    mean = case.expect(lambda x: x)
    assert case.dist.mean() == pytest.approx(mean, rel=1e-7, abs=1e-9)
    assert case.dist.var() == pytest.approx(case.expect(lambda x: (x - mean) ** 2), rel=1e-6)


@cases()
def test_entropy_agrees_with_quadrature(case):
    expected = case.expect(lambda x: -np.log(np.maximum(case.pdf(x), 1e-320)))
    assert case.dist.entropy() == pytest.approx(expected, rel=1e-6, abs=1e-8)


@cases()
def test_no_point_is_denser_than_the_mode(case):
    x = COUNTS[:100] if case.is_discrete else np.linspace(*case.dist.ppf([1e-3, 1 - 1e-3]), 5001)
    with np.errstate(divide="ignore"):
        assert case.pdf(case.dist.mode()) >= case.pdf(x).max() * (1 - 1e-10)


@cases(lambda case: case.has_variance)
@pytest.mark.parametrize("side", ["lower", "upper"])
def test_tail_mean_agrees_with_quadrature(case, side):
    shares, expected = np.array([0.03, 0.77]), []
    for q in shares:
        if case.is_discrete:
            k = COUNTS if side == "lower" else COUNTS[::-1]
            expected.append(k @ np.diff(np.minimum(np.cumsum(case.pdf(k)), q), prepend=0) / q)
        else:
            ends = (-inf, case.dist.ppf(q)) if side == "lower" else (case.dist.isf(q), inf)
            expected.append(case.expect(lambda x: x, *ends) / q)
    assert_allclose(case.dist.tail_mean(shares, side=side), expected, rtol=1e-6, atol=1e-9)


@cases(lambda case: not case.is_discrete)
def test_continuous_quantiles_invert_the_tails(case):
    assert_allclose(case.dist.cdf(case.dist.ppf(SHARES)), SHARES, rtol=1e-7)
    assert_allclose(case.dist.sf(case.dist.isf(SHARES)), SHARES, rtol=1e-7)


@cases(lambda case: case.is_discrete)
def test_discrete_quantiles_are_the_first_to_reach_the_share(case):
    dist, cumulative = case.dist, np.cumsum(case.pdf(COUNTS))
    assert_array_equal(dist.ppf(SHARES), COUNTS[np.searchsorted(cumulative, SHARES)])
    assert_array_equal(dist.isf(SHARES), COUNTS[np.searchsorted(cumulative, 1 - SHARES)])
    k = COUNTS[case.pdf(COUNTS) > 1e-6]
    assert_array_equal(dist.ppf(dist.cdf(k)), k)
    assert_array_equal(dist.isf(dist.sf(k)), k)


@cases()
def test_samples_follow_the_cdf(case):
    x = np.sort(case.dist.sample(2000, rng=1))
    points = np.unique(x)
    distance = np.abs(np.searchsorted(x, points, side="right") / len(x) - case.cdf(points)).max()
    assert distance < stats.kstwobign.isf(1e-4) / np.sqrt(len(x))
    assert case.pdf(points).min() > 0


@cases()
def test_samples_have_the_asked_shape_and_follow_the_seed(case):
    assert np.shape(case.dist.sample((), rng=0)) == ()
    assert case.dist.sample((0,), rng=0).shape == (0,)
    assert case.dist.sample((2, 3), rng=0).shape == (2, 3)
    assert_array_equal(case.dist.sample(5, rng=3), case.dist.sample(5, rng=np.random.default_rng(3)))


@cases()
def test_repr_and_pickle_give_an_equal_distribution(case):
    x = case.dist.ppf(0.4)
    for copy in (eval(repr(case.dist), vars(lk).copy()), pickle.loads(pickle.dumps(case.dist))):
        assert copy == case.dist
        assert hash(copy) == hash(case.dist)
        assert copy.logpdf(x) == case.dist.logpdf(x)


@each(FAMILIES)
def test_repr_and_pickle_keep_empty_slots_and_priors(family):
    *_, last = family.parameters
    for model in (family.model(), family.model(**{last: lk.Gamma(2, rate=1)})):
        assert eval(repr(model), vars(lk).copy()) == model
        assert pickle.loads(pickle.dumps(model)) == model
        assert model != family.dist()


@each(FAMILIES)
@pytest.mark.parametrize("is_truncated", [False, True])
def test_parameters_broadcast(family, is_truncated):
    first, *others = family.parameters
    values = {first: family.truth[first] * np.array([[0.9], [1.1]])}
    values |= {name: family.truth[name] * np.array([0.95, 1.05]) for name in others}

    def wrap(dist):
        can_truncate = family.kind is not lk.VonMises
        return lk.Truncated(dist, high=family.twin().ppf(0.9)) if is_truncated and can_truncate else dist

    dist, x = wrap(family.dist(**values)), family.twin().ppf(0.6)
    shape = np.broadcast_shapes(*map(np.shape, values.values()))
    last = wrap(family.dist(**{name: value.flat[-1] for name, value in values.items()}))
    calls = {"logpdf": [x], "cdf": [x], "logsf": [x], "ppf": [0.3], "isf": [0.3], "tail_mean": [0.3]}
    for method, arguments in (calls | {"mean": [], "var": [], "mode": [], "entropy": []}).items():
        result = getattr(dist, method)(*arguments)
        assert result.shape == shape, method
        assert_allclose(result[-1, -1], getattr(last, method)(*arguments), rtol=1e-7, err_msg=method)
    assert dist.logpdf(np.full((3, 1, 1), x)).shape == (3, *shape)
    assert dist.sample((3, *shape), rng=0).shape == (3, *shape)


POINT_MASSES = [
    (lk.Poisson(0), 0),
    (lk.NegativeBinomial(mean=0, size=2), 0),
    (lk.Bernoulli(0), 0),
    (lk.Bernoulli(1), 1),
    (lk.Binomial(7, 0), 0),
    (lk.Binomial(7, 1), 7),
    (lk.Binomial(0, 0.3), 0),
    (lk.Geometric(1), 1),
    (lk.Constant(2.5), 2.5),
    (lk.Normal(2.5, 0), 2.5),
    (lk.Normal(2.5, var=0), 2.5),
    (lk.Uniform(2.5, 2.5), 2.5),
]


@pytest.mark.parametrize(("dist", "point"), POINT_MASSES, ids=repr)
def test_an_edge_distribution_is_a_point_mass(dist, point):
    is_density = isinstance(dist, lk.Normal | lk.Uniform)
    around = [point - 1, point, point + 1]
    assert_array_equal(dist.logpdf(around), [-inf, inf if is_density else 0, -inf])
    assert_array_equal(dist.cdf(around), [0, 1, 1])
    assert_array_equal(dist.sf(around), [1, 0, 0])
    assert_array_equal(dist.ppf([0.01, 0.99]), point)
    assert_array_equal(dist.isf([0.01, 0.99]), point)
    assert_array_equal(dist.sample(4, rng=0), point)
    assert (dist.mean(), dist.mode(), dist.var()) == (point, point, 0)
    assert dist.tail_mean(0.1) == dist.tail_mean(0.1, side="upper") == point
    assert dist.entropy() == (-inf if is_density else 0)


@pytest.mark.parametrize(
    ("dist", "mean", "var", "upper_tail_mean"),
    [
        (lk.Cauchy(0, 1), np.nan, np.nan, inf),
        (lk.StudentT(0.8, 0, 1), np.nan, np.nan, inf),
        (lk.Pareto(shape=0.9, scale=1), inf, inf, inf),
        (lk.Pareto(shape=1.5, scale=1), 3, inf, 3 * 0.1 ** (-1 / 1.5)),
        (lk.Pareto(shape=1.01, scale=1), 101, inf, 101 * 0.1 ** (-1 / 1.01)),
        (lk.InverseGamma(0.9, scale=1), inf, inf, inf),
        (lk.GEV(loc=0, scale=1, xi=1.2), inf, inf, inf),
        (lk.GeneralizedPareto(scale=1, xi=1.2), inf, inf, inf),
        (lk.Truncated(lk.Cauchy(0, 1), low=0), inf, inf, inf),
    ],
    ids=repr,
)
def test_heavy_tails_have_infinite_or_undefined_moments(dist, mean, var, upper_tail_mean):
    found = [dist.mean(), dist.var(), dist.tail_mean(0.1, side="upper")]
    assert_allclose(found, [mean, var, upper_tail_mean], rtol=1e-6)


@each(FAMILIES)
def test_a_fit_recovers_the_truth(family, simd):
    x = family.draw(5000)
    fit = lk.fit(family.model(), x)
    assert fit.status == ("boundary" if family.kind in (lk.Uniform, lk.Pareto) else "converged")
    assert fit.loglik == pytest.approx(family.loglik(family.estimates(fit), x), rel=1e-11)
    assert fit.loglik == pytest.approx(fit.dist.loglik(x), rel=1e-11)
    assert fit.aic == pytest.approx(2 * len(family.parameters) - 2 * fit.loglik)
    assert fit.bic == pytest.approx(np.log(5000) * len(family.parameters) - 2 * fit.loglik)
    for name, value in family.truth.items():
        assert abs(fit.params[name] - value) < 4 * np.nan_to_num(fit.stderr[name], nan=0.002)


@pytest.mark.parametrize(
    ("family", "is_censored"),
    [
        (family, is_censored)
        for family, is_censored in itertools.product(FAMILIES, [False, True])
        if family.kind not in (lk.Uniform, lk.Laplace) and not (is_censored and family.kind is lk.VonMises)
    ],
    ids=repr,
)
def test_covariance_inverts_the_hessian(family, is_censored):
    lower, upper = family.draw(300), None
    if is_censored:
        a, b, c, d = family.twin().ppf([0.15, 0.4, 0.6, 0.85])
        x, is_coarse = lower, np.arange(300) % 2 == 0
        kinds = [is_coarse & (x <= a), is_coarse & (x >= d), is_coarse & (b <= x) & (x <= c)]
        lower, upper = np.select(kinds, [-inf, d, b], x), np.select(kinds, [a, inf, c], x)
    fit = lk.fit(family.model(), lk.Censored(lower, upper) if is_censored else lower)
    assert fit.names == list(family.parameters)
    steps = {name: 0.003 * fit.stderr[name] for name in fit.names if name not in family.rough}
    expected = covariance(lambda values: family.loglik(values, lower, upper), family.estimates(fit), steps)
    places, errors = [fit.names.index(name) for name in steps], np.sqrt(np.diag(expected))
    scale = np.outer(errors, errors)
    assert_allclose(fit.cov[np.ix_(places, places)] / scale, expected / scale, atol=2e-4)
    assert_allclose([fit.stderr[name] for name in steps], errors, rtol=2e-4)


def test_laplace_errors_come_from_the_expected_information():
    fit = lk.fit(lk.Laplace(), stats.laplace.rvs(1, 2, size=101, random_state=0))
    assert_allclose(fit.cov, np.eye(2) * fit.params["scale"] ** 2 / 101, atol=1e-3 / 101)
