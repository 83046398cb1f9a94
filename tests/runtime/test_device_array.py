"""Device arrays behave as NumPy's arrays do, whatever their strides."""

import copy
import pickle
import random

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from kernlet import cuda
from kernlet.cuda.cudadrv.devicearray import DeviceNDArray, DeviceRecord
from support.runtime import ArrayInterfaceWrapper

POINT = np.dtype([("tag", "u1"), ("position", "f4", (2, 3)), ("inner", [("mass", "f8"), ("name", "U3")])])


def make_3d_array(dtype=np.int32, order="C"):
    return np.arange(4 * 5 * 6).astype(dtype).reshape(4, 5, 6, order=order)


def generate_index(rng, shape):
    def generate_bound(length):
        return rng.choice([None, rng.randint(-length - 2, length + 2)])

    keys = [
        rng.randrange(-length, length)
        if rng.random() < 0.3
        else slice(generate_bound(length), generate_bound(length), rng.choice([None, 1, 2, 3, -1, -2, 2**62]))
        for length in shape
    ]
    if rng.random() < 0.4:
        start = rng.randint(0, len(keys))
        keys[start : rng.randint(start, len(keys))] = [...]
    elif rng.random() < 0.3:
        del keys[rng.randint(0, len(keys)) :]
    if rng.random() < 0.3:
        keys.insert(rng.randint(0, len(keys)), None)
    return tuple(keys)


@pytest.mark.parametrize("order", "CF")
def test_indexing_matches_numpy(order):
    rng = random.Random(1)
    host = make_3d_array(order=order)
    device = cuda.to_device(host)
    for _ in range(400):
        key = generate_index(rng, host.shape)
        expected, view = host[key], device[key]
        if np.isscalar(expected):
            assert type(view) is type(expected) and view == expected
            continue
        assert (view.shape, view.size, view.nbytes) == (expected.shape, expected.size, expected.nbytes), key
        assert (view.is_c_contiguous(), view.is_f_contiguous()) == (
            expected.flags.c_contiguous,
            expected.flags.f_contiguous,
        )
        assert_array_equal(view.copy_to_host(), expected, strict=True)


@pytest.mark.parametrize("dtype", ["u1", "f2", "f8", "c16", "S3"])
def test_strided_copies_write_only_the_view(dtype):
    rng = random.Random(2)
    host = make_3d_array(dtype)
    device = cuda.to_device(host)
    for _ in range(60):
        key = (*generate_index(rng, host.shape[:2]),)
        key = key if ... in key else (*key, slice(None, None, rng.choice([1, -1, 4])))
        if np.isscalar(host[key]):
            continue
        values = make_3d_array(dtype, "F")[::-1][key]
        host[key] = values
        device[key].copy_to_device(rng.choice([values, cuda.to_device(values)]))
        assert_array_equal(device.copy_to_host(), host)
        target, expected = np.zeros_like(host, order="F"), np.zeros_like(host)
        device[key].copy_to_host(target[key])
        expected[key] = host[key]
        assert_array_equal(target, expected)


@pytest.mark.parametrize(
    "key, value",
    [
        (np.s_[1, 2, 3], 7),
        (np.s_[::-2], -1.9),
        (np.s_[:, 1], [1, 2, 3, 4, 5, 6]),
        (np.s_[..., ::2], np.arange(5.0).reshape(5, 1)),
        (np.s_[0], np.ones((1, 1, 5, 6), bool)),
        (np.s_[2:2], 5),
        (np.s_[...], np.array([9])),
    ],
)
@pytest.mark.parametrize("upload", [False, True])
def test_assignment_broadcasts_and_converts(key, value, upload):
    host = make_3d_array()
    device = cuda.to_device(host)
    host[key] = value
    device[key] = cuda.to_device(value) if upload else value
    assert_array_equal(device.copy_to_host(), host)


@pytest.mark.parametrize(
    "target, source", [("f2", "f8"), ("u1", "i8"), ("?", "f4"), ("c8", "f2"), (">i4", "i2"), ("U8", "i1")]
)
def test_assignment_converts_a_device_array(target, source):
    values = np.array([0, 1.0004883, -3.7, 100.5]).astype(source)
    device = cuda.device_array((2, 4), target)
    device[:] = cuda.to_device(values)[::-1]
    assert_array_equal(device.copy_to_host(), [values[::-1].astype(target)] * 2)


