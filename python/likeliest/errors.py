"""The errors that likeliest raises."""

import contextlib
import math
import os
from collections.abc import Iterator, Sequence
from typing import Any


class Error(Exception):
    """The base of every error that likeliest raises.

    >>> issubclass(lk.DataError, lk.Error)
    True
    """


class DataError(Error, ValueError):
    """The data, a parameter or an option breaks a requirement, which the message names.

    >>> lk.fit(lk.Poisson(), [1, -2])  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    likeliest.errors.DataError: x[1] is -2...
    """


class NoRowsError(DataError):
    """No row has a value and a weight. For one chunk of many, that is no error."""


class NoEstimateError(Error, ValueError):
    """There is no maximum, not even on an edge. The message names the cause and a remedy.

    >>> lk.fit(lk.Gamma(), [2, 2, 2])  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    likeliest.errors.NoEstimateError: ...regularize=True...
    """


class ConvergenceError(Error):
    """The solver gave up. ``last`` maps each parameter's name to its last iterate.

    >>> lk.ConvergenceError("stalled", {"shape": 2.0}).last
    {'shape': 2.0}
    """

    def __init__(self, message: str, last: Any = None) -> None:
        super().__init__(message)
        self.last = last


class GroupWarning(UserWarning):
    """Some groups of ``fit_groups`` have no answer. Each one's status says why.

    >>> import warnings
    >>> with warnings.catch_warnings(action="ignore", category=lk.GroupWarning):
    ...     print(*lk.fit_groups(lk.Gamma(), [[1, 2], [3, 3]], axis=1).status)
    converged no_estimate
    """


class TooLargeError(DataError, MemoryError):
    """A grid or a result would not fit in memory."""


@contextlib.contextmanager
def needs_extra(extra: str, library: str) -> Iterator[None]:
    """For imports of an optional library."""
    try:
        yield
    except ImportError as error:
        raise ImportError(
            f'this needs {library}: pip install ".[{extra}]" in a clone of likeliest'
        ) from error


_MEMORY = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else 2**36


def check_size(what: str, shape: Sequence[int], copies: int = 1) -> None:
    """Refuse, before any work, ``copies`` float64 arrays that need more than half of the machine's memory."""
    size = 8 * copies * math.prod(shape)
    if size > _MEMORY / 2:
        raise TooLargeError(
            f"{what} has shape {tuple(shape)}: {math.prod(shape):,} values that need {size / 1e9:,.1f} GB, "
            f"but the limit is half of this machine's memory, {_MEMORY / 2e9:,.1f} GB"
        )
