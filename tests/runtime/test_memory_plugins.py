"""Memory manager plug-ins. Numba's own test_emm_plugins covers the calls of the interface."""

import ctypes
import pickle
import threading

import numpy as np
import pytest

from kernlet import cuda
from kernlet.cuda.cudadrv import driver


class SlabManager(cuda.GetIpcHandleMixin, cuda.HostOnlyCUDAMemoryManager):
    """Carves allocations out of one block, and reuses a freed one at once, as a pool such as RMM's does."""

    interface_version = 1
    SLOT_SIZE = 4096

    def initialize(self):
        self.slab = driver.NumbaCUDAMemoryManager(context=self.context).memalloc(16 * self.SLOT_SIZE)
        self.free_addresses = [self.slab.handle + index * self.SLOT_SIZE for index in range(16)]

    def memalloc(self, size):
        if size > self.SLOT_SIZE:
            raise MemoryError("too large for a slot")
        address = self.free_addresses.pop()
        finalizer = lambda: self.free_addresses.append(address)
        return cuda.MemoryPointer(self.context, ctypes.c_void_p(address), size, self.slab, finalizer)

    def get_memory_info(self):
        raise NotImplementedError


@pytest.fixture
def manager():
    context = cuda.current_context()
    context.memory_manager = SlabManager(context=context)
    yield context.memory_manager
    context.memory_manager = context


def test_device_arrays_come_from_the_plugin(manager):
    array = cuda.to_device(np.arange(100.0))
    doubled = array + array
    np.testing.assert_array_equal(doubled.copy_to_host(), 2 * np.arange(100.0))
    begin, end = driver.device_extents(doubled)
    assert (
        begin <= manager.slab.handle <= driver.device_pointer(doubled) < manager.slab.handle + manager.slab.size <= end
    )
    assert len(manager.free_addresses) == 14
    assert cuda.device_array(0).size == 0 and cuda.pinned_array(10_000).size == 10_000
    assert pickle.loads(pickle.dumps(array.get_ipc_handle()))._ipc_handle.size == array.nbytes
    assert cuda.current_context().get_memory_info().total > manager.slab.size
    with pytest.raises(MemoryError, match="too large for a slot"):
        cuda.device_array(10_000)


def test_finalizer_waits_for_queued_work(manager):
    stream, may_continue = cuda.stream(), threading.Event()
    source, target = cuda.to_device(np.arange(8)), cuda.device_array(8, np.int64)
    cuda.synchronize()
    stream.add_callback(lambda *arguments: may_continue.wait(10))
    target.copy_to_device(source, stream)
    del source
    free_count = len(manager.free_addresses)
    may_continue.set()
    cuda.synchronize()
    assert (free_count, len(manager.free_addresses)) == (14, 15)
    np.testing.assert_array_equal(target.copy_to_host(), np.arange(8))


def test_allocation_that_is_too_small_is_rejected(manager):
    manager.memalloc = lambda size: manager.slab.view(0, size - 1)
    with pytest.raises(TypeError, match=r"SlabManager.memalloc\(80\) must return a MemoryPointer of at least"):
        cuda.device_array(10)


@pytest.mark.parametrize("variable", [None, "plugin"])
def test_plugin_class_is_set_by_a_call_or_by_the_environment(run_python, tmp_path, variable):
    (tmp_path / "plugin.py").write_text(
        "from numba.cuda.cudadrv.driver import NumbaCUDAMemoryManager\n"
        "class _numba_memory_manager(NumbaCUDAMemoryManager):\n"
        "    def memalloc(self, size): return print('allocate', size) or super().memalloc(size)\n"
        "    def reset(self): print('reset')\n"
    )
    source = """
        import os
        from numba import cuda

        early = cuda.to_device([1, 2])
        if "NUMBA_CUDA_MEMORY_MANAGER" not in os.environ:
            cuda.set_memory_manager(__import__("plugin")._numba_memory_manager)
        print(cuda.to_device([1, 2, 3]).copy_to_host(), early.copy_to_host())
        cuda.close()
    """
    result = run_python(source, python_options=("-m", "kernlet", "run"), NUMBA_CUDA_MEMORY_MANAGER=variable)
    assert result.stdout == "allocate 16\n" * bool(variable) + "allocate 24\n[1 2 3] [1 2]\nreset\n"