@pytest.mark.parametrize("target, source", [np.s_[1:, :-1], np.s_[:-7, 7:], np.s_[:, ::-1], np.s_[::2, :50_000]])
def test_assignment_from_an_overlapping_view(target, source):
    host = np.arange(100_000)
    device = cuda.to_device(host)
    host[target] = host[source].copy()
    device[target] = device[source]
    assert_array_equal(device.copy_to_host(), host)


@pytest.mark.parametrize(
    "dtype, value", [("?", True), ("f4", 1.5), ("c16", 1 - 2j), ("M8[s]", "2020-01-02"), ("U3", "abc")]
)
def test_fill_writes_only_the_view(dtype, value):
    device = cuda.to_device(np.zeros((3, 4), dtype))
    device[:, ::2].fill(value)
    expected = np.zeros((3, 4), dtype)
    expected[:, ::2] = value
    assert_array_equal(device.copy_to_host(), expected)


def test_to_device_preserves_axis_order_and_broadcasting():
    for host in (
        make_3d_array(),
        make_3d_array(order="F"),
        make_3d_array().transpose(1, 2, 0),
        np.broadcast_to(np.arange(3), (10**9, 3)),
    ):
        assert cuda.to_device(host).strides == host.strides
    broadcast = cuda.to_device(np.broadcast_to(np.arange(3), (4, 3)))
    assert_array_equal(broadcast.copy_to_host(), [[0, 1, 2]] * 4)
    with pytest.raises(ValueError, match="repeats one element along axis 0"):
        broadcast.copy_to_device(np.arange(12).reshape(4, 3))
    for view in make_3d_array()[::2, ::-1], make_3d_array(order="F")[:, ::2], make_3d_array().transpose(2, 0, 1)[1:]:
        assert cuda.device_array_like(view).strides == cuda.to_device(view).strides == np.empty_like(view).strides


def test_reshaping_returns_views():
    host = make_3d_array()
    device = cuda.to_device(host)
    cases = [
        lambda a: a.reshape(-1, 3),
        lambda a: a.reshape((2, 2, 30)),
        lambda a: a[:, :, ::2].reshape(20, 3),
        lambda a: a[::-1].reshape(2, 2, 30),
        lambda a: a[1].ravel(),
        lambda a: a[:1, :, 2:3].squeeze(),
        lambda a: a[:1, :, 2:3].squeeze(-1),
        lambda a: a[::2].view(np.uint8),
        lambda a: a[:, ::2].view(np.int64),
        lambda a: a[..., ::2].view(np.float32),
        lambda a: a[:0].reshape(5, 0, 7),
        lambda a: a[None, None, None, 1:],
    ]
    views = [case(device) for case in cases]
    host += 1000
    device.copy_to_device(host)
    for case, view in zip(cases, views):
        assert_array_equal(view.copy_to_host(), case(host), strict=True)
    fortran = cuda.to_device(make_3d_array(order="F"))
    assert_array_equal(
        fortran.reshape(20, 6, order="A").copy_to_host(), make_3d_array(order="F").reshape(20, 6, order="F")
    )
    with pytest.raises(NotImplementedError, match="requires copying"):
        fortran.reshape(20, 6)


def test_transpose_is_a_copy_in_c_order():
    device = cuda.to_device(make_3d_array())
    for axes in None, (1, 0, 2), (-1, 0, 1):
        result = device[:, ::-1].transpose(axes)
        assert result.is_c_contiguous()
        assert_array_equal(result.copy_to_host(), make_3d_array()[:, ::-1].transpose(axes))
    device[0].T.fill(0)
    assert_array_equal(device.copy_to_host(), make_3d_array())


def test_split_returns_iterable_chunks():
    device = cuda.to_device(np.arange(14))
    assert [list(part) for part in device[::-2].split(3)] == [[13, 11, 9], [7, 5, 3], [1]]


