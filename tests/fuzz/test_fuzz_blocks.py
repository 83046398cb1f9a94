"""Random kernels of barriers, shared arrays and atomics, compiled as variants and compared with Python.

They exercise the passes that run a block on one warp, remove barriers, merge blocks and combine atomics. Every operand
of a float atomic add is a small integer, so that no result depends on the order of the atomics.
"""

import itertools
import math
import operator
import random
from types import SimpleNamespace

import numpy as np
import pytest

from kernlet import cuda
from support.checks import enable_checks
from support.generated import execute_source, get_seeds

BLOCK_SHAPES = [(32, 1, 1), (64, 1, 1), (128, 1, 1), (96, 1, 1), (16, 4, 1), (8, 4, 2), (40, 1, 1), (7, 3, 1)]
GRID_SHAPES = [(1, 1, 1), (5, 1, 1), (11, 1, 1), (3, 3, 1), (2, 1, 3), (8, 1, 1)]
TABLE_SIZE = 12
PARAMETERS = "data, keys, count, out, large_table, table, totals, cells, cells_view"
UPDATES = {
    "add": operator.add,
    "sub": operator.sub,
    "and_": operator.and_,
    "or_": operator.or_,
    "xor": operator.xor,
    "min": min,
    "max": max,
    "nanmin": np.fmin,
    "nanmax": np.fmax,
}


