"""cuda.random, against the generator's definition in Python's integers."""

import math

import numpy as np
import pytest

from kernlet import cuda
from kernlet.cuda import random

MASK = 2**64 - 1


def advance_state(s0, s1):
    s1 ^= s0
    return ((s0 << 55 | s0 >> 9) ^ s1 ^ s1 << 14) & MASK, (s1 << 36 | s1 >> 28) & MASK


def jump_state(state):
    total = (0, 0)
    for bit in range(128):
        if 0xD86B048B86AA9922_BEAC0467EBA5FACB >> bit & 1:
            total = (total[0] ^ state[0], total[1] ^ state[1])
        state = advance_state(*state)
    return total


def create_host_states(*arguments):
    return random.create_xoroshiro128p_states(*arguments).copy_to_host().tolist()


def test_consecutive_states_are_one_jump_apart():
    # SplitMix64's published first output for the seed 1234567.
    expected = [(6457827717110365317,) * 2]
    for _ in range(40):
        expected.append(jump_state(expected[-1]))
    assert create_host_states(41, 1234567) == expected
    assert create_host_states(4, 1234567, 37) == expected[37:]
    assert create_host_states(3, 5, 2**50 - 1)[1:] == create_host_states(2, 5, 2**50)
    assert create_host_states(2, -1) == create_host_states(2, MASK)
    assert create_host_states(0, 1) == []
    with pytest.raises(ValueError, match="negative"):
        create_host_states(1, 1, -1)


@cuda.jit
def draw_samples(states, out):
    i = cuda.grid(1)
    out[i, 0] = random.xoroshiro128p_uniform_float64(states, i)
    out[i, 1] = random.xoroshiro128p_uniform_float32(states, i)
    out[i, 2] = random.xoroshiro128p_normal_float32(states, i)
    out[i, 3] = random.xoroshiro128p_normal_float64(states, i)


def test_samples_match_the_reference_sequence():
    states, out = random.create_xoroshiro128p_states(64, seed=1), np.zeros((64, 4))
    before = states.copy_to_host().tolist()
    draw_samples[2, 32](states, out)
    for state, row, after in zip(before, out, states.copy_to_host().tolist(), strict=True):
        uniforms = []
        for _ in range(6):
            uniforms.append((sum(state) & MASK) // 2**11 / 2**53)
            state = advance_state(*state)
        uniforms_float32 = np.float32(uniforms).tolist()
        normals = [
            math.sqrt(-2 * math.log(uniforms_float32[n])) * math.cos(2 * math.pi * uniforms_float32[n + 1])
            for n in (2, 4)
        ]
        assert (row[0], row[1], after) == (uniforms[0], uniforms_float32[1], state)
        assert row[2:] == pytest.approx(normals, abs=3e-6)


def test_samples_from_extreme_states_stay_in_range():
    @cuda.jit
    def kernel(states, out):
        out[0] = random.xoroshiro128p_uniform_float32(states, 0)
        out[1] = random.xoroshiro128p_normal_float32(states, 1)

    out = np.zeros(2, np.float32)
    kernel[1, 1](np.array([(MASK, 0), (MASK, 1)], random.xoroshiro128p_dtype), out)
    assert out[0] == np.nextafter(np.float32(1), 0)
    assert np.isfinite(out[1])


def test_states_initialised_in_a_kernel_are_usable_on_the_host():
    @cuda.jit
    def kernel(states):
        random.init_xoroshiro128p_state(states, 0, 9)
        random.xoroshiro128p_jump(states, 0)

    states = np.zeros(1, random.xoroshiro128p_dtype)
    kernel[1, 1](states)
    (state,) = create_host_states(1, 9, 1)
    assert random.xoroshiro128p_next(states, 0) == sum(state) & MASK
    assert states.tolist() == [advance_state(*state)]
