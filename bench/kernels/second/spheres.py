"""Ray casting: the depth of the nearest sphere at each pixel."""

import math

import numpy as np
from numba import cuda, float32
from problems import Problem, compute_launch_config


@cuda.jit(device=True)
def hit(sphere, direction):
    along = sphere[0] * direction[0] + sphere[1] * direction[1] + sphere[2] * direction[2]
    away = sphere[0] * sphere[0] + sphere[1] * sphere[1] + sphere[2] * sphere[2] - along * along
    inside = sphere[3] * sphere[3] - away
    return along - math.sqrt(inside) if inside > 0 else float32(math.inf)


@cuda.jit
def spheres(scene, depth):
    x, y = cuda.grid(2)
    height, width = depth.shape
    if x >= width or y >= height:
        return
    u, v = float32(x / width - 0.5), float32(y / height - 0.5)
    length = math.sqrt(u * u + v * v + float32(1))
    direction = u / length, v / length, float32(1) / length
    nearest = float32(100)
    for s in range(scene.shape[0]):
        nearest = min(nearest, hit(scene[s], direction))
    depth[y, x] = nearest


def make_problem(random, small):
    n = 256 if small else 2048
    scene = random.uniform([-4, -4, 8, 0.1], [4, 4, 12, 0.6], (100, 4)).astype(np.float32)
    arguments = scene, np.zeros((n, n), np.float32)
    return Problem(*compute_launch_config((n, n), (16, 16)), arguments, macros={"N": n, "SPHERES": 100}, tolerance=1e-3)
