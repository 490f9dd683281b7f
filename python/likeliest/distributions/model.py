"""What every model shares: slots, immutability, printing, and the protocol that the engines use."""

import enum
from collections.abc import Hashable, Iterator, Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from ..errors import DataError, check_size
from ..inputs.arrays import Floats, as_numbers, whole_number
from ..inputs.table import Keys, Observations, Table
from ..storage import Saveable
from .form import Domain


class Empty(enum.Enum):
    EMPTY = "empty"

    def __repr__(self) -> str:
        return "<empty>"


EMPTY = Empty.EMPTY

#: Nothing, a distribution (a prior), a number, an array, or a column's name.
type Slot = Any
type Values = Mapping[str, Any]


class Factor(NamedTuple):
    """A model of some columns, and what its parameters' names start with."""

    model: Model
    keys: Keys
    prefix: str


def is_free(slot: Slot) -> bool:
    return slot is EMPTY or isinstance(slot, Model)


def is_linear(slot: Slot) -> bool:
    return isinstance(slot, Node) and not isinstance(slot, Model)


def frozen(value: Any, name: str) -> Any:
    """A float, or a read-only float64 copy of an array."""
    if value is None:
        raise DataError(f"{name} is None; to have it estimated, leave it out")
    array = np.array(as_numbers(value, name), dtype=np.float64, order="C")
    array.flags.writeable = False
    return array if array.ndim else float(array)


def code(value: Any) -> str:
    """A value as the code that builds it."""
    if isinstance(value, np.ndarray):
        return code(value.tolist()) if value.size <= 1000 else f"<array of shape {value.shape}>"
    if value is ...:
        return "..."
    if isinstance(value, list):
        return f"[{', '.join(map(code, value))}]"
    return f"float('{value}')" if isinstance(value, float) and not np.isfinite(value) else repr(value)


def _same(a: Any, b: Any) -> bool:
    if isinstance(a, np.ndarray) or isinstance(b, np.ndarray):
        return np.array_equal(a, b)
    return bool(a == b)


class Node(Saveable):
    """Something immutable with slots, which prints as the code that builds it."""

    #: Every parameter by name. A model built from others uses dotted names.
    _slots: dict[str, Slot]

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"a {type(self).__name__} is immutable")

    def _arguments(self) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The positional and keyword arguments that build the model."""
        return (), {name: slot for name, slot in self._slots.items() if slot is not EMPTY}

    def _with(self, values: Values) -> Self:
        """The model with these slots replaced."""
        positional, keywords = self._arguments()
        return type(self)(*positional, **{**keywords, **self._nested(values)})

    def _twin(self, **attributes: Any) -> Self:
        """A copy with some attributes replaced, unchecked."""
        twin = object.__new__(type(self))
        twin.__dict__.update(self.__getstate__(), **attributes)
        return twin

    def __repr__(self) -> str:
        positional, keywords = self._arguments()
        parts = [*map(code, positional), *(f"{name}={code(value)}" for name, value in keywords.items())]
        return f"{type(self).__name__}({', '.join(parts)})"

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Node) or type(other) is not type(self):
            return NotImplemented
        (mine, my_keywords), (theirs, their_keywords) = self._arguments(), other._arguments()
        pairs = [
            *zip(mine, theirs),
            *((value, their_keywords.get(name)) for name, value in my_keywords.items()),
        ]
        return (
            self._slots.keys() == other._slots.keys()
            and len(my_keywords) == len(their_keywords)
            and all(_same(*pair) for pair in pairs)
        )

    def __hash__(self) -> int:
        return hash(
            (type(self), *((name, slot) for name, slot in self._slots.items() if isinstance(slot, Hashable)))
        )

    def __getstate__(self) -> dict[str, Any]:
        """Compiled forms are rebuilt on demand."""
        return {name: value for name, value in self.__dict__.items() if not name.startswith("_compiled")}

    def _saved(self) -> tuple[str, tuple[Any, ...]]:
        positional, keywords = self._arguments()
        remembered = {
            name: value
            for name in ("column_names", "has_open_total", "needs_names")
            if (value := self.__dict__.get(f"_{name}"))
        }
        return "Model", (type(self).__name__, list(positional), keywords, remembered)

    def _flat_slots(self) -> dict[str, Slot]:
        """The slots, with those of a ``Linear`` under dotted names in its place."""
        flat: dict[str, Slot] = {}
        for name, slot in self._slots.items():
            if is_linear(slot):
                flat[f"{name}.coef"], flat[f"{name}.intercept"] = slot._slots.values()
            else:
                flat[name] = slot
        return flat

    def _nested(self, values: Values) -> Values:
        """The values, with those under a ``Linear``'s dotted names inside it."""
        nested = {name: value for name, value in values.items() if "." not in name}
        for name in values.keys() - nested.keys():
            slot, _, own = name.partition(".")
            nested[slot] = {**self._slots, **nested}[slot]._with({own: values[name]})
        return nested

    def without_priors(self) -> Self:
        """The same with every prior removed: its maximum-likelihood twin."""
        return self._with(
            {name: EMPTY for name, slot in self._flat_slots().items() if isinstance(slot, Model)}
        )


