"""Compile time from bytecode to C text, excluding the C compiler, for very large kernels. It must stay near-linear."""

import functools
import random
import time
from collections.abc import Callable
from typing import Any

from harness import Times, get_cuda_modules, register_row, require_under

LINE_COUNT, FUNCTION_COUNT, DEPTH = 5000, 500, 12
KERNEL_HEADER = "def kernel(a, n):\n    i = cuda.grid(1)\n    x, k = a[i], i\n"


def generate_call_tree(callee_count: int) -> str:
    """Each function calls `callee_count` functions of the next level. Above 1, full inlining is exponential."""
    width, choose = FUNCTION_COUNT // DEPTH + 1, random.Random(0).randrange
    source = ""
    for level in reversed(range(DEPTH)):
        for number in range(width):
            calls = [f"f{level + 1}_{choose(width) if c else number}(a, i + {c}, x)" for c in range(callee_count)]
            source += f"@cuda.jit(device=True)\ndef f{level}_{number}(a, i, x):\n    if i < a.size:\n"
            source += f"        x = x * a[i] + {number}\n    return {' + '.join(calls) if level + 1 < DEPTH else 'x'}\n"
    return source + KERNEL_HEADER + "".join(f"    a[i] += f0_{number}(a, i, x)\n" for number in range(width))


def generate_repetition(snippet: str) -> str:
    return (
        KERNEL_HEADER
        + "".join(snippet.format(c=c) for c in range(LINE_COUNT // snippet.count("\n")))
        + "    a[k] = x\n"
    )


PROGRAMS: dict[str, Callable[[], str]] = {
    "call-tree": lambda: generate_call_tree(1),
    "shared-callees": lambda: generate_call_tree(3),
    "straight": lambda: generate_repetition("    x = x * a[i + {c}] + a[k - {c}]\n"),
    "branches": lambda: generate_repetition("    if x > a[k + {c}]:\n        k += 1\n"),
    "early-exits": lambda: generate_repetition("    if i + {c} >= n or a[i + {c}] < x:\n        return\n"),
    "loops": lambda: generate_repetition("    for j in range(k, n):\n        x += a[j - {c}]\n    k = (k + 1) % n\n"),
}


def time_code_generation(generate_source: Callable[[], str]) -> Times:
    cuda = get_cuda_modules()["kernlet"]
    namespace: dict[str, Any] = {"cuda": cuda}
    exec(generate_source(), namespace)
    start = time.process_time()
    assert cuda.jit(namespace["kernel"])._get_overload("void(float32[::1], int64)").entry_name
    return {"kernlet": time.process_time() - start}


for name, generate_source in PROGRAMS.items():
    register_row(f"large/{name}", require_under(0.5))(functools.partial(time_code_generation, generate_source))
