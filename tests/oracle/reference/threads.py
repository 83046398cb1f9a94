"""Stand-ins for `cuda` and `prange`. One thread runs at a time, until it ends or reaches a barrier."""

import functools
import operator
import sys
import threading
from collections import namedtuple
from types import SimpleNamespace

import numpy as np

from oracle.reference.arithmetic import InvalidRun, convert_value, require
from oracle.reference.memory import AccessLog, merge_concurrent_logs
from support.tiles import NUMPY_TILE

Dim3 = namedtuple("Dim3", "x y z")
ATOMIC_OPERATIONS = {"add": operator.add, "sub": operator.sub, "min": min, "max": max}
ATOMIC_OPERATIONS |= {"and_": operator.and_, "or_": operator.or_, "xor": operator.xor}


def get_call_stack():
    frame, stack = sys._getframe(1), []
    while frame:
        stack.append((frame.f_code, frame.f_lasti))
        frame = frame.f_back
    return tuple(stack)


class Thread:
    """A coroutine. It needs a thread of the operating system only if it can be suspended."""

    def __init__(self, index, function, can_suspend):
        self.index = index
        self.function = function
        self.exception = None
        self.barrier = None  # The call stack at which it waits.
        self.predicate = False
        self.is_started = False
        self.can_suspend = can_suspend
        self.resumed, self.suspended = threading.Lock(), threading.Lock()
        self.resumed.acquire()
        self.suspended.acquire()

    def run(self):
        try:
            with np.errstate(all="raise"):
                self.function()
        except Exception as exception:
            self.exception = exception
        self.suspended.release()

    def resume(self):
        self.barrier = None
        if self.is_started:
            self.resumed.release()
        elif self.can_suspend:
            threading.Thread(target=self.run, daemon=True).start()
        else:
            self.run()
        self.is_started = True
        self.suspended.acquire()

    def suspend(self, predicate):
        self.barrier, self.predicate = get_call_stack(), bool(predicate)
        self.suspended.release()
        self.resumed.acquire()


class Cuda:
    def __init__(self, memory):
        self.memory = memory
        self.local = SimpleNamespace(array=self.allocate_local)
        self.shared = SimpleNamespace(array=self.allocate_shared)
        self.atomic = SimpleNamespace(
            **{name: functools.partial(self.apply_atomic, name) for name in ATOMIC_OPERATIONS}
        )
        self.tile = SimpleNamespace(
            arange=NUMPY_TILE.arange, load=self.load_tile, from_threads=self.gather_tile, to_threads=self.scatter_tile
        )
        self.is_cancelled = False
        self.prange_depth = 0

    def allocate_local(self, shape, dtype):
        return self.memory.track(np.zeros(shape, dtype), is_initialised=False)

    def allocate_shared(self, shape, dtype):
        return self.shared_arrays.setdefault(get_call_stack()[1], self.allocate_local(shape, dtype))

    def apply_atomic(self, name, array, index, value):
        view = array.select_view(index)
        array.allocation.record_access(view, name)
        result = ATOMIC_OPERATIONS[name](view.item(), convert_value(value, view.dtype).item())
        view[...] = convert_value(result, view.dtype)

    @property
    def threadIdx(self):
        return self.thread.index

    def grid(self, rank):
        position = tuple(
            block * size + thread for block, size, thread in zip(self.blockIdx, self.blockDim, self.threadIdx)
        )
        return position[0] if rank == 1 else position[:rank]

    def gridsize(self, rank):
        size = tuple(map(operator.mul, self.gridDim, self.blockDim))
        return size[0] if rank == 1 else size[:rank]

    def syncthreads_count(self, predicate):
        self.thread.suspend(predicate)
        require(not self.is_cancelled, "the launch is cancelled")
        return self.barrier_count

    def syncthreads(self):
        self.syncthreads_count(False)

    def get_rank(self):
        return self.threadIdx.y * self.blockDim.x + self.threadIdx.x

    def load_tile(self, array, offset, size, fill):
        self.syncthreads()
        tile = NUMPY_TILE.load(np.array([array[index] for index in range(len(array))]), offset, size, fill)
        self.syncthreads()
        return tile

    def gather_tile(self, value):
        self.thread_values[self.get_rank()] = value
        self.syncthreads()
        tile = np.array([value for _, value in sorted(self.thread_values.items())])
        self.syncthreads()
        return tile

    def scatter_tile(self, tile):
        return tile.ravel()[self.get_rank()]

    def run_block(self, threads):
        """Returns the block's AccessLog."""
        block_log = AccessLog()
        while threads:
            logs = []
            for self.thread in threads:
                self.memory.log = AccessLog()
                logs.append(self.memory.log)
                self.thread.resume()
                if isinstance(self.thread.exception, InvalidRun):
                    raise self.thread.exception
            block_log.merge(merge_concurrent_logs(logs))
            threads = [thread for thread in threads if thread.barrier]
            require(len({thread.barrier for thread in threads}) <= 1, "threads wait at different barriers")
            self.barrier_count = sum(thread.predicate for thread in threads)
        return block_log

    def launch(self, function, grid, block, has_barriers):
        """Calls `function` in each thread, and returns the exceptions that ended threads."""
        self.gridDim, self.blockDim = Dim3(*grid, 1), Dim3(*block, 1)
        logs, exceptions = [], []
        for block_index in np.ndindex(self.gridDim):
            self.blockIdx, self.shared_arrays, self.thread_values = Dim3(*block_index), {}, {}
            threads = [Thread(Dim3(*index), function, has_barriers) for index in np.ndindex(self.blockDim)]
            try:
                logs.append(self.run_block(threads))
            except InvalidRun:
                self.is_cancelled = True
                for thread in threads:
                    if thread.barrier:
                        thread.resume()
                raise
            exceptions += [thread.exception for thread in threads if thread.exception]
        merge_concurrent_logs(logs)
        return exceptions

    def prange(self, stop, exempt_allocation):
        """Iterations are concurrent, except in `exempt_allocation`, where a store makes the loop sequential."""
        logs, outer_log = [], self.memory.log
        self.prange_depth += 1
        for index in range(stop):
            self.memory.log = AccessLog()
            yield index
            logs.append(self.memory.log)
            for kind in "read", "write":
                logs[-1].pop((exempt_allocation, kind), None)
        self.prange_depth -= 1
        self.memory.log = outer_log
        merge_concurrent_logs(logs)
