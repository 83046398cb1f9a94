"""Compilation and start-up: the time from Python source to a completed kernel."""

import functools
import importlib
import importlib.util
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any

from harness import (
    Times,
    get_cuda_modules,
    import_peer,
    register_mean,
    register_row,
    require_speedup,
    require_under,
    run_python,
)
from problems import KERNEL_PATHS, load_program, make_problem, upload_arguments

PACKAGES = {"kernlet": "kernlet", "numba-cuda": "numba"}
TYPICAL_PATHS = [path for path in KERNEL_PATHS if path.parent.name == "first"]


def time_minimum(workload: Any, repeat_count: int = 2) -> float:
    times = []
    for _ in range(repeat_count):
        start = time.perf_counter()
        workload()
        times.append(time.perf_counter() - start)
    return min(times)


def time_first_launch(path: Path) -> Times:
    """The first launch of a new kernel on a small problem, in a process that has already compiled another."""
    times = {}
    for name, cuda in get_cuda_modules().items():
        program = load_program(path, PACKAGES[name])
        function, problem = getattr(program, path.stem).py_func, make_problem(program, small=True)
        arguments = upload_arguments(problem, cuda.to_device)
        # The call returns once the kernel is queued.
        times[name] = time_minimum(lambda: cuda.jit(function, cache=False)[problem.grid, problem.block](*arguments))  # noqa: B023
        cuda.synchronize()
    return times


def get_signature(program: Any, typeof: Any) -> tuple[Any, ...]:
    return tuple(map(typeof, make_problem(program, small=True).arguments))


def time_ptx_compilation(path: Path) -> Times:
    """This needs no GPU. "our passes" is the part of Kernlet's time that is not NVRTC's."""
    kernlet = importlib.import_module("kernlet")
    program = load_program(path, "kernlet")
    function, signature = getattr(program, path.stem).py_func, get_signature(program, kernlet.typeof)
    cuda = get_cuda_modules()["kernlet"]
    times = {
        "kernlet": time_minimum(
            lambda: cuda.jit(function, cache=False)._get_overload(signature).inspect_asm((9, 0)), 3
        ),
        "our passes": time_minimum(lambda: cuda.jit(function, cache=False)._get_overload(signature).entry_name, 3),
    }
    if importlib.util.find_spec("numba_cuda_mlir"):
        mlir_cuda = import_mlir_cuda()
        program = load_program(path, "numba_cuda_mlir")
        function, signature = getattr(program, path.stem).py_func, f"({', '.join(map(format_type, signature))},)"
        times["numba-cuda-mlir"] = time_minimum(lambda: mlir_cuda.compile_ptx(function, signature, cc=(9, 0)), 3)
    return times


@functools.cache
def import_mlir_cuda() -> Any:
    """numba-cuda-mlir queries the GPU's compute capability even if given one, and has its types only in `types`."""
    package, tools = importlib.import_module("numba_cuda_mlir"), importlib.import_module("numba_cuda_mlir.tools")
    vars(tools)["get_gpu_compute_capability"] = lambda as_type=str: (9, 0) if as_type is tuple else "sm_90"
    types = importlib.import_module("numba_cuda_mlir.types")
    vars(package).update({name: getattr(types, name) for name in ("float32", "float64", "int32")})
    return importlib.import_module("numba_cuda_mlir.cuda")


def format_type(type_: Any) -> str:
    return f"{type_.dtype}[{':, ' * (type_.ndim - 1)}::1]" if hasattr(type_, "ndim") else str(type_)


for path in TYPICAL_PATHS:
    register_row(f"compile/launch/{path.stem}")(functools.partial(time_first_launch, path))
    register_row(f"compile/ptx/{path.stem}")(functools.partial(time_ptx_compilation, path))
register_mean("compile/launch", require_speedup("numba-cuda", 3))
register_mean("compile/ptx", require_speedup("numba-cuda-mlir", 2))

