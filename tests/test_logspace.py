"""logsumexp, softmax and log_softmax are accurate drop-ins for SciPy's."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import likeliest as lk
from reference import LENGTHS, LONG
from reference import logspace as reference

pytestmark = pytest.mark.usefixtures("simd")
each_function = pytest.mark.parametrize("name", ["logsumexp", "softmax", "log_softmax"])

INF, NAN = math.inf, math.nan
AXES = [None, 0, 1, 2, -1, -3, (0,), (0, 1), (0, 2), (2, 1), (-1, 0), (0, 1, 2), ()]


def unaligned(a):
    return np.frombuffer(b"\0" + a.tobytes(), a.dtype, offset=1).reshape(a.shape)


def field_of_records(a):
    records = np.zeros(a.shape, [("flag", "i1"), ("value", a.dtype)])
    records["value"] = a
    return records["value"]


LAYOUTS = {
    "c": np.ascontiguousarray,
    "fortran": np.asfortranarray,
    "permuted": lambda a: a.transpose(1, 2, 0),
    "strided": lambda a: a[::2, 1:, ::3],
    "reversed": lambda a: a[::-1, :, ::-1],
    "broadcast_first": lambda a: np.broadcast_to(a[:1], a.shape),
    "broadcast_last": lambda a: np.broadcast_to(a[..., :1], a.shape),
    "unit_axis": lambda a: a[:, 2:3],
    "byte_swapped": lambda a: a.astype(a.dtype.newbyteorder()),
    "unaligned": unaligned,
    "field_of_records": field_of_records,
}


def noise(shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def assert_matches_reference(name, a, axis=None):
    got, wanted = getattr(lk, name)(a, axis=axis), getattr(reference, name)(a, axis)
    is_single = a.dtype.itemsize == 4
    assert (got.shape, got.dtype) == (wanted.shape, np.float32 if is_single else np.float64), f"axis {axis}"
    floor = 1e-14 if name == "logsumexp" else 1e-37 if is_single else 1e-300
    assert_allclose(got, wanted, rtol=1e-6 if is_single else 1e-12, atol=floor, err_msg=f"axis {axis}")


@each_function
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_every_length(name, dtype):
    for n in (*LENGTHS[1:], LONG):
        assert_matches_reference(name, (5 * noise(n)).astype(dtype))


@each_function
@pytest.mark.parametrize("axis", [0, 1])
def test_every_length_along_and_across_the_axis(name, axis):
    for shape in [*itertools.product(LENGTHS[1:], (3, 17)), (LONG, 2)]:
        a = 5 * noise(shape)
        assert_matches_reference(name, a, axis)
        assert_matches_reference(name, a.T.copy(), axis)


@each_function
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("n", [47, 48, 49, 65535, 65536, 65537])
@pytest.mark.parametrize("cell", [-INF, -800, 800, NAN])
def test_one_far_cell_in_a_row_of_middling_length(name, dtype, n, cell):
    a = noise((2, n)).astype(dtype)
    a[1, -1] = cell
    assert_matches_reference(name, a, 1)


@each_function
@given(
    n=st.sampled_from(LENGTHS[1:]),
    offset=st.sampled_from([0, 710, -746, 1e8, -1e15, 1e300, -1e300]),
    spread=st.sampled_from([0, 1e-300, 1e-9, 1, 40, 1000, 1e300]),
    arrange=st.sampled_from([np.asarray, np.sort, lambda a: np.sort(a)[::-1]]),
)
def test_extreme_magnitudes_in_any_order(name, n, offset, spread, arrange):
    assert_matches_reference(name, arrange(offset + spread * noise(n)))


@each_function
@given(data=st.data(), shape=arrays.array_shapes(max_dims=4, max_side=5))
def test_any_array_and_axes(name, data, shape):
    a = data.draw(arrays.arrays(float, shape, elements=st.floats(-1e3, 1e3)))
    assert_matches_reference(name, a, data.draw(arrays.valid_tuple_axes(len(shape))))


@each_function
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_and_axis(name, layout):
    for dtype, axis in itertools.product((np.float64, np.float32), AXES):
        assert_matches_reference(name, LAYOUTS[layout]((4 * noise((5, 9, 35))).astype(dtype)), axis)


@each_function
def test_the_input_is_left_alone(name):
    a = noise((40, 9))
    getattr(lk, name)(a, axis=1)
    assert_array_equal(a, noise((40, 9)))


@each_function
@pytest.mark.parametrize("a", [3.5, [1, 2, 3], (0.5, 2), [[1, 2], [3, 5]], np.arange(4), np.array(2.0)])
def test_scalars_lists_and_integers_behave_as_in_scipy(name, a):
    assert_allclose(getattr(lk, name)(a), getattr(special, name)(a), rtol=1e-14, strict=True)


@each_function
@pytest.mark.parametrize("axis", [2, -3, (0, 0)])
def test_an_impossible_axis_is_refused(name, axis):
    with pytest.raises(ValueError, match="axis"):
        getattr(lk, name)(np.zeros((2, 3)), axis=axis)


@pytest.mark.parametrize("keepdims", [False, True])
@pytest.mark.parametrize("b_shape", [(), (35,), (9, 1), (5, 9, 35)])
def test_weights_signs_and_keepdims_behave_as_in_scipy(keepdims, b_shape):
    a, b = 3 * noise((5, 9, 35)), noise(b_shape, seed=1)
    for axis in AXES[:-1]:
        options = {"axis": axis, "keepdims": keepdims}
        for more in ({}, {"b": np.abs(b)}, {"b": b, "return_sign": True}, {"return_sign": True}):
            got, wanted = lk.logsumexp(a, **options, **more), special.logsumexp(a, **options, **more)
            assert_allclose(got, wanted, rtol=1e-10, atol=1e-12, strict=True)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_weights_may_be_laid_out_unlike_the_terms(layout):
    b = LAYOUTS[layout](noise((5, 9, 35), seed=1))
    a = np.asfortranarray(noise(b.shape))
    for axis in AXES:
        wanted = reference.signed_logsumexp(a, b, axis)
        assert_allclose(lk.logsumexp(a, axis, b, return_sign=True), wanted, atol=1e-10)


@given(
    n=st.sampled_from([*LENGTHS[1:], LONG]),
    offset=st.sampled_from([0, 800, -800]),
    unit=st.sampled_from([1, 1e-300, 1e300]),
)
def test_signed_sums_of_every_length_and_magnitude(n, offset, unit):
    a, b = offset + 5 * noise(n), unit * noise(n, seed=1) * (np.arange(n) % 3 != 2)
    assert_allclose(lk.logsumexp(a, b=b, return_sign=True), reference.signed_logsumexp(a, b), rtol=1e-11)


@pytest.mark.parametrize(
    ("b", "dtype"), [(2.0, np.float32), (np.ones(3, np.float32), np.float32), (np.ones(3), np.float64)]
)
def test_weights_promote_single_precision_as_numpy_does(b, dtype):
    value, sign = lk.logsumexp(np.zeros(3, np.float32), b=b, return_sign=True)
    assert (value.dtype, sign.dtype) == (dtype, dtype)


@pytest.mark.parametrize(
    ("a", "b", "value", "sign"),
    [
        ([0, -55], None, 1.2995814250075031e-24, 1),
        ([0, -55], [1, 1], 1.2995814250075031e-24, 1),
        ([0, -55], [1, -1], -1.2995814250075031e-24, 1),
        ([2, 1.9, 1.8], [-1, 1, 1], 1.67643948671962, 1),
        ([-850, 7], [2, 0], -850 + math.log(2), 1),
        ([0, 0], [1e308, 1e308], math.log(1e308) + math.log(2), 1),
        ([0, -800], [1e-300, 1e300], math.log(1e300) - 800, 1),
        ([1.7e308, -1.7e308], None, 1.7e308, 1),
        ([1, 1], [1, -1], -INF, 0),
        ([1, 2], [0, 0], -INF, 0),
        ([1, 1], [1, -2], 1, -1),
        ([3, INF], None, INF, 1),
        ([INF, INF], None, INF, 1),
        ([INF, -INF], None, INF, 1),
        ([3, INF], [1, -1], INF, -1),
        ([3, INF], [1, 0], 3, 1),
        ([3, NAN], [1, 0], 3, 1),
        ([1, 2], [1, INF], INF, 1),
        ([3, -INF], None, 3, 1),
        ([-INF, -INF], [1, 1], -INF, 0),
        ([INF, INF], [1, -1], NAN, NAN),
        ([INF, NAN], None, NAN, NAN),
        ([1, 2], [1, NAN], NAN, NAN),
    ],
)
def test_sums_that_defeat_the_usual_shift(a, b, value, sign):
    assert_allclose(lk.logsumexp(a, b=b, return_sign=True), (value, sign), rtol=1e-14)
    assert_allclose(lk.logsumexp(a, b=b), NAN if sign < 0 else value, rtol=1e-14)


@pytest.mark.parametrize("n", [2, 9, 33, 1025, LONG])
def test_small_terms_survive_wherever_the_peak_is(n):
    for place in (0, n // 2, n - 1):
        a = np.full(n, -70.0)
        a[place] = 0
        rest = (n - 1) * math.exp(-70)
        assert_allclose(lk.logsumexp(a), rest, rtol=1e-12)
        assert_allclose(lk.logsumexp(np.c_[a, a], axis=0), rest, rtol=1e-11)
        assert_allclose(lk.log_softmax(a)[place], -rest, rtol=1e-12)


@pytest.mark.parametrize("value", [INF, -INF, NAN])
@pytest.mark.parametrize("background", [0.5, -INF])
def test_a_special_value_is_seen_at_any_position_and_only_in_its_own_sum(value, background):
    for n in (2, 9, 33, 257, 2049, LONG):
        for place in (0, n // 2, n - 1):
            a = np.full((2, n), background)
            a[0, place] = value
            wanted = reference.logsumexp(a, axis=1)
            assert_allclose(lk.logsumexp(a[0]), wanted[0], rtol=1e-13)
            assert_allclose(lk.logsumexp(a, axis=1), wanted, rtol=1e-13)
            assert_allclose(lk.logsumexp(a.T.copy(), axis=0), wanted, rtol=1e-13)


@pytest.mark.parametrize("name", ["softmax", "log_softmax"])
@pytest.mark.parametrize("row", [[0, -INF, 1], [-INF, -INF, -INF], [0, NAN, 1], [0, -2000, 1e300]])
def test_special_values_normalise_as_in_scipy(name, row):
    a = np.array([row, [1, 2, 3]])
    with np.errstate(all="ignore"):
        wanted = getattr(special, name)(a, axis=1)
    assert_allclose(getattr(lk, name)(a, axis=1), wanted, rtol=1e-14)
    assert_allclose(getattr(lk, name)(a.T.copy(), axis=0), wanted.T, rtol=1e-14)


@pytest.mark.parametrize("name", ["softmax", "log_softmax"])
def test_an_infinite_term_has_no_defined_share(name):
    assert np.isnan(getattr(lk, name)([0, INF, 1])[1])


@pytest.mark.parametrize("shape", [(0,), (0, 3), (3, 0), (2, 0, 4), (0, 0)])
def test_an_empty_sum_is_zero(shape):
    a = np.empty(shape)
    for axis, keepdims, b in itertools.product((None, 0, -1), (False, True), (None, a)):
        wanted = np.sum(a, axis=axis, keepdims=keepdims) - INF
        assert_array_equal(lk.logsumexp(a, axis, b, keepdims), wanted, strict=True)
        assert lk.softmax(a, axis).shape == lk.log_softmax(a, axis).shape == shape


def test_weights_that_do_not_broadcast_are_refused():
    with pytest.raises(lk.DataError, match=r"b has shape \(2,\)"):
        lk.logsumexp([1, 2, 3], b=[1, 2])