def test_record_field_access_matches_numpy():
    host = np.zeros(3, POINT)
    device = cuda.to_device(host)
    for array in host, device:
        array[0] = (1, np.ones((2, 3)), (2.5, "abc"))
        array[1]["position"][1, ::2] = 4
        array[1]["inner"]["name"] = "é"
        array[2] = array[0]
        array[2][0] = 9
        array["inner"]["mass"][1:] = [7, 8]
    assert_array_equal(device.copy_to_host(), host)
    assert isinstance(device[0], DeviceRecord) and device[0]["inner"]["name"] == "abc"
    assert_array_equal(device["position"].copy_to_host(), host["position"])
    assert cuda.to_device(host[2])["tag"] == 9
    with pytest.raises(KeyError, match="no field 'speed'"):
        device[0]["speed"]


@pytest.mark.parametrize("protocol", [2, 5])
def test_pickling_copies_the_data(protocol):
    for host in make_3d_array()[::-1, 1], make_3d_array(order="F"), np.zeros((0, 2)), np.array(1.5), np.ones(2, POINT):
        device = cuda.to_device(host)
        restored = pickle.loads(pickle.dumps(device, protocol))
        device.fill(np.zeros((), host.dtype))
        assert type(restored) is DeviceNDArray
        assert_array_equal(restored.copy_to_host(), host, strict=True)
    assert pickle.loads(pickle.dumps(cuda.to_device(np.ones(2, POINT))[1], protocol))["tag"] == 1


def test_protocol_5_passes_the_data_out_of_band():
    buffers = []
    data = pickle.dumps(cuda.to_device(np.arange(10_000.0)), 5, buffer_callback=buffers.append)
    assert len(data) < 1000 and [buffer.raw().nbytes for buffer in buffers] == [80_000]
    assert_array_equal(pickle.loads(data, buffers=buffers).copy_to_host(), np.arange(10_000.0))


def test_pickle_of_another_format_is_rejected():
    rebuild, (version, *state) = cuda.device_array(1).__reduce__()
    with pytest.raises(ValueError, match="has format 2"):
        rebuild(version + 1, *state)


def test_copy_shares_memory_and_deepcopy_does_not():
    device = cuda.to_device(np.arange(3))
    shallow, deep = copy.copy(device), copy.deepcopy(device)
    device[0] = 5
    assert (shallow[0], deep[0]) == (5, 0)


def test_subclass_can_wrap_memory_and_add_attributes():
    class Labelled(DeviceNDArray):
        def __init__(self, array, label):
            super().__init__(array.shape, array.strides, array.dtype, gpu_data=array.gpu_data)
            self.label = label

    labelled = Labelled(cuda.to_device(make_3d_array())[::-1], "cube")
    assert labelled.label == "cube"
    assert_array_equal(labelled.copy_to_host(), make_3d_array()[::-1])


@pytest.mark.parametrize(
    "call, error, text",
    [
        (lambda d: d[4], IndexError, "index 4 is out of bounds for axis 0 with size 4"),
        (lambda d: d[0, 0, 0, 0], IndexError, "too many indices"),
        (lambda d: d[..., ...], IndexError, "single ellipsis"),
        (lambda d: d[(None,) * 40], IndexError, "more than 32 dimensions"),
        (lambda d: d[10**30], IndexError, "cannot fit"),
        (lambda d: d[{0, 1}], TypeError, "not by set"),
        (lambda d: d[True], TypeError, "not by bool"),
        (lambda d: d[::0], ValueError, "step cannot be zero"),
        (lambda d: d.setitem(0, [1, 2]), ValueError, "size 2 to array axis 1 with dimension 6"),
        (lambda d: d.reshape(7, -1), ValueError, "cannot infer"),
        (lambda d: d.reshape(-1, -1), ValueError, "one unknown"),
        (lambda d: d.reshape(2**40, 2**40), ValueError, None),
        (lambda d: d.squeeze(0), ValueError, "size not equal to one"),
        (lambda d: d.squeeze(3), ValueError, "invalid axes"),
        (lambda d: d.view(object), TypeError, "Python objects"),
        (lambda d: d[0, 0].split(0), ValueError, "at least one"),
        (lambda d: d.copy_to_host(make_3d_array("f4")), TypeError, "int32 vs. float32"),
        (lambda d: d.copy_to_host(make_3d_array().T), ValueError, r"\(4, 5, 6\) vs. \(6, 5, 4\)"),
        (lambda d: d.copy_to_host(np.broadcast_to(np.int32(0), d.shape)), ValueError, "read-only"),
        (lambda d: d.copy_to_host([]), TypeError, "needs a NumPy array"),
        (lambda d: d.copy_to_host(stream=7), TypeError, "external_stream"),
        (lambda d: d.copy_to_host(steam=0), TypeError, "unexpected keyword argument 'steam'"),
        (lambda d: d.__init__(1, 1, "u1"), TypeError, "twice"),
        (lambda d: DeviceNDArray(121, 4, "i4", gpu_data=d.gpu_data), ValueError, "do not fit"),
        (lambda d: cuda.to_device([None]), TypeError, "Python objects"),
        (lambda d: cuda.device_array(-1), ValueError, None),
        (lambda d: cuda.device_array((2**40, 2**40)), ValueError, None),
        (lambda d: cuda.device_array((1,) * 33), ValueError, "limit is 32"),
        (lambda d: cuda.device_array((2, 2), strides=(8,)), ValueError, "do not match"),
        (lambda d: cuda.device_array(2, order="K"), ValueError, "order must be"),
    ],
)
def test_invalid_argument_error_names_its_cause(call, error, text):
    with pytest.raises(error, match=text):
        call(cuda.to_device(make_3d_array()))


