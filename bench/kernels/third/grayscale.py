"""An RGB image of bytes converted to grey, with Python floats as the weights."""

import numpy as np
from numba import cuda
from problems import Limit, Problem, compute_launch_config, count_bytes, make_random_bytes


@cuda.jit
def grayscale(rgb, gray):
    row, column = cuda.grid(2)
    if row >= rgb.shape[0] or column >= rgb.shape[1]:
        return
    red = rgb[row, column, 0]
    green = rgb[row, column, 1]
    blue = rgb[row, column, 2]
    gray[row, column] = 0.299 * red + 0.587 * green + 0.114 * blue


def make_problem(random, small):
    n = 720 if small else 7200
    arguments = make_random_bytes(random, (n, n, 3)), np.zeros((n, n), np.uint8)
    limit = Limit(count_bytes(arguments))
    # Which product is fused into a sum decides the truncation where the exact result is an integer.
    return Problem(
        *compute_launch_config((n, n), (16, 16)), arguments, macros={"N": n}, integer_tolerance=1, limit=limit
    )
