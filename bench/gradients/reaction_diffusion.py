"""Partial differential equations: one step of Fisher's equation, with a five-point stencil."""

import numpy as np

from kernlet import cuda

jit = cuda.jit(promotion="numpy")
INPUTS, OUTPUT = ("u", "growth"), "stepped"


@jit
def forward(u, growth, stepped):
    j, i = cuda.grid(2)
    centre = u[i + 1, j + 1]
    laplacian = u[i, j + 1] + u[i + 2, j + 1] + u[i + 1, j] + u[i + 1, j + 2] - 4 * centre
    stepped[i, j] = centre + 0.2 * laplacian + growth[i, j] * centre * (1 - centre)


@jit
def backward(u, growth, stepped, u_grad, growth_grad, stepped_grad):
    """Each thread gathers from its neighbours, and those at an edge also update the margin."""
    j, i = cuda.grid(2)
    centre, gradient, size = u[i + 1, j + 1], stepped_grad[i, j], len(stepped)
    growth_grad[i, j] += gradient * centre * (1 - centre)
    total = gradient * (0.2 + growth[i, j] * (1 - 2 * centre))
    for row, column in cuda.literal_unroll(((i - 1, j), (i + 1, j), (i, j - 1), (i, j + 1))):
        if 0 <= row < size and 0 <= column < size:
            total += 0.2 * stepped_grad[row, column]
        else:
            u_grad[row + 1, column + 1] += 0.2 * gradient
    u_grad[i + 1, j + 1] += total


def compute_with_torch(u, growth, stepped):
    centre = u[1:-1, 1:-1]
    laplacian = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - 4 * centre
    return centre + 0.2 * laplacian + growth * centre * (1 - centre)


def make_problem(make_reals, is_small):
    size = 64 if is_small else 2048
    arguments = [make_reals(size + 2, size + 2), make_reals(size, size), np.zeros((size, size), "f4")]
    return (size // 32, size // 8), (32, 8), arguments
