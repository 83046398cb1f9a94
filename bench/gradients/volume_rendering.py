"""Graphics: compositing the samples along each ray, from front to back."""

import math

import numpy as np

from kernlet import cuda

jit = cuda.jit(promotion="numpy")
INPUTS, OUTPUT = ("density", "colour"), "pixels"


@jit
def forward(density, colour, pixels):
    ray = cuda.grid(1)
    transmittance, total = np.float32(1), np.float32(0)
    for k in range(density.shape[0]):
        transparency = math.exp(-0.05 * density[k, ray])
        total += transmittance * (1 - transparency) * colour[k, ray]
        transmittance *= transparency
    pixels[ray] = total


@jit
def backward(density, colour, pixels, density_grad, colour_grad, pixels_grad):
    """It also goes from front to back, and takes what lies behind a sample from the pixel's value."""
    ray = cuda.grid(1)
    transmittance, behind, gradient = np.float32(1), pixels[ray], pixels_grad[ray]
    for k in range(density.shape[0]):
        transparency = math.exp(-0.05 * density[k, ray])
        weight = transmittance * (1 - transparency)
        behind -= weight * colour[k, ray]
        transmittance *= transparency
        colour_grad[k, ray] += gradient * weight
        density_grad[k, ray] += gradient * 0.05 * (transmittance * colour[k, ray] - behind)


def compute_with_torch(density, colour, pixels):
    depth = 0.05 * density
    return ((depth - depth.cumsum(0)).exp() * (1 - (-depth).exp()) * colour).sum(0)


def make_problem(make_reals, is_small):
    count = 1 << (8 if is_small else 17)
    return count // 128, 128, [make_reals(48, count), make_reals(48, count), np.zeros(count, "f4")]
