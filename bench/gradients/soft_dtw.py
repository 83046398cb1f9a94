"""Time series: the soft-DTW loss, with a block for each pair and a wavefront over the anti-diagonals."""

import math

import numpy as np

from kernlet import cuda

jit = cuda.jit(promotion="numpy")
INPUTS, OUTPUT = ("costs",), "loss"
SIZE = 32
FAR = 1e4


@jit
def forward(costs, table, loss):
    pair, i = cuda.blockIdx.x, cuda.threadIdx.x + 1
    for diagonal in range(2, 2 * SIZE + 1):
        j = diagonal - i
        if 1 <= j <= SIZE:
            a, b, c = table[pair, i - 1, j - 1], table[pair, i - 1, j], table[pair, i, j - 1]
            least = min(a, b, c)
            total = math.exp(least - a) + math.exp(least - b) + math.exp(least - c)
            table[pair, i, j] = costs[pair, i - 1, j - 1] + least - math.log(total)
        cuda.syncthreads()
    if i == SIZE:
        loss[pair] = table[pair, SIZE, SIZE]


@jit
def backward(costs, table, loss, costs_grad, loss_grad):
    """It reads the table that the forward launch filled."""
    pair, i = cuda.blockIdx.x, cuda.threadIdx.x + 1
    adjoints = cuda.shared.array((SIZE + 1, SIZE + 2), np.float32)
    for diagonal in range(2 * SIZE, 1, -1):
        j = diagonal - i
        if 1 <= j <= SIZE:
            adjoint = loss_grad[pair] if diagonal == 2 * SIZE else np.float32(0)
            for row, column in (i + 1, j + 1), (i + 1, j), (i, j + 1):
                if row <= SIZE and column <= SIZE:
                    soft_minimum = table[pair, row, column] - costs[pair, row - 1, column - 1]
                    adjoint += adjoints[row, column] * math.exp(soft_minimum - table[pair, i, j])
            adjoints[i, j] = adjoint
            costs_grad[pair, i - 1, j - 1] += adjoint
        cuda.syncthreads()


def compute_with_torch(costs, table, loss):
    """Item i of a diagonal is the cell in row i."""
    import torch

    rows = torch.arange(SIZE, device=costs.device)
    older, old = table[:, :, 0], table[:, :, 0] * 0 + FAR
    for diagonal in range(2 * SIZE - 1):
        columns = diagonal - rows
        soft_minimum = -torch.stack([-older[:, :-1], -old[:, :-1], -old[:, 1:]]).logsumexp(0)
        cells = torch.where(
            (columns >= 0) & (columns < SIZE), costs[:, rows, columns.clamp(0, SIZE - 1)] + soft_minimum, FAR
        )
        older, old = old, torch.nn.functional.pad(cells, (1, 0), value=FAR)
    return old[:, SIZE]


def make_problem(make_reals, is_small):
    count = 4 if is_small else 2048
    table = np.full((count, SIZE + 1, SIZE + 1), FAR, "f4")
    table[:, 0, 0] = 0
    return count, SIZE, [make_reals(count, SIZE, SIZE), table, np.zeros(count, "f4")]
