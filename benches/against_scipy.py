"""Checks on random samples that no fit is below a regular optimum that SciPy's ``fit`` finds.

python benches/against_scipy.py [samples] [seed]
"""

import collections
import sys
import warnings

import numpy as np
from scipy import stats

import likeliest as lk

FROM_ZERO = {"floc": 0}
#: A model, SciPy's family, the range of each of its shapes, and what SciPy must hold fixed.
CASES = [
    (lk.Normal(), stats.norm, [], {}),
    (lk.Laplace(), stats.laplace, [], {}),
    (lk.Cauchy(), stats.cauchy, [], {}),
    (lk.Logistic(), stats.logistic, [], {}),
    (lk.Gumbel(), stats.gumbel_r, [], {}),
    (lk.Uniform(), stats.uniform, [], {}),
    (lk.StudentT(), stats.t, [(0.5, 50)], {}),
    (lk.GEV(), stats.genextreme, [(-1, 0.6)], {}),
    (lk.VonMises(), stats.vonmises, [(0.05, 1000)], {"fscale": 1}),
    (lk.Exponential(), stats.expon, [], FROM_ZERO),
    (lk.Gamma(), stats.gamma, [(0.05, 1000)], FROM_ZERO),
    (lk.InverseGamma(), stats.invgamma, [(0.3, 100)], FROM_ZERO),
    (lk.LogNormal(), stats.lognorm, [(0.01, 5)], FROM_ZERO),
    (lk.Weibull(), stats.weibull_min, [(0.2, 50)], FROM_ZERO),
    (lk.Rayleigh(), stats.rayleigh, [], FROM_ZERO),
    (lk.Pareto(), stats.pareto, [(0.3, 30)], FROM_ZERO),
    (lk.GeneralizedPareto(), stats.genpareto, [(-0.6, 1.5)], FROM_ZERO),
    (lk.Beta(), stats.beta, [(0.4, 200), (0.4, 200)], {"floc": 0, "fscale": 1}),
]


def is_degenerate(peer, found, x):
    """Whether SciPy's answer is on a spike, or where the likelihood has no upper limit."""
    if peer is stats.genextreme:
        end = found[1] + found[2] / found[0]
        return found[0] >= 1 or np.abs(x - end).min() < 1e-6 * found[2]
    if peer is stats.genpareto:
        return found[0] <= -1
    return peer in (stats.t, stats.cauchy) and found[-1] < 1e-3 * np.diff(np.unique(x)).min()


def polished(peer, found, x, fixed):
    """Where SciPy's search ends if it is restarted in the units of its own answer."""
    with warnings.catch_warnings(action="ignore"):
        for _ in range(0 if fixed else 10):
            *shapes, loc, scale = found
            *shapes, shift, factor = peer.fit((x - loc) / scale, *shapes, loc=0, scale=1)
            found = (*shapes, loc + scale * shift, scale * factor)
    return found


def outcome(model, peer, ranges, fixed, rng):
    shapes = [np.exp(rng.uniform(*np.log(ends))) if ends[0] > 0 else rng.uniform(*ends) for ends in ranges]
    scale = 1 if "fscale" in fixed else 10 ** rng.uniform(-9, 9)
    loc = 0 if "floc" in fixed else scale * rng.choice([0, 3, -1000])
    x = peer.rvs(*shapes, loc, scale, size=rng.choice([8, 15, 40, 200, 1000]), random_state=rng)
    # Half of SciPy's fits get the truth as their start.
    start = {"loc": loc, "scale": scale} if rng.random() < 0.5 else {}
    try:
        with warnings.catch_warnings(action="ignore"):
            found = peer.fit(x, *(shapes if start else []), **start, **fixed)
            theirs = peer.logpdf(x, *found).sum()
    except RuntimeError, ValueError:
        return "SciPy failed"
    if not np.isfinite(theirs):
        return "SciPy failed"
    if is_degenerate(peer, found, x):
        return "SciPy degenerate"
    try:
        gain = lk.fit(model, x).loglik - theirs
    except lk.Error:
        gain = -np.inf
    if gain >= -1e-7 * max(abs(theirs), 1):
        return "higher by over 0.001" if gain > 1e-3 else "equal"
    if is_degenerate(peer, polished(peer, found, x, fixed), x):
        return "SciPy stopped on its way to a spike"
    print(f"{model} is {-gain:.3g} below {np.array(found).tolist()} on {x[:15].tolist()} (n = {len(x)})")
    return "LOWER"


def main(samples=3600, seed=0):
    counts = collections.Counter(
        outcome(*CASES[i % len(CASES)], np.random.default_rng([seed, i])) for i in range(samples)
    )
    print(dict(counts))
    return counts["LOWER"] > 0


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
