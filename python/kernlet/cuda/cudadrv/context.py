"""Devices, contexts and untyped memory. They share a module because Numba's interface makes them refer to each other.

Each device has one context, the primary context, which other libraries share.
"""

from __future__ import annotations

import functools
import sys
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from kernlet import _core

if TYPE_CHECKING:
    import ctypes

    from kernlet._core import StreamLike


class Device(_core.Selector):
    """A GPU, or a CPU device. Upper-case attributes, such as ``WARP_SIZE``, are the driver's.

    ``with device:`` makes it the thread's current device within the block.
    """

    def __init__(self, devnum: int) -> None:
        self.id = devnum
        self.kind, self.name, uuid, self.compute_capability, self._driver_version = _core.device_info(devnum)
        digits = uuid.hex()
        self.uuid = "-".join(["GPU", digits[:8], digits[8:12], digits[12:16], digits[16:20], digits[20:]])
        self.supports_float16 = self.compute_capability >= (5, 3)
        self.supports_bfloat16 = self.compute_capability >= (8, 0)
        self.supports_fp8 = self.compute_capability >= (8, 9)
        self.primary_context = Context(self)

    def __getattr__(self, name: str) -> int:
        from kernlet.cuda.cudadrv.attributes import ATTRIBUTE_IDS

        if name not in ATTRIBUTE_IDS:
            raise AttributeError(f"a device has no attribute {name!r}")
        value = self.__dict__[name] = _core.device_attribute(self.id, ATTRIBUTE_IDS[name])
        return value

    def __repr__(self) -> str:
        return f"<CUDA device {self.id} {self.name!r}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Device) and other.id == self.id

    def __hash__(self) -> int:
        return self.id

    @property
    def _device(self) -> Device:
        """Itself. An item of Numba's ``gpus`` is a wrapper, which programs unwrap by this name."""
        return self

    def get_device_identity(self) -> dict[str, Any]:
        """An identifier of this device that is valid in every process on the machine."""
        return {"uuid": self.uuid}

    @classmethod
    def from_identity(cls, identity: dict[str, Any]) -> Device:
        """The device that ``get_device_identity`` named, in this process or another."""
        for ordinal in range(_core.device_count()):
            if get_device(ordinal).get_device_identity() == identity:
                return get_device(ordinal)
        raise RuntimeError(f"No device of {identity} is found. It may not be visible in this process.")

    def get_primary_context(self) -> Context:
        """The device's context."""
        return self.primary_context

    def reset(self) -> None:
        """Frees all of Kernlet's memory on the device, and invalidates existing arrays, streams and events."""
        with ExitStack() as steps:  # In reverse order. Each runs even if an earlier one raises.
            if plugin := self.primary_context._plugin:
                steps.callback(plugin.reset)
            steps.callback(_core.reset_device, self.id)
            if module_callbacks := sys.modules.get("kernlet._jit.module_callbacks"):
                module_callbacks.tear_down_modules(self.id)


devices_by_ordinal: dict[int, Device] = {}


@functools.cache
def get_device(ordinal: int) -> Device:
    """The unique Device of `ordinal`. Threads that race get the same object."""
    return devices_by_ordinal.setdefault(ordinal, Device(ordinal))


def reset_all_devices() -> None:
    """Resets every device, even if one reset raises a kernel's pending exception."""
    with ExitStack() as resets:
        for device in [get_device(ordinal) for ordinal in range(_core.device_count())]:
            resets.callback(device.reset)


class MemoryInfo(NamedTuple):
    """A device's memory, in bytes. The pool's idle blocks count as free."""

    free: int
    total: int


class Deallocations:
    """A device's pool of freed memory. Its length is the number of frees since the last flush."""

    def __init__(self, ordinal: int) -> None:
        self._ordinal = ordinal

    def __len__(self) -> int:
        return _core.pool_info(self._ordinal)["free_count"]

    @property
    def _size(self) -> int:
        return _core.pool_info(self._ordinal)["free_size"]

    @property
    def _max_pending_bytes(self) -> int:
        return _core.pool_info(self._ordinal)["idle_limit"]

    def clear(self) -> None:
        """Returns the idle memory to the driver, except within ``disable``."""
        _core.flush_pool(self._ordinal)

    @contextmanager
    def disable(self) -> Iterator[None]:
        """A ``with`` block in which no memory is returned to the driver, unless memory runs out."""
        _core.defer_frees(self._ordinal, True)
        try:
            yield
        finally:
            _core.defer_frees(self._ordinal, False)


# Creates a context's memory manager plug-in, given the keyword `context`.
_plugin_factory: Callable[..., Any] | None = None
_plugin_lock = threading.RLock()


def set_plugin_factory(factory: Callable[..., Any]) -> None:
    global _plugin_factory
    _plugin_factory = factory
    _core.enable_memory_plugins()


