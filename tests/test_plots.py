"""What the plots draw."""

import io
import subprocess
import sys

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import stats

import likeliest as lk

RNG = np.random.default_rng(0)
X, EXPOSURE = RNG.gamma(3, 1, 200), np.linspace(1, 5, 200)
COUNTS, PAIRS = RNG.poisson(2 * EXPOSURE), RNG.multivariate_normal([1, 2], [[2, 1], [1, 1]], 200)
ENDS = RNG.uniform(1, 8, 200)


@pytest.fixture
def ax():
    return Figure().subplots()


def line(ax, label):
    return next(each for each in ax.lines if each.get_label().startswith(label)).get_xydata().T


def test_a_density_over_its_histogram(ax):
    weights = np.arange(200) % 3
    fit = lk.fit(lk.Normal(), X, weights=weights)
    assert fit.plot(ax=ax) is ax
    x, y = line(ax, "fit")
    assert_allclose(y, stats.norm.pdf(x, *fit.params.values()))
    heights, edges, _ = ax.patches[0].get_data()
    assert_allclose(heights * np.diff(edges), np.histogram(X, edges, weights=weights)[0] / weights.sum())


def test_components_add_up_to_the_fit(ax):
    lk.fit(lk.Mixture(lk.Normal(), k=2), np.r_[X, X + 15]).plot(ax=ax)
    assert_allclose(line(ax, "component 0")[1] + line(ax, "component 1")[1], line(ax, "fit")[1])


def test_counts_with_exposures_take_the_mean_probability(ax):
    fit = lk.fit(lk.Poisson(exposure=EXPOSURE), COUNTS)
    k, y = line(fit.plot(ax=ax), "fit")
    assert_allclose(y, stats.poisson.pmf(k[:, None], fit.params["rate"] * EXPOSURE).mean(axis=1))


def test_censored_rows_give_kaplan_meier(ax):
    times, censored = np.minimum(X, ENDS).round(1), X > ENDS
    x, y = line(lk.fit(lk.Weibull(), lk.Censored.right(times, censored=censored)).plot(ax=ax), "data")
    assert_allclose(y, stats.ecdf(stats.CensoredData.right_censored(times, censored)).sf.evaluate(x))


def test_binned_rows_give_the_share_above_each_edge(ax):
    x, y = line(lk.fit(lk.Weibull(), lk.Censored(np.floor(X), np.ceil(X))).plot(ax=ax), "data")
    assert_allclose(y, np.mean(x[:, None] < X, axis=1), atol=1e-12)


def test_qq(ax):
    x, y = line(lk.fit(lk.Normal(), X).plot("qq", ax), "data")
    assert_allclose(x, stats.norm.ppf((np.arange(200) + 0.5) / 200, X.mean(), X.std()))
    assert_allclose(y, np.sort(X))


def test_qq_of_values_by_row_shows_residuals(ax):
    fit = lk.fit(lk.Normal(sigma=EXPOSURE), X)
    assert_allclose(line(fit.plot("qq", ax), "data")[1], np.sort((X - fit.params["mu"]) / EXPOSURE))


def test_ellipses_hold_their_share(ax):
    lk.fit(lk.MultivariateNormal(), {"a": PAIRS[:, 0], "x": X, "b": PAIRS[:, 1]}).plot(ax=ax, of=("b", "a"))
    precision = np.linalg.inv(np.cov(PAIRS.T, ddof=0))
    for outline, level in zip(ax.lines[1:3], (0.5, 0.95)):
        offsets = outline.get_xydata()[:, ::-1] - PAIRS.mean(axis=0)
        assert_allclose(np.sum(offsets @ precision * offsets, axis=1), stats.chi2.ppf(level, 2))
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("b", "a")


