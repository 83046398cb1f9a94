"""The kernels of a stable sort of each row of a matrix. src/python/operations/sort.c launches them.

They move the elements' bits, and compute a key from them (sort_keys.py) wherever they compare. So every dtype of one
size has the same arrays, and a NaN keeps its payload.

A short row is merge-sorted by one block. A long one takes a least-significant-digit radix sort in the manner of
Onesweep (Adinets and Merrill, 2022): one kernel counts the digits for all passes, and then each pass reads and writes
the elements once.
"""

from typing import Any

import numpy as np
from numpy import int32, uint32

from kernlet import _core
from kernlet.ufunc.block_primitives import claim_tile, load_tile, scan_block, store_tile
from kernlet.ufunc.plan import FULL_MASK, WARP_SIZE, Plan, cuda, inline_function, make_dispatcher
from kernlet.ufunc.sort_keys import get_largest_bits, get_word_type, make_key_function

_permute_bytes = _core.kernel_names("cuda.libdevice")["byte_perm"]

RADIX_BITS = 8
RADIX = 1 << RADIX_BITS

# A tile's state for one digit is 0 until it has counted its elements. It is then 1 plus that count, and finally
# INCLUSIVE plus the index in the row that follows its last element with that digit. So it only increases.
INCLUSIVE = 1 << 16


@inline_function
def _pad_index(index: Any) -> Any:
    """Keeps the probes of a binary search, which are a power of two apart, in different banks."""
    return uint32(index + (index >> 5))


