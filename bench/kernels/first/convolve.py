"""An image filtered with a 7 x 7 mask."""

import numpy as np
from numba import cuda, float32
from problems import Problem, compute_launch_config


@cuda.jit
def convolve(image, mask, result):
    x, y = cuda.grid(2)
    height, width = image.shape
    if y >= height or x >= width:
        return
    half_y = mask.shape[0] // 2
    half_x = mask.shape[1] // 2
    total = float32(0)
    for k in range(mask.shape[0]):
        for m in range(mask.shape[1]):
            row = y + k - half_y
            column = x + m - half_x
            if row >= 0 and row < height and column >= 0 and column < width:
                total += mask[k, m] * image[row, column]
    result[y, x] = total


def make_problem(random, small):
    n = 512 if small else 3072
    image, mask = random.random((n, n), np.float32), random.random((7, 7), np.float32)
    return Problem(
        *compute_launch_config(image.shape, (32, 8)), (image, mask, np.zeros_like(image)), macros={"N": n, "K": 7}
    )
