"""Adds a constant to each channel of an RGB image of bytes, with saturation."""

import numpy as np
from numba import cuda
from problems import Limit, Problem, compute_launch_config, count_bytes, make_random_bytes


@cuda.jit
def brighten(image, amount, out):
    i, j = cuda.grid(2)
    if i < image.shape[0] and j < image.shape[1]:
        for channel in range(3):
            value = image[i, j, channel] + amount
            if value > 255:
                value = 255
            elif value < 0:
                value = 0
            out[i, j, channel] = value


def make_problem(random, small):
    n = 500 if small else 5400
    arguments = make_random_bytes(random, (n, n, 3)), 40, np.zeros((n, n, 3), np.uint8)
    limit = Limit(count_bytes(arguments))
    return Problem(*compute_launch_config((n, n), (32, 32)), arguments, macros={"N": n}, limit=limit)
