"""What must hold for a fit of any family: invariances, and optimality against independent searches."""

import itertools
import warnings

import numpy as np
import pytest
from hypothesis import given, reject
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

import likeliest as lk
from families import FAMILIES, PRIMARY, each

seeds = st.integers(0, 2**32 - 1)
sizes = st.integers(12, 150)


def fit_or_reject(family, x, **options):
    """Small samples of these families may have no estimate. Any other failure is a fault."""
    try:
        return lk.fit(family.model(), x, **options)
    except lk.NoEstimateError:
        if family.kind in (lk.GEV, lk.GeneralizedPareto, lk.BetaBinomial):
            reject()
        raise


def assert_same_fit(fit, other, convert=lambda name, value: value, stretch=lambda name: 1.0, slack=1e-5):
    """Estimates agree to ``slack`` of a standard error, after the first is converted."""
    assert other.status == fit.status
    for name in fit.names:
        expected, error = convert(name, fit.params[name]), fit.stderr[name] * stretch(name)
        assert other.params[name] == pytest.approx(expected, rel=1e-12, abs=slack * np.nan_to_num(error)), (
            name
        )
        assert_allclose(other.stderr[name], error, rtol=100 * slack, err_msg=name)


@each(FAMILIES, lambda family: family.has_units)
@given(n=sizes, seed=seeds, exponent=st.sampled_from([-150, -60, -8, 3, 9, 70, 150]))
def test_units_scale_the_estimate(family, n, seed, exponent):
    x, unit, parameters = family.draw(n, seed), 10.0**exponent, family.parameters
    fit = fit_or_reject(family, x)
    scaled = lk.fit(family.model(), x * unit)
    assert_same_fit(
        fit,
        scaled,
        lambda name, value: parameters[name].converted(value, unit, 0),
        lambda name: unit ** parameters[name].power,
    )
    assert scaled.loglik + n * np.log(unit) == pytest.approx(fit.loglik, abs=1e-7)


@each(FAMILIES, lambda family: family.has_offset)
@given(n=sizes, seed=seeds, offset=st.sampled_from([-1e9, -300.0, 2000.0, 1e6, 1.7e9]))
def test_an_offset_moves_only_the_location(family, n, seed, offset):
    x = (family.draw(n, seed) + offset) - offset
    fit = fit_or_reject(family, x)
    moved = lk.fit(family.model(), x + offset)
    assert_same_fit(fit, moved, lambda name, value: family.parameters[name].converted(value, 1, offset))
    assert moved.loglik == pytest.approx(fit.loglik, abs=1e-6)


@given(n=sizes, seed=seeds, angle=st.floats(-20, 20))
def test_turning_the_angles_turns_the_mean_direction(n, seed, angle):
    x = np.random.default_rng(seed).vonmises(0.5, 2, n)
    fit, turned = lk.fit(lk.VonMises(), x), lk.fit(lk.VonMises(), (x + angle) % (2 * np.pi))
    assert np.exp(1j * turned.params["mu"]) == pytest.approx(np.exp(1j * (fit.params["mu"] + angle)))
    assert turned.params["kappa"] == pytest.approx(fit.params["kappa"])


@each(FAMILIES)
@given(n=sizes, seed=seeds)
def test_whole_weights_equal_repeated_rows(family, n, seed):
    x, weights = family.draw(2 * n, seed), np.random.default_rng(seed + 1).integers(0, 4, 2 * n)
    repeated = fit_or_reject(family, np.repeat(x, weights))
    weighted = lk.fit(family.model(), x, weights=weights)
    assert_same_fit(repeated, weighted)
    assert (weighted.n, weighted.loglik, weighted.bic) == pytest.approx(
        (repeated.n, repeated.loglik, repeated.bic)
    )


@each(FAMILIES)
@pytest.mark.parametrize("stray", [-1e300, 0.0, 0.5, 1e300])
def test_a_zero_weight_hides_even_an_impossible_row(family, stray):
    x = family.draw(60)
    padded = lk.fit(family.model(), [stray, *x, stray], weights=[0, *[1] * 60, 0])
    assert_same_fit(lk.fit(family.model(), x), padded)


