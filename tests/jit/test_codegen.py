"""The generated C: user identifiers cannot collide with C's, and no operation has undefined behaviour."""

import math
import re

import numpy as np
import pytest

from kernlet import cuda, float32, int64


def test_identifiers_that_are_reserved_in_c_compile(tmp_path):
    names = "int main linux NULL M_PI kl_add threadIdx work thread t1 result0 größe 变量 _ __asm__ x x_1 x_1_1".split()
    steps = [
        f"    {name} = {previous} * 3 + out[{index}]"
        for index, (previous, name) in enumerate(zip(["1", *names], names))
    ]
    source = "\n".join(["def sinf(out):", *steps, f"    out[0] = {' + '.join(names)}"])
    exec(compile(source, str(tmp_path / 'a "b"\\ */ ??/ é.py'), "exec"), scope := {})
    expected, actual = np.arange(len(names)), np.arange(len(names))
    scope["sinf"](expected)
    cuda.jit(scope["sinf"], lineinfo=True)[1, 1](actual)
    assert actual[0] == expected[0]


def test_generated_source_is_structured_and_keeps_variable_names():
    @cuda.jit
    def collatz(numbers):
        steps, number = 0, numbers[0]
        while number != 1:
            if number % 2:
                number = 3 * number + 1
            else:
                number //= 2
            steps += 1
        numbers[0] = steps

    collatz[1, 1](numbers := np.array([27]))
    (source,) = collatz.inspect_source().values()
    assert numbers[0] == 111 and "goto" not in source and re.search(r"steps_\d+ = ", source)


def test_long_elif_chain_compiles():
    lines = ["def ladder(x, out):", "    if x == 0:", "        y = 0"]
    lines += [f"    elif x == {n}:\n        y = out[1] + {n * n}" for n in range(1, 150)]
    exec("\n".join([*lines, "    else:", "        y = -1", "    out[0] = y"]), scope := {})
    kernel = cuda.jit(scope["ladder"])
    for x in 0, 40, 149, 150:
        kernel[1, 1](x, out := np.zeros(2, np.int64))
        assert out[0] == (x * x if x < 150 else -1)


def test_float_constants_keep_their_bits():
    values = (0.1, -0.0, 1e7, 1e22, 123456789.0, 5e-324, 1e-45, 3.4028235e38, 1.7976931348623157e308, -math.inf, 1 / 3)
    source = "def fill(wide, narrow):\n" + "".join(
        f"    wide[{index}], narrow[{index}] = values[{index}], float32(values[{index}])\n"
        for index in range(len(values))
    )
    exec(source, scope := {"values": values, "float32": float32})
    wide, narrow = np.zeros(len(values)), np.zeros(len(values), np.float32)
    cuda.jit(scope["fill"])[1, 1](wide, narrow)
    with np.errstate(over="ignore"):
        assert wide.tobytes() == np.array(values).tobytes() and narrow.tobytes() == np.float32(values).tobytes()


@pytest.mark.parametrize("float_dtype", [np.float32, np.float64])
def test_float_to_integer_conversion_saturates_on_both_devices(float_dtype):
    @cuda.jit
    def convert(x, a, b, c, d):
        i = cuda.grid(1)
        a[i] = b[i] = c[i] = d[i] = x[i]

    x = np.array(
        [math.nan, 1.9, -1.9, -0.5, 2.0**31, -(2.0**31), 2.0**32, 2.0**63, 2.0**64, -1e30, math.inf] * 3, float_dtype
    )
    outs = [np.zeros(x.size, dtype) for dtype in (np.int32, np.uint32, np.int64, np.uint64)]
    convert[1, x.size](x, *outs)
    for out in outs:
        limits = np.iinfo(out.dtype)
        nan = 0 if x.itemsize == out.itemsize == 4 else limits.min or 1 << limits.bits - 1  # Matches PTX's cvt.
        assert out.tolist() == [int(max(limits.min, min(v, limits.max))) if v == v else nan for v in x.tolist()]


def test_views_with_different_dtypes_alias():
    @cuda.jit
    def type_pun(reals, out):
        words = reals.view(np.int64)
        reals[0] = 1.0
        words[0] += 1 << 52
        out[0] = reals[0]

    type_pun[1, 1](np.zeros(1), out := np.zeros(1))
    assert out[0] == 2.0


TABLE = np.arange(1000, dtype=np.int64) ** 2


@cuda.jit((int64,), device=True)
def recurse_to_zero(n):
    if n < 0:
        raise ValueError("below the ground")
    if n == 0:
        return TABLE[cuda.threadIdx.x] + cuda.shared.array(0, int64)[0], 0
    height, steps = recurse_to_zero(n - 2)
    return height, steps + 1


def test_non_inlined_function_can_use_captures_shared_memory_and_raise():
    @cuda.jit
    def kernel(n, out):
        cuda.shared.array(0, int64)[0] = 5
        cuda.syncthreads()
        t = cuda.threadIdx.x
        out[t, 0], out[t, 1] = recurse_to_zero(n + (t == 7))

    out = cuda.to_device(np.zeros((9, 2), np.int64))
    with pytest.raises(ValueError, match="below the ground"):
        kernel[1, 9, 0, 8](6, out)
        cuda.synchronize()
    assert out.copy_to_host().tolist() == [[t * t + 5, 3] if t != 7 else [0, 0] for t in range(9)]


@pytest.mark.nvrtc
def test_code_library_has_the_ptx_with_numbas_parameters():
    @cuda.jit
    def fill_first(array, value):
        array[0] = value

    overload = next(iter(fill_first.specialize(cuda.to_device(np.zeros(3)), 1.0).overloads.values()))
    ptx = overload._codelibrary.get_asm_str()
    parameters = re.search(rf"\.entry {re.escape(overload.entry_name)}\((.*?)\)", ptx, re.DOTALL)[1]
    assert parameters.count(".param") == 7 + 1


@pytest.mark.nvrtc
@pytest.mark.parametrize("type_name", ["boolean", "int8", "uint16"])
def test_small_integer_becomes_a_bfloat16_without_float64(type_name):
    def convert(values, out):
        out[0] = values[0]

    ptx, _ = cuda.compile_ptx(convert, f"void({type_name}[:], bfloat16[:])", cc=(9, 0))
    assert "bf16" in ptx and "f64" not in ptx
