"""JSON and pickle keep every bit, old files open, and bad ones only raise DataError."""

import copy
import enum
import json
import pickle
import random
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats

import likeliest as lk
from likeliest.distributions.family import Family
from likeliest.storage import checksum
from saved import LABELS, build, facts

THINGS = build()
FIXTURE = list(map(json.loads, (Path(__file__).parent / "data" / "format_1.jsonl").read_text().splitlines()))
X = np.random.default_rng(0).standard_t(4, 20_000)
NEW = {"n": [1, 9], "kind": ["w", "u"], "a": [0.5, 5.0], "b": [1.0, 7.0], "days": [1.0, 3.0]}


@pytest.fixture(params=["json", "pickle"])
def again(request):
    if request.param == "json":
        return lambda thing: lk.from_json(thing.to_json())
    return lambda thing: pickle.loads(pickle.dumps(thing))


def signed(value, version=1):
    document = {"format": "likeliest", "version": version, "checksum": checksum(json.dumps(value))}
    return json.dumps({**document, "value": value})


def node(kind, *arguments):
    return {"type": kind, "args": list(arguments)}


def model(name, *positional, **keywords):
    return node("Model", name, list(positional), node("dict", list(keywords.items())), node("dict", []))


@pytest.mark.parametrize("name", THINGS)
def test_a_round_trip_keeps_every_bit(name, again):
    thing = THINGS[name]
    loaded = again(thing)
    assert facts(loaded) == facts(thing)
    assert loaded.to_json() == thing.to_json()
    assert not isinstance(thing, lk.Model) or loaded == thing
    json.loads(thing.to_json(), parse_constant=pytest.fail)


@pytest.mark.parametrize("entry", FIXTURE, ids=lambda entry: entry["name"])
def test_format_1_still_opens(entry):
    assert facts(lk.from_json(json.dumps(entry["text"]))) == entry["facts"]


def test_the_fixture_holds_every_kind():
    text = json.dumps(FIXTURE)
    kinds = [
        name
        for name in lk.__all__
        if isinstance(kind := getattr(lk, name), type) and hasattr(kind, "to_json")
    ]
    # A family that is added later is stored as the others are.
    missing = [
        name for name in kinds if f'"{name}"' not in text and not issubclass(getattr(lk, name), Family)
    ]
    assert not missing


def test_loaded_things_answer_as_before(again):
    calls = {
        "fit regression": lambda fit: fit.predict(NEW).mean(),
        "fit softmax": lambda fit: fit.predict(NEW).pdf("x"),
        "fit mixture": lambda fit: fit.dist.responsibilities(NEW),
        "fit conjugate": lambda fit: fit.posterior,
        "fit family": lambda fit: [fit.interval(lambda d: d.mean(), method="wald"), fit.summary()],
        "fit counts": lambda fit: fit.dist.logpdf([[5, 5], [1, 0]]),
        "groups learned": lambda fits: [fits.at(["y", "new"]).posterior, fits["x"].params],
        "groups keys": lambda fits: [repr(fits.to_frame()), fits.at(("x", "u")).stderr],
        "groups vectors": lambda fits: fits.dist.logpdf([1, 2]),
        "classifier naive": lambda clf: clf.predict_log_proba(NEW),
        "classifier tied": lambda clf: clf.predict_log_proba(NEW),
        "classifier mixture": lambda clf: clf.logpdf(NEW["a"]),
        "classifier counts": lambda clf: clf.predict_proba([[7, 1]]),
    }
    for name, call in calls.items():
        assert facts(call(again(THINGS[name]))) == facts(call(THINGS[name])), name


@pytest.mark.parametrize("name", LABELS)
def test_labels_of_every_kind_as_classes_and_keys(name, again):
    labels = [label for label in LABELS[name] for _ in range(2)]
    clf = lk.fit_classifier(lk.Normal(), [1, 2, 8, 9], labels)
    assert list(again(clf).predict([1, 9])) == LABELS[name]
    fits = lk.fit_groups(lk.Normal(), [1, 2, 8, 9], by=pd.Series(labels, dtype=object))
    assert again(fits)[labels[-1]].params["mu"] == 8.5