@pytest.mark.parametrize("is_grid", [False, True])
def test_prior_likelihood_and_posterior(ax, is_grid):
    model, flips = lk.Bernoulli(lk.Beta(2, 2)), [1, 1, 1]
    if is_grid:
        lk.grid(model, flips, {"p": np.linspace(1, 0, 101)}).plot(ax)
    else:
        lk.fit(model, flips).plot("posterior", ax)
    for label, (a, b) in {"prior": (2, 2), "likelihood": (4, 1), "posterior": (5, 2)}.items():
        p, y = line(ax, label)
        assert_allclose(y, stats.beta.pdf(p, a, b) / stats.beta.pdf(p, a, b).max(), atol=1e-12)
    assert_allclose([line(ax, "MLE")[0][0], line(ax, "MAP")[0][0]], [1, 0.8])


def test_other_parameters_are_maximised_out(ax):
    mu, y = line(lk.fit(lk.Normal(), X[:9]).plot("posterior", ax, of="mu"), "likelihood")
    expected = np.mean((X[:9] - mu[:, None]) ** 2, axis=1) ** -4.5
    assert_allclose(y, expected / expected.max())


def test_a_peak_under_other_priors_is_not_called_the_mle(ax):
    fit = lk.fit(lk.Mixture(lk.Normal(lk.Normal(0, 20), 2), k=2), np.r_[X[:9], X[:9] + 15])
    assert {each.get_label().split()[0] for each in fit.plot("posterior", ax).lines[3:]} == {"peak", "MAP"}


def test_contours_of_a_normal_posterior_are_its_circles(ax):
    model = lk.Independent({0: lk.Normal(sigma=1), 1: lk.Normal(sigma=1)})
    uneven = np.sinh(np.linspace(-2.5, 2.5, 201))
    lk.grid(model, np.zeros((1, 2)), {"0.mu": uneven, "1.mu": uneven[::-1]}).plot(ax)
    radii = [np.hypot(*path.vertices.T).max() for path in ax.collections[0].get_paths()]
    assert_allclose(radii, np.sqrt(stats.chi2.ppf([0.99, 0.9, 0.5], 2)), rtol=0.01)


