"""Local arrays, strings, closures and overlapping assignments have Python's lifetimes and values."""

from typing import NamedTuple

import numpy as np
import pytest

from kernlet import cuda, errors
from support.language import assert_matches_python, get_compile_error, make_floats, make_ints

WITH_AND_WITHOUT_OPT = pytest.mark.parametrize("opt", [True, False])


@cuda.jit(device=True)
def advance_pair(pair):
    result = cuda.local.array(2, np.float64)
    result[0] = pair[1]
    result[1] = pair[0] + pair[1]
    return result


@WITH_AND_WITHOUT_OPT
def test_returned_local_array_stays_valid_in_a_loop(opt):
    @cuda.jit(opt=opt)
    def iterate_pairs(out, count):
        pair = cuda.local.array(2, np.float64)
        pair[:] = 1
        for _ in range(count):
            pair = advance_pair(pair)
        out[cuda.grid(1)] = pair[1]
        cuda.syncthreads()

    out = make_floats(40)
    iterate_pairs[1, 40](out, 6)
    assert (out == 21).all()


TABLE = np.arange(4)


@WITH_AND_WITHOUT_OPT
def test_copies_from_several_iterations_and_their_views_stay_distinct(opt):
    def keep_history(out, count):
        previous = older = TABLE.copy()
        tail = previous[2:]
        for step in range(count):
            snapshot = TABLE.copy()
            snapshot[:] = previous
            snapshot[step % 4] += older[3] + tail[0]
            out[step] = snapshot.sum() + 10 * previous.sum() + 100 * older.sum() + 1000 * tail[1]
            if step % 3 == 0:
                tail = older[:1:-1]
            older, previous = previous, snapshot

    assert_matches_python(keep_history, (make_ints(9), 9), opt=opt)


def test_recursive_function_cannot_return_its_local_array():
    @cuda.jit(device=True)
    def compute_pair(count):
        if count == 0:
            return TABLE.astype(np.float64)
        return advance_pair(compute_pair(count - 1))

    def kernel(out):
        out[0] = compute_pair(3)[1]

    message = get_compile_error(kernel, make_floats(1), error=errors.UnsupportedError)
    assert "compute_pair() returns an array or string whose storage ends" in message and "line" in message


def test_recursive_function_can_return_a_view_of_its_argument():
    @cuda.jit(device=True)
    def drop_items(values, count):
        scratch = cuda.local.array(1, np.int64)
        scratch[0] = count
        return values[:] if scratch[0] == 0 else drop_items(values[1:], count - 1)

    @cuda.jit
    def kernel(values):
        drop_items(values, 2)[0] = 7

    values = make_ints(4)
    kernel[1, 1](values)
    assert values.tolist() == [0, 0, 7, 0]


@pytest.mark.parametrize("dtype", ["S3", "U3"])
def test_string_elements_and_fields_are_values(dtype):
    def rotate_names(names, people):
        names[0], names[1] = names[1], names[0]
        carried = people[0]["name"]
        for index in range(names.size):
            names[index], carried = carried, names[index]
        people[0]["name"], people[1]["name"] = people[1]["name"], carried

    people = np.array([(1, "ann"), (2, "bo")], [("age", "i1"), ("name", dtype)])
    assert_matches_python(rotate_names, (np.array(["ab", "cde", "f"], dtype), people))


# ---- Closures ----


def test_closure_reads_its_cell_after_another_function_has_wrapped_it():
    def store_results(out):
        def make_doubled(function):
            return lambda value: 2 * function(value)

        offset = 1
        doubled = make_doubled(lambda value: value + offset)
        for index in range(3):
            offset = offset * 5 + index
            out[index] = doubled(0) + make_doubled(doubled)(1)

    assert_matches_python(store_results, (make_ints(3),))


@pytest.mark.compiler
def test_lambda_that_is_returned_after_a_loop_with_break_is_one_function():
    def store_results(out):
        def make_function(count):
            while count < 2:
                count += 1
                if count >= out.size:
                    break
                out[0] += count
            return lambda: 7

        out[1] = make_function(-1)()

    assert_matches_python(store_results, (make_ints(2),))


def test_closure_sees_an_assignment_by_the_sibling_that_calls_it():
    def store_results(out):
        count = 0

        def get_count():
            return count

        def increment():
            nonlocal count
            count += 1
            return get_count()

        out[0] = increment()
        out[1] = increment() + 10 * get_count()

    assert_matches_python(store_results, (make_ints(2),))


def test_closures_from_two_calls_of_one_factory_keep_their_own_cells():
    def store_results(out):
        def make_adder(amount, inner):
            adder = lambda value: inner(value) + amount * scale
            amount += 1
            return adder

        scale = 1
        first = make_adder(1, lambda value: value)
        second = make_adder(10, first)
        scale = 100
        out[0], out[1] = first(0), second(0)

    assert_matches_python(store_results, (make_ints(2),))


class Callbacks(NamedTuple):
    function: object


def test_closures_in_defaults_and_named_tuples_bind_late():
    def store_results(out):
        offset = 1
        callbacks = Callbacks(lambda: offset)

        def call(function=callbacks.function):
            return function()

        offset = 7
        out[0], out[1] = call(), callbacks.function()

    assert_matches_python(store_results, (make_ints(2),))


# ---- Overlap ----


@WITH_AND_WITHOUT_OPT
def test_overlapping_assignment_between_dtypes_matches_numpy(opt):
    def shift_parts(values, words):
        values[1:] = values.real[:-1]
        words[1:] = words.view(np.int16)[: words.size - 1]

    assert_matches_python(shift_parts, (np.arange(1, 5) + 1j, np.arange(1, 7) * 65537), opt=opt)


def test_tuple_of_views_is_assigned_row_by_row_as_in_numpy():
    def swap_rows(rows):
        rows[:] = (rows[1], rows[0])

    assert_matches_python(swap_rows, (np.arange(6).reshape(2, 3),))


def test_assigning_through_a_field_subset_view_preserves_other_fields():
    @cuda.jit
    def copy_records(view):
        view[0] = view[3]
        view[1:3] = view[2:4]

    records = np.array([(i, 10 + i, 20 + i) for i in range(4)], [("x", "f8"), ("y", "f8"), ("z", "f8")])
    device_records = cuda.to_device(records)
    copy_records[1, 1](device_records.view(records[["x", "z"]].dtype))
    copy_records.py_func(records[["x", "z"]])
    assert device_records.copy_to_host().tolist() == records.tolist()