class Model(Node):
    """A family, and what is known about each of its parameters. With all of them known, it is a distribution.

    >>> model = lk.Normal(mu=lk.Normal(0, 10), sigma=1)
    >>> isinstance(model, lk.Model), model.without_priors()
    (True, Normal(sigma=1.0))
    """

    #: Set where a family is known to have no slot that depends on the rows, so that calls need not look.
    _compiled_is_plain = False

    @property
    def _event_ndim(self) -> int:
        """The axes of one observation: 0 for a number, 1 for a vector."""
        return 0

    def _adapted(self, table: Table, keys: Keys, rows: Observations) -> Model:
        """The model with whatever its data decide, such as labels, filled in."""
        return self

    def _labelled_like(self, other: Model) -> Model:
        """The model with any labels that it lacks taken from a distribution of its form."""
        return self

    def _knowns(self) -> dict[str, Slot]:
        """Everything that ``_with`` can replace: the slots, and any truncation bounds."""
        return self._slots

    def _filled(self, prefix: str, values: Values) -> Self:
        """The model with those of a larger one's values whose names start with ``prefix``."""
        own = {name: values[prefix + name] for name in self._knowns() if prefix + name in values}
        return self._with(own) if own else self

    def _domains(self) -> dict[str, Domain]:
        """The range of each scalar parameter, by its name among the slots."""
        return {}

    def _is_reusable(self) -> bool:
        """Whether the model is the same for any rows."""
        return True

    def _factors(self, keys: Keys) -> Iterator[Factor]:
        """The independent parts of one component."""
        yield Factor(self, keys, "")

    def _sample(self, shape: tuple[int, ...], rng: np.random.Generator) -> Any:
        raise NotImplementedError

    def _width(self) -> int:
        """How many columns an observation has."""
        return 1

    def _location(self) -> float:
        """Where the first coordinate lies, by which a mixture's components are sorted."""
        return float(np.ravel(self.mean())[0])

    @property
    def params(self) -> dict[str, Any]:
        """Every parameter by name."""
        if any(map(is_linear, self._slots.values())):
            return self._known_params()
        self._check_known()
        return dict(self._slots)

    def _known_params(self) -> dict[str, Any]:
        """Every parameter, of which some may name columns."""
        flat = self._flat_slots()
        if unknown := [name for name, slot in flat.items() if is_free(slot)]:
            raise DataError(f"{unknown[0]} is not known in {self!r}; fit it, or give {unknown[0]} a value")
        return flat

    def _check_known(self) -> None:
        for name, slot in self._slots.items():
            if type(slot) is not float and not isinstance(slot, np.ndarray):
                if is_linear(slot) or isinstance(slot, str):
                    raise DataError(
                        f"{name} depends on a row's columns, so this is not yet a distribution; use "
                        "fit.predict(data) or dist.given(data)"
                    )
                raise DataError(
                    f"{name} is not known in {self!r}, so it is not a distribution; fit it, "
                    f"or give {name} a value"
                )

    def logpdf(self, x: Any) -> Floats:
        """The log of the density, or of the probability for a discrete family."""
        raise NotImplementedError

    def pdf(self, x: Any) -> Floats:
        """The density, or the probability for a discrete family."""
        return np.exp(self.logpdf(x))

    def loglik(self, x: Any) -> float:
        """The summed ``logpdf`` of the rows of ``x``."""
        return float(np.sum(self.logpdf(x)))

    def sample(self, shape: Any = None, rng: Any = None) -> Any:
        """Random draws. ``rng`` is a seed or a ``numpy.random.Generator``."""
        self._check_known()
        given = () if shape is None else shape if type(shape) is not int and np.iterable(shape) else (shape,)
        lengths = tuple([whole_number(length, "shape", 0) for length in given])
        check_size("the sample", (*lengths, self._width()) if self._event_ndim else lengths)
        with np.errstate(all="ignore"):
            return np.asarray(self._sample(lengths, np.random.default_rng(rng)))[()]

    def mean(self) -> Floats:
        """The mean: infinite or NaN where the tails are too heavy for one."""
        raise NotImplementedError

    def var(self) -> Floats:
        """The variance of each coordinate."""
        raise NotImplementedError

    def std(self) -> Floats:
        """The standard deviation of each coordinate."""
        return np.sqrt(self.var())

    def mode(self) -> Any:
        """The point of highest density; the middle of a flat stretch."""
        raise NotImplementedError

    def entropy(self) -> Floats:
        """The entropy, in nats."""
        raise NotImplementedError


def check_priors(slots: Values) -> None:
    for name, prior in slots.items():
        if is_linear(prior):
            raise DataError(f"{name} is Linear, which only lk.fit takes, and only in one family on its own")
        if isinstance(prior, Model) and any(
            isinstance(slot, Empty | Node | str) for slot in prior._slots.values()
        ):
            raise DataError(
                f"the prior on {name} is {prior!r}, but a prior must have every slot known, "
                "unless lk.fit_groups is to learn it"
            )
