"""Mocks of other libraries' arrays, and helpers that read DLPack's structs."""

import contextlib
import ctypes

from kernlet import cuda

DLPACK_IS_COPIED = 2

_DEVICE_CPU, _DEVICE_CUDA_MANAGED = 1, 13
_FLAGS_OFFSET, _TENSOR_OFFSET = 24, 32  # In DLManagedTensorVersioned.
_TENSOR_SIZE, _DEVICE_TYPE_OFFSET = 48, 8  # Of DLTensor.
_TABLE_NAME = b"dlpack_exchange_api"

_get_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
_create_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)


def get_dlpack_flags(capsule):
    return ctypes.c_uint64.from_address(_get_pointer(capsule, b"dltensor_versioned") + _FLAGS_OFFSET).value


@ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_void_p)
def _describe_tensor(tensor, out_tensor):
    ctypes.memmove(out_tensor, _get_pointer(tensor.capsule, b"dltensor_versioned") + _TENSOR_OFFSET, _TENSOR_SIZE)
    device_type = ctypes.c_int32.from_address(out_tensor + _DEVICE_TYPE_OFFSET)
    if device_type.value == _DEVICE_CPU:  # The CPU device would stage a host tensor, and ignore its stream.
        device_type.value = _DEVICE_CUDA_MANAGED
    return 0


@ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_int32, ctypes.c_int32, ctypes.POINTER(ctypes.c_void_p))
def _get_current_stream(device_type, device_id, out_stream):
    out_stream[0] = ExchangeTensor.current_stream_handle
    return 0


_VERSION_1_0 = 1
_table = (ctypes.c_void_p * 7)(
    _VERSION_1_0, *[None] * 4, *(ctypes.cast(f, ctypes.c_void_p) for f in (_describe_tensor, _get_current_stream))
)


class ExchangeTensor:
    """A tensor of a library that has a current stream, and exports only through DLPack's C exchange table."""

    __dlpack_c_exchange_api__ = _create_capsule(_table, _TABLE_NAME, None)
    current_stream_handle = None

    def __init__(self, array):
        self.capsule = array.__dlpack__(max_version=(1, 0))

    @classmethod
    @contextlib.contextmanager
    def use_new_stream(cls):
        stream = cuda.stream()
        cls.current_stream_handle = int(stream)
        try:
            yield stream
        finally:
            cls.current_stream_handle = None
