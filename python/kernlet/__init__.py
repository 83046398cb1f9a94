"""CUDA kernels written in Python, compiled and launched from C."""

from kernlet import config, errors, types
from kernlet.host import jit, njit
from kernlet.import_hook import install
from kernlet.special import carray, farray, literal_unroll, literally, prange
from kernlet.types import *
from kernlet.ufunc import guvectorize, vectorize

__version__ = "0.1.0"
