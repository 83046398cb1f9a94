"""The 8-bit floats against their definition in exact fractions, and against ml_dtypes."""

import bisect
import math
import subprocess
import sys
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from kernlet import cuda, errors, types
from kernlet.ufunc.sort_keys import make_key_function
from support.elementwise import assert_expressions_match, make_pairs
from support.language import get_compile_error

ml_dtypes = pytest.importorskip("ml_dtypes")
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


class Format:
    """`magnitudes[bits]` is the value that the fields give. The last entry is the first one that overflows."""

    def __init__(self, name, dtype, fraction_bits, overflow_bits, overflow_value):
        self.name, self.dtype, self.overflow_value = name, np.dtype(dtype), overflow_value
        self.type = getattr(types, name)
        bias = 2 ** (6 - fraction_bits) - 1
        fields = (divmod(bits, 2**fraction_bits) for bits in range(overflow_bits + 1))
        self.magnitudes = [
            (bool(exponent) + Fraction(fraction, 2**fraction_bits)) * Fraction(2) ** (max(exponent, 1) - bias)
            for exponent, fraction in fields
        ]
        self.all_values = np.arange(256, dtype=np.uint8).view(dtype)

    def decode(self, bits):
        index, last = bits & 0x7F, len(self.magnitudes) - 1
        magnitude = self.magnitudes[index] if index < last else self.overflow_value if index == last else math.nan
        return math.copysign(magnitude, -1 if bits & 0x80 else 1)

    def round(self, value, saturates=False):
        if math.isnan(value):
            return math.nan
        last = len(self.magnitudes) - 1
        exact = Fraction(min(abs(value), 10**6))
        upper = min(bisect.bisect_left(self.magnitudes, exact), last)
        nearest = min(upper, max(upper - 1, 0), key=lambda bits: (abs(self.magnitudes[bits] - exact), bits % 2))
        return math.copysign(self.decode(min(nearest, last - saturates)), value)

    def round_all(self, values, saturates=False):
        return np.array([self.round(value, saturates) for value in values.tolist()])

    def make_boundary_values(self, dtype):
        """Each value and each midpoint, with both neighbours in `dtype`."""
        values = np.array([*self.magnitudes, *np.convolve(np.array(self.magnitudes, float), [0.5, 0.5])], dtype)
        extremes = np.array([np.inf, np.nan, np.finfo(dtype).max, 1e5], dtype)
        values = np.concatenate([values, np.nextafter(values, dtype(0)), np.nextafter(values, dtype(np.inf)), extremes])
        return np.concatenate([values, -values])


FORMATS = [
    Format("fp8_e4m3", ml_dtypes.float8_e4m3fn, 3, 0x7F, math.nan),
    Format("fp8_e5m2", ml_dtypes.float8_e5m2, 2, 0x7C, math.inf),
]


@pytest.fixture(params=FORMATS, ids=lambda float_format: float_format.name)
def float8(request):
    return request.param


def test_all_256_values_widen_exactly(float8):
    values = np.array([float8.decode(bits) for bits in range(256)])
    assert_array_equal(values, float8.all_values.astype(float))
    finite = np.where(np.isfinite(values), values, 0)
    expected = {f"np.{name}(x)": values.astype(name) for name in ("float16", "float32", "float64")}
    expected |= {
        "np.float64(types.bfloat16(x))": values,
        "np.int32(x) if math.isfinite(x) else np.int32(0)": finite.astype(np.int32),
        "x.view(np.uint8)": np.arange(256, dtype=np.uint8),
        "bool(x)": values != 0,
        "math.isnan(x)": np.isnan(values),
        "math.isinf(x)": np.isinf(values),
        "np.isfinite(x)": np.isfinite(values),
        "np.float64(-x)": -values,
        "np.float64(abs(x))": abs(values),
        "np.float64(np.sqrt(x))": float8.round_all(np.sqrt(values)),
        "np.float64(np.floor(x))": np.floor(values),
        "np.float64(np.nan_to_num(x))": float8.round_all(np.nan_to_num(values), saturates=True),
        "x * np.float32(3)": values.astype(np.float32) * 3,
    }
    for other in FORMATS:
        expected[f"np.float64(types.{other.name}(x))"] = other.round_all(values, saturates=True)
    assert_expressions_match(expected, x=float8.all_values)


def test_conversions_round_to_nearest_even_and_only_the_constructor_saturates(float8):
    sources = {
        f"x{8 * dtype().itemsize}": float8.make_boundary_values(dtype) for dtype in (np.half, np.single, np.double)
    }
    integers = [0, 17, 19, -25, 464, 465, 61439, -61440, 2**24 + 1, 2**63 - 1, -(2**63)]
    sources["n"] = np.resize(integers, len(sources["x32"]))
    expected = {}
    for name, values in sources.items():
        expected[f"np.float64({name}.astype(types.{float8.name}))"] = float8.round_all(values)
        expected[f"np.float64(types.{float8.name}({name}))"] = float8.round_all(values, saturates=True)
    assert_expressions_match(expected, **sources)
    assert_array_equal(sources["x32"].astype(float8.dtype).astype(float), float8.round_all(sources["x32"]))
    assert [float(float8.type(value)) for value in (-math.inf, 17)] == [float8.round(-math.inf, saturates=True), 16]


