"""Kernels that are bound by one kind of arithmetic, and the initialisation of random states."""

import cmath
import functools
import importlib
import math
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np
from harness import (
    Times,
    assert_results_match,
    get_cuda_modules,
    is_using_gpu,
    register_row,
    require_speedup,
    time_calls,
)

STEP_COUNT = 64


def import_random(cuda: ModuleType) -> ModuleType:
    return importlib.import_module(cuda.__name__ + ".random")


def get_thread_count() -> int:
    return 1 << (20 if is_using_gpu() else 12)


@register_row("numbers/random-states", require_speedup("numba-cuda", 2))
def time_random_states() -> Times:
    creators = {
        name: functools.partial(import_random(cuda).create_xoroshiro128p_states, 1 << 20, 1)
        for name, cuda in get_cuda_modules().items()
    }
    assert_results_match({name: create_states().copy_to_host()["s1"] for name, create_states in creators.items()})
    return {
        name: time_calls(creators[name], cuda.synchronize, batch_count=1) for name, cuda in get_cuda_modules().items()
    }


def time_kernel(make_case: Callable[[ModuleType], tuple[Any, ...]], tolerance: float) -> Times:
    """`make_case` returns a kernel and its arguments, of which the first is the output."""
    times, results = {}, {}
    for name, cuda in get_cuda_modules().items():
        kernel, *arguments = make_case(cuda)
        launch = functools.partial(cuda.jit(kernel)[get_thread_count() // 256, 256], *arguments)
        launch()
        results[name] = arguments[0].copy_to_host()
        times[name] = time_calls(launch, cuda.synchronize)
    assert_results_match(results, tolerance)
    return times


def make_sampling_case(distribution: str, cuda: ModuleType) -> tuple[Any, ...]:
    draw = getattr(import_random(cuda), f"xoroshiro128p_{distribution}_float32")

    def kernel(out: Any, states: Any) -> None:
        i, total = cuda.grid(1), np.float32(0)
        for _ in range(STEP_COUNT):
            total += draw(states, i)
        out[i] = total

    return (
        kernel,
        cuda.device_array(get_thread_count(), np.float32),
        import_random(cuda).create_xoroshiro128p_states(get_thread_count(), 1),
    )


def make_summation_case(term: Callable[[Any, Any], Any], dtype: type, cuda: ModuleType) -> tuple[Any, ...]:
    function = cuda.jit(device=True)(term)

    def kernel(out: Any, xs: Any, ys: Any) -> None:
        i = cuda.grid(1)
        x = total = xs[i]
        for step in range(STEP_COUNT):
            total += function(x, ys[step])
        out[i] = total

    xs, ys = np.linspace(1, 100, get_thread_count(), dtype=dtype), np.linspace(0.3, 1.4, STEP_COUNT, dtype=dtype)
    return kernel, cuda.device_array_like(xs), cuda.to_device(xs), cuda.to_device(ys)


CASES = {
    "uniform-draws": functools.partial(make_sampling_case, "uniform"),
    "normal-draws": functools.partial(make_sampling_case, "normal"),
    "float-remainder": functools.partial(make_summation_case, lambda x, y: x % y, np.float64),
    "float-power": functools.partial(make_summation_case, lambda x, y: (x + y) ** y, np.float32),
    "powers-of-one-base": functools.partial(make_summation_case, lambda x, y: x**y, np.float32),
    "logarithms": functools.partial(make_summation_case, lambda x, y: math.log2(x + y) + math.log10(x * y), np.float64),
    "constant-powers": functools.partial(
        make_summation_case, lambda x, y: (x + y) ** 0.5 + math.pow(x - y, 3), np.float64
    ),
    "complex-functions": functools.partial(
        make_summation_case, lambda x, y: cmath.exp(-x * y) + cmath.sqrt(x / y), np.complex64
    ),
    "float16": functools.partial(make_summation_case, lambda x, y: x * y / (x + y), np.float16),
}

for name, make_case in CASES.items():
    register_row(f"numbers/{name}", require_speedup("numba-cuda", 0.97))(
        functools.partial(time_kernel, make_case, 2e-3)
    )
