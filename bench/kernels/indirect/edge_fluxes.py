"""Adds the flux across each edge of a mesh to the two cells beside it."""

import numpy as np
from numba import cuda
from problems import Problem, compute_launch_config


@cuda.jit
def edge_fluxes(left, right, conductance, temperature, change):
    edge = cuda.grid(1)
    if edge < left.size:
        i, j = left[edge], right[edge]
        flux = conductance[edge] * (temperature[j] - temperature[i])
        cuda.atomic.add(change, i, flux)
        cuda.atomic.add(change, j, -flux)


def make_problem(random, small):
    cell_count = 100_000 if small else 3_000_000
    left = np.repeat(np.arange(cell_count), 3)
    right = (left + random.integers(1, 3000, left.size)) % cell_count
    arguments = left, right, random.random(left.size), random.random(cell_count), np.zeros(cell_count)
    return Problem(*compute_launch_config((left.size,), (256,)), arguments, is_deterministic=False)
