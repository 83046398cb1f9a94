"""Arrays inside kernels: indexing, views, assignment, records, and shared and local arrays."""

import itertools

import numpy as np
import pytest

from kernlet import cuda, float32, int32
from support.language import assert_matches_python, get_compile_error, get_runtime_error, make_floats, make_ints

TILE = 4
TABLE = np.arange(12.0).reshape(3, 4)
LARGE = np.arange(5000, dtype=np.int32)[::-2]


def make_3d_array(order="C"):
    return np.arange(60, dtype=np.int32).reshape(3, 4, 5).copy(order)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int32, np.uint64])
def test_index_can_have_any_integer_type(dtype):
    def f(out, a, indices):
        for n, i in enumerate(indices):
            out[n] = a[i] + a[i:][0]

    indices = np.array([0, 100, 200, 255] if np.iinfo(dtype).min == 0 else [0, 100, -1, -128], dtype)
    assert_matches_python(f, (make_floats(4), np.arange(300.0), indices))


def test_slices_match_numpy():
    def f(out, a, bounds):
        for n, (start, stop, step) in enumerate(bounds):
            for k, view in enumerate((a[start:stop:step], a[start::step], a[:stop:step])):
                for x in view:
                    out[n, k] = out[n, k] * 7 + x
            for k, view in enumerate((a[start:stop], a[start:], a[:stop])):
                for x in view:
                    out[n, 3 + k] = out[n, 3 + k] * 7 + x

    bound_values = [-(2**63), -7, -5, -2, 0, 1, 4, 5, 2**63 - 1]
    bounds = np.array(list(itertools.product(bound_values, bound_values, [-(2**63) + 1, -2, -1, 1, 3, 2**63 - 1])))
    assert_matches_python(f, (np.zeros((len(bounds), 6), np.int64), np.arange(1, 6), bounds))


@pytest.mark.parametrize("order", "CF")
def test_views_and_array_attributes_match_numpy(order):
    def f(out, a):
        out[0] = a[1][2][3] + a[-1, -2, -3] + a[(0, 1, 2)] + a[1, :, 2][3] + a[..., 1][2, 3] + a[None, 1, ::-1][0, 0, 1]
        out[1] = a.T[4, 3, 2] + a.transpose(1, 0, 2)[3, 2, 1] + a.swapaxes(0, -1)[4, 0, 1] + a.flat[17]
        out[2] = a.size + a.ndim + a.itemsize + a.nbytes + len(a) + a.strides[1] + a[:, 1:3].shape[1]
        out[3] = a.flags.c_contiguous + 2 * a[1].flags.c_contiguous + 4 * a[:, :, 1:].flags.f_contiguous
        a[1:, ::2, -1][1, 1] = -1
        a.flat[5] = -2

    assert_matches_python(f, (make_ints(4), make_3d_array(order)))


def test_reshape_and_view_match_numpy():
    def f(out, a, z):
        out[0] = a.reshape(-1, 6)[4, 1] + a.reshape((5, 12))[-1, 3] + a.ravel()[31] + a[1, :, 0].reshape(2, 2)[1, 0]
        out[1] = a.view(np.uint8)[1, 1, 8] + a[0, 0, :4].view(np.int64)[1] + a.view("uint32").shape[2]
        a[2, 3].view(np.float32)[0] = 1.0
        out[2] = a[2, 3, 0]
        z.real[0] = z.imag[1]
        out[3] = a.imag[1, 1, 1] + a.real[1, 1, 1] + a[0, 0, 3:4].item()

    assert_matches_python(f, (make_floats(4), make_3d_array(), np.array([1 + 2j, 3 + 4j])))


def test_assignment_broadcasts():
    def f(a, row):
        a[0] = 7
        a[1, :, :] = row
        a[2, :, 0] = (1, 2.5, 3, 4)
        a[2, :2, 1:3] = ((5, 6), (7, 8))
        a[2, 3, 1:].fill(-1)

    assert_matches_python(f, (make_3d_array(), np.arange(5.0)))


