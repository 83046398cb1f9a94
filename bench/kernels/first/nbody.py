"""The gravitational pull on each body from all the others."""

import math

import numpy as np
from numba import cuda, float32
from problems import Problem, compute_launch_config


@cuda.jit
def nbody(position, mass, softening, acceleration):
    i = cuda.grid(1)
    n = position.shape[0]
    if i >= n:
        return
    ax = ay = az = float32(0)
    for j in range(n):
        dx = position[j, 0] - position[i, 0]
        dy = position[j, 1] - position[i, 1]
        dz = position[j, 2] - position[i, 2]
        squared = dx * dx + dy * dy + dz * dz + softening
        pull = mass[j] / (squared * math.sqrt(squared))
        ax += pull * dx
        ay += pull * dy
        az += pull * dz
    acceleration[i, 0] = ax
    acceleration[i, 1] = ay
    acceleration[i, 2] = az


def make_problem(random, small):
    n = 2048 if small else 32768
    position, mass = random.random((n, 3), np.float32), random.random(n, np.float32)
    arguments = position, mass, np.float32(0.01), np.zeros_like(position)
    return Problem(*compute_launch_config((n,), (128,)), arguments, macros={"N": n}, tolerance=1e-4)
