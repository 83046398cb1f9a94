"""Shared configuration and fixtures: the device, a temporary cache directory, and `run_python`.

The suite runs on the device that KERNLET_DEVICE names, or else on the GPU if there is one.
"""

import functools
import os
import shutil
import subprocess
import sys
import tempfile
import textwrap

import pytest

from support.device import DEVICE


def pytest_configure(config):
    cache_directory = tempfile.mkdtemp(prefix="kernlet-cache-")
    os.environ["KERNLET_CACHE_DIR"] = cache_directory
    # On the CPU device, every kernel is compiled for a GPU as well.
    if DEVICE == "cpu" and "KERNLET_CHECK" not in os.environ and has_nvrtc():
        os.environ["KERNLET_CHECK"] = "gpu"
    config.add_cleanup(lambda: shutil.rmtree(cache_directory, ignore_errors=True))


def pytest_report_header():
    return f"device: {DEVICE}"


@functools.cache
def has_nvrtc():
    from cuda import pathfinder

    try:
        pathfinder.load_nvidia_dynamic_lib("nvrtc")
    except pathfinder.DynamicLibNotFoundError:
        return False
    return True


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and DEVICE != "cuda":
        pytest.skip("needs a GPU")
    if item.get_closest_marker("cpu") and DEVICE != "cpu":
        pytest.skip("needs the CPU device")
    if item.get_closest_marker("nvrtc") and not has_nvrtc():
        pytest.skip("needs NVRTC")


@pytest.fixture(scope="session")
def device():
    """Either "cuda" or "cpu"."""
    return DEVICE


@pytest.fixture
def run_python(tmp_path):
    """A function that runs `source` as a script in a new process, and returns its `CompletedProcess`.

    `python_options` go between the interpreter and the script's path. `status` is the expected exit status. Other
    keywords set environment variables, and the value None removes one.
    """

    def run_script(source, *arguments, python_options=(), status=0, **variables):
        script = tmp_path / "program.py"
        script.write_text(textwrap.dedent(source), encoding="utf-8")
        environment = {name: value for name, value in (os.environ | variables).items() if value is not None}
        command = [sys.executable, *python_options, str(script), *arguments]
        result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
        assert result.returncode == status, result.stdout + result.stderr
        return result

    return run_script


@pytest.fixture
def disable_cpu_vectorisation(monkeypatch):
    """Scalar code compiles several times as fast."""
    monkeypatch.setenv("KERNLET_CPU_VECTOR_BITS", "0")
