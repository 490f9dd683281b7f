"""Families that users bring get the same answers and outcomes as the built-in ones."""

import pickle

import numpy as np
import pytest
from scipy import stats

import likeliest as lk

X = stats.gumbel_r(3, 2).rvs(200, random_state=0)
POSITIVE = stats.gamma(2.5, scale=2).rvs(200, random_state=1)


def gumbel(x, loc, scale):
    z = (x - loc) / scale
    return -z - np.exp(-z) - np.log(scale)


def gumbel_logcdf(x, loc, scale):
    return -np.exp(-(x - loc) / scale)


def custom_gumbel(start=(0, 1), **options):
    return lk.Custom(gumbel, bounds={"scale": (0, None)}, start=dict(zip(("loc", "scale"), start)), **options)


def assert_same_fit(got, want):
    assert got.status == want.status
    assert got.loglik == pytest.approx(want.loglik, abs=1e-7)
    for name, stderr in want.stderr.items():
        assert got.params[name] == pytest.approx(want.params[name], abs=1e-4 * stderr)
        assert got.stderr[name] == pytest.approx(stderr, rel=1e-3)


def test_custom_agrees_with_scipy():
    fit = lk.fit(custom_gumbel(), X)
    assert list(fit.params.values()) == pytest.approx(stats.gumbel_r.fit(X), rel=1e-6)


@pytest.mark.parametrize(("unit", "offset"), [(1, 0), (1e-9, 0), (1e9, 0), (1, 1e6)])
def test_units_and_offsets_do_not_matter(unit, offset):
    x = X * unit + offset
    assert_same_fit(lk.fit(custom_gumbel((offset, unit)), x), lk.fit(lk.Gumbel(), x))
    assert_same_fit(lk.fit(lk.from_scipy(stats.gumbel_r), x), lk.fit(lk.Gumbel(), x))


def test_a_start_that_is_far_off_still_arrives():
    assert_same_fit(lk.fit(custom_gumbel(), X * 1e4), lk.fit(lk.Gumbel(), X * 1e4))


@pytest.mark.parametrize(
    "slots", [{"loc": lk.Normal(0, 0.5)}, {"scale": 2.0}, {"scale": np.linspace(1, 3, 200)}]
)
def test_slots_and_weights(slots):
    weights = np.arange(200) % 3
    assert_same_fit(
        lk.fit(custom_gumbel(**slots), X, weights=weights), lk.fit(lk.Gumbel(**slots), X, weights=weights)
    )


def test_censoring_and_truncation():
    kept = X[X > 1]
    rows = lk.Censored.right(np.minimum(kept, 6), censored=kept > 6)
    want = lk.fit(lk.Truncated(lk.Gumbel(), low=1), rows)
    for model in (custom_gumbel(logcdf=gumbel_logcdf), lk.from_scipy(stats.gumbel_r)):
        assert_same_fit(lk.fit(lk.Truncated(model, low=1), rows), want)
    with pytest.raises(lk.DataError, match="logcdf"):
        lk.fit(custom_gumbel(), rows)


def test_grids_and_intervals():
    axes = {"loc": np.linspace(2, 4, 9), "scale": np.linspace(1, 3, 7)}
    want = stats.gumbel_r.logpdf(X, axes["loc"][:, None, None], axes["scale"][:, None]).sum(axis=-1)
    np.testing.assert_allclose(lk.grid(custom_gumbel(), X, axes).loglik, want, rtol=1e-12)
    got, builtin = lk.fit(custom_gumbel(logcdf=gumbel_logcdf), X), lk.fit(lk.Gumbel(), X)
    for target in ("scale", lambda d: d.cdf(8.0)):
        assert got.interval(target) == pytest.approx(builtin.interval(target), rel=1e-5)


