"""Every feature with every other: each combination agrees with SciPy and with itself, or is refused."""

import itertools

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import stats

import likeliest as lk
from families import FAMILIES, each

FEATURES = ("prior", "weights", "censored", "truncated", "missing", "mixture", "linear", "regularize")
ROWS = 120


class Case:
    """A model with some of the features, rows drawn from it, and its objective by SciPy alone.

    The first parameter takes the ``Linear`` slot, and the last the prior. A mixture's second component is
    known."""

    def __init__(self, family, features, seed=0):
        self.family, self.has = family, set(features)
        self.first, self.last = (list(family.parameters)[index] for index in (0, -1))
        self.prefix = "0." * ("mixture" in self.has)
        first = family.parameters[self.first]
        self.other = {self.first: float(first.from_line(first.to_line(first.value) + 1.5))}
        self.data, self.model = self._rows(seed), self._model()
        self.x = lk.Censored.right("x", censored="is_cut") if "censored" in self.has else "x"
        self.options = {
            "weights": "w" if "weights" in self.has else None,
            "nan_policy": "omit" if "missing" in self.has else "raise",
            "regularize": "regularize" in self.has,
        }

    def _rows(self, seed):
        rng, x = np.random.default_rng(seed + 2), self.family.draw(5 * ROWS, seed)
        lows, limits = (
            np.quantile(x, rng.uniform(*ends, len(x)), method="lower") for ends in ((0.01, 0.1), (0.75, 0.99))
        )
        if "mixture" in self.has:
            x[::3] = self.family.draw(len(x[::3]), seed + 1, **self.other)
        data = {"x": x, "z": rng.normal(size=len(x)), "w": rng.integers(0, 4, len(x)).astype(float)}
        data["low"] = lows
        if "censored" in self.has:
            data["x"], data["is_cut"] = np.minimum(x, limits), x > limits
        kept = np.flatnonzero((x >= data["low"]) | ("truncated" not in self.has))[: 2 * ROWS]
        data = {name: column[kept] for name, column in data.items()}
        if "missing" in self.has:
            data["x"][3::17] = data["z"][5::19] = np.nan
        return {**data, "group": np.arange(2 * ROWS) % 2}

    def _model(self):
        slots, last = {}, self.family.parameters[self.last]
        if "prior" in self.has:
            slots[self.last] = lk.Normal(last.value, last.value / 4)
        if "linear" in self.has:
            slots[self.first] = lk.Linear(["z"], **{"coef": lk.Normal(0.1, 0.2)} if slots else {})
        parts = [self.family.model(**slots), self.family.dist(**self.other)]
        if "truncated" in self.has:
            parts = [lk.Truncated(part, low="low") for part in parts]
        return lk.Mixture(parts) if "mixture" in self.has else parts[0]

    def fit(self, data, **options):
        return lk.fit(self.model, self.x, data=data, **{**self.options, **options})

    def taken(self, rows):
        return {name: column[rows] for name, column in self.data.items()}

    def point(self, params):
        """The estimates as a flat dict. A mixture's ``share`` is its first weight."""
        names = [self.prefix + name for name in self.family.parameters]
        if "linear" in self.has:
            names[:1] = [f"{names[0]}.intercept", f"{names[0]}.coef"]
        point = {name.removeprefix(self.prefix): float(np.ravel(params[name])[0]) for name in names}
        return {**point, "share": params["weights"][0]} if self.prefix else point

    def loglik(self, point):
        weights = self.data["w"] if "weights" in self.has else np.ones(2 * ROWS)
        counts = (weights > 0) & ~np.isnan(self.data["x"] + (self.data["z"] if "linear" in self.has else 0))
        data, values = self.taken(counts), {name: point.get(name) for name in self.family.parameters}
        if "linear" in self.has:
            line = point[f"{self.first}.intercept"] + point[f"{self.first}.coef"] * data["z"]
            values[self.first] = self.family.parameters[self.first].from_line(line)

        def terms(twin):
            terms = twin.logpdf(data["x"])
            if "censored" in self.has:
                terms = np.where(data["is_cut"], twin.log_mass(data["x"], np.inf), terms)
            return terms - twin.log_mass(data["low"], np.inf) if "truncated" in self.has else terms

        with np.errstate(all="ignore"):
            total = terms(self.family.twin(**values))
            if self.prefix:
                other = np.nan_to_num(terms(self.family.twin(**self.other)), nan=-np.inf, neginf=-np.inf)
                total = np.logaddexp(total + np.log(point["share"]), other + np.log1p(-point["share"]))
            return np.nan_to_num(weights[counts] @ total, nan=-np.inf, neginf=-np.inf)

    def logprior(self, point):
        if "prior" not in self.has:
            return 0.0
        last, total = self.family.parameters[self.last], 0.0
        if self.last in point:
            prior = (last.value, last.value / 4)
            mass = stats.norm.cdf(last.high, *prior) - stats.norm.cdf(last.low, *prior)
            total = stats.norm.logpdf(point[self.last], *prior) - np.log(mass)
        return total + ("linear" in self.has and stats.norm.logpdf(point[f"{self.first}.coef"], 0.1, 0.2))