@pytest.mark.parametrize(
    ("model", "x", "own"),
    [
        (lk.Poisson(lk.Gamma()), COUNTS, np.mean),
        (lk.Bernoulli(lk.Beta(2, 2)), COUNTS > 5, np.mean),
        (lk.Normal(lk.Normal(), 1), X, np.mean),
        (lk.Normal(0, var=lk.InverseGamma(3, scale=2)), X, lambda x, axis: np.mean(x**2, axis)),
        (lk.Categorical(lk.Dirichlet([2, 2])), (COUNTS > 5) * 1, lambda x, axis: 1 - np.mean(x, axis)),
    ],
    ids=["Gamma", "Beta", "Normal", "InverseGamma", "Dirichlet"],
)
def test_shrinkage_runs_from_each_groups_own_estimate(ax, model, x, own):
    fits = lk.fit_groups(model, x, by=np.arange(200) // 20)
    raw, shrunk = fits.plot(ax).collections[-1].get_offsets().T
    assert_allclose(raw, np.sort(own(x.reshape(10, 20), axis=1)), atol=1e-12)
    assert_allclose(np.sort(shrunk), np.sort(fits.posterior.mean().reshape(10, -1)[:, 0]))


@pytest.mark.parametrize(
    "draw",
    [
        lambda ax: lk.fit(lk.Mixture([lk.Constant(0), lk.Gamma()]), np.r_[0, 0, X]).plot(ax=ax),
        lambda ax: lk.fit(lk.Mixture([lk.Constant(0), lk.Poisson()]), COUNTS).plot("qq", ax),
        lambda ax: lk.fit(lk.Poisson(), [0, 0]).plot(ax=ax),
        lambda ax: lk.fit(lk.Poisson(), COUNTS + 10**9).plot(ax=ax),
        lambda ax: lk.fit(lk.Normal(sigma=1), [2.0]).plot(ax=ax),
        lambda ax: lk.fit(lk.Gamma(), X**8).plot(ax=ax),
        lambda ax: lk.fit(lk.VonMises(), X).plot("qq", ax),
        lambda ax: lk.fit(lk.Uniform(), X).plot("posterior", ax),
        lambda ax: lk.fit(lk.StudentT(), [1, 2, 3, 4, 5]).plot("posterior", ax),
        lambda ax: lk.fit(lk.Gamma(), lk.Censored.left(np.maximum(X, 1), censored=X < 1)).plot("qq", ax),
        lambda ax: lk.fit(lk.Independent(lk.Normal()), PAIRS).plot(ax=ax),
        lambda ax: lk.grid(lk.StudentT(), X, {"df": [3, 9], "loc": [2, 3], "scale": [1, 2]}).plot(ax),
        lambda ax: lk.grid(lk.Normal(), X).plot(ax, of="sigma"),
        lambda ax: lk.grid(lk.Categorical(), [0, 1], {"probs": [[0.5, 0.5], [0.1, 0.9]]}).plot(ax),
        lambda ax: lk.fit_groups(lk.Gamma(), X.reshape(2, 2, 50), axis=2).plot(ax, of="rate"),
        lambda ax: lk.fit_groups(lk.Poisson(lk.Gamma()), [3, 3, 3], by=[1, 2, 3]).plot(ax),
    ],
)
def test_awkward_results_are_drawn_without_a_warning(ax, draw):
    assert draw(ax) is ax
    assert ax.has_data()
    assert ax.get_xlabel()


def test_a_million_rows_or_groups_draw_a_few_thousand_points():
    x = np.random.default_rng(1).standard_t(3, 10**6)
    fit, axes = lk.fit(lk.Normal(), x), Figure().subplots(4)
    fit.plot(ax=axes[0])
    assert_allclose(line(fit.plot("qq", axes[1]), "data")[1][[0, -1]], [x.min(), x.max()])
    lk.fit(lk.MultivariateNormal(), x.reshape(-1, 2)).plot(ax=axes[2])
    lk.fit_groups(lk.Normal(lk.Normal(), 1), x[:, None], axis=1).plot(axes[3])
    for ax in axes:
        sizes = [len(each.get_xdata()) for each in ax.lines] + [len(c.get_offsets()) for c in ax.collections]
        assert sum(sizes) < 5000
    assert "out of view" in axes[0].get_legend().get_texts()[0].get_text()


def test_dollar_signs_stay_text():
    text, axes = r"$\bad{$", Figure().subplots(3)
    lk.fit(lk.Categorical(), text, data={text: [text, "b"]}).plot(ax=axes[0])
    lk.fit(lk.MultivariateNormal(), {text: X, "b": ENDS}).plot(ax=axes[1])
    lk.fit_groups(lk.Poisson(lk.Gamma(2, rate=1)), [1, 5], by=[text, "b"]).plot(axes[2])
    axes[0].figure.savefig(io.BytesIO(), format="png")


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda ax: lk.fit(lk.Normal(), X).plot("pp", ax), "kind is 'pp'"),
        (lambda ax: lk.fit(lk.Normal(), X).plot(ax=[ax]), "ax is"),
        (lambda ax: lk.fit(lk.Normal(), X).plot("posterior", ax, of="nu"), "of is 'nu'"),
        (lambda ax: lk.fit(lk.Normal(), X, regularize=True).plot("posterior", ax), "regularize"),
        (lambda ax: lk.fit(lk.Normal(), [1, 1]).plot(ax=ax), "spread"),
        (lambda ax: lk.fit(lk.Categorical(), ["a", "b"]).plot("qq", ax), "labels"),
        (lambda ax: lk.fit(lk.MultivariateNormal(), PAIRS).plot("qq", ax), "one-dimensional"),
        (lambda ax: lk.fit(lk.Multinomial(), [[1, 2], [2, 2]]).plot(ax=ax), "two normal columns"),
        (lambda ax: lk.grid(lk.Normal(), X).plot(ax, of=["mu", "mu"]), "of is"),
    ],
)
def test_plots_that_are_refused(ax, draw, message):
    with pytest.raises(lk.DataError, match=message):
        draw(ax)


