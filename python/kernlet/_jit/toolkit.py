"""Finds NVIDIA's libraries, headers and programs."""

import functools
import os
import sys

from kernlet import _core, config

_WHEEL_DIRECTORIES = ("nvidia/cu13/lib", "nvidia/cuda_nvrtc/lib", "nvidia/nvjitlink/lib")


@functools.cache
def register_library_directories() -> None:
    """Tells the toolchain where wheels and conda install NVRTC and nvJitLink. Call it before compiling for a GPU.

    cuda-pathfinder would give only the newest of each, whether or not that suits the driver and the GPU.
    """
    roots = [os.path.abspath(entry) for entry in sys.path if isinstance(entry, str)]
    directories = [os.path.join(root, directory) for root in roots for directory in _WHEEL_DIRECTORIES]
    prefixes = (sys.prefix, os.environ.get("CONDA_PREFIX"))
    directories += [f"{prefix}/lib" for prefix in prefixes if prefix and os.path.isdir(f"{prefix}/conda-meta")]
    _core.set_toolkit_search_path(os.fsencode(":".join(filter(os.path.isdir, directories))))


def describe_nvrtc(capability: int = 0) -> tuple[tuple[int, int], list[tuple[int, int]], str]:
    """The version, compute capabilities and path of the NVRTC for `capability`, such as 90, or of the default one."""
    register_library_directories()
    version, capabilities, path = _core.describe_nvrtc(capability)
    return divmod(version // 10, 100), [divmod(supported, 10) for supported in capabilities], path


@functools.cache
def _find_header_directories() -> list[str]:
    from cuda import pathfinder

    return [directory for name in ("cudart", "cccl") if (directory := pathfinder.find_nvidia_header_directory(name))]


def get_include_options() -> tuple[str, ...]:
    """The ``-I`` options for compiling the user's CUDA C. The chosen NVRTC's headers precede any other toolkit's."""

    def format_options(directories: list[str]) -> list[str]:
        return [f"-I{directory}" for directory in dict.fromkeys(directories) if os.path.isdir(directory)]

    return (
        *format_options(config.CUDA_NVRTC_EXTRA_SEARCH_PATHS.split(":")),
        _core.TOOLKIT_INCLUDE_FLAG,
        *format_options([*_find_header_directories(), config.CUDA_INCLUDE_PATH]),
    )


def disassemble(cubin: bytes, option: str) -> str:
    import subprocess
    import tempfile

    from cuda import pathfinder

    program = pathfinder.find_nvidia_binary_utility("nvdisasm")
    if program is None:
        raise RuntimeError("nvdisasm was not found. Install it with `pip install nvidia-cuda-nvdisasm`.")
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(cubin)
        file.flush()
        return subprocess.run([program, option, file.name], check=True, capture_output=True, text=True).stdout
