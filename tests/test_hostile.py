"""Hostile numbers and shapes: every call gives a sound answer or an ``lk.Error``, and no warning."""

import contextlib
import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import likeliest as lk
from families import FAMILIES, PRIMARY, each

inf, nan = np.inf, np.nan
MAGNITUDES = [
    5e-324,
    1e-310,
    1e-300,
    1e-150,
    1e-17,
    1e-3,
    0.5,
    1 - 2**-53,
    1,
    3,
    1e9,
    2**53,
    1e19,
    1e150,
    1e300,
]
numbers = st.sampled_from([0.0, -0.0, *MAGNITUDES, -1, -1e-300, -1e300, 1.7e308, inf, -inf, nan])
scales = numbers.filter(lambda value: not 0 < value < 1e-308)
shapes = st.sampled_from([0.0, -0.0, -1, 1e-17, 1e-3, 0.5, 1 - 2**-53, 1, 3, 1e9, 1e19, inf, nan])
seeds, families = st.integers(0, 999), st.sampled_from(FAMILIES)
sizes = st.sampled_from([12, 40, 5, 3, 2, 1, 0])
options = st.fixed_dictionaries({}, optional={"nan_policy": st.just("omit"), "regularize": st.just(True)})
SHARES = np.array([0, 5e-324, 1e-300, 1e-17, 0.01, 0.5, 0.9, 1 - 2**-53, 1])


@st.composite
def spoiled(draw, x):
    """``x`` in other units, tied or with hostile cells, and perhaps strided."""
    x, kind = np.array(x, float), draw(st.sampled_from(["cells", "none", "unit", "offset", "ties"]))
    with np.errstate(all="ignore"):
        if kind == "unit":
            x *= draw(st.sampled_from(MAGNITUDES))
        elif kind == "offset":
            x += draw(st.sampled_from(MAGNITUDES))
        elif kind == "ties":
            x[draw(st.integers(0, 2)) :] = x[:1]
        elif kind == "cells" and x.size:
            for at, value in draw(st.lists(st.tuples(seeds, numbers), min_size=1, max_size=3)):
                x.flat[at % x.size] = value
    return np.repeat(x[::-1], 2, axis=0)[::-2] if draw(st.booleans()) else x


@st.composite
def samples(draw, family):
    """Rows of the family, and their weights."""
    n = draw(sizes)
    return draw(spoiled(family.draw(n, draw(seeds)))), draw(st.none() | spoiled(np.ones(n)))


def matrices(draw, n):
    return draw(
        spoiled(np.random.default_rng(draw(seeds)).gamma(2, size=(n, draw(st.sampled_from([2, 1, 3, 0])))))
    )


def may_refuse():
    return contextlib.suppress(lk.Error)


def assert_sound(fit, x, weights, logpdf=None, rounded=None):
    """A converged fit has finite estimates, and the log-likelihood of the distribution that it reports.
    ``rounded`` is ``logpdf`` with the rounding that its evaluation in doubles cannot avoid."""
    assert not np.isnan(fit.loglik)
    with may_refuse():
        fit.summary()
    if fit.status != "converged":
        return
    assert all(np.isfinite(value).all() for value in fit.params.values())
    weights = np.ones(len(x)) if weights is None else weights
    counts = (weights > 0) & ~np.isnan(x).reshape(len(x), -1).all(axis=1)
    try:
        logs = (logpdf or fit.dist.logpdf)(x)
    except lk.Error:
        assert not counts.all()
        return
    with np.errstate(all="ignore"):
        terms = (weights * logs)[counts]
        slack = 1e-6 * (np.abs(terms).sum() + weights[counts].sum()) + 1e-320
        if rounded and abs(fit.loglik - terms.sum()) > slack:
            slack += np.abs(weights * (rounded(x) - logs))[counts].sum()
        assert fit.loglik == pytest.approx(terms.sum(), abs=slack, rel=0)


@each(FAMILIES)
@given(data=st.data(), options=options)
def test_fit(family, data, options):
    x, weights = data.draw(samples(family))
    with may_refuse():
        assert_sound(lk.fit(family.model(), x, weights=weights, **options), x, weights)


