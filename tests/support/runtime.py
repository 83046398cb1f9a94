"""Helpers for tests of the ordering and lifetime of queued work."""

import contextlib
import functools
import gc
import sys
import threading
import time

from kernlet import cuda


@functools.cache
def load_copy_kernels():
    for dtype in "u1", "u2", "u4", "u8", "c16":
        cuda.device_array(4, dtype)[::2].fill(1)


@contextlib.contextmanager
def block_stream(stream):
    """Work that is queued on `stream` inside the `with` block does not start until the block exits.

    Compile kernels beforehand: on a GPU, loading a module waits for every stream.
    """
    load_copy_kernels()
    unblocked = threading.Event()
    stream.add_callback(lambda *_: unblocked.wait(20))
    try:
        yield stream
    finally:
        unblocked.set()


def delay_stream(stream, seconds=0.05):
    """Delays later work on `stream`, so that a consumer that fails to synchronise with it reads stale data."""
    stream.add_callback(lambda *_: time.sleep(seconds))


def wait_until(condition):
    """Polls `condition` for up to 10 s, synchronising and collecting garbage, and returns its final value."""
    deadline = time.monotonic() + 10
    while not condition() and time.monotonic() < deadline:
        cuda.synchronize()
        gc.collect()
        time.sleep(0.002)
    return condition()


class ArrayInterfaceWrapper:
    """A mock of another library's array, which exposes only the CUDA Array Interface, with `overrides` applied."""

    def __init__(self, array, **overrides):
        self.array = array
        self.__cuda_array_interface__ = array.__cuda_array_interface__ | overrides


def count_python_blocks():
    gc.collect()
    # The type attribute cache keeps references to the names that the extension has looked up.
    (getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache)()
    return sys.getallocatedblocks()
