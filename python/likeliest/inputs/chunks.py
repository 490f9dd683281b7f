"""Rows that come in chunks: from an iterator, or from the partitions of Dask collections."""

import copy
import functools
import itertools
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from .. import _likeliest as core
from ..errors import DataError, NoRowsError
from .arrays import show
from .censored import Censored
from .labels import Labelled
from .table import Observations

#: Takes a chunk's position and its rows.
Task = Callable[[int, Observations], Any]

_ONE_SHOT = (
    "the chunks ran out on a later pass, and this fit needs several. Give lk.Chunks a function that "
    "returns a "
    "fresh iterator each time"
)


class Chunks:
    """Data that are read a chunk at a time. ``make_iterator()`` must start afresh at each call, and yield the
    same
    rows: as arrays, frames, Arrow batches, dicts of columns or ``Censored``.

    It stands for ``x``, ``data``, ``weights`` or ``y``. Several are read side by side.

    >>> chunks = lk.Chunks(lambda: (np.arange(start, start + 10) for start in (0, 10, 20)))
    >>> lk.fit(lk.Normal(), chunks).params["mu"]
    14.5
    """

    def __init__(self, make_iterator: Callable[[], Iterable[Any]] | Iterable[Any]) -> None:
        if not (callable(make_iterator) or isinstance(make_iterator, list | tuple | Iterator)):
            raise DataError(
                f"Chunks takes a function that returns an iterator of chunks, but got {show(make_iterator)}"
            )
        self._source = make_iterator

    def __iter__(self) -> Iterator[Any]:
        source = self._source() if callable(self._source) else self._source
        if not isinstance(source, Iterable) or isinstance(source, Mapping) or hasattr(source, "shape"):
            raise DataError(
                f"Chunks' function returned a {type(source).__name__}, but it must return an iterator of "
                "chunks"
            )
        return iter(source)

    def __array__(self, *_: Any, **__: Any) -> Any:
        raise TypeError("only fit, fit_classifier and grid read Chunks")


def _is_dask(value: Any) -> bool:
    return hasattr(value, "__dask_graph__") and hasattr(value, "to_delayed")


def _is_empty(chunk: Any) -> bool:
    if isinstance(chunk, Mapping):
        return all(map(_is_empty, chunk.values()))
    return (
        not isinstance(chunk, Censored)
        and getattr(chunk, "ndim", 1) > 0
        and hasattr(chunk, "__len__")
        and not len(chunk)
    )


def _partitions(parts: dict[str, Any]) -> list[Any]:
    """Each Dask collection as delayed chunks of whole rows, cut at the same rows."""
    arrays = [part for part in parts.values() if hasattr(part, "chunks") and not np.isnan(part.shape[0])]
    if len({array.shape[0] for array in arrays}) > 1:
        raise DataError(f"{' and '.join(parts)} must have the same number of rows")

    def delayed(part: Any) -> Any:
        if not hasattr(part, "chunks"):
            return part.to_delayed()
        rows = {} if np.isnan(part.shape[0]) else {0: arrays[0].chunks[0]}
        return part.rechunk({**rows, **dict.fromkeys(range(1, part.ndim), -1)}).to_delayed().ravel()

    return [delayed(part) for part in parts.values()]


class Reader:
    """Turns chunks into rows, with the arguments that name their columns. It travels to the workers."""

    def __init__(self, roles: list[str], named: dict[str, Any], nan_policy: str) -> None:
        self.roles, self.named, self.nan_policy = roles, named, nan_policy
        #: If not empty, only the rows of this class count.
        self.only: tuple[Hashable, ...] = ()

    def __call__(self, task: Task, index: int, *chunks: Any) -> Any:
        """The task's result, or ``None`` if no row counts."""
        if all(map(_is_empty, chunks)):
            return None
        given = {**self.named, **dict(zip(self.roles, chunks))}
        try:
            rows = Observations(given["x"], given["data"], given["weights"], self.nan_policy, given["y"])
            if self.only:
                is_member = Labelled.of(rows.classes, "y").codes(self.only).ravel() == 0
                rows = rows.reweighted(is_member * (1.0 if rows.weights is None else rows.weights))
                rows.classes = None
            return task(index, rows)
        except NoRowsError:
            return None
        except DataError as error:
            raise type(error)(f"in chunk {index}, {error}") from None

    def on_worker(self, task: Task, index: int, *chunks: Any) -> Any:
        """Dask runs one task on each core, so each keeps to its own thread."""
        return core.serially(functools.partial(self, task, index, *chunks))


class Stream:
    """The arguments of a fit, of which some come in chunks."""

    def __init__(self, parts: dict[str, Any], reader: Reader) -> None:
        self._parts, self.reader, self._passes = parts, reader, 0
        self._delayed = _partitions(parts) if _is_dask(next(iter(parts.values()))) else None
        #: The weight of each class, once the chunks have been surveyed.
        self.class_weights: dict[Hashable, float] = {}

    @classmethod
    def of(cls, x: Any, data: Any, weights: Any, nan_policy: str, y: Any = None) -> "Stream | None":
        """``None`` if everything is in memory."""
        given = {"x": x, "data": data, "weights": weights, "y": y}
        parts = {role: value for role, value in given.items() if isinstance(value, Chunks) or _is_dask(value)}
        if not parts:
            return None
        if len(set(map(_is_dask, parts.values()))) > 1:
            raise DataError(f"{' and '.join(parts)} must all be Chunks, or all be Dask collections")
        named = {role: value for role, value in given.items() if role not in parts}
        for role, value in named.items():
            is_names = (
                isinstance(value, list | tuple) and all(isinstance(key, str) for key in value) and role == "x"
            )
            if not (
                value is None
                or isinstance(value, str | int)
                or is_names
                or (isinstance(value, Censored) and value._bounds is None)
            ):
                raise DataError(
                    f"{next(iter(parts))} comes in chunks, so {role} must too, or name a column of data"
                )
        return cls(parts, Reader(list(parts), named, nan_policy))

    def of_class(self, label: Hashable) -> "Stream":
        stream = copy.copy(self)
        stream.reader = copy.copy(self.reader)
        stream.reader.only = (label,)
        return stream

    @property
    def partitions(self) -> int | None:
        """How many chunks are read at once; ``None`` if they are read in turn."""
        return None if self._delayed is None else len(self._delayed[0])

    def _chunks(self) -> Iterator[tuple[Any, ...]]:
        absent = object()
        for chunks in itertools.zip_longest(*(self._delayed or self._parts.values()), fillvalue=absent):
            if any(chunk is absent for chunk in chunks):
                raise DataError(f"{' and '.join(self._parts)} must have the same number of chunks")
            yield chunks

    def map(self, task: Task) -> Iterator[Any]:
        """One pass: the task's result for each chunk that has rows, in order."""
        self._passes += 1
        if self._delayed is None:
            results: Iterable[Any] = (
                self.reader(task, index, *chunks) for index, chunks in enumerate(self._chunks())
            )
        else:
            import dask

            run = dask.delayed(functools.partial(self.reader.on_worker, task), pure=False)
            results = dask.compute(*(run(index, *chunks) for index, chunks in enumerate(self._chunks())))
        has_rows = False
        for result in results:
            if result is not None:
                has_rows = True
                yield result
        if not has_rows:
            raise (
                DataError(_ONE_SHOT)
                if self._passes > 1
                else NoRowsError("the chunks have no rows, but a fit needs at least one row")
            )
