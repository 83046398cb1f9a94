"""One generation of the game of Life on a torus."""

import numpy as np
from numba import cuda
from problems import Problem, compute_launch_config


@cuda.jit
def life(cells, next_cells):
    column, row = cuda.grid(2)
    rows, columns = cells.shape
    if row >= rows or column >= columns:
        return
    neighbours = 0
    for dr in (-1, 0, 1):
        for dc in (-1, 0, 1):
            if dr != 0 or dc != 0:
                neighbours += cells[(row + dr) % rows, (column + dc) % columns]
    next_cells[row, column] = neighbours == 3 or (neighbours == 2 and cells[row, column] == 1)


def make_problem(random, small):
    n = 700 if small else 5000
    cells = random.integers(0, 2, (n, n), np.int32)
    return Problem(*compute_launch_config((n, n), (32, 8)), (cells, np.zeros_like(cells)), macros={"N": n})
