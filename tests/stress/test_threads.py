"""Threads that race on the extension's lazily initialised and mutable state."""

import sysconfig

import pytest

pytestmark = pytest.mark.threads

PROGRAM = """
    import collections, enum, sys, threading
    from concurrent.futures import ThreadPoolExecutor
    import numpy as np
    from kernlet import cuda, njit, vectorize

    Pair = collections.namedtuple("Pair", "low high")
    Sign = enum.IntEnum("Sign", {"UP": 1})
    TABLE, THREAD_COUNT = np.arange(2000), 8

    @cuda.jit(cache=False)
    def look_up(out, pair):
        i = cuda.grid(1)
        if pair.low < 0:
            raise KeyError("negative")
        out[i] = TABLE[pair.low + i] * Sign.UP + pair.high

    device_ufunc, host_ufunc = (vectorize(target=target)(lambda x, y: x * y + 1) for target in ("cuda", "cpu"))
    total, maximum = njit(lambda a: a.sum()), cuda.reduce(lambda x, y: max(x, y))
    barrier, shared = threading.Barrier(THREAD_COUNT), []

    def run_thread(thread_index):
        dtype = [np.int32, np.float64][thread_index % 2]
        values = np.arange(8, dtype=dtype)
        barrier.wait()
        shared.append(cuda.to_device(np.arange(8)))
        for iteration in range(40):
            stream = cuda.stream()
            out = cuda.device_array(8, dtype, stream=stream)
            look_up[[1], 8, stream](out, Pair(iteration, thread_index))
            assert out.copy_to_host().tolist() == (values + iteration + thread_index).tolist()
            step = 1 + iteration % 2
            product = device_ufunc(out[::step], out[::step]).copy_to_host()
            assert product.tolist() == host_ufunc(*[(values + iteration + thread_index)[::step]] * 2).tolist()
            assert total(values) == 28 and maximum(out) == 7 + iteration + thread_index
            for _ in range(50):
                shared[0].stream = cuda.stream()
                assert shared[0][2:].stream and shared[0].gpu_data.size == 64
            assert shared[0].copy_to_host().tolist() == list(range(8))

    sys.setswitchinterval(1e-5)
    with ThreadPoolExecutor(THREAD_COUNT) as threads:
        list(threads.map(run_thread, range(THREAD_COUNT)))
    print(len(look_up.overloads), getattr(sys, "_is_gil_enabled", lambda: True)())
"""


def test_concurrent_first_use_is_thread_safe(run_python):
    has_gil = not sysconfig.get_config_var("Py_GIL_DISABLED")
    assert run_python(PROGRAM, KERNLET_CHECK=None).stdout == f"2 {has_gil}\n"
