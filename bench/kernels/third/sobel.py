"""Sobel's edge detector on an image of bytes."""

import numpy as np
from numba import cuda, int32
from problems import Limit, Problem, compute_launch_config, count_bytes, make_random_bytes


@cuda.jit
def sobel(image, edges):
    x, y = cuda.grid(2)
    if 0 < y < image.shape[0] - 1 and 0 < x < image.shape[1] - 1:
        left = int32(image[y - 1, x - 1]) + 2 * int32(image[y, x - 1]) + int32(image[y + 1, x - 1])
        right = int32(image[y - 1, x + 1]) + 2 * int32(image[y, x + 1]) + int32(image[y + 1, x + 1])
        top = int32(image[y - 1, x - 1]) + 2 * int32(image[y - 1, x]) + int32(image[y - 1, x + 1])
        bottom = int32(image[y + 1, x - 1]) + 2 * int32(image[y + 1, x]) + int32(image[y + 1, x + 1])
        edges[y, x] = min(abs(right - left) + abs(bottom - top), 255)


def make_problem(random, small):
    n = 768 if small else 8192
    arguments = make_random_bytes(random, (n, n)), np.zeros((n, n), np.uint8)
    limit = Limit(count_bytes(arguments))
    return Problem(*compute_launch_config((n, n), (32, 32)), arguments, macros={"N": n}, limit=limit)
