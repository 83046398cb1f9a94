"""Public libraries, unmodified: the whole process of one workload each, with a cold cache and then a warm one.

`make build/libraries` installs them. They need CuPy too.
"""

import functools
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from harness import (
    SkipRow,
    Times,
    assert_results_match,
    get_cuda_modules,
    is_using_gpu,
    register_mean,
    register_row,
    require_module,
    require_speedup,
)

BENCH_DIRECTORY = Path(__file__).parents[1]
LIBRARY_DIRECTORY = BENCH_DIRECTORY.parent / "build/libraries"
# Datashader uses CuPy only if it can import cuDF too.
CUDF_STAND_IN_DIRECTORY = BENCH_DIRECTORY.parent / "tests/libraries/stand_ins/dataframes"
SIZES = {"datashader": 2000, "disimpy": 1_000_000, "fbpic": 800, "stumpy": 65536, "xrspatial": 8192}
CACHE_VARIABLES = ("KERNLET_CACHE_DIR", "NUMBA_CACHE_DIR", "CUPY_CACHE_DIR", "CUDA_CACHE_PATH")
# NumPy has removed two functions that numba-cuda 0.30.4 and disimpy use.
PROGRAM = (
    "import numpy as np, runpy; np.row_stack, np.trapz = np.vstack, np.trapezoid; runpy.run_module('workloads.{}')"
)


@functools.cache
def time_workload(library: str) -> dict[str, Times]:
    """The times with each state of the cache, "cold" and "warm"."""
    if not is_using_gpu() or not LIBRARY_DIRECTORY.exists():
        raise SkipRow("needs a GPU, and `make build/libraries`")
    require_module("cupy")
    directories = LIBRARY_DIRECTORY, BENCH_DIRECTORY, CUDF_STAND_IN_DIRECTORY
    search_path = [*map(str, directories), *filter(None, [os.environ.get("PYTHONPATH")])]
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(search_path),
        "CUDA_CACHE_DISABLE": "0",
        "MPLBACKEND": "agg",
    }
    compile_bytecode()
    times: dict[str, Times] = {"cold": {}, "warm": {}}
    results = {}
    for name in get_cuda_modules():
        with tempfile.TemporaryDirectory() as directory:
            environment |= {variable: os.path.join(directory, variable) for variable in CACHE_VARIABLES}
            launcher = [sys.executable, *(["-m", "kernlet", "run"] if name == "kernlet" else [])]
            command = [*launcher, "-W", "ignore", "-c", PROGRAM.format(library), str(SIZES[library]), "result.npy"]
            for state in times:
                start = time.perf_counter()
                subprocess.run(command, env=environment, cwd=directory, check=True, stdout=subprocess.DEVNULL)
                times[state][name] = time.perf_counter() - start
            results[name] = np.load(Path(directory, "result.npy"))
    assert_results_match(results, 1e-3)
    return times


@functools.cache
def compile_bytecode() -> None:
    """Otherwise the first process would compile the libraries' Python source for all the others."""
    subprocess.run([sys.executable, "-m", "compileall", "-qq", "-j0", LIBRARY_DIRECTORY], stderr=subprocess.DEVNULL)


def get_times(library: str, state: str) -> Times:
    return time_workload(library)[state]


for state in "cold", "warm":
    register_mean(f"libraries/{state}", require_speedup("numba-cuda", 2))
    for library in SIZES:
        measure = functools.partial(get_times, library, state)
        register_row(f"libraries/{state}/{library}", require_speedup("numba-cuda", 1))(measure)