def test_without_matplotlib_the_error_gives_the_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.axes", None)
    with pytest.raises(ImportError, match=r'pip install "\.\[plot\]"'):
        lk.fit(lk.Normal(), X).plot()


def test_importing_loads_nothing_heavy():
    code = (
        "import sys, likeliest; print({'matplotlib', 'scipy', 'narwhals', 'numpy.random'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def band(ax):
    return next(each for each in ax.collections if each.get_label().startswith("95%"))


@pytest.mark.parametrize("data", [{"days": EXPOSURE}, EXPOSURE, np.c_[EXPOSURE, ENDS]])
def test_a_regression_against_its_one_predictor(ax, data):
    fit = lk.fit(lk.Normal(lk.Linear([0])), COUNTS, data=data)
    x, y = line(fit.plot(ax=ax), "fitted mean")
    trend = np.poly1d(np.polyfit(EXPOSURE, COUNTS, 1))
    assert_allclose(y, trend(x), rtol=1e-6)
    x, y = band(ax).get_paths()[0].vertices.T
    assert_allclose(np.abs(y - trend(x)), stats.norm.ppf(0.975) * np.std(COUNTS - trend(EXPOSURE)), rtol=1e-6)


def test_a_slot_without_columns_is_drawn(ax):
    x, y = line(lk.fit(lk.Normal(lk.Linear(), lk.Linear([])), X, data=ENDS).plot(ax=ax), "fitted mean")
    assert_allclose(y, np.polyval(np.polyfit(ENDS, X, 1), x), rtol=1e-6)


def test_a_regression_against_its_fitted_mean_or_a_named_column(ax):
    data = {"days": EXPOSURE, "end": ENDS}
    fit = lk.fit(lk.Poisson(lk.Linear()), COUNTS, data=data)
    assert_allclose(fit.plot(ax=ax).collections[0].get_offsets(), np.c_[fit.predict(data).mean(), COUNTS])
    ranges = np.array(band(fit.plot(ax=Figure().subplots(), of="days")).get_segments())
    assert_allclose(ranges[:, :, 1], stats.poisson.ppf([0.025, 0.975], fit.predict(data).mean()[:, None]))
    with pytest.raises(lk.DataError, match="numeric predictors"):
        fit.plot(of="age")
    with pytest.raises(lk.DataError, match="only coefficients"):
        fit.plot("posterior")


def test_the_quantile_residuals_of_a_regression(ax):
    residuals = X - np.polyval(np.polyfit(ENDS, X, 1), ENDS)
    lk.fit(lk.Normal(lk.Linear()), X, data=ENDS).plot("qq", ax)
    assert_allclose(line(ax, "data")[1], np.sort(residuals) / residuals.std())


def test_censored_residuals_of_a_true_regression_follow_the_line(ax):
    z = np.random.default_rng(1).normal(size=(2, 4000))
    times = np.exp(z[0] + z[1] / 2)
    rows = lk.Censored.right(np.minimum(times, 2), censored=times > 2)
    expected, found = line(lk.fit(lk.LogNormal(lk.Linear()), rows, data=z[0]).plot("qq", ax), "data")
    assert_allclose(found[np.abs(expected) < 2], expected[np.abs(expected) < 2], atol=0.1)


def test_a_regression_of_labels_shows_its_calibration(ax):
    # With one label for a predictor, the fitted probabilities are the shares themselves.
    data = {"half": np.where(EXPOSURE > 3, "late", "early")}
    lk.fit(lk.Categorical(lk.Linear()), np.where(COUNTS > 5, "many", "few"), data=data).plot(ax=ax)
    assert_allclose(*line(ax, "many"), rtol=1e-6)
