"""vectorize and guvectorize, against NumPy. Tests share their ufuncs, because each new layout costs a compilation."""

import gc
import pickle
import sys
import types
import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import kernlet
from kernlet import cuda, errors
from kernlet.extending import overload
from support.generated import execute_source

random = np.random.default_rng(6)


def make_random_array(shape, dtype=np.float32):
    return random.integers(-50, 50, shape).astype(dtype)


def assert_result_equal(actual, expected):
    actual = actual.copy_to_host() if hasattr(actual, "copy_to_host") else actual
    assert_array_equal(actual, expected, strict=True)


class ForeignUfuncOperand:
    def __init__(self, array):
        self.array, self.__cuda_array_interface__ = array, array.__cuda_array_interface__


@cuda.vectorize(["int32(int32, int32)", "float32(float32, float32)", "float64(float64, float64)"])
def subtract(a, b):
    return a - b


@kernlet.vectorize
def host_subtract(a, b):
    return a - b


@cuda.vectorize
def choose(condition, a):
    return a if condition else -a


LAYOUTS = {
    "vector accesses and a remainder": ((1027,), lambda a, b: (a, b)),
    "misaligned": ((2051,), lambda a, b: (a[1:], b[:-1])),
    "reversed": ((1500,), lambda a, b: (a[::-1], b)),
    "a row and a column": ((37, 24), lambda a, b: (a[0], b[:, :1])),
    "rows with remainders": ((5, 16), lambda a, b: (a[:, :14], b[:, :14])),
    "no mergeable axes": ((6, 5, 7, 3), lambda a, b: (a[::2, :, 1:, ::-1], b[:3, :1, :6])),
    "empty": ((4, 3), lambda a, b: (a[:0], b[0])),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_strided_operands_match_numpy(layout):
    shape, make_views = LAYOUTS[layout]
    a, b = make_random_array(shape), make_random_array(shape)
    expected = np.subtract(*make_views(a, b))
    assert_result_equal(subtract(*make_views(cuda.to_device(a), cuda.to_device(b))), expected)
    assert_result_equal(host_subtract(*make_views(a, b)), expected)


@pytest.mark.parametrize("shape", [(45, 70), (33, 3, 40), (5, 300)])
def test_transposed_operands_match_numpy(shape):
    a, b = np.asfortranarray(make_random_array(shape)), make_random_array(shape)
    device_array = cuda.to_device(a)
    assert device_array.strides == a.strides
    assert_result_equal(subtract(device_array, b), a - b)
    assert_result_equal(subtract(b, b[0], out=device_array), b - b[0])


@pytest.mark.parametrize("dtype", [np.int8, np.float16, np.float64, np.complex64, np.complex128])
def test_vector_accesses_are_correct_for_every_item_size(dtype):
    condition, a = make_random_array(1001) > 0, make_random_array(1001, dtype)
    a = a + 1j * a[::-1] if a.dtype.kind == "c" else a
    out = cuda.device_array_like(a)
    assert choose(condition, a, out=out) is out
    assert_result_equal(out, np.where(condition, a, -a))


def test_result_is_on_the_device_only_if_an_input_is():
    a = make_random_array(100)
    device_array = cuda.to_device(a)
    assert type(subtract(a, a)) is np.ndarray
    for other in (device_array, ForeignUfuncOperand(device_array)):
        assert_result_equal(subtract(a * 2, other).copy_to_host(), a)
    assert_result_equal(subtract([3.0, 4.0], (1.0, 1.0)), np.array([2.0, 3.0]))
    assert_result_equal(subtract(3.5, 1.0), np.array([2.5]))
    assert repr(host_subtract(3.5, 1.0)) == repr(subtract(np.array(3.5), 1.0)) == "np.float64(2.5)"


def test_out_is_written_in_place():
    a = make_random_array(100)
    host = np.zeros(200, np.float64)
    assert subtract(a, a[::-1].copy(), out=host[::2]).base is host
    assert_result_equal(host, np.stack([a - a[::-1], 0 * a], axis=1).ravel().astype(np.float64))
    device = cuda.device_array_like(a)
    subtract(a * 3, a, ForeignUfuncOperand(device))
    assert_result_equal(device, a * 2)
    swapped = np.zeros(100, ">f4")
    subtract((a * 2).astype(">f4"), a, out=swapped)
    assert_array_equal(swapped, a)


@pytest.mark.parametrize(
    ("ufunc", "copy_to_target"), [(subtract, cuda.to_device), (host_subtract, np.copy)], ids=["cuda", "cpu"]
)
def test_out_may_overlap_an_input(ufunc, copy_to_target):
    expected = make_random_array(40000)
    a = copy_to_target(expected)
    for function, array in (np.subtract, expected), (ufunc, a):
        function(array[4:], array[:-4], out=array[4:])
        function(array[::-1], array, out=array)
    assert_result_equal(a, expected)


def test_signatures_are_chosen_by_safe_casting():
    small = make_random_array(8, np.int16)
    assert_result_equal(subtract(small, small.astype(np.int8)), np.zeros(8, np.int32))
    assert_result_equal(subtract(small.astype(np.int64), small), np.zeros(8, np.float64))
    assert_result_equal(subtract(small.astype(np.float32), 0.5), small - np.float32(0.5))
    assert_result_equal(subtract(small.astype(np.int32), 0.5), small - 0.5)
    assert_result_equal(subtract(1.1, 1), np.array([1.1 - 1]))
    with pytest.raises(OverflowError, match="int32"):
        subtract(small.astype(np.int32), 2**40)
    shift = cuda.vectorize("int64(int64, int64)")(lambda a, b: a << b)
    assert_result_equal(shift(small, 2.0), small.astype(np.int64) * 4)
    with pytest.raises(TypeError, match="2.5 is not a value of int64"):
        shift(small, 2.5)


def test_ufunc_supports_multiple_outputs_and_a_stream():
    divide_with_flag = cuda.vectorize(lambda a, b: (a // b, a % b > 2))
    a, stream = make_random_array(300, np.int64), cuda.stream()
    quotient, large = divide_with_flag(cuda.to_device(a, stream), 7, stream=stream)
    assert quotient.stream is stream
    assert_result_equal(quotient, a // 7)
    assert_result_equal(large, a % 7 > 2)


def test_records_and_packed_fields_can_be_operands():
    table = np.zeros(50, [("flag", "i1"), ("x", "f4")])
    table["x"] = make_random_array(50)
    assert_result_equal(cuda.vectorize(lambda row: row.x)(table), table["x"].copy())
    doubled = table["x"] * 2
    host_subtract(table["x"], -table["x"], out=table["x"])
    assert_array_equal(table["x"], doubled)


def test_host_ufunc_does_not_fuse_multiply_add():
    a, b, c = random.random((3, 1000))
    assert_result_equal(kernlet.vectorize(lambda a, b, c: a * b + c)(a, b, c), a * b + c)


def test_host_ufunc_works_after_fork(run_python):
    result = run_python(
        """
        import multiprocessing, kernlet, numpy as np
        add = kernlet.vectorize(identity=0)(lambda a, b: a + b)

        def total(n):
            return int(add.reduce(add(np.arange(n), np.arange(n))))

        print(total(100_000))
        with multiprocessing.get_context("fork").Pool(1) as pool:
            print(pool.apply(total, [100_000]))
        """
    )
    assert result.stdout.split() == ["9999900000"] * 2


def test_ufunc_is_callable_from_a_kernel():
    @cuda.jit
    def kernel(out):
        out[0] = subtract(out[0], 2.0)

    out = np.array([5.0])
    kernel[1, 1](out)
    assert out[0] == 3


@pytest.mark.parametrize("target", ["cuda", "cpu"])
def test_ufunc_can_capture_arrays_and_raise(target):
    table = np.arange(2000, dtype=np.float32) ** 2

    @kernlet.vectorize(["float32(float32)"], target=target)
    def positive(x):
        if x < 0:
            raise ValueError("negative")
        return table[int(x)]

    assert_result_equal(positive(np.float32([3, 1000])), np.float32([9, 1e6]))
    with pytest.raises(ValueError, match="negative"):
        positive(np.float32([1, -1]))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda a: subtract(a, a[:2]), ValueError, r"failed to broadcast 'b' \(float32, shape \(2,\)\).* \(3,\)"),
        (lambda a: subtract(a, a * 1j), TypeError, r"(?s)b: complex64, shape \(3,\).*\(float64, float64\)"),
        (lambda a: subtract(a, a, out=a[:1]), ValueError, r"'out' .* cannot hold the result \(float32, shape \(3,\)\)"),
        (lambda a: subtract(a, a, out=a.astype(int)), TypeError, r"'out' \(int64.* cannot hold"),
        (lambda a: subtract(a, a, out=np.broadcast_to(a, 3)), ValueError, "read-only"),
        (lambda a: subtract(a, a, out=[0, 0, 0]), TypeError, "not list"),
        (lambda a: subtract(a, a, out=(a, a)), ValueError, "1 output"),
        (lambda a: subtract(a), TypeError, "Got 1 positional argument"),
        (lambda a: subtract(a, a, where=True), TypeError, "where"),
        (lambda a: subtract(*[a] * 40), TypeError, "at most 32"),
        (lambda a: host_subtract(a, a, stream=cuda.stream()), TypeError, "takes no stream"),
        (lambda a: host_subtract(a, [None]), errors.NumbaError, "object"),
        (lambda a: cuda.vectorize(lambda x: None)(a), errors.TypingError, "must return a scalar"),
        (lambda a: kernlet.vectorize()(abs), TypeError, "Python function"),
        (lambda a: kernlet.vectorize(target="gpu")(lambda x: x), ValueError, "Unsupported target"),
    ],
)
def test_invalid_call_error_names_its_cause(call, error, message):
    with pytest.raises(error, match=message):
        call(make_random_array(3))


def test_unpickled_ufunc_works_and_leaks_no_references():
    a = cuda.to_device(make_random_array(100))
    unpickled = pickle.loads(pickle.dumps(subtract))
    assert unpickled.types == ["ii->i", "ff->f", "dd->d"]
    assert_result_equal(unpickled(a, a), np.zeros(100, np.float32))
    reference_counts = sys.getrefcount(a), sys.getrefcount(a.dtype)
    for _ in range(100):
        unpickled(a, a)
        unpickled(a, a, out=a)
    assert (sys.getrefcount(a), sys.getrefcount(a.dtype)) == reference_counts
    reference = weakref.ref(unpickled)
    del unpickled
    gc.collect()
    assert reference() is None


@pytest.mark.gpu
def test_ufunc_handles_more_than_four_billion_elements():
    rows, columns = np.arange(70001).astype(np.int8), np.arange(65536).astype(np.int8)
    add = cuda.vectorize(["int8(int8, int8)"])(lambda a, b: a + b)
    table = add(cuda.to_device(rows.reshape(-1, 1)), columns)
    table = add(table, table)
    for row in (0, 16383, 32768, 65537, 70000):
        assert_result_equal(table[row], (rows[row : row + 1] + columns) * np.int8(2))
    assert cuda.vectorize(lambda a, b: a + b).reduce(table, axis=None) == -table.size


# ---- Gufuncs ----


def matvec(matrix, vector, out):
    for i in range(matrix.shape[0]):
        out[i] = 0
        for j in range(matrix.shape[1]):
            out[i] += matrix[i, j] * vector[j]


MATVECS = {
    target: kernlet.guvectorize(["void(f8[:, :], f8[:], f8[:])"], "(m,n),(n)->(m)", target=target)(matvec)
    for target in ("cuda", "parallel")
}


@pytest.mark.parametrize("target", MATVECS)
def test_loop_dimensions_broadcast(target):
    copy_to_target = cuda.to_device if target == "cuda" else np.copy
    matrices, vectors = make_random_array((5, 1, 4, 3), np.float64), make_random_array((7, 6), np.int32)
    result = MATVECS[target](copy_to_target(matrices), copy_to_target(vectors)[:, ::-2])
    assert_result_equal(result, np.einsum("abmn,cn->acm", matrices, vectors[:, ::-2]))
    assert MATVECS[target](matrices[:0], vectors[:, :3]).shape == (0, 7, 4)


def test_gufunc_output_can_alias_its_input():
    matrix, vectors = make_random_array((3, 3), np.float64), make_random_array((10, 3), np.float64)
    device_array, narrow = cuda.to_device(vectors), cuda.device_array((10, 3), np.float32)
    MATVECS["cuda"](matrix, device_array, out=narrow)
    MATVECS["cuda"](matrix, device_array, out=device_array)
    assert_result_equal(device_array, vectors @ matrix.T)
    assert_result_equal(narrow, (vectors @ matrix.T).astype(np.float32))


def test_gufunc_infers_types_from_the_call():
    @cuda.guvectorize("(n),()->(k),()")
    def histogram(values, width, counts, largest):
        largest[0] = values.max()
        for value in values:
            counts[value // width] += 1

    values = random.integers(0, 40, (6, 30))
    counts, largest = np.ones((6, 4), np.int32), np.empty(6, np.int64)
    histogram(values, 10, out=(counts, largest))
    assert_array_equal(counts, [np.bincount(row // 10, minlength=4) + 1 for row in values])
    assert_result_equal(largest, values.max(axis=1))
    with pytest.raises(TypeError, match="pass the outputs"):
        histogram(values, 10)


def test_contiguous_parameter_receives_contiguous_rows():
    @cuda.guvectorize(["void(f4[::1], f4[:])"], "(4)->()")
    def trace(flat, out):
        square = flat.reshape(2, 2)
        out[0] = square[0, 0] + square[1, 1]

    a = make_random_array((9, 8))
    assert_result_equal(trace(cuda.to_device(a)[:, ::2]), a[:, 0] + a[:, 6])
    with pytest.raises(ValueError, match="where 4 is 4"):
        trace(a)


def test_core_dimensions_are_checked():
    with pytest.raises(ValueError, match=r"'vector' \(float64, shape \(2,\)\) does not fit .* where n is 3"):
        MATVECS["cuda"](np.ones((3, 3)), np.ones(2))
    with pytest.raises(ValueError, match="'matrix' .* needs 2 or more dimensions"):
        MATVECS["cuda"](np.ones(3), np.ones(3))
    with pytest.raises(TypeError, match="'vector' is a 1D array"):
        cuda.guvectorize(["void(f8[:, :], f8, f8[:])"], "(m,n),(n)->(m)")(matvec)


def test_random_layout_string_is_parsed_or_raises_value_error():
    tokens = ["(", ")", ",", "->", "n", "m", "3", " ", "é", "(n)", "(),", "-", "3x", "(m,n)"]
    accepted_count = 0
    for _ in range(5000):
        text = "".join(random.choice(tokens, random.integers(0, 7)))
        try:
            gufunc = cuda.guvectorize(text)(matvec)
        except ValueError as error:
            assert "expected" in str(error)
        else:
            accepted_count += 1
            assert gufunc.nin == text.partition("->")[0].count("(")
    assert accepted_count > 50
    with pytest.raises(ValueError, match="at most 32 arguments"):
        cuda.guvectorize(",".join(["(n)"] * 33))(matvec)


@pytest.mark.parametrize("target", ["cuda", "cpu"])
@pytest.mark.parametrize("signatures", [["float64(float64)"], []], ids=["declared", "inferred"])
def test_one_signature_reads_globals_once_for_every_layout(target, signatures):
    source = """
def get_bias(): ...

@overload(get_bias)
def choose_bias():
    bias = BIAS
    return lambda: bias

@cuda.jit(device=True)
def add_offset(x):
    return x + OFFSET

def transform(x):
    return add_offset(x * SCALE) + TABLE[int(x)] + settings.shift + FACTORS["first"] + get_bias()
"""
    settings, table, factors = types.SimpleNamespace(shift=100.0), np.full(2, 1000.0), {"first": 1e4}
    values = {"SCALE": 1.0, "OFFSET": 10.0, "BIAS": 1e5, "TABLE": table, "FACTORS": factors, "settings": settings}
    names = execute_source(source, cuda=cuda, overload=overload, **values)
    transform = kernlet.vectorize(signatures, target=target)(names["transform"])
    assert transform(np.ones(1)).tolist() == [111_111]
    names.update(SCALE=2.0, OFFSET=20.0, BIAS=2e5)
    settings.shift, table[:], factors["first"] = 200.0, 2000.0, 2e4
    for ones in np.ones(1000), np.ones(4)[::2], np.ones((40, 40))[:, :20].T, 1.0:
        assert (transform(ones) == 111_111).all()
    assert kernlet.vectorize(signatures, target=target)(names["transform"])(np.ones(1)).tolist() == [222_222]


@pytest.mark.parametrize("writable_args", [(0,), ("row",)])
def test_writable_args_are_copied_back(writable_args):
    @kernlet.guvectorize(["void(float64[::1], float64[:])"], "(n)->()", writable_args=writable_args)
    def pop_first(row, out):
        out[0], row[0] = row[0], -1

    for rows in np.ones((2, 3)), np.ones((2, 6))[:, ::2], np.ones((2, 3), np.float32), np.ones((2, 3), ">f8"):
        assert pop_first(rows).tolist() == [1, 1]
        assert rows.tolist() == [[-1, 1, 1]] * 2
    with pytest.raises(ValueError, match="writable_args lists"):
        kernlet.guvectorize("(n)->()", writable_args=("rwo",))(lambda row, out: None)


def test_masked_array_is_rejected():
    add = cuda.vectorize(lambda a, b: a + b)
    masked = np.ma.masked_array([1.0, 2.0], mask=[False, True])
    for call in lambda: add(masked, 1.0), lambda: add.reduce(masked):
        with pytest.raises(TypeError, match="masked array's mask"):
            call()
