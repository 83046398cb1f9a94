"""Finance: the prices of European calls. Each thread has one element."""

import math

import numpy as np

from kernlet import cuda

jit = cuda.jit(promotion="numpy")
INPUTS, OUTPUT = ("spot", "volatility", "rate"), "price"


@jit
def forward(spot, volatility, years, rate, price):
    i = cuda.grid(1)
    if i < price.size:
        deviation = volatility[i] * math.sqrt(years[i])
        upper = (math.log(spot[i]) + rate[i] * years[i]) / deviation + 0.5 * deviation
        price[i] = 0.5 * spot[i] * math.erfc(-0.70710678 * upper) - 0.5 * math.exp(-rate[i] * years[i]) * math.erfc(
            -0.70710678 * (upper - deviation)
        )


@jit
def backward(spot, volatility, years, rate, price, spot_grad, volatility_grad, rate_grad, price_grad):
    i = cuda.grid(1)
    if i < price.size:
        deviation = volatility[i] * math.sqrt(years[i])
        upper = (math.log(spot[i]) + rate[i] * years[i]) / deviation + 0.5 * deviation
        delta = 0.5 * math.erfc(-0.70710678 * upper)
        spot_grad[i] += price_grad[i] * delta
        volatility_grad[i] += (
            price_grad[i] * spot[i] * math.sqrt(years[i]) * 0.39894228 * math.exp(-0.5 * upper * upper)
        )
        rate_grad[i] += price_grad[i] * years[i] * (spot[i] * delta - price[i])


def compute_with_torch(spot, volatility, years, rate, price):
    deviation = volatility * years.sqrt()
    upper = (spot.log() + rate * years) / deviation + 0.5 * deviation
    return (
        0.5 * spot * (-0.70710678 * upper).erfc()
        - 0.5 * (-rate * years).exp() * (-0.70710678 * (upper - deviation)).erfc()
    )


def make_problem(make_reals, is_small):
    count = 1 << (12 if is_small else 22)
    return (
        count // 256,
        256,
        [make_reals(count), make_reals(count), make_reals(count), 0.1 * make_reals(count), np.zeros(count, "f4")],
    )
