"""Simulation: the time steps of damped pendulums, each with its own stiffness."""

import math

import numpy as np

from kernlet import cuda

jit = cuda.jit(promotion="numpy")
INPUTS, OUTPUT = ("start", "stiffness"), "angles"


@jit
def forward(start, stiffness, angles):
    i = cuda.grid(1)
    angle, velocity, k = start[i], np.float32(0), stiffness[i]
    for step in range(angles.shape[0]):
        velocity = 0.99 * velocity - 0.05 * k * math.sin(angle)
        angle += 0.05 * velocity
        angles[step, i] = angle


@jit
def backward(start, stiffness, angles, start_grad, stiffness_grad, angles_grad):
    i = cuda.grid(1)
    angle_grad = velocity_grad = k_grad = np.float32(0)
    k = stiffness[i]
    for step in range(angles.shape[0] - 1, -1, -1):
        angle = angles[step - 1, i] if step else start[i]
        angle_grad += angles_grad[step, i]
        velocity_grad += 0.05 * angle_grad
        k_grad -= 0.05 * velocity_grad * math.sin(angle)
        angle_grad -= 0.05 * velocity_grad * k * math.cos(angle)
        velocity_grad *= 0.99
    start_grad[i] += angle_grad
    stiffness_grad[i] += k_grad


def compute_with_torch(start, stiffness, angles):
    import torch

    history, velocity = [start], 0
    for _ in range(len(angles)):
        velocity = 0.99 * velocity - 0.05 * stiffness * history[-1].sin()
        history.append(history[-1] + 0.05 * velocity)
    return torch.stack(history[1:])


def make_problem(make_reals, is_small):
    count = 1 << (8 if is_small else 17)
    return count // 128, 128, [make_reals(count), make_reals(count), np.zeros((48, count), "f4")]
