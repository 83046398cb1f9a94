"""Base classes for memory manager plug-ins, such as RMM's, which supply device memory instead of Kernlet's pool."""

from __future__ import annotations

from abc import ABC, abstractmethod
from importlib import import_module
from typing import Any

from kernlet import _core, config
from kernlet.cuda.cudadrv import context, ipc
from kernlet.cuda.cudadrv.context import Context, MemoryInfo, MemoryPointer, PinnedMemory

_INTERFACE_VERSION = 1


class BaseCUDAMemoryManager(ABC):
    """The interface of a plug-in. Each device gets an instance, which is constructed with the keyword `context`."""

    def __init__(self, *args: object, **keywords: Any) -> None:
        if "context" not in keywords:
            raise RuntimeError("a memory manager requires the keyword argument 'context'")
        self.context: Context = keywords["context"]

    @property
    @abstractmethod
    def interface_version(self) -> int:
        """It must be 1."""

    @abstractmethod
    def initialize(self) -> None:
        """Is called before the first allocation."""

    @abstractmethod
    def memalloc(self, size: int) -> MemoryPointer:
        """Allocates `size` bytes of device memory, aligned to 256 bytes. The result's finalizer frees them."""

    @abstractmethod
    def get_ipc_handle(self, memory: MemoryPointer) -> ipc.IpcHandle:
        """A handle that opens `memory` in another process."""

    @abstractmethod
    def get_memory_info(self) -> MemoryInfo:
        """The free and total bytes. If it raises NotImplementedError, the device's are reported."""

    @abstractmethod
    def reset(self) -> None:
        """Frees all allocations. Is called after the device is reset."""

    @abstractmethod
    def defer_cleanup(self) -> Any:
        """A ``with`` block in which no memory is returned to the driver."""


class HostOnlyCUDAMemoryManager(BaseCUDAMemoryManager):
    """The base of a plug-in that manages device memory. This class implements the rest."""

    def __init__(self, *args: object, **keywords: Any) -> None:
        super().__init__(*args, **keywords)
        self.allocations: dict[Any, Any] = {}  # For the subclass to use. `reset` clears it.
        self.deallocations = getattr(self.context, "deallocations", None)

    def memhostalloc(self, size: int, mapped: bool = False, portable: bool = False, wc: bool = False) -> PinnedMemory:
        """Pinned memory from Kernlet's pool."""
        return self.context.memhostalloc(size, mapped, portable, wc)

    def mempin(self, owner: object, pointer: int, size: int, mapped: bool = False) -> PinnedMemory:
        """Pins the host memory of ``owner``."""
        return self.context.mempin(owner, pointer, size, mapped)

    def memallocmanaged(self, size: int, attach_global: bool = True) -> PinnedMemory:
        """Managed memory from Kernlet's pool."""
        return self.context.memallocmanaged(size, attach_global)

    def reset(self) -> None:
        self.allocations.clear()

    def defer_cleanup(self) -> Any:
        return self.context.deallocations.disable()


class GetIpcHandleMixin:
    """Implements ``get_ipc_handle`` for a plug-in whose memory comes from cuMemAlloc or cudaMalloc."""

    def get_ipc_handle(self, memory: MemoryPointer) -> ipc.IpcHandle:
        """A picklable handle that opens ``memory`` in another process."""
        return ipc.export_memory(memory)


class NumbaCUDAMemoryManager(GetIpcHandleMixin, HostOnlyCUDAMemoryManager):
    """A plug-in that allocates from Kernlet's pool. Subclass it to observe allocations."""

    @property
    def interface_version(self) -> int:
        return _INTERFACE_VERSION

    def initialize(self) -> None:
        _core.open_device(self.context.device.id)

    def memalloc(self, size: int) -> MemoryPointer:
        return _core.allocate_bytes(MemoryPointer, self.context.device.id, _core.DEVICE_MEMORY, size)

    def get_memory_info(self) -> MemoryInfo:
        return MemoryInfo(*_core.device_memory(self.context.device.id))


def _check_interface_version(plugin_class: type[BaseCUDAMemoryManager]) -> None:
    version = plugin_class(context=None).interface_version
    if version != _INTERFACE_VERSION:
        raise RuntimeError(
            f"{plugin_class.__name__} has interface version {version}: version {_INTERFACE_VERSION} required"
        )


def set_memory_manager(mm_plugin: type[BaseCUDAMemoryManager]) -> None:
    """Makes instances of the class `mm_plugin` supply device memory from now on. Existing arrays remain valid."""
    _check_interface_version(mm_plugin)
    context.set_plugin_factory(mm_plugin)


def _create_configured_plugin(context: Context) -> BaseCUDAMemoryManager | None:
    """The plug-in of the module that NUMBA_CUDA_MEMORY_MANAGER names. None if it was written for another library."""
    try:
        plugin_class = import_module(config.CUDA_MEMORY_MANAGER)._numba_memory_manager
    except (ImportError, AttributeError) as error:
        raise RuntimeError(f"NUMBA_CUDA_MEMORY_MANAGER={config.CUDA_MEMORY_MANAGER} has no plug-in: {error}") from error
    if not issubclass(plugin_class, BaseCUDAMemoryManager):  # Without the import hook, it derives from Numba's class.
        return None
    _check_interface_version(plugin_class)
    plugin: BaseCUDAMemoryManager = plugin_class(context=context)
    return plugin


if config.CUDA_MEMORY_MANAGER != "default":
    context.set_plugin_factory(_create_configured_plugin)
