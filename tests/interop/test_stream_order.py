"""The order of launches, host reads and exports with the work on other streams, against a mock of another library."""

import copy
import pickle
import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from kernlet import config, cuda, vectorize
from support.foreign_arrays import ExchangeTensor
from support.runtime import ArrayInterfaceWrapper, block_stream, delay_stream, wait_until

DELAY_SECONDS = 0.02


@pytest.fixture(autouse=True)
def use_per_thread_default_stream(monkeypatch):
    """The legacy stream synchronises implicitly with the streams of these tests, which would hide a missing wait."""
    cuda.synchronize()
    monkeypatch.setattr(config, "CUDA_PER_THREAD_DEFAULT_STREAM", 1)
    yield
    cuda.synchronize()


@cuda.jit
def copy_elements(target, source):
    target[cuda.threadIdx.x] = source[cuda.threadIdx.x]


def create_zeros(stream=0):
    array = cuda.to_device(np.zeros(4), stream)
    cuda.synchronize()
    return array


def queue_delayed_write(stream, array, value):
    source = cuda.to_device(np.full(4, float(value)))
    copy_elements[1, 4](create_zeros(), source)  # Loading the kernel would wait for the delay.
    cuda.synchronize()
    delay_stream(stream, DELAY_SECONDS)
    copy_elements[1, 4, stream](array, source)


def make_copy_operation(kind, target, source):
    """Returns a function that copies the ExchangeTensor `source` into `target`, and names no stream."""
    if kind == "argument":
        return lambda: copy_elements[1, 4](target, source)
    if kind == "view":
        target_view, source_view = cuda.to_device(target)[:], cuda.to_device(source)[:]
        return lambda: copy_elements[1, 4](target_view, source_view)
    if kind == "copy":
        target_view = cuda.to_device(target)
        return lambda: target_view.copy_to_device(source)
    if kind == "ufunc":
        identity = vectorize(["float64(float64)"], target="cuda")(lambda x: x)
        return lambda: identity(source, out=target)
    if kind == "graph":
        with cuda.graph() as graph:
            copy_elements[1, 4](target, source)
        return graph.launch

    @cuda.jit
    def copy_captured():
        target[cuda.threadIdx.x] = source[cuda.threadIdx.x]

    return copy_captured[1, 4]


@pytest.mark.parametrize("kind", ["argument", "view", "copy", "ufunc", "graph", "capture"])
def test_operation_without_a_stream_is_ordered_with_the_current_stream_in_both_directions(kind):
    target, source = create_zeros(), create_zeros()
    run_operation = make_copy_operation(kind, ExchangeTensor(target), ExchangeTensor(source))
    run_operation()
    with ExchangeTensor.use_new_stream() as current_stream:
        for value, delayed_stream in enumerate([current_stream, cuda.default_stream()], 1):
            cuda.synchronize()
            delay_stream(delayed_stream, DELAY_SECONDS)
            source.fill(value, current_stream)
            run_operation()
            assert_array_equal(target.copy_to_host(stream=current_stream), value)


def test_launch_on_a_named_stream_waits_for_the_current_stream_but_does_not_block_it():
    target, source, named_stream = create_zeros(), create_zeros(), cuda.stream()
    tensor = ExchangeTensor(source)
    with ExchangeTensor.use_new_stream() as current_stream:
        queue_delayed_write(current_stream, source, 1)
        copy_elements[1, 4, named_stream](target, tensor)
        assert_array_equal(target.copy_to_host(stream=named_stream), 1)
        with block_stream(named_stream):
            copy_elements[1, 4, named_stream](target, tensor)
            current_stream.synchronize()
            assert not named_stream.query()


HOST_READS = {
    "copy_to_host": lambda array: array.copy_to_host()[0],
    "copy_to_host into an array": lambda array: array.copy_to_host(np.empty(4))[0],
    "index": lambda array: array[0],
    "view": lambda array: array[2:][0],
    "asarray": lambda array: np.asarray(array)[0],
    "pickle": lambda array: pickle.loads(pickle.dumps(array))[0],
    "deepcopy": lambda array: copy.deepcopy(array)[0],
    "from_dlpack": lambda array: np.from_dlpack(array, device="cpu")[0],
    "reduce": cuda.reduce(lambda a, b: max(a, b)),
}


