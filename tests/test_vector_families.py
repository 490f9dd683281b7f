"""Labels, vectors and independent columns: their distributions, fits and standard errors."""

import enum
import pickle
from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, optimize, special, stats

import likeliest as lk

MEAN = np.array([1.0, -2, 30])
COV = np.array([[2, 0.8, -1], [0.8, 1, 0.3], [-1, 0.3, 9]])
PROBS, ALPHA = np.array([0.2, 0.5, 0.3]), np.array([2, 5, 3.5])
ROWS = np.random.default_rng(0).multivariate_normal(MEAN, COV, 60)
SHARES = np.random.default_rng(1).dirichlet(ALPHA, 40)
WEIGHTS = np.arange(60) % 4
Side = enum.Enum("Side", ["LEFT", "RIGHT"])

TWINS = {
    "normal": (lk.MultivariateNormal(MEAN, COV), stats.multivariate_normal(MEAN, COV)),
    "diagonal": (lk.MultivariateNormal(MEAN, ALPHA), stats.multivariate_normal(MEAN, ALPHA)),
    "spherical": (lk.MultivariateNormal(MEAN, 4, structure="spherical"), stats.multivariate_normal(MEAN, 4)),
    "multinomial": (lk.Multinomial(9, PROBS), stats.multinomial(9, PROBS)),
    "dirichlet": (lk.Dirichlet(ALPHA), stats.dirichlet(ALPHA)),
    "inverse wishart": (lk.InverseWishart(14, COV), stats.invwishart(14, COV)),
}
each_twin = pytest.mark.parametrize(("dist", "twin"), TWINS.values(), ids=TWINS)
each_structure = pytest.mark.parametrize("structure", ["full", "diag", "spherical"])


def restricted(cov, structure):
    eye = np.eye(len(cov))
    return {"full": cov, "diag": cov * eye, "spherical": np.trace(cov) / len(cov) * eye}[structure]


@each_twin
def test_densities_match_scipy(dist, twin):
    x = twin.rvs(6, random_state=0)
    wanted = [(twin.logpmf if hasattr(twin, "logpmf") else twin.logpdf)(row) for row in x]
    assert_allclose(dist.logpdf(x), wanted, rtol=1e-11)
    assert_allclose(dist.pdf(x.reshape(2, 3, *x.shape[1:])), np.exp(wanted).reshape(2, 3), rtol=1e-10)
    assert np.ndim(dist.logpdf(x[0])) == 0
    assert dist.loglik(x) == pytest.approx(sum(wanted))


@each_twin
def test_moments_entropy_and_mode_agree_with_draws(dist, twin):
    for draws in (dist.sample(20_000, rng=0), twin.rvs(20_000, random_state=0)):
        logs = dist.logpdf(draws)
        assert np.all(abs(draws.mean(axis=0) - dist.mean()) < 5 * np.sqrt(dist.var() / 20_000))
        assert_allclose(draws.var(axis=0), dist.var(), rtol=0.15)
        assert dist.entropy() == pytest.approx(-logs.mean(), abs=5 * logs.std() / 20_000**0.5)
        assert dist.logpdf(dist.mode()) >= logs.max() - 1e-12
    assert dist.sample((2, 4), rng=0).shape == (2, 4, *dist.sample(rng=0).shape)


@pytest.mark.parametrize(
    "model",
    [
        *(dist for dist, _ in TWINS.values()),
        lk.Categorical(PROBS, labels=["b", 1, (2, 3)]),
        lk.Independent({"a": lk.Normal(), ("b", "c"): lk.MultivariateNormal(structure="diag")}),
    ],
    ids=lambda model: type(model).__name__,
)
def test_models_print_as_their_code_and_pickle(model):
    assert eval(repr(model), vars(lk).copy()) == model
    assert pickle.loads(pickle.dumps(model)) == model


