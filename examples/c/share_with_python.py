"""The other half of share_with_python.c: reads a raw IPC handle, and adds to each element its index."""

import numpy as np

from kernlet import cuda


@cuda.jit
def add_index(values):
    i = cuda.grid(1)
    if i < values.size:
        values[i] += i


handle, offset, count = input().split()
with cuda.open_ipc_array(bytes.fromhex(handle), int(count), np.float64, offset=int(offset)) as shared:
    add_index.forall(shared.size)(shared)
