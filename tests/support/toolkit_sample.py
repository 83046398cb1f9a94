"""A broad sample of kernels, which the toolkit tests compile, load and launch on the fake driver."""

import cmath
import math

import numpy as np

import kernlet
from kernlet import cuda, types
from kernlet.extending import cuda_c
from support.generated import execute_source

FULL_MASK = 0xFFFFFFFF
INTEGER_NAMES = ("int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64")
TWICE_SOURCE = """
#include <cuda_fp16.h>
extern "C" __device__ float twice(float x) { return __half2float(__float2half(2 * x)); }
"""


def launch_statements(statements, **options):
    """Each statement may use `out`, the scalars `x` and `y`, and an array for each dtype, such as `float32s`."""
    dtype_names = (*INTEGER_NAMES, "float16", "float32", "float64", "complex64", "complex128")
    source = f"def kernel(out, x, y, {', '.join(name + 's' for name in dtype_names)}):\n"
    source += "".join(f"    {statement}\n" for statement in statements)
    namespace = execute_source(source, **vars(types) | globals() | {"math": math, "cmath": cmath})
    kernel = cuda.jit(namespace["kernel"], **options)
    kernel[2, 64](cuda.device_array(4096), 0.5, 3, *(cuda.device_array(64, name) for name in dtype_names))


def store_results(expressions):
    return [f"out[{index}] = {expression}" for index, expression in enumerate(expressions)]


def list_calls(module_name, operand):
    """A call of each function in a module whose docstrings begin with the signature."""
    module = getattr(cuda, module_name)
    for name in dir(module):
        parameters, separator, _ = (getattr(module, name).__doc__ or "").partition(")")
        if not name.startswith("_") and separator:
            yield f"cuda.{module_name}.{name}({', '.join([operand] * (parameters.count(',') + 1))})"


def launch_library_functions():
    tuple_functions = (".frexp", ".modf", ".remquo", "sincos")
    calls = [call + "[0]" * any(name in call for name in tuple_functions) for call in list_calls("libdevice", "x")]
    for name in "log2 log10 gamma tanh ulp floor".split():
        calls += [f"math.{name}(x)", f"math.{name}(float32s[0])"]
    calls += ["x**y", "x // y", "float32s[0] % float32s[1]", "math.gcd(y, int64s[0])", "y ** int64s[0]", "round(x, y)"]
    calls += ["abs(cmath.sqrt(complex128s[0]) / complex128s[1])", "cmath.exp(complex64s[0] * complex64s[1]).real"]
    launch_statements(store_results(calls))


def launch_half_precision():
    calls = [*list_calls("fp16", "float16s[0]")]
    calls += [call for call in list_calls("bf16", "bfloat16(x)") if call.startswith("cuda.bf16.h")]
    for half in "float16", "bfloat16", "fp8_e4m3", "fp8_e5m2":
        calls += [f"{half}({name}s[0])" for name in (*INTEGER_NAMES, "float32", "float64")]
        calls += [f"{name}({half}(x))" for name in INTEGER_NAMES]
    launch_statements(store_results(calls))


def launch_intrinsics():
    calls = [f"cuda.{name}_sync(FULL_MASK, x, 1)" for name in ("shfl", "shfl_up", "shfl_down", "shfl_xor")]
    calls += [f"cuda.{name}_sync(FULL_MASK, y)" for name in ("all", "any", "eq", "ballot", "match_any")]
    calls += [f"cuda.syncthreads_{name}(y)" for name in ("count", "and", "or")]
    calls += ["cuda.match_all_sync(FULL_MASK, y)[0]", "cuda.activemask()", "cuda.lanemask_lt()", "cuda.selp(y, y, 2)"]
    calls += ["cuda.block.sum(x)", "cuda.warp.scan(x)", "-int16s[0]", "abs(int32s[0])"]
    calls += [f"cuda.{name}(uint64s[0])" for name in ("popc", "clz", "ffs", "brev")]
    calls += [f"cuda.{name}(float32s, 0)" for name in ("ldca", "ldcg", "ldcs", "ldlu", "ldcv")]
    for array in "uint32s", "uint64s":
        calls += [f"cuda.atomic.{name}({array}, 0, 1)" for name in "add and_ or_ xor exch inc dec min max".split()]
        calls += [f"cuda.atomic.cas({array}, 0, 1, 2)"]
    calls += [f"cuda.atomic.{name}(int16s, 0, 1)" for name in "add or_ exch max".split()]
    for array in "float32s", "float64s", "int16s.view(float16)", "int16s.view(bfloat16)":
        calls += [f"cuda.atomic.{name}({array}, 0, x)" for name in ("add", "min", "nanmax")]
    statements = [f"cuda.{name}(float32s, 0, x)" for name in ("stcg", "stcs", "stwb", "stwt")]
    statements += [f"cuda.{name}()" for name in ("threadfence", "threadfence_block", "threadfence_system", "syncwarp")]
    statements += ["cuda.nanosleep(10)", "cuda.cg.this_grid().sync()", "print(x, y)", "int32s[:] = int32s[::-1]"]
    launch_statements([*store_results(calls), *statements, "if y < 0: raise ValueError('y is negative')"])


@cuda.jit("int64(int64)", device=True)
def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


@cuda_c("uint32(uint32)", "return __funnelshift_l(x, x, 3);")
def rotate_left(x):
    """Rotates x by three bits."""


def launch_with_each_option():
    statements = [
        "tile, row = cuda.shared.array(14_000, float32), cuda.local.array(8, int32)",
        "tile[cuda.threadIdx.x] = row[y] = math.tanh(float32s[cuda.grid(1)]) / float32s[0]",
        "cuda.syncthreads()",
        "out[y] = tile[y] + row[0] + fibonacci(y)",
    ]
    launch_statements(statements, fastmath=True, lineinfo=True, max_registers=40, boundscheck=True)
    launch_statements(statements, debug=True, opt=False)
    launch_statements(["uint32s[0] = rotate_left(uint32s[1])"], launch_bounds=(128, 2, 4))


def launch_linked_source():
    twice = cuda.declare_device("twice", "float32(float32)", link=cuda.CUSource(TWICE_SOURCE), abi="c")

    def double(a):
        a[0] = twice(a[0])

    for options in {}, {"debug": True, "opt": False}:
        cuda.jit(double, **options)[1, 1](cuda.device_array(1, np.float32))


def launch_ufuncs():
    add = kernlet.vectorize("float32(float32, float32)", target="cuda", identity=0)(lambda x, y: x + y)
    array = cuda.device_array((64, 64), np.float32)
    add.reduce(add(array, array), axis=1)


SAMPLE = [launch_half_precision, launch_intrinsics, launch_with_each_option, launch_linked_source, launch_ufuncs]
