"""The Kullback-Leibler divergence."""

from typing import Any

import numpy as np

from ..distributions.categorical import Categorical
from ..distributions.independent import Independent
from ..distributions.leaf import Leaf
from ..distributions.model import Model
from ..distributions.stack import Stack
from ..engines.options import checked_seed
from ..errors import DataError
from ..inputs.arrays import Floats, show, whole_number
from .closed_forms import closed_form
from .measures import measures
from .quadrature import by_quadrature
from .sample import components, own_keys
from .simulation import drawn_columns, generator


def _shape(dist: Any) -> tuple[int, ...]:
    shape: tuple[int, ...] = (
        dist.shape if isinstance(dist, Stack) else () if dist._event_ndim else dist._shape
    )
    return shape


def _member(dist: Any, shape: tuple[int, ...], index: tuple[int, ...]) -> Any:
    """One distribution of an array of them; ``None`` if it has no parameters."""
    if not _shape(dist):
        return dist
    own = tuple(int(np.broadcast_to(axis, shape)[index]) for axis in np.indices(_shape(dist), sparse=True))
    if isinstance(dist, Stack):
        return None if any(np.isnan(value[own]).any() for value in dist._values.values()) else dist[own]
    values = {name: np.broadcast_to(value, dist._shape)[own] for name, value in dist.params.items()}
    return None if np.isnan(list(values.values())).any() else dist._with(values)


def _are_numbers(labels: Any) -> bool:
    return all(isinstance(label, int | float) for label in labels)


def _of_labels(p: Any, q: Any) -> float:
    """For a q that has labels, which need not be numbers."""
    first, labels = components(p)[0], list(components(q)[0].labels)
    if isinstance(first, Categorical):
        labels = list(first._labels)
    elif not (p._is_discrete and _are_numbers(labels) and p._ends()[1] <= max(labels)):
        return np.inf
    own, other = p.logpdf(labels), q.logpdf(labels)
    is_covered = np.exp(own).sum() > 1 - 1e-12
    return float(np.sum(np.exp(own) * (own - other), where=own > -np.inf)) if is_covered else np.inf


def _by_sampling(p: Any, q: Any, count: int, rng: np.random.Generator) -> float:
    names = [own_keys(each) or getattr(each, "_column_names", None) for each in (p, q)]
    keys = names[0] or names[1] or tuple(range(p._width()))
    if names[0] and names[1] and set(names[0]) != set(names[1]):
        raise DataError(
            f"p has the columns {names[0]} and q has {names[1]}, but they must have the same ones"
        )
    if measures(p, keys) != measures(q, keys):
        return np.inf
    total, step = 0.0, max(2**20 // len(keys), 1)
    for done in range(0, count, step):
        x = drawn_columns(p, p.sample(min(step, count - done), rng), keys)
        total += float(np.sum(p.logpdf(x) - q.logpdf(x)))
    return total / count


def _divergence(p: Any, q: Any, count: int, rng: np.random.Generator) -> Any:
    try:
        shape = np.broadcast_shapes(_shape(p), _shape(q))
    except ValueError:
        raise DataError(
            f"p has shape {_shape(p)} and q has shape {_shape(q)}, but they must broadcast"
        ) from None
    forms = [each.model if isinstance(each, Stack) else each for each in (p, q)]
    is_stacked = isinstance(p, Stack) or isinstance(q, Stack)
    if not is_stacked and (p._width() != q._width() or (p._event_ndim == 2) != (q._event_ndim == 2)):
        raise DataError(
            f"p is {show(p)} and q is {show(q)}, but they must be over the same number of columns"
        )
    if (found := closed_form(p, q)) is not None:
        return found
    has_labels = isinstance(components(forms[1])[0], Categorical)
    if is_stacked or (shape and has_labels):
        pairs = ([_member(each, shape, index) for each in (p, q)] for index in np.ndindex(shape))
        values = [np.nan if a is None or b is None else _divergence(a, b, count, rng) for a, b in pairs]
        return np.reshape(values, shape)
    if (
        isinstance(p, Independent)
        and isinstance(q, Independent)
        and p._by_column().keys() == q._by_column().keys()
    ):
        return sum(_divergence(part, q._by_column()[key], count, rng) for key, part in p._by_column().items())
    if has_labels:
        return _of_labels(p, q)
    if p._event_ndim or q._event_ndim:
        if not (p._event_ndim and q._event_ndim):
            raise DataError(f"p is {show(p)} and q is {show(q)}, but both or neither must be vector families")
        return _by_sampling(p, q, count, rng)
    first = components(p)[0]
    if isinstance(first, Categorical) and not _are_numbers(first._labels):
        return np.full(shape, np.inf)
    return by_quadrature(p, q)


def kl_divergence(p: Model, q: Model, *, n_samples: int = 2**18, rng: Any = 0) -> Floats:
    """E ln(p / q) under ``p``, in nats: what is lost by using ``q`` where ``p`` is true.

    It is infinite if ``p`` has mass where ``q`` has none, or tails too heavy for ``q``. Array parameters
    broadcast. In one dimension it is a closed form, a sum or a quadrature. For vectors with no closed form,
    such as mixtures, it is the mean over ``n_samples`` draws made with ``rng``.

    >>> print(lk.kl_divergence(lk.Normal(1, 1), lk.Normal(0, 1)))
    0.5
    >>> lk.kl_divergence(lk.StudentT([2, 5], 0, 1), lk.Normal(0, 1)).round(4)
    array([   inf, 0.1248])
    """
    for name, dist in (("p", p), ("q", q)):
        if not isinstance(dist, Model):
            raise DataError(f"{name} is {show(dist)}, but it must be a distribution, such as a fit's .dist")
        if not isinstance(dist, Stack):
            dist._check_known()
    count, seed = whole_number(n_samples, "n_samples", 1), checked_seed(rng)
    # The general checks and the generator cost several times as much as a closed form.
    is_alike = (
        isinstance(p, Leaf) and isinstance(q, Leaf) and (_shape(p), p._width()) == (_shape(q), q._width())
    )
    if is_alike and (found := closed_form(p, q)) is not None:
        return found[()]
    with np.errstate(all="ignore"):
        return np.maximum(np.asarray(_divergence(p, q, count, generator(seed)), float), 0)[()]
