"""Columns, starts and values by row are matched to what they belong to, or refused."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import likeliest as lk

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(RNG.normal([0, 5, -9], [1, 2, 3], (60, 3)), columns=list("abc"))
Y = FRAME.to_numpy() @ [1, 2, 3]
COUNTS, YEARS = np.array([2, 4, 9, 3]), np.array([1.0, 2, 3, 2])
DOSES = {"dose": np.array([0.0, 0, 1, 1])}


def copies(fit):
    return fit, lk.from_json(fit.to_json()), pickle.loads(pickle.dumps(fit))


def chunks(frame):
    return lk.Chunks(lambda: iter([frame[:30], frame[30:]]))


@pytest.mark.parametrize(
    "model",
    [lk.Normal(lk.Linear(["c", "b", "a"]), 1), lk.Truncated(lk.Normal(lk.Linear([2, 1, 0]), 1), low=-1e3)],
)
def test_a_regression_refuses_a_matrix_if_the_orders_differed(model):
    streamed = lk.fit(model, "y", data=chunks(FRAME.assign(y=Y)))
    for fit in (*copies(lk.fit(model, Y, data=FRAME)), streamed):
        assert_allclose(fit.predict(FRAME).params["mu"], Y, atol=1e-5)
        with pytest.raises(lk.DataError, match="another order"):
            fit.predict(FRAME.to_numpy())


def test_a_matrix_serves_if_the_orders_agreed():
    fit = lk.fit(lk.Normal(lk.Linear(list("abc")), 1), Y, data=FRAME)
    assert_allclose(fit.predict(FRAME.to_numpy()).mean(), Y)
    dist = lk.fit(lk.Independent({"a": lk.Normal(), "c": lk.Normal()}), FRAME).dist
    x = FRAME[["a", "c"]].to_numpy()
    assert_allclose(dist.logpdf(x), stats.norm(x.mean(axis=0), x.std(axis=0)).logpdf(x).sum(axis=1))


@pytest.mark.parametrize("part", [lk.Normal(), lk.Logistic()])
def test_independent_columns_refuse_a_matrix_if_the_orders_differed(part):
    model, frame = lk.Independent({"b": part, "a": part}), FRAME[["a", "b"]]
    fits = [*copies(lk.fit(model, frame)), *copies(lk.fit(lk.Mixture(model, k=1), frame))]
    classifier = lk.fit_classifier(model, frame, np.arange(60) % 2)
    groups = lk.fit_groups(model, frame, by=np.arange(60) % 2)
    dists = [fit.dist for fit in (*fits, lk.fit(model, chunks(frame)), groups)]
    for dist in (*dists, dists[3].components[0], *copies(classifier)):
        assert_allclose(dist.logpdf(frame[:2]), dist.logpdf(frame[["b", "a"]][:2]))
        with pytest.raises(lk.DataError, match="another order"):
            dist.logpdf(frame[:2].to_numpy())


def test_a_start_is_matched_by_name_in_groups_and_classes():
    model, halves = lk.Mixture(lk.MultivariateNormal(), k=2), np.arange(60) % 2
    start = lk.fit(model, FRAME, regularize=True).dist
    options, shuffled = {"start": start, "max_iter": 1, "accelerate": False}, FRAME[["c", "a", "b"]]
    steps = [lk.em_step(model, FRAME[halves == half], start)[0] for half in (0, 1)]
    expected = [step.loglik(FRAME[halves == half]) for half, step in enumerate(steps)]
    assert_allclose(lk.fit_groups(model, shuffled, by=halves, **options).loglik, expected)
    dists = lk.fit_classifier(model, shuffled, halves, **options).dists
    assert_allclose([dist.loglik(FRAME[halves == half]) for half, dist in enumerate(dists)], expected)


def test_a_regression_refuses_a_start_in_another_order():
    model = lk.Normal(lk.Linear(), 1)
    with pytest.raises(lk.DataError, match="start's order"):
        lk.fit(model, Y, data=FRAME[["c", "a", "b"]], start=lk.fit(model, Y, data=FRAME).dist)


@pytest.mark.parametrize(
    ("model", "known"),
    [
        (lk.Poisson(lk.Linear(), exposure=YEARS), {"exposure": np.ones(4)}),
        (lk.Poisson(lk.Linear(offset=np.log(YEARS))), {"offset": np.zeros(4)}),
    ],
)
def test_new_rows_never_take_a_training_array(model, known):
    fit, new, rates = lk.fit(model, COUNTS, data=DOSES), {"dose": [1, 1, 0, 0]}, np.repeat([6 / 3, 12 / 5], 2)
    assert_allclose(fit.predict(DOSES).mean(), rates * YEARS)
    for each in copies(fit):
        assert_allclose(each.predict(new, **known).mean(), rates[::-1])
        with pytest.raises(lk.DataError, match=f"pass {next(iter(known))}="):
            each.predict(new)


def test_new_rows_need_their_own_truncation_bounds():
    fit = lk.fit(lk.Truncated(lk.Exponential(scale=lk.Linear()), low=YEARS), COUNTS, data=DOSES)
    with pytest.raises(lk.DataError, match="pass low="):
        fit.predict({"dose": [0, 0, 1, 1]})
    assert_allclose(fit.predict({"dose": [0, 1]}, low=[0, 10]).mean(), [1.5, 13.5], rtol=1e-6)


def test_a_named_column_predicts_without_a_linear_slot():
    fit = lk.fit(lk.Poisson(exposure="years"), COUNTS, data={"years": YEARS})
    assert_allclose(fit.predict({"years": [1, 10]}).mean(), [18 / 8, 180 / 8])


@pytest.mark.parametrize(
    "options",
    [
        {"offset": np.arange(60)},
        {"coef": [1, 2, 3]},
        {"intercept": 1},
        {"coef": lk.Normal(1, 1)},
        {"coef": lk.StudentT(3, [0, 0, 2], 1)},
        {"intercept": lk.Laplace(-1, 1)},
    ],
)
def test_what_cancels_in_a_softmax_is_refused(options):
    with pytest.raises(lk.DataError, match="softmax"):
        lk.fit(lk.Categorical(lk.Linear(**options)), np.arange(60) % 3, data=FRAME)


def test_a_tie_ties_something_or_is_refused():
    halves, columns = np.arange(60) % 2, lk.Independent(lk.Normal())
    for call in (
        lambda: lk.Mixture(lk.Normal(), k=2, tied=["0.sigma"]),
        lambda: lk.fit(lk.Mixture(columns, k=2, tied=["x.sigma"]), FRAME),
        lambda: lk.fit_classifier(lk.Normal(), Y, halves, tied=["x.sigma"]),
        lambda: lk.fit_classifier(columns, FRAME, halves, tied=["0.a.sigma"]),
    ):
        with pytest.raises(lk.DataError, match="tied names"):
            call()
    pooled = np.sqrt(FRAME["a"].groupby(halves).var(ddof=0).mean())
    for dist in lk.fit_classifier(columns, FRAME, halves, tied=["a.sigma"]).dists:
        assert_allclose(dist.params["a.sigma"], pooled)
