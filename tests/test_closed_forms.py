"""The core's moments and divergences, against mpmath."""

import mpmath as mp
import numpy as np
import pytest
from scipy import stats

import likeliest as lk

pytestmark = pytest.mark.usefixtures("simd")


def exactly(formula, *columns):
    with mp.workdps(80):
        return [
            float(formula(*map(mp.mpf, row))) for row in zip(*(np.asarray(own, float) for own in columns))
        ]


def test_gev_moments_keep_their_digits_near_the_gumbel():
    xi = np.array([-20, -1, -0.2001, -0.1999, -0.1, -1e-3, -1e-9, 1e-20, 1e-5, 0.0999, 0.1001, 0.21, 0.49])
    dist = lk.GEV(loc=0, scale=3, xi=xi)
    assert dist.mean() == pytest.approx(exactly(lambda xi: 3 * (mp.gamma(1 - xi) - 1) / xi, xi), 1e-13, 1e-13)
    want = exactly(lambda xi: 9 * (mp.gamma(1 - 2 * xi) - mp.gamma(1 - xi) ** 2) / xi**2, xi)
    assert dist.var() == pytest.approx(want, rel=1e-12)
    edges = lk.GEV(loc=0, scale=1, xi=[0, 0.5, 1, 3])
    assert edges.mean() == pytest.approx([np.euler_gamma, 2 * np.sqrt(np.pi) - 2, np.inf, np.inf], rel=1e-13)
    assert edges.var() == pytest.approx([np.pi**2 / 6, np.inf, np.inf, np.inf], rel=1e-14)


def test_weibull_moments():
    shape = np.array([0.05, 0.5, 1, 1.7, 4.99, 5.01, 10.1, 1e3, 1e9])
    dist = lk.Weibull(shape=shape, scale=2)
    assert dist.mean() == pytest.approx(exactly(lambda k: 2 * mp.gamma(1 + 1 / k), shape), rel=1e-13)
    want = exactly(lambda k: 4 * (mp.gamma(1 + 2 / k) - mp.gamma(1 + 1 / k) ** 2), shape)
    assert dist.var() == pytest.approx(want, rel=1e-12, abs=0)


def test_entropies():
    def gamma(a):
        return a + mp.loggamma(a) + (1 - a) * mp.digamma(a)

    def von_mises(kappa):
        return mp.log(2 * mp.pi * mp.besseli(0, kappa)) - kappa * mp.besseli(1, kappa) / mp.besseli(0, kappa)

    sizes = np.array([1e-30, 1e-8, 0.3, 1, 9.99, 10.01, 19.9, 20.1, 1e4, 1e15, 1e30])
    assert lk.Gamma(sizes, scale=1).entropy() == pytest.approx(exactly(gamma, sizes), rel=1e-12)
    assert lk.VonMises(0, sizes).entropy() == pytest.approx(exactly(von_mises, sizes), rel=1e-12)
    assert lk.VonMises(0, 0).entropy() == pytest.approx(np.log(2 * np.pi))
    p = np.array([1e-30, 1e-9, 0.3, 1 - 1e-12])
    want = exactly(lambda p: -p * mp.log(p) - (1 - p) * mp.log(1 - p), p)
    assert lk.Bernoulli(p).entropy() == pytest.approx(want, rel=1e-14, abs=0)
    assert lk.Bernoulli([0, 1]).entropy().tolist() == [0, 0]


def gammas(a, b):
    """Both have a mean of one."""
    return (a - b) * mp.digamma(a) - mp.loggamma(a) + mp.loggamma(b) + b * mp.log(a / b) + b - a


@pytest.mark.parametrize("ratio", [1 + 1e-4, 1.3, 1e-3, 1e6])
@pytest.mark.parametrize(
    ("family", "formula"),
    [
        (lambda a: lk.Gamma(a, mean=1), gammas),
        (lk.Poisson, lambda a, b: a * mp.log(a / b) - a + b),
        (lambda a: lk.Exponential(rate=a), lambda a, b: mp.log(a / b) + b / a - 1),
        (lambda a: lk.Normal(0, a), lambda a, b: mp.log(b / a) + ((a / b) ** 2 - 1) / 2),
        (lambda a: lk.Cauchy(0, a), lambda a, b: mp.log((a + b) ** 2 / (4 * a * b))),
        (lambda a: lk.Laplace(0, a), lambda a, b: mp.log(b / a) + a / b - 1),
    ],
)
def test_divergences_at_any_size(family, formula, ratio):
    sizes = np.array([1e-25, 1e-3, 0.7, 12, 1e6, 1e12])
    found = lk.kl_divergence(family(sizes), family(sizes * ratio))
    assert found == pytest.approx(
        exactly(formula, sizes, sizes * ratio), rel=1e-6 if ratio < 1.01 else 1e-12, abs=0
    )
    assert not lk.kl_divergence(family(sizes), family(sizes)).any()


def test_many_divergences_match_one_at_a_time():
    a, b = np.random.default_rng(0).gamma(2, size=(2, 30_011))
    found = lk.kl_divergence(lk.Beta(a, b), lk.Beta(2, 3))
    for row in (0, 1023, 1024, 30_010):
        own = stats.beta(a[row], b[row])
        cross = -np.log(12) - own.expect(np.log) - 2 * own.expect(lambda x: np.log1p(-x))
        assert found[row] == pytest.approx(cross - own.entropy(), rel=1e-6)


@pytest.mark.parametrize(("low", "high"), [(-np.inf, 3), (0, 8), (2.9, 3.2), (6, np.inf), (7, 9), (-99, 99)])
def test_a_truncated_normals_moments(low, high):
    ends = [max((low - 3) / 2, -50), min((high - 3) / 2, 50)]
    kept = mp.ncdf(ends[1]) - mp.ncdf(ends[0])

    def mean_of(function):
        return float(mp.quad(lambda z: function(z) * mp.npdf(z) / kept, mp.linspace(*ends, 12)))

    dist, shift = lk.Truncated(lk.Normal(3, 2), low, high), mean_of(lambda z: z)
    assert dist.mean() == pytest.approx(3 + 2 * shift, rel=1e-12)
    assert dist.var() == pytest.approx(4 * mean_of(lambda z: (z - shift) ** 2), rel=1e-10)
    assert dist.entropy() == pytest.approx(mean_of(lambda z: -mp.log(mp.npdf(z) / kept / 2)), rel=1e-11)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (lk.Logistic(1, 2), stats.logistic(1, 2)),
        (lk.Gumbel(1, 2), stats.gumbel_r(1, 2)),
        (lk.Rayleigh(3), stats.rayleigh(scale=3)),
        (lk.Pareto(shape=5, scale=2), stats.pareto(5, scale=2)),
    ],
)
def test_divergences_from_a_normal(ours, theirs):
    want = -theirs.entropy() - theirs.expect(stats.norm(0.5, 3).logpdf, lb=theirs.ppf(1e-20))
    assert lk.kl_divergence(ours, lk.Normal(0.5, [3, 3])) == pytest.approx([want] * 2, rel=1e-7)


def test_a_subnormal_probability_adds_nothing_to_a_divergence():
    assert lk.kl_divergence(lk.Categorical([1, 1e-315]), lk.Categorical([0.5, 0.5])) == pytest.approx(
        np.log(2)
    )
