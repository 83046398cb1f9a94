"""Vision: bilinear sampling of an image along a flow field."""

import numpy as np

from kernlet import cuda

jit = cuda.jit(promotion="numpy")
INPUTS, OUTPUT = ("image", "flow"), "warped"


@jit
def locate_sample(flow, row, column):
    """The flow is from 0 to 2 pixels, and the image has that margin."""
    down, right = flow[0, row, column], flow[1, row, column]
    return row + int(down), column + int(right), down - np.floor(down), right - np.floor(right)


@jit
def forward(image, flow, warped):
    column, row = cuda.grid(2)
    i, j, u, v = locate_sample(flow, row, column)
    top, bottom = image[i, j] * (1 - v) + image[i, j + 1] * v, image[i + 1, j] * (1 - v) + image[i + 1, j + 1] * v
    warped[row, column] = top * (1 - u) + bottom * u


@jit
def backward(image, flow, warped, image_grad, flow_grad, warped_grad):
    column, row = cuda.grid(2)
    i, j, u, v = locate_sample(flow, row, column)
    a, b, c, d, gradient = image[i, j], image[i, j + 1], image[i + 1, j], image[i + 1, j + 1], warped_grad[row, column]
    flow_grad[0, row, column] += gradient * ((c - a) * (1 - v) + (d - b) * v)
    flow_grad[1, row, column] += gradient * ((b - a) * (1 - u) + (d - c) * u)
    cuda.atomic.add(image_grad, (i, j), gradient * (1 - u) * (1 - v))
    cuda.atomic.add(image_grad, (i, j + 1), gradient * (1 - u) * v)
    cuda.atomic.add(image_grad, (i + 1, j), gradient * u * (1 - v))
    cuda.atomic.add(image_grad, (i + 1, j + 1), gradient * u * v)


def compute_with_torch(image, flow, warped):
    import torch

    indices = torch.arange(len(warped), device=image.device)
    i, j, (u, v) = indices[:, None] + flow[0].long(), indices + flow[1].long(), flow - flow.floor()
    top, bottom = image[i, j] * (1 - v) + image[i, j + 1] * v, image[i + 1, j] * (1 - v) + image[i + 1, j + 1] * v
    return top * (1 - u) + bottom * u


def make_problem(make_reals, is_small):
    size = 64 if is_small else 2048
    arguments = [make_reals(size + 2, size + 2), make_reals(2, size, size), np.zeros((size, size), "f4")]
    return (size // 32, size // 8), (32, 8), arguments
