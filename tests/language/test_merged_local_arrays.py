"""A variable that is an argument on one path and an unread local array on another, whose stores NVRTC removes."""

import numpy as np
import pytest

from kernlet import cuda, int16, int64
from support.language import assert_matches_python

MARKER = 12345


def store_through_merged_array(a, counts):
    if counts[0] < 5:
        weights = np.ones(4, np.float32)
        for i in range(counts[1]):
            total = 0
            for _ in range(counts[i] % 5):
                total += weights[i % 4] - total
            for _ in range(4):
                a = np.zeros(4, np.int16)
            for _ in range(3):
                counts[2] += int(total * 1024)
    for _ in range(4):
        a[-2] = MARKER


@pytest.mark.parametrize("counts", [[9, 2, 0], [1, 0, 0], [1, 2, 0]])
def test_store_reaches_the_argument(counts):
    assert_matches_python(store_through_merged_array, (np.arange(4, dtype=np.int16), np.array(counts)))


@pytest.mark.nvrtc
def test_ptx_keeps_the_store():
    ptx, _ = cuda.compile_ptx(store_through_merged_array, (int16[::1], int64[::1]), cc=(9, 0))
    assert str(MARKER) in ptx
