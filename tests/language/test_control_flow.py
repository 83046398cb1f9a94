"""Branches, loops, and variables whose types change.

A kernel contains an assert: PYTEST_DONT_REWRITE
"""

import numpy as np
import pytest

from kernlet import cuda, literal_unroll
from support.generated import execute_source
from support.language import assert_matches_python, get_compile_error, get_runtime_error, make_floats, make_ints

pytestmark = pytest.mark.compiler

NEVER = False
MODE = "fast"


def test_branches_match_python():
    def f(out, x, y):
        if x < 0:
            out[0] = 1
        elif x == 0 or y == 0:
            out[0] = 2
        elif 0 < x < y <= 10 and not x & 1:
            out[0] = 3
        else:
            out[0] = 4
        out[1] = x if x > y else -y
        out[2] = x and y
        out[3] = x or y
        if (z := x * y) > 6:
            out[4] = z

    assert_matches_python(f, *[(make_ints(5), x, y) for x in (-1, 0, 2, 3) for y in (0, 5, 11)])


def test_loops_with_break_continue_else_and_return_match_python():
    def f(out, n):
        for i in range(n):
            if i % 2:
                continue
            for j in range(i):
                if j == 3:
                    break
                out[0] += j
            else:
                out[1] += 1
        k = n
        while k > 1:
            k = k // 2 if k % 2 == 0 else 3 * k + 1
            out[2] += 1
            if k == 16:
                break
        else:
            out[3] = 7
        while True:
            n += 1
            if n % 7 == 0:
                out[4] = n
                return

    assert_matches_python(f, *[(make_ints(5), n) for n in (0, 1, 2, 9, 27)])


def test_range_does_not_overflow_at_integer_limits():
    def f(out, start, stop, step):
        for i in range(start, stop, step):
            out[0] += 1
            out[1] = i
        out[2] = len(range(start, stop, step))
        for n, i in enumerate(reversed(range(start, stop, step))):
            out[3] ^= i + n - n
        out[4] = 7 in range(start, stop, step)

    int64_max = 2**63 - 1
    cases = [
        (0, 10, 3),
        (10, 0, -3),
        (5, 5, 1),
        (3, 0, 2),
        (1, 8, 2),
        (int64_max - 5, int64_max, 4),
        (-int64_max + 5, -int64_max - 1, -4),
    ]
    assert_matches_python(f, *[(make_ints(5), *case) for case in cases])
    assert_matches_python(f, (make_ints(5), np.int32(2**31 - 6), np.int32(2**31 - 1), np.int32(4)))
    assert "must not be zero" in get_runtime_error(ValueError, f, make_ints(5), 0, 1, 0)


def test_iteration_over_arrays_and_tuples_matches_python():
    def f(out, a, m):
        for x in a:
            out[0] += x
        for i, (x, y) in enumerate(zip(a, (10, 20, 30)), 1):
            out[i] = x * y
        for row in m:
            for x in row[::-1]:
                out[4] = out[4] * 2 + x
        for x in m.T.flat:
            out[5] = out[5] * 2 + x
        for index in np.ndindex(m.shape):
            out[6] = out[6] * 2 + m[index] * index[1]
        for (i, j), x in np.ndenumerate(m):
            out[7] += (i - j) * x
        out[8] = sum(a) + max(a) * min(m[1]) + (4 in a) + any(a) + all(m[0]) + sum(range(5), 2)

    assert_matches_python(f, (make_floats(9), np.arange(1.0, 6), np.arange(6).reshape(2, 3)))


def test_loop_over_heterogeneous_tuple_is_typed_for_each_item():
    def f(out, a, b):
        n = 0
        for array in literal_unroll((a, b)):
            for y in array:
                out[n] = y
                n += 1
        for x in (1, 2.5, True, 7):
            if x == 1:
                continue
            out[n] += x
            if x > 2:
                break
        out[-1] = x

    assert_matches_python(f, (make_floats(8), np.arange(3, dtype=np.int8), np.array([0.5, 1.5], np.float32)))


