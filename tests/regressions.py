"""Seeded regression problems, and independent checks of their answers."""

import numpy as np
from numpy.testing import assert_allclose
from scipy import optimize, special

import likeliest as lk


def problem(rows=80, columns=3, seed=0):
    """Predictors, a linear signal in the first three, and the generator that drew them."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, columns))
    return x, 0.4 + x[:, :3] @ [0.8, -0.5, 0.3][:columns], rng


def noisy(*arguments, **options):
    x, eta, rng = problem(*arguments, **options)
    return x, eta + rng.normal(size=len(x))


def binary(*arguments, **options):
    x, eta, rng = problem(*arguments, **options)
    return x, (rng.random(len(x)) < special.expit(eta)).astype(float)


def counts(*arguments, **options):
    x, eta, rng = problem(*arguments, **options)
    return x, rng.poisson(np.exp(eta)).astype(float)


def classes(*arguments, **options):
    x, eta, rng = problem(*arguments, **options)
    return x, np.argmax(np.c_[eta, 0 * eta, x[:, -1]] + rng.gumbel(size=(len(x), 3)), axis=1)


def normal(sigma=None, **slots):
    return lk.Normal(mu=lk.Linear(**slots), **({} if sigma is None else {"sigma": sigma}))


def logistic(**slots):
    return lk.Bernoulli(p=lk.Linear(**slots))


def with_ones(x):
    return np.c_[x, np.ones(len(x))]


def line(fit, slot):
    """A slot's coefficients, and then its intercept."""
    return np.append(fit.params[f"{slot}.coef"], fit.params[f"{slot}.intercept"])


def flat(values):
    """The estimated entries of ``params`` or ``stderr``."""
    return np.concatenate([np.ravel(value) for value in values.values() if value is not None])


def estimates(fit):
    return flat({name: fit.params[name] for name in fit.stderr})


def maximise(objective, start, **options):
    with np.errstate(all="ignore"):
        result = optimize.minimize(lambda t: -objective(t), start, jac="3-point", tol=1e-12, **options)
    return result.x, -result.fun


def least_deviations(z, y, costs=1.0):
    """The coefficients that minimise Σ cost · |y − z b|, and that sum, from a linear program."""
    rows, width = z.shape
    costs = np.broadcast_to(costs, rows)
    result = optimize.linprog(
        np.r_[np.zeros(width), costs, costs],
        A_eq=np.c_[z, np.eye(rows), -np.eye(rows)],
        b_eq=y,
        bounds=[(None, None)] * width + [(0, None)] * (2 * rows),
    )
    return result.x[:width], result.fun


def assert_same(fit, other, rtol=1e-7):
    assert_allclose(estimates(fit), estimates(other), rtol=rtol, atol=1e-10)
    assert_allclose(flat(fit.stderr), flat(other.stderr), rtol=100 * rtol)
    assert_allclose([fit.loglik, fit.n], [other.loglik, other.n], rtol=rtol)
