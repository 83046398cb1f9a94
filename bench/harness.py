"""Registration, peer libraries and timing for the benchmarks in rows/.

A row is a function that runs one workload with Kernlet and with its peers, checks that their results match, and
returns each library's time in seconds, by name. Speed targets apply to the entry "kernlet":

    @register_row("copy/4KiB", require_speedup("numba-cuda", 2), require_within("C", plus=1e-6))
    def time_small_copy() -> Times:
        modules = get_cuda_modules()
        return {name: time_calls(lambda: cuda.to_device(data), cuda.synchronize) for name, cuda in modules.items()}
"""

import ctypes
import functools
import importlib
import importlib.util
import os
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

Times = dict[str, float]
MAX_TUNING_SECONDS = 4.0


@dataclass
class Settings:
    """The options of run.py that rows read."""

    has_peers: bool = True
    read_clock: Callable[[], float] = time.perf_counter
    # Time for a kernel's variants to be compiled and timed. cc is slower than NVRTC.
    warmup_seconds: float = 1.0 if os.environ.get("KERNLET_DEVICE") == "cpu" else 0.35


SETTINGS = Settings()


class SkipRow(Exception):
    """Raised by a row that cannot run on this machine. The message gives the reason."""


@dataclass(frozen=True)
class SpeedTarget:
    """Kernlet's time must be at most `ratio` times the peer's, plus `plus` seconds."""

    text: str
    peer: str | None
    ratio: float = 1.0
    plus: float = 0.0

    def is_met(self, times: Times) -> bool | None:
        """None if the peer did not run."""
        if self.peer is not None and self.peer not in times:
            return None
        return times["kernlet"] <= (times[self.peer] * self.ratio if self.peer else 0) + self.plus


def format_seconds(seconds: float) -> str:
    for unit, size in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= size / 2:
            return f"{seconds / size:.4g} {unit}"
    return f"{seconds * 1e9:.3g} ns"


def require_speedup(peer: str, factor: float) -> SpeedTarget:
    return SpeedTarget(f"{factor:g}x {peer}", peer, ratio=1 / factor)


def require_within(peer: str, percent: float = 0.0, plus: float = 0.0) -> SpeedTarget:
    return SpeedTarget(f"{peer} + {format_seconds(plus) if plus else f'{percent:g}%'}", peer, 1 + percent / 100, plus)


def require_under(seconds: float) -> SpeedTarget:
    return SpeedTarget(f"under {format_seconds(seconds)}", None, plus=seconds)


@dataclass(frozen=True)
class BenchmarkRow:
    name: str
    targets: tuple[SpeedTarget, ...]
    measure: Callable[[], Times]


@dataclass(frozen=True)
class BenchmarkMean:
    prefixes: tuple[str, ...]
    targets: tuple[SpeedTarget, ...]


ROWS: list[BenchmarkRow] = []
MEANS: dict[str, BenchmarkMean] = {}


def register_row(name: str, *targets: SpeedTarget) -> Callable[[Callable[[], Times]], Callable[[], Times]]:
    def register(measure: Callable[[], Times]) -> Callable[[], Times]:
        ROWS.append(BenchmarkRow(name, targets, measure))
        return measure

    return register


def register_mean(name: str, *targets: SpeedTarget, prefixes: tuple[str, ...] = ()) -> None:
    """Adds a result line for the geometric mean of the rows whose names start with `prefixes`, by default `name`."""
    MEANS[name] = BenchmarkMean(prefixes or (name,), targets)


# ---- Peers ----


@functools.cache
def is_using_gpu() -> bool:
    from kernlet import cuda

    return os.environ.get("KERNLET_DEVICE") != "cpu" and cuda.is_available()


@functools.cache
def import_peer(module: str) -> ModuleType | None:
    """A GPU library such as "cupy", "torch" or "numba.cuda". None with --no-peers, or if it or a GPU is missing."""
    package = "numba_cuda" if module == "numba.cuda" else module
    if not SETTINGS.has_peers or not is_using_gpu() or importlib.util.find_spec(package) is None:
        return None
    if module == "numba.cuda":
        vars(np).setdefault("row_stack", np.vstack)  # numba-cuda 0.30.4 uses it, and NumPy 2.5 removed it.
    return importlib.import_module(module)


def require_module(module: str) -> Any:
    """Imports `module`, or skips the row if it is not installed."""
    if importlib.util.find_spec(module) is None:
        raise SkipRow(f"needs {module}")
    return importlib.import_module(module)


def get_cuda_modules() -> dict[str, ModuleType]:
    """`kernlet.cuda`, and numba-cuda's `cuda` if it can run, by name."""
    modules = {"kernlet": importlib.import_module("kernlet.cuda"), "numba-cuda": import_peer("numba.cuda")}
    return {name: cuda for name, cuda in modules.items() if cuda is not None}


