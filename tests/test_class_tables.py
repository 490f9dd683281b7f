"""Naive Bayes on a matrix, which holds all its parameters in one array."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats
from sklearn import naive_bayes

import likeliest as lk

#: A family, how to draw its cells about a centre in (0, 1), and the options.
CASES = {
    "Normal": (lk.Normal(), lambda rng, p: rng.normal(p), {}),
    "Normal by variance": (lk.Normal(var=lk.InverseGamma(2, scale=1)), lambda rng, p: rng.normal(p), {}),
    "known sigma": (lk.Normal(sigma=2), lambda rng, p: rng.normal(p), {}),
    "tied": (lk.Normal(), lambda rng, p: rng.normal(p), {"tied": ["sigma"]}),
    "regularized": (lk.Normal(), lambda rng, p: rng.normal(p) * (p > 0.3), {"regularize": True}),
    "prior": (lk.Normal(mu=lk.Normal(0, 1)), lambda rng, p: rng.normal(p), {}),
    "Bernoulli": (lk.Bernoulli(), lambda rng, p: rng.random(p.shape) < p, {}),
    "Binomial": (lk.Binomial(n=5), lambda rng, p: rng.binomial(5, p), {}),
    "Poisson": (lk.Poisson(), lambda rng, p: rng.poisson(3 * p), {}),
    "Gamma": (lk.Gamma(), lambda rng, p: rng.gamma(1 + p), {}),
    "Logistic": (lk.Logistic(), lambda rng, p: rng.logistic(p), {}),
    "Logistic, regularized": (lk.Logistic(), lambda rng, p: rng.logistic(p), {"regularize": True}),
}
Y = np.arange(60) % 3
#: Widths on each side of where a matrix is cut into strips.
each_width = pytest.mark.parametrize("width", [3, 128, 131])


def drawn(name, width):
    rng = np.random.default_rng(width)
    return CASES[name][1](rng, rng.random((3, width))[Y])


def columns(x):
    return dict(enumerate(x.T))


def values(classifier):
    return [list(dist.params.values()) for dist in classifier.dists]


@each_width
@pytest.mark.parametrize("weights", [None, 0.5 + np.arange(60) % 4])
@pytest.mark.parametrize("name", CASES)
def test_a_matrix_gives_the_classifier_that_its_columns_do(name, width, weights):
    (family, _, options), x = CASES[name], drawn(name, width)
    whole, apart = (
        lk.fit_classifier(lk.Independent(family), own, Y, weights=weights, **options)
        for own in (x, columns(x))
    )
    assert list(whole.dists[0].params) == list(apart.dists[0].params)
    assert_allclose(values(whole), values(apart), rtol=1e-6, atol=1e-7)
    new = np.where(np.eye(60, width), np.nan, x)
    assert_allclose(whole.logpdf(new), apart.logpdf(columns(new)), rtol=1e-6)
    for copy in (lk.from_json(whole.to_json()), pickle.loads(pickle.dumps(whole))):
        assert_array_equal(copy.predict_log_proba(new), whole.predict_log_proba(new))


@each_width
@pytest.mark.parametrize(
    ("name", "peer"),
    [("Normal", naive_bayes.GaussianNB(var_smoothing=0)), ("Bernoulli", naive_bayes.BernoulliNB())],
)
def test_probabilities_are_scikit_learns(name, peer, width):
    x = drawn(name, width)
    ours = lk.fit_classifier(lk.Independent(CASES[name][0]), x, Y)
    assert_allclose(ours.predict_log_proba(x), peer.fit(x, Y).predict_log_proba(x), atol=1e-9)


@pytest.mark.parametrize("name", ["Normal", "Poisson"])
@pytest.mark.parametrize(
    "form",
    [np.asfortranarray, np.float32, np.int16, lambda x: np.repeat(x, 2, axis=1)[:, ::2]],
    ids=["fortran", "float32", "int16", "strided"],
)
def test_a_wide_matrix_in_any_form(name, form):
    x, model = np.round(9 * drawn(name, 131)).astype(float), lk.Independent(CASES[name][0])
    plain, other = (lk.fit_classifier(model, own, Y) for own in (x, form(x)))
    assert_allclose(values(other), values(plain), rtol=1e-13)
    assert_allclose(other.logpdf(form(x)), plain.logpdf(x), rtol=1e-13)


@pytest.mark.parametrize("column", [0, 70, 130])
@pytest.mark.parametrize(
    ("name", "cell"), [("Normal", np.inf), ("Poisson", -1), ("Bernoulli", 2), ("Gamma", np.nan)]
)
def test_a_bad_cell_is_named(name, cell, column):
    x = drawn(name, 131).astype(float)
    x[7, column] = cell
    with pytest.raises(lk.DataError, match=rf"x\[:, {column}\]\[7\] is"):
        lk.fit_classifier(lk.Independent(CASES[name][0]), x, Y)


@pytest.mark.parametrize("column", [0, 70, 130])
def test_a_column_that_is_constant_in_a_class_is_named(column):
    x = drawn("Normal", 131)
    x[Y == 1, column] = 4
    with pytest.raises(lk.NoEstimateError, match=rf"\b{column}\b"):
        lk.fit_classifier(lk.Independent(lk.Normal()), x, Y)


@pytest.mark.usefixtures("simd")
@pytest.mark.parametrize("rows", [1, 3, 4])
@pytest.mark.parametrize("width", [15, 16, 37, 131])
def test_a_few_rows_of_many_columns(rows, width):
    x = drawn("Normal", width)
    means, deviations = (
        np.array([own(x[code == Y], axis=0) for code in range(3)]) for own in (np.mean, np.std)
    )
    logs = stats.norm.logpdf(x[:rows, None], means, deviations).sum(axis=2)
    classifier = lk.fit_classifier(lk.Independent(lk.Normal()), x, Y)
    assert_allclose(classifier.logpdf(x[:rows]), special.logsumexp(logs, axis=1) - np.log(3), rtol=1e-12)


@pytest.mark.parametrize("family", [lk.Uniform(), lk.Uniform(low=0), lk.Pareto()], ids=repr)
@pytest.mark.parametrize("options", [{}, {"regularize": True}, {"weights": np.arange(1, 7)}], ids=str)
@pytest.mark.parametrize("form", [np.asarray, columns])
def test_each_class_has_the_ends_of_its_own_rows(family, options, form):
    x, y = np.array([[1.0], [2], [3], [11], [12], [13]]), np.repeat([0, 1], 3)
    ends = {
        "0.low": [0, 0] if family == lk.Uniform(low=0) else [1, 11],
        "0.high": [3, 13],
        "0.scale": [1, 11],
    }
    for code, dist in enumerate(lk.fit_classifier(lk.Independent(family), form(x), y, **options).dists):
        assert all(dist.params[name] == ends[name][code] for name in dist.params if name != "0.shape")


def test_paretos_with_a_tied_shape_keep_their_own_scales():
    x, y = np.array([1.0, 2, 3, 11, 12, 13]), np.repeat([0, 1], 3)
    shape = 6 / np.log(x / np.repeat([1, 11], 3)).sum()
    assert_allclose(values(lk.fit_classifier(lk.Pareto(), x, y, tied=["shape"])), [[shape, 1], [shape, 11]])
    with pytest.raises(lk.DataError, match="needs order statistics"):
        lk.fit_classifier(lk.Pareto(), lk.Chunks([x]), lk.Chunks([y]), tied=["shape"])


@pytest.mark.parametrize(
    "family", [lk.Binomial(n=5), lk.BetaBinomial(n=5), lk.Pareto(scale=2), lk.Uniform(low=2)], ids=repr
)
@pytest.mark.parametrize("form", [np.asarray, columns])
def test_a_cell_past_a_known_limit_is_refused(family, form):
    x = np.array([[1.0], [2], [3], [3], [4], [6]])
    with pytest.raises(lk.DataError, match="no value may be"):
        lk.fit_classifier(lk.Independent(family), form(x), np.repeat([1, 0], 3))


@pytest.mark.parametrize(
    "model",
    [lk.Independent(lk.Normal()), lk.MultivariateNormal(), lk.MultivariateNormal(structure="diag")],
    ids=repr,
)
@pytest.mark.parametrize("width", [3, 5, 11])
@pytest.mark.parametrize("cell", [np.nan, np.inf, -np.inf])
def test_a_gaussian_classifier_sees_a_bad_cell_wherever_it_lies(model, width, cell):
    for row, column in ((0, 0), (2999, width - 1), (1501, 2)):
        x = np.random.default_rng(0).normal(size=(3000, width))
        x[row, column] = cell
        with pytest.raises(lk.DataError, match=rf"{column}\]\[{row}\] is"):
            lk.fit_classifier(model, x, np.arange(3000) % 3)


@pytest.mark.parametrize("unit", [1e-200, 1e-161, 1e-157, 1e-140, 1e80, 1e95, 1e200])
def test_normals_in_any_unit(unit):
    x = drawn("Normal", 3)
    found = values(lk.fit_classifier(lk.Independent(lk.Normal()), columns(unit * x), Y))
    wanted = [
        np.column_stack([x[code == Y].mean(axis=0), x[code == Y].std(axis=0)]).ravel() for code in range(3)
    ]
    assert_allclose(np.divide(found, unit), wanted, rtol=1e-12)


def test_a_class_that_is_constant_does_not_set_the_weak_priors_scale():
    y = np.arange(30_000) % 2
    x = np.where(y, 0.1, np.random.default_rng(0).normal(size=len(y)))[:, None]
    spread = lk.fit_classifier(lk.Independent(lk.Normal()), x, y, regularize=True).dists[1].params["0.sigma"]
    # The prior is InverseGamma(0.1, 1.1 s), for the least spread s that is not zero.
    assert spread == pytest.approx(1.1 * min(x.std(), x[::2].std()) / (15_000 + 1.1))


def test_a_uniform_class_of_one_row_is_regularized_as_that_row_alone():
    dists = lk.fit_classifier(lk.Uniform(), [1, 2, 3, 5], [0, 0, 0, 1], regularize=True).dists
    assert dists == (lk.Uniform(1, 3), lk.fit(lk.Uniform(), [5], regularize=True).dist)
