"""Fits a simulation's parameters through its time steps in JAX: python examples/wave_fit_jax.py [plot.png]

A pulse travels along a damped string that has a slow section. From the motion that two sensors record, gradient descent
recovers the section's position and wave speed, and the damping. Kernlet derives the backward kernel of the time step.
"""

import math
import sys

import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np

from kernlet import cuda
from kernlet.jax import Operator

CELL_COUNT, STEP_COUNT, SENSORS = 128, 200, np.array([20, 110])
NAMES = ("position", "speed", "damping")
TRUE_PARAMETERS, INITIAL_PARAMETERS = np.float32([0.6, 0.5, 0.4]), np.float32([0.52, 0.75, 0.1])


@cuda.jit(promotion="numpy")
def advance_kernel(previous, current, parameters, following):
    """One leapfrog step of the wave equation. The two ends stay at zero."""
    i = cuda.grid(1)
    if 0 < i < CELL_COUNT - 1:
        position, slow_speed, damping = parameters[0], parameters[1], parameters[2]
        weight = math.exp(-(((np.float32(i / CELL_COUNT) - position) / 0.08) ** 2))
        speed = 0.9 + weight * (slow_speed - 0.9)
        curvature = current[i - 1] - 2 * current[i] + current[i + 1]
        following[i] = current[i] + (1 - damping / 50) * (current[i] - previous[i]) + speed**2 * curvature


advance = Operator(advance_kernel, outputs={"following": "current"}, threads="current")


def simulate(parameters: jax.Array) -> jax.Array:
    """The displacement at each sensor, after each step."""

    def run_step(state, _):
        following = advance(*state, parameters)
        return (state[1], following), following[SENSORS]

    pulse = jnp.exp(-(((jnp.arange(CELL_COUNT) - 36) / 8) ** 2))
    return jax.lax.scan(run_step, (pulse, pulse), length=STEP_COUNT)[1]


def fit_parameters(measured: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Adam, compiled as a whole. Returns the parameters, and the loss at each iteration."""

    def run_iteration(state, iteration):
        parameters, mean, variance = state
        loss, gradient = jax.value_and_grad(lambda each: jnp.mean((simulate(each) - measured) ** 2))(parameters)
        mean, variance = 0.8 * mean + 0.2 * gradient, 0.99 * variance + 0.01 * gradient**2
        step = mean / (1 - 0.8**iteration) / (jnp.sqrt(variance / (1 - 0.99**iteration)) + 1e-12)
        return (parameters - 0.02 * step, mean, variance), loss

    state = (jnp.asarray(INITIAL_PARAMETERS), jnp.zeros(3), jnp.zeros(3))
    (parameters, _, _), losses = jax.lax.scan(run_iteration, state, jnp.arange(1.0, 81.0))
    return parameters, losses


def save_plot(path: str, measured: jax.Array, fitted: jax.Array, losses: jax.Array) -> None:
    figure, (signal_axes, loss_axes) = plt.subplots(1, 2, figsize=(10, 3.5), layout="constrained")
    signal_axes.plot(measured[:, 1], ".", color="grey", label="measured")
    signal_axes.plot(simulate(INITIAL_PARAMETERS)[:, 1], "--", label="initial guess")
    signal_axes.plot(simulate(fitted)[:, 1], label="fitted")
    signal_axes.set(xlabel="time step", ylabel="displacement at the far sensor")
    signal_axes.legend()
    loss_axes.plot(losses)
    loss_axes.set(xlabel="iteration", ylabel="mean squared error", yscale="log")
    figure.savefig(path)


if __name__ == "__main__":
    measured = simulate(TRUE_PARAMETERS) + 0.005 * jax.random.normal(jax.random.key(0), (STEP_COUNT, 2))
    fitted, losses = fit_parameters(measured)
    for name, actual, expected in zip(NAMES, fitted, TRUE_PARAMETERS):
        print(f"{name}: fitted {actual:.3f}, true {expected:.3f}")
    assert np.allclose(fitted, TRUE_PARAMETERS, atol=0.02)
    path = sys.argv[1] if len(sys.argv) > 1 else "wave_fit.png"
    save_plot(path, measured, fitted, losses)
    print("Saved", path)
