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
from .table import Keys, Observations

#: Takes a chunk's position and its rows.
Task = Callable[[int, Observations], Any]

ONE_SHOT = (
    "the chunks ran out on a later pass, and this fit needs several. Give lk.Chunks a function that "
    "returns a fresh iterator each time"
)


def changed(how: str) -> DataError:
    return DataError(
        f"the chunks changed between passes: a later one had {how}. Each must yield the same rows"
    )


class Chunks:
    """Data that are read a chunk at a time. ``make_iterator()`` must start afresh at each call, and yield
    the same rows: as arrays, frames, Arrow batches, dicts of columns or ``Censored``.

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
    return _is_dask_type(type(value))


def _is_dask_type(kind: type) -> bool:
    return hasattr(kind, "__dask_graph__") and hasattr(kind, "to_delayed")


@functools.lru_cache(256)
def _may_stream(*kinds: type) -> bool:
    return any(issubclass(kind, Chunks) or _is_dask_type(kind) for kind in kinds)


def _is_name(value: Any, role: str) -> bool:
    """Whether an argument only names columns of data."""
    if isinstance(value, list | tuple):
        return role == "x" and all(isinstance(key, str) for key in value)
    if isinstance(value, Censored):
        return value._bounds is None and not any(map(np.ndim, value._arguments))
    return isinstance(value, str | int)


def _length(chunk: Any) -> int:
    if isinstance(chunk, Mapping):
        return max(map(_length, chunk.values()), default=0)
    if isinstance(chunk, Censored):
        return _length(chunk._bounds and chunk._bounds[0])
    return len(chunk) if getattr(chunk, "ndim", 1) and hasattr(chunk, "__len__") else 1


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
        #: The columns of x to read, in this order, if it has names.
        self.columns: Keys | None = None

    def __call__(self, task: Task, index: int, *chunks: Any) -> tuple[int, Any]:
        """The chunk's length, and the task's result or ``None`` if no row counts."""
        for chunk in chunks:
            if np.isscalar(chunk) or getattr(chunk, "ndim", 1) == 0:
                raise DataError(f"chunk {index} is {show(chunk)}, but each chunk must hold rows")
        length = max(map(_length, chunks))
        return length, self._run(task, index, chunks) if length else None

    def _run(self, task: Task, index: int, chunks: tuple[Any, ...]) -> Any:
        given = {**self.named, **dict(zip(self.roles, chunks))}
        try:
            rows = Observations(given["x"], given["data"], given["weights"], self.nan_policy, given["y"])
            if self.only:
                is_member = Labelled.of(rows.classes, "y").codes(self.only).ravel() == 0
                rows = rows.reweighted(is_member * (1.0 if rows.weights is None else rows.weights))
                rows.classes = None
            return task(index, rows.matched(self.columns))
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
        self._parts, self.reader = parts, reader
        #: How many passes have begun, and the rows in the first that ended.
        self._passes, self._count = 0, 0
        self._delayed = _partitions(parts) if _is_dask(next(iter(parts.values()))) else None
        #: The weight of each class, once the chunks have been surveyed.
        self.class_weights: dict[Hashable, float] = {}

    @classmethod
    def of(cls, x: Any, data: Any, weights: Any, nan_policy: str, y: Any = None) -> Stream | None:
        """``None`` if everything is in memory."""
        if not _may_stream(type(x), type(data), type(weights), type(y)):  # type: ignore[arg-type]
            return None
        given = {"x": x, "data": data, "weights": weights, "y": y}
        parts = {role: value for role, value in given.items() if isinstance(value, Chunks) or _is_dask(value)}
        if len(set(map(_is_dask, parts.values()))) > 1:
            raise DataError(f"{' and '.join(parts)} must all be Chunks, or all be Dask collections")
        named = {role: value for role, value in given.items() if role not in parts}
        for role, value in named.items():
            if not (value is None or _is_name(value, role)):
                raise DataError(
                    f"{next(iter(parts))} comes in chunks, so {role} must too, or name a column of data"
                )
        return cls(parts, Reader(list(parts), named, nan_policy))

    def of_class(self, label: Hashable) -> Stream:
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
        count, has_rows = 0, False
        for length, result in results:
            count += length
            if result is not None:
                has_rows = True
                yield result
        if not count and self._passes > 1:
            raise DataError(ONE_SHOT)
        self._count = self._count or count
        if count != self._count:
            raise changed(f"{count:,} rows, where the first had {self._count:,}")
        if not has_rows and self._passes > 1 and not self.reader.only:
            raise changed("no row that counts")
        if not has_rows:
            raise NoRowsError("the chunks have no rows, but a fit needs at least one row")