def test_impossible_vectors_have_no_density():
    assert_array_equal(lk.Multinomial(4, PROBS).pdf([[1, 1, 1], [5, -1, 0], [1.5, 1.5, 1]]), 0)
    assert_array_equal(lk.Dirichlet(ALPHA).pdf([[0.5, 0.5, 0.5], [1.5, -0.25, -0.25], [0, 0.5, 0.5]]), 0)
    assert lk.Multinomial(2, [0, 1]).pdf([0, 2]) == pytest.approx(1)
    assert lk.Dirichlet([1, 1, 1]).pdf([0, 0.5, 0.5]) == pytest.approx(2)
    assert lk.MultivariateNormal(MEAN, COV).pdf([np.inf, 0, 0]) == 0


@pytest.mark.parametrize(
    "labels",
    [
        ("down", "up"),
        (False, True),
        (-100, 100),
        (2**60, 2**60 + 1),
        (0.5, 1.5),
        (b"a", b"b"),
        ((0, 1), (1, 0)),
        (1, "1"),
        (date(2020, 1, 1), date(2021, 1, 1)),
        tuple(Side),
    ],
    ids=repr,
)
def test_any_hashable_value_is_a_label(labels):
    first, second = labels
    fit = lk.fit(lk.Categorical(), [second, first, second, second])
    assert fit.dist.labels == labels
    assert_allclose(fit.params["probs"], [0.25, 0.75])
    assert_allclose(fit.dist.pdf([second, first]), [0.75, 0.25])
    assert fit.dist.mode() == second
    assert fit.dist.pdf(first) == pytest.approx(0.25)
    assert list(fit.dist.sample(4000, rng=0)).count(second) == pytest.approx(3000, abs=120)


@pytest.mark.parametrize(
    "form",
    [
        np.array,
        pd.Series,
        pd.Categorical,
        lambda x: pd.Series(x, dtype="string[pyarrow]"),
        lambda x: pl.Series(x, dtype=pl.Categorical),
        lambda x: pl.Series(x, dtype=pl.Enum(["b", "a"])),
        lambda x: pa.array(x).dictionary_encode(),
    ],
)
def test_labels_come_from_any_column(form):
    fit = lk.fit(lk.Categorical(), form(["b", "a", None, "b", "b"]), nan_policy="omit")
    assert (fit.dist.labels, fit.n) == (("a", "b"), 4)
    assert_allclose(fit.dist.pdf(form(["b", "a"])), [0.75, 0.25])


def test_an_unseen_label_is_an_edge_that_a_prior_lifts():
    fit = lk.fit(lk.Categorical(labels="cba"), list("abbb"))
    assert (fit.status, fit.params["probs"][0]) == ("boundary", 0)
    assert_allclose(fit.stderr["probs"], [np.nan, 0.75**0.5 / 4, 0.75**0.5 / 4])
    assert_array_equal(fit.dist.logpdf(["c", "z"]), -np.inf)
    assert fit.aic == pytest.approx(4 - 2 * np.log(0.25 * 0.75**3))
    fit = lk.fit(lk.Categorical(lk.Dirichlet([2, 2, 2]), labels="cba"), list("abbb"))
    assert_allclose(fit.params["probs"], np.array([1, 4, 2]) / 7)
    assert fit.logpost - fit.loglik == pytest.approx(stats.dirichlet.logpdf(fit.params["probs"], [2, 2, 2]))


def test_numeric_labels_have_a_cdf_and_moments():
    dist, twin = lk.Categorical(PROBS, labels=[5, -1, 2]), stats.rv_discrete(values=([5, -1, 2], PROBS))
    points, levels = np.arange(-2, 6, 0.5), [0.1, 0.5, 0.6, 0.9]
    assert_allclose([dist.cdf(points), dist.sf(points)], [twin.cdf(points), twin.sf(points)], atol=1e-15)
    assert_array_equal(dist.ppf(levels), twin.ppf(levels))
    assert_allclose([dist.mean(), dist.var(), dist.entropy()], [twin.mean(), twin.var(), twin.entropy()])