# ---- Fresh processes ----

# The driver creates the context before timing starts.
PROLOGUE = """
import ctypes, os, sys, time
import numpy as np
vars(np).setdefault("row_stack", np.vstack)
if os.environ.get("KERNLET_DEVICE") != "cpu" and os.path.exists("/dev/nvidiactl"):
    driver = ctypes.CDLL("libcuda.so.1")
    assert driver.cuInit(0) == 0 and driver.cuDevicePrimaryCtxRetain(ctypes.byref(ctypes.c_void_p()), 0) == 0
sys.dont_write_bytecode = False
start = time.perf_counter()
"""

SAXPY = """
from {package} import cuda
imported = time.perf_counter()

@cuda.jit
def saxpy(a, x, y):
    i = cuda.grid(1)
    if i < x.size:
        y[i] += a * x[i]

x, y = cuda.to_device(np.ones(1 << 15)), cuda.to_device(np.ones(1 << 15))
ready = time.perf_counter()
saxpy[128, 256](2.0, x, y)
cuda.synchronize()
launched = time.perf_counter()
assert (y.copy_to_host() == 3).all()
print(imported - start, launched - ready, time.perf_counter() - start)
"""

KERNEL_TEMPLATE = """
@cuda.jit("void(float32[:, ::1], float32[::1])")
def kernel_{number}(table, out):
    i = cuda.grid(1)
    if i < out.size:
        total = 0.0
        for j in range(table.shape[1]):
            total += math.sqrt(table[i, j]) * {number}
        out[i] = total
"""

LAUNCH_ALL_KERNELS = """
table, out = cuda.to_device(np.full((1 << 15, 3), 4, np.float32)), cuda.device_array(1 << 15, np.float32)
for number in range(40):
    globals()[f"kernel_{number}"][128, 256](table, out)
assert (out.copy_to_host() == 6 * 39).all()
print(time.perf_counter() - start)
"""


def get_packages() -> dict[str, str]:
    return PACKAGES if import_peer("numba.cuda") else {"kernlet": "kernlet"}


def run_script(source: str, cache_directory: str) -> list[float]:
    return [float(word) for word in run_python(PROLOGUE + source, KERNLET_CACHE_DIR=cache_directory).split()]


@functools.cache
def run_saxpy_scripts() -> dict[str, list[list[float]]]:
    """For each package: the times of one run with an empty cache, followed by those of runs with a warm cache."""
    with tempfile.TemporaryDirectory() as cache_directory:
        run_script(
            SAXPY.format(package="kernlet"), f"{cache_directory}/other"
        )  # Writes bytecode, and pages in the libraries.
        return {
            name: [
                run_script(SAXPY.format(package=package), cache_directory) for _ in range(4 if name == "kernlet" else 1)
            ]
            for name, package in get_packages().items()
        }


def get_cached_time(index: int) -> Times:
    return {name: statistics.median(run[index] for run in runs[-3:]) for name, runs in run_saxpy_scripts().items()}


register_row("start/import", require_under(15e-3))(functools.partial(get_cached_time, 0))
register_row("start/first-launch-cached", require_under(2e-3))(functools.partial(get_cached_time, 1))
register_row("start/script-cached", require_under(25e-3))(functools.partial(get_cached_time, 2))


@register_row("start/script-uncached", require_under(120e-3))
def time_uncached_script() -> Times:
    return {name: runs[0][2] for name, runs in run_saxpy_scripts().items()}


@register_row("start/40-kernels", require_speedup("numba-cuda", 12))
def time_many_kernels() -> Times:
    kernels = "".join(KERNEL_TEMPLATE.format(number=number) for number in range(40))
    with tempfile.TemporaryDirectory() as cache_directory:
        return {
            name: run_script(
                f"import math\nfrom {package} import cuda\n{kernels}{LAUNCH_ALL_KERNELS}", cache_directory
            )[0]
            for name, package in get_packages().items()
        }