def get_link_arguments() -> list[str]:
    """The arguments with which `cc` links Kernlet's C library."""
    root = Path(__file__).parents[1]
    libraries = sorted(root.glob("build/*/libkernlet_runtime.a"))
    if not is_using_gpu() or not libraries:
        raise SkipRow("needs a GPU, and a build of the C library in build/")
    return ["-Wl,-Bsymbolic", f"-I{root}/include", str(libraries[0])]


@functools.cache
def compile_c_baseline(source: Path, *arguments: str) -> ctypes.CDLL:
    """Compiles a C file that may use <cuda.h> and the driver, and loads it."""
    if not is_using_gpu():
        raise SkipRow("needs a GPU")
    toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))
    with tempfile.TemporaryDirectory() as directory:
        library = Path(directory, "baseline.so")
        flags = ["-O2", "-shared", "-fPIC", "-pthread", f"-I{toolkit}/include", f"-L{toolkit}/lib64/stubs"]
        subprocess.run(["cc", *flags, source, *arguments, "-o", library, "-lcuda"], check=True)
        return ctypes.CDLL(str(library))


def run_python(source: str, **environment: str) -> str:
    """Runs `source` in a new process and returns its standard output."""
    command = [sys.executable, "-c", source]
    return subprocess.run(command, env=os.environ | environment, check=True, stdout=subprocess.PIPE, text=True).stdout


# ---- Measuring and checking ----


def time_interleaved(
    calls: dict[str, Callable[[], object]],
    finish: Callable[[], object] = lambda: None,
    seconds: float = 0.1,
    batch_count: int = 15,
) -> Times:
    """The seconds per call of each of `calls`: the median of `batch_count` batches that take about `seconds` in total.

    The calls' batches are interleaved, so that drift in the machine's speed affects all equally. Each batch ends with
    `finish`, which waits for queued work. The first call, which may compile, is not timed.
    """

    def time_batch(call: Callable[[], object], count: int) -> float:
        start = SETTINGS.read_clock()
        for _ in range(count):
            call()
        finish()
        return (SETTINGS.read_clock() - start) / count

    def choose_batch_size(call: Callable[[], object]) -> int:
        time_batch(call, 1)
        count = 1
        while (elapsed := time_batch(call, count) * count) < seconds / batch_count / 4:
            count *= 4
        return max(1, round(count * seconds / batch_count / elapsed))

    sizes = {name: choose_batch_size(call) for name, call in calls.items()}
    samples = [{name: time_batch(call, sizes[name]) for name, call in calls.items()} for _ in range(batch_count)]
    return {name: statistics.median(times[name] for times in samples) for name in calls}


def time_calls(
    call: Callable[[], object], finish: Callable[[], object] = lambda: None, seconds: float = 0.1, batch_count: int = 5
) -> float:
    return time_interleaved({"": call}, finish, seconds, batch_count)[""]


def warm_up(launch: Callable[[], object], finish: Callable[[], object], kernel: Any = None) -> None:
    """Repeats `launch` while the tuner times it. `finish` leaves the device idle, so that variants can be loaded.
    Given the `kernel`, it continues while that is being tuned, up to MAX_TUNING_SECONDS.
    """
    start = SETTINGS.read_clock()
    while (elapsed := SETTINGS.read_clock() - start) < SETTINGS.warmup_seconds or (
        kernel and elapsed < MAX_TUNING_SECONDS and "being tuned" in kernel.explain()
    ):
        launch()
        finish()


def assert_results_match(results: dict[str, Any], tolerance: float = 0.0, integer_tolerance: int = 0) -> None:
    """Asserts that each result equals Kernlet's: floats to within `tolerance` times the largest magnitude, and integers
    to within `integer_tolerance`.
    """
    kernlet_result = np.asarray(results["kernlet"])
    for name, result in results.items():
        if result is kernlet_result or np.array_equal(kernlet_result, result):
            continue
        is_float = kernlet_result.dtype.kind in "fc"
        absolute_tolerance = tolerance * float(np.abs(kernlet_result).max()) if is_float else integer_tolerance
        if kernlet_result.dtype.kind in "fiu" and kernlet_result.shape == np.shape(result):
            # assert_allclose takes a second for the largest results, so it only reports.
            difference = np.maximum(kernlet_result, result) - np.minimum(kernlet_result, result)
            if 0 <= difference.min() and difference.max() <= absolute_tolerance:
                continue
        np.testing.assert_allclose(
            kernlet_result, result, rtol=0, atol=absolute_tolerance, err_msg=f"kernlet and {name} disagree"
        )


warnings.filterwarnings("ignore", ".*(Grid size|Host array used)")
