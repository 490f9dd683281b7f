"""Fitting mixtures: the best optimum in any units, collapse, the solver's options, and predictions."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, special, stats
from sklearn.datasets import load_digits, load_iris
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture

import likeliest as lk


def z(n):
    return stats.norm.ppf((np.arange(n) + 0.5) / n)


def gaussians(k, structure="full", **options):
    return lk.Mixture(lk.MultivariateNormal(structure=structure), k=k, **options)


def stacked(fit, name):
    return np.array([part.params[name] for part in fit.dist.components])


TWO = lk.Mixture(lk.Normal(), k=2)
OVERLAPPING = np.r_[z(400), 2 + z(100)]
TIES = [1, 1, 1, 1, 1, 1, 3, 4.5, 6, 7.5, 9, 11]
IRIS, SPECIES = load_iris(return_X_y=True)
LINE = lk.Mixture([lk.Normal(-1, 0.5), lk.Normal(3, 2)], weights=[0.3, 0.7])
MEANS, COVS = np.array([[0.0, 1], [3, -1]]), np.array([[[1, 0.6], [0.6, 2]], [[2, -1], [-1, 1]]])
PLANE = lk.Mixture(list(map(lk.MultivariateNormal, MEANS, COVS)), weights=[0.4, 0.6])


def test_a_crawling_fit_goes_on_to_the_optimum(simd):
    fit = lk.fit(TWO, OVERLAPPING)
    assert fit.status == "converged"
    assert_allclose(fit.params["weights"], [0.81055, 0.18945], atol=1e-5)
    assert_allclose(stacked(fit, "mu"), [0.01232, 2.05865], atol=1e-5)
    assert np.all(np.diff(fit.trace) >= -1e-9)
    assert fit.trace[-1] == pytest.approx(fit.loglik)
    assert fit.bic == pytest.approx(5 * np.log(500) - 2 * fit.dist.loglik(OVERLAPPING))


def test_a_component_never_collapses_onto_ties():
    try:
        outcome = lk.fit(TWO, TIES)
    except lk.NoEstimateError as error:
        outcome = str(error)
    if isinstance(outcome, str):
        assert "regularize" in outcome
    else:
        assert stacked(outcome, "sigma").min() > 0.1
        assert np.isfinite(outcome.cov).all()
        assert np.ptp(stacked(outcome, "mu")) > 0.1
    fit = lk.fit(TWO, TIES, regularize=True)
    assert np.isfinite(fit.loglik)
    assert stacked(fit, "sigma").min() > 0.01


def test_missing_cells_leave_the_rest_of_their_rows_in():
    x = [(0, 0.2), (1, 0.9), (0.4, 1.5), (0.7, np.nan), (8, 9), (9, 8.4), (8.5, 7), (np.nan, 8)]
    fit = lk.fit(gaussians(2, "diag"), x, nan_policy="omit")
    assert_allclose(stacked(fit, "mean"), [[0.525, 2.6 / 3], [8.5, 8.1]], rtol=1e-5)
    assert_array_equal(fit.dist.predict(x), [0] * 4 + [1] * 4)


@pytest.mark.parametrize("kind", ["full", "diag", "spherical", "tied"])
def test_the_optimum_is_the_best_of_many_scikit_learn_runs(kind):
    settings = {"covariance_type": kind, "n_init": 4, "tol": 1e-10, "reg_covar": 0, "max_iter": 2000}
    peer = GaussianMixture(3, init_params="k-means++", random_state=0, **settings)
    peer.set_params(reg_covar=1e-9).fit(IRIS)
    fit = lk.fit(gaussians(3, tied=["cov"]) if kind == "tied" else gaussians(3, kind), IRIS)
    assert fit.bic <= peer.bic(IRIS) + 1e-5
    assert fit.bic + 2 * fit.loglik == pytest.approx(peer.bic(IRIS) + 300 * peer.score(IRIS))
    assert adjusted_rand_score(SPECIES, fit.dist.predict(IRIS)) > 0.7


@pytest.mark.parametrize(("unit", "offset"), [(1e-4, 0), (1e-100, 0), (1e100, 0), (1, 1e8), (1e-3, -1e3)])
def test_units_and_offsets_move_the_answer_with_them(unit, offset):
    plain, moved = lk.fit(TWO, OVERLAPPING), lk.fit(TWO, OVERLAPPING * unit + offset)
    assert_allclose((stacked(moved, "mu") - offset) / unit, stacked(plain, "mu"), atol=1e-4)
    assert moved.loglik + 500 * np.log(unit) == pytest.approx(plain.loglik, abs=1e-5)
    assert moved.stderr["1.mu"] / unit == pytest.approx(plain.stderr["1.mu"], rel=1e-3)


@pytest.mark.parametrize("structure", ["full", "diag"])
@pytest.mark.parametrize("regularize", [False, True])
def test_each_column_may_have_units_of_its_own(structure, regularize):
    x, model = IRIS * [1e-6, 1, 1e9, 1e-3] + [0, 1e5, 0, -7], gaussians(3, structure)
    plain, moved = lk.fit(model, IRIS, regularize=regularize), lk.fit(model, x, regularize=regularize)
    assert moved.loglik == pytest.approx(plain.loglik, abs=1e-3)
    assert_array_equal(moved.dist.predict(x), plain.dist.predict(IRIS))


@pytest.mark.parametrize(("regularize", "tolerance"), [(False, 1e-6), (True, 0.2)])
def test_tight_clusters_a_million_apart_keep_their_own_spreads(regularize, tolerance):
    fit = lk.fit(TWO, np.r_[1e-3 * z(50), 1e6 + 2e-3 * z(50)], regularize=regularize)
    assert_allclose(stacked(fit, "sigma"), z(50).std() * np.array([1e-3, 2e-3]), rtol=tolerance)
    x = 1e-3 * np.random.default_rng(0).normal(size=(2, 50, 2)) + np.array([0, 1e6])[:, None, None]
    fit = lk.fit(gaussians(2), x.reshape(100, 2), regularize=regularize)
    assert_allclose(stacked(fit, "cov"), [np.cov(part.T, bias=True) for part in x], atol=1e-6 * tolerance)


@pytest.mark.parametrize("width", [1, 3])
def test_a_rare_far_cluster_is_found_among_many_rows(width):
    x = np.random.default_rng(0).normal(size=(200_000, width))
    x[::2] += 6
    x[77_001:77_041:2] += 60
    fit = lk.fit(gaussians(3), x)
    assert_allclose(fit.params["weights"], [0.4999, 0.5, 1e-4], rtol=2e-3)
    assert_allclose(fit.params["2.mean"], x[77_001:77_041:2].mean(axis=0))


@pytest.mark.parametrize("unit", [1, 1e-7])
def test_close_components_are_told_apart_among_many_rows(unit):
    """The first subsample sees two of these as one. EM from the truth gives the optimum to reach."""
    rng = np.random.default_rng(7)
    centres = 8 * rng.normal(size=(5, 2)) / np.sqrt(2)
    x = unit * (centres[rng.integers(5, size=400_000)] + rng.normal(size=(400_000, 2)))
    parts = [lk.MultivariateNormal(unit * centre, unit**2 * np.eye(2)) for centre in centres]
    best = lk.fit(gaussians(5), x, start=lk.Mixture(parts, weights=np.full(5, 0.2)))
    assert lk.fit(gaussians(5), x).loglik > best.loglik - 1e-4


def seven_clusters(seed):
    rng, d = np.random.default_rng(seed), 1 + seed % 2
    centres, labels = 4 * rng.normal(size=(7, d)), rng.choice(7, 100_000, p=rng.dirichlet(np.full(7, 2)))
    return centres[labels] + rng.normal(size=(100_000, d)) * rng.uniform(0.4, 1.2, 7)[labels, None]


def test_the_search_usually_finds_an_optimum_that_few_starts_reach():
    """On these rows, eight starts miss it nine times in ten."""
    misses = 0
    for x in map(seven_clusters, [9, 116, 127]):
        best = lk.fit(gaussians(4), x, n_starts=500).loglik
        misses += sum(lk.fit(gaussians(4), x, rng=seed).loglik < best - 1 for seed in range(20))
    assert misses <= 10


@pytest.mark.parametrize("seed", [13, 45, 143])
def test_the_search_on_many_rows_ignores_the_scale_of_light_weights(seed):
    x = seven_clusters(seed)
    light = lk.fit(gaussians(4), x, weights=np.full(len(x), 1 / len(x)))
    assert light.loglik * len(x) == pytest.approx(lk.fit(gaussians(4), x).loglik, abs=1e-3)


def test_many_separate_clusters_are_all_found():
    rng = np.random.default_rng(0)
    truth = np.repeat(np.arange(16), rng.integers(20, 120, 16))
    x = 10 * np.c_[truth // 4, truth % 4] + rng.normal(size=(len(truth), 2))
    assert adjusted_rand_score(truth, lk.fit(gaussians(16), x).dist.predict(x)) == 1


@pytest.mark.parametrize(
    ("model", "x", "cause"),
    [
        (TWO, [1, 1, 1, 5, 5, 5], "tie|distinct"),
        (TWO, [3] * 9, "constant|equal|tie|distinct"),
        (TWO, [1, 2, 4], "rows"),
        (lk.Mixture(lk.Normal(), k=5), [1, 2], "rows"),
        (gaussians(2), IRIS[:6], "rows"),
        (gaussians(2), np.c_[IRIS, np.full(150, 0.1)], "constant"),
        (gaussians(2, "diag"), np.c_[IRIS, np.full(150, 0.1)], "constant"),
        (gaussians(2), np.c_[IRIS, IRIS[:, 0] + IRIS[:, 1]], "linear|combination|rank"),
    ],
    ids=["ties", "one value", "three rows", "two rows", "six rows", "constant", "diag constant", "collinear"],
)
def test_collapse_names_its_cause_and_regularize_mends_it(model, x, cause):
    with pytest.raises(lk.NoEstimateError, match=cause) as caught:
        lk.fit(model, x)
    assert "regularize" in str(caught.value)
    assert np.isfinite(lk.fit(model, x, regularize=True).dist.logpdf(x)).all()


@pytest.mark.parametrize("structure", ["full", "diag"])
def test_regularize_clusters_the_digits(structure):
    x, digits = load_digits(return_X_y=True)
    fit = lk.fit(gaussians(10, structure), x, regularize=True, n_starts=2)
    assert np.isfinite(fit.loglik)
    assert adjusted_rand_score(digits, fit.dist.predict(x)) > 0.4


@pytest.mark.parametrize(
    "model",
    [
        *(gaussians(3, kind) for kind in ("full", "diag", "spherical")),
        lk.Mixture(lk.Independent(lk.Normal()), k=3),
    ],
    ids=repr,
)
def test_with_regularize_a_constant_column_has_no_effect_on_the_others(model):
    x = np.c_[IRIS, np.full(150, 7.3)]
    plain, wider = lk.fit(model, IRIS, regularize=True), lk.fit(model, x, regularize=True)
    assert_allclose(wider.dist.responsibilities(x), plain.dist.responsibilities(IRIS), atol=1e-3)
    assert_allclose(wider.dist.components[1].var()[:4], plain.dist.components[1].var(), rtol=1e-3)


def test_the_same_call_gives_the_same_bits_on_any_number_of_threads(threads):
    x, fits = PLANE.sample(30_000, rng=0), []
    for count in (1, 2, 2):
        threads(count)
        fits.append(lk.fit(gaussians(2), x))
    assert fits[0].dist == fits[1].dist == fits[2].dist


@pytest.mark.parametrize("rng", [1, 2, np.random.default_rng(3), None], ids=lambda rng: type(rng).__name__)
def test_components_are_sorted_whatever_the_seed_and_row_order(rng):
    fit = lk.fit(gaussians(3), IRIS[::-1], rng=rng)
    assert fit.loglik == pytest.approx(-180.1855, abs=1e-3)
    assert np.all(np.diff(stacked(fit, "mean")[:, 0]) > 0)


def test_a_start_replaces_the_built_in_ones():
    x = np.r_[z(60), 10 + z(40), 25 + z(30)]
    left = lk.Mixture([lk.Normal(16, 8), lk.Normal(0, 1)], weights=[0.5, 0.5])
    right = lk.Mixture([lk.Normal(4, 5), lk.Normal(25, 1)], weights=[0.5, 0.5])
    fits = [lk.fit(TWO, x, start=start) for start in (left, right)]
    assert [stacked(fit, "sigma").argmin() for fit in fits] == [0, 1]
    assert fits[0].trace[0] == pytest.approx(left.loglik(x))
    assert fits[0].stderr["0.mu"] < fits[0].stderr["1.mu"]
    for n_starts in (None, 30):
        assert lk.fit(TWO, x, n_starts=n_starts).loglik == pytest.approx(max(fit.loglik for fit in fits))


@pytest.mark.parametrize("steps", [0, 1, 7])
def test_plain_iterations_are_textbook_em_steps(steps):
    shares, mu, sigma = np.array([0.3, 0.7]), np.array([-1, 3]), np.array([0.5, 2])
    for _ in range(steps):
        joint = shares * stats.norm.pdf(OVERLAPPING[:, None], mu, sigma)
        r = joint / joint.sum(axis=1, keepdims=True)
        shares, mu = r.mean(axis=0), OVERLAPPING @ r / r.sum(axis=0)
        sigma = np.sqrt(OVERLAPPING**2 @ r / r.sum(axis=0) - mu**2)
    fit = lk.fit(TWO, OVERLAPPING, start=LINE, max_iter=steps, tol=0, accelerate=False)
    assert (fit.status, fit.n_iter) == ("stopped", steps)
    assert_allclose([fit.dist.weights, stacked(fit, "mu"), stacked(fit, "sigma")], [shares, mu, sigma])


@pytest.mark.parametrize("accelerate", [True, False])
def test_tol_bounds_the_gain_that_is_left(accelerate):
    best = lk.fit(TWO, OVERLAPPING).loglik
    fits = [lk.fit(TWO, OVERLAPPING, start=LINE, tol=tol, accelerate=accelerate) for tol in (1e-2, 1e-6)]
    assert best - fits[0].loglik < 3e-2
    assert best - fits[1].loglik < 3e-6
    assert fits[0].n_iter <= fits[1].n_iter
    endless = lk.fit(TWO, np.r_[z(9), 50 + z(9)], tol=0, max_iter=40, accelerate=accelerate)
    assert (endless.status, endless.n_iter) == ("stopped", 40)


def test_max_iter_stops_a_fit_with_built_in_starts():
    fit = lk.fit(TWO, OVERLAPPING, max_iter=2)
    assert (fit.status, fit.n_iter) == ("stopped", 2)


@pytest.mark.parametrize(("progress", "is_shown"), [(True, True), (False, False), (None, False)])
def test_a_bar_appears_outside_a_terminal_only_on_request(progress, is_shown, capfd):
    lk.fit(TWO, z(50_000), start=LINE, tol=0, max_iter=1500, accelerate=False, progress=progress)
    out, err = capfd.readouterr()
    assert (out, bool(err)) == ("", is_shown)


def test_a_mixture_on_a_line_has_every_distribution_method():
    x, parts = np.linspace(-4, 12, 9), stats.norm([-1, 3], [0.5, 2])
    for method in ("pdf", "cdf", "sf"):
        assert_allclose(getattr(LINE, method)(x), getattr(parts, method)(x[:, None]) @ [0.3, 0.7], rtol=1e-12)
    assert LINE.logsf(200) == pytest.approx(np.log(0.7) + stats.norm.logsf(200, 3, 2))
    levels = np.array([1e-200, 1e-9, 0.01, 0.3, 0.9])
    assert_allclose([LINE.cdf(LINE.ppf(levels)), LINE.sf(LINE.isf(levels))], [levels, levels], rtol=1e-9)
    assert (LINE.mean(), LINE.var()) == pytest.approx((1.8, 0.3 * 1.25 + 0.7 * 13 - 1.8**2))
    entropy = integrate.quad(lambda t: special.entr(LINE.pdf(t)), -20, 25, points=[-1, 3])[0]
    tail = integrate.quad(lambda t: t * LINE.pdf(t), -20, LINE.ppf(0.05))[0] / 0.05
    assert (LINE.entropy(), LINE.tail_mean(0.05)) == pytest.approx((entropy, tail))
    assert LINE.pdf(LINE.mode()) >= LINE.pdf(np.linspace(-2, 4, 6001)).max()
    assert stats.kstest(LINE.sample(5000, rng=0), LINE.cdf).pvalue > 0.001


def test_draws_of_vectors_have_the_mixtures_moments():
    draws = PLANE.sample((200, 200), rng=0)
    assert draws.shape == (200, 200, 2)
    assert_allclose(PLANE.mean(), [1.8, -0.2])
    assert_allclose(draws[:100].mean(axis=(0, 1)), PLANE.mean(), atol=0.05)
    assert_allclose(draws.var(axis=(0, 1)), PLANE.var(), rtol=0.03)


def test_predictions_use_the_cells_that_are_there():
    x = np.array([[1.5, 0.5], [2.0, np.nan], [np.nan, 2.0], [np.nan, np.nan]])
    joint = PLANE.weights * np.array(
        [
            [stats.multivariate_normal.pdf(x[0], mean, cov) for mean, cov in zip(MEANS, COVS)],
            stats.norm.pdf(2, MEANS[:, 0], COVS[:, 0, 0] ** 0.5),
            stats.norm.pdf(2, MEANS[:, 1], COVS[:, 1, 1] ** 0.5),
            [1, 1],
        ]
    )
    shares = joint / joint.sum(axis=1, keepdims=True)
    assert_allclose(PLANE.pdf(x), joint.sum(axis=1))
    assert_allclose(PLANE.responsibilities(x), shares)
    assert_array_equal(PLANE.predict(x), shares.argmax(axis=1))
    second = shares[1] @ (MEANS[:, 1] + COVS[:, 0, 1] / COVS[:, 0, 0] * (2 - MEANS[:, 0]))
    first = shares[2] @ (MEANS[:, 0] + COVS[:, 0, 1] / COVS[:, 1, 1] * (2 - MEANS[:, 1]))
    assert_allclose(PLANE.impute(x), [x[0], [2, second], [first, 2], [1.8, -0.2]])
    assert np.isnan(x).sum() == 4
    assert_allclose(LINE.impute([5, np.nan]), [5, 1.8])


def test_far_rows_still_have_responsibilities():
    assert_array_equal(LINE.responsibilities([-1e8, 1e8]), [[0, 1], [0, 1]])


def test_a_fitted_mixture_prints_as_its_code_and_pickles():
    dist = lk.fit(gaussians(2, tied=["cov"]), IRIS).dist
    dist.logpdf(IRIS)
    for twin in (eval(repr(dist), vars(lk).copy()), pickle.loads(pickle.dumps(dist))):
        assert_allclose(twin.logpdf(IRIS), dist.logpdf(IRIS), rtol=1e-14)


def test_standard_errors_of_a_huge_mixture_are_refused_with_the_count():
    x = np.random.default_rng(0).normal(size=(600, 80)) + np.repeat([0, 9], 300)[:, None]
    fit = lk.fit(gaussians(2), x, n_starts=1)
    with pytest.raises(lk.Error, match=r"6,?641"):
        _ = fit.stderr
    assert "BIC" in fit.summary()


def test_components_whose_ends_are_parameters_separate():
    fit = lk.fit(lk.Mixture(lk.Uniform(), k=2), np.r_[np.linspace(0, 1, 30), np.linspace(5, 7, 30)])
    assert fit.dist.components == (lk.Uniform(0, 1), lk.Uniform(5, 7))
    tail = stats.pareto.ppf(np.arange(40) / 40, 4)
    fit = lk.fit(lk.Mixture(lk.Pareto(), k=2), np.r_[tail, 100 * tail])
    assert_array_equal(stacked(fit, "scale"), [1, 100])


def test_a_mixture_of_rows_that_are_all_censored_says_so():
    with pytest.raises(lk.NoEstimateError, match="censored"):
        lk.fit(lk.Mixture(lk.Weibull(), k=2), lk.Censored.right(np.arange(1, 30), censored=True))
