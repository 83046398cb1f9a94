"""Transposing into a given array."""

from kernlet import _core
from kernlet._core import DeviceNDArray


def transpose(a: DeviceNDArray, b: DeviceNDArray | None = None) -> DeviceNDArray:
    """The transpose of ``a``, in ``b`` or in a new array."""
    if b is None:
        return a.transpose()
    b.copy_to_device(_core.DeviceNDArray(a.shape[::-1], a.strides[::-1], a.dtype, gpu_data=a), a.stream)
    return b
