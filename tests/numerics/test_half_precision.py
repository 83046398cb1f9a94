"""float16 against NumPy, and bfloat16 against exact fractions."""

import bisect
import math
from fractions import Fraction

import numpy as np
import pytest

from support.elementwise import (
    assert_expressions_match,
    assert_matches_numpy,
    evaluate_expressions,
    evaluate_in_python,
    make_pairs,
    make_samples,
)

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

EVERY_FLOAT16 = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
MAGNITUDES = {
    "f16": EVERY_FLOAT16[:0x7C01].tolist(),
    "bf16": (np.arange(0x7F81, dtype=np.uint32) << 16).view(np.float32).tolist(),
}


def round_to_half(value, half_type, mode="rn"):
    """Rounds the exact `value` to `half_type`, by a binary search through all the magnitudes of that type."""
    magnitudes = MAGNITUDES[half_type]
    upper_index = bisect.bisect_left(magnitudes, abs(value))
    if mode == "rn":
        upper = min(magnitudes[upper_index], 2 * magnitudes[-2] - magnitudes[-3])
        excess = (
            2 * abs(Fraction(value)) - Fraction(upper) - Fraction(magnitudes[upper_index - 1]) if upper_index else 1
        )
        rounds_away = excess > 0 or (excess == 0 and upper_index % 2 == 0)
    else:
        rounds_away = magnitudes[upper_index] == abs(value) or mode == ("rd" if value < 0 else "ru")
    return math.copysign(magnitudes[upper_index if rounds_away else upper_index - 1], -1 if value < 0 else 1)


def test_conversions_and_functions_match_numpy_for_every_float16():
    x = EVERY_FLOAT16
    expected = {
        "np.float32(x)": x.astype(np.float32),
        "np.float64(x)": x.astype(np.float64),
        "-x": -x,
        "abs(x)": abs(x),
    }
    for dtype in (np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.int64, np.uint64):
        limits = np.iinfo(dtype)
        top_bit = (limits.min or 2**63) if limits.bits == 64 else 0
        saturated = [top_bit if v != v else int(min(max(v, limits.min), limits.max)) for v in x.tolist()]
        expected[f"np.{dtype.__name__}(x)"] = np.array(saturated, dtype)
    expected |= {f"math.{name}(x)": getattr(np, name)(x) for name in "floor ceil trunc sqrt fabs isnan isinf".split()}
    expected |= {"cuda.fp16.hrint(x)": np.rint(x), "cuda.fp16.hrcp(x)": np.float16(1) / x}
    assert_expressions_match(expected, x=x)
    wide = x.astype(np.float64)
    names = "sin cos exp exp2 log log2 log10 tanh".split()
    values = {name: getattr(np, name)(wide) for name in names} | {"exp10": 10**wide, "rsqrt": 1 / np.sqrt(wide)}
    assert_expressions_match(
        {f"cuda.fp16.h{name}(x)": exact.astype(np.float16) for name, exact in values.items()}, ulps=1, x=x
    )


def test_conversion_to_float16_rounds_once():
    magnitudes = np.array(MAGNITUDES["f16"][:-1] + [65536])
    ties = (magnitudes[1:] + magnitudes[:-1]) / 2
    x = np.concatenate([ties, -np.nextafter(ties, 0), np.nextafter(ties, np.inf), make_samples(np.float64)])
    n = np.resize(make_samples(np.int64, 500), len(x))
    expected = {
        "np.float16(x)": x.astype(np.float16),
        "np.float16(np.float32(x))": x.astype(np.float32).astype(np.float16),
    }
    for name in "int8 uint8 int16 uint16 int32 uint32 int64 uint64".split():
        expected[f"np.float16(np.{name}(n))"] = n.astype(name).astype(np.float16)
    assert_expressions_match(expected, x=x, n=n)


def test_float16_operators_match_numpy_for_mixed_types():
    x, y = make_pairs(make_samples(np.float16))
    others = {name: np.resize(np.array([-3, 1, 100], name), len(x)) for name in ("int8", "int16", "int32", "float32")}
    texts = [f"x {symbol} {other}" for symbol in "+ - * / < <= > >= == !=".split() for other in ("y", *others)]
    assert_matches_numpy([*texts, "x * y + x"], x=x, y=y, **others)


