"""Summaries merge in any order into the fit of all their rows."""

import functools
import pickle

import numpy as np
import pandas as pd
import pytest

import likeliest as lk
from chunking import assert_same, cut
from families import FAMILIES, each

RNG = np.random.default_rng(0)
POINTS = RNG.normal(size=(800, 3)) @ np.triu(np.ones((3, 3)))
POSITIVE, COUNTS, WEIGHTS = 1 + RNG.gamma(2, size=800), RNG.poisson(3, 800), RNG.uniform(size=800)
FRAME = {"a": POINTS[:, 0], "b": POINTS[:, 1], "n": COUNTS, "label": np.sort(RNG.choice(list("xyz"), 800))}
KINDS = (
    *(lk.Normal, lk.Uniform, lk.VonMises, lk.Exponential, lk.Gamma, lk.InverseGamma, lk.LogNormal),
    *(lk.Pareto, lk.Beta, lk.Bernoulli, lk.Binomial, lk.Geometric, lk.Poisson),
)


def merged(model, x, weights=None, **options):
    """Each chunk is summarised apart and pickled, and they merge backwards."""
    pairs = zip(cut(x), [None] * 7 if weights is None else cut(weights))
    parts = [pickle.loads(pickle.dumps(lk.Summary(model).update(*pair, **options))) for pair in pairs]
    return functools.reduce(lk.Summary.merge, reversed(parts))


@each(FAMILIES, lambda family: family.kind in KINDS)
@pytest.mark.parametrize("weights", [None, WEIGHTS * (WEIGHTS > 0.2)], ids=["plain", "weighted"])
def test_each_family_with_statistics(family, weights):
    x = np.sort(family.draw(800))
    x[::9] = np.nan
    fit = merged(family.model(), x, weights, nan_policy="omit").fit()
    whole = lk.fit(family.model(), x, weights=weights, nan_policy="omit")
    assert_same(fit, whole)
    for name in family.parameters:
        assert fit.params[name] == pytest.approx(whole.params[name], rel=1e-9)
        np.testing.assert_allclose(fit.interval(name), whole.interval(name), rtol=1e-6)


@each(FAMILIES, lambda family: family.kind not in KINDS)
def test_the_other_families_point_to_chunks(family):
    with pytest.raises(lk.DataError, match=r"no sufficient statistics.*lk\.Chunks"):
        lk.Summary(family.model())


@pytest.mark.parametrize(
    ("model", "x"),
    [
        *[(lk.MultivariateNormal(structure=form), POINTS) for form in ("full", "diag", "spherical")],
        (lk.MultivariateNormal(cov=lk.InverseWishart(5, np.eye(3))), POINTS * [1e-3, 1, 1e3] + 1e6),
        (lk.MultivariateNormal(mean=np.zeros(3)), POINTS),
        (lk.Dirichlet(), RNG.dirichlet([1, 2, 3], 800)),
        (lk.Multinomial(), RNG.poisson([1, 2, 3], (800, 3))),
        (lk.Multinomial(9), RNG.multinomial(9, [0.2, 0.8], 800)),
        (lk.Categorical(), FRAME["label"]),
        (lk.Categorical(lk.Dirichlet([2] * 4), labels=list("zyxw")), FRAME["label"]),
        (lk.Independent(lk.Normal()), POINTS),
        (lk.Independent({2: lk.Uniform(), 0: lk.Normal()}), POINTS),
        (lk.Independent({("a", "b"): lk.MultivariateNormal(), "label": lk.Categorical()}), FRAME),
        (lk.Independent({"label": lk.Categorical(lk.Dirichlet([2] * 3))}), FRAME),
        (lk.Independent({(0, 1, 2): lk.Multinomial()}), RNG.poisson([1, 2, 3], (800, 3))),
        (lk.Independent({(0, 1, 2): lk.Multinomial(9)}), RNG.multinomial(9, [0.2, 0.3, 0.5], 800)),
        (lk.Independent(lk.Categorical()), RNG.poisson(1, (800, 2))),
        (lk.Bernoulli(), np.ones(800)),
        (lk.Normal(), np.full(800, 0.1)),
    ],
    ids=lambda value: type(value).__name__,
)
def test_vectors_labels_columns_and_edges(model, x):
    fit, whole = merged(model, x, WEIGHTS).fit(), lk.fit(model, x, weights=WEIGHTS)
    assert_same(fit, whole)
    assert lk.from_json(fit.to_json()).dist == fit.dist