def test_variables_can_change_type():
    def f(out, a):
        total = 0
        previous = None
        first = second = third = 0
        for x in a:
            total += x
            if previous is not None:
                out[0] += x - previous
            previous = x
            first, second, third = second, third, x
        out[1] = total
        out[2] = first
        total = a
        out[3] = total[1]
        for i in range(3):
            if i > 0:
                out[4] += late  # noqa: F821
            late = i + 0.5

    assert_matches_python(f, (make_floats(5), np.array([0.5, 2.25, 4.125, 9.5])))


def test_statically_dead_branches_are_not_typed():
    def f(out, a, weights):
        if NEVER:
            out[0] = a.no_such_attribute
        if MODE == "slow":
            out[0] = "text"
        if a.ndim == 1:
            out[0] = a[1]
        else:
            out[0] = a[1, 1]
        if weights is not None:
            out[0] *= weights[0]
        if isinstance(weights, np.ndarray) and len(a.shape) == 2:
            out[1] = a.shape[1]

    assert_matches_python(f, (make_floats(2), np.arange(3.0), None), (make_floats(2), np.eye(3), np.full(1, 4.0)))


def test_raise_and_assert_propagate_to_the_host():
    class CustomError(Exception):
        pass

    def f(out, x):
        assert x != 1, "x is {one} 100%"
        if x == 2:
            raise CustomError("bad value", x)
        out[0] = x

    assert "x is {one} 100%" in get_runtime_error(AssertionError, f, make_ints(1), 1)
    assert "bad value, 2" in get_runtime_error(CustomError, f, make_ints(1), 2)
    assert_matches_python(f, (make_ints(1), 3))


def test_arithmetic_on_none_raises():
    def f(out, x):
        y = x if x > 0 else None
        out[1] = y == 3
        out[0] = y + 1

    assert_matches_python(f, (make_ints(2), 3))
    assert "None" in get_runtime_error(TypeError, f, make_ints(2), 0)


def test_reading_an_unassigned_variable_raises():
    def f(out, x):
        if x:
            y = out[0] = x
        else:
            out[0] = y

    assert_matches_python(f, (make_ints(1), 3))
    assert "'y'" in get_runtime_error(UnboundLocalError, f, make_ints(1), 0)


def test_non_converging_type_inference_is_rejected():
    def f(out):
        chain = None
        for x in out:
            chain = (x, chain)
        out[0] = chain[0]

    assert "does not converge" in get_compile_error(f, make_ints(1))


def test_reusing_an_iterator_is_rejected():
    def f(out):
        pairs = enumerate(out)
        for i, _ in pairs:
            out[i] += 1
        for i, _ in pairs:
            out[i] += 1

    assert "only once" in get_compile_error(f, make_ints(2))


def test_thread_indices_match_the_launch_configuration():
    @cuda.jit
    def f(out):
        x, y, z = cuda.grid(3)
        t, b = cuda.threadIdx, cuda.blockIdx
        out[x, y, z] = (t.x, t.y, t.z, b.x, b.y, b.z, cuda.laneid) + cuda.gridsize(3)

    grid, block = (2, 3, 2), (4, 5, 3)
    shape = tuple(g * b for g, b in zip(grid, block, strict=True))
    out = np.zeros((*shape, 10), np.int64)
    f[grid, block](out)
    for index in np.ndindex(shape):
        blocks, threads = np.divmod(index, block)
        lane = np.ravel_multi_index(threads, block, order="F") % 32
        assert tuple(out[index]) == (*threads, *blocks, lane, *shape)


@pytest.mark.parametrize("opt", [True, False])
@pytest.mark.parametrize("bounds", ["-r, r + 2", "r * -2, r * 2 + 6, 6", "-r, r + 6, 2", "r, 1 - r", "-r, r - 2, -1"])
def test_loop_from_a_value_to_its_negation_has_correct_trip_count(bounds, opt):
    """Without a workaround, ptxas computes these loops' trip counts as if both bounds had the same sign."""
    source = f"""def f(out, radii):
        r = radii[0]
        for k in range({bounds}):
            out[0] = out[0] * 31 + k
            out[1] += 1
            if out[1] % 7 == 0:
                break"""
    cases = [(make_ints(2), np.array([r], dtype)) for r in (-5, -1, 0, 1, 2, 9) for dtype in (np.int32, np.int64)]
    assert_matches_python(execute_source(source)["f"], *cases, opt=opt)
