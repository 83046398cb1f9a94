"""Random programs of tiles, compared with NumPy in float64. Every value is a small integer, so all are exact."""

import math
import random

import numpy as np
import pytest

import kernlet
from kernlet import cuda
from support.generated import execute_source, get_seeds
from support.tiles import DTYPE_NAMES, PATHS, assert_same_elements, run_in_float64, select_path

ml_dtypes = pytest.importorskip("ml_dtypes")

NUMPY_DTYPES = {"bfloat16": ml_dtypes.bfloat16, "fp8_e4m3": ml_dtypes.float8_e4m3fn, "fp8_e5m2": ml_dtypes.float8_e5m2}
LIMIT = 3  # Each operand is clipped to this magnitude.
PREAMBLE = """
@cuda.jit
def count_steps(x, limit):
    count = 0
    while x < limit:
        x += 2
        count += 1
    return count
"""


class Argument:
    """A host array, and the view of its device copy that the kernel gets."""

    def __init__(self, rng, shape, dtype, layout, low=-LIMIT):
        self.layout = layout
        shape = shape[::-1] if "T" in layout else shape
        padding = {"padded": 16, "shifted": 1, "strided": shape[-1]}.get(layout.rstrip("T"), 0)
        values = np.random.default_rng(rng.getrandbits(32)).integers(low, LIMIT + 1, (*shape[:-1], shape[-1] + padding))
        self.extent = shape[-1]
        self.host = values.astype(NUMPY_DTYPES.get(dtype, dtype))
        self.device = cuda.to_device(self.host)

    def select_view(self, array):
        steps = {"padded": np.s_[: self.extent], "shifted": np.s_[1:], "strided": np.s_[::2]}
        view = array[..., steps.get(self.layout.rstrip("T"), np.s_[:])] if self.layout.rstrip("T") else array
        return view.T if "T" in self.layout else view

    def create_device_view(self):
        """The `T` of a device array is a copy, so this takes the strides of the host's view."""
        view = self.select_view(self.host)
        address = self.device.__cuda_array_interface__["data"][0] + view.ctypes.data - self.host.ctypes.data
        interface = {"shape": view.shape, "strides": view.strides, "data": (address, False), "version": 3}
        unsigned = cuda.from_cuda_array_interface(interface | {"typestr": f"<u{view.itemsize}"}, self.device)
        return unsigned.view(view.dtype)


def assert_matches_numpy(source, block_count, block, arguments):
    expected = run_in_float64(source, block_count, *(each.select_view(each.host) for each in arguments))
    dtypes = {name: getattr(kernlet, name) for name in DTYPE_NAMES}
    kernel = cuda.jit(execute_source(source, np=np, cuda=cuda, **dtypes)["kernel"])
    kernel[block_count, block](*(each.create_device_view() for each in arguments))
    for index, argument in enumerate(arguments):
        layouts = [(each.host.shape, each.host.dtype.name, each.layout) for each in arguments]
        description = f"argument {index} of {layouts}, with blocks of {block}\n{source}\n{kernel.explain()}"
        assert_same_elements(argument.select_view(argument.device.copy_to_host()), expected[index], description)


def format_kernel(parameters, lines):
    return f"{PREAMBLE}\ndef kernel({', '.join(parameters)}):\n" + "".join(f"    {line}\n" for line in lines)