def make_merge_sort(plan: Plan, dtype: np.dtype[Any], returns_indices: bool) -> Any:
    """A block sorts a tile of whole rows, each padded to ``2 ** length_bits`` elements.

    A thread keeps its ``width`` elements, and tracks their positions. In each round, an element moves by the number of
    elements of the neighbouring run that precede it, which a binary search finds.
    """
    block_size, width = plan.block_size, plan.width
    tile_length, word = block_size * width, get_word_type(dtype)
    get_key, padding = make_key_function(dtype), get_largest_bits(dtype)

    def merge_sort(source: Any, result: Any, length_bits: int, block_count: int) -> None:
        runs = cuda.shared.array(tile_length + tile_length // 32, word)
        elements, keys = cuda.local.array(width, word), cuda.local.array(width, word)
        positions = cuda.local.array(width, uint32)
        first_row, column_mask = cuda.blockIdx.x * (tile_length >> length_bits), uint32((1 << length_bits) - 1)
        for k in range(width):
            position = positions[k] = uint32(k * block_size + cuda.threadIdx.x)
            row, column = first_row + (position >> length_bits), position & column_mask
            elements[k] = source[row, column] if row < source.shape[0] and column < source.shape[1] else padding
            keys[k] = get_key(elements[k])

        for run_bits in range(length_bits):
            run_length = uint32(1 << run_bits)
            for k in range(width):
                runs[_pad_index(positions[k])] = keys[k]
            cuda.syncthreads()
            for k in range(width):
                key, is_second = keys[k], positions[k] & run_length != 0
                start = end = uint32((positions[k] ^ run_length) & -run_length)
                for probe_index in range(run_bits + 1):
                    step = uint32(max(int(run_length) >> (probe_index + 1), 1))
                    other = runs[_pad_index(uint32(end + step - 1))]
                    end = uint32(end + cuda.selp((other < key) | (other == key) & is_second, step, uint32(0)))
                positions[k] = (positions[k] & ~run_length) + (end - start)
            cuda.syncthreads()

        for k in range(width):
            row, column = first_row + (positions[k] >> length_bits), positions[k] & column_mask
            if row < source.shape[0] and column < source.shape[1]:
                result[row, column] = (
                    (k * block_size + cuda.threadIdx.x) & column_mask if returns_indices else elements[k]
                )

    return make_dispatcher(merge_sort, plan)


@inline_function
def _extract_digit(key: Any, pass_index: Any) -> Any:
    """Byte `pass_index` of `key`. For a 32-bit key that is one instruction, with zeros from the second operand."""
    if isinstance(key, np.uint64):
        return uint32(_permute_bytes(int32(key), int32(key >> 32), int32(pass_index)) & RADIX - 1)
    return uint32(_permute_bytes(int32(key), 0, int32(0x4440 | pass_index)))


def make_count_digits(plan: Plan, dtype: np.dtype[Any], returns_indices: bool) -> Any:
    """A block of RADIX threads adds the digits of one chunk of a row to the row's histogram for each pass."""
    width, pass_count, word, get_key = plan.width, dtype.itemsize, get_word_type(dtype), make_key_function(dtype)

    def count_digits(source: Any, histograms: Any, chunk_length: int, block_count: int) -> None:
        counts, elements = cuda.shared.array((pass_count, RADIX), uint32), cuda.local.array(width, word)
        thread = uint32(cuda.threadIdx.x)
        row, chunk = divmod(uint32(cuda.blockIdx.x), uint32(uint32(block_count) // uint32(source.shape[0])))
        for pass_index in range(pass_count):
            counts[pass_index, thread] = 0
        cuda.syncthreads()
        stop = min((chunk + 1) * chunk_length, source.shape[1])
        for first in range(chunk * chunk_length + thread, stop, width * RADIX):
            for k in range(width):
                elements[k] = source[row, uint32(min(first + k * RADIX, stop - 1))]
            for k in range(width):
                if first + k * RADIX < stop:
                    key = get_key(elements[k])
                    for pass_index in range(pass_count):
                        cuda.atomic.add(counts, (pass_index, _extract_digit(key, pass_index)), 1)
        cuda.syncthreads()
        for pass_index in range(pass_count):
            if counts[pass_index, thread]:
                cuda.atomic.add(histograms, (row, pass_index, thread), counts[pass_index, thread])

    return make_dispatcher(count_digits, plan)


@inline_function
def _add_counts(x: Any, y: Any) -> Any:
    return uint32(x + y)


@inline_function
def _match_digit(digit: Any) -> Any:
    """The lanes that have the same digit. A ballot for each bit is faster than ``match_any_sync``."""
    peers = uint32(FULL_MASK)
    for bit in range(RADIX_BITS):
        # selp hides the mask from NVVM, which would test the bit in two ways. ptxas then removes it.
        mask = cuda.selp(cuda.threadIdx.x != 0, uint32(1 << bit), uint32(1 << bit))
        is_set = uint32(digit & mask) != 0
        votes = uint32(cuda.ballot_sync(FULL_MASK, is_set))
        peers = uint32(peers & cuda.selp(is_set, votes, uint32(~votes)))
    return peers


def make_radix_pass(plan: Plan, dtype: np.dtype[Any], returns_indices: bool) -> Any:
    """A block partitions a tile by one digit in shared memory, and writes each part after those of the earlier tiles.

    It learns their sizes by decoupled look-back through ``states``.
    """
    block_size, width, word = plan.block_size, plan.width, get_word_type(dtype)
    tile_length, warp_count, last_pass = block_size * width, block_size // WARP_SIZE, dtype.itemsize - 1
    get_key, padding = make_key_function(dtype), get_largest_bits(dtype)

    @inline_function
    def get_digit(element: Any, pass_index: Any) -> Any:
        return _extract_digit(get_key(element), pass_index)

    def radix_pass(
        source: Any,
        target: Any,
        source_indices: Any,
        target_indices: Any,
        final_indices: Any,
        tile_counters: Any,
        histograms: Any,
        states: Any,
        pass_index: int,
        block_count: int,
    ) -> None:
        buffer = cuda.shared.array(tile_length, word)
        cursors = cuda.shared.array((warp_count, RADIX), uint32)  # A warp's count of a digit, then its next position.
        displacements = cuda.shared.array(RADIX, uint32)  # From a position in the tile to one in the row.
        warp_totals = cuda.shared.array(RADIX // WARP_SIZE, uint32)
        elements, positions = cuda.local.array(width, word), cuda.local.array(width, uint32)
        thread, warp, lane = cuda.threadIdx.x, cuda.threadIdx.x // WARP_SIZE, cuda.threadIdx.x % WARP_SIZE

        for k in range(RADIX // WARP_SIZE):
            cursors[warp, k * WARP_SIZE + lane] = 0
        tile, row, tile_in_row = claim_tile(tile_counters, pass_index, (source.shape[1] - 1) // tile_length + 1)
        start = uint32(tile_in_row * tile_length)
        length = int32(min(source.shape[1] - start, tile_length))

        # A warp has consecutive elements, and ranks them in order. Padding has the last digit, so it ends the tile.
        first = int32(warp * WARP_SIZE * width + lane)
        load_tile(elements, source[row, uint32(start + first) :], WARP_SIZE, int32(length - first), padding)
        for k in range(width):
            cuda.atomic.add(cursors, (warp, get_digit(elements[k], pass_index)), 1)
        cuda.syncthreads()

        # Thread i serves digit i. It publishes the count before the ranking, so later tiles rarely wait.
        count = uint32(0)
        if thread < RADIX:
            for other_warp in range(warp_count):
                count = uint32(count + cursors[other_warp, thread])
            if start:
                cuda.atomic.max(states, (tile, thread), count + 1)
        digit_start, _ = scan_block(count, _add_counts, uint32(0), warp_totals)
        if thread < RADIX:
            cursor = digit_start
            for other_warp in range(warp_count):
                cursors[other_warp, thread], cursor = cursor, uint32(cursor + cursors[other_warp, thread])
        cuda.syncthreads()

        for k in range(width):
            digit = get_digit(elements[k], pass_index)
            peers = _match_digit(digit)
            rank, leader = uint32(cuda.popc(uint32(peers & cuda.lanemask_lt()))), int32(31 - cuda.clz(peers))
            cursor = uint32(0)
            if lane == leader:
                cursor = cuda.atomic.add(cursors, (warp, digit), rank + 1)
            positions[k] = cuda.shfl_sync(FULL_MASK, cursor, leader) + rank
            buffer[positions[k]] = elements[k]

        prefix = uint32(0)
        if not start:
            row_count = histograms[row, pass_index, thread] if thread < RADIX else uint32(0)
            prefix, _ = scan_block(row_count, _add_counts, uint32(0), warp_totals)
        if thread < RADIX:
            predecessor = uint32(tile - 1)
            while start:
                state = cuda._load_relaxed(states, (predecessor, thread))
                if state >= INCLUSIVE:
                    prefix = uint32(prefix + state - INCLUSIVE)
                    break
                if state:
                    prefix, predecessor = uint32(prefix + state - 1), uint32(predecessor - 1)
            cuda.atomic.max(states, (tile, thread), uint32(prefix + count + INCLUSIVE))
            displacements[thread] = prefix - digit_start
        cuda.syncthreads()

        columns, remaining = cuda.local.array(width, uint32), int32(length - thread)
        for k in range(width):
            elements[k] = buffer[k * block_size + thread]
            columns[k] = displacements[get_digit(elements[k], pass_index)] + k * block_size + thread
        if not returns_indices or pass_index != last_pass:
            store_tile(target[row], columns, elements, block_size, remaining)
        if not returns_indices:
            return

        if pass_index:
            load_tile(
                elements, source_indices[row, uint32(start + first) :], WARP_SIZE, int32(length - first), uint32(0)
            )
        else:
            for k in range(width):
                elements[k] = start + first + k * WARP_SIZE
        cuda.syncthreads()
        for k in range(width):
            buffer[positions[k]] = elements[k]
        cuda.syncthreads()
        for k in range(width):
            elements[k] = buffer[k * block_size + thread]
        if pass_index == last_pass:
            store_tile(final_indices[row], columns, elements, block_size, remaining)
        else:
            store_tile(target_indices[row], columns, elements, block_size, remaining)

    return make_dispatcher(radix_pass, plan, 2 if returns_indices or word is np.uint64 else 3)
