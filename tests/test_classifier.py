"""The Bayes classifier."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats
from sklearn import datasets, discriminant_analysis, naive_bayes

import likeliest as lk

RNG = np.random.default_rng(0)
IRIS, SPECIES = (each[:130] for each in datasets.load_iris(return_X_y=True))
SHARES = np.bincount(SPECIES) / 130
NAIVE, NORMALS = lk.Independent(lk.Normal()), lk.MultivariateNormal()
KIND = RNG.integers(0, 2, 90)
MIXED = {
    "age": RNG.normal(40 + 8 * KIND, 6),
    "visits": RNG.poisson(1 + 2 * KIND),
    "plan": np.array(["a", "b", "c"])[RNG.binomial(2, 0.3 + 0.3 * KIND)].tolist(),
    "paid": RNG.random(90) < 0.3 + 0.4 * KIND,
}
BY_COLUMN = lk.Independent(
    {"age": lk.Normal(), "visits": lk.Poisson(), "plan": lk.Categorical(), "paid": lk.Bernoulli()}
)
#: Models, and the parameters that their classes share.
CASES = {
    "naive": (NAIVE, ()),
    "naive tied": (NAIVE, ["sigma"]),
    "qda": (NORMALS, ()),
    "lda": (NORMALS, ["cov"]),
    "diag": (lk.MultivariateNormal(structure="diag"), ()),
    "gamma": (lk.Independent(lk.Gamma()), ()),
    "gamma tied": (lk.Independent(lk.Gamma()), ["shape"]),
    "logistic": (lk.Independent(lk.Logistic()), ()),
    "blocks": (lk.Independent({(0, 1): NORMALS, 2: lk.LogNormal(), 3: lk.Normal()}), ()),
}
each_case = pytest.mark.parametrize(("model", "tied"), CASES.values(), ids=CASES)


def chunks(values, size):
    return lk.Chunks(lambda: (values[start : start + size] for start in range(0, len(values), size)))


@pytest.fixture(params=["whole", "chunks"])
def fit(request):
    """``fit_classifier``, on rows in memory or in three chunks."""

    def in_chunks(model, x, y, **options):
        size = -(-len(y) // 3)
        if "weights" in options:
            options["weights"] = chunks(options["weights"], size)
        return lk.fit_classifier(model, chunks(x, size), chunks(y, size), **options)

    return lk.fit_classifier if request.param == "whole" else in_chunks


def test_gaussian_naive_bayes(fit):
    clf, other = fit(NAIVE, IRIS, SPECIES), naive_bayes.GaussianNB(var_smoothing=0).fit(IRIS, SPECIES)
    assert_allclose(clf.class_prior, SHARES)
    assert_allclose([dist.var() for dist in clf.dists], other.var_)
    assert_allclose(clf.predict_log_proba(IRIS), other.predict_log_proba(IRIS), atol=1e-9)
    assert_allclose(clf.predict_proba(IRIS), other.predict_proba(IRIS), atol=1e-12)
    assert_array_equal(clf.predict(IRIS), other.predict(IRIS))


def test_linear_discriminants(fit):
    other = discriminant_analysis.LinearDiscriminantAnalysis(solver="lsqr").fit(IRIS, SPECIES)
    clf = fit(NORMALS, IRIS, SPECIES, tied=["cov"])
    assert_allclose(clf.dists[2].params["cov"], other.covariance_)
    assert_allclose(clf.predict_proba(IRIS), other.predict_proba(IRIS), atol=1e-10)


def test_quadratic_discriminants_and_the_evidence(fit):
    rows = [IRIS[k == SPECIES] for k in range(3)]
    logs = [stats.multivariate_normal(x.mean(axis=0), np.cov(x.T, ddof=0)).logpdf(IRIS) for x in rows]
    joint, clf = np.transpose(logs) + np.log(SHARES), fit(NORMALS, IRIS, SPECIES)
    assert_allclose(clf.predict_log_proba(IRIS), special.log_softmax(joint, axis=1), atol=1e-9)
    assert_allclose(clf.logpdf(IRIS), special.logsumexp(joint, axis=1))


@pytest.mark.parametrize(
    ("model", "other", "most"),
    [
        (lk.Multinomial(), naive_bayes.MultinomialNB(), 5),
        (lk.Independent(lk.Bernoulli()), naive_bayes.BernoulliNB(), 2),
        (lk.Independent(lk.Categorical()), naive_bayes.CategoricalNB(), 4),
    ],
    ids=["multinomial", "bernoulli", "categorical"],
)
def test_discrete_naive_bayes_adds_one(fit, model, other, most):
    x = np.random.default_rng(1).binomial(most - 1, 0.2 + 0.3 * KIND[:, None] * [0, 1, 2, 1])
    assert_allclose(fit(model, x, KIND).predict_proba(x), other.fit(x, KIND).predict_proba(x), atol=1e-12)


def test_it_reaches_the_bayes_error():
    rng, cov, gap = np.random.default_rng(2), np.array([[2, 1], [1, 1.5]]), np.array([1.0, -1])
    y = rng.integers(0, 2, 120_000)
    x = rng.multivariate_normal([0, 0], cov, len(y)) + y[:, None] * gap
    clf = lk.fit_classifier(NORMALS, x[:20_000], y[:20_000], tied=["cov"])
    least = stats.norm.cdf(-np.sqrt(gap @ np.linalg.solve(cov, gap)) / 2)
    assert np.mean(clf.predict(x[20_000:]) != y[20_000:]) == pytest.approx(least, abs=0.004)


def test_a_mixture_for_each_class_solves_exclusive_or(fit):
    rng = np.random.default_rng(3)
    corners = rng.integers(0, 2, (4600, 2))
    x, y = 2 * corners - 1 + rng.normal(0, 0.5, corners.shape), corners.sum(axis=1) % 2
    clf, flip = fit(lk.Mixture(NORMALS, k=2), x[:600], y[:600]), stats.norm.cdf(-2)
    assert np.mean(clf.predict(x[600:]) != y[600:]) == pytest.approx(2 * flip * (1 - flip), abs=0.012)
    assert_allclose(np.exp(clf.logpdf(x)), clf.class_prior @ [dist.pdf(x) for dist in clf.dists])
    assert_allclose(clf.predict_proba([[np.nan, np.nan]]), [clf.class_prior])


@pytest.mark.parametrize("frame", [dict, pd.DataFrame, pl.DataFrame, pa.table])
def test_mixed_columns(frame):
    joint = []
    for rows in (KIND == 0, KIND == 1):
        age, visits, plan, paid = (np.array(column)[rows] for column in MIXED.values())
        n = rows.sum()
        joint.append(
            n
            * stats.norm.pdf(MIXED["age"], age.mean(), age.std())
            * stats.poisson.pmf(MIXED["visits"], (visits.sum() + 1) / n)
            * [(np.sum(plan == label) + 1) / (n + 3) for label in MIXED["plan"]]
            * stats.bernoulli.pmf(MIXED["paid"], (paid.sum() + 1) / (n + 2))
        )
    data, backwards = frame({**MIXED, "y": KIND}), frame(dict(reversed(MIXED.items())))
    for clf in (
        lk.fit_classifier(BY_COLUMN, frame(MIXED), KIND),
        lk.fit_classifier(BY_COLUMN, data, "y"),
        lk.fit_classifier(BY_COLUMN, list(MIXED), "y", data=data),
        lk.fit_classifier(BY_COLUMN, list(MIXED), "y", data=lk.Chunks([data])),
    ):
        assert_allclose(clf.predict_proba(backwards), (joint / np.sum(joint, axis=0)).T)


@pytest.mark.parametrize("model", [NAIVE, NORMALS, lk.Independent(lk.Logistic()), lk.Mixture(NORMALS, k=1)])
def test_frames_are_matched_by_name(model):
    frame, weights = pd.DataFrame(IRIS, columns=list("abcd")), 1 + np.arange(130) % 3
    expected = lk.fit_classifier(model, IRIS, SPECIES, weights=weights).predict_proba(IRIS)
    clf = lk.fit_classifier(model, frame.assign(y=SPECIES, w=weights), "y", weights="w")
    for again in (clf, pickle.loads(pickle.dumps(clf)), lk.from_json(clf.to_json())):
        assert_allclose(again.predict_proba(frame[list("dcba")].assign(extra=1)), expected, atol=1e-9)
        assert_allclose(again.predict_proba(IRIS[77]), expected[77], atol=1e-9)


@pytest.mark.parametrize(
    "labels",
    [
        ("a", "b"),
        (False, True),
        (-7, 10**12),
        (0.5, 1.5),
        ((1, 2), (3, 4)),
        (1, "one"),
        (-1, 2**63 + 1),
        ("a", "a\0"),
        (np.datetime64("2020-01-01"), np.datetime64("2021-01-01")),
    ],
    ids=str,
)
def test_any_labels(fit, labels):
    y = [labels[k] for k in (1, 1, 1, 0, 0, 0)]
    clf = fit(lk.Normal(), [1, 2, 3, 7, 8, 9], y)
    assert clf.classes.tolist() == list(labels)
    assert list(clf.predict([1, 2, 3, 7, 8, 9])) == y


@each_case
def test_weights_are_repeated_rows(fit, model, tied):
    weights = np.arange(130) % 4
    repeated = lk.fit_classifier(model, IRIS.repeat(weights, axis=0), SPECIES.repeat(weights), tied=tied)
    clf = fit(model, IRIS, SPECIES, weights=weights, tied=tied)
    assert_allclose(clf.predict_proba(IRIS), repeated.predict_proba(IRIS), atol=1e-6)


def test_rows_without_a_weight_or_a_label_do_not_count(fit):
    x = [1, 2, 3, 7, 8, 9, 50]
    for y, options in (("c", {"weights": [1] * 6 + [0]}), (None, {"nan_policy": "omit"})):
        for model in (lk.Normal(), lk.Logistic()):
            clf = fit(model, x, [*"aaabbb", y], **options)
            assert clf.classes.tolist() == ["a", "b"]
            assert_allclose([*clf.class_prior, *(dist.mean() for dist in clf.dists)], [0.5, 0.5, 2, 8])


@each_case
def test_missing_cells(fit, model, tied):
    x = np.where(np.random.default_rng(4).random(IRIS.shape) < 0.1, np.nan, IRIS)
    with pytest.raises(lk.DataError, match="nan_policy"):
        fit(model, x, SPECIES, tied=tied)
    clf = fit(model, x, SPECIES, tied=tied, nan_policy="omit")
    for k, dist in enumerate(() if tied else clf.dists):
        own = lk.fit(model, x[k == SPECIES], nan_policy="omit").dist
        assert_allclose([dist.mean(), dist.var()], [own.mean(), own.var()], rtol=1e-4)
    assert_allclose(clf.predict_proba(np.full((1, 4), np.nan)), [SHARES])


def test_a_missing_cell_is_integrated_out():
    x = np.c_[IRIS[:, :2], np.full((130, 2), np.nan)]
    expected = lk.fit_classifier(NORMALS, IRIS[:, :2], SPECIES).logpdf(IRIS[:, :2])
    assert_allclose(lk.fit_classifier(NORMALS, IRIS, SPECIES).logpdf(x), expected)


def test_a_wide_class_does_not_swamp_a_narrow_one(fit):
    x = np.array([[1], [2], [5], [6], [-1e5], [1e5]])
    for model in (lk.Normal(), NAIVE, NORMALS):
        assert_allclose(fit(model, x, [0, 0, 1, 1, 2, 2]).dists[0].var(), 0.25)
        assert fit(model, x, [0, 0, 1, 1, 2, 2], regularize=True).predict(x).tolist() == [0, 0, 1, 1, 2, 2]


def test_an_unseen_label_counts_as_missing(fit):
    assert_allclose(fit(lk.Categorical(), [0, 1, 1], [0, 1, 1]).predict_proba([2]), [[1 / 3, 2 / 3]])


@pytest.mark.parametrize(
    ("model", "flat"),
    [
        (lk.Bernoulli(), lk.Bernoulli(lk.Beta(1, 1))),
        (lk.Categorical(), lk.Categorical(lk.Dirichlet([1, 1]))),
    ],
)
def test_a_flat_prior_turns_smoothing_off(fit, model, flat):
    x, y = [0, 0, 0, 1], [0, 0, 1, 1]
    assert_allclose(fit(model, x, y).predict_proba([1]), [[1 / 3, 2 / 3]])
    assert fit(flat, x, y).predict_proba([1]).tolist() == [[0, 1]]


@pytest.mark.parametrize(
    "model", [lk.Poisson(), lk.NegativeBinomial(), lk.Binomial(5), lk.Truncated(lk.Poisson(), high=9)]
)
def test_one_unseen_count_cannot_veto_a_class(fit, model):
    assert fit(model, [0, 0, 0, 1, 4, 0], [0, 0, 0, 1, 1, 1]).predict_proba([1])[0, 0] > 0.05


@pytest.mark.parametrize("method", ["predict", "predict_proba", "predict_log_proba"])
@pytest.mark.parametrize("model", [lk.Exponential(), lk.Mixture(lk.Exponential(), k=1)])
def test_a_row_that_is_impossible_in_every_class(model, method):
    clf = lk.fit_classifier(model, [1, 2, 7, 9], [0, 0, 1, 1])
    with pytest.raises(lk.DataError, match=r"x\[1\] is impossible under every class"):
        getattr(clf, method)([1, -1])
    assert clf.logpdf([-1]) == -np.inf


def test_far_rows_keep_their_log_odds():
    clf = lk.fit_classifier(lk.Normal(sigma=1), [-1, 1], [0, 1])
    assert_allclose(clf.predict_log_proba([1000, 20]), [[-2000, 0], [-40, -np.exp(-40)]])
    assert_allclose(np.trapezoid(np.exp(clf.logpdf(x := np.linspace(-12, 12, 500))), x), 1)


def test_costs_are_true_by_predicted():
    clf, edge = lk.fit_classifier(lk.Normal(sigma=1), [-1, 1], ["well", "ill"]), -np.log(9) / 2
    assert clf.predict([edge - 1e-6, edge + 1e-6], [[0, 9], [1, 0]]).tolist() == ["well", "ill"]
    for costs in ([0, 1], [[0, np.nan], [1, 0]]):
        with pytest.raises(lk.DataError, match="costs"):
            clf.predict([0], costs)


@pytest.mark.parametrize("model", [lk.Normal(), lk.Mixture(lk.Normal(), k=1)])
def test_a_tie_goes_to_the_first_class(model):
    clf = lk.fit_classifier(model, [1, 3, 1, 3], ["b", "b", "a", "a"])
    assert clf.predict([0, 2]).tolist() == clf.predict([0, 2], 1 - np.eye(2)).tolist() == ["a", "a"]


@pytest.mark.parametrize(
    ("prior", "expected"),
    [
        (None, [0.6, 0.4]),
        ([0.1, 0.9], [0.1, 0.9]),
        ({"b": 1, "a": 0}, [0, 1]),
        (pd.Series({"b": 0.9, "a": 0.1}), [0.1, 0.9]),
        (lk.Dirichlet([2, 5]), [0.4, 0.6]),
    ],
)
def test_class_priors(fit, prior, expected):
    clf = fit(lk.Normal(), [1, 2, 3, 7, 9], list("aaabb"), class_prior=prior)
    assert_allclose([clf.class_prior, clf.predict_proba([np.nan])[0]], [expected] * 2)


@pytest.mark.parametrize(
    ("model", "tied"), [CASES[name] for name in ("naive", "naive tied", "qda", "lda", "diag", "logistic")]
)
def test_a_constant_column_has_no_effect_once_regularized(fit, model, tied):
    x = np.c_[IRIS, np.full(130, 7.0)]
    with pytest.raises(lk.NoEstimateError, match="regularize=True"):
        fit(model, x, SPECIES, tied=tied)
    clf, plain = (fit(model, rows, SPECIES, tied=tied, regularize=True) for rows in (x, IRIS))
    for value in (7, 8):
        assert_allclose(clf.predict_proba(np.c_[IRIS, [value] * 130]), plain.predict_proba(IRIS), atol=1e-6)


@pytest.mark.parametrize(("name", "least"), [("naive", 0.8), ("qda", 0.93), ("lda", 0.89)])
def test_digits_with_blank_pixels(fit, name, least):
    (x, y), (model, tied) = datasets.load_digits(return_X_y=True), CASES[name]
    clf = fit(model, x[:1200], y[:1200], tied=tied, regularize=True)
    assert np.mean(clf.predict(x[1200:]) == y[1200:]) > least


@pytest.mark.parametrize("regularize", [False, True])
@pytest.mark.parametrize("name", ["naive", "naive tied", "qda", "lda", "logistic"])
def test_units_and_offsets(fit, name, regularize):
    (model, tied), moved = CASES[name], IRIS * [1e-9, 1, 1e12, -3] + [0, 1e7, 0, 5]
    first, second = (
        fit(model, x, SPECIES, tied=tied, regularize=regularize).predict_proba(x) for x in (IRIS, moved)
    )
    assert_allclose(first, second, atol=1e-6)


@pytest.mark.parametrize("component", [NAIVE, NORMALS])
def test_a_constant_column_has_no_effect_on_a_mixture_for_each_class(fit, component):
    rows = np.r_[IRIS, IRIS + 9]
    x, y, model = np.c_[rows, np.full(260, 7.0)], np.tile(SPECIES, 2), lk.Mixture(component, k=2)
    clf, plain = (fit(model, each, y, regularize=True) for each in (x, rows))
    assert_allclose(clf.predict_proba(x), plain.predict_proba(rows), atol=1e-6)


@each_case
def test_a_column_that_one_class_lacks(fit, model, tied):
    x = np.where((SPECIES[:, None] == 1) & (np.arange(4) == 3), np.nan, IRIS)
    with pytest.raises(lk.Error, match="class 1"):
        fit(model, x, SPECIES, tied=tied, nan_policy="omit")
    clf = fit(model, x, SPECIES, tied=tied, nan_policy="omit", regularize=True)
    assert np.mean(clf.predict(x) == SPECIES) > 0.8


def test_a_mixture_within_columns():
    x = np.c_[RNG.normal(8 * (np.arange(90) % 2) + 3 * KIND), MIXED["visits"]]
    clf = lk.fit_classifier(lk.Independent({0: lk.Mixture(lk.Normal(), k=2), 1: lk.Poisson()}), x, KIND)
    assert_allclose(np.exp(clf.logpdf(x)), clf.class_prior @ [dist.pdf(x) for dist in clf.dists])


@pytest.mark.parametrize(
    ("model", "y", "options", "message"),
    [
        (lk.Normal(), [0, 0, 1], {}, "3 labels"),
        (lk.Normal(), None, {}, "y is None"),
        (lk.Normal(), [0, 0, 1, None], {}, "nan_policy"),
        (lk.Normal(), np.eye(4), {}, "4 columns"),
        (lk.Normal(), [0, 0, 1, 1], {"weights": [1, 1, 1, -1]}, "weights"),
        (lk.Normal(), [0, 0, 1, 2], {"weights": [1, 1, 1, np.nan]}, "weights"),
        (lk.Normal(), [0, 0, 1, 1], {"weights": [0] * 4}, "weight"),
        (lk.Normal(), [0, 0, 1, 1], {"class_prior": [1]}, "class_prior"),
        (lk.Normal(), [0, 0, 1, 1], {"class_prior": {0: 0.5, 2: 0.5}}, "class_prior"),
        (lk.Normal(), [0, 0, 1, 1], {"tied": ["cov"]}, "tied"),
        (lk.Mixture(lk.Normal(), k=2), [0, 0, 1, 1], {"tied": ["sigma"]}, "tied"),
        (lk.Normal(sigma=[1, 2, 3, 4]), [0, 0, 1, 1], {}, "row by row"),
        (lk.Normal(lk.Linear()), [0, 0, 1, 1], {}, "classifier"),
        (lk.Normal, [0, 0, 1, 1], {}, "call it"),
        (lk.Bernoulli(), [0, 0, 1, 1], {}, r"x\[1\] is 2"),
    ],
)
def test_refusals(model, y, options, message):
    with pytest.raises(lk.DataError, match=message):
        lk.fit_classifier(model, [1, 2, 7, 9], y, **options)


@pytest.mark.parametrize(
    "options", [{"model": lk.Mixture(lk.Normal(), k=2)}, {"model": lk.Logistic(), "tied": ["scale"]}]
)
def test_a_classifier_says_that_max_iter_stopped_it(options):
    rows = {"x": np.random.default_rng(0).gamma(2, size=200), "y": np.arange(200) % 2, **options}
    assert not lk.fit_classifier(**rows).is_stopped
    assert lk.from_json(lk.fit_classifier(**rows, max_iter=0, tol=0).to_json()).is_stopped


@pytest.mark.parametrize("kind", ["U", "S", ">U9"])
def test_a_long_array_of_text_gives_the_classes_of_its_cells(kind):
    y = np.array(["b", "", "a b"]).astype(kind)[np.repeat(SPECIES, 2)][::2]
    classifier, by_number = lk.fit_classifier(NAIVE, IRIS, y), lk.fit_classifier(NAIVE, IRIS, SPECIES)
    assert classifier.classes.tolist() == sorted(set(y.tolist()))
    assert_allclose(classifier.predict_proba(IRIS), by_number.predict_proba(IRIS)[:, [1, 2, 0]], rtol=1e-12)


@pytest.mark.parametrize("model", [NAIVE, lk.MultivariateNormal(structure="diag")])
def test_gaps_in_independent_columns_leave_each_classes_own_moments(model):
    x = np.where(np.random.default_rng(3).random(IRIS.shape) < 0.3, np.nan, IRIS + 1e6)
    for label, dist in enumerate(lk.fit_classifier(model, x, SPECIES, nan_policy="omit").dists):
        assert_allclose(dist.mean(), np.nanmean(x[label == SPECIES], axis=0), rtol=1e-15)
        assert_allclose(dist.var(), np.nanvar(x[label == SPECIES], axis=0), rtol=1e-8)


@pytest.mark.parametrize("model", [NAIVE, lk.Independent({2: lk.Normal(), 0: lk.Normal()})])
def test_a_second_prediction_reads_the_same_columns(model):
    classifier, columns = lk.fit_classifier(model, IRIS, SPECIES), [0, 1, 2, 3] if model is NAIVE else [0, 2]
    peer = naive_bayes.GaussianNB(var_smoothing=0).fit(IRIS[:, columns], SPECIES)
    for rows in (IRIS, IRIS[60:61], IRIS[::-3]):
        assert_allclose(classifier.predict_proba(rows), peer.predict_proba(rows[:, columns]), atol=1e-12)


@pytest.mark.parametrize("unit", [1e-170, 1e-100, 1, 1e170])
@pytest.mark.parametrize("weights", [None, np.arange(130) % 3])
def test_a_matrix_gives_the_classifier_that_its_columns_do(unit, weights):
    x, options = unit * (IRIS + 1e4 * SPECIES[:, None]), {"weights": weights, "class_prior": [0.2, 0.3, 0.5]}
    whole, columns = (lk.fit_classifier(NAIVE, own, SPECIES, **options) for own in (x, dict(enumerate(x.T))))
    for own, other in zip(whole.dists, columns.dists):
        assert list(own.params) == list(other.params)
        assert_allclose(list(own.params.values()), list(other.params.values()), rtol=1e-11)
    new = np.where(np.eye(130, 4), np.nan, x)
    assert_allclose(whole.logpdf(new), columns.logpdf(dict(enumerate(new.T))), rtol=1e-9)
    for copy in (lk.from_json(whole.to_json()), pickle.loads(pickle.dumps(whole))):
        assert_array_equal(copy.logpdf(new), whole.logpdf(new))


def test_too_many_classes_are_refused():
    with pytest.raises(lk.DataError, match="4096"):
        lk.fit_classifier(NAIVE, np.arange(10_000.0)[:, None], np.arange(10_000) // 2)


@pytest.mark.parametrize("model", [NAIVE, lk.MultivariateNormal(structure="diag")])
def test_a_row_with_no_cell_is_an_exact_tie(model):
    for seed in range(10):
        classifier = lk.fit_classifier(
            model, np.random.default_rng(seed).normal(size=(60, 3)), np.arange(60) % 3
        )
        assert classifier.predict(np.full((1, 3), np.nan)) == [0]
