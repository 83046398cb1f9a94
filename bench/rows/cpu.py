"""The CPU device: the kernels of kernels/, compared with their CUDA C on PoCL and with Numba's simulator.

Run these with KERNLET_DEVICE=cpu. PoCL needs pyopencl and Debian's pocl-opencl-icd.
"""

import functools
import importlib
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from harness import (
    SETTINGS,
    SkipRow,
    Times,
    assert_results_match,
    is_using_gpu,
    register_mean,
    register_row,
    require_module,
    require_speedup,
    require_under,
    run_python,
    time_calls,
    time_interleaved,
    warm_up,
)
from problems import PATHS_WITH_C_VERSION, Problem, load_program, make_problem, upload_arguments
from rows.kernels import Launch, launch_python_kernel

SECONDS = 0.1


def import_cpu_cuda() -> Any:
    if is_using_gpu():
        raise SkipRow("needs KERNLET_DEVICE=cpu")
    return importlib.import_module("kernlet.cuda")


# ---- Comparison with PoCL ----


def translate_to_opencl(path: Path) -> str:
    def add_address_spaces(header: re.Match[str]) -> str:
        parameters = [f"__global {text}" if "*" in text else text for text in header[2].split(",")]
        named = [f"{text} unused{index}" if len(text.split()) == 1 else text for index, text in enumerate(parameters)]
        return f"__kernel void {header[1]}({','.join(named)})"

    source = re.sub(r'extern "C" __global__ void (\w+)\((.*?)\)', add_address_spaces, path.read_text(), flags=re.S)
    return Path(__file__).with_name("opencl.h").read_text() + source


@functools.cache
def get_pocl_queue() -> Any:
    cl = require_module("pyopencl")
    devices = [
        device for platform in cl.get_platforms() if "Portable" in platform.name for device in platform.get_devices()
    ]
    if not devices:
        raise SkipRow("needs PoCL")
    return cl.CommandQueue(cl.Context(devices[:1]))


def launch_pocl_kernel(path: Path, problem: Problem) -> tuple[Launch, list[Any]]:
    cl, queue = require_module("pyopencl"), get_pocl_queue()
    macros = [f"-D{name}={value}" for name, value in problem.macros.items()]
    kernel = cl.Kernel(cl.Program(queue.context, translate_to_opencl(path.with_suffix(".cu"))).build(macros), path.stem)
    memory_flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
    scalars: dict[type, Callable[[Any], Any]] = {int: np.int32, float: np.float64}
    arguments = upload_arguments(problem, lambda array: cl.Buffer(queue.context, memory_flags, hostbuf=array))
    kernel.set_args(*(scalars[type(value)](value) if type(value) in scalars else value for value in arguments))
    threads = tuple(blocks * size for blocks, size in zip(problem.grid, problem.block))

    def launch(buffers: list[Any] = arguments) -> None:  # The default keeps the buffers alive.
        cl.enqueue_nd_range_kernel(queue, kernel, threads, problem.block)

    launch()
    outputs = [np.empty_like(problem.arguments[index]) for index in problem.output_indices]
    for index, output in zip(problem.output_indices, outputs):
        cl.enqueue_copy(queue, output, arguments[index])
    return launch, outputs


def time_against_pocl(path: Path) -> Times:
    cuda, program = import_cpu_cuda(), load_program(path, "kernlet")
    kernel, problem = getattr(program, path.stem), make_problem(program, small=True)
    runs = {"kernlet": launch_python_kernel(kernel, cuda, problem)}
    waits = [cuda.synchronize]
    if SETTINGS.has_peers:
        runs["PoCL"] = launch_pocl_kernel(path, problem)
        waits.append(get_pocl_queue().finish)
    for index in range(len(problem.output_indices)):
        results = {name: outputs[index] for name, (_, outputs) in runs.items()}
        assert_results_match(results, problem.tolerance, problem.integer_tolerance)
    warm_up(runs["kernlet"][0], cuda.synchronize)
    launches = {name: launch for name, (launch, _) in runs.items()}
    return time_interleaved(launches, lambda: [wait() for wait in waits], SECONDS, batch_count=7)


# ---- Comparison with Numba's simulator ----

TIMING_SCRIPT = """
import sys, time, warnings
from pathlib import Path
warnings.simplefilter("ignore")
sys.path.insert(0, {bench!r})
from problems import load_program, make_problem, upload_arguments
program = load_program(Path({path!r}), {package!r})
problem, cuda = make_problem(program, small=True), program.cuda
arguments = upload_arguments(problem, cuda.to_device)
times = []
for _ in range({launch_count}):
    start = time.perf_counter()
    getattr(program, {name!r})[min(problem.grid[0], 8), problem.block](*arguments)
    cuda.synchronize()
    times.append(time.perf_counter() - start)
print(min(times))
"""


def time_in_child(path: Path, package: str, launch_count: int, **environment: str) -> float:
    bench = str(Path(__file__).parent.parent)
    fields = {"bench": bench, "path": str(path), "name": path.stem, "package": package}
    return float(run_python(TIMING_SCRIPT.format(launch_count=launch_count, **fields), **environment))


def time_against_simulator(path: Path) -> Times:
    """The simulator would take hours for the full grid, so every library runs only the first eight blocks.

    Kernlet's times therefore include the whole launch overhead. A kernel with a grid-stride loop still does all its
    work.
    """
    require_module("numba")
    return {
        "kernlet": time_in_child(path, "kernlet", 5),
        "races": time_in_child(path, "kernlet", 5, KERNLET_CHECK="races"),
        "simulator": time_in_child(path, "numba", 1, NUMBA_ENABLE_CUDASIM="1"),
    }


for path in PATHS_WITH_C_VERSION:
    register_row(f"cpu/pocl/{path.parent.name}/{path.stem}", require_speedup("PoCL", 1))(
        functools.partial(time_against_pocl, path)
    )
    register_row(f"cpu/simulator/{path.stem}", require_speedup("simulator", 1000))(
        functools.partial(time_against_simulator, path)
    )
for directory in sorted({path.parent.name for path in PATHS_WITH_C_VERSION}):
    register_mean(f"cpu/pocl/{directory}")
register_mean("cpu/pocl", require_speedup("PoCL", 3))
register_mean("cpu/simulator")


# ---- Launches ----


@register_row("cpu/launch-and-wait", require_under(5e-6))
def time_launch_and_wait() -> Times:
    cuda = import_cpu_cuda()

    def increment(cells: Any) -> None:
        cells[cuda.grid(1)] += 1

    kernel, cells = cuda.jit(increment), cuda.to_device(np.zeros(32))

    def launch_and_wait() -> None:
        kernel[1, 32](cells)
        cuda.synchronize()

    return {"kernlet": time_calls(launch_and_wait)}
