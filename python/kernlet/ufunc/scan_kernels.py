"""The kernels of a cumulative sum. src/python/operations/scan.c launches them.

``source`` and ``target`` have the axes (outer, inner, length), and each row along the last is scanned. A long row is
split into tiles, and is read and written once. The order of the additions depends only on the shape, so a sum of floats
has the same bits on every run.
"""

from typing import Any

import numpy as np
from numpy import int32, uint32, uint64

from kernlet import types
from kernlet.cuda.dispatcher import jit
from kernlet.ufunc.block_primitives import claim_tile, load_tile, scan_block, store_tile
from kernlet.ufunc.plan import KERNEL_OPTIONS, WARP_SIZE, Plan, cuda, inline_function, make_dispatcher

READY = 1 << 32  # A slot holds a value in 32-bit parts. Each has this flag in the same word, so no fence is needed.


def _make_adder(dtype: np.dtype[Any]) -> tuple[Any, Any]:
    """Returns the addition in `dtype`, as a device function, and its identity, which for floats is -0.0."""
    type_ = types.from_dtype(dtype)
    add = jit(type_(type_, type_), device=True, **KERNEL_OPTIONS)(lambda x, y: np.add(x, y))
    return add, -dtype.type(0)


def make_scan_sequential(plan: Plan, dtype: np.dtype[Any]) -> Any:
    """A thread scans a row. It issues ``width`` loads before it uses any."""
    (add, zero), width, accumulator = _make_adder(dtype), plan.width, dtype.type

    def cumsum(source: Any, target: Any, block_count: int) -> None:
        outer, inner = divmod(cuda.grid(1), source.shape[1])
        if outer >= source.shape[0]:
            return
        batch, total, length = cuda.local.array(width, accumulator), zero, source.shape[2]
        for first in range(0, length, width):
            for k in range(width):
                batch[k] = source[outer, inner, first + k] if first + k < length else source.dtype.type(0)
            for k in range(width):
                if first + k < length:
                    target[outer, inner, first + k] = total = add(total, batch[k])

    return make_dispatcher(cumsum, plan)


def _make_tile_scan(plan: Plan, dtype: np.dtype[Any], find_prefix: Any) -> Any:
    """Returns a device function with which a block scans a tile. ``find_prefix(slots, tile, total)`` gives the sum of
    the earlier tiles, where `total` is the tile's own sum.
    """
    (add, zero), accumulator = _make_adder(dtype), dtype.type
    block_size, width = plan.block_size, plan.width
    tile_length = block_size * width

    def scan_tile(source: Any, target: Any, row: Any, tile: Any, slots: Any) -> None:
        buffer, batch = cuda.shared.array(tile_length, accumulator), cuda.local.array(width, accumulator)
        outer, inner = divmod(uint32(row), uint32(source.shape[1])) if source.shape[1] > 1 else (uint32(row), uint32(0))
        thread = uint32(cuda.threadIdx.x)
        first = uint64(tile * tile_length + thread)
        remaining = int32(max(min(source.shape[2] - np.int64(first), tile_length), 0))
        load_tile(batch, source[outer, inner, first:], block_size, remaining, zero)
        for k in range(width):
            buffer[k * block_size + thread] = batch[k]
        cuda.syncthreads()
        total = zero
        for k in range(width):
            total = add(total, buffer[thread * width + k])
        running, total = scan_block(total, add, zero, cuda.shared.array(block_size // WARP_SIZE, accumulator))
        prefix = find_prefix(slots, tile, total)
        for k in range(width):
            running = add(running, buffer[thread * width + k])
            buffer[thread * width + k] = add(prefix, running)
        cuda.syncthreads()
        indices = cuda.local.array(width, uint32)
        for k in range(width):
            indices[k], batch[k] = k * block_size, buffer[k * block_size + thread]
        store_tile(target[outer, inner, first:], indices, batch, block_size, remaining)

    return inline_function(scan_tile)


def make_scan_tile(plan: Plan, dtype: np.dtype[Any]) -> Any:
    """A block scans a row that fits one tile."""
    _, zero = _make_adder(dtype)
    scan_tile = _make_tile_scan(plan, dtype, inline_function(lambda slots, tile, total: zero))

    def cumsum(source: Any, target: Any, block_count: int) -> None:
        scan_tile(source, target, cuda.blockIdx.x, 0, None)

    return make_dispatcher(cumsum, plan)


def make_scan_chained(plan: Plan, dtype: np.dtype[Any]) -> Any:
    """Tiles form groups of ``block_size - 1``. A group's first slot is the sum of all earlier groups, and each other
    slot is the sum of one tile. A block sums the slots before its own, one per thread, and the last block of a group
    fills the first slot of the next.
    """
    (add, zero), accumulator, block_size, width = _make_adder(dtype), dtype.type, plan.block_size, plan.width
    part_count, part_type = -(-dtype.itemsize // 4), np.dtype(f"u{min(dtype.itemsize, 4)}").type

    @inline_function
    def publish(slot: Any, value: Any) -> None:
        storage = cuda.local.array(1, accumulator)
        storage[0] = value
        for part in range(part_count):
            cuda.atomic.max(slot, part, uint64(storage.view(part_type)[part]) | READY)

    @inline_function
    def wait_for_value(slot: Any) -> Any:
        storage, words = cuda.local.array(1, accumulator), cuda.local.array(part_count, uint64)
        ready = 0
        while not ready:
            ready = READY
            for part in range(part_count):
                words[part] = cuda._load_relaxed(slot, part)
                ready &= int(words[part])
        for part in range(part_count):
            storage.view(part_type)[part] = words[part]
        return storage[0]

    @inline_function
    def find_prefix(slots: Any, tile: Any, total: Any) -> Any:
        group, rank = divmod(tile, uint32(block_size - 1))
        thread, first_slot, term = cuda.threadIdx.x, uint32(group * block_size), zero
        if thread == 0:
            publish(slots[uint32(first_slot + rank + 1)], total)
        cuda.syncwarp()  # The other lanes may now spin.
        if thread <= rank and (thread or group):
            term = wait_for_value(slots[uint32(first_slot + thread)])
        _, prefix = scan_block(term, add, zero, cuda.shared.array(block_size // WARP_SIZE, accumulator))
        if thread == 0 and rank == block_size - 2:
            publish(slots[uint32(first_slot + block_size)], add(prefix, total))
        return prefix

    scan_tile = _make_tile_scan(plan, dtype, find_prefix)

    def cumsum(source: Any, target: Any, tile_counter: Any, slots: Any, block_count: int) -> None:
        _, row, tile = claim_tile(tile_counter, 0, (source.shape[2] - 1) // (block_size * width) + 1)
        scan_tile(source, target, row, tile, slots[row])

    return make_dispatcher(cumsum, plan)
