"""What a newcomer is likely to try, and the message that sets them right."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pytest

import likeliest as lk

PEOPLE = pd.DataFrame({"age": [26, 28, 31, 66, 68, 73], "income": [30, 37, 35, 50, 59, 58]})


def test_a_list_of_labels_is_a_response_beside_data():
    y, data = ["no", "yes", "no", "yes", "yes", "no", "yes", "yes"], {"x": list(range(8))}
    slopes = lk.fit(lk.Categorical(lk.Linear()), y, data=data).params["probs.coef"]
    logit = lk.fit(lk.Bernoulli(lk.Linear()), np.equal(y, "yes"), data=data).params["p.coef"]
    assert np.diff(slopes).ravel() == pytest.approx(logit)
    assert lk.fit(lk.Categorical(), ["a", "b"], weights="n", data={"n": [1, 3]}).params["probs"].tolist() == [
        0.25,
        0.75,
    ]


def test_results_show_labels_and_columns():
    assert lk.fit(lk.Categorical(), [1, 2, 2, 5]).names == ["probs[1]", "probs[2]", "probs[5]"]
    fit = lk.fit(lk.MultivariateNormal(), PEOPLE)
    assert fit.names[:4] == ["mean[age]", "mean[income]", "cov[age, age]", "cov[income, age]"]
    assert np.mean(fit.interval("mean[income]", method="wald")) == pytest.approx(PEOPLE.income.mean())
    assert lk.fit(lk.Categorical(), [1, "1"]).names == ["probs[1]", "probs['1']"]
    groups = lk.fit_groups(lk.Categorical(), [1, 1, 2, 3], by=[0] * 4)
    assert lk.from_json(groups.to_json())[0].names == groups[0].names == ["probs[1]", "probs[2]", "probs[3]"]
    assert "probs[paid]" in lk.fit_classifier(lk.Categorical(), ["free", "paid"], [0, 1]).summary()


def test_a_grid_says_when_its_axis_cuts_off_the_peak():
    def is_noted(model, x, **axes):
        return "widen that axis" in lk.grid(model, x, axes).summary()

    assert is_noted(lk.Normal(sigma=1), [47, 48], mu=np.linspace(0, 10, 101))
    assert not is_noted(lk.Normal(sigma=1), [4, 5], mu=np.linspace(0, 10, 101))
    assert is_noted(lk.Bernoulli(), [1] * 19 + [0], p=np.linspace(0.1, 0.8, 8))
    assert not is_noted(lk.Uniform(0), [1, 2, 3], high=np.linspace(3, 30, 500))
    assert not is_noted(lk.VonMises(kappa=2), [3.1, -3.1], mu=np.linspace(-np.pi, np.pi, 99))
    assert not is_noted(lk.Poisson(), [0, 0, 0], rate=np.geomspace(1e-8, 10, 100))
    assert not is_noted(lk.Bernoulli(), [1, 1], p=np.linspace(0.01, 0.99, 99))


def test_std_is_the_root_of_the_variance():
    assert lk.Poisson([4, 9]).std().tolist() == [2, 3]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: lk.fit(lk.Mixture(lk.Normal(), k=2), PEOPLE.age).dist.predict(PEOPLE), "models one"),
        (lambda: lk.fit(lk.Normal(), "x", data=pl.read_csv(io.StringIO("x\n1.5\nNA\n4"))), r"\[1\] is 'NA'"),
        (lambda: lk.fit(lk.Normal(), "x", data="people.csv"), "it is a str"),
        (lambda: lk.fit(lk.Normal(), "x", data=pl.LazyFrame({"x": [1, 2]})), "collect"),
        (lambda: lk.fit(PEOPLE.age, lk.Normal()), "the model comes first"),
        (lambda: lk.from_json("fit.json"), "read_text"),
        (
            lambda: lk.fit(lk.Normal(lk.Linear()), "income", data=PEOPLE).interval("age"),
            r"mean 'mu.coef\[age\]'",
        ),
        (
            lambda: lk.likelihood_ratio_test(
                lk.fit(lk.Independent({1: lk.Normal(0)}), X := PEOPLE.to_numpy()),
                lk.fit(lk.Independent({0: lk.Normal()}), X),
                assume_nested=True,
            ),
            "different data",
        ),
    ],
)
def test_a_slip_gets_a_message_that_names_it(call, message):
    with pytest.raises(lk.DataError, match=message):
        call()
