"""One of each kind of thing that can be saved, and the numbers by which each is known.

As a script it prints a fixture. Those in tests/data hold released formats, and are never written again.
"""

import datetime
import json
import warnings
from decimal import Decimal
from fractions import Fraction
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
from scipy import stats

import likeliest as lk
from families import FAMILIES

LABELS = {
    "integers": [-1, 2**70 + 1],
    "floats": [0.1, np.inf],
    "booleans": [False, True],
    "text": ['"é\n', "NaN"],
    "bytes": [b"\xff", b"a"],
    "tuples": [(1, "a"), (2, (None, -np.inf))],
    "sets": [frozenset("ab"), frozenset()],
    "mixed": [1, "1"],
    "dates": [datetime.date(2020, 1, 1), datetime.date(1, 2, 3)],
    "times": [datetime.time(1, 2, 3, 4), datetime.time(5)],
    "moments": [datetime.datetime(2020, 1, day, 3, tzinfo=ZoneInfo("Europe/Paris")) for day in (1, 2)],
    "durations": [datetime.timedelta(-1, 2, 3), datetime.timedelta(4)],
    "numpy_dates": list(np.array([1, 2], "datetime64[ns]")),
    "pandas_dates": [pd.Timestamp("2020-01-01"), pd.Timestamp("2020-01-02")],
    "decimals": [Decimal("0.10"), Decimal(2)],
    "fractions": [Fraction(1, 3), Fraction(2, 3)],
    "complex": [1j, 2 + 0j],
    "uuids": [UUID(int=1), UUID(int=2)],
}


