"""Random kernels of independent threads, compiled with random thread mappings and compared with Python.

They exercise loop flattening, axis merging, the interior box, interleaving, staging and access merging. The data are
small integers, so that every result is exact.
"""

import itertools
import random
import textwrap

import numpy as np
import pytest

from kernlet import cuda
from support.checks import enable_checks
from support.generated import execute_source, get_seeds

DTYPES = [np.uint8, np.int16, np.int32, np.float32, np.float32, np.float64]
CANDIDATE_COUNT = 3
# Each computes for the element (i, j) of `out`. `a` has out's shape, `t` the transposed one, `square` covers both,
# and `x` and `y` are the factors of a product.
ELEMENT_BODIES = [
    "out[i, j] = a[i, j] + 2 * t[j, i]",
    "out[i, j] += 3 * a[i, j]",
    "if i > 0:\n    out[i, j] = a[i - 1, j] + (i * n + j) % 5",
    "out[i, j] = square[i, j] + 2 * square[j, i]",
    """
    total = 0
    for row in range(i - 1, i + 2):
        for column in range(j - 2, j + 3, 2):
            if 0 <= row < m and 0 <= column < n:
                total += a[row, column] + column - j + 2
    out[i, j] = total
    """,
    """
    total = 0
    for column in range(max(j - 1, 0), min(j + 3, n)):
        total += a[i, column]
    out[i, j] = total + column % 4
    """,
    """
    total = 0
    for k in range(j % m, rows[i]):
        total = (3 * total + rows[k]) % 11
    out[i, j] = total
    """,
    "out[i, j] = 1\nfor k in range(rows[i] % 7 - 2, min(j, 23)):\n    out[i, j] += a[i, k]",
    "out[i, j] += a[i, (j + 1) % n] + a[(i - 1) % m, j]",
    "if 0 < i < m - 1 and 1 <= j < n - 2:\n    out[i, j] = a[i - 1, j] + a[i + 1, j + 2] + a[i, j - 1]",
    "if i == 0 or j == n - 1:\n    out[i, j] = 7\nelse:\n    out[i, j] = a[i - 1, j + 1]",
    "if a[i, j] > 1:\n    out[i, j] = t[j, i]\nelse:\n    out[i, j] = 5",
    "if a[i, j] == 2:\n    return\nout[i, j] = a[i, j] + i % 3",
    "out[i, j] = a[rows[i], j] + t[j, rows[i]]",
    """
    total = 0
    for di in range(-1, 2):
        for dj in range(-2, 2):
            total += a[min(max(i + di, 0), m - 1), min(max(j + dj, 0), n - 1)]
    out[i, j] = total
    """,
    "total = 0\nfor k in range(x.shape[1]):\n    total += x[i, k] * y[k, j]\nout[i, j] = total",
    "for k in range(x.shape[1]):\n    out[i, j] += x[i, k] * y[k, j]",
    """
    best = 9
    for k in range(1, x.shape[1]):
        if x[i, k] + y[k, j] < best:
            best = x[i, k] + y[k, j]
    out[i, j] = best
    """,
    """
    count = 0
    while count < a[i, j]:
        count += 1
        if t[j, i] == count:
            break
    out[i, j] = count + 3 * t[j, i]
    """,
    """
    total = 0
    for k in range(3):
        if a[i, j] == k:
            continue
        for step in range(rows[i] % 3):
            total += t[j, i] + step
        if total > 4:
            out[i, j] = k
            return
    out[i, j] = total
    """,
    "pair = cuda.local.array(2, np.int32)\npair[:] = 1\npair[rows[i] % 2] = a[i, j]\nout[i, j] = pair[0] + 2 * pair[1]",
]
# Each computes row i of `out`.
ROW_BODIES = [
    "for j in range(n):\n    out[i, j] += 2 * a[i, j]",
    "scale = x[i, 0]\nfor j in range(2, n):\n    out[i, j] = scale * a[i, j - 1] + t[j, i]",
    "for j in range(1, n):\n    out[i, j] = (out[i, j - 1] + a[i, j]) % 7",
    "total = 0\nfor j in range(n):\n    total += a[i, j]\nout[i, 0] = total",
    "total = 0\nfor j in range(n):\n    total += a[i, j]\n    out[i, j] = total",
    "for j in range(n):\n    out[i, j] = a[i, j] + 1\nfor j in range(n - 1, -1, -1):\n    out[i, j] *= out[i, 0]",
    "for j in range(n):\n    out[i, j] += t[j, i]\nfor j in range(n):\n    out[i, j] += a[i, j]",
]
GUARD = "if i >= m or j >= n:\n    return\n"


