"""``kernlet doctor``: what Kernlet finds on this machine, and whether a kernel runs."""

import platform
import shutil
import time
from collections.abc import Callable
from typing import Any

import numpy as np

import kernlet
from kernlet import _core, cuda
from kernlet._jit import toolkit


def _describe_driver() -> str:
    fallback_reason = _core.choose_device()[1]
    if fallback_reason or cuda.get_current_device().kind == "cpu":
        return f"not used: {fallback_reason or 'the CPU device was requested'}"
    return "runs CUDA {}.{}".format(*cuda.driver.get_version())


def _describe_devices() -> str:
    return "; ".join(
        "{}: {}, compute capability {}.{}".format(device.id, device.name, *device.compute_capability)
        for device in cuda.gpus
    )


def _describe_nvrtc() -> str:
    """Describes each NVRTC that a GPU would use."""
    has_gpus = _core.is_available() and cuda.get_current_device().kind == "cuda"
    gpu_capabilities = [gpu.compute_capability for gpu in cuda.gpus] if has_gpus else [(0, 0)]
    descriptions = [toolkit.describe_nvrtc(10 * major + minor) for major, minor in gpu_capabilities]
    lines = [
        "{}.{}, for sm_{}{} to sm_{}{}: {}".format(*version, *capabilities[0], *capabilities[-1], path)
        for version, capabilities, path in descriptions
    ]
    return "\n".join(dict.fromkeys(lines))


def _run_test_kernel() -> str:
    @cuda.jit(cache=False)
    def squares(out: Any) -> None:
        i = cuda.grid(1)
        out[i] = i * i

    out = cuda.device_array(128 * 32, np.int64)
    start = time.perf_counter()
    squares[128, 32](out)
    if not np.array_equal(out.copy_to_host(), np.arange(out.size) ** 2):
        raise RuntimeError("it ran, but its answer was wrong")
    return f"compiled, ran and gave the right answer in {(time.perf_counter() - start) * 1e3:.0f} ms"


def _print_check(name: str, check: Callable[[], str]) -> bool:
    try:
        text, has_passed = check(), True
    except Exception as error:
        text, has_passed = f"FAILED: {error}", False
    print(f"{name:12}{text}".replace("\n", "\n" + " " * 12))
    return has_passed


def main(arguments: list[str]) -> int:
    """Fails only if the kernel does: a machine needs NVRTC for a GPU, or else ``cc``."""
    if arguments:
        print("usage: kernlet doctor")
        return 2
    versions = f"{kernlet.__version__}, on Python {platform.python_version()} and NumPy {np.__version__}"
    _print_check("Kernlet", lambda: versions)
    _print_check("Driver", _describe_driver)
    _print_check("Devices", _describe_devices)
    _print_check("NVRTC", _describe_nvrtc)
    _print_check("C compiler", lambda: shutil.which("cc") or "none on PATH; only the CPU device needs one")
    _print_check(
        "Cache", lambda: _core.get_cache_directory((kernlet.config.CACHE_DIR, None, "")) or "none that can be written"
    )
    return 0 if _print_check("A kernel", _run_test_kernel) else 1
