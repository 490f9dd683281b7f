"""Bad input gets an error that names the argument, the position, the value and the requirement."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest

import likeliest as lk

NAN, INF = np.nan, np.inf
X = [1.0, 2, 4, 3, 11, 12, 15, 13]
ROWS = np.c_[X, [2.0, 1, 3, 7, 5, 9, 4, 6]]
TWO = lk.Mixture(lk.Normal(), k=2)
FRAME = pd.DataFrame({"height": X, "count": 1})
ONE_COLUMN = [lk.Normal(), lk.StudentT(), lk.Poisson(), lk.Categorical(), TWO]
SEVERAL_COLUMNS = [
    lk.MultivariateNormal(),
    lk.Independent(lk.Normal()),
    lk.Multinomial(),
    lk.Mixture(lk.MultivariateNormal(), k=2),
]
EVERY_KIND = [(model, X) for model in ONE_COLUMN] + [(model, ROWS) for model in SEVERAL_COLUMNS]


def assert_refused(call, *words):
    with pytest.raises(lk.DataError) as caught:
        call()
    message = str(caught.value)
    assert all(word.lower() in message.lower() for word in words), message


def test_errors_share_a_base_and_pickle():
    assert all(issubclass(kind, lk.Error) for kind in (lk.DataError, lk.NoEstimateError, lk.ConvergenceError))
    assert all(issubclass(kind, ValueError) for kind in (lk.DataError, lk.NoEstimateError))
    assert pickle.loads(pickle.dumps(lk.ConvergenceError("gave up", {"mu": 1.0}))).last == {"mu": 1.0}


@pytest.mark.parametrize(
    ("model", "x", "words"),
    [
        (lk.Normal(), [1, 2, NAN], ["x[2]", "nan", "nan_policy"]),
        (lk.Normal(), [1, INF, 2], ["x[1]", "inf", "finite"]),
        (lk.Laplace(), [1, -INF, 2], ["x[1]", "-inf", "finite"]),
        (lk.Normal(), [1, "two", 3], ["x[1]", "'two'", "number"]),
        (lk.Normal(), pl.Series(["a", "b"]), ["x[0]", "'a'", "number"]),
        (lk.Normal(), [1j, 2], ["x[0]", "real"]),
        (lk.Normal(), np.array(["2020-01-01"], "M8[D]"), ["x[0]", "2020", "number"]),
        (lk.Normal(), pd.Series(pd.to_timedelta([1, 2], unit="D")), ["x[0]", "number"]),
        (lk.Normal(), [[1, 2], [3]], ["x", "rectangular"]),
        (lk.Normal(), (value for value in X), ["x", "generator"]),
        (lk.Normal(), None, ["x", "None"]),
        (lk.Gamma(), [1, 2, -3.5], ["x[2]", "-3.5", "0"]),
        (lk.LogNormal(), [1, 0, 2], ["x[1]", "0"]),
        (lk.Beta(), [0.5, 1.5], ["x[1]", "1.5"]),
        (lk.Bernoulli(), [0, 1, 2], ["x[2]", "2", "0 to 1"]),
        (lk.Poisson(), [1, 2.5], ["x[1]", "2.5", "whole"]),
        (lk.Poisson(), [1, -2], ["x[1]", "-2"]),
        (lk.Geometric(), [1, 0], ["x[1]", "0", "1"]),
        (lk.Binomial(5), [1, 7], ["x[1]", "7"]),
        (lk.Binomial([5, 2]), [1, 3], ["x[1]", "3"]),
        (lk.Truncated(lk.Normal(), low=0), [1, 2, -3], ["x[2]", "-3"]),
        (lk.Categorical(labels=["a", "b"]), ["a", "c"], ["x[1]", "'c'", "labels"]),
        (lk.Categorical(), ["a", None], ["x[1]", "nan_policy"]),
        (TWO, [*X, NAN], ["x[8]", "nan", "nan_policy"]),
        (TWO, [*X, INF], ["x[8]", "inf", "finite"]),
        (lk.Mixture(lk.Poisson(), k=2), [*X, 0.5], ["x[8]", "0.5"]),
        (lk.Mixture(lk.Gamma(), k=2), [*X, -1], ["x[8]", "-1"]),
        (lk.MultivariateNormal(), [*ROWS, [1, NAN]], ["8", "1]", "nan", "nan_policy"]),
        (lk.MultivariateNormal(), [*ROWS, [INF, 1]], ["8", "0]", "inf", "finite"]),
        (lk.MultivariateNormal(), pd.DataFrame({"a": X, "b": [*X[1:], NAN]}), ["'b'", "7", "nan"]),
        (lk.MultivariateNormal(), pd.DataFrame({"a": X, "b": "text"}), ["'b'", "'text'", "number"]),
        (lk.MultivariateNormal(mean=[0, 0, 0]), ROWS, ["x", "2 columns", "3"]),
        (lk.MultivariateNormal(), np.ones((2, 2, 2)), ["x", "(2, 2, 2)"]),
        (lk.Dirichlet(), [[0.5, 0.5], [0.5, 0.75]], ["x[1]", "1.25", "sum to 1"]),
        (lk.Dirichlet(), [[0.5, 0.5], [1.5, -0.5]], ["x[", "1", ".5"]),
        (lk.Multinomial(4), [[1, 3], [2, 3]], ["x[1]", "5", "sum"]),
        (lk.Multinomial(), [[1, 3], [2.5, 1.5]], ["x[", "2.5", "whole"]),
        (lk.Independent({"a": lk.Poisson()}), {"a": [1, -1]}, ["'a'", "[1]", "-1"]),
        (lk.Independent(lk.Normal()), {"a": X, "b": X[:3]}, ["'b'", "3", "8"]),
        (lk.MultivariateNormal(), {"a": X, "b": X[:3]}, ["'b'", "3", "8"]),
        (lk.Normal(sigma=[1, 2]), X, ["sigma", "2 values", "8 rows"]),
        (lk.Normal, X, ["model", "lk.Normal()"]),
        ("normal", X, ["model", "'normal'"]),
        (lk.Normal(mu=lk.Poisson(3)), X, ["discrete", "grid"]),
        (lk.Normal(sigma=lk.Uniform(-2, -1)), X, ["sigma", "no mass"]),
    ],
    ids=lambda value: repr(value)[:50] if isinstance(value, lk.Model) else "",
)
def test_bad_rows_are_named(model, x, words):
    assert_refused(lambda: lk.fit(model, x), *words)


@pytest.mark.parametrize("model", [lk.Gamma(), lk.Mixture(lk.Gamma(), k=2)], ids=repr)
def test_the_first_bad_row_of_many_is_the_one_named(model):
    x = np.linspace(1, 2, 300_000)
    x[[123_456, 250_000]] = -1, -2
    assert_refused(lambda: lk.fit(model, x), "x[123456]", "-1")


@pytest.mark.parametrize(("model", "x"), EVERY_KIND, ids=lambda value: type(value).__name__)
class TestEveryKindOfModel:
    def test_no_rows(self, model, x):
        assert_refused(lambda: lk.fit(model, np.array(x)[:0]), "x", "row")
        assert_refused(lambda: lk.fit(model, []), "x")
        assert_refused(lambda: lk.fit(model, np.array(x) * NAN, nan_policy="omit"), "x", "row")
        assert_refused(lambda: lk.fit(model, x, weights=np.zeros(8)), "weight")

    @pytest.mark.parametrize("bad", [-1.5, NAN, INF])
    def test_bad_weights(self, model, x, bad):
        assert_refused(lambda: lk.fit(model, x, weights=[1, 1, 1, bad, 1, 1, 1, 1]), "weights[3]", str(bad))

    def test_weights_of_the_wrong_shape(self, model, x):
        assert_refused(lambda: lk.fit(model, x, weights=[1, 2, 3]), "weights", "3", "8")
        assert_refused(lambda: lk.fit(model, x, weights=np.ones((8, 2))), "weights", "(8, 2)")

    def test_a_start_of_another_form(self, model, x):
        assert_refused(lambda: lk.fit(model, x, start=lk.Beta(1, 2)))


@pytest.mark.parametrize("model", ONE_COLUMN, ids=repr)
@pytest.mark.parametrize("form", [np.array, np.ndarray.tolist, pd.DataFrame, pl.DataFrame])
def test_a_matrix_is_never_flattened(model, form):
    assert_refused(lambda: lk.fit(model, form(ROWS)), "fit_groups", "Independent")


def test_a_grid_checks_its_rows_as_a_fit_does():
    model, axes = lk.Poisson(), {"rate": [1, 2]}
    assert_refused(lambda: lk.grid(model, ROWS, axes), "fit_groups", "Independent")
    assert_refused(lambda: lk.grid(model, [1, NAN], axes), "x[1]", "nan")
    assert_refused(lambda: lk.grid(model, [1, 2.5], axes), "x[1]", "2.5")
    assert_refused(lambda: lk.grid(model, [1, 2], axes, weights=[1, -1]), "weights[1]", "-1")


@pytest.mark.parametrize("model", [lk.Normal(), TWO], ids=repr)
@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("nan_policy", "drop"),
        ("regularize", "yes"),
        ("accelerate", "no"),
        ("progress", "bar"),
        ("n_starts", 0),
        ("n_starts", 2.5),
        ("max_iter", -1),
        ("tol", -1.0),
        ("tol", NAN),
        ("start", {"mu": 0}),
        ("rng", "seed"),
        ("rng", -1),
    ],
)
def test_bad_options_are_named(model, name, value):
    assert_refused(lambda: lk.fit(model, X, **{name: value}), name, repr(value))


BAD_CALLS = [
    (lambda: lk.Normal(0, -1), ["sigma", "-1", "0"]),
    (lambda: lk.Normal(NAN, 1), ["mu", "nan"]),
    (lambda: lk.Normal(0, [1, 2, -3]), ["sigma[2]", "-3"]),
    (lambda: lk.Normal(0, 1, var=1), ["sigma", "var"]),
    (lambda: lk.Normal(mu=None), ["mu", "None", "leave it out"]),
    (lambda: lk.Gamma(2, rate=None), ["rate", "None"]),
    (lambda: lk.Categorical(None), ["probs", "None"]),
    (lambda: lk.MultivariateNormal(cov=None), ["cov", "None"]),
    (lambda: lk.Mixture(lk.Normal(), k=2, weights=None), ["weights", "None"]),
    (lambda: lk.Bernoulli(1.5), ["p", "1.5", "1"]),
    (lk.Binomial, ["n", "must be given"]),
    (lambda: lk.Binomial(2.5, 0.5), ["n", "2.5", "whole"]),
    (lambda: lk.Binomial(lk.Gamma(2, rate=1)), ["n", "never estimated"]),
    (lambda: lk.Uniform(2, 1), ["low", "high"]),
    (lambda: lk.Truncated(lk.Normal(), low=2, high=1), ["low", "high"]),
    (lambda: lk.fit(lk.Normal(mu=lk.Normal()), [1, 2]), ["mu", "prior"]),
    (lambda: lk.Normal(mu=lk.Normal), ["mu"]),
    (lambda: lk.Normal().logpdf(1), ["mu", "not known"]),
    (lambda: lk.Categorical([0.5, 0.6]), ["probs", "1.1"]),
    (lambda: lk.Categorical([1.5, -0.5]), ["probs[1]", "-0.5"]),
    (lambda: lk.Categorical([0.5, 0.5], labels=["a"]), ["probs", "labels"]),
    (lambda: lk.Categorical(labels=["a", "a"]), ["labels", "distinct"]),
    (lambda: lk.Dirichlet([1, 0]), ["alpha[1]", "0"]),
    (lambda: lk.MultivariateNormal([0, 0], [[1, 2], [2, 1]]), ["cov", "positive definite"]),
    (lambda: lk.MultivariateNormal([0, 0], [[1, 0.5], [0, 1]]), ["cov[0, 1]", "symmetric"]),
    (lambda: lk.MultivariateNormal([0, 0], np.eye(3)), ["mean", "cov", "3"]),
    (lambda: lk.MultivariateNormal(structure="tied"), ["structure", "'tied'", "'diag'"]),
    (lambda: lk.InverseWishart(1, np.eye(3)), ["df", "1", "2"]),
    (lambda: lk.Mixture(lk.Normal()), ["k"]),
    (lambda: lk.Mixture(lk.Normal(), k=0), ["k", "0"]),
    (lambda: lk.Mixture(lk.Normal(), k=2, weights=[0.2, 0.3, 0.5]), ["weights", "3", "2"]),
    (lambda: lk.Mixture(lk.Normal(), k=2, tied=["sd"]), ["tied", "'sd'", "sigma"]),
    (lambda: lk.Mixture(lk.Normal(sigma=[1, 2]), k=2), ["sigma", "list"]),
    (lambda: lk.Censored([1, 5], [2, 4]), ["lower[1]", "5", "upper"]),
    (lambda: lk.Censored([1, 2], [2, 3, 4]), ["lower", "upper", "2", "3"]),
    (lambda: lk.Censored.right([1, 2], censored=[0, 2]), ["censored[1]", "2"]),
    (lambda: lk.Censored.right([1, 2]), ["censored", "observed"]),
    (lambda: lk.fit(lk.Normal(), "hieght", data=FRAME), ["data", "'hieght'", "'height'"]),
    (lambda: lk.fit(lk.Normal(), "height", weights="cuont", data=FRAME), ["'cuont'", "'count'"]),
    (lambda: lk.fit(lk.Normal(sigma="cuont"), "height", data=FRAME), ["'cuont'", "'count'"]),
    (lambda: lk.fit(lk.Independent({"hieght": lk.Normal()}), FRAME), ["'hieght'", "'height'"]),
    (lambda: lk.fit(lk.Normal(), "height"), ["'height'", "data="]),
    (lambda: lk.fit(lk.Beta(), "height", data=FRAME / 10), ["'height'", "[4]", "1.1"]),
    (lambda: lk.fit(lk.Normal(), X).interval("sd"), ["'sd'", "sigma"]),
    (lambda: lk.fit(lk.Normal(sigma=1), X).interval("sigma"), ["'sigma'", "known"]),
    (lambda: lk.fit(lk.Normal(), X).interval("mu", 95), ["level", "95"]),
    (lambda: lk.fit(lk.Normal(), X).interval("mu", method="exact"), ["method", "'exact'", "'wald'"]),
    (lambda: lk.fit(lk.Normal(), X).interval(["mu", "sigma"]), ["mu"]),
]


@pytest.mark.parametrize(("call", "words"), BAD_CALLS, ids=[" ".join(words) for _, words in BAD_CALLS])
def test_bad_arguments_are_named(call, words):
    assert_refused(call, *words)