def assert_same(fit, other):
    """Two fits have one outcome. Estimates are compared in units of their standard errors."""
    assert (other.status, other.n) == (fit.status, pytest.approx(fit.n, rel=1e-14))
    assert other.loglik == pytest.approx(fit.loglik, abs=1e-3)
    assert other.stderr.keys() == fit.stderr.keys()
    for name, error in fit.stderr.items():
        scale = np.max(np.nan_to_num(error, nan=1e-2))
        assert other.params[name] == pytest.approx(fit.params[name], abs=1e-3 * scale), name
        assert other.stderr[name] == pytest.approx(error, rel=1e-3, nan_ok=True), name


def check_reference(case, fit):
    best = case.point(fit.params)
    assert fit.loglik == pytest.approx(case.loglik(best), rel=1e-9)
    if "regularize" in case.has:
        return
    assert fit.logpost - fit.loglik == pytest.approx(case.logprior(best), abs=1e-9)
    for name, step in itertools.product(best, (-1e-3, 1e-3)):
        near = {**best, name: best[name] + step}
        assert case.loglik(near) + case.logprior(near) <= fit.logpost + 1e-8, name


def check_rows(case, fit):
    """Weights are repeated rows, and an omitted row is no row."""
    if case.has >= {"regularize", "weights", "mixture"}:
        return  # The clusters that scale these weak priors come from random draws of rows.
    repeats = case.data["w"].astype(int) if "weights" in case.has else np.ones(2 * ROWS, int)
    repeats *= ~np.isnan(case.data["x"] + (case.data["z"] if "linear" in case.has else 0))
    plain = case.fit(case.taken(np.repeat(np.arange(2 * ROWS), repeats)), weights=None, nan_policy="raise")
    assert_same(fit, plain)


def check_json(case, fit):
    errors, loaded = fit.stderr, lk.from_json(fit.to_json())
    np.testing.assert_equal((loaded.params, loaded.stderr), (fit.params, errors))
    assert (loaded.logpost, loaded.bic, loaded.summary()) == (fit.logpost, fit.bic, fit.summary())
    assert (loaded.dist, lk.from_json(case.model.to_json())) == (fit.dist, case.model)


def check_chunks(case, fit):
    chunks = [case.taken(slice(*ends)) for ends in itertools.pairwise([0, 1, 1, 100, 2 * ROWS])]
    streamed = case.fit(lk.Chunks(chunks))
    assert_same(fit, streamed)
    check_json(case, streamed)


def check_groups(case, fit):
    fits = lk.fit_groups(case.model, case.x, by="group", data=case.data, **case.options)
    loaded = lk.from_json(fits.to_json())
    np.testing.assert_equal((loaded.params, loaded.stderr), (fits.params, fits.stderr))
    assert len(fits.to_frame()) == 2
    for key in fits:
        alone = case.fit(case.taken(case.data["group"] == key))
        assert_same(alone, fits[key])
        assert_same(alone, loaded[key])


CHECKS = (check_reference, check_rows, check_json, check_chunks, check_groups)


def refusal(family, has, check=None):
    """Words of the error that a combination must raise, or None if it must work."""
    is_partly_seen = bool(has & {"censored", "truncated"})
    if {"mixture", "linear"} <= has:
        return "cannot hold a Linear slot|a circle has no ends"
    if family.kind is lk.VonMises and is_partly_seen:
        return "a circle has no ends"
    if "linear" in has and family.rough and is_partly_seen:
        return "a regression cannot estimate a Laplace location or an end of the support"
    if check is check_groups and "linear" in has:
        return "only lk.fit takes"
    is_alone = not (is_partly_seen or has & {"mixture", "linear"})
    if check is check_chunks and family.rough and (family.kind is lk.Laplace or not is_alone):
        return "needs order statistics"
    return None


def run(family, features):
    has = set(features)
    if words := refusal(family, has):
        with pytest.raises(lk.DataError, match=words):
            (case := Case(family, has)).fit(case.data)
        return
    fit = (case := Case(family, has)).fit(case.data)
    for check in CHECKS:
        if words := refusal(family, has, check):
            with pytest.raises(lk.DataError, match=words):
                check(case, fit)
        else:
            check(case, fit)


@each(FAMILIES)
@pytest.mark.parametrize(
    "features",
    [
        "prior weights missing",
        "prior weights censored truncated missing",
        "weights censored truncated regularize",
        "prior weights missing linear",
        "censored truncated missing linear regularize",
        "mixture linear",
    ],
)
def test_every_family(family, features):
    run(family, features.split())


@each(FAMILIES, lambda family: family.kind is lk.Poisson and family.given)
@pytest.mark.parametrize("size", range(len(FEATURES) + 1))
def test_every_set_of_features(family, size):
    for features in itertools.combinations(FEATURES, size):
        run(family, features)


