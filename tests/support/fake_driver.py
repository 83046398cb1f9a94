"""Controls the driver of fake_driver.c, and acts as another library on it. Import it only in a process that the
`run_on_fake_driver` fixture started."""

import ctypes
import os
import re
from pathlib import Path

import numpy as np

_library = ctypes.CDLL("libcuda.so.1")
_library.fake_is_initialised.restype = _library.fake_has_context.restype = ctypes.c_bool
_GPU_COUNT = len(os.environ["FAKE_CUDA_CAPABILITIES"].split(","))

is_initialised = _library.fake_is_initialised
set_busy = _library.fake_set_busy
set_sticky_error = _library.fake_set_sticky_error


def set_current_ordinal(ordinal):
    """Does what `torch.cuda.set_device` and `cudaSetDevice` do."""
    context = ctypes.c_void_p()
    assert _library.cuInit(0) == _library.cuDevicePrimaryCtxRetain(ctypes.byref(context), ordinal) == 0
    _library.cuCtxSetCurrent(context)


def get_current_ordinal():
    """The device of the thread's context, which other libraries would use, or None if there is no context."""
    ordinal = ctypes.c_int()
    return None if _library.cuCtxGetDevice(ctypes.byref(ordinal)) else ordinal.value


def list_ordinals_with_context():
    return [ordinal for ordinal in range(_GPU_COUNT) if _library.fake_has_context(ordinal)]


def get_launch_counts():
    return [_library.fake_get_launch_count(ordinal) for ordinal in range(_GPU_COUNT)]


def get_last_cluster_shape():
    attribute_id, _, *shape = (ctypes.c_uint * 5).in_dll(_library, "fake_launch_attribute")
    return tuple(shape) if attribute_id == 4 else None  # CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION


def get_launch_parameters():
    """The packed parameters of this thread's last launch."""
    buffer = ctypes.create_string_buffer(4096)
    size = _library.fake_get_parameters(buffer)
    return buffer.raw[:size]


def list_loaded_toolkit_libraries():
    return sorted(set(re.findall(r"/\S+/lib(?:nvrtc|nvJitLink)\.so\S*", Path("/proc/self/maps").read_text())))


class ExpandableArray:
    """A copy of the array `values` on a GPU, in memory that only that GPU's context maps."""

    def __init__(self, ordinal, values):
        address = ctypes.c_void_p()
        assert _library.fake_allocate_expandable(ctypes.byref(address), ordinal, ctypes.c_size_t(values.nbytes)) == 0
        self.values = np.frombuffer((ctypes.c_char * values.nbytes).from_address(address.value), values.dtype)
        self.values[:] = values
        self.__cuda_array_interface__ = self.values.__array_interface__
