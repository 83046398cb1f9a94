"""A curvilinear mesh of SIZE x SIZE cells, rasterised at 20 zoom levels."""

import sys

import cupy
import datashader
import numpy as np
import xarray

size = int(sys.argv[1])
radius, angle = np.meshgrid(np.linspace(0.1, 1, size), np.linspace(0, 6, size))
coordinates = {"x": (("j", "i"), radius * np.cos(angle)), "y": (("j", "i"), radius * np.sin(angle))}
mesh = xarray.DataArray(cupy.asarray(2 + np.sin(9 * radius + angle)), coordinates, ("j", "i"), name="value")
means = []
for extent in np.linspace(1, 0.3, 20):
    canvas = datashader.Canvas(size // 2, size // 2, x_range=(-extent, extent), y_range=(-extent, extent))
    means.append(float(cupy.nanmean(canvas.quadmesh(mesh, "x", "y", datashader.mean("value")).data)))
np.save(sys.argv[2], means)
