"""A base class and decorators for the unittest tests of programs that use CUDA."""

import os
import platform
import shutil
import unittest as unittest
from collections.abc import Callable
from typing import Any, TypeVar

from kernlet import config
from kernlet.cuda.cudadrv import libs
from kernlet.cuda.cudadrv.devices import get_context

_Test = TypeVar("_Test", bound=Callable[..., Any])
_SkipDecoratorFactory = Callable[[str], Callable[[_Test], _Test]]


class CUDATestCase(unittest.TestCase):
    """Disables the performance warnings that small tests would cause."""

    FLOAT16_RTOL = 2.0**-10

    def setUp(self) -> None:
        for name in "CUDA_LOW_OCCUPANCY_WARNINGS", "CUDA_WARN_ON_IMPLICIT_COPY":
            self.addCleanup(setattr, config, name, getattr(config, name))
            setattr(config, name, 0)


class ContextResettingTestCase(CUDATestCase):
    """Resets the current device after each test."""

    def tearDown(self) -> None:
        get_context().reset()


class ForeignArray:
    """A device array that exposes only the CUDA Array Interface."""

    def __init__(self, arr: Any) -> None:
        self._arr = arr
        self.__cuda_array_interface__ = arr.__cuda_array_interface__


def cc_X_or_above(major: int, minor: int) -> bool:
    """Whether the current device has at least this compute capability."""
    return get_context().device.compute_capability >= (major, minor)


def _skip_if(condition: Callable[[], object]) -> _SkipDecoratorFactory[Any]:
    return lambda reason: unittest.skipIf(condition(), reason)


def _require_capability(major: int, minor: int) -> Callable[[_Test], _Test]:
    return lambda test: unittest.skipUnless(cc_X_or_above(major, minor), f"needs sm_{major}{minor}")(test)


def _require_header(name: str) -> Callable[[_Test], _Test]:
    def decorate(test: _Test) -> _Test:
        return unittest.skipUnless(os.path.exists(os.path.join(libs.get_cuda_include_dir(), name)), f"needs {name}")(
            test
        )

    return decorate


def xfail_unless_cudasim(test: _Test) -> _Test:
    """Marks `test` as an expected failure, unless NUMBA_ENABLE_CUDASIM is set."""
    return test if config.ENABLE_CUDASIM else unittest.expectedFailure(test)


# Each of these takes a reason, and returns a decorator.
skip_on_cudasim = _skip_if(lambda: config.ENABLE_CUDASIM)
skip_unless_cudasim = _skip_if(lambda: not config.ENABLE_CUDASIM)
skip_if_external_memmgr = _skip_if(lambda: config.CUDA_MEMORY_MANAGER != "default")
skip_under_cuda_memcheck = _skip_if(lambda: "CUDA_MEMCHECK" in os.environ)
skip_on_arm = _skip_if(lambda: platform.machine().startswith(("arm", "aarch")))
skip_on_wsl2 = _skip_if(lambda: "wsl2" in platform.release().lower())
skip_with_nvdisasm = _skip_if(lambda: shutil.which("nvdisasm"))
skip_without_nvdisasm = _skip_if(lambda: not shutil.which("nvdisasm"))

# Each of these is a decorator.
skip_unless_cc_50 = _require_capability(5, 0)
skip_unless_cc_53 = _require_capability(5, 3)
skip_unless_cc_60 = _require_capability(6, 0)
skip_unless_cc_75 = _require_capability(7, 5)
skip_unless_cc_90 = _require_capability(9, 0)
skip_if_cuda_includes_missing = _require_header("cuda.h")
skip_if_curand_kernel_missing = _require_header("curand_kernel.h")
