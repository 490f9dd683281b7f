"""Likelihood grids."""

import functools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from .distributions.categorical import Categorical
from .distributions.layout import Entry
from .distributions.mixture import Mixture
from .distributions.model import EMPTY, Model, check_priors, is_free
from .distributions.scalar import Scalar
from .distributions.univariate import Univariate
from .distributions.vector import check_simplex
from .distributions.walk import angles, has_labels
from .engines import streams
from .engines.binding import Bound, bind
from .errors import DataError, NoEstimateError, check_size
from .fitting import checked_model, fit, fittable
from .inputs.arrays import Array, as_numbers, show
from .inputs.chunks import Stream
from .inputs.table import Keys, Observations, Table
from .results.grid import Axis, Grid

#: The likelihood, prior, posterior density and mass, and one array of working space.
_ARRAYS_PER_GRID = 5
#: Automatic axes, by how many there are. Each spans a profile interval of about five standard errors.
_AUTOMATIC_LENGTHS = (401, 121, 41, 17)
_AUTOMATIC_LEVEL = 1 - 1e-6


def grid(
    model: Model,
    x: Any,
    axes: Mapping[str, Any] | None = None,
    *,
    data: Any = None,
    weights: Any = None,
    nan_policy: str = "raise",
) -> Grid:
    """The likelihood at every combination of candidates, in memory that does not grow with cells × rows.

    ``axes`` gives the candidates of each unknown parameter: a vector for a scalar, and one row for each
    candidate of a vector. Left out, they are laid around the fit. The other arguments are those of ``fit``.

    >>> flips = [1] * 7 + [0] * 3
    >>> round(lk.grid(lk.Bernoulli(), flips, {"p": np.linspace(0.001, 0.999, 999)}).mle["p"], 9)
    0.7
    """
    check_priors(getattr(model, "_slots", {}))
    if not (axes is None or isinstance(axes, Mapping)):
        raise DataError(
            f"axes is {show(axes)}, but it must map each unknown parameter's name to its candidates"
        )
    is_automatic, opened = not axes, set[str]()
    if not axes:
        axes, opened = _around_fit(
            checked_model(model),
            x,
            data=data,
            weights=weights,
            nan_policy=nan_policy,
        )
    stream = Stream.of(x, data, weights, nan_policy)
    laid, loglik = (
        _laid(model, axes, Observations(x, data, weights, nan_policy))
        if stream is None
        else _of_stream(model, axes, stream)
    )
    return Grid(
        [axis._replace(is_automatic=is_automatic, is_open=axis.name in opened) for axis in laid], loglik
    )


def _of_stream(model: Model, axes: Mapping[str, Any], stream: Stream) -> tuple[list[Axis], Array]:
    streams.check_by_name(model)
    if has_labels(model):
        model = streams.with_labels(model, streams.survey(stream, model).rows)
    parts = stream.map(functools.partial(_of_chunk, model, axes))
    # Later chunks are read in the first one's order of columns.
    stream.reader.columns, laid, loglik = next(parts)
    for *_, part in parts:
        loglik += part
    return laid, loglik


def _of_chunk(
    model: Model, axes: Mapping[str, Any], _: int, rows: Observations
) -> tuple[Keys | None, list[Axis], Array]:
    laid, loglik = _laid(model, axes, rows)
    table = Table(rows.x, rows.name) if model._event_ndim and not fittable(model)._own_keys() else None
    return table.keys if table and table.has_names else None, laid, loglik