@given(family=families, data=st.data(), options=options)
def test_groups(family, data, options):
    x, weights = data.draw(samples(family))
    by = np.arange(len(x)) % data.draw(st.integers(1, 3))
    with may_refuse(), warnings.catch_warnings(action="ignore", category=lk.GroupWarning):
        fits = lk.fit_groups(family.model(), x, by=by, weights=weights, **options)
        for key in fits.keys[fits.status == "converged"]:
            fit = fits[key]
            assert_sound(fit, x[by == key], None if weights is None else weights[by == key])
            assert fits.loglik[key] == pytest.approx(fit.loglik)


@given(family=st.sampled_from(PRIMARY), data=st.data(), regularize=st.booleans())
def test_regression(family, data, regularize):
    y, weights = data.draw(samples(family))
    columns = matrices(data.draw, len(y))
    model = family.model(**{data.draw(st.sampled_from(list(family.parameters))): lk.Linear()})
    with may_refuse():
        fit = lk.fit(model, y, data=columns, weights=weights, regularize=regularize)
        # Far from zero, moving each cell to the next double moves a sharp likelihood visibly.
        slopes = next(value for name, value in fit.params.items() if name.endswith(".coef"))
        nudged = np.nextafter(columns, np.copysign(np.inf, slopes))
        assert_sound(fit, y, weights, *(lambda y, X=X: fit.predict(X).logpdf(y) for X in (columns, nudged)))


@given(family=families, data=st.data(), options=options)
def test_mixture(family, data, options):
    x, weights = data.draw(samples(family))
    with may_refuse():
        fit = lk.fit(lk.Mixture(family.model(), k=2), x, weights=weights, n_starts=2, **options)
        assert_sound(fit, x, weights)


VECTORS = [
    *(lk.MultivariateNormal(structure=s) for s in ("full", "diag", "spherical")),
    lk.Independent(lk.Gamma()),
]


@given(model=st.sampled_from(VECTORS), k=st.integers(1, 2), n=sizes, data=st.data(), options=options)
def test_vectors(model, k, n, data, options):
    x, weights = matrices(data.draw, n), data.draw(st.none() | spoiled(np.ones(n)))
    with may_refuse():
        fit = lk.fit(model if k == 1 else lk.Mixture(model, k=k), x, weights=weights, n_starts=2, **options)
        assert_sound(fit, x, weights)


@given(
    model=st.sampled_from([*VECTORS, lk.Independent(lk.Normal())]), n=sizes, data=st.data(), options=options
)
def test_classifier(model, n, data, options):
    x, weights = matrices(data.draw, n), data.draw(st.none() | spoiled(np.ones(n)))
    new = data.draw(spoiled(x))
    with may_refuse():
        classifier = lk.fit_classifier(model, x, np.arange(n) % 2, weights=weights, **options)
        assert classifier.predict_proba(new).sum(axis=1) == pytest.approx(1)


@given(family=families, data=st.data(), options=options, parts=st.integers(1, 4))
def test_chunks(family, data, options, parts):
    x, weights = data.draw(samples(family))

    def chunked(rows):
        return None if rows is None else lk.Chunks(lambda: iter(np.array_split(rows, parts)))

    with may_refuse():
        assert_sound(lk.fit(family.model(), chunked(x), weights=chunked(weights), **options), x, weights)


@given(pair=st.lists(families, min_size=2, max_size=2, unique_by=repr), data=st.data())
def test_compare(pair, data):
    x, weights = data.draw(samples(pair[0]))
    with may_refuse():
        comparison = lk.compare([family.model() for family in pair], x, weights=weights)
        assert "nan" not in repr(comparison).split()
        assert_sound(comparison.best, x, weights)


