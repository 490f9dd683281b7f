"""A fit is right, or it says why not: edges, missing estimates, flat stretches, modes and tiny samples."""

import itertools
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, stats

import likeliest as lk
from families import FAMILIES, PRIMARY, each

inf, nan = np.inf, np.nan
UNDERDISPERSED = [2, 3, 3, 3, 4, 3, 2, 4]


@pytest.mark.parametrize(
    ("model", "x", "params", "stderr", "loglik"),
    [
        (lk.Bernoulli(), [1, 1, 1], {"p": 1}, {"p": nan}, 0),
        (lk.Bernoulli(), [0], {"p": 0}, {"p": nan}, 0),
        (lk.Bernoulli(lk.Beta(3, 1)), [1, 1], {"p": 1}, {"p": nan}, 0),
        (lk.Binomial([4, 9]), [4, 9], {"p": 1}, {"p": nan}, 0),
        (lk.Binomial(4), [0, 0], {"p": 0}, {"p": nan}, 0),
        (lk.Geometric(), [1, 1], {"p": 1}, {"p": nan}, 0),
        (lk.Geometric(), lk.Censored([1, -inf], [1, 2]), {"p": 1}, {"p": nan}, 0),
        (lk.Poisson(), [0, 0], {"rate": 0}, {"rate": nan}, 0),
        (lk.Poisson(exposure=[2, 3]), [0, 0], {"rate": 0}, {"rate": nan}, 0),
        (lk.Poisson(lk.Exponential(rate=2)), [0, 0], {"rate": 0}, {"rate": nan}, 0),
        (lk.NegativeBinomial(size=2), [0, 0], {"mean": 0}, {"mean": nan}, 0),
        (
            lk.NegativeBinomial(),
            UNDERDISPERSED,
            {"mean": 3, "size": inf},
            {"mean": (3 / 8) ** 0.5, "size": nan},
            -12.542745,
        ),
        (lk.NegativeBinomial(mean=3), UNDERDISPERSED, {"size": inf}, {"size": nan}, -12.542745),
        (
            lk.NegativeBinomial(),
            [0, 2],
            {"mean": 1, "size": inf},
            {"mean": 0.5**0.5, "size": nan},
            -2 - np.log(2),
        ),
        (
            lk.StudentT(),
            [1, 2, 3, 4, 5],
            {"df": inf, "loc": 3, "scale": 2**0.5},
            {"df": nan, "loc": 0.4**0.5, "scale": 0.2**0.5},
            -2.5 * np.log(4 * np.pi * np.e),
        ),
        (lk.Normal(), [0.1, 0.1, 0.1], {"mu": 0.1, "sigma": 0}, {"sigma": nan}, inf),
        (lk.Normal(), [7.0], {"mu": 7, "sigma": 0}, {"sigma": nan}, inf),
        (lk.Normal(mu=2), [2, 2], {"sigma": 0}, {"sigma": nan}, inf),
        (lk.Uniform(), [3, 1, 4], {"low": 1, "high": 4}, {"low": nan, "high": nan}, -3 * np.log(3)),
        (lk.Uniform(low=0), [3, 1, 4], {"high": 4}, {"high": nan}, -3 * np.log(4)),
        (lk.Pareto(), np.exp([0, 1, 2]), {"shape": 1, "scale": 1}, {"shape": 3**-0.5, "scale": nan}, -6),
        (lk.VonMises(mu=0), [2.5, 3, 3.5], {"kappa": 0}, {"kappa": nan}, -3 * np.log(2 * np.pi)),
    ],
    ids=repr,
)
def test_an_edge_is_exact_and_the_other_errors_are_kept(model, x, params, stderr, loglik):
    fit = lk.fit(model, x)
    assert fit.status == "boundary"
    assert {name: fit.params[name] for name in params} == pytest.approx(params, rel=1e-8, abs=0)
    assert {name: fit.stderr[name] for name in stderr} == pytest.approx(stderr, rel=1e-6, nan_ok=True)
    assert fit.loglik == pytest.approx(loglik, abs=1e-6)
    assert fit.dist.loglik(x) == pytest.approx(loglik, abs=1e-6)
    for name in stderr:
        assert np.isnan(stderr[name]) == np.isnan(np.diag(fit.cov)[fit.names.index(name)])
        assert fit.params[name] == params[name] or not np.isnan(stderr[name])


