"""The distribution of labels."""

import functools
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np

from .. import _likeliest as core
from ..errors import DataError
from ..inputs.arrays import Array, Floats, is_missing, show
from ..inputs.labels import Labelled, plain
from ..inputs.table import FLATTENING, Keys, Observations, Table
from .compositions import probability_slot
from .layout import simplex_slot
from .leaf import Leaf, Member, Pattern, Site
from .model import EMPTY, Model, Slot, is_linear
from .numerics import chosen
from .rows import RowModel
from .univariate import Univariate, formula
from .vector import check_simplex, length_of


class Categorical(Leaf, RowModel, Univariate):
    """Labels of any hashable kind, with probabilities ``probs``.

    Left out, ``labels`` are the sorted values in the data, or 0, 1, … if ``probs`` is known.

    >>> lk.fit(lk.Categorical(), ["up", "down", "up", "up"]).dist
    Categorical(probs=[0.25, 0.75], labels=['down', 'up'])
    """

    labels: tuple[Hashable, ...] | None

    def __init__(self, probs: Slot = EMPTY, *, labels: Iterable[Hashable] | None = None) -> None:
        probs = probs if is_linear(probs) else probability_slot(probs, "probs")
        if is_linear(probs) and probs.offset is not None:
            raise DataError(
                "probs has an offset, but it would be added to every class, and cancel in the softmax"
            )
        if labels is None:
            names = tuple(range(len(probs))) if isinstance(probs, np.ndarray) else None
        else:
            values, indices = Labelled.of(labels if hasattr(labels, "__array__") else tuple(labels), "labels")
            names = tuple(plain(values[index]) for index in indices.ravel())
            if not names or len(set(names)) < len(names) or any(map(is_missing, names)):
                raise DataError(
                    f"labels is {show(names)}, but it must hold distinct values, none of them missing"
                )
            if length_of(probs) not in (0, len(names)):
                raise DataError(f"probs has {length_of(probs)} entries, but there are {len(names)} labels")
        self.__dict__.update(_slots={"probs": probs}, labels=names)

    def _arguments(self) -> tuple[tuple[Any, ...], dict[str, Any]]:
        return (), {
            **super()._arguments()[1],
            **({} if self.labels is None else {"labels": list(self.labels)}),
        }

    @property
    def _labels(self) -> tuple[Any, ...]:
        assert self.labels is not None
        return self.labels

    @property
    def _is_discrete(self) -> bool:
        return True

    @property
    def _shape(self) -> tuple[int, ...]:
        return ()

    def _adapted(self, table: Table, keys: Keys, rows: Observations) -> Model:
        if len(keys) != 1:
            raise DataError(f"{table.name} has {len(keys)} columns, but Categorical models one{FLATTENING}")
        if self.labels is not None:
            return self
        cells = table.labels(keys[0])
        rows.check_length(len(cells.indices))
        seen, count = cells.seen(rows.weights), length_of(self._slots["probs"])
        if count and set(seen) <= set(range(count)):
            seen = tuple(range(count))
        if not seen:
            raise DataError(
                f"{table.label(keys[0])} has no rows with a label and with weights above 0, "
                "but a fit needs one"
            )
        if count not in (0, len(seen)):
            raise DataError(
                f"the prior on probs has {count} entries, but {table.label(keys[0])} holds {len(seen)} "
                "labels; give labels="
            )
        return self._with({"labels": seen})

    def _labelled_like(self, other: Model) -> Model:
        if not isinstance(other, Categorical) or self.labels == other.labels:
            return self
        if self.labels is not None:
            raise DataError(
                f"the model's labels are {show(self.labels)}, but the given distribution's are "
                f"{show(other.labels)}"
            )
        return self._with({"labels": other.labels})

    def _kind(self) -> Hashable:
        return Categorical, self.labels

    def _encoding(self) -> Hashable:
        return self.labels

    def _encode(
        self, table: Table, key: Hashable, weights: Array | None, is_fitting: bool
    ) -> tuple[Array, ...]:
        cells = table.labels(key)
        return (
            cells.known_codes(self._labels, table.label(key), weights)
            if is_fitting
            else cells.codes(self._labels, np.nan),
        )

    def _possible(self, table: Table, keys: Keys) -> Array | None:
        return np.asarray(table.labels(keys[0]).codes(self._labels) != -1)

    def _patterns(self, width: int) -> dict[str, tuple[Pattern, int]]:
        return {"probs": ("simplex", len(self._labels))}

    def _group(self, members: list[Member], site: Site) -> core.Group:
        models = [(*place, simplex_slot(model._slots["probs"])) for *place, model in members]
        return core.Group.categoricals(site.columns[0], models, site.tied[0], len(self._labels))

    def _check_candidates(self, name: str, values: Array, argument: str) -> None:
        check_simplex(values, argument)

    @formula
    def logpdf(self, x: Any) -> Floats:
        self._check_known()
        logs = dict(zip(self._labels, np.log(self.params["probs"])))
        if isinstance(x, tuple) and isinstance(self._labels[0], tuple) and x in logs:
            return logs[x]
        values, indices = Labelled.of(x, "x")
        return np.array([np.nan if is_missing(value) else logs.get(value, -np.inf) for value in values])[
            indices
        ]

    def _as_array(self) -> Array:
        is_plain = len({type(label) for label in self._labels}) == 1 and isinstance(
            self._labels[0], int | float | str
        )
        # NumPy's own types would round a huge integer.
        if is_plain and (array := np.array(self._labels)).tolist() == list(self._labels):
            return array
        return np.fromiter(self._labels, object, len(self._labels))

    @functools.cached_property
    def _compiled_array(self) -> Array:
        return self._as_array()

    def _numbers(self) -> tuple[Array, Array]:
        """The labels as sorted numbers, and their probabilities."""
        probs = self.params["probs"]
        if not all(isinstance(label, int | float) for label in self._labels):
            raise DataError(f"this needs labels that are numbers, but they are {show(self.labels)}")
        order = np.argsort(self._labels)
        return np.array(self._labels, float)[order], probs[order]

    def _log_probability(self, event: str, *x: Any) -> Array:
        if event == "equal":
            return np.asarray(self.logpdf(*x))
        values, probs = self._numbers()
        tails = np.r_[np.cumsum(probs[::-1])[::-1], 0] if event == "above" else np.r_[0, np.cumsum(probs)]
        first, *rest = (
            np.where(np.isnan(point), np.nan, tails[np.searchsorted(values, point, "right")]) for point in x
        )
        with np.errstate(divide="ignore"):
            return np.asarray(np.log(np.minimum(rest[0] - first if rest else first, 1)))

    def _log_mass(self, low: Any, high: Any) -> Array:
        return self._log_probability("between", np.nextafter(low, -np.inf), high)

    def _ends(self) -> tuple[Any, Any]:
        values, probs = self._numbers()
        return values[probs > 0][0], values[probs > 0][-1]

    def _quantile(self, q: Array, upper: bool) -> Any:
        values, probs = self._numbers()
        return values[np.searchsorted(np.cumsum(probs)[:-1], (1 - q if upper else q) * (1 - 1e-15))]

    def _lattice(self, low: Any, high: Any, ndim: int) -> Array:
        return self._numbers()[0].reshape(-1, *[1] * ndim)

    def _sample(self, shape: tuple[int, ...], rng: np.random.Generator) -> Any:
        return self._compiled_array[chosen(self.params["probs"], shape, rng), ...]

    def _location(self) -> float:
        return float(self.params["probs"] @ np.arange(len(self._labels)))

    def mode(self) -> Any:
        return self._labels[np.argmax(self.params["probs"])]

    def entropy(self) -> Floats:
        probs = self.params["probs"]
        return -np.sum(probs[probs > 0] * np.log(probs[probs > 0]))
