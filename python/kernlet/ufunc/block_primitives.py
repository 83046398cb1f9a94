"""Device functions with which a block processes a tile, for the kernels of sorts and scans."""

from typing import Any

from numpy import uint32

from kernlet.ufunc.plan import FULL_MASK, WARP_SIZE, cuda, inline_function


@inline_function
def claim_tile(counters: Any, index: int, tiles_per_row: Any) -> tuple[Any, Any, Any]:
    """Returns the block's tile, its row, and its index in that row. ``counters[index]`` starts at 0.

    Tiles are numbered in the order in which blocks start. So a block that waits only for earlier tiles waits for blocks
    that are running, however the device schedules them. This includes a barrier.
    """
    shared = cuda.shared.array(2, uint32)
    if cuda.threadIdx.x == 0:
        tile = shared[0] = uint32(cuda.atomic.add(counters, index, 1))
        shared[1] = tile // uint32(tiles_per_row) if tile >= tiles_per_row else 0
    cuda.syncthreads()
    return shared[0], shared[1], uint32(shared[0] - shared[1] * uint32(tiles_per_row))


@inline_function
def load_tile(values: Any, array: Any, step: int, remaining: Any, default: Any) -> None:
    """Fills the local array `values` from ``array[:remaining:step]``, and pads it with `default`.

    All but a row's last tile take the first branch, which has no test between its loads.
    """
    if remaining > (values.size - 1) * step:
        for k in range(values.size):
            values[k] = array[k * step]
        return
    for k in range(values.size):
        values[k] = default
        if k * step < remaining:
            values[k] = array[k * step]


@inline_function
def store_tile(array: Any, indices: Any, values: Any, step: int, remaining: Any) -> None:
    """Sets ``array[indices[k]]`` to ``values[k]`` for each k that ``load_tile`` would not pad."""
    if remaining > (values.size - 1) * step:
        for k in range(values.size):
            array[indices[k]] = values[k]
        return
    for k in range(values.size):
        if k * step < remaining:
            array[indices[k]] = values[k]


@inline_function
def _shuffle_up(value: Any, distance: int) -> Any:
    if isinstance(value, complex):
        return complex(
            cuda.shfl_up_sync(FULL_MASK, value.real, distance), cuda.shfl_up_sync(FULL_MASK, value.imag, distance)
        )
    return cuda.shfl_up_sync(FULL_MASK, value, distance)


@inline_function
def scan_block(value: Any, add: Any, zero: Any, warp_totals: Any) -> tuple[Any, Any]:
    """Returns the sum of `value` over the earlier threads, and over all threads.

    `warp_totals` is a shared array with an element for each of the first warps; any others count as `zero`. A barrier
    must separate two calls with the same array. Unlike ``cuda.block.scan``, this does not check for threads that have
    returned. So the kernel cannot raise, which would add a test to each loop that waits for another block.
    """
    warp, lane = cuda.threadIdx.x // WARP_SIZE, cuda.threadIdx.x % WARP_SIZE
    for step in range(5):
        earlier = _shuffle_up(value, 1 << step)
        value = add(earlier, value) if lane >= 1 << step else value
    if lane == WARP_SIZE - 1 and warp < warp_totals.size:
        warp_totals[warp] = value
    earlier = _shuffle_up(value, 1)
    cuda.syncthreads()
    prefix = total = zero
    for other_warp in range(warp_totals.size):
        prefix = total if other_warp == warp else prefix
        total = add(total, warp_totals[other_warp])
    return add(prefix, earlier) if lane else prefix, total
