"""Pinned, mapped and managed arrays, untyped memory, and the pool."""

import ctypes
import os
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from kernlet import _core, cuda, errors
from kernlet.cuda.cudadrv import driver
from support.runtime import block_stream, wait_until


@cuda.jit
def double(a):
    for i in range(a.size):
        a[i] *= 2


@pytest.mark.parametrize("allocate", [cuda.mapped_array, cuda.managed_array])
def test_kernels_access_mapped_and_managed_arrays_in_place(allocate):
    array = allocate(8, np.int64)
    array[:] = range(8)
    assert isinstance(array, np.ndarray) and isinstance(array, cuda.devicearray.DeviceNDArrayBase)
    assert cuda.to_device(array) is array
    double[1, 1](array[::-2])
    cuda.synchronize()
    assert array.tolist() == array.copy_to_host().tolist() == [0, 2, 2, 6, 4, 10, 6, 14]
    assert cuda.as_cuda_array(array[3:])[0] == 6
    for copy in array + 0, pickle.loads(pickle.dumps(array)):
        assert not cuda.is_cuda_array(copy)
        double[1, 1](copy)
        assert_array_equal(copy, 2 * array)


@pytest.mark.parametrize("allocate", [cuda.pinned_array, cuda.mapped_array, cuda.managed_array])
def test_host_allocators_respect_order_and_strides(allocate):
    assert allocate((3, 4), "f4", order="F").strides == (4, 12)
    assert allocate((0, 2)).shape == (0, 2) and allocate(()).shape == ()
    negative_stride = allocate(5, "i2", strides=(-4,))
    negative_stride[:] = range(5)
    assert cuda.to_device(np.asarray(negative_stride)).copy_to_host().tolist() == list(range(5))


def test_pinned_copies_are_asynchronous_and_retain_the_memory():
    stream = cuda.stream()
    source, target = cuda.pinned_array(1000), cuda.pinned_array(1000)
    source[:], target[:] = 3, 0
    pooled = [cuda.pinned_array(1000), cuda.device_array(1000)]
    del pooled
    with block_stream(stream):
        cuda.to_device(source, stream).copy_to_host(target)
        del source
        cuda.pinned_array(1000).fill(-1)
        assert not target.any()
    stream.synchronize()
    assert (target == 3).all()


def test_pinned_and_mapped_ranges_are_valid_inside_the_context_manager():
    first, second = np.arange(4096), np.arange(8192)
    for _ in range(2):
        with cuda.pinned(first, np.empty(0)):
            stream = cuda.stream()
            cuda.to_device(first + 1, stream).copy_to_host(first)
    assert_array_equal(first, np.arange(4096) + 2)
    with cuda.mapped(first, second[::-2]) as (_, view):
        double[1, 1](view)
    assert_array_equal(second, np.arange(8192) * np.tile([1, 2], 4096))
    with pytest.raises(errors.CudaDriverError, match="no longer mapped"):
        view.copy_to_host()


def test_untyped_memory_supports_views_and_bounds_checked_copies():
    memory = cuda.current_context().memalloc(16)
    assert memory.view(4) == memory.view(2).view(2) != memory.view(4, 8)
    memory.memset(1)
    driver.host_to_device(memory.view(4), b"abcd", 4)
    driver.device_to_device(memory.view(10), memory.view(4), 2)
    result = bytearray(16)
    driver.device_to_host(result, memory, 16)
    assert result == b"\1\1\1\1abcd\1\1ab\1\1\1\1"
    with pytest.raises(ValueError, match="do not fit"):
        driver.device_memset(memory.view(8), 0, 9)
    with pytest.raises(ValueError, match="does not have 16 contiguous bytes"):
        driver.device_to_host(bytearray(4), memory, 16)
    with pytest.raises(BufferError):
        memoryview(memory)


def test_external_memory_is_finalized_after_its_arrays_and_queued_work():
    backing, finalized, stream = cuda.to_device(np.arange(4)), [], cuda.stream()
    double[1, 1](backing)
    pointer = ctypes.c_void_p(backing.device_ctypes_pointer.value)
    memory = cuda.MemoryPointer(cuda.current_context(), pointer, 32, finalizer=lambda: finalized.append(True))
    array = cuda.devicearray.DeviceNDArray(4, 8, np.int64, gpu_data=memory)
    with block_stream(stream):
        double[1, 1, stream](array)
        del memory, array
        assert not finalized
    assert wait_until(lambda: finalized)
    assert_array_equal(backing.copy_to_host(), [0, 4, 8, 12])


def test_freed_block_is_not_reused_while_another_stream_uses_it():
    stream, result = cuda.stream(), cuda.pinned_array(5000)
    other = cuda.stream()
    array = cuda.to_device(np.ones(5000))
    pooled = [cuda.device_array(5000) for _ in range(3)]
    del pooled
    with block_stream(stream):
        array.copy_to_host(result, stream)
        del array
        newer = [cuda.device_array(5000, stream=other) for _ in range(4)]
        for block in newer:
            block.fill(2)
        other.synchronize()
    stream.synchronize()
    assert (result == 1).all()


def test_pool_is_flushed_unless_cleanup_is_deferred():
    def get_idle_size():
        return _core.pool_info(0)["idle_size"]

    deallocations = cuda.current_context().deallocations
    deallocations.clear()
    with cuda.defer_cleanup():
        cuda.device_array(1 << 20, "u1")
        deallocations.clear()
        assert (len(deallocations), get_idle_size()) == (1, 1 << 20)
    deallocations.clear()
    assert (len(deallocations), get_idle_size()) == (0, 0)


def test_out_of_memory_is_a_recoverable_error():
    free, total = cuda.current_context().get_memory_info()
    assert 0 < free <= total
    with pytest.raises(errors.CudaAPIError, match="out of memory") as caught:
        cuda.device_array(1 << 50, "u1")
    assert caught.value.code == 2
    assert cuda.to_device([1])[0] == 1


@pytest.mark.parametrize("exhausts_memory", [True, False], ids=["after a failure", "just under the limit"])
def test_launch_succeeds_after_the_arrays_that_filled_memory_are_released(run_python, device, exhausts_memory):
    if device == "cuda" and "PYTEST_XDIST_WORKER" in os.environ:
        pytest.skip("fills the GPU's memory, so it cannot run beside other tests")
    source = f"""
        import contextlib, resource
        import numpy as np
        from kernlet import config, cuda, errors

        @cuda.jit
        def increment_first(values):
            scratch = cuda.local.array(1000, np.float64)  # A GPU allocates this at the launch, for every thread.
            scratch[:] = values[0]
            values[0] = scratch[int(values[0])] + 1

        config.CUDA_DEALLOCS_RATIO = 1
        if cuda.get_current_device().kind == "cpu":
            mapped_size = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
            resource.setrlimit(resource.RLIMIT_AS, (mapped_size + 2**30,) * 2)

        def get_free_size():
            if cuda.get_current_device().kind != "cpu":
                return cuda.current_context().get_memory_info().free
            return mapped_size + 2**30 - int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()

        arrays = []
        for size in 2**27, 2**22:
            with contextlib.suppress(errors.CudaAPIError):
                while {exhausts_memory} or get_free_size() > size + 2**25:
                    arrays.append(cuda.device_array(size, np.uint8))
        arrays.clear()
        values = np.ones(1)
        increment_first[1, 1](values)
        print(values[0])
    """
    assert run_python(source, KERNLET_CHECK="").stdout == "2.0\n"