def test_constants_fold_to_the_run_time_values(float8):
    values = float8.make_boundary_values(np.double)
    constants, scalar_class = tuple(values[values.size // 2 % 7 :: 7].tolist()), float8.dtype.type
    kernel_type = float8.type
    lines = [f"out[{i}] = scalar_class(constants[{i}]), kernel_type(constants[{i}])" for i in range(len(constants))]
    scope = {"constants": constants, "scalar_class": scalar_class, "kernel_type": kernel_type}
    exec("def kernel(out):\n    " + "\n    ".join(lines), scope)
    out = np.zeros((len(constants), 2))
    cuda.jit(scope["kernel"])[1, 1](out)
    assert_array_equal(out, [(float8.round(value), float8.round(value, saturates=True)) for value in constants])


def test_arithmetic_on_all_pairs_matches_ml_dtypes(float8):
    x, y = make_pairs(float8.all_values)
    expected = {f"np.float64(x {symbol} y)": eval(f"x {symbol} y", {"x": x, "y": y}).astype(float) for symbol in "+-*/"}
    expected |= {
        text: eval(text, {"x": x.astype(float), "y": y.astype(float)}) for text in ("x < y", "x == y", "x >= y")
    }
    expected["np.float64(max(x, y))"] = np.where(x.astype(float) < y.astype(float), y, x).astype(float)
    assert_expressions_match(expected, x=x, y=y)


def test_shared_memory_scalars_shuffles_sorting_and_limits(float8):
    element = float8.type

    @cuda.jit
    def kernel(values, scalar, out, limits):
        i = cuda.threadIdx.x
        shared = cuda.shared.array(256, element)
        shared[i] = cuda.ldcg(values, i)
        out[0, i] = cuda.shfl_xor_sync(0xFFFFFFFF, shared[i], 1)
        cuda.atomic.exch(out[1], i, scalar)
        cuda.syncthreads()
        if i == 0:
            shared.sort()
            out[2] = shared
            info = np.finfo(element)
            limits[:] = info.max, info.eps, info.smallest_subnormal, info.maxexp, info.minexp, info.nmant

    out, limits, values = np.zeros((3, 256), float8.dtype), np.zeros(6), float8.all_values.astype(float)
    kernel[1, 256](float8.all_values, float8.dtype.type(-1.5), out, limits)
    assert_array_equal(out.astype(float), [values[np.arange(256) ^ 1], np.full(256, -1.5), np.sort(values)])
    info = ml_dtypes.finfo(float8.dtype)
    assert limits.tolist() == [info.max, info.eps, info.smallest_subnormal, info.maxexp, info.minexp, info.nmant]


def test_device_arrays_convert_and_pass_through_dlpack(float8):
    values = float8.make_boundary_values(np.single)
    shared = cuda.from_dlpack(cuda.to_device(values).astype(float8.dtype))
    assert shared.dtype == float8.dtype and cuda.typeof(shared).dtype is float8.type and cuda.is_fp8_supported()
    assert_array_equal(shared.copy_to_host().astype(float), float8.round_all(values))


def test_sort_keys_of_device_arrays_have_the_order_of_the_values(float8):
    get_key = make_key_function(float8.dtype)
    keys = np.zeros(256, np.uint32)

    @cuda.jit
    def kernel(keys):
        keys[cuda.threadIdx.x] = get_key(cuda.threadIdx.x)

    kernel[1, 256](keys)
    assert_array_equal(np.argsort(keys, kind="stable"), np.argsort(float8.all_values.astype(float), kind="stable"))


def test_unsupported_uses_are_rejected():
    values = FORMATS[0].all_values
    assert "cannot update" in get_compile_error(lambda a: cuda.atomic.add(a, 0, 1), values)
    with pytest.raises(errors.NumbaError, match="float8_e4m3fnuz"):
        cuda.jit(lambda a: None)[1, 1](values.view(ml_dtypes.float8_e4m3fnuz))
    with pytest.raises(OverflowError):
        cuda.jit("void(fp8_e4m3)")(lambda x: None)[1, 1](465)


def test_dlpack_works_without_ml_dtypes():
    program = """
import sys
sys.modules["ml_dtypes"] = None
import numpy as np, pytest
from kernlet import cuda, errors, types

@cuda.jit
def widen(first, second, out):
    out[0], out[1] = first[0], second[0]

e4m3, e5m2 = (
    cuda.from_dlpack(cuda.to_device(np.uint8([0x3C]).view(types.as_dtype(element))))
    for element in (cuda.fp8_e4m3, cuda.fp8_e5m2)
)
out = np.zeros((2, 2))
widen[1, 1](e4m3, e5m2, out[0])
widen[1, 1](e5m2, e4m3, out[1])
assert out.tolist() == [[1.5, 1], [1, 1.5]]
with pytest.raises((TypeError, errors.NumbaError), match="ml_dtypes"):
    cuda.jit(lambda x: None)[1, 1](e4m3[0])
"""
    subprocess.run([sys.executable, "-c", program], check=True)
