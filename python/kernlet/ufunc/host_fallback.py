"""Runs a NumPy function on host copies of device arrays, for the dtypes and arguments that have no kernel."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from kernlet import _core
from kernlet.cuda.cudadrv.devices import gpus


def _map_items(function: Callable[[Any], Any], value: Any) -> Any:
    return tuple(map(function, value)) if type(value) is tuple else function(value)


def _call_on_host(function: Callable[..., Any], array: Any, /, *arguments: Any, **keywords: Any) -> Any:
    copies: list[tuple[Any, Any]] = []  # Each device array among the arguments, and its host copy.

    def download(value: Any) -> Any:
        if not isinstance(value, _core.DeviceData):
            return value
        copies.append((value, value.copy_to_host()))
        return copies[-1][1]

    def upload(result: Any) -> Any:
        for device_array, host_array in copies:
            if result is host_array:  # It is an output.
                device_array.copy_to_device(host_array)
                return device_array
        is_argument = any(result is argument for argument in (*arguments, *keywords.values()))
        if array is None or is_argument or type(result) is not np.ndarray or result.dtype.hasobject:
            return result
        with gpus[_core.array_ordinal(array)]:
            return _core.to_device(result, array.stream)

    host_arguments = [_map_items(download, value) for value in arguments]
    host_keywords = {name: _map_items(download, value) for name, value in keywords.items()}
    return _map_items(upload, function(*host_arguments, **host_keywords))


def wrap_function(function: Callable[..., Any] | str, array: Any) -> Callable[..., Any]:
    """See get_host_fallback in src/python/operations/operation.h. The method "sort" returns a sorted copy."""
    if isinstance(function, str):
        method = np.sort if function == "sort" else getattr(np.ndarray, function)
        return functools.partial(_call_on_host, method, array, array)
    return functools.partial(_call_on_host, function, array)


def create_range(start: Any, stop: Any, step: Any, dtype: Any, stream: Any) -> _core.DeviceNDArray:
    return _core.to_device(np.arange(start, stop, step, dtype=dtype), stream)
