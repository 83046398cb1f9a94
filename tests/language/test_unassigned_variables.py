"""Using a variable that the executed path did not assign raises UnboundLocalError, if the use has an effect."""

import numpy as np
import pytest

from kernlet import cuda, njit
from support.language import get_runtime_error, make_floats, make_ints

POINT = np.dtype([("x", "f8"), ("weight", "f8")])


def test_njit_raises_for_a_result_or_a_dereference():
    @njit
    def find_index(values):
        for index in range(values.size):
            if values[index] > 5:
                match = index
        return match + 1

    @njit(boundscheck=False)
    def find_weight(points):
        for index in range(points.size):
            if points[index].x > 5:
                match = points[index]
        return match.weight

    assert find_index(np.array([0.0, 9.0, 0.0])) == 2
    assert find_weight(np.array([(9, 3)], POINT)) == 3
    for function, argument in (find_index, make_floats(3)), (find_weight, np.zeros(3, POINT)):
        with pytest.raises(UnboundLocalError, match="variable 'match' is used before it is assigned"):
            function(argument)


@cuda.jit(device=True)
def find_last_positive(values, count):
    if count > values.size:
        return find_last_positive(values, count - 1)
    for value in values[:count]:
        if value > 0:
            last = value
    return 0, last


@cuda.jit(device=True)
def store_scaled(out, value):
    out[0] = 2 * value


def store_through_calls(values, out):
    store_scaled(out, find_last_positive(values, 5)[1])


def use_as_index(values, out):
    if values[0] > 0:
        last = 0
    out[last] = 2 * values[0]


def use_as_array(values, out):
    if values[0] > 0:
        last = values
    out[0] = 2 * last.sum()


def use_as_condition(values, out):
    if values[0] > 0:
        last = True
    if last:
        out[0] = 2 * values[0]


def use_in_atomic(values, out):
    if values[0] > 0:
        last = values[0]
    cuda.atomic.add(out, 0, 2 * last)


@pytest.mark.parametrize("opt", [True, False])
@pytest.mark.parametrize("function", [store_through_calls, use_as_index, use_as_array, use_as_condition, use_in_atomic])
def test_kernel_raises_only_if_the_variable_is_unassigned(function, opt):
    out = make_ints(1)
    cuda.jit(opt=opt)(function)[1, 1](np.array([4]), out)
    assert out[0] == 8
    assert "variable 'last'" in get_runtime_error(UnboundLocalError, function, np.array([-4]), out, opt=opt)


@pytest.mark.parametrize("opt", [True, False])
def test_reduction_may_pass_an_unassigned_value_through_shared_memory_and_shuffles(opt):
    @cuda.jit(device=True)
    def sum_shared(tile, value, count):
        thread = cuda.threadIdx.x
        tile[thread] = value
        cuda.syncthreads()
        return tile[:count].sum()

    @cuda.jit(opt=opt)
    def kernel(values, out):
        thread = cuda.threadIdx.x
        if thread < values.size:
            value = values[thread]
        total = sum_shared(cuda.shared.array(32, np.float64), value * 2, values.size)
        neighbour = cuda.shfl_down_sync(0xFFFFFFFF, value, 1)
        if thread == 0:
            out[0], out[1], out[2] = total, neighbour, value

    out = make_floats(3)
    kernel[1, 32](np.arange(1.0, 6.0), out)
    assert out.tolist() == [30, 2, 1]
