"""Finds the CUDA toolkit's libraries and headers, for programs that load them."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from kernlet import config, errors
from kernlet._jit import toolkit

if TYPE_CHECKING:
    import ctypes


def get_cudalib(lib: str, static: bool = False) -> str:
    """The path of a library such as "cublas"; or, if it is not found, a file name for the system's loader to search."""
    from cuda import pathfinder

    try:
        if static:
            return str(pathfinder.find_static_lib(lib))
        path = toolkit.describe_nvrtc()[2] if lib == "nvrtc" else pathfinder.load_nvidia_dynamic_lib(lib).abs_path
    except (RuntimeError, ValueError, errors.NvrtcSupportError):
        path = None
    return path or f"lib{lib}.{'a' if static else 'so'}"


def open_cudalib(lib: str) -> ctypes.CDLL:
    """Loads a library such as "cublas"."""
    import ctypes

    return ctypes.CDLL(get_cudalib(lib))


def get_cuda_include_dir() -> str:
    """The directory of the toolkit's headers."""
    from cuda import pathfinder

    directory: str = pathfinder.find_nvidia_header_directory("cudart") or config.CUDA_INCLUDE_PATH
    return directory


def check_cuda_include_dir(path: str | None) -> None:
    """Raises FileNotFoundError unless `path` is a directory of the toolkit's headers."""
    check_static_lib(os.path.join(path or "", "cuda_runtime.h"))


def check_static_lib(path: str) -> None:
    """Raises FileNotFoundError unless `path` is a file."""
    if not os.path.isfile(path):
        raise FileNotFoundError(f"{path} not found")


def test() -> bool:
    """Prints which NVRTC compiles kernels, for ``numba -s``. Returns whether there is one."""
    try:
        (major, minor), _, path = toolkit.describe_nvrtc()
    except errors.NvrtcSupportError as error:
        print(f"ERROR: {error}")
        return False
    print(f"NVRTC {major}.{minor} is at {path}. `kernlet doctor` reports more.")
    return True
