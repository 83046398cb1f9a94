"""Long runs do not increase host memory, device memory, reference counts or open file descriptors.

KERNLET_ENDURANCE=100 scales them to ten million launches, a million allocations and ten thousand kernels.
"""

import ctypes
import gc
import os
import sys

import numpy as np
import pytest

from kernlet import _core, cuda
from support.runtime import count_python_blocks, wait_until

SCALE = int(os.environ.get("KERNLET_ENDURANCE", "1"))
BATCH_COUNT = 5
pytestmark = pytest.mark.timeout(180 * SCALE)


class Mallinfo2(ctypes.Structure):
    _fields_ = [(name, ctypes.c_size_t) for name in "arena a b c mapped d e used f g".split()]


def get_heap_size():
    mallinfo2 = ctypes.CDLL(None).mallinfo2
    mallinfo2.restype = Mallinfo2
    return mallinfo2().used + mallinfo2().mapped


@cuda.jit
def add(total, amount):
    total[0] += amount


def launch_kernels(total, count):
    for _ in range(count):
        add[1, 1](total, 1)


def allocate_arrays(total, count):
    for size in range(count):
        cuda.device_array(size % 5000)[::2]
    add[1, 1](total, count)


def compile_and_release(total, count):
    def make_kernel(amount):
        @cuda.jit
        def kernel(total):
            total[0] += 1 if total[0] != -amount else 0

        return kernel

    first = int(total[0]) + 1  # Unique constants avoid cache hits.
    for amount in range(first, first + count):
        make_kernel(amount)[1, 1](total)


def measure_usage(total):
    gc.collect()
    cuda.current_context().deallocations.clear()
    exact_counts = (
        sys.getrefcount(total),
        sys.getrefcount(add),
        _core.pool_info(0)["used_size"],
        len(os.listdir("/dev/fd")),
    )
    with open("/proc/self/maps") as mappings:
        return exact_counts, np.array([get_heap_size(), count_python_blocks(), len(mappings.readlines())])


@pytest.mark.parametrize(
    "workload, count", [(launch_kernels, 100_000), (allocate_arrays, 10_000), (compile_and_release, 100)]
)
def test_resource_usage_does_not_grow(workload, count):
    total, batch_size = cuda.to_device(np.zeros(1, np.int64)), count * SCALE // BATCH_COUNT
    for batch_index in range(BATCH_COUNT):
        workload(total, batch_size)
        if batch_index == 1:
            exact_counts, sizes = measure_usage(total)
    assert total[0] == count * SCALE
    assert wait_until(lambda: measure_usage(total)[0] == exact_counts), (measure_usage(total), exact_counts)
    # NVRTC keeps about 100 bytes from each compilation, and threads that start late map their stacks.
    assert (measure_usage(total)[1] - sizes < [500_000 + 20_000 * SCALE, 200, 150]).all()


def test_flush_unloads_released_kernels():
    total = cuda.to_device(np.zeros(1, np.int64))
    compile_and_release(total, 1)
    _, (_, _, mappings) = measure_usage(total)
    gc.disable()  # All kernels are then released after the last module load, which would have unloaded them.
    try:
        compile_and_release(total, 20)
    finally:
        gc.enable()
    assert measure_usage(total)[1][2] < mappings + 20
