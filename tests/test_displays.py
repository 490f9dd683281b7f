"""Results as text and as HTML."""

from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest

import likeliest as lk
from likeliest.results.text import Report, shortened

NASTY = "<script>$a & b$</script>"
X = [1.0, 2.0, 4.0, 9.0]
RESULTS = {
    "fit": lambda: lk.fit(lk.Independent(lk.Normal()), {NASTY: X}),
    "grid": lambda: lk.grid(lk.Independent({NASTY: lk.Poisson()}), {NASTY: X}, {f"{NASTY}.rate": [3, 4, 5]}),
    "groups": lambda: lk.fit_groups(lk.Poisson(), "x", by="k", data=pl.DataFrame({"x": X, "k": [NASTY] * 4})),
    "regression": lambda: lk.fit(lk.Normal(lk.Linear()), X, data={NASTY: [0, 1, 2, 3]}),
    "classifier": lambda: lk.fit_classifier(lk.Independent(lk.Normal()), {NASTY: X}, [0, 0, 1, 1]),
    "comparison": lambda: lk.compare({NASTY: lk.Normal(), "beta": lk.Beta()}, X),
    "gof": lambda: lk.fit(lk.Categorical([0.5, 0.5], labels=[NASTY, "b"]), ["b", NASTY]).gof(19),
    "ratio": lambda: lk.likelihood_ratio_test(
        *(
            lk.fit(lk.Categorical(p, labels=[NASTY, "b"]), ["b", NASTY])
            for p in ([0.4, 0.6], lk.Dirichlet([2, 2]))
        ),
        method="chi2",
    ),
}


@pytest.mark.parametrize("name", RESULTS)
def test_html_is_escaped_and_says_what_the_text_does(name):
    result = RESULTS[name]()
    html, text = result._repr_html_(), result.summary()
    tree = ElementTree.fromstring(html.replace("<br>", " "))
    assert NASTY in text
    assert tree.find(".//script") is None
    assert "$a" not in html
    assert "".join("".join(tree.itertext()).split()) == "".join(text.split())


def test_words_go_left_and_numbers_right():
    report = Report(["title"], ["", "value"], [["a", "1"], ["long", "22.5"]], ["note"])
    assert report.text().split("\n") == ["title", "        value", "  a         1", "  long   22.5", "note"]


def test_a_long_model_keeps_what_tells_it_apart():
    assert (
        shortened(lk.Poisson(1 / 3, exposure=np.linspace(1, 2, 50)))
        == "Poisson(rate=0.3333333, exposure=[…])"
    )
    wide = lk.Mixture(lk.Independent({f"column {i}": lk.Normal() for i in range(50)}), k=3)
    assert len(shortened(wide, 60)) == 60
    assert shortened(wide, 60).endswith("k=3)")


def test_large_results_stay_short():
    fits = lk.fit_groups(lk.Poisson(), np.ones((5000, 2)), axis=1)
    assert len(fits.summary().split("\n")) < 20
    assert "4,990 more groups" in fits._repr_html_()
    html = lk.fit(lk.MultivariateNormal(), np.random.default_rng(0).normal(size=(200, 60)))._repr_html_()
    assert html.count("<tr>") == 61
    assert "summary() has them" in html


def test_results_that_lack_something_still_show():
    assert "no posterior" in lk.grid(lk.Uniform(low=0), X, {"high": [1, 2]}).summary()
    with pytest.warns(lk.GroupWarning):
        assert "invalid_data" in lk.fit_groups(lk.Gamma(), [1, 2, -1], by=[1, 1, 2])._repr_html_()
    x = np.r_[X, 50, 52, 57]
    fit = lk.fit(lk.Mixture(lk.Normal(), k=2), x)
    x += 1
    assert "no standard errors" in fit.summary()
    assert "1.mu" in fit._repr_html_()


PAIRS = np.c_[X, [3, 1, 4, 1]]
WITHOUT_ROWS = {
    "chunks": lambda: lk.fit(lk.Normal(), lk.Chunks(iter([X]))),
    "passes": lambda: lk.fit(lk.Logistic(), lk.Chunks([X])),
    "columns": lambda: lk.fit(lk.Independent(lk.Normal()), lk.Chunks([PAIRS])),
    "regression": lambda: lk.fit(lk.Normal(lk.Linear()), 0, data=lk.Chunks([PAIRS])),
    "summary": lambda: lk.Summary(lk.Gamma()).update(X).fit(),
    "vectors": lambda: lk.Summary(lk.MultivariateNormal()).update(PAIRS).fit(),
    "saved": lambda: lk.from_json(lk.fit(lk.Normal(), X).to_json()),
    "saved regression": lambda: lk.from_json(lk.fit(lk.Normal(lk.Linear()), 0, data=PAIRS).to_json()),
}


@pytest.mark.parametrize("name", WITHOUT_ROWS)
def test_a_fit_without_its_rows_shows_but_is_not_judged(name):
    fit = WITHOUT_ROWS[name]()
    assert "stderr" in fit.summary()
    assert "stderr" in fit._repr_html_()
    for ask in (
        fit.gof,
        fit.plot,
        lambda: fit.plot("qq"),
        lambda: fit.plot("posterior"),
    ):
        with pytest.raises(lk.DataError, match=r"rows in memory|a saved fit does not hold"):
            ask()


def test_a_large_classifier_stays_short():
    x = np.random.default_rng(0).normal(size=(200, 30))
    text = repr(lk.fit_classifier(lk.Independent(lk.Normal()), x, np.arange(200) % 20))
    assert text.count("\n") < 50
    assert text.endswith("12 more classes and more parameters")


def test_a_fit_shows_its_estimates():
    # The log-likelihood is 8 ln 4 − 8 − ln(3! 5!).
    fit = lk.fit(lk.Poisson(), [3, 5])
    assert repr(fit) == repr(lk.from_json(fit.to_json()))
    assert repr(fit) == "<Fit of Poisson(): rate=4; converged, loglik -3.4889, n 2>"
    assert "probs=[0.25, 0.75];" in repr(lk.fit(lk.Categorical(), list("abbb")))
    assert repr(lk.fit(lk.Bernoulli(0.5), [1])).startswith("<Fit of Bernoulli(p=0.5): converged")
    x = np.random.default_rng(0).normal(size=(200, 50))
    assert "cov=<array of shape (50, 50)>" in repr(lk.fit(lk.MultivariateNormal(), x))
    wide = repr(lk.fit(lk.Independent(lk.Normal()), x))
    assert "and 91 more" in wide
    assert len(wide) < 500