def test_slight_overdispersion_is_not_rounded_to_the_edge():
    k = np.arange(40)
    fit = lk.fit(lk.NegativeBinomial(), k, weights=1e9 * stats.nbinom.pmf(k, 2e4, 2e4 / (2e4 + 5)))
    assert fit.status == "converged"
    assert fit.params == pytest.approx({"mean": 5, "size": 2e4}, rel=1e-3)


def test_slightly_heavy_tails_are_not_rounded_to_the_edge():
    x = np.linspace(-12, 12, 201)
    fit = lk.fit(lk.StudentT(), x, weights=1e9 * stats.t.pdf(x, 3000))
    assert fit.status == "converged"
    assert fit.params == pytest.approx({"df": 3000, "loc": 0, "scale": 1}, rel=1e-3, abs=1e-8)


@pytest.mark.parametrize(
    ("model", "x"),
    [
        (lk.Gamma(), [2, 2, 2]),
        (lk.InverseGamma(), [2, 2, 2]),
        (lk.Weibull(), [2, 2, 2]),
        (lk.Pareto(), [2, 2, 2]),
        (lk.Beta(), [0.3, 0.3]),
        (lk.VonMises(), [1, 1]),
        (lk.Exponential(), [0, 0]),
        (lk.BetaBinomial(10), [5, 5, 4, 6]),
        (lk.BetaBinomial(10), [0, 10, 0, 10]),
        (lk.Exponential(), lk.Censored([1, 2], inf)),
        (lk.Weibull(), lk.Censored([1, 2, 3], inf)),
        (lk.Normal(), lk.Censored([1, 2, 3], inf)),
        (lk.Normal(sigma=1), lk.Censored(-inf, [1, 2, 3])),
        (lk.Poisson(), lk.Censored([1, 2, 3], inf)),
        (lk.Logistic(), lk.Censored([-inf, 5], [1, inf])),
        (lk.Weibull(), lk.Censored.right([1, 2, 3], observed=[0, 0, 1])),
        (lk.Truncated(lk.Normal(), low=0), [0.01, 0.02, 0.1, 0.3, 1, 9]),
        (lk.Truncated(lk.Exponential(), high=1), [0.6, 0.8, 0.9]),
        (lk.Truncated(lk.Poisson(), high=3), [3, 3, 3]),
        (lk.Truncated(lk.Poisson(), low=1), [1, 1, 1]),
    ],
    ids=repr,
)
def test_no_estimate_names_a_remedy(model, x):
    with pytest.raises(lk.NoEstimateError, match=r"prior|regularize") as caught:
        lk.fit(model, x)
    assert isinstance(caught.value, ValueError)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)
    assert np.isfinite(list(lk.fit(model, x, regularize=True).params.values())).all()


def test_no_estimate_names_censoring_as_the_cause():
    with pytest.raises(lk.NoEstimateError, match="censored"):
        lk.fit(lk.Weibull(), lk.Censored([1, 2, 3], inf))


@each(PRIMARY, lambda family: family.kind in (lk.StudentT, lk.GEV, lk.Cauchy, lk.GeneralizedPareto))
def test_running_out_of_iterations_is_reported(family):
    x = family.draw(200)
    stopped, full = lk.fit(family.model(), x, max_iter=1), lk.fit(family.model(), x)
    assert (stopped.status, stopped.n_iter) == ("stopped", 1)
    assert stopped.loglik == pytest.approx(family.loglik(family.estimates(stopped), x))
    assert stopped.loglik < full.loglik
    assert lk.fit(family.model(), x, start=stopped.dist).params == pytest.approx(full.params, rel=1e-5)