def test_multinomial_rows_may_have_their_own_totals():
    x = np.array([[1, 3, 0], [4, 4, 2], [0, 0, 0], [2, 7, 9]])
    p = x.sum(axis=0) / 32
    for model in (lk.Multinomial(), lk.Multinomial(x.sum(axis=1))):
        fit = lk.fit(model, x)
        assert_allclose(fit.params["probs"], p)
        assert_allclose(fit.cov, (np.diag(p) - np.outer(p, p)) / 32)
        assert fit.loglik == pytest.approx(
            sum(stats.multinomial.logpmf(x[i], x[i].sum(), p) for i in (0, 1, 3))
        )
    fit = lk.fit(lk.Multinomial(probs=lk.Dirichlet(ALPHA)), x)
    assert_allclose(fit.params["probs"], (x.sum(axis=0) + ALPHA - 1) / (32 + ALPHA.sum() - 3))


@pytest.mark.parametrize("alpha", [ALPHA, [0.05, 0.1, 0.2], [3e4, 1e4, 5]], ids=str)
def test_a_dirichlet_fit_solves_its_score_equations(alpha):
    x = np.random.default_rng(2).gamma(alpha, size=(40, 3))
    x /= x.sum(axis=1, keepdims=True)
    fit = lk.fit(lk.Dirichlet(), x)
    found = fit.params["alpha"]
    assert_allclose(special.psi(found) - special.psi(found.sum()), np.log(x).mean(axis=0), rtol=1e-8)
    information = 40 * (np.diag(special.polygamma(1, found)) - special.polygamma(1, found.sum()))
    assert_allclose(fit.cov, np.linalg.inv(information), rtol=1e-4)


def test_a_prior_on_alpha_applies_to_each_entry():
    found = lk.fit(lk.Dirichlet(lk.Gamma(2, rate=3)), SHARES).params["alpha"]
    score = np.log(SHARES).sum(axis=0) - 40 * (special.psi(found) - special.psi(found.sum()))
    assert_allclose(score + 1 / found - 3, 0, atol=1e-5)


@pytest.mark.parametrize(
    ("model", "x", "cause"),
    [
        (lk.Dirichlet(), [PROBS] * 5, "constant"),
        (lk.MultivariateNormal(), ROWS[:3], "rows"),
        (lk.MultivariateNormal(), np.c_[ROWS, np.full(60, 0.1)], "constant"),
        (lk.MultivariateNormal(), np.c_[ROWS, ROWS[:, 0] - ROWS[:, 2]], "linear|combination|rank"),
    ],
    ids=["equal shares", "few rows", "constant column", "collinear columns"],
)
def test_degenerate_vectors_name_the_cause_and_regularize_mends_them(model, x, cause):
    with pytest.raises(lk.NoEstimateError, match=cause):
        lk.fit(model, x)
    assert np.isfinite(lk.fit(model, x, regularize=True).loglik)


