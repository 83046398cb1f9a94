"""Kernels, hand-written backward kernels and declarations that the tests give to both frameworks."""

import math

import numpy as np

from kernlet import cuda


@cuda.jit
def dense_layer(x, weights, scale, y):
    row, column = cuda.grid(2)
    if row < y.shape[0] and column < y.shape[1]:
        total = 0.0
        for k in range(x.shape[1]):
            total += x[row, k] * weights[k, column]
        y[row, column] = scale * math.tanh(total)


@cuda.jit
def dense_layer_backward(x, weights, scale, y, x_grad, weights_grad, scale_grad, y_grad):
    row, column = cuda.grid(2)
    if row < y.shape[0] and column < y.shape[1]:
        total = 0.0
        for k in range(x.shape[1]):
            total += x[row, k] * weights[k, column]
        cuda.atomic.add(scale_grad, 0, y_grad[row, column] * math.tanh(total))
        total_grad = y_grad[row, column] * scale * (1 - math.tanh(total) ** 2)
        for k in range(x.shape[1]):
            cuda.atomic.add(x_grad, (row, k), total_grad * weights[k, column])
            cuda.atomic.add(weights_grad, (k, column), total_grad * x[row, k])


DENSE_LAYER = {"outputs": {"y": lambda x, weights: (x.shape[0], weights.shape[1])}, "threads": "y"}
HAND_WRITTEN_DENSE_LAYER = DENSE_LAYER | {"backward": dense_layer_backward, "inputs": ("x", "weights", "scale")}


def make_dense_inputs(row_count=5):
    generator = np.random.default_rng(row_count)
    return generator.normal(size=(row_count, 3)), generator.normal(size=(3, 4))


def compute_dense_layer(x, weights, scale):
    return scale * np.tanh(x @ weights)


def compute_dense_gradients(x, weights, scale, y_grad):
    """The gradients of `x`, `weights` and `scale`."""
    total_grad = y_grad * scale * (1 - np.tanh(x @ weights) ** 2)
    return total_grad @ weights.T, x.T @ total_grad, np.sum(y_grad * np.tanh(x @ weights))


class NegativeValueError(Exception):
    pass


@cuda.jit
def gather(values, indices, result):
    i = cuda.grid(1)
    if i < result.size:
        if values[indices[i]] < 0:
            raise NegativeValueError("a value is negative")
        result[i] = values[indices[i]]


GATHER = {"outputs": {"result": lambda indices: indices.size}, "threads": "result"}
