"""Random recurrences in local int32 arrays, some of which overflow, compared with the same source run by Python."""

import random

import numpy as np
import pytest

from kernlet import cuda
from support.generated import execute_source, get_seeds

STEPS = [1, 1, -1, 2, 7, 2**19, -(2**20), 2**23, 2**26, -(2**27), 2**29]
STARTS = [0, 0, 5, -3, 2**28, 2**29, -(2**29), 2**31 - 40]

SOURCE = """
def kernel(choices, out):
    row, other = allocate_row(), allocate_row()
    for j in range(8):
        row[j], other[j] = {start} + j, {other_start}
    for i in range({trip_count}):
        previous = left = row[0]
        for j in range(1, 8):
            value = {value}
            previous, left = row[j], value
            {store}
        if choices[i % 4]:
            row[i % 8] = {first}
        {exchange}
    for j in range(8):
        out[j] = min(row[j] + row[7 - j] + other[1], max(row[j] + 2**29, other[0] - 2**30)) // 3
"""


def generate_expression(rng, depth):
    if depth == 0:
        return rng.choice(["row[j]", "row[j - 1]", "other[j]", "previous", "left", "i", "choices[j % 4]"])
    x, y, step = generate_expression(rng, depth - 1), generate_expression(rng, depth - 1), rng.choice(STEPS)
    candidates = [f"min({x}, {y})", f"max({x}, {y})", f"({x} if choices[j % 4] else {y})"]
    return rng.choice([*candidates, f"({x} + {step})", f"({step} + {x})", f"({x} - {step})", f"(7 - {x})"])


def generate_source(rng):
    return SOURCE.format(
        start=rng.choice(STARTS),
        other_start=rng.choice([0, 9, "out[0] + 2**31 - 9"]),
        trip_count=rng.choice([1, 9, 300]),
        value=generate_expression(rng, 3),
        store=rng.choice(["row[j] = value", "row[j] = value", "if choices[j % 4]: row[j] = value"]),
        first=generate_expression(rng, 1),
        exchange=rng.choice(["pass", "row, other = other, row", "other[i % 8] = row[3]"]),
    )


class WrappingInt32List(list):
    def __setitem__(self, index, value):
        super().__setitem__(index, (value + 2**31) % 2**32 - 2**31)


# Seed 38 overflows only after many iterations, and 141 only through an array of unknown values.
@pytest.mark.parametrize("seed", sorted({*get_seeds(5), 38, 141}))
def test_random_recurrences_match_python(seed):
    source = generate_source(random.Random(seed))
    kernel = cuda.jit(
        execute_source(source.replace("allocate_row()", "cuda.local.array(8, np.int32)"), cuda=cuda, np=np)["kernel"]
    )
    python_kernel = execute_source(source, allocate_row=lambda: WrappingInt32List([0] * 8))["kernel"]
    for choices in ([0, 0, 0, 0], [1, 1, 1, 1], [0, 100, -7, 0]):
        out, expected = np.zeros(8, np.int64), [0] * 8
        kernel[1, 1](np.int8(choices), out)
        python_kernel(choices, expected)
        assert out.tolist() == expected, source
