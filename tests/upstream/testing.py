"""The module that upstream tests import as ``numba.cuda.testing``. It reports no simulator, on either device."""

import importlib.util
import os
import sys
import types
import unittest
from pathlib import Path

import numpy as np
from numba.cuda.np import numpy_support

from kernlet import config, cuda
from kernlet.cuda.vector_aliases import VECTOR_ALIASES

testing = importlib.import_module("kernlet.cuda.testing")  # The attribute of that name resolves to this module.

HAS_NUMBA = True
PYVERSION = sys.version_info[:2]
cffi_utils = types.SimpleNamespace(SUPPORTED=importlib.util.find_spec("cffi") is not None)
numpy_support.numpy_version = tuple(map(int, np.__version__.split(".")[:2]))
test_data_dir = Path(os.environ["UPSTREAM_TESTS_DIRECTORY"], "data")

# Private settings of numba-cuda that tests set or read, and that have no effect in Kernlet.
config.CUDA_ENABLE_NRT = False
cuda.driver._have_nvjitlink = lambda: True


class MemoryLeakMixin:
    """Upstream, this counts kernels' heap allocations. Kernlet's kernels have no heap."""

    def disable_leak_check(self):
        pass


from numba.cuda.tests.support import TestCase  # noqa: E402 (it imports the names above)


class CUDATestCase(testing.CUDATestCase, TestCase):
    """Keeps no state: some tests call setUp and tearDown on instances of other classes, or call only one of them."""


class ContextResettingTestCase(testing.ContextResettingTestCase, CUDATestCase):
    pass


def _describe_vector(name):
    """An entry of upstream's table of vector types, whose constructor has an `aliases` attribute."""
    element, _, length = name.rpartition("x")
    constructor = getattr(cuda, name)
    wrapper = cuda.jit(device=True)(lambda *components: constructor(*components))
    wrapper.aliases = [alias for alias, target in VECTOR_ALIASES.items() if target == name]
    base_type = getattr(cuda, element)
    return types.SimpleNamespace(name=name, base_type=base_type, num_elements=int(length), user_facing_object=wrapper)


vector_types = {name: _describe_vector(name) for name in VECTOR_ALIASES.values()}


def _return_unchanged(test):
    return test


def _never_skip(reason):
    return _return_unchanged


skip_on_cudasim = skip_if_nvjitlink_missing = _never_skip
skip_with_cuda_python = skip_if_mvc_enabled = skip_on_nvjitlink_13_1_sm_120 = _never_skip
skip_on_standalone_numba_cuda = skip_if_cudadevrt_missing = _return_unchanged
skip_unless_cc_50 = skip_unless_cc_53 = skip_unless_cc_60 = _return_unchanged


def _needs_header(name):
    return unittest.skipUnless(Path(config.CUDA_INCLUDE_PATH, name).exists(), f"needs {name}")


skip_if_cuda_includes_missing = _needs_header("cuda.h")
skip_if_curand_kernel_missing = _needs_header("curand_kernel.h")


def __getattr__(name):
    return getattr(testing, name)
