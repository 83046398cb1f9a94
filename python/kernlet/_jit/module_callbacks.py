"""The setup and teardown callbacks of linked code, which run for each module that a kernel is loaded as."""

import atexit
import threading
from contextlib import ExitStack
from typing import Any, NamedTuple

from kernlet import _core, errors, linking

# For each device's ordinal, the teardowns of the modules that are set up. They keep those modules loaded.
_teardowns: dict[int, ExitStack] = {}


class HostModule(NamedTuple):
    """What callbacks receive on the CPU device. `handle` is dlopen's: use ``ctypes.CDLL(None, handle=handle)``."""

    handle: int


class _DeviceSelector(_core.Selector):
    def __init__(self, ordinal: int) -> None:
        self.id = ordinal


class ModuleCallbacks:
    """The callbacks of `overload`. The extension calls `load_module` and `set_up_module`."""

    def __init__(self, overload: _core.Overload, links: list[linking.LinkableCode]) -> None:
        self.ready_handles: set[int] = set()  # A launch calls `set_up_module` unless its module is here.
        self._overload = overload  # It owns the modules on the CPU device, which must stay loaded until their teardown.
        self._links = links
        self._object_codes: dict[int, Any] = {}
        self._lock = threading.RLock()

    def load_module(self, ordinal: int, image: bytes) -> int:
        """Loads `image` on a GPU as a library of cuda.core, which callbacks expect. Returns its CUmodule."""
        try:
            from cuda.bindings import driver
            from cuda.core import ObjectCode
        except ImportError as error:
            raise ImportError("the callbacks of linked code need cuda.core: `pip install cuda-core`") from error
        with _DeviceSelector(ordinal):
            object_code = (ObjectCode.from_cubin if image.startswith(b"\x7fELF") else ObjectCode.from_ptx)(image)
            result, module = driver.cuLibraryGetModule(object_code.handle)
        if result:
            raise errors.CudaAPIError(int(result), f"Call to cuLibraryGetModule results in {result.name}")
        self._object_codes[int(module)] = object_code
        return int(module)

    def set_up_module(self, ordinal: int, handle: int) -> None:
        """Runs the setup callbacks. If one raises, the earlier ones are torn down, and the next launch tries again."""
        with self._lock, _DeviceSelector(ordinal), ExitStack() as teardowns:
            if handle in self.ready_handles:
                return
            module = self._object_codes.get(handle, HostModule(handle))
            for code in self._links:
                if code.setup_callback:
                    code.setup_callback(module)
                if code.teardown_callback:
                    teardowns.callback(code.teardown_callback, module)
            teardowns.callback(lambda: self.ready_handles.discard(handle))
            _teardowns.setdefault(ordinal, ExitStack()).enter_context(teardowns.pop_all())
            self.ready_handles.add(handle)


def tear_down_modules(ordinal: int) -> None:
    """Waits for the device `ordinal`, and then runs its teardown callbacks in the reverse order of the setups."""
    if teardowns := _teardowns.pop(ordinal, None):
        with _DeviceSelector(ordinal), teardowns:
            _core.synchronize_device(ordinal)


@atexit.register
def _tear_down_all_modules() -> None:
    for ordinal in list(_teardowns):
        tear_down_modules(ordinal)
