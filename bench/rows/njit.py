"""Loops on the host: the same functions under Kernlet's njit and Numba's."""

import functools
import math
import time
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numpy as np
from harness import (
    Times,
    assert_results_match,
    register_mean,
    register_row,
    require_module,
    require_speedup,
    require_within,
    time_interleaved,
)

prange = range  # make_jitted replaces this with each library's prange.


def total(a: Any) -> float:
    result = 0.0
    for value in a:
        result += value
    return result


def scale(a: Any, b: Any, out: Any) -> Any:
    for i in range(a.size):
        out[i] = 2.5 * a[i] + b[i]
    return out


def product(a: Any, b: Any, out: Any) -> Any:
    for i in range(a.shape[0]):
        out[i] = 0
        for k in range(a.shape[1]):
            for j in range(b.shape[1]):
                out[i, j] += a[i, k] * b[k, j]
    return out


def smooth(a: Any, out: Any) -> Any:
    for i in range(1, a.shape[0] - 1):
        for j in range(1, a.shape[1] - 1):
            out[i, j] = 0.25 * (a[i - 1, j] + a[i + 1, j] + a[i, j - 1] + a[i, j + 1])
    return out


def sieve(marks: Any) -> int:
    marks[:] = 0
    count = 0
    for n in range(2, marks.size):
        if not marks[n]:
            count += 1
            for multiple in range(n * n, marks.size, n):
                marks[multiple] = 1
    return count


def collatz(limit: int) -> int:
    longest = 0
    for n in range(1, limit):
        steps = 0
        while n != 1:
            n = n // 2 if n % 2 == 0 else 3 * n + 1
            steps += 1
        longest = max(longest, steps)
    return longest


def energy(points: Any) -> float:
    result = 0.0
    for i in prange(points.shape[0]):
        for j in range(points.shape[0]):
            dx, dy = points[i, 0] - points[j, 0], points[i, 1] - points[j, 1]
            result += math.exp(-math.sqrt(dx * dx + dy * dy))
    return result


def tiny(x: float) -> float:
    return x + 1


random = np.random.default_rng(0).random
CASES: dict[Callable[..., Any], Callable[[], tuple[Any, ...]]] = {
    total: lambda: (random(10**6),),
    scale: lambda: (random(10**4), random(10**4), np.zeros(10**4)),
    product: lambda: (random((200, 200)), random((200, 200)), np.zeros((200, 200))),
    smooth: lambda: (random((300, 300)), np.zeros((300, 300))),
    sieve: lambda: (np.zeros(10**6, np.uint8),),
    collatz: lambda: (20_000,),
    energy: lambda: (random((700, 2)),),
    tiny: lambda: (1.0,),
}


def make_jitted(function: Any, package: str) -> Any:
    library = require_module(package)
    copy = FunctionType(function.__code__, globals() | {"prange": library.prange})
    return library.njit(cache=False, parallel="prange" in function.__code__.co_names)(copy)


def time_run(function: Any) -> Times:
    arguments = CASES[function]()
    calls = {name: functools.partial(make_jitted(function, name), *arguments) for name in ("kernlet", "numba")}
    assert_results_match({name: np.array(call()) for name, call in calls.items()}, 1e-12)
    return time_interleaved(calls)


def time_first_call(function: Any) -> Times:
    arguments, times = CASES[function](), {}
    for name in "kernlet", "numba":
        for _ in range(2):  # The first warms the compiler up.
            start = time.perf_counter()
            make_jitted(function, name)(*arguments)
            times[name] = time.perf_counter() - start
    return times


for function in CASES:
    register_row(f"njit/run/{function.__name__}")(functools.partial(time_run, function))
    register_row(f"njit/compile/{function.__name__}")(functools.partial(time_first_call, function))
register_mean("njit/run", require_within("numba", 5))
register_mean("njit/compile", require_speedup("numba", 1))
