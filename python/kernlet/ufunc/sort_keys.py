"""Maps the bits of an element to an unsigned integer of the same width whose order is NumPy's."""

import functools
from typing import Any

import numpy as np

from kernlet.ufunc.plan import inline_function


def get_word_type(dtype: np.dtype[Any]) -> Any:
    """The unsigned type in which kernels hold the bits of an element, and its key."""
    return np.uint64 if dtype.itemsize == 8 else np.uint32


def get_largest_bits(dtype: np.dtype[Any]) -> Any:
    """The bits of an element whose key is all ones: a NaN, a NaT, or the largest integer."""
    sign = 1 << (8 * dtype.itemsize - 1)
    return get_word_type(dtype)(sign if dtype.kind in "mM" else 2 * sign - 1 if dtype.kind in "bu" else sign - 1)


@functools.cache
def make_key_function(dtype: np.dtype[Any]) -> Any:
    """Returns a device function. Both zeros have one key, and every NaN and NaT has the largest."""
    word = get_word_type(dtype)
    sign, all_ones = word(1 << (8 * dtype.itemsize - 1)), word(2 ** (8 * dtype.itemsize) - 1)
    if dtype.kind in "bu":

        def get_key(bits: Any) -> Any:
            return word(bits)

    elif dtype.kind in "imM":
        offset = word(dtype.kind != "i")  # NaT is the smallest integer, so this wraps it around.

        def get_key(bits: Any) -> Any:
            return word(word(word(bits) ^ sign) - offset)

    else:
        # e4m3 has no infinity.
        max_bits = word(0x7E if dtype.name == "float8_e4m3fn" else np.array(np.inf, dtype).view(f"u{dtype.itemsize}"))

        def get_key(bits: Any) -> Any:
            magnitude = word(word(bits) & word(sign - 1))
            key = word(word(bits) | sign) if word(bits) < sign else word(sign - magnitude)
            return all_ones if magnitude > max_bits else key

    return inline_function(get_key)
