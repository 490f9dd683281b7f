"""A likelihood on a grid, and the posterior that it implies."""

import functools
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..distributions.categorical import Categorical
from ..distributions.model import Model, Slot
from ..distributions.priors import log_mass_within
from ..distributions.univariate import Univariate
from ..errors import DataError, NoEstimateError
from ..inputs.arrays import Array, require
from ..logspace import logsumexp, softmax
from . import services
from .inference import check_level
from .text import Report, Reported, grid_report

# Public methods quote these names, since `inspect.signature` would look them up.
if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LARGEST = float(np.finfo(float).max)
#: The share of a moment that an automatic axis may still be gaining at its end, for each factor of e.
_MOST_AT_END = 0.05


def _gaps(points: Array) -> tuple[Array, Array]:
    """Each gap between neighbours as a finite length and a multiple of it, which is 2 where it overflows."""
    with np.errstate(over="ignore"):
        gaps = np.diff(points)
    return np.where(np.isinf(gaps), np.diff(points / 2), gaps), 1.0 + np.isinf(gaps)


class Axis(NamedTuple):
    """One parameter's candidates."""

    name: str
    values: Array
    slot: Slot
    ends: tuple[float, float]
    #: Whether the axis was laid around the fit, so that its ends are no bounds.
    is_automatic: bool = False
    #: Whether the likelihood levels off at the last candidate, whose cell then reaches to infinity.
    is_open: bool = False
    #: Whether a peak on an end is to be expected: for an end of the support, or a whole turn of an angle.
    is_closed: bool = False

    @property
    def has_widths(self) -> bool:
        return (
            self.values.ndim == 1
            and self.values.min() < self.values.max()
            and not (isinstance(self.slot, Univariate) and self.slot._is_discrete)
        )

    def log_prior(self) -> Array:
        prior = self.slot
        if not isinstance(prior, Model):
            return np.zeros(len(self.values))
        if self.values.ndim > 1:
            return np.asarray(np.reshape(prior.logpdf(self.values), (len(self.values), -1)).sum(axis=1))
        assert isinstance(prior, Univariate)
        candidates = self.values
        if isinstance(prior, Categorical):
            # An axis that was computed, or stored as float32, may miss its labels by rounding.
            labels = prior._numbers()[0]
            nearest = labels[np.searchsorted(labels[1:] / 2 + labels[:-1] / 2, candidates)]
            candidates = np.where(np.isclose(candidates, nearest, rtol=2e-7, atol=0), nearest, candidates)
        return np.asarray(prior.logpdf(candidates) - log_mass_within(prior, *self.ends, self.name))

    def bounds(self) -> tuple[float, float]:
        """The parameter's range, within its prior's."""
        first, last = self.slot._prior_ends() if isinstance(self.slot, Univariate) else self.ends
        return max(self.ends[0], first), min(self.ends[1], last)

    def edges(self) -> tuple[Array, Array]:
        """The candidates' order, and the edges of their cells: halfway to each neighbour, and within the
        range."""
        require(
            np.isfinite(self.values),
            self.values,
            f"axes[{self.name!r}]",
            "a cell needs a finite width to have a posterior mass",
        )
        order = np.argsort(self.values)
        points, (low, high) = self.values[order], self.bounds()
        gaps, multiples = _gaps(points)
        halves = gaps * (multiples / 2)
        with np.errstate(over="ignore"):
            edges = np.r_[points[0] - halves[0], points[:-1] + halves, points[-1] + halves[-1]]
        return order, np.clip(edges, max(low, -_LARGEST), min(high, _LARGEST))

    def cuts_off(self, mass: Array) -> bool:
        """Whether the density at an end is high, and would hold a real share if it went on past that."""
        if self.is_automatic or self.is_closed or not self.has_widths:
            return False
        order, edges = self.edges()
        with np.errstate(all="ignore"):
            density = mass[order] / np.diff(edges)
            room = np.minimum(np.abs(self.bounds() - edges[[0, -1]]), np.ptp(edges))
            return bool(
                np.any((density[[0, -1]] > np.nanmax(density) / 4) & (density[[0, -1]] * room > 0.025))
            )

    def tail(self) -> tuple[Univariate, float]:
        """An open axis's prior, and its probability of the last cell."""
        if not isinstance(self.slot, Univariate):
            raise NoEstimateError(
                f"the data allow {self.name} to grow without end, so under a flat prior the posterior is "
                f"improper; give {self.name} a prior, or an axis of your own to bound it"
            )
        return self.slot, float(self.slot.sf(self.edges()[1][-2]))

    def mean(self, mass: Array) -> Any:
        values = self.values
        if self.is_open and mass[-1]:
            prior, share = self.tail()
            values = np.r_[values[:-1], prior.tail_mean(share, side="upper")]
        mean = np.tensordot(mass, values, 1)
        return mean if mean.ndim else float(mean)

    def quantiles(self, mass: Array, shares: Array) -> Array:
        """A cell's mass is spread evenly over it; in an open cell, as the prior spreads it."""
        if not self.has_widths:
            return np.asarray(np.quantile(self.values, shares, axis=0, weights=mass, method="inverted_cdf"))
        order, edges = self.edges()
        places = np.interp(shares, np.r_[0, np.cumsum(mass[order])], np.arange(len(edges)))
        cells = np.minimum(places.astype(int), len(mass) - 1)
        ends = (cells + 1 - places) * edges[cells] + (places - cells) * edges[cells + 1]
        if self.is_open and mass[-1]:
            prior, share = self.tail()
            beyond = prior.isf(share * np.minimum((1 - shares) / mass[-1], 1))
            ends = np.where(1 - shares < mass[-1], beyond, ends)
        return np.asarray(ends)

    def log_masses(self) -> Array:
        """Each cell's prior mass: its density times its width, or from the cdf if the density has a pole."""
        masses = self.log_prior()
        if self.has_widths:
            order, edges = self.edges()
            if isinstance(self.slot, Univariate) and np.inf in self.slot.logpdf(edges[[0, -1]]):
                masses[order] = self.slot._log_mass(edges[:-1], edges[1:]) - log_mass_within(
                    self.slot, *self.ends, self.name
                )
            else:
                with np.errstate(divide="ignore"):
                    masses[order] += np.log(_gaps(edges)).sum(axis=0)
        if self.is_open:
            prior, share = self.tail()
            with np.errstate(divide="ignore"):
                masses[-1] = np.log(share) - log_mass_within(prior, *self.ends, self.name)
        return masses


