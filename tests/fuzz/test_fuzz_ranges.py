"""Random integer programs, specialised for their launches, compared with the same source run by Python.

They consist of what range analysis reasons about: loops, conditions, clamps, divisions and indices. Their arguments are
at the boundaries of the ranges that a specialisation may assume.
"""

import random

import numpy as np
import pytest

from kernlet import cuda
from support.generated import execute_source, get_seeds, select_jit_decorator

CONSTANTS = [0, 1, 1, 2, 3, 4, 5, 7, 8, 31, 32, 100, -1, -2, -5, 2**15, 2**29, 2**30, 2**31 - 1, -(2**31), 2**32, 2**62]
SMALL = [0, 1, 2, 3, 4, 5, 6, 9]
EDGES = {
    "default": [*SMALL, 2**15, 2**30 - 2, 2**30 - 1],
    "signed": [*SMALL, -1, -2, -7, 1 - 2**30, 2**30 - 1],
    "int32": [*SMALL, -1, 2**30, 2**31 - 1, -(2**31)],
    "any": [*SMALL, -3, 2**31, 2**32, 2**63 - 1, -(2**63)],
}
THREAD_COUNT, SLOT_COUNT = 6, 24


class IntegerProgramGenerator:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.lines, self.output_count, self.loop_count = [], 0, 0

    def generate_operand(self, names):
        sample = self.random.random()
        if sample < 0.25:
            return f"({self.random.choice(CONSTANTS if sample < 0.1 else SMALL)})"
        return self.random.choice(names[-3:] if sample < 0.6 else names)

    def generate_expression(self, names, depth=2):
        if depth == 0 or self.random.random() < 0.25:
            return self.generate_operand(names)
        x, y = self.generate_expression(names, depth - 1), self.generate_expression(names, depth - 1)
        name, small = self.random.choice(names), self.random.choice(SMALL)
        candidates = [f"({name} {op} {y})" for op in ("+", "+", "-", "-", "*", "//", "%", "&", "|", "^")]
        candidates += [f"({x} {op} {name})" for op in ("+", "-", "*", "//", "%")]
        candidates += [f"min({name}, {y})", f"max({x}, {name})", f"abs({name})", f"(-{name})", f"(~{name})"]
        candidates += [
            f"({name} >> {small})",
            f"({name} << {small})",
            f"({name} // {small + 1})",
            f"({name} % {small + 1})",
        ]
        candidates += [f"({name} if {self.generate_condition(names, 0)} else {y})", f"wrap32({name} + {y})"]
        return self.random.choice(candidates)

    def generate_condition(self, names, depth=1):
        comparison = self.random.choice(["<", "<", "<=", ">", ">=", ">=", "==", "!="])
        test = f"{self.random.choice(names)} {comparison} {self.generate_expression(names, depth)}"
        if depth and self.random.random() < 0.3:
            return f"({test}) {self.random.choice(['and', 'or', '&', '|'])} ({self.generate_condition(names, 0)})"
        return test

    def emit_output(self, indent, value):
        slot, self.output_count = self.output_count % SLOT_COUNT, self.output_count + 1
        self.lines.append(f"{indent}out[t, {slot}] = out[t, {slot}] * 31 + {value}")

    def emit_loop(self, names, indent, depth):
        """The trip count is bounded by the array `fuel`, from which range analysis can infer nothing."""
        self.loop_count += 1
        name, start, stop = (
            f"k{self.loop_count}",
            self.generate_expression(names, 1),
            self.generate_expression(names, 1),
        )
        step = self.random.choice(["1", "1", "1", "2", "-1", "-3", "2**30", f"max({self.generate_operand(names)}, 1)"])
        if self.random.random() < 0.7:
            self.lines.append(f"{indent}for {name} in range({start}, {stop}, {step}):")
            latch_lines = []
        else:
            self.lines += [
                f"{indent}{name} = zero + {start}",
                f"{indent}while {name} {'>' if step[0] == '-' else '<'} {stop}:",
            ]
            latch_lines = [f"{name} += {step}"]
        self.emit_block([*names, name], indent + "    ", depth - 1)
        latch_lines += [f"fuel[t, {depth}] += 1", f"if fuel[t, {depth}] % 5 == 0:", "    break"]
        self.lines += [f"{indent}    {line}" for line in latch_lines]

    def emit_block(self, names, indent, depth):
        for _ in range(self.random.randint(2, 4)):
            sample, variable = self.random.random(), self.random.choice("uvw")
            if depth and sample < 0.25:
                self.emit_loop(names, indent, depth)
            elif depth and sample < 0.45:
                self.lines.append(f"{indent}if {self.generate_condition(names)}:")
                self.emit_block(names, indent + "    ", depth - 1)
                if sample < 0.35:
                    self.lines.append(f"{indent}else:")
                    self.emit_block(names, indent + "    ", depth - 1)
            elif sample < 0.55:
                self.lines.append(f"{indent}{variable} = zero + {self.generate_expression(names)}")
            elif sample < 0.68:
                self.lines.append(f"{indent}{variable} {self.random.choice('++-')}= {self.generate_operand(names)}")
            elif sample < 0.85:
                index = self.generate_expression(names, 1)
                self.lines.append(f"{indent}if -n <= {index} < n:")
                self.emit_output(indent + "    ", f"table[{index}]")
            else:
                self.emit_output(indent, self.generate_expression(names))

    def generate_source(self):
        self.lines = ["def kernel(table, a, b, c, fuel, out):", "    t = cuda.grid(1)", "    n = size(table)"]
        for _ in range(2):
            self.lines.append("    u = v = w = zero")
            self.emit_block(["u", "v", "w", "a", "b", "c", "n", "t"], "    ", 3)
            self.emit_output("    ", "u + 3 * v + 5 * w")
        return "\n".join(self.lines)


