"""Fits of chunks. A survey takes a sample to start from, and then each pass answers one question of the
solver."""

import functools
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from ..distributions.custom import Callbacks
from ..distributions.independent import Independent
from ..distributions.linear import Linear, has_linear
from ..distributions.model import Model, is_free
from ..distributions.real import Laplace
from ..distributions.scalar import Scalar
from ..distributions.walk import (
    families,
    holds_mixture,
    mapped,
    slots_by_row,
    with_named_knowns,
    with_open_total,
)
from ..errors import DataError
from ..inputs.chunks import Stream, changed
from ..inputs.labels import ordered
from ..inputs.table import Keys, Observations
from .binding import Bound
from .jobs import ClassesJob as ClassesJob
from .jobs import Job
from .linear import BoundLinear
from .reservoir import Reservoir
from .sampling import Chunk, Form, Sampled, sample


def _linears(model: Model) -> dict[str, Linear]:
    return {name: slot for name, slot in model._slots.items() if type(slot) is Linear}


def check_by_name(model: Model) -> None:
    for family in families(model):
        offsets = {f"{name}'s offset": slot.offset for name, slot in _linears(family).items()}
        for name, slot in {**slots_by_row(family), **offsets}.items():
            if isinstance(slot, np.ndarray):
                raise DataError(
                    f"{name} is an array, but with chunks a value for each row must name a column of data"
                )


def check_streamable(model: Model, has_extremes: bool = True) -> None:
    """Refuse what a pass over the chunks cannot give. ``has_extremes`` is whether the extremes of all
    the rows together are those that bound the family."""
    check_by_name(model)
    if holds_mixture(model):
        raise DataError(f"{model!r} holds a Mixture, so with chunks, fit each column on its own")
    is_alone = isinstance(model, Scalar) and not has_linear(model) and has_extremes

    for family in families(model):
        if not isinstance(family, Scalar):
            continue
        base = getattr(family, "model", family)
        if isinstance(base, Callbacks):
            raise DataError(f"only built-in families are fitted to chunks, and {family!r} is not one")
        for name, slot in family._slots.items():
            is_end = family._form.domains[name].is_end and not (is_alone and base is family)
            if (is_free(slot) or type(slot) is Linear) and (
                is_end or (isinstance(base, Laplace) and name == "loc")
            ):
                raise DataError(
                    f"the {name} of {family!r} needs order statistics, which passes over chunks cannot "
                    "give; fit it in memory"
                )


class Survey(NamedTuple):
    rows: Observations
    #: The model with the columns and the levels of its Linear slots.
    model: Any
    names: Keys | None
    #: Each chunk's digest and checksum, unless they need a pass of their own.
    digests: list[tuple[Any, int]] | None


def _check_alike(first: Sampled, other: Sampled) -> None:
    pairs = [(first.form.keys, other.form.keys)] + [
        (own.columns or (), theirs.columns or ())
        for own, theirs in zip(_linears(first.model).values(), _linears(other.model).values())
    ]
    for own, theirs in pairs:
        if set(own) != set(theirs):
            raise DataError(f"one chunk has the columns {list(own)}, but another has {list(theirs)}")


def _with_levels(model: Model, labels: set[Any]) -> Any:
    levels: dict[Hashable, list[Hashable]] = {}
    for _, key, label in (found for found in labels if found[0] == "data"):
        levels.setdefault(key, []).append(label)

    def fill(slot: Linear) -> Linear:
        found = {key: ordered(levels[key]) for key in slot.columns or () if key in levels}
        return slot._twin(levels={**found, **slot.levels})

    return model._with({name: fill(slot) for name, slot in _linears(model).items()}) if levels else model


