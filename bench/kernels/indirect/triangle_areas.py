"""The area of each triangle of a mesh."""

import math

import numpy as np
from numba import cuda
from problems import Problem, compute_launch_config


@cuda.jit
def triangle_areas(points, triangles, areas):
    t = cuda.grid(1)
    if t < areas.size:
        a, b, c = triangles[t, 0], triangles[t, 1], triangles[t, 2]
        ux, uy, uz = points[b, 0] - points[a, 0], points[b, 1] - points[a, 1], points[b, 2] - points[a, 2]
        vx, vy, vz = points[c, 0] - points[a, 0], points[c, 1] - points[a, 1], points[c, 2] - points[a, 2]
        x, y, z = uy * vz - uz * vy, uz * vx - ux * vz, ux * vy - uy * vx
        areas[t] = math.sqrt(x * x + y * y + z * z) / 2


def make_problem(random, small):
    side = 400 if small else 2000
    corners = np.arange(side * side - side - 1, dtype=np.int32)[:, None]
    triangles = np.concatenate([corners + np.int32([0, 1, side]), corners + np.int32([1, side + 1, side])])
    arguments = random.random((side * side, 3), np.float32), triangles, np.zeros(len(triangles), np.float32)
    return Problem(*compute_launch_config((len(triangles),), (256,)), arguments)