def test_float16_intrinsics_match_numpy():
    x, y = make_pairs(make_samples(np.float16))
    x, y = x[(x != 0) | (y != 0)], y[(x != 0) | (y != 0)]
    unordered = np.isnan(x) | np.isnan(y)
    values = {
        "hadd": x + y,
        "hsub_rn": x - y,
        "hmul": x * y,
        "hdiv": x / y,
        "hmax": np.fmax(x, y),
        "hmin": np.fmin(x, y),
    }
    values |= {"hmax_nan": np.maximum(x, y), "hmin_nan": np.minimum(x, y), "hadd_sat": np.nan_to_num(x + y).clip(0, 1)}
    for name, ordered_result in {
        "eq": x == y,
        "ne": x != y,
        "lt": x < y,
        "le": x <= y,
        "gt": x > y,
        "ge": x >= y,
    }.items():
        values |= {f"h{name}": ordered_result & ~unordered, f"h{name}u": ordered_result | unordered}
    expected = {f"cuda.fp16.{name}(x, y)": result for name, result in values.items()}
    expected["cuda.fp16.hisinf(x)"] = np.where(np.isinf(x), np.sign(x), 0).astype(np.int32)
    assert_expressions_match(expected, x=x, y=y)


@pytest.mark.parametrize(("half_type", "module"), [("f16", "fp16"), ("bf16", "bf16")])
def test_arithmetic_rounds_once(half_type, module):
    random = np.random.default_rng(2)
    x, y, z = (random.choice(MAGNITUDES[half_type][1:-1], 3000) * random.choice([-1, 1], 3000) for _ in range(3))
    # The product is a rounding tie, which the smallest possible addend must break.
    x[0], y[0], z[0] = 1 + 2.0 ** (-10 if half_type == "f16" else -7), 1.5, -MAGNITUDES[half_type][1]
    x, y, z = (array[abs(x) != abs(y)] for array in (x, y, z))
    exact = {"hadd(x, y)": "x + y", "hsub(x, y)": "x - y", "hmul(x, y)": "x * y", "hdiv(x, y)": "x / y"}
    exact |= {"hfma(x, y, z)": "x * y + z", "hfma_relu(x, y, z)": "max(x * y + z, 0)"}
    expected = {}
    for call, formula in exact.items():
        function = eval("lambda x, y, z: " + formula)
        values = [round_to_half(function(*map(Fraction, row)), half_type) for row in zip(x, y, z, strict=True)]
        expected[f"np.float64(cuda.{module}.{call}) + 0"] = np.array(values) + 0
    assert_expressions_match(expected, x=x, y=y, z=z)


@pytest.mark.parametrize("half_type", ["f16", "bf16"])
def test_conversions_respect_each_rounding_mode(half_type):
    n = np.append(make_samples(np.int64, 300), [2**62 + 2**54 + 1, 2**62 + 1, -(2**62) - 1])
    x = np.resize([v for v in make_samples(np.float32, 300) if np.isfinite(v) and v], len(n))
    narrow = np.array([round_to_half(value, half_type) for value in x.tolist()]).clip(-(2**31), 2**31 - 1)
    names = ["fp16.__ll2half", "fp16.__float2half", "fp16.__half2int"]
    if half_type == "bf16":
        names = ["bf16.int64_to_bfloat16", "bf16.float32_to_bfloat16", "bf16.bfloat16_to_int32"]
    expected = {}
    for mode, round_to_integer in {"rn": round, "rz": math.trunc, "rd": math.floor, "ru": math.ceil}.items():
        expected[f"np.float64(cuda.{names[0]}_{mode}(n))"] = np.array(
            [round_to_half(v, half_type, mode) for v in n.tolist()]
        )
        expected[f"np.float64(cuda.{names[1]}_{mode}(x))"] = np.array(
            [round_to_half(v, half_type, mode) for v in x.tolist()]
        )
        expected[f"cuda.{names[2]}_{mode}(x)"] = evaluate_in_python(round_to_integer, np.int32, narrow)
    assert_expressions_match(expected, n=n, x=x)


def test_bfloat16_operators_have_expected_types_and_values():
    h = "cuda.bf16.bfloat16(x)"
    texts = [f"{h} * {h}", f"{h} + np.int8(1)", f"math.sqrt({h})", f"-{h}"]
    results = {f"isinstance({text}, types.bfloat16)": bool for text in texts} | {f"np.float32({texts[0]})": np.float32}
    results |= {f"{h} + np.float16(1)": np.float32, f"{h} * 2.0": np.float64, f"{h} > 3": bool}
    results |= {f"cuda.bf16.bfloat16_as_uint16({h})": np.uint16}
    actual = [values[0] for values in evaluate_expressions(results, x=np.array([3.14])).values()]
    assert actual == [True] * 4 + [round_to_half(3.140625**2, "bf16"), 4.140625, 6.28125, True, 0x4049]
