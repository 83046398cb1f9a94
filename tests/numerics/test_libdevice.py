"""cuda.libdevice, against Python's arithmetic on exact numbers."""

import math
from fractions import Fraction
from statistics import NormalDist

import numpy as np
import pytest

from kernlet import cuda
from support.elementwise import assert_expressions_match, evaluate_in_python, make_pairs, make_samples

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def qualify_names(values):
    return {"cuda.libdevice." + text: expected for text, expected in values.items()}


def test_every_function_compiles_and_runs():
    calls = []
    for name in dir(cuda.libdevice):
        if not name.startswith("_"):
            arity = getattr(cuda.libdevice, name).__doc__.partition(")")[0].count(",") + 1
            calls.append(f"cuda.libdevice.{name}({', '.join(['x'] * arity)})")
    assert len(calls) == 317
    tuple_functions = (".frexp", ".modf", ".remquo", "sincos")
    scalar_calls = [call + "[0]" if any(name in call for name in tuple_functions) else call for call in calls]
    texts = [f"math.isnan({call})" for call in scalar_calls]
    assert_expressions_match({text: np.array([False]) for text in texts}, x=np.array([1.0]))


@pytest.mark.parametrize(("dtype", "suffix"), [(np.float32, "f"), (np.float64, "")])
def test_special_functions_are_accurate(dtype, suffix):
    x = np.array([1e-30, 1e-5, 0.01, 0.2, 0.45, 0.55, 0.75, 0.99, 0.99999], dtype)
    wide = x.astype(np.longdouble)
    quantile = evaluate_in_python(NormalDist().inv_cdf, np.float64, x)
    angle = 4 * np.arctan(np.longdouble(1)) * wide
    values = {"normcdfinv": quantile, "normcdf": evaluate_in_python(NormalDist().cdf, dtype, x), "exp10": 10**wide}
    values |= {"erfcinv": evaluate_in_python(lambda p: -NormalDist().inv_cdf(p / 2) / math.sqrt(2), dtype, x)}
    values |= {"erfcx": evaluate_in_python(lambda v: math.exp(v * v) * math.erfc(v), dtype, x), "cospi": np.cos(angle)}
    values |= {
        "rsqrt": wide**-0.5,
        "rcbrt": 1 / np.cbrt(wide),
        "sinpi": np.sin(np.minimum(wide, 1 - wide) * angle / wide),
    }
    for n in (0, 1):
        terms = [(-1) ** k * (wide / 2) ** (2 * k + n) / math.factorial(k) / math.factorial(k + n) for k in range(12)]
        values[f"j{n}"] = sum(terms)
    expected = {f"{name}{suffix}(x)": exact.astype(dtype) for name, exact in values.items()}
    expected[f"erf{suffix}(cuda.libdevice.erfinv{suffix}(x))"] = x
    expected[f"erfcx{suffix}(x * 0 + 30)"] = np.full_like(x, 0.01879588886141675)
    expected[f"normcdf{suffix}(x * 0 - 10)"] = np.full_like(x, 7.619853024160525e-24)
    assert_expressions_match(qualify_names(expected), ulps=12, x=x)


def round_directed(exact, dtype, mode):
    nearest = dtype(exact)
    if mode == "rz":
        mode = "rd" if exact > 0 else "ru"
    if mode == "rd" and Fraction(float(nearest)) > exact:
        return np.nextafter(nearest, dtype(-np.inf))
    return np.nextafter(nearest, dtype(np.inf)) if mode == "ru" and Fraction(float(nearest)) < exact else nearest


