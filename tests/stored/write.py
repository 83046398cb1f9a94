"""Writes the archive for a new format, which jit/test_stored_formats.py and interop/test_export.py read."""

import contextlib
import pickle
import sys
import tempfile
from pathlib import Path

import numpy as np

from interop import test_export
from kernlet import cuda, types
from stored import open_archive
from support.generated import execute_source

POINT = np.dtype([("tag", "i2"), ("at", "f4", (2,))], align=True)
FUNCTIONS = """
import numpy as np
from kernlet import cuda, float32, guvectorize, njit, vectorize
from kernlet.extending import register_jitable

TABLE = np.arange(4) * 10

@cuda.jit(device=True)
def factorial(n):
    return 1 if n < 2 else n * factorial(n - 1)

@cuda.jit("void(float32[::1], int64)", fastmath=True, launch_bounds=64)
def kernel(out, n):
    cuda.atomic.add(out, cuda.grid(1), float32(factorial(n) + TABLE[cuda.grid(1)]))

@register_jitable
def add(a, b):
    return a + b

@njit
def double(x):
    return add(x, x)

@vectorize(["float32(float32, float32)"], target="cuda")
def subtract(a, b):
    return a - b

@guvectorize(["void(int64[:], int64[:])"], "(n)->()", target="cuda")
def last(row, out):
    out[0] = row[-1]

stored = kernel[2, 2], kernel.forall(4, 4), double, subtract, last
"""


def make_values():
    table = cuda.to_device(np.arange(12.0).reshape(3, 4))
    points = cuda.to_device(np.array([(1, (2, 3)), (4, (5, 6))], POINT))
    kernlet_types = types.bfloat16, types.float32[::1, :], types.UniTuple(types.int8, 3), types.from_dtype(POINT)
    return table[::-1, ::2], points, points[1], *kernlet_types, types.void(types.CPointer(types.int32))


with open_archive(sys.argv[1], "x") as archive, tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
    archive.writestr("values.pickle", pickle.dumps(make_values(), 5))
    functions = pickle.dumps(execute_source(FUNCTIONS, __name__="__main__")["stored"], 5)
    archive.writestr(f"functions.{sys.implementation.cache_tag}.pickle", functions)
    Path("exported.py").write_text(test_export.KERNELS)
    test_export.export_kernels(".")
    archive.write("exported.c")
    archive.write("exported.h")
