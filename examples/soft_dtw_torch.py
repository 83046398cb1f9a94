"""Trains a small torch model with the soft-DTW loss, whose backward kernel Kernlet derives.

The model sees the start of a signal, and predicts a pulse that follows after a random delay. The mean squared error
averages over the delays, and so flattens the pulse. Soft-DTW aligns the sequences first, and keeps its height.
"""

import math

import numpy as np
import torch

from kernlet import cuda
from kernlet.torch import Operator

LENGTH = 24
UNREACHABLE = np.float32(1e9)


@cuda.jit(device=True, promotion="numpy")
def compute_soft_minimum(a, b, c, gamma):
    smallest = min(a, b, c)
    total = math.exp((smallest - a) / gamma) + math.exp((smallest - b) / gamma) + math.exp((smallest - c) / gamma)
    return smallest - gamma * math.log(total)


@cuda.jit(promotion="numpy")
def soft_dtw_kernel(prediction, target, gamma, loss):
    """One block for each pair of sequences. Thread i computes row i of the costs, one antidiagonal at a time."""
    pair, i = cuda.blockIdx.x, cuda.threadIdx.x
    costs = cuda.shared.array((LENGTH + 1, LENGTH + 1), np.float32)
    costs[i + 1, 0] = costs[0, i + 1] = UNREACHABLE
    if i == 0:
        costs[0, 0] = 0
    cuda.syncthreads()
    for diagonal in range(2 * LENGTH - 1):
        j = diagonal - i
        if 0 <= j < LENGTH:
            previous = compute_soft_minimum(costs[i, j], costs[i, j + 1], costs[i + 1, j], gamma)
            costs[i + 1, j + 1] = previous + (prediction[pair, i] - target[pair, j]) ** 2
        cuda.syncthreads()
    if i == 0:
        loss[pair] = costs[LENGTH, LENGTH]


soft_dtw = Operator(
    soft_dtw_kernel, outputs={"loss": lambda target: target.shape[0]}, launch=lambda loss: (loss.size, LENGTH)
)


def make_batch(size: int, device: str) -> tuple[torch.Tensor, torch.Tensor]:
    """Noisy measurements of each pulse's height, and the pulses."""
    heights = 1 + torch.rand(size, 1, device=device)
    centres = 6 + 12 * torch.rand(size, 1, device=device)
    pulses = heights * torch.exp(-((torch.arange(LENGTH, device=device) - centres) ** 2) / 4)
    return heights + 0.05 * torch.randn(size, 8, device=device), pulses


def train_model(compute_loss, device: str) -> float:
    """Returns the mean error in the height of the predicted pulses."""
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(8, 32), torch.nn.ReLU(), torch.nn.Linear(32, LENGTH)).to(device)
    optimiser = torch.optim.Adam(model.parameters(), lr=0.01)
    for _ in range(200):
        measurements, pulses = make_batch(32, device)
        optimiser.zero_grad()
        compute_loss(model(measurements), pulses).mean().backward()
        optimiser.step()
    measurements, pulses = make_batch(256, device)
    return (model(measurements).amax(1) - pulses.amax(1)).abs().mean().item()


if __name__ == "__main__":
    device = "cuda" if torch.cuda.is_available() else "cpu"
    squared_error = train_model(lambda prediction, target: (prediction - target) ** 2, device)
    dtw_error = train_model(lambda prediction, target: soft_dtw(prediction, target, 0.1), device)
    print(f"Error in the pulse's height: {squared_error:.2f} with the squared error, {dtw_error:.2f} with soft-DTW")
    assert dtw_error < squared_error / 3
