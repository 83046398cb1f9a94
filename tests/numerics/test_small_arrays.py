"""Linear algebra, sorting and searching within one thread."""

import itertools

import numpy as np
import pytest

from kernlet import cuda, njit
from support.array_expressions import assert_arrays_match_numpy


def make_normals(*shape, dtype=np.float64):
    real, imaginary = np.random.default_rng(shape).normal(size=(2, *shape))
    return (real + 1j * imaginary if np.dtype(dtype).kind == "c" else real).astype(dtype)


@pytest.mark.parametrize("mode", ["kernel", "njit"])
def test_products_and_norms(mode):
    texts = ["m @ v", "v[:2] @ m", "m @ m.T", "np.dot(m * 2, v + 1)", "np.vdot(z, z + 1)", "np.matmul(n, n)"]
    texts += ["np.cross(v, m[1])", "np.cross(n[0], (1, 2, 3))", "np.outer(v, z)", "np.trace(n)", "(n > 0) @ (v > 0)"]
    texts += [f"np.linalg.norm(v, {order})" for order in ("None", "0", "1", "3", "np.inf", "-np.inf")]
    texts += [f"np.linalg.norm({arguments})" for arguments in ("z", "n", "m, 'fro'", "m - v, axis=1")]
    arrays = {"m": make_normals(2, 3), "v": make_normals(3, dtype=np.float32), "z": make_normals(2, dtype=np.complex64)}
    assert_arrays_match_numpy(texts, mode, 1e-14, n=np.arange(-40, 50, 10, np.int8).reshape(3, 3), **arrays)


@pytest.mark.parametrize(
    ("mode", "order", "dtype"),
    [("kernel", 2, np.complex128), ("kernel", 3, np.float32), ("kernel", 4, np.float64), ("njit", 6, np.int64)],
)
def test_linear_systems(mode, order, dtype):
    m = (10 * make_normals(order, order, dtype=np.result_type(dtype, np.float32))).astype(dtype)
    m[0, 0] = 0  # Elimination must exchange rows.
    texts = ["np.linalg.det(m)", "np.linalg.inv(m)", "np.linalg.solve(m.T, v)", "np.linalg.solve(m[1:, 1:], m[1:, :2])"]
    rtol = 1e-5 if dtype == np.float32 else 1e-13
    assert_arrays_match_numpy(texts, mode, rtol, m=m, v=make_normals(order, dtype=np.float32))


def test_singular_or_rectangular_matrix_raises():
    @cuda.jit
    def kernel(m, out, inverts):
        out[0] = np.linalg.inv(m)[0, 0] if inverts else np.linalg.det(m)

    singular, out = np.array([[0.0, 1], [0, 3]]), np.ones(1)
    kernel[1, 1](singular, out, False)
    assert out[0] == 0
    with pytest.raises(np.linalg.LinAlgError, match="Singular matrix"):
        kernel[1, 1](singular, out, True)
    with pytest.raises(np.linalg.LinAlgError, match=r"must be square, but has shape \(1, 2\)"):
        kernel[1, 1](np.ones((1, 2)), out, False)


@pytest.mark.parametrize("length", [5, 11, 40])
def test_rows_are_sorted_in_place(length):
    """A network that sorts every sequence of zeros and ones sorts any sequence."""

    @cuda.jit
    def kernel(rows, medians):
        i = cuda.grid(1)
        medians[i] = np.median(rows[i])
        rows[i].sort()

    rows = make_normals(2048, length).round(1)
    if length <= 11:
        rows[: 2**length] = list(itertools.product([0, 1], repeat=length))
    rows[-1, :3], rows[-2, 1:3] = (np.nan, -np.inf, -np.nan), (np.inf, -np.inf)
    actual, medians = rows.copy(), np.zeros(len(rows))
    kernel[len(rows) // 64, 64](actual, medians)
    np.testing.assert_array_equal(actual, np.sort(rows))
    np.testing.assert_array_equal(medians, np.median(rows, axis=1))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("dtype", [np.float32, np.uint8])
def test_sort_and_median_take_any_length(dtype):
    @njit
    def find_median_and_sort(a):
        median = np.median(a)
        a.sort()
        return median

    for length in [*range(70), 3000]:
        values = (50 * make_normals(length)).astype(np.int16).astype(dtype)
        actual = values.copy()
        np.testing.assert_array_equal(find_median_and_sort(actual), np.median(values))
        np.testing.assert_array_equal(actual, np.sort(values))


@pytest.mark.parametrize("opt", [True, False])
def test_every_specialisation_sorts_zeros_alike(opt):
    @cuda.jit(opt=opt)
    def kernel(a):
        a.sort()

    a = np.array([0.0, -0.0, 0.0, -0.0, -0.0])
    kernel[1, 1](a)
    assert np.signbit(a).tolist() == [True, True, True, False, False]


def test_median_filter_reads_windows():
    @cuda.jit
    def kernel(image, out):
        x, y = cuda.grid(2)
        out[0, y, x] = np.median(image[y : y + 3, x : x + 3])
        window = cuda.local.array(3, np.uint8)
        for k in range(3):
            window[k] = image[y, (x + k) % 8]
        window.sort()
        out[1, y, x] = window[1]

    image, out = np.random.default_rng(0).integers(0, 256, (4, 8), np.uint8), np.zeros((2, 4, 8))
    kernel[(1, 1), (8, 4)](image, out)
    np.testing.assert_array_equal(
        out[0], [[np.median(image[y : y + 3, x : x + 3]) for x in range(8)] for y in range(4)]
    )
    np.testing.assert_array_equal(out[1], np.median([np.roll(image, -k, axis=1) for k in range(3)], axis=0))


def test_sorted_copies_and_searches():
    texts = ["np.sort(m)", "np.sort(m, 0)", "np.sort(-m, axis=None)", "np.median(m, axis=0)", "np.median((3, 1, 9, 4))"]
    texts += ["np.sort(times)", "np.searchsorted(np.sort(m[0]), m)", "np.arange(3).searchsorted((1, 5), 'right')"]
    texts += ["np.sort(m > 0)", "np.sort(m.astype(np.float16))", "np.median(m.astype(np.float16))"]
    assert_arrays_match_numpy(texts, m=make_normals(2, 3, dtype=np.float32), times=np.array([5, "NaT", -2], "m8[s]"))
