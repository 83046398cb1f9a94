"""The prices of European options."""

import math

import numpy as np
from numba import cuda
from problems import Problem, compute_launch_config


@cuda.jit(device=True)
def normal_cdf(x):
    return 0.5 * (1.0 + math.erf(x / math.sqrt(2.0)))


@cuda.jit
def black_scholes(price, strike, years, rate, volatility, call, put):
    i = cuda.grid(1)
    if i >= price.shape[0]:
        return
    spread = volatility * math.sqrt(years[i])
    d1 = (math.log(price[i] / strike[i]) + (rate + 0.5 * volatility**2) * years[i]) / spread
    d2 = d1 - spread
    discounted = strike[i] * math.exp(-rate * years[i])
    call[i] = price[i] * normal_cdf(d1) - discounted * normal_cdf(d2)
    put[i] = discounted * normal_cdf(-d2) - price[i] * normal_cdf(-d1)


def make_problem(random, small):
    n = 200_000 if small else 8_000_000
    market = random.uniform(5, 30, n), random.uniform(1, 100, n), random.uniform(0.25, 10, n)
    return Problem(
        *compute_launch_config((n,), (256,)), (*market, 0.02, 0.3, np.zeros(n), np.zeros(n)), (-2, -1), {"N": n}
    )
