"""Device memory shared with another process."""

import multiprocessing
import os
import pickle
import signal
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from kernlet import _core, cuda, errors
from support.runtime import ArrayInterfaceWrapper, wait_until

child_state = {}  # Objects that the child process keeps alive between calls.


def start_child_process():
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


@pytest.fixture(scope="module")
def call_in_child():
    """A function that calls `function(*args)` in a child process, and returns the result."""
    with start_child_process() as process:
        yield lambda function, *args: process.submit(function, *args).result(60)


def read_and_negate(handles):
    arrays = [handle.open() for handle in handles]
    contents = [array.copy_to_host() for array in arrays]
    for array, values in zip(arrays, contents):
        array[...] = -values
    for handle in handles:
        handle.close()
    return contents


def test_views_and_foreign_arrays_can_be_open_together_and_written(call_in_child):
    host = np.arange(60).reshape(6, 10)
    device = cuda.to_device(host)
    keys = np.s_[0], np.s_[1:3, ::-3], np.s_[5:2:-1, 4], np.s_[:0]
    views = [device[key] for key in keys] + [cuda.as_cuda_array(ArrayInterfaceWrapper(device[5, 5:]))]
    contents = call_in_child(read_and_negate, [view.get_ipc_handle() for view in views])
    for key, values in zip([*keys, np.s_[5, 5:]], contents):
        assert_array_equal(values, host[key])
        host[key] *= -1
    assert_array_equal(device.copy_to_host(), host)


def read_raw_handle(raw_handle, offset):
    with cuda.open_ipc_array(raw_handle, (2, 3), np.int64, offset=offset) as array:
        values = array.copy_to_host()
    with pytest.raises(errors.CudaDriverError, match="closed"):
        array.copy_to_host()
    return values


def test_raw_handle_opens_at_an_offset(call_in_child):
    device = cuda.to_device(np.arange(10))
    handle = cuda.current_context().get_ipc_handle(device[4:].gpu_data)
    assert len(bytes(handle.handle)) == 64 and (handle.offset, handle.size) == (32, 48)
    for raw_handle in handle.handle.reserved, tuple(handle.handle):
        assert_array_equal(call_in_child(read_raw_handle, raw_handle, handle.offset), [[4, 5, 6], [7, 8, 9]])
    with pytest.raises(ValueError, match="has 64 bytes"):
        read_raw_handle(b"short", 0)


def open_staged_and_misuse(handle):
    context = cuda.current_context()
    with pytest.raises(ValueError, match="not opened"):
        handle.close()
    with pytest.raises(ValueError, match="do not fit"):
        handle.open_array(context, 1000, np.int64)
    array = cuda.devicearray.DeviceNDArray(4, 8, np.int64, gpu_data=handle.open_staged(context))
    with pytest.raises(ValueError, match="already opened"):
        handle.open(context)
    handle.close()
    array[0] = 100
    return array.copy_to_host()


def open_without_peer_access(handle):
    handle._ipc_handle.can_access_peer = lambda context: False
    with handle as array:
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 100
        with pytest.raises(errors.TypingError, match="readonly"):
            cuda.jit(lambda array: array.fill(100))[1, 1](array)
        return array.copy_to_host()


def test_device_without_peer_access_gets_a_read_only_copy(call_in_child):
    device = cuda.to_device(np.arange(4))
    assert_array_equal(call_in_child(open_without_peer_access, device.get_ipc_handle()), np.arange(4))


def test_open_staged_returns_a_copy(call_in_child):
    device = cuda.to_device(np.arange(4))
    assert_array_equal(
        call_in_child(open_staged_and_misuse, cuda.current_context().get_ipc_handle(device.gpu_data)), [100, 1, 2, 3]
    )
    assert device[0] == 0


def keep_open(pickled):
    child_state["handle"] = pickle.loads(pickled)
    child_state["array"] = child_state["handle"].open()


def read_and_close():
    values = child_state.pop("array").copy_to_host()
    child_state.pop("handle").close()
    return values