class TileProgram:
    """Each variable is a float32 tile of a shape with two axes."""

    def __init__(self, rng):
        self.rng, self.arguments, self.lines, self.indent, self.name_count = rng, [], [], "", 0
        self.block = rng.choice([32, 64, 128, (16, 4), 96, 40, 8, (4, 4, 2)])
        self.extents = [rng.choice([2, 3, 4, 7, 8, 12, 16]) for _ in range(2)]
        self.extents.append(rng.choice([1, 16, 20, 32] if np.prod(self.block) > 8 else [1, 4]))
        self.variables = []

    def add_argument(self, shape):
        dtype = self.rng.choice(["float16", "float32", "float32", "float64", "int8", "int32", "bfloat16"])
        layout = self.rng.choice(["", "", "T", "padded", "paddedT", "shifted", "strided"])
        self.arguments.append(Argument(self.rng, shape, dtype, layout))
        return f"a{len(self.arguments) - 1}"

    def choose_offset(self):
        return self.rng.choice(["0", "0", "-8", "8", "1", "-3", "cuda.blockIdx.x * 8"])

    def generate_leaf(self, shape):
        names = [name for name, variable_shape in self.variables if variable_shape == shape]
        if names and self.rng.random() < 0.7:
            return self.rng.choice(names)
        kind = self.rng.randrange(6)
        if kind == 0:
            return f"cuda.tile.full({shape}, {self.rng.randint(0, LIMIT)}, float32)"
        if kind == 1:
            return f"((cuda.tile.arange({shape[0]})[:, None] + cuda.tile.arange({shape[1]})) % 3).astype(float32)"
        array = self.add_argument(tuple(self.rng.choice([extent, extent + 3, 32]) for extent in shape))
        offset = f"({self.choose_offset()}, {self.choose_offset()})"
        return f"cuda.tile.load({array}, {offset}, {shape}, {self.rng.choice([0, 0, 2])}).astype(float32)"

    def generate(self, shape, depth):
        rng, (rows, columns) = self.rng, shape
        if depth == 0:
            return self.generate_leaf(shape)
        other, reduction = rng.choice(self.extents), rng.choice(["sum", "max", "min"])
        template, *shapes = rng.choice(
            [
                ("({} + {})", shape, shape),
                ("({} * {})", shape, (rows, 1)),
                ("({} - {})", (1, columns), shape),
                ("np.where({} > 0, {}, {})", shape, (1, columns), shape),
                ("{}.T", (columns, rows)),
                (f"{{}}.reshape({rows}, {columns})", (columns, rows)),
                (f"({{}} + {{}}.{reduction}(axis=1, keepdims=True))", shape, (rows, other)),
                (f"({{}} + {{}}.{reduction}(axis=0))", shape, (other, columns)),
                (f"({{}} + {{}}.{reduction}())", shape, (other, columns)),
                (f"({{}}[:, None, :] * {{}}[:, :, None]).{reduction}(axis=1)", shape, (rows, 2)),
                ("cuda.tile.mma({}, {}, {})", (rows, other), (other, columns), shape),
                ("cuda.tile.map(count_steps, {}, {}).astype(float32)", shape, (rows, 1)),
            ]
        )
        text = template.format(*(self.generate(each, rng.randrange(depth)) for each in shapes))
        return f"np.clip({text}, -{LIMIT}, {LIMIT})" if depth < 2 else f"({text} % 4)"

    def emit_statement(self, depth):
        rng = self.rng
        if depth < 2 and self.variables and rng.random() < 0.3:
            loop = f"for i{depth} in range(a0.shape[0] % 3 + 1):"
            self.lines.append(self.indent + rng.choice([loop, loop, "if cuda.blockIdx.x:"]))
            self.indent += "    "
            outer_variables = list(self.variables)
            self.emit_statement(depth + 1)
            name, shape = rng.choice(outer_variables)
            self.lines.append(f"{self.indent}{name} = ({name} + {self.generate(shape, 1)}) % 3")
            self.indent, self.variables = self.indent[4:], outer_variables
            return
        shape = rng.choice(self.extents), rng.choice(self.extents)
        self.name_count += 1
        self.lines.append(f"{self.indent}t{self.name_count} = {self.generate(shape, 2)}")
        self.variables.append((f"t{self.name_count}", shape))

    def emit_outputs(self):
        for name, shape in self.variables:
            array = self.add_argument((2, shape[0] + 1, self.rng.choice([shape[1], 32])))
            is_atomic = self.arguments[-1].host.itemsize > 1 and self.rng.random() < 0.3
            offset = f"(cuda.blockIdx.x, {self.choose_offset()}, {self.choose_offset()})"
            self.lines.append(f"cuda.tile.{'atomic_add' if is_atomic else 'store'}({array}, {offset}, {name})")


@pytest.mark.parametrize("seed", get_seeds(2))
def test_tile_program_matches_numpy(seed, monkeypatch):
    if seed % 3:
        select_path(monkeypatch, "plain", *["races"] * (seed % 3 - 1))
    program = TileProgram(random.Random(seed))
    program.add_argument((seed % 5 + 1, 1))
    for _ in range(3):
        program.emit_statement(0)
    program.emit_outputs()
    source = format_kernel([f"a{index}" for index in range(len(program.arguments))], program.lines)
    assert_matches_numpy(source, 2, program.block, program.arguments)


