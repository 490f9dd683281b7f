"""Fits of chunks. A survey takes a sample to start from, and then each pass answers one question of the
solver."""

import functools
from collections import Counter
from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ..distributions.categorical import Categorical
from ..distributions.custom import Callbacks
from ..distributions.design import Design
from ..distributions.independent import Independent
from ..distributions.linear import Linear, has_linear
from ..distributions.mixture import Mixture
from ..distributions.model import Model, is_free
from ..distributions.real import Laplace
from ..distributions.scalar import Scalar
from ..errors import DataError, NoRowsError
from ..inputs.arrays import Array, require
from ..inputs.censored import Censored
from ..inputs.chunks import Stream
from ..inputs.grouping import objects
from ..inputs.labels import ordered
from ..inputs.table import Keys, Observations, Table
from . import classes, reservoir
from .binding import Bound, bind
from .grouped import families, mapped, slots_by_row
from .linear import BoundLinear
from .reservoir import Piece, Reservoir


def check_by_name(model: Model) -> None:
    for family in families(model):
        offsets = {
            f"{name}'s offset": slot.offset for name, slot in family._slots.items() if type(slot) is Linear
        }
        for name, slot in {**slots_by_row(family), **offsets}.items():
            if isinstance(slot, np.ndarray):
                raise DataError(
                    f"{name} is an array, but with chunks a value for each row must name a column of data"
                )


def has_labels(model: Model) -> bool:
    return any(name.endswith("probs") for name in model._slots)


def check_streamable(model: Model, is_censored: bool = False) -> None:
    """Refuse what a pass over the chunks cannot give."""
    check_by_name(model)
    is_alone = isinstance(model, Scalar) and not has_linear(model) and not is_censored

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


def _label_keys(model: Model, keys: Keys) -> Keys:
    """The columns of x that a Categorical models."""
    if isinstance(model, Mixture):
        return tuple({key: None for part in model.components for key in _label_keys(part, keys)})
    if not isinstance(model, Independent):
        return keys if isinstance(model, Categorical) else ()
    if isinstance(model.parts, Model):
        return _label_keys(model.parts, keys)
    return tuple(key for part, own, _ in model._factors(keys) for key in _label_keys(part, own))


def _checksum(arrays: list[Any]) -> Array:
    """The rows, and the sum of the cells' bits, which depends on neither their order nor the chunks."""
    bits = [array.view(f"u{array.itemsize}").sum(dtype=np.uint64) for array in arrays if array is not None]
    return np.array([len(arrays[0]), np.sum(bits, dtype=np.uint64)], np.uint64)


