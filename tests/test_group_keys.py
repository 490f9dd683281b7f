"""Keys of every kind, and frames in and out."""

import datetime as dt
import pickle
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import likeliest as lk

X = [7, 1, 4, 9, 3]
#: Three keys of each kind, in order.
KINDS = {
    "ints": [-5, 0, 3],
    "sparse": [-(2**63), 0, 2**63 - 1],
    "close": [2**62, 2**62 + 1, 2**62 + 2],
    "floats": [-0.5, 0.25, np.inf],
    "strings": ["", "Zoo", "éa"],
    "bytes": [b"a", b"b", b"c"],
    "dates": [dt.date(1969, 1, 1), dt.date(2020, 2, 29), dt.date(2021, 1, 1)],
    "times": [dt.datetime(2020, 1, 1, 0, 0, 0, tick) for tick in range(3)],
    "zoned": [dt.datetime(2020, 1, 1, hour, tzinfo=ZoneInfo("Europe/Paris")) for hour in range(3)],
    "spans": [dt.timedelta(days) for days in range(3)],
}
HOLDERS = {
    "list": list,
    "objects": lambda keys: np.array(keys, object),
    "pandas objects": lambda keys: pd.Series(keys, dtype=object),
    "pandas nullable": lambda keys: pd.Series(pd.array(keys)),
    "pandas arrow": lambda keys: pd.Series(pd.arrays.ArrowExtensionArray(pa.array(keys))),
    "pandas categorical": lambda keys: pd.Series(pd.array(keys)).astype("category"),
    "polars": pl.Series,
    "arrow": pa.array,
    "arrow chunks": lambda keys: pa.chunked_array([pa.array(keys)[:2], pa.array(keys)[2:]]),
    "arrow dictionary": lambda keys: pa.array(keys).dictionary_encode(),
}
FRAMES = {
    "pandas": lambda columns: pd.DataFrame(columns).rename(index=lambda row: 50 - row),
    "nullable": lambda columns: pd.DataFrame(columns).convert_dtypes(),
    "arrow-backed": lambda columns: pd.DataFrame(columns).convert_dtypes(dtype_backend="pyarrow"),
    "polars": pl.DataFrame,
    "arrow": pa.table,
}
each_frame = pytest.mark.parametrize("frame", FRAMES.values(), ids=FRAMES)


def as_lists(frame):
    return pa.table(frame).to_pydict()


@pytest.mark.parametrize("hold", HOLDERS.values(), ids=HOLDERS)
@pytest.mark.parametrize("keys", KINDS.values(), ids=KINDS)
def test_keys_sort_and_are_found(keys, hold):
    for a, b, c in (keys, [*keys[:2], None]):
        by = hold([c, a, b, c, a])
        fits = lk.fit_groups(lk.Poisson(), X, by=by)
        assert_allclose(fits.params["rate"], [2, 4, 8])
        assert [fits[key].n for key in (a, b, c)] == [fits[key].n for key in fits.keys] == [2, 1, 2]
        assert_allclose(fits.at(by).params["rate"], [8, 2, 4, 8, 2])
        assert_allclose(fits.at([b, c]).params["rate"], [4, 8])
        assert_allclose(fits.at(fits.keys).params["rate"], [2, 4, 8])
        assert as_lists(fits.to_frame())["key"] == [a, b, c]


@pytest.mark.parametrize(
    "keys",
    [
        np.array([0, 2**63, 2**64 - 1], np.uint64),
        np.array([-128, 0, 127], np.int8),
        np.array([-(10**30), 10**30, 10**30 + 1]),
        np.array(["a", "b", "c"]),
        np.array(["a", "b", "c"], np.dtypes.StringDType()),
        np.array([1, 2, np.nan], np.float32),
        *(
            np.array([1, 2, "NaT"], unit)
            for unit in ("M8[ns]", "M8[D]", "M8[M]", "M8[10s]", "m8[ns]", "m8[D]")
        ),
        np.ma.array([1, 2, 1], mask=[0, 0, 1]),
        np.ma.array(["a", "b", "a"], mask=[0, 0, 1]),
        np.ma.array(np.array([1, 2, 1], "M8[ns]"), mask=[0, 0, 1]),
        np.array([False, True, None]),
        np.array([1, "a", None], object),
    ],
    ids=lambda keys: str(keys.dtype),
)
def test_numpy_keys(keys):
    fits = lk.fit_groups(lk.Poisson(), X, by=keys[[2, 0, 1, 2, 0]])
    assert_allclose([fits.params["rate"], fits.at(keys).params["rate"]], [[2, 4, 8]] * 2)
    assert [fits[key].n for key in fits] == [2, 1, 2]
    assert fits[keys[1]].n == 1
    assert len(fits.to_frame()) == 3
    for frame in (pl.DataFrame, pa.table) if keys.dtype.kind in "mM" else ():
        assert len(lk.fit_groups(lk.Poisson(), "x", by=keys, data=frame({"x": X[:3]})).to_frame()) == 3


