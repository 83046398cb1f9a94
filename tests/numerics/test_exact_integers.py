"""No integer becomes a float or changes its value where Python and NumPy keep it."""

import math

import numpy as np
import pytest

from kernlet import cuda, njit
from support.language import get_compile_error, get_runtime_error, make_floats, make_ints

BIT_COUNT = 64
MODULUS = 2**62 - 57
MULTIPLIER = 0x2545F4914F6CDD1D
KEYS = [0, 1, 5, 2**32 + 1, 2**60 + 1, 2**63 - 1, 2**63, 2**64 - 2]


def mix_with_mask(key):
    return ((key * MULTIPLIER) & 0xFFFFFFFFFFFFFFFF) >> 54


def mix_with_modulus(key):
    return (key * MULTIPLIER + 1) % 2**64 // 3


def reduce_once(key):
    if key >= MODULUS:
        key -= MODULUS
    return key


def find_or_minus_one(key):
    found = -1
    for candidate in (key, key // 2):
        if candidate % 2 == 1:
            found = candidate
    return found, found < 0, max(found, -5), min(found, 7), float(found)


def count_up_to(key):
    count = 0
    for _ in range(key % 8 - 1):
        count += 1
    return count, key - 1, (key + 1) - np.uint64(3), -(key // 2 + 0), int(key) // -3, divmod(key, -7)


def count_up_to_in_python(key):
    return len(range(key % 8 - 1)), key - 1, key - 2, -(key // 2), key // -3, divmod(key, -7)


def multiply_high(key):
    return (key & 0xFFFFFFFF) * 0x9E3779B9 >> 32, math.floor(key), math.gcd(key, 2**63), (key % 2**32) ** 2


def mix_with_large_constant(key):
    return (MULTIPLIER * MULTIPLIER + key) & ((1 << BIT_COUNT) - 1), key / 2**BIT_COUNT, key < 1 << BIT_COUNT


@pytest.mark.parametrize(
    "function",
    [mix_with_mask, mix_with_modulus, reduce_once, find_or_minus_one, multiply_high, mix_with_large_constant],
)
def test_uint64_expression_matches_python(function):
    compiled = njit(function)
    assert [compiled(np.uint64(key)) for key in KEYS] == [function(key) for key in KEYS]


def test_unsigned_difference_that_is_negative_under_numba_stays_negative():
    compiled = njit(count_up_to)
    assert [compiled(np.uint64(key)) for key in KEYS] == [count_up_to_in_python(key) for key in KEYS]


def test_hash_without_masks_wraps_as_numpy_does():
    def compute_hash(keys, out):
        state = keys[0] * 31 + 7
        for key in keys:
            state = state * MULTIPLIER - key
            state ^= state >> 33
        out[0], out[1] = state >> 54, state % 1000

    @cuda.jit
    def shuffle_hash(keys, out):
        state = cuda.shfl_xor_sync(3, keys[cuda.grid(1)] * MULTIPLIER, 1)
        out[cuda.grid(1)] = (state >> 60) + 16 * cuda.popc(state)

    keys, expected, actual = np.array(KEYS[3:], np.uint64), make_ints(2), make_ints(2)
    with np.errstate(over="ignore"):
        compute_hash(keys, expected)
    cuda.jit(compute_hash)[1, 1](keys, actual)
    assert actual.tolist() == expected.tolist()
    shuffle_hash[1, 2](keys, actual)
    products = [key * MULTIPLIER % 2**64 for key in KEYS[4:2:-1]]
    assert actual.tolist() == [(product >> 60) + 16 * product.bit_count() for product in products]


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.uint32])
def test_difference_of_narrow_unsigned_integers_can_be_negative(dtype):
    @cuda.jit
    def compute_differences(left, right, out):
        i = cuda.grid(1)
        x, y = left[i], right[i]
        out[i] = abs(int(x) - int(y)), abs(x - y), x + x - y, (x << 1) - y * y // 3, x - y < 0

    left, right = np.array([10, 200, 0], dtype), np.array([30, 50, np.iinfo(dtype).max // 2], dtype)
    out = np.zeros((3, 5))
    compute_differences[1, 3](left, right, out)
    pairs = zip(left.tolist(), right.tolist())
    assert out.tolist() == [[abs(x - y), abs(x - y), 2 * x - y, float(2 * x - y * y // 3), x < y] for x, y in pairs]


def test_int_widens_before_negation():
    assert njit(lambda sample: abs(int(sample)))(np.int16(-32768)) == 32768


def test_ufuncs_keep_uint64_with_a_python_integer_operand():
    def update(values):
        values += 1
        np.bitwise_xor(values, 255, values)
        values[0] = np.right_shift(values[1], 1)

    expected, actual = np.array(KEYS, np.uint64), np.array(KEYS, np.uint64)
    update(expected)
    cuda.jit(update)[1, 1](actual)
    assert actual.tolist() == expected.tolist()
    assert cuda.vectorize(lambda key: key | 1)(actual).tolist() == (expected | 1).tolist()


def test_index_beyond_int64_is_not_treated_as_negative():
    def load(values, index):
        values[0] = values[index - 1]

    get_runtime_error(IndexError, load, make_floats(4), np.uint64(2**64 - 1), boundscheck=True)
    values = np.arange(4.0)
    cuda.jit(load)[1, 1](values, np.uint64(0))
    assert values[0] == 3


def test_constant_expressions_do_not_wrap():
    def compute_constants():
        limit = 1 << BIT_COUNT
        return limit - 1, limit // 4, -limit / 8, (limit * 4 + 5) % 7, float(10 ** (BIT_COUNT - 4)), limit > MODULUS

    assert njit(compute_constants)() == compute_constants()


@pytest.mark.parametrize(
    "expression", ["out.size * 2**BIT_COUNT / 3", "2**BIT_COUNT // out.size", "min(2**BIT_COUNT, 3)"]
)
def test_value_beyond_64_bits_is_rejected(expression):
    scope = {"BIT_COUNT": BIT_COUNT}
    exec(f"def kernel(out):\n    out[0] = {expression}", scope)
    assert "at most 64 bits" in get_compile_error(scope["kernel"], make_floats(1))


def test_constant_that_does_not_fit_an_element_raises():
    def store_element(values):
        values[0] = 300

    def store_slice(values):
        values[:] = -129

    assert "300 out of bounds for int8" in get_runtime_error(OverflowError, store_element, np.zeros(2, np.int8))
    assert "-129 out of bounds for uint8" in get_runtime_error(OverflowError, store_slice, np.zeros(2, np.uint8))


def test_counting_functions_raise_where_the_result_does_not_fit():
    assert njit(lambda n: (math.factorial(n), math.comb(3 * n, n)))(20) == (math.factorial(20), math.comb(60, 20))
    for function in lambda n: math.factorial(n), lambda n: math.comb(10 * n, n), lambda n: math.perm(10**6, n):
        with pytest.raises(OverflowError, match="does not fit in int64"):
            njit(function)(21)


def test_print_shows_the_exact_value(run_python):
    program = """
        import numpy as np
        from kernlet import cuda
        cuda.jit(lambda low, high: print(low - 1, high - 1))[1, 1](np.uint64(0), np.uint64(2**64 - 1))
        cuda.synchronize()
    """
    assert run_python(program).stdout.split() == ["-1", str(2**64 - 2)]
