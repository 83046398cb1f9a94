"""Neural networks: RMS normalisation, with a block for each row."""

import math

import numpy as np

from kernlet import cuda

jit = cuda.jit(promotion="numpy")
INPUTS, OUTPUT = ("x", "gain"), "y"


@jit
def forward(x, gain, y):
    row, width = cuda.blockIdx.x, x.shape[1]
    total = np.float32(0)
    for j in range(cuda.threadIdx.x, width, cuda.blockDim.x):
        total += x[row, j] ** 2
    scale = 1 / math.sqrt(cuda.block.sum(total) / np.float32(width) + 1e-5)
    for j in range(cuda.threadIdx.x, width, cuda.blockDim.x):
        y[row, j] = x[row, j] * scale * gain[j]


@jit
def backward(x, gain, y, x_grad, gain_grad, y_grad):
    row, width = cuda.blockIdx.x, x.shape[1]
    total = product = np.float32(0)
    for j in range(cuda.threadIdx.x, width, cuda.blockDim.x):
        total += x[row, j] ** 2
        product += y_grad[row, j] * gain[j] * x[row, j]
    total, product = cuda.block.sum((total, product))
    scale = 1 / math.sqrt(total / np.float32(width) + 1e-5)
    correction = product * scale**3 / np.float32(width)
    for j in range(cuda.threadIdx.x, width, cuda.blockDim.x):
        x_grad[row, j] += y_grad[row, j] * gain[j] * scale - x[row, j] * correction
        cuda.atomic.add(gain_grad, j, y_grad[row, j] * x[row, j] * scale)


def compute_with_torch(x, gain, y):
    return x * ((x * x).mean(1, keepdim=True) + 1e-5).rsqrt() * gain


def make_problem(make_reals, is_small):
    shape = (8, 512) if is_small else (4096, 2048)
    return shape[0], 128, [make_reals(*shape), make_reals(shape[1]), np.zeros(shape, "f4")]
