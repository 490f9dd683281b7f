"""One EM step agrees with the NumPy reference, and EM never goes downhill."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import likeliest as lk
from reference import LENGTHS, LONG
from reference import em as reference
from reference.densities import logpdf

pytestmark = pytest.mark.usefixtures("simd")
each_structure = pytest.mark.parametrize("structure", ["full", "diag", "spherical"])

WIDTHS = (1, 2, 3, 4, 5, 9, 17)
SEEDS = st.integers(0, 999)
NAMES = st.sets(st.sampled_from(["weights", "mean", "cov"]))


def problem(rng, n, d, k, structure, tied=()):
    """Rows, and overlapping components, so that every one of them has a share of most rows."""
    roots = rng.normal(size=(k, d, 8 * d)) / np.sqrt(8 * d)
    means, covs = rng.normal(size=(k, d)) / np.sqrt(d), roots @ roots.swapaxes(1, 2) + 0.5 * np.eye(d)
    if structure != "full":
        covs = np.eye(d) * (covs if structure == "diag" else covs[:, :1, :1])
    for name, values in [("mean", means), ("cov", covs)]:
        if name in tied:
            values[:] = values[0]
    x = rng.normal(size=(n, d)) + 0.3 * rng.normal(size=(n, 1))
    return x, reference.Gaussians(rng.dirichlet(np.full(k, 9)), means, covs)


def distribution(gaussians):
    parts = [lk.MultivariateNormal(mean, cov) for mean, cov in zip(gaussians.means, gaussians.covs)]
    return lk.Mixture(parts, weights=gaussians.weights)


def some_weights(rng, n):
    return rng.uniform(0.1, 3, n) * (np.arange(n) % 5 != 4)


def punch_holes(rng, x):
    """Blanks a fifth of the cells of every third row, and all of one row."""
    x[::3][rng.random(x[::3].shape) < 0.2] = np.nan
    x[1] = np.nan


def stacked(dist, name):
    return np.array([part.params[name] for part in dist.components])


def assert_close(got, wanted):
    assert_allclose(got, wanted, rtol=1e-8, atol=1e-10)


def assert_step_matches(x, current, structure, weights=None, tied=(), known=(), priors=None):
    kinds = {"weights": lk.Dirichlet, "mean": lk.MultivariateNormal, "cov": lk.InverseWishart}
    slots = {
        name: kinds[name](*((prior,) if name == "weights" else prior))
        for name, prior in (priors or {}).items()
    }
    shares = {"weights": slots.pop("weights")} if "weights" in slots else {}
    if "weights" in known:
        shares = {"weights": current.weights}
    parts = []
    for mean, cov in zip(current.means, current.covs):
        own = {name: value for name, value in [("mean", mean), ("cov", cov)] if name in known}
        parts.append(lk.MultivariateNormal(**slots | own, structure=structure))
    model = lk.Mixture(parts, tied=sorted(tied), **shares)
    policy = "omit" if np.isnan(x).any() else "raise"
    got, loglik = lk.em_step(model, x, distribution(current), weights=weights, nan_policy=policy)
    # A row with no cells is no row.
    kept = ~np.isnan(x).all(axis=1)
    wanted, wanted_loglik = reference.gaussian_step(
        x[kept],
        current,
        structure,
        None if weights is None else weights[kept],
        tied=tied,
        known=known,
        priors=priors,
    )
    assert_close(loglik, wanted_loglik)
    assert_close(got.weights, wanted.weights)
    assert_close(stacked(got, "mean"), wanted.means)
    assert_close(stacked(got, "cov"), wanted.covs)


@pytest.mark.parametrize("k", [1, 2, 3, 5, 9])
@pytest.mark.parametrize("tied", [(), ("sigma",)], ids=["free", "tied"])
def test_one_dimensional_normals_at_every_length(k, tied):
    rng, tied_cov = np.random.default_rng(k), ["cov"] * len(tied)
    for n in (*LENGTHS[2:], LONG) if k == 2 else LENGTHS[2:]:
        x, current = problem(rng, n, 1, k, "full", tied_cov)
        parts = [lk.Normal(mean[0], np.sqrt(cov[0, 0])) for mean, cov in zip(current.means, current.covs)]
        for weights in (None, some_weights(rng, n)):
            model, start = lk.Mixture(lk.Normal(), k=k, tied=tied), lk.Mixture(parts, weights=current.weights)
            got, loglik = lk.em_step(model, x[:, 0], start, weights=weights)
            wanted, wanted_loglik = reference.gaussian_step(x, current, "full", weights, tied=tied_cov)
            assert_close(loglik, wanted_loglik)
            assert_close(got.weights, wanted.weights)
            assert_close(stacked(got, "mu"), wanted.means.ravel())
            assert_close(stacked(got, "sigma") ** 2, wanted.covs.ravel())


@each_structure
@pytest.mark.parametrize("d", WIDTHS)
def test_every_structure_width_and_length(structure, d):
    rng = np.random.default_rng(d)
    for n in (n for n in LENGTHS if n > d + 1):
        assert_step_matches(*problem(rng, n, d, 2 + n % 3, structure), structure)


@each_structure
def test_long_data(structure):
    assert_step_matches(*problem(np.random.default_rng(0), LONG, 2, 2, structure), structure)


@each_structure
@pytest.mark.parametrize("layout", [np.asfortranarray, np.float32, lambda x: x[::-2, ::-1]])
def test_layouts_and_single_precision(structure, layout):
    x, current = problem(np.random.default_rng(0), 600, 5, 3, structure)
    assert_step_matches(layout(x), current, structure)


@each_structure
@pytest.mark.parametrize("d", WIDTHS)
def test_missing_cells_at_every_width(structure, d):
    rng = np.random.default_rng(d)
    x, current = problem(rng, 257, d, 3, structure)
    punch_holes(rng, x)
    assert_step_matches(x, current, structure, some_weights(rng, 257))


@each_structure
@settings(max_examples=2 * settings().max_examples)
@given(
    seed=SEEDS,
    n=st.sampled_from([31, 33, 255, 257, 1025]),
    d=st.sampled_from(WIDTHS[:5]),
    k=st.integers(1, 4),
    tied=NAMES,
    known=NAMES,
    with_prior=NAMES,
    is_weighted=st.booleans(),
    has_holes=st.booleans(),
)
def test_ties_known_parameters_priors_weights_and_missing_cells_combine(
    structure, seed, n, d, k, tied, known, with_prior, is_weighted, has_holes
):
    rng, tied = np.random.default_rng(seed), tied - known - {"weights"}
    x, current = problem(rng, n, d, k, structure, tied)
    _, (_, centres, spreads) = problem(rng, 0, d, 2, "full")
    priors = {
        "weights": rng.uniform(1, 9, k),
        "mean": (centres[0], spreads[0] / 9),
        "cov": (d + 2.5, spreads[1]),
    }
    if has_holes:
        punch_holes(rng, x)
    weights = some_weights(rng, n) if is_weighted else None
    chosen = {name: priors[name] for name in with_prior - known - ({"weights"} if k == 1 else set())}
    assert_step_matches(x, current, structure, weights, tied, known, chosen)


@each_structure
@pytest.mark.parametrize(("unit", "offset"), [(2.0**-400, 0), (2.0**400, 0), (1, 2.0**30)])
def test_a_step_follows_units_and_offsets(structure, unit, offset):
    x, current = problem(np.random.default_rng(0), 300, 3, 2, structure)
    x, current = x + offset - offset, current._replace(means=current.means + offset - offset)
    moved = current._replace(means=current.means * unit + offset, covs=current.covs * unit**2)
    model = lk.Mixture(lk.MultivariateNormal(structure=structure), k=2)
    got, loglik = lk.em_step(model, x * unit + offset, distribution(moved))
    wanted, wanted_loglik = reference.gaussian_step(x, current, structure)
    assert_close(loglik, wanted_loglik - x.size * np.log(unit))
    assert_allclose(stacked(got, "mean"), wanted.means * unit + offset, rtol=1e-15, atol=1e-10 * unit)
    assert_close(stacked(got, "cov") / unit**2, wanted.covs)


@each_structure
@pytest.mark.parametrize("distance", [50, 1e4, 1e8])
def test_a_start_far_from_the_rows_costs_no_digits(structure, distance):
    x, current = problem(np.random.default_rng(0), 300, 3, 1, structure)
    assert_step_matches(x, current._replace(means=current.means + distance), structure)


#: For each family: rows, two components, and the estimate from weighted rows.
OTHER_FAMILIES = {
    "Poisson": (
        lambda rng, n: 1 + rng.poisson(4, n),
        [{"rate": 3.0}, {"rate": 6.5}],
        lambda x, shares: {"rate": np.average(x, weights=shares)},
    ),
    "Gamma": (
        lambda rng, n: rng.gamma(3, size=n),
        [{"shape": 2.0, "rate": 1.0}, {"shape": 5.0, "rate": 1.2}],
        lambda x, shares: dict(zip(("shape", "rate"), reference.gamma_estimate(x, shares))),
    ),
    "LogNormal": (
        lambda rng, n: rng.lognormal(size=n),
        [{"mu": 0.0, "sigma": 1.0}, {"mu": 1.0, "sigma": 0.7}],
        lambda x, shares: {
            "mu": np.average(np.log(x), weights=shares),
            "sigma": np.sqrt(np.cov(np.log(x), aweights=shares, ddof=0)),
        },
    ),
    "Categorical": (
        lambda rng, n: np.r_[0, 1, 2, rng.integers(3, size=n - 3)],
        [{"probs": [0.2, 0.3, 0.5]}, {"probs": [0.6, 0.3, 0.1]}],
        lambda x, shares: {"probs": np.bincount(x, shares) / shares.sum()},
    ),
}


@pytest.mark.parametrize(
    "families", [*([name] * 2 for name in OTHER_FAMILIES), ["Gamma", "LogNormal"]], ids="-".join
)
@pytest.mark.parametrize("is_weighted", [False, True])
def test_other_families_at_every_length(families, is_weighted):
    rng, shares_before = np.random.default_rng(0), [0.3, 0.7]
    params = [OTHER_FAMILIES[family][1][j] for j, family in enumerate(families)]
    model = lk.Mixture([getattr(lk, family)() for family in families])
    current = lk.Mixture([getattr(lk, f)(**own) for f, own in zip(families, params)], weights=shares_before)
    for n in LENGTHS[3:]:
        x, weights = OTHER_FAMILIES[families[0]][0](rng, n), some_weights(rng, n) if is_weighted else None
        logs = [logpdf(family, x, **own) for family, own in zip(families, params)]
        shares, wanted_loglik = reference.expect(shares_before, logs, weights)
        got, loglik = lk.em_step(model, x, current, weights=weights)
        assert_close(loglik, wanted_loglik)
        assert_close(got.weights, reference.proportions(shares.sum(axis=0)))
        for family, part, own in zip(families, got.components, shares.T):
            for name, value in OTHER_FAMILIES[family][2](x, own).items():
                assert_allclose(part.params[name], value, rtol=1e-7)


@each_structure
@given(seed=SEEDS, n=st.sampled_from(LENGTHS), d=st.sampled_from(WIDTHS), reach=st.sampled_from([1, 300]))
def test_responsibilities_and_predictions(structure, seed, n, d, reach):
    rng = np.random.default_rng(seed)
    x, current = problem(rng, n, d, 3, structure)
    if seed % 2 and 2 <= n < 300:
        punch_holes(rng, x)
    wanted, _ = reference.expect_gaussians(x * reach, current)
    assert_close(distribution(current).responsibilities(x * reach), wanted)
    assert_array_equal(distribution(current).predict(x * reach), wanted.argmax(axis=1))


@given(seed=SEEDS, n=st.sampled_from(LENGTHS[1:]), d=st.sampled_from(WIDTHS))
def test_the_elbo_falls_short_by_the_divergence_from_the_responsibilities(seed, n, d):
    rng = np.random.default_rng(seed)
    x, current = problem(rng, n, d, 3, "full")
    dist, (best, loglik) = distribution(current), reference.expect_gaussians(x, current)
    soft, labels = rng.dirichlet([1, 1, 1], n), rng.integers(3, size=n)
    assert_close(lk.elbo(dist, x, dist.responsibilities(x)), loglik)
    assert_close(lk.elbo(dist, x, soft), loglik - np.sum(soft * np.log(soft / best)))
    assert_close(lk.elbo(dist, x, np.eye(3)[labels]), loglik + np.log(best[np.arange(n), labels]).sum())
    assert lk.elbo(dist, x, soft) < loglik


@each_structure
def test_plain_em_is_repeated_steps(structure):
    x, current = problem(np.random.default_rng(0), 300, 2, 2, structure)
    model = lk.Mixture(lk.MultivariateNormal(structure=structure), k=2)
    fit = lk.fit(model, x, start=distribution(current), accelerate=False, max_iter=6, tol=0)
    logliks = []
    for _ in range(7):
        current, loglik = reference.gaussian_step(x, current, structure)
        logliks.append(loglik)
    assert (fit.status, fit.n_iter) == ("stopped", 6)
    assert_close(fit.loglik, logliks[-1])
    assert_close(fit.trace[-6:], logliks[-6:])


def blobs(rng):
    return rng.normal(size=(300, 2)) + 2.5 * (rng.random((300, 1)) < 0.4)


def blobs_with_holes(rng):
    return np.where(rng.random((300, 2)) < 0.1, np.nan, blobs(rng))


PRIORS = {"mean": lk.MultivariateNormal([0, 0], np.eye(2)), "cov": lk.InverseWishart(4, np.eye(2))}
CLIMBS = {
    "normal": (lk.Mixture(lk.Normal(), k=2), lambda rng: blobs(rng)[:, 0]),
    "student": (lk.Mixture(lk.StudentT(df=4), k=2), lambda rng: blobs(rng)[:, 0]),
    "gamma": (lk.Mixture(lk.Gamma(), k=2), lambda rng: np.exp(blobs(rng)[:, 0] / 2)),
    "poisson": (lk.Mixture(lk.Poisson(), k=3), lambda rng: rng.poisson(np.exp(blobs(rng)[:, 0] / 2))),
    "full": (lk.Mixture(lk.MultivariateNormal(), k=2), blobs),
    "tied": (lk.Mixture(lk.MultivariateNormal(), k=3, tied=["cov"]), blobs),
    "priors": (lk.Mixture(lk.MultivariateNormal(**PRIORS), weights=lk.Dirichlet([3, 3, 3])), blobs),
    "full_with_holes": (lk.Mixture(lk.MultivariateNormal(), k=2), blobs_with_holes),
    "diag_with_holes": (lk.Mixture(lk.MultivariateNormal(structure="diag"), k=2), blobs_with_holes),
}


@pytest.mark.parametrize("name", CLIMBS)
@pytest.mark.parametrize("accelerate", [False, True])
@settings(max_examples=settings().max_examples // 5)
@given(seed=SEEDS)
def test_the_trace_never_falls(name, accelerate, seed):
    model, make = CLIMBS[name]
    x = make(np.random.default_rng(seed))
    fit = lk.fit(model, x, nan_policy="omit", n_starts=1, max_iter=60, accelerate=accelerate)
    assert len(fit.trace) > 1
    assert np.diff(fit.trace).min() >= -1e-12 * abs(fit.logpost)
    assert_close(fit.trace[-1], fit.logpost)


@pytest.mark.parametrize(
    ("x", "sigmas", "error", "message"),
    [
        ([], [1, 1], lk.DataError, "no rows|empty"),
        ([1, np.nan, 2], [1, 1], lk.DataError, r"x\[1\]"),
        ([1, 2, 3], [1, 1, 1], lk.DataError, "current has 3 components"),
        ([0, 0, 0, 99, 101], [1, 1], lk.NoEstimateError, "collapse"),
    ],
)
def test_a_step_that_cannot_be_taken_says_why(x, sigmas, error, message):
    parts = [lk.Normal(100 * j, sigma) for j, sigma in enumerate(sigmas)]
    current = lk.Mixture(parts, weights=np.full(len(parts), 1 / len(parts)))
    with pytest.raises(error, match=message):
        lk.em_step(lk.Mixture(lk.Normal(), k=2), x, current)


@pytest.mark.parametrize("unit", [1e-250, 1e-157, 1e-120, 1e120, 1e154, 1e250])
def test_a_step_on_normals_follows_extreme_units(unit):
    current = lk.Mixture([lk.Normal(0, unit), lk.Normal(50 * unit, unit)], weights=[0.5, 0.5])
    found = lk.em_step(lk.Mixture(lk.Normal(), k=2), unit * np.array([1, 3, 51, 55]), current)[0]
    values = [value / unit for part in found.components for value in part.params.values()]
    assert values == pytest.approx([2, 1, 53, 2], rel=1e-14)


@pytest.mark.parametrize("cell", [np.nan, np.inf, 1e305])
def test_a_step_on_normals_names_a_bad_cell(cell):
    current = lk.Mixture([lk.Normal(0, 1), lk.Normal(50, 1)], weights=[0.5, 0.5])
    with pytest.raises(lk.DataError, match=r"x\[2\]"):
        lk.em_step(lk.Mixture(lk.Normal(), k=2), [1, 3, cell, 51, 55], current)


def test_a_step_with_known_means_follows_tiny_units():
    def sigmas(unit):
        current = lk.Mixture([lk.Normal(0, unit), lk.Normal(4 * unit, unit)], weights=[0.5, 0.5])
        model, x = lk.Mixture([lk.Normal(0), lk.Normal(4 * unit)]), unit * np.array([-1, 0.5, 1, 3, 4, 6])
        return [part.params["sigma"] / unit for part in lk.em_step(model, x, current)[0].components]

    assert sigmas(1e-160) == pytest.approx(sigmas(1), rel=1e-12)


@pytest.mark.parametrize("unit", [1e-200, 1, 1e200])
@pytest.mark.parametrize("shapes", [(0.05, 2), (3, 200), (100, 1e7)])
def test_gammas_of_any_width_keep_their_digits(shapes, unit):
    rng, means = np.random.default_rng(0), (1, 1e3)
    parts = [rng.gamma(shape, mean / shape, 1500) for shape, mean in zip(shapes, means)]
    x = np.r_[parts[0], parts[1]]
    current = lk.Mixture(
        [lk.Gamma(shape, rate=shape / mean / unit) for shape, mean in zip(shapes, means)], weights=[0.5, 0.5]
    )
    got, _ = lk.em_step(lk.Mixture(lk.Gamma(), k=2), x * unit, current)
    for part, shares in zip(got.components, current.responsibilities(x * unit).T):
        assert_allclose(part.params["shape"], reference.gamma_estimate(x, shares)[0], rtol=1e-7)