def _laid(model: Model, axes: Mapping[str, Any], rows: Observations) -> tuple[list[Axis], Array]:
    """The checked axes, and the log-likelihood at each cell."""
    # Priors are evaluated along the axes, so the core never sees them.
    if isinstance(model, Scalar):
        bare, bound_rows = bind(_without_priors(model), rows)
        entries = {
            name: Entry(place, "scalar", 1, model._slots[name], name, bare, name)
            for place, name in enumerate(bare._form.domains)
            if is_free(bare._slots.get(name))
        }
        laid = _checked(axes, entries, model)
        return (
            laid,
            bare._compiled_model.grid(
                bound_rows, [(entries[axis.name].offset, axis.values) for axis in laid]
            ),
        )
    adapted = Bound.adapted(fittable(model), rows)[0]
    bound = Bound.of(_without_priors(adapted), rows)
    entries = {name: entry._replace(slot=adapted._slots[name]) for name, entry in bound.layout.free().items()}
    laid = _checked(axes, entries, model)
    places = [
        [
            list(range(copy.offset, copy.offset + copy.size))
            for copy in map(bound.layout.entries.__getitem__, bound.layout.copies(axis.name))
        ]
        for axis in laid
    ]
    return (
        laid,
        bound.compiled.grid(
            bound.data,
            [(own, np.ravel(entries[axis.name].packed(axis.values))) for own, axis in zip(places, laid)],
        ),
    )


def _without_priors(model: Any) -> Any:
    return model.without_priors() if any(isinstance(slot, Model) for slot in model._slots.values()) else model


def _checked(axes: Mapping[str, Any], entries: dict[str, Entry], model: Model) -> list[Axis]:
    if strangers := [name for name in axes if name not in entries]:
        raise DataError(
            f"axes names {strangers[0]!r}, but the unknown parameters of {model!r} are {list(entries)}"
        )
    if missing := [name for name in entries if name not in axes]:
        raise DataError(
            f"{missing[0]} has no axis, but every unknown parameter needs one; to hold it still, "
            "give it a value"
        )
    candidates = {name: as_numbers(values, f"axes[{name!r}]") for name, values in axes.items()}
    check_size(
        "the grid", [len(values) if values.ndim else 1 for values in candidates.values()], _ARRAYS_PER_GRID
    )
    return [
        _axis(name, np.array(values, dtype=float, order="C", ndmin=1), entries[name])
        for name, values in candidates.items()
    ]


def _axis(name: str, values: Array, entry: Entry) -> Axis:
    argument = f"axes[{name!r}]"
    if values.shape[1:] != entry.shape or not len(values):
        raise DataError(
            f"{argument} has shape {values.shape}, but it must hold one or more candidates of shape "
            f"{entry.shape}"
        )
    if entry.leaf is None:
        check_simplex(values, argument)
    else:
        entry.leaf._check_candidates(entry.own_name, values, argument)
    if not isinstance(entry.leaf, Scalar):
        return Axis(name, values, entry.slot, (-math.inf, math.inf))
    domain = entry.leaf._form.domains[entry.own_name]
    is_turn = entry.own_name in angles(entry.leaf) and np.ptp(values) > 0.9 * math.tau
    return Axis(name, values, entry.slot, domain[:2], is_closed=domain.is_end or bool(is_turn))


def _around_fit(model: Model, x: Any, **options: Any) -> tuple[dict[str, Array], set[str]]:
    """A discrete prior's own values, and otherwise a profile interval that holds nearly all the mass. With
    them come the names of the axes beyond which the likelihood does not fall."""
    free = {name: slot for name, slot in model._slots.items() if is_free(slot)}
    if not free:
        raise DataError(f"{model!r} has no unknown parameter to lay a grid over")
    listed = {name: slot for name, slot in free.items() if getattr(slot, "_is_discrete", False)}
    axes = {
        name: slot._numbers()[0]
        if isinstance(slot, Categorical)
        else slot._lattice(slot.ppf(1e-12), slot.isf(1e-12), 0)
        for name, slot in listed.items()
    }
    if len(listed) == len(free):
        return axes, set()
    unlisted = model._with(dict.fromkeys(listed, EMPTY))
    result = fit(unlisted, x, **options)
    if result.logpost == math.inf > result.loglik:
        # A prior with a pole leaves the posterior no profile, so the likelihood's is used.
        result = fit(model.without_priors(), x, **options)
    spanned = [name for name in result.names if name not in listed]
    if len(spanned) > len(_AUTOMATIC_LENGTHS) or any(name not in result.params for name in spanned):
        raise DataError(
            f"axes are laid automatically only for up to {len(_AUTOMATIC_LENGTHS)} scalar parameters; "
            "give them yourself"
        )
    length, opened = _AUTOMATIC_LENGTHS[len(spanned) - 1], set()
    for name, element in zip(result.names, result._uncertainty.elements):
        if name not in listed:
            low, high = result.interval(name, _AUTOMATIC_LEVEL)
            if high == math.inf or _allows_infinity(unlisted, name, x, options):
                opened.add(name)
            reach = _reach(model, name, x, options) if len(spanned) <= 2 else ()
            axes[name] = _span(result, name, (low, high), element.ends, length, reach)
    return {name: axes[name] for name in (free if free.keys() == axes.keys() else axes)}, opened


