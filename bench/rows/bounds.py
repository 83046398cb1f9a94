"""The cost of the default bounds checks: each kernel beside itself with `boundscheck=False`."""

import functools
import time
from pathlib import Path

from harness import (
    Times,
    assert_results_match,
    get_cuda_modules,
    is_using_gpu,
    register_mean,
    register_row,
    require_within,
    time_interleaved,
    warm_up,
)
from problems import KERNEL_PATHS, load_program, make_problem, upload_arguments
from rows.kernels import launch_python_kernel

OPTIONS = {"kernlet": {}, "unchecked": {"boundscheck": False}}


def time_kernel(path: Path) -> Times:
    cuda, program = get_cuda_modules()["kernlet"], load_program(path, "kernlet")
    function, problem = getattr(program, path.stem).py_func, make_problem(program, small=not is_using_gpu())
    kernels = {name: cuda.jit(function, **options) for name, options in OPTIONS.items()}
    runs = {name: launch_python_kernel(kernel, cuda, problem) for name, kernel in kernels.items()}
    for index in range(len(problem.output_indices)):
        tolerance = 0 if problem.is_deterministic else problem.tolerance
        assert_results_match({name: outputs[index] for name, (_, outputs) in runs.items()}, tolerance)
    for name, (launch, _) in runs.items():
        warm_up(launch, cuda.synchronize, kernels[name])
    return time_interleaved({name: launch for name, (launch, _) in runs.items()}, cuda.synchronize, 0.04, 5)


def time_first_launch(path: Path) -> Times:
    cuda, program = get_cuda_modules()["kernlet"], load_program(path, "kernlet")
    function, problem = getattr(program, path.stem).py_func, make_problem(program, small=True)
    arguments = upload_arguments(problem, cuda.to_device)
    times = dict.fromkeys(OPTIONS, float("inf"))
    for name, options in [*OPTIONS.items()] * 2:
        start = time.perf_counter()
        cuda.jit(function, cache=False, **options)[problem.grid, problem.block](*arguments)
        times[name] = min(times[name], time.perf_counter() - start)
        cuda.synchronize()
    return times


def time_launch(name: str) -> Times:
    """`gather` keeps a check, so its launch passes a fault record. `add` has only guards."""
    cuda = get_cuda_modules()["kernlet"]

    def add(x, y, out):
        if (i := cuda.grid(1)) < out.size:
            out[i] = x[i] + y[i]

    def gather(x, y, out):
        if (i := cuda.grid(1)) < out.size:
            out[i] = x[y[i]]

    arguments = [cuda.to_device(range(32)) for _ in range(3)]
    function = {"add": add, "gather": gather}[name]
    launchers = {name: cuda.jit(function, **options)[1, 32] for name, options in OPTIONS.items()}
    calls = {name: functools.partial(launcher, *arguments) for name, launcher in launchers.items()}
    return time_interleaved(calls, cuda.synchronize, 0.3, 31)


for path in KERNEL_PATHS:
    register_row(f"bounds/run/{path.stem}", require_within("unchecked", 15))(functools.partial(time_kernel, path))
for path in KERNEL_PATHS:
    register_row(f"bounds/compile/{path.stem}")(functools.partial(time_first_launch, path))
for kernel_name in "add", "gather":
    register_row(f"bounds/launch/{kernel_name}", require_within("unchecked", plus=1e-7))(
        functools.partial(time_launch, kernel_name)
    )
register_mean("bounds/run", require_within("unchecked", 3))
register_mean("bounds/compile", require_within("unchecked", 10))