@pytest.mark.parametrize("seed", get_seeds(1))
@pytest.mark.parametrize("path", PATHS)
def test_product_loop_matches_numpy(path, seed, monkeypatch):
    select_path(monkeypatch, path, *["races"] * (seed % 4 == 3))
    rng = random.Random(f"{path} {seed}")
    dtype = rng.choice(
        ["float16", "float16", "bfloat16", "bfloat16", "float32", "int8", "uint8", "fp8_e4m3", "fp8_e5m2"]
    )
    total_dtype = "int32" if "int" in dtype else "float32"
    block = rng.choice([128, 128, 256] if path in ("wgmma", "tma") else [32, 64, 128, 256])
    while True:
        height, width = rng.choice([16, 64, 64, 64, 128, 128, 256, 56]), rng.choice([16, 32, 64, 128, 256, 24])
        depth = rng.choice([16, 32, 32, 64, 64, 128, 48])
        if height * width <= 64 * block and depth * max(height, width) <= 64 * block:
            break
    row_count, column_count, depth_count = (
        rng.choice([size, size + 16, size - 16 or 16, size + 3])
        for size in (2 * height, width, depth * rng.randint(1, 6))
    )
    arguments, loads = [], []
    for name, shape, tile_shape, offset in [
        ("a", (row_count, depth_count), (height, depth), ("row", "k")),
        ("b", (depth_count, column_count), (depth, width), ("k", rng.choice(["0", "0", "0", "-16"]))),
    ]:
        suffix, leading = rng.choice(["", ".T"]), rng.choice([(), (), (2,)])
        if suffix:
            shape, tile_shape, offset = shape[::-1], tile_shape[::-1], offset[::-1]
        layout = rng.choice(["", "", "", "padded", "padded", "shifted"] + ["T", "T", "paddedT"] * (not leading))
        arguments.append(Argument(rng, leading + shape, dtype, layout, 0 if dtype == "uint8" else -LIMIT))
        if leading:
            name, offset = rng.choice([(f"{name}_view", offset), (name, ("1", *offset))])
        loads.append(f"cuda.tile.load({name}, ({', '.join(offset)}), {tile_shape}){suffix}")
    arguments.append(Argument(rng, (row_count, column_count), total_dtype, rng.choice(["", "", "T"])))

    lines = [f"row = cuda.blockIdx.x * {height}", "a_view, b_view = a[cuda.blockIdx.x], b[-1]"]
    lines.append(
        rng.choice(
            [f"total = cuda.tile.zeros({height, width}, {total_dtype})"] * 2
            + [f"total = cuda.tile.load(c, (row, 0), {height, width})"]
        )
    )
    is_repeated = rng.random() < 0.2
    lines.append(f"for repetition in range(c.shape[0] // {row_count} + 1):" if is_repeated else "if True:")
    lines.append(
        f"    for k in range({rng.choice([0, 0, 0, -16, depth])}, {depth_count} + c.shape[0] // 1000, {depth}):"
    )
    lines.append(f"        left, right = {', '.join(loads)}")
    kind = rng.randrange(6)
    if kind == 0:  # The result of one product is the left operand of another, as in attention.
        lines.append(f"        left = cuda.tile.mma(left, right, cuda.tile.zeros({height, width}, {total_dtype}))")
        lines.append(f"        left = (left > left.sum(axis=1, keepdims=True) % 2).astype({dtype})")
        lines.append(f"        right = cuda.tile.load(b, (0,) * (b.ndim - 1) + (k,), {width, width})")
    elif kind == 1:
        lines.append(f"        left = (left.astype(int32) > 0).astype({dtype})")
    lines.append("        total = cuda.tile.mma(left, right, total, tf32=True)")
    lines.append("cuda.tile.store(c, (row, 0), total)")
    if kind == 0 and width * width > 64 * block:
        lines[-5:-2] = []
    assert_matches_numpy(format_kernel("abc", lines), min(2, math.ceil(row_count / height)), block, arguments)
