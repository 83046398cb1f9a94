"""A float64 image filtered with 5 x 5 Gaussian weights. Coordinates are clamped at the edges."""

import numpy as np
from numba import cuda
from problems import Limit, Problem, compute_launch_config, count_bytes


@cuda.jit
def gaussian_blur(image, weights, blurred):
    i, j = cuda.grid(2)
    height, width = image.shape
    if i >= height or j >= width:
        return
    radius = weights.shape[0] // 2
    total = 0.0
    for di in range(-radius, radius + 1):
        for dj in range(-radius, radius + 1):
            row = min(max(i + di, 0), height - 1)
            column = min(max(j + dj, 0), width - 1)
            total += image[row, column] * weights[di + radius, dj + radius]
    blurred[i, j] = total


def make_problem(random, small):
    n = 400 if small else 3600
    profile = np.exp(-0.5 * np.arange(-2, 3) ** 2)
    arguments = random.random((n, n)), np.outer(profile, profile) / profile.sum() ** 2, np.zeros((n, n))
    limit = Limit(count_bytes(arguments))
    return Problem(*compute_launch_config((n, n), (16, 16)), arguments, macros={"N": n, "RADIUS": 2}, limit=limit)
