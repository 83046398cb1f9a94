"""Functions that copy, fill and measure untyped memory."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from kernlet import _core
from kernlet.cuda.cudadrv.context import MemoryPointer

if TYPE_CHECKING:
    import ctypes

    from kernlet._core import StreamLike


def get_gpu_data(array: _core.DeviceData) -> MemoryPointer:
    """An array's ``gpu_data``."""
    return MemoryPointer._from_array(_core.byte_range(array, 0, _core.array_extent(array)[1]))


def is_device_memory(obj: object) -> bool:
    """Whether kernels can use the object's data in place."""
    return bool(getattr(obj, "__cuda_memory__", False))


def require_device_memory(obj: object) -> None:
    """Raises unless ``is_device_memory``."""
    if not is_device_memory(obj):
        raise TypeError(f"Not a CUDA memory object: {type(obj).__name__}")


def _get_memory_pointer(obj: Any) -> MemoryPointer:
    require_device_memory(obj)
    memory: MemoryPointer = obj if isinstance(obj, MemoryPointer) else obj.gpu_data
    return memory


def _get_device_bytes(obj: object, size: int) -> _core.DeviceNDArray:
    return _core.byte_range(_get_memory_pointer(obj)._bytes, 0, size)


def _to_host_array(obj: Any) -> np.ndarray[Any, Any]:
    if isinstance(obj, np.ndarray | np.void):
        return np.asarray(obj)
    view = memoryview(obj)
    return np.frombuffer(view, np.uint8) if view.c_contiguous else np.asarray(view)


def _get_host_bytes(obj: object, size: int) -> np.ndarray[Any, Any]:
    array = _to_host_array(obj)
    if not array.flags.forc or not 0 <= size <= array.nbytes:
        raise ValueError(f"the host memory does not have {size} contiguous bytes")
    return array.ravel("K").view(np.uint8)[:size]


def device_ctypes_pointer(obj: object) -> ctypes.c_size_t:
    """The address of device memory or of a device array, for ctypes. None is the null address."""
    import ctypes

    return ctypes.c_size_t(device_pointer(obj))


def device_pointer(obj: object) -> int:
    """The address of device memory or of a device array. None is the null address."""
    return 0 if obj is None else int(_get_memory_pointer(obj).handle)


def device_memory_size(devmem: object) -> int:
    """The number of bytes of device memory, or that a device array spans."""
    return _get_memory_pointer(devmem).size


def device_extents(devmem: object) -> tuple[int, int]:
    """The addresses where the driver's allocation that contains device memory or a device array begins and ends."""
    return _core.allocation_extent(_get_memory_pointer(devmem))


def memory_size_from_info(shape: Any, strides: Any, itemsize: int) -> int:
    """The number of bytes that an array with this layout spans."""
    low, high = _core.layout_extent(shape, strides, np.dtype((np.void, itemsize)))
    return high - low


def host_pointer(obj: object, readonly: bool = False) -> int:
    """The address of a host array or buffer."""
    return obj if isinstance(obj, int) else int(_to_host_array(obj).__array_interface__["data"][0])


def host_memory_extents(obj: object) -> tuple[int, int]:
    """The addresses where the bytes of a host array or buffer begin and end."""
    low, high = _core.array_extent(_to_host_array(obj))
    return host_pointer(obj) + low, host_pointer(obj) + high


def host_memory_size(obj: object) -> int:
    """The number of bytes that a host array or buffer spans."""
    begin, end = host_memory_extents(obj)
    return end - begin


def host_to_device(dst: object, src: object, size: int, stream: StreamLike = 0) -> None:
    """Copies ``size`` bytes from a host array or buffer."""
    _get_device_bytes(dst, size).copy_to_device(_get_host_bytes(src, size), stream)


def device_to_host(dst: object, src: object, size: int, stream: StreamLike = 0) -> None:
    """Copies ``size`` bytes into a host array or buffer."""
    _get_device_bytes(src, size).copy_to_host(_get_host_bytes(dst, size), stream)


def device_to_device(dst: object, src: object, size: int, stream: StreamLike = 0) -> None:
    """Copies ``size`` bytes of device memory."""
    _get_device_bytes(dst, size).copy_to_device(_get_device_bytes(src, size), stream)


def device_memset(dst: object, val: int, size: int, stream: StreamLike = 0) -> None:
    """Sets ``size`` bytes of device memory to the low byte of ``val``."""
    _get_device_bytes(dst, size).fill(val & 0xFF, stream)
