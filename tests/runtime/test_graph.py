"""Recording work with cuda.graph(), and replaying it."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from kernlet import cuda, errors


@cuda.jit
def accumulate(total, step):
    i = cuda.grid(1)
    if i < total.size:
        total[i] += step[i]


def test_graph_replays_launches_and_copies_and_retains_temporaries():
    @cuda.jit
    def compiled_during_recording(a):
        a[0] += 1000

    total, stream = cuda.to_device(np.zeros(4, int)), cuda.stream()
    source, result = cuda.pinned_array(4, int), cuda.pinned_array(4, int)
    source[:] = result[:] = 0
    with cuda.graph() as graph:
        step = cuda.to_device(source)
        reversed_step = cuda.device_array_like(step)
        reversed_step[:] = step[::-1]
        step.fill(100)
        accumulate[1, 4](total, reversed_step)
        accumulate[1, 4, stream](total, step)
        compiled_during_recording[1, 1](total)
        total.copy_to_host(result)
        del step, reversed_step
    assert not total.copy_to_host().any()
    others = [cuda.to_device(np.full(4, -1)) for _ in range(4)]
    source[:] = [1, 2, 3, 4]
    graph.launch()
    graph.launch(stream)
    stream.synchronize()
    assert_array_equal(result, [2208, 206, 204, 202])
    assert_array_equal([other.copy_to_host() for other in others], np.full((4, 4), -1))


def test_unrecordable_operation_raises_and_recording_continues():
    total, step = cuda.to_device(np.zeros(4, int)), cuda.to_device(np.arange(4))
    unrecordable_calls = [
        cuda.synchronize,
        total.copy_to_host,
        lambda: total[0],
        lambda: cuda.to_device(np.arange(4)),
        lambda: accumulate[1, 4](total, np.arange(4)),
        lambda: cuda.event().record(),
        lambda: cuda.default_stream().add_callback(print),
        cuda.graph().__enter__,
    ]
    with cuda.graph() as graph:
        for call in unrecordable_calls:
            with pytest.raises(errors.CudaDriverError, match="record"):
                call()
        accumulate[1, 4](total, step)
    graph.launch()
    assert_array_equal(total.copy_to_host(), np.arange(4))


def test_exception_discards_the_recording():
    total = cuda.to_device(np.ones(4, int))
    with pytest.raises(KeyError), cuda.graph() as graph:
        accumulate[1, 4](total, total)
        raise KeyError
    with pytest.raises(RuntimeError, match="without an exception"):
        graph.launch()
    with pytest.raises(RuntimeError, match="only once"), graph:
        pass
    assert_array_equal(total.copy_to_host(), np.ones(4))


def test_kernel_exception_in_a_replay_is_raised_by_the_next_synchronize():
    @cuda.jit
    def count_down(a):
        a[0] -= 1
        if a[0] < 0:
            raise ValueError("below zero")

    counter = cuda.to_device([1])
    with cuda.graph() as graph:
        count_down[1, 1](counter)
    graph.launch()
    cuda.synchronize()
    graph.launch()
    with pytest.raises(ValueError, match="below zero"):
        cuda.synchronize()
