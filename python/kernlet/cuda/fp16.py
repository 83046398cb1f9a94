"""Arithmetic on float16, for use in kernels."""

from kernlet import _core

globals().update(_core.kernel_names("cuda.fp16"))
