"""The run time of ordinary kernels: the same source under Kernlet and numba-cuda, and either the kernel's limit or the
same algorithm in CUDA C.
"""

import functools
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from harness import (
    Times,
    assert_results_match,
    get_cuda_modules,
    import_peer,
    is_using_gpu,
    register_mean,
    register_row,
    require_speedup,
    require_within,
    time_calls,
    warm_up,
)
from problems import KERNEL_PATHS, Limit, Problem, load_program, make_problem, upload_arguments

SECONDS = 0.04
LIMIT_SECONDS = 0.015

Launch = Callable[[], None]


def launch_python_kernel(kernel: Any, cuda: ModuleType, problem: Problem) -> tuple[Launch, list[Any]]:
    arguments = upload_arguments(problem, cuda.to_device)
    launch = functools.partial(kernel[problem.grid, problem.block], *arguments)
    launch()
    return launch, [arguments[index].copy_to_host() for index in problem.output_indices]


def launch_c_kernel(path: Path, cupy: ModuleType, problem: Problem) -> tuple[Launch, list[Any]]:
    macros = tuple(f"-D{name}={value}" for name, value in problem.macros.items())
    kernel = cupy.RawKernel(path.with_suffix(".cu").read_text(), path.stem, options=macros)
    arguments = [np.int32(value) if type(value) is int else value for value in upload_arguments(problem, cupy.asarray)]
    launch = functools.partial(kernel, problem.grid, problem.block, tuple(arguments))
    launch()
    return launch, [arguments[index].get() for index in problem.output_indices]


def time_limit(limit: Limit, problem: Problem, cuda: ModuleType) -> Times:
    """The time of each implementation in `limit`, and the shortest of them as "limit"."""
    calls: dict[str, Callable[[], object]] = {}
    if limit.byte_count:
        source, destination = (cuda.device_array(limit.byte_count // 2, np.uint8) for _ in range(2))
        calls["copy"] = functools.partial(destination.copy_to_device, source)
    for name, call in ("torch", limit.torch), ("cuBLAS", limit.cublas):
        if call and (torch := import_peer("torch")):
            torch.set_float32_matmul_precision("highest")
            tensors = upload_arguments(problem, functools.partial(torch.as_tensor, device="cuda"))
            calls[name] = functools.partial(call, torch, *tensors)
    if limit.cub and (cupy := import_peer("cupy")):
        calls["CUB"] = functools.partial(limit.cub, cupy, *upload_arguments(problem, cupy.asarray))
    times = {name: time_calls(call, cuda.synchronize, LIMIT_SECONDS, batch_count=3) for name, call in calls.items()}
    return times | {"limit": min(times.values())} if times else {}


def time_kernel(path: Path) -> Times:
    cuda, program = get_cuda_modules()["kernlet"], load_program(path, "kernlet")
    kernel, problem = getattr(program, path.stem), make_problem(program, small=not is_using_gpu())
    runs = {"kernlet": launch_python_kernel(kernel, cuda, problem)}
    default_time = time_calls(runs["kernlet"][0], cuda.synchronize, seconds=0.006, batch_count=3)
    if numba_cuda := import_peer("numba.cuda"):
        runs["numba-cuda"] = launch_python_kernel(getattr(load_program(path, "numba"), path.stem), numba_cuda, problem)
    if not problem.limit and (cupy := import_peer("cupy")):
        runs["C"] = launch_c_kernel(path, cupy, problem)
    for index in range(len(problem.output_indices)):
        results = {name: outputs[index] for name, (_, outputs) in runs.items()}
        assert_results_match(results, problem.tolerance, problem.integer_tolerance)

    warm_up(runs["kernlet"][0], cuda.synchronize, kernel)
    times = {name: time_calls(launch, cuda.synchronize, SECONDS) for name, (launch, _) in runs.items()}
    for default_output, variant_output in zip(runs["kernlet"][1], launch_python_kernel(kernel, cuda, problem)[1]):
        assert_results_match(
            {"kernlet": default_output, "its variant": variant_output},
            0 if problem.is_deterministic else problem.tolerance,
        )
    if problem.limit:
        times |= time_limit(problem.limit, problem, cuda)
    return times | {"first form": default_time}


# The targets against "baseline" are for commit 57ade71.
ROW_TARGETS = (
    require_speedup("numba-cuda", 0.97),
    require_speedup("baseline", 0.97),
    require_within("C", 10),
    require_speedup("copy", 0.8),
)
KERNEL_TARGETS = {"sgemm": (require_speedup("cuBLAS", 0.6),)}
MEAN_TARGETS = {
    ("first", "second"): (require_speedup("numba-cuda", 2), require_speedup("C", 1.5)),
    ("third", "fourth"): (require_speedup("numba-cuda", 5), require_speedup("baseline", 2.5)),
}

for directories, mean_targets in MEAN_TARGETS.items():
    for directory in directories:
        for path in (path for path in KERNEL_PATHS if path.parent.name == directory):
            row_targets = ROW_TARGETS + KERNEL_TARGETS.get(path.stem, ())
            register_row(f"kernels/{directory}/{path.stem}", *row_targets)(functools.partial(time_kernel, path))
        register_mean(f"kernels/{directory}", *mean_targets)
    prefixes = tuple(f"kernels/{directory}" for directory in directories)
    register_mean(f"kernels/{'+'.join(directories)}", *mean_targets, prefixes=prefixes)
