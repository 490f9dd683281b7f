"""Inputs on which a plain search goes wrong: rough likelihoods, misleading subsamples and reordered
columns."""

import itertools
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, optimize, stats

import likeliest as lk

X = np.array([1.2, 0.7, 3.1, 2.2, 1.9, 0.4, 5.5, 2.8])


def test_every_quantile_of_a_point_mass_is_that_point():
    np.testing.assert_array_equal(lk.Normal(1, 0).ppf([0, 0.5, 1]), 1)


def test_binned_uniform():
    # With low at 0, eight rows of which one is in the last bin give (high - 5) / high**8.
    fit = lk.fit(lk.Uniform(), lk.Censored(np.floor(X), np.floor(X) + 1))
    assert fit.params == pytest.approx({"low": 0, "high": 40 / 7}, abs=1e-8)


def test_a_flat_arc_is_not_called_converged():
    with pytest.raises(lk.NoEstimateError, match="flat"):
        lk.fit(lk.Cauchy(), [0, 1])


def test_weibull_far_from_zero_is_a_reversed_gumbel():
    fit, (loc, scale) = lk.fit(lk.Weibull(), 1e9 + X), stats.gumbel_l.fit(X)
    assert (fit.params["scale"] - 1e9, 1e9 / fit.params["shape"]) == pytest.approx((loc, scale), rel=1e-5)


@pytest.mark.parametrize(("family", "x"), [(stats.t, X[:6]), (stats.skewnorm, X)], ids=["t", "skewnorm"])
def test_a_users_runaway_is_not_called_converged(family, x):
    with pytest.raises(lk.NoEstimateError):
        lk.fit(lk.from_scipy(family), x)


@pytest.mark.parametrize("seed", range(8))
def test_truncated_laplace_takes_the_best_corner(seed):
    x = lk.Truncated(lk.Laplace(0.2, 0.4), low=0, high=1).sample(30, rng=seed)

    def profile(loc):
        def loss(log_scale):
            peer = stats.laplace(loc, np.exp(log_scale))
            return len(x) * np.log(peer.cdf(1) - peer.cdf(0)) - peer.logpdf(x).sum()

        return -optimize.minimize_scalar(loss, bounds=(-4, 4)).fun

    assert lk.fit(lk.Truncated(lk.Laplace(), low=0, high=1), x).loglik >= max(map(profile, x)) - 1e-6


def test_a_sharp_prior_holds_a_laplace_location_between_rows():
    model = lk.Laplace(loc=lk.StudentT(3, 8, 0.01))
    fit = lk.fit(model, X[:4])
    assert fit.params == pytest.approx({"loc": 8, "scale": np.mean(8 - X[:4])}, abs=1e-3)


def test_automatic_axis_holds_the_mass_far_from_a_narrow_prior():
    def moment(power):
        def integrand(mu):
            return mu**power * stats.cauchy.pdf(mu, 0, 1e-3) * stats.norm.pdf(3, mu)

        return integrate.quad(integrand, -10, 15, points=[-0.1, -0.01, 0, 0.01, 0.1], limit=200)[0]

    grid = lk.grid(lk.Normal(mu=lk.Cauchy(0, 1e-3), sigma=1), [3.0])
    assert grid.mean["mu"] == pytest.approx(moment(1) / moment(0), rel=0.01)


@pytest.mark.parametrize(
    ("parts", "rows"),
    [
        ([lk.Uniform(0, 2), lk.Uniform(1, 3)], 1000),
        ([lk.Pareto(shape=3, scale=1), lk.Pareto(shape=3, scale=10)], 20000),
        ([lk.Normal(0, 1), lk.Uniform(-1, 4)], 10000),
    ],
    ids=["uniforms", "paretos", "normal and uniform"],
)
def test_estimated_ends_of_support_reach_the_truth(parts, rows):
    truth = lk.Mixture(parts, weights=[0.5, 0.5])
    x = truth.sample(rows, rng=1)
    assert lk.fit(lk.Mixture([type(part)() for part in parts]), x).loglik >= truth.loglik(x)


def test_labels_that_a_subsample_lacks():
    rng = np.random.default_rng(0)
    side = rng.integers(2, size=30000)
    x = {"size": rng.normal(8 * side), "word": rng.zipf(1.5, len(side))}
    fit = lk.fit(lk.Mixture(lk.Independent({"size": lk.Normal(), "word": lk.Categorical()}), k=2), x)
    assert np.mean(fit.dist.predict(x) == side) > 0.999


def test_columns_keep_their_names():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 3)) * [1, 10, 100], columns=list("abc"))
    model, turned = lk.Mixture(lk.MultivariateNormal(), k=2), frame[list("cba")]
    dist = lk.fit(model, frame, n_starts=2).dist
    want = dist.loglik(frame.to_numpy())
    assert lk.em_step(model, turned, dist)[1] == pytest.approx(want)
    assert lk.fit(model, turned, start=dist).loglik == pytest.approx(want)
    assert dist.components[0].loglik(turned) == dist.components[0].loglik(frame.to_numpy())
    assert dist.logpdf(turned.iloc[0]) == pytest.approx(dist.logpdf(frame.to_numpy()[0]))
    np.testing.assert_array_equal(dist.impute(turned), turned)


