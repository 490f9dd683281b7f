"""Threads and instruction sets."""

import os
import platform

import numpy as np
import threadpoolctl

from . import _likeliest as core
from .inputs.arrays import whole_number

_MOST_THREADS = 1024

if (_cap := os.environ.get("LIKELIEST_SIMD")) and not core.cap_simd(_cap.lower()):
    raise ValueError(f"LIKELIEST_SIMD is {_cap!r}, but it must be avx512, avx2 or baseline")


def _read_environment() -> None:
    """joblib and Dask set ``OMP_NUM_THREADS`` in their workers. It may list one count for each level of
    nesting."""
    count = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    core.set_default_cap(
        min(int(count), _MOST_THREADS) if count.isdecimal() and int(count) else _MOST_THREADS
    )


def set_num_threads(n: int) -> None:
    """Use at most ``n`` threads, the caller's included. Results do not depend on ``n``.

    >>> lk.set_num_threads(2)
    """
    core.set_num_threads(whole_number(n, "n", 1, _MOST_THREADS))


def get_num_threads() -> int:
    """The number of threads in use: by default the usable cores, capped by ``OMP_NUM_THREADS``.

    >>> lk.get_num_threads() >= 1
    True
    """
    _read_environment()
    return core.get_num_threads()


def show_config() -> None:
    """Print the version, the instruction set and the number of threads.

    >>> lk.show_config()  # doctest: +ELLIPSIS
    likeliest ...
    """
    level, available = core.simd_levels()
    print(f"likeliest {core.VERSION}, NumPy {np.__version__}, Python {platform.python_version()}")
    print(f"SIMD: {level} (this {platform.machine()} CPU has {', '.join(available)})")
    print(f"threads: {get_num_threads()}")


class _Controller(threadpoolctl.LibController):  # type: ignore[misc]
    """Lets ``threadpoolctl.threadpool_limits`` cap the pool."""

    user_api = internal_api = "likeliest"
    filename_prefixes = ("_likeliest",)

    def get_num_threads(self) -> int:
        return get_num_threads()

    def set_num_threads(self, num_threads: int) -> None:
        core.set_num_threads(max(num_threads, 1))

    def get_version(self) -> str:
        return core.VERSION


_read_environment()
threadpoolctl.register(_Controller)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_read_environment)