@each(
    FAMILIES, lambda family: family.kind in (lk.Binomial, lk.LogNormal, lk.Rayleigh, lk.Weibull, lk.VonMises)
)
def test_mixtures(family):
    run(family, ["mixture", "prior", "weights", "censored", "truncated", "missing"])


def test_other_refusals():
    with pytest.raises(lk.DataError, match="with groups, fit each column on its own"):
        lk.fit_groups(lk.Independent(lk.Mixture(lk.Normal(), k=2)), ["x"], by="g", data=ENTRIES)
    with pytest.raises(lk.DataError, match="same names and shapes"):
        lk.Classifier(["u", "v"], [0.5, 0.5], [lk.Normal(0, 1), lk.Cauchy(0, 1)])


ENTRIES = {"x": [1, 2, 3, 11, 12, 14] * 2, "g": [0] * 6 + [1] * 6, "low": np.linspace(0, 0.9, 12)}


@pytest.mark.parametrize("low", ["low", ENTRIES["low"]], ids=["named", "array"])
def test_a_mixture_whose_bounds_vary_within_a_group_answers_nan(low):
    model = lk.Mixture(lk.Truncated(lk.Normal(sigma=1), low=low), k=2)
    fits = lk.fit_groups(model, "x", by="g", data=ENTRIES)
    for own in (fits, lk.from_json(fits.to_json())):
        np.testing.assert_equal([own.dist.mean(), own.dist.logpdf(2)], np.full((2, 2), np.nan))


def test_a_fit_of_chunks_keeps_the_names_of_its_bounds():
    model = lk.Mixture(lk.Independent(lk.Truncated(lk.Normal(sigma=1), low="low")), k=2)
    fit = lk.fit(model, ["x"], data=lk.Chunks([ENTRIES]))
    assert [part.parts["x"].low for part in fit.dist.components] == ["low", "low"]


@pytest.mark.parametrize("column", [pl.Series, pa.array])
@pytest.mark.parametrize(
    ("keys", "expected"),
    [([1, "a"], ["1", "a"]), ([1, "1"], ["1", "'1'"]), ([1, 2.5], [1, 2.5]), ([1, 2**70], ["1", str(2**70)])],
)
def test_keys_of_mixed_types_make_a_frame(column, keys, expected):
    frame = lk.fit_groups(lk.Poisson(), column([3, 5]), by=np.array(keys, object)).to_frame()
    assert pl.DataFrame(frame).select("key", "rate").rows() == list(zip(expected, [3, 5]))


@pytest.mark.parametrize("names", [["a", "b"], [0, 1]])
def test_a_classifier_finds_its_labels_among_the_columns_of_x(names):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 2)), columns=names)
    frame["label"], frame["w"] = ["u", "v"] * 20, np.arange(40) % 3
    model = lk.Independent(lk.Normal())
    expected = lk.fit_classifier(model, frame[names], frame["label"], weights=frame["w"]).predict_proba(frame)
    for x in (frame, lk.Chunks([frame[:15], frame[15:]])):
        assert lk.fit_classifier(model, x, "label", weights="w").predict_proba(frame) == pytest.approx(
            expected
        )


NAMED = {repr(family): family for family in FAMILIES}


@pytest.mark.parametrize(
    ("name", "features"),
    [
        ("Normal-mu-sigma", "prior censored mixture"),
        ("StudentT-df-loc-scale", "censored truncated mixture"),
        ("Cauchy-loc-scale", "mixture"),
    ],
)
def test_a_weight_that_creeps_to_zero_is_an_edge(name, features):
    case = Case(NAMED[name], features.split())
    fit = case.fit(case.data)
    assert (fit.status, fit.params["weights"][1]) == ("boundary", 0)


def test_the_search_for_an_end_ignores_how_rows_are_counted():
    case = Case(NAMED["Pareto-shape-scale"], ["weights", "censored", "truncated", "missing", "mixture"])
    check_rows(case, case.fit(case.data))


def test_a_bound_for_each_group_reaches_a_mixture():
    data = {"x": [1, 2, 3, 11, 12, 14] * 2, "g": [0] * 6 + [1] * 6, "low": [0.0] * 6 + [0.9] * 6}
    model = lk.Mixture(lk.Truncated(lk.Normal(sigma=1), low="low"), k=2)
    fits = lk.fit_groups(model, "x", by="g", data=data)
    assert [part.low for part in fits.dist[1].components] == [0.9, 0.9]
    assert np.isfinite(fits.dist.mean()).all()
    with pytest.raises(lk.DataError, match="names a column"):
        lk.Mixture(lk.Truncated(lk.Normal(0, 1), low="low"), weights=[0.5, 0.5]).mean()


def test_a_mixture_of_labels_takes_one_label():
    parts = [lk.Categorical(probs, labels=["u", "v"]) for probs in ([0.2, 0.8], [0.6, 0.4])]
    assert lk.Mixture(parts, weights=[0.5, 0.5]).pdf("u") == pytest.approx(0.4)