@each(FAMILIES)
@pytest.mark.parametrize("weight", [1e-12, 0.01, 1e12])
def test_a_common_weight_changes_only_the_errors(family, weight):
    x = family.draw(61)
    weighted = lk.fit(family.model(), x, weights=np.full(61, weight))
    fit = lk.fit(family.model(), x)
    assert family.estimates(weighted) == pytest.approx(family.estimates(fit), rel=1e-5)
    errors = [[each.stderr[name] for name in fit.names] for each in (weighted, fit)]
    assert_allclose(np.multiply(errors[0], np.sqrt(weight)), errors[1], rtol=1e-4)


@each(FAMILIES)
@given(n=sizes, seed=seeds)
def test_row_order_does_not_matter(family, n, seed):
    x = family.draw(n, seed)
    fit = fit_or_reject(family, x)
    assert_same_fit(fit, lk.fit(family.model(), np.sort(x)[::-1]))


@each(FAMILIES)
@given(n=sizes, seed=seeds, reach=st.sampled_from([1e-3, 0.03, 0.3]))
def test_no_nearby_grid_cell_is_better(family, n, seed, reach):
    x = family.draw(n, seed)
    fit = fit_or_reject(family, x)
    axes = []
    for name, parameter in family.parameters.items():
        # A parameter on an edge is compared with values just inside it.
        centre = np.clip(fit.params[name], parameter.low + 1e-6, min(parameter.high - 1e-6, 1e4))
        axis = parameter.from_line(parameter.to_line(centre) + reach * np.linspace(-1, 1, 7))
        # The likelihood has no upper limit where xi is below -1.
        axes.append(np.maximum(axis, -1) if name == "xi" else axis)
    cells = {name: axis.reshape(-1, 1) for name, axis in zip(family.parameters, np.meshgrid(*axes))}
    assert family.loglik(cells, x).max() <= fit.loglik + 1e-7


SUBSETS = [
    (family, known)
    for family in FAMILIES
    for count in range(1, len(family.parameters))
    for known in itertools.combinations(family.parameters, count)
]


@pytest.mark.parametrize(("family", "known"), SUBSETS, ids=repr)
@pytest.mark.parametrize("by_row", [False, True])
def test_any_subset_may_be_known(family, known, by_row):
    spread = np.random.default_rng(5).uniform(0.7, 1.3, 101) if by_row else 1.0
    values = {name: family.truth[name] * spread for name in known}
    x, free = family.draw(101, **values), [name for name in family.parameters if name not in known]
    fit = lk.fit(family.model(**values), x)
    best, height = family.maximise(lambda others: family.loglik(values | others, x), free)
    assert fit.names == free
    assert {name: fit.params[name] for name in free} == pytest.approx(best, rel=1e-3, abs=1e-4)
    assert fit.loglik == pytest.approx(height, abs=1e-4)
    assert fit.loglik >= height - 1e-8
    assert fit.dist.loglik(x) == pytest.approx(fit.loglik)
    for name in known:
        assert_allclose(fit.params[name], values[name], rtol=0)


@each(FAMILIES, lambda family: family.given)
def test_trials_and_exposures_may_differ_by_row(family):
    given = {name: np.random.default_rng(5).integers(1, 40, 101) for name in family.given}
    x = family.draw(101, **given)
    best, height = family.maximise(lambda values: family.loglik(given | values, x))
    fit = lk.fit(family.model(**given), x)
    assert family.estimates(fit) == pytest.approx(best, rel=1e-4)
    assert fit.loglik == pytest.approx(height, abs=1e-7)


@each(FAMILIES)
def test_with_every_parameter_known_a_fit_only_scores(family):
    x = family.draw(30)
    fit = lk.fit(family.dist(), x)
    assert (fit.names, fit.dist) == ([], family.dist())
    assert fit.loglik == pytest.approx(family.loglik({}, x))


@each(PRIMARY, lambda family: not family.rough)
def test_a_large_sorted_sample_reaches_the_optimum_of_all_its_rows(family):
    x = np.sort(family.draw(40_000))
    points, counts = np.unique(x, return_counts=True)
    best, height = family.maximise(lambda values: family.loglik(values, points, weights=counts))
    fit = lk.fit(family.model(), x)
    assert fit.loglik == pytest.approx(height, abs=1e-5)
    for name, value in best.items():
        assert fit.params[name] == pytest.approx(value, abs=0.005 * fit.stderr[name])


