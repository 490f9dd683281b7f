"""Objectives with several maxima: every entry point returns the highest, which a scan with SciPy finds."""

import contextlib

import mpmath as mp
import numpy as np
import pytest
from scipy import optimize, stats

import likeliest as lk

X = np.linspace(-1, 1, 10)
LINE = 10 * X + 0.1 * np.resize([1, -1], 10)
FAMILIES = {
    "LogNormal": (
        lk.LogNormal,
        np.exp(LINE),
        lambda y, at, width: stats.lognorm.logpdf(y, width, 0, np.exp(at)),
    ),
    "Laplace": (lk.Laplace, LINE, stats.laplace.logpdf),
    "Logistic": (lk.Logistic, LINE, stats.logistic.logpdf),
    "Gumbel": (lk.Gumbel, LINE, stats.gumbel_r.logpdf),
    "Weibull": (
        lambda line: lk.Weibull(scale=line),
        np.exp(LINE),
        lambda y, at, width: stats.weibull_min.logpdf(y, 1 / width, 0, np.exp(at)),
    ),
}


def highest(objective, starts):
    options = {"xatol": 1e-9, "fatol": 1e-10, "maxfev": 4000}
    return -min(
        optimize.minimize(lambda t: -objective(t), s, method="Nelder-Mead", options=options).fun
        for s in starts
    )


@pytest.mark.parametrize(
    "prior",
    [(lk.Laplace(0, 0.5), stats.laplace(0, 0.5)), (lk.Normal(0, 1.5), stats.norm(0, 1.5))],
    ids=["L1", "L2"],
)
@pytest.mark.parametrize("name", FAMILIES)
def test_a_free_width_does_not_let_a_prior_explain_the_slope_away(name, prior):
    family, y, logpdf = FAMILIES[name]
    best = highest(
        lambda t: logpdf(y, t[0] + t[1] * X, np.exp(t[2])).sum() + prior[1].logpdf(t[1]),
        [[0, 10, -2], [0, 0.1, 2]],
    )
    fit = lk.fit(family(lk.Linear(coef=prior[0])), y, data=X[:, None])
    assert fit.logpost == pytest.approx(best, abs=1e-3)


@pytest.mark.parametrize("family", [lk.Normal, lk.Laplace, lk.Cauchy, lk.Logistic])
@pytest.mark.parametrize("far", [[7, 9, 10, 11, 13], [7, 8, 9, 9.5, 10, 10.5, 11, 12, 13]])
def test_a_tied_location_takes_the_highest_group_s_hill(family, far):
    near, (place, width) = [-0.1, 0, 0.1], family(0, 1).params
    logpdf = {
        lk.Normal: stats.norm,
        lk.Laplace: stats.laplace,
        lk.Cauchy: stats.cauchy,
        lk.Logistic: stats.logistic,
    }[family].logpdf
    best = highest(
        lambda t: logpdf(near, t[0], np.exp(t[1])).sum() + logpdf(far, t[0], np.exp(t[2])).sum(),
        [[0.01, -2, 2], [10, 2, 0.5]],
    )
    x, by = near + far, [0] * 3 + [1] * len(far)
    assert lk.fit_groups(family(), x, by=by, tied=[place]).loglik.sum() == pytest.approx(best, abs=1e-4)
    dists = lk.fit_classifier(family(), x, by, tied=[place]).dists
    assert dists[0].loglik(near) + dists[1].loglik(far) == pytest.approx(best, abs=1e-4)
    assert dists[0].params[width] != dists[1].params[width]


def test_a_class_or_a_lone_component_has_the_map_of_its_rows():
    x, model = 10 + 0.1 * np.random.default_rng(0).normal(size=10), lk.Normal(lk.Normal(0, 0.5))

    def logpost(mu, sigma):
        return stats.norm.logpdf(x, mu, sigma).sum() + stats.norm.logpdf(mu, 0, 0.5)

    best = highest(lambda t: logpost(t[0], np.exp(t[1])), [[0, 2], [10, -2]])
    assert lk.fit(lk.Mixture(model, k=1), x).logpost == pytest.approx(best)
    classifier = lk.fit_classifier(model, np.r_[x, x - 10], [0] * 10 + [1] * 10)
    assert logpost(**classifier.dists[0].params) == pytest.approx(best)


def test_many_rows_tell_apart_two_components_that_a_subsample_cannot():
    rng, centres = (
        np.random.default_rng(7),
        np.array([[0, 1.7], [-1.5, -5], [-2.6, -5.6], [0.3, 7.6], [-2.8, -3.5]]),
    )
    x = centres[rng.integers(5, size=400_000)] + rng.normal(size=(400_000, 2))
    truth = lk.Mixture([lk.MultivariateNormal(centre, np.eye(2)) for centre in centres], weights=[0.2] * 5)
    assert lk.fit(lk.Mixture(lk.MultivariateNormal(), k=5), x).loglik > truth.loglik(x)


