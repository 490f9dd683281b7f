"""Log densities and log tails against mpmath, far past the point where the probabilities underflow."""

import mpmath as mp
import numpy as np
import pytest
from scipy import special

import likeliest as lk

inf = np.inf


def normal_tails(z):
    return mp.ncdf(z), mp.ncdf(-z)


def gamma_tails(shape, z):
    """Only the smaller tail is computed: mpmath's series for the other may not converge."""
    if z < shape:
        lower = mp.exp(shape * mp.log(z) - z - mp.loggamma(shape + 1)) * mp.hyp1f1(
            1, shape + 1, z, maxterms=10**6
        )
        return lower, 1 - lower
    upper = mp.gammainc(shape, z, mp.inf, regularized=True)
    return 1 - upper, upper


def beta_tails(a, b, x, rest):
    """``rest`` is 1 − x, given apart so that it keeps its digits."""
    if x > a / (a + b):
        return beta_tails(b, a, rest, x)[::-1]
    lower = x**a * rest**b / (a * mp.beta(a, b)) * mp.hyp2f1(a + b, 1, a + 1, x, maxterms=10**6)
    return lower, 1 - lower


def hazard_tails(hazard):
    return -mp.expm1(-hazard), mp.exp(-hazard)


def symmetric_tails(z, smaller):
    return (smaller, 1 - smaller) if z < 0 else (1 - smaller, smaller)


def student_tails(x, df, loc, scale):
    z = (x - loc) / scale
    return symmetric_tails(z, beta_tails(df / 2, mp.mpf(0.5), df / (df + z * z), z * z / (df + z * z))[0] / 2)


def log_stretch(z, xi):
    return mp.log1p(xi * z) / xi if xi else z


def beta_binomial_tails(x, n, a, b):
    mass = [mp.binomial(n, k) * mp.beta(k + a, n - k + b) / mp.beta(a, b) for k in range(int(n) + 1)]
    return mp.fsum(mass[: int(x) + 1]), mp.fsum(mass[int(x) + 1 :])


def von_mises_tails(x, mu, kappa):
    start = abs(x - mu)
    knots = [start + (mp.pi - start) * t for t in (0, 0.001, 0.01, 0.1, 1)]
    relative = mp.quad(lambda t: mp.exp(kappa * (mp.cos(t) - mp.cos(start))), knots)
    return symmetric_tails(
        x - mu, relative * mp.exp(kappa * mp.cos(start)) / (2 * mp.pi * mp.besseli(0, kappa))
    )


#: The cdf and the survival function.
TAILS = {
    lk.Normal: lambda x, mu, sigma: normal_tails((x - mu) / sigma),
    lk.Laplace: lambda x, loc, scale: symmetric_tails(x - loc, mp.exp(-abs(x - loc) / scale) / 2),
    lk.Cauchy: lambda x, loc, scale: symmetric_tails(x - loc, mp.atan(scale / abs(x - loc)) / mp.pi),
    lk.Logistic: lambda x, loc, scale: symmetric_tails(x - loc, 1 / (1 + mp.exp(abs(x - loc) / scale))),
    lk.StudentT: student_tails,
    lk.Gumbel: lambda x, loc, scale: hazard_tails(mp.exp((loc - x) / scale))[::-1],
    lk.GEV: lambda x, loc, scale, xi: hazard_tails(mp.exp(-log_stretch((x - loc) / scale, xi)))[::-1],
    lk.Uniform: lambda x, low, high: ((x - low) / (high - low), (high - x) / (high - low)),
    lk.VonMises: von_mises_tails,
    lk.Exponential: lambda x, rate: hazard_tails(rate * x),
    lk.Gamma: lambda x, shape, rate: gamma_tails(shape, rate * x),
    lk.InverseGamma: lambda x, shape, scale: gamma_tails(shape, scale / x)[::-1],
    lk.LogNormal: lambda x, mu, sigma: normal_tails((mp.log(x) - mu) / sigma),
    lk.Weibull: lambda x, shape, scale: hazard_tails((x / scale) ** shape),
    lk.Pareto: lambda x, shape, scale: hazard_tails(shape * mp.log(x / scale)),
    lk.GeneralizedPareto: lambda x, scale, xi: hazard_tails(log_stretch(x / scale, xi)),
    lk.Beta: lambda x, a, b: beta_tails(a, b, x, 1 - x),
    lk.Bernoulli: lambda x, p: (1 - p, p),
    lk.Binomial: lambda x, n, p: beta_tails(n - x, x + 1, 1 - p, p),
    lk.BetaBinomial: beta_binomial_tails,
    lk.Geometric: lambda x, p: hazard_tails(-x * mp.log1p(-p)),
    lk.Poisson: lambda x, rate: gamma_tails(x + 1, rate)[::-1],
    lk.NegativeBinomial: lambda x, mean, size: beta_tails(
        size, x + 1, size / (size + mean), mean / (size + mean)
    ),
}

