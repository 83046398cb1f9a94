"""KERNLET_DUMP_IR prints the IR after a pass. tests/ir tests the passes themselves."""

import numpy as np
import pytest

from kernlet import cuda


def launch_new_kernel():
    @cuda.jit
    def square(values):
        values[0] = values[0] * values[0] + 1

    values = cuda.to_device(np.array([3.0]))
    square[1, 1](values)
    return values[0]


def test_the_ir_is_printed_after_the_named_pass_only(monkeypatch, capfd):
    monkeypatch.setenv("KERNLET_DUMP_IR", "fuse_multiply_adds")
    assert launch_new_kernel() == 10
    output = capfd.readouterr().err
    assert "; square after fuse_multiply_adds\nfunction square(%values: ptr" in output
    assert "fma.f64" in output
    assert "after inline_calls" not in output


def test_a_misspelt_pass_name_is_rejected(monkeypatch):
    monkeypatch.setenv("KERNLET_DUMP_IR", "inlining")
    with pytest.raises(ValueError, match="KERNLET_DUMP_IR is 'inlining'"):
        launch_new_kernel()
