"""Slope, aspect, curvature, hillshade and a focal mean of a terrain of SIZE x SIZE cells."""

import sys

import cupy
import numpy as np
import xarray
import xrspatial

size = int(sys.argv[1])
axis = cupy.linspace(0, 20, size, dtype=np.float32)
heights = 500 * cupy.sin(axis)[:, None] * cupy.cos(1.3 * axis)[None, :] + 40 * axis
terrain = xarray.DataArray(heights, dims=("y", "x"), attrs={"res": (10.0, 10.0)})
functions = [xrspatial.slope, xrspatial.aspect, xrspatial.curvature, xrspatial.hillshade, xrspatial.mean]
np.save(sys.argv[2], [float(cupy.nanmean(abs(function(terrain).data))) for function in functions])
