"""Overloads registered through Kernlet or Numba, and device functions written in CUDA C."""

import math
import operator
import os

import numpy as np
import pytest

from kernlet import cuda, errors, extending, types


def run_kernel(body, *args):
    out = np.zeros(8)
    cuda.jit(body)[1, 1](out, *args)
    return out.tolist()


def check_overloads(extending, types, typing_error):
    """Registers and checks the same overloads through the `extending` module of either Kernlet or Numba."""

    def describe(x, scale=1): ...

    @extending.overload(describe)
    def overload_for_arrays(x, scale=1):
        if isinstance(x, types.Array) and x.dtype in (types.float32, types.float64):
            ndim = x.ndim
            return lambda x, scale=1: 100 * ndim * scale
        raise typing_error("only arrays of floats")

    @extending.overload(describe, prefer_literal=True)
    def overload_for_literals(x, scale=1):
        if isinstance(x, types.StringLiteral):
            length = len(x.literal_value)
            return lambda x, scale=1: length
        if isinstance(x, types.NumberClass):
            bits = x.instance_type.bitwidth
            return lambda x, scale=1: bits

    @extending.overload(describe, target="cpu")
    def overload_for_cpu(x, scale=1):
        return lambda x, scale=1: -1

    @extending.register_jitable
    def double(x, plus=0):
        return 2 * x + plus

    @extending.overload_attribute(types.Array, "final")
    def final(array):
        return lambda array: array[-1]

    @extending.overload_method(types.Integer, "clamped")
    def clamped(x, low, high):
        return lambda x, low, high: min(max(x, low), high)

    @extending.overload(operator.matmul)
    def dot(a, b):
        if isinstance(a, types.UniTuple) and a == b and len(a) == 2:
            return lambda a, b: a[0] * b[0] + a[1] * b[1]

    def body(out, n):
        out[0] = describe(out, scale=n)
        out[1] = describe("four")
        out[2] = describe(np.int16)
        out[3] = double(n, plus=1)
        out[4] = out[:2].final
        out[5] = n.clamped(0, high=2)
        out[6] = (n, 1) @ (2, 5)

    assert double(2) == 4
    assert run_kernel(body, 3) == [300, 4, 16, 7, 4, 2, 11, 0]

    def call_without_matching_overload(out, n):
        out[0] = describe(n)

    with pytest.raises((errors.TypingError, typing_error), match="only arrays of floats"):
        run_kernel(call_without_matching_overload, 3)


def test_kernlet_overloads_are_callable_in_kernels():
    check_overloads(extending, types, errors.TypingError)


def test_numba_overloads_are_callable_in_kernels(run_python):
    pytest.importorskip("numba")
    run_python(
        f"""
        import sys
        import numba.extending
        sys.path.append({os.path.dirname(__file__)!r})
        from test_extending import check_overloads
        check_overloads(numba.extending, numba.types, numba.TypingError)
        """
    )


def test_overload_serves_kernels_and_njit_under_the_import_hook(run_python):
    pytest.importorskip("numba")
    run_python(
        """
        import numba
        import numpy as np
        from numba import cuda
        from numba.cuda import extending, types

        @extending.register_jitable
        def double(x):
            return 2 * x

        @extending.overload_method(types.Array, "corner")
        def corner(array, plus):
            if isinstance(array.dtype, types.Float):
                return lambda array, plus: array[0] + plus

        @extending.overload_attribute(numba.types.Array, "final")
        def final(array):
            if numba.float64 == array.dtype:
                return lambda array: array[-1]

        def body(out):
            out[1] = double(out.corner(1)) + out.final

        for call in numba.njit(body), cuda.jit(body)[1, 1]:
            out = np.array([1.0, 0.0, 10.0])
            call(out)
            assert out[1] == 14
        """,
        python_options=("-m", "kernlet", "run"),
    )


def test_numba_functions_and_types_are_accepted_but_its_builtin_overloads_are_not():
    numba = pytest.importorskip("numba")

    @numba.njit
    def total(values):
        result = 0.0
        for i in numba.prange(len(values)):
            result += values[i]
        return result

    @numba.njit("int32(int32)")
    def truncated(x):
        return x

    def half(x): ...

    @extending.overload(half)
    def overload_with_numba_types(x):
        return (lambda x: x // 2) if numba.int64 == x else (lambda x: x / 2)

    def body(out, n):
        scratch = cuda.local.array(2, numba.float32)
        scratch[:] = numba.float32(0.1)
        out[0], out[1], out[2], out[3] = total(scratch), truncated(2.75), half(n), half(3.0)

    assert run_kernel(body, 3)[:4] == [2 * float(np.float32(0.1)), 2, 1, 1.5]

    def allocate_array(out):
        out[0] = np.linspace(0, 1, 5)[1]

    numba.njit(allocate_array).typingctx.refresh()
    with pytest.raises(errors.TypingError, match="linspace"):
        run_kernel(allocate_array)


def test_overload_for_the_most_specific_target_is_selected():
    def get_target_number(): ...

    extending.overload(get_target_number, target="generic")(lambda: lambda: 1)
    extending.overload(get_target_number, target="cuda")(lambda: lambda: 2)

    def body(out):
        out[0] = get_target_number()

    assert run_kernel(body)[0] == 2


@extending.cuda_c("float64(float64, int32)", "double scaled = x * (1 << bits); return scaled + 1;")
def scaled(x, bits):
    """x * 2**bits + 1"""


@extending.cuda_c(
    "uint32(uint32)",
    """
    #ifdef __CUDA_ARCH__
    unsigned position;
    asm("bfind.u32 %0, %1;" : "=r"(position) : "r"(x));
    return position;
    #else
    return 31 - __builtin_clz(x);
    #endif
    """,
)
def highest_bit(x): ...


def test_cuda_c_functions_are_callable_only_in_kernels():
    def body(out, n):
        out[0], out[1] = scaled(math.pi, n), highest_bit(100 * n)

    assert run_kernel(body, 3)[:2] == [8 * math.pi + 1, 8]
    assert scaled.__doc__ == "x * 2**bits + 1"
    with pytest.raises(NotImplementedError, match="only in kernels"):
        scaled(1.0, 1)
    with pytest.raises(TypeError, match="a parameter for each type"):
        extending.cuda_c("int32(int32)", "return 0;")(lambda: None)


def test_compile_error_in_cuda_c_is_not_an_internal_error():
    @extending.cuda_c("int32(int32)", "return x + misspelt;")
    def faulty(x): ...

    def body(out):
        out[0] = faulty(1)

    with pytest.raises(Exception, match="misspelt") as caught:
        run_kernel(body)
    assert not isinstance(caught.value, errors.InternalError)


def test_intrinsic_decorator_error_suggests_cuda_c():
    from kernlet.extending import intrinsic

    with pytest.raises(errors.UnsupportedError, match="cuda_c"):
        intrinsic(lambda context, x: None)


def test_calling_a_numba_intrinsic_suggests_cuda_c():
    numba_extending = pytest.importorskip("numba.extending")

    @numba_extending.intrinsic
    def llvm_intrinsic(context, x): ...

    def body(out):
        out[0] = llvm_intrinsic(1)

    with pytest.raises(errors.NumbaError, match="cuda_c"):
        run_kernel(body)
