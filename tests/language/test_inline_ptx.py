"""cuda.inline_ptx. Only a GPU runs it, so the CPU device's tests read the generated PTX."""

import re

import numpy as np
import pytest

from kernlet import cuda, errors, float32, int32, int64


def use_inline_ptx(words, reals, out):
    i = cuda.grid(1)
    out[i, 0] = cuda.inline_ptx("popc.b32 %0, %1;", "=r", int32, "r", words[i])
    out[i, 1] = cuda.inline_ptx("mov.u32 %0, %%laneid;", "=r", int32) + cuda.inline_ptx("mov.u32 %0, %tid.x;", "=r", 0)
    # The results are not the first operands.
    low, high = cuda.inline_ptx("mov.b64 {%1, %2}, %0;", "l", int64(i) << 32 | 7, "=r", int32, "=r", int32)
    out[i, 2] = low * 100 + high
    out[i, 3] = cuda.inline_ptx("add.s32 %0, %0, 5;\n\tmul.lo.s32 %1, %0, 2;", "+r", i, "=r", int32)
    doubled = cuda.inline_ptx("add.f32 %0, %1, %1;", "=f", float32, "f", reals[i])
    cuda.inline_ptx("st.f32 [%0], %1;", "l", reals[i:], "f", doubled)
    cuda.inline_ptx('membar.gl; // "quoted" \\ ??/')


@pytest.mark.gpu
def test_inline_ptx_computes_results_and_writes_memory():
    words, reals, out = (
        np.arange(64, dtype=np.uint32) * 0x04010203,
        np.arange(64, dtype=np.float32),
        np.zeros((64, 4), int),
    )
    cuda.jit(use_inline_ptx)[1, 64](words, reals, out)
    expected = [[int(word).bit_count(), i % 32 + i, 700 + i, (i + 5) * 2] for i, word in enumerate(words)]
    np.testing.assert_array_equal(out, expected)
    np.testing.assert_array_equal(reals, np.arange(64) * 2)


@pytest.mark.nvrtc
def test_inline_ptx_reaches_the_ptx_with_its_operands_in_order():
    ptx, _ = cuda.compile_ptx(use_inline_ptx, "void(uint32[::1], float32[::1], int64[:, ::1])", cc=(9, 0))
    for pattern in [
        r"popc\.b32 %r\d+, %r\d+;",
        r"mov\.u32 %r\d+, %laneid;",
        r"mov\.b64 \{%r\d+, ?%r\d+\}, %rd\d+;",
        r"add\.s32 (%r\d+), \1, 5;\n\tmul\.lo\.s32 %r\d+, \1, 2;",
        r"st\.f32 \[%rd\d+\], %[fr]\d+;",
        re.escape('membar.gl; // "quoted" \\ ??/'),
    ]:
        assert re.search(pattern, ptx), pattern


@pytest.mark.cpu
def test_cpu_device_rejects_inline_ptx_at_its_line():
    kernel = cuda.jit(lambda: cuda.inline_ptx("membar.gl;"))
    with pytest.raises(
        errors.UnsupportedError, match=f"(?s)needs a GPU.*line {kernel.py_func.__code__.co_firstlineno}"
    ):
        kernel[1, 1]()


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda a: cuda.inline_ptx("mov.u32 %0, 1;", "=q", int32), "'=q' is not a constraint"),
        (lambda a: cuda.inline_ptx("mov.u32 %0, 1;", "=", int32), "'=' is not a constraint"),
        (lambda a: cuda.inline_ptx("mov.u32 %0, 1;", "=r"), "each operand of inline_ptx needs a constraint"),
        (lambda a: cuda.inline_ptx("mov.u32 %0, %1;", "=r", int32), "refers to %1, but has 1 operands"),
        (lambda a: cuda.inline_ptx("prefetch.L1 [%0];", "r", a), "needs the constraint l"),
        (lambda a: cuda.inline_ptx(a[0]), "the PTX"),
    ],
)
def test_invalid_inline_ptx_is_rejected(function, message):
    with pytest.raises(errors.TypingError, match=re.escape(message)):
        cuda.jit(device=True)(function).compile_device((float32[::1],))
