"""Pickles of every stored format version still load."""

import pickle
import sys

import numpy as np
import pytest

from kernlet import cuda, types
from stored import ARCHIVES, open_archive

pytestmark = [pytest.mark.compiler, pytest.mark.parametrize("archive", ARCHIVES)]


def test_stored_arrays_and_types_load(archive):
    view, points, point, *kernlet_types, signature = pickle.loads(open_archive(archive).read("values.pickle"))
    assert view.copy_to_host().tolist() == [[8, 10], [4, 6], [0, 2]]
    assert points.copy_to_host()["at"].tolist() == [[2, 3], [5, 6]] and point["tag"] == 4
    record = types.from_dtype(np.dtype([("tag", "i2"), ("at", "f4", (2,))], align=True))
    assert kernlet_types == [types.bfloat16, types.float32[::1, :], types.UniTuple(types.int8, 3), record]
    assert signature == types.void(types.CPointer(types.int32))


def test_stored_functions_load_only_on_the_same_python_version(archive):
    files = open_archive(archive)
    (name,) = (name for name in files.namelist() if name.startswith("functions"))
    if sys.implementation.cache_tag not in name:
        with pytest.raises(pickle.UnpicklingError, match="bytecode"):
            pickle.loads(files.read(name))
        return
    launch, launch_for_all, double, subtract, last = pickle.loads(files.read(name))
    out = cuda.to_device(np.zeros(4, np.float32))
    launch(out, 4)
    launch_for_all(out, 3)
    assert out.copy_to_host().tolist() == [30, 50, 70, 90] and launch.dispatcher.targetoptions["fastmath"]
    assert double(21) == 42 and subtract(out, np.float32(30)).copy_to_host().tolist() == [0, 20, 40, 60]
    assert last(np.arange(6).reshape(2, 3)).tolist() == [2, 5]
