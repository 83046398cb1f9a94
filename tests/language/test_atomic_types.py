"""Atomics on narrow integers, booleans, 16-bit floats and pointers, and `exch` and `cas` on floats."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from kernlet import cuda, errors, extending, types
from support.language import get_compile_error

REFERENCES = {
    "add": np.add,
    "sub": np.subtract,
    "min": lambda old, x: np.where(x < old, x, old),
    "max": lambda old, x: np.where(x > old, x, old),
    "nanmin": lambda old, x: np.where((x < old) | ((old != old) & (x == x)), x, old),
    "nanmax": lambda old, x: np.where((x > old) | ((old != old) & (x == x)), x, old),
    "exch": lambda old, x: x,
    "and_": np.bitwise_and,
    "or_": np.bitwise_or,
    "xor": np.bitwise_xor,
    "inc": lambda old, x: np.where(old >= x, 0, old + 1),
    "dec": lambda old, x: np.where((old == 0) | (old > x), x, old - 1),
}
UNSUPPORTED_NAMES = {"b": "sub inc dec", "i": "inc dec", "u": "", "f": "and_ or_ xor inc dec"}


def get_dtype(name):
    return np.dtype(pytest.importorskip("ml_dtypes").bfloat16 if name == "bfloat16" else name)


def make_operands(dtype, count, rng):
    if dtype.kind in "iub":
        limit = 2 if dtype.kind == "b" else 1 << 16
        return np.where(rng.random(count) < 0.2, rng.integers(-1, 2, count), rng.integers(0, limit, count)).astype(
            dtype
        )
    values = np.where(
        rng.random(count) < 0.3, rng.choice([np.nan, np.inf, 0.0, -0.0, 1.0, 2e-7], count), rng.normal(size=count)
    )
    return values.astype(dtype)


def assert_same_values(actual, expected, name):
    assert_array_equal(actual.astype(np.float64), expected.astype(np.float64), err_msg=name)


@pytest.mark.parametrize("dtype_name", ["bool", "int8", "uint8", "int16", "uint16", "float16", "bfloat16", "float32"])
def test_each_atomic_updates_only_its_element_and_returns_the_old_value(dtype_name):
    """Adjacent threads update adjacent elements, which share a 32-bit word."""
    dtype, rng, count = get_dtype(dtype_name), np.random.default_rng(0), 251
    names = [name for name in REFERENCES if name not in UNSUPPORTED_NAMES[dtype.kind.replace("V", "f")].split()]
    calls = [f"{name}(cells, ({row}, i), operands[i])" for row, name in enumerate(names)]
    calls.append("cas(cells, (-1, i), guesses[i], operands[i])")
    scope = {"cuda": cuda}
    exec(
        "def apply_atomics(cells, old, guesses, operands):\n    i = cuda.threadIdx.x\n"
        + "".join(f"    old[{row}, i] = cuda.atomic.{call}\n" for row, call in enumerate(calls)),
        scope,
    )
    initial, guesses, operands = (make_operands(dtype, count, rng) for _ in range(3))
    guesses[::2] = initial[::2]
    cells, old = np.tile(initial, (len(calls), 1)), np.zeros((len(calls), count), dtype)
    cuda.jit(scope["apply_atomics"])[1, count](cells, old, guesses, operands)
    assert old.tobytes() == initial.tobytes() * len(calls)
    with np.errstate(all="ignore"):
        for name, row in zip(names, cells):
            assert_same_values(row, REFERENCES[name](initial, operands).astype(dtype), name)
    bits = f"u{dtype.itemsize}"
    assert cells[-1].tobytes() == np.where(initial.view(bits) == guesses.view(bits), operands, initial).tobytes()


@pytest.mark.parametrize("dtype_name", ["uint8", "int16", "float16", "bfloat16"])
def test_narrow_atomics_lose_no_update_under_contention(dtype_name):
    @cuda.jit
    def count_threads(totals, maxima):
        block_totals = cuda.shared.array(5, totals.dtype)
        i, thread = cuda.grid(1), cuda.threadIdx.x
        if thread < 5:
            block_totals[thread] = 0
        cuda.syncthreads()
        cuda.atomic.add(totals, (0, i % 5), 1)
        cuda.atomic.add(block_totals, i % 5, 1)
        cuda.atomic.max(maxima, i % 5, i % 251)
        cuda.syncthreads()
        if thread < 5:
            cuda.atomic.add(totals, (1, thread), block_totals[thread])

    totals, maxima = np.zeros((2, 5), get_dtype(dtype_name)), np.zeros(5, get_dtype(dtype_name))
    count_threads[10, 128](totals, maxima)
    assert_same_values(totals, np.full((2, 5), 256).astype(totals.dtype), "totals")
    assert_same_values(maxima, (np.arange(1280) % 251).reshape(-1, 5).max(axis=0), "maxima")


@pytest.mark.parametrize("dtype_name", ["bool", "int8", "float16"])
def test_narrow_histogram_is_correct_in_a_large_launch(dtype_name):
    """Its atomics have unused results, which the GPU's passes combine for wider types."""

    @cuda.jit
    def count_keys(counts, keys, weight):
        for i in range(cuda.grid(1), keys.size, cuda.gridsize(1)):
            cuda.atomic.add(counts, keys[i], weight)

    keys, counts = np.random.default_rng(0).integers(0, 100, 1 << 17), np.zeros(128, dtype_name)
    count_keys[512, 128](counts, keys, 1)
    assert_array_equal(counts, np.bincount(keys, minlength=128).astype(dtype_name))