FAR_POINTS = [
    (lk.Normal(1, 2), [-1e150, -1e5, -80, -12, 1.5, 17, 75, 1e9]),
    (lk.Laplace(1, 2), [-1e300, -3000, 90, 3000]),
    (lk.Cauchy(1, 2), [-1e300, -1e20, 1e9, 1e300]),
    (lk.Cauchy(0, 1e-100), [-1e200, 1e200]),
    (lk.Logistic(1, 2), [-1e300, -3000, -80, 90, 3000]),
    (lk.StudentT(3, 1, 2), [-1e300, -1e120, -1e6, 1.00001, 50, 1e160]),
    (lk.StudentT(0.05, 0, 1), [-1e300, 3, 1e20]),
    (lk.StudentT(500, 0, 1), [-1e5, -60, 2, 200]),
    (lk.StudentT(1e10, 0, 1), [-50, -3, 0.5, 8]),
    (lk.Gumbel(1, 2), [-1000, -15, 80, 3000, 1e300]),
    (lk.GEV(loc=1, scale=2, xi=0.25), [-6.5, 1e5, 1e100, 1e300]),
    (lk.GEV(loc=1, scale=2, xi=-0.25), [-1e50, -100, 8.999755859375]),
    (lk.GEV(loc=0, scale=1, xi=1e-12), [-10, 2, 900]),
    (lk.Uniform(0, 4), [1e-300, 4 - 2.0**-50]),
    (lk.VonMises(0, 3), [-3.14, -1, 2, 3.14]),
    (lk.VonMises(0, 2000), [-3, -1, -0.01, 0.2, 2]),
    (lk.Exponential(rate=2), [1e-300, 1e-20, 20, 900, 1e300]),
    (lk.Exponential(rate=1e-100), [1e-300]),
    (lk.Gamma(2, rate=1), [1e-300, 1e-10, 50, 800, 1e100]),
    (lk.Gamma(1e-8, rate=1), [1e-300, 0.5, 3, 900]),
    (lk.Gamma(300.5, rate=2), [1e-5, 5, 140, 160, 2000]),
    (lk.Gamma(1e6, rate=1), [9e5, 999000, 1001000, 1.1e6]),
    (lk.InverseGamma(3.5, scale=2), [1e-100, 1e-3, 1e5, 1e300]),
    (lk.LogNormal(1, 0.5), [1e-300, 1e-5, 1e5, 1e300]),
    (lk.Weibull(shape=3, scale=2), [1e-300, 1e-7, 7, 100, 1e90]),
    (lk.Pareto(shape=3, scale=2), [2 + 2.0**-40, 1e10, 1e300]),
    (lk.GeneralizedPareto(scale=2, xi=0.25), [1e-300, 1e10, 1e300]),
    (lk.GeneralizedPareto(scale=2, xi=-1 / 256), [1e-30, 400, 511]),
    (lk.GeneralizedPareto(scale=1, xi=1e-13), [1e-20, 2, 900]),
    (lk.Beta(2.5, 30), [1e-300, 1e-8, 0.8, 1 - 2.0**-50]),
    (lk.Beta(2000, 3000), [0.01, 0.39, 0.42, 0.99]),
    (lk.Beta(1e-6, 1e-3), [1e-200, 0.3, 0.9999]),
    (lk.Bernoulli(1e-300), [0]),
    (lk.Binomial(5000, 0.4), [0, 30, 1990, 2100, 4900, 4999]),
    (lk.Binomial(10**12, 1e-11), [0, 9, 400]),
    (lk.BetaBinomial(300, 5000, 40), [0, 10, 290, 299]),
    (lk.BetaBinomial(300, 2, 1e6), [0, 3, 250]),
    (lk.Geometric(0.3), [1, 100, 1e4, 1e15]),
    (lk.Geometric(1e-200), [1, 1e15]),
    (lk.Poisson(900), [0, 3, 600, 905, 1200, 5000, 1e12]),
    (lk.Poisson(1e-200), [0, 5]),
    (lk.Poisson(1e6), [9e5, 999000, 1001000, 1.1e6]),
    (lk.NegativeBinomial(mean=6, size=2.5), [0, 150, 1e4, 1e12]),
    (lk.NegativeBinomial(mean=2000, size=900), [0, 100, 2100, 1e4]),
    (lk.NegativeBinomial(mean=6, size=1e14), [0, 4, 9, 400]),
    (lk.NegativeBinomial(mean=6, size=1e-6), [0, 5]),
]