def test_overlapping_assignment_reads_the_source_first():
    def f(a, b, c, m, t):
        a[1:] = a[:-1]
        b[:-2] = b[2:]
        c[:] = c[::-1]
        m[:, 0] = m[:, 3]
        m[:, :] = m.T
        t[::-1, 1:][1:] = t[::-1, :-1][:-1]

    square = np.arange(16.0).reshape(4, 4)
    assert_matches_python(f, (np.arange(6), np.arange(6), np.arange(7), square, square.copy("F")))

    # NumPy mishandles a row that is assigned from an intersecting column, so it cannot be the reference.
    @cuda.jit
    def g(m):
        m[1, :] = m[:, 2]

    g[1, 1](square)
    assert square[1].tolist() == [2, 6, 10, 14]


def test_shape_mismatch_raises():
    def f(a, b, case):
        if case == 0:
            a[:] = b
        elif case == 1:
            a[0] = a.reshape(2, 3)[0, 0]
        else:
            x, y = b
            a[0] = x + y

    for case, text in enumerate(["length 3 to length 4", "size 4", "unpack 3 values"]):
        assert text in get_runtime_error(ValueError, f, make_ints(4), make_ints(3), case)


def test_bounds_error_names_the_array():
    def f(grid, i):
        grid[1, i] = 1

    for index in (3, -4):
        message = get_runtime_error(IndexError, f, np.zeros((2, 3)), index, boundscheck=True)
        assert f"index {index} is out of bounds for axis 1 of grid with shape (2, 3)" in message


def test_captured_host_arrays_are_read_only_and_device_arrays_are_writable():
    device_array = cuda.to_device(np.arange(4.0))

    @cuda.jit
    def f(out, i):
        constant = cuda.const.array_like(TABLE)
        copy = TABLE[1].copy()
        copy[0] = 100
        out[0] = constant[i, -1] + LARGE[i * 1000] + copy[0] + copy[i] + TABLE[1, 0]
        device_array[i] += 1

    out = make_floats(1)
    f[1, 1](out, 2)
    assert out[0] == TABLE[2, -1] + LARGE[2000] + 100 + TABLE[1, 2] + TABLE[1, 0]
    assert device_array.copy_to_host().tolist() == [0, 1, 3, 3]

    def g():
        TABLE[0, 0] = 1

    assert "readonly" in get_compile_error(g)


def test_shared_and_local_arrays_hold_stored_values():
    @cuda.jit
    def f(out):
        tile = cuda.shared.array((TILE, TILE + 1), float32)
        dynamic = cuda.shared.array(0, int32)
        local = cuda.local.array(TILE // 2, dtype=out.dtype)
        x, y = cuda.threadIdx.x, cuda.threadIdx.y
        local[:] = (x, y)
        tile[x, y] = local[0] * 10 + local[1]
        dynamic[x * TILE + y] = dynamic.size
        cuda.syncthreads()
        out[x, y] = tile[y, x] + dynamic[15 - x]

    out = np.zeros((TILE, TILE))
    f[1, (TILE, TILE), 0, 80](out)
    np.testing.assert_array_equal(out, np.arange(TILE)[None] * 10 + np.arange(TILE)[:, None] + 20)


@pytest.mark.parametrize("align", [False, True])
def test_record_field_access_matches_numpy(align):
    inner = np.dtype([("flag", "?"), ("z", "c8")], align=align)
    fields = [("tag", "i1"), ("size", "f8"), ("grid", "i2", (2, 3)), ("inner", inner), ("name", "S3"), ("word", "U4")]
    records = np.zeros(4, np.dtype(fields, align=align)).view(np.recarray)
    records["size"] = [1.5, 2.5, 3.5, 4.5]

    def f(r):
        first = r[0]
        first["tag"] = 3
        first["size"] += r["size"][2]
        first.grid[1, 2] = 9
        first.grid[0] = first.grid[1]
        first.inner.z = 1 + 2j
        first["name"] = b"abcd"
        first["word"] = "né"
        r[1] = first
        r.tag[2:] = 5
        r["grid"][3, 1, 1] = len(r[1].word) + (r[1].word == "né")

    assert_matches_python(f, (records,))


def test_zero_dimensional_arrays_match_numpy():
    def f(out, x):
        out[()] = x[()] + x * 2
        x[...] = 1

    assert_matches_python(f, (np.zeros(()), np.array(2.5)))
