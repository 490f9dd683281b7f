"""A grid's log-likelihood agrees with a cell-by-cell sum on each of its paths."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

import likeliest as lk
from reference import LENGTHS, LONG
from reference import grids as reference
from reference.densities import logpdf

pytestmark = pytest.mark.usefixtures("simd")

LOCS, SCALES, SHAPES = np.array([-2, 0.1, 0.5, 3]), np.array([0.3, 1, 7]), np.array([0.6, 2.5, 40])
XIS, PROBS = np.array([-0.4, 0, 0.3]), np.array([0, 0.2, 0.9, 1])
REAL, POSITIVE, UNIT, COUNT = stats.t(3), stats.gamma(2), stats.beta(2, 3), stats.binom(12, 0.3)
PLACED = {"loc": LOCS, "scale": SCALES}
#: A family, the source of its data, its axes and its known parameters.
CASES = [
    ("Normal", REAL, {"mu": LOCS, "sigma": SCALES}, {}),
    ("Normal", REAL, {"mu": LOCS}, {"var": 2.0}),
    ("Laplace", REAL, PLACED, {}),
    ("Cauchy", REAL, PLACED, {}),
    ("Logistic", REAL, PLACED, {}),
    ("StudentT", REAL, PLACED, {"df": 4.0}),
    ("StudentT", REAL, {"df": SHAPES, **PLACED}, {}),
    ("StudentT", REAL, {"df": np.array([1, 900, 1e6, 1e14, np.inf]), "loc": LOCS}, {"scale": 2.0}),
    ("Gumbel", REAL, PLACED, {}),
    ("GEV", REAL, {"xi": XIS, **PLACED}, {}),
    ("Uniform", UNIT, {"low": np.array([-1, 0, 0.3]), "high": np.array([0.6, 1, 4])}, {}),
    ("VonMises", UNIT, {"mu": LOCS, "kappa": np.r_[0, SHAPES]}, {}),
    ("Exponential", POSITIVE, {"rate": SCALES}, {}),
    ("Gamma", POSITIVE, {"shape": SHAPES, "rate": SCALES}, {}),
    ("Gamma", POSITIVE, {"shape": SHAPES}, {"mean": 2.0}),
    ("InverseGamma", POSITIVE, {"shape": SHAPES, "scale": SCALES}, {}),
    ("LogNormal", POSITIVE, {"mu": LOCS, "sigma": SCALES}, {}),
    ("Weibull", POSITIVE, {"shape": SHAPES, "scale": SCALES}, {}),
    ("Pareto", stats.pareto(2), {"shape": SHAPES, "scale": SCALES}, {}),
    ("GeneralizedPareto", POSITIVE, {"scale": SCALES, "xi": XIS}, {}),
    ("Beta", UNIT, {"a": SHAPES, "b": SCALES}, {}),
    ("Bernoulli", stats.bernoulli(0.8), {"p": PROBS}, {}),
    ("Binomial", COUNT, {"p": PROBS}, {"n": 12}),
    ("BetaBinomial", COUNT, {"a": SHAPES, "b": SCALES}, {"n": 12}),
    ("Geometric", stats.geom(0.6), {"p": PROBS[1:]}, {}),
    ("Poisson", COUNT, {"rate": np.r_[0, SCALES]}, {}),
    ("Poisson", stats.poisson(1e5), {"rate": SCALES}, {"exposure": 1e5}),
    ("NegativeBinomial", COUNT, {"mean": SCALES, "size": np.r_[SHAPES, np.inf]}, {}),
]
each_case = pytest.mark.parametrize(
    ("family", "source", "axes", "known"), CASES, ids=["-".join([case[0], *case[2]]) for case in CASES]
)


def some_weights(n):
    """Fractional weights, every third of which is zero."""
    return np.random.default_rng(n).uniform(0.1, 3, n) * (np.arange(n) % 3 != 2)


def assert_close(got, wanted):
    assert_allclose(got, wanted, rtol=1e-10, atol=1e-10, strict=True)


def assert_matches_reference(family, x, axes, weights=None, **known):
    got = lk.grid(getattr(lk, family)(**known), x, axes, weights=weights).loglik
    assert_close(got, reference.loglik(family, x, axes, weights, **known))


@each_case
@pytest.mark.parametrize("is_weighted", [False, True])
def test_every_family_at_every_length(family, source, axes, known, is_weighted):
    for n in LENGTHS[1:]:
        x = source.rvs(n, random_state=np.random.default_rng(n))
        assert_matches_reference(family, x, axes, some_weights(n) if is_weighted else None, **known)


@pytest.mark.parametrize("family", ["Normal", "Gamma", "Beta", "Cauchy", "Laplace", "NegativeBinomial"])
def test_long_data(family):
    _, source, axes, known = next(case for case in CASES if case[0] == family)
    axes = {name: values[:2] for name, values in axes.items()}
    assert_matches_reference(family, source.rvs(LONG, random_state=0), axes, **known)


@pytest.mark.parametrize(("family", "name", "known"), [("Normal", "mu", "sigma"), ("Cauchy", "loc", "scale")])
@pytest.mark.parametrize("n", [3, 40])
def test_every_number_of_cells(family, name, known, n):
    x = REAL.rvs(n, random_state=0)
    for cells in (*LENGTHS[1:], 127, 128, 129):
        values = np.linspace(-3, 3, cells)
        got = lk.grid(getattr(lk, family)(**{known: 1.5}), x, {name: values}).loglik
        assert_close(got, logpdf(family, x, **{name: values[:, None], known: 1.5}).sum(axis=1))


@pytest.mark.parametrize("order", list(itertools.permutations(["df", "loc", "scale"])), ids="-".join)
def test_the_result_has_its_axes_in_the_order_given(order):
    candidates = {"df": np.array([9, 1, 3, 2, 30.0]), "loc": LOCS[::-1], "scale": SCALES}
    x = REAL.rvs(50, random_state=0)
    for count in (1, 2, 3):
        known = dict.fromkeys(order[count:], 1.5)
        assert_matches_reference("StudentT", x, {name: candidates[name] for name in order[:count]}, **known)


@pytest.mark.parametrize(("family", "known"), [("Cauchy", {}), ("Logistic", {}), ("StudentT", {"df": 3.0})])
@given(
    n=st.sampled_from(LENGTHS[1:]),
    unit=st.sampled_from([1, 1e-140, 1e-20, 1e20, 1e140]),
    outlier=st.sampled_from([0, 1e6, -1e40, 1e100, -1e160]),
    scales=st.sampled_from([SCALES, np.array([1e-100, 1, 1e100]), np.array([1e-9, 1e-8])]),
)
def test_products_survive_outliers_and_extreme_units(family, known, n, unit, outlier, scales):
    x = REAL.rvs(n, random_state=np.random.default_rng(n))
    x[::5], x[1::7] = outlier, LOCS[1]
    assert_matches_reference(family, x * unit, {"loc": LOCS * unit, "scale": scales * unit}, **known)


@pytest.mark.parametrize("unit", [1e-300, 1e-160, 1e160, 1e298])
@pytest.mark.parametrize("weights", [None, some_weights(40)], ids=["plain", "weighted"])
def test_units_whose_squares_leave_the_range_of_floats(unit, weights):
    x, locs, scales = POSITIVE.rvs(40, random_state=0) * unit, LOCS * unit, SCALES * unit
    assert_matches_reference("Cauchy", x, {"loc": locs, "scale": scales}, weights)
    assert_matches_reference("Gamma", x, {"shape": SHAPES, "rate": 1 / scales}, weights)
    assert_matches_reference("Normal", x, {"mu": locs, "sigma": scales}, weights)


@pytest.mark.parametrize("offset", [1e6, 1e9, -1e12])
@pytest.mark.parametrize(("family", "names"), [("Normal", ("mu", "sigma")), ("Cauchy", ("loc", "scale"))])
def test_a_large_offset_costs_no_digits(family, names, offset):
    x, axes = offset + REAL.rvs(3000, random_state=0), dict(zip(names, (offset + LOCS, SCALES)))
    got, wanted = lk.grid(getattr(lk, family)(), x, axes).loglik, reference.loglik(family, x, axes)
    # A summary holds its mean as one float, which is exact only to the spacing of the data.
    assert_allclose(got, wanted, rtol=1e-10 + np.spacing(abs(offset)))


@pytest.mark.parametrize("n", [2, 9, 257, 2049])
def test_known_parameters_may_differ_by_row(n):
    rng = np.random.default_rng(n)
    x, counts, known = REAL.rvs(n, random_state=rng), COUNT.rvs(n, random_state=rng), rng.uniform(1, 3, n)
    for weights in (None, some_weights(n)):
        assert_matches_reference("Normal", x, {"mu": LOCS}, weights, sigma=known)
        assert_matches_reference("Normal", x, {"sigma": SCALES}, weights, mu=known)
        assert_matches_reference("Cauchy", x, {"loc": LOCS}, weights, scale=known)
        assert_matches_reference("Poisson", counts, {"rate": SCALES}, weights, exposure=known)
        assert_matches_reference("Binomial", counts, {"p": PROBS}, weights, n=12 + np.arange(n) % 4)


def test_missing_rows_are_omitted_on_request():
    x = np.r_[np.nan, REAL.rvs(40, random_state=0), np.nan]
    for family, axes in [("Cauchy", PLACED), ("Normal", {"mu": LOCS, "sigma": SCALES})]:
        got = lk.grid(getattr(lk, family)(), x, axes, nan_policy="omit").loglik
        assert_close(got, reference.loglik(family, x[1:-1], axes))


LIFETIMES = [
    (lk.Normal(), {"mu": LOCS[2:], "sigma": SCALES[1:]}, lambda mu, sigma: (stats.norm, mu, sigma)),
    (lk.Cauchy(), {"loc": LOCS[2:], "scale": SCALES[1:]}, lambda loc, scale: (stats.cauchy, loc, scale)),
    (lk.Gamma(2.5), {"rate": SCALES[:2]}, lambda rate: (stats.gamma, 2.5, 0, 1 / rate)),
    (lk.Weibull(scale=3), {"shape": SHAPES[:2]}, lambda shape: (stats.weibull_min, shape, 0, 3)),
]


@pytest.mark.parametrize(("model", "axes", "twin"), LIFETIMES, ids=["Normal", "Cauchy", "Gamma", "Weibull"])
@pytest.mark.parametrize("is_censored", [False, True])
@pytest.mark.parametrize("truncation", ["none", "shared", "by_row"])
def test_censoring_truncation_and_weights_combine(model, axes, twin, is_censored, truncation):
    for n, is_weighted in [(4, False), (33, True), (257, False), (1025, True)]:
        x = np.random.default_rng(n).uniform(1, 4, n)
        kind = np.arange(n) % 4 * is_censored
        lower, upper = np.choose(kind, [x, x, -np.inf, x]), np.choose(kind, [x, np.inf, x, x + 0.5])
        low, high = {"none": (-np.inf, np.inf), "shared": (0.5, 5), "by_row": (x / 2, np.inf)}[truncation]

        def row_logs(x=x, kind=kind, lower=lower, upper=upper, low=low, high=high, **cell):
            family, *params = twin(**cell)
            mass = family.cdf(np.minimum(upper, high), *params) - family.cdf(np.maximum(lower, low), *params)
            kept = family.cdf(high, *params) - family.cdf(low, *params)
            return np.log(np.where(kind == 0, family.pdf(x, *params), mass) / kept)

        weights = some_weights(n) if is_weighted else None
        cut = model if truncation == "none" else lk.Truncated(model, low=low, high=high)
        got = lk.grid(cut, lk.Censored(lower, upper) if is_censored else x, axes, weights=weights).loglik
        assert_close(got, reference.tabulate(row_logs, axes, weights))


@pytest.mark.parametrize("n", [1, 9, 257, 2049])
def test_vector_axes(n):
    rng = np.random.default_rng(n)
    probs, roots = np.r_[rng.dirichlet([2, 2, 2], 4), [[0.5, 0.5, 0]]], rng.normal(size=(2, 3, 6))
    means, covs, points = rng.normal(size=(4, 3)), roots @ roots.swapaxes(1, 2), rng.normal(size=(n, 3))
    for weights in (None, some_weights(n)):
        labels, counts = rng.integers(3, size=n), rng.multinomial(7, probs[0], n)
        got = lk.grid(lk.Categorical(labels=[0, 1, 2]), labels, {"probs": probs}, weights=weights).loglik
        assert_close(got, reference.loglik("Categorical", labels, {"probs": probs}, weights))
        assert_matches_reference("Multinomial", counts, {"probs": probs}, weights, n=7)
        assert_matches_reference("Dirichlet", rng.dirichlet([1, 2, 3], n), {"alpha": 9 * probs[:4]}, weights)
        assert_matches_reference("MultivariateNormal", points, {"mean": means}, weights, cov=covs[0])
        assert_matches_reference("MultivariateNormal", points, {"cov": covs, "mean": means}, weights)


@pytest.mark.parametrize("n", [1, 9, 257, 2049])
def test_mixtures_with_a_tied_axis_and_an_axis_of_weights(n):
    x = REAL.rvs(n, random_state=n)
    model = lk.Mixture([lk.Normal(mu=-1), lk.Normal()], tied=["sigma"])
    axes = {"1.mu": LOCS, "weights": np.c_[PROBS, 1 - PROBS], "0.sigma": SCALES}

    def row_logs(**cell):
        with np.errstate(divide="ignore"):
            logs = np.log(cell["weights"])[:, None]
        return np.logaddexp(*logs + logpdf("Normal", x, mu=[[-1], [cell["1.mu"]]], sigma=cell["0.sigma"]))

    for weights in (None, some_weights(n)):
        assert_close(
            lk.grid(model, x, axes, weights=weights).loglik, reference.tabulate(row_logs, axes, weights)
        )


def test_a_huge_grid_is_refused_with_its_size():
    axis = np.linspace(1, 2, 100_000)
    with pytest.raises(lk.DataError, match=r"\(100000, 100000, 100000\).*1,000,000,000,000,000 values.* GB"):
        lk.grid(lk.StudentT(), [1.0, 2.0], {"df": axis, "loc": axis, "scale": axis})


@pytest.mark.parametrize(
    ("x", "axes", "message"),
    [
        ([1.0], {"shape": [1]}, "rate has no axis"),
        ([1.0], {"shape": [1], "rate": [1], "loc": [1]}, "'loc'"),
        ([1.0], {"shape": [1], "rate": []}, "rate.*one or more"),
        ([1.0], {"shape": [1], "rate": [[1, 2]]}, r"rate.*shape \(1, 2\)"),
        ([1.0], {"shape": [1], "rate": [1, -2]}, r"rate.*\[1\].*-2"),
        ([1.0], {"shape": [np.nan], "rate": [1]}, r"shape.*\[0\].*(nan|NaN)"),
        ([1.0], [[1], [1]], "axes"),
        ([], {"shape": [1], "rate": [1]}, "x.*(no rows|empty)"),
        ([1.0, np.nan], {"shape": [1], "rate": [1]}, r"x\[1\]"),
        ([1.0, -3.0], {"shape": [1], "rate": [1]}, r"x\[1\].*-3"),
    ],
)
def test_bad_input_is_named(x, axes, message):
    with pytest.raises(lk.DataError, match=message):
        lk.grid(lk.Gamma(), x, axes)


FLIPS, COUNTS, POINTS = [1] * 7 + [0] * 3, [3, 5, 2, 4, 6], [0.4, -0.3, 1.1, -0.2, 0.6]
#: The model, its data, the parameter, a range that holds its mass, and its exact prior and posterior.
CONJUGATE = [
    (lk.Bernoulli(lk.Beta(2, 3)), FLIPS, "p", (1e-3, 0.9999), stats.beta(2, 3), stats.beta(9, 6)),
    (lk.Poisson(lk.Gamma(2, rate=1)), COUNTS, "rate", (0.1, 14), stats.gamma(2), stats.gamma(22, 0, 1 / 6)),
    (lk.Normal(lk.Normal(0, 1), 1), POINTS, "mu", (-3, 4), stats.norm(), stats.norm(1.6 / 6, 6**-0.5)),
    (
        lk.Normal(0, var=lk.InverseGamma(9, scale=4)),
        POINTS,
        "var",
        (0.02, 9),
        stats.invgamma(9, 0, 4),
        stats.invgamma(11.5, 0, 4.93),
    ),
]


@pytest.mark.parametrize(
    ("model", "x", "name", "ends", "prior", "posterior"), CONJUGATE, ids=["p", "rate", "mu", "var"]
)
@pytest.mark.parametrize("spacing", ["even", "uneven", "shuffled", "automatic"])
def test_posteriors_match_their_closed_forms(model, x, name, ends, prior, posterior, spacing):
    steps = np.linspace(0, 1, 4001) ** (1 if spacing == "even" else 2.5)
    values = np.interp(
        np.random.default_rng(0).permutation(steps) if spacing == "shuffled" else steps, (0, 1), ends
    )
    g = lk.grid(model, x, None if spacing == "automatic" else {name: values})
    values = g.axes[name]
    assert_close(g.logprior, prior.logpdf(values))
    assert_close(g.logpost, g.loglik + g.logprior)
    assert g.posterior.sum() == pytest.approx(1, abs=1e-12)
    assert g.map[name] == values[np.argmax(posterior.logpdf(values))]
    assert g.mean[name] == pytest.approx(posterior.mean(), abs=1e-4)
    assert g.interval(name, 0.9) == pytest.approx(posterior.interval(0.9), abs=1e-3)
    # Bayes's rule gives the evidence at any value of the parameter.
    at = posterior.mean()
    loglik = logpdf(
        type(model).__name__, x, **{"mu": {"sigma": 1}, "var": {"mu": 0}}.get(name, {}), **{name: at}
    )
    assert g.log_evidence == pytest.approx(loglik.sum() + prior.logpdf(at) - posterior.logpdf(at), abs=1e-4)


@pytest.mark.parametrize(
    "axes",
    [{"sigma": np.geomspace(0.5, 8, 300), "mu": np.linspace(-5, 5, 401)}, None],
    ids=["given", "automatic"],
)
def test_flat_priors_give_a_normal_its_student_and_inverse_gamma_marginals(axes):
    x = stats.norm.rvs(0, 2, 25, random_state=0)
    scatter, g = 25 * x.var(), lk.grid(lk.Normal(), x, axes)
    mu, var = stats.t(23, x.mean(), np.sqrt(scatter / 25 / 23)), stats.invgamma(23 / 2, 0, scatter / 2)
    assert g.mean == pytest.approx({"mu": x.mean(), "sigma": var.expect(np.sqrt)}, abs=1e-3)
    assert g.interval("mu", 0.95) == pytest.approx(mu.interval(0.95), abs=3e-3)
    assert g.interval("sigma", 0.95) == pytest.approx(np.sqrt(var.interval(0.95)), abs=3e-3)
    assert_allclose(g.marginal("mu"), mu.pdf(g.axes["mu"]) * np.gradient(g.axes["mu"]), atol=1e-5)
    with pytest.raises(lk.DataError, match="prior on every axis"):
        _ = g.log_evidence


@pytest.mark.parametrize(
    ("model", "x", "name", "posterior"),
    [
        (lk.Bernoulli(lk.Beta(1, 1)), [1, 1, 1], "p", stats.beta(4, 1)),
        (lk.Bernoulli(lk.Beta(0.5, 0.5)), [1, 1, 1], "p", stats.beta(3.5, 0.5)),
        (lk.Poisson(lk.Gamma(1, rate=1)), [0, 0, 0], "rate", stats.gamma(1, 0, 1 / 4)),
        (lk.Poisson(lk.Gamma(0.5, rate=1)), [0, 0, 0], "rate", stats.gamma(0.5, 0, 1 / 4)),
    ],
    ids=["p-finite", "p-infinite", "rate-finite", "rate-infinite"],
)
def test_automatic_axes_hold_a_posterior_that_peaks_on_an_edge(model, x, name, posterior):
    assert lk.grid(model, x).mean[name] == pytest.approx(posterior.mean(), abs=0.05 * posterior.std())


LIGHT_TAILS, EVEN_COUNTS = stats.norm.ppf((np.arange(40) + 0.5) / 40), np.array([2, 3, 3, 3, 4, 3, 2, 4])


@pytest.mark.parametrize(
    ("model", "x"),
    [
        (lk.StudentT(), LIGHT_TAILS),
        (lk.StudentT(), stats.t(6).ppf((np.arange(40) + 0.5) / 40)),
        (lk.NegativeBinomial(), EVEN_COUNTS),
    ],
    ids=["df at inf", "df short of inf", "size at inf"],
)
def test_an_improper_posterior_is_refused(model, x):
    g = lk.grid(model, x)
    assert g.loglik.max() == pytest.approx(lk.fit(model, x).loglik, abs=0.2)
    for ask in (lambda: g.mean, lambda: g.posterior, lambda: g.interval(next(iter(g.axes)))):
        with pytest.raises(lk.NoEstimateError, match="improper"):
            ask()
    assert "improper" in g.summary()


@pytest.mark.parametrize(
    ("prior", "peer"),
    [
        (lk.Gamma(2, rate=0.1), stats.gamma(2, scale=10)),
        (lk.LogNormal(2, 2), stats.lognorm(2, scale=np.exp(2))),
        (lk.InverseGamma(1.2, scale=5), stats.invgamma(1.2, scale=5)),
        (lk.InverseGamma(0.3, scale=5), stats.invgamma(0.3, scale=5)),
        (lk.Cauchy(0, 10), stats.halfcauchy(0, 10)),
    ],
    ids=lambda value: repr(value) if isinstance(value, lk.Model) else "",
)
def test_an_automatic_axis_takes_in_the_tail_of_a_prior_on_df(prior, peer):
    logs = np.linspace(-4, 120, 20001)
    df = np.exp(logs)
    likelihood = np.exp(stats.t.logpdf(LIGHT_TAILS, np.minimum(df, 1e7)[:, None]).sum(axis=1))
    masses = likelihood * peer.pdf(df) * df * (logs[1] - logs[0])
    g = lk.grid(lk.StudentT(prior, 0, 1), LIGHT_TAILS)
    mean = np.average(df, weights=masses) if np.isfinite(peer.mean()) else np.inf
    assert g.mean["df"] == pytest.approx(mean, rel=2e-3)
    assert g.log_evidence == pytest.approx(np.log(masses.sum()), abs=2e-3)
    ends = np.interp([0.001, 0.999], (np.cumsum(masses) - masses / 2) / masses.sum(), df)
    assert g.interval("df", 0.998) == pytest.approx(ends, rel=0.02)


@pytest.mark.parametrize(
    "axis", [[-1.7, 1.7], [-1.7, -1.6, 1.7], [1.5, 1.6, 1.79], [-1.79, 0, 1.79]], ids=str
)
def test_cells_near_the_largest_float(axis):
    unit = 2.0**1023 / 0.9
    top = np.finfo(float).max / unit
    g = lk.grid(lk.Cauchy(scale=1e300), [0.0], {"loc": np.array(axis) * unit})
    inner = np.convolve(axis, [0.5, 0.5], "valid")
    edges = np.clip([2 * axis[0] - inner[0], *inner, 2 * axis[-1] - inner[-1]], -top, top)
    masses = np.diff(edges) / (np.square(axis) + (1e300 / unit) ** 2)
    masses /= masses.sum()
    assert g.posterior == pytest.approx(masses, rel=1e-9)
    wanted = np.interp([0.025, 0.975], np.r_[0, np.cumsum(masses)], edges)
    assert np.divide(g.interval("loc"), unit) == pytest.approx(wanted, rel=1e-9)


@pytest.mark.parametrize("model", [lk.Exponential(scale=...), lk.Uniform(low=0)], ids=repr)
def test_a_moment_that_a_flat_prior_leaves_infinite_is_refused(model):
    # Both posteriors fall as the parameter to the power −n: improper for one row, with no mean for two.
    with pytest.raises(lk.NoEstimateError, match="improper"):
        _ = lk.grid(model, [3]).posterior
    g = lk.grid(model, [3, 1])
    with pytest.raises(lk.NoEstimateError, match="no mean"):
        _ = g.mean
    exact = stats.pareto(1, scale=3) if isinstance(model, lk.Uniform) else stats.invgamma(1, scale=4)
    assert g.interval(next(iter(g.axes)), 0.5) == pytest.approx(exact.interval(0.5), rel=0.01)
    assert "97.5%" in g.summary()


def test_automatic_axes_hold_both_modes():
    x, model = [-10.2, -10, 10, 10.1], lk.Cauchy(scale=1)
    values = np.linspace(-30, 30, 6001)
    density = np.exp(logpdf("Cauchy", x, loc=values[:, None], scale=1).sum(axis=1))
    assert lk.grid(model, x).mean["loc"] == pytest.approx(np.average(values, weights=density), abs=0.05)


def test_repeated_candidates_share_their_mass():
    assert_close(lk.grid(lk.Bernoulli(), [1, 0], {"p": [0.5, 0.5]}).posterior, [0.5, 0.5])


def test_the_best_cells_for_coin_flips():
    g = lk.grid(lk.Bernoulli(lk.Beta(4, 8)), FLIPS, {"p": np.linspace(0.001, 0.999, 999)})
    assert (g.mle["p"], g.map["p"]) == pytest.approx((0.7, 0.5))


@pytest.mark.parametrize("axes", [{"p": [0.1, 0.5, 0.55]}, None], ids=["given", "automatic"])
def test_cell_widths_do_not_count_under_a_discrete_prior(axes):
    candidates, prior = np.array([0.1, 0.5, 0.55]), np.array([0.2, 0.7, 0.1])
    g = lk.grid(lk.Bernoulli(lk.Categorical(prior, labels=candidates)), FLIPS, axes)
    joint = prior * candidates**7 * (1 - candidates) ** 3
    assert_close(g.posterior, joint / joint.sum())
    assert g.log_evidence == pytest.approx(np.log(joint.sum()))
    assert (g.mle, g.map, g.interval("p", 0.9)) == ({"p": 0.55}, {"p": 0.5}, (0.5, 0.55))


def test_cell_widths_do_not_count_for_a_vector():
    probs = np.array([[0.2, 0.3, 0.5], [0.21, 0.3, 0.49], [0.7, 0.2, 0.1]])
    g = lk.grid(lk.Categorical(lk.Dirichlet([2, 3, 4]), labels=list("abc")), list("aabc"), {"probs": probs})
    joint = np.prod(probs ** [3, 3, 4], axis=1)
    assert_close(g.logprior, stats.dirichlet([2, 3, 4]).logpdf(probs.T))
    assert_close(g.posterior, joint / joint.sum())
    assert_close(g.mean["probs"], joint @ probs / joint.sum())
    assert_close(g.mle["probs"], probs[2])


@pytest.mark.parametrize(
    ("family", "x", "name", "known", "high"),
    [("Normal", POINTS, "sigma", {"mu": 0}, 7), ("Bernoulli", [1, 1, 1], "p", {}, 1)],
)
def test_a_prior_is_cut_to_the_range_of_its_parameter(family, x, name, known, high):
    values, cut = np.linspace(1e-6, high, 2001), stats.truncnorm(0, 1 if name == "p" else np.inf)
    g = lk.grid(getattr(lk, family)(**known, **{name: lk.Normal(0, 1)}), x, {name: values})
    evidence = cut.expect(lambda value: np.exp(logpdf(family, x, **known, **{name: value}).sum()))
    assert_close(g.logprior, cut.logpdf(values))
    assert g.log_evidence == pytest.approx(np.log(evidence), abs=1e-5)


def test_a_grid_with_no_possible_cell_has_no_estimate():
    with pytest.raises(lk.NoEstimateError, match="impossible"):
        _ = lk.grid(lk.Uniform(low=0), [1, 5], {"high": [2, 3]}).mle
