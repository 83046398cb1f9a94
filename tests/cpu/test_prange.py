"""prange loops in njit functions: parallel where that preserves their semantics, and otherwise sequential."""

import math

import numpy as np
import pytest

from kernlet import cuda, njit, prange
from support.generated import execute_source

PARALLEL_BODIES = {
    "elements": "out[i] = a[i] * 2 + i",
    "sums": "s += a[i]; n -= i",
    "a product": "n *= 1 + (i % 97 == 0)",
    "a conditional sum": "s = s + a[i] if a[i] > 0 else s",
    "min and max": "s = max(s, a[i]); n = min(-i, n)",
    "bits": "n ^= i * i",
    "an inner loop": "for j in prange(i % 5): s += a[i] * j",
    "a helper's loop": "out[i] = total(a[: i % 7])",
    "a reduction of a row": "out[i] = a[i : i + 3].sum()",
}
SEQUENTIAL_BODIES = {
    "a running sum": "s += a[i]; out[i] = s",
    "a recurrence": "s = s / 2 + a[i]",
    "two operations": "n = n * 3 % 1000 + i",
    "the last value": "s = a[i]",
    "a sum that is reset": "n = 0 if a[i] > 3 else n + 1",
    "dependent accumulators": "n += 1; s += n",
    "a reversed subtraction": "n = i - n",
    "a whole array": "out[:3] += a[i]",
    "one element": "out[0] += a[i]",
    "a break": "if a[i] > 4: break",
    "a return": "if a[i] > 4: return s, i",
}


@njit(parallel=True)
def total(a):
    result = 0.0
    for i in prange(a.size):
        result += a[i]
    return result


def count_parallel_loops(function):
    """A loop with bounds checks may count twice, because loop versioning makes a copy without them."""
    return function.inspect_source(function.signatures[0]).count("->parallel_for(")


@pytest.mark.parametrize("name", [*PARALLEL_BODIES, *SEQUENTIAL_BODIES])
def test_loop_matches_python_and_is_parallel_only_when_safe(name):
    source = f"""def f(a, out, start):
        s, n = 0.5, 7
        for i in prange(start, a.size):
            {(PARALLEL_BODIES | SEQUENTIAL_BODIES)[name]}
        return s, n"""
    function = execute_source(source, prange=prange, total=total)["f"]
    jitted = njit(parallel=True)(function)
    for size, start in (0, 0), (3, 5), (1, 0), (100, -2), (1000, 3):
        a = np.random.default_rng(size).integers(-5, 6, size).astype(float)  # Integers sum exactly in any order.
        expected, actual = np.zeros(size), np.zeros(size)
        if start < 0 and "out[i]" in source:
            start = 0  # Otherwise two iterations would write the same element.
        assert jitted(a, actual, start) == function(a, expected, start)
        assert actual.tolist() == expected.tolist()
    assert bool(count_parallel_loops(jitted)) == (name in PARALLEL_BODIES)


def test_consecutive_pranges_inside_a_sequential_loop_are_parallel():
    def diffuse(a, b, steps):
        change = 0j
        for _ in range(steps):
            for i in prange(1, a.size - 1):
                b[i] = (a[i - 1] + a[i + 1]) / 2
            for i in prange(1, a.size - 1):
                change += (b[i] - a[i]) * 1j
                a[i] = b[i]
        return change + total(a)

    first, second = (np.arange(500.0) ** 2 for _ in range(2))
    jitted = njit(parallel=True, boundscheck=False)(diffuse)
    assert jitted(first, np.zeros(500), 6) == diffuse(second, np.zeros(500), 6)
    assert first.tolist() == second.tolist() and count_parallel_loops(jitted) == 3


def test_exception_in_a_parallel_loop_terminates_the_function():
    @njit(parallel=True)
    def invert_all(a, done):
        for i in prange(a.size):
            a[i] = 1 / a[i]
        done[0] = True

    done = np.zeros(1, bool)
    with pytest.raises(ZeroDivisionError):
        invert_all(np.arange(-900.0, 100.0), done)
    assert not done[0] and count_parallel_loops(invert_all)


def test_parallel_sum_is_bitwise_identical_for_any_thread_count(run_python):
    source = """
        import numpy as np
        from kernlet import njit, prange

        @njit(parallel=True)
        def total(a):
            result = 0.0
            for i in prange(a.size):
                result += a[i]
            return result

        print(total(1 / np.arange(1.0, 100_001)))
    """
    (printed,) = {run_python(source, KERNLET_CPU_THREADS=count).stdout for count in "137"}
    assert float(printed) == pytest.approx(math.fsum(1 / np.arange(1.0, 100_001)), rel=1e-14)


@pytest.mark.parametrize("branch_count", [0, 200])
def test_loop_is_sequential_if_a_callee_writes_a_fixed_element(branch_count):
    """The branches keep the callee above the inlining threshold."""
    scope = {}
    branches = "".join(f"    if value == -{index + 1}: totals[1] += {index}\n" for index in range(branch_count))
    exec(f"def add_value(totals, value):\n{branches}    totals[0] += value", scope)
    add_value = njit(scope["add_value"])

    @njit(parallel=True)
    def sum_twice(values, totals):
        for index in prange(values.size):
            add_value(totals, values[index])
            add_value(totals, values[index])

    totals = np.zeros(2)
    sum_twice(np.ones(3_000_000), totals)
    assert totals[0] == 6_000_000
    assert "->parallel_for(" not in sum_twice.inspect_source(sum_twice.signatures[0])


def test_prange_that_is_the_whole_body_of_another_loop():
    @njit(parallel=True)
    def increment_once_for_each_pair(values):
        pair = cuda.local.array(2, np.int64)
        pair[:] = 0
        for _ in zip(pair, pair[1:]):
            for i in prange(values.size):
                values[i] += 1

    values = np.arange(100)
    increment_once_for_each_pair(values)
    np.testing.assert_array_equal(values, np.arange(1, 101))
