"""A stand-in for CuPy on the CPU device, so that libraries take their GPU code paths. NumPy does the work."""

import functools
import importlib
import types

import numpy as np

from kernlet import _core

__version__ = "14.2.0"


def _unwrap(value):
    if isinstance(value, ndarray):
        _core.synchronize()  # CuPy's work would follow the kernels on the default stream.
        return value._array
    if isinstance(value, list | tuple):
        return type(value)(map(_unwrap, value))
    return value


def _wrap(value):
    if isinstance(value, tuple):
        return tuple(map(_wrap, value))
    return ndarray(np.asarray(value)) if isinstance(value, np.ndarray | np.number | np.bool_) else value


def _call(function, /, *args, **keywords):
    return _wrap(function(*_unwrap(args), **{name: _unwrap(value) for name, value in keywords.items()}))


def _forward_attribute(owner, name):
    value = getattr(owner, name)
    if isinstance(value, types.ModuleType):
        module = types.ModuleType(name)
        module.__getattr__ = functools.partial(_forward_attribute, value)
        return module
    if isinstance(value, np.ndarray):
        return ndarray(value)
    return functools.partial(_call, value) if callable(value) and not isinstance(value, type) else value


class ndarray(np.lib.mixins.NDArrayOperatorsMixin):
    """Like CuPy's, it is not a NumPy array and does not convert to one implicitly."""

    def __init__(self, array):
        self._array = array

    def __getattr__(self, name):
        if name.startswith("_"):
            raise AttributeError(name)
        return _forward_attribute(_unwrap(self), name)

    def __array_ufunc__(self, ufunc, method, *args, **keywords):
        return _call(getattr(ufunc, method), *args, **keywords)

    def __array_function__(self, function, classes, args, keywords):
        return _call(function, *args, **keywords)

    def __array__(self, dtype=None, copy=None):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Use get().")

    def __int__(self):
        return int(self.item())

    def __float__(self):
        return float(self.item())

    def __reduce__(self):
        return ndarray, (self._array,)

    @property
    def __cuda_array_interface__(self):
        return self._array.__array_interface__

    @property
    def data(self):
        return types.SimpleNamespace(ptr=_unwrap(self).ctypes.data)

    def get(self):
        return _unwrap(self).copy()

    def set(self, array):
        self[...] = array


def _define_special_method(name):
    setattr(ndarray, name, lambda self, *args: _call(getattr(_unwrap(self), name), *args))


for _name in "getitem setitem len bool index repr format".split():
    _define_special_method(f"__{_name}__")


def asnumpy(array):
    return array.get() if isinstance(array, ndarray) else np.asarray(array)


def asarray(array, dtype=None, order=None):
    if isinstance(array, ndarray):
        return _call(np.asarray, array, dtype, order)
    host_array = array.copy_to_host() if hasattr(array, "copy_to_host") else array
    return _call(np.array, host_array, dtype, order=order or "K")


def is_available():
    return True


def get_default_memory_pool():
    return types.SimpleNamespace(free_all_blocks=lambda: None)


def __getattr__(name):
    if name == "cuda":
        return importlib.import_module("cupy.cuda")
    if name.startswith("_"):
        raise AttributeError(name)
    return _forward_attribute(np, name)