def build():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(40, 2)) + 6 * (np.arange(40)[:, None] % 2)
    data = {"a": points[:, 0], "b": points[:, 1], "n": rng.poisson(4, 40) * (1 + np.arange(40) % 2)}
    data |= {"site": np.tile(["x", "y"], 20), "kind": rng.choice(list("uvw"), 40), "days": 1 + rng.random(40)}
    linear, gaussian = lk.Linear(["a", "kind"], coef=lk.Normal(0, 2)), lk.MultivariateNormal()
    columns = lk.Independent({("a", "b"): gaussian, "kind": lk.Categorical(), "n": lk.Poisson()})

    def fit(model, x, **options):
        return lk.fit(model, x, data=data, **options)

    def groups(model, x, by="site", **options):
        return lk.fit_groups(model, x, by=by, data=data, **options)

    def classifier(model, x, **options):
        return lk.fit_classifier(model, x, "site", data=data, **options)

    with warnings.catch_warnings(action="ignore", category=lk.GroupWarning):
        failed = lk.fit_groups(lk.Gamma(), [1, 2, 3, 3, -1, 2], by=[0, 0, 1, 1, None, None])
    return {
        **{f"model {family}": family.model() for family in FAMILIES},
        **{f"dist {family}": family.dist() for family in FAMILIES},
        "dist edge": lk.StudentT(np.inf, -0.0, [5e-324, 1e308]),
        "dist constant": lk.Constant(3),
        "dist wishart": lk.InverseWishart(5, np.eye(2)),
        "dist truncated": lk.Truncated(lk.Normal(0, 1), low=0),
        "dist scipy": lk.from_scipy(stats.rayleigh, loc=0, scale=2),
        "dist rows": fit(lk.Categorical(linear), "site").predict(pd.DataFrame(data)[:3]),
        "dist groups": failed.dist,
        "dist edges": lk.fit_groups(lk.Normal(), [[1, 1], [1, 2]], axis=1).dist,
        "dist posteriors": groups(lk.Categorical(lk.Dirichlet([2] * 3)), "kind").posterior,
        "model mixture": lk.Mixture(
            lk.Normal(lk.Laplace(0, 1)), 3, weights=lk.Dirichlet([2] * 3), tied=["sigma"]
        ),
        "model linear": lk.Poisson(
            lk.Linear(intercept=0, offset="a", levels={"kind": "wvu"}), exposure="days"
        ),
        "model columns": lk.Independent(lk.Normal()),
        "model spherical": lk.MultivariateNormal(structure="spherical"),
        "fit family": fit(lk.Gamma(), "days"),
        "fit conjugate": fit(lk.Poisson(lk.Gamma(2, rate=1), exposure="days"), "n"),
        "fit infinite": lk.fit(lk.Normal(), [2, 2]),
        "fit edge": fit(lk.StudentT(), "days"),
        "fit stopped": fit(lk.Cauchy(), "a", max_iter=1),
        "fit truncated": fit(lk.Truncated(lk.Exponential(), low=1), "days"),
        "fit mixture": fit(lk.Mixture(gaussian, k=2, tied=["cov"]), ["b", "a"]),
        "fit inflated": fit(lk.Mixture([lk.Constant(4), lk.Poisson()]), "n"),
        "fit columns": fit(columns, ["a", "b", "kind", "n"]),
        "fit counts": lk.fit(lk.Multinomial(), [[1, 2], [4, 3]]),
        "fit shares": lk.fit(lk.Dirichlet(), [[0.1, 0.9], [0.4, 0.6]]),
        "fit regression": fit(lk.Poisson(linear, exposure="days"), "n"),
        "fit lasso": fit(lk.Normal(lk.Linear(["a", "days"], coef=lk.Laplace(0, 0.1)), 1), "b"),
        "fit softmax": fit(lk.Categorical(linear), "site"),
        "fit group": groups(lk.Normal(), "a", tied=["sigma"])["x"],
        "groups failed": failed,
        "groups keys": lk.fit_groups(lk.Normal(), "a", by=["site", "kind"], data=pd.DataFrame(data)),
        "groups axis": lk.fit_groups(lk.Normal(), points.reshape(2, 4, 10), axis=2),
        "groups learned": groups(lk.Poisson(lk.Gamma(), exposure="days"), "n"),
        "groups pooled": lk.fit_groups(lk.Bernoulli(lk.Beta()), [[0, 1], [1, 0]], axis=1),
        "groups vectors": groups(gaussian, ["a", "b"]),
        "classifier naive": classifier(columns, ["a", "b", "kind", "n"]),
        "classifier tied": classifier(gaussian, ["b", "a"], tied=["cov"]),
        "classifier mixture": classifier(lk.Mixture(lk.Normal(), k=2), "a", regularize=True),
        "classifier counts": lk.fit_classifier(lk.Multinomial(), [[1, 2], [4, 3]], [0, 1]),
        **{f"labels {name}": lk.Categorical([0.25, 0.75], labels=labels) for name, labels in LABELS.items()},
    }


def facts(thing):
    """What a user can read, as nested lists whose printed floats keep every bit."""
    if isinstance(thing, dict):
        return [[name, facts(value)] for name, value in thing.items()]
    if isinstance(thing, list | tuple):
        return list(map(facts, thing))
    if isinstance(thing, np.ndarray):
        return facts(thing.tolist())
    if isinstance(thing, lk.Classifier):
        return facts([thing.classes, thing.class_prior, thing.dists])
    if isinstance(thing, lk.Fit):
        head = [thing.model, thing.params, thing.status, thing.loglik, thing.logpost, thing.n, thing.aic]
        return facts([*head, thing.trace, thing.names, thing.stderr, thing.cov, thing.dist])
    if isinstance(thing, lk.GroupFits):
        return facts(
            [thing.keys, thing.params, thing.stderr, thing.loglik, thing.n, thing.status, thing.priors]
        )
    if isinstance(thing, lk.Model | lk.Linear):
        labels = [str(label) for label in getattr(thing, "labels", None) or ()]
        return [type(thing).__name__, facts(thing._slots), [] if "frozenset" in str(labels) else labels]
    return repr(float(thing)) if isinstance(thing, float) else str(thing)


if __name__ == "__main__":
    for name, thing in build().items():
        print(json.dumps({"name": name, "text": json.loads(thing.to_json()), "facts": facts(thing)}))