def test_a_list_of_huge_integers_is_not_rounded():
    assert lk.fit_groups(lk.Poisson(), X[:3], by=[2**63 + 1, 2**63, -1]).keys.tolist() == [
        -1,
        2**63,
        2**63 + 1,
    ]


def test_all_kinds_of_null_are_one_group():
    fits = lk.fit_groups(lk.Poisson(), X, by=[None, np.nan, pd.NA, pd.NaT, "a"])
    assert (fits.keys.tolist(), fits.n.tolist()) == (["a", None], [1, 4])
    for hold in (pl.Series, pa.array):
        assert lk.fit_groups(lk.Poisson(), X, by=hold([None, np.nan, 0.0, -0.0, None])).n.tolist() == [2, 3]
        assert lk.fit_groups(lk.Poisson(), X, by=hold([None] * 5)).n.tolist() == [5]


@pytest.mark.parametrize(
    "by",
    [
        pd.Categorical(list("cabca"), categories=list("zcba")),
        pl.Series(list("cabca"), dtype=pl.Categorical),
        pl.Series(list("cabca"), dtype=pl.Enum(list("zcba"))),
        pd.Index(list("cabca")),
    ],
)
def test_categories_sort_by_value_and_unused_ones_make_no_group(by):
    fits = lk.fit_groups(lk.Poisson(), X, by=by)
    assert (fits.keys.tolist(), fits.n.tolist()) == (["a", "b", "c"], [2, 1, 2])
    assert as_lists(fits.to_frame())["key"] == ["a", "b", "c"]


@each_frame
def test_several_columns(frame):
    data = frame({"shop": ["b", "a", None, "b", "a"], "week": [1, 2, 1, 1, 1], "x": X})
    fits = lk.fit_groups(lk.Poisson(), "x", by=["shop", "week"], data=data)
    assert fits.keys.tolist() == [("a", 1), ("a", 2), ("b", 1), (None, 1)]
    assert fits["b", 1].params["rate"] == 8
    assert_allclose(fits.at(data).params["rate"], [8, 1, 4, 8, 3])
    assert_allclose(fits.at([("a", 2), ("a", 3)]).params["rate"], [1, np.nan])
    assert_allclose(fits.at(fits.keys).params["rate"], [3, 1, 8, 4])
    assert_allclose(fits.at(("a", 2)).params["rate"], [1])
    assert len(fits.at([])) == 0
    assert as_lists(fits.to_frame())["shop"] == ["a", "a", "b", None]
    assert_array_equal(lk.fit_groups(lk.Poisson(), X, by=[data["shop"], data["week"]]).keys, fits.keys)


def test_several_columns_without_a_frame():
    shops, weeks = list("babba"), [1, 2, 1, 1, 1]
    for by in (list(zip(shops, weeks)), [np.array(shops), np.array(weeks)], {"s": shops, "w": weeks}):
        assert lk.fit_groups(lk.Poisson(), X, by=by).keys.tolist() == [("a", 1), ("a", 2), ("b", 1)]


@each_frame
@pytest.mark.parametrize("rate", [lk.Gamma(), lk.Gamma(2, rate=1), lk.LogNormal(0, 1)], ids=repr)
def test_a_frame_gives_what_arrays_do(frame, rate):
    columns = {"k": list("babba"), "x": [70, 1, None, 90, 3], "e": [1.0, 2, 1, 2, 3.5], "w": [1, 2, 1, 1, 3]}
    data = frame(columns)
    fits = lk.fit_groups(
        lk.Poisson(rate, exposure="e"), "x", by="k", data=data, weights="w", nan_policy="omit"
    )
    x, model = np.ma.array([70, 1, -5, 90, 3], mask=[0, 0, 1, 0, 0]), lk.Poisson(rate, exposure=columns["e"])
    plain = lk.fit_groups(model, x, by={"k": columns["k"]}, weights=columns["w"], nan_policy="omit")
    assert type(fits.to_frame()) is type(data)
    assert type(plain.to_frame()) is pd.DataFrame
    assert as_lists(fits.to_frame()) == as_lists(plain.to_frame())
    assert_allclose(fits["b"].params["rate"], plain.params["rate"][1])
    assert data.equals(frame(columns))


