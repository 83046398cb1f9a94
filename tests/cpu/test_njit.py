"""Functions that are compiled for the host."""

import itertools
import math
import threading

import numpy as np
import pytest

from kernlet import cuda, errors, njit, prange


@njit(parallel=True)
def norm(a, scale=1.0):
    total = 0.0
    for i in prange(a.size):
        total += a[i] * a[i]
    return scale * math.sqrt(total)


def test_arguments_bind_by_position_keyword_and_default():
    a = np.array([3.0, 0.0, 4.0])
    assert (norm(a), norm(a, 2.0), norm(scale=3.0, a=a), norm(a[::-2])) == (5, 10, 15, 5)
    with pytest.raises(TypeError, match="size"):
        norm(a, size=1)
    with pytest.raises(TypeError, match="device array"):
        norm(cuda.to_device(a))


def test_results_convert_to_python_objects():
    @njit
    def return_many_types(a, records, n):
        return np.int8(-n), np.float32(0.5), n > 0, 1j * n, (a[1:, ::-1], a[5:]), records[1], None if n > 5 else n

    a, records = np.arange(6.0).reshape(2, 3), np.array([(1, 2.0), (3, 4.0)], "i4,f8")
    small, half, flag, z, (view, empty), record, optional = return_many_types(a, records, 3)
    assert (small, half, flag, z, optional, tuple(record), empty.shape) == (-3, 0.5, True, 3j, 3, (3, 4.0), (0, 3))
    assert view.tolist() == [[5, 4, 3]] and np.shares_memory(view, a)
    assert return_many_types(a, records, 6)[-1] is None


def test_declared_signature_converts_or_rejects_arguments():
    half = njit("int32(float32)")(lambda x: x / 2)
    assert half(7) == 3
    with pytest.raises(TypeError, match="No matching definition"):
        half(1j)


def test_arrays_are_written_in_place_unless_read_only():
    table = np.arange(1000)

    @njit
    def fill(out):
        for i in range(out.size):
            out[i] = table[999 - i]

    out = np.zeros(4)
    fill(out[::2])
    assert out.tolist() == [999, 0, 998, 0]
    with pytest.raises((ValueError, errors.TypingError), match="read-?only"):
        fill(np.broadcast_to(0.0, 3))


def test_exceptions_propagate_according_to_the_error_model():
    def divide(x, y):
        if x < 0:
            raise KeyError("negative")
        return x / y

    checked = njit(divide)
    with pytest.raises(KeyError, match="negative"):
        checked(-1, 1)
    with pytest.raises(ZeroDivisionError):
        checked(1, 0)
    assert checked(1, 2) == 0.5 and njit(error_model="numpy")(divide)(1, 0) == math.inf


def test_unsupported_feature_error_explains_the_njit_subset():
    with pytest.raises(errors.NumbaError, match="language of kernels"):
        njit(lambda n: np.unique(n))(3)
    with pytest.raises(errors.UnsupportedError, match="forceobj"):
        njit(forceobj=True)


def test_njit_function_is_callable_from_a_kernel():
    @cuda.jit
    def kernel(out, a):
        out[0] = norm(a, 2.0)

    out = np.zeros(1)
    kernel[1, 1](out, np.array([3.0, 4.0]))
    assert out[0] == 10


@pytest.mark.threads
def test_concurrent_calls_return_correct_results():
    results = {}
    store_norm = lambda n: results.update({n: norm(np.full(10000, float(n)))})
    threads = [threading.Thread(target=store_norm, args=(n,)) for n in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == {n: 100.0 * n for n in range(4)}


def add_shifted(a, b, out, start, stop):
    for i in range(start, stop):
        out[i] = a[i - 2] + b[i + 1]


def multiply_reversed(a, b, out, start, stop):
    for i in range(stop, start, -1):
        out[2 * i] = a[stop - i] * b[start]


def accumulate_nested(a, b, out, start, stop):
    for i in range(3):
        for j in range(max(start, -50), min(stop, 50)):
            out[i + j] += a[j] - b[i]


@pytest.mark.parametrize("function", [add_shifted, multiply_reversed, accumulate_nested])
def test_negative_indices_overlap_and_bounds_errors_in_loops_match_python(function):
    def get_outcome(run, sizes, starts, *limits):
        memory = np.arange(130.0)
        try:
            run(*(memory[offset : offset + size] for offset, size in zip(starts, sizes)), *limits)
        except IndexError:
            return "raised", memory.tolist()
        return "returned", memory.tolist()

    compiled, edges = njit(function), [-(2**62), -41, -3, 0, 2, 19, 20, 38, 39, 40, 41, 2**62]
    for sizes in (40, 40, 40), (37, 41, 40), (40, 39, 20), (40, 0, 40):
        for starts in (0, 42, 84), (0, 1, 2):
            for limits in itertools.product(edges, edges[1:-1]):
                case = sizes, starts, *limits
                assert get_outcome(compiled, *case) == get_outcome(function, *case), case


@pytest.mark.parametrize("call", ["find_state(-1)", "sum_roots(10**18)", "count_calls(200)"])
def test_signal_handlers_run_during_a_long_call(run_python, call):
    """A handler that returns lets the function continue, and one that raises terminates it."""
    program = f"""
        import signal
        from kernlet import njit, prange

        @njit
        def find_state(target):
            state = 1
            while state != target:
                state = (state * 5 + 1) & 0xFFFF
            return state

        @njit(parallel=True)
        def sum_roots(count):
            total = 0.0
            for index in prange(count):
                total += index**0.5
            return total

        @njit
        def count_calls(depth):
            return 1 if depth < 2 else count_calls(depth - 1) + count_calls(depth - 2)

        def handle_alarm(*_):
            alarms.append(None)
            if len(alarms) == 3:
                raise KeyboardInterrupt

        find_state(6), sum_roots(1), count_calls(1)
        alarms = []
        signal.signal(signal.SIGALRM, handle_alarm)
        signal.setitimer(signal.ITIMER_REAL, 0.05, 0.05)
        try:
            {call}
        except KeyboardInterrupt:
            print("interrupted", find_state(6))
        signal.setitimer(signal.ITIMER_REAL, 0)
    """
    assert run_python(program).stdout.split() == ["interrupted", "6"]