@pytest.mark.parametrize(
    "keys",
    [
        np.array(["2020-01-01", "NaT"], "datetime64[D]"),
        np.array([1, 2], "timedelta64[ns]"),
        np.array([b"\xff", b"a"]),
        np.array([2**64 - 1, 1], np.uint64),
        np.array([0.1, np.nan], np.float32),
        pd.Series(pd.Categorical(["b", None])),
        pd.Series(pd.date_range("2020-01-01", periods=2, tz="Asia/Tokyo")),
        pl.Series(["a", None]),
    ],
    ids=lambda keys: str(keys.dtype),
)
def test_columns_of_keys(keys, again):
    fits = lk.fit_groups(lk.Poisson(), [3, 5], by=keys)
    assert facts(again(fits).at(keys)) == facts(fits.at(keys))


def test_the_data_are_left_out_and_methods_that_need_them_say_so(again):
    fit, null = lk.fit(lk.StudentT(), X), lk.fit(lk.StudentT(df=3), X)
    groups = lk.fit_groups(lk.Normal(), X, by=X > 0)
    assert max(len(text) for own in (fit, groups) for text in (own.to_json(), pickle.dumps(own))) < 3000
    loaded = again(fit)
    for call in [
        lambda: loaded.interval("df"),
        lambda: loaded.interval("df", method="bootstrap"),
        lambda: loaded.posterior,
        lambda: loaded.plot("posterior", of="df"),
        lambda: again(groups)[True].interval("mu"),
        lambda: lk.likelihood_ratio_test(null, loaded, method="bootstrap"),
        loaded.gof,
        loaded.plot,
    ]:
        with pytest.raises(lk.DataError, match="needs the data"):
            call()


def test_a_regression_without_predictors_keeps_its_exposure_by_name(again):
    fit = lk.fit(lk.Poisson(lk.Linear([]), exposure="days"), "n", data={"n": X > 0, "days": 1 + X**2})
    assert max(len(fit.to_json()), len(pickle.dumps(fit))) < 3000
    assert again(fit).predict({"days": [2]}).mean() == pytest.approx(2 * np.sum(X > 0) / np.sum(1 + X**2))


def test_standard_errors_that_need_the_data_are_kept_once_read(again):
    x = X + 9 * (np.arange(len(X)) % 2)
    unread, read = (lk.fit(lk.Mixture(lk.Normal(), k=2), x) for _ in range(2))
    stderr = read.stderr
    x += 1
    assert facts(again(read).stderr) == facts(stderr)
    assert "weights" in again(unread).summary()
    with pytest.raises(lk.DataError, match="read stderr before saving"):
        _ = again(unread).stderr


def test_code_is_never_saved():
    class Impostor(stats.rv_continuous):
        def _pdf(self, x):
            return stats.logistic.pdf(x)

    for thing in [
        lk.Custom(lambda x, a: -a * x, start={"a": 1}),
        lk.Categorical(labels=list(enum.Enum("Colour", "red blue"))),
        lk.from_scipy(Impostor(name="norm")),
    ]:
        with pytest.raises(lk.DataError, match="pickle"):
            thing.to_json()


def test_the_text_may_be_laid_out_again():
    fit = THINGS["fit mixture"]
    document = json.loads(
        fit.to_json(), parse_float=lambda text: int(text[:-2]) if text[-2:] == ".0" else float(text)
    )
    assert facts(lk.from_json(json.dumps(document, indent=2, sort_keys=True).encode())) == facts(fit)


TEXT = lk.Normal(1.5, 2).to_json()
DEEP = json.loads("[" * 200 + "]" * 200)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TEXT[:-9], "damaged"),
        (TEXT.replace("1.5", "1.6"), "checksum"),
        (b"\xff\x00\xfe", "damaged"),
        ("{}", "not written by to_json"),
        (None, "must be the JSON"),
        (TEXT.replace('"version":1', '"version":2'), "version 2.*upgrade"),
        (TEXT.replace('"version":1', '"version":0'), "version is not valid"),
        ("[" * 10**5, "too deeply"),
        (signed(DEEP), "too deeply"),
        (signed([1]), "no model"),
        (signed(model("Normal", 0, -1)), "sigma"),
        (signed(model("Categorical", labels=[node("datetime", "2020-01-01", "Europe")])), "damaged"),
    ],
    ids=range(12),
)
def test_bad_texts(text, message):
    with pytest.raises(lk.DataError, match=message):
        lk.from_json(text)


