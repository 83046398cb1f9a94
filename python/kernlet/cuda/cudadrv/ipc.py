"""Handles that open one process's device memory in another."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from kernlet import _core
from kernlet._core import DeviceNDArray
from kernlet.cuda.cudadrv.context import Context, Device, MemoryPointer, get_device
from kernlet.cuda.cudadrv.devices import get_context
from kernlet.cuda.cudadrv.memory import device_to_device

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

_PICKLE_VERSION = 1


class RawHandle(bytes):
    """The 64 bytes of a CUipcMemHandle, which name a whole allocation."""

    @property
    def reserved(self) -> bytes:
        """The bytes, under the name of the C structure's field."""
        return bytes(self)


class IpcHandle:
    """``size`` bytes at ``offset`` in an allocation of some process. It can be pickled.

    A handle from ``get_ipc_handle`` keeps the memory alive in the exporter, and fails to open once the memory is freed.
    One that is constructed from a raw ``handle`` has only CUDA's contract: the exporter must outlive the use.
    """

    def __init__(
        self, base: object, handle: Any, size: int, source_info: dict[str, Any] | None = None, offset: int = 0
    ) -> None:
        self.base = base
        self.handle = _to_raw_handle(handle)
        self.size = size
        self.source_info = source_info
        self.offset = offset
        self._runtime_handle: bytes | None = None  # The kl_ipc_handle, or None if only the raw handle is known.
        self._opened: MemoryPointer | None = None
        self._is_copy = False

    def __reduce__(self) -> tuple[Any, ...]:
        state = (bytes(self.handle), self.size, self.source_info, self.offset, self._runtime_handle)
        return _rebuild_handle, (_PICKLE_VERSION, *state)

    def _get_source_device(self) -> Device:
        if self.source_info is None:
            raise RuntimeError("IPC handle doesn't have source info")
        return Device.from_identity(self.source_info)

    def _map_memory(self, ordinal: int) -> MemoryPointer:
        if self._opened is not None:
            raise ValueError("IpcHandle is already opened")
        if self.base is not None:
            raise ValueError("opening IpcHandle from original process")
        if self.size == 0:
            return get_device(ordinal).primary_context.memalloc(0)
        if self._runtime_handle is not None:
            return MemoryPointer._from_array(_core.ipc_open(ordinal, self._runtime_handle))
        return MemoryPointer._from_array(_core.ipc_open_raw(ordinal, bytes(self.handle), self.offset, self.size))

    def can_access_peer(self, context: Context) -> bool:
        """Whether ``open_direct`` will work in that context."""
        source = self._get_source_device()
        return source == context.device or context.can_access_peer(source.id)

    def open_direct(self, context: Context) -> MemoryPointer:
        """The exporter's own memory."""
        self._opened, self._is_copy = self._map_memory(context.device.id), False
        return self._opened

    def open_staged(self, context: Context) -> MemoryPointer:
        """A copy of the memory, which works between any two devices. The exporter sees no writes to it."""
        source = self._map_memory(self._get_source_device().id)
        try:
            copy = context.memalloc(self.size)
            device_to_device(copy, source, self.size)
        finally:
            if self.size:
                _core.close_memory(source)
        self._opened, self._is_copy = copy, True
        return copy

    def open(self, context: Context) -> MemoryPointer:
        """``open_direct`` where that can work. Otherwise ``open_staged``, but read-only, so that no write is lost."""
        if self.source_info is None or self.can_access_peer(context):
            return self.open_direct(context)
        return MemoryPointer._from_array(_core.byte_range(self.open_staged(context)._bytes, 0, self.size, True))

    def open_array(self, context: Context, shape: Any, dtype: DTypeLike, strides: Any = None) -> DeviceNDArray:
        """``open``, as an array; in C order unless ``strides`` are given."""
        return self._open_as_array(context, shape, strides, dtype, 0)

    def _open_as_array(
        self, context: Context, shape: Any, strides: Any, dtype: DTypeLike, first_offset: int
    ) -> DeviceNDArray:
        memory = self.open(context)
        try:
            return DeviceNDArray(shape, strides, dtype, gpu_data=memory.view(first_offset))
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        """Waits for the work on the memory, and releases it. Using it afterwards is an error."""
        if self._opened is None:
            raise ValueError("IpcHandle not opened")
        memory, self._opened = self._opened, None
        if self.size and not self._is_copy:
            _core.close_memory(memory)


def _to_raw_handle(handle: Any) -> RawHandle:
    handle = getattr(handle, "reserved", handle)
    if isinstance(handle, list | tuple):  # Its items are C chars, which may be negative.
        handle = bytes(value & 0xFF for value in handle)
    return RawHandle(memoryview(handle))


def _rebuild_handle(version: int, *state: Any) -> IpcHandle:
    if version != _PICKLE_VERSION:
        raise ValueError(f"this IPC handle has format {version}, and this Kernlet reads format {_PICKLE_VERSION}")
    handle = IpcHandle(None, *state[:-1])
    handle._runtime_handle = state[-1]
    return handle


def export_memory(memory: MemoryPointer) -> IpcHandle:
    runtime_handle, raw, offset = _core.ipc_export(memory._bytes) if memory.size else (None, bytes(64), 0)
    handle = IpcHandle(memory, raw, memory.size, memory.context.device.get_device_identity(), offset)
    handle._runtime_handle = runtime_handle
    return handle


class IpcArrayHandle:
    """An array of some process. It can be pickled, and ``with handle as array:`` opens it in another."""

    def __init__(self, ipc_handle: IpcHandle, array_desc: dict[str, Any]) -> None:
        self._ipc_handle = ipc_handle
        self._array_desc = array_desc

    def open(self) -> DeviceNDArray:
        """The array, on the current device, until ``close``."""
        shape, strides, dtype = (self._array_desc[key] for key in ("shape", "strides", "dtype"))
        return self._ipc_handle._open_as_array(get_context(), shape, strides, dtype, self._array_desc.get("first", 0))

    def close(self) -> None:
        """Waits for the work on the array, and releases it."""
        self._ipc_handle.close()

    def __enter__(self) -> DeviceNDArray:
        return self.open()

    def __exit__(self, *exception: object) -> None:
        self.close()


def share_array(array: _core.DeviceData) -> IpcArrayHandle:
    """``DeviceNDArray.get_ipc_handle``."""
    low, high = _core.array_extent(array)
    memory = MemoryPointer._from_array(_core.byte_range(array, low, high - low))
    plugin = memory.context._get_plugin() if memory.size else None
    handle = plugin.get_ipc_handle(memory) if plugin else export_memory(memory)
    return IpcArrayHandle(handle, {"shape": array.shape, "strides": array.strides, "dtype": array.dtype, "first": -low})


@contextmanager
def open_ipc_array(
    handle: Any, shape: Any, dtype: DTypeLike, strides: Any = None, offset: int = 0
) -> Iterator[DeviceNDArray]:
    """Within a ``with`` block, opens a raw 64-byte CUDA IPC handle as an array ``offset`` bytes into the allocation."""
    low, high = _core.layout_extent(shape, strides, np.dtype(dtype))
    opened = IpcHandle(None, handle, high - low, offset=offset + low)
    array = opened._open_as_array(get_context(), shape, strides, dtype, -low)
    try:
        yield array
    finally:
        opened.close()
