"""A causal filter of 21 taps over a float64 signal."""

import numpy as np
from numba import cuda
from problems import Limit, Problem, compute_launch_config, count_bytes


@cuda.jit
def fir_filter(signal, taps, out):
    i = cuda.grid(1)
    if i < signal.size:
        total = 0.0
        for k in range(taps.size):
            if i - k >= 0:
                total += taps[k] * signal[i - k]
        out[i] = total


def make_problem(random, small):
    n, tap_count = 150_000 if small else 12_000_000, 21
    arguments = random.random(n), np.hamming(tap_count), np.zeros(n)
    macros, limit = {"N": n, "TAP_COUNT": tap_count}, Limit(count_bytes(arguments))
    return Problem(*compute_launch_config((n,), (64,)), arguments, macros=macros, limit=limit)
