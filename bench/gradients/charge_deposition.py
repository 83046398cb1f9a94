"""Plasma physics: depositing particles' charges on a grid, with quadratic weights and atomics."""

import numpy as np

from kernlet import cuda

jit = cuda.jit(promotion="numpy")
INPUTS, OUTPUT = ("position", "charge"), "density"
SCALE = 1 << 15


@jit
def forward(position, charge, density):
    i = cuda.grid(1)
    x = position[i] * SCALE
    cell, offset = int(x), x - np.floor(x)
    cuda.atomic.add(density, cell, charge[i] * 0.5 * (1 - offset) ** 2)
    cuda.atomic.add(density, cell + 1, charge[i] * (0.75 - (offset - 0.5) ** 2))
    cuda.atomic.add(density, cell + 2, charge[i] * 0.5 * offset**2)


@jit
def backward(position, charge, density, position_grad, charge_grad, density_grad):
    i = cuda.grid(1)
    x = position[i] * SCALE
    cell, offset = int(x), x - np.floor(x)
    left, middle, right = density_grad[cell], density_grad[cell + 1], density_grad[cell + 2]
    charge_grad[i] += left * 0.5 * (1 - offset) ** 2 + middle * (0.75 - (offset - 0.5) ** 2) + right * 0.5 * offset**2
    position_grad[i] += SCALE * charge[i] * (left * (offset - 1) + middle * (1 - 2 * offset) + right * offset)


def compute_with_torch(position, charge, density):
    x = position * SCALE
    cell, offset = x.long(), x - x.floor()
    for k, weight in enumerate([0.5 * (1 - offset) ** 2, 0.75 - (offset - 0.5) ** 2, 0.5 * offset**2]):
        density = density.index_add(0, cell + k, charge * weight)
    return density


def make_problem(make_reals, is_small):
    count = 1 << (12 if is_small else 22)
    return count // 256, 256, [make_reals(count), make_reals(count), np.zeros(2 * SCALE, "f4")]