def test_quantiles_and_moments_from_the_density_alone():
    dist, peer = custom_gumbel(loc=1e3, scale=0.01), stats.gumbel_r(1e3, 0.01)
    q = np.array([0.001, 0.3, 0.999])
    np.testing.assert_allclose(dist.ppf(q) - 1e3, peer.ppf(q) - 1e3, rtol=1e-6)
    np.testing.assert_allclose(dist.cdf(peer.ppf(q)), q, atol=1e-9)
    assert dist.var() == pytest.approx(peer.var(), rel=1e-6)
    assert stats.kstest(dist.sample(2000, rng=0), peer.cdf).pvalue > 1e-3


def test_as_a_prior_and_as_a_component():
    got = lk.fit(lk.Normal(mu=custom_gumbel(loc=0, scale=0.1), sigma=2), X)
    assert_same_fit(got, lk.fit(lk.Normal(mu=lk.Gumbel(0, 0.1), sigma=2), X))
    x = np.r_[X, X + 30]
    got, want = (lk.fit(lk.Mixture(part, k=2), x, n_starts=2) for part in (custom_gumbel(), lk.Gumbel()))
    assert got.loglik == pytest.approx(want.loglik, abs=1e-5)


def test_outcomes():
    with pytest.raises(lk.NoEstimateError):
        lk.fit(custom_gumbel(), [2.0, 2.0, 2.0])
    assert lk.fit(custom_gumbel(), X, max_iter=1).status == "stopped"
    edge = lk.fit(lk.from_scipy(stats.bernoulli), [1, 1, 1])
    assert (edge.status, edge.params["p"]) == ("boundary", 1.0)
    capped = lk.fit(lk.Custom(gumbel, bounds={"scale": (0.5, 1)}, start={"loc": 0, "scale": 0.7}), X)
    assert (capped.status, capped.params["scale"]) == ("boundary", 1.0)
    assert capped.params["loc"] == pytest.approx(stats.gumbel_r.fit(X, fscale=1)[0], rel=1e-6)


@pytest.mark.parametrize(
    ("family", "shapes", "slots"),
    [
        (stats.skewnorm, (4,), {}),
        (stats.gamma, (3,), {}),
        (stats.gengamma, (2, 1.5), {"loc": 0}),
        (stats.johnsonsu, (1, 2), {}),
        (stats.nakagami, (2,), {"loc": 0}),
        (stats.laplace, (), {}),
        (stats.expon, (), {}),
        (stats.uniform, (), {}),
        (stats.triang, (0.3,), {}),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
def test_from_scipy_is_no_worse_than_scipy(family, shapes, slots):
    x = family(*shapes, scale=50).rvs(301, random_state=2)
    theirs = family.logpdf(x, *family.fit(x, **{"f" + name: value for name, value in slots.items()})).sum()
    assert lk.fit(lk.from_scipy(family, **slots), x).loglik >= theirs - 1e-5


def test_discrete_scipy_family():
    x = stats.nbinom(3, 0.3).rvs(300, random_state=3)
    assert lk.fit(lk.from_scipy(stats.nbinom, n=3), x).params["p"] == pytest.approx(3 / (3 + x.mean()))
    assert lk.fit(lk.from_scipy(stats.poisson), x).params["mu"] == pytest.approx(x.mean())


def test_mistakes_are_named():
    with pytest.raises(lk.DataError, match="scale is to be estimated"):
        lk.Custom(gumbel, start={"loc": 0})
    with pytest.raises(lk.DataError, match="one value for each row"):
        lk.fit(lk.Custom(lambda x, mu: -np.sum((x - mu) ** 2), start={"mu": 0}), X)
    with pytest.raises(ZeroDivisionError):
        lk.fit(lk.Custom(lambda x, mu: 1 // 0, start={"mu": 0}), X)
    with pytest.raises(lk.DataError, match="shape is not a parameter"):
        lk.from_scipy(stats.gamma, shape=2)


def test_models_pickle():
    for model in (custom_gumbel(), lk.from_scipy(stats.gamma, loc=0)):
        dist = lk.fit(model, POSITIVE).dist
        assert pickle.loads(pickle.dumps(dist)).loglik(POSITIVE) == dist.loglik(POSITIVE)
