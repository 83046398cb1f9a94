"""Memory accesses and conversions that the CPU device vectorises across threads, with some lanes inactive."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from kernlet import cuda
from support.checks import enable_checks
from support.generated import execute_source

THREAD_COUNT = 75
INTEGER_DTYPES = "int8 uint8 int16 uint16 int32 uint32 int64 uint64".split()

LOCAL_ARRAYS = """
def thread(i, data, out, row, table):
    for j in range(7):
        row[j] = data[i, j]
    for j in range(3):
        for k in range(2):
            table[j, k] = row[2 * j + k]
    if i % 5:
        for j in range(1, 7):
            if row[j].real < row[j - 1].real:
                row[j], row[j - 1] = row[j - 1], row[j]
    row[i % 7] = table[i // 32, 1]
    for j in range(i % 4):
        table[j][0] = row[-1 - j]
    for j in range(7):
        out[i, j] = row[j] + table[j % 3, j & 1]
"""


@pytest.mark.parametrize("dtype", ["uint8", "int16", "int32", "float32", "int64", "complex64"])
def test_each_thread_has_its_own_local_arrays(dtype):
    thread = execute_source(LOCAL_ARRAYS)["thread"]
    device_function, dtype = cuda.jit(thread), np.dtype(dtype)

    @cuda.jit
    def kernel(data, out):
        if cuda.grid(1) < len(out):
            device_function(cuda.grid(1), data, out, cuda.local.array(7, dtype), cuda.local.array((3, 2), dtype))

    data = np.random.default_rng(0).integers(0, 100, (THREAD_COUNT, 7)).astype(dtype)
    data *= 1 + 2j if dtype.kind == "c" else 1
    out, expected = np.zeros_like(data), np.zeros_like(data)
    kernel[2, 40](data, out)
    for i in range(THREAD_COUNT):
        thread(i, data, expected, np.empty(7, dtype), np.empty((3, 2), dtype))
    assert_array_equal(out, expected)


@pytest.mark.parametrize("channel_count", [3, 4])
def test_channels_of_a_byte_image_match_numpy(channel_count, monkeypatch):
    enable_checks(monkeypatch, "variants")

    @cuda.jit
    def kernel(image, out):
        i = cuda.grid(1)
        if i < THREAD_COUNT:
            out[i] = int(image[i, 0]) + 3 * int(image[i, channel_count - 1])

    image = np.random.default_rng(0).integers(0, 256, (THREAD_COUNT, channel_count), np.uint8)
    out = np.zeros(THREAD_COUNT, np.int32)
    kernel[2, 40](image, out)
    assert_array_equal(out, image[:, 0] + 3 * image[:, -1].astype(np.int32))


@pytest.mark.parametrize("channel_count, amount", [(3, np.int32(40)), (4, np.float32(0.5)), (3, 0.5)])
def test_stores_of_all_channels_match_numpy(channel_count, amount, monkeypatch):
    monkeypatch.setenv("KERNLET_CANDIDATE", "1")
    enable_checks(monkeypatch, "variants")

    @cuda.jit
    def kernel(image, amount, out):
        i = cuda.grid(1)
        if i < THREAD_COUNT:
            for channel in range(channel_count):
                out[i, channel] = min(image[i, channel] + amount, 255)

    image = np.random.default_rng(0).integers(0, 256, (THREAD_COUNT, channel_count), np.uint8)
    out = np.zeros((THREAD_COUNT + 9, channel_count), np.uint8)
    kernel[2, 40](image, amount, out)
    assert_array_equal(out[:THREAD_COUNT], np.minimum(image.astype(int) + amount, 255).astype(np.uint8))
    assert not out[THREAD_COUNT:].any()


@pytest.mark.parametrize("dtype", ["int32", "float64"])
def test_conditional_atomic_additions_match_numpy(dtype, monkeypatch):
    enable_checks(monkeypatch, "variants")

    @cuda.jit
    def kernel(keys, counts, outliers):
        key = keys[cuda.grid(1)]
        if 0 <= key < counts.size:
            cuda.atomic.add(counts, key, 1)
        else:
            cuda.atomic.add(outliers, 0, key)

    keys = np.random.default_rng(0).integers(0, 10, 512, np.int32)
    keys[100:200:3], keys[300:400] = 1 << 20, -5
    counts, outliers = np.zeros(10, dtype), np.zeros(1, dtype)
    kernel[4, 128](keys, counts, outliers)
    is_inside = (0 <= keys) & (keys < 10)
    assert_array_equal(counts, np.bincount(keys[is_inside]))
    assert outliers[0] == keys[~is_inside].sum()


@pytest.mark.parametrize("dtype", ["float32", "int64"])
def test_small_stride_loads_and_stores_match_numpy(dtype):
    @cuda.jit
    def kernel(data, out, shift):
        i = cuda.grid(1)
        if i < THREAD_COUNT and i % 7 != 3:
            out[0, 2 * i + 1] = data[3 * i] + data[4 * i + 3]
            out[1, 3 * i] = data[2 * i] * data[5 * i]
            out[2, 4 * ((i + shift) % THREAD_COUNT)] = data[2 * (i - shift)]

    data, out = np.arange(1, 5 * THREAD_COUNT, dtype=dtype), np.full((3, 4 * THREAD_COUNT), -1, dtype)
    expected, i = out.copy(), np.flatnonzero(np.arange(THREAD_COUNT) % 7 != 3)
    kernel[2, 40](data, out, 11)
    expected[0, 2 * i + 1] = data[3 * i] + data[4 * i + 3]
    expected[1, 3 * i] = data[2 * i] * data[5 * i]
    expected[2, 4 * ((i + 11) % THREAD_COUNT)] = data[2 * (i - 11)]
    assert_array_equal(out, expected)


@pytest.mark.parametrize("source", INTEGER_DTYPES)
def test_integer_conversions_and_comparisons_match_numpy(source):
    targets = [*INTEGER_DTYPES, "float32", "float64"]
    lines = "".join(f"        to_{target}[i] = a[i] if a[i] < a[i + 1] else a[i + 2]\n" for target in targets)
    header = f"def kernel(a, {', '.join(f'to_{target}' for target in targets)}):\n"
    kernel = execute_source(f"{header}    i = cuda.grid(1)\n    if i < {THREAD_COUNT}:\n{lines}", cuda=cuda)["kernel"]
    limits = np.iinfo(source)
    a = np.random.default_rng(0).integers(limits.min, limits.max, THREAD_COUNT + 2, source, endpoint=True)
    outputs = [np.zeros(THREAD_COUNT, target) for target in targets]
    cuda.jit(kernel)[2, 40](a, *outputs)
    for output in outputs:
        assert_array_equal(output, np.where(a[:-2] < a[1:-1], a[:-2], a[2:]).astype(output.dtype))


@pytest.mark.parametrize("dtype", INTEGER_DTYPES)
def test_integer_min_and_max_match_numpy(dtype):
    @cuda.jit
    def kernel(a, out):
        i = cuda.grid(1)
        if i < THREAD_COUNT:
            out[0, i], out[1, i] = min(a[i], a[i + 1]), max(a[i], a[i + 1])

    limits = np.iinfo(dtype)
    a = np.random.default_rng(0).integers(limits.min, limits.max, THREAD_COUNT + 1, dtype, endpoint=True)
    out = np.zeros((2, THREAD_COUNT), dtype)
    kernel[2, 40](a, out)
    assert_array_equal(out, [np.minimum(a[:-1], a[1:]), np.maximum(a[:-1], a[1:])])


@pytest.mark.parametrize("constant", [0.0, 0.5, 0.1, -0.1, 1e-60, 1e300, -1e300])
def test_float32_comparison_with_a_float64_constant_is_exact(constant):
    @cuda.jit
    def kernel(a, out):
        i = cuda.grid(1)
        x = a[i]
        out[0, i], out[1, i], out[2, i] = x < constant, x <= constant, x == constant
        out[3, i], out[4, i], out[5, i] = x > constant, x >= constant, x != constant

    with np.errstate(over="ignore"):
        nearest = np.float32(constant)
    a = np.float32(
        [nearest, np.nextafter(nearest, -np.inf), np.nextafter(nearest, np.inf), np.nan, np.inf, -np.inf, 0, 1] * 32
    )
    out, x = np.zeros((6, a.size), np.int32), a.astype(np.float64)
    kernel[4, 64](a, out)
    assert_array_equal(out, [x < constant, x <= constant, x == constant, x > constant, x >= constant, x != constant])


UPDATES = {
    "sum": "for k in range(n): out[i, 0] += data[k]",
    "neighbours": "for k in range(n): out[i, 0] += data[k]; out[i, 1] -= out[i, 0]; out[i, 0] += out[i, 1]",
    "conditional": "for k in range(n):\n  if data[k] > out[i, 0]: out[i, 0] = data[k]; out[i, 1] = k",
    "written_first": "for k in range(n): out[i, 0] = data[k]; out[i, 1] += out[i, 0]",
    "by_another_index": "for k in range(n): out[i, 0] += data[k]; out[i, k % 3] += 1",
    "by_a_selected_view": "for k in range(n): out[i, 0] += data[k]; (out[i] if k & 1 else out[i, 1:])[0] += 1",
    "as_another_type": "for k in range(n): out[i, 0] += data[k]; out[i].view(np.uint8)[1] ^= 1",
    "read_elsewhere": "for k in range(n): out[i, 0] += data[k] + out[i, k % 3]",
    "early_exit": "for k in range(n):\n  out[i, 0] += data[k]\n  if out[i, 0] > 150: break\n out[i, 1] = out[i, 0]",
    "nested": "for j in range(3):\n  for k in range(n): out[i, 0] += data[k]\n  out[i, j] += 1",
    "read_first": "k = 0\n while True:\n  x = out[i, 0]\n  if k >= n: break\n  out[i, 0] += 2; k += 1\n out[i, 1] = x",
}


@pytest.mark.parametrize("boundscheck", [False, True])
@pytest.mark.parametrize("name", UPDATES)
def test_element_updated_in_a_loop_matches_python(name, boundscheck):
    source = f"def thread(i, n, data, out):\n out = out.reshape({THREAD_COUNT}, 3)\n {UPDATES[name]}\n"
    thread = execute_source(source, np=np)["thread"]
    device_function = cuda.jit(thread, boundscheck=boundscheck)

    @cuda.jit(boundscheck=boundscheck)
    def kernel(data, out):
        i = cuda.grid(1)
        if i < THREAD_COUNT:
            device_function(i, i % 9, data, out)

    data, out = np.split(np.random.default_rng(0).integers(1, 100, 8 + 3 * THREAD_COUNT, np.int32), [8])
    expected, device_out = out.copy(), cuda.to_device(out)
    kernel[30, 40](cuda.to_device(data), device_out)
    for i in range(THREAD_COUNT):
        thread(i, i % 9, data, expected)
    assert_array_equal(device_out.copy_to_host(), expected)
