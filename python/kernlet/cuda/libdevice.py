"""NVIDIA's library of mathematical functions, for use in kernels."""

from kernlet import _core

globals().update(_core.kernel_names("cuda.libdevice"))