@each_frame
def test_a_frame_along_an_axis(frame):
    data = frame({"u": [1, 2, 3], "t": [4, 6, 8]})
    columns = as_lists(lk.fit_groups(lk.Poisson(), data, axis=0).to_frame())
    assert (columns["key"], columns["rate"]) == (["u", "t"], [2, 6])
    assert_allclose(lk.fit_groups(lk.Poisson(), data, axis=1).params["rate"], [2.5, 4, 5.5])


@each_frame
def test_a_frame_with_no_rows(frame):
    data = frame({"k": ["a"], "x": [1]})[:0]
    assert len(lk.fit_groups(lk.Poisson(), "x", by="k", data=data).to_frame()) == 0


@each_frame
@pytest.mark.parametrize(
    "names", [{"x": "sodl"}, {"by": "sodl"}, {"by": ["shop", "sodl"]}, {"weights": "sodl"}]
)
def test_a_misspelt_column_lists_near_matches(frame, names):
    data = frame({"shop": list("babba"), "sold": X})
    with pytest.raises(lk.DataError, match="did you mean 'sold'"):
        lk.fit_groups(lk.Poisson(), data=data, **{"x": "sold", "by": "shop", **names})


def test_a_misspelt_column_among_as_many_rows():
    with pytest.raises(lk.DataError, match="did you mean 'week'"):
        lk.fit_groups(lk.Poisson(), [1, 2], by=["shop", "weak"], data={"shop": [1, 1], "week": [1, 2]})


@pytest.mark.parametrize("hold", [pd.Series, pl.Series, pa.array])
def test_lists_are_no_keys(hold):
    with pytest.raises(lk.DataError, match="cannot be a label"):
        lk.fit_groups(lk.Poisson(), [1, 2], by=hold([[1], [2]]))


def test_a_multi_index_is_several_columns():
    by = pd.MultiIndex.from_tuples([(2, "a"), (1, "b")], names=["week", "shop"])
    assert lk.fit_groups(lk.Poisson(), [1, 2], by=by).to_frame()["shop"].tolist() == ["b", "a"]


@each_frame
def test_results_pickle(frame):
    fits = lk.fit_groups(lk.Poisson(), "x", by="k", data=frame({"k": list("babba"), "x": X}))
    loaded = pickle.loads(pickle.dumps(fits))
    assert as_lists(loaded.to_frame()) == as_lists(fits.to_frame())
    assert loaded["a"].params == {"rate": 2}


def test_a_key_column_keeps_its_name():
    frame = lk.fit_groups(lk.Poisson(), X, by={"n": list("babba")}).to_frame()
    assert list(frame) == ["n", "rate", "rate_stderr", "loglik", "n_fit", "status"]


def test_unseen_keys():
    fits = lk.fit_groups(lk.Poisson(), X, by=list("cabca"))
    assert "a" in fits
    assert "z" not in fits
    with pytest.raises(KeyError, match="'z'"):
        fits["z"]
    found = fits.at(["z", "b"])
    assert (found.status.tolist(), found["b"].n) == (["unseen", "converged"], 1)
    assert_allclose(found.dist.mean(), [np.nan, 4])


def test_results_do_not_follow_later_changes_to_the_data():
    x, by = np.array(X, float), np.array([0, 0, 1, 1, 2])
    fits = lk.fit_groups(lk.Poisson(), x, by=by)
    x[0], by[:] = 100, 7
    assert (fits.keys.tolist(), fits.params["rate"].tolist()) == ([0, 1, 2], [4, 6.5, 3])
    with pytest.raises(lk.DataError, match="changed"):
        fits[0]


@pytest.mark.parametrize("count", [3, 5_000, 60_000])
def test_many_shuffled_rows_reach_their_groups(count):
    rng = np.random.default_rng(0)
    x, keys = rng.exponential(size=100_003), 2 * rng.integers(count, size=100_003) - 7
    distinct, places, sizes = np.unique(keys, return_inverse=True, return_counts=True)
    fits = lk.fit_groups(lk.Exponential(), x, by=keys)
    assert_array_equal(fits.keys, distinct)
    assert_allclose(fits.params["rate"], sizes / np.bincount(places, x), rtol=1e-12)


TEXT_HOLDERS = {
    "list": list,
    "objects": lambda keys: np.array(keys, object),
    "pandas": pd.Series,
    "pandas objects": lambda keys: pd.Series(keys, dtype=object),
    "pandas strings": lambda keys: pd.Series(keys, dtype="string[python]"),
    "pandas on Arrow": lambda keys: pd.Series(keys, dtype=pd.ArrowDtype(pa.string())),
    "Polars": pl.Series,
    "Arrow": lambda keys: pa.chunked_array([keys[:7], keys[7:]], pa.string()),
    "Arrow slice": lambda keys: pa.array(["skipped", *keys])[1:],
}