class MockGrid:
    """A mock of `cuda`, for running a kernel in Python."""

    index = 0

    def grid(self, ndim):
        return np.int64(self.index)


def run_in_python(source, table, scalars):
    mock_cuda, out, fuel = (
        MockGrid(),
        np.zeros((THREAD_COUNT, SLOT_COUNT), np.int64),
        np.zeros((THREAD_COUNT, 4), np.int64),
    )
    names = {
        "cuda": mock_cuda,
        "zero": np.int64(0),
        "size": lambda array: np.int64(len(array)),
        "wrap32": lambda x: np.int64(x.astype(np.int32)),
        "range": lambda *bounds: map(np.int64, range(*bounds)),
        "min": np.minimum,
        "max": np.maximum,
    }
    exec(source, names)
    with np.errstate(all="ignore"):
        for mock_cuda.index in range(THREAD_COUNT):
            names["kernel"](table, *map(np.int64, scalars), fuel, out)
    return out


@pytest.mark.parametrize("seed", get_seeds(9, slow_seeds=[2]))
def test_random_integer_programs_match_python(monkeypatch, seed):
    generator = IntegerProgramGenerator(seed)
    source = generator.generate_source()
    wrap32 = cuda.jit(device=True)(lambda x: np.int64(np.int32(x)))
    function = execute_source(source, cuda=cuda, zero=0, size=len, wrap32=wrap32)["kernel"]
    # In place of the generic specialisation, disable bounds checks, from which range analysis infers many ranges.
    kernel = (cuda.jit(boundscheck=False) if seed % 3 == 1 else select_jit_decorator(seed, monkeypatch))(function)
    edges = EDGES[["default", "default", "signed", "int32", "any"][seed % 5]]
    for launch in range(20):
        scalars = [generator.random.choice(edges) for _ in range(3)] if launch else [edges[-1]] * 3
        table = np.arange(generator.random.choice([1, 4, 7, 40])) ** 2 + 1
        out = np.zeros((THREAD_COUNT, SLOT_COUNT), np.int64)
        kernel[2, THREAD_COUNT // 2](table, *scalars, np.zeros((THREAD_COUNT, 4), np.int64), out)
        np.testing.assert_array_equal(out, run_in_python(source, table, scalars), f"{scalars} {table.size}\n{source}")
