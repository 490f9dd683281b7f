"""Closed-form quantiles against mpmath, and the samples that are drawn through them."""

import mpmath as mp
import numpy as np
import pytest
from scipy import stats

import likeliest as lk

SHARES = [1e-300, 1e-40, 1e-9, 6.1e-4, 6.3e-4, 0.03, 0.25, 0.5 - 2**-40, 0.6, 0.99, 1 - 2**-50]


def normal(p):
    return mp.sqrt(2) * mp.erfinv(2 * p - 1)


#: Each quantile as a function of the share below it.
FORMULAS = {
    lk.Normal(0, 2): lambda p: 2 * normal(p),
    lk.Normal(0, var=4): lambda p: 2 * normal(p),
    lk.LogNormal(1, 0.1): lambda p: mp.exp(1 + normal(p) * 0.1),
    lk.Laplace(0, 2): lambda p: 2 * (mp.log(2 * p) if p < 0.5 else -mp.log(2 - 2 * p)),
    lk.Cauchy(0, 2): lambda p: 2 * mp.tan(mp.pi * (p - 0.5)),
    lk.Logistic(0, 2): lambda p: 2 * mp.log(p / (1 - p)),
    lk.Gumbel(0, 2): lambda p: -2 * mp.log(-mp.log(p)),
    lk.GEV(loc=0, scale=2, xi=-0.25): lambda p: -8 * ((-mp.log(p)) ** 0.25 - 1),
    lk.GEV(loc=0, scale=2, xi=0): lambda p: -2 * mp.log(-mp.log(p)),
    lk.Exponential(rate=4): lambda p: -mp.log(1 - p) / 4,
    lk.Weibull(shape=32, scale=3): lambda p: 3 * mp.root(-mp.log(1 - p), 32),
    lk.Rayleigh(3): lambda p: 3 * mp.sqrt(-2 * mp.log(1 - p)),
    lk.Pareto(shape=32, scale=3): lambda p: 3 / mp.root(1 - p, 32),
    lk.GeneralizedPareto(scale=2, xi=2**-30): lambda p: 2**31 * ((1 - p) ** -(2**-30) - 1),
}


@pytest.mark.parametrize("dist", FORMULAS, ids=repr)
def test_quantiles_keep_their_digits_in_both_tails_and_at_the_centre(dist, simd):
    with mp.workdps(340):
        below, above = (
            [float(FORMULAS[dist](share(mp.mpf(q)))) for q in SHARES] for share in (abs, lambda q: 1 - q)
        )
    assert dist.ppf(SHARES) == pytest.approx(below, rel=1e-14, abs=0)
    assert dist.isf(SHARES) == pytest.approx(above, rel=1e-14, abs=0)


@pytest.mark.parametrize("kappa", [0, 0.3, 5, 18.9, 19.1, 40, 1e3, 1e12])
def test_von_mises_tails_agree_with_quadrature(kappa, simd):
    dist, width = lk.VonMises(0, kappa), (1 + kappa) ** -0.5
    points = np.array([0, 1e-3 * width, width, min(9 * width, 2.9), 0.5, 1.6, 3.1])

    def log_tail(x):
        reach = 1 / (1 + kappa * mp.sin(x) + mp.sqrt(kappa))
        cuts = [x + step * reach for step in (0, 1, 4, 16, 64) if x + step * reach < mp.pi]
        area = mp.quad(lambda t: mp.exp(kappa * (mp.cos(t) - mp.cos(x))), [*cuts, mp.pi])
        return mp.log(area / (2 * mp.pi * mp.besseli(0, kappa))) + kappa * mp.cos(x)

    with mp.workdps(40):
        logs = [float(log_tail(mp.mpf(x))) for x in points]
    assert dist.logsf(points) == pytest.approx(logs, rel=1e-13)
    assert dist.logcdf(dist.ppf([1e-6, 0.2, 0.7])) == pytest.approx(np.log([1e-6, 0.2, 0.7]), rel=1e-9)


def test_cauchy_tails_keep_their_digits(simd):
    points = [-1e300, -1e9, -2.5, -2.4, -1, -0.4, 0, 0.42, 3, 1e200]
    with mp.workdps(340):
        logs = [float(mp.log(mp.atan2(1, -x) / mp.pi)) for x in points]
    assert lk.Cauchy(0, 1).logcdf(points) == pytest.approx(logs, rel=2e-15, abs=0)


