"""The vector exp, log, log1p and expm1 are within 2 ulp of mpmath on every instruction set."""

import functools
import math

import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from likeliest._likeliest import elementary
from reference import LENGTHS, LONG

pytestmark = pytest.mark.usefixtures("simd")

INF, NAN, TINIEST, LARGEST = math.inf, math.nan, 5e-324, 1.7976931348623157e308
LOG_LARGEST = 709.782712893384
DOMAINS = {
    "exp": (-750.0, LOG_LARGEST),
    "expm1": (-750.0, LOG_LARGEST),
    "log": (TINIEST, LARGEST),
    "log1p": (math.nextafter(-1, 0), LARGEST),
}
SPECIAL = {
    "exp": [
        (0.0, 1.0),
        (-0.0, 1.0),
        (-INF, 0.0),
        (-746.0, 0.0),
        (-LARGEST, 0.0),
        (709.79, INF),
        (LARGEST, INF),
    ],
    "expm1": [(0.0, 0.0), (-0.0, -0.0), (-INF, -1.0), (-LARGEST, -1.0), (709.79, INF), (TINIEST, TINIEST)],
    "log": [(1.0, 0.0), (0.0, -INF), (-0.0, -INF), (-TINIEST, NAN), (-1.0, NAN), (-INF, NAN)],
    "log1p": [(0.0, 0.0), (-0.0, -0.0), (-1.0, -INF), (-1.0000001, NAN), (-INF, NAN), (TINIEST, TINIEST)],
}


@functools.cache
def exact(name, x):
    with mpmath.workprec(120):
        return getattr(mpmath, name)(mpmath.mpf(x))


def assert_within_two_ulp(name, values):
    for x, got in zip(values, elementary(name, values), strict=True):
        wanted = exact(name, x)
        assert abs(got - wanted) <= 2 * math.ulp(float(wanted)), f"{name}({x!r}) is {got!r}, not {wanted}"


def hard_arguments(name):
    """Every magnitude, subnormal arguments and results, and the seams of the range reductions."""
    rng, (low, high) = np.random.default_rng(0), DOMAINS[name]
    magnitudes = np.r_[10 ** rng.uniform(-323, 308, 300), 10 ** rng.uniform(-18, 3, 400)]
    roots = 2 ** (np.arange(-8, 9) / 2)
    seams = np.r_[np.arange(-80, 81) * math.log(2) / 2, roots, roots - 1, 2.2250738585072014e-308, low, high]
    values = np.r_[
        magnitudes,
        -magnitudes,
        1 + magnitudes[300:],
        1 - magnitudes[300:],
        magnitudes[300:] - 1,
        rng.uniform(-2, 2, 600),
        rng.uniform(-746, -705, 150),
        rng.uniform(705, 710, 50),
        seams,
        np.nextafter(seams, 0),
    ]
    return values[(values >= low) & (values <= high)].tolist()


@pytest.mark.parametrize("name", DOMAINS)
def test_hard_arguments_are_within_two_ulp(name):
    assert_within_two_ulp(name, hard_arguments(name))


@pytest.mark.parametrize("name", DOMAINS)
@given(data=st.data())
def test_any_arguments_are_within_two_ulp(name, data):
    assert_within_two_ulp(name, data.draw(st.lists(st.floats(*DOMAINS[name]), max_size=20)))


@pytest.mark.parametrize("name", DOMAINS)
def test_special_values_are_exact_down_to_the_sign_of_zero(name):
    arguments, wanted = zip(*SPECIAL[name], (INF, INF), (NAN, NAN))
    assert list(map(repr, elementary(name, list(arguments)))) == list(map(repr, wanted))


@pytest.mark.parametrize("name", DOMAINS)
def test_a_result_depends_on_neither_its_lane_nor_its_neighbours(name):
    values = [0.3, NAN, 1.7, INF, -0.4, 0.0, 1e-310, 25.0, -INF, -720.0, 709.5]
    alone = [elementary(name, [x])[0] for x in values]
    for n in (*LENGTHS, LONG):
        assert_array_equal(elementary(name, np.resize(values, n).tolist()), np.resize(alone, n))


def test_an_unknown_function_is_refused():
    with pytest.raises(ValueError, match="sinh"):
        elementary("sinh", [1.0])