@pytest.mark.parametrize("hold", TEXT_HOLDERS.values(), ids=TEXT_HOLDERS)
@pytest.mark.parametrize("prefix", ["", "a long prefix that all of them share/"])
@pytest.mark.parametrize("extra", [[], [None], ["a\0", "a\0b"]], ids=["plain", "null", "zero"])
def test_texts_group_and_sort_as_in_python(hold, prefix, extra):
    rng = np.random.default_rng(4)
    pieces = ["", "a", "b", "Z", "é", "\uffff", "\U0001f600", "eight ch", "\x01"]
    keys = [prefix + "".join(rng.choice(pieces, rng.integers(5))) for _ in range(3000)] + extra
    x, sums = rng.poisson(5, len(keys)), {}
    for key, count in zip(keys, x):
        sums.setdefault(key, []).append(count)
    order = sorted(sums, key=lambda key: (key is None, key))
    fits = lk.fit_groups(lk.Poisson(), x + 1, by=hold(keys))
    assert list(fits.keys) == order
    assert_allclose(fits.params["rate"], [np.mean(sums[key]) + 1 for key in order], rtol=1e-13)


@pytest.mark.parametrize(
    "form", [str, int, lambda key: np.datetime64(key, "ns")], ids=["text", "int", "time"]
)
def test_many_sparse_keys_reach_their_groups(form):
    rng = np.random.default_rng(6)
    keys = np.array([form(key) for key in rng.integers(-(2**62), 2**62, 40_000).tolist()])
    by, x = keys[rng.integers(len(keys), size=150_000)], 1 + rng.poisson(5, 150_000)
    distinct, places, sizes = np.unique(by, return_inverse=True, return_counts=True)
    fits = lk.fit_groups(lk.Poisson(), x, by=by)
    assert_array_equal(fits.keys, distinct)
    assert_allclose(fits.params["rate"], np.bincount(places, x) / sizes, rtol=1e-13)


@pytest.mark.parametrize("hold", [np.asarray, pd.Series, pl.Series])
def test_the_last_time_of_all_is_not_a_null(hold):
    by = np.array([2**63 - 1, -(2**63), 1 - 2**63, 2**63 - 1]).view("M8[ns]")
    assert_array_equal(lk.fit_groups(lk.Poisson(), [1, 2, 3, 7], by=hold(by)).params["rate"], [3, 4, 2])


@pytest.mark.parametrize("hold", HOLDERS.values(), ids=HOLDERS)
@pytest.mark.parametrize("keys", [*KINDS.values(), [False, True]], ids=[*KINDS, "booleans"])
@pytest.mark.parametrize("null", [[], [None]], ids=["complete", "null"])
def test_a_long_column_has_the_groups_and_labels_of_its_cells(keys, hold, null):
    places = np.random.default_rng(8).integers(len(keys + null), size=1000)
    column, x = hold([(keys + null)[place] for place in places]), np.arange(1000)
    sizes = np.bincount(places)
    fits = lk.fit_groups(lk.Poisson(), x, by=column)
    assert_allclose(fits.params["rate"], np.bincount(places, x) / sizes, rtol=1e-13)
    dist = lk.fit(lk.Categorical(), column, nan_policy="omit").dist
    assert list(dist.labels) == keys
    assert_allclose(dist.params["probs"], sizes[: len(keys)] / sizes[: len(keys)].sum(), rtol=1e-13)


@pytest.mark.parametrize("kind", [pl.Categorical, pl.Enum(["z", "unused", "a"])])
def test_a_long_polars_column_of_categories(kind):
    column = pl.Series(["z", None, "a", "z"] * 100, dtype=kind)
    fits = lk.fit_groups(lk.Poisson(), [1, 5, 7, 3] * 100, by=column)
    assert dict(zip(fits.keys, fits.params["rate"])) == {"a": 7, "z": 2, None: 5}


def two_dictionaries(cells):
    parts = cells[:3], cells[3:]
    return pa.chunked_array([pa.array(part).dictionary_encode(null_encoding="encode") for part in parts])


ARROW_ENCODINGS = {
    "views": lambda cells: pa.array(cells, pa.string_view()),
    "views in pandas": lambda cells: pd.Series(
        pd.arrays.ArrowExtensionArray(pa.array(cells, pa.string_view()))
    ),
    "runs": lambda cells: pc.run_end_encode(pa.array(cells)),
    "dictionaries": two_dictionaries,
    "dictionaries of views": lambda cells: pa.chunked_array(
        [pa.chunked_array(pl.Series(part, dtype=pl.Categorical)).chunk(0) for part in (cells[:1], cells[1:])]
    ),
}


