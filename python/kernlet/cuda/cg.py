"""Cooperative groups, for use in kernels."""

from kernlet import _core

globals().update(_core.kernel_names("cuda.cg"))
