"""The messages of compilation errors."""

import inspect
import math
import random

import numpy as np
import pytest

from kernlet import cuda, errors, extending, njit
from support.language import get_compile_error, make_floats, make_ints

pytestmark = pytest.mark.compiler


def test_error_shows_source_line_types_and_call_stack():
    @cuda.jit
    def inner(é):
        return 1 + len("é") + (é + "text")

    def outer(out):
        out[0] = inner(out[1])

    lines = get_compile_error(outer, make_floats(2), error=errors.TypingError).splitlines()
    outer_line = inspect.getsourcelines(outer)[1]
    assert "float64 and unicode_type" in lines[0]
    assert lines[1] == f'  File "{__file__}", line {outer_line - 2}, in inner'
    assert lines[2].strip() == 'return 1 + len("é") + (é + "text")'
    assert lines[3].index("^") == lines[2].index("é + ")
    assert lines[3].count("^") == len('é + "text"')
    assert lines[4] == f'  called from "{__file__}", line {outer_line + 1}, in outer'
    assert len(lines) <= 10


def undecorated_function(x):
    return x


def float_index(a):
    a[a.size / 2] = 0


def too_many_indices(a):
    a[0, 0] = 0


def unknown_name(a):
    a[0] = missing  # noqa: F821


def unknown_attribute(a):
    a[0] = a.length


def undecorated_callee(a):
    a[0] = undecorated_function(1)


def mask_index(a):
    a[0] = a[a > 0][0]


def incompatible_branch_types(a):
    x = a if a[0] else 1
    a[0] = x


def runtime_shape(a):
    a[0] = cuda.local.array(a.size, np.int32)[0]


def ragged_array(a):
    a[0] = np.array((1, (2, 3)))[0]


def runtime_callee(a):
    a[0] = (math.sin if a[0] else math.cos)(1.0)


def wrong_arity(a):
    a[0] = math.sqrt(1, 2)


def complex_to_real(a):
    a[0] = 1j


def short_unpacking(a):
    a[0], a[1] = a.shape


def returns_a_value(a):
    return a[0]


HOST_GENERATOR = np.random.default_rng()


def python_random(a):
    a[0] = random.uniform(1.0, 2.0)


def numpy_random(a):
    a[0] = np.random.rand()


def numpy_generator(a):
    a[0] = HOST_GENERATOR.normal()


def host_function(a):
    cuda.synchronize()


@cuda.jit
def clear_first(a):
    a[0] = 0


def nested_launch(a):
    clear_first[1, 1](a)


def uncalled_barrier(a):
    cuda.syncthreads


def uncalled_method(a):
    cuda.cg.this_grid().sync


def uncalled_device_function(a):
    if a[0]:
        clear_first


@pytest.mark.parametrize(
    ("function", "text"),
    [
        (python_random, "cuda.random.create_xoroshiro128p_states"),
        (numpy_random, "cuda.random.create_xoroshiro128p_states"),
        (numpy_generator, "cuda.random.create_xoroshiro128p_states"),
        (host_function, "host interface"),
        (nested_launch, "cannot launch the kernel `clear_first`"),
        (uncalled_barrier, "`cuda.syncthreads` is not called"),
        (uncalled_method, "is not called"),
        (uncalled_device_function, "`clear_first` is not called"),
        (float_index, "use // instead"),
        (too_many_indices, "with 2 indices"),
        (unknown_name, "name 'missing' is not defined"),
        (unknown_attribute, "Unknown attribute 'length' of array(int64, 1d, C)"),
        (undecorated_callee, "decorate it with @cuda.jit"),
        (mask_index, "numpy.where for a mask"),
        (incompatible_branch_types, "Cannot unify"),
        (runtime_shape, "known only at run time"),
        (ragged_array, "must have one shape"),
        (runtime_callee, "at compile time"),
        (wrong_arity, "It takes (x)"),
        (complex_to_real, ".real"),
        (short_unpacking, "cannot unpack 1 values"),
        (returns_a_value, "void return type"),
    ],
)
def test_error_names_its_cause_and_function(function, text):
    message = get_compile_error(function, make_ints(2), error=(errors.NumbaError, TypeError, ValueError))
    assert text in message
    assert f"in {function.__name__}" in message


def test_remedy_for_host_random_numbers_works():
    @cuda.jit
    def draw(states, out):
        out.size  # A bare name that is not a function is accepted.
        out[cuda.grid(1)] = cuda.random.xoroshiro128p_uniform_float32(states, cuda.grid(1))

    out = make_floats(4)
    draw[1, 4](cuda.random.create_xoroshiro128p_states(4, 1), out)
    assert len(set(out)) == 4 and ((0 <= out) & (out < 1)).all()


def test_device_function_called_from_the_host_names_remedies_that_work():
    @cuda.jit(device=True)
    def square(x):
        return x * x

    with pytest.raises(ValueError, match=r"square is a device function.*njit\(square\).*square\.py_func"):
        square(3)
    assert njit(square)(3) == square.py_func(3) == 9


def test_error_in_c_code_names_the_compiler_that_reported_it(device):
    @extending.cuda_c("int64(int64)", "return x + undeclared_name;")
    def call_missing(x): ...

    def kernel(a):
        a[0] = call_missing(a[0])

    with pytest.raises(errors.NvrtcCompilationError, match="undeclared_name") as caught:
        njit(kernel)(make_ints(1))
    assert caught.type is errors.HostCompilationError and "`cc`" in str(caught.value)
    with pytest.raises(errors.NvrtcCompilationError, match="undeclared_name") as caught:
        cuda.jit(kernel)[1, 1](make_ints(1))
    assert device == "cpu" or caught.type is errors.NvrtcCompilationError


def test_exceeding_a_size_or_depth_limit_is_rejected():
    def huge_array(a):
        a[0] = cuda.local.array((1 << 40, 1 << 40), np.int8)[0, 0]

    def huge_tuple(a):
        a[0] = len(a.shape * (1 << 60))

    @cuda.jit
    def grow_tuple(t):
        return grow_tuple((*t, 1))

    def unbounded_instantiation(a):
        grow_tuple(())

    assert "512 KiB" in get_compile_error(huge_array, make_ints(1), error=ValueError)
    assert "at most 32768" in get_compile_error(huge_tuple, make_ints(1))
    assert "200 deep" in get_compile_error(unbounded_instantiation, make_ints(1))
