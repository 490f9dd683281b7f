"""The scikit-learn estimators."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import datasets, linear_model, mixture, naive_bayes
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import likeliest as lk
from likeliest.sklearn import BayesClassifier, GaussianMixture, MAPClassifier, MAPRegressor

RNG = np.random.default_rng(0)
KIND = np.repeat([0, 1, 2], [100, 80, 60])
CENTRES = np.array([[0.0, 0], [4, 1], [8, -2]])
X = CENTRES[KIND] + RNG.normal(size=(240, 2)) @ [[1, 0.4], [0, 0.8]]
Y, COUNTS = X @ [0.5, 0] + RNG.normal(size=240), RNG.poisson(np.exp(X @ [0.2, -0.1]))
NOISY, WEIGHTS = np.where(RNG.random(240) < 0.3, RNG.integers(0, 3, 240), KIND), 1 + np.arange(240) % 3
PRECISIONS = {"full": [np.eye(2)] * 3, "tied": np.eye(2), "diag": np.ones((3, 2)), "spherical": np.ones(3)}
FITTED = ("weights_", "means_", "covariances_", "precisions_", "precisions_cholesky_", "lower_bound_")
each_type = pytest.mark.parametrize("form", PRECISIONS)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize(
    "estimator",
    [
        GaussianMixture(),
        GaussianMixture(2, covariance_type="diag", reg_covar=1e-6),
        GaussianMixture(2),
        BayesClassifier(),
        BayesClassifier(lk.MultivariateNormal(), tied=("cov",)),
        MAPRegressor(),
        MAPRegressor(prior=lk.Normal(0, 10)),
        MAPClassifier(),
        MAPClassifier(lk.Laplace(0, 1)),
    ],
    ids=repr,
)
def test_check_estimator(estimator):
    check_estimator(estimator)


@pytest.mark.parametrize(
    ("estimator", "y", "name", "worse", "better"),
    [
        (GaussianMixture(), None, "n_components", 1, 3),
        (BayesClassifier(), KIND, "model", lk.Independent(lk.Normal(mu=0)), lk.MultivariateNormal()),
        (MAPRegressor(), Y, "prior", lk.Normal(0, 1e-3), lk.Laplace(0, 1)),
        (MAPClassifier(), KIND, "prior", lk.Normal(0, 1e-3), None),
    ],
    ids=["mixture", "bayes", "regressor", "classifier"],
)
def test_pipelines_searches_clones_and_pickles(estimator, y, name, worse, better):
    pipeline = make_pipeline(StandardScaler(), estimator)
    key, folds = f"{pipeline.steps[-1][0]}__{name}", KFold(3, shuffle=True, random_state=0)
    search = GridSearchCV(pipeline, {key: [worse, better]}, cv=folds, error_score="raise").fit(X, y)
    assert search.best_params_ == {key: better}
    best = search.best_estimator_
    for twin in (clone(best).fit(X, y), pickle.loads(pickle.dumps(best))):
        assert_array_equal(twin.predict(X), best.predict(X))


def assert_alike(ours, theirs, x, tolerance, order=slice(None)):
    for name in FITTED:
        expected = getattr(theirs, name)
        is_shared = name == "lower_bound_" or (ours.covariance_type == "tied" and name not in FITTED[:2])
        expected = expected if is_shared else expected[order]
        assert np.shape(getattr(ours, name)) == np.shape(expected)
        assert_allclose(getattr(ours, name), expected, tolerance, tolerance, err_msg=name)
    assert_allclose(ours.predict_proba(x), theirs.predict_proba(x)[:, order], atol=tolerance)
    for method in ("score", "score_samples", "aic", "bic"):
        assert_allclose(getattr(ours, method)(x), getattr(theirs, method)(x), tolerance, tolerance)


def starts(form):
    return {"weights_init": [0.2, 0.3, 0.5], "means_init": CENTRES[::-1], "precisions_init": PRECISIONS[form]}


def test_it_has_the_same_arguments_and_attributes():
    ours, theirs = GaussianMixture(3).fit(X), mixture.GaussianMixture(3, random_state=0).fit(X)
    assert ours.get_params().keys() == theirs.get_params().keys()
    assert {name for name in vars(theirs) if name.endswith("_")} <= vars(ours).keys()
    assert (ours.converged_, ours.n_iter_) == (True, len(ours.lower_bounds_))
    assert_array_equal(clone(ours).fit_predict(X), ours.predict_proba(X).argmax(axis=1))


@each_type
@pytest.mark.parametrize("ridge", [None, 0, 1e-6, 0.3])
def test_the_same_optimum(form, ridge):
    options = {"covariance_type": form, "random_state": 0}
    theirs = mixture.GaussianMixture(3, reg_covar=ridge or 0, tol=1e-14, max_iter=999, **options).fit(X)
    ours = GaussianMixture(3, reg_covar=ridge, **options).fit(X)
    assert_alike(ours, theirs, X, 1e-4, np.argsort(theirs.means_[:, 0]))


@each_type
@pytest.mark.parametrize("ridge", [0, 0.01])
@pytest.mark.parametrize("given", ["means_init", "weights_init", "precisions_init", "all"])
def test_given_starts(form, ridge, given):
    start = starts(form) if given == "all" else {given: starts(form)[given]}
    options = {"covariance_type": form, "reg_covar": ridge, "random_state": 0, **start}
    theirs = mixture.GaussianMixture(3, tol=1e-14, max_iter=999, **options).fit(X)
    # Given means decide the order of the components.
    order = slice(None) if "means_init" in start else np.argsort(theirs.means_[:, 0])
    assert_alike(GaussianMixture(3, **options).fit(X), theirs, X, 1e-4, order)


@each_type
@pytest.mark.parametrize("ridge", [0, 0.01])
def test_a_warm_start_takes_the_same_steps(form, ridge):
    options = {"covariance_type": form, "reg_covar": ridge, "max_iter": 2, "tol": 0, **starts(form)}
    pair = [kind(3, warm_start=True, **options) for kind in (GaussianMixture, mixture.GaussianMixture)]
    for _ in range(2):
        for each in pair:
            with pytest.warns(ConvergenceWarning):
                each.fit(X)
        assert_alike(*pair, X, 1e-9)
        assert (pair[0].n_iter_, pair[0].converged_) == (2, False)


@each_type
@pytest.mark.parametrize("has_start", [False, True])
def test_reg_covar_with_a_constant_column(form, has_start):
    x = np.c_[X, np.full(240, 0.1)]
    options = {"covariance_type": form, "reg_covar": 1e-6, "random_state": 0}
    options["means_init"] = np.c_[CENTRES, [0.1] * 3] if has_start else None
    theirs = mixture.GaussianMixture(3, tol=1e-11, max_iter=999, **options).fit(x)
    assert_alike(GaussianMixture(3, **options).fit(x), theirs, x, 1e-4, np.argsort(theirs.means_[:, 0]))


@pytest.mark.parametrize("form", ["full", "tied", "diag"])
def test_without_reg_covar_a_constant_column_moves_no_row(form):
    estimator = GaussianMixture(3, covariance_type=form)
    assert np.mean(estimator.fit_predict(np.c_[X, np.ones(240)]) == estimator.fit_predict(X)) > 0.99


@each_type
def test_reg_covar_holds_up_components_of_equal_rows(form):
    fitted = GaussianMixture(3, covariance_type=form, reg_covar=1e-3).fit(CENTRES[KIND])
    assert_allclose(fitted.means_, CENTRES, atol=1e-9)
    assert_allclose(fitted.precisions_, 1e3 * np.array(PRECISIONS[form]), atol=1e-6)


@pytest.mark.parametrize("form", ["full", "diag"])
def test_reg_covar_on_digits(form):
    x = datasets.load_digits().data[:500]
    ours = GaussianMixture(10, covariance_type=form, reg_covar=1e-6).fit(x)
    # There are many optima, so ours is checked as a fixed point of scikit-learn's step.
    start = {f"{name}_init": getattr(ours, f"{name}_") for name in ("weights", "means", "precisions")}
    assert_allclose(
        mixture.GaussianMixture(10, covariance_type=form, **start).fit(x).score(x), ours.score(x), rtol=1e-6
    )


@pytest.mark.parametrize("method", ["kmeans", "k-means++", "random", "random_from_data"])
def test_every_init_params_finds_the_optimum(method):
    state = np.random.RandomState(1)
    fitted = GaussianMixture(3, init_params=method, n_init=3, random_state=state).fit(X)
    assert_allclose(fitted.score(X), GaussianMixture(3).fit(X).score(X))


def test_samples():
    fitted = GaussianMixture(3, random_state=0).fit(X)
    rows, components = fitted.sample(20_000)
    assert_allclose(np.bincount(components) / 20_000, fitted.weights_, atol=0.015)
    assert_allclose(np.cov(rows[components == 1].T), fitted.covariances_[1], atol=0.08)
    assert fitted.sample()[0].shape == (1, 2)


@pytest.mark.parametrize(
    "options",
    [
        {"n_components": 0},
        {"n_components": 241},
        {"covariance_type": "band"},
        {"init_params": "guess"},
        {"reg_covar": -1},
        {"reg_covar": "a"},
        {"tol": -1, "reg_covar": 1, "means_init": [[0, 0]]},
        {"max_iter": -1, "reg_covar": 1, "means_init": [[0, 0]]},
        {"n_init": 0},
        {"means_init": [[0, 0, 0]]},
        {"weights_init": [0.5]},
        {"precisions_init": np.eye(3)},
        {"precisions_init": np.zeros((1, 2, 2))},
    ],
    ids=lambda options: next(iter(options)),
)
def test_a_bad_argument_is_named(options):
    with pytest.raises(lk.DataError, match=next(iter(options))):
        GaussianMixture(**options).fit(X)


@pytest.mark.parametrize(
    ("ours", "theirs", "y"),
    [
        (MAPRegressor(), linear_model.LinearRegression(), Y),
        (MAPRegressor(lk.Normal(lk.Linear(), 1), prior=lk.Normal(0, 0.1)), linear_model.Ridge(100), Y),
        (
            MAPRegressor(lk.Normal(lk.Linear(), 1), prior=lk.Laplace(0, 0.01)),
            linear_model.Lasso(100 / WEIGHTS.sum(), tol=1e-12),
            Y,
        ),
        (MAPRegressor(lk.Poisson(lk.Linear())), linear_model.PoissonRegressor(alpha=0, tol=1e-10), COUNTS),
        (MAPClassifier(), linear_model.LogisticRegression(alpha=0, tol=1e-10), NOISY == 1),
        (MAPClassifier(lk.Normal(0, 0.1)), linear_model.LogisticRegression(alpha=100, tol=1e-10), NOISY),
    ],
    ids=["least squares", "ridge", "lasso", "poisson", "logistic", "multinomial"],
)
def test_linear_models(ours, theirs, y):
    pair = [each.fit(X, y, sample_weight=WEIGHTS) for each in (ours, theirs)]
    for name in ("coef_", "intercept_"):
        assert_allclose(*(getattr(each, name) for each in pair), atol=1e-5, strict=True)
    for method in ("predict", "predict_proba", "predict_log_proba", "decision_function"):
        if hasattr(theirs, method):
            assert_allclose(*(getattr(each, method)(X) for each in pair), atol=1e-4)


def test_weak_priors_where_there_is_no_estimate():
    assert MAPClassifier().fit(X, X[:, 0] > 3).score(X, X[:, 0] > 3) > 0.98
    twice = np.c_[X, X]
    assert_allclose(
        MAPRegressor().fit(twice, Y).predict(twice), MAPRegressor().fit(X, Y).predict(X), atol=0.02
    )
    assert BayesClassifier().fit(x := np.c_[X, KIND == 0], KIND).score(x, KIND) > 0.95


def test_a_linear_slot_may_name_a_frames_columns():
    frame = pd.DataFrame(X, columns=["a", "b"])
    fitted = MAPRegressor(lk.Normal(lk.Linear(["b"]))).fit(frame, Y)
    assert_allclose(fitted.predict(frame), np.polyval(np.polyfit(X[:, 1], Y, 1), X[:, 1]))


def test_gaussian_naive_bayes_with_missing_cells():
    x, y = datasets.load_iris(return_X_y=True)
    names = np.array(["a", "b", "c"])[y]
    fitted, other = (
        BayesClassifier().fit(x, names),
        naive_bayes.GaussianNB(var_smoothing=0).fit(x[:, 1:], names),
    )
    assert_array_equal(fitted.classes_, other.classes_)
    assert_allclose(fitted.predict_proba(x * [np.nan, 1, 1, 1]), other.predict_proba(x[:, 1:]), atol=1e-12)


def test_a_bayes_classifier_takes_labels_by_name():
    frame = pd.DataFrame({"size": X[:, 0], "colour": np.array(["r", "g", "b"])[NOISY]})
    model = lk.Independent({"size": lk.Normal(), "colour": lk.Categorical()})
    expected = lk.fit_classifier(model, frame, KIND).predict_proba(frame)
    assert_allclose(BayesClassifier(model).fit(frame, KIND).predict_proba(frame), expected)


def test_each_row_takes_its_mean_or_else_its_median():
    x = np.linspace(-1, 1, 200)[:, None]
    y = 1 + np.random.default_rng(0).pareto(np.exp(2 * x[:, 0]))
    regressor = MAPRegressor(lk.Pareto(shape=lk.Linear(), scale=1)).fit(x, y)
    heavy, light = np.exp(regressor.intercept_ + regressor.coef_ * [-1, 1])
    np.testing.assert_allclose(regressor.predict([[-1], [1]]), [2 ** (1 / heavy), light / (light - 1)])
