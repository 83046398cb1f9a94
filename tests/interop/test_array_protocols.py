"""The CUDA Array Interface and DLPack, against mocks of other libraries' arrays."""

import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from kernlet import config, cuda, errors
from support.foreign_arrays import DLPACK_IS_COPIED, ExchangeTensor, get_dlpack_flags
from support.runtime import ArrayInterfaceWrapper, block_stream, delay_stream, wait_until


class DLPackWrapper:
    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **request):
        return self.array.__dlpack__(**request)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


class LegacyDLPackWrapper(DLPackWrapper):
    def __dlpack__(self, stream=None):
        return self.array.__dlpack__(stream=stream)


@cuda.jit
def copy(target, source):
    for i in range(target.size):
        target[i] = source[i]


def test_exported_interface_describes_the_array():
    stream = cuda.stream()
    array = cuda.to_device(np.zeros((4, 6), np.float32), stream)
    address = array.device_ctypes_pointer.value
    expected = {"shape": (4, 6), "strides": None, "typestr": "<f4", "data": (address, False), "stream": int(stream)}
    assert array.__cuda_array_interface__ == expected | {"version": 3}
    stream.synchronize()
    view = array[::-1, 1].bind().__cuda_array_interface__
    assert (view["strides"], view["data"][0] - address, view["stream"]) == ((-24,), 76, None)
    assert array[:0].__cuda_array_interface__["data"][0] == 0
    assert array.bind(cuda.default_stream()).__cuda_array_interface__["stream"] == 1
    assert cuda.to_device(np.broadcast_to(1, 5)).__cuda_array_interface__["strides"] == (0,)


@pytest.mark.parametrize("version", range(4))
def test_every_interface_version_is_imported(version):
    host = np.zeros(6, np.dtype([("a", "u1"), ("b", "f8")], align=True))
    host["b"] = range(6)
    device = cuda.to_device(host)
    for view, expected in (device[::-2], host[::-2]), (device["b"], host["b"]), (device[:0], host[:0]):
        assert_array_equal(cuda.as_cuda_array(ArrayInterfaceWrapper(view, version=version)).copy_to_host(), expected)


@pytest.mark.parametrize(
    "overrides",
    [
        {"version": 4},
        {"version": None},
        {"shape": None},
        {"shape": (-1,)},
        {"shape": (1.5,)},
        {"shape": (2**62, 2**62)},
        {"shape": (1,) * 33},
        {"strides": (8, 8)},
        {"strides": (2**62,)},
        {"typestr": "nonsense"},
        {"typestr": "|O"},
        {"typestr": "|V8", "descr": [("a", "<f4")]},
        {"data": 5},
        {"data": (0, False)},
        {"data": (-8, False)},
        {"data": ("here", False)},
        {"stream": -1},
        {"stream": "default"},
    ],
    ids=str,
)
def test_malformed_interface_raises(overrides):
    foreign = ArrayInterfaceWrapper(cuda.device_array(4), **overrides)
    with pytest.raises((TypeError, ValueError)):
        cuda.as_cuda_array(foreign)
    with pytest.raises((TypeError, ValueError)):
        copy[1, 1](cuda.device_array(4), foreign)


def test_launch_waits_for_the_producer_stream_unless_it_is_the_same_stream(monkeypatch):
    producer, consumer = cuda.stream(), cuda.stream()
    source, target = cuda.to_device(np.zeros(4), producer), cuda.to_device(np.zeros(4), consumer)
    foreign = ArrayInterfaceWrapper(source)
    delay_stream(producer)
    source.fill(1)
    copy[1, 1, consumer](target, foreign)
    assert (target.copy_to_host() == 1).all()
    with block_stream(producer):
        copy[1, 1, producer](target, foreign)
        assert cuda.as_cuda_array(foreign, sync=False).stream.handle == producer.handle
        monkeypatch.setattr(config, "CUDA_ARRAY_INTERFACE_SYNC", 0)
        cuda.as_cuda_array(foreign)
        assert not producer.query()


def test_read_only_array_is_never_written():
    array = cuda.to_device(np.arange(4.0))
    foreign = ArrayInterfaceWrapper(array, data=(array.device_ctypes_pointer.value, True))
    view = cuda.as_cuda_array(foreign)[::-1]
    target = cuda.device_array(4)
    copy[1, 1](target, view)
    assert_array_equal(target.copy_to_host(), [3, 2, 1, 0])
    for argument in foreign, view, DLPackWrapper(view), cuda.from_dlpack(view):
        with pytest.raises(errors.TypingError, match="readonly array `target`"):
            copy[1, 1](argument, target)
    for write in lambda: view.fill(0), lambda: view.copy_to_device(target):
        with pytest.raises(ValueError, match="read-only"):
            write()
    assert view.__cuda_array_interface__["data"][1]
    with pytest.raises(BufferError, match="read-only"):
        view.__dlpack__()


