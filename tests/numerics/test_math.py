"""The math module, powers and round(), against Python."""

import math
import os
from fractions import Fraction

import numpy as np
import pytest

from kernlet import cuda, errors, njit
from support.elementwise import (
    assert_expressions_match,
    evaluate_expressions,
    evaluate_in_python,
    make_pairs,
    make_samples,
)

FLOAT_DTYPES = [np.float32, np.float64]
NUMPY_NAMES = {name: name for name in "cbrt cos cosh exp exp2 expm1 log log10 log1p log2 sin sinh tan tanh".split()}
NUMPY_NAMES |= {"a" + name: "arc" + name for name in "cos cosh sin sinh tan tanh".split()}

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.mark.parametrize("dtype", FLOAT_DTYPES)
def test_functions_are_accurate(dtype):
    x, y = make_pairs(make_samples(dtype))
    wide = x.astype(np.longdouble)
    expected = {f"math.{name}(x)": getattr(np, ufunc)(wide).astype(dtype) for name, ufunc in NUMPY_NAMES.items()}
    expected |= {f"math.{name}(x)": evaluate_in_python(getattr(math, name), dtype, x) for name in ("erf", "erfc")}
    expected["math.atan2(x, y)"] = np.arctan2(wide, y).astype(dtype)
    expected["math.hypot(x, y)"] = np.hypot(wide, y).astype(dtype)
    expected["math.pow(x, y)"] = expected["x ** y"] = np.power(wide, y).astype(dtype)
    expected["math.log(x, y)"] = (np.log(wide) / np.log(y.astype(np.longdouble))).astype(dtype)
    expected["math.degrees(x)"] = np.degrees(wide).astype(dtype)
    expected["math.radians(x)"] = np.radians(wide).astype(dtype)
    assert_expressions_match(expected, ulps=5, x=x, y=y)