def peak_of_loading(text):
    tracemalloc.start()
    try:
        lk.from_json(text)
    except lk.DataError:
        pass
    finally:
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    return peak


def array(values, shape=None, dtype="float64"):
    return {"type": "array", "dtype": dtype, "shape": shape or [len(values)], "values": values}


WIDE = model("Independent", node("dict", [[column, model("Normal")] for column in range(300)]))


@pytest.mark.parametrize(
    "value",
    [
        array(["a" * 9000, *[""] * 9000], dtype="U"),
        array([0], dtype="(9999,9999)f8"),
        model("Mixture", WIDE, k=4096),
        [model("Mixture", model("Normal"), k=4096)] * 400,
        model("MultivariateNormal", array([0] * 5000), 1),
        model("Uniform", array([0] * 9000, [9000, 1]), array([1] * 9000)),
        model("InverseWishart", 9000, array([1] * 5000)),
    ],
    ids=range(7),
)
def test_a_short_text_cannot_take_much_memory(value):
    assert peak_of_loading(signed(value)) < 5e7


def test_no_name_in_the_text_reaches_code(monkeypatch):
    called = []
    monkeypatch.setattr(stats, "describe", lambda *arguments, **_: called.append(arguments))
    for value in [
        *(node(name, "this") for name in ("eval", "exec", "__import__", "Custom")),
        *(model(name, "this") for name in ("Custom", "Callbacks", "np", "__builtins__")),
        model("SciPyFamily", "describe"),
    ]:
        with pytest.raises(lk.DataError, match="damaged"):
            lk.from_json(signed(value))
    assert not called
    assert "this" not in sys.modules


def places(tree):
    for key, value in tree.items() if isinstance(tree, dict) else enumerate(tree):
        yield tree, key
        if isinstance(value, dict | list):
            yield from places(value)


ODD = [
    None,
    True,
    0,
    -1,
    2,
    4096,
    10**9,
    10**400,
    1e308,
    -0.5,
    "",
    "nan",
    "Mixture",
    "object",
    [],
    {},
    [10**9] * 2,
]


@pytest.mark.parametrize("seed", range(4))
def test_fuzz_behind_the_checksum(seed):
    rng = random.Random(seed)
    values = [[entry["text"]["value"]] for entry in FIXTURE]
    parts = [tree[key] for value in values for tree, key in places(value)]
    loaded = 0
    for value in rng.choices(values, [len(str(value)) ** 0.5 for value in values], k=1000):
        value = json.loads(json.dumps(value))
        for _ in range(rng.choice([1, 1, 3])):
            tree, key = rng.choice(list(places(value)))
            if rng.random() < 0.15 and tree is not value:
                del tree[key]
            else:
                tree[key] = copy.deepcopy(rng.choice(rng.choice([ODD, parts])))
        try:
            thing = lk.from_json(signed(value[0]))
        except lk.DataError:
            continue
        loaded += 1
        repr(thing)
        thing.to_json()
    assert 20 < loaded < 500


def test_fuzz_of_the_bytes():
    rng, fit = random.Random(0), THINGS["fit regression"]
    for _ in range(1000):
        text = bytearray(fit.to_json().encode())
        start = rng.randrange(len(text))
        text[start : start + rng.choice([0, 1, 9])] = rng.randbytes(rng.choice([0, 1]))
        try:
            loaded = lk.from_json(bytes(text))
        except lk.DataError:
            continue
        assert facts(loaded) == facts(fit)


def test_the_text_is_the_same_in_every_process():
    code = "import likeliest as lk; print(lk.Categorical(labels=[frozenset('abcdef'), 1]).to_json())"
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert printed.strip() == lk.Categorical(labels=[frozenset("abcdef"), 1]).to_json()
