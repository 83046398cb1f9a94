"""The matrix profile of a random series of SIZE points."""

import sys

import numpy as np
import stumpy

series = np.random.default_rng(0).random(int(sys.argv[1]))
np.save(sys.argv[2], stumpy.gpu_stump(series, 50)[:, 0].astype(float))