class Job:
    """A model as each chunk sees it. It travels to the workers."""

    def __init__(self, model: Any, names: Keys | None = None) -> None:
        self.model, self.names = model, names

    def bound(self, rows: Observations) -> tuple[Any, Any, list[Any]]:
        """The compiled model, the chunk in the form that it takes, and the arrays in that."""
        if has_linear(self.model):
            linear = BoundLinear(self.model, rows)
            return linear.compiled, linear.data, [*linear.data[:2], linear.weights, *linear.design.arrays]
        if isinstance(self.model, Scalar):
            model, data = bind(self.model, rows)
            by_row = [slot for slot in model._knowns().values() if isinstance(slot, np.ndarray)]
            return model._compiled_model, data, [*data[:3], *by_row]
        bound = Bound.of(self.model, rows.matched(self.names))
        return bound.compiled, bound.data, [*bound.data[0], bound.data[1]]

    def digest(self, _: int, rows: Observations) -> tuple[Any, Array]:
        compiled, data, arrays = self.bound(rows)
        if has_linear(self.model):
            if not all(np.isfinite(array.sum()) for array in arrays[3:]):
                bound = BoundLinear(self.model, rows)
                bound.design.check_cells(bound.weights)
            return compiled.survey(data), _checksum(arrays)
        return compiled.digest(data, *([] if isinstance(self.model, Scalar) else [False])), _checksum(arrays)

    def answer(self, question: bytes, _: int, rows: Observations) -> tuple[bytes, Array]:
        compiled, data, arrays = self.bound(rows)
        return compiled.answer(data, question), _checksum(arrays)

    def sample(self, store: Reservoir, partitions: int | None, index: int, rows: Observations) -> "Sampled":
        """Some of the chunk's rows, and its digest unless that must wait for the labels of all chunks."""
        x = Table(
            rows.x, rows.name, as_column=not self.model._event_ndim and isinstance(rows.x, list | tuple)
        )
        keys = getattr(self.model, "_own_keys", lambda: None)() or x.keys
        count, data = x.count(keys), rows.table
        if not count:
            raise NoRowsError
        rows.check_length(count)
        if rows.weights is not None:
            require(
                (rows.weights >= 0) & (rows.weights < np.inf),
                rows.weights,
                "weights",
                "weights must be finite and not negative",
            )
        names: list[Hashable] = [
            slot
            for family in families(self.model)
            for slot in slots_by_row(family).values()
            if isinstance(slot, str)
        ]
        for name in names:
            rows.column(name)
        labels = {("x", key): x.labels(key) for key in _label_keys(self.model, keys)}
        model, weights = self.model, rows.weights
        if has_linear(model):
            design = Design(model, data, rows.named, count)
            names += [key for own in design.keys.values() for key in own] + [
                slot.offset for slot in design.linears.values() if isinstance(slot.offset, str)
            ]
            labels.update({("data", key): cells for key, cells in design._labelled.items()})
            model = model._with(
                {name: slot._twin(columns=design.keys[name]) for name, slot in design.linears.items()}
            )
            if rows.omit_missing:
                weights = np.where(
                    design.gaps() | ~x.is_present(keys[0]), 0.0, 1.0 if weights is None else weights
                )
        class_weights: dict[Hashable, float] = {}
        if rows.classes is not None:
            labels["y", 0] = cells = classes.class_cells(rows)
            classes.encoded(rows, None, count)
            class_weights = dict(
                zip(cells.values, np.bincount(cells.indices.astype(np.intp), weights, len(cells.values)))
            )
        own_labels = {role: tuple(key for own, key in labels if own == role) for role in ("x", "data")}

        def piece(positions: Array, counts: Array) -> Piece:
            return Piece(
                reservoir.plain(x, keys, positions, own_labels["x"]),
                reservoir.plain(data, tuple(names), positions, own_labels["data"], True)
                if data and names
                else None,
                None
                if rows.classes is None
                else objects(labels["y", 0].values)[labels["y", 0].indices[positions]],
                np.ones(len(positions)) if weights is None else weights[positions].astype(float),
                counts,
            )

        columns = len(keys) + len(names)
        found = {
            (*column, label): row
            for column, cells in labels.items()
            for label, row in reservoir.examples(cells, weights).items()
        }
        positions, counts = reservoir.drawn(index, weights, count, store.wanted(count, columns, partitions))
        if not len(positions):
            raise NoRowsError
        extra = piece(np.array(list(found.values()), np.intp), np.ones(len(found)))
        digest = None if labels else self.digest(index, rows)
        form = (keys, x.has_names, isinstance(rows.x, Censored))
        return Sampled(
            piece(positions, counts),
            extra,
            list(found),
            columns,
            digest,
            class_weights,
            model,
            form,
            (rows.name, rows.omit_missing),
        )


class ClassesJob(Job):
    """A mixture whose components are known classes."""

    def __init__(self, model: Mixture, labels: Keys, names: Keys | None) -> None:
        super().__init__(model, names)
        self.labels = labels

    def bound(self, rows: Observations) -> tuple[Any, Any, list[Any]]:
        rows, codes, _ = classes.encoded(
            rows.matched(self.names), self.labels, len(classes.class_cells(rows).indices)
        )
        bound = classes.bound_jointly(self.model, rows, codes)
        return bound.compiled, bound.data, [*bound.data[0], bound.data[1], codes]


