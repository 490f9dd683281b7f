"""Many distributions of one form, for the families whose parameters cannot simply broadcast."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ..errors import DataError
from ..inputs import frames
from ..inputs.arrays import Array, Floats, as_numbers, unwrap
from ..inputs.labels import Labelled
from ..inputs.table import Table, take
from .categorical import Categorical
from .compositions import Dirichlet
from .model import Model, Values
from .positive import Beta
from .scalar import Scalar


def stacked(model: Model, values: Values, shape: tuple[int, ...]) -> Any:
    """The model with an array of values for each of its free parameters. NaN marks a member that has none."""
    if isinstance(model, Scalar):
        has_blanks = any(np.isnan(value).any() for value in values.values())
        return ScalarStack(model, values, shape) if has_blanks else model._with_unchecked(values)
    kind = {Categorical: CategoricalStack, Dirichlet: DirichletStack}.get(type(model), Stack)
    return kind(model, values, shape)


class Stack(Model):
    """One distribution for each group or row. ``stack[i]`` is one of them, and each method answers for all.

    >>> fits = lk.fit_groups(lk.Categorical(), ["a", "b", "b", "b"], by=[1, 1, 2, 2])
    >>> fits.dist.pdf("b")
    array([0.5, 1. ])
    """

    model: Any
    shape: tuple[int, ...]
    _values: Values

    def __init__(self, model: Model, values: Values, shape: tuple[int, ...]) -> None:
        self.__dict__.update(
            model=model, _values=dict(values), shape=tuple(shape), _slots={**model._slots, **values}
        )

    def _arguments(self) -> tuple[tuple[Any, ...], dict[str, Any]]:
        return (self.model, self._values, self.shape), {}

    def _saved(self) -> tuple[str, tuple[Any, ...]]:
        return "Stack", self._arguments()[0]

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Stack)
            and self.model == other.model
            and all(
                np.array_equal(value, other._values[name], equal_nan=True)
                for name, value in self._values.items()
            )
        )

    __hash__ = Model.__hash__

    def __repr__(self) -> str:
        return f"<{' × '.join(map(str, self.shape))} distributions of the form {self.model!r}>"

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def params(self) -> dict[str, Any]:
        return dict(self._slots)

    def __getitem__(self, index: Any) -> Any:
        values = {name: value[index] for name, value in self._values.items()}
        shape = np.broadcast_to(0, self.shape)[index].shape
        return stacked(self.model, values, shape) if shape else self.model._with(values)

    @functools.cached_property
    def _is_blank(self) -> Array:
        is_blank = np.zeros(self.shape, bool)
        for value in self._values.values():
            is_blank |= np.isnan(value).any(axis=tuple(range(len(self.shape), value.ndim)))
        return is_blank

    def _event_shape(self) -> tuple[int, ...]:
        if not self.model._event_ndim:
            return ()
        widths = [value.shape[-1] for name, value in self._values.items() if name not in ("weights", "n")]
        return (self.model._width() or widths[0],)

    def _each(self, method: Callable[[Any, tuple[int, ...]], Any], own_shape: tuple[int, ...] = ()) -> Any:
        """``own_shape`` is that of one member's answer."""
        blank = np.full(own_shape, np.nan)
        found = [blank if self._is_blank[at] else method(self[at], at) for at in np.ndindex(self.shape)]
        return np.array(found).reshape(self.shape + own_shape)

    def _spread(self, values: Array, event_ndim: int = 0) -> Array:
        try:
            return np.broadcast_to(values, self.shape + values.shape[values.ndim - event_ndim :])
        except ValueError:
            raise DataError(
                f"x has shape {values.shape}, but it must broadcast to the members' {self.shape}"
            ) from None

    def _at(self, name: str, x: Any, event_ndim: int = 0, **options: Any) -> Any:
        """A method at one argument for all members, or at one for each."""
        values = self._spread(unwrap(x, "x"), event_ndim)
        return self._each(lambda member, index: getattr(member, name)(values[index], **options))

    def _summary(self, name: str, is_point: bool = True) -> Any:
        return self._each(lambda member, _: getattr(member, name)(), self._event_shape() * is_point)

    def logpdf(self, x: Any) -> Floats:
        if getattr(self.model, "_has_open_total", False) and "n" in self._values:
            # Each row of x brings its own total, so it does no harm that a group's totals vary.
            probs = {name: value for name, value in self._values.items() if name != "n"}
            return Stack(self.model._with({"n": 1.0}), probs, self.shape).logpdf(x)
        is_table = self.model._event_ndim and (isinstance(x, Mapping) or frames.is_foreign(x))
        if not (is_table and (table := Table(x, "x")).has_names):
            if self.model._event_ndim:
                self.model._check_matrix()
            return self._at("logpdf", x, self.model._event_ndim)
        count, names = table.count(), self.model._column_names or table.keys
        rows, columns = self._spread(np.arange(count)), {name: table.raw(name) for name in names}
        return self._each(
            lambda member, index: member.logpdf(take(columns, rows[index][None]) if count > 1 else columns)[0]
        )

    def cdf(self, x: Any) -> Floats:
        return self._at("cdf", x)

    def sf(self, x: Any) -> Floats:
        return self._at("sf", x)

    def logcdf(self, x: Any) -> Floats:
        return self._at("logcdf", x)

    def logsf(self, x: Any) -> Floats:
        return self._at("logsf", x)

    def ppf(self, q: Any) -> Floats:
        return self._at("ppf", q)

    def isf(self, q: Any) -> Floats:
        return self._at("isf", q)

    def tail_mean(self, q: Any, side: str = "lower") -> Floats:
        return self._at("tail_mean", q, side=side)

    def mean(self) -> Floats:
        return self._summary("mean")

    def var(self) -> Floats:
        return self._summary("var")

    def mode(self) -> Any:
        return self._summary("mode")

    def entropy(self) -> Floats:
        return self._summary("entropy", is_point=False)

    def _leading(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        """The axes of a sample that come before the members'."""
        if shape and shape[-len(self.shape) :] != self.shape:
            raise DataError(f"shape is {shape}, but it must end with the members' {self.shape}")
        return shape[: -len(self.shape)]

    def _sample(self, shape: tuple[int, ...], rng: np.random.Generator) -> Any:
        leading, own = self._leading(shape), range(len(self.shape))
        draws = self._each(lambda member, _: member._sample(leading, rng), leading + self._event_shape())
        return np.moveaxis(draws, own, [axis + len(leading) for axis in own])


class ScalarStack(Stack):
    """A family's arrays with some members blank. Those borrow another's values, and then answer NaN."""

    def _masked(self, method: Callable[[Any], Any], shape: tuple[int, ...] = ()) -> Floats:
        if self._is_blank.all():
            return np.full(np.broadcast_shapes(shape, self.shape), np.nan)
        donor = self._is_blank.argmin()
        values = {name: np.where(self._is_blank, own.flat[donor], own) for name, own in self._values.items()}
        filled = self.model._with_unchecked(values)
        vars(filled)["_compiled_logits"] = vars(self).get("_compiled_logits")
        return np.where(self._is_blank, np.nan, method(filled))

    def _at(self, name: str, x: Any, event_ndim: int = 0, **options: Any) -> Any:
        values = as_numbers(x, "x")
        return self._masked(lambda filled: getattr(filled, name)(values, **options), values.shape)

    def _summary(self, name: str, is_point: bool = True) -> Any:
        return self._masked(lambda filled: getattr(filled, name)())

    def _sample(self, shape: tuple[int, ...], rng: np.random.Generator) -> Any:
        return self._masked(lambda filled: filled._sample(shape, rng), shape)


class CategoricalStack(Stack):
    @property
    def labels(self) -> tuple[Any, ...]:
        labels: tuple[Any, ...] = self.model.labels
        return labels

    @property
    def _probs(self) -> Array:
        return np.broadcast_to(self._slots["probs"], (*self.shape, len(self.labels)))

    def logpdf(self, x: Any) -> Floats:
        probs, codes = self._probs, Labelled.of(x, "x").codes(self.labels)
        shape = np.broadcast_shapes(codes.shape, self.shape)
        places = np.broadcast_to(np.nan_to_num(codes).astype(np.intp), shape)[..., None]
        chosen = np.take_along_axis(np.broadcast_to(probs, (*shape, probs.shape[-1])), places, -1)[..., 0]
        with np.errstate(divide="ignore"):
            return np.log(chosen * (codes >= 0)) + 0 * codes

    def _labels_at(self, places: Array) -> Any:
        labels, is_blank = self.model._as_array()[places], np.isnan(self._probs[..., 0])
        return np.where(is_blank, np.array(None), labels) if is_blank.any() else labels

    def mode(self) -> Any:
        return self._labels_at(self._probs.argmax(axis=-1))

    def _sample(self, shape: tuple[int, ...], rng: np.random.Generator) -> Any:
        shares = rng.random((*self._leading(shape), *self.shape, 1))
        return self._labels_at((np.cumsum(self._probs, axis=-1)[..., :-1] <= shares).sum(axis=-1))


class DirichletStack(Stack):
    """Its quantiles are those of each proportion on its own."""

    def _marginals(self) -> Any:
        alpha = self._values["alpha"]
        rest = np.maximum(alpha.sum(axis=-1, keepdims=True) - alpha, 1e-300)
        return stacked(Beta(), {"a": alpha, "b": rest}, alpha.shape)

    def mean(self) -> Floats:
        return self._marginals().mean()

    def var(self) -> Floats:
        return self._marginals().var()

    def ppf(self, q: Any) -> Floats:
        return self._marginals().ppf(as_numbers(q, "q")[..., None])

    def isf(self, q: Any) -> Floats:
        return self._marginals().isf(as_numbers(q, "q")[..., None])
