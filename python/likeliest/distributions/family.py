"""One-dimensional families whose density is a kernel of the core."""

import functools
from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np

from ..errors import DataError
from ..inputs.arrays import Array
from .form import Form, builtin_form
from .model import EMPTY, Model, Node, Slot, Values, frozen
from .scalar import Scalar
from .univariate import PriorTerm, Univariate


def choose(family: str, **alternatives: Slot) -> tuple[str, Slot]:
    """The one alternative that is given, or else the first."""
    given = [item for item in alternatives.items() if item[1] is not EMPTY]
    if len(given) > 1:
        raise DataError(
            f"{family} takes only one of {', '.join(alternatives)}, but got {' and '.join(dict(given))}"
        )
    return given[0] if given else (next(iter(alternatives)), EMPTY)


class Family(Scalar):
    """Subclasses declare their slots and the formulas that they have in closed form."""

    _name: ClassVar[str]
    #: An alternative parameter that results are named after, though its slot may be empty.
    _variant = ""
    _is_built_in = True
    #: Whether the kernel has the upper tail in closed form, and takes the lower from it.
    _is_by_hazard = False

    def __init_subclass__(cls) -> None:
        if cls.__module__.startswith("likeliest."):
            cls._name = cls.__name__

    @property
    def _form(self) -> Form:
        return builtin_form(self._name, self._variant)

    def _fill(self, slots: dict[str, Slot]) -> None:
        """Check the slots and keep them."""
        own, is_empty, is_plain = self.__dict__, True, True
        own["_slots"] = slots
        for name, slot in slots.items():
            if slot is ...:
                slots[name] = EMPTY
            elif slot is not EMPTY:
                slots[name] = slot = self._checked(name, slot)
                is_empty, is_plain = False, is_plain and isinstance(slot, (float, Model))
        own["_compiled_is_plain"] = is_plain
        if is_empty and len(slots) == len((form := self._form).domains):
            own["_compiled_model"] = form.all_empty

    def _checked(self, name: str, slot: Slot) -> Slot:
        domain = self._form.domains[name]
        if isinstance(slot, Node):
            if not domain.is_estimable:
                raise DataError(
                    f"{self._name}'s {name} is never estimated, so it takes no prior or predictors"
                )
            if not isinstance(slot, Model):
                if not self._is_built_in:
                    raise DataError(f"{name} is Linear, but only the built-in families take predictors")
                return slot
            is_array = any(
                isinstance(value, np.ndarray) and not key.endswith(("weights", "probs"))
                for key, value in slot._slots.items()
            )
            if not isinstance(slot, Univariate) or slot._event_ndim or is_array:
                raise DataError(
                    f"the prior on {name} is {slot!r}, but it must be a single one-dimensional distribution"
                )
            return slot
        if isinstance(slot, str):
            return slot
        value = float(slot) if type(slot) in (float, int) and -1e308 < slot < 1e308 else frozen(slot, name)
        # A scale of -0.0 would count as negative.
        if domain.low == 0 and (value == 0 if type(value) is float else np.signbit(value).any()):
            value = frozen(value + 0.0, name)
        if domain.contains(value) is not True:
            domain.check(value, f"{self._name}'s {name}")
        return value

    def _arguments(self) -> tuple[tuple[Any, ...], dict[str, Any]]:
        is_chosen = self._variant not in ("", "rate")
        slots = {
            name: ... if slot is EMPTY and is_chosen and name == self._variant else slot
            for name, slot in self._slots.items()
        }
        return (), {name: slot for name, slot in slots.items() if slot is not EMPTY}

    def _with(self, values: Any) -> Any:
        slots = {
            name: slot if slot is EMPTY else self._checked(name, slot)
            for name, slot in self._nested(values).items()
        }
        model = self._twin(_slots={**self._slots, **slots})
        model._check_together()
        return model

    def _with_unchecked(self, values: Values) -> Any:
        return self._twin(_slots={**self._slots, **values})

    def _check_together(self) -> None:
        """Check what the parameters require of each other."""

    @functools.cached_property
    def _compiled_theta(self) -> list[Any]:
        """The parameters in the kernel's order. An exposure that is left out is one."""
        self._check_known()
        return [self._slots.get(name, 1.0) for name in self._form.domains]

    @property
    def _values(self) -> list[Any]:
        """The parameters in the order of the slots, as NumPy values, for which division by zero is no
        error."""
        self._check_known()
        return [np.float64(value) if type(value) is float else value for value in self._slots.values()]

    def _log_probability(self, event: str, *x: Any) -> Array:
        return self._form.kernel.log_probability(event, [*self._compiled_theta, *x])

    def _probability(self, event: str, x: Array) -> Array:
        if not self._is_built_in:
            return super()._probability(event, x)
        is_opposite = self._is_by_hazard and event == "at_most"
        event = "above" if is_opposite else event
        return self._form.kernel.probability(event, [*self._compiled_theta, x], is_opposite)

    def _quantile(self, q: Array, upper: bool) -> Any:
        if not self._form.has_quantile:
            return super()._quantile(q, upper)
        return self._form.kernel.quantiles(upper, [*self._compiled_theta, q])

    def _solved_quantile(self, q: Array, upper: bool, centre: Any, spread: Any) -> Array:
        """``_quantile`` by Newton's method, from a typical value and the spread of its log, logit or
        asinh."""
        return self._form.kernel.quantiles(upper, [*self._compiled_theta, q, centre, spread])

    def _ends(self) -> tuple[Any, Any]:
        return self._form.ends

    @property
    def _is_discrete(self) -> bool:
        return self._form.is_discrete

    def _prior_terms(self) -> Iterator[PriorTerm]:
        if self._is_discrete:
            raise DataError(f"{self!r} is discrete, so it can be a prior only in lk.grid")
        low, high = self._prior_ends()
        yield PriorTerm(self._form.kernel, self._compiled_theta, 0.0, (float(low), float(high)), self)
