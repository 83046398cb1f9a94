"""The objects behind ``kernlet.cuda``, at the paths where Numba has them."""

from kernlet import errors as error
from kernlet.cuda.cudadrv import devicearray, devices, driver, libs, nvrtc, nvvm, runtime
