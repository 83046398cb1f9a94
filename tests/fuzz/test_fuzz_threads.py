"""Random kernels of branches, loops and barriers, compared with the same source run by Python.

They exercise control-flow structuring on both devices, and barrier regions and SIMD groups on the CPU.
"""

import math
import random
import types

import numpy as np
import pytest

from kernlet import cuda
from support.generated import get_seeds

SIZE = 97
NAMES = "abc"


class BarrierKernelGenerator:
    """`is_convergent` means that every thread that has not returned reaches the code, so it may contain a barrier."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.lines = []
        self.counters = []
        self.has_barriers = seed % 2

    def generate_uniform(self):
        return self.random.choice(
            ["n", "3", "(n // 2)", "cuda.blockIdx.x", *(k for k, is_uniform in self.counters if is_uniform)]
        )

    def generate_atom(self):
        return self.random.choice(
            [*NAMES, *NAMES, "i", "t", "y", self.generate_uniform(), *(k for k, _ in self.counters)]
        )

    def generate_index(self):
        templates = ["i % {size}", "({x}) % {size}", "t + {u} % 5", "t - 3", "{u} % {size}", "2 * t % {size}", "t"]
        return self.random.choice(templates).format(x=self.generate_atom(), u=self.generate_uniform(), size=SIZE)

    def generate_value(self, depth=2):
        if not depth:
            return self.generate_atom()
        templates = [
            "{} + {}", "{} - {}", "{} * {}", "{} ^ {}", "{} & {}", "{} // (abs({}) + 1)", "{} % (abs({}) + 1)",
            "{} % 7", "{} >> ({} & 3)", "{} << ({} & 3)", "min({}, {})", "max({}, {})", "int(words[{index}])",
            "int(octets[{index}]) + 0",
            "int(reals[{index}] * 0.5)", "int(math.sqrt(float(abs({}))))", "int({} < {})", "{}",
        ]  # fmt: skip
        template = self.random.choice(templates)
        left, right = self.generate_value(depth - 1), self.generate_value(depth - 1)
        return f"({template.format(left, right, index=self.generate_index())})"

    def generate_condition(self, is_uniform):
        operand = self.generate_uniform if is_uniform else lambda: self.generate_value(1)
        simple = [f"{operand()} % 3 == 0", f"{operand()} < {operand()}", f"{operand()} & 1"]
        self.random.shuffle(simple)
        return self.random.choice(["{}", "{}", "{} and {}", "{} or {}", "{} and ({} or not {})"]).format(*simple)

    def emit_lines(self, depth, *lines):
        self.lines += ["    " * depth + line for line in lines]

    def emit_branch(self, depth, is_convergent, exits):
        is_uniform = self.random.random() < 0.4
        self.emit_lines(depth, f"if {self.generate_condition(is_uniform)}:")
        self.emit_body(depth + 1, is_convergent and is_uniform, exits)
        if self.random.random() < 0.5:
            allowed = [
                statement
                for statement, needs_convergence in exits
                if not needs_convergence or (is_convergent and is_uniform)
            ]
            self.emit_lines(depth + 1, self.random.choice([*allowed, *allowed, "pass", "return"]))
        if self.random.random() < 0.5:
            self.emit_lines(depth, "else:")
            self.emit_body(depth + 1, is_convergent and is_uniform, exits)

    def emit_loop(self, depth, is_convergent):
        is_uniform, counter = self.random.random() < 0.6, f"k{len(self.lines)}"
        bound = f"{self.generate_uniform() if is_uniform else self.generate_atom()} % 4 + 1"
        if self.random.random() < 0.6:
            self.emit_lines(depth, f"for {counter} in range({bound}):")
        else:
            self.emit_lines(depth, f"{counter}, end_{counter} = 0, {bound}", f"while {counter} < end_{counter}:")
            self.emit_lines(depth + 1, f"{counter} += 1")
        is_convergent = is_convergent and is_uniform and self.random.random() < 0.7
        self.counters.append((counter, is_convergent))
        self.emit_body(depth + 1, is_convergent, [("break", is_convergent), ("continue", is_convergent)])
        self.counters.pop()

    def emit_body(self, depth, is_convergent, exits):
        for _ in range(self.random.randint(1, 3) + 2 * (depth == 1)):
            sample, name = self.random.random(), self.random.choice(NAMES)
            if sample < 0.25 and depth < 4:
                self.emit_branch(depth, is_convergent, exits)
            elif sample < 0.45 and depth < 4:
                self.emit_loop(depth, is_convergent)
            elif sample < 0.65 and is_convergent and self.has_barriers:
                read = f"{name} = int(tile[(rank + {self.generate_atom()}) % 80])"
                self.emit_lines(
                    depth, f"tile[rank] = {self.generate_atom()}", "cuda.syncthreads()", read, "cuda.syncthreads()"
                )
            elif sample < 0.72:
                self.emit_lines(depth, "a, b, c = b, c, a")
            elif sample < 0.8:
                self.emit_lines(depth, f"out[0, y, i] += {self.generate_atom()}")
            else:
                self.emit_lines(depth, f"{name} = {self.generate_value()} % 1009 - 100")

    def generate_source(self):
        self.emit_lines(0, "def kernel(words, octets, reals, n, out):")
        self.emit_lines(1, "t, y = cuda.threadIdx.x, cuda.threadIdx.y", "i = cuda.blockIdx.x * cuda.blockDim.x + t")
        self.emit_lines(1, "rank = y * cuda.blockDim.x + t", "a, b, c = i + 0, n + 0, 1")
        if self.has_barriers:
            self.emit_lines(1, "tile = cuda.shared.array(80, np.int64)", "tile[rank] = 0", "cuda.syncthreads()")
        self.emit_body(1, True, [])
        self.emit_lines(1, "out[1, y, i], out[2, y, i], out[3, y, i] = a, b, c")
        return "\n".join(self.lines)


def simulate_kernel(source, block_count, block, arguments):
    """Each thread is a generator that yields index barriers."""
    code = compile(source.replace("cuda.syncthreads()", "yield") + "\n    yield", "<simulated>", "exec")
    namespace = types.SimpleNamespace
    for block_index in range(block_count):
        shared, threads = namespace(array=lambda *_, tile=[0] * 80: tile), []
        for x, y in np.ndindex(*block):
            mock_cuda = namespace(
                threadIdx=namespace(x=x, y=y),
                blockIdx=namespace(x=block_index),
                blockDim=namespace(x=block[0]),
                shared=shared,
            )
            exec(code, scope := {"cuda": mock_cuda, "np": np, "math": math})
            threads.append(scope["kernel"](*arguments))
        while threads:
            threads = [thread for thread in threads if next(thread, "ended") is None]


@pytest.mark.parametrize("seed", get_seeds(15))
def test_random_kernels_with_barriers_match_python(seed, monkeypatch):
    monkeypatch.setenv("KERNLET_CPU_VECTOR_BITS", ["512", "256", "128", "0", "512"][seed % 5])
    if seed % 7 == 3:
        monkeypatch.setenv("KERNLET_CHECK", "variants")
    source = BarrierKernelGenerator(seed).generate_source()
    exec(source, scope := {"cuda": cuda, "np": np, "math": math})
    kernel = cuda.jit(scope["kernel"], boundscheck=[None, False, True][seed % 3])
    numbers = np.random.default_rng(seed).integers(-200, 200, SIZE)
    inputs = numbers.astype(np.int32), numbers.astype(np.uint8), numbers.astype(np.float32)
    for n, block in (5, (40, 2)), (2, (5, 16)), (7, (80, 1)):
        expected, actual = np.zeros((2, 4, block[1], 2 * block[0]), np.int64)
        simulate_kernel(source, 2, block, (*inputs, n, expected))
        kernel[2, block](*inputs, n, actual)
        np.testing.assert_array_equal(actual, expected, err_msg=source)
