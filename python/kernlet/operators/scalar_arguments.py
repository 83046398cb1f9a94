"""Passes a framework's 0-d arrays to a kernel as scalars, without reading them on the host."""

from __future__ import annotations

from typing import Any

from kernlet.cuda.dispatcher import CUDADispatcher
from kernlet.dispatcher import get_parameter_names


def wrap_kernel(
    kernel: CUDADispatcher, scalar_indices: tuple[int, ...], gradient_indices: tuple[int, ...]
) -> CUDADispatcher:
    """Returns a kernel that takes 0-d arrays at both sets of indices. It calls `kernel` with the element of each array
    at `scalar_indices`, and with a view of shape (1,) of each at `gradient_indices`.
    """
    if not scalar_indices:
        return kernel
    code = kernel.py_func.__code__
    names = get_parameter_names(kernel.py_func)
    arguments = [
        ("" if index < code.co_argcount else f"{name}=")
        + name
        + ("[()]" if index in scalar_indices else ".reshape(1)" if index in gradient_indices else "")
        for index, name in enumerate(names)
    ]
    callee = "_" * max(map(len, names)) + "kernel"  # It is longer than each parameter's name.
    scope: dict[str, Any] = {callee: kernel, "__name__": kernel.py_func.__module__}
    exec(f"def wrapper({', '.join(names)}):\n    {callee}({', '.join(arguments)})", scope)
    function = scope["wrapper"]
    function.__code__ = function.__code__.replace(co_name=code.co_name, co_qualname=code.co_qualname)
    function.__name__, function.__qualname__ = kernel.__name__, kernel.__qualname__
    wrapper = CUDADispatcher(function, kernel.targetoptions, False if kernel._cache is False else None)
    wrapper._constant_mask = kernel._constant_mask
    return wrapper
