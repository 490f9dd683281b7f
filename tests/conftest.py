"""Seeded Hypothesis settings, and fixtures for instruction sets and threads."""

import os

import pytest
from hypothesis import HealthCheck, settings

import likeliest as lk
from likeliest import _likeliest as core

settings.register_profile(
    "quick",
    max_examples=25,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.register_profile("thorough", settings.get_profile("quick"), max_examples=1000)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


@pytest.fixture(params=core.simd_levels()[1])
def simd(request):
    """Runs the test once on each instruction set that this CPU has."""
    before = core.simd_levels()[0]
    core.cap_simd(request.param)
    yield request.param
    core.cap_simd(before)


@pytest.fixture
def threads():
    """Gives ``set_num_threads``, and restores the count afterwards."""
    before = lk.get_num_threads()
    yield lk.set_num_threads
    lk.set_num_threads(before)
