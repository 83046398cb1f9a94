"""Conversion of a device array to another dtype. The extension calls this to assign between device arrays."""

import functools
from typing import Any

import numpy as np

from kernlet import _core, types
from kernlet.ufunc import vectorize


@functools.cache
def _get_conversion_ufunc(target: np.dtype[Any], source: np.dtype[Any]) -> Any:
    return vectorize([types.from_dtype(target)(types.from_dtype(source))], target="cuda")(lambda value: value)


def convert_array(target: _core.DeviceNDArray, source: _core.DeviceNDArray, stream: Any) -> None:
    """Queues the conversion of the elements of `source` into `target`, which has the same shape."""
    _get_conversion_ufunc(target.dtype, source.dtype)(source, out=target, stream=stream)