def test_boolean_flag_has_one_winner_and_a_float_cas_loop_multiplies():
    @cuda.jit
    def compete(flags, winner_counts, product):
        i = cuda.grid(1)
        if not cuda.atomic.exch(flags, i % 7, True):
            cuda.atomic.add(winner_counts, i % 7, 1)
        expected = 0.0
        while (observed := cuda.atomic.cas(product, 0, expected, 2 * expected)) != expected:
            expected = observed

    flags, winner_counts, product = np.zeros(7, bool), np.zeros(7, np.int8), np.ones(1)
    compete[4, 64](flags, winner_counts, product)
    assert flags.all() and winner_counts.tolist() == [1] * 7 and product[0] == 2.0**256


def test_atomics_take_pointers():
    @cuda.jit(types.void(types.CPointer(types.int32), types.CPointer(types.uint8)))
    def count_threads(counters, flags):
        cuda.atomic.add(counters, 1, 1)
        cuda.atomic.compare_and_swap(counters, 0, 7)
        cuda.atomic.or_(flags, -1, 1 << cuda.threadIdx.x)

    counters, flags = cuda.to_device(np.zeros(2, np.int32)), cuda.to_device(np.zeros(3, np.uint8))
    count_threads[2, 8](counters.device_ctypes_pointer.value, flags.device_ctypes_pointer.value + 2)
    assert counters.copy_to_host().tolist() == [7, 16] and flags.copy_to_host().tolist() == [0, 255, 0]


def test_unsupported_target_lists_the_accepted_dtypes():
    def add_to(cells):
        cuda.atomic.add(cells, 0, 1)

    def increment(cells):
        cuda.atomic.inc(cells, 0, 1)

    def add_to_parts(cells):
        cuda.atomic.add(cells.real, 0, 1)
        cuda.atomic.add(cells.imag, 0, 2)

    cells = np.zeros(1, np.complex64)
    message = get_compile_error(add_to, cells, error=errors.TypingError)
    assert "bool, int8 to int64, uint8 to uint64, float16, bfloat16, float32, float64. Update" in message
    assert "cannot update float64" in get_compile_error(add_to, 1.0)
    assert get_compile_error(increment, np.zeros(1, np.int32)).endswith("pointer of: uint8 to uint64.")
    cuda.jit(add_to_parts)[1, 3](cells)
    assert cells[0] == 3 + 6j


def test_overload_extends_an_atomic_to_another_dtype():
    @extending.overload(cuda.atomic.xor)
    def overload_xor(ary, idx, val):
        if isinstance(ary, types.Array) and ary.dtype == types.float32:
            return lambda ary, idx, val: cuda.atomic.xor(ary.view(np.uint32), idx, val)

    @cuda.jit
    def flip_sign(cells):
        cuda.atomic.xor(cells, 0, 1 << 31)

    cells = np.ones(1, np.float32)
    flip_sign[1, 3](cells)
    assert cells[0] == -1
