"""Generator expressions in reductions, and tuples in min, max and block.sum."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pytest

from kernlet import cuda, njit, prange
from support.language import assert_matches_python, get_compile_error, get_runtime_error, make_floats, make_ints

pytestmark = pytest.mark.compiler


@dataclass(frozen=True, order=True)
class Moment:
    count: int
    total: float

    def __add__(self, other):
        return Moment(self.count + other.count, self.total + other.total)


class Bounds(NamedTuple):
    low: int
    high: int


def test_reductions_match_python():
    def kernel(out, values, count):
        out[0] = sum((values[k] - 1) ** 2 for k in range(count))
        out[1] = sum((x * y for x, y in zip(values, values[1:]) if x > 0), 0.5)
        out[2] = sum(i * j for i in range(count) if i != 1 for j in range(i))
        out[3] = math.prod(x for x in values[:count])
        out[4] = max(sum(values[j] for j in range(i)) for i in range(count + 1))
        out[5] = min((x for x in values[:count] if x > 0), default=-7)
        out[6], out[7] = min((abs(x - count), i) for i, x in enumerate(values))
        out[8], out[9] = any(x > count for x in values), all(x < 2 for x in values[:count])
        out[10] = sum(x * count for x in (1, 2.5, True)) + sum(x for x in ())
        out[11] = sum((Moment(1, x) for x in values), Moment(0, 0)).total
        out[12] = max((Moment(count % 2, x) for x in values), default=None).total
        out[13] = any(values[k] == 4 for k in range(100))  # It stops before the index is out of bounds.
        scaled = (x * count for x in values[:count])
        count += 1  # The outermost iterable has been evaluated, but not the item.
        out[14] = sum(scaled)
        last = -1.0
        out[15] = sum((last := x) for x in values[: count - 1]) + last

    values = np.array([1.5, -2.0, 4.0, 0.5])
    assert_matches_python(kernel, *[(make_floats(16), values, count) for count in (0, 1, 4)])


def test_generator_in_njit_may_be_passed_on_and_may_recurse():
    @njit
    def add_all(items):
        return sum(items)

    @njit
    def count_compositions(total):
        return 1 if total == 0 else sum(count_compositions(total - part) for part in range(1, total + 1))

    @njit(parallel=True)
    def add_squares(count):
        total = 0
        for i in prange(count):
            total += add_all(k * k for k in range(i))
        return total + sum(k for k in prange(count))

    assert count_compositions(6) == 2**5
    assert add_squares(50) == sum(k * k for i in range(50) for k in range(i)) + sum(range(50))


def test_numpy_promotion_keeps_a_sum_in_float32():
    values = np.full(10, 0.1, np.float32)
    assert njit(lambda values: sum(x * 3.0 for x in values), promotion="numpy")(values) == sum(x * 3.0 for x in values)


def test_empty_generator_raises_in_min():
    def kernel(out):
        out[0] = min(x for x in out if x > 0)

    assert "empty" in get_runtime_error(ValueError, kernel, make_ints(2))


def reuse_generator(out):
    items = (x for x in out)
    out[0] = sum(items) + sum(items)


def reuse_captured_generator(out):
    items = (x for x in out)
    out[0] = sum(sum(items) for _ in range(2))


def reuse_stored_generator(out):
    pair = (x for x in out), 1
    out[0] = sum(pair[0]) + sum(pair[0])


def loop_over_generator(out):
    for item in (x for x in out):
        out[0] += item


@pytest.mark.parametrize(
    "function, expected",
    [
        (reuse_generator, "can be used only once"),
        (reuse_captured_generator, "cannot capture a generator"),
        (reuse_stored_generator, "can be used only once"),
        (lambda out: sum((Bounds(x, x) for x in out), ()), "Pass a start of that type"),
        (loop_over_generator, "can only be reduced"),
        (lambda out: tuple(x for x in out), "can only be reduced"),
        (lambda out: sum([x for x in out]), "Reduce a generator expression"),
        (lambda out: sum(x.missing for x in out), "Unknown attribute 'missing'"),
    ],
)
def test_other_uses_of_a_generator_are_rejected(function, expected):
    assert expected in get_compile_error(function, make_ints(2))


def test_min_and_max_order_tuples_as_python_does():
    def kernel(out, values, index):
        out[0], out[1] = min((values[0], 3), (values[index], 1))
        out[2], out[3] = max((values[0], 0), (values[index], 0.5), (1, 2))
        out[4], out[5] = max(Bounds(index, 1), Bounds(1, index))
        out[6], out[7] = max(zip(values, range(9)))
        out[8] = min([Moment(index, 1.0), Moment(1, values[index])]).total

    assert_matches_python(kernel, *[(make_floats(9), np.array([2.0, 2.0, np.nan, -1.0]), index) for index in range(4)])


def test_block_sum_and_scan_add_tuples_item_by_item():
    @cuda.jit
    def kernel(out, values):
        i = cuda.threadIdx.x
        total, (low, high) = cuda.block.sum((values[i], Bounds(i, i > 2)))
        moment = cuda.block.sum(Moment(1, values[i]))
        prefix = cuda.block.scan((1, values[i]))
        out[i] = total, low, high, moment.count, moment.total, prefix[0], prefix[1]

    values, out = np.arange(40.0) / 2, np.zeros((40, 7))
    kernel[1, 40](out, values)
    assert (out[:, :5] == [values.sum(), sum(range(40)), 37, 40, values.sum()]).all()
    assert out[:, 5].tolist() == list(range(1, 41)) and out[:, 6].tolist() == values.cumsum().tolist()
    assert "cannot add" in get_compile_error(lambda out: cuda.block.sum((1, out)), out)
