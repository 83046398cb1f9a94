"""Streams, events, callbacks and futures."""

import asyncio
import ctypes
import sys
import threading
import types

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from kernlet import cuda
from support.runtime import block_stream, delay_stream


@cuda.jit
def append_digit(number, digit):
    if digit > 9:
        raise OverflowError("that is no digit")
    number[0] = number[0] * 10 + digit


@pytest.fixture
def number():
    array = cuda.mapped_array(1, np.int64)
    array[0] = 0
    append_digit[1, 1](array, 0)
    cuda.synchronize()
    return array


def test_stream_exposes_its_handle_through_the_stream_protocol():
    stream = cuda.stream()
    assert stream.__cuda_stream__() == (0, int(stream)) == (0, stream.handle.value)
    builtins = cuda.default_stream(), cuda.legacy_default_stream(), cuda.per_thread_default_stream()
    assert [int(builtin.handle) for builtin in builtins] == [0, 1, 2]
    assert cuda.external_stream(int(stream)).external and not stream.external
    with pytest.raises(TypeError, match="must be an int"):
        cuda.external_stream("1")
    with pytest.raises(TypeError, match=r"must return \(0, handle\)"):
        cuda.device_array(1, stream=types.SimpleNamespace(__cuda_stream__=lambda: (1, 2)))


def test_foreign_stream_objects_are_accepted(number):
    stream = cuda.stream()
    foreign = [
        cuda.external_stream(int(stream)),
        cuda.driver.Stream(cuda.current_context(), ctypes.c_void_p(int(stream)), None),
        types.SimpleNamespace(__cuda_stream__=stream.__cuda_stream__),
        types.SimpleNamespace(cuda_stream=int(stream)),
        type("Stream", (), {"ptr": int(stream)})(),
    ]
    with block_stream(stream):
        for digit, other in enumerate(foreign, 1):
            append_digit[1, 1, other](number, digit)
        assert number[0] == 0 and not stream.query()
    with stream.auto_synchronize() as same:
        assert same is stream
    assert number[0] == 12345 and stream.query()


def test_new_stream_does_not_wait_for_a_released_stream(number):
    unblocked = threading.Event()
    idle, busy, kept = cuda.stream(), cuda.stream(), cuda.stream()
    busy.add_callback(lambda *_: unblocked.wait(20) or unblocked.set())
    del idle, busy
    new_streams = [cuda.stream() for _ in range(3)]
    for digit, stream in enumerate(new_streams, 1):
        append_digit[1, 1, stream](number, digit)
        stream.synchronize()
    assert not unblocked.is_set()
    unblocked.set()
    assert number[0] == 123
    assert len({int(stream) for stream in [kept, *new_streams]}) == 4


def test_events_order_streams_and_measure_elapsed_time(number):
    first, second = cuda.stream(), cuda.stream()
    start, end = cuda.event(), cuda.event()
    start.record(first)
    with block_stream(first):
        delay_stream(first, 0.02)
        append_digit[1, 1, first](number, 1)
        end.record(first)
        end.wait(second)
        append_digit[1, 1, second](number, 2)
        assert not end.query()
    second.synchronize()
    assert number[0] == 12 and end.query()
    assert cuda.event_elapsed_time(start, end) >= 19


def test_callbacks_run_in_order_and_block_later_work(number):
    stream, calls = cuda.stream(), []
    for digit in 1, 2, 3:
        append_digit[1, 1, stream](number, digit)
        delay_stream(stream, 0.005)
        stream.add_callback(lambda *arguments: calls.append((*arguments, number[0])), digit)
    stream.synchronize()
    assert calls == [(stream, 0, 1, 1), (stream, 0, 2, 12), (stream, 0, 3, 123)]


@pytest.mark.skipif(getattr(sys.flags, "context_aware_warnings", 0), reason="sees only this thread's warnings")
def test_callback_that_raises_or_uses_the_device_warns():
    stream = cuda.stream()
    with pytest.warns(UserWarning, match="Exception in stream callback: .*callback"):
        stream.add_callback(lambda *_: cuda.synchronize())
        stream.synchronize()


