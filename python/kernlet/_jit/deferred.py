"""Defers the background compilation of kernels until the process first uses a device.

Compiling needs the GPU's compute capability, and so initialises the driver. Importing a module of kernels must not do
that: the process could then neither fork nor choose its GPU by CUDA_VISIBLE_DEVICES.
"""

import atexit
import collections
import contextlib
import weakref

from kernlet import _core

# Each overload, and whether its cache beside the source must be filled even if the process never uses a device.
_queue: collections.deque[tuple[weakref.ref[_core.Overload], bool]] = collections.deque()
_is_deferring = True


def request_compilation(overload: _core.Overload, is_required_at_exit: bool) -> None:
    """Starts compiling `overload` in the background: now if the runtime has started, and otherwise when it does."""
    if not _is_deferring:
        overload._start_compilation(False)
        return
    _queue.append((weakref.ref(overload), is_required_at_exit))
    if not _is_deferring:  # Another thread has just started the runtime.
        start_compilations()


def start_compilations() -> None:
    """The extension calls this when the runtime starts. An overload that fails raises at its own launch."""
    global _is_deferring
    _is_deferring = False
    while _queue:
        with contextlib.suppress(Exception):
            if overload := _queue.popleft()[0]():
                overload._start_compilation(False)


@atexit.register
def _finish_compilations() -> None:
    required = [entry for entry in _queue if entry[1]]
    _queue.clear()
    _queue.extend(required)
    start_compilations()
    _core.finish_compiling()
