"""The programs in examples/, `kernlet doctor`, and every Python example in the manual."""

import re
import struct
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
# An example that the tests cannot run, such as one that needs a cluster, is fenced as `py`.
EXAMPLE_PATTERN = re.compile(r"^```python\n(.*?)^```$", re.DOTALL | re.MULTILINE)
EXAMPLES_BY_PAGE = {
    path.name: EXAMPLE_PATTERN.findall(path.read_text()) for path in [*ROOT.glob("README.md"), *ROOT.glob("docs/*.md")]
}


@pytest.mark.parametrize("page", sorted(name for name, examples in EXAMPLES_BY_PAGE.items() if examples))
def test_manual_examples_run_in_order(run_python, page, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    run_python("\n".join(EXAMPLES_BY_PAGE[page]))


@pytest.mark.parametrize("name", ["epidemic", "proof_of_work", "tomography"])
def test_example_passes_its_self_check(run_python, name):
    assert run_python((ROOT / f"examples/{name}.py").read_text()).stdout


def test_demo_draws_the_mandelbrot_set(run_python, tmp_path):
    path = tmp_path / "a picturé.png"
    assert "Device: " in run_python((ROOT / "examples/mandelbrot.py").read_text(), str(path)).stdout
    png = path.read_bytes()
    width, height = struct.unpack(">II", png[16:24])
    rows = np.frombuffer(zlib.decompress(png[41:-16]), np.uint8).reshape(height, -1)
    black = (rows[:, 1:].reshape(height, width, 3) == 0).all(axis=2)
    assert black.sum() * (3.4 / width) ** 2 == pytest.approx(1.5066, rel=0.01)  # The area of the set.


def test_doctor_command_runs_a_kernel():
    result = subprocess.run([sys.executable, "-m", "kernlet", "doctor"], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "gave the right answer" in result.stdout