@each(FAMILIES)
@pytest.mark.parametrize("factor", [0.02, 2.5])
def test_a_poor_start_climbs_to_the_same_estimate(family, factor):
    x = family.draw(200)
    start = family.dist(**{name: v * factor for name, v in family.truth.items() if name not in family.rough})
    fit = lk.fit(family.model(), x, start=start)
    assert fit.params == pytest.approx(lk.fit(family.model(), x).params, rel=1e-5)
    assert np.all(np.diff(fit.trace) >= -1e-9)
    assert fit.trace[-1] == pytest.approx(fit.logpost)


@pytest.mark.parametrize(
    ("model", "x", "weights", "midpoint"),
    [
        (lk.Laplace(), [1, 2, 4, 9], None, 3),
        (lk.Laplace(scale=1), [1, 2, 4, 9], None, 3),
        (lk.Laplace(), [1, 5], None, 3),
        (lk.Laplace(), [1, 2, 4, 9], [3, 1, 2, 2], 3),
        (lk.Laplace(), [1, 2, 4, 9], [0.1, 0.2, 0.15, 0.15], 3),
        (lk.Laplace(), [1, 2, 3.5, 4, 9], [1, 1, 0, 1, 1], 3),
        (lk.Laplace(scale=[1, 1, 0.5]), [1, 2, 4], None, 3),
        (lk.Laplace(lk.Laplace(0, 1), 1), [6], None, 3),
        (lk.Laplace(lk.Uniform(0, 4), 1), [2, 9], None, 3),
        (lk.Laplace(scale=lk.Gamma(2, rate=1)), [1, 2, 4, 9], None, 3),
        (lk.Laplace(scale=1), lk.Censored([1, 2, 4, 9], [1, 2, 4, inf]), None, 3),
    ],
    ids=repr,
)
def test_a_flat_stretch_gives_its_midpoint(model, x, weights, midpoint):
    assert lk.fit(model, x, weights=weights).params["loc"] == pytest.approx(midpoint, rel=1e-9)


@pytest.mark.parametrize(
    ("model", "peer"),
    [(lk.Cauchy(scale=0.1), stats.cauchy()), (lk.StudentT(3, scale=0.1), stats.t(3))],
    ids=["Cauchy", "t"],
)
@given(seed=st.integers(0, 2**32 - 1), n=st.sampled_from([3, 5, 8, 20, 60, 200]))
def test_a_known_scale_finds_the_highest_of_several_modes(model, peer, seed, n):
    x = np.random.default_rng(seed).uniform(-30, 30, n)
    candidates = (x[:, None] + np.linspace(-0.1, 0.1, 5)).reshape(-1, 1)
    highest = peer.logpdf((x - candidates) / 0.1).sum(axis=1).max() - n * np.log(0.1)
    assert lk.fit(model, x).loglik >= highest - 1e-9


@pytest.mark.parametrize("offset", [0, 1e3, 1e6, 1e9, 1e12])
def test_cauchy_data_with_half_tied_have_no_estimate_at_any_offset(offset):
    with pytest.raises(lk.NoEstimateError):
        lk.fit(lk.Cauchy(), offset + np.array([0.1, 0.9, 0.6, 0.9]))


def test_a_minimum_between_two_modes_is_not_returned():
    fit = lk.fit(lk.Cauchy(scale=1), [-5, 5])
    assert abs(fit.params["loc"]) == pytest.approx(24**0.5)


def test_a_regular_maximum_is_preferred_to_a_spike_on_ties():
    x = np.r_[np.zeros(12), stats.t.ppf((np.arange(100) + 0.5) / 100, 3, 0.3)]
    regular = optimize.minimize(lambda t: -stats.t.logpdf(x, *t).sum(), [3, 0.3, 1], method="Nelder-Mead")
    fit = lk.fit(lk.StudentT(), x)
    assert fit.status == "converged"
    assert list(fit.params.values()) == pytest.approx(regular.x, rel=1e-3)


