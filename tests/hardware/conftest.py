"""Fixtures that run a program on the fake driver, with NVIDIA's real compilers."""

import os
import subprocess
from pathlib import Path

import pytest

TESTS_DIRECTORY = Path(__file__).parents[1]


@pytest.fixture(scope="session")
def fake_driver_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("fake-driver")
    flags = ["-shared", "-fPIC", "-pthread", "-Wl,-soname,libcuda.so.1"]
    source = TESTS_DIRECTORY / "support/fake_driver.c"
    subprocess.run(["cc", *flags, source, "-ldl", "-o", directory / "libcuda.so.1"], check=True)
    return directory


def prepend_to_variable(name, directories):
    return os.pathsep.join(map(str, [*directories, *filter(None, [os.environ.get(name)])]))


@pytest.fixture
def run_on_fake_driver(run_python, fake_driver_directory, tmp_path):
    """Like `run_python`, with a GPU for each of `capabilities`. The directories in `packages` precede site-packages."""

    def run_script(source, *arguments, capabilities=(90, 90), driver_version=13000, packages=(), **keywords):
        variables = {
            "KERNLET_DEVICE": "cuda",
            "KERNLET_CHECK": None,
            "KERNLET_CACHE_DIR": str(tmp_path / "cache"),
            "PYTHONWARNINGS": "ignore:Grid size,ignore:Host array",
            "FAKE_CUDA_CAPABILITIES": ",".join(map(str, capabilities)),
            "FAKE_CUDA_VERSION": str(driver_version),
            "LD_LIBRARY_PATH": prepend_to_variable("LD_LIBRARY_PATH", [fake_driver_directory]),
            "PYTHONPATH": prepend_to_variable("PYTHONPATH", [*packages, TESTS_DIRECTORY]),
        }
        return run_python(source, *arguments, **variables | keywords)

    return run_script
