"""One entry for each one-dimensional family, and a likelihood and an optimiser built on SciPy alone."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pytest
from scipy import optimize, special, stats

import likeliest as lk

inf = np.inf


class Parameter(NamedTuple):
    """A true value, its range, the power of the data's unit that it carries, and whether it shifts."""

    value: float
    low: float = -inf
    high: float = inf
    power: int = 0
    shifts: bool = False
    is_log_of_scale: bool = False

    def converted(self, value, unit, offset):
        if self.is_log_of_scale:
            return value + np.log(unit)
        return value * unit**self.power + offset * self.shifts

    def to_line(self, value):
        return special.logit(value) if self.high == 1 else np.log(value) if self.low == 0 else value

    def from_line(self, t):
        return special.expit(t) if self.high == 1 else np.exp(t) if self.low == 0 else t


def location(value):
    return Parameter(value, power=1, shifts=True)


def positive(value, power=0):
    return Parameter(value, low=0, power=power)


def probability(value):
    return Parameter(value, low=0, high=1)


class Twin:
    """A SciPy family with its arguments. Freezing one costs more than most calls to it."""

    def __init__(self, family, *arguments):
        self.family, self.arguments = family, arguments
        self.is_discrete = isinstance(family, stats.rv_discrete)

    def __getattr__(self, name):
        method = getattr(self.family, "logpmf" if name == "logpdf" and self.is_discrete else name)
        return lambda *x, **options: method(*x, *self.arguments, **options)

    def log_mass(self, low, high):
        """ln P(low ≤ X ≤ high)."""
        before = np.ceil(low) - 1 if self.is_discrete else low
        below = self.cdf(before)
        return np.log(np.where(below < 0.9, self.cdf(high) - below, self.sf(before) - self.sf(high)))


class _BetaBinomial(type(stats.betabinom)):
    """SciPy's own cdf loops in Python."""

    def _cdf(self, x, n, a, b):
        k = np.arange(np.max(n) + 1)[:, None]
        return np.sum(stats.betabinom.pmf(k, n, a, b) * (k <= x), axis=0)


_betabinom = _BetaBinomial(name="betabinom")


