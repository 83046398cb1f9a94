"""The class names of Numba's simulator. The CPU device uses the same classes as a GPU."""

from kernlet.cuda.cudadrv.devicearray import DeviceNDArray
from kernlet.cuda.dispatcher import CUDADispatcher

FakeCUDAArray = DeviceNDArray
FakeCUDAKernel = CUDADispatcher
