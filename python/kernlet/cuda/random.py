"""Random numbers in kernels, from the xoroshiro128+ generator, in the same sequences as Numba's.

Make an array with a state for each thread, and let each thread draw from its own::

    states = create_xoroshiro128p_states(threads, seed=1)

    @cuda.jit
    def noise(states, out):
        i = cuda.grid(1)
        out[i] = xoroshiro128p_normal_float32(states, i)

The functions that take an index are compiled. They can also be called on the host, with a NumPy array of states.
"""

import math
import operator
from typing import Any

import numpy as np

from kernlet import _core, types
from kernlet.host import njit

xoroshiro128p_dtype = np.dtype([("s0", np.uint64), ("s1", np.uint64)], align=True)
xoroshiro128p_type = types.from_dtype(xoroshiro128p_dtype)

_GREATEST_BELOW_ONE = np.float32(1 - 2**-24)
_LEAST_ABOVE_ZERO = np.float32(2**-53)
_JUMP_POLYNOMIAL = (np.uint64(0xBEAC0467EBA5FACB), np.uint64(0xD86B048B86AA9922))


def create_xoroshiro128p_states(n: int, seed: int, subsequence_start: int = 0, stream: Any = 0) -> Any:
    """A device array of ``n`` states, set up as by ``init_xoroshiro128p_states``."""
    states = _core.device_array(n, dtype=xoroshiro128p_dtype, stream=stream)
    init_xoroshiro128p_states(states, seed, subsequence_start, stream)
    return states


def init_xoroshiro128p_states(states: Any, seed: int, subsequence_start: int = 0, stream: Any = 0) -> None:
    """Fills a device array with states that are 2**64 draws apart in the sequence of ``seed``.

    The first state is ``subsequence_start * 2**64`` draws from the beginning.
    """
    states.copy_to_device(_make_states(states, seed, subsequence_start), stream=stream)


def init_xoroshiro128p_states_cpu(states: np.ndarray[Any, Any], seed: int, subsequence_start: int = 0) -> None:
    """The same for a NumPy array."""
    states[...] = _make_states(states, seed, subsequence_start)


def _make_states(template: Any, seed: int, subsequence_start: int) -> np.ndarray[Any, Any]:
    if template.dtype != xoroshiro128p_dtype:
        raise TypeError(f"the states must have xoroshiro128p_dtype, not {template.dtype}")
    if subsequence_start < 0:
        raise ValueError(f"subsequence_start must not be negative, and is {subsequence_start}")
    words = _core.random_states(template.size, int(seed), operator.index(subsequence_start))
    return words.view(xoroshiro128p_dtype).reshape(template.shape)


@njit
def init_xoroshiro128p_state(states: Any, index: Any, seed: Any) -> None:
    """Sets ``states[index]`` to the beginning of the sequence of ``seed``."""
    z = np.uint64(seed) + np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> 27)) * np.uint64(0x94D049BB133111EB)
    state = states[int(index)]
    state.s0 = state.s1 = z ^ (z >> 31)


@njit
def rotl(x: Any, k: Any) -> Any:
    """The 64 bits of ``x``, rotated left by ``k``."""
    return (np.uint64(x) << k) | (np.uint64(x) >> (64 - k))


@njit
def xoroshiro128p_next(states: Any, index: Any) -> Any:
    """Draws a uint64 from ``states[index]``."""
    state = states[int(index)]
    s0, s1 = state.s0, state.s1
    mixed = s0 ^ s1
    state.s0 = rotl(s0, 55) ^ mixed ^ (mixed << 14)
    state.s1 = rotl(mixed, 36)
    return s0 + s1


@njit
def xoroshiro128p_jump(states: Any, index: Any) -> None:
    """Advances ``states[index]`` by 2**64 draws."""
    state = states[int(index)]
    s0 = s1 = np.uint64(0)
    for word in _JUMP_POLYNOMIAL:
        for bit in range(64):
            if (word >> bit) & 1:
                s0 ^= state.s0
                s1 ^= state.s1
            xoroshiro128p_next(states, index)
    state.s0, state.s1 = s0, s1


@njit
def uint64_to_unit_float64(x: Any) -> Any:
    """The top 53 bits of ``x``, as a float64 in [0, 1)."""
    return (np.uint64(x) >> 11) * 2.0**-53


@njit
def _round_to_unit_float32(x: Any) -> Any:
    # Scaling by a power of two is exact, so this rounds as the float64 would, with no float64 arithmetic.
    return np.float32(np.uint64(x) >> 11) * _LEAST_ABOVE_ZERO


@njit
def uint64_to_unit_float32(x: Any) -> Any:
    """The nearest float32 in [0, 1) to ``uint64_to_unit_float64(x)``."""
    return np.fmin(_round_to_unit_float32(x), _GREATEST_BELOW_ONE)


@njit
def xoroshiro128p_uniform_float32(states: Any, index: Any) -> Any:
    """Draws a float32 in [0, 1) from ``states[index]``."""
    return uint64_to_unit_float32(xoroshiro128p_next(states, index))


@njit
def xoroshiro128p_uniform_float64(states: Any, index: Any) -> Any:
    """Draws a float64 in [0, 1) from ``states[index]``."""
    return uint64_to_unit_float64(xoroshiro128p_next(states, index))


@njit
def _box_muller(states: Any, index: Any, float_type: Any) -> Any:
    # Numba's sequence takes float32 draws, and their logarithm, even for a float64 result. Zero has no logarithm.
    radial = np.fmax(_round_to_unit_float32(xoroshiro128p_next(states, index)), _LEAST_ABOVE_ZERO)
    angular = _round_to_unit_float32(xoroshiro128p_next(states, index))
    return math.sqrt(float_type(-2) * math.log(radial)) * math.cos(float_type(2 * math.pi) * angular)


@njit
def xoroshiro128p_normal_float32(states: Any, index: Any) -> Any:
    """A float32 from the standard normal distribution. It takes two draws from ``states[index]``."""
    return _box_muller(states, index, np.float32)


@njit
def xoroshiro128p_normal_float64(states: Any, index: Any) -> Any:
    """A float64 from the standard normal distribution. It takes two draws from ``states[index]``."""
    return _box_muller(states, index, np.float64)
