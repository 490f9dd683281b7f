"""One-dimensional distributions as priors for the core."""

import math

from .. import _likeliest as core
from ..errors import DataError
from .univariate import PriorTerm, Univariate


def log_mass_within(prior: Univariate, low: float, high: float, name: str) -> float:
    """The log of the prior's mass within a parameter's range, to which it is cut."""
    first, last = prior._prior_ends()
    log_mass = 0.0 if low <= first and last <= high else float(prior._log_mass(low, high))
    if not log_mass > -math.inf:
        raise DataError(
            f"the prior on {name} is {prior!r}, but it has no mass between {low:g} and {high:g}, "
            f"where {name} lies"
        )
    return log_mass


def _anchor(term: PriorTerm, low: float, high: float) -> float:
    """A typical value of the term, strictly within the range."""
    low, high = max(low, term.ends[0]), min(high, term.ends[1])
    source = term.source
    for candidate in (source.mode, source.mean, lambda: source.ppf((source.cdf(low) + source.cdf(high)) / 2)):
        if low < (value := float(candidate())) < high:
            return value
    return min(max(float(source.mode()), low), high)


def compile_prior(prior: Univariate, low: float, high: float, name: str) -> core.Prior:
    key = f"_compiled_prior{low, high}"
    if key not in prior.__dict__:
        terms = list(prior._prior_terms())
        log_mass = log_mass_within(prior, low, high, name)
        parts = [(term.kernel, term.theta, term.log_weight - log_mass, term.ends) for term in terms]
        prior.__dict__[key] = core.Prior(parts, [_anchor(term, low, high) for term in terms])
    compiled: core.Prior = prior.__dict__[key]
    return compiled