def exact_logs(dist, x):
    """ln cdf and ln sf. The larger tail comes from the smaller, so that a log near zero keeps its digits."""
    with mp.workdps(25 if isinstance(dist, lk.VonMises) else 50):
        lower, upper = TAILS[type(dist)](mp.mpf(x), **{name: mp.mpf(v) for name, v in dist.params.items()})
        smaller = min(lower, upper)
        logs = float(mp.log(smaller)), float(mp.log1p(-smaller))
    return logs if lower < upper else logs[::-1]


@pytest.mark.parametrize(("dist", "x"), [(dist, x) for dist, points in FAR_POINTS for x in points], ids=repr)
def test_log_tails_keep_their_relative_accuracy(dist, x):
    assert (dist.logcdf(x), dist.logsf(x)) == pytest.approx(exact_logs(dist, x), rel=1e-9, abs=1e-305)


def negative_binomial(k, mean, size):
    ways = mp.loggamma(k + size) - mp.loggamma(size) - mp.loggamma(k + 1)
    return ways - size * mp.log1p(mean / size) + k * mp.log(mean / (mean + size))


def student(x, df, loc, scale):
    peak = -mp.log(scale * mp.sqrt(df) * mp.beta(df / 2, 0.5))
    return peak - (df + 1) / 2 * mp.log1p(((x - loc) / scale) ** 2 / df)


LOG_DENSITIES = {
    lk.NegativeBinomial: negative_binomial,
    lk.StudentT: student,
    lk.Cauchy: lambda x, loc, scale: student(x, mp.mpf(1), loc, scale),
    lk.Logistic: lambda x, loc, scale: -mp.log(4 * scale * mp.cosh((x - loc) / scale / 2) ** 2),
    lk.Poisson: lambda k, rate: k * mp.log(rate) - rate - mp.loggamma(k + 1),
    lk.Binomial: lambda k, n, p: mp.log(mp.binomial(n, k)) + k * mp.log(p) + (n - k) * mp.log1p(-p),
    lk.BetaBinomial: lambda k, n, a, b: mp.log(mp.binomial(n, k) * mp.beta(k + a, n - k + b) / mp.beta(a, b)),
    lk.Gamma: lambda x, shape, rate: shape * mp.log(rate * x) - rate * x - mp.log(x) - mp.loggamma(shape),
    lk.InverseGamma: lambda x, shape, scale: (
        shape * mp.log(scale / x) - scale / x - mp.log(x * mp.gamma(shape))
    ),
    lk.Beta: lambda x, a, b: (a - 1) * mp.log(x) + (b - 1) * mp.log1p(-x) - mp.log(mp.beta(a, b)),
    lk.VonMises: lambda x, mu, kappa: kappa * mp.cos(x - mu) - mp.log(2 * mp.pi * mp.besseli(0, kappa)),
    lk.Weibull: lambda x, shape, scale: mp.log(shape / x) + shape * mp.log(x / scale) - (x / scale) ** shape,
    lk.Pareto: lambda x, shape, scale: mp.log(shape / x) + shape * mp.log(scale / x),
    lk.GeneralizedPareto: lambda x, scale, xi: -mp.log(scale) - (1 + xi) * log_stretch(x / scale, xi),
}


