"""A laser wakefield on a grid of SIZE x SIZE / 16 cells, for SIZE / 2 time steps."""

import sys

import numpy as np
from fbpic.lpa_utils.laser import GaussianLaser, add_laser_pulse
from fbpic.main import Simulation
from scipy.constants import c, e, m_e

size = int(sys.argv[1])
np.random.seed(0)
boundaries = {"z": "open", "r": "reflective"}
simulation = Simulation(
    size,
    30e-6,
    size // 16,
    20e-6,
    2,
    40e-6 / size / c,
    zmin=-10e-6,
    boundaries=boundaries,
    use_cuda=True,
    verbose_level=0,
)
assert simulation.use_cuda
simulation.add_new_species(q=-e, m=m_e, n=4e24, p_zmin=0, p_rmax=18e-6, p_nz=2, p_nr=2, p_nt=4)
add_laser_pulse(simulation, GaussianLaser(a0=2, waist=5e-6, tau=16e-15, z0=15e-6))
simulation.set_moving_window(v=c)
simulation.step(size // 2, show_progress=False)
np.save(sys.argv[2], [np.linalg.norm(mode.Er) for mode in simulation.fld.interp])