def test_kernel_exception_reaches_the_callback_and_the_next_synchronize(number):
    stream, statuses = cuda.stream(), []
    append_digit[1, 1, stream](number, 10)
    stream.add_callback(lambda _stream, status, _arg: statuses.append(status))
    with pytest.raises(OverflowError, match="that is no digit"):
        stream.synchronize()
    stream.synchronize()
    assert statuses and statuses[0] != 0


@pytest.mark.threads
def test_async_done_completes_with_its_stream_or_raises(number):
    async def main():
        slow, fast = cuda.stream(), cuda.stream()
        with block_stream(slow):
            append_digit[1, 1, slow](number, 5)
            cancelled, pending = slow.async_done(), slow.async_done()
            cancelled.cancel()
            assert await fast.async_done() is fast
            assert not pending.done()
        assert await pending is slow and number[0] == 5
        for delay_seconds in 0, 0.02:
            delay_stream(slow, delay_seconds)
            append_digit[1, 1, slow](number, 10)
            with pytest.raises(OverflowError, match="that is no digit"):
                await slow.async_done()

    asyncio.run(main())


@pytest.mark.filterwarnings("error")
def test_async_done_can_outlive_its_event_loop():
    async def abandon(stream):
        return stream.async_done()

    stream = cuda.stream()
    with block_stream(stream):
        future = asyncio.run(abandon(stream))

    async def wait():
        delay_stream(stream, 0.01)
        return await stream.async_done()

    assert asyncio.run(wait()) is stream and not future.done()


@pytest.mark.threads
def test_callbacks_launches_and_frees_are_thread_safe(number):
    def run_thread(results):
        stream = cuda.stream()
        for i in range(100):
            array = cuda.to_device(np.full(1 + 97 * i, i), stream)
            append_digit[1, 1, stream](array, 7)
            stream.add_callback(
                lambda _stream, _status, _resources: None, [cuda.device_array(i), cuda.event(), cuda.stream()]
            )
            results.append(array[0])

    results = [[] for _ in range(4)]
    threads = [threading.Thread(target=run_thread, args=(result,)) for result in results]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert_array_equal(results, [np.arange(100) * 10 + 7] * 4)


@pytest.mark.threads
def test_per_thread_default_stream_is_distinct_in_each_thread(run_python):
    source = """
        import threading
        from kernlet import config, cuda
        config.CUDA_PER_THREAD_DEFAULT_STREAM = 1
        unblocked = threading.Event()
        cuda.default_stream().add_callback(lambda *_: unblocked.wait(20))
        thread = threading.Thread(target=lambda: print(cuda.default_stream().query()))
        thread.start()
        thread.join()
        print(cuda.per_thread_default_stream().query(), cuda.default_stream().__cuda_stream__())
        unblocked.set()
    """
    assert run_python(source).stdout == "True\nFalse (0, 2)\n"


@pytest.mark.threads
def test_exit_with_pending_work_is_clean(run_python):
    source = """
        import asyncio, time
        from kernlet import cuda

        async def main():
            stream = cuda.stream()
            for _ in range(50):
                stream.add_callback(lambda *_: time.sleep(0.01), cuda.device_array(10))
                stream.async_done()

        asyncio.run(main())
    """
    assert run_python(source).stderr == ""


@pytest.mark.gpu
def test_device_fault_wakes_every_waiter(run_python):
    source = """
        import asyncio, threading, time
        from kernlet import cuda, errors

        @cuda.jit(boundscheck=False)
        def store_unchecked(a, i):
            a[i] = 1

        async def main():
            stream, array, statuses, called = cuda.stream(), cuda.device_array(1), [], threading.Event()
            store_unchecked[1, 1, stream](array, 0)
            stream.add_callback(lambda *_: time.sleep(0.1))
            store_unchecked[1, 1, stream](array, 1 << 40)
            stream.add_callback(lambda _stream, status, _arg: (statuses.append(status), called.set()))
            try:
                await stream.async_done()
            except errors.CudaAPIError as error:
                called.wait(20)
                print(error.code, *statuses)

        asyncio.run(main())
    """
    assert run_python(source).stdout == "700 700\n"
