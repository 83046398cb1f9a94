"""A kernel's exception is raised only by a synchronisation that covers the kernel, and is never lost."""

import asyncio
import threading

import numpy as np
import pytest

from kernlet import cuda
from support.runtime import block_stream, delay_stream


@cuda.jit
def raise_code(code, finished):
    finished[0] = 1
    if code >= 0:
        raise ValueError("code", code)


@pytest.fixture
def finished():
    array = cuda.to_device(np.zeros(1))
    raise_code[1, 1](-1, array)
    cuda.synchronize()
    yield array
    cuda.synchronize()  # Raises if the test left an exception pending.


def wait_without_raising(stream):
    done = threading.Event()
    stream.add_callback(lambda *_: done.set())
    assert done.wait(60)


def get_raised_code(waitable):
    try:
        waitable.synchronize()
    except ValueError as error:
        return int(str(error).rpartition("code, ")[2])
    return None


def test_each_of_many_streams_raises_its_own_exception(finished):
    streams = [cuda.stream() for _ in range(200)]
    expected = [index if index % 2 else None for index in range(len(streams))]
    for stream, code in zip(streams, expected):
        raise_code[1, 1, stream](-1 if code is None else code, finished)
        wait_without_raising(stream)
    assert [get_raised_code(stream) for stream in reversed(streams)] == expected[::-1]


def test_new_stream_does_not_inherit_the_exception_of_a_released_stream(finished):
    dropped = cuda.stream()
    raise_code[1, 1, dropped](7, finished)
    wait_without_raising(dropped)
    cuda.current_context().deallocations.clear()  # This synchronises, so the stream can be reused.
    del dropped
    stream = cuda.stream()
    raise_code[1, 1, stream](8, finished)
    assert [get_raised_code(stream), get_raised_code(stream), get_raised_code(cuda)] == [8, None, 7]


def test_event_raises_only_for_work_queued_before_it(finished):
    first, second, third, before, after = cuda.stream(), cuda.stream(), cuda.stream(), cuda.event(), cuda.event()
    raise_code[1, 1, first](-1, finished)
    before.record(first)
    before.wait(second)
    raise_code[1, 1, first](1, finished)
    wait_without_raising(first)
    assert [get_raised_code(before), get_raised_code(second)] == [None, None]
    for earlier, later in (first, second), (second, third):
        after.record(earlier)
        after.wait(later)
    assert [get_raised_code(third), get_raised_code(first)] == [1, None]


def test_graph_raises_on_the_stream_that_launched_it(finished):
    recorded, launching, other = cuda.stream(), cuda.stream(), cuda.stream()
    with cuda.graph() as inner:
        raise_code[1, 1](2, finished)
        raise_code[1, 1, recorded](3, finished)
    with cuda.graph() as outer:
        inner.launch()
    for graph in inner, outer:
        graph.launch(launching)
        wait_without_raising(launching)
        assert [get_raised_code(stream) for stream in (other, recorded, launching)] == [None, None, 2]


def test_cancelled_async_done_leaves_the_exception_pending(finished):
    async def cancel_then_wait(stream):
        with block_stream(stream):
            raise_code[1, 1, stream](4, finished)
            stream.async_done().cancel()
        later = cuda.stream()
        wait_without_raising(stream)
        delay_stream(later)
        await later.async_done()  # The waiter thread has now seen the first stream finish.

    stream = cuda.stream()
    asyncio.run(cancel_then_wait(stream))
    assert get_raised_code(stream) == 4


PROGRAM = """
import sys, time
from kernlet import cuda

@cuda.jit
def raise_code(code):
    if code >= 0:
        raise ValueError("code", code)

raise_code[128, 1](-1)
streams = [cuda.stream(), cuda.stream()]
for code, stream in enumerate(streams):
    stream.add_callback(lambda *_: time.sleep(0.1))
    raise_code[128, 1, stream](code)
"""


@pytest.mark.parametrize("epilogue, status", [("", 1), ("sys.exit(3)", 3)])
def test_pending_exceptions_are_reported_at_exit(run_python, epilogue, status):
    stderr = run_python(PROGRAM + epilogue, status=status).stderr
    assert "ValueError" in stderr and "code, 0" in stderr and "code, 1" in stderr


def test_close_raises_pending_exceptions_and_still_resets(run_python):
    epilogue = """
array = cuda.device_array(1)
try:
    cuda.close()
except ValueError as error:
    print("code, 0" in str(error), "code, 1" in str(error), cuda.gpus.current)
try:
    array.copy_to_host()
except Exception as error:
    print(error)
"""
    result = run_python(PROGRAM + epilogue)
    assert result.stdout.startswith("True True None\n") and "its device was reset" in result.stdout
    assert result.stderr == ""
