"""`cuda.tile` on NumPy arrays, as the reference for kernels with no per-thread code; and the paths of products."""

import os
from types import SimpleNamespace

import numpy as np

from support.generated import execute_source

PATHS = ["plain", "mma", "wgmma", "tma"]


def select_path(monkeypatch, path, *other_checks):
    """Kernels that are compiled later use `path`, which the CPU device emulates."""
    checks = [check for check in os.environ.get("KERNLET_CHECK", "").split(",") if not check.startswith("tiles-")]
    monkeypatch.setenv("KERNLET_CHECK", ",".join([*checks, f"tiles-{path}", "gpu-passes", *other_checks]))


def find_overlap(array, offset, shape):
    """The shape with an axis for each of the array's, and the slices of the array and of the tile that coincide."""
    full_shape = (1,) * (array.ndim - len(shape)) + tuple(shape)
    array_slices, tile_slices = [], []
    for start, length, extent in zip(np.atleast_1d(offset).tolist(), full_shape, array.shape, strict=True):
        low = max(start, 0)
        high = max(min(start + length, extent), low)
        array_slices.append(slice(low, high))
        tile_slices.append(slice(low - start, high - start))
    return full_shape, tuple(array_slices), tuple(tile_slices)


def load(array, offset, shape, fill=0):
    shape = np.atleast_1d(shape).tolist()
    full_shape, array_slices, tile_slices = find_overlap(array, offset, shape)
    tile = np.full(full_shape, fill, array.dtype)
    tile[tile_slices] = array[array_slices]
    return tile.reshape(shape)


def store(array, offset, tile):
    full_shape, array_slices, tile_slices = find_overlap(array, offset, tile.shape)
    array[array_slices] = tile.reshape(full_shape)[tile_slices]


NUMPY_TILE = SimpleNamespace(
    load=load,
    store=store,
    atomic_add=lambda array, offset, tile: store(array, offset, load(array, offset, tile.shape) + tile),
    zeros=np.zeros,
    full=np.full,
    arange=lambda count: np.arange(count, dtype=np.int32),
    mma=lambda a, b, accumulator, tf32=False: a @ b + accumulator,
    map=lambda function, *operands: np.vectorize(function, [np.float64])(*operands),
)
DTYPE_NAMES = ["float16", "bfloat16", "fp8_e4m3", "fp8_e5m2", "float32", "float64", "int8", "uint8", "int32", "int64"]


def run_in_float64(source, block_count, *arguments):
    """Runs the function `kernel` of `source` once for each block, in float64. Returns the arguments."""
    cuda = SimpleNamespace(tile=NUMPY_TILE, blockIdx=SimpleNamespace(), jit=lambda function: function)
    kernel = execute_source(source, np=np, cuda=cuda, **dict.fromkeys(DTYPE_NAMES, np.float64))["kernel"]
    arguments = [each.astype(np.float64) if isinstance(each, np.ndarray) else each for each in arguments]
    for cuda.blockIdx.x in range(block_count):
        kernel(*arguments)
    return arguments


def assert_same_elements(actual, expected, description):
    """On a mismatch, the message has the wrong rows and columns, from which a wrong layout can be recognised."""
    is_wrong = ~(actual.astype(np.float64) == expected)
    if is_wrong.any():
        indices = np.argwhere(is_wrong)
        lines = [description, f"{len(indices)} of {expected.size} elements are wrong"]
        lines += [f"axis {axis}: {np.unique(each)[:40].tolist()}" for axis, each in enumerate(indices.T)]
        lines += [f"{index}: {actual[tuple(index)]} != {expected[tuple(index)]}" for index in indices[:6].tolist()]
        raise AssertionError("\n".join(lines))