@dataclass(frozen=True)
class Family:
    kind: type
    #: Takes the parameters by name, and returns a SciPy family followed by its arguments.
    scipy: Callable
    parameters: dict[str, Parameter]
    #: Parameters that are never estimated.
    given: dict[str, float] = field(default_factory=dict)
    #: Parameters in which the likelihood has corners, or whose estimate is an end of the support.
    rough: tuple[str, ...] = ()
    #: The parameter that this entry uses in place of the family's first choice.
    alternative: str | None = None

    def __repr__(self):
        return "-".join([self.kind.__name__, *self.parameters, *self.given])

    @property
    def truth(self):
        return {name: parameter.value for name, parameter in self.parameters.items()}

    @property
    def is_discrete(self):
        return self.twin().is_discrete

    @property
    def has_units(self):
        return any(p.power or p.is_log_of_scale for p in self.parameters.values())

    @property
    def has_offset(self):
        return any(p.shifts for p in self.parameters.values())

    def model(self, **slots):
        """The model with these slots. An alternative parameter is left empty by removing its prior."""
        if self.alternative and self.alternative not in slots:
            slots[self.alternative] = lk.Uniform(0, 1)
            return self.kind(**{**self.given, **slots}).without_priors()
        return self.kind(**{**self.given, **slots})

    def dist(self, **values):
        return self.model(**{**self.truth, **values})

    def twin(self, **values):
        return Twin(*self.scipy(**{**self.given, **self.truth, **values}))

    def draw(self, rows, seed=0, **values):
        return self.twin(**values).rvs(size=rows, random_state=np.random.default_rng(seed)).astype(float)

    def estimates(self, fit):
        return {name: fit.params[name] for name in self.parameters}

    def loglik(self, values, lower, upper=None, weights=1.0, window=None):
        """The log-likelihood. Values with a last axis of length 1 are evaluated all at once."""
        with np.errstate(all="ignore"):
            twin = self.twin(**values)
            terms = twin.logpdf(lower)
            if upper is not None:
                low, high = window or (-inf, inf)
                mass = twin.log_mass(np.maximum(lower, low), np.minimum(upper, high))
                terms = np.where(lower == upper, terms, mass)
            if window is not None:
                terms = terms - twin.log_mass(*window)
            total = np.sum(weights * terms, axis=-1)
        return np.where(np.isnan(total), -inf, total)[()]

    def neighbours(self, best):
        """Points around ``best`` along every axis and diagonal."""
        steps = np.array(list(itertools.product([-1e-3, 0, 1e-3], repeat=len(best))))
        return {
            name: p.from_line(p.to_line(best[name]) + steps[:, [i]])
            for i, (name, p) in enumerate(self.parameters.items())
        }

    def maximise(self, objective, names=None):
        """The named parameters' best values near the truth, and the objective there."""
        free = {name: self.parameters[name] for name in names or self.parameters}

        def cost(points):
            values = {name: p.from_line(points[:, [i]]) for i, (name, p) in enumerate(free.items())}
            return np.minimum(-objective(values), 1e12)

        def cost_and_slopes(t):
            steps = 1e-5 * np.eye(len(t))
            costs = cost(np.vstack([t, t + steps, t - steps]))
            return costs[0], (costs[1 : len(t) + 1] - costs[len(t) + 1 :]) / 2e-5

        start, result = np.array([p.to_line(p.value) for p in free.values()]), None
        with np.errstate(all="ignore"):
            if not set(self.rough) & set(free):
                options = {"gtol": 1e-7 * abs(cost(start[None])[0])}
                result = optimize.minimize(cost_and_slopes, start, jac=True, options=options)
            if result is None or not result.success:
                options = {"xatol": 1e-7, "fatol": 1e-7, "maxfev": 2000}
                result = optimize.minimize(
                    lambda t: cost(t[None])[0], start, method="Nelder-Mead", options=options
                )
        assert result.fun < 1e12
        return {name: float(p.from_line(t)) for (name, p), t in zip(free.items(), result.x)}, -result.fun


def covariance(objective, best, steps):
    """The inverse of minus the Hessian at ``best``, by central differences of the sizes in ``steps``."""
    size, h = len(steps), np.array(list(steps.values()))
    moves = np.array(
        [
            a * np.diag(h)[i] + b * np.diag(h)[j]
            for i, j in np.ndindex(size, size)
            for a, b in ((1, 1), (1, -1), (-1, 1), (-1, -1))
        ]
    )
    values = objective({**best, **{name: best[name] + moves[:, [i]] for i, name in enumerate(steps)}})
    return np.linalg.inv(-(values.reshape(size, size, 4) @ [1, -1, -1, 1]) / (4 * np.outer(h, h)))


def _placed(kind, family, **options):
    parameters = {"loc": location(1.5), "scale": positive(2.0, 1)}
    return Family(kind, lambda loc, scale: (family, loc, scale), parameters, **options)


