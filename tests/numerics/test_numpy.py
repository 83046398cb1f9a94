"""NumPy's ufuncs, reductions and other functions in kernels, against NumPy."""

import numpy as np
import pytest

from kernlet import cuda, errors
from support.elementwise import (
    NAMESPACE,
    assert_expressions_match,
    assert_matches_numpy,
    evaluate_expressions,
    make_pairs,
    make_samples,
)

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

PREDICATES = "equal not_equal less less_equal greater greater_equal logical_and logical_or logical_xor logical_not"
COMMON = PREDICATES + " add multiply absolute isnan isinf isfinite"
MIN_MAX = " maximum minimum fmax fmin"
SIGNED = " subtract negative positive square conjugate"
BITWISE = " bitwise_and bitwise_or bitwise_xor invert"
DIVISIONS = " divide floor_divide remainder fmod sign"
APPROXIMATE = "sqrt exp exp2 log log2 log10 sin cos tan arcsin arccos arctan sinh cosh tanh arcsinh arccosh arctanh"


def format_calls(names):
    return [f"np.{name}({'x' if getattr(np, name).nin == 1 else 'x, y'})" for name in names.split()]


@pytest.mark.parametrize("dtypes", ["i1 i1", "u1 u1", "i4 u4", "i8 i8", "u8 u8"])
def test_integer_ufuncs_match_numpy(dtypes):
    x, y = make_pairs(*(make_samples(dtype, 10) for dtype in dtypes.split()))
    names = COMMON + MIN_MAX + SIGNED + BITWISE + DIVISIONS + " left_shift right_shift gcd bitwise_count"
    assert_matches_numpy(
        [*format_calls(names), "np.power(x, np.uint8(3))", "np.divmod(x, y)[1]", "np.clip(x, y, y)"], x=x, y=y
    )


def test_ufuncs_on_bools_and_mixed_signedness_match_numpy():
    x, y = make_pairs(make_samples(bool))
    assert_matches_numpy(format_calls(COMMON + MIN_MAX + BITWISE + " left_shift square divide"), x=x, y=y)
    x, y = make_pairs(make_samples(np.int64, 5), make_samples(np.uint64, 5))
    assert_matches_numpy(format_calls(PREDICATES + " add maximum"), x=x, y=y)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_float_ufuncs_match_numpy(dtype):
    x, y = make_pairs(make_samples(dtype, 10))
    names = COMMON + SIGNED + DIVISIONS + " reciprocal floor ceil trunc rint fabs signbit copysign heaviside"
    texts = (
        format_calls(names) + [f"np.abs({call})" for call in format_calls(MIN_MAX)] + ["np.ldexp(x, 3)", "np.add(x, 1)"]
    )
    texts += ["np.nan_to_num(x)", "x.astype(np.float32)"]
    if dtype is not np.float16:
        texts += [*format_calls("nextafter spacing"), "np.modf(x)[0]", "np.round(x, 2)", "np.round(x, -1)"]
        texts += ["np.isposinf(x)", "np.isneginf(x)", "np.where(x < y, x, y)", "np.isclose(x, y, 0.25, equal_nan=True)"]
    assert_matches_numpy(texts, x=x, y=y)
    assert_matches_numpy(
        format_calls(APPROXIMATE + " expm1 log1p cbrt arctan2 hypot power float_power deg2rad rad2deg"),
        ulps=6,
        x=x,
        y=y,
    )
    x, y = make_pairs(np.array([0.3, 0.7, 5.5, 800.25], dtype))
    assert_matches_numpy(format_calls("logaddexp logaddexp2"), ulps=4, x=x, y=y)


def test_complex_ufuncs_match_numpy():
    x, y = make_pairs(np.array([0.3 + 0.4j, 0.3 - 2j, -1.5 + 0.1j, 4 + 1j]))
    names = COMMON + MIN_MAX + SIGNED + " divide reciprocal power expm1 log1p " + APPROXIMATE
    others = [
        "np.rint(x * 3)",
        "np.round(x, 1)",
        "np.real(x)",
        "np.imag(x)",
        "np.angle(x, deg=True)",
        "np.isreal(x)",
        "np.sinc(x.real / 5)",
    ]
    assert_matches_numpy(format_calls(names) + others, ulps=16, x=x, y=y)


def test_float_ufuncs_promote_integer_arguments():
    x = np.array([4, 9], np.int16)
    assert_matches_numpy(["np.sqrt(x)", "np.sqrt(np.int32(x))", "np.divide(x, x)", "np.float_power(x, 2)"], x=x)


def test_ufuncs_broadcast_into_out():
    @cuda.jit
    def kernel(out, matrix, row, column):
        np.add(matrix, row, out[0])
        np.multiply(row, column, out=out[1])
        np.negative(np.sqrt(matrix, out[2]), out[2])
        np.greater(matrix.T, 4, out[3].T)
        np.square(3, out=(out[4],))
        np.clip(matrix, 2, 7, out[5])

    matrix, row, column = np.arange(12.0).reshape(3, 4), np.arange(8, dtype=np.int32)[::2], np.array([[1], [2], [3]])
    out, expected = np.zeros((2, 6, 3, 4))
    kernel[1, 1](out, matrix, row, column)
    kernel.py_func(expected, matrix, row, column)
    np.testing.assert_array_equal(out, expected)
    with pytest.raises(ValueError, match="broadcast together: an axis has lengths 4 and 3"):
        kernel[1, 1](out, matrix, np.arange(6, dtype=np.int32)[::2], column)


