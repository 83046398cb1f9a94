"""Generated kernels with vector accesses in loops that have unroll hints or consteval, compared with NumPy slices."""

import random
from types import SimpleNamespace

import numpy as np
import pytest

from kernlet import cuda
from support.generated import execute_source, get_seeds, select_jit_decorator

THREAD_COUNT, ROW_LENGTH = 24, 96


def store_slice(array, index, vector, alignment):
    array[index[0], index[1] : index[1] + len(vector)] = vector


def make_reference(thread_index):
    """A stand-in for `cuda` in one thread."""
    return SimpleNamespace(
        grid=lambda ndim: thread_index,
        consteval=lambda value: value,
        unroll=lambda iterable, count=None: iterable,
        nounroll=lambda iterable: iterable,
        vector=SimpleNamespace(
            load=lambda array, index, length, alignment: array[index[0], index[1] : index[1] + length].copy(),
            store=store_slice,
        ),
    )


def generate_loop(rng, item_size):
    length, count = rng.choice([1, 2, 3, 4, 6, 8, 16]), rng.randint(1, 4)
    alignment = rng.choice([None, 4, 8, 16])
    granule = max(1, (alignment or 1) // item_size)
    step = -(-rng.randint(1, 16) // granule) * granule
    bound = rng.choice([str(count), f"min(count, {count})", f"i % {count}"])
    iterable = rng.choice(
        [f"cuda.unroll(range({bound}))", f"cuda.unroll(range({bound}), 3)", f"cuda.nounroll(range({bound}))"]
        + [f"cuda.consteval(sorted(range({count}), reverse=True))"]
    )
    loads = [f"cuda.vector.load({name}, (i, k * {step}), {length}, {alignment})" for name in ("source", "out")]
    return [
        f"for k in {iterable}:",
        f"    vector = {loads[0]} {rng.choice('+-')} {loads[1]}",
        f"    cuda.vector.store(out, (i, k * {step} + {granule * rng.randint(0, 2)}), vector, {alignment})",
        f"    out[i, {rng.randrange(32)}] = vector[i % {length}]",
    ]


@pytest.mark.parametrize("seed", get_seeds(6))
def test_vector_accesses_match_numpy(seed, monkeypatch):
    rng = random.Random(seed)
    dtype = np.dtype(rng.choice([np.uint8, np.int16, np.float32, np.int64, np.float64]))
    lines = ["i = cuda.grid(1)", *(line for _ in range(3) for line in generate_loop(rng, dtype.itemsize))]
    text = "def kernel(source, out, count):\n" + "".join(f"    {line}\n" for line in lines)
    source, out = np.random.default_rng(seed).integers(0, 50, (2, THREAD_COUNT, ROW_LENGTH)).astype(dtype)
    expected = out.copy()
    for thread_index in range(THREAD_COUNT):
        execute_source(text, cuda=make_reference(thread_index))["kernel"](source, expected, 3)
    kernel, result = (
        select_jit_decorator(seed, monkeypatch)(execute_source(text, cuda=cuda)["kernel"]),
        cuda.to_device(out),
    )
    kernel[2, THREAD_COUNT // 2](cuda.to_device(source), result, 3)
    np.testing.assert_array_equal(result.copy_to_host(), expected, err_msg=text)
