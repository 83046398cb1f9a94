"""Bit intrinsics, vector types and cache hints."""

import numpy as np
import pytest

from kernlet import cuda, errors
from support.elementwise import assert_expressions_match, evaluate_expressions, evaluate_in_python, make_samples


@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.int32, np.uint32, np.int64])
def test_bit_counting_and_reversal_match_python(dtype):
    x, width = make_samples(dtype), np.iinfo(dtype).bits
    bits = x.view(f"u{width // 8}")
    wide = x.astype(np.uint64 if width == 64 else np.uint32)
    expected = {
        "cuda.popc(x)": evaluate_in_python(int.bit_count, dtype, bits),
        "cuda.clz(x)": evaluate_in_python(lambda n: width - n.bit_length(), dtype, bits),
        "cuda.ffs(x)": evaluate_in_python(lambda n: (n & -n).bit_length(), np.uint32, bits),
        "cuda.brev(x)": np.array([int(f"{n:0{max(width, 32)}b}"[::-1], 2) for n in wide.tolist()], wide.dtype),
        "x.bit_count()": evaluate_in_python(int.bit_count, dtype, x),
        "x.bit_length()": evaluate_in_python(int.bit_length, np.int64, x),
        "cuda.selp(x & 1, x, 2.5)": np.where(x & 1, x, 2.5),
    }
    assert_expressions_match(expected, x=x)


def test_scalar_view_reinterprets_bits():
    x = make_samples(np.float32)
    assert_expressions_match(
        {
            "x.view(np.int32)": x.view(np.int32),
            "(x.view(np.uint32) & 0x7FFFFFFF)": abs(x).view(np.uint32).astype(np.int64),
        },
        x=x,
    )
    with pytest.raises(errors.TypingError, match="same size"):
        evaluate_expressions({"x.view(np.int64)": np.int64}, x=x)


def test_vector_constructors_flatten_and_convert_components():
    x = np.array([1.5, 300.25])
    expected = {
        "cuda.float32x4(cuda.float2(1, x), 3, cuda.float1(4)).y": x.astype(np.float32),
        "cuda.float4(1, cuda.float3(2, 3, x)).w": x.astype(np.float32),
        "cuda.short3(0, 1, x).z": x.astype(np.int16),
        "cuda.ulonglong1(x).x": x.astype(np.uint64),
    }
    assert_expressions_match(expected, x=x)
    assert cuda.double2 is cuda.float64x2
    with pytest.raises(errors.TypingError, match="needs 3 components, but was given 2"):
        evaluate_expressions({"cuda.int3(x, x).x": np.int32}, x=x)
    with pytest.raises(errors.TypingError, match="'z'"):
        evaluate_expressions({"cuda.int2(x, x).z": np.int32}, x=x)


@pytest.mark.parametrize("dtype", [np.int8, np.float16, np.float32, np.uint64])
def test_loads_and_stores_with_cache_hints_preserve_values(dtype):
    @cuda.jit
    def kernel(out, x):
        i = cuda.grid(1)
        own = cuda.local.array(1, dtype)
        cuda.stwb(own, 0, cuda.ldca(x, i))
        cuda.stcg(out, (0, i), cuda.ldcg(own, 0))
        cuda.stcs(out, (1, i), cuda.ldcs(x, i - len(x)))
        cuda.stwb(out, (2, i), cuda.ldlu(x, i))
        cuda.stwt(out, (-1, i), cuda.ldcv(out, (2, i)))

    x = make_samples(dtype)
    out = np.zeros((4, len(x)), dtype)
    kernel[1, len(x)](out, x)
    np.testing.assert_array_equal(out, [x] * 4)
