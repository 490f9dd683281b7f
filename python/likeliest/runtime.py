"""Threads and instruction sets."""

import os
import platform

import numpy as np

from . import _likeliest as core
from .inputs.arrays import whole_number

_MOST_THREADS = 1024

if (_cap := os.environ.get("LIKELIEST_SIMD")) and not core.cap_simd(_cap.lower()):
    raise ValueError(f"LIKELIEST_SIMD is {_cap!r}, but it must be avx512, avx2 or baseline")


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
