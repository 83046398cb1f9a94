"""Launches, allocation and reclamation during another library's stream captures, and with its short-lived streams."""

import gc
import time
import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from kernlet import cuda
from support.runtime import wait_until

pytestmark = pytest.mark.gpu


@cuda.jit
def add_one(target, source):
    i = cuda.grid(1)
    if i < target.size:
        target[i] = source[i] + 1


@cuda.jit
def store_after_delay(target, value):
    for _ in range(50):
        cuda.nanosleep(1_000_000)
    target[cuda.grid(1)] = value


def release_reclaimable_resources():
    """Gives the reclaimer thread work: a stream, an event, a pinned range, and more memory than the pool may cache."""
    cuda.stream(), cuda.event()
    cuda.current_context().mempin(host := np.zeros(1 << 16), host.ctypes.data, host.nbytes)
    cuda.device_array(cuda.current_context().get_memory_info().total // 5 + (4 << 20), np.uint8)


@pytest.mark.parametrize("non_blocking", [True, False])
def test_global_mode_capture_survives_allocation_and_reclamation(cupy, non_blocking):
    free_size, total_size = cuda.current_context().get_memory_info()
    if free_size < total_size // 2:
        pytest.skip("other processes hold the GPU's memory, and running out of it would invalidate the capture")
    total = cuda.to_device(np.zeros(8))
    add_one[1, 8](total, total)
    stream = cupy.cuda.Stream(non_blocking=non_blocking)
    cuda.synchronize()
    stream.begin_capture(cupy.cuda.runtime.streamCaptureModeGlobal)
    temporary = cuda.device_array(8)
    add_one[1, 8, stream](temporary, total)
    release_reclaimable_resources()
    time.sleep(0.3)
    add_one[1, 8, stream](total, temporary)
    graph = stream.end_capture()

    del temporary
    cuda.synchronize()
    other_arrays = [cuda.to_device(np.full(8, -1.0)) for _ in range(20)]
    graph.launch(stream)
    graph.launch(stream)
    stream.synchronize()
    assert_array_equal(total.copy_to_host(), 5)
    assert_array_equal([array.copy_to_host() for array in other_arrays], -1)


def test_foreign_graph_retains_launch_arguments_until_destroyed(cupy):
    array = cupy.zeros(8)
    add_one[1, 8](array, array)
    cuda.synchronize()
    stream = cupy.cuda.Stream(non_blocking=True)
    stream.begin_capture()
    add_one[1, 8, stream](array, array)
    graph = stream.end_capture()
    reference = weakref.ref(array)
    del array
    cuda.synchronize()
    assert reference() is not None
    del graph
    gc.collect()
    assert wait_until(lambda: reference() is None)


@pytest.mark.parametrize("non_blocking", [True, False])
def test_launch_without_a_stream_joins_a_cupy_capture(cupy, non_blocking):
    array = cupy.zeros(8)
    add_one[1, 8](array, array)
    cuda.synchronize()
    with cupy.cuda.Stream(non_blocking=non_blocking) as stream:
        stream.begin_capture()
        add_one[1, 8](array, array)
        graph = stream.end_capture()
        assert array.tolist() == [1] * 8
        graph.launch()
        graph.launch()
        assert array.tolist() == [3] * 8


def test_operations_without_a_stream_join_a_torch_capture(torch):
    tensor, temporary = torch.zeros(8, dtype=torch.float64, device="cuda"), cuda.device_array(8)

    @cuda.jit
    def increment_captured():
        tensor[cuda.threadIdx.x] += 1

    def run_step():
        """Maps each element x to 2 * (x + 1) + 3."""
        increment_captured[1, 8]()
        add_one[1, 8](temporary, tensor * 2)
        add_one[1, 8](temporary, temporary)  # It has no tensor argument, but depends on captured work.
        add_one[1, 8](tensor, temporary)

    run_step()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        run_step()
    assert tensor.tolist() == [5] * 8
    graph.replay()
    graph.replay()
    assert tensor.tolist() == [35] * 8
    add_one[1, 8](temporary, temporary)
    assert temporary[0] == 35


def test_torch_capture_survives_compilation_imports_and_allocation(torch, run_python):
    source = """
        import time
        import torch
        from kernlet import cuda

        def make_kernel(step):
            @cuda.jit
            def add_step(target, source):
                target[cuda.threadIdx.x] = source[cuda.threadIdx.x] + step
            return add_step

        tensor, add_one = torch.zeros(2, device="cuda"), make_kernel(1)
        add_one[1, 2](tensor, tensor)
        pinned_arrays = [cuda.pinned_array(600 << 20, "u1") for _ in range(2)]  # They exceed the pinned pool's limit.
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            add_one[1, 2](tensor, tensor)
            make_kernel(10)[1, 2](tensor, tensor)
            add_one[1, 2](cuda.as_cuda_array(tensor), cuda.from_dlpack(tensor))
            allocated = cuda.device_array(1 << 22, "f4")
            pinned_arrays.clear()
            time.sleep(0.3)
        graph.replay()
        print(tensor.tolist())
    """
    assert run_python(source, PYTORCH_CUDA_ALLOC_CONF="expandable_segments:True").stdout == "[13.0, 13.0]\n"


def test_kernlet_graph_can_be_launched_inside_a_foreign_capture(cupy):
    total = cuda.to_device(np.zeros(8))
    with cuda.graph() as kernlet_graph:
        add_one[1, 8](total, total)
        total[::2] = total[1::2]
    stream = cupy.cuda.Stream(non_blocking=True)
    stream.begin_capture()
    kernlet_graph.launch(cuda.external_stream(stream.ptr))
    cupy_graph = stream.end_capture()
    del kernlet_graph
    for _ in range(3):
        cupy_graph.launch(stream)
    stream.synchronize()
    assert_array_equal(total.copy_to_host(), 3)


def test_memory_is_not_reused_while_a_destroyed_stream_still_uses_it(cupy):
    """The driver reuses the handle of a destroyed stream, whose kernel may still be running."""
    store_after_delay[1, 8](cuda.device_array(8), 0.0)
    add_one[1, 8](*[cuda.device_array(8)] * 2)
    ones = cuda.to_device(np.ones(8))
    cuda.synchronize()
    results = []
    for _ in range(4):
        stream = cupy.cuda.Stream(non_blocking=True)
        external_stream = cuda.external_stream(stream.ptr)
        results.append(cuda.device_array(8, stream=external_stream))
        add_one[1, 8, external_stream](results[-1], ones)
        store_after_delay[1, 8, external_stream](cuda.device_array(8, stream=external_stream), -1.0)
        del stream
    cuda.synchronize()
    assert_array_equal([array.copy_to_host(stream=cuda.default_stream()) for array in results], 2)