@pytest.mark.parametrize("read", HOST_READS.values(), ids=HOST_READS)
def test_host_read_without_a_stream_waits_for_writes_on_any_stream(read):
    read(create_zeros())
    for array_stream in 0, cuda.stream():
        array = create_zeros(array_stream)
        queue_delayed_write(cuda.stream(), array, 1)
        assert read(array) == 1


def test_host_read_waits_for_writes_on_many_streams():
    array, ones = cuda.to_device(np.zeros((12, 4))), cuda.to_device(np.ones(4))
    queue_delayed_write(cuda.stream(), array[0], 1)
    for row in array[1:]:
        copy_elements[1, 4, cuda.stream()](row, ones)
    assert_array_equal(array.copy_to_host(), 1)


def test_host_read_waits_for_writes_through_an_alias():
    array = create_zeros()
    alias = cuda.as_cuda_array(ArrayInterfaceWrapper(array))
    queue_delayed_write(cuda.stream(), alias, 1)
    assert array[0] == 1
    queue_delayed_write(cuda.stream(), array, 2)
    assert alias[0] == 2


def test_host_read_raises_the_exception_of_a_kernel_that_it_waited_for():
    array, stream = create_zeros(), cuda.stream()
    copy_elements[1, 4](array, array[:4])
    delay_stream(stream, DELAY_SECONDS)
    copy_elements[1, 5, stream](array, array)
    with pytest.raises(IndexError):
        array.copy_to_host()


def test_exports_wait_for_writes_on_any_stream():
    consumer = cuda.stream()
    for array_stream in 0, cuda.stream():
        array = create_zeros(array_stream)
        queue_delayed_write(cuda.stream(), array, 1)
        assert_array_equal(cuda.from_dlpack(array, consumer).copy_to_host(stream=consumer), 1)
        queue_delayed_write(cuda.stream(), array, 2)
        exported_stream = cuda.external_stream(array.__cuda_array_interface__["stream"])
        exported_stream.synchronize()
        assert_array_equal(array.copy_to_host(stream=consumer), 2)


def test_interface_names_no_stream_only_if_no_work_is_pending():
    array, stream = create_zeros(), cuda.stream()
    copy_elements[1, 4](array, array)
    with block_stream(stream):
        copy_elements[1, 4, stream](array, array)
        assert array.__cuda_array_interface__["stream"] == int(cuda.legacy_default_stream())
    cuda.synchronize()
    assert array.__cuda_array_interface__["stream"] is None


def test_named_streams_and_unrelated_arrays_do_not_wait_for_a_blocked_stream():
    source, first_target, second_target = cuda.to_device(np.ones(4)), create_zeros(), create_zeros()
    blocked_stream, other_stream = cuda.stream(), cuda.stream()
    copy_elements[1, 4](second_target, first_target)
    cuda.synchronize()
    with block_stream(blocked_stream):
        copy_elements[1, 4, blocked_stream](first_target, source)
        copy_elements[1, 4, other_stream](second_target, source)
        assert_array_equal(source.copy_to_host(stream=other_stream), 1)
        assert_array_equal(second_target.copy_to_host(), 1)
        assert not blocked_stream.query()


def test_tensor_outlives_work_on_a_stream_that_is_not_its_current_stream():
    target, tensor, stream = create_zeros(), ExchangeTensor(cuda.to_device(np.ones(4))), cuda.stream()
    copy_elements[1, 4](create_zeros(), tensor)
    cuda.synchronize()
    reference = weakref.ref(tensor)
    with ExchangeTensor.use_new_stream(), block_stream(stream):
        copy_elements[1, 4, stream](target, tensor)
        del tensor
        assert reference() is not None
    assert_array_equal(target.copy_to_host(), 1)
    assert wait_until(lambda: reference() is None)


def test_queued_work_retains_a_bounded_size_of_temporaries():
    array_size = cuda.current_context().get_memory_info().total // 16
    target, stream, live_arrays = cuda.device_array(4, "u1"), cuda.stream(), weakref.WeakSet()
    copy_elements[1, 4](target, cuda.device_array(4, "u1"))
    cuda.synchronize()
    delay_stream(stream, 0.3)
    for _ in range(8):
        temporary = ArrayInterfaceWrapper(cuda.device_array(array_size, "u1"))
        live_arrays.add(temporary)
        copy_elements[1, 4, stream](target, temporary)
        assert len(live_arrays) <= 5