def test_block_is_not_reused_while_open_and_cannot_be_opened_once_freed(call_in_child):
    device = cuda.to_device(np.full(100, 7))
    pickled = pickle.dumps(device.get_ipc_handle())
    call_in_child(keep_open, pickled)
    del device
    cuda.current_context().deallocations.clear()
    newer = [cuda.to_device(np.zeros(100, int)) for _ in range(20)]
    assert (call_in_child(read_and_close) == 7).all()
    with pytest.raises((ValueError, errors.CudaDriverError), match="freed|gone|no longer"):
        call_in_child(keep_open, pickled)


def export_new_array():
    child_state["exported"] = cuda.to_device(np.arange(3))
    return child_state["exported"].get_ipc_handle()


def test_killed_process_releases_its_imports_and_invalidates_its_exports():
    def get_used_size():
        cuda.current_context().deallocations.clear()
        return _core.pool_info(0)["used_size"]

    device = cuda.device_array(1 << 20)
    with start_child_process() as process:
        process.submit(keep_open, pickle.dumps(device.get_ipc_handle())).result(60)
        child_handle = process.submit(export_new_array).result(60)
        initial_size = get_used_size()
        del device
        os.kill(process.submit(os.getpid).result(60), signal.SIGKILL)
        with pytest.raises(BrokenProcessPool):
            process.submit(os.getpid).result(60)
    assert wait_until(lambda: get_used_size() <= initial_size - (8 << 20))
    with pytest.raises((ValueError, errors.CudaDriverError), match="exited|gone|no longer"):
        child_handle.open()


def test_exporting_process_cannot_open_its_own_handle():
    handle = cuda.device_array(4).get_ipc_handle()
    for equivalent_handle in handle, pickle.loads(pickle.dumps(handle)):
        with pytest.raises((ValueError, errors.CudaDriverError), match="process"):
            equivalent_handle.open()


def test_handle_of_another_format_is_rejected():
    context = cuda.current_context()
    rebuild, (version, *state, tracked_handle) = context.get_ipc_handle(cuda.device_array(4).gpu_data).__reduce__()
    with pytest.raises(ValueError, match="has format 2"):
        rebuild(version + 1, *state, tracked_handle)
    for other in tracked_handle[:-8], b"\x63" + tracked_handle[1:]:
        with pytest.raises(ValueError, match="version"):
            rebuild(version, *state, other).open(context)


def open_with_each_bit_flipped(rebuild, state):
    *state, tracked_handle = state
    context = cuda.current_context()
    for bit in range(8 * len(tracked_handle)):
        corrupted = (int.from_bytes(tracked_handle) ^ 1 << bit).to_bytes(len(tracked_handle))
        with pytest.raises(ValueError, match="damaged|version"):
            rebuild(*state, corrupted).open(context)
    return rebuild(*state, tracked_handle).open_array(context, 2, np.int64).copy_to_host().tolist()


def test_handle_with_any_bit_flipped_is_rejected(call_in_child):
    device = cuda.to_device(np.arange(10))
    handle = cuda.current_context().get_ipc_handle(device[4:6].gpu_data)
    assert call_in_child(open_with_each_bit_flipped, *handle.__reduce__()) == [4, 5]


def read_with_cupy(raw_handle):
    import cupy

    address = cupy.cuda.runtime.ipcOpenMemHandle(raw_handle)
    values = cupy.ndarray(4, np.int64, cupy.cuda.MemoryPointer(cupy.cuda.UnownedMemory(address, 32, None), 0)).get()
    cupy.cuda.runtime.ipcCloseMemHandle(address)
    child_state["cupy"] = cupy.ndarray(6, np.int64, cupy.cuda.MemoryPointer(cupy.cuda.Memory(48), 0))
    child_state["cupy"].set(np.arange(6))
    cupy.cuda.runtime.deviceSynchronize()
    return values, cupy.cuda.runtime.ipcGetMemHandle(child_state["cupy"].data.ptr)


@pytest.mark.gpu
def test_raw_handles_interoperate_with_cupy(call_in_child):
    pytest.importorskip("cupy")
    device = cuda.to_device(np.arange(4))
    values, raw_handle = call_in_child(
        read_with_cupy, bytes(cuda.current_context().get_ipc_handle(device.gpu_data).handle)
    )
    assert_array_equal(values, np.arange(4))
    assert_array_equal(read_raw_handle(raw_handle, 0), [[0, 1, 2], [3, 4, 5]])