@pytest.mark.parametrize(
    ("model", "x"),
    [
        (lk.Normal(lk.Normal(0, 1), 2), POSITIVE),
        (lk.Normal(1, var=lk.InverseGamma(2, scale=3)), POSITIVE),
        (lk.LogNormal(lk.Normal(0, 1), 2), POSITIVE),
        (lk.Exponential(rate=lk.Gamma(2, rate=3)), POSITIVE),
        (lk.Gamma(2, rate=lk.Gamma(2, rate=3)), POSITIVE),
        (lk.Gamma(2, mean=lk.InverseGamma(2, scale=3)), POSITIVE),
        (lk.InverseGamma(2, scale=lk.Gamma(2, rate=3)), POSITIVE),
        (lk.Pareto(shape=lk.Gamma(2, rate=3), scale=1), POSITIVE),
        (lk.Uniform(0, lk.Pareto(shape=2, scale=3)), POSITIVE),
        (lk.Poisson(lk.Gamma(2, rate=3), exposure=2), COUNTS),
        (lk.Bernoulli(lk.Beta(2, 3)), COUNTS > 2),
        (lk.Binomial(20, lk.Beta(2, 3)), COUNTS),
        (lk.Geometric(lk.Beta(2, 3)), COUNTS + 1),
        (lk.Categorical(lk.Dirichlet([1, 2, 3])), FRAME["label"]),
    ],
    ids=lambda value: type(value).__name__,
)
def test_conjugate_posteriors(model, x):
    fit, whole = merged(model, x, WEIGHTS).fit(), lk.fit(model, x, weights=WEIGHTS)
    assert_same(fit, whole)
    for name, value in whole.posterior.params.items():
        np.testing.assert_allclose(fit.posterior.params[name], value, rtol=1e-10)


@pytest.mark.parametrize(("unit", "offset"), [(1e-200, 0), (1e200, 0), (1, 1e12)])
def test_merging_keeps_the_spread_at_any_unit_and_offset(unit, offset):
    fit = merged(lk.Normal(), np.arange(800.0) * unit + offset).fit()
    assert fit.params["sigma"] / unit == pytest.approx(np.sqrt((800**2 - 1) / 12), rel=1e-9)


def test_a_summary_is_immutable_and_does_not_grow():
    empty = lk.Summary(lk.Gamma())
    small = empty.update(POSITIVE)
    large = functools.reduce(lk.Summary.update, [POSITIVE] * 200, empty)
    assert (empty.n, small.n, small.merge(small).n, large.n) == (0, 800, 1600, 160_000)
    assert len(pickle.dumps(large)) <= len(pickle.dumps(small)) + 8
    assert small.update([]).update([1], [0]).merge(empty).fit().params == small.fit().params


def test_columns_by_name():
    frame, model = pd.DataFrame(FRAME), lk.MultivariateNormal()
    summary = lk.Summary(model).update(["a", "b"], "n", data=frame[:300])
    summary = summary.update(frame[300:][["b", "a"]], COUNTS[300:]).update(frame[:0][["a", "b"]])
    assert_same(summary.fit(), lk.fit(model, POINTS[:, :2], weights=COUNTS))


def test_columns_keep_the_cells_that_are_there():
    x, model = np.where(RNG.random(POINTS.shape) < 0.4, np.nan, POINTS), lk.Independent(lk.Normal())
    x[:100, 0] = np.nan
    assert_same(merged(model, x, nan_policy="omit").fit(), lk.fit(model, x, nan_policy="omit"))


NORMAL, GAUSSIAN = lk.Summary(lk.Normal()), lk.Summary(lk.MultivariateNormal())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (NORMAL.fit, "no rows"),
        (lambda: NORMAL.update([1, np.nan]), "nan_policy"),
        (lambda: NORMAL.update([1, 2], [1, -1]), "weights"),
        (lambda: NORMAL.update(lk.Censored([1], [2])), "censored"),
        (lambda: NORMAL.merge(GAUSSIAN), "must be a Summary of Normal"),
        (lambda: NORMAL.update([1, 2]).fit().gof(), "in memory"),
        (lambda: GAUSSIAN.update(POINTS).update(POINTS[:, :2]), "columns"),
        (lambda: GAUSSIAN.update([[1, np.nan]], nan_policy="omit"), "missing cells"),
        (lambda: lk.Summary(lk.Categorical(labels="ab")).update(["c"]), "labels"),
        (lambda: lk.Summary(lk.Mixture(lk.Normal(), k=2)), "no sufficient"),
        (lambda: lk.Summary(lk.Poisson(exposure="days")), "no sufficient"),
        (lambda: lk.Summary(lk.Normal), "lk.Normal\\(\\)"),
        (lambda: lk.Summary(3), "must be a model"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(lk.DataError, match=message):
        call()
