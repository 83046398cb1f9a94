"""Morphological dilation of an image of bytes: the largest value in each 3 x 3 window."""

import numpy as np
from numba import cuda
from problems import Limit, Problem, compute_launch_config, count_bytes, make_random_bytes


@cuda.jit
def dilate(image, out):
    row, column = cuda.grid(2)
    rows, columns = image.shape
    if row < rows and column < columns:
        largest = 0
        for r in range(row - 1, row + 2):
            for c in range(column - 1, column + 2):
                if 0 <= r < rows and 0 <= c < columns and image[r, c] > largest:
                    largest = image[r, c]
        out[row, column] = largest


def make_problem(random, small):
    n = 600 if small else 8000
    arguments = make_random_bytes(random, (n, n)), np.zeros((n, n), np.uint8)
    limit = Limit(count_bytes(arguments))
    return Problem(*compute_launch_config((n, n), (16, 16)), arguments, macros={"N": n}, limit=limit)
