"""The kernels of stream compaction. src/python/operations/compaction.c launches them.

A block processes one chunk of ``mask``, in tiles of ``width`` elements per thread. ``counts`` is in pinned memory.
"""

from typing import Any

import numpy as np
from numpy import int32, uint32, uint64

from kernlet.ufunc.plan import FULL_MASK, WARP_SIZE, Plan, cuda, make_dispatcher


def make_count_selected(plan: Plan) -> Any:
    """Sets ``counts[chunk]`` to the number of its non-zero elements."""
    block_size, width = plan.block_size, plan.width

    def count_selected(mask: Any, chunk_length: int, counts: Any, block_count: int) -> None:
        start, count = cuda.blockIdx.x * chunk_length, uint32(0)
        stop = min(start + chunk_length, mask.size)
        for first in range(start + cuda.threadIdx.x, stop, block_size * width):
            own_mask, remaining = mask[first:], int32(min(stop - first, block_size * width))
            for k in range(width):
                element = own_mask[k * block_size] if k * block_size < remaining else mask.dtype.type(0)
                count = uint32(count + bool(element))
        total = cuda._reduce_full_block(count, lambda x, y: uint32(x + y))
        if cuda.threadIdx.x == 0:
            counts[cuda.blockIdx.x] = total

    return make_dispatcher(count_selected, plan)


def make_write_selected(plan: Plan) -> Any:
    """Writes the selected ``values``, or their indices if that is not an array. ``counts`` has the cumulative counts.
    If there is one chunk, it is not read, and receives the count.
    """
    block_size, width, warp_count = plan.block_size, plan.width, plan.block_size // WARP_SIZE
    has_values = plan.operands[4].access != "v"

    def write_selected(mask: Any, chunk_length: int, counts: Any, out: Any, values: Any, block_count: int) -> None:
        warp_counts, chunk_offset = cuda.shared.array(warp_count, uint32), cuda.shared.array(1, np.int64)
        flags, votes = cuda.local.array(width, mask.dtype), cuda.local.array(width, uint32)
        selected = cuda.local.array(width, out.dtype)
        chunk, warp, lane = cuda.blockIdx.x, cuda.threadIdx.x // WARP_SIZE, cuda.threadIdx.x % WARP_SIZE
        if cuda.threadIdx.x == 0:
            chunk_offset[0] = counts[chunk - 1] if chunk else 0
        stop, written_count = min((chunk + 1) * chunk_length, mask.size), 0
        for start in range(chunk * chunk_length, stop, block_size * width):
            first = start + warp * WARP_SIZE * width + lane
            own_mask, remaining = mask[first:], int32(max(min(stop - first, block_size * width), 0))
            for k in range(width):
                flags[k] = own_mask[k * WARP_SIZE] if k * WARP_SIZE < remaining else mask.dtype.type(0)
            count = uint32(0)
            for k in range(width):
                if has_values:
                    selected[k] = values[uint64(first + k * WARP_SIZE)] if flags[k] else out.dtype.type(0)
                votes[k] = cuda.ballot_sync(FULL_MASK, bool(flags[k]))
                count = uint32(count + cuda.popc(votes[k]))
            if lane == 0:
                warp_counts[warp] = count
            cuda.syncthreads()
            position, tile_count = uint32(0), uint32(0)
            for other_warp in range(warp_count):
                position = cuda.selp(other_warp == warp, tile_count, position)
                tile_count = uint32(tile_count + warp_counts[other_warp])
            # Another stream may have changed the mask since it was counted, so this checks the capacity.
            tile_out = out[chunk_offset[0] + written_count :]
            capacity = uint32(min(tile_out.size, block_size * width))
            for k in range(width):
                own_position = uint32(position + cuda.popc(uint32(votes[k] & cuda.lanemask_lt())))
                if (votes[k] & uint32(1 << lane) != 0) & (own_position < capacity):
                    tile_out[own_position] = selected[k] if has_values else first + k * WARP_SIZE
                position = uint32(position + cuda.popc(votes[k]))
            written_count += int(tile_count)
            cuda.syncthreads()
        if block_count == 1 and cuda.threadIdx.x == 0:
            counts[0] = written_count

    return make_dispatcher(write_selected, plan)


def make_unravel(plan: Plan) -> Any:
    """Converts flat indices to those along one axis, whose `stride` counts elements."""
    block_size, width = plan.block_size, plan.width

    def unravel(stride: int, extent: int, flat_indices: Any, out: Any, block_count: int) -> None:
        first, batch = cuda.blockIdx.x * block_size * width + cuda.threadIdx.x, cuda.local.array(width, uint64)
        for k in range(width):
            batch[k] = flat_indices[min(first + k * block_size, out.size - 1)]
        for k in range(width):
            if first + k * block_size < out.size:
                out[first + k * block_size] = batch[k] // stride % extent

    return make_dispatcher(unravel, plan)
