"""Compares a backward kernel with central differences of its forward kernel."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from kernlet import cuda

STEP = 1e-6


def make_reals(*shape, seed=0):
    """Values from 0.5 to 1.5, which are in the domain of most functions."""
    return np.random.default_rng([seed, *shape]).uniform(0.5, 1.5, shape)


def copy_argument(argument):
    return argument.copy(order="K") if isinstance(argument, np.ndarray) else argument


def compute_loss(launch, arguments, output_gradients):
    """The sum of the outputs, weighted by their gradients."""
    arguments = {name: copy_argument(value) for name, value in arguments.items()}
    launch(*arguments.values())
    return sum(np.sum(arguments[name] * weights, where=weights != 0) for name, weights in output_gradients.items())


def compute_central_difference(launch, arguments, output_gradients, directions, step=STEP):
    """The derivative of the loss along `directions`, which has an array or a number for some arguments."""
    losses = [
        compute_loss(
            launch,
            arguments | {name: arguments[name] + sign * step * direction for name, direction in directions.items()},
            output_gradients,
        )
        for sign in (1, -1)
    ]
    return (losses[0] - losses[1]) / (2 * step)


def run_backward(launch, arguments, inputs, output_gradients):
    """Returns the gradient of each input. Asserts that the launch adds to those, and changes nothing else."""
    others = [*arguments.values(), *output_gradients.values()]
    originals = [copy_argument(value) for value in others]
    gradients = {name: np.ones(np.shape(arguments[name]) or 1) for name in inputs}
    launch(*arguments.values(), *gradients.values(), *output_gradients.values())
    for value, original in zip(others, originals):
        assert_array_equal(value, original)
    return {name: gradient - 1 for name, gradient in gradients.items()}


def assert_gradients_match(kernel, configuration, inputs, outputs, **arguments):
    """Checks three random directions for each input. `arguments` are in order. Returns the backward kernel."""
    inputs, outputs = inputs.split(), outputs.split()
    backward = cuda.grad(kernel, inputs, outputs)
    random = np.random.default_rng(1)
    output_gradients = {name: random.normal(size=arguments[name].shape) for name in outputs}
    gradients = run_backward(backward[configuration], arguments, inputs, output_gradients)
    for name, gradient in gradients.items():
        for _ in range(3):
            direction = random.normal(size=np.shape(arguments[name]))
            expected = compute_central_difference(kernel[configuration], arguments, output_gradients, {name: direction})
            assert expected != 0, f"no output depends on {name}"
            assert_allclose(np.sum(gradient * direction), expected, rtol=1e-5, atol=1e-6, err_msg=f"for {name}")
    return backward