@pytest.mark.parametrize(
    ("dist", "x"),
    [
        *((lk.NegativeBinomial(mean=6, size=size), 4) for size in (1e-12, 1e6, 1e10, 1e14, 1e30)),
        (lk.NegativeBinomial(mean=1e12, size=1e10), 1e12 + 1e7),
        *((lk.StudentT(df, 0, 1), 2.5) for df in (1e-10, 1e6, 1e14, 1e30)),
        (lk.StudentT(3, 0, 1), 1e200),
        (lk.Cauchy(0, 1), 1e200),
        (lk.Logistic(0, 1), -1e4),
        (lk.Poisson(1e14), 1e14 + 1e7),
        (lk.Binomial(10**14, 0.25), 2.5e13 + 1e6),
        (lk.BetaBinomial(20, 1e13, 3e13), 4),
        (lk.BetaBinomial(20, 1e-13, 3e-13), 4),
        (lk.Gamma(1e14, rate=1), 1e14 + 1e7),
        (lk.Gamma(2, rate=1e-200), 1e-200),
        (lk.InverseGamma(2.0**44, scale=2.0**44), 1 + 2.0**-22),
        (lk.Beta(2.0**44, 2.0**44), 0.5 + 2.0**-23),
        (lk.VonMises(0, 1e14), 1e-7),
        (lk.Weibull(shape=2, scale=1e200), 1e-200),
        (lk.Pareto(shape=2, scale=1e-200), 1e200),
        (lk.GeneralizedPareto(scale=1, xi=1e-14), 3),
    ],
    ids=repr,
)
def test_log_density_keeps_its_digits_at_extreme_parameters(dist, x, simd):
    with mp.workdps(80):
        exact = LOG_DENSITIES[type(dist)](mp.mpf(x), **{name: mp.mpf(v) for name, v in dist.params.items()})
    assert dist.logpdf(x) == pytest.approx(float(exact), rel=1e-8)
    assert dist.loglik([x] * 20) == pytest.approx(20 * float(exact), rel=1e-8)


@pytest.mark.parametrize(
    "dist",
    [
        lk.Normal(1, 2),
        lk.Laplace(1, 2),
        lk.Cauchy(1, 2),
        lk.Logistic(1, 2),
        lk.StudentT(3, 1, 2),
        lk.StudentT(40, 1, 2),
        lk.Gumbel(1, 2),
        lk.Gamma(2.5, rate=2),
        lk.InverseGamma(2.5, scale=2),
        lk.LogNormal(1, 2),
        lk.Weibull(shape=2, scale=3),
        lk.GeneralizedPareto(scale=2, xi=0.25),
        lk.Beta(30, 400),
        lk.Mixture([lk.Normal(0, 1), lk.Laplace(3, 2)], weights=[0.9, 0.1]),
    ],
    ids=repr,
)
@pytest.mark.parametrize("q", [1e-20, 1e-100, 1e-300])
def test_far_quantiles_invert_the_log_tails(dist, q):
    assert dist.logcdf(dist.ppf(q)) == pytest.approx(np.log(q), rel=1e-9)
    assert dist.logsf(dist.isf(q)) == pytest.approx(np.log(q), rel=1e-9)


def test_truncation_far_in_a_tail():
    dist, kept = lk.Truncated(lk.Normal(0, 1), low=50), special.log_ndtr(-50)
    assert dist.logpdf(51) == pytest.approx(-(51**2) / 2 - np.log(2 * np.pi) / 2 - kept, rel=1e-11)
    assert dist.logsf(70) == pytest.approx(special.log_ndtr(-70) - kept, rel=1e-11)
    assert dist.ppf(0.5) == pytest.approx(-special.ndtri_exp(kept + np.log(0.5)), rel=1e-11)
    assert dist.mean() == pytest.approx(float(mp.npdf(50) / mp.ncdf(-50)), rel=1e-10)


def test_mixture_tails_are_summed_in_log_space():
    dist = lk.Mixture([lk.Normal(0, 1), lk.Normal(1, 1)], weights=[0.75, 0.25])
    assert dist.logsf(60) == pytest.approx(special.logsumexp(special.log_ndtr([-60, -59]), b=[0.75, 0.25]))
    assert dist.logcdf(-60) == pytest.approx(special.logsumexp(special.log_ndtr([-60, -61]), b=[0.75, 0.25]))


@pytest.mark.parametrize(("low", "high"), [(50, 51), (-51, -50), (1, 1 + 2.0**-40), (-(2.0**-60), 2.0**-60)])
def test_interval_mass_when_both_tails_underflow_or_cancel(low, high):
    with mp.workdps(700):
        exact = float(mp.log(mp.ncdf(high) - mp.ncdf(low)))
    assert lk.Normal(0, 1).loglik(lk.Censored([low], [high])) == pytest.approx(exact, rel=1e-9)


def test_known_values():
    assert lk.Poisson(900).logcdf(3) == pytest.approx(-881.38123999819, abs=1e-10)
    assert lk.Gamma(2, rate=1).logsf(800) == pytest.approx(-793.31413905293, abs=1e-10)
    assert lk.NegativeBinomial(mean=6, size=1e14).logpdf(4) == pytest.approx(-2.011016, abs=1e-6)
