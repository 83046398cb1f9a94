"""Each small call of the Python interface, compared with numba-cuda's and with CuPy's nearest equivalent."""

import functools
from types import SimpleNamespace
from typing import Any

import numpy as np
from harness import Times, get_cuda_modules, register_row, time_interleaved
from rows.memory import KIB, NO_SLOWER, get_libraries, get_upload_function, make_host_array

SAME, KERNLET_ONLY = "same", "# not in numba-cuda"

# By row name: the statement for Kernlet and numba-cuda, and CuPy's if any. make_scope defines their variables.
CALLS: dict[str, tuple[str, str | None]] = {
    "read-element": ("int(a[3])", SAME),
    "write-element": ("a[3] = 1", "a[3] = 1; cupy.cuda.Stream.null.synchronize()"),
    "device-copy": ("b.copy_to_device(a)", "cupy.copyto(b, a)"),
    "queued-upload": ("a.copy_to_device(pinned, stream)", "a.set(pinned, stream)"),
    "queued-download": ("a.copy_to_host(pinned, stream)", "a.get(stream, out=pinned, blocking=False)"),
    "fill": (f"a.fill(7) {KERNLET_ONLY}", "a.fill(7); cupy.cuda.Stream.null.synchronize()"),
    "reshape": ("a.reshape(32, -1)", SAME),
    "ravel": ("square.ravel()", SAME),
    "squeeze": ("square.squeeze()", SAME),
    "view": ("a.view(np.float32)", SAME),
    "row": ("square[3]", SAME),
    "split": ("list(a.split(256))", "cupy.split(a, 4)"),
    "attributes": ("a.shape, a.strides, a.dtype, a.size, a.nbytes", SAME),
    "like": ("cuda.device_array_like(a)", "cupy.empty_like(a)"),
    "pinned": ("cuda.pinned_array(512)", "cupyx.empty_pinned(512)"),
    "mapped": ("cuda.mapped_array(512)", None),
    "managed": ("cuda.managed_array(512)", "cupy.cuda.malloc_managed(4096)"),
    "pin": ("with cuda.pinned(host): pass", None),
    "memalloc": ("context.memalloc(4096)", "cupy.cuda.alloc(4096)"),
    "produce-interface": ("a.__cuda_array_interface__", SAME),
    "consume-interface": ("cuda.as_cuda_array(foreign)", "cupy.asarray(foreign)"),
    "produce-dlpack": (f"a.__dlpack__() {KERNLET_ONLY}", "a.__dlpack__()"),
    "consume-dlpack": (f"cuda.from_dlpack(a) {KERNLET_ONLY}", "cupy.from_dlpack(a)"),
    "ipc-handle": ("a.get_ipc_handle()", None),
    "new-stream": ("cuda.stream()", "cupy.cuda.Stream()"),
    "default-stream": ("cuda.default_stream()", "cupy.cuda.get_current_stream()"),
    "external-stream": ("cuda.external_stream(handle)", "cupy.cuda.ExternalStream(handle)"),
    "synchronize-stream": ("stream.synchronize()", SAME),
    "query-stream": (f"stream.query() {KERNLET_ONLY}", "stream.done"),
    "new-event": ("cuda.event()", "cupy.cuda.Event()"),
    "record-event": ("event.record()", SAME),
    "wait-for-event": ("event.wait(stream)", "stream.wait_event(event)"),
    "synchronize-event": ("event.synchronize()", SAME),
    "query-event": ("event.query()", "event.done"),
    "elapsed-time": ("event.elapsed_time(event)", "cupy.cuda.get_elapsed_time(event, event)"),
    "synchronize": ("cuda.synchronize()", "cupy.cuda.runtime.deviceSynchronize()"),
    "is-available": ("cuda.is_available()", "cupy.cuda.is_available()"),
    "count-devices": ("len(cuda.gpus)", "cupy.cuda.runtime.getDeviceCount()"),
    "current-device": ("cuda.get_current_device()", "cupy.cuda.Device()"),
    "select-device": ("cuda.select_device(0)", "cupy.cuda.Device(0).use()"),
    "with-device": ("with cuda.gpus[0]: pass", "with cupy.cuda.Device(0): pass"),
    "device-attribute": ("device.MAX_THREADS_PER_BLOCK", "device.attributes['MaxThreadsPerBlock']"),
    "memory-info": ("context.get_memory_info()", "cupy.cuda.runtime.memGetInfo()"),
    "defer-cleanup": ("with cuda.defer_cleanup(): pass", None),
}


def make_scope(name: str, library: Any) -> dict[str, Any]:
    host = make_host_array(4 * KIB)
    a, b = get_upload_function(name)(host), get_upload_function(name)(host)
    scope = {"np": np, "host": host, "a": a, "b": b, "square": a.reshape(32, 32)}
    scope["foreign"] = SimpleNamespace(__cuda_array_interface__=a.__cuda_array_interface__)
    if name == "CuPy":
        import cupyx

        stream, event = library.cuda.Stream(), library.cuda.Event()
        scope |= {"cupy": library, "cupyx": cupyx, "pinned": cupyx.zeros_like_pinned(host), "handle": stream.ptr}
        scope["device"] = library.cuda.Device()
    else:
        stream, event = library.stream(), library.event()
        scope |= {"cuda": library, "pinned": library.pinned_array_like(host), "context": library.current_context()}
        scope |= {"handle": stream.__cuda_stream__()[1], "device": library.get_current_device()}
    event.record()
    event.synchronize()
    return scope | {"stream": stream, "event": event}


def time_statements(statement: str, cupy_statement: str | None) -> Times:
    statements = {"kernlet": statement, "numba-cuda": None if statement.endswith(KERNLET_ONLY) else statement}
    statements["CuPy"] = statement if cupy_statement == SAME else cupy_statement
    calls = {}
    for name, library in get_libraries().items():
        if statements[name]:
            scope = make_scope(name, library)
            exec(f"def call():\n    {statements[name]}", scope)
            calls[name] = scope["call"]
    return time_interleaved(calls, get_cuda_modules()["kernlet"].synchronize, seconds=0.03)


for name, statements in CALLS.items():
    register_row(f"calls/{name}", *NO_SLOWER)(functools.partial(time_statements, *statements))
