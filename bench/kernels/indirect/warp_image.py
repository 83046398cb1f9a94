"""Resamples an image bilinearly along a field of displacements."""

import numpy as np
from numba import cuda, float32
from problems import Problem, compute_launch_config


@cuda.jit
def warp_image(image, rows, columns, out):
    x, y = cuda.grid(2)
    if y < out.shape[0] and x < out.shape[1]:
        i, j = int(rows[y, x]), int(columns[y, x])
        v, u = rows[y, x] - float32(i), columns[y, x] - float32(j)
        top = image[i, j] + u * (image[i, j + 1] - image[i, j])
        bottom = image[i + 1, j] + u * (image[i + 1, j + 1] - image[i + 1, j])
        out[y, x] = top + v * (bottom - top)


def make_problem(random, small):
    side = 512 if small else 4096
    grids = np.indices((side, side), np.float32) + 6 * random.random((2, side, side), np.float32)
    arguments = random.random((side + 8, side + 8), np.float32), *grids, np.zeros((side, side), np.float32)
    return Problem(*compute_launch_config((side, side), (32, 8)), arguments)
