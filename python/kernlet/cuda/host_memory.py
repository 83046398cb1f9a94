"""Host arrays that a device can access: pinned, mapped and managed."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from kernlet import _core
from kernlet.cuda.cudadrv.devicearray import DeviceNDArray, ManagedNDArray, MappedNDArray
from kernlet.cuda.cudadrv.memory import host_memory_extents, host_pointer

if TYPE_CHECKING:
    from numpy.typing import DTypeLike, NDArray

    from kernlet._core import Dims, StreamLike

_Shared = TypeVar("_Shared", MappedNDArray, ManagedNDArray)


def _make_host_view(array: DeviceNDArray, array_class: type[_Shared], stream: StreamLike) -> _Shared:
    view = _core.host_view(array, array_class)
    view.stream = array.bind(stream).stream
    return view


def pinned_array(
    shape: Dims, dtype: DTypeLike = np.float64, strides: Dims | None = None, order: str = "C"
) -> NDArray[Any]:
    """An uninitialised NumPy array in pinned memory. Copies of it are the fastest, and on a stream do not block."""
    return _core.host_view(_core.allocate_array(_core.PINNED_MEMORY, shape, dtype, strides, order), np.ndarray)


def pinned_array_like(ary: Any) -> NDArray[Any]:
    """``pinned_array`` with the shape, dtype and order of axes of ``ary``."""
    return _core.host_view(_core.allocate_pinned_like(ary), np.ndarray)


def mapped_array(
    shape: Dims,
    dtype: DTypeLike = np.float64,
    strides: Dims | None = None,
    order: str = "C",
    stream: StreamLike = 0,
    portable: bool = False,
    wc: bool = False,
) -> MappedNDArray:
    """An uninitialised NumPy array that kernels use in place. It is always portable, and never write-combined."""
    return _make_host_view(
        _core.allocate_array(_core.PINNED_MEMORY, shape, dtype, strides, order), MappedNDArray, stream
    )


def mapped_array_like(ary: Any, stream: StreamLike = 0, portable: bool = False, wc: bool = False) -> MappedNDArray:
    """``mapped_array`` with the shape, dtype and order of axes of ``ary``."""
    return _make_host_view(_core.allocate_pinned_like(ary), MappedNDArray, stream)


def managed_array(
    shape: Dims,
    dtype: DTypeLike = np.float64,
    strides: Dims | None = None,
    order: str = "C",
    stream: StreamLike = 0,
    attach_global: bool = True,
) -> ManagedNDArray:
    """An uninitialised NumPy array in managed memory. Without ``attach_global`` it starts attached to the host."""
    memory_kind = _core.MANAGED_MEMORY if attach_global else _core.MANAGED_HOST_MEMORY
    return _make_host_view(_core.allocate_array(memory_kind, shape, dtype, strides, order), ManagedNDArray, stream)


def _pin_array(array: Any, stack: ExitStack) -> DeviceNDArray | None:
    """Pins the memory of `array` until `stack` unwinds. Returns a byte view that starts at its first element."""
    begin, end = host_memory_extents(array)
    if begin == end:
        return None
    memory = _core.wrap_memory(_core.current_device(), begin, end - begin, array, True)
    stack.callback(_core.close_memory, memory)
    return memory[host_pointer(array) - begin :]  # type: ignore[no-any-return]


@contextmanager
def pinned(*arylist: Any) -> Iterator[None]:
    """Pins the memory of host arrays within a ``with`` block, whose exit waits for the copies that use them."""
    with ExitStack() as stack:
        for array in arylist:
            _pin_array(array, stack)
        yield


@contextmanager
def mapped(*arylist: NDArray[Any], stream: StreamLike = 0) -> Iterator[DeviceNDArray | list[DeviceNDArray]]:
    """Pins host arrays within a ``with`` block, and yields a device array over each: one, or a list of several."""
    with ExitStack() as stack:
        views = [DeviceNDArray(ary.shape, ary.strides, ary.dtype, stream, _pin_array(ary, stack)) for ary in arylist]
        yield views[0] if len(views) == 1 else views
