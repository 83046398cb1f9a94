"""cuda.vector.load and cuda.vector.store."""

import re

import numpy as np
import pytest

from kernlet import cuda, errors, float32


@pytest.mark.parametrize("dtype", [np.uint8, np.float16, np.float32, np.int64])
def test_vectors_match_numpy_slices(dtype):
    @cuda.jit
    def kernel(source, matrix, out, scalars):
        i = cuda.grid(1)
        wide = cuda.vector.load(source, 16 * i, 16, alignment=16)
        cuda.vector.store(out, (0, 16 * i), wide + wide, alignment=16)
        cuda.vector.store(out[1], 3 * i + 1, cuda.vector.load(source, 5 * i, (3,)))
        cuda.vector.store(out, (2, 4 * i), cuda.vector.load(matrix, (i, 1), 4))
        cuda.vector.store(out[3, ::-1], 6 * i, cuda.vector.load(source, 16 * i, 6, 4))
        last = cuda.vector.load(source, -2, 2)
        scalars[i] = wide[i] + wide[-1] + last.y + len(wide)

    source = np.arange(64).astype(dtype)
    matrix = np.asfortranarray(source.reshape(4, 16))
    out, scalars = np.zeros((4, 64), dtype), np.zeros(4)
    kernel[1, 4](source, matrix, out, scalars)
    expected = np.zeros_like(out)
    expected[0] = source + source
    for i in range(4):
        expected[1, 3 * i + 1 : 3 * i + 4] = source[5 * i : 5 * i + 3]
        expected[2, 4 * i : 4 * i + 4] = matrix[i, 1:5]
        expected[3, ::-1][6 * i : 6 * i + 6] = source[16 * i : 16 * i + 6]
    np.testing.assert_array_equal(out, expected)
    np.testing.assert_array_equal(scalars, [17 * i + 16 * i + 15 + 63 + 16 for i in range(4)])


def copy_vector(source, target, source_index, target_index):
    cuda.vector.store(target, target_index, cuda.vector.load(source, source_index, 4, alignment=16), alignment=16)


def test_vectors_check_bounds_and_alignment():
    kernel = cuda.jit("void(float32[:], float32[:], int64, int64)")(copy_vector)
    source, target = cuda.to_device(np.ones(10, np.float32)), cuda.to_device(np.zeros(10, np.float32))
    for arguments, error in [
        ((source, target, 8, 0), IndexError),
        ((source, target, 0, -2), IndexError),
        ((source, target, 12, 0), IndexError),
        ((source, target, 1, 0), ValueError),
        ((source, target, 0, 2), ValueError),
        ((source[::2], target, 0, 0), ValueError),
    ]:
        with pytest.raises(error):
            kernel[1, 1](*arguments)
            cuda.synchronize()
    assert not target.copy_to_host().any()


@pytest.mark.nvrtc
def test_aligned_vectors_use_wide_instructions():
    ptx, _ = cuda.compile_ptx(copy_vector, "void(float32[::1], float32[::1], int64, int64)", cc=(9, 0))
    assert re.search(r"ld\.global\S*\.v4\.", ptx) and re.search(r"st\.global\S*\.v4\.", ptx)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda a: cuda.vector.load(a, 0, (2, 2)), "a vector has one dimension, not 2"),
        (lambda a: cuda.vector.load(a, 0, 65), "from 1 to 64 elements"),
        (lambda a: cuda.vector.load(a, 0, 4, alignment=12), "alignment must be a power of two"),
        (lambda a: cuda.vector.load(a, 0, a.size), "a vector's length"),
        (lambda a: cuda.vector.store(a, 0, 1.0), "No implementation of function cuda.vector.store"),
    ],
)
def test_invalid_vector_access_is_rejected(function, message):
    with pytest.raises((errors.NumbaError, ValueError), match=re.escape(message)):
        cuda.jit(device=True)(function).compile_device((float32[::1],))
