"""An index with a negative coefficient, which NVRTC's alias analysis misjudges."""

import numpy as np
import pytest

from kernlet import cuda, int32
from support.language import assert_matches_python

MARKER = 555123


def read_with_subtraction(a, out):
    k = out[0] & 1
    a[1] = MARKER
    out[1] = a[4 - 3 * k]
    a[1] = 0


def read_with_negative_factor(a, out):
    k = out[0] & 1
    a[1] = MARKER
    out[1] = a[3 + k * -2]
    a[1] = 0


def read_through_reversed_view(a, out):
    k = out[0] % 3
    a[1] = MARKER
    out[1] = a[2::-1][k]
    a[1] = 0


def read_with_unrolled_factor(a, out):
    k = out[0] & 1
    for direction in range(-2, -1):
        a[1] = MARKER
        out[1] = a[3 + k * direction]
        a[1] = 0


FUNCTIONS = [read_with_subtraction, read_with_negative_factor, read_through_reversed_view, read_with_unrolled_factor]


@pytest.mark.parametrize("function", FUNCTIONS)
def test_load_sees_an_earlier_store(function):
    assert_matches_python(function, (np.arange(5, dtype=np.int32), np.ones(2, np.int32)))


@pytest.mark.nvrtc
@pytest.mark.parametrize("function", FUNCTIONS)
def test_ptx_keeps_the_earlier_store(function):
    ptx, _ = cuda.compile_ptx(function, (int32[::1], int32[::1]), cc=(9, 0))
    assert str(MARKER) in ptx
