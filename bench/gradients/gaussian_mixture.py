"""Statistics: the log-likelihood of each sample under a mixture, whose parameters all threads read."""

import math

import numpy as np

from kernlet import cuda

jit = cuda.jit(promotion="numpy")
INPUTS, OUTPUT = ("means", "precisions"), "likelihood"


@jit
def forward(samples, means, precisions, likelihood):
    i = cuda.grid(1)
    x, total = samples[i], np.float32(0)
    for k in range(means.size):
        total += precisions[k] * math.exp(-0.5 * ((x - means[k]) * precisions[k]) ** 2)
    likelihood[i] = math.log(total)


@jit
def backward(samples, means, precisions, likelihood, means_grad, precisions_grad, likelihood_grad):
    i = cuda.grid(1)
    x, scale = samples[i], likelihood_grad[i] * math.exp(-likelihood[i])
    for k in range(means.size):
        z = (x - means[k]) * precisions[k]
        weight = scale * math.exp(-0.5 * z * z)
        by_mean, by_precision = cuda.block.sum((weight * z * precisions[k] ** 2, weight * (1 - z * z)))
        if cuda.threadIdx.x == 0:
            cuda.atomic.add(means_grad, k, by_mean)
            cuda.atomic.add(precisions_grad, k, by_precision)


def compute_with_torch(samples, means, precisions, likelihood):
    return (precisions * (-0.5 * ((samples[:, None] - means) * precisions) ** 2).exp()).sum(1).log()


def make_problem(make_reals, is_small):
    count = 1 << (10 if is_small else 19)
    return count // 256, 256, [make_reals(count), make_reals(64), make_reals(64), np.zeros(count, "f4")]
