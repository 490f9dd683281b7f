"""Times likeliest beside its peers, and checks that their answers agree."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from likeliest import _likeliest as core

ROUNDS = 3
#: A peer that takes longer than this is timed once.
SLOW_SECONDS = 1.0


def close(ours: Any, theirs: Any) -> bool:
    return np.allclose(ours, theirs, rtol=1e-8, atol=1e-12)


def no_worse(ours: float, theirs: float) -> bool:
    """For log-likelihoods: ours is at least the peer's."""
    return ours >= theirs - 1e-9 * abs(theirs)


@dataclass
class Contender:
    run: Callable[[], Any]
    #: Turns the result into the answer to compare. It is not timed.
    answer: Callable[[Any], Any] = lambda result: result
    #: For a peer that cannot do one unit of work alone: ``run`` does ``units`` more of them than ``setup``.
    setup: Callable[[], Any] | None = None
    units: float = 1
    uses_blas: bool = False


@dataclass
class Case:
    name: str
    peer_name: str
    target: float
    ours: Contender
    peer: Contender
    agree: Callable[[Any, Any], bool] = close
    #: Whether both sides spend their time in the same library call, so that no ratio is a target.
    is_same_call: bool = False


@dataclass
class Result:
    case: Case
    peer: float = np.inf
    #: Our time on each instruction set.
    ours: dict[str, float] = field(default_factory=dict)


def duration(seconds: float) -> str:
    size, unit = next(
        (size, unit) for size, unit in ((1, "s"), (1e-3, "ms"), (1e-6, "µs"), (0, "µs")) if seconds >= size
    )
    return f"{float(f'{seconds / (size or 1e-6):.3g}'):g} {unit}"


def best_time(run: Callable[[], Any], budget: float = 0.12) -> tuple[float, Any]:
    """The best of as many runs as fit in the budget, and a result. Short calls are timed in batches."""
    start = time.perf_counter()
    result = run()
    best = time.perf_counter() - start
    if best > SLOW_SECONDS:
        return best, result
    deadline = time.perf_counter() + budget
    while True:
        batch, start = max(1, int(1e-3 / best)), time.perf_counter()
        for _ in range(batch):
            run()
        best = min(best, (time.perf_counter() - start) / batch)
        if time.perf_counter() > deadline:
            return best, result


def measure(case: Case, levels: list[str], rounds: int = ROUNDS) -> Result:
    """Interleaves the contenders. The peer keeps its best time over one and two BLAS threads."""
    result, peer, run_time, setup_time = Result(case), case.peer, np.inf, np.inf
    for turn in range(rounds):
        if turn == 0 or run_time < SLOW_SECONDS:
            for count in (1, 2) if peer.uses_blas else (None,):
                with threadpool_limits({"blas": count, "openmp": count} if count else None):
                    seconds, output = best_time(peer.run)
                    if seconds < run_time:
                        run_time, setup_time = seconds, best_time(peer.setup)[0] if peer.setup else 0.0
            theirs = peer.answer(output)
            # Idle BLAS and JAX workers spin for a while, and would be charged to us.
            time.sleep(0.15)
        for level in levels:
            core.cap_simd(level)
            seconds, output = best_time(case.ours.run)
            result.ours[level] = min(seconds / case.ours.units, result.ours.get(level, np.inf))
            if turn == 0 and not case.agree(ours := case.ours.answer(output), theirs):
                raise SystemExit(f"{case.name} on {level}: our answer {ours} disagrees with {theirs}")
    result.peer = (run_time - setup_time) / peer.units
    core.cap_simd(levels[0])
    return result
