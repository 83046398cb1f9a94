"""The examples that need torch or JAX: two programs, and those in docs/frameworks.md."""

import importlib.util
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def skip_unless_installed(*module_names):
    missing_names = [name for name in module_names if not importlib.util.find_spec(name)]
    return pytest.mark.skipif(bool(missing_names), reason=f"needs {', '.join(missing_names)}")


@skip_unless_installed("torch", "jax")
def test_manual_examples_run_in_order(run_python):
    examples = re.findall(r"^```py\n(.*?)^```$", (ROOT / "docs/frameworks.md").read_text(), re.DOTALL | re.MULTILINE)
    assert examples
    run_python("\n".join(examples), XLA_PYTHON_CLIENT_PREALLOCATE="false")


@skip_unless_installed("torch")
def test_soft_dtw_example_passes_its_self_check(run_python):
    assert "with soft-DTW" in run_python((ROOT / "examples/soft_dtw_torch.py").read_text()).stdout


@skip_unless_installed("jax", "matplotlib")
def test_wave_fit_example_passes_its_self_check(run_python, tmp_path):
    path = tmp_path / "plot.png"
    run_python((ROOT / "examples/wave_fit_jax.py").read_text(), str(path), XLA_PYTHON_CLIENT_PREALLOCATE="false")
    assert path.read_bytes().startswith(b"\x89PNG")
