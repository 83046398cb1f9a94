"""Prepares an image for a neural network: interleaved bytes to standardised float32 planes."""

import numpy as np
from numba import cuda
from problems import Limit, Problem, compute_launch_config, count_bytes, make_random_bytes


@cuda.jit
def normalise_image(image, means, deviations, planes):
    x, y = cuda.grid(2)
    if x >= image.shape[1] or y >= image.shape[0]:
        return
    for c in range(image.shape[2]):
        planes[c, y, x] = (image[y, x, c] / 255.0 - means[c]) / deviations[c]


def make_problem(random, small):
    height, width = (360, 480) if small else (3000, 4000)
    statistics = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])
    arguments = make_random_bytes(random, (height, width, 3)), *statistics, np.zeros((3, height, width), np.float32)
    macros, limit = {"HEIGHT": height, "WIDTH": width}, Limit(count_bytes(arguments))
    return Problem(*compute_launch_config((width, height), (16, 16)), arguments, macros=macros, limit=limit)
