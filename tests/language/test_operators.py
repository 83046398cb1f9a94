"""Operators on real numbers: Numba's types, and Python's values."""

import enum
import itertools

import numpy as np
import pytest

from kernlet import cuda, float32, float64, int8, int32, int64, uint8, uint64
from support.language import assert_matches_python, get_runtime_error, make_floats, make_ints

pytestmark = pytest.mark.compiler


def wrap_to_int64(value):
    return (value + 2**63) % 2**64 - 2**63


LARGE_SCALAR = np.float64(1e300)


def test_mixed_uint64_and_signed_operations_are_exact():
    @cuda.jit
    def f(out, unsigned_values, signed_values):
        i = cuda.grid(1)
        u, s = unsigned_values[i], signed_values[i]
        out[i] = (u // s, s // u, u % s, s % u, u < s, u <= s, u == s, u != s, s < u, u >= s, int64(u >> 1))

    pairs = list(itertools.product([1, 7, 2**63, 2**64 - 1], [-(2**63), -7, -1, 2, 7, 2**63 - 1]))
    out = np.zeros((len(pairs), 11), np.int64)
    f[1, len(pairs)](out, np.array([u for u, _ in pairs], np.uint64), np.array([s for _, s in pairs]))
    for row, (u, s) in zip(out.tolist(), pairs, strict=True):
        exact = (u // s, s // u, u % s, s % u, u < s, u <= s, u == s, u != s, s < u, u >= s, u >> 1)
        assert row == [wrap_to_int64(x) for x in exact], (u, s)


def test_integer_operators_match_python():
    def f(out, x, y):
        q, r = divmod(x, y)
        out[:] = (x + y, x - y, x * y, x // y, x % y, q, r, x & y, x | y, x ^ y, ~x, -x, +x, abs(x), x << 3, x >> 2)

    assert_matches_python(f, *[(make_ints(16), x, y) for x in (-17, 0, 17) for y in (-5, 1, 5)])


def test_result_types_follow_numba_rules():
    def f(out, i8, u8, i32, f32):
        out[0] = type(i32 + i32) == int64 and type(u8 * u8) == uint64 and type(u8 - i8) == int64  # noqa: E721
        out[1] = type(f32 * 2.0) == float64 and type(f32 * i8) == float32 and type(f32 + i32) == float64  # noqa: E721
        out[2] = type(i8 / i8) == float64 and type(abs(i8)) == int8 and type(max(i8, i32)) == int32  # noqa: E721
        out[3] = type(cuda.grid(1)) == int64 and type(cuda.threadIdx.x) == int32  # noqa: E721
        out[4] = ~u8 == 254 and uint8(i32 + 256) == 3

    out = make_ints(5)
    cuda.jit(f)[1, 1](out, np.int8(1), np.uint8(1), np.int32(3), np.float32(1))
    assert out.all(), out


def test_min_and_max_match_python_for_nan():
    def f(out, x, y):
        out[:] = (min(x, y), max(x, y), max(x, y, 2), min((x, 1, y)))

    assert_matches_python(
        f, *[(make_floats(4), x, y) for x, y in itertools.product([np.nan, -np.inf, 1.5, 3.0], repeat=2)]
    )


def test_division_by_zero_raises_under_debug():
    def f(out, x):
        out[0] = 1 / x

    assert "division by zero" in get_runtime_error(ZeroDivisionError, f, make_floats(1), 0, debug=True, opt=False)
    out = make_floats(1)
    cuda.jit(f)[1, 1](out, 0)
    assert out[0] == np.inf


def test_numpy_promotion_keeps_float32():
    def f(out, a, scale):
        total = 0.0
        for i in range(a.size):
            total += a[i] / 3.0 + i / scale
        out[0] = total
        out[1] = a[1] / np.float64(3)
        out[2] = max(a[2] / 7, 0.1)

    assert_matches_python(f, (make_floats(3), np.arange(9, dtype=np.float32), 7.0), promotion="numpy")


class Colour(enum.Enum):
    RED = 1
    BLUE = 2


class Level(enum.IntEnum):
    LOW = 0
    HIGH = 5


def test_enum_operations_match_python():
    def f(out, colour, level):
        other = Colour.RED if level else Colour["BLUE"]
        out[0] = (colour == other) + 2 * (colour is not Colour.RED) + 4 * (level == 5) + 8 * colour.value
        out[1] = level * 2 + Level.HIGH
        out[2 + Level.LOW] = level

    assert_matches_python(f, *[(make_ints(3), colour, level) for colour in Colour for level in Level])


def test_numpy_promotion_narrows_only_python_numbers():
    def store_products(out, x, y, factor):
        out[0] = x[0] * cuda.ldcs(y, 0)
        out[1] = x[0] * cuda.atomic.add(y, 0, 0.0)
        out[2] = x[0] * LARGE_SCALAR
        out[3] = x[0] * np.sqrt(1e300) ** 2 / x.size
        out[4] = x[0] * factor

    x, y, out = np.float32([1]), np.float64([1e300]), np.zeros(5)
    kernel = cuda.jit(promotion="numpy")(store_products)
    declared = cuda.jit("void(f8[:], f4[:], f8[:], f8)", promotion="numpy")(store_products)
    for compiled, factor, expected in (kernel, 1e300, np.inf), (kernel, y[0], 1e300), (declared, y[0], 1e300):
        compiled[1, 1](out, x, y, factor)
        np.testing.assert_allclose(out, [1e300] * 4 + [expected])
    assert cuda.vectorize(lambda a, b: a * b, promotion="numpy")(x, y).tolist() == [1e300]