def test_a_table_of_counts_grows_with_what_is_asked():
    dist, peer = lk.Geometric(0.01), stats.geom(0.01)
    for shares in ([0.1], np.linspace(0.001, 0.9999, 500), [0.3]):
        assert dist.ppf(shares).tolist() == peer.ppf(shares).tolist()


@pytest.mark.parametrize(
    ("dist", "peer"),
    [
        (lk.Poisson(7), stats.poisson(7)),
        (lk.Bernoulli(0.3), stats.bernoulli(0.3)),
        (lk.Geometric(0.2), stats.geom(0.2)),
        (lk.BetaBinomial(20, 2, 5), stats.betabinom(20, 2, 5)),
    ],
    ids=lambda value: type(value).__name__,
)
@pytest.mark.parametrize("size", [1000, 10**6])
def test_few_and_many_counts_follow_the_distribution(dist, peer, size):
    draws = dist.sample(size, rng=1)
    gaps = np.cumsum(np.bincount(draws)) / size - peer.cdf(np.arange(draws.max() + 1))
    assert np.abs(gaps).max() < 1.7 / size**0.5


def test_draws_are_independent_within_and_between_calls(threads):
    rng, dist = np.random.default_rng(5), lk.Uniform(0, 1)
    first, second = dist.sample(10**6, rng), dist.sample(10**6, rng)
    for a, b in [(first, second), *((first[lag:], first[:-lag]) for lag in (1, 2, 8, 2**16))]:
        assert stats.chisquare(np.histogram2d(a, b, 32, [[0, 1]] * 2)[0].ravel()).pvalue > 1e-3
    assert stats.kstest([dist.sample(rng=seed) for seed in range(2000)], "uniform").pvalue > 1e-3
    threads(1)
    assert (dist.sample(10**6, rng=5) == first).all()


@pytest.mark.parametrize(("unit", "offset"), [(1, 0), (1e-12, 0), (1e9, 0), (1, 1e6)])
@pytest.mark.parametrize("gap", [0.5, 6, 40])
def test_a_mixtures_quantiles_invert_its_tails(unit, offset, gap, simd):
    weights, places, widths = np.array([0.2, 0.3, 0.5]), gap * np.arange(3), np.array([1, 0.01, 2])
    dist = lk.Mixture(
        [lk.Normal(offset + unit * m, unit * s) for m, s in zip(places, widths)], weights=weights
    )
    q = np.r_[1e-200, 1e-20, np.random.default_rng(0).random(2500), 0.2 - 1e-7, 0.2 + 1e-7]
    for found, tail in [(dist.ppf(q), stats.norm.cdf), (dist.isf(q), stats.norm.sf)]:
        shares = tail(((found - offset) / unit)[:, None], places, widths) @ weights
        assert shares == pytest.approx(q, rel=1e-7 if offset else 1e-10, abs=0)


def test_a_mixtures_quantile_on_a_flat_stretch_is_its_first_point():
    dist = lk.Mixture([lk.Uniform(0, 1), lk.Uniform(5, 6)], weights=[0.5, 0.5])
    assert dist.ppf([0.25, 0.5, 0.75]) == pytest.approx([0.5, 1, 5.5], rel=1e-14)
    assert dist.cdf([-1, 3, 7]).tolist() == [0, pytest.approx(0.5, rel=1e-15), 1]
    assert np.isnan(dist.cdf(np.nan))
    assert lk.Mixture([lk.Uniform(0, 1), lk.Uniform(1.5, 1.6)], weights=[0.25, 0.75]).ppf(
        0.25
    ) == pytest.approx(1)


def test_a_mixture_of_unlike_families_has_their_weighted_tails():
    dist = lk.Mixture([lk.Gamma(0.4, scale=2), lk.Pareto(shape=0.8, scale=3)], weights=[0.7, 0.3])
    q = np.linspace(0.001, 0.999, 50)
    x = dist.ppf(q)
    assert 0.7 * stats.gamma.cdf(x, 0.4, scale=2) + 0.3 * stats.pareto.cdf(x, 0.8, scale=3) == pytest.approx(
        q, 1e-12
    )
