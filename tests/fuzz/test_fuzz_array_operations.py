"""Random operations on device arrays of random dtypes, shapes and strides, compared with NumPy."""

import numpy as np
import pytest

from support.array_operations import assert_matches_numpy, make_values
from support.generated import get_seeds

REAL_DTYPES = list("?bBhHiIlLefd")
DTYPES = [*REAL_DTYPES, "F", "D"]
UFUNCS = sorted({value for value in vars(np).values() if isinstance(value, np.ufunc) and not value.signature}, key=str)


def choose(random, options):
    return options[random.integers(len(options))]


def make_shape(random, max_length):
    """One axis is up to `max_length` long, with a log-uniform distribution."""
    shape = list(random.integers(1, 5, random.integers(1, 4)))
    shape[random.integers(len(shape))] = int(max_length ** random.random())
    return tuple(shape)


def make_slices(random, shape):
    return tuple(choose(random, [np.s_[:], np.s_[:], np.s_[:], np.s_[::-1], np.s_[::2]]) for _ in shape)


def choose_axis(random, shape):
    return choose(random, [None, *range(-1, len(shape))])


def find_error(function, *arrays):
    try:
        with np.errstate(all="ignore"):
            function(*arrays)
    except (TypeError, ValueError, OverflowError, IndexError) as error:
        return error
    return None


@pytest.mark.parametrize("seed", get_seeds(4))
def test_ufunc(seed):
    random = np.random.default_rng(seed)
    while True:
        ufunc, shape = choose(random, UFUNCS), make_shape(random, 300)
        arrays = [make_values(random, shape[random.integers(i + 1) :], choose(random, DTYPES), False) for i in (0, 1)]
        slices, scalar = make_slices(random, shape), choose(random, [None, None, 3, -1.5, True, np.int16(2)])

        def apply(x, y, ufunc=ufunc, slices=slices, scalar=scalar):
            operands = [x[slices], y[(*slices[x.ndim - y.ndim :], ...)] if scalar is None else scalar][: ufunc.nin]
            return ufunc(*operands[:: -1 if seed % 2 else 1])

        if find_error(apply, *arrays):
            continue
        with np.errstate(all="ignore"):
            result = apply(*arrays)
        dtype = np.result_type(np.float16, result[0] if ufunc.nout > 1 else result)
        if dtype != np.float16 or ufunc not in (np.nextafter, np.spacing):  # Those have no float16 kernel.
            break
    assert_matches_numpy(apply, *arrays, tolerance=16 * np.finfo(dtype).eps)


@pytest.mark.parametrize("seed", get_seeds(2))
def test_reduction(seed):
    random = np.random.default_rng(seed)
    name = choose(random, "sum prod min max any all argmin argmax mean var std".split())
    is_exact, shape = name not in ("sum", "prod", "mean", "var", "std"), make_shape(random, 50_000)
    dtype = choose(random, REAL_DTYPES if is_exact else list("?bBhHiIlL" if name == "prod" else "?bBhHiIlLdD"))
    slices, axis, keepdims = make_slices(random, shape), choose_axis(random, shape), bool(random.integers(2))
    if len(shape) == 3 and not name.startswith("arg"):
        axis = choose(random, [axis, (0, 2), (1, 2)])
    values = make_values(random, shape, dtype, has_special_values=is_exact)
    assert_matches_numpy(lambda a: getattr(np, name)(a[slices], axis, keepdims=keepdims), values, tolerance=1e-9)


@pytest.mark.parametrize("seed", get_seeds(2))
def test_sort(seed):
    random = np.random.default_rng(seed)
    shape, function = make_shape(random, 50_000), choose(random, [np.sort, np.argsort])
    slices, axis = make_slices(random, shape), choose_axis(random, shape)
    values = make_values(random, shape, choose(random, [*REAL_DTYPES, "m8[s]"]))
    assert_matches_numpy(lambda a: function(a[slices], axis, kind="stable"), values)


@pytest.mark.parametrize("seed", get_seeds(2))
def test_cumsum_and_nonzero(seed):
    random = np.random.default_rng(seed)
    shape = make_shape(random, 50_000)
    slices, axis = make_slices(random, shape), choose_axis(random, shape)
    values = make_values(random, shape, choose(random, [dtype for dtype in DTYPES if dtype != "e"]), False)
    assert_matches_numpy(lambda a: np.cumsum(a[slices], axis) if seed % 2 else np.nonzero(a[slices]), values)


def make_key(random, shape):
    """A key for an array of `shape`, with at least one index array."""
    index_shape, key, axis = tuple(random.integers(1, 6, random.integers(1, 3))), [], 0
    while axis < len(shape):
        extent, mask_ndim = shape[axis], random.integers(1, len(shape) - axis + 1)
        indices = random.integers(-extent, extent, index_shape[random.integers(len(index_shape)) :])
        mask = random.random(shape[axis : axis + mask_ndim]) < 0.5
        item = choose(random, [indices, indices.astype("i2"), mask, int(indices.flat[0]), np.s_[::-1], np.s_[1:], None])
        key.append(item)
        axis += mask_ndim if item is mask else item is not None
    if random.integers(3) == 0:
        key[random.integers(len(key))] = ...
    is_valid = any(isinstance(item, np.ndarray) for item in key) and not find_error(lambda: np.empty(shape)[tuple(key)])
    return key if is_valid else make_key(random, shape)


@pytest.mark.parametrize("seed", get_seeds(3))
def test_indexing(seed):
    random = np.random.default_rng(seed)
    shape, dtype = make_shape(random, 100), choose(random, [*DTYPES, "S3"])
    array, slices = random.integers(0, 100, shape).astype(dtype), make_slices(random, shape)
    key = make_key(random, array[slices].shape)
    result_shape = array[slices][tuple(key)].shape
    values = random.integers(0, 100, result_shape[random.integers(len(result_shape) + 1) :]).astype(dtype)
    # The other index arrays stay on the host.
    positions = [i for i, item in enumerate(key) if isinstance(item, np.ndarray) and random.integers(3)]

    def read_and_assign(a, source, *indices):
        full_key = tuple(indices[positions.index(i)] if i in positions else item for i, item in enumerate(key))
        selected = a[slices][full_key]
        a[slices][full_key] = source
        return selected

    assert_matches_numpy(read_and_assign, array, values, *(key[i] for i in positions))
