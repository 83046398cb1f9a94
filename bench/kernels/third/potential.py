"""The electrostatic potential of point charges at each probe: an all-pairs loop inside a grid-stride loop."""

import math

import numpy as np
from numba import cuda
from problems import Limit, Problem


@cuda.jit
def potential(probes, positions, charges, out):
    for i in range(cuda.grid(1), probes.shape[0], cuda.gridsize(1)):
        total = 0.0
        for j in range(positions.shape[0]):
            dx = probes[i, 0] - positions[j, 0]
            dy = probes[i, 1] - positions[j, 1]
            dz = probes[i, 2] - positions[j, 2]
            total += charges[j] / math.sqrt(dx * dx + dy * dy + dz * dz)
        out[i] = total


def compute_with_torch(torch, probes, positions, charges, out):
    return torch.mv(torch.cdist(probes, positions).reciprocal_(), charges, out=out)


def make_problem(random, small):
    n, charge_count = (4096, 500) if small else (131_072, 2000)
    probes, positions = random.random((n, 3), np.float32) + 1, random.random((charge_count, 3), np.float32)
    arguments = probes, positions, random.random(charge_count, np.float32), np.zeros(n, np.float32)
    macros, limit = {"N": n, "CHARGE_COUNT": charge_count}, Limit(torch=compute_with_torch)
    return Problem((16 if small else 512,), (128,), arguments, macros=macros, limit=limit)
