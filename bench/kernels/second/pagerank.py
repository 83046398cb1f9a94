"""One step of PageRank: each edge carries a share of its source's rank."""

import numpy as np
from numba import cuda
from problems import Problem


@cuda.jit
def pagerank(edges, rank, degree, damping, new_rank):
    for e in range(cuda.grid(1), edges.shape[0], cuda.gridsize(1)):
        source, target = edges[e, 0], edges[e, 1]
        cuda.atomic.add(new_rank, target, damping * rank[source] / degree[source])


def make_problem(random, small):
    n = 20_000 if small else 1_000_000
    edges = np.stack([np.arange(n, dtype=np.int32).repeat(12), random.integers(0, n, 12 * n, np.int32)], axis=1)
    arguments = edges, random.random(n), np.full(n, 12, np.int32), 0.85, np.zeros(n)
    return Problem((64 if small else 2048,), (256,), arguments, macros={"EDGES": 12 * n}, is_deterministic=False)
