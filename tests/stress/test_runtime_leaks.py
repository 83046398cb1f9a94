"""Runtime calls, including failing ones, leave reference counts, Python's heap and the memory pool unchanged."""

import asyncio
import contextlib
import gc
import pickle
import sys

import numpy as np
import pytest

from kernlet import _core, cuda
from support.runtime import ArrayInterfaceWrapper, count_python_blocks, wait_until

REPEAT_COUNT = 200
RECORD = np.dtype([("a", "i4"), ("b", "f4", (2,))])


@cuda.jit
def copy_first(a, b):
    a[0] = b[0]


class LeakTestObjects:
    def __init__(self):
        self.dtype = np.dtype(np.float64, metadata={"own": True})  # A private dtype, so its reference count is stable.
        self.host = np.zeros(8, self.dtype)
        self.stream = cuda.stream()
        self.device = cuda.to_device(self.host)
        self.records = cuda.device_array(2, RECORD)
        self.foreign = ArrayInterfaceWrapper(self.device, stream=int(self.stream))
        self.malformed = ArrayInterfaceWrapper(self.device, strides=(1, 2))
        self.mapped = cuda.mapped_array(8)


def record_graph(t):
    with cuda.graph() as graph:
        copy_first[1, 1](cuda.device_array(4), t.device)
    graph.launch(t.stream)


def map_host_array(t):
    with cuda.mapped(t.host, stream=t.stream) as view:
        view.fill(0)


def await_stream(t):
    async def wait():
        t.stream.add_callback(lambda *_: None, t.host)
        await t.stream.async_done()

    asyncio.run(wait())


CALLS = {
    "allocate": lambda t: (cuda.device_array((2, 3), t.dtype, stream=t.stream), cuda.device_array_like(t.host)),
    "construct": lambda t: cuda.devicearray.DeviceNDArray(8, 8, t.dtype, t.stream, t.device.gpu_data.view(0)),
    "copy": lambda t: cuda.to_device(t.host, t.stream).copy_to_host(t.host),
    "view": lambda t: (t.device[None, None, None, None, ::2].squeeze().bind(t.stream), t.device.reshape(2, -1).T),
    "describe": lambda t: (t.device.flags, repr(t.device), t.records.__cuda_array_interface__, list(t.device.split(3))),
    "element": lambda t: (t.device[1], t.records[0]["a"], t.records[1]["b"], np.asarray(t.device, "f4")),
    "assign": lambda t: (t.device.fill(1), t.device.reshape(2, 4).fill([1, 2, 3, 4]), t.records.fill((1, (2, 3)))),
    "pickle": lambda t: pickle.loads(pickle.dumps(t.device)),
    "interface": lambda t: (cuda.as_cuda_array(t.foreign), t.mapped.__cuda_array_interface__),
    "dlpack": lambda t: (cuda.from_dlpack(t.device, t.stream), t.device.__dlpack__(), t.device.__dlpack__(copy=True)),
    "host memory": lambda t: (cuda.pinned_array_like(t.host), cuda.mapped_array(3, t.dtype, stream=t.stream)),
    "pin": map_host_array,
    "ipc": lambda t: pickle.dumps(cuda.device_array(4).get_ipc_handle()),
    "event": lambda t: (cuda.event().record(t.stream), cuda.stream().handle),
    "future": await_stream,
    "graph": record_graph,
    "launch host": lambda t: copy_first[1, 1, t.stream](t.host[::2], cuda.In(t.host.copy())),
    "launch foreign": lambda t: copy_first[1, 1](t.foreign, t.mapped),
    "bad launch": lambda t: copy_first[1, 1, t.stream](t.host, t.malformed),
    "bad index": lambda t: t.device[9],
    "bad assignment": lambda t: t.device.setitem(..., t.host[:3], t.stream),
    "bad copy": lambda t: t.device.copy_to_device(t.records, t.stream),
    "bad shape": lambda t: cuda.device_array((2, -1), t.dtype, stream=t.stream),
}


@pytest.mark.parametrize("name", CALLS)
def test_call_leaks_no_references_or_memory(name):
    objects = LeakTestObjects()

    def repeat_call(count):
        for _ in range(count):
            with (
                pytest.raises((IndexError, TypeError, ValueError))
                if name.startswith("bad")
                else contextlib.nullcontext()
            ):
                CALLS[name](objects)

    def get_usage():
        cuda.current_context().deallocations.clear()
        pool = _core.pool_info(0)
        return [sys.getrefcount(value) for value in vars(objects).values()], pool["used_size"], pool["host_used_size"]

    repeat_call(20)
    gc.collect()
    initial_usage, initial_block_count = get_usage(), count_python_blocks()
    repeat_call(REPEAT_COUNT)
    assert wait_until(lambda: get_usage() == initial_usage), (get_usage(), initial_usage)
    assert count_python_blocks() - initial_block_count < REPEAT_COUNT / 2
