"""A fit of chunks equals the fit of the same rows in memory, or says why there is none."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import likeliest as lk
from chunking import Counted, assert_same, cut, rows_of
from families import FAMILIES, PRIMARY, each

RNG = np.random.default_rng(0)
#: More rows than the sample holds.
MANY = 150_000
X = RNG.standard_t(4, 3000)
POINTS = RNG.normal(size=(3000, 3)) @ np.triu(np.ones((3, 3))) + 7 * RNG.integers(2, size=(3000, 1))
HOLES = np.where(RNG.random(POINTS.shape) < 0.1, np.nan, POINTS)
TWO = lk.Mixture([lk.Normal(-1, 1), lk.Normal(6, 1)], weights=[0.5, 0.5])


def table(count):
    """Sorted by ``a``. The first site by name comes only in the last rows."""
    rng = np.random.default_rng(count)
    a, b, days = np.sort(rng.normal(size=count)), rng.normal(size=count), rng.uniform(1, 3, count)
    site = rng.choice(["north", "south"], count).astype(object)
    site[-40:] = "east"
    eta = 0.5 * a - 0.3 * b + 0.4 * (site == "south")
    return {
        **{"a": a, "b": b, "site": site, "days": days, "w": rng.integers(4, size=count)},
        "y": eta + rng.standard_t(5, count),
        "count": rng.poisson(days * np.exp(eta) * rng.gamma(4, 0.25, count)),
        "flag": (rng.logistic(size=count) < eta) * 1,
        "life": np.exp(eta) * rng.weibull(1.5, count),
        "kind": np.array(["u", "v", "w"])[np.digitize(eta + rng.logistic(size=count), [-1, 1])],
    }


SMALL, LARGE = table(3000), table(MANY)


def is_streamable(family):
    return family.kind is not lk.Laplace


def check(model, x, data=None, weights=None, **options):
    whole = lk.fit(model, x, data=data, weights=weights, **options)
    x, data, weights = (cut(part) if rows_of(part) else part for part in (x, data, weights))
    assert_same(fit := lk.fit(model, x, data=data, weights=weights, **options), whole)
    return fit, whole


@each(FAMILIES, is_streamable)
@pytest.mark.parametrize("count", [500, MANY])
def test_each_family_on_sorted_rows(family, count):
    check(family.model(), np.sort(family.draw(count)))


@each(PRIMARY, is_streamable)
@pytest.mark.parametrize("regularize", [False, True])
def test_each_family_with_a_prior_weights_and_missing_cells(family, regularize):
    x, (name, value) = family.draw(600), next(iter(family.truth.items()))
    x[::7] = x[:60] = np.nan
    model = family.model(**{} if family.rough else {name: lk.Normal(value, 0.3)})
    weights = np.arange(600) % 4 * (np.arange(600) < 500)
    check(model, x, weights=weights, nan_policy="omit", regularize=regularize)


@each(PRIMARY, lambda family: not family.rough and family.kind not in (lk.VonMises, lk.Bernoulli))
def test_each_family_censored_and_truncated(family):
    x = np.sort(family.draw(1500))
    check(family.model(), lk.Censored.right(np.minimum(x, x[1200]), censored=x > x[1200]))
    check(lk.Truncated(family.model(), low=x[150]), x[x >= x[150]])


@pytest.mark.parametrize(("unit", "offset"), [(1e-100, 0), (1e100, 0), (1, 1e9)])
@pytest.mark.parametrize("model", [lk.Normal(), lk.StudentT(), lk.Gumbel()], ids=repr)
def test_units_and_offsets(model, unit, offset):
    fit, plain = lk.fit(model, cut(np.sort(X) * unit + offset)), lk.fit(model, X)
    assert fit.loglik + len(X) * np.log(unit) == pytest.approx(plain.loglik, abs=1e-3)
    assert list(fit.stderr.values())[-1] / unit == pytest.approx(list(plain.stderr.values())[-1], rel=1e-4)


def test_rare_rows_that_the_sample_misses():
    x, rare = RNG.weibull(2, 3 * MANY), np.isin(np.arange(3 * MANY), [7, 200_001, 400_003])
    check(lk.Weibull(), lk.Censored.right(x, observed=rare))
    check(lk.Weibull(), np.where(rare, x, np.nan), nan_policy="omit")
    check(lk.NegativeBinomial(), rare * 5)
    check(lk.Bernoulli(p=lk.Linear()), rare * 1, x[:, None])
    check(lk.Normal(mu=lk.Linear()), x, rare[:, None] * 1.0)


NAIVE = lk.Independent({"site": lk.Categorical(), "y": lk.Normal(), "life": lk.Weibull()})
ROWS = {
    "edge": (lk.StudentT(), RNG.uniform(size=2000), {}),
    "laplace_scale": (lk.Laplace(loc=0), X, {}),
    "exposure": (lk.NegativeBinomial(exposure="days"), "count", {"data": LARGE, "weights": "w"}),
    "known_sigma": (lk.Normal(sigma="days"), "y", {"data": SMALL}),
    "flags": (lk.Weibull(), lk.Censored.right("life", observed="flag"), {"data": LARGE}),
    "labels": (lk.Categorical(), "site", {"data": SMALL, "weights": "w"}),
    "gaussian": (lk.MultivariateNormal(), POINTS + 1e6, {}),
    "gaussian_holes": (lk.MultivariateNormal(), HOLES, {"nan_policy": "omit"}),
    "gaussian_regularized": (lk.MultivariateNormal(), POINTS, {"regularize": True}),
    "dirichlet": (lk.Dirichlet(), RNG.dirichlet([1, 2, 3], 900), {}),
    "multinomial": (lk.Multinomial(), RNG.poisson([1, 2, 3], (900, 3)), {}),
    "columns": (lk.Independent(lk.Logistic()), HOLES, {"nan_policy": "omit"}),
    "column_ends": (lk.Independent(lk.Uniform()), POINTS, {}),
    "named_columns": (NAIVE, LARGE, {}),
    "column_exposure": (lk.Independent({"count": lk.Poisson(exposure="days")}), ["count"], {"data": SMALL}),
    "entry": (
        lk.Truncated(lk.Weibull(), low="a"),
        "x",
        {"data": {"x": SMALL["life"], "a": SMALL["life"] / SMALL["days"] / 2}},
    ),
    "mixture": (lk.Mixture(lk.Normal(), k=2), np.sort(POINTS[:, 0]), {}),
    "mixture_started": (lk.Mixture(lk.Normal(), k=2), np.sort(np.tile(POINTS[:, 0], 50)), {"start": TWO}),
    "mixture_tied": (lk.Mixture(lk.Normal(mu=lk.Normal(0, 3)), k=2, tied=["sigma"]), POINTS[:, 0], {}),
    "mixture_student": (lk.Mixture(lk.StudentT(df=4), k=2), X + 9 * (np.arange(3000) > 999), {}),
    "mixture_holes": (lk.Mixture(lk.MultivariateNormal(), k=2), HOLES, {"nan_policy": "omit"}),
    "mixture_regularized": (lk.Mixture(lk.MultivariateNormal(), k=2), POINTS, {"regularize": True}),
    "mixture_exposure": (lk.Mixture(lk.Poisson(exposure="days"), k=2), "count", {"data": SMALL}),
    "mixture_inflated": (lk.Mixture([lk.Constant(0), lk.Poisson()]), SMALL["count"], {}),
}


@pytest.mark.parametrize("name", ROWS)
def test_models_of_rows(name):
    model, x, options = ROWS[name]
    fit, _ = check(model, x, **options)
    assert lk.from_json(fit.to_json()).loglik == fit.loglik


@pytest.mark.parametrize(("model", "x"), [(lk.StudentT(), "y"), (lk.MultivariateNormal(), ["a", "y"])])
def test_weak_priors_that_the_sample_scales_give_the_same_estimates(model, x):
    fit, whole = (lk.fit(model, x, data=data, regularize=True) for data in (cut(LARGE), LARGE))
    for name, stderr in whole.stderr.items():
        assert np.all(abs(fit.params[name] - whole.params[name]) < 1e-3 * stderr)


def test_a_column_of_labels_that_is_null_throughout_a_chunk():
    data = {**SMALL, "site": np.where(np.arange(3000) < 400, None, SMALL["site"])}
    model, options = lk.Normal(mu=lk.Linear(["a", "site"])), {"nan_policy": "omit"}
    chunks = lk.Chunks(lambda: map(pa.table, cut(data)))
    assert_same(lk.fit(model, "y", data=chunks, **options), lk.fit(model, "y", data=data, **options))


def test_plain_em_follows_the_same_path():
    options = {"start": TWO, "accelerate": False, "max_iter": 4, "tol": 0}
    fit, whole = check(lk.Mixture(lk.Normal(), k=2), POINTS[:, 0], **options)
    np.testing.assert_allclose(fit.trace, whole.trace, rtol=1e-12)


ALL = lk.Linear(["a", "b", "site"])
REGRESSIONS = {
    "gaussian": (lk.Normal(mu=ALL), "y", {"weights": "w"}),
    "two_slots": (lk.Normal(mu=ALL, sigma=lk.Linear(["b"])), "y", {}),
    "student": (lk.StudentT(loc=ALL), "y", {}),
    "logistic": (lk.Bernoulli(p=ALL), "flag", {}),
    "regularized": (lk.Bernoulli(p=ALL), "flag", {"regularize": True}),
    "lasso": (lk.Normal(mu=lk.Linear(["a", "b", "days"], coef=lk.Laplace(0, 1e-3)), sigma=1), "y", {}),
    "exposure": (lk.NegativeBinomial(mean=ALL, exposure="days"), "count", {}),
    "offset": (lk.Poisson(rate=lk.Linear(["a"], offset="days")), "count", {}),
    "softmax": (lk.Categorical(probs=ALL), "kind", {}),
    "censored": (lk.Weibull(scale=ALL), lk.Censored.right("life", observed="flag"), {}),
}


@pytest.mark.parametrize("data", [SMALL, LARGE], ids=["small", "large"])
@pytest.mark.parametrize("name", REGRESSIONS)
def test_regressions(name, data):
    model, x, options = REGRESSIONS[name]
    fit, whole = check(model, x, data, **options)
    assert fit.names == whole.names


def test_a_regression_on_a_matrix_with_gaps_offsets_and_units():
    data, y = HOLES[:, :2] * [1e-30, 1] + [0, 1e7], HOLES[:, 2].copy()
    y[:400] = np.nan
    fit, whole = check(lk.Normal(mu=lk.Linear()), y, data, nan_policy="omit")
    assert fit.model == whole.model


def test_a_predictor_may_equal_the_response_in_one_chunk_but_not_in_all():
    y, dose = SMALL["flag"].copy(), SMALL["w"].copy()
    y[:400] = dose[:400] = 0
    check(lk.Bernoulli(p=lk.Linear()), "y", {"y": y, "dose": dose})
    with pytest.raises(lk.DataError, match="equals the response"):
        lk.fit(lk.Poisson(rate=lk.Linear()), "y", data=cut({"y": y, "copy": y, "site": SMALL["site"]}))


@pytest.mark.parametrize("kind", [dict, pd.DataFrame, pl.DataFrame, pa.table, pa.record_batch])
def test_each_kind_of_chunk(kind):
    data = {**SMALL, "site": SMALL["site"].astype(str)}
    chunks = lk.Chunks(lambda: map(kind, cut(data)))
    for model, x in [(lk.Normal(mu=ALL), "y"), (lk.Gamma(), "life"), (NAIVE, ["site", "y", "life"])]:
        assert_same(lk.fit(model, x, data=chunks, weights="w"), lk.fit(model, x, data=data, weights="w"))


@pytest.mark.parametrize("kind", [list, pd.Series, pl.Series, pa.array, np.float32, lambda x: x[:, None]])
def test_each_kind_of_column(kind):
    x = X.astype(np.float32).astype(float)
    assert_same(lk.fit(lk.Logistic(), lk.Chunks(lambda: map(kind, cut(x)))), lk.fit(lk.Logistic(), x))


def test_unaligned_columns():
    """Buffers that have crossed a network may start at any byte."""
    frame = pd.DataFrame(
        {key: np.frombuffer(b"." + SMALL[key].tobytes(), offset=1) for key in "ay"}, copy=False
    )
    model = lk.Normal(mu=lk.Linear(["a"]))
    assert_same(lk.fit(model, "y", data=lk.Chunks([frame])), lk.fit(model, "y", data=SMALL))


def test_columns_are_matched_by_name():
    data = dict(zip("pqr", POINTS.T * [[1], [-30], [1e3]]))
    backwards = dict(reversed(data.items()))
    chunks = lk.Chunks([list(cut(source))[i] for i, source in enumerate([data, data, *[backwards] * 5])])
    mixture = lk.Mixture(lk.MultivariateNormal(), k=2)
    for model in (lk.MultivariateNormal(), mixture):
        assert_same(lk.fit(model, chunks), whole := lk.fit(model, data))
    assert_same(lk.fit(mixture, cut(backwards), start=whole.dist), whole)
    known, axes = lk.MultivariateNormal(cov=np.eye(3)), {"mean": [[0, 1, 5e3], [3, -90, 3]]}
    np.testing.assert_allclose(lk.grid(known, chunks, axes).loglik, lk.grid(known, data, axes).loglik)
    regression = lk.Normal(mu=lk.Linear())
    assert_same(lk.fit(regression, "q", data=chunks), lk.fit(regression, "q", data=data))


@pytest.mark.parametrize(
    ("model", "x", "options"),
    [
        (lk.MultivariateNormal(), ["a", "y"], {}),
        (lk.MultivariateNormal(), ["a", "y"], {"tied": ["cov"], "weights": "w"}),
        (lk.Independent({"kind": lk.Categorical(), "count": lk.Poisson()}), ["kind", "count"], {}),
        (lk.Independent(lk.Logistic()), ["b", "y"], {}),
        (lk.Weibull(), "life", {"class_prior": lk.Dirichlet([2, 2, 2])}),
    ],
)
def test_classifiers_with_a_class_that_comes_late(model, x, options):
    ours, whole = (lk.fit_classifier(model, x, "site", data=data, **options) for data in (cut(LARGE), LARGE))
    new = SMALL[x] if isinstance(x, str) else {key: SMALL[key] for key in x}
    assert ours.classes.tolist() == ["east", "north", "south"]
    np.testing.assert_allclose(ours.predict_proba(new), whole.predict_proba(new), rtol=1e-4, atol=1e-9)


@pytest.mark.parametrize(
    ("model", "x", "axes"),
    [
        (lk.Laplace(loc=lk.Normal(0, 1)), "y", {"loc": [-1, 0, 1], "scale": [1, 2]}),
        (lk.Poisson(exposure="days"), "count", {"rate": [0, 1, 2]}),
        (lk.Categorical(), "site", {"probs": [[0.2, 0.3, 0.5], [0.1, 0.5, 0.4]]}),
        (lk.Logistic(scale=1), "y", None),
    ],
)
def test_grids(model, x, axes):
    ours, whole = (lk.grid(model, x, axes, data=data, weights="w") for data in (cut(SMALL), SMALL))
    np.testing.assert_allclose(ours.logpost, whole.logpost, rtol=1e-8)


@pytest.mark.parametrize(
    ("model", "x", "most"),
    [
        (lk.Gamma(), "life", 1),
        (lk.MultivariateNormal(), ["a", "y"], 1),
        (lk.StudentT(), "y", 6),
        (lk.Normal(mu=lk.Linear(["a", "b"])), "y", 6),
        (lk.Bernoulli(p=ALL), "flag", 10),
        (lk.Mixture(lk.Normal(), k=2), "mixed", 12),
    ],
)
def test_few_passes(model, x, most):
    source = Counted(cut({**LARGE, "mixed": np.sort(LARGE["b"] + 5 * LARGE["flag"])}))
    fit = lk.fit(model, x, data=lk.Chunks(source))
    passes = source.passes
    fit.to_json()
    assert source.passes == passes <= most


def test_intervals_read_the_chunks_again_and_other_methods_say_that_they_cannot():
    x = X.copy()
    fit, whole = check(lk.StudentT(), x)
    np.testing.assert_allclose(fit.interval("df"), whole.interval("df"), rtol=1e-5)
    for method in (fit.gof, fit.plot, lambda: fit.interval("df", method="bootstrap")):
        with pytest.raises(lk.DataError, match="in memory"):
            method()
    x[5] += 1
    with pytest.raises(lk.DataError, match="changed"):
        fit.interval("df")


def test_a_one_shot_iterator_serves_for_one_pass_only():
    assert_same(lk.fit(lk.Normal(), lk.Chunks(iter(cut(X)))), lk.fit(lk.Normal(), X))
    censored_first = [lk.Censored.right([1, 2], observed=[1, 0]), np.array([3.0, 5.0])]
    for model, chunks in [(lk.StudentT(), cut(X)), (lk.Exponential(), censored_first)]:
        with pytest.raises(lk.DataError, match="fresh iterator"):
            lk.fit(model, lk.Chunks(iter(chunks)))


@pytest.mark.parametrize(
    "model", [lk.StudentT(), lk.Mixture(lk.Normal(), k=2), lk.Logistic(loc=lk.Linear([]))]
)
def test_a_source_may_be_shuffled_but_not_changed(model):
    rng, x, sizes = np.random.default_rng(0), POINTS[:, 0], iter(range(2000, 3000))
    assert_same(lk.fit(model, lk.Chunks(lambda: np.array_split(rng.permutation(x), 3))), lk.fit(model, x))
    with pytest.raises(lk.DataError, match=r"changed between passes.*other values"):
        lk.fit(model, lk.Chunks(lambda: [x + rng.normal(size=3000)]))
    with pytest.raises(lk.DataError, match="2,001 rows, where the first had 2,000"):
        lk.fit(model, lk.Chunks(lambda: [x[: next(sizes)]]))


def test_the_sources_own_error_comes_through():
    source = Counted(cut(X), fails_at=2)
    with pytest.raises(OSError, match="unplugged"):
        lk.fit(lk.StudentT(), lk.Chunks(source))


def test_no_estimate_is_reported():
    with pytest.raises(lk.NoEstimateError, match="separat"):
        lk.fit(lk.Bernoulli(p=lk.Linear()), cut(LARGE["a"] > 0), data=cut(LARGE["a"][:, None]))
    with pytest.raises(lk.NoEstimateError):
        lk.fit(lk.Weibull(), cut(lk.Censored.right(SMALL["life"], observed=np.zeros(3000))))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: lk.fit(lk.Laplace(), cut(X)), "order statistics"),
        (lambda: lk.fit(lk.Mixture(lk.Uniform(), k=2), cut(X)), "order statistics"),
        (lambda: lk.fit(lk.Uniform(), cut(lk.Censored(X, X + 1))), "order statistics"),
        (lambda: lk.fit(lk.Custom(lambda x, a: -x * a, start={"a": 1}), cut(X)), "built-in"),
        (lambda: lk.fit(lk.Independent(lk.Mixture(lk.Normal(), k=2)), cut(POINTS)), "each column on its own"),
        (lambda: lk.fit(lk.Normal(sigma=np.ones(3000)), cut(X)), "must name a column"),
        (lambda: lk.fit(lk.Normal(), cut(X), weights=np.ones(3000)), "weights must too"),
        (
            lambda: lk.fit(lk.Normal(), lk.Chunks([[1], [2]]), weights=lk.Chunks([[1]])),
            "same number of chunks",
        ),
        (lambda: lk.fit(lk.Normal(), lk.Chunks([])), "no rows"),
        (lambda: lk.fit(lk.Cauchy(), lk.Chunks([[], [np.nan]]), nan_policy="omit"), "no rows"),
        (lambda: lk.fit(lk.Weibull(), lk.Chunks([[1, 2], [3, -1]])), r"in chunk 1, x\[1\] is -1"),
        (lambda: lk.fit(lk.Cauchy(), cut(X), weights=cut(X)), "not negative"),
        (lambda: lk.fit(lk.Normal(mu=lk.Linear()), cut(X), data=cut(HOLES)), "missing values"),
        (lambda: lk.fit(lk.MultivariateNormal(), lk.Chunks([POINTS, POINTS[:, :2]])), "columns"),
        (lambda: lk.fit(lk.Normal(mu=lk.Linear()), 0, data=lk.Chunks([POINTS, POINTS[:, :2]])), "columns"),
        (lambda: lk.fit(lk.Normal(), lk.Chunks(lambda: X)), "iterator of chunks"),
        (lambda: lk.fit(lk.Cauchy(), lk.Chunks([1, 2])), "must hold rows"),
        (lambda: lk.Chunks(X), "takes a function"),
        (lambda: lk.fit_groups(lk.Normal(), cut(X), by=X > 0), "Chunks"),
        (lambda: lk.compare([lk.Normal()], cut(X)), "in chunks"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(lk.DataError, match=message):
        call()


@pytest.mark.parametrize("form", ["plain", "weights", "missing", "start", "matrix"])
def test_a_constant_column_is_on_its_edge_beside_one_that_climbs(form):
    x = {"a": X, "c": np.full(len(X), 2.5), "b": X[::-1] ** 2}
    parts, options = {"a": lk.StudentT(), "c": lk.Normal(), "b": lk.Weibull()}, {}
    if form == "weights":
        options = {"weights": SMALL["w"]}
    if form == "missing":
        x, options = dict(zip(x, (np.transpose([*x.values()]) + 0 * HOLES).T)), {"nan_policy": "omit"}
    if form == "start":
        given = [lk.StudentT(5, 0, 1), lk.Normal(0, 1), lk.Weibull(shape=1, scale=1)]
        options = {"start": lk.Independent(dict(zip(x, given)))}
    if form == "matrix":
        x, parts = np.transpose([*x.values()]), dict(enumerate(parts.values()))
    fit, whole = check(lk.Independent(parts), x, **options)
    column = list(parts)[1]
    assert (fit.status, fit.params[f"{column}.mu"], fit.params[f"{column}.sigma"]) == ("boundary", 2.5, 0)
    assert (fit.names, fit.model) == (whole.names, whole.model)
    np.testing.assert_allclose(fit.cov, whole.cov, rtol=1e-2)
    assert lk.from_json(fit.to_json()).dist == fit.dist


@pytest.mark.parametrize("model", [lk.Normal(), lk.Poisson(), lk.NegativeBinomial()], ids=repr)
def test_a_column_that_is_constant_but_for_a_row_outside_the_sample(model):
    rare = np.zeros((4, MANY))
    rare[range(4), [5, 70_001, 100_002, 140_003]] = 3
    x = {"y": LARGE["y"], **dict(zip("abcd", rare))}
    fit, _ = check(lk.Independent({"y": lk.Logistic(), **dict.fromkeys("abcd", model)}), x)
    assert fit.dist.mean()[1:] == pytest.approx(3 / MANY, rel=1e-4)


@pytest.mark.parametrize("value", [0, 2])
def test_constant_counts_without_statistics_reach_their_edge(value):
    model = lk.Independent({"a": lk.StudentT(), "c": lk.NegativeBinomial()})
    fit, _ = check(model, {"a": X, "c": np.full(len(X), value)})
    assert (fit.status, fit.params["c.mean"]) == ("boundary", pytest.approx(value))


@pytest.mark.parametrize(("mean", "is_one_pass"), [(7, True), (1e6, False)])
def test_counts_take_one_pass_while_their_histogram_is_short(mean, is_one_pass):
    x = np.random.default_rng(0).negative_binomial(3, 3 / (3 + mean), 60_000)
    source = Counted(np.array_split(x, 30))
    assert_same(lk.fit(lk.NegativeBinomial(), lk.Chunks(source)), lk.fit(lk.NegativeBinomial(), x))
    assert (source.passes == 1) == is_one_pass