@pytest.mark.parametrize("n", [40_000, 40_001])
def test_large_samples_of_families_with_corners(n):
    x = stats.pareto.rvs(3, size=n, random_state=0)
    median = np.median(x)
    assert lk.fit(lk.Laplace(), x).params == pytest.approx(
        {"loc": median, "scale": np.abs(x - median).mean()}
    )
    assert lk.fit(lk.Uniform(), x).params == {"low": x.min(), "high": x.max()}
    pareto = {"shape": 1 / np.log(x / x.min()).mean(), "scale": x.min()}
    assert lk.fit(lk.Pareto(), x).params == pytest.approx(pareto, rel=1e-10)


@each(PRIMARY, lambda family: family.kind in (lk.GEV, lk.GeneralizedPareto))
def test_a_large_sample_with_a_short_tail_keeps_every_row_in_the_support(family):
    x = family.draw(40_000, xi=-0.4)
    fit = lk.fit(family.model(), x)
    estimates = family.estimates(fit)
    assert fit.loglik == pytest.approx(family.loglik(estimates, x))
    for name, step in itertools.product(estimates, [-0.02, 0.02]):
        assert family.loglik(estimates | {name: estimates[name] + step * fit.stderr[name]}, x) < fit.loglik


@each(PRIMARY, lambda family: not family.rough)
def test_a_few_heavy_rows_among_many_light_ones_decide_the_fit(family):
    x, weights = family.draw(40_000), np.zeros(40_000)
    weights[7::401] = 1
    assert_same_fit(lk.fit(family.model(), x[7::401]), lk.fit(family.model(), x, weights=weights + 1e-15))


@pytest.mark.parametrize(
    ("model", "peer", "shapes", "fixed"),
    [
        (lk.Cauchy(), stats.cauchy, (), {}),
        (lk.Logistic(), stats.logistic, (), {}),
        (lk.Gumbel(), stats.gumbel_r, (), {}),
        (lk.StudentT(), stats.t, (1.5,), {}),
        (lk.StudentT(), stats.t, (12,), {}),
        (lk.GEV(), stats.genextreme, (-0.8,), {}),
        (lk.GEV(), stats.genextreme, (0.3,), {}),
        (lk.GeneralizedPareto(), stats.genpareto, (1.5,), {"floc": 0}),
        (lk.GeneralizedPareto(), stats.genpareto, (-0.3,), {"floc": 0}),
        (lk.Gamma(), stats.gamma, (0.03,), {"floc": 0}),
        (lk.Gamma(), stats.gamma, (5000,), {"floc": 0}),
        (lk.InverseGamma(), stats.invgamma, (0.4,), {"floc": 0}),
        (lk.Weibull(), stats.weibull_min, (0.15,), {"floc": 0}),
        (lk.Weibull(), stats.weibull_min, (80,), {"floc": 0}),
        (lk.Beta(), stats.beta, (0.2, 0.4), {"floc": 0, "fscale": 1}),
        (lk.Beta(), stats.beta, (3, 4000), {"floc": 0, "fscale": 1}),
        (lk.VonMises(), stats.vonmises, (0.3,), {"fscale": 1}),
        (lk.VonMises(), stats.vonmises, (900,), {"fscale": 1}),
    ],
    ids=lambda value: getattr(value, "name", repr(value)),
)
@pytest.mark.parametrize("n", [40, 300])
def test_never_below_scipy_started_at_the_truth(model, peer, shapes, fixed, n):
    x = peer.rvs(*shapes, size=n, random_state=n)
    with warnings.catch_warnings(action="ignore"):
        height = peer.logpdf(x, *peer.fit(x, *shapes, **fixed)).sum()
    assert lk.fit(model, x).loglik >= height - 1e-7 * max(abs(height), 1)


def test_gev_on_data_in_the_thousands():
    x = [8200, 9100, 9900, 10400, 11000, 11800, 12500, 13300, 14600, 16100, 18400, 23500]
    fit = lk.fit(lk.GEV(), x)
    assert fit.params == pytest.approx({"loc": 11051.6, "scale": 2659.8, "xi": 0.2210}, rel=3e-4)
    assert fit.loglik == pytest.approx(-115.1004, abs=1e-4)


@each(PRIMARY)
def test_a_matrix_is_refused_and_a_column_accepted(family):
    x = family.draw(60)
    assert lk.fit(family.model(), x[:, None]).params == lk.fit(family.model(), x).params
    with pytest.raises(lk.DataError, match=r"(?s)(?=.*fit_groups)(?=.*Independent)"):
        lk.fit(family.model(), x.reshape(30, 2))