def test_in_place_operators_match_numpy():
    @cuda.jit
    def kernel(a, n):
        a += n
        a *= 2
        a[0] -= a[1]
        a /= 4
        a **= 2
        n <<= 3
        n |= 1
        n[1:] //= 5
        n %= 7
        n ^= n[0]

    actual, expected = ((np.arange(6.0).reshape(2, 3), np.array([3, -20, 9], np.int8)) for _ in range(2))
    kernel[1, 1](*actual)
    kernel.py_func(*expected)
    np.testing.assert_equal(actual, expected)


def test_overlapping_operands_are_read_first():
    @cuda.jit
    def kernel(a):
        a[0, 1:] += a[0, :-1]
        a[1, :-1] *= a[1, 1:]
        a[2] += a[2, ::-1]
        a[:, 0] += a[:, 1]
        np.add(a[3, :-2], a[3, 2:], a[3, 1:-1])
        a -= a[2]
        a += a.T

    actual, expected = (np.arange(25.0).reshape(5, 5) ** 2 for _ in range(2))
    kernel[1, 1](actual)
    kernel.py_func(expected)
    np.testing.assert_array_equal(actual, expected)


def test_in_place_float_addition_to_integer_array_is_rejected():
    def kernel(a):
        a += 0.5

    with pytest.raises(errors.TypingError, match="array of int64 cannot hold"):
        cuda.jit(kernel)[1, 1](np.arange(3))


def assert_rows_match_numpy(texts, ulps=0, **arguments):
    """Compares each expression with NumPy, where its arguments are rows of the arrays in `arguments`."""
    rows = [dict(zip(arguments, row, strict=True)) for row in zip(*arguments.values(), strict=True)]
    assert_expressions_match(
        {text: np.array([eval(text, NAMESPACE | row) for row in rows]) for text in texts}, ulps, **arguments
    )


@pytest.mark.parametrize("dtype", [bool, np.int8, np.uint16, np.float64, np.complex128])
def test_reductions_match_numpy(dtype):
    a = np.random.default_rng(4).integers(0, 120, (6, 3, 2)).astype(dtype)
    a[1], a[2, 1] = 0, 0
    if a.dtype.kind in "fc":
        a[3, 0, 0] = a[4, 2, 0] = a[4, 1, 1] = np.nan
        a[5] *= 1 - 2j if a.dtype.kind == "c" else -1
    methods = "sum prod all any min max argmin argmax mean var std".split()
    functions = "nansum nanprod nanmin nanmax nanargmin nanargmax nanmean nanvar nanstd count_nonzero".split()
    texts = [f"a.{name}()" for name in methods] + [f"np.{name}(a)" for name in functions]
    texts += ["np.sum(a.T[::-1])", "np.argmax(a.T)", "a[1].max(axis=0)", "np.std(a, ddof=1)", "np.dot(a[0], a[2])"]
    texts += ["a[:0].sum()", "np.array_equal(a[0], a[2])", "np.array_equal(a, a[:1])", "np.allclose(a, a[0])"]
    texts += ["np.vdot(a[0], a[1])"] if dtype is bool else ["np.ptp(a)", "a.sum(dtype=np.complex128)"]
    assert_rows_match_numpy(texts, ulps=4, a=a)


def test_min_of_empty_array_raises():
    with pytest.raises(ValueError, match="empty"):
        evaluate_expressions({"a.min()": np.float64}, a=np.zeros((1, 0)))


def test_searchsorted_matches_numpy():
    table = np.array([1, 2, 2, 2, 5, 8, np.inf, np.nan])
    v = np.array([0, 1, 2, 3, 8, 9, np.inf, np.nan])
    texts = [f"np.searchsorted(a[:{n}], v, side='{side}')" for n in (0, 1, 5, 8) for side in ("left", "right")]
    assert_rows_match_numpy(texts, a=np.tile(table, (len(v), 1)), v=v)


def test_finfo_and_iinfo_match_numpy():
    finfo_fields = (
        "eps epsneg max min tiny smallest_subnormal resolution bits precision nmant nexp maxexp minexp machep negep"
    )
    texts = [
        f"np.finfo(np.{name}).{field}" for name in ("float16", "complex64", "float64") for field in finfo_fields.split()
    ]
    texts += [
        f"np.iinfo(np.{name}).{field}" for name in ("int8", "uint32", "int64") for field in ("min", "max", "bits")
    ]
    assert_rows_match_numpy(
        [*texts, "np.iinfo(np.uint64).max", "np.finfo(a.dtype).max"], a=np.zeros((1, 1), np.float32)
    )


@pytest.mark.parametrize("dtype", [np.float32, np.complex64])
def test_long_single_precision_sums_are_as_accurate_as_numpys(dtype):
    @cuda.jit
    def add_rows(rows, out):
        out[0], out[1], out[2] = rows[0].sum(), np.nansum(rows.T), np.dot(rows[0], rows[1])
        out[3] = rows[0, :129].sum()

    rows, out = np.full((2, 1_000_003), 0.1, dtype), np.zeros(4, dtype)
    add_rows[1, 1](rows, out)
    exact = rows.astype(np.complex128)
    np.testing.assert_allclose(out, [exact[0].sum(), exact.sum(), exact[0] @ exact[1], 12.9], rtol=3e-6)
