"""Kernlet's ufuncs and the `__array_ufunc__` protocol."""

import numpy as np
import pytest

from kernlet import cuda
from support.runtime import ArrayInterfaceWrapper

add = cuda.vectorize(["float64(float64, float64)"])(lambda x, y: x + y)


class Recorder:
    def __array_ufunc__(self, ufunc, method, *inputs, **keywords):
        return self, ufunc, method, inputs, keywords


class RecorderSubclass(Recorder):
    pass


class Declining:
    def __array_ufunc__(self, *arguments, **keywords):
        return NotImplemented


def test_container_applies_the_ufunc_to_its_device_array():
    class Ragged:
        def __init__(self, offsets, content):
            self.offsets, self.content = offsets, content

        def __array_ufunc__(self, ufunc, method, *inputs, **keywords):
            return Ragged(self.offsets, ufunc(self.content, inputs[1]))

    result = add(Ragged([0, 1, 3], cuda.to_device(np.array([1.0, 2.0, 3.0]))), 1)
    assert isinstance(result, Ragged) and result.content.tolist() == [2, 3, 4]


def test_override_gets_numpys_normalised_arguments():
    recorder = Recorder()
    assert add(1, recorder, out=None, custom=2) == (recorder, add, "__call__", (1, recorder), {"custom": 2})
    assert (
        add(1, 2, recorder) == add(1, 2, out=(recorder,)) == (recorder, add, "__call__", (1, 2), {"out": (recorder,)})
    )
    assert add.reduce(recorder, 0, 1) == (recorder, add, "reduce", (recorder,), {"stream": 0, "axis": 1})
    assert (add.nin, add.nout, add.signature) == (2, 1, None)


def test_subclass_comes_first_and_not_implemented_passes_the_call_on():
    base, derived = Recorder(), RecorderSubclass()
    assert add(base, derived)[0] is derived and add(Declining(), base)[0] is base
    with pytest.raises(TypeError, match=r"accepts <lambda>.__call__ for \(Declining, int\)"):
        add(Declining(), 1)
    with pytest.raises(TypeError, match="__array_ufunc__ is None"):
        add(base, type("OptingOut", (), {"__array_ufunc__": None})())


def test_array_with_the_cuda_array_interface_is_used_in_place():
    class ForeignArray(ArrayInterfaceWrapper, Recorder):
        pass

    assert add(ForeignArray(cuda.ones(3)), 1).tolist() == [2, 2, 2]
