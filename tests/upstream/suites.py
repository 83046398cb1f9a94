"""Selects the test files to run from Numba's wheels."""

import importlib.machinery
import sys
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]

# From the numba wheel.
NUMBA_WHEEL_FILES = [
    "cudapy/test_ipc",
    "cudadrv/test_ptds",
    "cudapy/test_cuda_array_interface",
    "cudapy/test_caching",
    "cudadrv/test_streams",
]

# From the numba-cuda wheel: every file in these directories,
DIRECTORIES = ["cudadrv", "cudapy", "doc_examples"]
# except the tests of Numba's or LLVM's internals.
INTERNAL = """analysis byteflow copy_propagate debug debuginfo debuginfo_types extending extending_types flow_control
    ir ir_utils launch_config_sensitive tracing typeconv typeinfer gufunc_scheduling optimization bfloat16_bindings
    fp8_bindings cffi inline_ptx nvvm_driver nvrtc nvjitlink init runtime cuda_driver libdevice""".split()


class UpstreamFile(NamedTuple):
    name: str  # As in excused.txt: "cudapy/test_math", or "founding/test_ipc".
    tests_directory: Path
    path: Path

    @property
    def module(self):
        return f"numba.cuda.tests.{self.path.parent.name}.{self.path.stem}"


def find_package_directory(name):
    wheel_directories = [str(ROOT / "build" / wheel) for wheel in ("numba-cuda", "numba-cuda-mlir")]
    spec = importlib.machinery.PathFinder.find_spec(name, [*wheel_directories, *sys.path])
    if not spec:
        sys.exit(f"{name} is not installed: `make upstream` fetches it")
    return Path(spec.submodule_search_locations[0])


def find_numba_cuda_tests():
    return find_package_directory("numba_cuda") / "numba/cuda/tests"


def list_files():
    directory = find_package_directory("numba") / "cuda/tests"
    files = [
        UpstreamFile(f"founding/{Path(name).name}", directory, directory / f"{name}.py") for name in NUMBA_WHEEL_FILES
    ]
    directory = find_numba_cuda_tests()
    for path in sorted(directory.glob("*/test_*.py")):
        if path.parent.name in DIRECTORIES and path.stem.removeprefix("test_") not in INTERNAL:
            files.append(UpstreamFile(f"{path.parent.name}/{path.stem}", directory, path))
    return files
