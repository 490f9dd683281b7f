"""The options of a fit that steer its solver."""

import sys
import time
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from ..distributions.model import Model
from ..errors import DataError
from ..inputs.arrays import show, whole_number

_QUIET_SECONDS = 2.0


def checked_seed(rng: Any) -> Any:
    if type(rng) is int or not isinstance(
        rng, np.random.Generator | np.random.SeedSequence | np.random.BitGenerator | None
    ):
        whole_number(rng, "rng", 0, 2**64 - 1)
    return rng


class Options(NamedTuple):
    regularize: bool = False
    start: Model | None = None
    n_starts: int | None = None
    max_iter: int | None = None
    tol: float | None = None
    accelerate: bool = True
    rng: Any = 0
    progress: bool | None = None

    def checked(self) -> Options:
        for name in ("regularize", "accelerate", "progress"):
            if getattr(self, name) not in (True, False, None):
                raise DataError(f"{name} is {show(getattr(self, name))}, but it must be True or False")
        if not (self.start is None or isinstance(self.start, Model)):
            raise DataError(f"start is {show(self.start)}, but it must be a distribution of the model's form")
        if not (
            self.tol is None or (isinstance(self.tol, float | int | np.number) and 0 <= self.tol < np.inf)
        ):
            raise DataError(f"tol is {show(self.tol)}, but it must be a finite number of at least 0")
        checked_seed(self.rng)
        n_starts = None if self.n_starts is None else whole_number(self.n_starts, "n_starts", 1, 10**6)
        return self._replace(
            regularize=bool(self.regularize),
            n_starts=n_starts,
            max_iter=None if self.max_iter is None else whole_number(self.max_iter, "max_iter", 0),
        )

    def seed(self) -> int:
        if type(self.rng) is int and 0 <= self.rng < 2**64:
            return self.rng
        return int(np.random.default_rng(self.rng).integers(2**63))

    def settings(self) -> tuple[Any, ...]:
        """What the core's EM takes."""
        return self.max_iter, self.tol, self.n_starts, bool(self.accelerate), self.seed()


class Progress:
    """Shows the objective on a bar, once a fit has lasted long enough to need one."""

    def __init__(self, is_wanted: bool | None) -> None:
        self._is_wanted, self._start = is_wanted, time.monotonic()
        self._bar: Any = None

    def __call__(self, objective: float) -> None:
        if self._bar is None and (self._is_wanted or (self._is_wanted is None and self._is_due())):
            from tqdm import tqdm

            self._bar = tqdm(desc="fitting", bar_format="{desc}: {elapsed}{postfix}", leave=False)
        if self._bar is not None:
            self._bar.set_postfix_str(f"log-posterior {objective:,.3f}")

    def _is_due(self) -> bool:
        is_watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
        return is_watched and time.monotonic() >= self._start + _QUIET_SECONDS

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()


DEFAULTS = Options()


def values_of(given: Model, names: Iterable[str], argument: str) -> dict[str, Any]:
    """A distribution's value for each of a model's free parameters."""
    params = given.params
    if missing := [name for name in names if name not in params]:
        raise DataError(
            f"{argument} is {given!r}, which has no {missing[0]}; "
            "it must be a distribution of the model's form"
        )
    return {name: params[name] for name in names}
