"""Operations that are asm statements on the GPU, repeated in nested branches, where NVRTC may omit a copy."""

import math
import random

import numpy as np
import pytest

from kernlet import cuda, float32, int32
from support.checks import enable_checks
from support.generated import execute_source, get_seeds
from support.ptx import find_unwritten_registers

ELEMENT_COUNT = 32
SEEDS = sorted({*get_seeds(4), 74, 116, 126})  # With tied operands, NVRTC 13.0 miscompiles the last three.
OPERATIONS = ["math.tanh({0})", "selp({0} > 0.5, {0}, np.float32(0.75))"]


def generate_block(rng, operation, depth):
    lines = []
    for _ in range(rng.randint(1, 3)):
        value, index = rng.choice("xyz"), rng.randrange(ELEMENT_COUNT)
        if depth and rng.random() < 0.5:
            for header in f"if conditions[{index}]:", "else:":
                lines += [header, *("    " + line for line in generate_block(rng, operation, depth - 1))]
            continue
        for _ in range(rng.choice([0, 1, 1, 2])):
            value = operation.format(value)
        lines.append(f"{rng.choice([f'a[{index}]', 'x', 'y', 'z'])} = {value}")
    return lines


def generate_function(seed, selp):
    block = generate_block(random.Random(seed), OPERATIONS[seed % len(OPERATIONS)], 3)
    lines = ["def function(a, conditions):", "x, y, z = a[0], a[1], a[2]", *block, "a[0], a[1], a[2] = x, y, z"]
    return execute_source("\n    ".join(lines), math=math, np=np, selp=selp)["function"]


@pytest.fixture(autouse=True)
def enable_fixes(monkeypatch):
    enable_checks(monkeypatch, "unverified-fixes")


@pytest.mark.parametrize("seed", SEEDS)
def test_kernel_matches_python(seed):
    kernel = cuda.jit(fastmath=True)(generate_function(seed, cuda.selp))
    reference = generate_function(seed, lambda predicate, x, y: x if predicate else y)
    rng = np.random.default_rng(seed)
    for _ in range(20):
        actual, conditions = rng.random(ELEMENT_COUNT, np.float32), rng.integers(2, size=ELEMENT_COUNT, dtype=np.int32)
        expected = actual.copy()
        reference(expected, conditions)
        kernel[1, 1](actual, conditions)
        np.testing.assert_allclose(actual, expected, atol=0.01)


@pytest.mark.nvrtc
@pytest.mark.parametrize("seed", SEEDS)
def test_ptx_reads_no_unwritten_register(seed):
    ptx, _ = cuda.compile_ptx(generate_function(seed, cuda.selp), (float32[::1], int32[::1]), fastmath=True, cc=(9, 0))
    assert not find_unwritten_registers(ptx)
