"""Astrophysics: the potential at each body, from all the others."""

import math

import numpy as np

from kernlet import cuda

jit = cuda.jit(promotion="numpy")
INPUTS, OUTPUT = ("position",), "potential"


@jit
def forward(position, mass, potential):
    i = cuda.grid(1)
    x, y, z = position[i, 0], position[i, 1], position[i, 2]
    total = np.float32(0)
    for j in range(mass.size):
        dx, dy, dz = position[j, 0] - x, position[j, 1] - y, position[j, 2] - z
        total += mass[j] / math.sqrt(dx * dx + dy * dy + dz * dz + 0.01)
    potential[i] = total


@jit
def backward(position, mass, potential, position_grad, potential_grad):
    """The pairs are symmetric, so each thread gathers its body's whole gradient."""
    i = cuda.grid(1)
    x, y, z, own_mass, own_grad = position[i, 0], position[i, 1], position[i, 2], mass[i], potential_grad[i]
    x_grad = y_grad = z_grad = np.float32(0)
    for j in range(mass.size):
        dx, dy, dz = position[j, 0] - x, position[j, 1] - y, position[j, 2] - z
        inverse = 1 / math.sqrt(dx * dx + dy * dy + dz * dz + 0.01)
        weight = (own_grad * mass[j] + potential_grad[j] * own_mass) * inverse**3
        x_grad, y_grad, z_grad = x_grad + weight * dx, y_grad + weight * dy, z_grad + weight * dz
    position_grad[i, 0] += x_grad
    position_grad[i, 1] += y_grad
    position_grad[i, 2] += z_grad


def compute_with_torch(position, mass, potential):
    return (mass * (((position - position[:, None]) ** 2).sum(2) + 0.01).rsqrt()).sum(1)


def make_problem(make_reals, is_small):
    count = 256 if is_small else 8192
    return count // 64, 64, [make_reals(count, 3), make_reals(count), np.zeros(count, "f4")]