class Sampled(NamedTuple):
    piece: Piece
    #: A row for each label, and those labels.
    extra: Piece
    labels: list[Any]
    columns: int
    digest: tuple[Any, Array] | None
    class_weights: dict[Hashable, float]
    #: The model with the columns of its Linear slots.
    model: Any
    #: The columns of x, whether they have names, and whether x is censored.
    form: tuple[Keys, bool, bool]
    like: tuple[str, bool]


class Survey(NamedTuple):
    rows: Observations
    #: The model with the columns and the levels of its Linear slots.
    model: Any
    names: Keys | None
    #: Each chunk's digest, unless the chunks have labels.
    digests: list[tuple[Any, Array]] | None


def survey(stream: Stream, model: Model) -> Survey:
    """The first pass."""
    store, job, class_weights = Reservoir(), Job(model), Counter[Hashable]()
    digests: list[Any] = []
    first: Sampled | None = None
    levels: dict[Hashable, dict[Hashable, None]] = {}
    for sampled in stream.map(
        functools.partial(job.sample, store if stream.partitions is None else Reservoir(), stream.partitions)
    ):
        first = first or sampled
        if set(sampled.form[0]) != set(first.form[0]):
            raise DataError(
                f"one chunk has the columns {list(first.form[0])}, but another has {list(sampled.form[0])}"
            )
        if sampled.form[2]:
            check_streamable(model, is_censored=True)
        store.add(sampled.piece, sampled.extra, sampled.labels, sampled.columns)
        class_weights.update(sampled.class_weights)
        digests.append(sampled.digest)
        for _, key, label in (found for found in sampled.labels if found[0] == "data"):
            levels.setdefault(key, {})[label] = None
    assert first is not None
    stream.class_weights, model = dict(class_weights), first.model
    linears = {name: slot for name, slot in model._slots.items() if type(slot) is Linear}
    if linears:
        found = {key: ordered(own) for key, own in levels.items()}
        model = model._with(
            {
                name: slot._twin(
                    levels={**{key: found[key] for key in slot.columns or () if key in found}, **slot.levels}
                )
                for name, slot in linears.items()
            }
        )
    return Survey(
        store.rows(first.like),
        model,
        first.form[0] if first.form[1] else None,
        None if None in digests else digests,
    )


def attached(
    stream: Stream, job: Job, rows: Observations, digests: list[tuple[Any, Array]] | None = None
) -> Observations:
    """The sample ``rows``, standing for all the chunks."""
    parts, checksums = zip(*(digests or stream.map(job.digest)))
    expected = np.asarray(np.sum(checksums, axis=0, dtype=np.uint64))

    def ask(question: bytes) -> Iterator[bytes]:
        seen = np.zeros(2, np.uint64)
        for answer, checksum in stream.map(functools.partial(job.answer, question)):
            seen += checksum
            yield answer
        if (seen != expected).any():
            change = (
                "other values"
                if seen[0] == expected[0]
                else f"{seen[0]:,} rows, where the first had {expected[0]:,}"
            )
            raise DataError(
                f"the chunks changed between passes: a later one had {change}. Each pass must yield the "
                "same rows"
            )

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


def without_sample(fitted: Any, given: Model) -> Any:
    """A fit's model with the names of its columns back in place of the sample's values."""
    slots = {**given._slots, **slots_by_row(given)}
    names = {
        name: slot
        for name, slot in slots.items()
        if isinstance(slot, str) and (name in fitted._slots or isinstance(given, Scalar))
    }
    return mapped(
        fitted._with(names) if names else fitted,
        lambda family: (
            family._with({"n": 1.0})
            if getattr(family, "_has_open_total", False) and np.ndim(family._slots["n"])
            else family
        ),
    )