class BlockKernelGenerator:
    """`x` has the shared arrays' type, and `a` is an integer. Each statement leaves the shared arrays free to write."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.block, self.grid = self.random.choice(BLOCK_SHAPES), self.random.choice(GRID_SHAPES)
        self.size = math.prod(self.block)
        self.has_barriers = seed % 3 != 2
        self.tile_type = self.random.choice(["float32", "float32", "float64", "int32", "int64", "int16"])
        self.is_dynamic = self.has_barriers and self.random.random() < 0.2
        self.atomic_type = self.random.choice(["int32", "int64", "uint32", "float32", "float64"])
        self.table_update = self.choose_update()
        self.total_updates = [self.choose_update() for _ in range(3)]
        self.lines = []

    def choose_update(self):
        others = ["nanmin", "nanmax"] if "float" in self.atomic_type else ["and_", "or_", "xor"]
        return self.random.choice(["add", "add", "add", "sub", "min", "max", *others])

    def emit_lines(self, depth, *lines):
        self.lines += ["    " * depth + line for line in lines]

    def generate_permutation(self):
        distance = self.random.choice([1, 3, 32])
        indices = ["t", "t", "SIZE - 1 - t", f"(t + {distance}) % SIZE", "t * 11 % SIZE", "(t + block) % SIZE"]
        aligned_indices = ["t ^ 5", "t // 32 * 32 + (t + 1) % 32", "t % 8 * (SIZE // 8) + t // 8"]
        return self.random.choice(indices + aligned_indices * (self.size % 32 == 0))

    def generate_condition(self):
        conditions = ["t < 32", "t == 0", "t % 4 == 1", "t >= SIZE // 2", "a % 3 == 0", "i < count", "block % 2 == 0"]
        return self.random.choice([*conditions, "True", "True"])

    def emit_exchange(self, depth):
        tile = self.random.choice(["first", "second"])
        source = self.random.choice([self.generate_permutation(), "0", "t // 2", "a % SIZE", "t * 16 % SIZE"])
        self.emit_lines(depth, f"{tile}[{self.random.choice(['t', 't', self.generate_permutation()])}] = x")
        self.emit_lines(depth, *["cuda.syncthreads()"] * self.random.randint(1, 2))
        self.emit_lines(depth, f"if {self.generate_condition()}:", f"    x = TYPE(x - {tile}[{source}])")
        self.emit_lines(depth, "cuda.syncthreads()")

    def emit_tree(self, depth):
        start, test, update, condition, left, right = self.random.choice([
            (1 << (self.size - 1).bit_length() - 1, "s > 0", "s //= 2", "t < s and t + s < SIZE", "t", "t + s"),
            (1, "s < SIZE", "s *= 2", "t % (2 * s) == 0 and t + s < SIZE", "t", "t + s"),
            (1, "s < SIZE", "s *= 2", "2 * s * t + s < SIZE", "2 * s * t", "2 * s * t + s"),
        ])  # fmt: skip
        self.emit_lines(depth, "first[t] = x", "cuda.syncthreads()", f"s = {start}", f"while {test}:")
        self.emit_lines(depth + 1, f"if {condition}:", f"    first[{left}] += first[{right}]", "cuda.syncthreads()")
        self.emit_lines(depth + 1, update)
        self.emit_lines(depth, f"x = first[{self.random.choice(['0', 't'])}]", "cuda.syncthreads()")

    def emit_scan(self, depth):
        self.emit_lines(depth, "for s in (1, 2, 32):" if self.random.random() < 0.3 else "for s in range(1, 4):")
        self.emit_lines(depth + 1, "second[t] = x", "cuda.syncthreads()", "if t >= s:")
        self.emit_lines(depth + 1, "    x = TYPE(x + second[t - s])", "cuda.syncthreads()")

    def emit_global_exchange(self, depth):
        self.emit_lines(depth, "out[2, i] = a", "cuda.syncthreads()")
        self.emit_lines(depth, f"a = int(out[2, i - t + ({self.generate_permutation()})]) % 101", "cuda.syncthreads()")

    def emit_atomic(self, depth):
        value = self.random.choice(["1", "1", "3", "a % 50", "t % 7"])
        index = self.random.randrange(3)
        key = self.random.choice(["keys[i % count]", "a % TABLE_SIZE", "-1 - t % 5", "block % TABLE_SIZE", "2"])
        row = self.random.choice(["t % TABLE_SIZE", "block % TABLE_SIZE", "cuda.threadIdx.y"])
        statement = self.random.choice([
            f"cuda.atomic.{self.table_update}(table, {key}, {value})",
            f"cuda.atomic.{self.table_update}(table, {key}, {value})",
            f"cuda.atomic.{self.total_updates[index]}(totals, {index}, {value})",
            f"cuda.atomic.{self.total_updates[index]}(totals, {index}, {value})",
            f"for k in range(a % 4): cuda.atomic.{self.table_update}(table, {row}, k + {value})",
            f"for k in range(a % 4): cuda.atomic.add(cells, i, {value})",
            f"cuda.atomic.{self.table_update}(large_table, i // {self.random.choice([32, 50])}, {value})",
        ])  # fmt: skip
        self.emit_lines(depth, f"if {self.generate_condition()}:", f"    {statement}")

    def emit_shared_atomic(self, depth):
        update, index = self.random.choice(["add", "max"]), self.random.choice(["0", "t // 32", "t // 48", "a % 5"])
        self.emit_lines(depth, "second[t] = 2", "cuda.syncthreads()", f"if {self.generate_condition()}:")
        self.emit_lines(depth, f"    cuda.atomic.{update}(second, {index}, a % 9)", "cuda.syncthreads()")
        self.emit_lines(depth, "x = TYPE(x + second[t % 5])", "cuda.syncthreads()")

    def emit_arithmetic(self, depth):
        statements = [
            "a = (a * 5 + int(keys[(i + a) % count])) % 101",
            "a = (a + int(cells_view[i])) % 101",
            "a = (a + int(totals[3])) % 101",
            "a = (a + cuda.threadIdx.z + cuda.blockDim.z + cuda.blockIdx.y + 3 * cuda.gridDim.x) % 101",
            "x = TYPE(x + TYPE(a))",
            "out[1, i] += a",
        ]
        self.emit_lines(depth, self.random.choice(statements))

    def emit_return(self, depth):
        condition = self.random.choice(["block == 1", "block % 3 == 2", "i >= count", "a % 11 == 0", "t >= 32"])
        self.emit_lines(depth, f"if {condition}:", "    return")

    def emit_nested_statement(self, depth):
        self.emit_lines(
            depth, self.random.choice(["if block % 2:", "for _ in range(block % 3):", "for _ in range(2):"])
        )
        self.emit_statement(depth + 1)

    def emit_barrier_loop(self, depth):
        self.emit_lines(depth, f"for _ in range({self.random.choice(['block % 3', 'keys[0] % 3 + 1'])}):")
        self.random.choice([self.emit_exchange, self.emit_tree, self.emit_global_exchange])(depth + 1)
        self.emit_statement(depth + 1)

    def emit_statement(self, depth):
        emitters = [self.emit_atomic] * 4 + [self.emit_arithmetic, self.emit_return, self.emit_nested_statement] * 2
        if self.has_barriers:
            emitters += [self.emit_exchange, self.emit_tree] * 3 + [self.emit_scan, self.emit_global_exchange]
            emitters += [self.emit_barrier_loop] * 2 * (depth == 1)
            emitters += [self.emit_shared_atomic] * (self.tile_type != "int16")
        self.random.choice(emitters)(depth)

    def generate_source(self):
        self.emit_lines(0, f"def kernel({PARAMETERS}):")
        for name, index, shape in ("t", "threadIdx", "blockDim"), ("block", "blockIdx", "gridDim"):
            plane = f"cuda.{index}.z * cuda.{shape}.y + cuda.{index}.y"
            self.emit_lines(1, f"{name} = ({plane}) * cuda.{shape}.x + cuda.{index}.x")
        self.emit_lines(1, "i = block * SIZE + t", "a, x = i % 101, TYPE(0)", "if i < count:", "    x = data[i]")
        if self.has_barriers:
            self.emit_lines(1, f"first = cuda.shared.array({0 if self.is_dynamic else 'SIZE'}, TYPE)")
            self.emit_lines(1, "second = cuda.shared.array(SIZE, TYPE)", "first[t] = second[t] = 1")
            self.emit_lines(1, "cuda.syncthreads()")
        for _ in range(self.random.randint(2, 5)):
            self.emit_statement(1)
        self.emit_lines(1, "out[0, i] = x", "out[1, i] += a + keys[i % count] + table.size")
        return "\n".join(self.lines)

    def create_arguments(self, seed, is_aliased):
        numbers = np.random.default_rng(seed)
        thread_count = self.size * math.prod(self.grid)
        count = thread_count - int(numbers.integers(0, self.size))
        sizes = 30_000, TABLE_SIZE, 4, thread_count, thread_count
        *tables, cells, other_cells = (numbers.integers(0, 200, size).astype(self.atomic_type) for size in sizes)
        data = (numbers.random(count) * 100).astype(self.tile_type)
        keys = numbers.integers(0, TABLE_SIZE, count).astype(np.int32)
        out = np.zeros((3, thread_count))
        return [data, keys, count, out, *tables, cells, cells if is_aliased else other_cells]


def create_atomic_function(update):
    def apply_update(array, index, value):
        array[index] = update(array[index], array.dtype.type(value))

    return apply_update


def simulate_kernel(generator, source, constants, arguments):
    """Each thread is a generator that yields at barriers."""
    code = compile(source.replace("cuda.syncthreads()", "yield") + "\n    yield", "<simulated>", "exec")
    make_vector = lambda values: SimpleNamespace(**dict(zip("xyz", values, strict=True)))
    atomic = SimpleNamespace(**{name: create_atomic_function(update) for name, update in UPDATES.items()})
    for block_index in np.ndindex(*generator.grid):
        tiles, threads = itertools.cycle(np.zeros((2, generator.size), generator.tile_type)), []
        for thread_index in np.ndindex(*generator.block):
            mock_cuda = SimpleNamespace(
                threadIdx=make_vector(thread_index),
                blockIdx=make_vector(block_index),
                blockDim=make_vector(generator.block),
                gridDim=make_vector(generator.grid),
                shared=SimpleNamespace(array=lambda *_, tiles=tiles: next(tiles)),
                atomic=atomic,
            )
            exec(code, scope := {"cuda": mock_cuda, **constants})
            threads.append(scope["kernel"](*arguments))
        while threads:
            threads = [thread for thread in threads if next(thread, "ended") is None]


def upload_arguments(arguments):
    """Arguments that are the same array stay aliased."""
    copies = {id(array): cuda.to_device(array) for array in arguments if isinstance(array, np.ndarray)}
    return [copies.get(id(argument), argument) for argument in arguments]


@pytest.mark.filterwarnings("ignore:overflow encountered")
@pytest.mark.parametrize("seed", get_seeds(7))
def test_random_block_kernels_match_python(seed, monkeypatch):
    enable_checks(monkeypatch, "gpu-passes", "variants", "races" * (seed % 2))
    monkeypatch.setenv("KERNLET_CANDIDATE", str(int(seed % 4 == 3)))
    generator = BlockKernelGenerator(seed)
    source = generator.generate_source()
    constants = {"SIZE": generator.size, "TABLE_SIZE": TABLE_SIZE, "TYPE": getattr(np, generator.tile_type)}
    kernel = cuda.jit(execute_source(source, cuda=cuda, **constants)["kernel"])
    launch = kernel[generator.grid, generator.block, 0, 8 * generator.size * generator.is_dynamic]

    # The second launch has the same sizes, so only the guards against overlap keep it from the first one's variant.
    for is_aliased in False, True:
        expected = generator.create_arguments(seed, is_aliased)
        actual = upload_arguments(expected)
        simulate_kernel(generator, source, constants, expected)
        launch(*actual)
        for name, result, array in zip(PARAMETERS.split(", ")[3:], actual[3:], expected[3:], strict=True):
            np.testing.assert_array_equal(result.copy_to_host(), array, err_msg=f"{name} of\n{source}")

    arguments = generator.create_arguments(seed, False)
    arguments[1][seed % 7 :: 7] = TABLE_SIZE
    device_arguments = upload_arguments(arguments)
    try:
        simulate_kernel(generator, source, constants, arguments)
    except IndexError:
        with pytest.raises(IndexError, match=f"index {TABLE_SIZE} is out of bounds"):
            launch(*device_arguments)
            cuda.synchronize()
