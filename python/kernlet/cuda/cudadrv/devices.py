"""The list of devices, and each thread's current device."""

import functools
from collections.abc import Callable, Iterator
from typing import ParamSpec, SupportsInt, TypeVar, overload

from kernlet import _core
from kernlet.cuda.cudadrv.context import Context, Device, devices_by_ordinal, get_device, reset_all_devices

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")


class DeviceList:
    """The devices, in order. ``with cuda.gpus[1]:`` makes one the thread's current device within the block."""

    @property
    def lst(self) -> list[Device]:
        """The devices, as a list."""
        return [get_device(ordinal) for ordinal in range(len(self))]

    @property
    def current(self) -> Device | None:
        """The thread's device, or None if neither Kernlet nor another library has used one. Raises if there is none."""
        ordinal = _core.active_device()
        return None if ordinal is None else get_device(ordinal)

    def __len__(self) -> int:
        return _core.device_count()

    def __iter__(self) -> Iterator[Device]:
        return iter(self.lst)

    @overload
    def __getitem__(self, devnum: SupportsInt) -> Device: ...
    @overload
    def __getitem__(self, devnum: slice) -> list[Device]: ...
    def __getitem__(self, devnum: SupportsInt | slice) -> Device | list[Device]:
        if type(devnum) is int and devnum in devices_by_ordinal:
            return devices_by_ordinal[devnum]
        if isinstance(devnum, slice):
            return self.lst[devnum]
        count = len(self)
        if not -count <= int(devnum) < count:
            raise IndexError(f"there is no device {devnum}: the number of devices is {count}")
        return get_device(int(devnum) % count)

    def __str__(self) -> str:
        return ", ".join(map(str, self))


gpus = DeviceList()


def get_context(devnum: SupportsInt | None = None) -> Context:
    """The context of the thread's device. If `devnum` is given, that device is selected first."""
    if devnum is not None:
        _core.select_device(gpus[devnum].id)
    return get_device(_core.attach_device()).primary_context


def require_context(fn: Callable[_Parameters, _Result]) -> Callable[_Parameters, _Result]:
    """Decorates a function so that the thread has a device while it runs, and cannot change it."""

    @functools.wraps(fn)
    def call_with_fixed_device(*args: _Parameters.args, **kwargs: _Parameters.kwargs) -> _Result:
        was_fixed = _core.set_device_locked(True)
        try:
            return fn(*args, **kwargs)
        finally:
            _core.set_device_locked(was_fixed)

    return call_with_fixed_device


def reset() -> None:
    """Deselects this thread's device. In the main thread, it also resets every device."""
    import threading

    try:
        if threading.current_thread() is threading.main_thread():
            reset_all_devices()
    finally:
        _core.deselect_device()