def _allows_infinity(model: Model, name: str, x: Any, options: dict[str, Any]) -> bool:
    """Whether only its prior holds a parameter such as ``df`` back from infinity."""
    prior, domain = model._slots.get(name), model._domains().get(name)
    if not (isinstance(prior, Univariate) and domain and domain.contains(math.inf)):
        return False
    try:
        high = fit(model._with({name: EMPTY}), x, **options).interval(name, _AUTOMATIC_LEVEL)[1]
    except NoEstimateError:
        return False
    return bool(high == math.inf == prior._prior_ends()[1])


def _reach(model: Model, name: str, x: Any, options: dict[str, Any]) -> tuple[float, ...]:
    """Where the likelihood lies, if a heavy-tailed prior could leave mass there far from its own narrow
    peak."""
    prior = model._slots.get(name)
    if not (
        (isinstance(prior, Univariate) and np.isfinite(prior._tail_orders()).any())
        or isinstance(prior, Mixture)
    ):
        return ()
    try:
        ends = fit(model._with({name: EMPTY}), x, **options).interval(name, _AUTOMATIC_LEVEL)
    except NoEstimateError:
        return ()
    return tuple(end for end in np.clip(ends, *prior._prior_ends()) if math.isfinite(end))


def _span(
    result: Any,
    name: str,
    interval: tuple[float, float],
    ends: tuple[float, float],
    length: int,
    reach: tuple[float, ...],
) -> Array:
    """Candidates that crowd about the estimate if the interval is much wider than its core."""
    (low, high), (near_low, near_high) = interval, result.interval(name, 0.68)
    if high == math.inf and low > 0:
        return np.geomspace(low, 1e3 * max(near_low, 1), length)
    if not (math.isfinite(low) and math.isfinite(high)):
        raise DataError(f"the data leave {name} unbounded, so no axis can be laid for it; give one yourself")
    low, high = min((low, *reach)), max((high, *reach))
    centre, core = near_low / 2 + near_high / 2, near_high - near_low
    if not core > 0:
        raise DataError(
            f"the data fix {name} at {centre} to within rounding, so no axis can be laid for it; "
            "give one yourself"
        )
    steps = np.linspace(np.arcsinh((low - centre) / core), np.arcsinh((high - centre) / core), length)
    values = np.clip(centre + core * np.sinh(steps), low, high)
    # An end of the range may be no valid candidate, so its cell is represented from just inside.
    for end, inner in ((0, 1), (-1, -2)):
        values[end] += (
            (values[inner] - values[end])
            / 4
            * np.isclose(values[end], ends[end], rtol=1e-12, atol=1e-12 * core)
        )
        # Past an end of the support the rows are impossible. A close neighbour keeps the cell short.
        if name in result._support_ends() and (low, high)[end] == result.params[name]:
            values[inner] += 0.99 * (values[end] - values[inner])
    return np.asarray(values)