@given(family=families, data=st.data())
def test_grid(family, data):
    x, weights = data.draw(samples(family))
    axes = {name: data.draw(spoiled(value * np.array([0.5, 1, 2]))) for name, value in family.truth.items()}
    with may_refuse():
        grid = lk.grid(family.model(), x, data.draw(st.sampled_from([axes, None])), weights=weights)
        assert not np.isnan(grid.loglik).any()
        assert grid.posterior.sum() == pytest.approx(1)
        assert np.isfinite([*grid.mean.values(), *grid.interval(next(iter(axes)))]).all()


@each(FAMILIES)
@given(data=st.data())
def test_quantiles_tails_and_samples(family, data):
    with_units = [name for name, parameter in family.parameters.items() if parameter.power]
    values = {
        name: data.draw(st.just(value) | (scales if name in with_units else shapes))
        for name, value in (family.given | family.truth).items()
    }
    with may_refuse():
        dist = family.dist(**values)
        rising, falling = dist.ppf(SHARES), dist.isf(SHARES)
        assert (rising[:-1] <= rising[1:]).all()
        assert (falling[:-1] >= falling[1:]).all()
        points = np.array([-inf, -1e300, -1, 0, *MAGNITUDES, inf, *rising])
        assert dist.cdf(points) + dist.sf(points) == pytest.approx(1)
        draws = dist.sample(5, rng=0)
        assert ((rising[0] <= draws) & (draws <= rising[-1])).all()


def test_negative_zero_is_zero():
    assert lk.Normal(1.5, -0.0).cdf(1.5) == lk.Normal(1.5, var=[-0.0]).cdf(1.5) == 1
    assert lk.Normal(1.5, -0.0).sample() == 1.5


def test_quantiles_of_huge_counts_are_whole_and_in_the_support():
    assert lk.Geometric(1e-17).isf([1 - 2**-53, 0.5]) == pytest.approx(
        [1, np.log(2) * 1e17], rel=1e-12, abs=12
    )
    assert lk.Poisson(1e12).ppf(0.5) == 1e12


@pytest.mark.parametrize("dist", [lk.Poisson(1e19), lk.Binomial(1e19, 0.5), lk.Geometric(1e-30)], ids=repr)
def test_counts_past_exact_whole_numbers_are_not_drawn(dist):
    with pytest.raises(lk.DataError, match="at most 2"):
        dist.sample(3, rng=0)


def test_only_a_nan_gives_a_nan_tail():
    assert np.isnan([lk.Gamma(2, rate=1).cdf(nan), lk.Gamma(2, rate=1).ppf(nan)]).all()
    with pytest.raises(lk.DataError, match="too extreme"):
        lk.Gamma(1e30, rate=1).cdf(1e30)


def test_a_mixture_asks_for_its_number_of_components():
    with pytest.raises(lk.DataError, match="needs k"):
        lk.Mixture(lk.Normal())


def test_no_axis_is_laid_across_an_interval_of_no_width():
    with pytest.raises(lk.DataError, match="within rounding"):
        lk.grid(lk.Bernoulli(), [1], weights=[1e300])


@pytest.mark.parametrize(
    ("x", "weight", "message"),
    [
        ([1, 3], 1e-300, "at least 1e-100"),
        ([1e-300, 3e-300], 1e-90, "underflow"),
        ([5e-324, 1e-323], 1, "units"),
    ],
)
def test_sums_that_would_underflow_are_refused(x, weight, message):
    with pytest.raises(lk.DataError, match=message):
        lk.fit(lk.Exponential(), x, weights=[weight] * 2)


def test_a_quantile_far_from_its_start():
    dist = lk.InverseGamma(1e-17, scale=1e150)
    assert dist.logcdf(dist.ppf(1e-300)) == pytest.approx(np.log(1e-300))


@pytest.mark.parametrize("model", [lk.Gamma(), lk.InverseGamma(), lk.LogNormal(), lk.Weibull()], ids=repr)
def test_rows_that_differ_only_in_their_last_digits_are_refused(model):
    x = 1 + 2.0**-52 * (np.arange(12) % 3)
    with pytest.raises(lk.NoEstimateError):
        lk.fit(model, x)
    with pytest.warns(lk.GroupWarning):
        assert lk.fit_groups(model, [x, x], axis=1).status[0] == "no_estimate"
