"""Learned priors, against SciPy's maximum of the marginal likelihood and on published data."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import likeliest as lk

nan = np.nan
BY = np.random.default_rng(0).permutation(np.repeat(np.arange(30), np.arange(30) % 7 + 2))


def total(values):
    return np.bincount(BY, np.broadcast_to(values, BY.shape))


def maximise(objective, *start):
    """The best positive arguments."""
    options = {"xatol": 1e-8, "fatol": 1e-11, "maxfev": 4000}
    found = optimize.minimize(
        lambda t: -np.sum(objective(*np.exp(t))), np.log(start), method="Nelder-Mead", options=options
    )
    return np.exp(found.x)


def check_posterior(fits, name, twin, modes):
    frame, ones = fits.to_frame(0.9), np.ones(len(fits))
    assert_allclose(fits.params[name], modes, 1e-5)
    assert_allclose([fits.posterior.mean(), frame[f"{name}_mean"]], [twin.mean() * ones] * 2, 1e-5)
    assert_allclose(
        [frame[f"{name}_low"], frame[f"{name}_high"]], [end * ones for end in twin.interval(0.9)], 1e-5
    )
    assert_allclose(fits.posterior.ppf(0.3), twin.ppf(0.3), 1e-5)
    assert fits[3].params[name] == fits.params[name][3]


@pytest.mark.parametrize("known", [{}, {"a": 3.0}, {"b": 4.0}], ids=str)
@pytest.mark.parametrize("kind", [lk.Bernoulli, lk.Binomial])
def test_beta(kind, known, simd):
    rng = np.random.default_rng(1)
    n = 1 if kind is lk.Bernoulli else rng.integers(1, 9, len(BY))
    x, weights = rng.binomial(n, rng.beta(2, 3, 30)[BY]), rng.integers(1, 3, len(BY))
    model = kind(lk.Beta(**known)) if kind is lk.Bernoulli else kind(n, lk.Beta(**known))
    fits, hits, trials = (
        lk.fit_groups(model, x, by=BY, weights=weights),
        total(weights * x),
        total(weights * n),
    )
    free = [name for name in "ab" if name not in known]
    best = maximise(
        lambda *t: stats.betabinom.logpmf(hits, trials, **dict(zip(free, t)), **known), *[2] * len(free)
    )
    prior = {**known, **dict(zip(free, best))}
    assert fits.priors["p"].params == pytest.approx(prior, 1e-5)
    a, b = prior["a"] + hits, prior["b"] + trials - hits
    check_posterior(fits, "p", stats.beta(a, b), np.clip((a - 1) / (a + b - 2), 0, 1))
    assert_allclose(fits.loglik, total(weights * stats.binom.logpmf(x, n, fits.params["p"][BY])))
    assert_allclose(fits.at([99]).posterior.mean(), fits.priors["p"].mean())


@pytest.mark.parametrize("known", [{}, {"shape": 2.0}, {"rate": 2.0}, {"scale": 0.5}, {"mean": 1.2}], ids=str)
@pytest.mark.parametrize("kind", [lk.Poisson, lk.Exponential])
def test_gamma(kind, known):
    rng = np.random.default_rng(2)
    rates, time = rng.gamma(3, 0.5, 30)[BY], rng.uniform(0.5, 3, len(BY))
    if kind is lk.Poisson:
        events = rng.poisson(rates * time)
        fits = lk.fit_groups(kind(rate=lk.Gamma(**known), exposure=time), events, by=BY)
    else:
        lives = rng.exponential(1 / rates)
        events, time = lives < time, np.minimum(lives, time)
        fits = lk.fit_groups(kind(rate=lk.Gamma(**known)), lk.Censored.right(time, observed=events), by=BY)

    def prior(shape, rate=2.0):
        if "shape" in known:
            return known["shape"], shape
        return shape, shape / known["mean"] if "mean" in known else rate

    def marginal(*free):
        shape, rate = prior(*free)
        return stats.nbinom.logpmf(total(events), shape, rate / (rate + total(time)))

    shape, rate = prior(*maximise(marginal, *[2] * (2 - len(known))))
    assert_allclose(
        [fits.priors["rate"].mean(), fits.priors["rate"].var()], [shape / rate, shape / rate**2], 1e-5
    )
    assert known.items() <= fits.priors["rate"].params.items()
    assert_allclose(fits.at([99]).posterior.ppf(0.1), stats.gamma.ppf(0.1, shape, scale=1 / rate), 1e-5)
    shapes, rates = shape + total(events), rate + total(time)
    check_posterior(fits, "rate", stats.gamma(shapes, scale=1 / rates), (shapes - 1) / rates)


def readings():
    rng = np.random.default_rng(3)
    sigma = rng.uniform(0.5, 2, len(BY))
    return rng.normal(rng.normal(5, 1.5, 30)[BY], sigma), sigma


@pytest.mark.parametrize("known", [{}, {"mu": 4.0}, {"sigma": 2.0}, {"var": 4.0}], ids=str)
@pytest.mark.parametrize("width", ["sigma", "var", "tied"])
def test_normal(width, known):
    x, sigma = readings()
    slots = {"sigma": {"sigma": sigma}, "var": {"var": sigma**2}, "tied": {}}[width]
    fits = lk.fit_groups(lk.Normal(lk.Normal(**known), **slots), x, by=BY, tied=["sigma"] * (not slots))
    fixed = {"tau": 2.0} if known and "mu" not in known else known
    free = [name for name in ["mu", "tau", *["s"] * (not slots)] if name not in fixed]

    def marginal(mu, tau, s=sigma):
        cov = np.eye(len(x)) * s**2 + tau**2 * (BY[:, None] == BY)
        return -0.5 * (np.linalg.slogdet(cov)[1] + (x - mu) @ np.linalg.solve(cov, x - mu))

    found = optimize.minimize(
        lambda t: -marginal(**dict(zip(free, t)), **fixed), [2] * len(free), jac="3-point"
    )
    best = {"s": sigma, **fixed, **dict(zip(free, np.abs(found.x)))}
    assert_allclose([fits.priors["mu"].mean(), fits.priors["mu"].var()], [best["mu"], best["tau"] ** 2], 1e-5)
    precision = best["tau"] ** -2 + total(best["s"] ** -2)
    means = (best["mu"] / best["tau"] ** 2 + total(x / best["s"] ** 2)) / precision
    check_posterior(fits, "mu", stats.norm(means, precision**-0.5), means)
    assert_allclose(fits.loglik, total(stats.norm.logpdf(x, means[BY], best["s"])), 1e-5)
    if not slots:
        assert_allclose(fits.params["sigma"], best["s"], 1e-5)


def test_balanced_groups_give_the_analysis_of_variance():
    x = np.random.default_rng(0).normal(np.arange(12)[:, None], 2, (12, 5))
    fits, within = lk.fit_groups(lk.Normal(lk.Normal()), x, axis=1, tied="sigma"), x.var(1, ddof=1).mean()
    assert_allclose(fits.priors["mu"].var(), x.mean(1).var() - within / 5)
    assert_allclose(fits.params["sigma"], within**0.5)
    assert_allclose(fits.stderr["sigma"], (within / (2 * 12 * 4)) ** 0.5)


@pytest.mark.parametrize("kind", [lk.Categorical, lk.Multinomial])
def test_dirichlet(kind):
    rng = np.random.default_rng(4)
    x = rng.multinomial(1 if kind is lk.Categorical else 6, rng.dirichlet([2, 3, 1.5], 30)[BY])
    rows = np.array(list("abc"))[x.argmax(1)] if kind is lk.Categorical else x
    fits = lk.fit_groups(kind(probs=lk.Dirichlet()), rows, by=BY)
    counts = np.column_stack([total(column) for column in x.T])
    alpha = maximise(lambda *alpha: stats.dirichlet_multinomial.logpmf(counts, alpha, counts.sum(1)), 2, 2, 2)
    assert_allclose(fits.priors["probs"].params["alpha"], alpha, 1e-5)
    after = alpha + counts
    twin = stats.beta(after, after.sum(1, keepdims=True) - after)
    assert_allclose([fits.posterior.mean(), fits.posterior.ppf(0.1)], [twin.mean(), twin.ppf(0.1)], 1e-4)
    assert_allclose(fits.params["probs"], (after - 1) / (after - 1).sum(1, keepdims=True), 1e-4)
    assert_allclose(fits.loglik, total(stats.multinomial.logpmf(x, x.sum(1), fits.params["probs"][BY])))
    assert_allclose(fits.at([99]).posterior.mean(), [alpha / alpha.sum()], 1e-5)
    assert_allclose(
        fits.to_frame()["probs[b]_mean" if kind is lk.Categorical else "probs[1]_mean"],
        twin.mean()[:, 1],
        1e-5,
    )
    assert_allclose(fits[3].dist.params["probs"], fits.params["probs"][3])


@pytest.mark.parametrize(
    ("model", "row", "mode", "twin"),
    [
        (lk.Binomial(10, lk.Beta()), 3, 0.3, stats.beta(24, 56)),
        (lk.Binomial(10, lk.Beta()), 0, 0, stats.beta(0.5, 80.5)),
        (lk.Binomial(10, lk.Beta()), 10, 1, stats.beta(80.5, 0.5)),
        (lk.Poisson(lk.Gamma()), 3, 3, stats.gamma(24, scale=1 / 8)),
        (lk.Poisson(lk.Gamma()), 0, 0, stats.gamma(0.5, scale=1 / 8)),
        (lk.Exponential(rate=lk.Gamma()), 4, 0.25, stats.gamma(8, scale=1 / 32)),
        (lk.Normal(lk.Normal(), 2), 3, 3, stats.norm(3, 2 / 8**0.5)),
    ],
)
def test_complete_pooling(model, row, mode, twin):
    fits = lk.fit_groups(model, np.full((4, 2), row), axis=1)
    ((name, prior),) = fits.priors.items()
    assert set(fits.status) == {"boundary"}
    assert (prior.mean(), prior.var()) == (pytest.approx(mode), 0)
    check_posterior(fits, name, twin, mode)
    assert_allclose(fits.at([99]).posterior.ppf(0.1), twin.ppf(0.1))


def test_complete_pooling_of_counts():
    fits = lk.fit_groups(lk.Multinomial(probs=lk.Dirichlet()), [[2, 3, 5]] * 4, by=range(4))
    assert set(fits.status) == {"boundary"}
    assert_allclose(fits.priors["probs"].mean(), [0.2, 0.3, 0.5])
    assert_allclose(fits.posterior.ppf(0.1), [stats.beta.ppf(0.1, [8, 12, 20], [32, 28, 20])] * 4)


def test_no_posterior_is_narrower_than_the_pooled_one():
    fits = lk.fit_groups(lk.Normal(lk.Normal(), 1), [-1.01, 1.01], by=[0, 1])
    assert_allclose(fits.priors["mu"].var(), 1.01**2 - 1, 1e-6)
    assert_allclose(fits.posterior.var(), 0.5)


@pytest.mark.parametrize(("unit", "offset"), [(1e-60, 0), (1e60, 0), (1, 1e8), (1e-3, -1e4)])
def test_units_and_offset(unit, offset):
    x, sigma = readings()
    for width, tied in ((lambda unit: {"sigma": sigma * unit}, ()), (lambda unit: {}, "sigma")):
        plain, moved = (
            lk.fit_groups(lk.Normal(lk.Normal(), **width(a)), a * x + b, by=BY, tied=tied).posterior
            for a, b in ((1, 0), (unit, offset))
        )
        assert_allclose((moved.ppf(0.2) - offset) / unit, plain.ppf(0.2), 1e-6)
    plain, moved = (lk.fit_groups(lk.Exponential(rate=lk.Gamma()), a * np.exp(x), by=BY) for a in (1, unit))
    assert_allclose(moved.posterior.ppf(0.2) * unit, plain.posterior.ppf(0.2), 1e-6)


COUNTS = [0, 1, 9, 8, 3, 4, 1, 1]
SPOILT = [
    *((lk.Poisson(lk.Gamma()), COUNTS, bad) for bad in (-1, 0.5, nan, np.inf)),
    (lk.Binomial(10, lk.Beta()), COUNTS, 11),
    (lk.Exponential(rate=lk.Gamma()), [0.1, 0.2, 90, 80, 3, 4, 1, 1], -1),
    *((lk.Normal(lk.Normal(), 1), COUNTS, bad) for bad in (nan, np.inf)),
    (lk.Categorical(lk.Dirichlet(), labels="ab"), list("aabbabaa"), "z"),
    *(
        (lk.Multinomial(10, lk.Dirichlet()), [[k, 10 - k] for k in COUNTS], bad)
        for bad in ([-1, 11], [1, 1], [nan, 1])
    ),
    (lk.Multinomial(probs=lk.Dirichlet()), [[k, 10 - k] for k in COUNTS], [0.5, 1]),
    (lk.Poisson(lk.Gamma(2, rate=1)), COUNTS, -1),
    (lk.Normal(lk.Normal(0, 3), 1), COUNTS, np.inf),
]


@pytest.mark.parametrize(("model", "x", "bad"), SPOILT, ids=str)
def test_a_bad_group_takes_no_part(model, x, bad):
    by = [0, 0, 1, 1, 2, 2, 3, 3]
    clean = lk.fit_groups(model, x, by=by)
    with pytest.warns(lk.GroupWarning, match="1 invalid_data"):
        fits = lk.fit_groups(model, [bad, x[0], *x], by=[9, 9, *by])
    assert_allclose(fits.posterior.mean()[:4], clean.posterior.mean())
    assert np.isnan(fits.posterior.mean()[4]).all()
    assert fits.to_frame()["status"][4] == "invalid_data"
    with pytest.raises(lk.DataError):
        fits[9]
    weightless = lk.fit_groups(model, [bad, *x], by=[0, *by], weights=[0] + [1] * 8)
    assert_allclose(weightless.posterior.mean(), clean.posterior.mean())
    assert_allclose([weightless.loglik, weightless.n], [clean.loglik, clean.n])


def test_a_lifetime_of_zero_counts():
    x = np.array([0, 1, 30, 200, 4, 9])
    shape, rate = maximise(lambda shape, rate: stats.lomax.logpdf(x, shape, scale=rate), 1, 5)
    prior = lk.fit_groups(lk.Exponential(rate=lk.Gamma()), x, by=range(6)).priors["rate"]
    assert prior.params == pytest.approx({"shape": shape, "rate": rate}, 1e-5)


@pytest.mark.filterwarnings("ignore::likeliest.GroupWarning")
def test_an_exact_reading_costs_only_its_own_posterior():
    fits = lk.fit_groups(lk.Normal(lk.Normal(0, 1), [1, 0]), [4, 9], by=[0, 1])
    assert_allclose(fits.posterior.mean(), [2, nan])


def test_one_group_has_its_own_known_values():
    fits = lk.fit_groups(lk.Binomial([30, 40, 50], lk.Beta()), [1, 9, 40], by=range(3))
    assert fits[1].dist == lk.Binomial(40, fits.params["p"][1])


def test_a_strange_label_is_not_a_missing_one():
    model = lk.Categorical(lk.Dirichlet(), labels="ab")
    with pytest.warns(lk.GroupWarning):
        fits = lk.fit_groups(model, [*"aaabbbaba", None, "z", "a"], by=np.arange(12) // 2, nan_policy="omit")
    assert (fits.n[4], fits.status[5]) == (1, "invalid_data")


def test_a_group_with_no_trials_gets_the_prior():
    fits = lk.fit_groups(lk.Binomial([10] * 8 + [0], lk.Beta()), [*COUNTS, 0], by=range(9))
    assert_allclose(fits.posterior.mean()[8], fits.priors["p"].mean())


@pytest.mark.parametrize(
    "model",
    [
        lk.Poisson(lk.Gamma(2, rate=1)),
        lk.Binomial(10, lk.Uniform(0, 1)),
        lk.Normal(lk.Normal(0, 3), 2),
        lk.Normal(1.5, var=lk.InverseGamma(2, scale=3)),
        lk.Categorical(lk.Dirichlet([2] * 10), labels=range(10)),
    ],
    ids=repr,
)
def test_a_given_conjugate_prior(model):
    fits = lk.fit_groups(model, np.reshape(COUNTS, (4, 2)), axis=1)
    expected = [lk.fit(model, x).posterior.mean() for x in np.reshape(COUNTS, (4, 2))]
    assert_allclose(fits.posterior.mean(), expected)
    assert fits.priors == {}
    (name,) = fits.stderr
    assert_allclose(fits.at([9]).posterior.mean(), [model._slots[name].mean()])


@pytest.mark.parametrize(
    "model",
    [
        lk.Poisson(lk.LogNormal()),
        lk.Geometric(lk.Beta()),
        lk.Normal(lk.Normal()),
        lk.Truncated(lk.Poisson(lk.Gamma()), low=0),
        lk.Mixture(lk.Poisson(lk.Gamma()), k=2),
    ],
    ids=repr,
)
def test_other_pairs_list_the_supported_ones(model):
    with pytest.raises(lk.DataError, match=r"Beta on the p .* Gamma on .* Normal on .* Dirichlet on"):
        lk.fit_groups(model, COUNTS, by=range(8))


@pytest.mark.parametrize(
    "model", [lk.Poisson(lk.Gamma()), lk.Categorical(lk.Dirichlet(), labels="ab")], ids=repr
)
@pytest.mark.parametrize("x", [[], [-1, -1]])
def test_nothing_to_learn_from(model, x):
    with pytest.raises(lk.DataError, match="no group has valid data"):
        lk.fit_groups(model, x, by=x)


def test_batting_averages():
    # Efron and Morris (1975), as in R's pscl::EfronMorris: hits in 45 at-bats, and the later average.
    hits = np.array([18, 17, 16, 15, 14, 14, 13, 12, 11, 11, 10, 10, 10, 10, 10, 9, 8, 7])
    later = np.array(
        [346, 298, 276, 222, 273, 270, 263, 210, 269, 230, 264, 256, 303, 264, 226, 285, 316, 200]
    )
    y, truth = (45**0.5 * np.arcsin(2 * p - 1) for p in (hits / 45, later / 1000))
    shrunk = lk.fit_groups(lk.Normal(lk.Normal(), 1), y, by=range(18)).params["mu"]
    # Their rule has k − 3 where maximum likelihood has k.
    assert_allclose(shrunk, y.mean() + (1 - 18 / np.sum((y - y.mean()) ** 2)) * (y - y.mean()))
    assert np.sum((y - truth) ** 2) > 3 * np.sum((shrunk - truth) ** 2)
    means = lk.fit_groups(lk.Binomial(45, lk.Beta()), hits, by=range(18)).posterior.mean()
    assert np.sum((hits / 45 - later / 1000) ** 2) > 3 * np.sum((means - later / 1000) ** 2)


def test_eight_schools():
    # Rubin (1981). Gelman et al., Bayesian Data Analysis, §5.5, give the pooled estimate as 7.7 ± 4.1.
    effects, errors = [28, 8, -3, 7, -1, 1, 18, 12], [15, 10, 16, 11, 9, 11, 10, 18]
    fits = lk.fit_groups(lk.Normal(lk.Normal(), errors), effects, by=list("ABCDEFGH"))
    assert (set(fits.status), fits.priors["mu"].var()) == ({"boundary"}, 0)
    assert_allclose([fits.params["mu"], fits.stderr["mu"]], [[7.7] * 8, [4.1] * 8], atol=0.05)


def test_rat_tumours():
    # Tarone (1982), as in Gelman et al., Bayesian Data Analysis, table 5.1.
    tumours, rats = (
        np.array(text.split(), int)
        for text in (
            """0 0 0 0 0 0 0 0 0 0 0 0 0 0 1 1 1 1 1 1 1 1 2 2 2 2 2 2 2 2 2 1 5 2 5 3 2 7 7 3 3 2 9 10
            4 4 4 4 4 4 4 10 4 4 4 5 11 12 5 5 6 5 6 6 6 6 16 15 15 9 4""",
            """20 20 20 20 20 20 20 19 19 19 19 18 18 17 20 20 20 20 19 19 18 18 25 24 23 20 20 20 20 20 20
            10 49 19 46 27 17 49 47 20 20 13 48 50 20 20 20 20 20 20 20 48 19 19 19 22 46 49 20 20 23 19 22
            20 20 20 52 46 47 24 14""",
        )
    )
    fits = lk.fit_groups(lk.Binomial(rats, lk.Beta()), tumours, by=range(71))
    a, b = maximise(lambda a, b: special.betaln(a + tumours, b + rats - tumours) - special.betaln(a, b), 1, 9)
    assert fits.priors["p"].params == pytest.approx({"a": a, "b": b}, 1e-5)
    assert_allclose(fits.posterior.mean()[-1], (a + 4) / (a + b + 14), 1e-5)
    # The 70 historical groups, as estimated in the vignette of the R package BayesGOF.
    history = lk.fit_groups(lk.Binomial(rats[:70], lk.Beta()), tumours[:70], by=range(70))
    assert history.priors["p"].params == pytest.approx({"a": 2.304768, "b": 14.079707}, 1e-4)