def test_a_warm_start_brings_its_labels():
    model = lk.Mixture(lk.Independent({"size": lk.Normal(), "kind": lk.Categorical()}), k=2)
    x = {"size": [1, 2, 3, 4, 11, 12, 13, 14], "kind": list("uvwvuvwv")}
    dist, batch = lk.fit(model, x).dist, {**x, "kind": list("vvwvwvwv")}
    assert lk.em_step(model, batch, dist)[1] == pytest.approx(dist.loglik(batch))


def test_multinomial_without_n_takes_new_rows():
    fit = lk.fit(lk.Multinomial(), [[1, 3], [2, 6]])
    assert fit.dist.logpdf([[5, 5]]) == pytest.approx(stats.binom.logpmf(5, 10, 0.25))


def test_missing_counts_are_lumped():
    x = np.array([[2, 3, 5], [4, np.nan, np.nan], [3, 3, 4], [np.nan, 4, 1]])
    fit = lk.fit(lk.Multinomial(10), x, nan_policy="omit")
    # The first share uses every row, and the others split the rest as the three full rows do.
    np.testing.assert_allclose(fit.params["probs"], [0.35, 0.325, 0.325], rtol=1e-6)
    assert fit.dist.logpdf(x[1]) == pytest.approx(stats.binom.logpmf(4, 10, 0.35))


def test_missing_proportions_are_lumped():
    x = stats.dirichlet([2, 3, 4]).rvs(60, random_state=0)
    gappy = np.where((np.arange(60) < 25)[:, None] & [False, True, True], np.nan, x)

    def loss(log_alpha):
        alpha = np.exp(log_alpha)
        return (
            -stats.dirichlet.logpdf(x[25:].T, alpha).sum()
            - stats.beta.logpdf(x[:25, 0], alpha[0], alpha[1:].sum()).sum()
        )

    fit, best = lk.fit(lk.Dirichlet(), gappy, nan_policy="omit"), optimize.minimize(loss, np.ones(3))
    assert fit.loglik == pytest.approx(-best.fun, abs=1e-7)
    np.testing.assert_allclose(fit.params["alpha"], np.exp(best.x), rtol=1e-4)


def test_a_tie_needs_two_components():
    with pytest.raises(lk.DataError, match="only one component"):
        lk.Mixture([lk.Normal(), lk.StudentT()], tied=["sigma"])


def test_regularized_angles_with_ties():
    assert np.isfinite(
        lk.fit(lk.Mixture(lk.VonMises(), k=3), [0.1, 0.1, 0.5, 0.5, 0.9], regularize=True).loglik
    )


@pytest.mark.skipif(not hasattr(signal, "SIGALRM"), reason="needs POSIX signals")
def test_a_signal_ends_an_endless_fit_and_leaves_the_library_usable():
    script = """
import signal, numpy as np, likeliest as lk
signal.signal(signal.SIGALRM, signal.default_int_handler)
x = np.random.default_rng(0).normal(size=(3000, 40))
signal.setitimer(signal.ITIMER_REAL, 0.2)
try:
    lk.fit(lk.Mixture(lk.MultivariateNormal(), k=8), x, n_starts=10**6)
except KeyboardInterrupt:
    print(round(float(lk.logsumexp(np.zeros(10**6))), 6))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=60)
    assert float(done.stdout) == pytest.approx(np.log(10**6))


@pytest.mark.parametrize(
    ("model", "offset"),
    [
        *itertools.product([lk.Gamma(), lk.Gamma(scale=...), lk.InverseGamma()], [1e4, 1e6, 1e9]),
        (lk.Beta(), 1e6),
    ],
    ids=repr,
)
def test_a_huge_shape_has_the_relative_error_of_a_variance(model, offset):
    x = offset + np.random.default_rng(0).normal(size=100)
    fit = lk.fit(model, x / (3 * offset) if isinstance(model, lk.Beta) else x)
    assert [fit.stderr[name] / value for name, value in fit.params.items()] == pytest.approx(
        [0.02**0.5] * 2, rel=1e-4
    )


def test_a_known_width_may_be_finer_than_the_rounding_of_its_location():
    assert lk.fit(lk.LogNormal(sigma=1e-14), [1, 2, 3]).params["mu"] == pytest.approx(np.log(6) / 3)


def test_one_vast_weight_leaves_the_other_angles_their_share():
    x, weights = np.array([-0.5, 0.5, 1.4, 1.8]), [1e150, 1, 1, 1]
    fit = lk.fit(lk.VonMises(mu=-0.5), x, weights=weights)
    assert fit.params["kappa"] == pytest.approx(1e150 / (2 * np.sum(1 - np.cos(x + 0.5))), rel=1e-6)