def allocate_from_plugin(ordinal: int, size: int) -> tuple[int, object] | None:
    """Called by the extension. Returns an address and the object that owns it, or None if the device has no plug-in."""
    context = get_device(ordinal).primary_context
    if not context._get_plugin():
        return None
    memory = context.memalloc(size)
    if not isinstance(memory, MemoryPointer) or memory.size < size or not memory.handle:
        name = type(context.memory_manager).__name__
        raise TypeError(f"{name}.memalloc({size}) must return a MemoryPointer of at least that size, got {memory!r}")
    return memory.handle, memory


class Context:
    """A device's memory, streams and events."""

    _plugin: Any = None
    _applied_plugin_factory: Callable[..., Any] | None = None

    def __init__(self, device: Any, handle: object = None) -> None:
        self.device: Device = device if isinstance(device, Device) else get_device(int(device))
        self.deallocations = Deallocations(self.device.id)
        self.extras: dict[Any, Any] = {}

    def __repr__(self) -> str:
        return f"<CUDA context of device {self.device.id}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Context) and other.device == self.device

    def __hash__(self) -> int:
        return hash(self.device)

    @property
    def handle(self) -> _core.Handle:
        """The CUcontext."""
        return _core.open_device(self.device.id)

    def _get_plugin(self) -> Any:
        if self._applied_plugin_factory is not _plugin_factory:
            with _plugin_lock, self.device:
                if _plugin_factory and self._applied_plugin_factory is not _plugin_factory:
                    self.memory_manager = _plugin_factory(context=self)
        return self._plugin

    @property
    def memory_manager(self) -> Any:
        """The plug-in that supplies device memory. Without one, it is the context itself."""
        return self._get_plugin() or self

    @memory_manager.setter
    def memory_manager(self, manager: Any) -> None:
        plugin = None if isinstance(manager, Context) else manager
        if plugin:
            plugin.initialize()
            _core.enable_memory_plugins()
        self._plugin, self._applied_plugin_factory = plugin, _plugin_factory

    def push(self) -> None:
        """Makes this the thread's context, until ``pop``."""
        self.device.__enter__()

    def pop(self) -> None:
        """Undoes ``push``."""
        self.device.__exit__()

    def synchronize(self) -> None:
        """Waits for all work on the device."""
        _core.synchronize_device(self.device.id)

    def reset(self) -> None:
        """The same as resetting the device."""
        self.device.reset()

    def get_memory_info(self) -> MemoryInfo:
        """The device's free and total bytes, or the plug-in's."""
        if plugin := self._get_plugin():
            with suppress(NotImplementedError):
                return MemoryInfo(*plugin.get_memory_info())
        return tuple.__new__(MemoryInfo, _core.device_memory(self.device.id))

    def can_access_peer(self, peer_device: int) -> bool:
        """Whether this device can access the memory of the device with ordinal `peer_device`."""
        return _core.can_access_peer(self.device.id, int(peer_device))

    def defer_cleanup(self) -> Any:
        """A ``with`` block in which no memory is returned to the driver."""
        plugin = self._get_plugin()
        return plugin.defer_cleanup() if plugin else self.deallocations.disable()

    def memalloc(self, bytesize: int) -> MemoryPointer:
        """Uninitialised device memory."""
        if bytesize > 0 and (plugin := self._get_plugin()):
            with self.device:
                memory: MemoryPointer = plugin.memalloc(bytesize)
            return memory
        return _core.allocate_bytes(MemoryPointer, self.device.id, _core.DEVICE_MEMORY, bytesize)

    def memallocmanaged(self, bytesize: int, attach_global: bool = True) -> PinnedMemory:
        """Uninitialised managed memory."""
        kind = _core.MANAGED_MEMORY if attach_global else _core.MANAGED_HOST_MEMORY
        return _core.allocate_bytes(PinnedMemory, self.device.id, kind, bytesize)

    def memhostalloc(
        self, bytesize: int, mapped: bool = False, portable: bool = False, wc: bool = False
    ) -> PinnedMemory:
        """Uninitialised pinned memory. It is always mapped and portable."""
        kind = _core.WRITE_COMBINED_MEMORY if wc else _core.PINNED_MEMORY
        return _core.allocate_bytes(PinnedMemory, self.device.id, kind, bytesize)

    def mempin(self, owner: object, pointer: int, size: int, mapped: bool = False) -> PinnedMemory:
        """Pins and maps the host memory of ``owner``, for as long as the result lives."""
        return PinnedMemory._from_array(_core.wrap_memory(self.device.id, pointer, size, owner, True))

    def get_ipc_handle(self, memory: MemoryPointer) -> Any:
        """A picklable ``IpcHandle`` that opens device memory in another process."""
        if plugin := self._get_plugin():
            return plugin.get_ipc_handle(memory)
        handle = memory._bytes.get_ipc_handle()._ipc_handle
        handle.base = memory
        return handle

    def create_stream(self) -> _core.Stream:
        """A new stream."""
        with self.device:
            return _core.stream()

    def create_external_stream(self, ptr: int) -> _core.Stream:
        """A Stream for another library's CUstream."""
        with self.device:
            return _core.external_stream(ptr)

    def create_event(self, timing: bool = True) -> _core.Event:
        """A new event."""
        with self.device:
            return _core.event(timing)

    get_default_stream = staticmethod(_core.default_stream)
    get_legacy_default_stream = staticmethod(_core.legacy_default_stream)
    get_per_thread_default_stream = staticmethod(_core.per_thread_default_stream)


