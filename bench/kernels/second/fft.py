"""One radix-2 stage of Stockham's FFT, on many signals."""

import numpy as np
from numba import cuda
from problems import Problem, compute_launch_config


@cuda.jit
def fft(source, twiddles, span, target):
    i, signal = cuda.grid(2)
    half = source.shape[1] // 2
    if i >= half or signal >= source.shape[0]:
        return
    k = i % span
    even = source[signal, i]
    odd = source[signal, i + half] * twiddles[k * (half // span)]
    j = (i // span) * 2 * span + k
    target[signal, j] = even + odd
    target[signal, j + span] = even - odd


def make_problem(random, small):
    signals, n = 128 if small else 4096, 4096
    source = random.random((signals, 2 * n), np.float32).view(np.complex64)
    twiddles = np.exp(-2j * np.pi * np.arange(n // 2) / n).astype(np.complex64)
    arguments = source, twiddles, 64, np.zeros_like(source)
    return Problem(
        *compute_launch_config((n // 2, signals), (256, 1)), arguments, macros={"N": n, "SIGNALS": signals, "SPAN": 64}
    )
