"""A kernel of the core, with the values that its parameters may take."""

import functools
from typing import Any, NamedTuple

from .. import _likeliest as core
from ..inputs.arrays import require


class Domain(NamedTuple):
    """The values that a parameter may take."""

    low: float
    high: float
    has_low: bool
    has_high: bool
    is_estimable: bool
    #: Whether the parameter is an end of the support.
    is_end: bool

    def contains(self, value: Any) -> Any:
        above = value >= self.low if self.has_low else value > self.low
        return above & (value <= self.high if self.has_high else value < self.high)

    def check(self, value: Any, name: str) -> None:
        is_fine = self.contains(value)
        if is_fine is not True:
            span = f"{'[' if self.has_low else '('}{self.low:g}, {self.high:g}{']' if self.has_high else ')'}"
            require(is_fine, value, name, f"it must lie in {span}")


class Form:
    """A kernel with its parameters' domains, in the kernel's order."""

    def __init__(self, kernel: core.Kernel) -> None:
        self.kernel = kernel
        self.domains = {name: Domain(*ends, *closed, *roles) for name, ends, closed, roles in kernel.params()}
        (low, high), self.is_discrete = kernel.support()
        self.ends = (low, high)
        self.has_quantile = kernel.has_quantile()
        #: The model in which every slot is empty.
        self.all_empty = core.Model(kernel, [None] * len(self.domains), None)


@functools.cache
def builtin_form(name: str, variant: str) -> Form:
    return Form(core.Kernel(name, variant))