@pytest.mark.parametrize("dtype", FLOAT_DTYPES)
def test_exactly_specified_functions_match_bit_for_bit(dtype):
    x, y = make_pairs(make_samples(dtype))
    names = "ceil fabs floor sqrt trunc isnan isinf isfinite".split()
    expected = {f"math.{name}(x)": getattr(np, name)(x) for name in names}
    expected |= {f"math.{name}(x, y)": getattr(np, name)(x, y) for name in ("copysign", "fmod", "nextafter")}
    expected |= {f"math.{name}(x)[{n}]": getattr(np, name)(x)[n] for name in ("frexp", "modf") for n in (0, 1)}
    expected["math.frexp(x)[1]"][~np.isfinite(x)] = 0
    expected["math.remainder(x, y)"] = evaluate_in_python(math.remainder, dtype, x, y)
    expected["math.isclose(x, y, rel_tol=0.3)"] = evaluate_in_python(
        lambda a, b: math.isclose(a, b, rel_tol=0.3), bool, x, y
    )
    expected["math.ldexp(x, -130)"] = np.ldexp(x, -130)
    expected["math.ldexp(x, 2**32)"] = np.ldexp(x, 5000)
    expected |= {"x // y": x // y, "x % y": x % y}
    if dtype is np.float64:
        expected["math.ulp(x)"] = evaluate_in_python(math.ulp, dtype, x)
    assert_expressions_match(expected, x=x, y=y)


def test_gamma_hypot_and_dist_are_accurate():
    x = np.array([0.3, 2.5, 3.0, 7.25, 20.0])
    texts = [
        "math.gamma(x)",
        "math.lgamma(x + 2)",
        "math.hypot(x, 2, 3.5)",
        "math.dist((x, 1), (2, 5.5))",
        "math.exp(3)",
    ]
    assert_expressions_match({text: np.array([eval(text) for x in x.tolist()]) for text in texts}, ulps=12, x=x)


def test_integer_math_functions_match_python():
    n, k = make_pairs(np.array([0, 1, 2, 5, 12, 20]))
    big = np.resize([2**62, 2**63 - 1, 3037000499**2, 3037000499**2 - 1, 2**52 + 2**27], len(n))
    texts = ["math.gcd(-n, k, 30)", "math.lcm(n, -k)", "math.isqrt(big)", "math.factorial(n)", "math.perm(n, k)"]
    texts += ["math.perm(n)", "math.prod((n, k, 3))", "math.comb(n, k)", "math.comb(n + 46, k + 13)"]
    assert_expressions_match(
        {text: evaluate_in_python(eval("lambda n, k, big: " + text), np.int64, n, k, big) for text in texts},
        n=n,
        k=k,
        big=big,
    )
    with pytest.raises(ValueError, match="negative"):
        evaluate_expressions({"math.isqrt(n)": np.int64}, n=np.array([-1]))


@pytest.mark.parametrize("dtype", FLOAT_DTYPES)
def test_integer_powers_of_floats_are_correctly_rounded(dtype):
    x, n = make_pairs(np.array([10, 2, 3, -3, 0.1, -1.7, 1.0001, 7], dtype), np.arange(-25, 26))
    exact = evaluate_in_python(lambda a, b: float(Fraction(a) ** b), dtype, x, n)
    assert_expressions_match(
        {"x ** n": exact, "math.pow(x, y)": exact, "pow(x, y)": exact}, x=x, n=n, y=n.astype(dtype)
    )


@pytest.mark.parametrize("dtype", FLOAT_DTYPES)
def test_constant_exponents_are_accurate(dtype):
    x = make_samples(dtype)
    wide, double = x.astype(np.longdouble), x.astype(np.float64)
    expected = {f"x ** {n}": np.power(wide, n).astype(dtype) for n in (0, 1, 2, -1)}
    expected |= {"x ** 2.0": double * double, "x ** 0.5": np.where(np.isinf(x), np.inf, abs(np.sqrt(double)))}
    assert_expressions_match(expected, x=x)
    assert_expressions_match(
        {f"x ** {n}": np.power(wide, n).astype(dtype) for n in (3, 6, -3, 17, -21, 2**40, 2**53 + 1)}, ulps=4, x=x
    )
    expected = {f"x ** np.float32({n})": np.power(wide, np.longdouble(n)).astype(dtype) for n in (1.5, 2.5, -1.5, -2.5)}
    expected["x ** np.float32(-0.5)"] = (1 / np.where(np.isinf(x), np.inf, abs(np.sqrt(wide)))).astype(dtype)
    assert_expressions_match(expected | {"np.float32(2) ** x": np.exp2(wide).astype(dtype)}, ulps=3, x=x)


def test_powers_of_a_loop_invariant_base_are_accurate():
    @cuda.jit
    def kernel(bases, exponents, out):
        base = bases[cuda.grid(1)]
        for k in range(exponents.size):
            out[cuda.grid(1), k] = (base + base) ** exponents[k]

    bases, exponents = np.float32([5, 0.3, 0, -1.5, np.inf]), np.float32([0.5, 3, -1.25, 0, 7, 2.75])
    out = np.zeros((5, 6), np.float32)
    kernel[1, 5](bases, exponents, out)
    np.testing.assert_allclose(out, (2 * bases[:, None]) ** exponents, rtol=1e-6)
    assert out[0, [1, 3, 4]].tolist() == [1e3, 1, 1e7]


def test_integer_powers_are_exact():
    x, n = make_pairs(make_samples(np.int64, 8), np.array([0, 1, 2, 3, 39, 63, 2**40 + 1]))
    small = x.astype(np.uint8)
    expected = {
        "x ** n": x**n,
        "x ** 3": x**3,
        "2 ** n": 2**n,
        "(-1) ** -n": (-1) ** n,
        "2.0 ** -n": 0.5**n,
        "(small + 1) ** -1": 1 / (small + 1.0),
        "small ** small": small.astype(np.uint64) ** small,
    }
    assert_expressions_match(expected, x=x, n=n, small=small)
    with pytest.raises(ValueError, match="negative integer powers .* -3"):
        evaluate_expressions({"2 ** n": np.int64}, n=np.array([-3]))
    for dtype in (np.int64, np.float32):
        with pytest.raises(ZeroDivisionError):
            evaluate_expressions({"x ** -1": dtype}, {"debug": True, "opt": False}, x=np.zeros(1, dtype))


def test_round_matches_python():
    ties = [
        0.5,
        1.5,
        2.5,
        2.675,
        0.125,
        0.285,
        1e22,
        5e-324,
        2.5e-30,
        1.5e300,
        25.0,
        250.0,
        1e15 + 0.5,
        0.49999999999999994,
    ]
    x, n = make_pairs(
        np.concatenate([make_samples(np.float64, 200), ties]),
        np.array([*range(-4, 19), -22, -300, 30, 310, 324, -(2**40)]),
    )
    assert_expressions_match(
        {"round(x, n)": evaluate_in_python(round, np.float64, x, n.clip(-400), fallback=x * np.inf)}, x=x, n=n
    )
    x = x[abs(x) < 1e18]
    single = x.astype(np.float32)
    integer = x.astype(np.int64)
    expected = {
        "round(x)": evaluate_in_python(round, np.int64, x),
        "round(single, 2)": evaluate_in_python(lambda a: round(a, 2), np.float32, single),
        "round(integer, -1)": evaluate_in_python(lambda a: round(a, -1), np.int64, integer),
        "round(integer + 2**60)": integer + 2**60,
    }
    assert_expressions_match(expected, x=x, single=single, integer=integer)


def test_math_result_types_follow_numba_rules():
    f4, f8, i4 = np.float32, np.float64, np.int32
    results = {
        "math.floor(i)": np.int64,
        "math.sqrt(b)": f8,
        "math.atan2(f, b)": f4,
        "math.atan2(f, i)": f8,
        "f ** i": f4,
    }
    results |= {"f ** 2.0": f8, "math.pow(f, i)": f4, "math.pow(f, 2)": f8, "math.pow(i, i)": f8, "i ** f": f8}
    results |= {"b ** i": np.int64, "round(f)": np.int64, "math.gcd(i, b)": i4, "cuda.fma(f, f, f)": f4}
    actual = evaluate_expressions(results, f=np.array([2], f4), i=np.array([3], i4), b=np.array([4], np.uint8))
    assert actual["i ** f"] == 9


def test_fastmath_results_are_within_tolerance():
    x = np.linspace(0.1, 1.4, 50, dtype=np.float32)
    names = "sin cos tan exp log log2 log10 tanh".split()
    actual = evaluate_expressions(
        {f"math.{name}(x)": np.float32 for name in names} | {"x ** x": np.float32}, {"fastmath": True}, x=x
    )
    for values, expected in zip(actual.values(), [getattr(np, name)(x) for name in names] + [x**x], strict=True):
        np.testing.assert_allclose(values, expected, rtol=1e-3, atol=1e-6)


def test_constant_expressions_can_be_array_shapes():
    n = 8

    @cuda.jit
    def kernel(out):
        out[:] = cuda.local.array((n**2, int(math.log2(n)), int(math.ceil(n / 3)), round(math.sqrt(n))), np.int8).shape

    out = np.zeros(4, np.int64)
    kernel[1, 1](out)
    assert list(out) == [64, 3, 3, 3]


def test_complex_argument_is_rejected():
    with pytest.raises(errors.TypingError, match="complex128"):
        evaluate_expressions({"math.sqrt(z)": np.complex128}, z=np.array([1j]))


@pytest.mark.parametrize("dtype", FLOAT_DTYPES)
def test_floor_division_near_a_multiple_matches_numpy(dtype):
    y, count = make_pairs(
        make_samples(dtype, 100), np.array([1, -3, 10, 1001, -(2**20) - 1, 2**22 - 3, 2**24, 2**50 - 1, 2**53])
    )
    product = (y * count).astype(dtype)
    x, y = np.concatenate([product, np.nextafter(product, 0), np.nextafter(product, product * 2)]), np.tile(y, 3)
    assert_expressions_match({"x // y": x // y, "x % y": x % y}, x=x, y=y)


@pytest.mark.parametrize("dtype", FLOAT_DTYPES)
def test_integer_valued_results_are_exact(dtype):
    n = np.arange(1, 121).astype(dtype)
    digits, small = n % (np.finfo(dtype).precision + 4), n % 12
    expected = {
        "math.log2(math.ldexp(one, int(n)))": n,
        "math.log2(math.ldexp(one, -int(n)))": -n,
        "math.exp2(n)": 2**n,
        "np.float32(2) ** -n": 2**-n,
    }
    expected |= {
        "math.log10(ten)": digits,
        "math.log10(one / ten)": 0 - digits,
        "math.cbrt(n * n * n)": n,
        "math.pow(n * n, one / (one + one))": n,
    }
    expected |= {"math.hypot(n + n + n, n + n + n + n)": 5 * n, "math.log(one)": 0 * n, "math.exp(n - n)": n / n}
    expected["math.gamma(small + one)"] = evaluate_in_python(lambda k: math.factorial(int(k)), dtype, small)
    assert_expressions_match(
        expected, n=n, one=n / n, ten=evaluate_in_python(lambda k: 10**k, dtype, digits), small=small
    )


@pytest.mark.cpu
def test_results_are_bitwise_identical_for_any_simd_width(run_python):
    source = f"""
        import hashlib, sys
        import numpy as np
        sys.path.insert(0, {os.path.dirname(os.path.dirname(__file__))!r})
        from support.elementwise import evaluate_expressions, make_pairs, make_samples

        texts = [f"math.{{name}}(x)" for name in "exp exp2 log log2 sin cos tanh erf".split()]
        texts += ["x ** y", "x % y", "x // y", "math.hypot(x, y)", "np.fmin(x, y)"]
        for dtype in (np.float32, np.float64):
            x, y = make_pairs(make_samples(dtype))
            for values in evaluate_expressions(dict.fromkeys(texts, dtype), x=x, y=y).values():
                print(hashlib.sha1(np.where(np.isnan(values), np.nan, values)).hexdigest())
    """
    widest, narrow, narrowest, scalar = (
        run_python(source, KERNLET_CPU_VECTOR_BITS=bits, KERNLET_CHECK="").stdout for bits in (None, "256", "128", "0")
    )
    assert widest == narrow == narrowest == scalar


def test_njit_math_functions_match_python_exactly():
    function = njit(lambda x: (math.exp(x), math.log(x), math.sin(x), math.tanh(x)))
    for x in np.linspace(0.1, 9, 200).tolist():
        assert function(x) == function.py_func(x)
