"""The diffusion MRI signal of SIZE random walkers in a sphere, for 30 gradients of 1,000 time steps."""

import sys

import numpy as np
from disimpy import gradients, simulations, substrates

directions = np.tile([1.0, 0.0, 0.0], (30, 1))
gradient, time_step = gradients.pgse(10e-3, 40e-3, 1000, np.linspace(1e7, 3e9, 30), directions)
signal = simulations.simulation(int(sys.argv[1]), 2e-9, gradient, time_step, substrates.sphere(5e-6), quiet=True)
np.save(sys.argv[2], signal)
