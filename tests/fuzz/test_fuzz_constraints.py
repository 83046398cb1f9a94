"""Random nests of loops and conditions around an index that is a sum of their counters and bounds.

Whether the index can be negative or out of bounds often depends on one linear constraint. Python runs each nest for
many small arguments, and the kernel must read the same elements or, on the CPU device, raise where Python does.
"""

import itertools
import random

import numpy as np
import pytest

from kernlet import cuda
from support.generated import execute_source, get_seeds

CASE_COUNT, BLOCK_SIZE = 40, 3


class LoopNestGenerator:
    def __init__(self, seed):
        self.random = random.Random(seed)

    def generate_term(self, names):
        x, y = self.random.choice(names), self.random.choice(names)
        divisor = self.random.randint(2, 4)
        rare = [f"{x} // {divisor}", f"({x} >> 1)", f"2 * {x}", f"min({x}, {y})", f"max({x}, {y})", f"{x} % n"]
        return self.random.choice([*rare, f"({x} + {self.random.randint(-1, 1)}) % n", f"{x} // n", *[x] * 12])

    def generate_sum(self, names):
        terms = [self.generate_term(names) for _ in range(self.random.choice([1, 1, 2]))]
        return self.random.choice([" + ", " - "]).join(terms) + self.random.choice(["", "", " + 1", " - 1"])

    def generate_nest(self):
        """The index is built from the last few expressions, so that the enclosing conditions constrain it."""
        names, lines, index_candidates = ["n", "r", "t"], [], []
        for depth in range(self.random.randint(1, 3)):
            low, high = (
                self.random.choice(["0", "-r", self.generate_sum(names)]),
                self.random.choice(["n", self.generate_sum(names)]),
            )
            middle = self.generate_sum(names)
            candidates = [f"for k{depth} in range({low}, {high}, {step}):" for step in ("1", "1", "2", "r + 1")]
            candidates += [f"for k{depth} in range({high}, {low}, -1):", f"if {low} <= {middle} < {high}:"]
            lines.append(" " * depth + self.random.choice([*candidates, f"if {middle} > {low}:"]))
            if lines[-1].endswith("):") and "range" in lines[-1]:
                names += [middle := f"k{depth}"] * 2
            index_candidates += [
                f"({middle})",
                f"({middle}) - ({low})",
                f"({high}) - ({middle})",
                f"n - ({high}) + ({middle})",
            ]
        index = self.random.choice(index_candidates[-6:]) + self.random.choice(
            ["", "", " - 1", " + 1", f" + {self.generate_term(names)}"]
        )
        return [*lines, " " * len(lines) + f"out[t] = (out[t] * 3 + a[{index}]) % 1000003"]

    def generate_source(self):
        lines = ["def kernel(case, a, r, out):", " n, t = len(a), cuda.threadIdx.x"]
        for case in range(CASE_COUNT):
            lines += [f" if case == {case}:", *(f"  {line}" for line in self.generate_nest())]
        return "\n".join(lines)


class MockThreadIndex:
    """A mock of `cuda` and `cuda.threadIdx`, for running a kernel in Python."""

    def __init__(self):
        self.threadIdx, self.x = self, 0


@pytest.mark.parametrize("seed", get_seeds(2))
def test_random_loop_nests_match_python(device, seed):
    source, mock_cuda = LoopNestGenerator(seed).generate_source(), MockThreadIndex()
    kernel, python_kernel = (
        cuda.jit(execute_source(source, cuda=cuda)["kernel"]),
        execute_source(source, cuda=mock_cuda)["kernel"],
    )
    for case, n, r in itertools.product(range(CASE_COUNT), [1, 2, 3, 4, 5, 8], range(4)):
        a, out, expected = np.arange(1, n + 1) ** 2, np.zeros(BLOCK_SIZE, np.int64), np.zeros(BLOCK_SIZE, np.int64)
        try:
            for mock_cuda.x in range(BLOCK_SIZE):
                python_kernel(case, a, r, expected)
        except IndexError:
            if device == "cpu":
                with pytest.raises(IndexError):
                    kernel[1, BLOCK_SIZE](case, a, r, out)
            continue
        kernel[1, BLOCK_SIZE](case, a, r, out)
        assert out.tolist() == expected.tolist(), f"case {case}, n {n}, r {r}\n{source}"
