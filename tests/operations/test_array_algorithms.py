"""Sorting, cumulative sums, compaction, and indexing by integer arrays and masks."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from kernlet import cuda
from support.array_operations import assert_matches_numpy, assert_same_result, forbid_host_fallback, make_values

random = np.random.default_rng(18)
CUBE = np.arange(120.0).reshape(4, 5, 6)


def make_float_bits(shape):
    """float32 values that use every digit, with many ties, both zeros, and NaNs with payloads."""
    values = random.integers(0, 2**32, shape, np.uint32).view(np.float32)
    return np.where(random.random(shape) < 0.5, values, make_values(random, shape, "f4"))


@pytest.mark.parametrize("shape", [(0,), (1,), (1024,), (700, 3), (2, 4096), (4097,), (3, 13_000)], ids=str)
def test_sort_is_stable_and_keeps_the_bits(shape):
    values = make_float_bits(shape)
    order = np.argsort(values, kind="stable")
    with forbid_host_fallback():
        device = cuda.to_device(values)
        assert_same_result(np.argsort(device), order)
        assert_same_result(np.sort(device).view(np.uint32), np.take_along_axis(values, order, -1).view(np.uint32))
    assert_array_equal(device.copy_to_host().view(np.uint32), values.view(np.uint32))


def test_sort_of_more_tiles_than_the_device_runs_at_once(device):
    values = make_float_bits(9_000_000 if device == "cuda" else 50_000)
    assert_matches_numpy(lambda a: np.argsort(a, kind="stable"), values)


def test_sort_along_any_axis_and_in_place():
    values = make_float_bits((7, 9, 11))
    assert_matches_numpy(lambda a: (np.sort(a, 1, "stable"), a[::-1].argsort(None, stable=True)), values)
    assert_matches_numpy(lambda a: a[:, ::2].sort(axis=0, kind="stable"), values)
    with pytest.raises(np.exceptions.AxisError):
        np.sort(cuda.to_device(values), axis=3)


@pytest.mark.parametrize("shape, axis", [((0,), 0), ((50, 20), 1), ((3, 1000), 1), ((7000, 2), 0), ((2, 3), None)])
def test_cumsum(shape, axis):
    assert_matches_numpy(lambda a: np.cumsum(a, axis), make_values(random, shape, "f4", has_special_values=False))


def test_cumsum_of_many_tiles_widens_integers_and_can_overwrite_its_input():
    assert_matches_numpy(lambda a: a.cumsum(), make_values(random, 2_100_000, "i4"))
    assert_matches_numpy(lambda a: a.cumsum(out=a), make_values(random, 1000, "f4", has_special_values=False))


def test_cumsum_of_floats_is_reproducible():
    values = random.standard_normal(1_600_000).astype(np.float32)
    device = cuda.to_device(values)
    assert len({np.cumsum(device).copy_to_host().tobytes() for _ in range(3)}) == 1
    np.testing.assert_allclose(np.cumsum(device), np.cumsum(values, dtype=np.float64), atol=1e-2)


@pytest.mark.parametrize("shape", [(0,), (4096,), (3, 5, 7), (130, 131)], ids=str)
@pytest.mark.parametrize("density", [0, 0.3, 1])
def test_nonzero_and_mask(shape, density):
    mask, values = random.random(shape) < density, random.random(shape)
    assert_matches_numpy(lambda a, m: (np.nonzero(m), np.where(m), a[m]), values, mask)


def test_nonzero_with_several_tiles_in_each_block():
    assert_matches_numpy(np.nonzero, random.integers(0, 50, 8_400_000, np.uint8) == 0)


def test_integer_array_selects_rows():
    host, rows = np.arange(12.0).reshape(4, 3), np.array([3, 0, 3])
    for key in rows, rows.tolist(), cuda.to_device(rows):
        assert_same_result(cuda.to_device(host)[key], host[rows])


def test_index_axes_are_placed_by_numpys_rules():
    def select(a, i, mask):
        return a[:, i], a[i, :, i], a[1, :, i], a[..., None, i], a[i[:, None], i], a[::-1][mask, 2], a[[]]

    assert_matches_numpy(select, CUBE, np.array([3, -1, 0]), CUBE[..., 0] % 4 == 0)


def test_assignment_converts_broadcasts_and_reads_its_operands_first():
    def assign(a, i, mask):
        a[mask] = -1
        a[i] = a[:3]
        a[:, i] = 7
        a[mask] *= 2
        a[0, 0][i] = [1, 2, 3]

    assert_matches_numpy(assign, CUBE, np.array([3, 0, 1]), CUBE % 7 == 0)
    assert_matches_numpy(lambda i: i.__setitem__(i, 0), np.arange(1, 3001) % 3000)


@pytest.mark.parametrize("length", [50, 100_000], ids=["direct", "hashed"])
def test_last_value_for_a_repeated_index_stays(length):
    indices = random.choice(random.integers(-length, length, 700), 5000)
    assert_matches_numpy(lambda a, i, values: a.__setitem__(i, values), np.zeros(length), indices, np.arange(5000.0))


def test_records_are_indexed_and_other_fields_are_preserved():
    records = np.array([(i, -i, str(i)) for i in range(5)], [("a", "i1"), ("b", "f4"), ("c", "S2")])
    device, subset = cuda.to_device(records), records[["a", "c"]]
    assert_same_result(device[[4, 1]], records[[4, 1]])
    device.view(subset.dtype)[[0, 2]] = subset[[0, 2]] = subset[3:].copy()
    assert_same_result(device, records)


def test_invalid_indices_raise_and_change_nothing():
    device = cuda.to_device(CUBE)
    errors = {
        "index 5 is out of bounds for axis 1 with size 5": np.s_[:, [0, 5]],
        "integers or booleans, not float64": np.zeros(2),
        "mask has size 3 along axis 0": np.ones(3, bool),
        "do not broadcast": np.s_[[0, 1], [0, 1, 2]],
        "too many indices": np.s_[0, 0, 0, [0]],
    }
    for message, key in errors.items():
        with pytest.raises(IndexError, match=message):
            device[key]
        with pytest.raises(IndexError, match=message):
            device[key] = 0
    with pytest.raises(ValueError, match="size 3"):
        device[[0, 1]] = np.zeros(3)
    assert_same_result(device, CUBE)


def test_device_index_out_of_bounds_raises_at_the_next_synchronisation():
    device, indices = cuda.zeros(4), cuda.to_device(np.array([0, -5]))
    with pytest.raises(IndexError, match="index -5 is out of bounds"):
        device[indices].copy_to_host()
    with pytest.raises(IndexError, match="index -5 is out of bounds"):
        device[indices] = [1, 2]
        cuda.synchronize()
