"""An Asian option priced by Monte Carlo, with a linear congruential generator."""

import math

import numpy as np
from numba import cuda
from problems import Problem, compute_launch_config


@cuda.jit(device=True)
def uniform(state):
    state = (1103515245 * state + 12345) % 2147483648
    return state, (state + 1) / 2147483649


@cuda.jit
def asian_option(seeds, price, strike, drift, volatility, steps, payoffs):
    i = cuda.grid(1)
    if i >= seeds.size:
        return
    state = seeds[i]
    total = 0.0
    for _ in range(steps):
        state, u = uniform(state)
        state, v = uniform(state)
        normal = math.sqrt(-2 * math.log(u)) * math.cos(2 * math.pi * v)
        price *= math.exp(drift + volatility * normal)
        total += price
    payoffs[i] = max(total / steps - strike, 0.0)


def make_problem(random, small):
    n = 4096 if small else 500_000
    arguments = random.integers(0, 2**31, n), 100.0, 100.0, 1e-4, 0.02, 64, np.zeros(n)
    return Problem(*compute_launch_config((n,), (256,)), arguments, macros={"N": n, "STEPS": 64})
