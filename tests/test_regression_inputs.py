"""The weights, arrays and frames that a regression reads, and those that it predicts from."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import likeliest as lk
from regressions import assert_same, binary, classes, counts, line, logistic, noisy, normal, with_ones

each_model = pytest.mark.parametrize(
    ("model", "draw"),
    [
        (normal(), noisy),
        (normal(coef=lk.Laplace(0, 0.1)), noisy),
        (logistic(), binary),
        (lk.Poisson(lk.Linear()), counts),
        (lk.Laplace(lk.Linear()), noisy),
        (lk.Gumbel(lk.Linear(), lk.Linear()), noisy),
        (lk.Categorical(probs=lk.Linear()), classes),
    ],
    ids=lambda value: getattr(value, "__name__", repr(value)),
)
each_frame = pytest.mark.parametrize("frame", [dict, pd.DataFrame, pl.DataFrame, pa.table])


@each_model
@pytest.mark.parametrize("regularize", [False, True])
def test_weights_are_frequencies(model, draw, regularize):
    x, y = draw()
    weights = np.arange(80) % 4
    repeated = lk.fit(model, y.repeat(weights), data=x.repeat(weights, axis=0), regularize=regularize)
    x[0], x[4], y[8] = np.nan, np.inf, 1
    assert_same(lk.fit(model, y, data=x, weights=weights, regularize=regularize), repeated)


def test_fractional_weights():
    x, y, weights = np.arange(5.0), np.array([1, 3, 2, 6, 5]), np.array([0.1, 0.3, 0.2, 0.3, 0.1])
    fit, best = lk.fit(normal(), y, data=x, weights=weights), np.polyfit(x, y, 1, w=weights**0.5)
    assert_allclose(line(fit, "mu"), best)
    assert_allclose(fit.params["sigma"] ** 2, weights @ (y - np.polyval(best, x)) ** 2)


@each_model
def test_missing_cells(model, draw):
    x, y = draw()
    y = y.astype(float)
    x[0, 1] = np.nan
    with pytest.raises(lk.DataError, match=r"data\[:, 1\].*nan_policy"):
        lk.fit(model, y, data=x)
    y[1] = np.nan
    assert_same(lk.fit(model, y, data=x, nan_policy="omit"), lk.fit(model, y[2:], data=x[2:]))
    x[5, 2] = np.inf
    with pytest.raises(lk.DataError, match="finite"):
        lk.fit(model, y, data=x, nan_policy="omit")


@pytest.mark.parametrize("options", [{}, {"regularize": True}, {"max_iter": 0}], ids=str)
@pytest.mark.parametrize("slots", [{}, {"coef": lk.Laplace(0, 1e-3)}, {"coef": lk.Normal(0, 1)}], ids=str)
@pytest.mark.parametrize("shape", [(80, 3), (9000, 3), (40, 300)], ids=str)
def test_a_bad_cell_is_never_ignored(shape, slots, options):
    x, y = binary(*shape)
    x[-2, -1] = np.nan
    for model in (logistic(**slots), normal(1, **slots)):
        with pytest.raises(lk.DataError, match="nan_policy"):
            lk.fit(model, y, data=x, **options)


@each_model
def test_any_layout(model, draw, simd):
    x, y = draw(203)
    x = x.astype(np.float32).astype(float)
    x.flags.writeable = False
    plain = lk.fit(model, y, data=x)
    strided, backwards = x.repeat(2, axis=1)[:, ::2], x[::-1].copy()[::-1]
    for data in (x.astype(np.float32), np.asfortranarray(x), strided, backwards, x.tolist(), x.astype(">f8")):
        assert_same(lk.fit(model, y, data=data), plain)


def shop():
    x, y = noisy(60, 2)
    town = np.array(["york", "bath", "ely"])[np.arange(60) % 3]
    columns = {"price": x[:, 0], "town": town.tolist(), "area": x[:, 1], "y": y}
    return columns, np.c_[x[:, 0], town == "ely", town == "york", x[:, 1]]


@each_frame
def test_frames_are_dummy_coded_and_matched_by_name(frame):
    columns, x = shop()
    fit, best = lk.fit(normal(), "y", data=frame(columns)), np.linalg.lstsq(with_ones(x), columns["y"])[0]
    assert_allclose(line(fit, "mu"), best)
    names = [f"mu.coef[{name}]" for name in ("price", "town=ely", "town=york", "area")]
    assert fit.names == [*names, "mu.intercept", "sigma"]
    table = fit.to_frame()
    assert frame is dict or type(table) is type(frame(columns))
    assert_allclose(np.asarray(table["estimate"])[:5], best)
    new = {name: columns[name][:1] for name in ("area", "town", "price")}
    for other in (dict, pd.DataFrame, pl.DataFrame, pa.table):
        assert_allclose(fit.predict(other({"note": ["new"], **new})).mean(), with_ones(x)[:1] @ best)
    for kept in (pickle.loads(pickle.dumps(fit)), lk.from_json(fit.to_json())):
        assert_array_equal(kept.predict(new).mean(), fit.predict(new).mean())
    with pytest.raises(lk.DataError, match=r"town.*'hull'"):
        fit.predict(frame(new | {"town": ["hull"]}))
    with pytest.raises(lk.DataError, match="no column 'price'"):
        fit.predict(frame({"area": [1.0], "town": ["ely"]}))


def test_levels_and_baselines():
    y, town = [1.0, 2, 4, 7, 8, 10], ["a", "a", "b", "b", "c", "c"]
    assert_allclose(line(lk.fit(normal(intercept=0), y, data={"t": town}), "mu"), [1.5, 5.5, 9, 0])
    assert_allclose(line(lk.fit(normal(levels={"t": "cab"}), y, data={"t": town}), "mu"), [-7.5, -3.5, 9])
    codes = np.array([[5], [5], [6], [6], [9], [9]])
    fit = lk.fit(normal(levels={0: [5, 6, 9]}), y, data=codes)
    assert_allclose(fit.predict(codes[::2]).mean(), [1.5, 5.5, 9])
    for labels in (pd.Categorical(codes[:, 0], [5, 6, 7, 9]), pd.Categorical(town)):
        assert_allclose(line(lk.fit(normal(), y, data=pd.DataFrame({"t": labels})), "mu"), [4, 7.5, 1.5])
    fit = lk.fit(normal(), y, data={"t": town}, weights=[0, 0, 1, 1, 1, 1])
    assert_allclose(line(fit, "mu"), [3.5, 5.5])
    fit = lk.fit(normal(), y, data={"t": [None, *town[1:]]}, nan_policy="omit")
    assert_allclose(line(fit, "mu"), [3.5, 7, 2])
    with pytest.raises(lk.DataError, match="nan_policy"):
        lk.fit(normal(), y, data={"t": [None, *town[1:]]})
    with pytest.raises(lk.DataError, match="distinct"):
        lk.Linear(levels={"t": ["a", "b", "a"]})


def test_slots_may_not_disagree_on_levels():
    columns, _ = shop()
    levels = ["york", "bath", "ely"]
    model = lk.Normal(lk.Linear(levels={"town": levels}), lk.Linear(levels={"town": levels[::-1]}))
    with pytest.raises(lk.DataError, match="levels"):
        lk.fit(model, "y", data=columns)


@each_frame
@pytest.mark.parametrize("unit", ["s", "ms", "ns"])
def test_times_are_seconds(frame, unit):
    seconds, y = 1_700_000_000 + 7 * np.arange(80), noisy()[1]
    times = seconds.astype("M8[s]").astype(f"M8[{'us' if frame is pl.DataFrame and unit == 's' else unit}]")
    slope, level = np.polyfit(7 * np.arange(80), y, 1)
    for column in (times, times - times[0]):
        fit = lk.fit(normal(), y, data=frame({"t": column}))
        assert_allclose(fit.params["mu.coef"], slope, rtol=1e-10)
        assert_allclose(fit.predict({"t": column[:1]}).mean(), level, atol=1e-8)


def test_times_in_other_forms():
    months = np.arange("2020-01", "2020-07", dtype="M8[M]")
    days, y = months.astype("M8[D]"), [1, 3, 2, 5, 4, 7]
    slope = np.polyfit(86400.0 * days.astype(int), y, 1)[0]
    for column in (months, days, days.tolist(), months.astype("M8[s]").tolist(), pd.Series(days.tolist())):
        assert_allclose(lk.fit(normal(), y, data={"t": column}).params["mu.coef"], [slope])
    spans = (days - days[0]).tolist()
    fit = lk.fit(normal(), [*y, 0], data={"t": [*spans, None]}, nan_policy="omit")
    assert_allclose(fit.params["mu.coef"], [slope])


@each_frame
def test_nanoseconds_count(frame):
    y = [1, 3, 2, 5, 4, 7]
    fit = lk.fit(normal(), y, data=frame({"t": np.arange(6).astype("m8[ns]") * 300}))
    assert_allclose(fit.params["mu.coef"], np.polyfit(3e-7 * np.arange(6), y, 1)[:1])


def test_numbers_and_labels_are_not_confused():
    x, y = noisy(80, 1)
    fit = lk.fit(normal(), y, data=pd.DataFrame({"x": x[:, 0].astype(object)}))
    assert_allclose(line(fit, "mu"), np.polyfit(x[:, 0], y, 1))
    with pytest.raises(lk.DataError, match="must hold numbers"):
        fit.predict({"x": ["1.5", "2.5"]})
    with pytest.raises(lk.DataError, match="no column 'z'"):
        lk.fit(normal(levels={"z": [1, 2]}), y, data={"x": x[:, 0]})
    with pytest.raises(lk.NoEstimateError):
        lk.fit(logistic(), [0, 0, 0, 0], data={"town": list("abab")})


def test_named_columns_are_not_predictors():
    x, y = noisy(80, 1)
    data = {"y": y, "w": np.arange(80) % 3, "x": x[:, 0], "cut": y > 1, "s": np.linspace(1, 2, 80)}
    fit = lk.fit(normal("s"), lk.Censored.right("y", censored="cut"), data=data, weights="w")
    assert fit.names == ["mu.coef[x]", "mu.intercept"]
    assert_allclose(fit.predict({"x": [0, 1], "s": [3, 4]}).var(), [9, 16])
    assert_allclose(fit.predict({"x": [0, 1]}, sigma=2).var(), [4, 4])


def test_the_response_is_not_a_predictor():
    x, y = binary()
    labels = np.array(["no", "yes"])[y.astype(int)]
    for model, response, data in [
        (normal(), y, np.c_[x, y]),
        (logistic(), y, pd.DataFrame({"x": x[:, 0], "y": y == 1})),
        (lk.Categorical(probs=lk.Linear()), labels, {"x": x[:, 0], "y": labels}),
        (lk.Categorical(probs=lk.Linear()), y.astype(int), np.c_[x, y]),
    ]:
        with pytest.raises(lk.DataError, match="equals the response"):
            lk.fit(model, response, data=data)


def test_columns_by_position_are_matched_by_name_later():
    columns, _ = shop()
    fit = lk.fit(lk.Normal(lk.Linear([2, 0])), "y", data=columns)
    assert fit.names[:2] == ["mu.coef[area]", "mu.coef[price]"]
    assert_array_equal(fit.predict(dict(reversed(columns.items()))).mean(), fit.predict(columns).mean())


def test_a_frame_with_whole_numbers_for_names():
    x, y = noisy()
    frame = pd.DataFrame(x)
    expected = lk.fit(normal(), y, data=x).predict(x).mean()
    assert_allclose(lk.fit(normal(), y, data=frame).predict(frame[[2, 0, 1]]).mean(), expected)
    assert_allclose(lk.fit(normal(), y, data=x).predict(frame.set_axis(list("cab"), axis=1)).mean(), expected)


def test_shapes_are_checked():
    x, y = noisy()
    fit = lk.fit(normal(), y, data=x)
    for data in (None, x[:-1], x[:5], {"a": x[:-1, 0]}, x[None], x + 0j):
        with pytest.raises(lk.DataError):
            lk.fit(normal(), y, data=data)
    for data in (x[:, :2], x[0], np.c_[x, x], np.full((2, 3), np.inf)):
        with pytest.raises(lk.DataError):
            fit.predict(data)
    assert fit.predict(x[:0]).mean().shape == (0,)


def test_a_missing_predictor_predicts_nan():
    columns, _ = shop()
    new = {"price": [np.nan, 1, 1], "town": ["ely", None, "ely"], "area": [1, 1, 1]}
    assert_array_equal(np.isnan(lk.fit(normal(), "y", data=columns).predict(new).mean()), [True, True, False])


def test_new_rows_need_their_own_offsets():
    x, y = counts()
    fit = lk.fit(lk.Poisson(lk.Linear(offset=np.linspace(0, 1, 80))), y, data=x)
    expected = np.exp(with_ones(x[:2]) @ line(fit, "rate") + [1, 2])
    assert_allclose(fit.predict(x[:2], offset=[1, 2]).mean(), expected)
    with pytest.raises(lk.DataError, match="offset"):
        fit.predict(x[:2])
    with pytest.raises(lk.DataError, match="offset"):
        lk.fit(lk.Poisson(lk.Linear()), y, data=x).predict(x[:2], offset=[1, 2])


def test_an_intercept_alone_predicts():
    fit = lk.fit(lk.Normal(lk.Linear(), lk.Linear([])), [1, 3, 4, 8], data={"x": [0, 1, 2, 3]})
    assert_allclose(fit.predict({"x": [0, 1]}).var(), [0.45, 0.45])


def test_changed_data_are_noticed():
    x, y = binary()
    fit = lk.fit(logistic(), y, data=x)
    x[3, 1] += 1
    with pytest.raises(lk.DataError, match="changed"):
        fit.interval("p.coef")


@pytest.mark.parametrize("order", ["C", "F"])
def test_python_does_not_copy_the_matrix(order):
    x, y = binary(20_000, 20)
    x = np.asarray(x, np.float32, order=order)
    tracemalloc.start()
    lk.fit(logistic(), y, data=x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 2


def test_a_bootstrap_copes_with_a_rare_level():
    x, y = noisy(40, 1)
    fit = lk.fit(normal(), y, data={"x": x[:, 0], "town": ["a"] * 32 + ["b"] * 8})
    low, high = fit.interval("mu.coef", method="bootstrap", n_resamples=100)
    assert (low < fit.params["mu.coef"]).all()
    assert (fit.params["mu.coef"] < high).all()


@pytest.mark.parametrize("width", [1, 2, 4, 5, 7, 8, 9, 10, 15, 16, 23, 70])
@pytest.mark.parametrize("count", [1, 7, 8, 9, 1037])
def test_predictions_are_the_matrix_product_at_any_width(width, count, simd):
    rng = np.random.default_rng(width)
    X, coef = rng.normal(size=(count, width)), rng.normal(size=(width, 3))
    line = lk.Normal(lk.Linear(coef=coef[:, 0], intercept=2), 1)
    classes = lk.Categorical(lk.Linear(coef=coef, intercept=0), labels=range(3))
    # The second call reuses what the first one prepared.
    for rows in (X, X[::-1].copy(), np.asfortranarray(X)):
        assert line.given(rows).mean() == pytest.approx(rows @ coef[:, 0] + 2, abs=1e-13)
        odds = np.exp(rows @ coef)
        assert classes.given(rows).pdf(0) == pytest.approx(odds[:, 0] / odds.sum(axis=1), rel=1e-11)


def test_a_prediction_checks_each_matrix_afresh():
    X = np.random.default_rng(0).normal(size=(40, 6))
    fit = lk.fit(lk.Normal(lk.Linear()), np.arange(40), data=X)
    clean = fit.predict(X).mean()
    spoilt = X.copy()
    spoilt[3, 0] = np.nan
    assert np.allclose(
        fit.predict(spoilt).mean(), np.where(np.arange(40) == 3, np.nan, clean), equal_nan=True
    )
    spoilt[3, 0] = np.inf
    with pytest.raises(lk.DataError, match=r"data\[:, 0\]\[3\] is inf"):
        fit.predict(spoilt)
    with pytest.raises(lk.DataError, match="5 predictors"):
        fit.predict(X[:, :5])


def test_given_does_not_reuse_the_fitted_rows_exposures():
    rng = np.random.default_rng(0)
    X, new, exposure = rng.normal(size=(30, 2)), rng.normal(size=(30, 2)), rng.uniform(1, 9, 30)
    fit = lk.fit(lk.Poisson(lk.Linear(), exposure=exposure), rng.poisson(exposure), data=X)
    rates = np.exp(new @ fit.params["rate.coef"] + fit.params["rate.intercept"])
    assert fit.predict(X).mean().shape == (30,)
    assert fit.dist.given(new, exposure=2).mean() == pytest.approx(2 * rates)
    for predict in (fit.dist.given, fit.predict):
        with pytest.raises(lk.DataError, match="pass exposure="):
            predict(new)


@pytest.mark.parametrize("rows", [37, 400])
@pytest.mark.parametrize("choice", ["all", "shuffled", "runs"])
def test_any_columns_of_a_wide_matrix(rows, choice):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(rows, 701)), rng.normal(size=rows)
    columns = {"all": np.arange(701), "shuffled": rng.permutation(701)[:300], "runs": np.r_[650:701, 3:200]}[
        choice
    ]
    slot = lk.Linear(columns.tolist(), coef=lk.Normal(0, 1), intercept=0)
    chosen = X[:, columns]
    expected = np.linalg.solve(chosen.T @ chosen + np.eye(len(columns)), chosen.T @ y)
    assert_allclose(lk.fit(lk.Normal(slot, 1), y, data=X).params["mu.coef"], expected, atol=1e-9)


@pytest.mark.parametrize("library", [pd, pl])
def test_frames_of_floats_are_matched_by_name_on_every_call(library):
    rng = np.random.default_rng(3)
    columns = dict(zip("abc", rng.normal(size=(3, 30))))
    fit = lk.fit(lk.Normal(lk.Linear(["c", "a"])), rng.normal(size=30), data=library.DataFrame(columns))
    (c, a), intercept = fit.params["mu.coef"], fit.params["mu.intercept"]
    for order in ("abc", "abc", "cba", "ac", "cba", "ac"):
        new = dict(zip(order, rng.normal(size=(3, 5))))
        want = c * new["c"] + a * new["a"] + intercept
        assert_allclose(fit.predict(library.DataFrame(new)).mean(), want, rtol=1e-12)
    gappy = fit.predict(library.DataFrame({"a": [1.0, None], "c": [0.0, 2.0]}))
    assert_allclose(gappy.mean(), [a + intercept, np.nan], rtol=1e-12)
    with pytest.raises(lk.DataError, match="finite"):
        fit.predict(library.DataFrame({"a": [1.0, np.inf], "c": [0.0, 2.0]}))
