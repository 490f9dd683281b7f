"""Many fits in one call, against a loop of ``fit`` and against SciPy."""

import runpy
import sys
import warnings
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, stats

import likeliest as lk
from families import FAMILIES, PRIMARY, covariance, each

nan, inf = np.nan, np.inf
STATUS_OF = {
    lk.NoEstimateError: "no_estimate",
    lk.ConvergenceError: "not_converged",
    lk.DataError: "invalid_data",
}
KEYS = np.random.default_rng(1).permutation(np.repeat([4, 1, 9], [50, 60, 70]))


def quietly(*arguments, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", lk.GroupWarning)
        return lk.fit_groups(*arguments, **options)


def check_against_loop(model, x, data, **options):
    """Fits by the column ``key``, and compares each group with ``fit`` on its rows."""
    data = {name: np.asarray(column) for name, column in data.items()}
    before = {name: column.copy() for name, column in data.items()}
    fits = quietly(model, x, by="key", data=data, **options)
    assert_array_equal(fits.keys, np.unique(data["key"]))
    for at, key in enumerate(fits.keys):
        own = {name: column[data["key"] == key] for name, column in data.items()}
        try:
            fit = lk.fit(model, x, data=own, **options)
        except lk.Error as error:
            failure = type(error)
        else:
            failure = None
        if failure:
            assert fits.status[at] == STATUS_OF[failure]
            assert all(np.isnan(fits.params[name][at]).all() for name in fits.stderr)
            assert np.isnan(fits.loglik[at])
            with pytest.raises(failure):
                fits[key]
            continue
        assert fits.status[at] == fit.status
        assert_allclose(
            [fits.loglik[at], fits.n[at], fits[key].aic], [fit.loglik, fit.n, fit.aic], 1e-8, 1e-8
        )
        for name in fits.stderr:
            assert_allclose(fits.params[name][at], fit.params[name], 1e-5, 1e-7, err_msg=name)
            assert_allclose(fits.stderr[name][at], fit.stderr[name], 1e-4, 1e-9, err_msg=name)
    assert len(fits.to_frame()) == len(fits)
    assert all(data[name].tobytes() == column.tobytes() for name, column in before.items())
    return fits


def ragged(family):
    keys = np.random.default_rng(0).permutation(
        np.repeat(np.arange(10), [1, 2, 3, 5, 8, 13, 30, 31, 90, 1100])
    )
    return {"key": keys, "x": family.draw(len(keys))}


@each(FAMILIES)
def test_every_family(family):
    check_against_loop(family.model(), "x", ragged(family))


@each(PRIMARY, lambda family: family.kind in (lk.Normal, lk.StudentT, lk.GEV, lk.Gamma, lk.NegativeBinomial))
def test_each_instruction_set(family, simd):
    check_against_loop(family.model(), "x", ragged(family))


@each(FAMILIES)
def test_weights_and_gaps(family):
    x, weights = family.draw(180), np.random.default_rng(2).choice([0, 0.5, 1, 3], 180)
    x[::17] = nan
    check_against_loop(
        family.model(), "x", {"key": KEYS, "x": x, "w": weights}, weights="w", nan_policy="omit"
    )


@each(PRIMARY)
def test_regularize(family):
    check_against_loop(family.model(), "x", ragged(family), regularize=True)


@each(PRIMARY)
def test_priors(family):
    name, parameter = next(iter(family.parameters.items()))
    model = family.model(**{name: lk.Normal(parameter.value, 0.5)})
    check_against_loop(model, "x", {"key": KEYS, "x": family.draw(180)})


@each(PRIMARY, lambda family: family.kind in (lk.Normal, lk.Weibull, lk.Gamma, lk.Poisson))
def test_censoring_and_truncation(family):
    x, rng = family.draw(180), np.random.default_rng(3)
    data = {"key": KEYS, "x": x, "lost": rng.random(180) < 0.3, "entry": x - rng.integers(1, 4, 180)}
    for model in (
        family.model(),
        lk.Truncated(family.model(), "entry"),
        lk.Truncated(family.model(), high=99),
    ):
        check_against_loop(model, lk.Censored.right("x", censored="lost"), data)


BY_ROW = [
    lk.Poisson(exposure="v"),
    lk.Poisson(lk.Gamma(2, rate=1), exposure="v"),
    lk.Binomial("v"),
    lk.BetaBinomial("v"),
    lk.Normal(sigma="v"),
    lk.Normal(mu="v"),
    lk.Truncated(lk.Normal(), high="v"),
    lk.Truncated(lk.Poisson(exposure="v"), low=0),
    lk.Mixture([lk.Constant(0), lk.Poisson(exposure="v")]),
    lk.Mixture([lk.Constant(0), lk.Truncated(lk.Poisson(), high="v")]),
]


@pytest.mark.parametrize("model", BY_ROW, ids=repr)
@pytest.mark.parametrize("first", [12, nan, -1, 10.5, inf])
def test_a_value_by_row_affects_only_its_group(model, first):
    rng = np.random.default_rng(4)
    data = {"key": KEYS, "x": rng.binomial(9, rng.beta(1, 2, 180)), "v": rng.integers(9, 15, 180) * 1.0}
    data["v"][0] = first
    check_against_loop(model, "x", data)


def test_known_values_of_each_group():
    data = {"k": [1, 1, 2, 2, 3], "x": [1, 2, 3, 4, 0], "n": [5, 5, 6, 8, -1]}
    assert_array_equal(quietly(lk.Binomial("n"), "x", by="k", data=data).params["n"], [5, nan, nan])
    fits = quietly(lk.Poisson(exposure="n"), "x", by="k", data=data)
    assert_allclose(fits.dist.mean(), [1.5, 0.5, nan])
    fits = lk.fit_groups(lk.Binomial([9, 5, 5]), [nan, 2, 3], by=[1, 1, 1], nan_policy="omit")
    assert fits.params["n"] == [5]
    fits = lk.fit_groups(lk.Binomial([5, 5, 6, 8]), [1, 2, 3, 4], by=[1, 1, 2, 2])
    assert_allclose([fits.params["p"][1], fits[2].params["p"]], 0.5)


def table():
    rng = np.random.default_rng(5)
    shares, counts = rng.dirichlet([2, 3, 4], 180), rng.multinomial(9, [0.2, 0.3, 0.5], 180)
    return {
        "key": KEYS,
        "x": rng.normal(size=180) + 8 * (rng.random(180) < 0.4),
        "y": rng.gamma(3, size=180),
        "label": rng.choice(np.array(list("uvw"), object), 180),
        "w": rng.integers(1, 3, 180) * 1.0,
        **dict(zip("abcijk", [*shares.T, *counts.T * 1.0])),
    }


ROW_MODELS = [
    (lk.Mixture(lk.Normal(), k=2), "x"),
    (lk.Mixture(lk.Normal(), k=2, tied=["sigma"]), "x"),
    (lk.Mixture(lk.MultivariateNormal(structure="diag"), k=2), ["x", "y"]),
    (lk.MultivariateNormal(), ["x", "y"]),
    (lk.Dirichlet(), ["a", "b", "c"]),
    (lk.Multinomial(), ["i", "j", "k"]),
    (lk.Multinomial(9, lk.Dirichlet([2, 2, 2])), ["i", "j", "k"]),
    (lk.Categorical(), "label"),
    (lk.Categorical(lk.Dirichlet([2, 3, 4]), labels="uvw"), "label"),
    (lk.Independent(lk.Normal()), ["x", "y"]),
    (lk.Independent({"y": lk.Gamma(), "label": lk.Categorical()}), ["y", "label"]),
]


@pytest.mark.parametrize(("model", "x"), ROW_MODELS, ids=repr)
def test_mixtures_vectors_and_labels(model, x):
    data = table()
    check_against_loop(model, x, data, weights="w")
    for name in x if isinstance(x, list) else [x]:
        data[name][np.argmax(KEYS == 4)] = nan
    check_against_loop(model, x, data, nan_policy="omit")
    fits = check_against_loop(model, x, data)
    assert fits.status.tolist() == ["converged", "invalid_data", "converged"]
    if "label" not in x:
        point = fits[9].dist.sample(rng=0)
        for method in (lambda d: d.mean(), lambda d: d.var(), lambda d: d.logpdf(point)):
            assert_allclose(method(fits.dist)[2], method(fits[9].dist), 1e-5)
            assert np.isnan(method(fits.dist)[1]).all()
        assert fits.dist.sample((4, 3), rng=0).shape == (4, 3, *np.shape(point))
        assert fits.at([4]).dist.mean().shape == (1, *np.shape(point))


@pytest.mark.parametrize(
    "model", [lk.Multinomial(), lk.Multinomial("n"), lk.Multinomial(9, lk.Dirichlet([2, 2, 2]))], ids=repr
)
@pytest.mark.parametrize("nan_policy", ["raise", "omit"])
def test_counts_with_a_missing_cell_or_a_bad_total(model, nan_policy):
    data = {**table(), "n": np.full(180, 9.0)}
    data["i"][np.argmax(KEYS == 4)], data["n"][np.argmax(KEYS == 9)] = nan, -1
    fits = check_against_loop(model, ["i", "j", "k"], data, nan_policy=nan_policy)
    assert_allclose(fits.dist.mean()[0], 9 * fits[1].params["probs"])


def test_dist_of_counts_whose_totals_vary():
    fits = lk.fit_groups(lk.Multinomial(), [[1, 0], [1, 2], [3, 1]], by=[0, 0, 1])
    assert_allclose(fits.dist.pdf([1, 1]), stats.binom.pmf(1, 2, [0.5, 0.75]))


def test_dist_matches_columns_by_name():
    fits = lk.fit_groups(lk.MultivariateNormal(), ["x", "y"], by="key", data=table())
    rows = pl.DataFrame({"y": [1.0, 2.0, 3.0], "x": [4.0, 5.0, 6.0]})
    assert_allclose(fits.dist.logpdf(rows), fits.dist.logpdf([[4, 1], [5, 2], [6, 3]]))
    assert_allclose(fits.dist.logpdf({"y": 1, "x": 4}), fits.dist.logpdf([4, 1]))


def test_dist_of_labels():
    fits = quietly(lk.Categorical(labels="ab"), list("abbbaz"), by=[1, 1, 2, 2, 3, 3])
    assert fits.status[2] == "invalid_data"
    assert_allclose(fits.dist.pdf("b"), [0.5, 1, nan])
    assert fits.dist.mode()[1:].tolist() == ["b", None]
    assert fits.dist.sample(rng=0)[1:].tolist() == ["b", None]
    assert lk.fit_groups(lk.Categorical([0.2, 0.8]), [0, 1], by=[1, 2]).dist.mode().tolist() == [1, 1]


def test_dist_of_mixed_columns():
    fits = lk.fit_groups(ROW_MODELS[-1][0], ["y", "label"], by="key", data=table())
    rows = {"y": [1.0, 2.0, 3.0], "label": ["u", "v", "w"]}
    expected = [fits[key].dist.logpdf(rows)[at] for at, key in enumerate(fits)]
    assert_allclose(fits.dist.logpdf(rows), expected, 1e-6)


@each(FAMILIES)
def test_dist_with_a_failed_group(family):
    x = family.draw(180)
    x[KEYS == 4] = nan
    fits = quietly(family.model(), x, by=KEYS)
    calls = {"mean": (), "var": (), "mode": (), "entropy": (), "ppf": (0.3,), "isf": (0.3,)}
    calls |= {
        "tail_mean": (0.3,),
        **dict.fromkeys(["logpdf", "cdf", "sf", "logcdf", "logsf"], (np.nanmax(x),)),
    }
    for method, arguments in calls.items():
        first, last = (getattr(fits[key].dist, method)(*arguments) for key in (1, 9))
        assert_allclose(getattr(fits.dist, method)(*arguments), [first, nan, last], 1e-4, err_msg=method)
    assert np.isnan(fits.dist.sample((2, 3), rng=0)).tolist() == [[False, True, False]] * 2


def test_bad_groups_warn_once_with_the_counts():
    x, by = [1, 2, 4, 3, 3, -1, 2, nan, 1, 1, 2], [0, 0, 0, 1, 1, 2, 2, 3, 3, 4, 4]
    with pytest.warns(lk.GroupWarning, match=r"4 of 5 .*1 no_estimate, 3 invalid_data") as caught:
        fits = lk.fit_groups(lk.Gamma(), x, by=by, weights=[1] * 10 + [-1])
    assert [warning.filename for warning in caught] == [__file__]
    assert fits.status.tolist() == ["converged", "no_estimate", *["invalid_data"] * 3]


@pytest.mark.parametrize(
    "model", [lk.Normal(), lk.Poisson(lk.Gamma(2, rate=1)), lk.Categorical(labels=[1, 2])]
)
def test_no_rows(model):
    fits = lk.fit_groups(model, [], by=[])
    assert len(fits) == len(fits.to_frame()) == 0
    assert fits.at([1]).status.tolist() == ["unseen"]


def test_solver_options():
    data = {"key": KEYS, "x": np.random.default_rng(0).standard_t(3, 180)}
    assert "stopped" in check_against_loop(lk.StudentT(), "x", data, max_iter=1).status
    check_against_loop(lk.StudentT(), "x", data, start=lk.StudentT(5, 0, 1))


@pytest.mark.parametrize(
    ("kind", "tied"), [(lk.Normal, "sigma"), (lk.Normal, "mu"), (lk.Weibull, "shape"), (lk.Gamma, "rate")]
)
def test_tied_against_scipy(kind, tied):
    family = next(family for family in PRIMARY if family.kind is kind)
    x, (own,) = family.draw(180), set(family.parameters) - {tied}
    fits = quietly(kind(), [*x, nan], by=[*KEYS, 10], tied=[tied])

    def objective(values):
        return sum(family.loglik({tied: values[tied], own: values[key]}, x[key == KEYS]) for key in (1, 4, 9))

    names, start = [tied, 1, 4, 9], [family.truth[tied], *[family.truth[own]] * 3]
    best = optimize.minimize(lambda t: -objective(dict(zip(names, t))), start, method="SLSQP", tol=1e-12)
    errors = np.diag(covariance(objective, dict(zip(names, best.x)), dict.fromkeys(names, 1e-4))) ** 0.5
    assert_allclose([fits.params[tied][0], *fits.params[own][:3]], best.x, 1e-5)
    assert_allclose([fits.stderr[tied][0], *fits.stderr[own][:3]], errors, 1e-4)
    assert_allclose(fits.loglik[:3].sum(), -best.fun, 1e-10)
    assert fits.status[3] == "invalid_data"
    assert fits[4].dist == kind(**{name: fits.params[name][1] for name in (own, tied)})


def test_tied_sigma_of_pairs_halves_the_variance():
    x = np.random.default_rng(0).normal(size=(2000, 2))
    variance = lk.fit_groups(lk.Normal(), x, axis=1, tied="sigma").params["sigma"] ** 2
    assert_allclose(variance, x.var(axis=1, ddof=1).mean() / 2)


@pytest.mark.parametrize("axis", [0, 1, 2, -1, -3])
def test_axis(axis):
    x = np.random.default_rng(0).poisson(9, (4, 5, 6))
    fits = lk.fit_groups(lk.Normal(), x, axis=axis)
    assert_allclose([fits.params["mu"], fits.dist.var()], [x.mean(axis), x.var(axis)])
    assert_allclose(fits[1, 2].params["mu"], x.mean(axis)[1, 2])
    along = np.arange(1.0, x.shape[axis] + 1)
    fits = lk.fit_groups(lk.Poisson(exposure=along), x, axis=axis, weights=x % 3 + 1)
    assert_allclose(
        fits.params["rate"], (x * (x % 3 + 1)).sum(axis) / (np.moveaxis(x % 3 + 1, axis, -1) @ along)
    )
    fits = lk.fit_groups(lk.Exponential(), lk.Censored.right(x, censored=x > 12), axis=axis)
    assert_allclose(fits.params["rate"], (x <= 12).sum(axis) / x.sum(axis))


def test_axis_with_vectors_labels_and_one_sample():
    x = np.random.default_rng(0).normal(size=(20, 3, 2))
    assert_allclose(lk.fit_groups(lk.MultivariateNormal(), x, axis=0).params["mean"], x.mean(0))
    assert_allclose(lk.fit_groups(lk.Independent(lk.Normal()), x, axis=0).dist.mean(), x.mean(0))
    fits = lk.fit_groups(lk.Categorical(), [["a", "b"], ["b", "b"]], axis=1)
    assert_allclose(fits.params["probs"], [[0.5, 0.5], [0, 1]])
    assert_allclose(lk.fit_groups(lk.Poisson(), [1, 2, 6], axis=0).params["rate"], [3])
    model, counts = lk.Mixture([lk.Constant(0), lk.Poisson(exposure=[1, 2, 3, 4])]), [[0, 5, 0, 9]] * 2
    assert_allclose(lk.fit_groups(model, counts, axis=1).loglik, lk.fit(model, counts[0]).loglik)
    assert quietly(lk.Poisson(), np.empty((2, 0)), axis=1).status.tolist() == ["invalid_data"] * 2


@pytest.mark.parametrize(
    ("model", "tied"),
    [
        (lk.StudentT(), ()),
        (lk.Gamma(), "shape"),
        (lk.Exponential(rate=lk.Gamma()), ()),
        (lk.Categorical(), ()),
    ],
)
def test_uneven_groups_give_the_same_bits_on_any_threads(model, tied, threads):
    rng, results = np.random.default_rng(0), []
    by = rng.permutation(np.repeat(np.arange(301), [40_000, *rng.integers(5, 60, 300)]))
    x = np.ceil(rng.gamma(3, 1 + by % 3)) + (0 if model == lk.Categorical() else rng.random(len(by)))
    for count in (1, 2):
        threads(count)
        fits = quietly(model, x, by=by, tied=tied)
        results.append([fits.params, fits.stderr, fits.loglik])
    np.testing.assert_equal(*results)
    assert_array_equal(fits.n, np.bincount(by))
    if not (tied or fits.priors):
        assert_allclose(fits.loglik[0], lk.fit(model, x[by == 0]).loglik)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "exactly one"),
        ({"by": [1, 2, 2], "axis": 0}, "exactly one"),
        ({"by": [1, 2]}, "2 keys"),
        ({"by": "k"}, "data= must be given"),
        ({"axis": 1}, "axis is 1"),
        ({"axis": 0, "weights": [1, 2]}, "weights has shape"),
        ({"by": [1, 2, 2], "tied": ["sgima"]}, "sgima"),
        ({"by": [1, 2, 2], "tied": None}, "tied"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(lk.DataError, match=message):
        lk.fit_groups(lk.Normal(), [1, 2, 3], **options)


def test_product_rates_example(tmp_path, monkeypatch, capsys):
    script, paths = (
        str(Path(__file__).parent.parent / "examples" / "product_rates.py"),
        [tmp_path / n for n in "ab"],
    )
    sold, days = np.array([0, 30, 9, 55]), np.array([2, 10, 9, 5])
    pl.DataFrame({"product": list("abcd"), "sold": sold, "days": days}).write_parquet(paths[0])
    monkeypatch.setattr(sys, "argv", [script, *map(str, paths)])
    runpy.run_path(script, run_name="__main__")
    assert "simulated" not in capsys.readouterr().out

    def cost(t):
        return -stats.nbinom.logpmf(sold, np.exp(t[0]), 1 / (1 + days * np.exp(-t[1]))).sum()

    shape, rate = np.exp(optimize.minimize(cost, [0, 0]).x)
    assert_allclose(pl.read_parquet(paths[1])["rate_mean"], (shape + sold) / (rate + days), 1e-4)
    monkeypatch.setattr(sys, "argv", [script])
    runpy.run_path(script, run_name="__main__")
    assert "simulated" in capsys.readouterr().out


def test_a_tied_parameter_has_one_posterior_which_an_unseen_key_shares():
    x, keys = [0, 1, 9, 14, 3, 4, -1], list("aabbccd")
    with pytest.warns(lk.GroupWarning):
        fits = lk.fit_groups(lk.Poisson(rate=lk.Gamma(2, rate=1)), x, by=keys, tied=["rate"])
    asked = lk.from_json(fits.to_json()).at(["a", "b", "c", "new"])
    np.testing.assert_allclose(asked.posterior.mean(), 33 / 7)
    np.testing.assert_allclose(asked.posterior.var(), 33 / 49)
    np.testing.assert_allclose(asked.params["rate"], 32 / 7)
    new = lk.fit_groups(lk.Normal(), [1, 3, 10, 12], by=list("aabb"), tied=["sigma"]).at(["new"]).params
    np.testing.assert_allclose([new["mu"], new["sigma"]], [[np.nan], [1]])


@pytest.mark.parametrize(
    ("truth", "tied"),
    [
        (lk.Gamma(3, rate=[1, 0.01, 50]), "shape"),
        (lk.Weibull(shape=2, scale=[1, 0.01, 50]), "shape"),
        (lk.Normal([0, 5, 9], [0.01, 3, 20]), "mu"),
    ],
    ids=repr,
)
@pytest.mark.parametrize("seed", range(4))
def test_weak_priors_barely_move_a_tied_estimate(truth, tied, seed):
    x = truth.sample((100, 3), rng=seed)
    plain, weak = (
        lk.fit_groups(type(truth)(), x, axis=0, tied=[tied], regularize=is_on) for is_on in (False, True)
    )
    assert abs(weak.params[tied][0] - plain.params[tied][0]) < 0.5 * plain.stderr[tied][0]