def survey(stream: Stream, model: Model) -> Survey:
    """The first pass."""
    store, class_weights = Reservoir(), Counter[Hashable]()
    task = functools.partial(sample, model, Reservoir() if stream.partitions else store, stream.partitions)
    digests: list[Any] = []
    first: Sampled | None = None
    for sampled in stream.map(task):
        first = first or sampled
        _check_alike(first, sampled)
        if sampled.form.is_censored:
            check_streamable(model, has_extremes=False)
        store.add(sampled.piece, sampled.extra, sampled.labels, sampled.columns)
        class_weights.update(sampled.class_weights)
        # A digest follows its own chunk's order of columns.
        is_in_order = (sampled.form.keys, sampled.model) == (first.form.keys, first.model)
        digests.append(sampled.digest if is_in_order else None)
    assert first is not None
    form: Form = first.form
    stream.class_weights = dict(class_weights)
    rows = store.rows(stream.reader.nan_policy).renamed(form.name)
    rows.named = form.named
    return Survey(
        rows,
        _with_levels(first.model, store.labels),
        form.keys if form.has_names else None,
        None if None in digests else digests,
    )


def parts_of(model: Independent, rows: Observations) -> Mapping[Hashable, Model]:
    return (
        dict.fromkeys(Chunk(model, rows).keys, model.parts) if isinstance(model.parts, Model) else model.parts
    )


def constant_parts(model: Independent, rows: Observations) -> dict[Hashable, Model]:
    """The families whose column has one exact value in the sample ``rows``, which may put them on an edge."""
    chunk = Chunk(model, rows)

    def is_constant(key: Hashable) -> bool:
        x, *upper = chunk.x.numbers(key)
        return not upper and np.fmin.reduce(x) == np.fmax.reduce(x)

    return {
        key: part
        for key, part in parts_of(model, rows).items()
        if key in chunk.keys and isinstance(part, Scalar) and is_constant(key)
    }


def start_within(start: Model | None, block: Independent) -> Model | None:
    """The part of a start that is for a block's columns."""
    if not isinstance(start, Independent) or isinstance(start.parts, Model):
        return start
    own = {key: part for key, part in start.parts.items() if key in block._by_column()}
    return Independent(own) if own else start


def _weight(model: Model, _: int, rows: Observations) -> float:
    chunk = Chunk(model, rows)
    return float(chunk.count if chunk.weights is None else chunk.weights.sum(dtype=float))


def total_weight(model: Model, stream: Stream) -> float:
    """One pass: the weight of the rows with a cell that is not missing."""
    return sum(stream.map(functools.partial(_weight, model)))


def attached(
    stream: Stream, job: Job, rows: Observations, digests: list[tuple[Any, int]] | None = None
) -> Observations:
    """The sample ``rows``, standing for all the chunks."""
    parts, checksums = zip(*(digests or stream.map(job.digest)))

    def ask(question: bytes) -> Iterator[bytes]:
        gap = sum(checksums)
        for answer, checksum in stream.map(functools.partial(job.answer, question)):
            gap -= checksum
            yield answer
        if gap % 2**64:
            raise changed("other values")

    if has_linear(job.model):
        weights, counts, lows, highs = zip(*parts)
        return rows.standing_for(((sum(weights), sum(counts), min(lows), max(highs)), ask))
    return rows.standing_for((functools.reduce(job.bound(rows)[0].merge, parts), ask))


def with_labels(model: Any, rows: Observations) -> Any:
    """The model with the labels of a sample, but none of its values by row."""
    if isinstance(model, Scalar):
        return model
    return model._labelled_like(
        BoundLinear(model, rows).model if has_linear(model) else Bound.adapted(model, rows)[0]
    )


def with_open_columns(model: Any, given: Model, rows: Observations) -> Any:
    """A regression whose columns are left open where they were, if a matrix holds them. No predictor among
    those may be the response, which one chunk could not show."""
    linears = _linears(model)
    opened = {
        name: linears[name]._twin(columns=None)
        for name, own in _linears(given).items()
        if own.columns is None
    }
    if not opened or rows.table is None:
        return model
    BoundLinear(model._with(opened), rows)
    return model if rows.table.has_names else model._with(opened)


def without_sample(fitted: Any, given: Model) -> Any:
    """A fit's model with the names of its columns back in place of the sample's values."""
    return mapped(
        with_named_knowns(fitted, given),
        lambda family: with_open_total(family) if np.ndim(family._slots.get("n")) else family,
    )