@pytest.mark.parametrize("seed", [4, 10, 18, 19, 22, 37])
@pytest.mark.parametrize(
    ("model", "place", "width"), [(lk.LogNormal(), "mu", "sigma"), (lk.Laplace(), "loc", "scale")]
)
def test_a_tied_location_never_rests_on_a_lone_row(model, place, width, seed):
    x = np.random.default_rng(seed).normal(10, 1, 101).round(2)
    with contextlib.suppress(lk.NoEstimateError):
        assert lk.fit_groups(model, x, by=np.arange(101) // 20, tied=[place]).params[width].min() > 1e-6


@pytest.mark.parametrize("structure", ["full", "diag"])
def test_classes_of_vectors_have_the_modes_of_their_one_column(structure):
    x, by = np.array([-0.1, 0, 0.1, 7, 9, 10, 11, 13]), np.array([0] * 3 + [1] * 5)
    best = highest(
        lambda t: stats.norm.logpdf(x, t[0], np.exp(t[1 + by])).sum(), [[0.01, -2, 2], [10, 2, 0.5]]
    )
    near, far = lk.fit_classifier(
        lk.MultivariateNormal(structure=structure), x[:, None], by, tied=["mean"]
    ).dists
    assert near.loglik(x[:3, None]) + far.loglik(x[3:, None]) == pytest.approx(best)

    x = np.r_[
        10 + 0.1 * np.random.default_rng(0).normal(size=10),
        2 + 0.01 * np.random.default_rng(1).normal(size=10),
    ]
    model = lk.MultivariateNormal(lk.MultivariateNormal([0], [[0.25]]), structure=structure)
    for dist, rows in zip(lk.fit_classifier(model, x[:, None], np.arange(20) // 10).dists, x.reshape(2, 10)):

        def logpost(t, rows=rows):
            return stats.norm.logpdf(rows, t[0], np.exp(t[1])).sum() + stats.norm.logpdf(t[0], 0, 0.5)

        found = [dist.params["mean"][0], 0.5 * np.log(dist.params["cov"][0, 0])]
        assert logpost(found) == pytest.approx(highest(logpost, [[0, 2], [rows.mean(), -3]]))


def tied_logliks(model, x, y, tied):
    """The log-likelihood that groups reach, and that of classes."""
    dists = lk.fit_classifier(model, x, y, tied=[tied]).dists
    by_class = sum(dist.loglik(x[y == code]) for code, dist in enumerate(dists))
    return lk.fit_groups(model, x, by=y, tied=[tied]).loglik.sum(), by_class


@pytest.mark.parametrize("seed", range(12))
def test_samples_with_nothing_of_their_own_take_the_highest_hill_of_all_rows(seed):
    rng, y = np.random.default_rng(seed), np.repeat([0, 1], 25)
    x = (rng.normal(size=50) + rng.choice([0, 8, 30], 50)) * (1 + 2 * y)
    best = stats.cauchy.logpdf(x, np.linspace(x.min(), x.max(), 20_000)[:, None]).sum(axis=1).max()
    assert min(tied_logliks(lk.Cauchy(scale=1), x, y, "loc")) >= best - 1e-9


@pytest.mark.parametrize("ratio", [100, 1e4])
@pytest.mark.parametrize("seed", range(8))
def test_a_wide_sample_has_its_say_in_a_tied_scale(seed, ratio):
    y = np.repeat([0, 1], 8)
    x = np.random.default_rng(seed).normal(size=16) * ratio**y
    peer = optimize.minimize(lambda t: -stats.logistic.logpdf(x / ratio, t[y], np.exp(t[2])).sum(), [0, 0, 0])
    assert tied_logliks(lk.Logistic(), x, y, "scale") == pytest.approx([-peer.fun - 16 * np.log(ratio)] * 2)


@pytest.mark.parametrize("seed", range(6))
def test_a_tail_may_take_up_the_misfit_of_a_tied_scale(seed):
    y = np.repeat([0, 1], 25)
    x = np.random.default_rng(seed).standard_t(3, 50) * 100.0**y

    def loss(t):
        return -stats.t.logpdf(x, np.exp(t[:2].clip(max=15))[y], t[2:4][y], np.exp(t[4])).sum()

    middles = [np.median(x[y == code]) for code in (0, 1)]
    best = min(optimize.minimize(loss, [*df, *middles, scale]).fun for *df, scale in ([1, -1, 0], [3, 0, 4]))
    assert min(tied_logliks(lk.StudentT(), x, y, "scale")) >= -best - 1e-5


@pytest.mark.parametrize("gap", [10, 25, 40, 1e3, 1e9])
def test_a_logistic_location_between_two_far_halves(gap):
    x = np.array([-2, -1, 0, gap, gap + 0.5, gap + 9])
    with mp.workdps(60):
        # The score is the difference of these two sums, whose logarithms keep their digits.
        def imbalance(loc):
            below, above = (
                sum(1 / (1 + mp.exp(abs(loc - cell))) for cell in half) for half in (x[:3], x[3:])
            )
            return mp.log(below / above)

        wanted = float(mp.findroot(imbalance, gap / 2))
    assert lk.fit(lk.Logistic(scale=1), x).params["loc"] == pytest.approx(wanted, abs=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_a_tied_median_stays_on_the_highest_hill(seed):
    rng, sizes = np.random.default_rng(seed), [50, 115, 137, 60]
    y = np.repeat(range(4), sizes)
    x = rng.laplace(np.array([-4.5, 2, 14, -4.5])[y], np.array([0.06, 1.1, 0.4, 18])[y])
    scales = np.array([np.abs(x[y == code] - x[:, None]).mean(axis=1) for code in range(4)])
    best = -(sizes @ (np.log(2 * scales) + 1)).min()
    assert tied_logliks(lk.Laplace(), x, y, "loc") == pytest.approx([best] * 2)


def test_a_tied_median_takes_the_best_of_neighbouring_rows():
    y = np.arange(30) % 2
    for seed in range(150):
        x = np.random.default_rng(seed).laplace(3 * y, 1 + 0.3 * y)
        scales = np.array([np.abs(x[y == code] - x[:, None]).mean(axis=1) for code in (0, 1)])
        best = -15 * (np.log(2 * scales) + 1).sum(axis=0).min()
        assert tied_logliks(lk.Laplace(), x, y, "loc") == pytest.approx([best] * 2, rel=1e-9), seed


@pytest.mark.parametrize("seed", range(6))
def test_a_wide_sample_finds_its_own_location_under_a_narrow_tied_scale(seed):
    y = np.repeat([0, 1], [200, 30])
    x = np.random.default_rng(seed).standard_cauchy(230) * 0.1 * 100.0**y
    scale = lk.fit_classifier(lk.Cauchy(), x, y, tied=["scale"]).dists[0].params["scale"]
    best = sum(stats.cauchy.logpdf(own, own[:, None], scale).sum(axis=1).max() for own in (x[:200], x[200:]))
    by_groups, by_classes = tied_logliks(lk.Cauchy(), x, y, "scale")
    assert by_classes >= best
    assert by_classes == pytest.approx(by_groups)


@pytest.mark.parametrize("count", [3, 4, 40])
def test_many_medians_with_a_tied_scale(count):
    y = np.arange(20 * count) % count
    x = np.random.default_rng(count).laplace(y)
    scale = np.abs(x - np.median(x.reshape(-1, count), axis=0)[y]).mean()
    assert tied_logliks(lk.Laplace(), x, y, "scale") == pytest.approx([-len(x) * (np.log(2 * scale) + 1)] * 2)


def test_a_tied_angle_lies_within_one_turn():
    y, turns = np.arange(60) % 2, np.linspace(-3.1, 3.1, 12)
    for mu in turns:
        x = np.random.default_rng(0).vonmises(mu + 2.5 * y, 1 + 20 * y)
        of_class = lk.fit_classifier(lk.VonMises(), x, y, tied=["mu"]).dists[0].params["mu"]
        assert abs(of_class) <= np.pi
        assert lk.fit_groups(lk.VonMises(), x, by=y, tied=["mu"]).params["mu"][0] == pytest.approx(
            of_class, abs=1e-5
        )


@pytest.mark.parametrize(("side", "row"), [("right", 4), ("left", 0)])
def test_a_tied_threshold_among_censored_rows(side, row):
    x, y, is_cut = np.array([1.0, 2, 3, 9, 4, 5, 6, 20]), np.repeat([0, 1], 4), np.arange(8) == row

    def loss(t):
        twin = stats.pareto(t[y], scale=t[2])
        return -np.where(is_cut, twin.logsf(x) if side == "right" else twin.logcdf(x), twin.logpdf(x)).sum()

    bounds = [(0.1, 9), (0.1, 9), (0.1, 1 - 1e-9)]
    peer = optimize.minimize(loss, [1, 1, 0.5], bounds=bounds, tol=1e-14).x
    rows = getattr(lk.Censored, side)(x, censored=is_cut)
    fits, dists = (
        lk.fit_groups(lk.Pareto(), rows, by=y, tied=["scale"]),
        lk.fit_classifier(lk.Pareto(), rows, y, tied=["scale"]).dists,
    )
    assert [*fits.params["shape"], fits.params["scale"][0]] == pytest.approx(peer, abs=1e-5)
    assert [dists[0].params["shape"], *dists[1].params.values()] == pytest.approx(peer, abs=1e-5)


def test_a_class_finds_the_corner_of_its_own_prior_beside_a_tied_end():
    x, y = np.array([1.9, 5, 9, 16] * 4 + [0.3, 0.5, 0.7, 0.9] * 4)[1:], np.repeat([0, 1], [15, 16])
    # At the least row the posterior has a lesser maximum.
    assert -15 * np.log(16 - 1.9) - 1.9 < -15 * np.log(16)
    assert lk.fit_classifier(lk.Uniform(lk.Laplace(0, 1)), x, y, tied=["high"]).dists[0] == lk.Uniform(0, 16)
