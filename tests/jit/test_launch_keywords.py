"""Keyword arguments and defaults in a launch, and `forall` over a shape."""

import pickle
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from kernlet import cuda, errors, njit


def store_digits(out, /, a, b=2, c=3, *, d=4, e=5):
    out[0] = 10000 * a + 1000 * b + 100 * c + 10 * d + e


CALLS = [
    ((1,), {}),
    ((), {"a": 1}),
    ((1,), {"c": 7}),
    ((), {"e": 9, "c": 7, "d": 8, "b": 6, "a": 1}),
    ((1, 6), {"".join(["e"]): 9}),
]


@pytest.mark.parametrize("signatures", [None, "void(int64[:], int64, int64, int32, int64, int64)"])
def test_keywords_and_defaults_bind_as_in_python(signatures):
    for call in cuda.jit(signatures)(store_digits)[1, 1], njit(signatures)(store_digits):
        for args, keywords in CALLS:
            expected, actual = np.zeros(1, np.int64), np.zeros(1, np.int64)
            store_digits(expected, *args, **keywords)
            call(actual, *args, **keywords)
            assert actual == expected, (args, keywords)


@pytest.mark.parametrize(
    ("args", "keywords", "message"),
    [
        ((1,), {"f": 1}, "unexpected keyword argument 'f'"),
        ((1,), {"out": 1}, "unexpected keyword argument 'out'"),
        ((1,), {"a": 1}, "multiple values for argument 'a'"),
        ((), {"b": 1}, "missing its argument 'a'"),
        ((1, 2, 3, 4), {}, "takes 4 positional arguments, but got 5"),
    ],
)
def test_invalid_binding_raises(args, keywords, message):
    out = np.zeros(1)
    reference_count = sys.getrefcount(out)
    for call in cuda.jit(store_digits)[1, 1], njit(store_digits):
        with pytest.raises(TypeError, match=message):
            call(out, *args, **keywords)
    assert sys.getrefcount(out) == reference_count


def test_omitted_default_is_a_constant_wherever_it_stands():
    @cuda.jit
    def store_size(out, size=3, offset=0):
        out[0] = cuda.local.array(size, np.int8).size + offset

    out = np.zeros(1)
    store_size[1, 1](offset=10, out=out)
    assert out[0] == 13


def test_keywords_with_star_arguments_and_extensions():
    class DoubleFloats:
        def prepare_args(self, ty, val, stream, retr):
            return ty, 2 * val if isinstance(val, float) else val

    @cuda.jit(extensions=[DoubleFloats()])
    def store_sum(out, first, *rest, scale=10):
        out[0] = scale * (first + len(rest))

    out = np.zeros(1)
    store_sum[1, 1](first=1.5, out=out)
    assert out[0] == 30
    with pytest.raises(errors.UnsupportedError, match="keyword-only"):
        store_sum[1, 1](out, 1.0, 2.0, scale=1)


@cuda.jit
def count_visits(counts, geometry):
    i, j, k = cuda.grid(3)
    if i < counts.shape[0] and j < counts.shape[1] and k < counts.shape[2]:
        counts[i, j, k] += 1
    if i + j + k == 0:
        geometry[:] = cuda.blockDim.x, cuda.blockDim.y, cuda.blockDim.z


@pytest.mark.parametrize("shape", [(700,), (37, 53), [9, 1, 70], (1, 1, 1000), (0, 5), (2, 3, 0)], ids=str)
def test_forall_covers_a_shape(shape):
    counts = np.zeros((*shape, 1, 1)[:3], np.int8)
    pickle.loads(pickle.dumps(count_visits.forall(shape)))(counts, np.zeros(3, np.int64))
    assert_array_equal(counts, 1)


def test_forall_uses_a_given_block_and_otherwise_respects_the_grid_limits():
    counts, geometry = np.zeros((5, 7, 1), np.int8), np.zeros(3, np.int64)
    pickle.loads(pickle.dumps(count_visits.forall((5, 7), (2, 4))))(counts, geometry)
    assert geometry.tolist() == [2, 4, 1] and (counts == 1).all()
    count_visits.forall((2, 65535 * 128 + 1))(counts, geometry)
    assert geometry[1] == 256 and (counts[:2] == 2).all()


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        (((),), ValueError, "1, 2 or 3 integers"),
        (((1, 1, 1, 1),), ValueError, "1, 2 or 3 integers"),
        (((1, 2.0),), TypeError, "sequence of integers"),
        (((4, -1),), ValueError, "negative task count"),
        (((4, 4), 32), ValueError, "positive size for each axis"),
        (((4, 4), (4, 0)), ValueError, "positive size for each axis"),
        ((4, -1), ValueError, "positive size for each axis"),
    ],
)
def test_invalid_forall_raises(arguments, error, message):
    with pytest.raises(error, match=message):
        count_visits.forall(*arguments)