def test_views_and_queued_work_keep_a_foreign_array_alive():
    stream, target = cuda.stream(), cuda.device_array(4)
    foreign = ArrayInterfaceWrapper(cuda.to_device(np.arange(4.0)))
    copy[1, 1](target, foreign)
    cuda.synchronize()
    reference, view = weakref.ref(foreign), cuda.as_cuda_array(foreign)[1:]
    with block_stream(stream):
        copy[1, 1, stream](target, foreign)
        del foreign
        assert reference()
        del view
        assert reference()
    assert wait_until(lambda: reference() is None)


@pytest.mark.parametrize("wrap", [DLPackWrapper, LegacyDLPackWrapper])
def test_dlpack_shares_memory_for_every_dtype(wrap):
    for dtype in "?", "i1", "i2", "i4", "q", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16":
        host = np.arange(12).astype(dtype).reshape(3, 4)
        device = cuda.to_device(host)
        shared = cuda.from_dlpack(wrap(device[::-1, 1::2]))
        assert_array_equal(shared.copy_to_host(), host[::-1, 1::2], strict=True)
        shared[0, 0] = 0
        assert device[2, 1] == 0
    target = cuda.to_device(np.zeros(4))
    copy[1, 1](wrap(target[::2]), wrap(cuda.to_device([1.0, 2.0])))
    assert_array_equal(target.copy_to_host(), [1, 0, 2, 0])


def test_dlpack_supports_bfloat16():
    bfloat16 = pytest.importorskip("ml_dtypes").bfloat16
    shared = cuda.from_dlpack(cuda.to_device(np.array([1.5, -2], bfloat16)))
    assert shared.dtype == bfloat16 and shared.copy_to_host().tolist() == [1.5, -2]


def test_dlpack_orders_the_consumer_after_the_producer():
    producer, consumer = cuda.stream(), cuda.stream()
    for bound_stream in producer, 0:
        source = cuda.to_device(np.zeros(4), bound_stream)
        delay_stream(producer)
        source.fill(1, producer)
        assert (cuda.from_dlpack(source, consumer).copy_to_host() == 1).all()


def test_dlpack_copies_to_the_host_and_rejects_unsupported_arrays():
    device = cuda.to_device(np.arange(4))
    assert_array_equal(np.from_dlpack(device[::-1], device="cpu"), [3, 2, 1, 0])
    np.from_dlpack(device, device="cpu", copy=True)[0] = 9
    assert device[0] == 0
    packed = cuda.device_array(3, [("a", "u1"), ("b", "f4")])
    for unsupported in packed, packed["b"], cuda.device_array(3, ">f4"), cuda.device_array(3, "M8[s]"):
        with pytest.raises(BufferError):
            unsupported.__dlpack__()
    with pytest.raises(BufferError, match="DLPack device"):
        device.__dlpack__(dl_device=(2, 7))
    with pytest.raises(BufferError, match="not an unused DLPack capsule"):
        cuda.from_dlpack(type("Broken", (), {"__dlpack__": lambda self, **_: 5})())
    with pytest.raises(TypeError, match="list has no __dlpack__"):
        cuda.from_dlpack([1])


def test_host_tensor_is_staged_like_a_numpy_array():
    target = np.zeros(3)
    copy[1, 1](DLPackWrapper(target), DLPackWrapper(np.arange(6.0)[::2]))
    assert_array_equal(target, [0, 2, 4])


def test_dlpack_copied_flag_is_set_only_for_a_copy():
    array = cuda.to_device(np.arange(4.0))
    host_device = (1, 0)
    is_on_host = array.__dlpack_device__() == host_device
    for request, is_copied in [
        ({}, False),
        ({"copy": False}, False),
        ({"copy": True}, True),
        ({"copy": True, "dl_device": host_device}, True),
        ({"dl_device": host_device}, not is_on_host),
    ]:
        flags = get_dlpack_flags(array.__dlpack__(max_version=(1, 0), **request))
        assert bool(flags & DLPACK_IS_COPIED) == is_copied, request


def test_write_to_a_dlpack_copy_is_rejected():
    class CopyingWrapper(DLPackWrapper):
        def __dlpack__(self, **request):
            return self.array.__dlpack__(**request, copy=True)

    array = cuda.to_device(np.arange(4.0))
    with pytest.raises(errors.TypingError, match="readonly"):
        copy[1, 1](CopyingWrapper(array), array)


def test_dlpack_c_exchange_api_is_used_instead_of_the_method():
    target = cuda.device_array(4)
    copy[1, 1](target, ExchangeTensor(cuda.to_device(np.arange(4.0))))
    assert_array_equal(target.copy_to_host(), np.arange(4.0))


def test_layout_change_of_a_captured_array_raises():
    captured = ArrayInterfaceWrapper(cuda.to_device(np.arange(4.0)))

    @cuda.jit("void(float64[:])")
    def store_last(out):
        out[0] = captured[-1]

    vars(captured).update(vars(ArrayInterfaceWrapper(cuda.to_device(np.arange(2.0)))))  # Like torch's resize_.
    out = np.zeros(1)
    with pytest.raises(TypeError, match="call recompile"):
        store_last[1, 1](out)
    store_last.recompile()
    store_last[1, 1](out)
    assert out[0] == 1