def awkward_samples(family):
    """One to three rows, and heavy ties."""
    a, b, c = family.twin().ppf([0.3, 0.55, 0.9])
    drawn = [family.draw(n, seed) for n, seed in itertools.product([2, 3, 5], range(6))]
    ties = [
        [a],
        [c],
        [a, c],
        [b, b],
        [b] * 50,
        [a, a, c],
        [a, c, c],
        [a] * 30 + [c],
        [a, c] * 20,
        [a, *[b] * 30, c],
    ]
    return [np.array(x) for x in (*ties, *drawn)]


@each(FAMILIES)
def test_tiny_and_tied_samples_give_a_true_maximum_or_no_estimate(family):
    for x in awkward_samples(family):
        try:
            fit = lk.fit(family.model(), x)
        except lk.NoEstimateError:
            continue
        best = family.estimates(fit)
        assert not np.isnan([fit.loglik, *best.values()]).any(), x
        assert fit.dist.loglik(x) == pytest.approx(fit.loglik, abs=1e-6), x
        assert fit.status in ("converged", "boundary"), x
        if fit.status == "converged":
            assert fit.loglik == pytest.approx(family.loglik(best, x), abs=1e-6), x
            assert family.loglik(family.neighbours(best), x).max() <= fit.loglik + 1e-8, x
            assert all(0 < error < inf for error in fit.stderr.values()), x


#: Whether a sample of these families has an estimate is known in advance: two distinct values are enough.
ALWAYS_ESTIMABLE = (
    lk.Normal,
    lk.Laplace,
    lk.Logistic,
    lk.Gumbel,
    lk.Uniform,
    lk.VonMises,
    lk.Exponential,
    lk.Gamma,
    lk.InverseGamma,
    lk.LogNormal,
    lk.Weibull,
    lk.Pareto,
    lk.Beta,
    lk.Bernoulli,
    lk.Binomial,
    lk.Geometric,
    lk.Poisson,
    lk.NegativeBinomial,
)


@each(FAMILIES, lambda family: family.kind in ALWAYS_ESTIMABLE)
def test_two_distinct_values_are_enough(family):
    for x in awkward_samples(family):
        if np.ptp(x) > 0:
            assert np.isfinite(lk.fit(family.model(), x).loglik), x


@pytest.mark.parametrize(
    "model", [lk.Gamma(), lk.InverseGamma(), lk.LogNormal(), lk.Beta(), lk.VonMises()], ids=repr
)
@pytest.mark.parametrize("width", [1e-4, 1e-7])
def test_nearly_equal_values_give_the_normal_limit(model, width):
    x = 0.4 + width * stats.norm.ppf((np.arange(20) + 0.5) / 20)
    assert lk.fit(model, x).loglik == pytest.approx(stats.norm.logpdf(x, x.mean(), x.std()).sum(), abs=1e-3)


@each(FAMILIES)
def test_regularize_always_gives_a_finite_fit(family):
    for x in awkward_samples(family):
        fit = lk.fit(family.model(), x, regularize=True)
        assert np.isfinite([fit.loglik, *family.estimates(fit).values()]).all(), x


@each(FAMILIES, lambda family: family.has_units)
@pytest.mark.parametrize("unit", [1e-100, 1e3, 1e100])
def test_regularize_follows_the_units(family, unit):
    for x in awkward_samples(family):
        fit, scaled = (lk.fit(family.model(), rows, regularize=True) for rows in (x, x * unit))
        for name, parameter in family.parameters.items():
            expected = parameter.converted(fit.params[name], unit, 0)
            assert_allclose(
                scaled.params[name],
                expected,
                rtol=1e-5,
                atol=1e-7 * unit**parameter.power,
                err_msg=f"{name} on {x}",
            )


@each(FAMILIES)
def test_regularize_barely_moves_a_well_determined_fit(family):
    x = family.draw(500)
    plain, regular = lk.fit(family.model(), x), lk.fit(family.model(), x, regularize=True)
    assert plain.loglik - 0.5 < regular.loglik <= plain.loglik + 1e-8
