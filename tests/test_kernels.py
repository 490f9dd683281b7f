"""Every family's log-density kernel agrees with the NumPy reference on every instruction set."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import likeliest as lk
from reference import LENGTHS, LONG
from reference import densities as reference

pytestmark = pytest.mark.usefixtures("simd")

REAL, POSITIVE, SHAPE, UNIT, XI = (-5, 5), (0.05, 20), (0.1, 60), (0.001, 0.999), (-0.8, 1.5)
LINE, HALF_LINE, COUNTS, TRIALS = (-12, 12), (-1, 30), range(-1, 60), range(1, 70)
#: A family, the range of x (which strays outside its support), and the range of each parameter.
CASES = [
    ("Normal", LINE, {"mu": REAL, "sigma": POSITIVE}),
    ("Normal", LINE, {"mu": REAL, "var": POSITIVE}),
    ("Laplace", LINE, {"loc": REAL, "scale": POSITIVE}),
    ("Cauchy", LINE, {"loc": REAL, "scale": POSITIVE}),
    ("Logistic", LINE, {"loc": REAL, "scale": POSITIVE}),
    ("StudentT", LINE, {"df": SHAPE, "loc": REAL, "scale": POSITIVE}),
    ("Gumbel", LINE, {"loc": REAL, "scale": POSITIVE}),
    ("GEV", LINE, {"loc": REAL, "scale": POSITIVE, "xi": XI}),
    ("Uniform", LINE, {"low": (-9, -1), "high": (0, 9)}),
    ("VonMises", LINE, {"mu": (-3, 3), "kappa": (0, 900)}),
    ("Exponential", HALF_LINE, {"rate": POSITIVE}),
    ("Exponential", HALF_LINE, {"scale": POSITIVE}),
    ("Gamma", HALF_LINE, {"shape": SHAPE, "rate": POSITIVE}),
    ("Gamma", HALF_LINE, {"shape": SHAPE, "scale": POSITIVE}),
    ("Gamma", HALF_LINE, {"shape": SHAPE, "mean": POSITIVE}),
    ("InverseGamma", HALF_LINE, {"shape": SHAPE, "scale": POSITIVE}),
    ("LogNormal", HALF_LINE, {"mu": REAL, "sigma": POSITIVE}),
    ("Weibull", HALF_LINE, {"shape": POSITIVE, "scale": POSITIVE}),
    ("Rayleigh", HALF_LINE, {"scale": POSITIVE}),
    ("Pareto", HALF_LINE, {"shape": SHAPE, "scale": POSITIVE}),
    ("GeneralizedPareto", HALF_LINE, {"scale": POSITIVE, "xi": XI}),
    ("Beta", (-0.1, 1.1), {"a": SHAPE, "b": SHAPE}),
    ("Bernoulli", range(-1, 3), {"p": UNIT}),
    ("Binomial", COUNTS, {"n": TRIALS, "p": UNIT}),
    ("BetaBinomial", COUNTS, {"n": TRIALS, "a": SHAPE, "b": SHAPE}),
    ("Geometric", COUNTS, {"p": UNIT}),
    ("Poisson", COUNTS, {"rate": SHAPE}),
    ("Poisson", COUNTS, {"rate": SHAPE, "exposure": POSITIVE}),
    ("NegativeBinomial", COUNTS, {"mean": SHAPE, "size": SHAPE}),
    ("NegativeBinomial", COUNTS, {"mean": SHAPE, "size": SHAPE, "exposure": POSITIVE}),
    ("Constant", range(3), {"value": range(3)}),
]
#: The power of the data's unit in which each parameter is measured.
POWERS = {"mu": 1, "loc": 1, "sigma": 1, "scale": 1, "low": 1, "high": 1, "mean": 1, "rate": -1}
HAS_UNITS = [
    (family, support, ranges)
    for family, support, ranges in CASES
    if support in (LINE, HALF_LINE) and family not in ("VonMises", "LogNormal") and "var" not in ranges
]


def each(cases):
    names = ["-".join([family, *ranges]) for family, _, ranges in cases]
    return pytest.mark.parametrize(("family", "support", "ranges"), cases, ids=names)


def draw(rng, span, size=None):
    return 1.0 * rng.choice(span, size) if isinstance(span, range) else rng.uniform(*span, size)


def draw_params(rng, ranges, size=None):
    return {name: draw(rng, span, size) for name, span in ranges.items()}


def assert_matches_reference(family, x, params):
    got, wanted = getattr(lk, family)(**params).logpdf(x), reference.logpdf(family, x, **params)
    assert got.shape == wanted.shape
    assert_allclose(got, wanted, rtol=1e-10, atol=1e-11)


@each(CASES)
def test_shared_parameters_at_every_length(family, support, ranges):
    rng = np.random.default_rng(0)
    for n in (*LENGTHS, LONG):
        assert_matches_reference(family, draw(rng, support, n), draw_params(rng, ranges))


@each(CASES)
@given(n=st.sampled_from(LENGTHS[1:]), seed=st.integers(0, 999), per_row=st.integers(1, 7))
def test_any_subset_of_parameters_may_differ_by_row(family, support, ranges, n, seed, per_row):
    rng = np.random.default_rng(seed)
    params = {
        name: draw(rng, span, n if per_row >> i & 1 else None)
        for i, (name, span) in enumerate(ranges.items())
    }
    assert_matches_reference(family, draw(rng, support, n), params)


@each(CASES)
def test_layouts_dtypes_and_broadcasting(family, support, ranges):
    rng = np.random.default_rng(1)
    x = draw(rng, support, (9, 35))
    for view in (x.T, x[::-1, ::2], x.astype(np.float32), x.astype(np.int64) | 1, x[:, :1], x[0, 0]):
        assert_matches_reference(family, view, draw_params(rng, ranges))
    for view, shape in [(x, 35), (x, (9, 1)), (x[:, :1], 33), (x[0, 0], (3, 11))]:
        assert_matches_reference(family, view, draw_params(rng, ranges, shape))


@each(HAS_UNITS)
def test_extreme_units_only_shift_the_log_density(family, support, ranges):
    rng = np.random.default_rng(2)
    for unit in (2.0**-990, 2.0**-520, 2.0**520, 2.0**990):
        for size in (None, 33):
            x, params = draw(rng, support, 33), draw_params(rng, ranges, size)
            scaled = {name: value * unit ** POWERS.get(name, 0) for name, value in params.items()}
            wanted = reference.logpdf(family, x, **params) - np.log(unit)
            assert_allclose(getattr(lk, family)(**scaled).logpdf(x * unit), wanted, rtol=1e-10, atol=1e-9)


@each([case for case in CASES if case[1] in (LINE, HALF_LINE) and case[0] != "VonMises"])
def test_far_tails(family, support, ranges):
    magnitudes = 10.0 ** np.arange(-300, 301, 20)
    params = {name: low + 0.6 * (high - low) for name, (low, high) in ranges.items()}
    assert_matches_reference(family, np.r_[magnitudes, -magnitudes], params)


@each(CASES)
def test_nan_and_infinity_stay_in_their_own_rows(family, support, ranges):
    rng = np.random.default_rng(3)
    x, params = draw(rng, support, 33), draw_params(rng, ranges)
    wanted = reference.logpdf(family, x, **params)
    x[[0, 32]] = wanted[[0, 32]] = np.nan
    if family != "VonMises":
        x[[7, 9]], wanted[[7, 9]] = (np.inf, -np.inf), -np.inf
    assert_allclose(getattr(lk, family)(**params).logpdf(x), wanted, rtol=1e-10, atol=1e-11)


@pytest.mark.parametrize(
    ("family", "x", "params"),
    [
        ("StudentT", [-3, 0, 40], {"df": [[np.inf], [4]], "loc": 1, "scale": 2}),
        ("GEV", [-3, 0, 40], {"loc": 1, "scale": 2, "xi": [[0], [1e-12], [-1e-200]]}),
        ("GeneralizedPareto", [0, 1, 40], {"scale": 2, "xi": [[0], [1e-12], [-1e-200]]}),
        ("Uniform", [1, 3], {"low": 1, "high": 3}),
        ("VonMises", [0, 1e-4, 3], {"mu": 0, "kappa": [[0], [1e-9], [1e9]]}),
        ("Exponential", [0], {"rate": 2}),
        ("Gamma", [0], {"shape": [0.5, 1, 2], "rate": 3}),
        ("Weibull", [0], {"shape": [0.5, 1, 2], "scale": 3}),
        ("InverseGamma", [0], {"shape": 2, "scale": 3}),
        ("LogNormal", [0, 5e-324], {"mu": 0, "sigma": 3}),
        ("Pareto", [3], {"shape": 2, "scale": 3}),
        ("Beta", [0, 1e-300, 1 - 1e-16, 1], {"a": [[0.5], [1], [2]], "b": [[2], [1], [0.5]]}),
        ("Bernoulli", [0, 0.5, 1], {"p": [[0], [1e-300], [1]]}),
        ("Binomial", [0, 2, 2.5, 5], {"n": 5, "p": [[0], [1e-300], [1]]}),
        ("Geometric", [1, 1.5, 2, 1e15], {"p": [[1e-300], [1]]}),
        ("Poisson", [0, 0.5, 3, 1e15], {"rate": [[0], [1e-300], [1e300]]}),
        ("NegativeBinomial", [0, 0.5, 3], {"mean": [[0], [4], [4]], "size": [[2], [np.inf], [1e-3]]}),
    ],
)
def test_edges_of_the_support_and_of_the_parameters(family, x, params):
    assert_matches_reference(family, x, params)


@pytest.mark.parametrize("d", [2, 3, 4, 5, 9, 17])
@pytest.mark.parametrize("family", ["Categorical", "Multinomial", "Dirichlet", "MultivariateNormal"])
def test_families_with_vector_parameters_at_every_length(family, d):
    rng = np.random.default_rng(d)
    probs, root = rng.dirichlet(np.full(d, 3)), rng.normal(size=(d, 2 * d))
    for n in LENGTHS:
        x, params = {
            "Categorical": (rng.integers(d, size=n), {"probs": probs}),
            "Multinomial": (rng.multinomial(30, probs, n), {"n": 30, "probs": probs}),
            "Dirichlet": (rng.dirichlet(np.ones(d), n), {"alpha": 9 * probs}),
            "MultivariateNormal": (rng.normal(size=(n, d)), {"mean": probs, "cov": root @ root.T}),
        }[family]
        assert_matches_reference(family, x, params)
        assert_matches_reference(family, np.asfortranarray(x)[::-1], params)