class Grid(Reported):
    """What ``lk.grid`` returns. Its arrays have one axis for each parameter, in the order of ``axes``.

    >>> g = lk.grid(lk.Bernoulli(), [1, 1, 0], {"p": [0.25, 0.5, 0.75]})
    >>> g.mle, g.posterior.round(2)
    ({'p': 0.75}, array([0.15, 0.4 , 0.45]))
    """

    def __init__(self, axes: list[Axis], loglik: Array) -> None:
        self._axes = axes
        #: The log-likelihood of each cell.
        self.loglik = loglik

    @property
    def axes(self) -> dict[str, Array]:
        """Each parameter's candidates."""
        return {axis.name: axis.values for axis in self._axes}

    def _spread(self, terms: list[Array]) -> Array:
        return np.asarray(functools.reduce(np.add.outer, terms))

    @functools.cached_property
    def logprior(self) -> Array:
        """The log-prior of each cell; zero along an axis that has none."""
        with np.errstate(invalid="ignore"):
            return self._spread([axis.log_prior() for axis in self._axes])

    @functools.cached_property
    def logpost(self) -> Array:
        """``loglik + logprior``. An impossible cell stays impossible under an infinite prior."""
        with np.errstate(invalid="ignore"):
            return np.asarray(np.fmax(self.loglik + self.logprior, -np.inf))

    def _best(self, scores: Array) -> dict[str, Any]:
        cell = np.unravel_index(np.argmax(scores), scores.shape)
        if scores[cell] == -np.inf:
            raise NoEstimateError("every cell of the grid is impossible; widen or move the axes")
        return {
            axis.name: axis.values[i] if axis.values.ndim > 1 else float(axis.values[i])
            for axis, i in zip(self._axes, cell)
        }

    @property
    def mle(self) -> dict[str, Any]:
        """The candidates with the highest likelihood."""
        return self._best(self.loglik)

    @property
    def map(self) -> dict[str, Any]:
        """The candidates with the highest posterior density."""
        return self._best(self.logpost)

    def _log_mass(self) -> Array:
        with np.errstate(invalid="ignore"):
            masses = np.asarray(
                np.fmax(self.loglik + self._spread([axis.log_masses() for axis in self._axes]), -np.inf)
            )
        best = self._best(masses)
        if masses.max() == np.inf:
            raise NoEstimateError(
                f"the posterior density is infinite at {best}, so that cell has no mass; "
                "move the axis off that point"
            )
        return masses

    @functools.cached_property
    def posterior(self) -> Array:
        """Each cell's share of the posterior mass. Cell widths count, and an axis with no prior has a flat
        one."""
        posterior = np.asarray(softmax(self._log_mass()))
        self._check_tails(posterior, 0)
        return posterior

    def _check_tails(self, posterior: Array, power: int) -> None:
        """Refuse the mass (``power`` 0) or the mean (1) if it depends on where an automatic axis ends."""
        for position, axis in enumerate(self._axes):
            if not (axis.is_automatic and axis.has_widths):
                continue
            others = tuple(i for i in range(len(self._axes)) if i != position)
            mass, heights = posterior.sum(axis=others), self.logpost.max(axis=others)
            edges = axis.edges()[1]
            distances = np.abs(axis.values / 2 - axis.quantiles(mass, np.array([0.5])) / 2)
            moments, widths = mass * distances**power, np.diff(edges / 2)
            for end, bound in zip((0, -1), axis.bounds()):
                # Where the density is still high, the axis ends at a wall.
                is_tail = (
                    edges[end] != bound and heights[end] < heights.max() - 8 and not (end and axis.is_open)
                )
                if is_tail and moments[end] / moments.sum() * distances[end] > _MOST_AT_END * widths[end]:
                    raise NoEstimateError(
                        f"the posterior of {axis.name} has so heavy a tail that it "
                        f"{'may have no mean' if power else 'may be improper'}; give {axis.name} a prior "
                        "with a lighter one, or an axis of your own to bound it"
                    )

    @property
    def log_evidence(self) -> float:
        """The log of the marginal likelihood."""
        for axis in self._axes:
            if not isinstance(axis.slot, Model):
                raise DataError(f"the evidence needs a prior on every axis, but {axis.name} has none")
        # Candidates without widths share out their prior among themselves, unless it is already a mass.
        listed = [
            axis
            for axis in self._axes
            if not axis.has_widths and not (isinstance(axis.slot, Univariate) and axis.slot._is_discrete)
        ]
        return float(logsumexp(self._log_mass()) - sum(logsumexp(axis.log_prior()) for axis in listed))

    def _position(self, name: str) -> int:
        if name not in self.axes:
            raise DataError(f"{name!r} has no axis; the axes are {list(self.axes)}")
        return list(self.axes).index(name)

    def marginal(self, name: str) -> Array:
        """The posterior mass of each of one parameter's candidates."""
        position = self._position(name)
        return np.asarray(self.posterior.sum(axis=tuple(i for i in range(len(self._axes)) if i != position)))

    @property
    def mean(self) -> dict[str, Any]:
        """The posterior mean of each parameter."""
        self._check_tails(self.posterior, 1)
        return {axis.name: axis.mean(self.marginal(axis.name)) for axis in self._axes}

    def interval(self, name: str, level: float = 0.95) -> tuple[Any, Any]:
        """The central credible interval; entry by entry for a vector."""
        axis, mass = self._axes[self._position(name)], self.marginal(name)
        ends = axis.quantiles(mass, np.array([(1 - check_level(level)) / 2, (1 + level) / 2]))
        low, high = ends if ends.ndim > 1 else ends.tolist()
        return low, high

    def plot(self, ax: "Axes | None" = None, *, of: Any = None) -> "Axes":  # noqa: UP037
        """Draw one parameter's prior, likelihood and posterior, or the contours of the posterior of two.

        ``of`` names one or two parameters; by default the first two. The others are summed out.

        >>> lk.grid(lk.Normal(), [2, 4, 4, 5, 10]).plot().get_ylabel()
        'sigma'
        """
        return services.provider.plot_grid(self, ax, of)

    def _report(self) -> Report:
        return grid_report(self)

    def __repr__(self) -> str:
        return f"<Grid over {' × '.join(f'{axis.name} ({len(axis.values)})' for axis in self._axes)}>"
