"""Cuts rows into chunks, and compares fits."""

import itertools

import numpy as np
import pytest

import likeliest as lk

#: Uneven, with two empty chunks.
SHARES = np.array([0, 0, 0.002, 0.1, 0.55, 0.55, 0.9, 1])


def rows_of(value):
    """How many rows an argument holds; none if it names columns."""
    if isinstance(value, lk.Censored):
        return len(value._bounds[0]) if value._bounds else 0
    if isinstance(value, dict):
        return len(next(iter(value.values())))
    return len(value) if isinstance(value, np.ndarray) else 0


def cut(value):
    def part(rows):
        if isinstance(value, lk.Censored):
            return lk.Censored(*(bound[rows] for bound in value._bounds))
        return (
            {key: column[rows] for key, column in value.items()} if isinstance(value, dict) else value[rows]
        )

    edges = (SHARES * rows_of(value)).astype(int)
    return lk.Chunks(lambda: (part(slice(*ends)) for ends in itertools.pairwise(edges)))


class Counted:
    def __init__(self, chunks, fails_at=None):
        self.chunks, self.fails_at, self.passes = chunks, fails_at, 0

    def __call__(self):
        self.passes += 1
        yield from self.chunks
        if self.passes == self.fails_at:
            raise OSError("the disk was unplugged")


def assert_same(fit, whole):
    """The estimates agree to a thousandth of a standard error."""
    assert (fit.status, fit.params.keys()) == (whole.status, whole.params.keys())
    assert fit.n == pytest.approx(whole.n, rel=1e-12)
    assert fit.logpost == pytest.approx(whole.logpost, rel=1e-9, abs=1e-6)
    assert fit.bic == pytest.approx(whole.bic, rel=1e-7, abs=1e-3)
    for name, stderr in whole.stderr.items():
        ours, theirs = fit.params[name], whole.params[name]
        assert np.allclose(ours, theirs, rtol=1e-12, atol=1e-3 * np.nan_to_num(stderr)), (name, ours, theirs)
        np.testing.assert_allclose(fit.stderr[name], stderr, rtol=1e-3, err_msg=name)