def test_equality_is_elementwise():
    left, right = np.array([[1, 2, np.nan], [4, 5, 6]]), np.array([1, 5, np.nan])
    device = cuda.to_device(left)
    operands = [(cuda.to_device(right), right), (ArrayInterfaceWrapper(cuda.to_device(right)), right), (device, left)]
    for operand, host in operands + [(value, value) for value in (right, right.tolist(), 5, np.float32(2))]:
        assert_array_equal(device == operand, left == host, strict=True)
        assert_array_equal(operand != device, host != left, strict=True)
    assert 5 in device and 3 not in device
    assert_array_equal(cuda.to_device(np.array(["a", "b"])) == "b", [False, True])
    records = cuda.to_device(np.array([(1, 2), (1, 2), (1, 3)], "i4,f8"))
    assert records[0] == records[1] and records[0] != records[2]
    with pytest.raises(ValueError, match="broadcast"):
        assert device == device[:, :2]


def test_arrays_hash_by_identity_and_can_be_found_in_containers():
    first, second = cuda.to_device(np.ones(3)), cuda.to_device(np.ones(3))
    assert {first: 1, second: 2}[second] == 2 and len({first, second, first}) == 2
    assert first in [None, "name", object(), first] and first not in [None, "name"]
    with pytest.raises(ValueError, match="ambiguous"):
        assert first in [second]


def make_records(start):
    dtype = np.dtype([("a", "u1"), ("b", "u1"), ("c", "i2"), ("d", "f4", (2,)), ("e", "i4")], align=True)
    records = np.zeros(6, dtype)
    for offset, name in enumerate(dtype.names):
        records[name].T[...] = np.arange(6) * 10 + offset + start
    return records


@pytest.mark.parametrize("names", [["a"], ["a", "c"], ["b", "e"], ["a", "c", "d", "e"]], ids="".join)
def test_copy_into_a_field_subset_view_preserves_other_fields(names):
    source, expected = make_records(100)[names], make_records(0)
    for name in names:
        expected[name] = source[name]
    for host in make_records(0), cuda.pinned_array_like(expected):
        host[...] = make_records(0)
        cuda.to_device(source).copy_to_host(host[names])
        assert_array_equal(host, expected)
    for value in source, cuda.to_device(source):
        copied, assigned = cuda.to_device(make_records(0)), cuda.to_device(make_records(0))
        copied.view(source.dtype).copy_to_device(value)
        assigned.view(source.dtype)[:] = value
        assert_array_equal(copied.copy_to_host(), expected)
        assert_array_equal(assigned.copy_to_host(), expected)

    view = assigned.view(source.dtype)
    view[1:4] = view[:3]
    view[4:] = source[:1]
    view[:1].fill(source[5])
    for name in names:
        expected[name] = source[name][[5, 0, 1, 2, 0, 0]]
    assert_array_equal(assigned.copy_to_host(), expected)
