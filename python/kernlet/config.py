"""Settings, under the names of ``numba.config``.

Each starts from its ``NUMBA_*`` environment variable, and may be assigned at any time: ``config.BOUNDSCHECK = 1``.
Under the import hook, with Numba installed, this module and ``numba.config`` are two views of the same values.
"""

import os
import warnings
from collections.abc import Callable
from typing import TypeVar

_Value = TypeVar("_Value")


def _read_variable(name: str, parse: Callable[[str], _Value], default: _Value) -> _Value:
    text = os.environ.get(f"NUMBA_{name}")
    if text is None:
        return default
    try:
        return parse(text)
    except ValueError:
        warnings.warn(f"NUMBA_{name}={text!r} is not a valid value, and is ignored", RuntimeWarning, stacklevel=2)
        return default


def _parse_capability(text: str) -> tuple[int, int]:
    major, minor = text.split(".")
    return int(major), int(minor)


def _parse_optimisation_level(text: str) -> int:
    return 3 if text == "max" else int(text)


def _parse_log_level(text: str) -> str:
    if text.upper() not in ("", "NOTSET", "DEBUG", "INFO", "WARN", "WARNING", "ERROR", "FATAL", "CRITICAL"):
        raise ValueError(text)
    return text


# The device
ENABLE_CUDASIM: int = _read_variable("ENABLE_CUDASIM", int, 0)
DISABLE_CUDA: int = _read_variable("DISABLE_CUDA", int, 0)
CUDA_DRIVER: str = _read_variable("CUDA_DRIVER", str, "")
CUDA_LOG_LEVEL: str = _read_variable("CUDA_LOG_LEVEL", _parse_log_level, "")
CUDA_LOG_API_ARGS: int = _read_variable("CUDA_LOG_API_ARGS", int, 0)

# Memory and streams
CUDA_ARRAY_INTERFACE_SYNC: int = _read_variable("CUDA_ARRAY_INTERFACE_SYNC", int, 1)
CUDA_PER_THREAD_DEFAULT_STREAM: int = _read_variable("CUDA_PER_THREAD_DEFAULT_STREAM", int, 0)
CUDA_MEMORY_MANAGER: str = _read_variable("CUDA_MEMORY_MANAGER", str, "default")
CUDA_DEALLOCS_COUNT: int = _read_variable("CUDA_MAX_PENDING_DEALLOCS_COUNT", int, 10)
CUDA_DEALLOCS_RATIO: float = _read_variable("CUDA_MAX_PENDING_DEALLOCS_RATIO", float, 0.2)

# Compiling
BOUNDSCHECK: int | None = _read_variable("BOUNDSCHECK", int, None)
ALWAYS_WARN_UNINIT_VAR: int = _read_variable("ALWAYS_WARN_UNINIT_VAR", int, 0)
OPT: int = _read_variable("OPT", _parse_optimisation_level, 3)
DISABLE_JIT: int = _read_variable("DISABLE_JIT", int, 0)
CUDA_DEBUGINFO_DEFAULT: int = _read_variable("CUDA_DEBUGINFO", int, 0)
FORCE_CUDA_CC: tuple[int, int] | None = _read_variable("FORCE_CUDA_CC", _parse_capability, None)
CUDA_DEFAULT_PTX_CC: tuple[int, int] = _read_variable("CUDA_DEFAULT_PTX_CC", _parse_capability, (5, 0))
CUDA_INCLUDE_PATH: str = _read_variable("CUDA_INCLUDE_PATH", str, "/usr/local/cuda/include")
CUDA_NVRTC_EXTRA_SEARCH_PATHS: str = _read_variable("CUDA_NVRTC_EXTRA_SEARCH_PATHS", str, "")
DUMP_ASSEMBLY: int = _read_variable("DUMP_ASSEMBLY", int, 0)
CACHE_DIR: str = _read_variable("CACHE_DIR", str, "")
DEBUG_CACHE: int = _read_variable("DEBUG_CACHE", int, 0)

# Warnings
DISABLE_PERFORMANCE_WARNINGS: int = _read_variable("DISABLE_PERFORMANCE_WARNINGS", int, 0)
CUDA_LOW_OCCUPANCY_WARNINGS: int = _read_variable("CUDA_LOW_OCCUPANCY_WARNINGS", int, 1)
CUDA_WARN_ON_IMPLICIT_COPY: int = _read_variable("CUDA_WARN_ON_IMPLICIT_COPY", int, 1)

# Whether kernels run on the CPU when there is no GPU and no device was requested. The import hook clears it.
FALL_BACK_TO_CPU: int = 1

# Under the import hook, a setting that still has its initial value takes Numba's value instead.
initial_values = {name: value for name, value in globals().items() if name.isupper()}