FAMILIES = [
    Family(
        lk.Normal, lambda mu, sigma: (stats.norm, mu, sigma), {"mu": location(1.5), "sigma": positive(2.0, 1)}
    ),
    Family(
        lk.Normal,
        lambda mu, var: (stats.norm, mu, np.sqrt(var)),
        {"mu": location(1.5), "var": positive(3.0, 2)},
        alternative="var",
    ),
    _placed(lk.Laplace, stats.laplace, rough=("loc",)),
    _placed(lk.Cauchy, stats.cauchy),
    _placed(lk.Logistic, stats.logistic),
    _placed(lk.Gumbel, stats.gumbel_r),
    Family(
        lk.StudentT,
        lambda df, loc, scale: (stats.t, df, loc, scale),
        {"df": positive(2.5), "loc": location(1.5), "scale": positive(2.0, 1)},
    ),
    Family(
        lk.GEV,
        lambda loc, scale, xi: (stats.genextreme, -xi, loc, scale),
        {"loc": location(1.5), "scale": positive(2.0, 1), "xi": Parameter(0.2)},
    ),
    Family(
        lk.Uniform,
        lambda low, high: (stats.uniform, low, high - low),
        {"low": location(-1.0), "high": location(3.0)},
        rough=("low", "high"),
    ),
    Family(
        lk.VonMises,
        lambda mu, kappa: (stats.vonmises, kappa, mu),
        {"mu": Parameter(0.5), "kappa": positive(2.0)},
    ),
    Family(lk.Exponential, lambda rate: (stats.expon, 0, 1 / rate), {"rate": positive(0.4, -1)}),
    Family(
        lk.Exponential,
        lambda scale: (stats.expon, 0, scale),
        {"scale": positive(2.5, 1)},
        alternative="scale",
    ),
    Family(
        lk.Gamma,
        lambda shape, rate: (stats.gamma, shape, 0, 1 / rate),
        {"shape": positive(2.5), "rate": positive(0.4, -1)},
    ),
    Family(
        lk.Gamma,
        lambda shape, scale: (stats.gamma, shape, 0, scale),
        {"shape": positive(0.7), "scale": positive(3.0, 1)},
        alternative="scale",
    ),
    Family(
        lk.Gamma,
        lambda shape, mean: (stats.gamma, shape, 0, mean / shape),
        {"shape": positive(6.0), "mean": positive(3.0, 1)},
        alternative="mean",
    ),
    Family(
        lk.InverseGamma,
        lambda shape, scale: (stats.invgamma, shape, 0, scale),
        {"shape": positive(3.5), "scale": positive(2.0, 1)},
    ),
    Family(
        lk.LogNormal,
        lambda mu, sigma: (stats.lognorm, sigma, 0, np.exp(mu)),
        {"mu": Parameter(0.5, is_log_of_scale=True), "sigma": positive(0.8)},
    ),
    Family(
        lk.Weibull,
        lambda shape, scale: (stats.weibull_min, shape, 0, scale),
        {"shape": positive(1.7), "scale": positive(3.0, 1)},
    ),
    Family(lk.Rayleigh, lambda scale: (stats.rayleigh, 0, scale), {"scale": positive(3.0, 1)}),
    Family(
        lk.Pareto,
        lambda shape, scale: (stats.pareto, shape, 0, scale),
        {"shape": positive(3.0), "scale": positive(2.0, 1)},
        rough=("scale",),
    ),
    Family(
        lk.GeneralizedPareto,
        lambda scale, xi: (stats.genpareto, xi, 0, scale),
        {"scale": positive(2.0, 1), "xi": Parameter(0.25)},
    ),
    Family(lk.Beta, lambda a, b: (stats.beta, a, b), {"a": positive(2.0), "b": positive(3.5)}),
    Family(lk.Bernoulli, lambda p: (stats.bernoulli, p), {"p": probability(0.35)}),
    Family(lk.Binomial, lambda n, p: (stats.binom, n, p), {"p": probability(0.35)}, {"n": 20}),
    Family(
        lk.BetaBinomial,
        lambda n, a, b: (_betabinom, n, a, b),
        {"a": positive(2.0), "b": positive(3.5)},
        {"n": 20},
    ),
    Family(lk.Geometric, lambda p: (stats.geom, p), {"p": probability(0.15)}),
    Family(lk.Poisson, lambda rate: (stats.poisson, rate), {"rate": positive(6.5)}),
    Family(
        lk.Poisson,
        lambda rate, exposure: (stats.poisson, rate * exposure),
        {"rate": positive(3.1)},
        {"exposure": 2.5},
    ),
    Family(
        lk.NegativeBinomial,
        lambda mean, size: (stats.nbinom, size, size / (size + mean)),
        {"mean": positive(7.0), "size": positive(2.5)},
    ),
    Family(
        lk.NegativeBinomial,
        lambda mean, size, exposure: (stats.nbinom, size, size / (size + mean * exposure)),
        {"mean": positive(3.0), "size": positive(1.5)},
        {"exposure": 2.5},
    ),
]

PRIMARY = [family for family in FAMILIES if not family.alternative]


def each(families, where=lambda family: True):
    """Runs a test once for each entry, as its argument ``family``."""
    return pytest.mark.parametrize("family", [family for family in families if where(family)], ids=repr)
