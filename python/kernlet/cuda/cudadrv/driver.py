"""The driver as an object, and the other names of Numba's module of this name."""

import functools
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import ModuleType, SimpleNamespace
from typing import Any

from kernlet import _core, errors
from kernlet._core import Event as Event
from kernlet._core import Stream as Stream
from kernlet.cuda.cudadrv import context, ipc, memory, memory_manager

USE_NV_BINDING = False
SUPPORTS_IPC = True
MIN_REQUIRED_CC = (7, 0)
CU_STREAM_DEFAULT = 0


def _import_binding() -> ModuleType:
    from cuda.bindings import driver as binding

    module: ModuleType = binding
    return module


def __getattr__(name: str) -> Any:
    if name == "binding":
        return _import_binding()
    for module in context, memory, memory_manager, ipc, errors:
        if not name.startswith("_") and hasattr(module, name):
            return getattr(module, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


class Driver:
    """Queries of the driver. Names that begin with ``cu`` call it through NVIDIA's cuda-bindings package."""

    @property
    def initialization_error(self) -> str | None:
        """Why there is no GPU to use, or None if there is one, or if the CPU device was requested."""
        try:
            return _core.choose_device()[1]
        except (errors.CudaSupportError, errors.CudaDriverError) as error:
            return str(error)

    @property
    def is_available(self) -> bool:
        """Whether there is a GPU, or the CPU device was requested."""
        return _core.is_available()

    def ensure_initialized(self) -> None:
        """Starts the runtime."""
        _core.device_count()

    def get_device_count(self) -> int:
        """The number of devices."""
        return _core.device_count()

    def get_device(self, devnum: int = 0) -> context.Device:
        """A device, by its number."""
        return context.get_device(devnum)

    def list_devices(self) -> list[context.Device]:
        """All the devices."""
        return [context.get_device(ordinal) for ordinal in range(_core.device_count())]

    def get_version(self) -> tuple[int, int]:
        """The newest CUDA version that the driver runs; (0, 0) on the CPU."""
        version = context.get_device(0)._driver_version
        return version // 1000, version % 1000 // 10

    def reset(self) -> None:
        """Resets every device."""
        context.reset_all_devices()

    @contextmanager
    def get_active_context(self) -> Iterator[SimpleNamespace]:
        """Yields the thread's ``devnum`` and ``context_handle``, which are None if it has no device."""
        ordinal = _core.selected_device()
        yield SimpleNamespace(devnum=ordinal, context_handle=None if ordinal is None else _core.open_device(ordinal))

    def pop_active_context(self) -> _core.Handle | None:
        """Undoes the thread's last device selection, and returns that context's handle; None if there was none."""
        ordinal = _core.selected_device()
        if ordinal is None:
            return None
        context.get_device(ordinal).primary_context.pop()
        return _core.open_device(ordinal)

    def cuMemGetInfo(self) -> tuple[int, int]:
        """The current device's free and total bytes."""
        return _core.device_memory(_core.current_device())

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if not name.startswith("cu"):
            raise AttributeError(f"the driver has no attribute {name!r}")
        return functools.partial(_call_binding, name)


def _call_binding(name: str, *args: object) -> Any:
    _core.attach_device()
    result, *values = getattr(_import_binding(), name)(*args)
    if result:
        raise errors.CudaAPIError(result, f"Call to {name} results in {result.name}")
    return values[0] if len(values) == 1 else tuple(values)


driver = Driver()
get_version = driver.get_version


def construct_stream(args: tuple[Any, ...], keywords: dict[str, Any] | None) -> Stream:
    """``Stream(...)``. Programs written for older versions of Numba pass a context first."""

    def construct(handle: Any, finalizer: Callable[[], object] | None = None, external: bool = False) -> Stream:
        stream = _core.external_stream(int(getattr(handle, "value", handle) or 0))
        if finalizer:
            weakref.finalize(stream, finalizer)
        return stream

    stream_keywords = {name: value for name, value in (keywords or {}).items() if name != "context"}
    return construct(*(args[1:] if args and isinstance(args[0], context.Context) else args), **stream_keywords)


@contextmanager
def auto_synchronize(stream: Stream) -> Iterator[Stream]:
    """``Stream.auto_synchronize``."""
    yield stream
    stream.synchronize()


def event_elapsed_time(evtstart: Event, evtend: Event) -> float:
    """The milliseconds between two events, which must both be done."""
    return evtstart.elapsed_time(evtend)


def _call_profiler(entry_point: str) -> None:
    import ctypes

    on_gpu = context.get_device(_core.attach_device()).kind == "cuda"
    if on_gpu and (result := getattr(ctypes.CDLL("libcuda.so.1"), entry_point)()):
        raise errors.CudaAPIError(result, f"Call to {entry_point} failed")


def profile_start() -> None:
    """Tells a profiler that is attached to begin collecting."""
    _call_profiler("cuProfilerStart")


def profile_stop() -> None:
    """Tells a profiler that is attached to stop collecting."""
    _call_profiler("cuProfilerStop")


@contextmanager
def profiling() -> Iterator[None]:
    """A ``with`` block in which an attached profiler collects data."""
    profile_start()
    try:
        yield
    finally:
        profile_stop()
