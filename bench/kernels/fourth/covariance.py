"""The covariance matrix of float64 samples, with the means subtracted inside the loop."""

import numpy as np
from numba import cuda
from problems import Limit, Problem, compute_launch_config


@cuda.jit
def covariance(samples, means, out):
    i, j = cuda.grid(2)
    sample_count, feature_count = samples.shape
    if i < feature_count and j < feature_count:
        total = 0.0
        for k in range(sample_count):
            total += (samples[k, i] - means[i]) * (samples[k, j] - means[j])
        out[i, j] = total / (sample_count - 1)


def multiply_with_cublas(torch, samples, means, out):
    centred = samples - means
    return torch.mm(centred.T, centred, out=out)


def make_problem(random, small):
    sample_count, n = (300, 160) if small else (2000, 1200)
    samples = random.random((sample_count, n))
    arguments = samples, samples.mean(0), np.zeros((n, n))
    macros, limit = {"N": n, "SAMPLE_COUNT": sample_count}, Limit(cublas=multiply_with_cublas)
    return Problem(*compute_launch_config((n, n), (8, 8)), arguments, macros=macros, limit=limit)