@each_structure
@pytest.mark.parametrize("width", [1, 2, 3, 9, 17])
def test_a_normal_fit_is_the_weighted_moments(structure, width, simd):
    x = np.random.default_rng(width).normal(size=(60, width)).cumsum(axis=1) + 1e6
    fit = lk.fit(lk.MultivariateNormal(structure=structure), x, weights=WEIGHTS)
    mean, cov = (
        WEIGHTS @ x / 90,
        restricted(np.atleast_2d(np.cov(x.T, fweights=WEIGHTS, bias=True)), structure),
    )
    assert_allclose(fit.params["mean"], mean, rtol=1e-14)
    assert_allclose(fit.params["cov"], cov, rtol=1e-9)
    loglik = WEIGHTS @ stats.multivariate_normal.logpdf(x, mean, cov)
    count = width + {"full": width * (width + 1) // 2, "diag": width, "spherical": 1}[structure]
    assert (fit.status, len(fit.names)) == ("converged", count)
    assert fit.bic == pytest.approx(count * np.log(90) - 2 * loglik)


@each_structure
@pytest.mark.parametrize("unit", [1e-60, 1, 1e60])
def test_a_normal_fit_has_the_textbook_standard_errors(structure, unit):
    fit = lk.fit(lk.MultivariateNormal(structure=structure), ROWS * unit)
    cov = restricted(np.cov(ROWS.T, bias=True), structure)
    spread = np.sqrt((cov**2 + np.outer(np.diag(cov), np.diag(cov))) / 60)
    wanted = {"full": spread, "diag": spread * np.eye(3), "spherical": spread * np.eye(3) / 3**0.5}
    assert_allclose(fit.stderr["mean"] / unit, np.sqrt(np.diag(cov) / 60), rtol=1e-6)
    assert_allclose(fit.stderr["cov"] / unit**2, wanted[structure], rtol=1e-6)


def test_a_known_mean_or_covariance_stays_as_given():
    fit = lk.fit(lk.MultivariateNormal(mean=MEAN), ROWS)
    assert_allclose(fit.params["cov"], (ROWS - MEAN).T @ (ROWS - MEAN) / 60)
    fit = lk.fit(lk.MultivariateNormal(cov=COV), ROWS)
    assert_allclose(fit.params["mean"], ROWS.mean(axis=0))
    assert_allclose(fit.cov, COV / 60, rtol=1e-6)
    assert_allclose(lk.fit(lk.MultivariateNormal(cov=2), ROWS).params["cov"], 2 * np.eye(3))


@each_structure
def test_priors_on_mean_and_covariance_give_the_joint_mode(structure):
    centre, spread, x = MEAN + 1, 0.1 * COV, ROWS[:12]
    priors = lk.MultivariateNormal(centre, spread), lk.InverseWishart(5, COV)
    fit = lk.fit(lk.MultivariateNormal(*priors, structure=structure), x)
    mean, cov = fit.params.values()
    pull = np.linalg.solve(cov, (x - mean).sum(axis=0))
    assert_allclose(pull, np.linalg.solve(spread, mean - centre), rtol=1e-4)
    assert_allclose(cov, restricted(COV + (x - mean).T @ (x - mean), structure) / (12 + 5 + 3 + 1), rtol=1e-4)
    if structure == "full":
        logprior = stats.multivariate_normal.logpdf(mean, centre, spread) + stats.invwishart.logpdf(
            cov, 5, COV
        )
        assert fit.logpost - fit.loglik == pytest.approx(logprior)


@each_structure
def test_missing_cells_are_marginalised(structure):
    x = np.where(np.random.default_rng(3).random(ROWS.shape) < 0.3, np.nan, ROWS)
    seen = ~np.isnan(x)
    groups = [(cells, x[(seen == cells).all(axis=1)]) for cells in np.unique(seen, axis=0) if cells.any()]

    def unpack(t):
        root = t[3:].reshape(3, 3)
        return t[:3], restricted(root @ root.T, structure)

    def loglik(mean, cov):
        logpdf = stats.multivariate_normal.logpdf
        return sum(np.sum(logpdf(rows[:, c], mean[c], cov[np.ix_(c, c)])) for c, rows in groups)

    best = optimize.minimize(lambda t: -loglik(*unpack(t)), np.r_[MEAN, linalg.sqrtm(COV).ravel()], tol=1e-4)
    fit = lk.fit(lk.MultivariateNormal(structure=structure), x, nan_policy="omit")
    assert (fit.loglik, fit.n) == (pytest.approx(-best.fun, abs=1e-6), seen.any(axis=1).sum())
    assert fit.dist.loglik(x) == pytest.approx(loglik(*fit.params.values()), rel=1e-12)
    for got, wanted in zip(fit.params.values(), unpack(best.x)):
        assert_allclose(got, wanted, atol=2e-3)


@pytest.mark.parametrize("form", [dict, pd.DataFrame, pl.DataFrame])
def test_independent_columns_are_separate_fits(form):
    counts, kinds = np.arange(60) % 7, ["a", "b", "b"] * 20
    frame = form({"other": kinds, "u": ROWS[:, 0], "v": ROWS[:, 1], "count": counts, "kind": kinds})
    parts = {"kind": lk.Categorical(), "count": lk.Poisson(), ("u", "v"): lk.MultivariateNormal()}
    fit = lk.fit(lk.Independent(parts), frame)
    logs = stats.multivariate_normal.logpdf(ROWS[:, :2], ROWS.mean(0)[:2], np.cov(ROWS.T[:2], bias=True))
    logs += stats.poisson.logpmf(counts, counts.mean()) + np.log([1 / 3, 2 / 3, 2 / 3] * 20)
    assert_allclose(fit.dist.logpdf(frame), logs)
    assert (fit.aic, fit.n) == (pytest.approx(14 - 2 * logs.sum()), 60)
    assert_allclose(fit.params["kind.probs"], [1 / 3, 2 / 3])
    assert fit.stderr["count.rate"] == pytest.approx(np.sqrt(counts.mean() / 60))
    assert fit.cov[fit.names.index("count.rate"), fit.names.index("kind.probs[a]")] == 0
    drawn = dict(zip(["kind", "count", "u", "v"], fit.dist.sample(5, rng=0).T))
    assert np.isfinite(fit.dist.logpdf(drawn)).all()


def test_independent_columns_by_position_skip_only_their_own_gaps():
    x = np.array([[1, 4], [np.nan, 2], [3, np.nan], [np.nan, np.nan], [8, 0]])
    fit = lk.fit(lk.Independent({1: lk.Poisson(), 0: lk.Normal(sigma=2)}), x, nan_policy="omit")
    assert (fit.params, fit.n) == (pytest.approx({"0.mu": 4, "0.sigma": 2, "1.rate": 2}), 4)
    logs = np.nansum([stats.norm.logpdf(x[:, 0], 4, 2), stats.poisson.logpmf(x[:, 1], 2)], axis=0)
    assert_allclose(fit.dist.logpdf(x), logs)
    assert_allclose([fit.dist.mean(), fit.dist.var()], [[4, 2], [4, 2]])
    assert fit.dist.entropy() == pytest.approx(stats.norm(4, 2).entropy() + stats.poisson(2).entropy())
    assert_allclose(fit.dist.sample(10_000, rng=0).mean(axis=0), [4, 2], atol=0.1)


@pytest.mark.parametrize(
    "model",
    [lk.MultivariateNormal(), lk.Independent(lk.Normal()), lk.Mixture(lk.MultivariateNormal(), k=2)],
    ids=repr,
)
def test_a_column_with_no_values_gets_no_invented_estimate(model):
    with pytest.raises((lk.DataError, lk.NoEstimateError), match="empty"):
        lk.fit(model, {"full": ROWS[:, 0], "empty": np.full(60, np.nan)}, nan_policy="omit")


def test_a_multinomial_with_missing_cells_has_no_exact_posterior():
    model = lk.Multinomial(5, lk.Dirichlet([2, 2, 2]))
    for row in ([1, np.nan, np.nan], [np.nan, np.nan, 1]):
        with pytest.raises(lk.DataError, match=r"lk\.grid"):
            _ = lk.fit(model, [[1, 2, 2], row], nan_policy="omit").posterior


def test_columns_keep_their_names_beside_equal_ones_of_another_type():
    x = np.random.default_rng(0).normal(size=(2, 30))
    for keys in [0, 1], [False, True], [0.0, 1.0]:
        fit = lk.fit(lk.MultivariateNormal(), dict(zip(keys, x)))
        assert repr(fit._bound.layout.entries["mean"].keys) == repr(tuple(keys))


def awkward_rows(kind):
    rng = np.random.default_rng(5)
    x = rng.normal(size=(4000, 3)) @ np.linalg.cholesky(COV).T
    if kind == "outlier":
        # One of the rows that the moments are taken about.
        x[250] += 1e6 * np.array([1, 0, 0])
    return {
        "offset": x + 1e9,
        "sorted": np.sort(x**3, axis=0),
        "thin": np.c_[x[:, :2], x[:, 0] + 1e-4 * x[:, 2]],
        "tiny": 1e-140 * x,
    }.get(kind, x)


@pytest.mark.parametrize("kind", ["plain", "offset", "sorted", "thin", "tiny", "outlier"])
def test_a_normal_fit_keeps_its_digits_on_awkward_rows(kind):
    x = awkward_rows(kind)
    fit = lk.fit(lk.MultivariateNormal(), x)
    mean, cov = fit.params.values()
    centred = x.astype(np.longdouble) - mean
    want = (centred.T @ centred / len(x)).astype(float)
    spread = np.sqrt(np.diag(want))
    assert np.all(np.abs(centred.mean(axis=0)) <= 1e-14 * spread + np.spacing(np.abs(mean)))
    assert_allclose(cov / np.outer(spread, spread), want / np.outer(spread, spread), rtol=0, atol=1e-14)
    factor = np.linalg.cholesky(cov)
    z = linalg.solve_triangular(factor, centred.astype(float).T, lower=True)
    loglik = stats.norm.logpdf(z).sum() - len(x) * np.log(np.diag(factor)).sum()
    assert_allclose(fit.loglik, loglik, rtol=1e-12)
    assert (fit.status, fit.n_iter, fit.n) == ("converged", 0, len(x))


@pytest.mark.parametrize("structure", ["full", "diag", "spherical"])
@pytest.mark.parametrize("row", [0, 3, 59])
@pytest.mark.parametrize(("cell", "cause"), [(np.nan, "omit"), (-np.inf, "inf"), (2e150, "1e150")])
def test_a_normal_fit_refuses_a_bad_cell_wherever_it_lies(structure, row, cell, cause):
    x = ROWS.copy()
    x[row, 1] = cell
    with pytest.raises(lk.DataError, match=cause):
        lk.fit(lk.MultivariateNormal(structure=structure), x)


@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize(
    "family", [lk.Gamma(scale=...), lk.Normal(lk.Normal(0, 1), 2), lk.StudentT(4), lk.Uniform()]
)
@pytest.mark.parametrize("options", [{}, {"weights": WEIGHTS}, {"nan_policy": "omit"}])
def test_one_family_for_every_column_is_each_column_alone(form, family, options):
    x = np.exp(ROWS / [1, 1, 30])
    if "nan_policy" in options:
        x[0], x[5, 1] = np.nan, np.nan
    data = form(x)
    fit, keys = lk.fit(lk.Independent(family), data, **options), list(getattr(data, "columns", range(3)))
    alone = [lk.fit(family, column, **options) for column in x.T]
    for what in ("params", "stderr"):
        want = {
            f"{key}.{name}": value
            for key, own in zip(keys, alone)
            for name, value in getattr(own, what).items()
        }
        assert list(getattr(fit, what)) == list(want)
        assert_array_equal(list(getattr(fit, what).values()), list(want.values()))
    assert (fit.loglik, fit.n) == (sum(own.loglik for own in alone), alone[0].n)
    assert fit.dist == lk.Independent({key: own.dist for key, own in zip(keys, alone)})
    assert lk.from_json(fit.to_json()).params == fit.params


def test_one_family_for_every_column_names_the_column_at_fault():
    with pytest.raises(lk.DataError, match=r"x\[:, 1\]\[2\] is -1"):
        lk.fit(lk.Independent(lk.Gamma()), [[1, 2], [2, 3], [4, -1]])
    with pytest.raises(lk.NoEstimateError, match="column 0"):
        lk.fit(lk.Independent(lk.Gamma()), [[1, 2], [1, 3], [1, 5]])


@pytest.mark.parametrize("structure", ["full", "diag", "spherical"])
@pytest.mark.parametrize("unit", [1e-120, 1, 1e120])
def test_groups_of_vectors_have_the_errors_of_their_own_fits(structure, unit):
    model, by = lk.MultivariateNormal(structure=structure), np.arange(60) // 30
    fits = lk.fit_groups(model, unit * ROWS, by=by, weights=WEIGHTS)
    for group in (0, 1):
        alone = lk.fit(model, ROWS[by == group], weights=WEIGHTS[by == group]).stderr
        assert_allclose(fits.stderr["mean"][group], unit * alone["mean"], rtol=1e-6)
        assert_allclose(fits.stderr["cov"][group], unit**2 * alone["cov"], rtol=1e-6)


def test_thousands_of_columns_have_errors_but_save_no_correlations_unasked():
    x = np.random.default_rng(4).normal(size=(20, 1500))
    fit = lk.fit(lk.Independent(lk.Normal()), x)
    assert_allclose(list(fit.stderr.values())[::2], x.std(axis=0) / 20**0.5, rtol=1e-12)
    assert len(fit.to_json()) < 10**6


@pytest.mark.parametrize("kind", ["plain", "thin", "offset"])
def test_a_normal_fit_has_the_textbook_covariance_on_awkward_rows(kind):
    fit = lk.fit(lk.MultivariateNormal(), awkward_rows(kind))
    cov, (i, j) = fit.params["cov"], np.tril_indices(3)
    among = cov[np.ix_(i, i)] * cov[np.ix_(j, j)] + cov[np.ix_(i, j)] * cov[np.ix_(j, i)]
    assert_allclose(fit.cov, linalg.block_diag(cov, among) / fit.n, rtol=1e-12)


@pytest.mark.parametrize("structure", ["full", "diag", "spherical"])
def test_a_normal_fits_covariance_is_that_of_its_differenced_score(structure):
    model = lk.MultivariateNormal(structure=structure)
    blank_row = np.vstack([ROWS, [MEAN[0], np.nan, np.nan]])
    # A row of almost no weight with gaps takes away the closed form.
    differenced = lk.fit(model, blank_row, weights=np.r_[np.ones(60), 1e-12], nan_policy="omit")
    assert_allclose(lk.fit(model, ROWS).cov, differenced.cov, rtol=1e-5, atol=1e-8)


@pytest.mark.parametrize("width", [1, 3])
def test_repeated_calls_tell_one_row_from_a_column(width):
    dist, twin = (
        kind(MEAN[:width], COV[:width, :width]) for kind in (lk.MultivariateNormal, stats.multivariate_normal)
    )
    mixture = lk.Mixture([dist, dist], weights=[0.25, 0.75])
    for x in [ROWS[0], ROWS[:3, :width], ROWS[1], ROWS[:6, :width].reshape(2, 3, width)] * 2:
        want = twin.logpdf(x)
        assert np.shape(dist.logpdf(x)) == np.shape(want)
        assert_allclose(dist.logpdf(x), want, rtol=1e-13)
        assert_allclose(
            mixture.responsibilities(x), np.broadcast_to([0.25, 0.75], (*np.shape(want), 2)), strict=True
        )


@pytest.mark.usefixtures("simd")
@pytest.mark.parametrize("rows", [1, 2, 3, 4])
@pytest.mark.parametrize("width", [15, 16, 17, 18, 19, 70])
def test_a_normals_density_on_a_few_wide_rows(rows, width):
    rng = np.random.default_rng(width)
    root, mean, x = (
        rng.normal(size=(width, 2 * width)),
        rng.normal(size=width),
        rng.normal(size=(rows, width)),
    )
    dist, twin = lk.MultivariateNormal(mean, root @ root.T), stats.multivariate_normal(mean, root @ root.T)
    assert_allclose(dist.logpdf(x), twin.logpdf(x), rtol=1e-12)
    x[-1, -1], x[-1, 0] = np.inf, -np.inf
    assert dist.logpdf(x)[-1] == -np.inf