@pytest.mark.parametrize("hold", ARROW_ENCODINGS.values(), ids=ARROW_ENCODINGS)
@pytest.mark.parametrize("copies", [1, 100])
def test_each_of_arrows_encodings_holds_keys_and_labels(hold, copies):
    column = hold(["z", None, "a", "z"] * copies)
    fits = lk.fit_groups(lk.Poisson(), [1, 5, 7, 3] * copies, by=column)
    assert dict(zip(fits.keys, fits.params["rate"])) == {"a": 7, "z": 2, None: 5}
    assert fits.to_frame().shape[0] == 3
    assert_allclose(lk.fit(lk.Categorical(), column, nan_policy="omit").params["probs"], [1 / 3, 2 / 3])


@pytest.mark.parametrize("hold", HOLDERS.values(), ids=HOLDERS)
@pytest.mark.parametrize("keys", KINDS.values(), ids=KINDS)
def test_many_keys_are_looked_up_as_few_are(keys, hold):
    fits = lk.fit_groups(lk.Poisson(), [3, 5, 7], by=hold([keys[2], None, keys[0]]))
    places = np.random.default_rng(9).integers(4, size=1500)
    found = fits.at(hold([[*keys, None][place] for place in places]))
    assert_array_equal(found.params["rate"], np.array([7, np.nan, 3, 5])[places])


def test_many_pairs_of_keys_are_looked_up():
    fits = lk.fit_groups(lk.Poisson(), [3, 5, 7], by={"shop": ["a", "a", "b"], "day": [1, 2, 1]})
    asked = {"day": np.tile([1, 2, 1, 2], 400), "shop": np.tile(["b", "a", "a", "b"], 400)}
    assert_array_equal(fits.at(asked).params["rate"], np.tile([7, 5, 3, np.nan], 400))
    with pytest.raises(lk.DataError, match="has 1 keys, but the first has 2"):
        fits.at({"shop": ["a", "b"], "day": [1]})


@pytest.mark.parametrize("copies", [1, 200])
@pytest.mark.parametrize(
    "hold",
    [
        lambda ticks: pl.Series(ticks).cast(pl.Datetime("ns", "UTC")),
        lambda ticks: pl.Series(ticks).cast(pl.Duration("ns")),
        lambda ticks: pl.Series(ticks).cast(pl.Time),
        lambda ticks: pa.array(ticks).cast(pa.time64("ns")),
        lambda ticks: pd.Series(pd.arrays.ArrowExtensionArray(pa.array(ticks).cast(pa.time64("ns")))),
    ],
    ids=["zoned", "durations", "times", "Arrow times", "Arrow times in pandas"],
)
def test_times_that_python_would_merge_are_refused(hold, copies):
    x, coarse, fine = [1, 5] * copies, hold([1000, 2000] * copies), hold([1000, 1001] * copies)
    fits = lk.fit_groups(lk.Poisson(), x, by=coarse)
    assert_array_equal(fits.at(coarse).params["rate"], x)
    for call in (
        lambda: lk.fit_groups(lk.Poisson(), x, by=fine),
        lambda: fits.at(fine),
        lambda: lk.fit(lk.Categorical(), fine),
    ):
        with pytest.raises(lk.DataError, match="finer than a microsecond"):
            call()


@pytest.mark.parametrize(
    "keys",
    [
        [pd.Timestamp.min, pd.Timestamp("2020")],
        [pd.Timedelta(1), pd.Timedelta(2)],
        [pd.Period("2020"), pd.Period("2021")],
        [pd.Interval(0, 1), pd.NA],
        np.array([1, 2], "M8[as]"),
        np.array(["2020-01", "2020-02"], "M8[M]"),
        pl.Series([2**100, 2**100 + 1], dtype=pl.Int128),
        [Decimal(1), Decimal("NaN")],
    ],
    ids=["stamps", "spans", "periods", "intervals", "attoseconds", "months", "128 bits", "decimals"],
)
def test_rarer_keys_are_grouped_and_found(keys):
    fits = lk.fit_groups(lk.Poisson(), [1, 5], by=keys)
    assert_array_equal(fits.at(keys[::-1]).params["rate"], [5, 1])
    assert fits[keys[1]].params["rate"] == 5
    with pytest.raises(lk.DataError, match="cannot be a label"):
        fits.at([{1}, 1])
