"""The parts of cupy.cuda that the libraries call."""

import ctypes
import math
import sys
from types import SimpleNamespace

import numpy as np

from kernlet import cuda, types
from kernlet._jit.compiled import CompiledOverload

_dispatchers_by_ptx = {}
_inspect_asm = CompiledOverload.inspect_asm


def _inspect_and_record_asm(overload, cc=None):
    ptx = _inspect_asm(overload, cc)
    _dispatchers_by_ptx[ptx] = overload._dispatcher
    return ptx


CompiledOverload.inspect_asm = _inspect_and_record_asm


class Module:
    """The CPU cannot run PTX, so this launches the kernel that the PTX came from."""

    def load(self, ptx):
        self.ptx = ptx.decode()

    def get_function(self, name):
        dispatcher = _dispatchers_by_ptx[self.ptx]
        parameter_count = self.ptx.partition(f".entry {name}(")[2].partition(")")[0].count(".param")

        def launch(grid, block, flat_arguments):
            arguments, index = [], 0
            for type_ in dispatcher.signatures[0]:
                is_array = isinstance(type_, types.Array)
                arguments.append(flat_arguments[index + 4 * is_array])
                index += 5 + 2 * type_.ndim if is_array else 1
            complex_count = sum(isinstance(type_, types.Complex) for type_ in dispatcher.signatures[0])
            assert index == len(flat_arguments) == parameter_count - complex_count
            dispatcher[grid, block](*arguments)

        return launch


def _view_address(address, dtype, shape):
    size = math.prod(shape) * np.dtype(dtype).itemsize
    return np.frombuffer((ctypes.c_char * size).from_address(address), dtype).reshape(shape)


def _sort_with_indices(dtype, idx_start, data_start, keys_start, shape):
    data = _view_address(data_start, dtype, shape)
    _view_address(idx_start, np.int64, shape)[:] = np.argsort(data, kind="stable")
    data.sort()


def _multiply_matrices(handle, transpose_a, transpose_b, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc):
    """cuBLAS's matrices are in column-major order."""
    assert (transpose_a, transpose_b, lda, ldb, ldc) == (0, 0, m, k, m)
    alpha, beta = (ctypes.c_double.from_address(address).value for address in (alpha, beta))
    assert beta == 0
    _view_address(c, float, (n, m))[:] = alpha * _view_address(b, float, (n, k)) @ _view_address(a, float, (k, m))


class Plan1d:
    def __init__(self, length, kind, batch_size):
        self.shape = (batch_size, length)

    def fft(self, source, target, direction):
        transform = np.fft.fft if direction < 0 else lambda rows: np.fft.ifft(rows, norm="forward")
        target[:] = transform(source.get().reshape(self.shape)).ravel()


def Device(ordinal):
    return SimpleNamespace(synchronize=cuda.synchronize)


cublas = SimpleNamespace(dgemm=_multiply_matrices)
cufft = SimpleNamespace(Plan1d=Plan1d, CUFFT_Z2Z=0x69, CUFFT_FORWARD=-1, CUFFT_INVERSE=1)
device = SimpleNamespace(get_cublas_handle=lambda: None)
function = SimpleNamespace(Module=Module)
memory = sys.modules["cupy.cuda.memory"] = SimpleNamespace(OutOfMemoryError=MemoryError)
runtime = SimpleNamespace(getDeviceProperties=lambda ordinal: {"uuid": bytes(16)})
thrust = SimpleNamespace(argsort=_sort_with_indices)
