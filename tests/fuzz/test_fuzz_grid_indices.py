"""Random kernels that index arrays by `cuda.grid`, run as variants and compared with the same source run by Python.

On the CPU they exercise fast paths and their restarts, merged blocks, grid-stride loops, uniform barriers and private
sums. Every value is a small integer, so that the order of atomic additions cannot change a result.
"""

import random
import types

import numpy as np
import pytest

from kernlet import cuda
from support.generated import execute_source, get_seeds

HEIGHT, WIDTH, BIN_COUNT, MAX_BLOCK_THREADS = 11, 139, 13, 128


class GridKernelGenerator:
    """In the source, `x` and `y` are the column and the row of the element that a thread owns."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.lines = []
        self.counters = []
        self.layout = ["xy", "yx", "z", "grid_stride", "barriers"][seed % 5]

    def choose(self, *options):
        return self.random.choice(options)

    def generate_offset(self):
        return self.choose(0, 1, -1, 2, -3, "n", *self.counters)

    def generate_index(self, name, extent):
        """Always in bounds, though perhaps negative."""
        templates = [
            "{i}", "{i}", "min(max({i} + {k}, 0), {e} - 1)", "({i} + {k}) % {e}", "{i} - 2", "{e} - 1 - {i}",
            "{i} // 32", "{i} % 64 % {e}", "({i} & 31) % {e}", "{i} // (n + 30)", "{i} * n % {e}", "{i} // 2",
        ]  # fmt: skip
        return self.choose(*templates).format(i=name, k=self.generate_offset(), e=extent)

    def generate_load(self):
        row, column = self.generate_index("y", "a.shape[0]"), self.generate_index("x", self.choose("a.shape[1]", WIDTH))
        loads = [f"a[{row}, {column}]"] * 3 + [f"pixels[{row}, {column}, {self.choose(0, 1, 2)}]"]
        loads += [f"transposed[{column}, {row}]", f"flat[x * n + {self.choose('y', 1)}]", "flat[3 * x + 1]"]
        return f"int({self.choose(*loads)})"

    def generate_value(self):
        atoms = [self.generate_load(), self.generate_load(), "p", "q", "x", "y", *self.counters]
        template = self.choose("{} + {}", "{} - {}", "min({}, {})", "max({}, {})", "abs({} - {})", "{}")
        return template.format(self.choose(*atoms), self.choose(*atoms))

    def generate_comparison(self):
        name, extent, size = self.choose(
            ("x", "a.shape[1]", WIDTH), ("x", "a.shape[1]", WIDTH), ("y", "len(a)", HEIGHT)
        )
        bound = self.choose(0, 1, 3, extent, f"{extent} - 2", size - 1, size // 2, "n", "y", *self.counters)
        operands = self.choose([f"{name} + {self.generate_offset()}", bound], [self.generate_value(), "q"])
        self.random.shuffle(operands)
        return f"{operands[0]} {self.choose('<', '<=', '>', '>=', '==', '!=')} {operands[1]}"

    def emit_lines(self, depth, *lines):
        self.lines += ["    " * depth + line for line in lines]

    def emit_branch(self, depth, max_depth):
        condition = self.choose("{}", "{}", "{} and {}", "{} or {}")
        self.emit_lines(depth, f"if {condition.format(self.generate_comparison(), self.generate_comparison())}:")
        self.emit_body(depth + 1, max_depth)
        if self.random.random() < 0.4:
            self.emit_effect(depth + 1)
            self.emit_lines(depth + 1, self.choose("pass", "continue" if self.layout == "grid_stride" else "return"))
        if self.random.random() < 0.4:
            self.emit_lines(depth, "else:")
            self.emit_body(depth + 1, max_depth)

    def emit_loop(self, depth, max_depth):
        counter = f"k{len(self.lines)}"
        self.emit_lines(depth, f"for {counter} in range({self.choose('-1, 2', '2', 'n', '13', 'x % 3', 'y // 4')}):")
        self.counters.append(counter)
        self.emit_body(depth + 1, min(max_depth, depth + 2))
        self.counters.pop()

    def emit_effect(self, depth):
        statements = [
            "written[y, x] = {}", "written[y, x] = {}", "updated[y, x] += {}", "pairs[y, x] = complex({}, q)",
            f"cuda.atomic.add(sums, x % {BIN_COUNT}, {{}})", "cuda.atomic.add(sums, 0, {})",
            f"key = {{}}\nif 0 <= key < {BIN_COUNT}: cuda.atomic.add(sums, key, 1)",
            "if {} > 50: cuda.atomic.add(sums, 2, q)",
            "if {} > 50: written[y, x] = p\nelse: written[y, x] = x + q",
            "for c in range(colors.shape[2]): colors[y, x, c] = ({} + c * int(pixels[y, x, c % 3])) & 255",
            "for c in range(colors.shape[2]): colors[y, x, c] = ({} + int(colors[y, x, 0])) & 255",
        ]  # fmt: skip
        self.emit_lines(depth, *self.choose(*statements).format(self.generate_value()).splitlines())

    def emit_body(self, depth, max_depth, min_count=1):
        for _ in range(self.random.randint(min_count, min_count + 1)):
            sample, name = self.random.random(), self.choose("p", "q")
            if sample < 0.25 and depth < max_depth:
                self.emit_branch(depth, max_depth)
            elif sample < 0.45 and depth < max_depth:
                self.emit_loop(depth, max_depth)
            elif sample < 0.6:
                self.emit_effect(depth)
            elif sample < 0.68 and self.layout != "grid_stride":
                self.emit_lines(
                    depth, f"window[0], window[1] = {self.generate_value()}, p", "if window[1] < window[0]:"
                )
                self.emit_lines(depth + 1, "window[0], window[1] = window[1], window[0]")
                self.emit_lines(depth, f"{name} = int(window[0])")
            else:
                self.emit_lines(
                    depth,
                    f"{name} = {self.choose('({} + {}) & 255', 'min({}, {})').format(name, self.generate_value())}",
                )

    def emit_element(self, depth):
        self.emit_body(depth, depth + 3, min_count=2)
        self.emit_lines(depth, "result[y, x] = p + 2 * q")

    def emit_tree_reduction(self):
        """Leaves in `p` a value from another thread. The block's size is a power of two."""
        self.emit_lines(1, "tile[rank] = p", "cuda.syncthreads()", "stride = cuda.blockDim.x // 2", "while stride > 0:")
        condition = self.choose("t < stride", "t <= stride - 1", "not t >= stride", "t == 0", "t % (2 * stride) == 0")
        self.emit_lines(2, f"if {condition}:", "    tile[rank] += tile[rank + stride]")
        self.emit_lines(2, self.choose("q += stride", "pass", "pass"), "cuda.syncthreads()", "stride //= 2")
        self.emit_lines(1, "p = int(tile[rank - t]) & 255", "cuda.syncthreads()")

    def generate_source(self):
        self.emit_lines(0, "def kernel(a, transposed, pixels, flat, n, written, updated, pairs, colors, sums, result):")
        self.emit_lines(1, "p, q = n + 0, 7")
        if self.layout == "grid_stride":
            self.emit_lines(1, "for i in range(cuda.grid(1), a.size, cuda.gridsize(1)):")
            self.emit_lines(2, "y, x = i // a.shape[1], i % a.shape[1]")
            self.emit_element(2)
            self.emit_lines(1, self.choose("pass", "cuda.atomic.add(sums, 1, p)"))
            return "\n".join(self.lines)
        indices = {"yx": "y, x = cuda.grid(2)", "z": "y, _, x = cuda.grid(3)"}.get(self.layout, "x, y = cuda.grid(2)")
        self.emit_lines(1, indices, "window = cuda.local.array(2, np.int32)")
        if self.layout == "barriers":
            self.emit_lines(1, f"tile = cuda.shared.array({MAX_BLOCK_THREADS}, np.int32)", "t = cuda.threadIdx.x")
            self.emit_lines(1, "rank = cuda.threadIdx.y * cuda.blockDim.x + t", "if x < a.shape[1] and y < len(a):")
            self.emit_lines(2, f"p = {self.generate_load()}")
            self.emit_tree_reduction()
        self.emit_lines(
            1, *self.choose(["if x >= a.shape[1] or y >= len(a):"], [f"if not (y < {HEIGHT} and x < {WIDTH}):"])
        )
        self.emit_lines(2, "return")
        self.emit_element(1)
        return "\n".join(self.lines)

    def choose_geometry(self):
        """The grid and the block, each with three axes."""
        if self.layout == "grid_stride":
            return self.choose(((3, 1, 1), (64, 1, 1)), ((40, 1, 1), (50, 1, 1)), ((9, 1, 1), (7, 1, 1)))
        width, height = self.choose((32, 4), (16, 8), (64, 1), (8, 2), (4, 4), *[(19, 5)] * (self.layout != "barriers"))
        columns, rows = (-(-WIDTH // width), width), (-(-HEIGHT // height), height)
        axes = {"yx": (rows, columns, (1, 1)), "z": (rows, (1, 1), columns)}.get(self.layout, (columns, rows, (1, 1)))
        return tuple(zip(*axes))


def add_atomically(array, index, value):
    array[index] += value


def simulate_kernel(source, grid, block, arguments):
    """Each thread is a generator that yields at barriers."""
    namespace = types.SimpleNamespace
    mock_cuda = namespace(
        blockDim=namespace(x=block[0]),
        gridsize=lambda _: grid[0] * block[0],
        local=namespace(array=lambda size, _: [0] * size),
        shared=namespace(array=lambda *_, tile=[0] * MAX_BLOCK_THREADS: tile),
        atomic=namespace(add=add_atomically),
    )
    kernel = execute_source(source.replace("cuda.syncthreads()", "yield") + "\n    yield", cuda=mock_cuda, np=np)[
        "kernel"
    ]

    def advance_thread(thread, block_index, thread_index):
        position = [b * size + t for b, size, t in zip(block_index, block, thread_index)]
        mock_cuda.threadIdx = namespace(x=thread_index[0], y=thread_index[1])
        mock_cuda.grid = lambda ndim: position[0] if ndim == 1 else position[:ndim]
        return next(thread, "ended") is None

    for block_index in np.ndindex(*grid):
        threads = [(kernel(*arguments), block_index, thread_index) for thread_index in np.ndindex(*block)]
        while threads:
            threads = [thread for thread in threads if advance_thread(*thread)]


@pytest.mark.parametrize("seed", get_seeds(10))
def test_random_kernels_over_a_grid_match_python(seed, monkeypatch):
    monkeypatch.setenv("KERNLET_CHECK", "variants")
    monkeypatch.setenv("KERNLET_CANDIDATE", str(seed // 2 % 2))
    generator = GridKernelGenerator(seed)
    source, (grid, block) = generator.generate_source(), generator.choose_geometry()
    dtype = generator.choose(np.int32, np.float32, np.float64, np.int64)
    numbers = np.random.default_rng(seed).integers(0, 100, (HEIGHT, WIDTH, 3))
    inputs = numbers[..., 0].astype(dtype), numbers[..., 1].T.astype(dtype, "C"), numbers.astype(np.uint8)
    inputs += numbers.ravel().astype(dtype), 3

    def make_outputs():
        written, updated, result = (np.ones((HEIGHT, WIDTH), dtype) for _ in range(3))
        sums = np.ones(BIN_COUNT, np.float64 if dtype == np.float32 else dtype)
        pairs = np.ones((HEIGHT, WIDTH), np.result_type(dtype, np.complex64))
        return written, updated, pairs, np.ones((HEIGHT, WIDTH, 3 + seed % 2), np.uint8), sums, result

    expected, actual = make_outputs(), make_outputs()
    simulate_kernel(source, grid, block, (*inputs, *expected))
    kernel = execute_source(source, cuda=cuda, np=np)["kernel"]
    cuda.jit(kernel, boundscheck=generator.choose(None, None, False, True))[grid, block](*inputs, *actual)
    for actual_output, expected_output in zip(actual, expected):
        np.testing.assert_array_equal(actual_output, expected_output, err_msg=source)