def test_arithmetic_and_conversions_respect_each_rounding_mode():
    random = np.random.default_rng(3)
    x, y = random.normal(size=(2, 100)) * 100
    arguments = {
        "x": x,
        "y": y,
        "a": x.astype(np.float32),
        "b": y.astype(np.float32),
        "n": (x * 2**52).astype(np.int64),
    }
    formulas = {
        "dadd(x, y)": "x + y",
        "dmul(x, y)": "x * y",
        "ddiv(x, y)": "x / y",
        "drcp(x)": "1 / x",
        "ll2double(n)": "n",
    }
    formulas |= {"fma(x, y, x)": "x * y + x", "ull2double(n)": "n % 2**64"}
    float32_formulas = {
        "fadd(a, b)": "a + b",
        "fsub(a, b)": "a - b",
        "fmul(a, b)": "a * b",
        "fdiv(a, b)": "a / b",
        "frcp(a)": "1 / a",
    }
    float32_formulas |= {
        "fmaf(a, b, a)": "a * b + a",
        "double2float(x)": "x",
        "ll2float(n)": "n",
        "uint2float(n)": "n % 2**32",
    }
    rows = [
        dict(zip(arguments, map(Fraction, row), strict=True))
        for row in zip(*(a.tolist() for a in arguments.values()), strict=True)
    ]
    expected = {}
    for mode, round_to_integer in {"rn": round, "rz": math.trunc, "rd": math.floor, "ru": math.ceil}.items():
        for call, formula in (formulas | float32_formulas).items():
            dtype = np.float32 if call in float32_formulas else np.float64
            expected[call.replace("(", f"_{mode}(")] = np.array(
                [round_directed(eval(formula, row), dtype, mode) for row in rows]
            )
        expected[f"double2int_{mode}(x)"] = evaluate_in_python(round_to_integer, np.int32, x)
        expected[f"float2ull_{mode}(a)"] = evaluate_in_python(round_to_integer, np.int64, arguments["a"]).clip(0)
    expected["float2int_rn(x * 1e20)"] = np.where(x > 0, 2**31 - 1, -(2**31)).astype(np.int32)
    expected["float2int_rn(x * np.nan)"] = np.zeros(100, np.int32)
    expected["double2ll_rz(x * np.nan)"] = np.full(100, -(2**63))
    assert_expressions_match(qualify_names(expected), **arguments)


def test_integer_functions_match_python():
    x, y = make_pairs(make_samples(np.int32, 10))
    formulas = {"hadd(x, y)": "(x + y) >> 1", "rhadd(x, y)": "(x + y + 1) >> 1", "uhadd(x, y)": "(u + v) >> 1"}
    formulas |= {"urhadd(x, y)": "(u + v + 1) >> 1", "mulhi(x, y)": "x * y >> 32", "umulhi(x, y)": "u * v >> 32"}
    formulas |= {"umul24(x, y)": "u % 2**24 * (v % 2**24)", "sad(x, y, 5)": "abs(x - y) + 5", "abs(x)": "abs(x)"}
    formulas |= {"mul24(x, y)": "((x + 2**23) % 2**24 - 2**23) * ((y + 2**23) % 2**24 - 2**23)"}
    formulas |= {"usad(x, y, 5)": "abs(u - v) + 5", "umin(x, y)": "min(u, v)", "max(x, y)": "max(x, y)"}
    formulas |= {
        "byte_perm(x, y, 0x5410)": "u % 2**16 + (v << 16)",
        "double2hiint(cuda.libdevice.hiloint2double(5, y))": "5",
    }
    formulas |= {"mul64hi(x << 32, y << 20)": "x * y >> 12", "umul64hi(x << 32, y << 32)": "u * v"}
    expected = {}
    for call, formula in formulas.items():
        exact = [
            eval(formula, {"x": a, "y": b, "u": a % 2**32, "v": b % 2**32})
            for a, b in zip(x.tolist(), y.tolist(), strict=True)
        ]
        expected[call] = np.array([n % 2**64 for n in exact], np.uint64).astype(np.int64 if "64" in call else np.int32)
    assert_expressions_match(qualify_names(expected), x=x, y=y)


def test_functions_with_two_results_return_both():
    x = np.array([0.5, -2.25, 7.0, 100.5])
    expected = {"sincos(x)[0]": np.sin(x), "sincosf(x)[1]": np.cos(x).astype(np.float32), "frexp(x)[1]": np.frexp(x)[1]}
    expected |= {"modf(x)[1]": np.trunc(x), "remquo(x, 2)[0]": np.array([0.5, -0.25, -1, 0.5])}
    expected |= {
        "sincospi(x)[0]": np.array([1, -math.sqrt(0.5), 0, 1]),
        "sincospi(x)[1]": np.array([0, math.sqrt(0.5), -1, 0]),
    }
    assert_expressions_match(qualify_names(expected), ulps=2, x=x)
