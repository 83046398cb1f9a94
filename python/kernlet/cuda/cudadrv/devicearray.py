"""Device, mapped and managed arrays: the parts that are off the hot path. The rest is in the extension."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

import numpy as np

from kernlet import _core, types
from kernlet._core import DeviceNDArray as DeviceNDArray
from kernlet._core import DeviceNDArrayBase as DeviceNDArrayBase
from kernlet._core import DeviceRecord as DeviceRecord
from kernlet.cuda.cudadrv.context import MemoryPointer
from kernlet.cuda.cudadrv.ipc import IpcArrayHandle as IpcArrayHandle

if TYPE_CHECKING:
    from kernlet._core import StreamLike

_PICKLE_VERSION = 1


def _make_device_property(name: str) -> property:
    def get_attribute(self: _SharedNDArray) -> Any:
        array = _core.device_view(self)
        if array is None and self.size:
            raise AttributeError(f"this array has no {name}: it is a copy in ordinary host memory")
        return getattr((_core.to_device(np.asarray(self)) if array is None else array).bind(self.stream), name)

    return property(get_attribute, doc=getattr(DeviceNDArray, name).__doc__)


class _SharedNDArray(np.ndarray[Any, Any], DeviceNDArrayBase):
    """A NumPy array that kernels use in place. Wait for them before the host reads or writes it."""

    stream: StreamLike = 0

    def __array_finalize__(self, obj: object) -> None:
        if isinstance(obj, _SharedNDArray):
            self.stream = obj.stream

    __cuda_array_interface__ = _make_device_property("__cuda_array_interface__")
    _numba_type_ = _make_device_property("_numba_type_")
    alloc_size = _make_device_property("alloc_size")
    as_cuda_arg = _make_device_property("as_cuda_arg")
    copy_to_device = _make_device_property("copy_to_device")
    copy_to_host = _make_device_property("copy_to_host")
    device_ctypes_pointer = _make_device_property("device_ctypes_pointer")
    gpu_data = _make_device_property("gpu_data")
    split = _make_device_property("split")

    def bind(self, stream: StreamLike = 0) -> _SharedNDArray:
        """A view whose copies use ``stream`` by default."""
        view = self.view()
        view.stream = stream
        return view


class MappedNDArray(_SharedNDArray):
    """A NumPy array in pinned host memory, which kernels use in place, across the bus."""


class ManagedNDArray(_SharedNDArray):
    """A NumPy array in managed memory, which migrates between the host and the device on demand."""


def is_cuda_ndarray(obj: object) -> bool:
    """Whether the object has a device array's shape, strides, dtype and size."""
    return bool(getattr(obj, "__cuda_ndarray__", False))


def require_cuda_ndarray(obj: object) -> None:
    """Raises unless ``is_cuda_ndarray``."""
    if not is_cuda_ndarray(obj):
        raise ValueError(f"a device array is required, not {type(obj).__name__}")


def verify_cuda_ndarray_interface(obj: object) -> None:
    """Raises unless the object is a device array whose shape, strides, dtype and size have the right types."""
    require_cuda_ndarray(obj)
    for name, kind in {"shape": tuple, "strides": tuple, "dtype": np.dtype, "size": int}.items():
        if not isinstance(getattr(obj, name), kind):
            raise AttributeError(f"{name} must be of type {kind}")


def from_array_like(ary: Any, stream: StreamLike = 0, gpu_data: MemoryPointer | None = None) -> DeviceNDArray:
    """A device array with the shape, strides and dtype of ``ary``, over ``gpu_data`` or uninitialised."""
    return DeviceNDArray(ary.shape, ary.strides, ary.dtype, stream, gpu_data)


def from_record_like(rec: Any, stream: StreamLike = 0, gpu_data: MemoryPointer | None = None) -> DeviceRecord:
    """A device record with the dtype of ``rec``, over ``gpu_data`` or uninitialised."""
    return DeviceRecord(rec.dtype, stream, gpu_data)


def auto_device(
    obj: object, stream: StreamLike = 0, copy: bool = True, user_explicit: bool = False
) -> tuple[DeviceNDArray, bool]:
    """``to_device``, and whether that made a new array."""
    return _core.to_device(obj, stream, copy), _core.device_view(obj) is None


def array_core(ary: Any) -> Any:
    """A view without the axes that broadcasting repeats."""
    if ary.ndim == 0 or ary.size == 0:
        return ary
    return ary[(*(slice(None) if stride else 0 for stride in ary.strides), ...)]


def is_contiguous(ary: Any) -> bool:
    """Whether an array is in C order without gaps, apart from the axes that broadcasting repeats."""
    return bool(array_core(ary).flags["C_CONTIGUOUS"])


# ---- Called by the extension ----


def get_numba_type(array: _core.DeviceData) -> Any:
    """An array's ``_numba_type_``."""
    return types.typeof(array)


def reduce_array(array: _core.DeviceData) -> tuple[Any, ...]:
    """Pickles by way of a NumPy array, which under protocol 5 passes its data as a buffer, without a further copy."""
    return _rebuild_array, (_PICKLE_VERSION, array.copy_to_host(), isinstance(array, DeviceRecord))


def _rebuild_array(version: int, host: np.ndarray[Any, Any], is_record: bool) -> _core.DeviceData:
    if version != _PICKLE_VERSION:
        raise ValueError(f"this device array has format {version}, and this Kernlet reads format {_PICKLE_VERSION}")
    return _core.to_device(host[()] if is_record else host)


def parse_record_dtype(typestr_dtype: np.dtype[Any], descr: Any) -> np.dtype[Any]:
    """The dtype for an array interface's ``descr``. `typestr_dtype` is the dtype of its ``typestr``."""
    if not isinstance(descr, list) or not all(isinstance(field, list | tuple) and len(field) > 1 for field in descr):
        raise TypeError(f"an array interface's descr is a list of (name, type), not {descr!r}")
    if not any(field[0] for field in descr):
        return typestr_dtype
    dtype: np.dtype[Any] = np.lib.format.descr_to_dtype(descr)
    if dtype.itemsize != typestr_dtype.itemsize:
        raise ValueError(
            f"the interface's descr has {dtype.itemsize} bytes, and its typestr has {typestr_dtype.itemsize}"
        )
    return dtype


def get_ml_dtype(name: str) -> np.dtype[Any]:
    """The dtype `name` of ml_dtypes, or opaque bytes if that is not installed."""
    try:
        import ml_dtypes
    except ImportError:
        # The field's name keeps the two 8-bit floats unequal.
        return np.dtype("V2", metadata={"name": name}) if name == "bfloat16" else np.dtype([(name, "V1")])
    dtype: np.dtype[Any] = np.dtype(getattr(ml_dtypes, name))
    return dtype


def get_recordable_torch_stream(ordinal: int) -> Any:
    """torch's current stream on a device, or None if ``Tensor.record_stream`` with it might not protect a tensor."""
    torch = sys.modules["torch"]
    stream = torch.cuda.current_stream(ordinal)
    # An external stream's id is its handle. It may be destroyed before the allocator records an event on it.
    is_external = stream.cuda_stream != 0 and stream.stream_id == stream.cuda_stream
    return stream if torch.cuda.get_allocator_backend() == "native" and not is_external else None
