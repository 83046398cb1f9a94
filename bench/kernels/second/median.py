"""A 3 x 3 median filter over each channel of a photograph."""

import numpy as np
from numba import cuda, uint8
from problems import Problem, compute_launch_config


@cuda.jit
def median(image, out):
    x, y = cuda.grid(2)
    height, width, channels = image.shape
    if x >= width or y >= height:
        return
    window = cuda.local.array(9, uint8)
    for c in range(channels):
        count = 0
        for dy in range(-1, 2):
            for dx in range(-1, 2):
                window[count] = image[min(max(y + dy, 0), height - 1), min(max(x + dx, 0), width - 1), c]
                count += 1
        for i in range(5):
            for j in range(i + 1, 9):
                if window[j] < window[i]:
                    window[i], window[j] = window[j], window[i]
        out[y, x, c] = window[4]


def make_problem(random, small):
    n = 256 if small else 3072
    image = random.integers(0, 256, (n, n, 3), np.uint8)
    return Problem(*compute_launch_config((n, n), (16, 16)), (image, np.zeros_like(image)), macros={"N": n})