def generate_element_launch(rng, m, n):
    """Returns the code that defines i and j, the indentation of the body, the grid and the block."""
    block = rng.choice([(16, 16), (8, 4), (32, 1), (3, 5), (1, 1)])
    size = block[0] * block[1]
    return rng.choice([
        ("i, j = cuda.grid(2)\n" + GUARD, 0, (-(-m // block[0]), n // block[1] + 1), block),
        ("j, i = cuda.grid(2)\nif i < m and j < n:\n", 1, (-(-n // block[0]), -(-m // block[1])), block),
        ("g = cuda.grid(1)\ni, j = g // n, g % n\nif g < m * n:\n", 1, m * n // size + 1, size),
        ("i, j = cuda.blockIdx.x, cuda.threadIdx.x\n" + GUARD, 0, m, n + rng.choice([0, 3])),
        ("i = cuda.blockIdx.x\nfor j in range(cuda.threadIdx.x, n, cuda.blockDim.x):\n", 1, m, size),
        (
            "x0, y0 = cuda.grid(2)\nfor i in range(x0, m, cuda.gridsize(2)[0]):\n"
            "    for j in range(y0, n, cuda.gridsize(2)[1]):\n",
            2, (2, 1), block,
        ),
    ])  # fmt: skip


def generate_row_launch(rng, m):
    size = rng.choice([1, 32, 50])
    return rng.choice([
        ("i = cuda.grid(1)\nif i < m:\n", 1, -(-m // size), size),
        ("for i in range(cuda.grid(1), m, cuda.gridsize(1)):\n", 1, 1, size),
    ])  # fmt: skip


def define_function(parameters, body):
    source = f"def kernel({parameters}):\n    m, n = out.shape\n{textwrap.indent(body, '    ')}\n"
    return source, execute_source(source, cuda=cuda, np=np)["kernel"]


def run_in_python(body, arguments, is_row_kernel):
    _, function = define_function("a, t, square, x, y, rows, out, i, j", body.replace("cuda.local.array", "np.empty"))
    m, n = arguments[-1].shape
    exact_arguments = [array.astype(np.int64) for array in arguments]
    for i, j in itertools.product(range(m), range(1 if is_row_kernel else n)):
        function(*exact_arguments, i, j)
    return exact_arguments[-1]


def upload_array(array, offset):
    """`offset` elements precede the array in its allocation, so that it may be misaligned."""
    result = cuda.device_array(array.size + offset, array.dtype)[offset:].reshape(array.shape)
    result.copy_to_device(array)
    return result


@pytest.mark.parametrize("seed", get_seeds(10, slow_seeds=[4, 6, 8]))
def test_random_mappings_match_python(seed, monkeypatch):
    enable_checks(monkeypatch, "gpu-passes", "variants", "races" * (seed % 2))
    rng, is_row_kernel = random.Random(seed), seed % 4 == 3
    body = textwrap.dedent(rng.choice(ROW_BODIES if is_row_kernel else ELEMENT_BODIES)).strip()
    m, n, depth = rng.choice([5, 37, 64, 70, 130]), rng.choice([7, 32, 33, 64, 68]), rng.choice([3, 16, 21, 32])
    header, indentation, grid, block = (
        generate_row_launch(rng, m) if is_row_kernel else generate_element_launch(rng, m, n)
    )
    kernel_body = body.replace("return", "continue") if "for j in range(" in header and "for k" not in body else body
    if "return" in kernel_body and "for j in range(" in header:
        header, indentation, grid, block = "i, j = cuda.grid(2)\n" + GUARD, 0, (m, 1), (1, n)
    source, function = define_function(
        "a, t, square, x, y, rows, out", header + textwrap.indent(kernel_body, "    " * indentation)
    )
    generator, dtype = np.random.default_rng(seed), rng.choice(DTYPES)
    shapes = [(m, n), (n, m), (max(m, n), max(m, n)), (m, depth), (depth, n)]
    arguments = [generator.integers(0, 3, shape).astype(dtype) for shape in shapes]
    arguments += [generator.integers(0, m, m, np.int32), generator.integers(0, 3, (m, n)).astype(dtype)]
    expected = run_in_python(body, arguments, is_row_kernel)

    for candidate in rng.randrange(6), *(rng.randrange(10**6) for _ in range(CANDIDATE_COUNT - 1)):
        monkeypatch.setenv("KERNLET_CANDIDATE", str(candidate))
        kernel = cuda.jit(function)
        for offset in (0, 1) if candidate < 6 else (0,):
            device_arguments = [upload_array(array, offset) for array in arguments]
            kernel[grid, block](*device_arguments)
            message = f"{source}\n{kernel.explain()}"
            np.testing.assert_array_equal(device_arguments[-1].copy_to_host(), expected, err_msg=message)

    if "rows[i], j" in body:
        arguments[-2][rng.randrange(m)] = m
        with pytest.raises(IndexError, match=f"index {m} is out of bounds"):
            kernel[grid, block](*(upload_array(array, 0) for array in arguments))
            cuda.synchronize()
    elif body.startswith("out[i, j] = a[i, j] + 2"):
        device_arguments = [upload_array(array, 0) for array in arguments]
        kernel[grid, block](*device_arguments[:-1], device_arguments[0])
        np.testing.assert_array_equal(device_arguments[0].copy_to_host(), expected)