class _BorrowedMemoryOwner:
    """The runtime references this while it uses borrowed memory. It keeps `owner` alive, and then calls `finalizer`."""

    def __init__(self, owner: object, finalizer: Callable[[], object] | None) -> None:
        self.owner = owner
        self.finalizer = weakref.finalize(self, finalizer) if finalizer else None


class MemoryPointer(_core.Memory):
    """A range of memory that kernels can access.

    Constructing one borrows ``size`` bytes at ``pointer``. ``owner`` is kept alive, and ``finalizer`` is deferred,
    until every view has been released and all queued work on the memory is done.
    """

    __cuda_memory__ = True
    _base: MemoryPointer | None = None
    _finalizer: Callable[[], object] | None = None
    _views: weakref.WeakValueDictionary[int, MemoryPointer] | None = None

    def __init__(
        self,
        context: Context | None,
        pointer: Any,
        size: int,
        owner: object = None,
        finalizer: Callable[[], object] | None = None,
    ) -> None:
        borrowed = _BorrowedMemoryOwner(owner, finalizer)
        ordinal = context.device.id if context else _core.current_device()
        self._bytes = _core.wrap_memory(ordinal, int(getattr(pointer, "value", pointer) or 0), size, borrowed, False)
        self._finalizer = borrowed.finalizer

    @classmethod
    def _from_array(cls, memory: _core.DeviceNDArray) -> Self:
        self = cls.__new__(cls)
        self._bytes = memory
        return self

    def __eq__(self, other: object) -> bool:
        return isinstance(other, MemoryPointer) and (other.handle, other.size) == (self.handle, self.size)

    def __hash__(self) -> int:
        return hash(self.handle)

    @property
    def size(self) -> int:
        """The number of bytes."""
        return self._bytes.size

    @property
    def handle(self) -> _core.Handle:
        """The address."""
        return _core.array_address(self)

    device_pointer = handle

    @property
    def device_pointer_value(self) -> int | None:
        """The address, or None if there is no memory."""
        return int(self.handle) or None

    @property
    def device_ctypes_pointer(self) -> ctypes.c_size_t:
        """The address, for ctypes."""
        import ctypes

        return ctypes.c_size_t(self.handle)

    @property
    def context(self) -> Context:
        """The context of the memory's device."""
        return get_device(_core.array_ordinal(self)).get_primary_context()

    @property
    def owner(self) -> MemoryPointer:
        """The memory that this is a view of, or else itself."""
        return self if self._base is None else self._base

    @property
    def refct(self) -> int:
        """One for the owner, and one for each of its views."""
        return 1 + len(self.owner._views or ())

    def view(self, start: int, stop: int | None = None) -> Self:
        """The bytes from ``start`` to ``stop``, or to the end. It keeps the memory alive."""
        view = self._from_array(_core.byte_range(self._bytes, start, (self.size if stop is None else stop) - start))
        view._base = base = self.owner
        if base._views is None:
            base._views = weakref.WeakValueDictionary()
        base._views[id(view)] = view
        return view

    def own(self) -> Self:
        """A view of the whole range."""
        return self.view(0)

    def memset(self, byte: int, count: int | None = None, stream: StreamLike = 0) -> None:
        """Sets the first ``count`` bytes, or all of them."""
        _core.byte_range(self._bytes, 0, self.size if count is None else count).fill(byte & 0xFF, stream)

    def free(self) -> None:
        """Releases the memory. A finalizer runs now; other memory is freed with its last view or array."""
        if self._finalizer:
            self.context.synchronize()
            self._finalizer()
        self._bytes = _core.allocate_array(_core.DEVICE_MEMORY, 0, np.uint8)


class PinnedMemory(MemoryPointer):
    """Memory that both the host and kernels can access. It supports the buffer protocol."""

    @property
    def host_pointer(self) -> int:
        """The address, for the host."""
        return int(np.frombuffer(memoryview(self), np.uint8).__array_interface__["data"][0])


MappedMemory = ManagedMemory = MappedOwnedPointer = ManagedOwnedPointer = PinnedMemory
AutoFreePointer = OwnedPointer = MemoryPointer
